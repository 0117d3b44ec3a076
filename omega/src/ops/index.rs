//! Picking and adding by `u32` positions. One that is out of range panics: on a GPU, at the next read.

use omega_kernels::ops::index;
use omega_kernels::{Array, DType, Dims, Element};

use crate::error::OrPanic;
use crate::shape::{AgreesBeside, Dyn, Extent, Insert, Last, Length, Select, Shape};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply, as_one, given};
use crate::tensor::{DynTensor, Tensor};

#[derive(Debug)]
struct Gather {
    axis: usize,
    /// The method that the user called.
    name: &'static str,
}

impl Op for Gather {
    fn name(&self) -> &'static str {
        self.name
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Gather { axis: self.axis }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_input(1);
        index::gather(pass.input(0), self.axis, pass.input(1))
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || grad.scatter_into_zeros(self.axis, &pass.input(1), pass.dims(0)[self.axis]));
        Ok(())
    }
}

#[derive(Debug)]
struct ScatterAdd {
    axis: usize,
    len: usize,
    /// The method that the user called.
    name: &'static str,
}

impl Op for ScatterAdd {
    fn name(&self) -> &'static str {
        self.name
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::ScatterAdd { axis: self.axis }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_input(1);
        index::scatter_add(pass.input(0), self.axis, pass.input(1), self.len)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || grad.gather(self.axis, &pass.input(1)));
        Ok(())
    }
}

impl DynTensor {
    /// Picks along `axis`: for a matrix and axis 1, `out[i, j] = self[i, index[i, j]]`.
    #[must_use]
    #[track_caller]
    pub fn gather(&self, axis: usize, index: &Self) -> Self {
        apply(Gather { axis, name: "gather" }, &[Some(self), Some(index)])
    }

    /// Adds this tensor into zeros that have size `len` along `axis`.
    #[track_caller]
    pub(crate) fn scatter_into_zeros(&self, axis: usize, index: &Self, len: usize) -> Self {
        apply(ScatterAdd { axis, len, name: "scatter_add" }, &[Some(self), Some(index)])
    }

    /// Adds `values` along `axis`: for a matrix and axis 1, `out[i, index[i, j]] += values[i, j]`.
    #[must_use]
    #[track_caller]
    pub fn scatter_add(&self, axis: usize, index: &Self, values: &Self) -> Self {
        self.scattered("scatter_add", axis, index, values)
    }

    #[track_caller]
    fn scattered(&self, name: &'static str, axis: usize, index: &Self, values: &Self) -> Self {
        self.array.check_axis(axis).or_panic(name);
        values.check_dtype(name, "values", self.dtype());
        let added =
            apply(ScatterAdd { axis, len: self.raw_dims()[axis], name }, &[Some(values), Some(index)]);
        assert!(
            added.raw_dims() == self.raw_dims(),
            "{name}: the values {:?} and the tensor {:?} must agree on every axis but {axis}",
            values.raw_dims(),
            self.raw_dims()
        );
        self + added
    }

    /// A list of positions as an index that is the same across the other axes of this tensor.
    #[track_caller]
    fn spread_index(&self, op: &str, axis: usize, positions: &Self) -> Self {
        self.array.check_axis(axis).or_panic(op);
        let [count] = positions.ranked(op);
        positions.reshape(&(0..self.rank()).map(|i| if i == axis { count } else { 1 }).collect::<Dims>())
    }

    /// The slices of `axis` at a list of positions.
    #[must_use]
    #[track_caller]
    pub fn index_select(&self, axis: usize, positions: &Self) -> Self {
        let name = "index_select";
        apply(Gather { axis, name }, &[Some(self), Some(&self.spread_index(name, axis, positions))])
    }

    /// Adds the slices of `values` to those of `axis` at a list of positions.
    #[must_use]
    #[track_caller]
    pub fn index_add(&self, axis: usize, positions: &Self, values: &Self) -> Self {
        self.scattered("index_add", axis, &self.spread_index("index_add", axis, positions), values)
    }

    /// The row of `table`, `[rows, width]`, for each of these ids. The result has one more axis, of `width`.
    #[must_use]
    #[track_caller]
    pub fn embedding(&self, table: &Self) -> Self {
        if let Some(output) = as_one(
            "embedding",
            || OpKind::Embedding.into(),
            &[Some(table), Some(self)],
            |x| given(x, 1).embedding(given(x, 0)),
        ) {
            return output;
        }
        let [_, width] = table.ranked("embedding");
        let rows = apply(
            Gather { axis: 0, name: "embedding" },
            &[Some(table), Some(&self.reshape(&[self.raw_len(), 1]))],
        );
        rows.reshape(&self.raw_dims().iter().copied().chain([width]).collect::<Dims>())
    }

