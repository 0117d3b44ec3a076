//! Finding NVIDIA's libraries, and saying what to install where they are missing or do not fit.
//!
//! cudarc panics on a missing library or symbol, so nothing calls it before these checks have passed.

use super::{Status, blas_api};
use crate::{Error, Result};
use cudarc::driver::sys::{self, CUresult};
use cudarc::nvrtc;
use std::sync::OnceLock;

/// A release of CUDA, as major and minor number.
pub(super) type Version = (i32, i32);

const OLDEST: Version = (12, 0);

const NO_DRIVER: &str = "no NVIDIA driver was found (libcuda); install one, start the container with access to the \
                         GPU, or use the device `cpu`";

#[derive(Clone, Copy)]
pub(super) struct Versions {
    /// The newest CUDA that the driver supports.
    pub driver: Version,
    pub nvrtc: Version,
}

fn refuse<T>(text: impl Into<String>) -> Result<T> {
    Err(Error::Device(text.into()))
}

/// How many GPUs the driver sees.
pub(crate) fn gpu_count() -> Result<usize> {
    driver_version()?;
    cudarc::driver::result::device::get_count().during("counting the GPUs").map(|count| count as usize)
}

/// Whether a driver is installed, even one that does not start.
pub(crate) fn has_driver() -> bool {
    !matches!(driver_version(), Err(Error::Device(cause)) if cause == NO_DRIVER)
}

/// Starts the driver.
fn driver_version() -> Result<Version> {
    static VERSION: OnceLock<Result<Version>> = OnceLock::new();
    VERSION.get_or_init(start_driver).clone()
}

fn start_driver() -> Result<Version> {
    // SAFETY: loading runs the library's initialisers, which have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return refuse(NO_DRIVER);
    }
    // SAFETY: the library is there, and every release has this function.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_ERROR_STUB_LIBRARY => return refuse(NO_DRIVER),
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
    let mut number = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut number) }.during("reading the driver's version")?;
    let (major, minor) = (number / 1000, number % 1000 / 10);
    if (major, minor) < OLDEST {
        return refuse(format!(
            "the NVIDIA driver is too old: it supports CUDA {major}.{minor}, and omega needs 12.0; \
             install driver 525 or later"
        ));
    }
    Ok((major, minor))
}

/// Checks that the driver, the compiler and cuBLAS are there and fit each other.
pub(super) fn load() -> Result<Versions> {
    let driver = driver_version()?;
    let release = driver.0.min(13);
    let remedy = |package: &str| {
        let suffix = if release == 12 { "-cu12" } else { "" };
        format!(
            "install the CUDA {release} toolkit or the pip package `{package}{suffix}`, and put its `lib` \
             folder first in LD_LIBRARY_PATH"
        )
    };
    // SAFETY: loading runs the library's initialisers, which have no preconditions.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return refuse(format!("NVRTC was not found (libnvrtc); {}", remedy("nvidia-cuda-nvrtc")));
    }
    let mut nvrtc = (0, 0);
    // SAFETY: the library is there, and the pointers are to live integers.
    unsafe { nvrtc::sys::nvrtcVersion(&mut nvrtc.0, &mut nvrtc.1) }.during("reading its version")?;
    let (major, minor) = nvrtc;
    if nvrtc < OLDEST {
        return refuse(format!("NVRTC {major}.{minor} is too old; {}", remedy("nvidia-cuda-nvrtc")));
    }
    if major > driver.0 {
        return refuse(format!(
            "the NVIDIA driver is too old for NVRTC {major}.{minor}: it supports CUDA {}.{}; update the \
             driver, or {}",
            driver.0,
            driver.1,
            remedy("nvidia-cuda-nvrtc")
        ));
    }
    if !blas_api::is_present() {
        return refuse(format!("cuBLAS was not found (libcublas, libcublasLt); {}", remedy("nvidia-cublas")));
    }
    Ok(Versions { driver, nvrtc })
}
