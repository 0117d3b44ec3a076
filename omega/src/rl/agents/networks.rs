//! A user's networks, without their types.

use std::marker::PhantomData;
use std::sync::Arc;

use omega::io::Transfer;
use omega::module::{BufferSnapshot, Copies, DynModule, NoOptions, Path, Visitor};
use omega::optim::{Optimizer, clip_grad_norm};
use omega::shape::Size;
use omega::train::{Checkpoint, check_params};
use omega::{Ctx, Device, Dyn, DynTensor, Error, Init, Layer, Module, Param, Result, Shape, Tensor};

use super::learner::{NamedTensors, Row, check_finite};
use super::transitions::joined;
use crate::rl::spaces::batch_dims;

/// The most observations in one pass that only predicts, so that a long rollout needs little memory.
const PREDICTED_ROWS: usize = 256;

trait AnyNetwork: Send + Sync {
    fn forward(&self, x: DynTensor, cx: &Ctx) -> Result<DynTensor>;
    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>);
    fn duplicate(&self, copies: &mut Copies) -> Box<dyn AnyNetwork>;
}

struct Typed<N, S>(Arc<N>, PhantomData<S>);

impl<N: Layer<Tensor<S>, Out: Into<DynTensor>> + 'static, S: Shape> AnyNetwork for Typed<N, S> {
    fn forward(&self, x: DynTensor, cx: &Ctx) -> Result<DynTensor> {
        Ok(self.0.forward(x.into_typed()?, cx).into())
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
        let device = <dyn DynModule>::device(&*network);
        Self { name, layers: Box::new(Typed(network, PhantomData)), sizes: S::SIZES, device }
    }

    pub fn forward<'a>(
        &self,
        observations: impl IntoIterator<Item = &'a Row>,
        cx: &Ctx,
    ) -> Result<DynTensor> {
        let (numbers, [rows, width]) = joined(&mut observations.into_iter())?;
        let x = DynTensor::from_slice(&numbers, &batch_dims(self.sizes, rows, width)?, self.device)?;
        self.layers.forward(x, cx)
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

/// The state before an update's forward pass. Dropping it puts the buffers back.
pub struct PendingUpdate {
    before: Snapshot,
    buffers: BufferSnapshot,
}

impl Networks {
    pub fn new(main: Network, critic: Option<Network>, log_std: Option<Param<(Dyn,)>>) -> Self {
        Self { main, critic, log_std, before_update: None }
    }

    /// Call it before the forward pass of an [`update`](Self::update).
    pub fn begin_update(&self) -> PendingUpdate {
        let mut values = Vec::new();
        self.visit(&Path::ROOT, &mut |_, state| values.push(state.value()));
        PendingUpdate { before: Snapshot(values), buffers: BufferSnapshot::of(self) }
    }

    /// One step of `optimizer` on `loss`, with the gradients clipped to `clip_norm`. A step that meets a NaN or an
    /// infinity changes nothing.
    pub fn update(
        &mut self,
        optimizer: &mut dyn Optimizer,
        PendingUpdate { before, buffers }: PendingUpdate,
        loss: &DynTensor,
        clip_norm: f64,
    ) -> Result<()> {
        let mut grads = loss.backward();
        let norm = clip_grad_norm(self, &mut grads, clip_norm).item();
        check_finite(&[loss.item()], || "the loss is".into())?;
        check_finite(&[norm], || "the gradients' norm is".into())?;
        // Optimizers keep squares of gradients, and one that overflows would stop a weight for good.
        check_finite(&[norm.min(clip_norm as f32).powi(2)], || {
            "the square of the gradients' norm is".into()
        })?;
        if let Some(name) = buffers.newly_not_finite() {
            return Err(Error::not_finite(0, format!("the buffer `{name}` would no longer be finite")));
        }
        optimizer.step(self, &grads);
        buffers.keep();
        self.before_update = Some(before);
        Ok(())
    }

    pub fn roll_back(&self, snapshot: &Snapshot) {
        let mut values = snapshot.0.iter();
        self.visit(&Path::ROOT, &mut |_, state| {
            let value = values.next().expect("the networks have not changed their form");
            state.set(value).expect("a value fits where it came from");
        });
    }

    /// Refuses networks that hold a NaN or an infinity, or give one for `observations`.
    pub fn check(&self, observations: &[Row], step: u64) -> Result<()> {
        check_params(self, step)?;
        [&self.main]
            .into_iter()
            .chain(&self.critic)
            .try_for_each(|network| network.predict(observations).map(drop))
    }

    pub fn weights(&self) -> NamedTensors {
        let params = self.named_params().into_iter().map(|(name, param)| (name, param.value()));
        params.chain(self.named_buffers().into_iter().map(|(name, buffer)| (name, buffer.value()))).collect()
    }

    pub fn set_weights(&mut self, path: &std::path::Path, weights: NamedTensors) -> Result<()> {
        match Transfer::from_tensors(weights).apply(self) {
            Err(Error::Invalid(problem)) => Err(Error::Format { path: path.into(), problem }),
            outcome => outcome.map(drop),
        }
    }

    pub fn save(&self, optimizer: &dyn Optimizer, checkpoint: &mut Checkpoint) {
        checkpoint.put_model("model", self).put_optimizer("optimizer", optimizer);
    }

    pub fn restore(&mut self, optimizer: &mut dyn Optimizer, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.restore_model("model", self)?;
        checkpoint.restore_optimizer("optimizer", optimizer, self)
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