    /// For each of these classes, `f32` zeros with a 1 at that class, along a new last axis.
    #[must_use]
    #[track_caller]
    pub fn one_hot(&self, classes: usize) -> Self {
        let index = self.unsqueeze(self.rank());
        let ones = Self::ones(index.raw_dims(), DType::F32, self.device());
        apply(ScatterAdd { axis: self.rank(), len: classes, name: "one_hot" }, &[Some(&ones), Some(&index)])
    }

    /// Reverses the order along `axis`.
    #[must_use]
    #[track_caller]
    pub fn flip(&self, axis: usize) -> Self {
        self.array.check_axis(axis).or_panic("flip");
        let len = self.raw_dims()[axis];
        let backwards = -Self::arange(len, DType::I64, self.device()) + (len as i64 - 1);
        self.index_select(axis, &backwards.cast(DType::U32))
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Picks along an axis: for a matrix and its last axis, `out[i, j] = self[i, index[i, j]]`.
    #[track_caller]
    pub fn gather<R: Shape, By, I>(&self, _axis: By, index: &Tensor<R, u32>) -> Tensor<R, E>
    where
        S: AgreesBeside<R, By, I>,
    {
        check_beside("gather", S::INDEX, self.raw_dims(), index.raw_dims());
        Tensor::wrap(self.inner.gather(S::INDEX, &index.inner))
    }

    /// Adds `values` along an axis: for a matrix and its last axis, `out[i, index[i, j]] += values[i, j]`.
    #[must_use]
    #[track_caller]
    pub fn scatter_add<R: Shape, By, I>(
        &self,
        _axis: By,
        index: &Tensor<R, u32>,
        values: &Tensor<R, E>,
    ) -> Self
    where
        S: AgreesBeside<R, By, I>,
    {
        check_beside("scatter_add", S::INDEX, self.raw_dims(), index.raw_dims());
        Self::wrap(self.inner.scatter_add(S::INDEX, &index.inner, &values.inner))
    }

    /// The slices of an axis at a list of positions.
    #[track_caller]
    pub fn index_select<A: Extent, By, I>(
        &self,
        _axis: By,
        positions: &Tensor<(A,), u32>,
    ) -> Tensor<S::With<A>, E>
    where
        S: Select<By, I>,
    {
        Tensor::wrap(self.inner.index_select(S::INDEX, &positions.inner))
    }

    /// Adds the slices of `values` to those of an axis at a list of positions.
    #[must_use]
    #[track_caller]
    pub fn index_add<A: Extent, By, I>(
        &self,
        _axis: By,
        positions: &Tensor<(A,), u32>,
        values: &Tensor<S::With<A>, E>,
    ) -> Self
    where
        S: Select<By, I>,
    {
        Self::wrap(self.inner.index_add(S::INDEX, &positions.inner, &values.inner))
    }

    /// Reverses the order along an axis.
    #[must_use]
    #[track_caller]
    pub fn flip<By, I>(&self, _axis: By) -> Self
    where
        S: Select<By, I>,
    {
        Self::wrap(self.inner.flip(S::INDEX))
    }
}

impl<S: Insert<Last>> Tensor<S, u32> {
    /// The row of `table` for each of these ids, along a new last axis.
    #[track_caller]
    pub fn embedding<Rows: Extent, Width: Extent, E: Element>(
        &self,
        table: &Tensor<(Rows, Width), E>,
    ) -> Tensor<S::Inserted<Width>, E> {
        Tensor::wrap(self.inner.embedding(&table.inner))
    }

    /// For each of these classes, zeros with a 1 at that class: `labels.one_hot(Const::<10>)`.
    #[track_caller]
    pub fn one_hot<N: Length<Dyn>>(&self, classes: N) -> Tensor<S::Inserted<N::Axis>> {
        Tensor::wrap(self.inner.one_hot(classes.get()))
    }
}

/// An untyped index broadcasts an axis of size 1, which would hide a batch of 1 meeting a batch of 8.
#[track_caller]
fn check_beside(op: &str, axis: usize, dims: &[usize], index: &[usize]) {
    assert!(
        (0..dims.len()).all(|i| i == axis || dims[i] == index[i]),
        "{op}: the index {index:?} and the tensor {dims:?} must agree on every axis but {axis}"
    );
}
