//! Matrices in memory, whose bounds are checked once, when they are made.

use super::LINE;
use std::marker::PhantomData;
use std::ops::Range;

/// How many elements lie from a matrix's first to its last, both included.
#[inline(always)]
fn span([rows, columns]: [usize; 2], steps: [usize; 2]) -> usize {
    if rows == 0 || columns == 0 { 0 } else { (rows - 1) * steps[0] + (columns - 1) * steps[1] + 1 }
}

#[inline(always)]
fn is_inside(part: &Range<usize>, len: usize) -> bool {
    part.start < part.end && part.end <= len
}

/// A matrix to read, with any strides.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T = f32> {
    data: &'a [T],
    dims: [usize; 2],
    steps: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    #[inline(always)]
    pub fn new(data: &'a [T], dims: [usize; 2], steps: [usize; 2]) -> Self {
        assert!(span(dims, steps) <= data.len());
        // An axis of one element counts as packed, whatever its stride.
        let step = |axis: usize| if dims[axis] == 1 { 1 } else { steps[axis] };
        Self { data, dims, steps: [step(0), step(1)] }
    }

    /// Packed rows that lie `pitch` apart.
    #[inline(always)]
    pub fn by_rows(data: &'a [T], dims: [usize; 2], pitch: usize) -> Self {
        Self::new(data, dims, [pitch, 1])
    }

    #[inline(always)]
    pub fn dims(&self) -> [usize; 2] {
        self.dims
    }

    #[inline(always)]
    pub fn steps(&self) -> [usize; 2] {
        self.steps
    }

    #[inline(always)]
    pub fn has_packed_rows(&self) -> bool {
        self.steps[1] == 1
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { dims: [self.dims[1], self.dims[0]], steps: [self.steps[1], self.steps[0]], ..self }
    }

    #[inline(always)]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(is_inside(&rows, self.dims[0]) && is_inside(&columns, self.dims[1]));
        let data = &self.data[rows.start * self.steps[0] + columns.start * self.steps[1]..];
        Self { data, dims: [rows.len(), columns.len()], ..self }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        assert!(self.has_packed_rows());
        &self.data[row * self.steps[0]..][..self.dims[1]]
    }

    /// Where an element would be, inside the matrix or not.
    #[inline(always)]
    pub fn address(&self, row: usize, column: usize) -> *const T {
        self.data.as_ptr().wrapping_add(row * self.steps[0] + column * self.steps[1])
    }

    /// The distances from the first element to one in each cache line.
    #[inline(always)]
    pub fn line_offsets(self) -> impl Iterator<Item = usize> {
        let Self { dims, steps, .. } = if self.has_packed_rows() { self } else { self.transposed() };
        (0..dims[0]).flat_map(move |run| (run * steps[0]..run * steps[0] + dims[1]).step_by(LINE))
    }

    /// The memory from the first element on.
    #[inline(always)]
    pub(super) fn data(&self) -> &'a [T] {
        self.data
    }
}

/// A matrix to write, with packed rows. It borrows its own elements only, not the gaps between its rows.
pub(crate) struct Target<'a> {
    start: *mut f32,
    dims: [usize; 2],
    pitch: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it is a mutable borrow, and through `&self` only the unsafe `claim` leads to its elements.
unsafe impl Sync for Target<'_> {}

impl<'a> Target<'a> {
    #[inline(always)]
    pub fn new(data: &'a mut [f32], dims: [usize; 2], pitch: usize) -> Self {
        assert!(span(dims, [pitch, 1]) <= data.len() && (dims[0] == 1 || pitch >= dims[1]));
        Self { start: data.as_mut_ptr(), dims, pitch, borrow: PhantomData }
    }

    /// Rows with no gaps between them.
    #[inline(always)]
    pub fn packed(data: &'a mut [f32], dims: [usize; 2]) -> Self {
        Self::new(data, dims, dims[1])
    }

    /// # Safety
    /// The elements must be writable, distinct, and used by nothing else while the result lives.
    pub unsafe fn from_raw(start: *mut f32, dims: [usize; 2], pitch: usize) -> Self {
        Self { start, dims, pitch, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn dims(&self) -> [usize; 2] {
        self.dims
    }

    #[inline(always)]
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// A block for one of several tasks.
    ///
    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn claim(&self, rows: Range<usize>, columns: Range<usize>) -> Target<'_> {
        assert!(is_inside(&rows, self.dims[0]) && is_inside(&columns, self.dims[1]));
        let start = self.start.wrapping_add(rows.start * self.pitch + columns.start);
        Target { start, dims: [rows.len(), columns.len()], pitch: self.pitch, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> Target<'_> {
        // SAFETY: the result holds the mutable borrow of the whole.
        unsafe { self.claim(rows, columns) }
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.dims[0]);
        // SAFETY: the row is one of this matrix's, which is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.row_start(row), self.dims[1]) }
    }

    pub fn fill(&mut self, value: f32) {
        (0..self.dims[0]).for_each(|row| self.row(row).fill(value));
    }

    #[inline(always)]
    pub fn row_start(&self, row: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.pitch)
    }
}
