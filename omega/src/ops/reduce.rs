//! Sums, means, extremes and spreads along axes.

use omega_kernels::ops::reduce::{self, Reduction};
use omega_kernels::{Array, DType, Dims, Element, ensure};

use crate::error::OrPanic;
use crate::shape::{One, Select, Shape};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Summable, Tensor};

/// What a reduction runs over.
#[derive(Debug)]
struct Over {
    axes: Dims,
    /// Whether the axes stay, with size 1.
    keep: bool,
    /// Whether it was asked of the whole tensor, not of an axis.
    whole: bool,
}

impl Over {
    fn kept(axes: &[usize]) -> Self {
        Self { axes: axes.into(), keep: true, whole: false }
    }
}

/// A sum has the type of its terms, so one of these would be wrong in silence.
fn check_summable(x: &Array) -> KernelResult<()> {
    let dtype = x.dtype();
    ensure!(
        !matches!(dtype, DType::Bool | DType::U8),
        "a sum of {dtype} does not fit in a {dtype}; `cast` the tensor to a wider type first"
    );
    Ok(())
}

#[derive(Debug)]
struct Reduce {
    reduction: Reduction,
    over: Over,
}

impl Op for Reduce {
    fn name(&self) -> &'static str {
        match self.reduction {
            Reduction::Sum => "sum",
            Reduction::Mean => "mean",
            Reduction::Max => "max",
            Reduction::Min => "min",
        }
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(
            OpKind::Reduce { reduction: self.reduction, axes: self.over.axes.clone(), keep: self.over.keep }
                .into(),
        )
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        match self.reduction {
            Reduction::Sum => check_summable(pass.input(0))?,
            Reduction::Mean => {}
            Reduction::Max | Reduction::Min => {
                pass.save_input(0);
                pass.save_output();
            }
        }
        let kept = reduce::reduce(self.reduction, pass.input(0), &self.over.axes)?;
        if self.over.keep {
            return Ok(kept);
        }
        let others = (0..kept.rank()).filter(|axis| !self.over.axes.contains(axis));
        kept.reshape(&others.map(|axis| kept.dims()[axis]).collect::<Dims>())
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let dims = pass.dims(0);
        let kept: Dims =
            (0..dims.len()).map(|axis| if self.over.axes.contains(&axis) { 1 } else { dims[axis] }).collect();
        let grad = grad.reshape(&kept);
        pass.give(0, || match (self.reduction, &self.over.axes[..]) {
            (Reduction::Sum, _) => grad.broadcast_to(dims),
            (Reduction::Mean, axes) => {
                (grad / axes.iter().map(|&axis| dims[axis] as f64).product::<f64>()).broadcast_to(dims)
            }
            // As in PyTorch: along one axis the first of equal values gets it all, and otherwise they share.
            (reduction, &[axis]) if !self.over.whole => {
                let winner = pass.input(0).find_extreme(axis, reduction == Reduction::Max);
                grad.scatter_into_zeros(axis, &winner, dims[axis])
            }
            (_, axes) => {
                let input = pass.input(0);
                let winners = input.eq(&pass.output().reshape(&kept)).or(&input.is_nan());
                winners.where_(&(&grad / winners.cast(grad.dtype()).sum_axes(axes)), 0.0)
            }
        });
        Ok(())
    }
}

#[derive(Debug)]
struct CumulativeSum {
    axis: usize,
}

impl Op for CumulativeSum {
    fn name(&self) -> &'static str {
        "cumsum"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::CumulativeSum { axis: self.axis }.into())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        check_summable(pass.input(0))?;
        reduce::cumulative_sum(pass.input(0), self.axis)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(0, || grad.flip(self.axis).cumsum(self.axis).flip(self.axis));
        Ok(())
    }
}

/// Writes the untyped and the typed method for one axis, with and without keeping it, and for all axes.
macro_rules! reductions {
    ($($what:literal, $elements:ident: $along:ident $keep:ident $all:ident = |$x:ident, $over:ident| $body:expr;)*) => {$(
        impl DynTensor {
            #[doc = concat!($what, " along `axis`, which goes.")]
            #[must_use]
            #[track_caller]
            pub fn $along(&self, axis: usize) -> Self {
                self.array.check_axis(axis).or_panic(stringify!($along));
                let ($x, $over) = (self, Over { axes: [axis][..].into(), keep: false, whole: false });
                $body
            }

            #[doc = concat!($what, " along `axis`, which stays with size 1.")]
            #[must_use]
            #[track_caller]
            pub fn $keep(&self, axis: usize) -> Self {
                self.array.check_axis(axis).or_panic(stringify!($keep));
                let ($x, $over) = (self, Over { axes: [axis][..].into(), keep: true, whole: false });
                $body
            }

            #[doc = concat!($what, " of all elements.")]
            #[must_use]
            #[track_caller]
            pub fn $all(&self) -> Self {
                let ($x, $over) = (self, Over { axes: (0..self.rank()).collect(), keep: false, whole: true });
                $body
            }
        }

        impl<S: Shape, E: $elements> Tensor<S, E> {
            #[doc = concat!($what, " along an axis, which goes.")]
            #[track_caller]
            pub fn $along<By, I>(&self, _axis: By) -> Tensor<S::Without, E>
            where
                S: Select<By, I>,
            {
                Tensor::wrap(self.inner.$along(S::INDEX))
            }

            #[doc = concat!($what, " along an axis, which stays as [`One`].")]
            #[track_caller]
            pub fn $keep<By, I>(&self, _axis: By) -> Tensor<S::With<One>, E>
            where
                S: Select<By, I>,
            {
                Tensor::wrap(self.inner.$keep(S::INDEX))
            }

            #[doc = concat!($what, " of all elements.")]
            #[track_caller]
            pub fn $all(&self) -> Tensor<(), E> {
                Tensor::wrap(self.inner.$all())
            }
        }
    )*};
}

