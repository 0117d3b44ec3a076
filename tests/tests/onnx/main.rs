//! ONNX export. With `OMEGA_ONNX_CASES=FOLDER`, the cases are also written there for `tests/tools/check_onnx.py`.

mod file;
mod models;
mod ops;
mod reader;
mod refusals;
mod runtime;
mod sizes;

use std::collections::BTreeMap;
use std::path::PathBuf;

use omega::Tensors;
use omega::io::save_tensors;
use omega::onnx::{Export, Onnx};
use omega::prelude::*;

/// Sizes for up to three named axes. No export is traced at the last two.
const SIZES: [[usize; 3]; 5] = [[2, 6, 8], [3, 9, 6], [1, 5, 7], [10, 29, 17], [13, 22, 31]];

/// Exports `function` from two examples, which must give one file for all sizes, and runs it at each of `sizes`.
fn case_at<M: Module, In: Tensors, Out: Tensors>(
    sizes: &[[usize; 3]],
    name: &str,
    model: &M,
    input: impl Fn([usize; 3]) -> In,
    function: impl Fn(&M, In, &Ctx) -> Out,
) -> Onnx {
    let export = |at: usize| Export::custom(model, input(sizes[at]), &function).trace();
    let [onnx, other] = [0, 1].map(|at| export(at).unwrap_or_else(|error| panic!("{name}: {error}")));
    assert!(!onnx.to_string().contains("only for"), "{name}: {onnx}");
    let run = |&sizes: &[usize; 3]| {
        [input(sizes).to_list(), function(model, input(sizes), &Ctx::eval().no_grad()).to_list()]
    };
    keep(name, [&onnx, &other], &mut sizes.iter().map(run));
    onnx
}

fn case<M: Module, In: Tensors, Out: Tensors>(
    name: &str,
    model: &M,
    input: impl Fn([usize; 3]) -> In,
    function: impl Fn(&M, In, &Ctx) -> Out,
) -> Onnx {
    case_at(&SIZES, name, model, input, function)
}

fn keep(name: &str, [onnx, other]: [&Onnx; 2], runs: &mut dyn Iterator<Item = [Vec<DynTensor>; 2]>) {
    let bytes = onnx.to_bytes().unwrap();
    assert!(bytes == other.to_bytes().unwrap(), "{name}: the example's sizes show in the file");
    reader::Model::read(&bytes).assert_sound();
    write_case(name, onnx, runs);
}

/// A run with no outputs is one that the file must refuse.
fn write_case(name: &str, onnx: &Onnx, runs: &mut dyn Iterator<Item = [Vec<DynTensor>; 2]>) {
    let Some(folder) = std::env::var_os("OMEGA_ONNX_CASES") else { return };
    let folder = PathBuf::from(folder).join(name);
    if name.ends_with("split") {
        onnx.save_split(folder.join("model.onnx"))
    } else {
        onnx.save(folder.join("model.onnx"))
    }
    .unwrap();
    for (number, run) in runs.enumerate() {
        let mut tensors = BTreeMap::new();
        for (role, list) in ["input", "output"].into_iter().zip(run) {
            tensors.extend(list.into_iter().enumerate().map(|(at, tensor)| (format!("{role}{at}"), tensor)));
        }
        save_tensors(folder.join(format!("run{number}.safetensors")), &tensors).unwrap();
    }
}

/// Moves every parameter and buffer off its start, so that no bias is 0 and no scale is 1.
fn shaken<M: Module>(model: M) -> M {
    let mut seed = 100;
    model.visit(&omega::module::Path::ROOT, &mut |_, state| {
        seed += 1;
        let value = state.value();
        let size =
            if value.rank() == 1 { 0.3 } else { (value.len() as f64 / value.size(0) as f64).sqrt().recip() };
        state.set(&(&value + (DynTensor::uniform(value.dims(), seed, Device::CPU) - 0.5) * size)).unwrap();
    });
    model
}

fn ids(batch: usize, seq: usize, vocabulary: u32) -> Tensor<shape![Batch, Seq], u32> {
    (Tensor::<shape![Batch, Seq]>::uniform(&[batch, seq], 7) * vocabulary as f32).cast()
}
