//! From CUDA source to a loaded module, through NVRTC and a cache on disk.

use super::{Gpu, Handle, Status, lock};
use crate::{DType, Error, Result};
use cudarc::driver::sys as driver;
use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys::{self, nvrtcResult};
use std::ffi::{CStr, CString, c_char};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fmt, fs, io};

/// A `.cu` file, compiled when one of its kernels is first launched: once for each GPU and set of
/// [`Define`]s.
pub(crate) struct Source {
    /// Names and texts: the `.cu` file, then the headers that it may include.
    files: &'static [(&'static str, &'static str)],
    modules: Mutex<Vec<Module>>,
}

struct Module {
    gpu: usize,
    defines: Vec<Define>,
    handle: Handle<driver::CUmod_st>,
}

/// The [`Source`] of a file in `kernels/`, followed by the headers that it includes besides `common.cuh`.
macro_rules! source {
    ($($file:literal),+) => {
        $crate::cuda::Source::new(&[$($crate::cuda::source!(@file $file),)+ $crate::cuda::source!(@file "common.cuh")])
    };
    (@file $file:literal) => {
        ($file, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/cuda/kernels/", $file)))
    };
}
pub(crate) use source;

/// A macro that a source is compiled with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Define {
    Number(&'static str, usize),
    Word(&'static str, &'static str),
}

impl Define {
    /// `T` as the type that `common.cuh` has for `dtype`.
    pub fn element(dtype: DType) -> Self {
        Self::Word("T", dtype.name())
    }
}

impl fmt::Display for Define {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(name, value) => write!(f, "{name}={value}"),
            Self::Word(name, value) => write!(f, "{name}={value}"),
        }
    }
}

impl Source {
    pub const fn new(files: &'static [(&'static str, &'static str)]) -> Self {
        Self { files, modules: Mutex::new(Vec::new()) }
    }

    pub(super) fn module(&self, gpu: &Gpu, defines: &[Define]) -> Result<driver::CUmodule> {
        let mut modules = lock(&self.modules);
        if let Some(module) = modules.iter().find(|m| m.gpu == gpu.ordinal && m.defines == defines) {
            return Ok(module.handle.0);
        }
        let cubin = self.cubin(gpu, defines)?;
        let mut module = std::ptr::null_mut();
        // SAFETY: the image is NVRTC's output, whole by its checksum.
        unsafe { driver::cuModuleLoadData(&mut module, cubin.as_ptr().cast()) }
            .during(&format!("loading {}", self.files[0].0))?;
        modules.push(Module { gpu: gpu.ordinal, defines: defines.to_vec(), handle: Handle(module) });
        Ok(module)
    }

    fn cubin(&self, gpu: &Gpu, defines: &[Define]) -> Result<Vec<u8>> {
        // Only sm_90a has the warpgroup instructions that attention uses on Hopper.
        let suffix = if gpu.architecture == 90 { "a" } else { "" };
        let options = [format!("--gpu-architecture=sm_{}{suffix}", gpu.architecture), "--std=c++17".into()];
        // As options, the macros would reach into NVRTC's built-in header too, and break it.
        let defines: String = defines
            .iter()
            .map(|define| format!("#define {}\n", define.to_string().replacen('=', " ", 1)))
            .collect();
        let key = (self.files, &defines, &options, gpu.versions.nvrtc);
        cached(self.files[0].0, key, || self.compile(&defines, &options))
    }

    fn compile(&self, defines: &str, options: &[String]) -> Result<Vec<u8>> {
        let c_string = |text: &str| CString::new(text).expect("sources hold no NUL");
        let (names, mut texts): (Vec<_>, Vec<_>) =
            self.files.iter().map(|(name, text)| (c_string(name), c_string(text))).unzip();
        texts[0] = c_string(&format!("{defines}#line 1\n{}", self.files[0].1));
        let pointers = |all: &[CString]| all.iter().map(|one| one.as_ptr()).collect::<Vec<*const c_char>>();
        let (names, texts) = (pointers(&names), pointers(&texts));
        let mut program = std::ptr::null_mut();
        let headers = self.files.len() as i32 - 1;
        // SAFETY: both lists hold `1 + headers` strings, which outlive the program.
        unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                texts[0],
                names[0],
                headers,
                texts[1..].as_ptr(),
                names[1..].as_ptr(),
            )
        }
        .during("reading a source")?;
        // SAFETY: the program was just created, and is destroyed only afterwards.
        let cubin = unsafe { build(program, self.files[0].0, defines, options) };
        // SAFETY: nothing uses the program after this.
        unsafe { result::destroy_program(program) }.during("cleaning up")?;
        cubin
    }
}

/// # Safety
///
/// `program` must be alive.
unsafe fn build(
    program: sys::nvrtcProgram,
    name: &str,
    defines: &str,
    options: &[String],
) -> Result<Vec<u8>> {
    // SAFETY: the program is alive, a log ends in NUL, and the image gets the size that NVRTC asks for.
    unsafe {
        if let Err(NvrtcError(status)) = result::compile_program(program, options) {
            let log = result::get_program_log(program).during("reading its log")?;
            let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
            let remedy = match status {
                nvrtcResult::NVRTC_ERROR_INVALID_OPTION => "install an NVRTC that supports this GPU",
                nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE => {
                    "put the folder of libnvrtc-builtins in LD_LIBRARY_PATH"
                }
                _ => "please report this",
            };
            let options = options.join(" ");
            return Err(Error::Device(format!(
                "NVRTC cannot compile {name} ({options}); {remedy}:\n{defines}{log}"
            )));
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).during("measuring its output")?;
        let mut cubin = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).during("handing over its output")?;
        Ok(cubin)
    }
}

impl<T> Status for std::result::Result<T, NvrtcError> {
    type Value = T;

    fn during(self, activity: &str) -> Result<T> {
        self.map_err(|NvrtcError(status)| Error::Device(format!("NVRTC failed while {activity}: {status:?}")))
    }
}

impl Status for nvrtcResult {
    type Value = ();

    fn during(self, activity: &str) -> Result<()> {
        self.result().during(activity)
    }
}

/// Another release of Rust may hash differently, which only makes the cache miss.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What `make` gave for this key in an earlier run, or else gives now.
pub(crate) fn cached(name: &str, key: impl Hash, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let path = cache_folder().map(|folder| folder.join(format!("{name}-{:016x}", hash(key))));
    if let Some(bytes) = path.as_deref().and_then(read_cached) {
        return Ok(bytes);
    }
    let bytes = make()?;
    if let Some(path) = path {
        // Without a cache the next run does the work again.
        _ = write_cached(&path, &bytes);
    }
    Ok(bytes)
}

fn cache_folder() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    named("OMEGA_CUDA_CACHE").or_else(|| Some(user_cache()?.join("omega").join("cuda")))
}

/// A cached file is the image followed by its checksum, since the driver trusts what it is given.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    let (cubin, checksum) = bytes.split_last_chunk()?;
    (hash(cubin).to_le_bytes() == *checksum).then(|| cubin.to_vec())
}

fn write_cached(path: &Path, cubin: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let temporary = path.with_added_extension(std::process::id().to_string());
    fs::write(&temporary, [cubin, &hash(cubin).to_le_bytes()].concat())
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| _ = fs::remove_file(&temporary))
}
