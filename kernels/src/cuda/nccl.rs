//! Sums over several GPUs by NCCL, with the few functions of `nccl.h` that they need.
//!
//! The library is loaded here and not by cudarc, which panics where it is missing.

use super::{Gpu, Handle, Status, switch};
use crate::device::Backend;
use crate::{Array, DType, Device, Error, Result, ensure};
use cudarc::driver::result::{event, stream};
use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use libloading::Library;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;
use std::time::Duration;

const FLOAT32: c_int = 7;
const SUM: c_int = 0;

/// The time between looks at a sum that is under way.
const PAUSE: Duration = Duration::from_micros(20);

type Raw = *mut c_void;
type Code = c_int;

#[repr(C)]
struct UniqueId([u8; Communicator::ID_BYTES]);

struct Api {
    unique_id: unsafe extern "C" fn(*mut UniqueId) -> Code,
    init_rank: unsafe extern "C" fn(*mut Raw, c_int, UniqueId, c_int) -> Code,
    all_reduce:
        unsafe extern "C" fn(*const c_void, *mut c_void, usize, c_int, c_int, Raw, sys::CUstream) -> Code,
    async_error: unsafe extern "C" fn(Raw, *mut Code) -> Code,
    abort: unsafe extern "C" fn(Raw) -> Code,
    error_text: unsafe extern "C" fn(Code) -> *const c_char,
    _library: Library,
}

impl Api {
    fn load() -> Result<&'static Self> {
        // SAFETY: the library's initialisers have no preconditions, and the signatures are the header's.
        static API: LazyLock<Option<Api>> = LazyLock::new(|| unsafe {
            let library = Library::new("libnccl.so.2").ok()?;
            Some(Api {
                unique_id: *library.get(b"ncclGetUniqueId").ok()?,
                init_rank: *library.get(b"ncclCommInitRank").ok()?,
                all_reduce: *library.get(b"ncclAllReduce").ok()?,
                async_error: *library.get(b"ncclCommGetAsyncError").ok()?,
                abort: *library.get(b"ncclCommAbort").ok()?,
                error_text: *library.get(b"ncclGetErrorString").ok()?,
                _library: library,
            })
        });
        API.as_ref().ok_or_else(|| {
            Error::Device(
                "NCCL was not found (libnccl.so.2); install the pip package `nvidia-nccl-cu13` or `nvidia-nccl-cu12` \
                 and put its `lib` folder in LD_LIBRARY_PATH, or unset OMEGA_NCCL"
                    .into(),
            )
        })
    }

    fn check(&self, code: Code, activity: &str) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: it gives a static string for any code.
        let cause = unsafe { CStr::from_ptr((self.error_text)(code)) }.to_string_lossy();
        Err(Error::Device(format!(
            "NCCL failed while {activity}: {cause}; set NCCL_DEBUG=WARN to see more, or unset OMEGA_NCCL to do without it"
        )))
    }
}

/// One GPU's membership of a group that sums arrays together.
///
/// Dropping it ends the group at once, so keep it until every member has its last sum.
pub struct Communicator {
    api: &'static Api,
    gpu: &'static Gpu,
    /// `None` once it has been aborted.
    raw: Option<Handle<c_void>>,
    /// Sums run here, beside the kernels of the main stream.
    stream: Handle<sys::CUstream_st>,
    event: Handle<sys::CUevent_st>,
}

impl Communicator {
    /// The length of a group's identity.
    pub const ID_BYTES: usize = 128;

    /// Whether `OMEGA_NCCL=1`.
    pub fn is_asked_for() -> bool {
        switch("OMEGA_NCCL").unwrap_or(false)
    }

    /// Loads NCCL. Since [`join`](Self::join) waits for every member, all should have passed this first.
    pub fn check_installed() -> Result<()> {
        Api::load().map(drop)
    }

    /// The identity of a new group, which one member makes and sends to the others.
    pub fn new_id() -> Result<[u8; Self::ID_BYTES]> {
        let (api, mut id) = (Api::load()?, UniqueId([0; Self::ID_BYTES]));
        // SAFETY: the pointer is to a live value of the header's size.
        api.check(unsafe { (api.unique_id)(&mut id) }, "making a group")?;
        Ok(id.0)
    }

