//! The twins of the structs in `attention.cuh`.

use crate::cuda::{Gpu, Plain, Ptr, RandomKey};
use crate::ops::attention::Attention;
use crate::{Array, Result, ensure};
use std::array::from_fn;

#[derive(Clone, Copy)]
#[repr(C)]
struct Heads {
    data: Ptr,
    strides: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pairs {
    data: Ptr,
    strides: [usize; 4],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Inputs {
    /// Queries, keys, values and the output.
    arrays: [Heads; 4],
    log_sums: Ptr,
    mask: Pairs,
    bias: Pairs,
    key: RandomKey,
    threshold: u32,
    gain: f32,
    /// Batch, heads, key heads, queries, keys and width.
    sizes: [i32; 6],
    offsets: [i32; 2],
    scale: f32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Part {
    first: [i32; 3],
    pub count: [i32; 3],
    bunch: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Grads {
    /// For the output, queries, keys and values.
    arrays: [Heads; 4],
    /// What the queries' kernel leaves for the keys'.
    handed_over: [Ptr; 2],
    dscores: Pairs,
}

impl Plain for Inputs {}
impl Plain for Part {}
impl Plain for Grads {}

impl Heads {
    fn of(array: &Array) -> Self {
        let stride = |axis: usize| if array.dims()[axis] == 1 { 0 } else { array.strides()[axis] };
        Self { data: array.ptr(), strides: from_fn(stride) }
    }
}

fn are_aligned(arrays: &[Heads], inputs: Attention<'_>) -> bool {
    let is_aligned = |len: &usize| (len * inputs.queries.dtype().size()).is_multiple_of(16);
    is_aligned(&inputs.queries.dims()[3])
        && arrays.iter().all(|heads| heads.data.is_aligned(16) && heads.strides.iter().all(is_aligned))
}

impl Pairs {
    pub fn of(array: Option<&Array>) -> Self {
        let absent = Self { data: Ptr::NULL, strides: [0; 4] };
        array.map_or(absent, |array| Self { data: array.ptr(), strides: from_fn(|i| array.strides()[i]) })
    }
}

impl Inputs {
    pub fn new(gpu: &Gpu, inputs: Attention<'_>, out: &Array, log_sums: &Array) -> Result<Self> {
        let (q, k) = (inputs.queries.dims(), inputs.keys.dims());
        // The kernels add positions in 32 bits.
        const LIMIT: usize = 1 << 29;
        ensure!(
            [q, k].iter().all(|dims| dims[..3].iter().product::<usize>().max(dims[3]) <= LIMIT),
            "the queries {q:?} and the keys {k:?} may each have at most {LIMIT} rows and columns on a GPU"
        );
        let rate = inputs.dropout.map_or(0.0, |(rate, _)| rate);
        Ok(Self {
            arrays: [inputs.queries, inputs.keys, inputs.values, out].map(Heads::of),
            log_sums: log_sums.ptr(),
            mask: Pairs::of(inputs.mask),
            bias: Pairs::of(inputs.bias),
            key: inputs.dropout.map_or(RandomKey::UNUSED, |(_, key)| gpu.random_key(key)),
            threshold: (rate * (1 << 24) as f32).ceil() as u32,
            gain: if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 },
            sizes: [q[0], q[1], k[1], q[2], k[2], q[3]].map(|size| size as i32),
            offsets: inputs.offsets().map(|offset| offset as i32),
            scale: inputs.scale,
        })
    }

    pub fn has_aligned_rows(&self, inputs: Attention<'_>) -> bool {
        are_aligned(&self.arrays, inputs)
    }
}

impl Part {
    pub fn new(first: [usize; 3], count: [usize; 3], inputs: Attention<'_>) -> Self {
        const CACHED_BYTES: usize = 24 << 20;
        let (q, k) = (inputs.queries.dims(), inputs.keys.dims());
        let streamed = 2 * q[2].max(k[2]) * q[3] * inputs.keys.dtype().size();
        let [first, count] = [first, count].map(|three| three.map(|size| size as i32));
        Self { first, count, bunch: (count[0] * count[1]).min((CACHED_BYTES / streamed).max(1) as i32) }
    }

    /// All rows of the queries or of the keys.
    pub fn all(held: &Array, inputs: Attention<'_>) -> Self {
        Self::new([0; 3], from_fn(|axis| held.dims()[axis]), inputs)
    }
}

impl Grads {
    pub fn new(arrays: [&Array; 4], handed_over: [Ptr; 2], dscores: Pairs) -> Self {
        Self { arrays: arrays.map(Heads::of), handed_over, dscores }
    }

    pub fn has_aligned_rows(&self, inputs: Attention<'_>) -> bool {
        are_aligned(&self.arrays, inputs)
    }
}
