//! Undoing what a failed pass did to a model's buffers.

use super::{DynBuffer, DynModule, State};
use crate::{DType, DynTensor};

/// Whether `tensor` holds no NaN and no infinity. This waits for the device.
pub(crate) fn is_finite(tensor: &DynTensor) -> bool {
    // Blocks with a scale that is not finite are never made.
    let is_sure = !tensor.dtype().is_float() || tensor.dtype() == DType::Quantized;
    is_sure || !(tensor.detach() * 0.0).sum_all().is_nan().item::<bool>()
}

/// A model's buffers as they were. Unless it is [kept](Self::keep), dropping it puts them back.
///
/// Take one before a step's forward pass, so that a step that fails leaves no trace in batch norm's statistics. Values
/// are copied only when they are written to.
#[derive(Debug)]
#[must_use]
pub struct BufferSnapshot(Vec<Saved>);

#[derive(Debug)]
struct Saved {
    name: String,
    buffer: DynBuffer,
    value: DynTensor,
    version: u64,
}

impl BufferSnapshot {
    /// The buffers of `model`, as they are now.
    pub fn of(model: &dyn DynModule) -> Self {
        let mut all = Vec::new();
        model.visit_all(&mut |path, state| {
            if let State::Buffer(buffer) = state {
                let (value, version) = (state.value(), buffer.version());
                all.push(Saved { name: path.to_string(), buffer: buffer.share(), value, version });
            }
        });
        Self(all)
    }

    fn changed(&self) -> impl Iterator<Item = &Saved> {
        self.0.iter().filter(|saved| saved.buffer.version() != saved.version)
    }

    /// The value of each buffer that has been written to, and its value from before.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (DynTensor, &DynTensor)> {
        self.changed().map(|saved| (saved.buffer.value(), &saved.value))
    }

    /// The name of a buffer that was finite, and is no longer. This waits for the device.
    pub fn newly_not_finite(&self) -> Option<&str> {
        // One wait for the device serves them all.
        let floats =
            self.changed().map(|saved| saved.buffer.value()).filter(|value| value.dtype().is_float());
        let flat: Vec<_> = floats.map(|value| value.reshape(&[value.len()])).collect();
        let is_alike =
            |value: &DynTensor| (value.dtype(), value.device()) == (flat[0].dtype(), flat[0].device());
        if flat.is_empty()
            || flat.iter().all(is_alike) && is_finite(&DynTensor::concat(&Vec::from_iter(&flat), 0))
        {
            return None;
        }
        let has_overflowed = |saved: &&Saved| !is_finite(&saved.buffer.value()) && is_finite(&saved.value);
        self.changed().find(has_overflowed).map(|saved| &*saved.name)
    }

    /// Keeps the changes.
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for BufferSnapshot {
    fn drop(&mut self) {
        self.changed().for_each(|saved| *saved.buffer.write() = saved.value.clone());
    }
}
