//! Attention: tiled kernels on tensor cores where they apply, and general ones elsewhere.
//!
//! The gradient takes two kernels, one for the queries and one for the keys and values, so that each result
//! has one writer and the bits never vary.

use super::rows::Vector;
use super::{Define, Gpu, Grid, Kernel, Plain, Ptr, Source, source};
use crate::ops::attention::{Attention, Kernels};
use crate::{Array, Precision, Result, ensure};

static TILED: Source = source!("attention_tiled.cu", "attention.cuh", "tensor_cores.cuh", "rows.cuh");
static GENERAL: Source = source!("attention_general.cu", "attention.cuh", "rows.cuh");

/// The output, the queries' gradient, and the gradients of the keys and values.
static TILED_KERNELS: [Kernel; 3] = [
    Kernel::new(&TILED, "attention"),
    Kernel::new(&TILED, "attention_query_grad"),
    Kernel::new(&TILED, "attention_key_grad"),
];
static GENERAL_KERNELS: [Kernel; 3] = [
    Kernel::new(&GENERAL, "attention_general"),
    Kernel::new(&GENERAL, "attention_general_query_grad"),
    Kernel::new(&GENERAL, "attention_general_key_grad"),
];
static REPAIR_KERNELS: [Kernel; 3] = [
    Kernel::new(&GENERAL, "attention_repair"),
    Kernel::new(&GENERAL, "attention_repair_query_grad"),
    Kernel::new(&GENERAL, "attention_repair_key_grad"),
];

/// As in `attention_general.cu`.
const REPAIR_ROWS: usize = 16;

/// This and the next two structs have twins in `attention.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Heads {
    data: Ptr,
    strides: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Inputs {
    /// Queries, keys, values and the output.
    arrays: [Heads; 4],
    log_sums: Ptr,
    mask: Ptr,
    mask_strides: [usize; 4],
    /// Batch, heads, key heads, queries, keys and width.
    sizes: [i32; 6],
    lookahead: i32,
    scale: f32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Grads {
    /// For the output, queries, keys and values.
    arrays: [Heads; 4],
    row_dots: Ptr,
}

impl Plain for Inputs {}
impl Plain for Grads {}

impl Heads {
    fn of(array: &Array) -> Self {
        let stride = |axis: usize| if array.dims()[axis] == 1 { 0 } else { array.strides()[axis] };
        Self { data: array.ptr(), strides: std::array::from_fn(stride) }
    }

    fn has_aligned_rows(&self) -> bool {
        self.data.is_aligned(16) && self.strides.iter().all(|stride| stride.is_multiple_of(4))
    }
}

impl Inputs {
    fn new(inputs: Attention<'_>, out: &Array, log_sums: &Array) -> Result<Self> {
        let (q, k) = (inputs.queries.dims(), inputs.keys.dims());
        // The kernels add positions in 32 bits.
        const LIMIT: usize = 1 << 29;
        ensure!(
            [q, k].iter().all(|dims| dims[..3].iter().product::<usize>().max(dims[3]) <= LIMIT),
            "the queries {q:?} and the keys {k:?} may each have at most {LIMIT} rows and columns on a GPU"
        );
        Ok(Self {
            arrays: [inputs.queries, inputs.keys, inputs.values, out].map(Heads::of),
            log_sums: log_sums.ptr(),
            mask: inputs.mask.map_or(Ptr::NULL, Array::ptr),
            mask_strides: inputs.mask.map_or([0; 4], |mask| std::array::from_fn(|i| mask.strides()[i])),
            sizes: [q[0], q[1], k[1], q[2], k[2], q[3]].map(|size| size as i32),
            lookahead: k[2] as i32 - if inputs.causal { q[2] as i32 } else { 0 },
            scale: inputs.scale,
        })
    }
}

/// The kernels for one call, and the shape of their blocks.
struct Variant {
    kernels: &'static [Kernel; 3],
    defines: Vec<Define>,
    rows: usize,
    threads: usize,
    shared: usize,
}

impl Variant {
    /// Those to run in turn. Tiled kernels let a NaN through a mask, so a repair follows them where a key is hidden.
    fn all(gpu: &Gpu, inputs: Attention<'_>, arrays: &[Heads], backward: bool) -> impl Iterator<Item = Self> {
        let width = inputs.queries.dims()[3];
        let aligned = width.is_multiple_of(4) && arrays.iter().all(Heads::has_aligned_rows);
        if gpu.architecture < 80 || width > 128 || !aligned {
            return std::iter::once(Self::by_warps(&GENERAL_KERNELS, 1)).chain(None);
        }
        let (padded, exact) = (width.next_multiple_of(32), inputs.precision == Precision::F32);
        // A block holds 128 rows, or 64 each of two arrays. Exact products need every factor in two parts.
        let parked = padded * (1 + usize::from(backward)) * (1 + usize::from(exact)) > 128;
        let warps = if backward { 4 } else { 8 };
        let flags =
            [("EXACT", exact), ("MASKED", inputs.mask.is_some()), ("BACKWARD", backward), ("PARKED", parked)];
        let mut defines = vec![Vector::FOUR.define(), Define::Number("D", padded)];
        defines.extend(flags.map(|(name, on)| Define::Number(name, usize::from(on))));
        let shared = if parked { 128 * padded * size_of::<f32>() } else { 0 };
        let tiled = Self { kernels: &TILED_KERNELS, defines, rows: 16 * warps, threads: 32 * warps, shared };
        let hides_keys = inputs.mask.is_some() || inputs.causal && inputs.queries.dims()[2] > 1;
        std::iter::once(tiled).chain(hides_keys.then(|| Self::by_warps(&REPAIR_KERNELS, REPAIR_ROWS)))
    }

    fn by_warps(kernels: &'static [Kernel; 3], rows: usize) -> Self {
        Self { kernels, defines: vec![Vector::ONE.define()], rows, threads: 32, shared: 0 }
    }

    /// Blocks for the rows of `[batch, heads, positions, width]`.
    fn grid(&self, array: &Array) -> Grid {
        let dims = array.dims();
        Grid::new(dims[0] * dims[1] * dims[2].div_ceil(self.rows), self.threads).shared(self.shared)
    }
}

impl Kernels for Gpu {
    fn attention(&self, out: &mut Array, log_sums: &mut Array, inputs: Attention<'_>) -> Result<()> {
        let raw = Inputs::new(inputs, out, log_sums)?;
        Variant::all(self, inputs, &raw.arrays, false).try_for_each(|variant| {
            self.launch_with(&variant.kernels[0], &variant.defines, variant.grid(inputs.queries), (raw,))
        })
    }

    fn attention_grad(
        &self,
        [dq, dk, dv]: &mut [Array; 3],
        dout: &Array,
        out: &Array,
        log_sums: &Array,
        inputs: Attention<'_>,
    ) -> Result<()> {
        let (raw, row_dots) = (Inputs::new(inputs, out, log_sums)?, self.scratch::<f32>(log_sums.len())?);
        let grads = Grads { arrays: [dout, dq, dk, dv].map(Heads::of), row_dots: row_dots.ptr() };
        Variant::all(self, inputs, [raw.arrays, grads.arrays].as_flattened(), true).try_for_each(|variant| {
            self.launch_with(
                &variant.kernels[1],
                &variant.defines,
                variant.grid(inputs.queries),
                (raw, grads),
            )?;
            self.launch_with(&variant.kernels[2], &variant.defines, variant.grid(inputs.keys), (raw, grads))
        })
    }
}
