//! Matrix products through cuBLAS.
//!
//! cuBLAS stores columns where omega stores rows, so it is asked for the transpose: `out' = b' a'`.

use super::blas_api::{self as sys, cublasComputeType_t, cublasOperation_t, cublasStatus_t, cudaDataType};
use super::blas_lt::Plans;
use super::{Buffer, Gpu, Handle, Ptr, Status, lock};
use crate::ops::matmul::{MatrixForm, matrix_form};
use crate::{Array, DType, Error, Precision, Result};
use std::ffi::c_void;
use std::fmt;

/// What NVIDIA recommends for Hopper, and more than older GPUs need.
pub(super) const WORKSPACE: usize = 32 << 20;

/// A batch of matrices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrices {
    pub ptr: Ptr,
    pub form: MatrixForm,
    /// The distance between matrices, in elements.
    pub batch_stride: usize,
}

impl Matrices {
    /// One matrix whose rows are `pitch` elements apart.
    pub fn rows(ptr: Ptr, pitch: usize) -> Self {
        Self { ptr, form: MatrixForm::Rows(pitch), batch_stride: 0 }
    }

    /// One matrix whose columns are `pitch` elements apart.
    pub fn columns(ptr: Ptr, pitch: usize) -> Self {
        Self { ptr, form: MatrixForm::Columns(pitch), batch_stride: 0 }
    }

    pub fn every(self, batch_stride: usize) -> Self {
        Self { batch_stride, ..self }
    }

    /// The last two axes of `[batch, rows, columns]`.
    pub fn of(array: &Array) -> Self {
        let form = matrix_form(array).expect("the entry gave the operand a matrix form");
        Self { ptr: array.ptr(), form, batch_stride: array.strides()[0] }
    }

    /// Whether cuBLAS must transpose, and its leading dimension.
    pub(super) fn transposed_and_pitch(self) -> (bool, usize) {
        match self.form {
            MatrixForm::Rows(pitch) => (false, pitch),
            MatrixForm::Columns(pitch) => (true, pitch),
        }
    }
}

/// `out = alpha * a b + beta * out`, for `a` of `[m, k]` and `b` of `[k, n]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gemm {
    /// Stored by rows.
    pub out: Matrices,
    pub a: Matrices,
    pub b: Matrices,
    /// `[m, n, k]`.
    pub sizes: [usize; 3],
    pub batch: usize,
    pub alpha: f32,
    /// With 0, `out` is not read.
    pub beta: f32,
    /// Of the factors and of the result: both `f32` or `f64`, or bf16 and then bf16 or `f32`.
    pub dtypes: [DType; 2],
    pub precision: Precision,
}

impl Gemm {
    /// One plain product of `f32`, with `sizes` as `[m, n, k]`.
    pub fn new(out: Matrices, a: Matrices, b: Matrices, sizes: [usize; 3], precision: Precision) -> Self {
        Self { out, a, b, sizes, batch: 1, alpha: 1.0, beta: 0.0, dtypes: [DType::F32; 2], precision }
    }
}

pub(super) fn data_type(dtype: DType) -> cudaDataType {
    match dtype {
        DType::F64 => cudaDataType::CUDA_R_64F,
        DType::Bf16 => cudaDataType::CUDA_R_16BF,
        _ => cudaDataType::CUDA_R_32F,
    }
}

/// For factors of `dtype`, in a precision that the GPU [offers](Gpu::offered).
pub(super) fn compute_type(dtype: DType, precision: Precision) -> cublasComputeType_t {
    match (dtype, precision) {
        (DType::F64, _) => cublasComputeType_t::CUBLAS_COMPUTE_64F,
        (DType::F32, Precision::Tf32) => cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32,
        (DType::F32, Precision::Bf16) => cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_16BF,
        _ => cublasComputeType_t::CUBLAS_COMPUTE_32F,
    }
}

impl fmt::Display for Gemm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([m, n, k], batch, precision) = (self.sizes, self.batch, self.precision);
        let [a, b] = [self.a, self.b].map(|side| if side.transposed_and_pitch().0 { "'" } else { "" });
        write!(f, "{batch} x [{m}, {k}]{a} by [{k}, {n}]{b} in {precision:?} to {}", self.dtypes[1])
    }
}

/// The cuBLAS state of one stream. Its workspace is its own, so that no call allocates.
pub(super) struct Blas {
    pub handle: Handle<c_void>,
    pub workspace: Buffer,
    pub plans: Plans,
}

impl Gpu {
    /// Runs `call` alone with the cuBLAS state of the calling thread's stream.
    pub(super) fn with_blas<T>(&self, call: impl FnOnce(&mut Blas) -> Result<T>) -> Result<T> {
        self.bind()?;
        let mut blas = lock(&self.lane().blas);
        match &mut *blas {
            Some(blas) => call(blas),
            None => call(blas.insert(self.retrying(|| self.start_blas(self.stream()))?)),
        }
    }

