//! Positions of extremes, sorting and top-k. Equal values keep their order, and NaN counts as the largest.

use omega_kernels::ops::reduce;
use omega_kernels::{Array, Element};

use crate::error::OrPanic;
use crate::shape::{Length, One, Select, Shape};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Tensor};

#[derive(Debug)]
enum Positions {
    Extreme { axis: usize, largest: bool },
    Sorted { axis: usize, descending: bool },
}

impl Op for Positions {
    fn name(&self) -> &'static str {
        match self {
            Self::Extreme { largest: true, .. } => "argmax",
            Self::Extreme { .. } => "argmin",
            Self::Sorted { .. } => "argsort",
        }
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(match *self {
            Self::Extreme { axis, largest } => OpKind::Extreme { axis, largest }.into(),
            Self::Sorted { axis, descending } => OpKind::Sorted { axis, descending }.into(),
        })
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        match *self {
            Self::Extreme { axis, largest } => reduce::find_extreme(pass.input(0), axis, largest),
            Self::Sorted { axis, descending } => reduce::argsort(pass.input(0), axis, descending),
        }
    }

    fn backward(&self, _: &Backward<'_>, _: &DynTensor) -> KernelResult<()> {
        unreachable!("positions are never tracked")
    }
}

macro_rules! extremes {
    ($($what:literal $along:ident $keep:ident $largest:literal;)*) => {
        impl DynTensor {$(
            #[doc = concat!("The first `u32` position of the ", $what, " value, or of a NaN, along `axis`, which goes.")]
            #[must_use]
            #[track_caller]
            pub fn $along(&self, axis: usize) -> Self {
                self.$keep(axis).squeeze(axis)
            }

            #[doc = concat!("[`", stringify!($along), "`](Self::", stringify!($along), ") with the axis kept.")]
            #[must_use]
            #[track_caller]
            pub fn $keep(&self, axis: usize) -> Self {
                self.find_extreme(axis, $largest)
            }
        )*}

        impl<S: Shape, E: Element> Tensor<S, E> {$(
            #[doc = concat!("The first position of the ", $what, " value, or of a NaN, along an axis, which goes.")]
            #[track_caller]
            pub fn $along<By, I>(&self, _axis: By) -> Tensor<S::Without, u32>
            where
                S: Select<By, I>,
            {
                Tensor::wrap(self.inner.$along(S::INDEX))
            }

            #[doc = concat!("[`", stringify!($along), "`](Self::", stringify!($along), ") with the axis kept.")]
            #[track_caller]
            pub fn $keep<By, I>(&self, _axis: By) -> Tensor<S::With<One>, u32>
            where
                S: Select<By, I>,
            {
                Tensor::wrap(self.inner.$keep(S::INDEX))
            }
        )*}
    };
}

extremes! {
    "largest" argmax argmax_keep true;
    "smallest" argmin argmin_keep false;
}

impl DynTensor {
    #[track_caller]
    pub(super) fn find_extreme(&self, axis: usize, largest: bool) -> Self {
        apply(Positions::Extreme { axis, largest }, &[Some(self)])
    }

    #[track_caller]
    fn ranking(&self, op: &str, axis: usize, descending: bool) -> Self {
        self.array.check_axis(axis).or_panic(op);
        apply(Positions::Sorted { axis, descending }, &[Some(self)])
    }

    #[track_caller]
    fn picked(&self, axis: usize, positions: Self) -> (Self, Self) {
        (self.gather(axis, &positions), positions)
    }

    /// The `u32` positions that put `axis` in rising order.
    #[must_use]
    #[track_caller]
    pub fn argsort(&self, axis: usize) -> Self {
        self.ranking("argsort", axis, false)
    }

    /// The values in rising order along `axis`, and their `u32` positions.
    #[track_caller]
    pub fn sort(&self, axis: usize) -> (Self, Self) {
        self.picked(axis, self.ranking("sort", axis, false))
    }

    /// The values in falling order along `axis`, and their `u32` positions.
    #[track_caller]
    pub fn sort_descending(&self, axis: usize) -> (Self, Self) {
        self.picked(axis, self.ranking("sort_descending", axis, true))
    }

    /// The `k` largest values along `axis`, largest first, and their `u32` positions.
    #[track_caller]
    pub fn topk(&self, axis: usize, k: usize) -> (Self, Self) {
        let ranking = self.ranking("topk", axis, true);
        assert!(
            k <= self.raw_dims()[axis],
            "topk: cannot take {k} values from axis {axis} of {:?}",
            self.raw_dims()
        );
        self.picked(axis, ranking.narrow(axis, 0, k))
    }
}

#[track_caller]
fn typed_pair<S: Shape, E: Element>(
    (values, positions): (DynTensor, DynTensor),
) -> (Tensor<S, E>, Tensor<S, u32>) {
    (Tensor::wrap(values), Tensor::wrap(positions))
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// The positions that put an axis in rising order.
    #[track_caller]
    pub fn argsort<By, I>(&self, _axis: By) -> Tensor<S, u32>
    where
        S: Select<By, I>,
    {
        Tensor::wrap(self.inner.argsort(S::INDEX))
    }

    /// The values in rising order along an axis, and their positions.
    #[track_caller]
    pub fn sort<By, I>(&self, _axis: By) -> (Self, Tensor<S, u32>)
    where
        S: Select<By, I>,
    {
        typed_pair(self.inner.sort(S::INDEX))
    }

    /// The values in falling order along an axis, and their positions.
    #[track_caller]
    pub fn sort_descending<By, I>(&self, _axis: By) -> (Self, Tensor<S, u32>)
    where
        S: Select<By, I>,
    {
        typed_pair(self.inner.sort_descending(S::INDEX))
    }

    /// The `k` largest values along an axis, largest first, and their positions: `x.topk(Last, Const::<5>)`.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "two tensors of one shape")]
    pub fn topk<By, I, K>(
        &self,
        _axis: By,
        k: K,
    ) -> (Tensor<S::With<K::Axis>, E>, Tensor<S::With<K::Axis>, u32>)
    where
        S: Select<By, I>,
        K: Length<S::Axis>,
    {
        typed_pair(self.inner.topk(S::INDEX, k.get()))
    }
}
