//! The bf16 copy of an array of `f32`. With it, a weight is rounded once for both passes, and after the first step
//! not at all: the optimizer writes the copy as it updates the weight.

use super::{Gpu, Ptr, lock};
use crate::array::{Layout, Storage};
use crate::{Array, DType, Result};
use std::sync::Mutex;

/// What an array's storage holds beside its values.
#[derive(Default)]
pub(crate) struct Bf16Copy(Mutex<Option<Box<Kept>>>);

struct Kept {
    /// Packed, in the order of the values in memory.
    values: Array,
    /// Where they start in the storage.
    offset: usize,
    /// A recorded cast runs at each replay and never outside one, so a copy serves only where it was made.
    recording: u64,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Unread,
    Read,
    /// The values are about to change. A copy that was in use stays, for the writer to refresh.
    Stale,
}

impl Bf16Copy {
    /// `array`, whose storage holds this, as bf16.
    pub fn view_of(&self, array: &Array, gpu: &Gpu) -> Result<Array> {
        let (mut kept, Layout { offset, .. }, span) = (lock(&self.0), &array.layout, array.layout.span());
        let covers = |kept: &Kept| {
            (kept.state != State::Stale && kept.recording == gpu.recording_id())
                && (kept.offset <= *offset && offset + span <= kept.offset + kept.values.len())
        };
        if let Some(kept) = kept.as_mut().filter(|kept| covers(kept)) {
            kept.state = State::Read;
            return Ok(kept.values.view(Layout { offset: offset - kept.offset, ..array.layout.clone() }));
        }
        let values = array.cast(DType::Bf16)?;
        if array.layout.is_packed_in(array.memory_order().into_iter()) {
            let (values, recording) = (values.clone(), gpu.recording_id());
            *kept = Some(Box::new(Kept { values, offset: *offset, recording, state: State::Read }));
        }
        Ok(values)
    }

    /// Notes that the values are about to be written.
    pub fn outdate(&self) {
        let mut kept = lock(&self.0);
        match kept.as_mut() {
            Some(kept) if kept.state == State::Read => kept.state = State::Stale,
            _ => *kept = None,
        }
    }
}

impl Array {
    fn bf16_copy(&self) -> (&'static Gpu, &Bf16Copy) {
        let Storage::Cuda(buffer, copy) = &*self.storage else { panic!("not a GPU array") };
        (buffer.gpu(), copy)
    }

    /// Where the kernel that writes all of this packed array must write it as bf16 too. Null if no copy is in use.
    pub(super) fn refreshed_copy(&self) -> Ptr {
        let (gpu, copy) = self.bf16_copy();
        let mut kept = lock(&copy.0);
        kept.take_if(|kept| {
            (kept.offset, kept.values.len(), kept.recording)
                != (self.layout.offset, self.len(), gpu.recording_id())
        });
        kept.as_mut().map_or(Ptr::NULL, |kept| {
            kept.state = State::Unread;
            kept.values.ptr()
        })
    }

    /// Gives this fresh, packed array a copy, which the kernel that fills it must fill too.
    pub(super) fn fresh_copy(&self) -> Result<Array> {
        let ((gpu, copy), values) = (self.bf16_copy(), self.allocate_beside(&[self.len()], DType::Bf16)?);
        let (offset, recording) = (self.layout.offset, gpu.recording_id());
        *lock(&copy.0) =
            Some(Box::new(Kept { values: values.clone(), offset, recording, state: State::Unread }));
        Ok(values)
    }
}
