//! What a layer asks of a matrix: to multiply, and to look up rows. Both work in every storage form.

use std::ops::Range;

use super::{Ctx, DynParam, Param};
use crate::ops::Fused;
use crate::shape::{Dim, HasFeatures, Insert, Last};
use crate::{DynTensor, Tensor};

impl<Rows: Dim, Columns: Dim> Param<(Rows, Columns)> {
    /// `x · selfᵀ + bias` over the last axis, as a [`Linear`](crate::nn::Linear) layer computes it.
    ///
    /// Prefer this to a product with [`get`](Self::get): it reads a weight of 16 bits or fewer as it is stored, and runs an
    /// adapter beside the weight, so it makes no copy.
    #[track_caller]
    pub fn linear<S: HasFeatures<Columns>>(
        &self,
        x: &Tensor<S>,
        bias: Option<&Tensor<(Rows,)>>,
        cx: &Ctx,
    ) -> Tensor<S::WithLast<Rows>> {
        Tensor::wrap(self.as_dyn().linear(x.as_dyn(), bias.map(Tensor::as_dyn), Fused::NONE, cx))
    }

    /// The row for each index, along a new last axis. Like [`linear`](Self::linear), it makes no copy of the weight.
    #[track_caller]
    pub fn embedding<S: Insert<Last>>(
        &self,
        indices: &Tensor<S, u32>,
        cx: &Ctx,
    ) -> Tensor<S::Inserted<Columns>> {
        Tensor::wrap(self.as_dyn().embedding(indices.as_dyn(), cx))
    }
}

impl DynParam {
    /// [`Param::linear`], with a fused epilogue.
    #[track_caller]
    pub fn linear(&self, x: &DynTensor, bias: Option<&DynTensor>, fused: Fused<'_>, cx: &Ctx) -> DynTensor {
        self.linear_of(None, x, bias, fused, cx)
    }

    /// [`linear`](Self::linear) with only these rows, as for one of several projections that share a matrix. `bias`
    /// has a term for each of them.
    #[track_caller]
    pub fn linear_rows(
        &self,
        rows: Range<usize>,
        x: &DynTensor,
        bias: Option<&DynTensor>,
        fused: Fused<'_>,
        cx: &Ctx,
    ) -> DynTensor {
        self.linear_of(Some(&rows), x, bias, fused, cx)
    }

    #[track_caller]
    fn linear_of(
        &self,
        rows: Option<&Range<usize>>,
        x: &DynTensor,
        bias: Option<&DynTensor>,
        fused: Fused<'_>,
        cx: &Ctx,
    ) -> DynTensor {
        let weight = only(rows, self.stored_in(cx));
        let Some(adapter) = self.adapter() else { return x.linear_by_weight(&weight, bias, fused) };
        let change = adapter.linear(rows, x, fused.residual, cx);
        x.linear_by_weight(&weight, bias, Fused { residual: change.as_ref(), ..fused })
    }

    /// See [`Param::embedding`].
    #[track_caller]
    pub fn embedding(&self, indices: &DynTensor, cx: &Ctx) -> DynTensor {
        let rows = indices.embedding(&self.stored_in(cx)).widened();
        let Some(adapter) = self.adapter() else { return rows };
        adapter.embedding(indices, rows, cx)
    }

    /// These rows of [`get`](Self::get), at the cost of no others.
    #[track_caller]
    pub fn rows(&self, rows: Range<usize>, cx: &Ctx) -> DynTensor {
        self.dense(Some(&rows), cx)
    }

    /// The `f32` values, with any adapter's change.
    #[track_caller]
    pub(super) fn dense(&self, rows: Option<&Range<usize>>, cx: &Ctx) -> DynTensor {
        let weight = only(rows, self.stored_in(cx)).widened();
        match self.adapter().and_then(|adapter| adapter.dense(rows, cx)) {
            Some(change) => change + weight,
            None => weight,
        }
    }
}

#[track_caller]
fn only(rows: Option<&Range<usize>>, matrix: DynTensor) -> DynTensor {
    match rows {
        Some(rows) => matrix.narrow(0, rows.start, rows.len()),
        None => matrix,
    }
}