    /// Starting cuBLAS may wait for the GPU, which a recording forbids. So it starts beforehand, if in use.
    pub(super) fn prepare_blas_for_recording(&self) -> Result<()> {
        let mut blas = lock(&self.recording.blas);
        if blas.is_none() && lock(&self.main.blas).is_some() {
            *blas = Some(self.start_blas(self.recording.stream.0)?);
        }
        Ok(())
    }

    fn start_blas(&self, stream: cudarc::driver::sys::CUstream) -> Result<Blas> {
        let (workspace, mut handle) = (self.allocate(WORKSPACE)?, std::ptr::null_mut());
        // SAFETY: the stream and the workspace live as long as the handle. Setting a stream forgets the
        // workspace, so that comes last.
        unsafe {
            sys::cublasCreate_v2(&mut handle).during("starting")?;
            // By default, the parts of a long sum for a result of bf16 may be added as bf16.
            sys::cublasSetMathMode(handle, sys::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
                .during("starting")?;
            sys::cublasSetStream_v2(handle, stream.cast()).during("starting")?;
            sys::cublasSetWorkspace_v2(handle, workspace.ptr().raw(), WORKSPACE).during("starting")?;
        }
        Ok(Blas { handle: Handle(handle), workspace, plans: Plans::new()? })
    }

    /// What to ask cuBLAS for. Tensor cores take TF32 and bf16 from compute capability 8.0 on.
    pub(super) fn offered(&self, wanted: Precision) -> Precision {
        if self.architecture >= 80 { wanted } else { Precision::F32 }
    }

    pub fn gemm(&self, gemm: Gemm) -> Result<()> {
        let too_large =
            |_| Error::Device(format!("the product {gemm} has an axis too long for cuBLAS; split it"));
        let int = |size: usize| i32::try_from(size).map_err(too_large);
        let side = |matrices: Matrices| {
            let (transposed, pitch) = matrices.transposed_and_pitch();
            let operation =
                if transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N };
            Ok::<_, Error>((
                matrices.ptr.raw::<c_void>(),
                operation,
                int(pitch)?,
                matrices.batch_stride as i64,
            ))
        };
        let ((a, a_op, lda, a_step), (b, b_op, ldb, b_step)) = (side(gemm.a)?, side(gemm.b)?);
        let (c, c_op, ldc, c_step) = side(gemm.out)?;
        assert_eq!(c_op, cublasOperation_t::CUBLAS_OP_N, "a product is stored by rows");
        let (m, n, k, batch) =
            (int(gemm.sizes[0])?, int(gemm.sizes[1])?, int(gemm.sizes[2])?, int(gemm.batch)?);

        let (single, double) = ([gemm.alpha, gemm.beta], [gemm.alpha, gemm.beta].map(f64::from));
        let [alpha, beta]: [*const c_void; 2] = std::array::from_fn(|i| match gemm.dtypes[0] {
            DType::F64 => (&raw const double[i]).cast(),
            _ => (&raw const single[i]).cast(),
        });
        let ([ty, out_ty], compute) =
            (gemm.dtypes.map(data_type), compute_type(gemm.dtypes[0], self.offered(gemm.precision)));
        let algorithm = sys::CUBLAS_GEMM_DEFAULT;
        self.with_blas(|blas| {
            let handle = blas.handle.0;
            // SAFETY: the matrices lie in buffers, as the entries in `ops` have checked, and the two factors
            // have the type that `compute` implies.
            let multiply = || unsafe {
                if batch == 1 {
                    sys::cublasGemmEx(
                        handle, b_op, a_op, n, m, k, alpha, b, ty, ldb, a, ty, lda, beta, c, out_ty, ldc,
                        compute, algorithm,
                    )
                } else {
                    sys::cublasGemmStridedBatchedEx(
                        handle, b_op, a_op, n, m, k, alpha, b, ty, ldb, b_step, a, ty, lda, a_step, beta, c,
                        out_ty, ldc, c_step, batch, compute, algorithm,
                    )
                }
            };
            self.count_product(&gemm, gemm.beta != 0.0);
            self.timed(|| format!("cuBLAS {gemm}"), || multiply().during("multiplying"))
        })
    }
}

impl Status for cublasStatus_t {
    type Value = ();

    fn during(self, activity: &str) -> Result<()> {
        let remedy = match self {
            Self::SUCCESS => return Ok(()),
            Self::ALLOC_FAILED => "; the GPU is out of memory: use a smaller batch or model",
            Self::NOT_INITIALIZED | Self::ARCH_MISMATCH => {
                "; install a cuBLAS whose CUDA release the driver and the GPU support"
            }
            _ => "",
        };
        Err(Error::Device(format!("cuBLAS failed while {activity}: {self}{remedy}")))
    }
}
