//! Loading one copy of a library whole, or telling why it is of no use.
//!
//! NVRTC and cuDNN load their other parts by name when they first need them, and cuDNN aborts the process if that
//! fails. So every part is loaded here beforehand, from the same folder, and the name then finds it.

use super::{Version, places};
use libloading::Library;
use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};

/// Why a copy is passed over. It completes "PATH ..".
pub(crate) type Unfit = String;

/// The name of a library's file. `version` is the major one, but for NVRTC's builtins.
pub(super) fn file_name(library: &str, version: &str) -> String {
    file_name_on(cfg!(windows), library, version)
}

fn file_name_on(windows: bool, library: &str, version: &str) -> String {
    match (windows, library) {
        (false, _) => format!("lib{library}.so.{version}"),
        (true, "nvrtc") => format!("nvrtc64_{version}0_0.dll"),
        (true, _) => format!("{library}64_{}.dll", version.replace('.', "")),
    }
}

/// One copy of a library, and those of its files that are loaded.
pub(crate) struct Loaded {
    /// The file that it was found by.
    pub path: PathBuf,
    pub version: String,
    /// The number of its installation.
    pub(super) installation: usize,
    is_guessed: bool,
    parts: Vec<Library>,
}

impl Loaded {
    pub(super) fn new(path: PathBuf, installation: usize, is_guessed: bool) -> Self {
        Self { path, version: String::new(), installation, is_guessed, parts: Vec::new() }
    }

    /// # Safety
    ///
    /// `F` must be the function's type, and not be called once this is dropped.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Unfit> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        // SAFETY: as the caller promises.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    pub fn address(&self, name: &str) -> Result<*mut c_void, Unfit> {
        // SAFETY: any symbol has an address.
        let find = |part: &Library| unsafe { part.get::<*mut c_void>(name) }.ok().map(|symbol| *symbol);
        self.parts.iter().find_map(find).ok_or_else(|| format!("lacks the function {name}"))
    }

    /// Loads a file that lies beside the first.
    fn add(&mut self, library: &str, version: &str) -> Result<(), Unfit> {
        let name = file_name(library, version);
        let file = self.path.with_file_name(&name);
        if !file.is_file() {
            return Err(format!("has no {name} beside it"));
        }
        let exposed =
            || file.parent().and_then(places::open_to_others).or_else(|| places::open_to_others(&file));
        if let Some(part) = self.is_guessed.then(exposed).flatten() {
            return Err(format!(
                "could be replaced by another user, through {} (if you trust it, name its folder in {})",
                part.display(),
                places::ONLY
            ));
        }
        // No other part refers to NVRTC by name, so several copies of it can be compared.
        self.parts.push(open(&file, !library.starts_with("nvrtc"))?);
        Ok(())
    }

    pub(super) fn load_nvrtc(&mut self, major: i32) -> Result<Version, Unfit> {
        self.add("nvrtc", &major.to_string())?;
        let mut version = (0, 0);
        // SAFETY: this is the signature in `nvrtc.h`.
        unsafe {
            let read: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                self.function("nvrtcVersion")?;
            read(&mut version.0, &mut version.1);
        }
        self.version = format!("{}.{}", version.0, version.1);
        self.is_of(version.0, major)?;
        self.add("nvrtc-builtins", &self.version.clone())?;
        Ok(version)
    }

    pub(super) fn load_cublas(&mut self, major: i32) -> Result<(), Unfit> {
        self.add("cublasLt", &major.to_string())?;
        self.add("cublas", &major.to_string())?;
        let [(own_major, own), (_, lt)] =
            [self.release("cublasGetProperty")?, self.release("cublasLtGetProperty")?];
        self.is_of(own_major, major)?;
        if own != lt {
            return Err(format!("is cuBLAS {own}, but lies beside cuBLASLt {lt}"));
        }
        self.version = own;
        crate::cuda::runtime::blas_api::check(self)
    }

    /// Its graph library has the whole backend API. `libcudnn` only passes calls on to it, or aborts.
    pub(super) fn load_cudnn(&mut self, major: i32, architectures: &[u32]) -> Result<(), Unfit> {
        self.add("cudnn_graph", "9")?;
        // SAFETY: this is the signature of both in `cudnn_graph.h`.
        let number =
            |name| unsafe { self.function::<unsafe extern "C" fn() -> usize>(name).map(|read| read()) };
        let (version, cuda) = (number("cudnnGetVersion")?, number("cudnnGetCudartVersion")?);
        self.version = dotted(version);
        // It would load the cuBLASLt and NVRTC of its own release.
        self.is_of((cuda / 1000) as i32, major)?;
        if version >= 91100 && architectures.iter().any(|&architecture| architecture < 75) {
            return Err(format!(
                "is cuDNN {}, and from 9.11 on it needs compute capability 7.5",
                self.version
            ));
        }
        for part in ["cudnn_heuristic", "cudnn_engines_precompiled", "cudnn_engines_runtime_compiled"] {
            self.add(part, "9")?;
        }
        // Only some releases have these, or need them.
        for part in ["cudnn_ops", "cudnn_engines_tensor_ir"] {
            if self.path.with_file_name(file_name(part, "9")).is_file() {
                self.add(part, "9")?;
            }
        }
        Ok(())
    }

    pub(super) fn load_nccl(&mut self) -> Result<(), Unfit> {
        self.add("nccl", "2")?;
        let mut version = 0;
        // SAFETY: this is the signature in `nccl.h`.
        unsafe {
            self.function::<unsafe extern "C" fn(*mut c_int) -> c_int>("ncclGetVersion")?(&mut version)
        };
        self.version = dotted(version as usize);
        if version < 21400 { Err("is older than 2.14, and so cannot be interrupted".into()) } else { Ok(()) }
    }

    fn is_of(&self, major: i32, wanted: i32) -> Result<(), Unfit> {
        if major == wanted { Ok(()) } else { Err(format!("is for CUDA {major}, and not {wanted}")) }
    }

    /// The major number and the whole version, from a function that gives them in turn.
    fn release(&self, name: &str) -> Result<(i32, String), Unfit> {
        let mut numbers = [0; 3];
        for (property, number) in (0..).zip(&mut numbers) {
            // SAFETY: this is the signature in `cublas_api.h` and `cublasLt.h`.
            unsafe {
                self.function::<unsafe extern "C" fn(c_int, *mut c_int) -> c_int>(name)?(property, number)
            };
        }
        let [major, minor, patch] = numbers;
        Ok((major, format!("{major}.{minor}.{patch}")))
    }
}

