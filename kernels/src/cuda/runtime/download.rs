//! Copies to the host that are queued like any other work. A kernel writes them into pinned memory, and the host waits
//! for an event behind it.

use super::fault::Flag;
use super::transfer::Pinned;
use super::{Gpu, Grid, Handle, Kernel, Source, Status, lock, source};
use crate::cuda::batch::in_batches;
use crate::{Array, DType, Device, Dims, Result};
use cudarc::driver::result::event;
use cudarc::driver::sys::{self, CUevent_flags};
use std::ops::Range;
use std::sync::Mutex;

static COPIES: Source = source!("copy_many.cu", "batch.cuh");
static COPY_MANY: Kernel = Kernel::new(&COPIES, "copy_many");
static FAULTS: Source = source!("fault.cu");
static MOVE_FAULT: Kernel = Kernel::new(&FAULTS, "move_fault");

/// Pinning takes milliseconds, so slots are kept. Their sizes are powers of two.
static FREE_SLOTS: Mutex<Vec<Slot>> = Mutex::new(Vec::new());
const SMALLEST_SLOT: usize = 4096;

struct Slot {
    gpu: &'static Gpu,
    size: usize,
    memory: Pinned,
    /// What kernels reported before the copy.
    fault: Flag,
    done: Handle<sys::CUevent_st>,
}

impl Slot {
    fn take(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let (size, mut free) = (bytes.next_power_of_two().max(SMALLEST_SLOT), lock(&FREE_SLOTS));
        if let Some(at) = free.iter().position(|slot| slot.gpu == gpu && slot.size == size) {
            return Ok(free.swap_remove(at));
        }
        gpu.bind()?;
        let done = event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING).during("creating an event")?;
        Ok(Self {
            gpu,
            size,
            memory: gpu.retrying(|| Pinned::new(size))?,
            fault: gpu.retrying(Flag::new)?,
            done: Handle(done),
        })
    }
}

pub(crate) struct Transfer {
    /// `None` once it has been read.
    slot: Option<Slot>,
    arrays: Vec<(Dims, DType, Range<usize>)>,
}

impl Transfer {
    pub fn start(gpu: &'static Gpu, arrays: &[&Array]) -> Result<Self> {
        gpu.note_read()?;
        let packed = arrays.iter().map(|array| array.widened()?.contiguous()).collect::<Result<Vec<_>>>()?;
        let mut end = 0usize;
        let place = |array: &Array| {
            let start = end.next_multiple_of(16);
            end = start + array.len() * array.dtype.size();
            (Dims::from_slice(array.dims()), array.dtype, start..end)
        };
        let arrays: Vec<_> = packed.iter().map(place).collect();
        let slot = Slot::take(gpu, end)?;
        let entries = packed.iter().zip(&arrays).map(|(array, (.., bytes))| {
            ([slot.memory.device().add::<u8>(bytes.start), array.ptr()], bytes.len())
        });
        in_batches(entries, 16, |grid, batch| gpu.launch(&COPY_MANY, grid, (batch,)))?;
        gpu.launch(&MOVE_FAULT, Grid::new(1, 1), (slot.fault.device(), gpu.fault()))?;
        // SAFETY: events are never destroyed.
        unsafe { sys::cuEventRecord(slot.done.0, gpu.stream()) }.during("downloading")?;
        Ok(Self { slot: Some(slot), arrays })
    }

    pub fn wait(mut self) -> Result<Vec<Array>> {
        let mut slot = self.slot.take().expect("only this and `drop` take it");
        slot.gpu.bind()?;
        // SAFETY: events are never destroyed.
        unsafe { event::synchronize(slot.done.0) }.during("waiting for the GPU")?;
        let arrays = slot.fault.take().and_then(|()| {
            let memory = slot.memory.bytes();
            let each = self.arrays.iter().map(|(dims, dtype, bytes)| {
                Array::from_bytes(&memory[bytes.clone()], dims, *dtype, Device::CPU)
            });
            each.collect()
        });
        lock(&FREE_SLOTS).push(slot);
        arrays
    }
}

/// What nobody has read goes back for the next read to report. The slot's next use is queued behind that.
impl Drop for Transfer {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take().filter(|slot| !slot.gpu.is_recording())
            && slot.gpu.launch(&MOVE_FAULT, Grid::new(1, 1), (slot.gpu.fault(), slot.fault.device())).is_ok()
        {
            lock(&FREE_SLOTS).push(slot);
        }
    }
}
