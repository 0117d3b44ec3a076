//! Walking strided arrays in runs, and presenting them to elementwise kernels as plain slices.

use super::threads::{self, LINE};
use super::types::scalar_bits;
use crate::array::Walk;
use crate::items::{MapItems, from_fn};
use crate::ops::elementwise::Operand;
use crate::{Array, Dims, Result};
use bytemuck::Pod;
use std::borrow::Cow;
use std::ops::Range;

/// How many elements are gathered at a time. A few tiles fit in the first-level cache.
const TILE: usize = 2048;

impl<const N: usize> Walk<N> {
    pub(super) fn len(&self) -> usize {
        self.dims.iter().product()
    }

    pub(super) fn inner_len(&self) -> usize {
        self.dims[self.dims.len() - 1]
    }

    pub(super) fn inner_strides(&self) -> [usize; N] {
        from_fn(|i| self.strides[i][self.dims.len() - 1])
    }

    /// The outer axis along which an operand is packed, if the innermost one jumps through its memory.
    pub(super) fn transposed_axis(&self, operand: usize) -> Option<usize> {
        let (&inner, outer) = self.strides[operand].split_last()?;
        if inner > 1 { outer.iter().position(|&stride| stride == 1) } else { None }
    }

    /// Where an operand has the element at `position` of the walk.
    fn locate(&self, mut position: usize, operand: usize) -> usize {
        let mut place = 0;
        for (&dim, &stride) in self.dims.iter().zip(&self.strides[operand]).rev() {
            (place, position) = (place + position % dim * stride, position / dim);
        }
        place
    }

    /// Cuts the elements of `range` into runs along the innermost axis, and calls `visit` with each run's
    /// start in every operand and its length.
    #[inline]
    pub(super) fn for_runs(&self, range: Range<usize>, mut visit: impl FnMut([usize; N], usize)) {
        let (&inner, dims) = self.dims.split_last().expect("a walk has an axis");
        let (steps, strides) =
            (self.inner_strides(), self.strides.each_ref().map_items(|strides| &strides[..]));
        let mut position = Dims::from_elem(0, dims.len());
        let position = &mut position[..];
        let (mut row, mut skipped, mut left) = (range.start / inner, range.start % inner, range.len());
        let mut starts = [0; N];
        for axis in (0..dims.len()).rev() {
            (row, position[axis]) = (row / dims[axis], row % dims[axis]);
            for i in 0..N {
                starts[i] += position[axis] * strides[i][axis];
            }
        }
        while left > 0 {
            let len = left.min(inner - skipped);
            visit(from_fn(|i| starts[i] + skipped * steps[i]), len);
            (skipped, left) = (0, left - len);
            for axis in (0..dims.len()).rev() {
                position[axis] += 1;
                if position[axis] < dims[axis] {
                    for i in 0..N {
                        starts[i] += strides[i][axis];
                    }
                    break;
                }
                position[axis] = 0;
                for i in 0..N {
                    starts[i] -= (dims[axis] - 1) * strides[i][axis];
                }
            }
        }
    }
}

/// Fills `out` with the values of `source` that lie `step` apart.
#[inline]
pub(super) fn read_run<T: Copy>(out: &mut [T], source: &[T], step: usize) {
    match step {
        _ if out.len() <= 4 => {
            for (i, out) in (0..4).zip(out) {
                *out = source[i * step];
            }
        }
        0 => out.fill(source[0]),
        1 => out.copy_from_slice(&source[..out.len()]),
        _ => {
            for (i, out) in out.iter_mut().enumerate() {
                *out = source[i * step];
            }
        }
    }
}

/// An operand, seen in the memory order of the result.
enum Input<'a, T> {
    Constant(T),
    Packed(Cow<'a, Array>),
    /// Its values repeat after `period` elements.
    Strided {
        values: &'a [T],
        walk: Walk<2>,
        period: usize,
    },
}

