//! Comparisons, logic, and choosing by a mask.

use omega_kernels::ops::elementwise::{broadcast_dims, compare, select};
use omega_kernels::ops::functions::Comparison;
use omega_kernels::{Array, DType, Element, Scalar};

use super::operand::{DynOperand, Joint, Operand, beside, kernel_operand};
use crate::error::OrPanic;
use crate::shape::{Broadcast, Broadcasted, Shape, StretchTo, Transpose, check_broadcast};
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, OpSpec, apply};
use crate::tensor::{DynTensor, Float, Tensor};

#[derive(Debug)]
struct Compare {
    test: Comparison,
    scalar: Option<Scalar>,
}

impl Op for Compare {
    fn name(&self) -> &'static str {
        self.test.name()
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Compare(self.test).with(self.scalar))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        compare(self.test, pass.input(0), kernel_operand(pass.optional(1), self.scalar))
    }

    fn backward(&self, _: &Backward<'_>, _: &DynTensor) -> KernelResult<()> {
        unreachable!("truth values are never tracked")
    }
}

/// The inputs are the mask and the two choices. One that is left out is `scalar`.
#[derive(Debug)]
struct Where {
    scalar: Option<Scalar>,
}

impl Op for Where {
    fn name(&self) -> &'static str {
        "where"
    }

    fn spec(&self) -> Option<OpSpec> {
        Some(OpKind::Where.with(self.scalar))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_input(0);
        let [yes, no] = [1, 2].map(|i| kernel_operand(pass.optional(i), self.scalar));
        select(pass.input(0), yes, no)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        pass.give(1, || pass.input(0).where_(grad, 0.0).sum_to(pass.dims(1)));
        pass.give(2, || pass.input(0).where_(0.0, grad).sum_to(pass.dims(2)));
        Ok(())
    }
}

macro_rules! comparisons {
    ($($name:ident $test:ident $symbol:literal;)*) => {
        impl DynTensor {$(
            #[doc = concat!("Whether each element is `", $symbol, " other`.")]
            #[must_use]
            #[track_caller]
            pub fn $name<'a>(&self, other: impl Into<DynOperand<'a>>) -> Self {
                self.compare(Comparison::$test, other.into())
            }
        )*}

        impl<S: Shape, E: Element> Tensor<S, E> {$(
            #[doc = concat!("Whether each element is `", $symbol, " other`, which is a tensor or a number.")]
            #[track_caller]
            pub fn $name<O: Operand<E>>(&self, other: O) -> Tensor<Joint<S, O, E>, bool>
            where
                S: Broadcast<O::Shape>,
            {
                Tensor::wrap(self.inner.$name(beside::<S, E, O>(stringify!($name), self.raw_dims(), &other)))
            }
        )*}
    };
}

comparisons! {
    eq Equal "==";
    ne NotEqual "!=";
    lt Less "<";
    le LessOrEqual "<=";
    gt Greater ">";
    ge GreaterOrEqual ">=";
}

impl DynTensor {
    #[track_caller]
    fn compare(&self, test: Comparison, other: DynOperand<'_>) -> Self {
        apply(Compare { test, scalar: other.scalar }, &[Some(self), other.tensor])
    }

    /// Whether each element is NaN.
    #[must_use]
    #[track_caller]
    pub fn is_nan(&self) -> Self {
        self.ne(self)
    }

    /// Whether each element is plus or minus infinity.
    #[must_use]
    #[track_caller]
    pub fn is_infinite(&self) -> Self {
        if self.dtype().is_float() { self.detach().abs().eq(f64::INFINITY) } else { self.ne(self) }
    }

    /// Whether each element is neither NaN nor infinite.
    #[must_use]
    #[track_caller]
    pub fn is_finite(&self) -> Self {
        if self.dtype().is_float() { self.detach().abs().lt(f64::INFINITY) } else { self.eq(self) }
    }

    #[track_caller]
    fn check_masks(&self, op: &str, other: &Self) {
        self.check_dtype(op, "mask", DType::Bool);
        other.check_dtype(op, "mask", DType::Bool);
        broadcast_dims(self.raw_dims(), other.raw_dims()).or_panic(op);
    }

    /// Where both masks are true.
    #[must_use]
    #[track_caller]
    pub fn and(&self, other: &Self) -> Self {
        self.check_masks("and", other);
        self.where_(other, false)
    }

    /// Where either mask is true.
    #[must_use]
    #[track_caller]
    pub fn or(&self, other: &Self) -> Self {
        self.check_masks("or", other);
        self.where_(true, other)
    }

    /// Where this mask is false.
    #[must_use]
    #[track_caller]
    pub fn not(&self) -> Self {
        self.check_dtype("not", "mask", DType::Bool);
        self.eq(false)
    }

