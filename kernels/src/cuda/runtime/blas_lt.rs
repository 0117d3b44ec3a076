//! Products with an epilogue, which adds a bias and a residual or makes a bias's gradient, through cuBLASLt.

use super::blas::{WORKSPACE, compute_type, data_type};
use super::blas_api::{
    self as sys, CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE,
    CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENTS, cublasStatus_t, cudaDataType,
};
use super::{Gemm, Gpu, Handle, Ptr, Status};
use crate::{DType, Precision, Result};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Shapes that keep changing must not fill the host's memory.
const MOST_PLANS: usize = 1024;

/// All that the choice of an algorithm depends on. As in cuBLAS, `b` comes before `a`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Problem {
    sizes: [usize; 3],
    transposed_and_pitch: [(bool, usize); 3],
    /// What the addresses of all operands are multiples of.
    alignment: u32,
    epilogue: u32,
    dtypes: [DType; 2],
    precision: Precision,
}

struct Plan {
    operation: Handle<c_void>,
    layouts: [Handle<c_void>; 3],
    /// cuBLASLt may have none.
    algorithm: Option<sys::cublasLtMatmulAlgo_t>,
}

pub(super) struct Plans {
    handle: Handle<c_void>,
    known: HashMap<Problem, Plan>,
}

impl Plans {
    pub fn new() -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live value.
        unsafe { sys::cublasLtCreate(&mut handle) }.during("starting")?;
        Ok(Self { handle: Handle(handle), known: HashMap::new() })
    }

    fn get(&mut self, problem: Problem, bias: Ptr) -> Result<&Plan> {
        if self.known.len() == MOST_PLANS {
            self.known.clear();
        }
        Ok(match self.known.entry(problem) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(Plan::new(self.handle.0, problem, bias)?),
        })
    }
}

impl Plan {
    fn new(handle: *mut c_void, problem: Problem, bias: Ptr) -> Result<Self> {
        let compute = compute_type(problem.dtypes[0], problem.precision);
        let mut plan = Self {
            operation: Handle(null_mut()),
            layouts: [(); 3].map(|()| Handle(null_mut())),
            algorithm: None,
        };
        // SAFETY: the pointer is to a live value.
        unsafe { sys::cublasLtMatmulDescCreate(&mut plan.operation.0, compute, cudaDataType::CUDA_R_32F) }
            .during("planning")?;
        let ([m, n, k], [(b_transposed, _), (a_transposed, _), _]) =
            (problem.sizes, problem.transposed_and_pitch);
        plan.set(CUBLASLT_MATMUL_DESC_TRANSA, i32::from(b_transposed))?;
        plan.set(CUBLASLT_MATMUL_DESC_TRANSB, i32::from(a_transposed))?;
        if bias != Ptr::NULL {
            plan.set(CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue)?;
            plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
        }
        for (i, (rows, columns)) in [(n, k), (k, m), (n, m)].into_iter().enumerate() {
            // A layout describes a matrix as it is stored, before any transposition.
            let (transposed, pitch) = problem.transposed_and_pitch[i];
            let [rows, columns] =
                if transposed { [columns, rows] } else { [rows, columns] }.map(|size| size as u64);
            let (layout, dtype) = (&mut plan.layouts[i].0, data_type(problem.dtypes[i / 2]));
            // SAFETY: the pointer is to a live value.
            unsafe { sys::cublasLtMatrixLayoutCreate(layout, dtype, rows, columns, pitch as i64) }
                .during("planning")?;
        }
        plan.algorithm = plan.best_algorithm(handle, problem)?;
        Ok(plan)
    }

    fn set<T>(&self, attribute: u32, value: T) -> Result<()> {
        // SAFETY: the descriptor is alive, and cuBLASLt checks the value's size.
        unsafe {
            sys::cublasLtMatmulDescSetAttribute(
                self.operation.0,
                attribute,
                (&raw const value).cast(),
                size_of::<T>(),
            )
        }
        .during("planning")
    }

