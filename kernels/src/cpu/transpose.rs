//! Copies whose two sides are packed along different axes, done in blocks that stay in the cache.

use super::simd::{MAX_LANES, Simd, with_simd};
use super::threads::{self, Shared};
use crate::array::Walk;
use crate::items::MapItems;
use bytemuck::Pod;

/// A block is narrow across the side whose lines lie further apart, and long along those lines. So it follows
/// few streams of memory at a time, and each far enough for the processor to fetch ahead.
const NARROW: usize = 64;
const AREA: usize = NARROW * 256;

/// Fewer elements than this are not worth vectors.
const FEW: usize = 64;

/// `out[row * out_stride + column] = source[column * source_stride + row]`.
#[derive(Clone, Copy)]
struct Block {
    rows: usize,
    columns: usize,
    out_stride: usize,
    source_stride: usize,
}

/// `out` is packed along the walk's innermost axis, and `source` along `axis`.
pub(super) fn copy<T: Pod + Send + Sync>(out: &mut [T], source: &[T], walk: &Walk<2>, axis: usize) {
    let (rows, columns) = (walk.dims[axis], walk.inner_len());
    let (out_stride, source_stride) = (walk.strides[0][axis], walk.inner_strides()[1]);
    let sides = |narrow: usize, long: usize| {
        (narrow.min(NARROW), (AREA / narrow.min(NARROW)).next_multiple_of(MAX_LANES).min(long))
    };
    let (height, width) = if out_stride >= source_stride {
        sides(rows, columns)
    } else {
        let (width, height) = sides(columns, rows);
        (height, width)
    };
    let (down, across) = (rows.div_ceil(height), columns.div_ceil(width));
    let out = Shared::new(out);
    threads::for_ranges(walk.len() / (rows * columns) * down * across, 2 * height * width, |blocks| {
        for index in blocks {
            let (row, column) = (index / across % down * height, index % across * width);
            let (mut to, mut from) = (row * out_stride + column, column * source_stride + row);
            let mut plane = index / across / down;
            for outer in (0..walk.dims.len() - 1).rev().filter(|&outer| outer != axis) {
                to += plane % walk.dims[outer] * walk.strides[0][outer];
                from += plane % walk.dims[outer] * walk.strides[1][outer];
                plane /= walk.dims[outer];
            }
            let block = Block {
                rows: height.min(rows - row),
                columns: width.min(columns - column),
                out_stride,
                source_stride,
            };
            // SAFETY: each block belongs to one task, and no two elements of `out` share a place.
            unsafe { block.copy(out, to, &source[from..]) };
        }
    });
}

impl Block {
    /// # Safety
    /// Nothing else may use the elements of the block that starts at `to`.
    unsafe fn copy<T: Pod>(self, out: Shared<'_, T>, to: usize, source: &[T]) {
        // SAFETY: the caller's promise; each row is dropped before the next is taken.
        let out_row = |row: usize, column: usize, len: usize| unsafe {
            let start = to + row * self.out_stride + column;
            out.slice(start..start + len)
        };
        if size_of::<T>() == size_of::<f32>() && self.rows * self.columns >= FEW {
            return with_simd!(|s| self.copy_words(
                s,
                #[inline(always)]
                |row, column, len| bytemuck::cast_slice_mut(out_row(row, column, len)),
                bytemuck::cast_slice(source)
            ));
        }
        for row in 0..self.rows {
            super::strided::read_run(out_row(row, 0, self.columns), &source[row..], self.source_stride);
        }
    }

    #[inline(always)]
    fn copy_words<'a, S: Simd>(
        self,
        s: S,
        out_row: impl Fn(usize, usize, usize) -> &'a mut [f32],
        source: &[f32],
    ) {
        let (down, across) = (self.rows.div_ceil(S::LANES), self.columns.div_ceil(S::LANES));
        let by_rows = self.out_stride >= self.source_stride;
        for outer in 0..if by_rows { down } else { across } {
            for inner in 0..if by_rows { across } else { down } {
                let [row, column] =
                    if by_rows { [outer, inner] } else { [inner, outer] }.map_items(|i| i * S::LANES);
                let (height, width) = (S::LANES.min(self.rows - row), S::LANES.min(self.columns - column));
                if height == S::LANES && width == S::LANES {
                    self.copy_square(s, &out_row, source, [row, column], [S::LANES; 2]);
                } else {
                    self.copy_square(s, &out_row, source, [row, column], [height, width]);
                }
            }
        }
    }

    #[inline(always)]
    fn copy_square<'a, S: Simd>(
        self,
        s: S,
        out_row: &impl Fn(usize, usize, usize) -> &'a mut [f32],
        source: &[f32],
        [row, column]: [usize; 2],
        [height, width]: [usize; 2],
    ) {
        let mut square = [s.zero(); MAX_LANES];
        for (i, vector) in square[..width].iter_mut().enumerate() {
            *vector = s.get(source, (column + i) * self.source_stride + row, height);
        }
        s.transpose(&mut square);
        for (i, &vector) in square[..height].iter().enumerate() {
            s.store_partial(out_row(row + i, column, width), vector);
        }
    }
}
