//! The shared, lockable tensor behind a parameter or a buffer.

use std::collections::{HashMap, HashSet};
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, ThreadId};

use super::storage::Storage;
use super::{Adapter, Ctx, ParamOptions, State};
use crate::debug::partial_debug;
use crate::error::OrPanic;
use crate::tape::watch::{self, Needs, Ran, Rerun};
use crate::tape::{Leaf, OpKind};
use crate::{DType, Device, DynTensor, Result};

/// Versions come from one counter, so a cache also notices when one slot has taken another's place.
static NEXT_VERSION: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Slot {
    storage: RwLock<Storage>,
    /// The element type that readers get. A parameter may be stored in a smaller one.
    dtype: DType,
    version: AtomicU64,
    /// The thread that has the [`Turn`].
    replacer: Mutex<Option<ThreadId>>,
    turn_ended: Condvar,
    is_channels_last: bool,
    /// Set in a private copy for a replay, which must see its buffers change as the first run did.
    changes_in_replay: bool,
    pub(super) leaf: Leaf,
    pub(super) is_frozen: AtomicBool,
    /// Whether it is frozen only for as long as the model has adapters.
    is_held: AtomicBool,
    /// See `DynParam::is_base`.
    pub(super) is_base: AtomicBool,
    /// A version, and the hash of its values.
    pub(super) digest: Mutex<Option<(u64, u64)>>,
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

/// A slot's stored tensor, locked for writing.
pub(crate) struct Writing<'a>(RwLockWriteGuard<'a, Storage>);

impl Deref for Writing<'_> {
    type Target = DynTensor;

    fn deref(&self) -> &DynTensor {
        self.0.tensor()
    }
}

impl DerefMut for Writing<'_> {
    fn deref_mut(&mut self) -> &mut DynTensor {
        self.0.tensor_mut()
    }
}

impl Slot {
    /// `value` must already be laid out as the options say.
    pub(super) fn param(value: DynTensor, options: ParamOptions) -> Arc<Self> {
        Arc::new(Self::unshared(
            Storage::Dense(value),
            DType::F32,
            options.is_channels_last,
            options.is_frozen,
        ))
    }

    /// As [`param`](Self::param), of any element type.
    pub(super) fn buffer(value: DynTensor, options: ParamOptions) -> Arc<Self> {
        let dtype = value.dtype();
        Arc::new(Self::unshared(Storage::Dense(value), dtype, options.is_channels_last, options.is_frozen))
    }

    fn unshared(storage: Storage, dtype: DType, is_channels_last: bool, is_frozen: bool) -> Self {
        let version = NEXT_VERSION.fetch_add(1, Relaxed).into();
        Self {
            storage: storage.into(),
            dtype,
            version,
            replacer: Mutex::default(),
            turn_ended: Condvar::new(),
            is_channels_last,
            changes_in_replay: false,
            leaf: Leaf::new(),
            is_frozen: is_frozen.into(),
            is_held: false.into(),
            is_base: false.into(),
            digest: Mutex::default(),
            is_updated: false.into(),
            starts_infinite: false.into(),
        }
    }

    /// Whether a layer's update of this buffer takes effect in the pass.
    pub(super) fn changes_in(&self, cx: &Ctx) -> bool {
        cx.updates_buffers() || self.changes_in_replay
    }

    // A panic under the lock leaves a whole tensor behind, so poisoning means nothing here.
    pub(super) fn storage(&self) -> RwLockReadGuard<'_, Storage> {
        self.storage.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn stored(&self) -> DynTensor {
        self.storage().tensor().clone()
    }

    /// `stored` in the type that readers get. No watcher sees this.
    #[track_caller]
    fn widened(&self, stored: DynTensor) -> DynTensor {
        if stored.dtype() == self.dtype {
            return stored;
        }
        DynTensor::from_array(stored.array.cast(self.dtype).or_panic("value"))
    }

    pub(super) fn write(&self) -> Writing<'_> {
        let storage = self.storage.write().unwrap_or_else(PoisonError::into_inner);
        self.version.store(NEXT_VERSION.fetch_add(1, Relaxed), Relaxed);
        Writing(storage)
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

