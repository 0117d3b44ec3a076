//! A user's networks and optimizer, without their types.

use std::marker::PhantomData;
use std::sync::Arc;

use super::learner::{Row, Tensors, check_finite};
use super::transitions::joined;
use crate::io::weights;
use crate::module::{Copies, NoOptions, Path, State, Visitor};
use crate::optim::{Optimizer, clip_grad_norm};
use crate::rl::spaces::batch_dims;
use crate::shape::Size;
use crate::train::Checkpoint;
use crate::{
    Ctx, DType, Device, Dyn, DynTensor, Gradients, Init, Layer, Module, Param, Result, Shape, Tensor,
};

/// The most observations in one pass that only predicts, so that a long rollout needs little memory.
const PREDICTED_ROWS: usize = 256;

trait AnyNetwork: Send + Sync {
    fn forward(&self, x: DynTensor, cx: &Ctx) -> DynTensor;
    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>);
    fn duplicate(&self, copies: &mut Copies) -> Box<dyn AnyNetwork>;
}

struct Typed<N, S>(Arc<N>, PhantomData<S>);

impl<N: Layer<Tensor<S>, Out: Into<DynTensor>> + 'static, S: Shape> AnyNetwork for Typed<N, S> {
    fn forward(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.0.forward(Tensor::wrap(x), cx).into()
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        self.0.visit(path, visitor);
    }

    fn duplicate(&self, copies: &mut Copies) -> Box<dyn AnyNetwork> {
        Box::new(Self(Arc::new(self.0.duplicate(copies)), PhantomData))
    }
}

/// A network from observations to a row of numbers for each.
pub struct Network {
    /// What files and errors call it.
    name: &'static str,
    layers: Box<dyn AnyNetwork>,
    sizes: &'static [Size],
    pub device: Device,
}

impl Network {
    pub fn new<S: Shape>(
        name: &'static str,
        network: Arc<impl Layer<Tensor<S>, Out: Into<DynTensor>> + 'static>,
    ) -> Self {
        Self::of(name, Box::new(Typed(network, PhantomData)), S::SIZES)
    }

    fn of(name: &'static str, layers: Box<dyn AnyNetwork>, sizes: &'static [Size]) -> Self {
        let mut device = None;
        layers.visit(&Path::ROOT, &mut |_, state| device = device.or(Some(state.value().device())));
        Self { name, layers, sizes, device: device.unwrap_or(Device::CPU) }
    }

    pub fn forward<'a>(
        &self,
        observations: impl IntoIterator<Item = &'a Row>,
        cx: &Ctx,
    ) -> Result<DynTensor> {
        let (numbers, [rows, width]) = joined(&mut observations.into_iter())?;
        let x = DynTensor::from_slice(&numbers, &batch_dims(self.sizes, rows, width)?, self.device)?;
        Ok(self.layers.forward(x, cx))
    }

    /// The outputs in evaluation mode, one row after another.
    pub fn predict<'a>(&self, observations: impl IntoIterator<Item = &'a Row>) -> Result<Vec<f32>> {
        let (mut observations, mut outputs) = (observations.into_iter().peekable(), Vec::new());
        while observations.peek().is_some() {
            let output = self.forward(observations.by_ref().take(PREDICTED_ROWS), &Ctx::eval().no_grad())?;
            outputs.extend(output.to_vec::<f32>());
        }
        check_finite(&outputs, || format!("the {} gives", self.name)).map(|()| outputs)
    }

    /// One number for each observation, beside the network.
    pub fn column(&self, numbers: impl IntoIterator<Item = f64>) -> Result<DynTensor> {
        let numbers: Vec<f32> = numbers.into_iter().map(|number| number as f32).collect();
        DynTensor::from_slice(&numbers, &[numbers.len()], self.device)
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self { layers: self.layers.duplicate(copies), ..*self }
    }
}

/// All that one agent trains, as one model. Its networks may share parameters.
pub struct Networks {
    /// The one that chooses.
    pub main: Network,
    pub critic: Option<Network>,
    /// The logarithm of the deviation of each value of a continuous action.
    pub log_std: Option<Param<(Dyn,)>>,
    /// The state before this run's latest update. Its loss and gradients were finite.
    pub before_update: Option<Snapshot>,
}

/// Every parameter and buffer, in the order of a visit. It shares their storage until they are written.
pub struct Snapshot(Vec<DynTensor>);

