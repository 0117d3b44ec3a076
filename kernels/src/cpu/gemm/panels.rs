//! The right side of a product as the register tiles read it, and the copies that pack it.

use super::tile::tile_width;
use super::{LINE, Matrix, Right, Scratch, TILE_ROWS, Target, Tiling, prefetch, trips};
use crate::Result;
use crate::cpu::simd::{MAX_LANES, Simd, for_lanes, with_simd};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A matrix cut into panels of [`Tiling::width`] columns. Each row of a panel is packed, and readable up to
/// a whole number of vectors; what the spare lanes hold does not matter.
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a> {
    data: &'a [f32],
    layout: PanelLayout,
}

#[derive(Clone, Copy)]
pub(crate) struct PanelLayout {
    pub dims: [usize; 2],
    /// The distance between the rows of a panel.
    pub row_step: usize,
    /// The distance between panels.
    pub panel_step: usize,
}

impl PanelLayout {
    /// One panel after another. A spare line between them keeps their rows out of each other's cache sets.
    pub fn packed(dims: [usize; 2]) -> Self {
        let Tiling { lanes, width, .. } = Tiling::current();
        let row_step = width.min(dims[1].next_multiple_of(lanes));
        Self { dims, row_step, panel_step: (dims[0] * row_step).next_multiple_of(LINE) + LINE }
    }

    /// The capacity that a [`packed`](Self::packed) layout takes.
    pub fn len(&self) -> usize {
        self.dims[1].div_ceil(self.row_step) * self.panel_step
    }

    /// Copies `source` to the rows from `first_row` on of the packed panels in `scratch`.
    pub fn fill(&self, scratch: &mut [f32], first_row: usize, source: Matrix<'_>) {
        let ([rows, columns], Self { row_step, panel_step, .. }) = (source.dims(), *self);
        assert!(columns == self.dims[1] && first_row + rows <= self.dims[0]);
        let scratch = &mut scratch[first_row * row_step..];
        if !source.has_packed_rows() {
            for (panel, start) in (0..columns).step_by(row_step).enumerate() {
                let part = source.block(0..rows, start..columns.min(start + row_step));
                copy(&mut Target::new(&mut scratch[panel * panel_step..], part.dims(), row_step), part);
            }
            return;
        }
        let lead = rows_ahead(columns) * source.steps()[0];
        with_simd!(|s| for row in 0..rows {
            let (from, mut to) = (source.row(row), row * row_step);
            let panels = from.chunks_exact(tile_width(s));
            let rest = panels.remainder();
            for from in panels {
                copy_ahead(s, &mut scratch[to..][..tile_width(s)], from, lead);
                to += panel_step;
            }
            if !rest.is_empty() {
                copy_ahead(s, &mut scratch[to..], rest, lead);
            }
        });
    }
}

/// How many rows ahead of a copy to fetch, so that enough lines are on their way to hide memory's latency.
#[inline(always)]
fn rows_ahead(columns: usize) -> usize {
    (64 * LINE / columns).clamp(1, 24)
}

/// Copies `from` in whole vectors, and fetches what lies `lead` further on.
#[inline(always)]
fn copy_ahead<S: Simd>(s: S, to: &mut [f32], from: &[f32], lead: usize) {
    for_lanes!(s, from.len(), |at, n| {
        if at % LINE == 0 {
            prefetch(from.as_ptr().wrapping_add(lead + at));
        }
        s.store(&mut to[at..], s.get(from, at, n));
    });
}

impl<'a> Panels<'a> {
    fn checked(data: &'a [f32], layout: PanelLayout) -> Option<Self> {
        let (Tiling { lanes, width, .. }, [rows, columns]) = (Tiling::current(), layout.dims);
        // Panels lie at least their width apart, so the last ends last.
        let last = (columns - 1) >> width.ilog2();
        let last_width = (columns - last * width + lanes - 1) & !(lanes - 1);
        let end = last * layout.panel_step + (rows - 1) * layout.row_step + last_width;
        (end <= data.len() && (last == 0 || layout.panel_step >= width)).then_some(Self { data, layout })
    }

