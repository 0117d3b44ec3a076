//! The CPU's caches. They belong to the whole process, so this test has one to itself.

use omega_kernels::ops::conv::{Conv, Window, conv};
use omega_kernels::ops::matmul::Epilogue;
use omega_kernels::{Array, DType, Device, Precision, Scalar};

fn ones(dims: &[usize]) -> Array {
    Array::full(dims, Scalar::Int(1), DType::F32, Device::CPU).unwrap()
}

/// Where the system tells.
fn resident_mib() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? >> 10)
}

#[test]
fn releasing_memory_frees_packed_weights_and_dropped_arrays() {
    let [x, weight] = [[1, 256, 8, 8], [256, 256, 3, 3]].map(|dims| ones(&dims).channels_last().unwrap());
    let settings = Conv { window: Window { padding: [1; 2], ..Window::default() }, groups: 1 };
    let run =
        || conv(&x, &weight, settings, Epilogue::default(), Precision::F32).unwrap().to_bytes().unwrap();
    let first = run();
    for _ in 0..2 {
        assert!(run() == first);
        let packed = Device::CPU.used_bytes();
        Device::CPU.release_memory().unwrap();
        assert!(packed - Device::CPU.used_bytes() >= 4 * weight.len());
    }

    drop(ones(&[16 << 20]));
    let cached = resident_mib();
    Device::CPU.release_memory().unwrap();
    // A sanitizer holds freed memory back.
    if let Some((cached, released)) = cached.zip(resident_mib()).filter(|_| !cfg!(address_sanitizer)) {
        assert!(cached >= released + 60, "{cached} MiB fell to {released}");
    }
}
