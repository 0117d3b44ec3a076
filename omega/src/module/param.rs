//! The tensors that are trained.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::slot::{Slot, Writing, bare};
use super::{Copies, Ctx, Init, Initializer, LowRank, Module, Path, State, StorageForm, Visitor};
use crate::shape::Shape;
use crate::tape::{Cut, GradientOf, Leaf};
use crate::{DType, Device, DynTensor, Gradients, Result, Tensor};

/// A trainable tensor of shape `S`. As a field it starts at zero, unless [`ParamOptions`] say otherwise.
///
/// `clone` copies the values; [`Param::share`] makes a second handle to the same ones.
pub struct Param<S>(DynParam, PhantomData<fn() -> S>);

/// A handle to a parameter of any shape.
pub struct DynParam(pub(super) Arc<Slot>);

impl DynParam {
    /// The value for use in a pass: gradients flow back to this parameter if `cx` records them.
    ///
    /// It is `f32`, and includes the change that a LoRA adapter makes. So it is a copy unless the weight is plain
    /// `f32`, which [`linear`](Self::linear) and [`embedding`](Self::embedding) avoid.
    pub fn get(&self, cx: &Ctx) -> DynTensor {
        self.dense(None, cx)
    }

    /// The stored tensor in a pass, without any adapter. Its gradient is `f32` in every form.
    pub(super) fn stored_in(&self, cx: &Ctx) -> DynTensor {
        let value = cx.stamp(self.0.watched());
        if !cx.tracks_params() || self.is_frozen() {
            return value;
        }
        Cut::lift();
        value.tracked_as(&self.0.leaf)
    }

    /// The value as `f32`, through which no gradient flows.
    pub fn value(&self) -> DynTensor {
        self.0.watched().widened()
    }

    /// The form in which the values are held.
    pub fn storage_form(&self) -> StorageForm {
        self.0.storage().form()
    }

    /// The size of each axis.
    pub fn dims(&self) -> Vec<usize> {
        self.0.storage().tensor().dims().to_vec()
    }

    /// Where the value lives.
    pub fn device(&self) -> Device {
        self.0.storage().tensor().device()
    }

    /// Overwrites the numbers, which stay on this parameter's device and become `f32`. Panics if the sizes differ.
    #[track_caller]
    pub fn set(&self, value: &DynTensor) -> Result<()> {
        self.0.set(value)
    }

    /// Locks the value for a change in place, which must keep its sizes and memory order. It is `f32` from now on.
    pub(crate) fn write(&self) -> omega_kernels::Result<Writing<'_>> {
        let mut value = self.0.write();
        if value.dtype().is_compact() {
            *value = DynTensor::from_array(value.array.cast(DType::F32)?);
        }
        Ok(value)
    }

    /// A number that each write raises.
    pub fn version(&self) -> u64 {
        self.0.version()
    }

    /// A second handle to the same parameter.
    pub fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Whether the two are handles to one parameter.
    pub fn is_tied_to(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether the parameter gets no gradients.
    pub fn is_frozen(&self) -> bool {
        self.0.is_frozen.load(Relaxed)
    }

    /// Stops the parameter from getting gradients, or lets it get them again.
    pub fn set_frozen(&self, frozen: bool) {
        State::Param(self).set_frozen(frozen);
    }

    /// What the tape knows this parameter by.
    pub(crate) fn leaf(&self) -> &Leaf {
        &self.0.leaf
    }
}

impl<S: Shape> Param<S> {
    /// A new parameter whose named axes have sizes that its layer works out.
    #[track_caller]
    pub(crate) fn with_dims(init: &mut Init, dims: &[usize], options: ParamOptions) -> Self {
        let value = init.draw_sized(dims, &options);
        Self(DynParam(Slot::param(value, options)), PhantomData)
    }

    /// The value for use in a pass: gradients flow back to this parameter if `cx` records them.
    pub fn get(&self, cx: &Ctx) -> Tensor<S> {
        Tensor::wrap(self.0.get(cx))
    }

    /// The value as `f32`, through which no gradient flows.
    pub fn value(&self) -> Tensor<S> {
        Tensor::wrap(self.0.value())
    }

