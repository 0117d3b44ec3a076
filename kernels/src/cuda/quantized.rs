//! Quantised matrices. A few rows are multiplied by the blocks as they are stored, in `f32`.

use super::{Define, Gpu, Grid, Kernel, Source, source};
use crate::array::quantized::{GROUP, Part, TILE};
use crate::ops::matmul::{self, Epilogue};
use crate::ops::quantized::Kernels;
use crate::{Array, BlockFormat, Result};

static SOURCE: Source = source!("quantized.cu", "half.cuh");
static ROWS_BY_BLOCKS: Kernel = Kernel::new(&SOURCE, "rows_by_blocks");
static DEQUANTIZE: Kernel = Kernel::new(&SOURCE, "dequantize");

/// As in `quantized.cu`.
const MOST_ROWS: usize = 4;
const SLICES: usize = 16;

fn defines(format: BlockFormat) -> [Define; 4] {
    [
        Define::Number("BITS", format.bits()),
        Define::Number("IS_NESTED", format.is_nested().into()),
        Define::Number("HAS_MINIMUM", format.has_minimum().into()),
        Define::Number("ZERO_POINT", format.zero_point() as usize),
    ]
}

impl Kernels for Gpu {
    fn most_rows(&self) -> usize {
        MOST_ROWS
    }

    fn multiply(&self, out: &mut Array, x: &Array, weight: &[Part], epilogue: Epilogue<'_>) -> Result<()> {
        let x = if x.ptr().is_aligned(16) { x.clone() } else { x.copy()? };
        let (count, groups) = (x.dims()[0], x.dims()[1] / GROUP);
        let (width, mut first_column) = (out.len() / count, 0);
        let sums = if epilogue.is_empty() { None } else { Some(out.allocate_alike()?) };
        for Part { format, tiles, rows } in weight {
            let grid = Grid::new(rows.end.div_ceil(TILE) - rows.start / TILE, TILE * SLICES);
            let to = sums.as_ref().unwrap_or(out);
            let arguments = (to, width, first_column, &x, count as u32, tiles, rows.start, rows.end, groups);
            self.count_flop(2 * x.len() * rows.len());
            self.launch_with(&ROWS_BY_BLOCKS, &defines(*format), grid, arguments)?;
            first_column += rows.len();
        }
        sums.map_or(Ok(()), |sums| matmul::Kernels::finish(self, out, &sums, width, epilogue))
    }

    fn dequantize(&self, out: &mut Array, matrix: &[Part], index: Option<&Array>) -> Result<()> {
        let (count, groups) = (out.dims()[0], out.dims()[1] / GROUP);
        let (len, mut first) = (matrix.iter().map(|part| part.rows.len()).sum::<usize>(), 0);
        for Part { format, tiles, rows } in matrix {
            let grid = Grid::covering(count * groups);
            let arguments =
                (&*out, count, index, len, first, tiles, rows.start, rows.end, groups, self.fault());
            self.launch_with(&DEQUANTIZE, &defines(*format), grid, arguments)?;
            first += rows.len();
        }
        Ok(())
    }
}