    pub(super) fn set_adapter(&self, adapter: Option<Adapter>) {
        let mut storage = self.storage.write().unwrap_or_else(PoisonError::into_inner);
        *storage = storage.with_adapter(adapter);
    }

    /// The stored tensor as it is now. A watcher hears that it is this slot's.
    #[track_caller]
    pub(super) fn watched(self: &Arc<Self>) -> DynTensor {
        let mut value = self.stored();
        if Needs::STATE.are_felt() {
            // A program must hold for any form that the weight has later.
            if Needs::PROGRAM.are_felt() {
                value = self.widened(value);
            }
            let spec = &|| Some(OpKind::State(Arc::as_ptr(self).addr()).into());
            let rerun = &|| -> Rerun {
                let slot = Arc::clone(self);
                Arc::new(move |_| match slot.widened(slot.watched()) {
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
        let old = self.stored();
        assert!(
            value.dims() == old.dims() && value.dtype() == self.dtype,
            "set: expected {:?} of {} but found {:?} of {}",
            old.dims(),
            self.dtype,
            value.dims(),
            value.dtype()
        );
        let value = placed(value, old.device(), self.is_channels_last)?;
        self.is_base.store(false, Relaxed);
        *self.write() = value;
        Ok(())
    }

    pub(super) fn move_to(&self, device: Device) -> Result<()> {
        let _turn = self.take_turn();
        let old = self.stored();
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

    /// The tensor as it is now. A parameter's is `f32`, and so a copy if it is stored in another form.
    #[track_caller]
    pub fn value(self) -> DynTensor {
        self.slot().widened(self.stored())
    }

    /// The tensor as it is stored, which is never a copy. A parameter's may hold `bf16` or `f16`, or be quantised.
    pub fn stored(self) -> DynTensor {
        self.slot().stored()
    }

    /// The element type of [`value`](Self::value).
    pub fn dtype(self) -> DType {
        self.slot().dtype
    }

    /// `value`, which has the right sizes, as a load stores it: a matrix of 16 bits or fewer stays so, and the rest is converted.
    pub(crate) fn to_stored(self, value: &DynTensor) -> Result<DynTensor> {
        let keeps_form = matches!(self, State::Param(_))
            && value.rank() == 2
            && value.dtype().is_compact()
            && (value.dtype().is_half() || value.array.block_formats().is_some());
        let value = value.array.cast(if keeps_form { value.dtype() } else { self.dtype() })?;
        placed(&DynTensor::from_array(value), self.stored().device(), self.slot().is_channels_last)
    }

    /// Takes what [`to_stored`](Self::to_stored) gave.
    #[track_caller]
    pub(crate) fn store(self, stored: DynTensor) {
        let _turn = self.slot().take_turn();
        self.slot().is_base.store(false, Relaxed);
        *self.slot().write() = stored;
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
        self.slot().is_base.fetch_and(frozen, Relaxed);
    }

    /// Freezes it until [`release`](Self::release), unless it is frozen already.
    pub(crate) fn hold(self) {
        self.slot().is_base.store(true, Relaxed);
        if !self.slot().is_frozen.swap(true, Relaxed) {
            self.slot().is_held.store(true, Relaxed);
        }
    }

    /// Undoes [`hold`](Self::hold), unless it has been frozen or unfrozen since.
    pub(crate) fn release(self) {
        self.slot().is_base.store(false, Relaxed);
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
            // The values are copied when they are first written to.
            let storage = slot.storage().clone();
            let storage = storage.with_adapter(storage.adapter().map(|adapter| adapter.duplicate(self)));
            let mut copy =
                Slot::unshared(storage, slot.dtype, slot.is_channels_last, slot.is_frozen.load(Relaxed));
            copy.changes_in_replay = self.replayed.as_ref().is_some_and(|cx| slot.changes_in(cx));
            copy.starts_infinite = slot.starts_infinite.load(Relaxed).into();
            copy.is_held = slot.is_held.load(Relaxed).into();
            copy.is_base = slot.is_base.load(Relaxed).into();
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
