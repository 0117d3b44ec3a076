//! Sums over several GPUs by NCCL, with the few functions of `nccl.h` that they need.
//!
//! Communicators are non-blocking, and whatever may wait for another member runs on a thread of its own. So the caller
//! is always free to notice that a member is lost, and to abort.

use super::libraries::{self, Loaded, Unfit};
use super::{Gpu, Handle, Status, switch};
use crate::device::Backend;
use crate::{Array, DType, Device, Error, Result, ensure};
use cudarc::driver::result::{event, stream};
use cudarc::driver::sys::{self, CUevent_flags};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

const FLOAT32: c_int = 7;
const SUM: c_int = 0;
const IN_PROGRESS: Code = 7;

/// The time between looks at work that is under way.
const PAUSE: Duration = Duration::from_micros(50);

/// How long an abort may take before it is left to itself.
const ABORT_TIMEOUT: Duration = Duration::from_secs(20);

const JOINING: &str = "joining the GPUs";
const SUMMING: &str = "summing over the GPUs";

type Raw = *mut c_void;
type Code = c_int;

/// Called again and again while the caller waits for the other members. An error ends the group.
type Watch<'a> = &'a dyn Fn() -> Result<()>;

#[repr(C)]
struct UniqueId([u8; Communicator::ID_BYTES]);

/// `ncclConfig_t` as of 2.14. Later releases read `size` bytes of it, and take their defaults for the rest.
#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: c_int,
    /// Padding at first, and later a setting, which this leaves undefined.
    next: c_int,
}

struct Api {
    unique_id: unsafe extern "C" fn(*mut UniqueId) -> Code,
    init_rank: unsafe extern "C" fn(*mut Raw, c_int, UniqueId, c_int, *mut Config) -> Code,
    all_reduce:
        unsafe extern "C" fn(*const c_void, *mut c_void, usize, c_int, c_int, Raw, sys::CUstream) -> Code,
    async_error: unsafe extern "C" fn(Raw, *mut Code) -> Code,
    abort: unsafe extern "C" fn(Raw) -> Code,
    error_text: unsafe extern "C" fn(Code) -> *const c_char,
}

