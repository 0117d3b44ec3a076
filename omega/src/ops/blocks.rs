//! Cutting blocks out of tensors, writing blocks into them, and joining them.

use omega_kernels::ops::moves::{self, Block};
use omega_kernels::{Array, Dims, Element, Scalar};

use crate::error::OrPanic;
use crate::shape::{
    AgreesBeside, Chunks, Concat, ConcatAs, Const, Dim, Insert, Length, Named, Resize, Select, Shape,
    Transpose, assert_concat,
};
use crate::tape::watch::Needs;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply, apply_unless, as_one, given};
use crate::tensor::{DynTensor, Tensor};

#[derive(Debug)]
struct Slice {
    axis: usize,
    start: usize,
    len: usize,
    step: usize,
}

impl Op for Slice {
    fn name(&self) -> &'static str {
        if self.step == 1 { "narrow" } else { "slice" }
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Slice { axis: self.axis, step: self.step }.with_sizes(&[self.start]))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.input(0).slice(self.axis, self.start, self.len, self.step)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give_block(0, Block::along(grad.rank(), self.axis, self.start, self.step), grad);
        Ok(())
    }
}

/// A copy of input 0 with input 1 added to a block of it, or written over that block.
#[derive(Debug)]
struct Write {
    block: Block,
    adds: bool,
    /// The method that the user called.
    name: &'static str,
}

impl Write {
    fn add(name: &'static str, block: Block) -> Self {
        Self { block, adds: true, name }
    }

    fn set(name: &'static str, block: Block) -> Self {
        Self { block, adds: false, name }
    }

    fn run(&self, target: &mut Array, source: &Array) -> KernelResult<()> {
        if self.adds {
            target.add_block(&self.block, source)
        } else {
            target.assign_block(&self.block, source)
        }
    }
}

impl Op for Write {
    fn name(&self) -> &'static str {
        self.name
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Write { adds: self.adds, steps: self.block.step.clone() }.with_sizes(&self.block.start))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        let mut out = pass.input(0).clone();
        self.run(&mut out, pass.input(1))?;
        Ok(out)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let (Block { start, step }, dims) = (&self.block, pass.dims(1));
        let inside = (0..dims.len())
            .fold(grad.clone(), |part, axis| part.slice(axis, start[axis], dims[axis], step[axis]));
        let erased =
            || apply(Write::set(self.name, self.block.clone()), &[Some(grad), Some(&inside.zeros_like())]);
        pass.give(0, || if self.adds { grad.clone() } else { erased() });
        pass.give(1, || inside);
        Ok(())
    }
}

#[derive(Debug)]
struct Join {
    axis: usize,
}

impl Op for Join {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Concat { axis: self.axis }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        moves::concat(&pass.inputs().collect::<Vec<_>>(), self.axis)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let mut start = 0;
        for i in 0..pass.input_count() {
            let len = pass.dims(i)[self.axis];
            pass.give(i, || grad.narrow(self.axis, start, len));
            start += len;
        }
        Ok(())
    }
}

