//! The self-checks of fast paths. A process judges each path once, so most cases run in one of their own.

use crate::gpu_setup::{emulator, in_child, text};
use crate::support::*;
use omega_kernels::ops::conv::{Conv, Window, conv_weight_grad};
use omega_kernels::ops::index::gather;
use omega_kernels::ops::matmul::{Epilogue, matmul};
use omega_kernels::{Array, DType, Precision, Recording, Scalar};
use std::fs;

#[test]
fn every_self_check_passes() {
    let checks = device().self_checks();
    assert_eq!(checks.is_empty(), device().is_cpu());
    assert!(checks.iter().all(|check| check.failure.is_none()), "{checks:#?}");
}

fn full(dims: &[usize], value: f64) -> Array {
    Array::full(dims, Scalar::Float(value), DType::F32, device()).unwrap()
}

/// Each element is 300 times a half, and one more.
fn product() -> omega_kernels::Result<Array> {
    let epilogue = Epilogue { bias: Some(&full(&[8], 1.0)), ..Epilogue::default() };
    matmul(&full(&[8, 300], 1.0), &full(&[300, 8], 0.5), epilogue, Precision::F32)
}

#[test]
#[ignore = "other tests run it"]
fn child_multiplies() {
    for _ in 0..2 {
        let (product, is_recordable) = Recording::rehearse(product);
        assert!(is_recordable);
        assert_eq!(product.unwrap().to_vec::<f32>().unwrap(), [151.0; 64]);
    }
}

#[test]
#[ignore = "other tests run it"]
fn child_records_with_a_fault_pending() {
    let indices = Array::from_slice(&[9u32], &[1], device()).unwrap();
    gather(&full(&[3], 0.0), 0, &indices).unwrap();
    // It starts cuBLAS, as a rehearsal would, and takes no fast path.
    matmul(&full(&[8, 300], 1.0), &full(&[300, 8], 0.5), Epilogue::default(), Precision::F32).unwrap();
    let mut recording = Recording::new(device(), &[], |_| Ok(vec![product()?])).unwrap();
    assert_refused(device().synchronize(), "9");
    assert_eq!(recording.replay(&[], 0).unwrap()[0].to_vec::<f32>().unwrap(), [151.0; 64]);
}

#[test]
#[ignore = "other tests run it"]
fn child_convolves() {
    let settings = Conv { window: Window { padding: [1; 2], ..Window::default() }, groups: 1 };
    let image = full(&[1, 4, 2, 2], 1.0);
    let grad = conv_weight_grad(&image, &image, settings, [3, 3], Precision::Tf32).unwrap();
    let overlaps = [1.0, 2.0, 1.0, 2.0, 4.0, 2.0, 1.0, 2.0, 1.0];
    assert_close(&grad, &Plain::new(&[4, 4, 3, 3], overlaps.repeat(16)), 2e-3, "the weight's gradient");
    println!("choices: {}", device().kernel_choices().lines().count());
}

#[test]
#[ignore = "other tests run it"]
fn child_checks_afresh() {
    println!(
        "{:?}",
        device().self_checks().iter().filter(|check| check.failure.is_some()).collect::<Vec<_>>()
    );
}

/// Runs a child with the checks on, and gives what it prints.
#[track_caller]
fn checked(child: &str, cache: &tempfile::TempDir, variables: &[(&str, &str)]) -> String {
    let own = [("OMEGA_CUDA_CHECKS", "1"), ("OMEGA_NOTES", "1"), ("OMEGA_CUDA_CACHE", text(cache.path()))];
    in_child(&format!("gpu_trust::child_{child}"), &[&own, variables].concat())
}

#[test]
fn a_check_leaves_no_trace() {
    if !device().is_cpu() {
        for child in ["multiplies", "records_with_a_fault_pending", "convolves"] {
            let printed = checked(child, &tempfile::tempdir().unwrap(), &[]);
            assert!(!printed.contains("self-check"), "{printed}");
            assert!(child != "convolves" || printed.contains("choices: 1\n"), "{printed}");
        }
    }
}

#[test]
fn a_path_that_gives_wrong_numbers_gives_way_to_the_plain_kernel() {
    let Some(cache) = emulator().map(|_| tempfile::tempdir().unwrap()) else { return };
    let note = "note: cuda:0 does without cuBLASLt's epilogues, whose self-check failed: element";
    let notes = |variables: &[_]| checked("multiplies", &cache, variables).matches(note).count();
    let wrong = [("EMULATOR_WRONG", "cublasLtMatmul")];
    assert_eq!(notes(&wrong), 1);
    // The verdict lasts until a version changes, or the checks are made afresh.
    assert_eq!([notes(&[]), notes(&[("EMULATOR_DRIVER", "13010")])], [1, 0]);
    assert!(checked("checks_afresh", &cache, &wrong).contains("cuBLASLt's epilogues"));
    assert!(checked("checks_afresh", &cache, &[]).contains("[]"));
    assert_eq!(notes(&[]), 0);
    // This kernel then writes nothing.
    let printed =
        checked("convolves", &tempfile::tempdir().unwrap(), &[("EMULATOR_WRONG", "conv_3x3_weight_grad")]);
    assert!(printed.contains("does without 3x3 weight gradients on the tensor cores"), "{printed}");
}

#[test]
fn a_verdict_is_reached_once_for_each_machine() {
    let Some(cache) = emulator().map(|_| tempfile::tempdir().unwrap()) else { return };
    let log = cache.path().join("log");
    let checks_bf16 = |variables: &[_]| {
        fs::write(&log, "").unwrap();
        checked("multiplies", &cache, &[&[("EMULATOR_LOG", text(&log))], variables].concat());
        fs::read_to_string(&log).unwrap().contains("kernel cross_entropy")
    };
    assert_eq!([&[("OMEGA_CUDA_CHECKS", "0")][..], &[], &[]].map(checks_bf16), [false, true, false]);
}
