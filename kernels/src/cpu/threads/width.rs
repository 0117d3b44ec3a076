//! Shows that the layers of common models can occupy many cores at a batch of 1.

use crate::cpu::gemm::Tiling;
use crate::ops::attention::{Attention, attention, attention_grad};
use crate::ops::conv::{Conv, Window, conv, conv_input_grad, conv_weight_grad};
use crate::ops::matmul::{Epilogue, matmul};
use crate::{Array, DType, Device, Precision::F32, Result};
use std::cell::Cell;

const THREADS: usize = 64;

thread_local!(static MOST_TASKS: Cell<usize> = const { Cell::new(0) });

pub(super) fn note(tasks: usize) {
    MOST_TASKS.set(MOST_TASKS.get().max(tasks));
}

fn ones(dims: &[usize]) -> Array {
    Array::full(dims, 1.into(), DType::F32, Device::CPU).unwrap()
}

#[track_caller]
fn assert_wide<T>(case: impl std::fmt::Debug, kernel: impl FnOnce() -> Result<T>) -> T {
    MOST_TASKS.set(0);
    let (result, tasks) = (kernel().unwrap(), MOST_TASKS.get());
    // Wider vectors leave less work to share.
    assert!(tasks >= THREADS / 2 * 8 / Tiling::current().lanes.max(8), "{case:?} has only {tasks} tasks");
    result
}

fn on_many_threads(check: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().unwrap().install(check);
}

/// Those of ResNet-18 on 224 x 224.
#[test]
fn convolutions() {
    let layers = [
        [3, 64, 224, 7, 2],
        [64, 64, 56, 3, 1],
        [64, 128, 56, 3, 2],
        [128, 128, 28, 3, 1],
        [256, 256, 14, 3, 1],
        [256, 512, 14, 3, 2],
        [512, 512, 7, 3, 1],
    ];
    on_many_threads(|| {
        for layer @ [inputs, outputs, side, kernel, stride] in layers {
            let [x, weight] = [[1, inputs, side, side], [outputs, inputs, kernel, kernel]]
                .map(|dims| ones(&dims).channels_last().unwrap());
            let window = Window { stride: [stride; 2], padding: [kernel / 2; 2], ..Window::default() };
            let settings = Conv { window, groups: 1 };
            let y = assert_wide(("output", layer), || conv(&x, &weight, settings, Epilogue::default(), F32));
            assert_wide(("input", layer), || conv_input_grad(&y, &weight, settings, [side; 2], F32));
            assert_wide(("weight", layer), || conv_weight_grad(&x, &y, settings, [kernel; 2], F32));
        }
    });
}

/// Those of GPT-2, on 256 tokens and on one.
#[test]
fn linear_layers_and_attention() {
    on_many_threads(|| {
        for sizes @ [rows, depth, columns] in [[256, 768, 768], [1, 768, 3072], [1, 3072, 768]] {
            let (x, weight) = (ones(&[rows, depth]), ones(&[columns, depth]).transpose(0, 1).unwrap());
            assert_wide(sizes, || matmul(&x, &weight, Epilogue::default(), F32));
        }
        let x = &ones(&[1, 12, 256, 64]);
        let inputs = Attention { causal: true, ..Attention::new(x, x, x) };
        let (out, log_sums) = assert_wide("attention", || attention(inputs));
        assert_wide("attention's gradients", || attention_grad(x, &out, &log_sums, inputs));
    });
}