impl DynTensor {
    /// `len` positions of `axis`, from `start`, without a copy.
    #[must_use]
    #[track_caller]
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        self.slice(axis, start, len, 1)
    }

    /// `len` positions of `axis`, from `start` and `step` apart, without a copy.
    #[must_use]
    #[track_caller]
    pub fn slice(&self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        let is_whole = (start, step) == (0, 1) && self.raw_dims().get(axis) == Some(&len);
        apply_unless(is_whole, || Slice { axis, start, len, step }, self)
    }

    /// One position of `axis`, which goes.
    #[must_use]
    #[track_caller]
    pub fn select(&self, axis: usize, position: usize) -> Self {
        self.array.check_axis(axis).or_panic("select");
        assert!(
            position < self.raw_dims()[axis],
            "select: axis {axis} of {:?} has no position {position}",
            self.raw_dims()
        );
        self.narrow(axis, position, 1).squeeze(axis)
    }

    /// Cuts `axis` into parts of the given sizes, which add up to its own.
    #[track_caller]
    pub fn split(&self, axis: usize, sizes: &[usize]) -> Vec<Self> {
        let total = sizes.iter().try_fold(0usize, |total, &size| total.checked_add(size));
        assert!(
            total.is_some() && total == self.raw_dims().get(axis).copied(),
            "split: the sizes {sizes:?} do not add up to axis {axis} of {:?}",
            self.raw_dims()
        );
        let (mut parts, mut start) = (Vec::with_capacity(sizes.len()), 0);
        for &len in sizes {
            parts.push(self.narrow(axis, start, len));
            start += len;
        }
        parts
    }

    /// Cuts the last axis into `N` equal parts.
    #[track_caller]
    pub fn chunks<const N: usize>(&self) -> [Self; N] {
        let axis = self.last_axis("chunks");
        let width = self.raw_dims()[axis];
        assert!(
            N > 0 && width.is_multiple_of(N),
            "chunks: cannot cut the last axis of {:?} into {N} equal parts",
            self.raw_dims()
        );
        std::array::from_fn(|i| self.narrow(axis, i * (width / N), width / N))
    }

    /// Joins tensors along `axis`.
    #[track_caller]
    pub fn concat(parts: &[&Self], axis: usize) -> Self {
        apply(Join { axis }, &parts.iter().copied().map(Some).collect::<Vec<_>>())
    }

    /// Joins tensors of one shape along a new axis at position `axis`.
    #[track_caller]
    pub fn stack(parts: &[&Self], axis: usize) -> Self {
        let Some(first) = parts.first() else { panic!("stack: there must be at least one tensor to join") };
        assert!(axis <= first.rank(), "stack: the shape {:?} has no position {axis}", first.raw_dims());
        let mut layers = Vec::with_capacity(parts.len());
        for part in parts {
            assert!(
                part.raw_dims() == first.raw_dims(),
                "stack: the shapes {:?} and {:?} differ",
                first.raw_dims(),
                part.raw_dims()
            );
            layers.push(part.unsqueeze(axis));
        }
        Self::concat(&layers.iter().collect::<Vec<_>>(), axis)
    }

    /// This tensor `times` over, end to end along `axis`.
    #[must_use]
    #[track_caller]
    pub fn repeat(&self, axis: usize, times: usize) -> Self {
        self.repeated("repeat", axis, times, axis)
    }

    /// Each position of `axis` `times` over.
    #[must_use]
    #[track_caller]
    pub fn repeat_interleave(&self, axis: usize, times: usize) -> Self {
        self.repeated("repeat_interleave", axis, times, axis + 1)
    }

    /// Broadcasts a new axis at `position`, and merges it with `axis`.
    #[track_caller]
    fn repeated(&self, op: &str, axis: usize, times: usize, position: usize) -> Self {
        self.array.check_axis(axis).or_panic(op);
        let (mut broadcast, mut merged) =
            (Dims::from_slice(self.raw_dims()), Dims::from_slice(self.raw_dims()));
        broadcast.insert(position, times);
        merged[axis] = merged[axis].saturating_mul(times);
        self.unsqueeze(position).broadcast_to(&broadcast).reshape(&merged)
    }

    /// Adds `before` and `after` positions of `value` to `axis`.
    #[must_use]
    #[track_caller]
    pub fn pad(&self, axis: usize, before: usize, after: usize, value: impl Into<Scalar>) -> Self {
        let value: Scalar = value.into();
        let spec =
            || OpKind::Pad { axis }.with([Scalar::Int(before as i64), Scalar::Int(after as i64), value]);
        if let Some(output) =
            as_one("pad", spec, &[Some(self)], move |x| given(x, 0).pad(axis, before, after, value))
        {
            return output;
        }
        self.array.check_axis(axis).or_panic("pad");
        if (before, after) == (0, 0) {
            return self.clone();
        }
        let mut dims = Dims::from_slice(self.raw_dims());
        dims[axis] = dims[axis].saturating_add(before).saturating_add(after);
        let frame = Self::full(&[], value, self.dtype(), self.device()).broadcast_to(&dims);
        apply(Write::set("pad", Block::along(dims.len(), axis, before, 1)), &[Some(&frame), Some(self)])
    }

    #[track_caller]
    pub(crate) fn with_block_added(&self, block: Block, source: &Self) -> Self {
        apply(Write::add("add_block", block), &[Some(self), Some(source)])
    }

    /// Adds `block` to the part of this tensor that starts at `start`, which has one position per axis.
    ///
    /// It works in place unless the values are shared or tracked, so no other tensor sees the change.
    #[track_caller]
    pub fn add_block(&mut self, start: &[usize], block: &Self) {
        self.write(Write::add("add_block", Block::at(start)), block);
    }

    /// As [`add_block`](Self::add_block), but it overwrites.
    #[track_caller]
    pub fn set_block(&mut self, start: &[usize], block: &Self) {
        self.write(Write::set("set_block", Block::at(start)), block);
    }

    /// Adds `slice` to the part of `axis` from `start`. The other axes must agree.
    #[track_caller]
    pub fn add_slice(&mut self, axis: usize, start: usize, slice: &Self) {
        self.write(Write::add("add_slice", self.slice_block("add_slice", axis, start, slice)), slice);
    }

    /// Overwrites the part of `axis` from `start`. The other axes must agree.
    #[track_caller]
    pub fn set_slice(&mut self, axis: usize, start: usize, slice: &Self) {
        self.write(Write::set("set_slice", self.slice_block("set_slice", axis, start, slice)), slice);
    }

    #[track_caller]
    fn slice_block(&self, op: &str, axis: usize, start: usize, slice: &Self) -> Block {
        self.array.check_axis(axis).or_panic(op);
        let (whole, part) = (self.raw_dims(), slice.raw_dims());
        assert!(
            whole.len() == part.len() && (0..whole.len()).all(|i| i == axis || whole[i] == part[i]),
            "{op}: {whole:?} and {part:?} must agree on every axis but {axis}"
        );
        Block::along(whole.len(), axis, start, 1)
    }

    #[track_caller]
    fn write(&mut self, write: Write, source: &Self) {
        let is_watched = self.mode.joined(source.mode).checks_nan || Needs::WRITES.are_felt();
        if self.is_tracked() || source.is_tracked() || is_watched {
            *self = apply(write, &[Some(self), Some(source)]);
        } else {
            write.run(&mut self.array, &source.array).or_panic(write.name());
            self.mode = self.mode.joined(source.mode);
        }
    }
}

