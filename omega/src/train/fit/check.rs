//! Whether a step may be taken and, if not, why.

use omega_kernels::ops::gradients::{StepCheck, check_step, is_safe_norm};

use super::gradients::StepLoss;
use super::step::Step;
use super::{Fit, Mean};
use crate::error::catching;
use crate::module::{BufferSnapshot, is_finite};
use crate::tensor::Download;
use crate::train::blame::not_finite_row;
use crate::train::pool::read;
use crate::{DType, DynTensor, Error, Gradients, Result, Tensor};

/// The check of a step, queued on the device of its gradients.
pub(super) struct Check {
    /// One `bool`: whether the loss, the norm or a buffer rules the update out.
    pub skip: DynTensor,
    pub norm: Tensor<()>,
    loss: StepLoss,
    /// The loss's tensors, the norm and `skip`.
    download: Download,
}

pub(super) struct Outcome {
    pub loss: Mean,
    pub norm: f64,
    pub skips: bool,
}

impl Check {
    pub fn start(step: &Step, loss: StepLoss, norm: Tensor<()>, limit: f64) -> Result<Self> {
        let mut tensors = if let StepLoss::Queued(loss) = &loss { loss.tensors() } else { Vec::new() };
        // The product with 0 is finite wherever the tensor is, whatever its range.
        let as_f32 = |tensor: &DynTensor| match tensor.dtype() {
            DType::F32 => tensor.to(norm.device()).array,
            _ => (tensor * 0.0).cast(DType::F32).to(norm.device()).array,
        };
        let buffers = step.buffers.changes().map(|(now, before)| (now, Some(before)));
        let floats = tensors.iter().map(|tensor| (tensor.clone(), None)).chain(buffers);
        let floats = floats.filter(|(now, _)| now.dtype().is_float());
        let watched = floats.map(|(now, before)| (as_f32(&now), before.map(as_f32))).collect();
        let skip = check_step(StepCheck { norm: &norm.as_dyn().array, limit, rate: step.lr, watched })?;
        let skip = DynTensor::from_array(skip);
        tensors.extend([norm.as_dyn().clone(), skip.clone()]);
        Ok(Self { download: Download::start(&tensors)?, skip, norm, loss })
    }

    /// Whether `skip` knows of every fault. It does not of a loss that was pooled on the host.
    pub fn sees_all(&self) -> bool {
        !matches!(self.loss, StepLoss::Pooled(loss) if !loss.sum.is_finite())
    }

    pub fn wait(self) -> Result<Outcome> {
        let mut copies = self.download.wait()?.into_iter();
        let loss = match self.loss {
            StepLoss::Pooled(loss) => loss,
            StepLoss::Queued(loss) => {
                let part = loss.read_from(&mut copies);
                Mean::of(part.value, part.weight())
            }
        };
        let [norm, skip] = copies.as_slice() else { unreachable!("they come last") };
        Ok(Outcome { loss, norm: read(norm), skips: skip.item() })
    }
}

impl Fit<'_, '_> {
    /// The step with the loss of all replicas, or else what is wrong with it. Without `grads`, those are made again if
    /// they are to blame.
    pub(super) fn judge(
        &mut self,
        step: Step,
        outcome: Result<Outcome>,
        grads: Option<&Gradients>,
    ) -> Result<(Step, Outcome)> {
        let in_step = Step::in_context(step.number);
        let Outcome { loss, norm, skips } =
            outcome.map_err(|error| in_step(self.blame(error, &step.batches[0])))?;
        // Every replica has the same gradients, but buffers of its own.
        let bad_buffer = catching(|| skips.then(|| step.buffers.newly_not_finite())?).map_err(in_step)?;
        let mut shared = [loss.sum, loss.weight, f64::from(bad_buffer.is_some())];
        self.settings.replica().sum(&mut shared)?;
        let (loss, lr) = (Mean { sum: shared[0], weight: shared[1] }, step.lr);
        let problem = if !loss.sum.is_finite() {
            format!("the loss is {}", loss.sum)
        } else if shared[2] > 0.0 {
            let buffer = bad_buffer
                .map_or("a buffer of another replica".into(), |name| format!("the buffer `{name}`"));
            buffer + " would no longer be finite"
        } else if !lr.is_finite() {
            format!("the schedule's rate is {lr}")
        } else if !is_safe_norm(norm, self.norm_limit(), lr) {
            let described = match grads {
                Some(grads) => Some(self.describe_bad_gradient(grads, lr)),
                None => {
                    drop(step.buffers);
                    let _buffers = BufferSnapshot::of(self.learner.model());
                    // An objective with a state of its own may give other gradients this time.
                    let again = self.measure_gradients(&step.batches).ok();
                    let again =
                        again.filter(|(.., norm)| !is_safe_norm(norm.item().into(), self.norm_limit(), lr));
                    again.map(|(_, grads, _)| self.describe_bad_gradient(&grads, lr))
                }
            };
            described.unwrap_or(format!("the gradients' norm is {norm:e}"))
        } else if skips {
            // The GPU has told another thread what was wrong, or a count is not finite.
            "the GPU has met a bad index, label or count".into()
        } else {
            return Ok((step, Outcome { loss, norm, skips }));
        };
        let row = step.batches.iter().find_map(|batch| not_finite_row(&self.train, batch.place));
        Err(Error::not_finite(step.number, problem + &row.unwrap_or_default()))
    }

    /// Says which gradient no step can be taken with.
    fn describe_bad_gradient(&self, grads: &Gradients, lr: f64) -> String {
        let params = self.learner.model().named_params();
        let grads = || params.iter().filter_map(|(name, param)| Some((name, grads.get(param)?)));
        if let Some((name, _)) = grads().find(|(_, grad)| !is_finite(grad)) {
            return format!("the gradient of `{name}` is not finite");
        }
        let sizes = grads()
            .filter(|(_, grad)| !grad.is_empty())
            .map(|(name, grad)| (name, read(&grad.abs().max_all())));
        let (name, size) = sizes.max_by(|a, b| a.1.total_cmp(&b.1)).expect("their norm is not 0");
        format!("the gradient of `{name}` reaches {size:.1e}, and a step at the rate {lr:e} would overflow")
    }
}
