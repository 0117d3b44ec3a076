//! NVIDIA's compiler, with the few functions of `nvrtc.h` that omega needs.

use super::libraries::{Loaded, Unfit, Version};
use std::ffi::{CStr, CString, c_char, c_int, c_void};

type Program = *mut c_void;
type Text = *const c_char;

/// The functions that measure and hand over one of a program's outputs.
type Output =
    (unsafe extern "C" fn(Program, *mut usize) -> c_int, unsafe extern "C" fn(Program, *mut u8) -> c_int);

pub(super) struct Nvrtc {
    pub version: Version,
    architectures: Vec<c_int>,
    /// A driver takes machine code from any compiler of its major release, but no PTX from a newer one.
    driver_reads_ptx: bool,
    create: unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, *const Text) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
}

/// What to compile to.
#[derive(Clone, Copy, Hash)]
pub(super) struct Target {
    architecture: u32,
    /// Whether the driver does the rest, since the GPU is newer than NVRTC.
    pub is_ptx: bool,
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.is_ptx, self.architecture) {
            (true, number) => write!(f, "compute_{number}"),
            // Only this has the warpgroup instructions that attention uses on Hopper.
            (false, 90) => f.write_str("sm_90a"),
            (false, number) => write!(f, "sm_{number}"),
        }
    }
}

impl Nvrtc {
    /// It must not be used once `library` is dropped.
    pub fn new(library: &Loaded, version: Version, driver: Option<Version>) -> Result<Self, Unfit> {
        type List = unsafe extern "C" fn(*mut c_int) -> c_int;
        // SAFETY: the signatures are the header's, and the list has the length that NVRTC asks for.
        unsafe {
            let mut count = 0;
            library.function::<List>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.function::<List>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            let output = |name: &str| -> Result<Output, Unfit> {
                Ok((library.function(&format!("{name}Size"))?, library.function(name)?))
            };
            Ok(Self {
                version,
                architectures,
                driver_reads_ptx: driver.is_some_and(|driver| driver >= version),
                create: library.function("nvrtcCreateProgram")?,
                compile: library.function("nvrtcCompileProgram")?,
                destroy: library.function("nvrtcDestroyProgram")?,
                log: output("nvrtcGetProgramLog")?,
                cubin: output("nvrtcGetCUBIN")?,
                ptx: output("nvrtcGetPTX")?,
            })
        }
    }

    /// `None` for a GPU that it cannot serve.
    pub fn target(&self, gpu: u32) -> Option<Target> {
        let architecture =
            self.architectures.iter().map(|&known| known as u32).filter(|&known| known <= gpu).max()?;
        let is_ptx = architecture != gpu;
        (!is_ptx || self.driver_reads_ptx).then_some(Target { architecture, is_ptx })
    }

    /// An image for the driver, or the compiler's log. `files` are names and texts: the source, then its headers.
    pub fn compile(&self, files: &[(&str, &str)], target: Target) -> Result<Vec<u8>, String> {
        let architecture = format!("--gpu-architecture={target}");
        let mut strings = Vec::new();
        let mut c_string = |text: &str| {
            strings.push(CString::new(text).expect("sources hold no NUL"));
            strings[strings.len() - 1].as_ptr()
        };
        let options = [&architecture, "--std=c++17"].map(&mut c_string);
        let names: Vec<_> = files.iter().map(|file| c_string(file.0)).collect();
        let texts: Vec<_> = files.iter().map(|file| c_string(file.1)).collect();
        let (mut program, headers) = (std::ptr::null_mut(), files.len() as c_int - 1);
        // SAFETY: the lists have the given lengths and outlive the program, which is destroyed after its last use.
        // Each output gets the size that NVRTC asks for.
        unsafe {
            let status = (self.create)(
                &mut program,
                texts[0],
                names[0],
                headers,
                texts[1..].as_ptr(),
                names[1..].as_ptr(),
            );
            if status != 0 {
                return Err(format!("status {status} from nvrtcCreateProgram"));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let image = if target.is_ptx { self.ptx } else { self.cubin };
            let ((measure, copy), mut size) = (if status == 0 { image } else { self.log }, 0);
            measure(program, &mut size);
            let mut output = vec![0; size];
            let is_whole = size > 0 && copy(program, output.as_mut_ptr()) == 0;
            (self.destroy)(&mut program);
            match (status, is_whole) {
                (0, true) => Ok(output),
                (0, false) => Err("it gave no output".into()),
                _ => {
                    let log = CStr::from_bytes_until_nul(&output).unwrap_or_default().to_string_lossy();
                    Err(format!("status {status}\n{log}"))
                }
            }
        }
    }
}