/// The shape `S` when the size of one axis is known only when the program runs.
type Resized<S, By, I> = <S as Select<By, I>>::With<<<S as Select<By, I>>::Axis as Resize>::Resized>;

/// A length is `Const::<4>`, which goes into the result's type, or a `usize`, which leaves a named axis.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// `len` positions of an axis, from `start`, without a copy: `x.narrow(Seq, 1, 4)`.
    #[track_caller]
    pub fn narrow<By, I, L>(&self, axis: By, start: usize, len: L) -> Tensor<S::With<L::Axis>, E>
    where
        S: Select<By, I>,
        L: Length<S::Axis>,
    {
        self.slice(axis, start, len, 1)
    }

    /// `len` positions of an axis, from `start` and `step` apart, without a copy.
    #[track_caller]
    pub fn slice<By, I, L>(&self, _axis: By, start: usize, len: L, step: usize) -> Tensor<S::With<L::Axis>, E>
    where
        S: Select<By, I>,
        L: Length<S::Axis>,
    {
        Tensor::wrap(self.inner.slice(S::INDEX, start, len.get(), step))
    }

    /// One position of an axis, which goes.
    #[track_caller]
    pub fn select<By, I>(&self, _axis: By, position: usize) -> Tensor<S::Without, E>
    where
        S: Select<By, I>,
    {
        Tensor::wrap(self.inner.select(S::INDEX, position))
    }

    /// Cuts an axis into two parts, whose lengths add up to its own.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "two tensors")]
    pub fn split<By, I, A, B>(
        &self,
        _axis: By,
        first: A,
        second: B,
    ) -> (Tensor<S::With<A::Axis>, E>, Tensor<S::With<B::Axis>, E>)
    where
        S: Select<By, I>,
        A: Length<S::Axis>,
        B: Length<S::Axis>,
    {
        let mut parts = self.inner.split(S::INDEX, &[first.get(), second.get()]);
        (Tensor::wrap(parts.remove(0)), Tensor::wrap(parts.remove(0)))
    }

    /// Cuts the last axis into equal parts: `let [q, k, v] = x.chunks();`.
    #[track_caller]
    pub fn chunks<const N: usize>(&self) -> [Tensor<S::Chunk, E>; N]
    where
        S: Chunks<N>,
    {
        self.inner.chunks().map(Tensor::wrap)
    }

    /// Joins `other` on along an axis. Fixed sizes add up, and a name absorbs them.
    #[track_caller]
    pub fn concat<R: Shape, By, I>(&self, other: &Tensor<R, E>, _axis: By) -> Tensor<S::Out, E>
    where
        S: Concat<R, By, I>,
    {
        Tensor::wrap(DynTensor::concat(&[&self.inner, &other.inner], S::AXIS))
    }

    /// [`concat`](Self::concat) for generic or very large sizes. The joined axis comes from the result's
    /// annotation or use, and is checked by `cargo build`.
    #[track_caller]
    pub fn concat_as<Joined: Dim, R: Shape, By, I>(
        &self,
        other: &Tensor<R, E>,
        _axis: By,
    ) -> Tensor<S::With<Joined>, E>
    where
        S: ConcatAs<R, By, I>,
    {
        const { assert_concat::<S, R, Joined>(S::INDEX) };
        Tensor::wrap(DynTensor::concat(&[&self.inner, &other.inner], S::INDEX))
    }

    /// Joins any number of tensors along a named axis.
    #[track_caller]
    pub fn concat_all<By, I>(parts: &[Self], _axis: By) -> Self
    where
        S: Select<By, I, Axis: Named>,
    {
        Self::wrap(DynTensor::concat(&parts.iter().map(Self::as_dyn).collect::<Vec<_>>(), S::INDEX))
    }

    /// Joins `N` tensors along a new axis: `Tensor::stack([&a, &b], At::<0>)`.
    #[track_caller]
    pub fn stack<const N: usize, By>(parts: [&Self; N], _position: By) -> Tensor<S::Inserted<Const<N>>, E>
    where
        S: Insert<By>,
    {
        Tensor::wrap(DynTensor::stack(&parts.map(Self::as_dyn), S::POSITION))
    }

    /// Joins any number of tensors along a new named axis: `Tensor::stack_all(&steps, At::<1>, Seq)`.
    #[track_caller]
    pub fn stack_all<Name: Named, By>(
        parts: &[Self],
        _position: By,
        _name: Name,
    ) -> Tensor<S::Inserted<Name>, E>
    where
        S: Insert<By>,
    {
        Tensor::wrap(DynTensor::stack(&parts.iter().map(Self::as_dyn).collect::<Vec<_>>(), S::POSITION))
    }

    /// This tensor `times` over, end to end along an axis.
    #[track_caller]
    pub fn repeat<By, I, L>(&self, _axis: By, times: L) -> Tensor<S::With<L::Repeated>, E>
    where
        S: Select<By, I>,
        L: Length<S::Axis>,
    {
        Tensor::wrap(self.inner.repeat(S::INDEX, times.get()))
    }

    /// Each position of an axis `times` over.
    #[track_caller]
    pub fn repeat_interleave<By, I, L>(&self, _axis: By, times: L) -> Tensor<S::With<L::Repeated>, E>
    where
        S: Select<By, I>,
        L: Length<S::Axis>,
    {
        Tensor::wrap(self.inner.repeat_interleave(S::INDEX, times.get()))
    }

    /// Adds `before` and `after` positions of `value` to an axis. A fixed one becomes `Dyn`: see
    /// [`pad_to`](Self::pad_to).
    #[track_caller]
    pub fn pad<By, I>(&self, _axis: By, before: usize, after: usize, value: E) -> Tensor<Resized<S, By, I>, E>
    where
        S: Select<By, I, Axis: Resize>,
    {
        Tensor::wrap(self.inner.pad(S::INDEX, before, after, value))
    }

    /// Adds `before` positions of `value` to an axis, and as many after it as make the length `len`.
    #[track_caller]
    pub fn pad_to<By, I, L>(&self, _axis: By, before: usize, len: L, value: E) -> Tensor<S::With<L::Axis>, E>
    where
        S: Select<By, I>,
        L: Length<S::Axis>,
    {
        let (own, len) = (self.raw_dims()[S::INDEX], len.get());
        assert!(before.saturating_add(own) <= len, "pad_to: {before} + {own} positions do not fit in {len}");
        Tensor::wrap(self.inner.pad(S::INDEX, before, len - before - own, value))
    }

    /// Adds `slice` to the part of an axis from `start`.
    ///
    /// It works in place unless the values are shared or tracked, so no other tensor sees the change.
    #[track_caller]
    pub fn add_slice<R: Shape, By, I>(&mut self, _axis: By, start: usize, slice: &Tensor<R, E>)
    where
        S: AgreesBeside<R, By, I>,
    {
        self.inner.add_slice(S::INDEX, start, &slice.inner);
    }

    /// As [`add_slice`](Self::add_slice), but it overwrites.
    #[track_caller]
    pub fn set_slice<R: Shape, By, I>(&mut self, _axis: By, start: usize, slice: &Tensor<R, E>)
    where
        S: AgreesBeside<R, By, I>,
    {
        self.inner.set_slice(S::INDEX, start, &slice.inner);
    }

    /// Adds `block` at a row and a column of the last two axes. The other axes must agree.
    #[track_caller]
    pub fn add_block<R: Transpose>(&mut self, row: usize, column: usize, block: &Tensor<R, E>)
    where
        S: Transpose,
    {
        let leading = &self.raw_dims()[..S::RANK - 2];
        assert!(
            leading == &block.raw_dims()[..R::RANK - 2],
            "add_block: {:?} and {:?} must agree on all axes but the last two",
            self.raw_dims(),
            block.raw_dims()
        );
        let start: Dims = leading.iter().map(|_| 0).chain([row, column]).collect();
        self.inner.add_block(&start, &block.inner);
    }
}
