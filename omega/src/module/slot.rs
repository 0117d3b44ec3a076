//! The shared, lockable tensor behind a parameter or a buffer.

use std::collections::{HashMap, HashSet};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, ThreadId};

use super::{Adapter, Ctx, State};
use crate::debug::partial_debug;
use crate::tape::watch::{self, Needs, Ran, Rerun};
use crate::tape::{Leaf, OpKind};
use crate::{Device, DynTensor, Result};

/// Versions come from one counter, so a cache also notices when one slot has taken another's place.
static NEXT_VERSION: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Slot {
    value: RwLock<DynTensor>,
    version: AtomicU64,
    /// The thread that has the [`Turn`].
    replacer: Mutex<Option<ThreadId>>,
    turn_ended: Condvar,
    is_channels_last: bool,
    /// Set in a private copy for a replay, which must see its buffers change as the first run did.
    changes_in_replay: bool,
    adapter: RwLock<Option<Arc<Adapter>>>,
    pub(super) leaf: Leaf,
    pub(super) is_frozen: AtomicBool,
    /// Whether it is frozen only for as long as the model has adapters.
    is_held: AtomicBool,
    /// Whether a pass has made this buffer's values, and whether it started with an infinity, as a running minimum does.
    pub(super) is_updated: AtomicBool,
    pub(super) starts_infinite: AtomicBool,
}

/// The sole right to replace a slot's value. It holds up no reader.
pub(super) struct Turn<'a>(&'a Slot);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.replacer.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.0.turn_ended.notify_one();
    }
}

impl Slot {
    /// `value` must already be laid out as `is_channels_last` says.
    pub(super) fn new(value: DynTensor, is_channels_last: bool, is_frozen: bool) -> Arc<Self> {
        Arc::new(Self::unshared(value, is_channels_last, is_frozen))
    }

    fn unshared(value: DynTensor, is_channels_last: bool, is_frozen: bool) -> Self {
        let version = NEXT_VERSION.fetch_add(1, Relaxed).into();
        Self {
            value: value.into(),
            version,
            replacer: Mutex::default(),
            turn_ended: Condvar::new(),
            is_channels_last,
            changes_in_replay: false,
            adapter: RwLock::default(),
            leaf: Leaf::new(),
            is_frozen: is_frozen.into(),
            is_held: false.into(),
            is_updated: false.into(),
            starts_infinite: false.into(),
        }
    }

    /// Whether a layer's update of this buffer takes effect in the pass.
    pub(super) fn changes_in(&self, cx: &Ctx) -> bool {
        cx.updates_buffers() || self.changes_in_replay
    }

    // A panic under the lock leaves a whole tensor behind, so poisoning means nothing here.
    pub(super) fn read(&self) -> RwLockReadGuard<'_, DynTensor> {
        self.value.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, DynTensor> {
        let value = self.value.write().unwrap_or_else(PoisonError::into_inner);
        self.version.store(NEXT_VERSION.fetch_add(1, Relaxed), Relaxed);
        value
    }

