//! From CUDA source to a loaded module, through NVRTC and a cache on disk.

use super::{Gpu, Handle, Status, libraries, lock};
use crate::{DType, Error, Result};
use cudarc::driver::sys as driver;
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
        let image = self.image(gpu, defines)?;
        let mut module = std::ptr::null_mut();
        // SAFETY: the image is NVRTC's output, whole by its checksum.
        unsafe { driver::cuModuleLoadData(&mut module, image.as_ptr().cast()) }
            .during(&format!("loading {}", self.files[0].0))?;
        modules.push(Module { gpu: gpu.ordinal, defines: defines.to_vec(), handle: Handle(module) });
        Ok(module)
    }

    fn image(&self, gpu: &Gpu, defines: &[Define]) -> Result<Vec<u8>> {
        let nvrtc = libraries::nvrtc();
        let target = nvrtc.target(gpu.architecture).expect("no GPU opens that NVRTC cannot serve");
        // As options, the macros would reach into NVRTC's built-in header too, and break it.
        let defines: String = defines
            .iter()
            .map(|define| format!("#define {}\n", define.to_string().replacen('=', " ", 1)))
            .collect();
        let (name, text) = self.files[0];
        cached(name, (self.files, &defines, target, nvrtc.version), || {
            let text = format!("{defines}#line 1\n{text}");
            nvrtc.compile(&[&[(name, &*text)], &self.files[1..]].concat(), target).map_err(|log| {
                Error::Device(format!(
                    "NVRTC cannot compile {name} for {target}; please report this:\n{defines}{log}"
                ))
            })
        })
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
    if let Some(bytes) = cache_path(name, hash(&key)).as_deref().and_then(read_cached) {
        return Ok(bytes);
    }
    make().inspect(|bytes| overwrite_cached(name, key, bytes))
}

/// Sets what [`cached`] gives for this key from now on.
pub(crate) fn overwrite_cached(name: &str, key: impl Hash, bytes: &[u8]) {
    if let Some(path) = cache_path(name, hash(key)) {
        // Without a cache the next run does the work again.
        _ = write_cached(&path, bytes);
    }
}

fn cache_path(name: &str, key: u64) -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = named("OMEGA_CUDA_CACHE").or_else(|| Some(user_cache()?.join("omega").join("cuda")))?;
    Some(folder.join(format!("{name}-{key:016x}")))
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
