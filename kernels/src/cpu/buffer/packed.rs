//! Packed weights: copies in the order that a kernel reads, cached with the storage until that is written.
//!
//! Storage never changes while it is shared, and its only holder clears the cache before it writes. So a packed
//! copy cannot be stale, and a weight needs no version.

use super::Buffer;
use crate::array::Layout;
use crate::{Array, Result};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

/// How many pairs of a view and a packing one storage caches.
const MOST_ENTRIES: usize = 4;

/// `OMEGA_PACK_WEIGHTS=0` saves the memory instead.
static IS_ON: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("OMEGA_PACK_WEIGHTS").is_none_or(|value| value != "0"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    /// Winograd's transformed kernels.
    Planes,
    /// The taps of 3 x 3 kernels, in blocks of this many output channels.
    Taps(usize),
}

#[derive(Default)]
pub(super) struct PackedWeights(Mutex<Vec<Entry>>);

struct Entry {
    view: Layout,
    packing: Packing,
    slot: Option<Arc<Slot>>,
}

/// Empty until the weight is packed.
type Slot = Mutex<Option<Arc<Buffer>>>;

/// Every slot, so that they can all be emptied.
static SLOTS: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn new_slot() -> Arc<Slot> {
    let (slot, mut slots) = (Arc::default(), lock(&SLOTS));
    if slots.len() == slots.capacity() {
        slots.retain(|slot| slot.strong_count() > 0);
    }
    slots.push(Arc::downgrade(&slot));
    slot
}

/// Drops all packed weights. Each is packed again on its next use.
pub(super) fn release_all() {
    let slots: Vec<_> = lock(&SLOTS).iter().filter_map(Weak::upgrade).collect();
    slots.iter().for_each(|slot| *lock(slot) = None);
}

impl PackedWeights {
    #[inline]
    pub fn clear(&mut self) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

impl Array {
    /// The cached result of `pack`, or `None` on the first use since a write. So inference packs its weights once,
    /// and training keeps no copies.
    pub(crate) fn packed_weight(
        &self,
        packing: Packing,
        pack: &dyn Fn() -> Result<Buffer>,
    ) -> Option<Arc<Buffer>> {
        let mut entries = lock(&self.host_buffer().packed.0);
        let is_full = entries.len() == MOST_ENTRIES;
        let Some(entry) =
            entries.iter_mut().find(|entry| entry.packing == packing && entry.view == self.layout)
        else {
            if !is_full && *IS_ON {
                entries.push(Entry { view: self.layout.clone(), packing, slot: None });
            }
            return None;
        };
        let mut slot = lock(entry.slot.get_or_insert_with(new_slot));
        if slot.is_none() {
            // The copy only saves time, so a lack of memory for it is no error.
            *slot = pack().ok().map(Arc::new);
        }
        slot.clone()
    }
}