    #[track_caller]
    pub(super) fn take_turn(&self) -> Turn<'_> {
        let this = Some(thread::current().id());
        let replacer = self.replacer.lock().unwrap_or_else(PoisonError::into_inner);
        assert!(
            *replacer != this,
            "a buffer cannot be changed inside its own `update`; return the new value"
        );
        let waited = self.turn_ended.wait_while(replacer, |replacer| replacer.is_some());
        *waited.unwrap_or_else(PoisonError::into_inner) = this;
        Turn(self)
    }

    pub(super) fn adapter(&self) -> Option<Arc<Adapter>> {
        self.adapter.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_adapter(&self, adapter: Option<Adapter>) {
        *self.adapter.write().unwrap_or_else(PoisonError::into_inner) = adapter.map(Arc::new);
    }

    /// The tensor as it is now. A watcher hears that it is this slot's.
    #[track_caller]
    pub(super) fn value(self: &Arc<Self>) -> DynTensor {
        let mut value = self.read().clone();
        if Needs::STATE.are_felt() {
            let spec = &|| Some(OpKind::State(Arc::as_ptr(self).addr()).into());
            let rerun = &|| -> Rerun {
                let slot = Arc::clone(self);
                Arc::new(move |_| match slot.value() {
                    value if value.dtype().is_float() => value.tracked_as(&slot.leaf),
                    value => value,
                })
            };
            watch::show(
                Needs::STATE,
                &Ran { name: "parameter", spec, rerun, inputs: &[], caller: Location::caller() },
                &mut value,
            );
        }
        value
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// Takes the numbers of `value`, and keeps this slot's sizes, element type, device and memory order.
    #[track_caller]
    pub(super) fn set(&self, value: &DynTensor) -> Result<()> {
        let _turn = self.take_turn();
        let old = self.read().clone();
        assert!(
            value.dims() == old.dims() && value.dtype() == old.dtype(),
            "set: expected {:?} of {} but found {:?} of {}",
            old.dims(),
            old.dtype(),
            value.dims(),
            value.dtype()
        );
        let value = placed(value, old.device(), self.is_channels_last)?;
        *self.write() = value;
        Ok(())
    }

    pub(super) fn move_to(&self, device: Device) -> Result<()> {
        let _turn = self.take_turn();
        let old = self.read().clone();
        if old.device() != device {
            let moved = placed(&old, device, self.is_channels_last)?;
            *self.write() = moved;
        }
        Ok(())
    }
}

/// Just the numbers of `value`, packed on `device`.
pub(super) fn placed(value: &DynTensor, device: Device, is_channels_last: bool) -> Result<DynTensor> {
    let moved = value.array.to_device(device)?;
    Ok(DynTensor::from_array(if is_channels_last { moved.channels_last()? } else { moved.contiguous()? }))
}

/// Just the numbers of `value`, packed where they are.
#[track_caller]
pub(super) fn bare(value: &DynTensor) -> DynTensor {
    DynTensor::from_array(value.contiguous().array)
}

impl<'a> State<'a> {
    pub(super) fn slot(self) -> &'a Arc<Slot> {
        match self {
            State::Param(param) => &param.0,
            State::Buffer(buffer) => &buffer.0,
        }
    }

    /// The tensor as it is now.
    pub fn value(self) -> DynTensor {
        self.slot().read().clone()
    }

    /// Overwrites the numbers. Panics unless `value` has the same sizes and element type.
    #[track_caller]
    pub fn set(self, value: &DynTensor) -> Result<()> {
        self.slot().set(value)
    }

    /// Whether training leaves it alone. See [`Module::freeze`](super::Module::freeze).
    pub fn is_frozen(self) -> bool {
        self.slot().is_frozen.load(Relaxed)
    }

    /// Whether training has a hand in its values, which an infinity then spoils. A mask may hold one on purpose.
    pub(crate) fn is_trained(self) -> bool {
        match self {
            State::Param(param) => !param.is_frozen(),
            State::Buffer(buffer) => {
                buffer.0.is_updated.load(Relaxed) && !buffer.0.starts_infinite.load(Relaxed)
            }
        }
    }

    /// Makes training leave it alone, or change it again.
    pub fn set_frozen(self, frozen: bool) {
        self.slot().is_frozen.store(frozen, Relaxed);
        self.slot().is_held.store(false, Relaxed);
    }

    /// Freezes it until [`release`](Self::release), unless it is frozen already.
    pub(crate) fn hold(self) {
        if !self.slot().is_frozen.swap(true, Relaxed) {
            self.slot().is_held.store(true, Relaxed);
        }
    }

    /// Undoes [`hold`](Self::hold), unless it has been frozen or unfrozen since.
    pub(crate) fn release(self) {
        if self.slot().is_held.load(Relaxed) {
            self.set_frozen(false);
        }
    }

    /// A number that is the same for tied tensors, and differs for others that are alive.
    pub fn identity(self) -> usize {
        Arc::as_ptr(self.slot()).addr()
    }
}

/// The parameters and buffers that one [`duplicate`](crate::Module::duplicate) has copied so far.
#[derive(Default)]
pub struct Copies {
    made: HashMap<usize, Arc<Slot>>,
    /// The pass that the copy is to replay, if that is its purpose.
    replayed: Option<Ctx>,
}

partial_debug!(Copies {});

impl Copies {
    /// For a copy on which a [replay](Ctx::replay) of `cx` does all that `cx` does on the original.
    pub(crate) fn for_replay(cx: &Ctx) -> Self {
        Self { replayed: Some(cx.clone()), ..Self::default() }
    }

    pub(super) fn of(&mut self, slot: &Arc<Slot>) -> Arc<Slot> {
        let identity = Arc::as_ptr(slot).addr();
        if !self.made.contains_key(&identity) {
            // Storage is copied when it is first written to.
            let mut copy =
                Slot::unshared(slot.read().clone(), slot.is_channels_last, slot.is_frozen.load(Relaxed));
            copy.changes_in_replay = self.replayed.as_ref().is_some_and(|cx| slot.changes_in(cx));
            copy.starts_infinite = slot.starts_infinite.load(Relaxed).into();
            copy.is_held = slot.is_held.load(Relaxed).into();
            copy.set_adapter(slot.adapter().map(|adapter| adapter.duplicate(self)));
            self.made.insert(identity, Arc::new(copy));
        }
        Arc::clone(&self.made[&identity])
    }
}

/// The slots with more than one handle that a walk has passed.
#[derive(Default)]
pub(super) struct Ties(Option<HashSet<usize>>);

impl Ties {
    pub(super) fn is_first_sight(&mut self, slot: &Arc<Slot>) -> bool {
        Arc::strong_count(slot) == 1 || self.0.get_or_insert_default().insert(Arc::as_ptr(slot).addr())
    }
}