    /// Joins the group `id` as member `rank` of `count`, and waits for the others. Each needs a GPU of its own.
    pub fn join(device: Device, id: [u8; Self::ID_BYTES], rank: usize, count: usize) -> Result<Self> {
        let Backend::Cuda(gpu) = device.0 else { return Err(Error::Invalid("NCCL joins only GPUs".into())) };
        ensure!(rank < count && c_int::try_from(count).is_ok(), "there is no rank {rank} among {count}");
        let (api, mut raw) = (Api::load()?, std::ptr::null_mut());
        gpu.bind()?;
        let stream = Handle(stream::create(stream::StreamKind::NonBlocking).during("creating a stream")?);
        let event =
            Handle(event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING).during("creating an event")?);
        let mut joined = Self { api, gpu, raw: None, stream, event };
        // SAFETY: the pointer is to a live pointer, and the GPU's primary context is current.
        let code = unsafe { (api.init_rank)(&mut raw, count as c_int, UniqueId(id), rank as c_int) };
        api.check(code, "joining the GPUs")?;
        joined.raw = Some(Handle(raw));
        Ok(joined)
    }

    /// The sum of every member's `values`, which hold `f32` and have as many elements on each.
    ///
    /// It waits for the sum, and meanwhile keeps calling `watch`. An error, from there too, ends the group.
    pub fn sum(&mut self, values: &Array, watch: &dyn Fn() -> Result<()>) -> Result<Array> {
        ensure!(values.dtype() == DType::F32, "NCCL sums f32, not {}", values.dtype());
        let values = values.to_device(Device(Backend::Cuda(self.gpu)))?.contiguous()?;
        let sum = values.allocate_beside(values.dims(), DType::F32)?;
        if sum.is_empty() {
            return Ok(sum);
        }
        let outcome = self.run(&values, &sum, watch);
        if outcome.is_err() {
            // Before the arrays are dropped, since the main stream would reuse their memory at once.
            self.abort();
        }
        outcome.map(|()| sum)
    }

    fn run(&self, values: &Array, sum: &Array, watch: &dyn Fn() -> Result<()>) -> Result<()> {
        const SUMMING: &str = "summing over the GPUs";
        let Some(Handle(raw)) = self.raw else { return Err(Error::Device("NCCL has failed before".into())) };
        let (api, side, event) = (self.api, self.stream.0, self.event.0);
        ensure!(!self.gpu.is_recording(), "a step that is recorded for replay cannot sum over GPUs");
        self.gpu.bind()?;
        // SAFETY: the handles are alive, and both arrays are packed, hold `len` values and outlive the sum. The side
        // stream first waits for the work that fills the one and may still read the other's reused memory.
        unsafe {
            sys::cuEventRecord(event, self.gpu.stream()).during(SUMMING)?;
            sys::cuStreamWaitEvent(side, event, 0).during(SUMMING)?;
            let code =
                (api.all_reduce)(values.ptr().raw(), sum.ptr().raw(), sum.len(), FLOAT32, SUM, raw, side);
            api.check(code, SUMMING)?;
            sys::cuEventRecord(event, side).during(SUMMING)?;
        }
        loop {
            let mut state = 0;
            // SAFETY: the communicator is alive, and the pointer is to a live integer.
            api.check(unsafe { (api.async_error)(raw, &mut state) }, SUMMING)?;
            api.check(state, SUMMING)?;
            // SAFETY: the event is alive.
            match unsafe { sys::cuEventQuery(event) } {
                CUresult::CUDA_ERROR_NOT_READY => watch()?,
                status => return status.during(SUMMING),
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Stops a sum that is under way. Whatever fails here leaves nothing to do.
    fn abort(&mut self) {
        if let (Some(Handle(raw)), Ok(())) = (self.raw.take(), self.gpu.bind()) {
            // SAFETY: both are alive, and the communicator is not used again.
            unsafe {
                (self.api.abort)(raw);
                sys::cuStreamSynchronize(self.stream.0);
            }
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.abort();
        // SAFETY: both are alive, have no work left, and are not used again.
        unsafe {
            sys::cuEventDestroy_v2(self.event.0);
            sys::cuStreamDestroy_v2(self.stream.0);
        }
    }
}