impl<'a, T: Pod> Input<'a, T> {
    fn new(operand: Operand<'a>, out: &Array, dtype: crate::DType) -> Result<Self> {
        let array = match operand {
            Operand::Scalar(value) => return Ok(Self::Constant(scalar_bits(value, dtype))),
            Operand::Array(array) if array.strides() == out.strides() => {
                return Ok(Self::Packed(Cow::Borrowed(array)));
            }
            Operand::Array(array) => array,
        };
        let walk = Walk::new([Some(&out.layout), Some(&array.layout)]);
        Ok(match walk.strides[1][..] {
            [0] => Self::Constant(array.host()[0]),
            [1] => Self::Packed(Cow::Borrowed(array)),
            _ if walk.transposed_axis(1).is_some() => {
                Self::Packed(Cow::Owned(array.packed_in(&out.memory_order())?))
            }
            [outermost, ..] if outermost > 0 => {
                Self::Strided { values: array.host(), period: walk.len(), walk }
            }
            _ => Self::Strided { values: array.host(), period: walk.len() / walk.dims[0], walk },
        })
    }
}

/// One task's window on an input.
struct Reader<'a, T> {
    input: &'a Input<'a, T>,
    repeats: Repeats,
    gathered: Vec<T>,
    /// Where in the input's period the gathered values start.
    phase: usize,
}

impl<T: Pod> Reader<'_, T> {
    fn read(&mut self, range: Range<usize>) -> &[T] {
        let (len, short) = (range.len(), self.repeats == Repeats::AsOne);
        match self.input {
            Input::Packed(array) => return &array.host()[range],
            Input::Constant(value) if short => return std::slice::from_ref(value),
            Input::Constant(value) => self.gathered.resize(len.max(self.gathered.len()), *value),
            Input::Strided { values, walk, period } => {
                let [_, step] = walk.inner_strides();
                if (step == 1 || step == 0 && short)
                    && range.start % walk.inner_len() + len <= walk.inner_len()
                {
                    return &values[walk.locate(range.start, 1)..][..1 + (len - 1) * step];
                }
                if range.start % period != self.phase || self.gathered.len() < len {
                    self.gathered.resize(len, T::zeroed());
                    self.phase = range.start % period;
                    walk.for_runs(range.clone(), |[to, from], len| {
                        read_run(&mut self.gathered[to - range.start..][..len], &values[from..], step);
                    });
                }
            }
        }
        &self.gathered[..len]
    }
}

/// How a kernel takes an operand that has one value throughout a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeats {
    /// Like any other.
    InFull,
    /// Like any other, or as a slice of length 1.
    AsOne,
}

/// Takes a run of the result, its place in the result's memory, and the operands' values there.
pub(super) type SliceKernel<'a, Out, T, const N: usize> =
    dyn Fn(&mut [Out], Range<usize>, [&[T]; N]) + Sync + 'a;

/// Fills the packed `out` from operands of its sizes. What does not lie in `out`'s order is gathered a tile
/// at a time, so a kernel needs just one form.
pub(super) fn map<Out: Pod + Send, T: Pod + Sync, const N: usize>(
    out: &mut Array,
    operands: [Operand<'_>; N],
    cost: usize,
    repeats: Repeats,
    kernel: &SliceKernel<'_, Out, T, N>,
) -> Result<()> {
    let dtype = operands.iter().find_map(|operand| operand.array()).map_or(out.dtype, Array::dtype);
    let mut inputs = [(); N].map_items(|()| Input::Constant(T::zeroed()));
    let (mut tile, mut row, mut long_row) = (usize::MAX, usize::MAX, TILE / 4);
    for (input, operand) in inputs.iter_mut().zip(operands) {
        *input = Input::new(operand, out, dtype)?;
        match input {
            Input::Constant(_) if repeats == Repeats::InFull => tile = TILE,
            Input::Constant(_) | Input::Packed(_) => {}
            Input::Strided { walk, period, .. } => {
                (tile, row) = (TILE, row.min(walk.inner_len()));
                if *period > walk.inner_len() {
                    long_row = TILE / 16;
                }
            }
        }
    }
    // Long rows are read in place. Short ones go into a tile whole, so a repeated row is gathered only once.
    if row <= long_row {
        (tile, row) = (TILE / row * row, usize::MAX);
    }
    threads::for_elements(out.host_mut::<Out>(), LINE, cost, |range, out| {
        let mut readers =
            inputs.each_ref().map_items(|input| Reader { input, repeats, gathered: Vec::new(), phase: 0 });
        let mut start = range.start;
        while start < range.end {
            let len = tile.min(range.end - start).min(row - start % row);
            let values = readers.each_mut().map_items(|reader| reader.read(start..start + len));
            kernel(&mut out[start - range.start..][..len], start..start + len, values);
            start += len;
        }
    });
    Ok(())
}
