//! Where each element of an array lies in its storage.

use crate::items::{MapItems, from_fn};
use smallvec::SmallVec;

/// One number per axis.
pub type Dims = SmallVec<[usize; INLINE_AXES]>;

/// With one more, an array would outgrow the 128 bytes that the compiler moves without a call.
const INLINE_AXES: usize = 5;

/// `Dims::from_slice` without its call to copy a few words, which every op would pay many times.
#[inline]
fn dims_of(values: &[usize]) -> Dims {
    if values.len() > INLINE_AXES {
        return Dims::from_slice(values);
    }
    Dims::from_buf_and_len(from_fn(|axis| values.get(axis).copied().unwrap_or(0)), values.len())
}

/// Sizes, and strides and an offset counted in elements.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub dims: Dims,
    pub strides: Dims,
    pub offset: usize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { dims: dims_of(&self.dims), strides: dims_of(&self.strides), ..*self }
    }
}

impl Layout {
    /// Packed, with the last axis innermost.
    pub fn contiguous(dims: &[usize]) -> Self {
        Self::packed(dims, 0..dims.len())
    }

    /// Packed, with the axes of `order` from outermost to innermost.
    pub fn ordered(dims: &[usize], order: &[usize]) -> Self {
        Self::packed(dims, order.iter().copied())
    }

    fn packed(dims: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut strides = dims_of(dims);
        let mut stride = 1usize;
        for axis in order.rev() {
            strides[axis] = stride;
            stride = stride.saturating_mul(dims[axis].max(1));
        }
        Self { dims: dims_of(dims), strides, offset: 0 }
    }

    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    /// How many elements of storage lie from the first element to the last, both included.
    pub fn span(&self) -> usize {
        let mut axes = self.dims.iter().zip(&self.strides);
        axes.try_fold(1, |span, (dim, stride)| Some(span + dim.checked_sub(1)? * stride)).unwrap_or(0)
    }

    pub fn is_contiguous(&self) -> bool {
        self.is_packed_in(0..self.dims.len())
    }

    pub fn is_packed_in(&self, order: impl DoubleEndedIterator<Item = usize>) -> bool {
        let mut expected = 1;
        for axis in order.rev() {
            if self.dims[axis] != 1 && self.strides[axis] != expected {
                return self.dims.contains(&0);
            }
            expected *= self.dims[axis];
        }
        true
    }

    /// Whether several elements share one place.
    pub fn is_broadcast(&self) -> bool {
        self.dims.iter().zip(&self.strides).any(|(&dim, &stride)| dim > 1 && stride == 0)
    }

    /// The axes from outermost to innermost. A broadcast view has no order of its own and gets the usual one.
    pub fn memory_order(&self) -> Dims {
        let mut order = dims_of(&self.dims);
        for (axis, slot) in order.iter_mut().enumerate() {
            *slot = axis;
        }
        if !self.is_contiguous() && !self.is_broadcast() {
            // An insertion sort, since there are few axes and the library's sort is slow to compile.
            for end in 1..order.len() {
                let stride = self.strides[end];
                let place = order[..end].partition_point(|&axis| self.strides[axis] >= stride);
                order.copy_within(place..end, place + 1);
                order[place] = end;
            }
        }
        order
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        let pick = |from: &Dims| order.iter().map(|&axis| from[axis]).collect();
        Self { dims: pick(&self.dims), strides: pick(&self.strides), offset: self.offset }
    }

    /// The same elements in the same logical order under new sizes, if strides can express that.
    pub fn reshaped(&self, dims: &[usize]) -> Option<Self> {
        let mut new = Self { offset: self.offset, ..Self::contiguous(dims) };
        if self.is_contiguous() {
            return Some(new);
        }
        // Each new axis takes its size out of a run of old axes that are packed among themselves.
        let mut old = self.dims.iter().zip(&self.strides).filter(|&(&dim, _)| dim != 1).rev();
        let (mut left, mut stride) = (1, 1);
        for (axis, &dim) in dims.iter().enumerate().rev() {
            while left % dim != 0 {
                let (&old_dim, &old_stride) = old.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if old_stride != stride * left {
                    return None;
                }
                left *= old_dim;
            }
            new.strides[axis] = stride;
            left /= dim;
            stride *= dim;
        }
        Some(new)
    }
}

/// A joint traversal of arrays of equal sizes, in the first one's memory order, with as few axes as
/// their strides allow. It has at least one axis; the last is innermost.
pub(crate) struct Walk<const N: usize> {
    pub dims: Dims,
    pub strides: [Dims; N],
}

impl<const N: usize> Walk<N> {
    /// `None` stands for a scalar, whose strides are 0.
    pub fn new(layouts: [Option<&Layout>; N]) -> Self {
        let lead = layouts[0].expect("the first operand is an array");
        let mut walk = Self { dims: Dims::new(), strides: from_fn(|_| Dims::new()) };
        for axis in lead.memory_order().into_iter().filter(|&axis| lead.dims[axis] != 1) {
            let dim = lead.dims[axis];
            let steps = layouts.map_items(|layout| layout.map_or(0, |layout| layout.strides[axis]));
            let merges =
                walk.strides.iter().zip(steps).all(|(outer, step)| outer.last() == Some(&(step * dim)));
            let outer = if merges { walk.pop() } else { 1 };
            walk.push(outer * dim, steps);
        }
        if walk.dims.is_empty() {
            walk.push(1, layouts.map_items(|layout| usize::from(layout.is_some())));
        }
        walk
    }

    fn push(&mut self, dim: usize, steps: [usize; N]) {
        self.dims.push(dim);
        for (strides, step) in self.strides.iter_mut().zip(steps) {
            strides.push(step);
        }
    }

    fn pop(&mut self) -> usize {
        for strides in &mut self.strides {
            strides.pop();
        }
        self.dims.pop().unwrap_or(1)
    }
}
