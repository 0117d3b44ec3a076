//! Reductions and running sums. A long axis is cut into chunks whose results go through a further pass,
//! which fills the GPU, keeps rounding errors small and needs no atomics, so the bits never vary.

use super::{Define, Gpu, Grid, Kernel, Plain, Source, source};
use crate::ops::reduce::{Kernels, Reduction};
use crate::{Array, DType, Result};

static SOURCE: Source = source!("reduce.cu");
static REDUCE: Kernel = Kernel::new(&SOURCE, "reduce");
static FIND_EXTREME: Kernel = Kernel::new(&SOURCE, "find_extreme");
static SUM_CHUNKS: Kernel = Kernel::new(&SOURCE, "sum_chunks");

/// How many values one thread adds in a row. Fewer do not pay for a further pass, and more lose digits.
const FEWEST_TURNS: usize = 16;
const MOST_TURNS: usize = 128;

#[derive(Clone, Copy)]
#[repr(C)]
struct Shape {
    outer: usize,
    len: usize,
    inner: usize,
    tiles: u32,
    chunks: u32,
}

impl Plain for Shape {}

impl Shape {
    fn partial_dims(&self) -> [usize; 3] {
        [self.outer, self.chunks as usize, self.inner]
    }
}

pub(super) fn folded_dims(array: &Array) -> [usize; 3] {
    array.dims().try_into().expect("the entry folded the array")
}

impl Kernels for Gpu {
    fn reduce(&self, out: &mut Array, reduction: Reduction, x: &Array) -> Result<()> {
        match reduction {
            Reduction::Sum => self.combine(out, x, "Sum", 1),
            Reduction::Mean => self.combine(out, x, "Sum", x.dims()[1]),
            Reduction::Max => self.combine(out, x, "Max", 1),
            Reduction::Min => self.combine(out, x, "Min", 1),
        }
    }

    fn find_extreme(&self, out: &mut Array, x: &Array, largest: bool) -> Result<()> {
        let defines = defines(x, if largest { "Max" } else { "Min" }, 1);
        let (mut x, mut earlier) = (x.clone(), None);
        loop {
            let (shape, grid) = self.plan_pass(&x, 1);
            let values = x.allocate_beside(&shape.partial_dims(), x.dtype)?;
            let partial =
                (shape.chunks > 1).then(|| x.allocate_beside(values.dims(), DType::U32)).transpose()?;
            let positions = partial.as_ref().unwrap_or(out);
            self.launch_with(
                &FIND_EXTREME,
                &defines,
                grid,
                (positions, &values, &x, earlier.as_ref(), shape),
            )?;
            if partial.is_none() {
                return Ok(());
            }
            (x, earlier) = (values, partial);
        }
    }

    fn cumulative_sum(&self, out: &mut Array, x: &Array) -> Result<()> {
        let [outer, len, inner] = folded_dims(x);
        let chunks = [outer, len.div_ceil(MOST_TURNS), inner];
        let count: usize = chunks.iter().product();
        let sum = |out: Option<&Array>, totals: Option<&Array>, before: Option<&Array>| {
            let arguments = (out, totals, x, before, count, len, inner, MOST_TURNS);
            self.launch_with(&SUM_CHUNKS, &[Define::element(x.dtype)], Grid::covering(count), arguments)
        };
        if chunks[1] == 1 {
            return sum(Some(out), None, None);
        }
        let totals = x.allocate_beside(&chunks, x.dtype)?;
        let mut before = totals.allocate_alike()?;
        sum(None, Some(&totals), None)?;
        self.cumulative_sum(&mut before, &totals)?;
        sum(Some(out), None, Some(&before))
    }

    fn argsort(&self, out: &mut Array, x: &Array, descending: bool) -> Result<()> {
        self.sort(out, x, descending).map(drop)
    }
}

fn defines(x: &Array, combine: &'static str, width: usize) -> [Define; 4] {
    [
        Define::element(x.dtype.widened()),
        Define::Word("FROM", x.dtype.name()),
        Define::Word("COMBINE", combine),
        Define::Number("WIDTH", width),
    ]
}

impl Gpu {
    fn combine(&self, out: &Array, x: &Array, combine: &'static str, divisor: usize) -> Result<()> {
        let width = if out.dtype == DType::F32 { super::width(x.dims()[2], [x, out]) } else { 1 };
        let (defines, (shape, grid)) = (defines(x, combine, width), self.plan_pass(x, width));
        if shape.chunks == 1 {
            return self.launch_with(&REDUCE, &defines, grid, (out, x, shape, divisor));
        }
        let partial = x.allocate_beside(&shape.partial_dims(), out.dtype)?;
        self.launch_with(&REDUCE, &defines, grid, (&partial, x, shape, 1usize))?;
        self.combine(out, &partial, combine, divisor)
    }

    fn plan_pass(&self, x: &Array, width: usize) -> (Shape, Grid) {
        let [outer, len, inner] = folded_dims(x);
        let across = (inner / width).next_power_of_two().min(if width == 1 { 32 } else { 16 });
        let along = (1 << (len / 2).max(1).ilog2()).min(Grid::THREADS / across);
        let down = (Grid::THREADS / across / along).min(outer).min(64);
        let (tiles, turns) = ((inner / width).div_ceil(across), len / along);
        let blocks = tiles * outer.div_ceil(down);
        let to_fill_gpu = (8 * self.multiprocessors).div_ceil(blocks).min(turns / FEWEST_TURNS);
        let chunks = to_fill_gpu.max(turns.div_ceil(MOST_TURNS));
        let shape = Shape { outer, len, inner, tiles: tiles as u32, chunks: chunks as u32 };
        (shape, Grid::tiled([blocks * chunks, 1, 1], [across, along, down]))
    }
}