    /// The form in which the values are held.
    pub fn storage_form(&self) -> StorageForm {
        self.0.storage_form()
    }

    /// Overwrites the numbers, which stay on this parameter's device and become `f32`. Panics if a named size differs.
    #[track_caller]
    pub fn set(&self, value: &Tensor<S>) -> Result<()> {
        self.0.set(value.as_dyn())
    }

    /// A second handle to the same parameter: `head.weight = embed.weight.share()` ties the two.
    pub fn share(&self) -> Self {
        Self(self.0.share(), PhantomData)
    }

    /// Whether the parameter gets no gradients. See [`Module::freeze`].
    pub fn is_frozen(&self) -> bool {
        self.0.is_frozen()
    }

    /// The parameter without its shape.
    pub fn as_dyn(&self) -> &DynParam {
        &self.0
    }
}

impl<S: Shape> From<Tensor<S>> for Param<S> {
    fn from(value: Tensor<S>) -> Self {
        Self(DynParam(Slot::param(bare(value.as_dyn()), ParamOptions::default())), PhantomData)
    }
}

impl<S: Shape> Clone for Param<S> {
    fn clone(&self) -> Self {
        self.duplicate(&mut Copies::default())
    }
}

impl fmt::Debug for DynParam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Param{:?}", self.dims())
    }
}

impl<S> fmt::Debug for Param<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Shape> Module for Param<S> {
    type Options = ParamOptions;

    fn options() -> ParamOptions {
        ParamOptions::default()
    }

    #[track_caller]
    fn init_with(init: &mut Init, options: ParamOptions) -> Self {
        let dims = init.dims::<S>();
        Self::with_dims(init, &dims, options)
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        visitor(path, State::Param(&self.0));
        if let Some(adapter) = self.0.adapter() {
            for (name, factor) in adapter.parts.iter().flat_map(LowRank::factors) {
                // The second handle makes a walk check for ties, as it must if the weight is tied.
                visitor(&path.field(&name), State::Param(&factor.share()));
            }
        }
    }

    fn is_pure(&self) -> bool {
        true
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self(DynParam(copies.of(&self.0.0)), PhantomData)
    }
}

impl GradientOf for DynParam {
    type Gradient = DynTensor;

    fn gradient_in(&self, gradients: &Gradients) -> Option<DynTensor> {
        gradients.by_leaf(self.leaf().id()).cloned()
    }
}

impl<S: Shape> GradientOf for Param<S> {
    type Gradient = Tensor<S>;

    fn gradient_in(&self, gradients: &Gradients) -> Option<Tensor<S>> {
        self.0.gradient_in(gradients).map(Tensor::wrap)
    }
}

/// The options of a [`Param`] or a [`Buffer`](super::Buffer), as in `#[init(normal = 0.02)]`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParamOptions {
    pub(super) initializer: Initializer,
    pub(super) fan_in: Option<fn(&Init) -> usize>,
    pub(super) is_channels_last: bool,
    pub(super) is_frozen: bool,
}

impl ParamOptions {
    /// Starts as `initializer` says.
    pub fn init(self, initializer: Initializer) -> Self {
        Self { initializer, ..self }
    }

    /// Starts with this number everywhere.
    pub fn constant(self, value: f32) -> Self {
        self.init(Initializer::Constant(value))
    }

    /// Starts normally distributed, with mean 0 and this standard deviation.
    pub fn normal(self, deviation: f32) -> Self {
        self.init(Initializer::Normal(deviation))
    }

    /// Starts uniformly distributed between `-bound` and `bound`.
    pub fn uniform(self, bound: f32) -> Self {
        self.init(Initializer::Uniform(bound))
    }

    /// Takes the fan-in from elsewhere, as a bias does from its weight: `fan_in = Init::count::<shape![D]>`.
    pub fn fan_in(self, count: fn(&Init) -> usize) -> Self {
        Self { fan_in: Some(count), ..self }
    }

    /// Keeps the second axis last in memory, as convolutions want their weights.
    pub fn channels_last(self, is_channels_last: bool) -> Self {
        Self { is_channels_last, ..self }
    }

    /// Starts [frozen](Module::freeze).
    pub fn frozen(self, is_frozen: bool) -> Self {
        Self { is_frozen, ..self }
    }
}