    /// The first choice of cuBLASLt's heuristic. Timing the candidates would give other bits in other runs.
    fn best_algorithm(
        &self,
        handle: *mut c_void,
        Problem { alignment, dtypes, .. }: Problem,
    ) -> Result<Option<sys::cublasLtMatmulAlgo_t>> {
        let ([b, a, out], workspace) = (self.layouts.each_ref().map(|layout| layout.0), WORKSPACE as u64);
        let (mut preference, mut count) = (null_mut(), 0);
        // SAFETY: each attribute has the type that `cublasLt.h` gives it, zeros are a valid result, and the
        // preference is destroyed after its last use.
        unsafe {
            sys::cublasLtMatmulPreferenceCreate(&mut preference).during("planning")?;
            let prefer = |attribute, value, size| {
                sys::cublasLtMatmulPreferenceSetAttribute(preference, attribute, value, size)
                    .during("planning")
            };
            prefer(
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                (&raw const workspace).cast(),
                size_of::<u64>(),
            )?;
            for operand in CUBLASLT_MATMUL_PREF_MIN_ALIGNMENTS {
                prefer(operand, (&raw const alignment).cast(), size_of::<u32>())?;
            }
            // The other schemes add the parts of a long sum in the result's type.
            if dtypes[1] == DType::Bf16 {
                let scheme = sys::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
                prefer(
                    sys::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                    (&raw const scheme).cast(),
                    size_of::<u32>(),
                )?;
            }
            let mut best: sys::cublasLtMatmulHeuristicResult_t = std::mem::zeroed();
            let status = sys::cublasLtMatmulAlgoGetHeuristic(
                handle,
                self.operation.0,
                b,
                a,
                out,
                out,
                preference,
                1,
                &mut best,
                &mut count,
            );
            sys::cublasLtMatmulPreferenceDestroy(preference).during("planning")?;
            Ok((status == cublasStatus_t::SUCCESS && count > 0).then_some(best.algo))
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: descriptors live on the host, and queued work no longer needs them.
        unsafe {
            for layout in self.layouts.iter().filter(|layout| !layout.0.is_null()) {
                sys::cublasLtMatrixLayoutDestroy(layout.0);
            }
            if !self.operation.0.is_null() {
                sys::cublasLtMatmulDescDestroy(self.operation.0);
            }
        }
    }
}

impl Gpu {
    /// One plain product, plus a bias for each column and a residual laid out like the result. Both have the result's
    /// type, and either may be null. Tells whether cuBLASLt could do it.
    pub fn gemm_plus(&self, gemm: Gemm, bias: Ptr, residual: Ptr) -> Result<bool> {
        let epilogue =
            if bias == Ptr::NULL { sys::CUBLASLT_EPILOGUE_DEFAULT } else { sys::CUBLASLT_EPILOGUE_BIAS };
        self.gemm_lt(gemm, epilogue, bias, residual)
    }

    /// One plain product, and the sum of each of its left side's rows, in the result's type. Tells whether cuBLASLt
    /// could do it.
    pub fn gemm_and_row_sums(&self, gemm: Gemm, sums: Ptr) -> Result<bool> {
        self.gemm_lt(gemm, sys::CUBLASLT_EPILOGUE_BGRADB, sums, Ptr::NULL)
    }

    fn gemm_lt(&self, gemm: Gemm, epilogue: u32, bias: Ptr, residual: Ptr) -> Result<bool> {
        let address_bits = gemm.a.ptr.0 | gemm.b.ptr.0 | gemm.out.ptr.0 | bias.0 | residual.0;
        let problem = Problem {
            sizes: gemm.sizes,
            transposed_and_pitch: [gemm.b, gemm.a, gemm.out].map(|matrices| matrices.transposed_and_pitch()),
            alignment: 1 << address_bits.trailing_zeros().min(8),
            epilogue,
            dtypes: gemm.dtypes,
            precision: self.offered(gemm.precision),
        };
        let (alpha, (beta, added)) =
            (1f32, if residual == Ptr::NULL { (0f32, gemm.out.ptr) } else { (1.0, residual) });
        self.with_blas(|blas| {
            let (handle, workspace) = (blas.plans.handle.0, blas.workspace.ptr());
            let plan = blas.plans.get(problem, bias)?;
            let Some(algorithm) = &plan.algorithm else { return Ok(false) };
            if bias != Ptr::NULL {
                plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
            }
            let [b_layout, a_layout, out_layout] = plan.layouts.each_ref().map(|layout| layout.0);
            // SAFETY: the layouts describe matrices that lie in buffers, as the entries in `ops` have checked.
            let multiply = || unsafe {
                sys::cublasLtMatmul(
                    handle,
                    plan.operation.0,
                    (&raw const alpha).cast(),
                    gemm.b.ptr.raw(),
                    b_layout,
                    gemm.a.ptr.raw(),
                    a_layout,
                    (&raw const beta).cast(),
                    added.raw(),
                    out_layout,
                    gemm.out.ptr.raw(),
                    out_layout,
                    algorithm,
                    workspace.raw(),
                    WORKSPACE,
                    self.stream().cast(),
                )
            };
            self.count_product(&gemm, residual != Ptr::NULL);
            self.timed(|| format!("cuBLASLt {gemm}"), || multiply().during("multiplying")).map(|()| true)
        })
    }
}
