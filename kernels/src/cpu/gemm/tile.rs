//! The register tile: six rows of results, a few vectors wide, summed in registers.
//!
//! The left side is read one value at a time, so it needs no packing. A strip of its rows stays in the
//! nearest cache while the right side's panels stream past.

#![allow(clippy::needless_range_loop, reason = "the loops index several arrays of registers")]

use super::{Finish, Matrix, Panels, Target, prefetch, trips};
use crate::cpu::simd::{Level, MAX_LANES, Simd, for_lanes, with_simd};
use std::sync::LazyLock;

/// The rows of a full tile.
pub(crate) const TILE_ROWS: usize = 6;

const MAX_VECTORS: usize = 4;

/// The vectors across a full tile: its sums, a row of the right side and one left value fill the registers.
const fn tile_vectors<S: Simd>() -> usize {
    if S::REGISTERS >= 32 { MAX_VECTORS } else { 2 }
}

#[inline(always)]
pub(super) fn tile_width<S: Simd>(_: S) -> usize {
    S::LANES * tile_vectors::<S>()
}

/// Whether tiles of this size are common enough to be worth the code of unrolled loops.
const fn is_unrolled<S: Simd>(rows: usize, vectors: usize) -> bool {
    S::IS_NATIVE && (rows == TILE_ROWS || rows > 2 && vectors == tile_vectors::<S>())
}

/// [`trips`] for the rows of a tile, which are worth unrolling for any vector that may become a register.
#[inline(always)]
fn tile_rows<S: Simd>(rows: usize) -> usize {
    if S::LANES <= 4 { rows } else { trips::<S>(rows) }
}

/// The sizes that suit the current instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub lanes: usize,
    /// The columns of a full tile, a power of two.
    pub width: usize,
    /// How many values may count on staying in a core's second-level cache, which is half its likely size.
    pub cached: usize,
}

impl Tiling {
    #[inline]
    pub fn current() -> Self {
        fn of<S: Simd>(s: S) -> Tiling {
            let cached = if S::REGISTERS >= 32 { 1 << 17 } else { 1 << 16 };
            Tiling { lanes: S::LANES, width: tile_width(s), cached }
        }
        static CURRENT: LazyLock<Tiling> = LazyLock::new(|| with_simd!(Level::current(), |s| of(s)));
        *CURRENT
    }
}

/// What becomes of a product.
#[derive(Clone, Copy, Default)]
pub(crate) struct Update<'a> {
    /// Whether the target's old values are added to it.
    pub accumulate: bool,
    /// What happens after that.
    pub finish: Finish<'a>,
    /// The pairs of a left row and the distinct target row that gets its product. By default, all in order.
    pub rows: Option<&'a [[usize; 2]]>,
    /// How far past each left row to prefetch, wrapping around. By default, to the same row of the next strip.
    pub lead: Option<usize>,
}

impl Update<'_> {
    pub fn accumulating(accumulate: bool) -> Self {
        Self { accumulate, ..Self::default() }
    }
}

/// Multiplies `left` by `right` on this thread, with no regard for the size of the caches.
pub(crate) fn multiply(target: &mut Target<'_>, left: Matrix<'_>, right: Panels<'_>, update: &Update<'_>) {
    let ([rows, columns], [left_rows, depth], finish) = (target.dims(), left.dims(), &update.finish);
    assert!(right.parts().1.dims == [depth, columns]);
    assert!(update.rows.map_or(left_rows == rows, |pairs| {
        pairs.iter().all(|&[from, to]| from < left_rows && to < rows)
    }));
    assert!([finish.scale, finish.bias].iter().flatten().all(|values| values.len() == columns));
    assert!(finish.residual.is_none_or(|residual| residual.dims() == [rows, columns]));
    // SAFETY: the sizes have just been checked against each other.
    with_simd!(|s| unsafe { multiply_strips(s, target, left, right, update) });
}

/// Where a row of tiles reads and writes. A strip with fewer rows than its tiles repeats its last.
struct Strip<'a> {
    left: [*const f32; TILE_ROWS],
    left_step: usize,
    /// From a left row to the same row of the next strip, which is fetched meanwhile.
    lead: usize,
    /// Whether the left rows are neighbours in memory, as those of a transposed matrix are.
    is_interleaved: bool,
    right: *const f32,
    right_step: usize,
    panel_step: usize,
    depth: usize,
    target: [*mut f32; TILE_ROWS],
    residual: [*const f32; TILE_ROWS],
    update: &'a Update<'a>,
}

/// Rows that lie `step` apart.
#[inline(always)]
fn evenly_from(first: *const f32, step: usize) -> [*const f32; TILE_ROWS] {
    std::array::from_fn(|row| first.wrapping_add(row * step))
}