fn dotted(version: usize) -> String {
    format!("{}.{}.{}", version / 10000, version / 100 % 100, version % 100)
}

fn does_not_load(error: libloading::Error) -> Unfit {
    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    format!("does not load ({cause})")
}

/// With `only_copy`, the file's name must not already stand for another copy, which its dependents would get.
#[cfg(unix)]
fn open(file: &Path, only_copy: bool) -> Result<Library, Unfit> {
    use libloading::os::unix::{Library, RTLD_NOW};
    let name = file.file_name().unwrap_or_default();
    // SAFETY: the libraries' initialisers have no preconditions, and each handle is given back as it came.
    unsafe {
        // Binding now finds a part from another release, which would otherwise end the process at the first call.
        let library = Library::open(Some(file), RTLD_NOW).map_err(does_not_load)?.into_raw();
        let (handle, library) = (library, Library::from_raw(library));
        if only_copy && let Ok(named) = Library::open(Some(name), RTLD_NOW | libc::RTLD_NOLOAD) {
            let named = named.into_raw();
            drop(Library::from_raw(named));
            if named != handle {
                return Err(format!(
                    "would be mixed with a {} that was loaded before (put its folder first in LD_LIBRARY_PATH)",
                    name.display()
                ));
            }
        }
        Ok(library.into())
    }
}

#[cfg(windows)]
fn open(file: &Path, _only_copy: bool) -> Result<Library, Unfit> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    // SAFETY: the libraries' initialisers have no preconditions.
    unsafe { Library::load_with_flags(file, LOAD_WITH_ALTERED_SEARCH_PATH) }
        .map(Into::into)
        .map_err(does_not_load)
}

#[cfg(test)]
mod tests {
    #[test]
    fn files_have_nvidias_names_on_windows() {
        for (library, version, name) in [
            ("nvrtc", "12", "nvrtc64_120_0.dll"),
            ("nvrtc", "13", "nvrtc64_130_0.dll"),
            ("nvrtc-builtins", "12.6", "nvrtc-builtins64_126.dll"),
            ("cublasLt", "13", "cublasLt64_13.dll"),
            ("cudnn_graph", "9", "cudnn_graph64_9.dll"),
        ] {
            assert_eq!(super::file_name_on(true, library, version), name);
        }
    }
}
