//! Where an array lives, and how exactly it is multiplied.

#[cfg(feature = "cuda")]
use crate::cuda::{Gpu, libraries};
use crate::{CudaLibrary, Error, Result, SelfCheck, notes};
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// The CPU or one opened GPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Device(pub(crate) Backend);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Backend {
    #[default]
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda(&'static Gpu),
}

/// The device's implementation of the `Kernels` trait that is in scope.
macro_rules! on {
    ($device:expr) => {
        match $device.0 {
            $crate::device::Backend::Cpu => &$crate::cpu::Cpu as &dyn Kernels,
            #[cfg(feature = "cuda")]
            $crate::device::Backend::Cuda(gpu) => gpu as &dyn Kernels,
        }
    };
}
pub(crate) use on;

impl Device {
    /// The processor, with all of rayon's threads.
    pub const CPU: Self = Self(Backend::Cpu);

    /// Whether this is the CPU.
    pub fn is_cpu(self) -> bool {
        self == Self::CPU
    }

    /// Opens the NVIDIA GPU with this number, counted from 0. An error says what is missing and how to get it.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        #[cfg(feature = "cuda")]
        return Gpu::open(ordinal).map(|gpu| Self(Backend::Cuda(gpu)));
        #[cfg(not(feature = "cuda"))]
        Err(Error::Device(format!("cuda:{ordinal} needs omega's `cuda` feature; turn it on and build again")))
    }

    /// The first GPU if it can be opened, and otherwise the CPU. Where there is an NVIDIA driver, a note on standard
    /// error then says why.
    pub fn auto() -> Self {
        Self::cuda_or_note(0, "using the CPU").unwrap_or(Self::CPU)
    }

    /// Opens every GPU that can be opened. A note on standard error says why one is not among them.
    pub fn gpus() -> Vec<Self> {
        let count = Self::gpu_count().unwrap_or(1);
        (0..count).filter_map(|ordinal| Self::cuda_or_note(ordinal, "leaving a GPU out")).collect()
    }

    /// How many GPUs the NVIDIA driver sees, or why it does not start. It opens none.
    pub fn gpu_count() -> Result<usize> {
        #[cfg(feature = "cuda")]
        return libraries::architectures().map(<[_]>::len);
        #[cfg(not(feature = "cuda"))]
        Ok(0)
    }

    /// The driver and the libraries that GPUs use, with the cure for each that is missing. It needs no GPU.
    pub fn cuda_libraries() -> Vec<CudaLibrary> {
        #[cfg(feature = "cuda")]
        return libraries::describe();
        #[cfg(not(feature = "cuda"))]
        Vec::new()
    }

    fn cuda_or_note(ordinal: usize, outcome: &str) -> Option<Self> {
        static NOTED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        let cause = match Self::cuda(ordinal) {
            Ok(gpu) => return Some(gpu),
            Err(cause) => cause,
        };
        #[cfg(feature = "cuda")]
        let is_expected = libraries::has_driver();
        #[cfg(not(feature = "cuda"))]
        let is_expected = false;
        let mut noted = NOTED.lock().unwrap_or_else(PoisonError::into_inner);
        if is_expected && !noted.contains(&ordinal) {
            noted.push(ordinal);
            notes::write(&format!("{outcome}, because cuda:{ordinal} does not open: {cause}"));
        }
        None
    }

    /// `CPU`, or a GPU's model, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Backend::Cpu => "CPU",
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => &gpu.name,
        }
    }

    /// A GPU's compute capability, such as `(9, 0)`. The CPU gives `None`.
    pub fn compute_capability(self) -> Option<(u32, u32)> {
        match self.0 {
            Backend::Cpu => None,
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => Some((gpu.architecture / 10, gpu.architecture % 10)),
        }
    }

    /// Compares each fast path that this GPU can take with the plain kernel, afresh. The CPU has none.
    ///
    /// A path makes this check by itself when it is first used, and gives way to the plain kernel if it fails.
    pub fn self_checks(self) -> Vec<SelfCheck> {
        match self.0 {
            Backend::Cpu => Vec::new(),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.self_checks(),
        }
    }

    /// How a GPU's memory is used. The CPU gives `None`.
    pub fn memory(self) -> Result<Option<Memory>> {
        match self.0 {
            Backend::Cpu => Ok(None),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.memory().map(Some),
        }
    }

    /// The bytes that this program's tensors and workspaces hold on this device. It does not wait for the device.
    ///
    /// The CPU leaves out tensors of under a kilobyte.
    pub fn used_bytes(self) -> usize {
        match self.0 {
            Backend::Cpu => crate::cpu::used_bytes(),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.used_bytes(),
        }
    }

    /// Hands cached memory back, for other programs to use: that of dropped tensors and, on the CPU, packed weights.
    pub fn release_memory(self) -> Result<()> {
        match self.0 {
            Backend::Cpu => crate::cpu::release_memory(),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.release_cache()?,
        }
        Ok(())
    }

    /// The convolution algorithms that a GPU has chosen so far, as text for a checkpoint. The CPU gives none.
    ///
    /// A GPU chooses by timing, and algorithms differ in rounding.
    pub fn kernel_choices(self) -> String {
        match self.0 {
            Backend::Cpu => String::new(),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.conv_choices(),
        }
    }

    /// Makes a GPU repeat earlier [`kernel_choices`](Self::kernel_choices). Those that it cannot follow, as they were
    /// made on another model of GPU or with another cuDNN, are made afresh.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn restore_kernel_choices(self, choices: &str) {
        match self.0 {
            Backend::Cpu => {}
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.restore_conv_choices(choices),
        }
    }

    /// Waits until the work given to this device is done.
    ///
    /// A GPU finds a bad index or label only when it gets to that work. It is reported here, or by whatever
    /// reads a value first.
    pub fn synchronize(self) -> Result<()> {
        match self.0 {
            Backend::Cpu => Ok(()),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => gpu.synchronize(),
        }
    }
}

/// Opens `cpu`, `cuda`, `cuda:1` and so on, or `auto`.
impl std::str::FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").and_then(|number| number.parse().ok())) {
            ("cpu", _) => Ok(Self::CPU),
            ("auto", _) => Ok(Self::auto()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(ordinal)) => Self::cuda(ordinal),
            _ => Err(Error::Invalid(format!(
                "unknown device `{name}`: expected `cpu`, `cuda`, `cuda:N` or `auto`"
            ))),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Backend::Cpu => f.write_str("cpu"),
            #[cfg(feature = "cuda")]
            Backend::Cuda(gpu) => write!(f, "cuda:{}", gpu.ordinal),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A GPU's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// All that the GPU has.
    pub total: usize,
    /// What no program holds.
    pub free: usize,
    /// What this program's tensors and workspaces hold.
    pub used: usize,
    /// What this program keeps for its next tensors.
    pub cached: usize,
    /// The most that `used` has been.
    pub peak: usize,
}

/// How exactly matrix products, convolutions and attention multiply `f32` values. Sums are always `f32`.
///
/// Where operands differ, the later variant wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// All 24 bits.
    #[default]
    F32,
    /// 11 bits, on an NVIDIA GPU's tensor cores. The CPU computes as for [`F32`](Self::F32).
    Tf32,
    /// 8 bits: mixed precision. A product's operands are rounded to bf16, and tensors keep the type `f32`.
    ///
    /// The CPU gains speed by it with AVX-512 BF16. A GPU also stores activations as bf16.
    Bf16,
}