/// # Safety
/// The sizes must agree as [`multiply`] checks.
#[inline(always)]
unsafe fn multiply_strips<S: Simd>(
    s: S,
    target: &mut Target<'_>,
    left: Matrix<'_>,
    right: Panels<'_>,
    update: &Update<'_>,
) {
    let (right, layout) = right.parts();
    let ([depth, columns], width) = (layout.dims, tile_width(s));
    let (panels, rest) = (columns / width, columns % width);
    let count = update.rows.map_or(left.dims()[0], <[_]>::len);
    let mut strip = Strip {
        left: [std::ptr::null(); TILE_ROWS],
        left_step: left.steps()[1],
        lead: update.lead.unwrap_or(TILE_ROWS * left.steps()[0]),
        is_interleaved: false,
        right,
        right_step: layout.row_step,
        panel_step: layout.panel_step,
        depth,
        target: [std::ptr::null_mut(); TILE_ROWS],
        residual: [std::ptr::null(); TILE_ROWS],
        update,
    };
    let mut first = 0;
    while first < count {
        // Two rows cannot hide the latency of their sums, so eight go as four and four.
        let height = if matches!(count - first, 7 | 8) { 4 } else { TILE_ROWS.min(count - first) };
        let mut rows = [0; TILE_ROWS];
        for i in 0..TILE_ROWS {
            let index = first + i.min(height - 1);
            let [from, to] = update.rows.map_or([index; 2], |pairs| pairs[index]);
            rows[i] = to;
            strip.left[i] = left.address(from, 0);
            strip.target[i] = target.row_start(to);
            if let Some(residual) = &update.finish.residual {
                strip.residual[i] = residual.row(to).as_ptr();
            }
        }
        strip.is_interleaved = left.steps()[0] == 1 && update.rows.is_none() && height % 2 == 0;
        // SAFETY: the pointers are to rows of the checked matrices, and the panels to their columns.
        unsafe {
            if panels > 0 {
                any_tiles(s, height, tile_vectors::<S>(), &strip, 0, panels);
            }
            if rest % S::LANES != 0 {
                ragged_tile(s, &strip, panels, target, &rows[..height]);
            } else if rest > 0 {
                any_tiles(s, height, rest / S::LANES, &strip, panels, 1);
            }
        }
        first += height;
    }
}

/// The last tile of a strip, where that ends inside a vector. It goes by way of the stack.
///
/// # Safety
/// The strip's operands must be readable in `panel`.
#[inline(always)]
unsafe fn ragged_tile<S: Simd>(
    s: S,
    strip: &Strip<'_>,
    panel: usize,
    target: &mut Target<'_>,
    rows: &[usize],
) {
    let start = panel * tile_width(s);
    let columns = target.dims()[1] - start;
    let mut sums = std::mem::MaybeUninit::<[[f32; MAX_VECTORS * MAX_LANES]; TILE_ROWS]>::uninit();
    let plain = Strip {
        right: strip.right.wrapping_add(panel * strip.panel_step),
        target: evenly_from(sums.as_mut_ptr().cast::<f32>(), MAX_VECTORS * MAX_LANES)
            .map(<*const f32>::cast_mut),
        update: &Update::default(),
        ..*strip
    };
    // SAFETY: the caller's promise, and `sums` has capacity for the largest tile.
    unsafe { any_tiles(s, rows.len(), columns.div_ceil(S::LANES), &plain, 0, 1) };
    for (&index, sums) in rows.iter().zip(plain.target) {
        let row = target.row(index);
        for_lanes!(s, columns, |at, n| {
            // SAFETY: the tile has written this whole vector.
            let mut v = unsafe { s.read(sums.add(at)) };
            if strip.update.accumulate {
                v = v + s.get(row, start + at, n);
            }
            s.set(row, start + at, n, strip.update.finish.vector(s, v, index, start + at, n));
        });
    }
}

/// Calls the [`tiles`] for at least `height` rows and exactly `vectors`.
///
/// # Safety
/// As for [`tiles`].
#[inline(always)]
unsafe fn any_tiles<S: Simd>(
    s: S,
    height: usize,
    vectors: usize,
    strip: &Strip<'_>,
    first: usize,
    count: usize,
) {
    macro_rules! of_height {
        ($rows:literal) => {
            match vectors {
                1 => tiles::<S, $rows, 1>(s, strip, first, count),
                3 if const { tile_vectors::<S>() > 2 } => tiles::<S, $rows, 3>(s, strip, first, count),
                4 if const { tile_vectors::<S>() > 2 } => tiles::<S, $rows, 4>(s, strip, first, count),
                _ => tiles::<S, $rows, 2>(s, strip, first, count),
            }
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match height {
            ..=2 => of_height!(2),
            3..=4 => of_height!(4),
            _ => of_height!(6),
        }
    }
}

/// Computes the strip's tiles in `count` panels from `first`.
///
/// # Safety
/// Every pointer of the strip must be good for its depth, and for the first `VECTORS` vectors of those panels.
#[inline]
unsafe fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    strip: &Strip<'_>,
    first: usize,
    count: usize,
) {
    s.enter(
        #[inline(always)]
        move || {
            for panel in first..first + count {
                // SAFETY: the caller's promise.
                unsafe { tile::<S, ROWS, VECTORS>(s, strip, panel) }
            }
        },
    );
}

