//! Starting the driver. cudarc panics where it is missing, so nothing calls cudarc before these checks have passed.

use super::Version;
use crate::cuda::Status;
use crate::{CudaLibrary, Error, Result};
use cudarc::driver::result::device;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::sync::LazyLock;

const NO_DRIVER: &str = "no NVIDIA driver was found (libcuda); install one, start the container with access to the \
                         GPU, or use the device `cpu`";

struct Driver {
    /// The newest CUDA that it supports, if one is installed.
    version: Option<Version>,
    /// Each GPU's compute capability, if it starts.
    architectures: Result<Vec<u32>>,
}

static DRIVER: LazyLock<Driver> = LazyLock::new(|| match load() {
    Ok(version) => Driver { version: Some(version), architectures: start(version) },
    Err(cause) => Driver { version: None, architectures: Err(cause) },
});

pub(super) fn version() -> Option<Version> {
    DRIVER.version
}

/// The compute capability of each GPU that the driver sees: 90 for 9.0.
pub(crate) fn architectures() -> Result<&'static [u32]> {
    DRIVER.architectures.as_deref().map_err(Error::clone)
}

/// Whether a driver is installed, even one that does not start.
pub(crate) fn has_driver() -> bool {
    version().is_some()
}

pub(super) fn describe() -> CudaLibrary {
    CudaLibrary {
        name: "driver",
        version: version().map(|(major, minor)| format!("{major}.{minor}")),
        path: None,
        problem: architectures().err().map(|cause| cause.to_string()),
        passed_over: Vec::new(),
    }
}

fn refuse<T>(text: impl Into<String>) -> Result<T> {
    Err(Error::Device(text.into()))
}

fn load() -> Result<Version> {
    #[cfg(windows)]
    leave_out_current_directory();
    let mut number = 0;
    // SAFETY: the library's initialisers have no preconditions, and every release has these functions.
    unsafe {
        if !sys::is_culib_present() {
            return refuse(NO_DRIVER);
        }
        if sys::cuInit(0) == CUresult::CUDA_ERROR_STUB_LIBRARY {
            return refuse(format!(
                "{NO_DRIVER}; if there is one, take the toolkit's `stubs` folder out of LD_LIBRARY_PATH"
            ));
        }
        sys::cuDriverGetVersion(&mut number).during("reading the driver's version")?;
    }
    Ok((number / 1000, number % 1000 / 10))
}

/// cudarc asks for the driver by several bare names, which Windows would look for in the current directory too.
#[cfg(windows)]
fn leave_out_current_directory() {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetDllDirectoryW(len: u32, buffer: *mut u16) -> u32;
        fn SetDllDirectoryW(path: *const u16) -> i32;
    }
    // SAFETY: a length of 0 only asks for the size, and the path ends in NUL.
    unsafe {
        // A folder that the program has set already takes the current directory's place.
        if GetDllDirectoryW(0, std::ptr::null_mut()) <= 1 {
            SetDllDirectoryW([0].as_ptr());
        }
    }
}

fn start((major, minor): Version) -> Result<Vec<u32>> {
    // SAFETY: the library is loaded. A second call gives the first one's status.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_ERROR_NO_DEVICE => {
            return refuse(
                "the NVIDIA driver sees no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use the \
                 device `cpu`",
            );
        }
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            return refuse("the NVIDIA driver's library and kernel module differ in version; reboot");
        }
        status => status.during("starting the driver")?,
    }
    if major < super::OLDEST {
        return refuse(format!(
            "the NVIDIA driver is too old: it supports CUDA {major}.{minor}, and omega needs 12.0; \
             install driver 525 or later"
        ));
    }
    (0..device::get_count().during("counting the GPUs")?).map(architecture).collect()
}

fn architecture(ordinal: i32) -> Result<u32> {
    let device = device::get(ordinal).during("finding the GPU")?;
    // SAFETY: the driver gave this device.
    let read = |name| unsafe { device::get_attribute(device, name) }.during("reading the GPU's properties");
    let major = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok((10 * major + read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?) as u32)
}