impl Networks {
    pub fn new(main: Network, critic: Option<Network>, log_std: Option<Param<(Dyn,)>>) -> Self {
        Self { main, critic, log_std, before_update: None }
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut values = Vec::new();
        self.visit(&Path::ROOT, &mut |_, state| values.push(state.value()));
        Snapshot(values)
    }

    pub fn roll_back(&self, snapshot: &Snapshot) {
        let mut values = snapshot.0.iter();
        self.visit(&Path::ROOT, &mut |_, state| {
            let value = values.next().expect("the networks have not changed their form");
            state.set(value).expect("a value fits where it came from");
        });
    }

    /// Refuses a NaN or an infinity in a buffer and, if asked, in a parameter.
    fn check_state(&self, with_params: bool) -> Result<()> {
        let mut outcome = Ok(());
        self.visit(&Path::ROOT, &mut |path, state| {
            if outcome.is_ok() && (with_params || matches!(state, State::Buffer(_))) {
                let values = state.value().cast(DType::F32).to_vec();
                outcome = check_finite(&values, || format!("`{path}` holds"));
            }
        });
        outcome
    }

    /// Refuses networks that hold a NaN or an infinity, or give one for `observations`.
    pub fn check(&self, observations: &[Row]) -> Result<()> {
        self.check_state(true)?;
        [&self.main]
            .into_iter()
            .chain(&self.critic)
            .try_for_each(|network| network.predict(observations).map(drop))
    }

    pub fn weights(&self) -> Tensors {
        weights::state_of(&|visitor| self.visit(&Path::ROOT, visitor))
    }

    pub fn set_weights(&mut self, path: &std::path::Path, weights: Tensors) -> Result<()> {
        weights::restore(path, weights, &|visitor| self.visit(&Path::ROOT, visitor))
    }
}

#[diagnostic::do_not_recommend]
impl Module for Networks {
    type Options = NoOptions;

    fn options() -> NoOptions {
        NoOptions
    }

    fn init_with(_: &mut Init, _: NoOptions) -> Self {
        unreachable!("an agent's networks are built by its user")
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        for network in [&self.main].into_iter().chain(&self.critic) {
            network.layers.visit(&path.field(network.name), visitor);
        }
        self.log_std.visit(&path.field("log_std"), visitor);
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        let main = self.main.duplicate(copies);
        Self::new(
            main,
            self.critic.as_ref().map(|critic| critic.duplicate(copies)),
            self.log_std.duplicate(copies),
        )
    }
}

/// Any optimizer, for [`Networks`].
pub trait Descent: Send + Sync {
    fn apply(&mut self, networks: &mut Networks, grads: &Gradients);
    fn set_rate(&mut self, lr: f64);
    /// Adds the networks and the optimizer's memory of them.
    fn put(&self, networks: &Networks, checkpoint: &mut Checkpoint);
    fn restore(&mut self, networks: &mut Networks, checkpoint: &Checkpoint) -> Result<()>;
}

impl dyn Descent {
    /// One step against the gradient of `loss`, whose norm is first cut to `clip_norm`. A step that meets a NaN
    /// or an infinity is not taken, and the networks go back to `before`, their state ahead of the forward pass.
    pub fn descend(
        &mut self,
        networks: &mut Networks,
        before: Snapshot,
        loss: &DynTensor,
        clip_norm: f64,
    ) -> Result<()> {
        let mut grads = loss.backward();
        let norm = clip_grad_norm(networks, &mut grads, clip_norm);
        check_finite(&[loss.item()], || "the loss is".into())
            .and_then(|()| check_finite(&[norm.item()], || "the gradients' norm is".into()))
            .and_then(|()| networks.check_state(false))
            .inspect_err(|_| networks.roll_back(&before))?;
        self.apply(networks, &grads);
        networks.before_update = Some(before);
        Ok(())
    }
}

impl<O: Optimizer + Send + Sync> Descent for O {
    fn apply(&mut self, networks: &mut Networks, grads: &Gradients) {
        self.step(networks, grads);
    }

    fn set_rate(&mut self, lr: f64) {
        self.set_lr(lr);
    }

    fn put(&self, networks: &Networks, checkpoint: &mut Checkpoint) {
        checkpoint.put_model("model", networks).put_optimizer("optimizer", self);
    }

    fn restore(&mut self, networks: &mut Networks, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.restore_optimizer("optimizer", self, networks)?;
        checkpoint.restore_model("model", networks)
    }
}
