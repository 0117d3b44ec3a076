//! When the trainer replays its passes as a graph without being asked to.
//!
//! A replay does not call the objective. So no code of the user's may be a part of that, since it could read a counter,
//! a clock or anything else on the host.

use super::learner::Learner;
use crate::tape::watch::Needs;
use crate::{Device, DynTensor};

/// Recording takes as long as several steps.
const FEWEST_STEPS: u64 = 16;
/// A pass with more activations and gradients keeps a GPU busy for longer than its launches take.
const MOST_BYTES: usize = 256 << 20;
/// A graph keeps a few times those bytes, which must leave the rest of the run its memory.
const SHARE_OF_FREE_MEMORY: usize = 16;

/// Whether a function with this type name is one of omega's losses, none of which has a state.
pub(super) fn is_ready_made(loss: &str) -> bool {
    loss.starts_with("omega::loss::")
}

/// Which passes of one `fit` are replayed.
pub(super) enum Replays {
    None,
    /// The next pass runs plainly, to show its size.
    Undecided,
    /// Only those with the sizes of the first batch, or batches of many sizes would be recorded over and over.
    Sized(Vec<Vec<usize>>),
}

impl Replays {
    pub fn new(learner: &dyn Learner, steps_left: u64) -> Self {
        // A profile would miss the ops of a replay.
        let is_watched = (Needs::OPS | Needs::SPANS).are_felt();
        let may_pay = !learner.model().device().is_cpu() && steps_left >= FEWEST_STEPS;
        if learner.is_pure() && may_pay && !is_watched { Self::Undecided } else { Self::None }
    }

    pub fn covers(&self, batch: &[DynTensor]) -> bool {
        matches!(self, Self::Sized(sizes) if batch.iter().map(DynTensor::dims).eq(sizes))
    }

    /// The choice after a pass whose activations and gradients took this many bytes.
    pub fn after(batch: &[DynTensor], bytes: usize, device: Device) -> Self {
        let free = device.memory().ok().flatten().map_or(0, |memory| memory.free + memory.cached);
        if bytes > MOST_BYTES.min(free / SHARE_OF_FREE_MEMORY) {
            return Self::None;
        }
        Self::Sized(batch.iter().map(|tensor| tensor.dims().to_vec()).collect())
    }
}
