//! Copies between the host and the GPU.
//!
//! An upload returns once its bytes are in a pinned slot. A large one then crosses the bus on a stream of
//! its own, beside the running kernels, into a landing place on the GPU: its true destination may be a
//! reused block that those kernels still read.

use super::{Buffer, Gpu, Handle, Ptr, Status, lock, new_stream};
use crate::Result;
use cudarc::driver::result::event;
use cudarc::driver::sys::{self, CUevent_flags};
use std::collections::VecDeque;

/// Up to this size, a second stream costs more than it saves.
const SMALL: usize = 64 << 10;
const SMALL_SLOTS: usize = 64;
const LARGE: usize = 4 << 20;
/// Room for a whole batch of images, which would otherwise wait for the step before it. Slots are made as they are needed.
const LARGE_SLOTS: usize = 64;

/// Host memory that the GPU can reach. It is never freed.
pub(super) struct Pinned {
    host: Handle<u8>,
    device: Ptr,
    len: usize,
}

impl Pinned {
    pub fn new(len: usize) -> Result<Self> {
        let (mut host, mut device) = (std::ptr::null_mut(), 0);
        // SAFETY: the pointers are to live values, and `len` bytes are written to as many fresh ones.
        unsafe {
            sys::cuMemHostAlloc(&mut host, len, sys::CU_MEMHOSTALLOC_DEVICEMAP)
                .during("pinning host memory")?;
            sys::cuMemHostGetDevicePointer_v2(&mut device, host, 0).during("mapping host memory")?;
            host.cast::<u8>().write_bytes(0, len);
        }
        Ok(Self { host: Handle(host.cast()), device: Ptr(device), len })
    }

    pub fn host(&self) -> *mut u8 {
        self.host.0
    }

    pub fn device(&self) -> Ptr {
        self.device
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `new` allocated and initialised this many bytes.
        unsafe { std::slice::from_raw_parts_mut(self.host.0, self.len) }
    }
}

struct Slot {
    memory: Pinned,
    landing: Option<Buffer>,
    /// Follows the last copy out of this slot.
    done: Handle<sys::CUevent_st>,
}

pub(super) struct Staging {
    stream: Handle<sys::CUstream_st>,
    /// The slots that were used longest ago come first.
    small: VecDeque<Slot>,
    large: VecDeque<Slot>,
}

impl Staging {
    pub fn new() -> Result<Self> {
        Ok(Self { stream: new_stream()?, small: VecDeque::new(), large: VecDeque::new() })
    }
}

impl Gpu {
    /// Queues a copy of `bytes` to the device.
    pub fn write(&self, to: Ptr, bytes: &[u8]) -> Result<()> {
        self.bind()?;
        if !self.is_recording() {
            self.count_bytes(bytes.len());
            return self.timed(|| format!("upload of {} bytes", bytes.len()), || self.write_now(to, bytes));
        }
        // A graph starts each replay from a copy that it keeps.
        let constant = self.allocate_lasting(bytes.len())?;
        self.write_now(constant.ptr(), bytes)?;
        self.copy_bytes(to, constant.ptr(), bytes.len())
    }

    /// A new buffer that holds `values`.
    pub fn buffer_of<T: bytemuck::NoUninit>(&self, values: &[T]) -> Result<Buffer> {
        let buffer = self.scratch::<T>(values.len())?;
        self.write(buffer.ptr(), bytemuck::cast_slice(values))?;
        Ok(buffer)
    }

    /// Queues a copy within the device.
    pub fn copy_bytes(&self, to: Ptr, from: Ptr, len: usize) -> Result<()> {
        self.bind()?;
        // SAFETY: both ranges lie in buffers, as the entries in `ops` have checked.
        let copy =
            || unsafe { sys::cuMemcpyDtoDAsync_v2(to.0, from.0, len, self.stream()) }.during("copying");
        if len == 0 {
            return Ok(());
        }
        self.count_bytes(2 * len);
        self.timed(|| format!("copy of {len} bytes"), copy)
    }

    fn write_now(&self, to: Ptr, bytes: &[u8]) -> Result<()> {
        let mut staging = lock(&self.staging);
        let Staging { stream: side, small, large } = &mut *staging;
        let main = self.main.stream.0;
        for (index, chunk) in bytes.chunks(LARGE).enumerate() {
            let (to, len) = (to.add::<u8>(index * LARGE).0, chunk.len());
            let slot = match len {
                ..=SMALL => self.free_slot(small, SMALL, SMALL_SLOTS)?,
                _ => self.free_slot(large, LARGE, LARGE_SLOTS)?,
            };
            slot.memory.bytes()[..len].copy_from_slice(chunk);
            let (host, done) = (slot.memory.host().cast(), slot.done.0);
            // SAFETY: the slot and its landing place hold `len` bytes, and are left alone until `done`.
            unsafe {
                if let Some(landing) = slot.landing.as_ref().map(Buffer::ptr) {
                    sys::cuMemcpyHtoDAsync_v2(landing.0, host, len, side.0).during("uploading")?;
                    sys::cuEventRecord(done, side.0).during("uploading")?;
                    sys::cuStreamWaitEvent(main, done, 0).during("uploading")?;
                    sys::cuMemcpyDtoDAsync_v2(to, landing.0, len, main).during("uploading")?;
                } else {
                    sys::cuMemcpyHtoDAsync_v2(to, host, len, main).during("uploading")?;
                }
                sys::cuEventRecord(done, main).during("uploading")?;
            }
        }
        Ok(())
    }

    /// The oldest slot if it is free or there may be no more, and otherwise a new one.
    fn free_slot<'a>(&self, slots: &'a mut VecDeque<Slot>, size: usize, most: usize) -> Result<&'a mut Slot> {
        // SAFETY: events are never destroyed.
        let is_free = |slot: &Slot| unsafe { event::query(slot.done.0) }.is_ok();
        if slots.len() == most || slots.front().is_some_and(is_free) {
            slots.rotate_left(1);
        } else {
            let landing = (size > SMALL).then(|| self.allocate_lasting(size)).transpose()?;
            let done = event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING).during("creating an event")?;
            if landing.is_some() {
                // The landing place may be a reused block too, so its first use waits as well.
                // SAFETY: the event was just created, and the stream is never destroyed.
                unsafe { sys::cuEventRecord(done, self.main.stream.0) }.during("uploading")?;
            }
            slots.push_back(Slot {
                memory: self.retrying(|| Pinned::new(size))?,
                landing,
                done: Handle(done),
            });
        }
        let slot = slots.back_mut().expect("there is a slot by now");
        // SAFETY: events are never destroyed.
        unsafe { event::synchronize(slot.done.0) }.during("waiting for an upload")?;
        Ok(slot)
    }

    /// Waits for the work so far, and fills `bytes` from the device.
    pub fn read(&self, bytes: &mut [u8], from: Ptr) -> Result<()> {
        self.note_read()?;
        self.bind()?;
        // SAFETY: `bytes` is not pinned, so the call returns only once it has been filled.
        unsafe { sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from.0, bytes.len(), self.stream()) }
            .during("downloading")?;
        self.synchronize()
    }
}