    pub fn new(data: &'a [f32], layout: PanelLayout) -> Self {
        Self::checked(data, layout).expect("the panels lie inside their memory")
    }

    /// `source` where it lies, if the tiles can read it there.
    pub fn in_place(source: Matrix<'a>) -> Option<Self> {
        let (row_step, panel_step) = (source.steps()[0], Tiling::current().width);
        let layout = PanelLayout { dims: source.dims(), row_step, panel_step };
        Self::checked(source.data(), layout).filter(|_| source.has_packed_rows())
    }

    /// A copy of `source` in `scratch`.
    pub fn pack(scratch: &'a mut [f32], source: Matrix<'_>) -> Self {
        let layout = PanelLayout::packed(source.dims());
        layout.fill(scratch, 0, source);
        Self::new(scratch, layout)
    }

    /// With the spare lanes as further columns.
    pub fn padded(self) -> Self {
        let [rows, columns] = self.layout.dims;
        let dims = [rows, columns.next_multiple_of(Tiling::current().lanes)];
        Self::new(self.data, PanelLayout { dims, ..self.layout })
    }

    /// The columns must start with a panel.
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let (width, layout) = (Tiling::current().width, self.layout);
        assert!(
            rows.end <= layout.dims[0]
                && columns.end <= layout.dims[1]
                && columns.start.is_multiple_of(width)
        );
        let start = columns.start / width * layout.panel_step + rows.start * layout.row_step;
        Self::new(&self.data[start..], PanelLayout { dims: [rows.len(), columns.len()], ..layout })
    }

    #[inline(always)]
    pub(super) fn parts(&self) -> (*const f32, PanelLayout) {
        (self.data.as_ptr(), self.layout)
    }
}

/// Names one call of [`products`](super::products), during which its operands cannot change.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Job(usize);

impl Job {
    pub fn new() -> Self {
        static LAST: AtomicUsize = AtomicUsize::new(0);
        Self(LAST.fetch_add(1, Relaxed).wrapping_add(1))
    }

    /// Lends `task` this thread's panels.
    pub fn with_packed(self, task: impl FnOnce(&mut Packed) -> Result<()>) -> Result<()> {
        thread_local!(static PACKED: Cell<Packed> = Cell::default());
        let mut packed = PACKED.try_with(Cell::take).unwrap_or_default();
        if packed.job != self {
            (packed.job, packed.source) = (self, Default::default());
        }
        let outcome = task(&mut packed);
        _ = PACKED.try_with(|own| own.set(packed));
        outcome
    }
}

/// The panels that a thread packed last. They are in its own cache, and its next task may need the same.
#[derive(Default)]
pub(super) struct Packed {
    scratch: Scratch,
    job: Job,
    /// The source's address, sizes and steps.
    source: (usize, [usize; 2], [usize; 2]),
}

impl Packed {
    pub fn panels(&mut self, source: Right<'_>) -> Result<Panels<'_>> {
        let (layout, wanted) =
            (PanelLayout::packed(source.dims()), (source.start(), source.dims(), source.steps()));
        if self.source != wanted {
            if self.scratch.len() < layout.len() {
                self.scratch = Scratch::new(layout.len())?;
            }
            // A weight of 16 bits is widened a few rows at a time, or a panel at a time if its columns are packed.
            let (axis, lines) = if source.has_packed_rows() { (0, LINE) } else { (1, layout.row_step) };
            source.for_widened(axis, lines, &mut |part, block| {
                let [row, column] = if axis == 0 { [part.start, 0] } else { [0, part.start] };
                let own = PanelLayout { dims: [layout.dims[0], block.dims()[1]], ..layout };
                own.fill(&mut self.scratch[column / layout.row_step * layout.panel_step..], row, block);
                Ok(())
            })?;
            self.source = wanted;
        }
        Ok(Panels::new(&self.scratch, layout))
    }
}

/// A left side in strips of [`TILE_ROWS`], each with one term's values side by side.
pub(super) struct Strips<'a> {
    values: &'a [f32],
    dims: [usize; 2],
}