reductions! {
    "The sum", Summable: sum sum_keep sum_all = |x, over| x.reduce(Reduction::Sum, over);
    "The mean", Float: mean mean_keep mean_all = |x, over| x.reduce(Reduction::Mean, over);
    "The largest value", Element: max max_keep max_all = |x, over| x.reduce(Reduction::Max, over);
    "The smallest value", Element: min min_keep min_all = |x, over| x.reduce(Reduction::Min, over);
    "The variance (divided by one less than the count)", Float: var var_keep var_all = |x, over| x.variance(over, 1);
    "The variance (divided by the count)", Float: var_biased var_biased_keep var_biased_all = |x, over| x.variance(over, 0);
    "The root of the variance (divided by one less than the count)", Float:
        std std_keep std_all = |x, over| x.variance(over, 1).root();
    "The Euclidean norm", Float: norm norm_keep norm_all = |x, over| x.square().reduce(Reduction::Sum, over).root();
    "The logarithm of the sum of `exp`, with no overflow,", Float:
        logsumexp logsumexp_keep logsumexp_all = |x, over| x.log_sum_exp(over);
}

impl DynTensor {
    #[track_caller]
    fn reduce(&self, reduction: Reduction, over: Over) -> Self {
        apply(Reduce { reduction, over }, &[Some(self)])
    }

    /// The sum over several axes, which stay with size 1.
    #[must_use]
    #[track_caller]
    pub fn sum_axes(&self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Sum, Over::kept(axes))
    }

    /// The mean over several axes, which stay with size 1.
    #[must_use]
    #[track_caller]
    pub fn mean_axes(&self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Mean, Over::kept(axes))
    }

    /// Undoes a broadcast from `dims` by summing.
    #[must_use]
    #[track_caller]
    pub fn sum_to(&self, dims: &[usize]) -> Self {
        if self.raw_dims() == dims {
            return self.clone();
        }
        let own = self.raw_dims().iter().rev();
        assert!(
            dims.len() <= self.rank() && own.zip(dims.iter().rev()).all(|(from, to)| from == to || *to == 1),
            "sum_to: {dims:?} does not broadcast to {:?}",
            self.raw_dims()
        );
        let added = self.rank() - dims.len();
        let broadcast: Dims = (0..self.rank())
            .filter(|&axis| axis < added || dims[axis - added] != self.raw_dims()[axis])
            .collect();
        self.sum_axes(&broadcast).reshape(dims)
    }

    /// The running sum along `axis`.
    #[must_use]
    #[track_caller]
    pub fn cumsum(&self, axis: usize) -> Self {
        apply(CumulativeSum { axis }, &[Some(self)])
    }

    /// The distances from the mean over `axes`. The second pass takes out what rounding left of the mean.
    #[track_caller]
    pub(crate) fn centred(&self, axes: &[usize]) -> Self {
        let rough = self - self.detach().mean_axes(axes);
        &rough - rough.mean_axes(axes)
    }

    #[track_caller]
    fn variance(&self, over: Over, correction: usize) -> Self {
        let squares = self.centred(&over.axes).square();
        let count: usize = over.axes.iter().map(|&axis| self.raw_dims()[axis]).product();
        squares.reduce(Reduction::Sum, over) / count.saturating_sub(correction) as f64
    }

    /// A square root whose derivative at 0 is 0, as that of a norm is.
    #[track_caller]
    fn root(&self) -> Self {
        let zero = self.eq(0.0);
        self.masked_fill(&zero, 1.0).sqrt().masked_fill(&zero, 0.0)
    }

    #[track_caller]
    fn log_sum_exp(&self, over: Over) -> Self {
        if self.array.is_empty() {
            return self.reduce(Reduction::Sum, over).log();
        }
        let largest = self.detach().reduce(Reduction::Max, Over::kept(&over.axes));
        let shift = largest.masked_fill(&largest.is_infinite(), 0.0);
        let logs = (self - &shift).exp().reduce(Reduction::Sum, over).log();
        &logs + shift.reshape(logs.raw_dims())
    }
}

impl<S: Shape, E: Summable> Tensor<S, E> {
    /// The running sum along an axis.
    #[must_use]
    #[track_caller]
    pub fn cumsum<By, I>(&self, _axis: By) -> Self
    where
        S: Select<By, I>,
    {
        Self::wrap(self.inner.cumsum(S::INDEX))
    }
}
