//! An opened GPU: its memory, its compiler, its stream of work and its libraries.
//!
//! All work goes to one stream in the order of the calls, from any thread. So a buffer can be reused as
//! soon as it is dropped, and the host waits only in a download or a `synchronize`.

mod arena;
mod blas;
mod blas_api;
mod blas_lt;
mod compile;
mod download;
mod fault;
mod free_list;
mod graph;
mod launch;
pub(crate) mod libraries;
mod memory;
mod nvrtc;
mod pool;
mod profile;
mod traffic;
mod transfer;

pub(crate) use blas::{Gemm, Matrices};
pub(crate) use compile::{Define, Source, cached, overwrite_cached, source};
pub(crate) use download::Transfer;
pub(crate) use graph::{Graph, RandomKey};
pub(crate) use launch::{Argument, Grid, Kernel, Plain};
pub(crate) use memory::{Buffer, Ptr};

use super::trust;
use crate::{Error, Result};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Each GPU is opened once and stays open.
static GPUS: [OnceLock<Gpu>; 64] = [const { OnceLock::new() }; 64];

pub(crate) struct Gpu {
    pub ordinal: usize,
    pub name: String,
    /// The compute capability: 90 for 9.0.
    pub architecture: u32,
    pub multiprocessors: usize,
    /// The most shared memory that a block can ask for, in bytes.
    pub max_shared: usize,
    pub(super) verdicts: trust::Verdicts,
    versions: libraries::Versions,
    context: Handle<sys::CUctx_st>,
    main: Lane,
    /// Where a thread's work goes while it records a graph, so that other threads' work stays out of it.
    recording: Lane,
    recorder: Mutex<()>,
    pool: Mutex<memory::Pool>,
    staging: Mutex<transfer::Staging>,
    fault: fault::Flag,
    profile: Option<Mutex<profile::Profile>>,
}

/// A stream, and the cuBLAS state that is bound to it.
struct Lane {
    stream: Handle<sys::CUstream_st>,
    blas: Mutex<Option<blas::Blas>>,
}

impl Lane {
    fn new() -> Result<Self> {
        Ok(Self { stream: new_stream()?, blas: Mutex::new(None) })
    }
}

/// An opaque pointer of one of NVIDIA's libraries.
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: the libraries' objects belong to a context and not to a thread. Those that two threads must not
// use at once are kept behind a mutex.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal == other.ordinal
    }
}

impl Eq for Gpu {}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = lock(&OPENING);
        let architectures = libraries::architectures()?;
        let count = architectures.len().min(GPUS.len());
        if ordinal >= count {
            return Err(Error::Device(format!(
                "there is no cuda:{ordinal}: the driver sees {count} GPU(s), numbered from 0; \
                 choose one of those, or check CUDA_VISIBLE_DEVICES"
            )));
        }
        if let Some(gpu) = GPUS[ordinal].get() {
            return Ok(gpu);
        }
        let gpu = Self::new(ordinal, architectures[ordinal])?;
        Ok(GPUS[ordinal].get_or_init(|| gpu))
    }

    fn new(ordinal: usize, architecture: u32) -> Result<Self> {
        let versions = libraries::load(architecture)?;
        let device = result::device::get(ordinal as i32).during("finding the GPU")?;
        let attribute = |attribute| {
            // SAFETY: the driver gave this device.
            let value = unsafe { result::device::get_attribute(device, attribute) };
            value.during("reading the GPU's properties").map(|value| value as usize)
        };
        // SAFETY: the driver gave this device, and the context is never released.
        let context = unsafe { result::primary_ctx::retain(device) }.during("opening the GPU")?;
        // SAFETY: the context was just retained.
        unsafe { sys::cuCtxSetCurrent(context) }.during("opening the GPU")?;
        Ok(Self {
            ordinal,
            name: result::device::get_name(device).during("reading the GPU's name")?,
            architecture,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            max_shared: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            verdicts: trust::Verdicts::default(),
            versions,
            context: Handle(context),
            main: Lane::new()?,
            recording: Lane::new()?,
            recorder: Mutex::new(()),
            pool: Mutex::new(memory::Pool::new()),
            staging: Mutex::new(transfer::Staging::new()?),
            fault: fault::Flag::new()?,
            profile: profile::Profile::if_asked().map(Mutex::new),
        })
    }

    pub(super) fn forever(&self) -> &'static Self {
        GPUS[self.ordinal].get().expect("every `Gpu` lives in `GPUS`")
    }

    /// Points the calling thread at this GPU. Every call into NVIDIA's libraries comes after it.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxSetCurrent(self.context.0) }.during("selecting the GPU")
    }

    fn lane(&self) -> &Lane {
        if self.is_recording() { &self.recording } else { &self.main }
    }

    /// Where the calling thread's work goes now. It changes while a graph is recorded, so do not keep it.
    pub fn stream(&self) -> sys::CUstream {
        self.lane().stream.0
    }

    /// Waits for all work so far, and reports a bad value that a kernel met.
    pub fn synchronize(&self) -> Result<()> {
        self.note_read()?;
        self.wait()?;
        // A bad value is the program's to hear of.
        if trust::is_checking() { Ok(()) } else { self.fault.take() }
    }

    pub fn wait(&self) -> Result<()> {
        self.bind()?;
        // SAFETY: the stream is never destroyed.
        unsafe { sys::cuStreamSynchronize(self.main.stream.0) }.during("waiting for the GPU")?;
        self.profile.as_ref().map_or(Ok(()), |profile| lock(profile).collect())
    }
}

fn new_stream() -> Result<Handle<sys::CUstream_st>> {
    result::stream::create(result::stream::StreamKind::NonBlocking).during("creating a stream").map(Handle)
}

/// A panic elsewhere leaves these structures whole, so a poisoned lock is as good as any.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether an environment variable is set to 1 or to 0.
pub(crate) fn switch(name: &str) -> Option<bool> {
    match std::env::var(name).ok()?.as_str() {
        "1" => Some(true),
        "0" => Some(false),
        _ => None,
    }
}

/// Turns a library's status into a `Result`.
pub(crate) trait Status {
    type Value;

    /// `activity` completes "failed while ..".
    fn during(self, activity: &str) -> Result<Self::Value>;
}

impl<T> Status for std::result::Result<T, DriverError> {
    type Value = T;

    #[inline]
    fn during(self, activity: &str) -> Result<T> {
        self.map_err(|error| driver_failure(error, activity))
    }
}

impl Status for CUresult {
    type Value = ();

    #[inline]
    fn during(self, activity: &str) -> Result<()> {
        self.result().during(activity)
    }
}

#[cold]
fn driver_failure(error: DriverError, activity: &str) -> Error {
    let remedy = match error.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            "; stop other programs that use the GPU, or use a smaller batch"
        }
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
        | CUresult::CUDA_ERROR_LAUNCH_FAILED => {
            "; an earlier kernel crashed: rerun with CUDA_LAUNCH_BLOCKING=1 to see which, and report it"
        }
        _ => "",
    };
    let cause = error.error_string().map_or("unknown error".into(), |text| text.to_string_lossy());
    Error::Device(format!("CUDA failed while {activity}: {cause} ({:?}){remedy}", error.0))
}