impl<'a> Strips<'a> {
    /// The capacity for one strip: values are copied in whole vectors, so the last overruns.
    #[inline(always)]
    fn len(depth: usize) -> usize {
        (depth * TILE_ROWS + MAX_LANES).next_multiple_of(LINE)
    }

    /// A copy of `source`, whose columns must be packed, in `scratch`.
    pub fn pack(scratch: &'a mut [f32], source: Matrix<'_>) -> Self {
        let (dims @ [rows, depth], [across, step]) = (source.dims(), source.steps());
        let (len, count) = (Self::len(depth), rows.div_ceil(TILE_ROWS));
        assert!(across == 1 && scratch.len() >= count * len);
        with_simd!(|s| for term in 0..depth {
            let (from, to) = (&source.data()[term * step..], scratch[term * TILE_ROWS..].as_mut_ptr());
            if from.len() < count * TILE_ROWS + MAX_LANES {
                for (row, &value) in from[..rows].iter().enumerate() {
                    scratch[row / TILE_ROWS * len + term * TILE_ROWS + row % TILE_ROWS] = value;
                }
                continue;
            }
            for strip in 0..count {
                let (from, to) =
                    (from.as_ptr().wrapping_add(strip * TILE_ROWS), to.wrapping_add(strip * len));
                prefetch(from.wrapping_add(16 * step));
                for at in (0..TILE_ROWS).step_by(s.lanes()) {
                    // SAFETY: the source has a vector to spare after these rows, and so has each strip.
                    unsafe { s.write(to.add(at), s.read(from.add(at))) };
                }
            }
        });
        Self { values: scratch, dims }
    }

    pub fn iter(self) -> impl Iterator<Item = Matrix<'a>> {
        let [rows, depth] = self.dims;
        let strips = self.values.chunks(Self::len(depth)).zip((0..rows).step_by(TILE_ROWS));
        strips.map(move |(strip, first)| {
            Matrix::new(strip, [TILE_ROWS.min(rows - first), depth], [1, TILE_ROWS])
        })
    }
}

/// Copies a matrix whose rows or columns are packed.
pub(crate) fn copy(target: &mut Target<'_>, source: Matrix<'_>) {
    assert!(target.dims() == source.dims());
    if source.has_packed_rows() {
        return (0..source.dims()[0]).for_each(|row| target.row(row).copy_from_slice(source.row(row)));
    }
    with_simd!(|s| transpose(s, target, source.transposed()));
}

/// Writes the rows of `source` as the columns of `target`, a square of vectors at a time.
#[inline(always)]
fn transpose<S: Simd>(s: S, target: &mut Target<'_>, source: Matrix<'_>) {
    let ([rows, columns], pitch) = (source.dims(), source.steps()[0]);
    assert!(source.has_packed_rows() && target.dims() == [columns, rows]);
    let lead = rows_ahead(columns).max(S::LANES);
    for_lanes!(s, rows, |row, height| for_lanes!(s, columns, |column, width| {
        let from = source.address(row, column);
        let mut square = [s.zero(); MAX_LANES];
        for (i, vector) in square[..trips::<S>(S::LANES)].iter_mut().enumerate() {
            prefetch(from.wrapping_add((i + lead) * pitch));
            if i < height {
                // SAFETY: these are `width` elements of one of the source's rows.
                *vector = unsafe { s.read_some(from.add(i * pitch), width) };
            }
        }
        s.transpose(&mut square);
        for (i, &vector) in square[..trips::<S>(S::LANES)].iter().enumerate() {
            if i < width {
                // SAFETY: these are `height` elements of one of the target's rows.
                unsafe { s.write_some(target.row_start(column + i).add(row), height, vector) };
            }
        }
    }));
}
