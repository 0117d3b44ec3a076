//! What a program can find out about a machine's CUDA installation.

use std::path::PathBuf;

/// One of NVIDIA's libraries, as [`Device::cuda_libraries`](crate::Device::cuda_libraries) finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CudaLibrary {
    /// `driver`, `NVRTC`, `cuBLAS`, `cuDNN` or `NCCL`. A GPU needs the first three.
    pub name: &'static str,
    /// The version in use. The driver's is that of the newest CUDA that it supports.
    pub version: Option<String>,
    /// The file in use, but for the driver, which the system finds.
    pub path: Option<PathBuf>,
    /// Why it cannot be used, and the cure.
    pub problem: Option<String>,
    /// The copies that were tried and are of no use, each with the reason.
    pub passed_over: Vec<String>,
}

/// The comparison of one fast path with the plain kernel, from [`Device::self_checks`](crate::Device::self_checks).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SelfCheck {
    /// What the path does.
    pub name: &'static str,
    /// Why it is not trusted, if it is not.
    pub failure: Option<String>,
}