/// # Safety
/// As for [`tiles`].
#[inline(always)]
unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(s: S, strip: &Strip<'_>, panel: usize) {
    let column = panel * tile_width(s);
    let mut sums = [[s.zero(); VECTORS]; ROWS];
    macro_rules! for_sums {
        (|$sum:ident, $row:ident, $at:ident| $body:expr) => {
            for $row in 0..tile_rows::<S>(ROWS) {
                for vector in 0..VECTORS {
                    let ($sum, $at) = (&mut sums[$row][vector], column + vector * S::LANES);
                    $body;
                }
            }
        };
    }
    for row in 0..ROWS {
        for at in (0..VECTORS * S::LANES).step_by(super::LINE) {
            prefetch(strip.target[row].wrapping_add(column + at));
            if strip.update.finish.residual.is_some() {
                prefetch(strip.residual[row].wrapping_add(column + at));
            }
        }
    }

    // SAFETY: the caller's promise.
    unsafe {
        let (left, mut right, mut offset) = (strip.left, strip.right.add(panel * strip.panel_step), 0);
        macro_rules! add_terms {
            ($count:literal, $left:expr, $left_step:expr, $right_step:expr) => {
                for _ in 0..$count {
                    add_term(s, &mut sums, $left, offset, right);
                    (right, offset) = (right.wrapping_add($right_step), offset + $left_step);
                }
            };
        }
        // Where a core's two threads share its decoder, every instruction besides the arithmetic counts.
        let (width, mut rest) = (VECTORS * S::LANES, strip.depth);
        if const { is_unrolled::<S>(ROWS, VECTORS) } && strip.left_step == 1 && strip.right_step == width {
            for _ in 0..rest / 8 {
                if panel == 0 {
                    for row in 0..ROWS {
                        prefetch(left[row].wrapping_add(offset + strip.lead));
                    }
                }
                add_terms!(8, &left, 1, width);
            }
            rest %= 8;
        } else if const { is_unrolled::<S>(ROWS, VECTORS) && VECTORS > 1 }
            && strip.is_interleaved
            && strip.right_step == width
        {
            let neighbours = evenly_from(left[0], 1);
            if strip.left_step == TILE_ROWS && const { ROWS == TILE_ROWS && VECTORS == tile_vectors::<S>() } {
                for _ in 0..rest / 4 {
                    add_terms!(4, &neighbours, TILE_ROWS, width);
                }
            } else {
                for _ in 0..rest / 4 {
                    add_terms!(4, &neighbours, strip.left_step, width);
                }
            }
            rest %= 4;
        }
        for _ in 0..rest {
            add_terms!(1, &left, strip.left_step, strip.right_step);
        }
        // All loads come before any store, since a row may be there twice.
        let Update { accumulate, finish, .. } = strip.update;
        if *accumulate {
            for_sums!(|sum, row, at| *sum = *sum + s.read(strip.target[row].add(at)));
        }
        if let Some(scale) = finish.scale {
            for_sums!(|sum, row, at| *sum = *sum * s.read(scale.as_ptr().add(at)));
        }
        if let Some(bias) = finish.bias {
            for_sums!(|sum, row, at| *sum = *sum + s.read(bias.as_ptr().add(at)));
        }
        if finish.residual.is_some() {
            for_sums!(|sum, row, at| *sum = *sum + s.read(strip.residual[row].add(at)));
        }
        if finish.relu {
            for_sums!(|sum, row, _at| *sum = s.relu(*sum));
        }
        for_sums!(|sum, row, at| s.write(strip.target[row].add(at), *sum));
    }
}

/// # Safety
/// The left rows must be readable at `offset`, and `VECTORS` vectors at `right`.
#[inline(always)]
unsafe fn add_term<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::V; VECTORS]; ROWS],
    left: &[*const f32; TILE_ROWS],
    offset: usize,
    right: *const f32,
) {
    let mut across = [s.zero(); VECTORS];
    for vector in 0..VECTORS {
        // SAFETY: the caller's promise.
        across[vector] = unsafe { s.read(right.add(vector * S::LANES)) };
    }
    for row in 0..tile_rows::<S>(ROWS) {
        // SAFETY: the caller's promise.
        let factor = s.splat(unsafe { *left[row].add(offset) });
        for vector in 0..VECTORS {
            sums[row][vector] = s.mul_add(factor, across[vector], sums[row][vector]);
        }
    }
}