    /// Takes `yes` where this mask is true and `no` elsewhere. At least one of them is a tensor.
    #[must_use]
    #[track_caller]
    pub fn where_<'a>(&self, yes: impl Into<DynOperand<'a>>, no: impl Into<DynOperand<'a>>) -> Self {
        self.choose(yes.into(), no.into())
    }

    #[track_caller]
    fn choose(&self, yes: DynOperand<'_>, no: DynOperand<'_>) -> Self {
        apply(Where { scalar: yes.scalar.or(no.scalar) }, &[Some(self), yes.tensor, no.tensor])
    }

    /// Puts `value` where `mask` is true.
    #[must_use]
    #[track_caller]
    pub fn masked_fill(&self, mask: &Self, value: impl Into<Scalar>) -> Self {
        mask.check_dtype("masked_fill", "mask", DType::Bool);
        mask.array.broadcast_to(self.raw_dims()).or_panic("masked_fill");
        mask.where_(value, self)
    }

    /// A `[rows, columns]` mask that is true on and below a diagonal. 0 is the main one, and 1 the next above.
    #[must_use]
    #[track_caller]
    pub fn lower_triangle(rows: usize, columns: usize, diagonal: i64, device: omega_kernels::Device) -> Self {
        let positions = |len| Self::arange(len, DType::I64, device);
        (positions(columns) - positions(rows).unsqueeze(1)).le(diagonal)
    }

    #[track_caller]
    fn triangle_mask(&self, op: &str, diagonal: i64) -> Self {
        let Some(&[rows, columns]) = self.raw_dims().last_chunk() else {
            panic!("{op}: the tensor must have at least two axes, but has the shape {:?}", self.raw_dims())
        };
        Self::lower_triangle(rows, columns, diagonal, self.device())
    }

    /// Zeroes what lies above a diagonal of the last two axes. 0 is the main one, and 1 the next above.
    #[must_use]
    #[track_caller]
    pub fn tril(&self, diagonal: i64) -> Self {
        self.triangle_mask("tril", diagonal).where_(self, 0)
    }

    /// Zeroes what lies below a diagonal of the last two axes. 0 is the main one, and 1 the next above.
    #[must_use]
    #[track_caller]
    pub fn triu(&self, diagonal: i64) -> Self {
        self.triangle_mask("triu", diagonal.saturating_sub(1)).where_(0, self)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Whether each element is NaN.
    #[track_caller]
    pub fn is_nan(&self) -> Tensor<S, bool> {
        Tensor::wrap(self.inner.is_nan())
    }

    /// Whether each element is plus or minus infinity.
    #[track_caller]
    pub fn is_infinite(&self) -> Tensor<S, bool> {
        Tensor::wrap(self.inner.is_infinite())
    }

    /// Whether each element is neither NaN nor infinite.
    #[track_caller]
    pub fn is_finite(&self) -> Tensor<S, bool> {
        Tensor::wrap(self.inner.is_finite())
    }
}

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Puts `value` where `mask` is true.
    #[must_use]
    #[track_caller]
    pub fn masked_fill<R: StretchTo<S>>(&self, mask: &Tensor<R, bool>, value: E) -> Self {
        check_broadcast::<S, R>("masked_fill", self.raw_dims(), mask.raw_dims());
        Self::wrap(self.inner.masked_fill(&mask.inner, value))
    }

    /// Zeroes what lies above a diagonal of the last two axes. 0 is the main one, and 1 the next above.
    ///
    /// On `ones` of `bool`, it makes a causal mask.
    #[must_use]
    #[track_caller]
    pub fn tril(&self, diagonal: i64) -> Self
    where
        S: Transpose,
    {
        Self::wrap(self.inner.tril(diagonal))
    }

    /// Zeroes what lies below a diagonal of the last two axes. 0 is the main one, and 1 the next above.
    #[must_use]
    #[track_caller]
    pub fn triu(&self, diagonal: i64) -> Self
    where
        S: Transpose,
    {
        Self::wrap(self.inner.triu(diagonal))
    }
}

impl<S: Shape> Tensor<S, bool> {
    /// Where both masks are true.
    #[track_caller]
    pub fn and<R: Shape>(&self, other: &Tensor<R, bool>) -> Tensor<Broadcasted<S, R>, bool>
    where
        S: Broadcast<R>,
    {
        check_broadcast::<S, R>("and", self.raw_dims(), other.raw_dims());
        Tensor::wrap(self.inner.and(&other.inner))
    }

    /// Where either mask is true.
    #[track_caller]
    pub fn or<R: Shape>(&self, other: &Tensor<R, bool>) -> Tensor<Broadcasted<S, R>, bool>
    where
        S: Broadcast<R>,
    {
        check_broadcast::<S, R>("or", self.raw_dims(), other.raw_dims());
        Tensor::wrap(self.inner.or(&other.inner))
    }

    /// Where this mask is false.
    #[must_use]
    #[track_caller]
    pub fn not(&self) -> Self {
        Self::wrap(self.inner.not())
    }

    /// Whether any element is true. This waits for the device.
    #[track_caller]
    pub fn any(&self) -> bool {
        self.to_vec().contains(&true)
    }

    /// Whether every element is true. This waits for the device.
    #[track_caller]
    pub fn all(&self) -> bool {
        !self.to_vec().contains(&false)
    }

    /// Takes `yes` where this mask is true, and elsewhere `no`, which is a tensor or a number.
    #[track_caller]
    pub fn where_<R: Shape, E: Element, O: Operand<E>>(
        &self,
        yes: &Tensor<R, E>,
        no: O,
    ) -> Tensor<Joint<Broadcasted<S, R>, O, E>, E>
    where
        S: Broadcast<R>,
        Broadcasted<S, R>: Broadcast<O::Shape>,
    {
        check_broadcast::<S, R>("where", self.raw_dims(), yes.raw_dims());
        let no = no.operand();
        let no_dims = no.tensor.map_or(&[][..], DynTensor::raw_dims);
        check_broadcast::<S, O::Shape>("where", self.raw_dims(), no_dims);
        check_broadcast::<R, O::Shape>("where", yes.raw_dims(), no_dims);
        Tensor::wrap(self.inner.where_(&yes.inner, no))
    }
}
