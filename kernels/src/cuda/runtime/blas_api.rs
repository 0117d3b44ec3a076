//! The few functions and constants of cuBLAS and cuBLASLt that products need (`cublas_api.h` and `cublasLt.h`).
//!
//! cudarc binds them too, but with hundreds of others, which every user's build would compile.

#![allow(non_camel_case_types, non_snake_case, clippy::too_many_arguments, reason = "as in the headers")]

use super::libraries::{self, Loaded, Unfit};
use std::ffi::c_void;
use std::fmt;
use std::sync::LazyLock;

/// Declares the functions of one library, which `$table` holds. Each returns a status.
macro_rules! functions {
    ($table:ident: $type:ident in $library:literal; $(fn $name:ident($($argument:ident: $of:ty),+ $(,)?);)+) => {
        struct $type {
            $($name: unsafe extern "C" fn($($of),+) -> cublasStatus_t,)+
        }

        impl $type {
            fn of(library: &Loaded) -> Result<Self, Unfit> {
                // SAFETY: the signatures are the header's, and only the chosen library's functions are called.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)+ }) }
            }
        }

        static $table: LazyLock<$type> =
            LazyLock::new(|| $type::of(libraries::cublas()).expect(concat!($library, " has been checked")));

        $(pub(super) unsafe fn $name($($argument: $of),+) -> cublasStatus_t {
            // SAFETY: the caller keeps to the function's documentation.
            unsafe { ($table.$name)($($argument),+) }
        })+
    };
}

/// Refuses a copy that lacks one of the functions.
pub(super) fn check(library: &Loaded) -> Result<(), Unfit> {
    Blas::of(library).and(BlasLt::of(library)).map(drop)
}

type In = *const c_void;
type Raw = *mut c_void;

functions! {
    BLAS: Blas in "cublas";
    fn cublasCreate_v2(handle: *mut Raw);
    fn cublasSetStream_v2(handle: Raw, stream: Raw);
    fn cublasSetMathMode(handle: Raw, mode: u32);
    fn cublasSetWorkspace_v2(handle: Raw, workspace: Raw, bytes: usize);
    fn cublasGemmEx(
        handle: Raw, a_op: cublasOperation_t, b_op: cublasOperation_t, m: i32, n: i32, k: i32, alpha: In,
        a: In, a_type: cudaDataType, a_pitch: i32,
        b: In, b_type: cudaDataType, b_pitch: i32, beta: In,
        c: Raw, c_type: cudaDataType, c_pitch: i32,
        compute: cublasComputeType_t, algorithm: i32,
    );
    fn cublasGemmStridedBatchedEx(
        handle: Raw, a_op: cublasOperation_t, b_op: cublasOperation_t, m: i32, n: i32, k: i32, alpha: In,
        a: In, a_type: cudaDataType, a_pitch: i32, a_step: i64,
        b: In, b_type: cudaDataType, b_pitch: i32, b_step: i64, beta: In,
        c: Raw, c_type: cudaDataType, c_pitch: i32, c_step: i64,
        batch: i32, compute: cublasComputeType_t, algorithm: i32,
    );
}

functions! {
    BLAS_LT: BlasLt in "cublasLt";
    fn cublasLtCreate(handle: *mut Raw);
    fn cublasLtMatmulDescCreate(operation: *mut Raw, compute: cublasComputeType_t, scale: cudaDataType);
    fn cublasLtMatmulDescSetAttribute(operation: Raw, attribute: u32, value: In, bytes: usize);
    fn cublasLtMatmulDescDestroy(operation: Raw);
    fn cublasLtMatrixLayoutCreate(layout: *mut Raw, of: cudaDataType, rows: u64, columns: u64, pitch: i64);
    fn cublasLtMatrixLayoutDestroy(layout: Raw);
    fn cublasLtMatmulPreferenceCreate(preference: *mut Raw);
    fn cublasLtMatmulPreferenceSetAttribute(preference: Raw, attribute: u32, value: In, bytes: usize);
    fn cublasLtMatmulPreferenceDestroy(preference: Raw);
    fn cublasLtMatmulAlgoGetHeuristic(
        handle: Raw, operation: Raw, a: Raw, b: Raw, c: Raw, d: Raw, preference: Raw,
        wanted: i32, results: *mut cublasLtMatmulHeuristicResult_t, found: *mut i32,
    );
    fn cublasLtMatmul(
        handle: Raw, operation: Raw, alpha: In, a: In, a_layout: Raw, b: In, b_layout: Raw,
        beta: In, c: In, c_layout: Raw, d: Raw, d_layout: Raw,
        algorithm: *const cublasLtMatmulAlgo_t, workspace: Raw, bytes: usize, stream: Raw,
    );
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct cublasStatus_t(u32);

impl cublasStatus_t {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_INITIALIZED: Self = Self(1);
    pub const ALLOC_FAILED: Self = Self(3);
    pub const ARCH_MISMATCH: Self = Self(8);
}

impl fmt::Display for cublasStatus_t {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.0 {
            1 => "NOT_INITIALIZED",
            3 => "ALLOC_FAILED",
            7 => "INVALID_VALUE",
            8 => "ARCH_MISMATCH",
            11 => "MAPPING_ERROR",
            13 => "EXECUTION_FAILED",
            14 => "INTERNAL_ERROR",
            15 => "NOT_SUPPORTED",
            other => return write!(f, "status {other}"),
        };
        write!(f, "CUBLAS_STATUS_{name}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum cublasOperation_t {
    CUBLAS_OP_N = 0,
    CUBLAS_OP_T = 1,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum cudaDataType {
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16BF = 14,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum cublasComputeType_t {
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_32F_FAST_16BF = 75,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
}

pub(super) const CUBLAS_GEMM_DEFAULT: i32 = -1;
pub(super) const CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: u32 = 16;
pub(super) const CUBLASLT_EPILOGUE_DEFAULT: u32 = 1;
pub(super) const CUBLASLT_EPILOGUE_BIAS: u32 = 4;
pub(super) const CUBLASLT_EPILOGUE_BGRADB: u32 = 512;
pub(super) const CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;
pub(super) const CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: u32 = 3;
pub(super) const CUBLASLT_MATMUL_DESC_TRANSA: u32 = 3;
pub(super) const CUBLASLT_MATMUL_DESC_TRANSB: u32 = 4;
pub(super) const CUBLASLT_MATMUL_DESC_EPILOGUE: u32 = 7;
pub(super) const CUBLASLT_MATMUL_DESC_BIAS_POINTER: u32 = 8;
pub(super) const CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: u32 = 1;
/// `CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES`, and the same for B, C and D.
pub(super) const CUBLASLT_MATMUL_PREF_MIN_ALIGNMENTS: [u32; 4] = [5, 6, 7, 8];

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct cublasLtMatmulAlgo_t([u64; 8]);

#[repr(C)]
pub(super) struct cublasLtMatmulHeuristicResult_t {
    pub algo: cublasLtMatmulAlgo_t,
    workspace_size: usize,
    state: cublasStatus_t,
    waves_count: f32,
    reserved: [i32; 4],
}
