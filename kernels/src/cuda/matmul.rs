//! Matrix products. Small ones take one kernel of omega's, epilogue and all. Others go to cuBLAS, which adds
//! a bias and a residual in its epilogue. A weight of 16 bits is read as it is for a few rows, and widened to a
//! temporary for more.

use super::reduce::folded_dims;
use super::{Argument, Define, Gemm, Gpu, Grid, Kernel, Matrices, Path, Plain, Ptr, Source, source, width};
use crate::ops::matmul::{Epilogue, Kernels};
use crate::{Array, DType, Precision, Result};

static SOURCE: Source = source!("matmul.cu");
static FINISH: Kernel = Kernel::new(&SOURCE, "finish");
static SMALL_PRODUCT: Kernel = Kernel::new(&SOURCE, "small_product");

static WEIGHTS: Source = source!("weights.cu", "half.cuh");
static ROWS_BY_WEIGHT: Kernel = Kernel::new(&WEIGHTS, "rows_by_weight");

/// As in `weights.cu`.
const MOST_ROWS: usize = 4;
const WARP: usize = 32;

const TILE: usize = 16;

/// While all tiles run at once and their sums are short, a product takes about as long as a launch.
const SMALL_TERMS: usize = 256;
const SMALL_TILES_PER_MULTIPROCESSOR: usize = 2;

#[derive(Clone, Copy)]
#[repr(C)]
struct DeviceEpilogue {
    scale: Ptr,
    bias: Ptr,
    residual: Ptr,
    relu: u32,
}

impl Plain for DeviceEpilogue {}

impl From<Epilogue<'_>> for DeviceEpilogue {
    fn from(Epilogue { scale, bias, residual, relu, .. }: Epilogue<'_>) -> Self {
        Self { scale: scale.raw(), bias: bias.raw(), residual: residual.raw(), relu: relu.into() }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side {
    first: Ptr,
    batch_stride: usize,
    line_stride: usize,
    term_stride: usize,
    lines: usize,
}

impl Plain for Side {}

impl Side {
    fn new(array: &Array, line_axis: usize, term_axis: usize) -> Self {
        let [batch_stride, line_stride, term_stride] =
            [0, line_axis, term_axis].map(|axis| array.strides()[axis]);
        Self { first: array.ptr(), batch_stride, line_stride, term_stride, lines: array.dims()[line_axis] }
    }
}

fn types(out: DType, from: DType) -> [Define; 2] {
    [Define::element(out), Define::Word("FROM", from.name())]
}

impl Kernels for Gpu {
    fn matmul(
        &self,
        out: &mut Array,
        a: &Array,
        b: &Array,
        epilogue: Epilogue<'_>,
        precision: Precision,
    ) -> Result<()> {
        let ([batch, m, n], k) = (folded_dims(out), a.dims()[2]);
        if b.dtype != a.dtype {
            if batch == 1 && m <= MOST_ROWS && a.strides()[2] == 1 && b.strides()[1] == 1 {
                return self.rows_by_weight(out, a, b, epilogue);
            }
            return self.matmul(out, a, &b.cast(DType::F32)?, epilogue, precision);
        }
        let tiles = batch * m.div_ceil(TILE) * n.div_ceil(TILE);
        let is_small = k <= SMALL_TERMS && tiles <= SMALL_TILES_PER_MULTIPROCESSOR * self.multiprocessors;
        if is_small && a.dtype == DType::F32 {
            let arguments =
                (out, Side::new(a, 1, 2), Side::new(b, 2, 1), k as u32, DeviceEpilogue::from(epilogue));
            self.count_flop(2 * batch * m * n * k);
            return self.launch_with(
                &SMALL_PRODUCT,
                &types(DType::F32, DType::F32),
                Grid::new(tiles, TILE * TILE),
                arguments,
            );
        }
        let rows = Matrices::rows(out.ptr(), n).every(m * n);
        let product = Gemm::new(rows, Matrices::of(a), Matrices::of(b), [m, n, k], precision);
        self.gemm_with_epilogue(Gemm { batch, dtypes: [a.dtype, out.dtype], ..product }, out, epilogue)
    }

    fn matmul_and_row_sums(&self, a: &Array, b: &Array) -> Result<Option<[Array; 2]>> {
        // On an H100 this takes about as long as a separate sum would. Older GPUs have not been timed.
        if self.architecture < 90 || !self.trusts(Path::BiasGrad) {
            return Ok(None);
        }
        let ([_, m, k], n) = (folded_dims(a), b.dims()[2]);
        let (out, sums) = (a.allocate_beside(&[m, n], DType::F32)?, a.allocate_beside(&[m], DType::F32)?);
        let product = Gemm::new(
            Matrices::rows(out.ptr(), n),
            Matrices::of(a),
            Matrices::of(b),
            [m, n, k],
            Precision::Bf16,
        );
        let is_done = self.gemm_and_row_sums(Gemm { dtypes: [a.dtype, out.dtype], ..product }, sums.ptr())?;
        Ok(is_done.then_some([out, sums]))
    }

    fn finish(&self, out: &mut Array, x: &Array, channels: usize, epilogue: Epilogue<'_>) -> Result<()> {
        let arrays = [Some(&*out), Some(x), epilogue.scale, epilogue.bias, epilogue.residual];
        let width = width(channels, arrays.into_iter().flatten());
        let arguments = (&*out, x, out.len(), channels, DeviceEpilogue::from(epilogue), width == 4);
        self.launch_with(&FINISH, &types(out.dtype, x.dtype), Grid::covering(out.len() / width), arguments)
    }
}

impl Gpu {
    /// The rows of `a` and the columns of `weight` are packed.
    fn rows_by_weight(
        &self,
        out: &mut Array,
        a: &Array,
        weight: &Array,
        epilogue: Epilogue<'_>,
    ) -> Result<()> {
        let ([_, rows, columns], terms) = (folded_dims(out), a.dims()[2]);
        let (a_pitch, pitch) = (a.strides()[1], weight.strides()[2]);
        let is_wide = [terms, a_pitch, pitch].iter().all(|len| len.is_multiple_of(8))
            && [a, weight].iter().all(|side| side.ptr().is_aligned(16));
        let defines = [Define::element(weight.dtype), Define::Number("WIDTH", if is_wide { 8 } else { 1 })];
        let arguments = (&*out, a, a_pitch, weight, pitch, rows as u32, columns, terms);
        self.launch_with(&ROWS_BY_WEIGHT, &defines, Grid::covering(columns * WARP), arguments)?;
        if epilogue.is_empty() { Ok(()) } else { self.finish(out, &out.clone(), columns, epilogue) }
    }

    /// `product` fills all of packed `out`.
    pub(super) fn gemm_with_epilogue(
        &self,
        product: Gemm,
        out: &mut Array,
        epilogue: Epilogue<'_>,
    ) -> Result<()> {
        // cuBLASLt has a ReLU too, but does not promise to let a NaN through.
        let only_adds = !epilogue.is_empty() && epilogue.scale.is_none() && !epilogue.relu;
        if only_adds && product.batch == 1 && self.trusts(Path::CublasLt) {
            let bias = epilogue.bias.map(|bias| bias.stored_as(out.dtype)).transpose()?;
            if self.gemm_plus(product, bias.as_ref().raw(), epilogue.residual.raw())? {
                return Ok(());
            }
        }
        self.gemm(product)?;
        if epilogue.is_empty() { Ok(()) } else { self.finish(out, &out.clone(), product.sizes[1], epilogue) }
    }
}
