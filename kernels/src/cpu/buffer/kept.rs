//! Other forms of an array's values, such as packed weights, that stay with its storage until that is written.
//!
//! Storage never changes while it is shared, and its only holder forgets these forms before it writes. So they
//! cannot be stale, and a weight needs no version.

use super::Buffer;
use crate::array::Layout;
use crate::{Array, Result};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

/// How many views and forms of one storage are remembered.
const MOST_ENTRIES: usize = 4;

/// `OMEGA_PACK_WEIGHTS=0` saves the memory instead.
static IS_ON: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("OMEGA_PACK_WEIGHTS").is_none_or(|value| value != "0"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Winograd's transformed kernels.
    Planes,
    /// The taps of 3 x 3 kernels, in blocks of this many output channels.
    Taps(usize),
    /// The upper halves of values whose lower halves are all zero.
    Halves,
}

#[derive(Default)]
pub(super) struct Kept(Mutex<Vec<Entry>>);

struct Entry {
    view: Layout,
    form: Form,
    slot: Option<Arc<Slot>>,
}

/// Empty until the form is made, and then `Some(None)` if the values have no such form.
type Slot = Mutex<Option<Option<Arc<Buffer>>>>;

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

/// Drops every form. Each is made again when it is next asked for.
pub(super) fn release_all() {
    let slots: Vec<_> = lock(&SLOTS).iter().filter_map(Weak::upgrade).collect();
    slots.iter().for_each(|slot| *lock(slot) = None);
}

impl Kept {
    #[inline]
    pub fn forget(&mut self) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

impl Array {
    /// What `make` gives, from the second time on that this view is asked for this form with no write in between.
    /// So inference packs its weights once, and training keeps no copies.
    pub(crate) fn kept(&self, form: Form, make: &dyn Fn() -> Result<Option<Buffer>>) -> Option<Arc<Buffer>> {
        let mut entries = lock(&self.host_buffer().kept.0);
        let is_full = entries.len() == MOST_ENTRIES;
        let Some(entry) = entries.iter_mut().find(|entry| entry.form == form && entry.view == self.layout)
        else {
            if !is_full && *IS_ON {
                entries.push(Entry { view: self.layout.clone(), form, slot: None });
            }
            return None;
        };
        let mut slot = lock(entry.slot.get_or_insert_with(new_slot));
        // A copy is only a way to save time, so a lack of memory for it is no error.
        slot.get_or_insert_with(|| make().ok().flatten().map(Arc::new)).clone()
    }
}