impl Api {
    fn load() -> Result<&'static Self> {
        static API: LazyLock<Result<Api>> = LazyLock::new(|| {
            let library =
                libraries::nccl().map_err(|cause| Error::Device(format!("{cause}; or unset OMEGA_NCCL")))?;
            Api::of(library).map_err(|cause| Error::Device(format!("{} {cause}", library.path.display())))
        });
        API.as_ref().map_err(Error::clone)
    }

    fn of(library: &'static Loaded) -> std::result::Result<Self, Unfit> {
        // SAFETY: the signatures are the header's.
        unsafe {
            Ok(Self {
                unique_id: library.function("ncclGetUniqueId")?,
                init_rank: library.function("ncclCommInitRankConfig")?,
                all_reduce: library.function("ncclAllReduce")?,
                async_error: library.function("ncclCommGetAsyncError")?,
                abort: library.function("ncclCommAbort")?,
                error_text: library.function("ncclGetErrorString")?,
            })
        }
    }

    fn check(&self, code: Code, activity: &str) -> Result<()> {
        if code == 0 || code == IN_PROGRESS {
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

    /// The identity of a new group, which one member makes and sends to the others.
    pub fn new_id() -> Result<[u8; Self::ID_BYTES]> {
        let (api, mut id) = (Api::load()?, UniqueId([0; Self::ID_BYTES]));
        // SAFETY: the pointer is to a live value of the header's size.
        api.check(unsafe { (api.unique_id)(&mut id) }, "making a group")?;
        Ok(id.0)
    }

    /// Joins the group `id` as member `rank` of `count`. Each needs a GPU of its own.
    ///
    /// It waits for the others, and meanwhile keeps calling `watch`, whose error ends the wait.
    pub fn join(
        device: Device,
        id: [u8; Self::ID_BYTES],
        rank: usize,
        count: usize,
        watch: Watch<'_>,
    ) -> Result<Self> {
        let Backend::Cuda(gpu) = device.0 else { return Err(Error::Invalid("NCCL joins only GPUs".into())) };
        ensure!(rank < count && c_int::try_from(count).is_ok(), "there is no rank {rank} among {count}");
        // Older releases go on using the place for the communicator from their own thread, so it is never freed.
        let (api, place) = (Api::load()?, Box::into_raw(Box::new(std::ptr::null_mut())));
        // NCCL allocates its buffers itself, and a start cannot be repeated.
        gpu.release_cache()?;
        gpu.bind()?;
        let stream = Handle(stream::create(stream::StreamKind::NonBlocking).during("creating a stream")?);
        let event =
            Handle(event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING).during("creating an event")?);
        let mut config = Config {
            size: size_of::<Config>(),
            magic: 0xcafe_beef,
            version: 21400,
            blocking: 0,
            next: c_int::MIN,
        };
        // SAFETY: the pointers are to live values, and the GPU's primary context is current.
        let (code, raw) = unsafe {
            ((api.init_rank)(place, count as c_int, UniqueId(id), rank as c_int, &mut config), *place)
        };
        let joined = Self { api, gpu, raw: (!raw.is_null()).then_some(Handle(raw)), stream, event };
        api.check(code, JOINING)?;
        joined.settle(JOINING, watch).map(|()| joined)
    }

    /// The sum of every member's `values`, which hold `f32` and have as many elements on each.
    ///
    /// `meet` must return only when all members have called it. The driver may make an allocation wait for every
    /// GPU of the process, so one member's would never end if another's kernel were waiting for it already.
    ///
    /// It waits for the sum, and meanwhile keeps calling `watch`. An error, from there too, ends the group.
    pub fn sum(
        &mut self,
        values: &Array,
        meet: &mut dyn FnMut() -> Result<()>,
        watch: Watch<'_>,
    ) -> Result<Array> {
        ensure!(values.dtype() == DType::F32, "NCCL sums f32, not {}", values.dtype());
        ensure!(!self.gpu.is_recording(), "a step that is recorded for replay cannot sum over GPUs");
        let values = values.to_device(Device(Backend::Cuda(self.gpu)))?.widened()?.contiguous()?;
        let sum = values.allocate_beside(values.dims(), DType::F32)?;
        meet()?;
        if sum.is_empty() {
            return Ok(sum);
        }
        let Err(cause) = self.run(&values, &sum, watch) else { return Ok(sum) };
        if !self.abort() {
            // The main stream would reuse their memory at once.
            std::mem::forget((values, sum));
        }
        Err(cause)
    }

    fn run(&self, values: &Array, sum: &Array, watch: Watch<'_>) -> Result<()> {
        let (raw, side, event) = (self.raw()?, self.stream.0, self.event.0);
        self.gpu.bind()?;
        // SAFETY: the handles are alive, and both arrays are packed, hold `len` values and outlive the sum. The side
        // stream first waits for the work that fills the one and may still read the other's reused memory.
        unsafe {
            sys::cuEventRecord(event, self.gpu.stream()).during(SUMMING)?;
            sys::cuStreamWaitEvent(side, event, 0).during(SUMMING)?;
            let (from, to) = (values.ptr().raw(), sum.ptr().raw());
            self.api.check((self.api.all_reduce)(from, to, sum.len(), FLOAT32, SUM, raw, side), SUMMING)?;
        }
        // Only then is the kernel on the stream.
        self.settle(SUMMING, watch)?;
        let done = self.wait_apart(None)?;
        loop {
            let outcome = done.recv_timeout(20 * PAUSE);
            // A kernel also ends when NCCL gives up.
            self.is_busy(SUMMING)?;
            match outcome {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => watch()?,
                Err(RecvTimeoutError::Disconnected) => unreachable!("the thread answers"),
            }
        }
    }

    fn raw(&self) -> Result<Raw> {
        self.raw.as_ref().map(|raw| raw.0).ok_or_else(|| Error::Device("NCCL has failed before".into()))
    }

    /// Whether NCCL's own threads are still at the last call.
    fn is_busy(&self, activity: &str) -> Result<bool> {
        let mut state = 0;
        // SAFETY: the communicator is alive, and the pointer is to a live integer.
        self.api.check(unsafe { (self.api.async_error)(self.raw()?, &mut state) }, activity)?;
        self.api.check(state, activity).map(|()| state == IN_PROGRESS)
    }

    fn settle(&self, activity: &str, watch: Watch<'_>) -> Result<()> {
        while self.is_busy(activity)? {
            watch()?;
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// Has a thread abort a communicator, if one is given, and tell when the side stream is idle.
    fn wait_apart(&self, aborted: Option<Handle<c_void>>) -> Result<Receiver<Result<()>>> {
        let ((sender, receiver), api, gpu, side) = (channel(), self.api, self.gpu, Handle(self.stream.0));
        let wait = move || {
            let side = side;
            gpu.bind()?;
            // SAFETY: the communicator is not used again, and the stream is destroyed only once it has been idle.
            unsafe {
                if let Some(raw) = aborted {
                    (api.abort)(raw.0);
                }
                sys::cuStreamSynchronize(side.0).during(SUMMING)
            }
        };
        let thread =
            std::thread::Builder::new().name("omega NCCL".into()).spawn(move || _ = sender.send(wait()));
        thread
            .map(|_| receiver)
            .map_err(|cause| Error::Device(format!("NCCL has no thread to wait on: {cause}")))
    }

    /// Ends the group, and tells whether a sum that was under way has stopped.
    fn abort(&mut self) -> bool {
        let Some(raw) = self.raw.take() else { return true };
        self.wait_apart(Some(raw)).is_ok_and(|done| done.recv_timeout(ABORT_TIMEOUT).is_ok())
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // After a failed sum, a thread may still be waiting for the stream.
        if self.raw.is_some() && self.abort() && self.gpu.bind().is_ok() {
            // SAFETY: both are alive, have no work left, and are not used again.
            unsafe {
                sys::cuEventDestroy_v2(self.event.0);
                sys::cuStreamDestroy_v2(self.stream.0);
            }
        }
    }
}
