//! Launching a kernel, with its arguments checked against its parameters.

use super::{Buffer, Define, Gpu, Handle, Ptr, Source, Status, lock, traffic};
use crate::{Array, Error, Result};
use cudarc::driver::sys::{self, CUfunction_attribute, CUresult};
use std::ffi::{CString, c_void};
use std::sync::Mutex;

/// An `extern "C"` kernel of a [`Source`].
pub(crate) struct Kernel {
    source: &'static Source,
    name: &'static str,
    functions: Mutex<Vec<Function>>,
}

struct Function {
    gpu: usize,
    defines: Vec<Define>,
    handle: Handle<sys::CUfunc_st>,
    /// The size of each parameter, where the driver tells.
    parameters: Option<Vec<usize>>,
    /// The most dynamic shared memory that it has been allowed.
    shared: usize,
}

/// How many blocks and threads a launch has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    /// Up to `2^31 - 1` along x, and 65,535 along y and z.
    pub blocks: [usize; 3],
    pub threads: [usize; 3],
    /// Bytes of dynamic shared memory, up to [`Gpu::max_shared`].
    pub shared: usize,
}

impl Grid {
    /// The size of a block where nothing speaks for another.
    pub const THREADS: usize = 256;

    pub fn new(blocks: usize, threads: usize) -> Self {
        Self::tiled([blocks, 1, 1], [threads, 1, 1])
    }

    pub fn tiled(blocks: [usize; 3], threads: [usize; 3]) -> Self {
        Self { blocks, threads, shared: 0 }
    }

    /// At least one thread for each of `items`.
    pub fn covering(items: usize) -> Self {
        Self::new(items.div_ceil(Self::THREADS), Self::THREADS)
    }

    pub fn shared(self, bytes: usize) -> Self {
        Self { shared: bytes, ..self }
    }
}

/// A value that a kernel takes as raw bytes: a number, or a `#[repr(C)]` struct with a twin in CUDA source.
pub(crate) trait Plain: Copy {}

impl Plain for bool {}
impl Plain for u32 {}
impl Plain for i32 {}
impl Plain for u64 {}
impl Plain for i64 {}
/// A kernel's `u64`.
impl Plain for usize {}
impl Plain for f32 {}
impl Plain for f64 {}
impl Plain for Ptr {}

/// One argument. An array or a buffer becomes its address, and `None` a null pointer.
pub(crate) trait Argument {
    type Raw: Plain;
    fn raw(self) -> Self::Raw;
}

impl<T: Plain> Argument for T {
    type Raw = T;
    fn raw(self) -> T {
        self
    }
}

macro_rules! by_address {
    ($($type:ty),+) => {$(
        impl Argument for $type {
            type Raw = Ptr;
            fn raw(self) -> Ptr {
                self.ptr()
            }
        }

        impl Argument for Option<$type> {
            type Raw = Ptr;
            fn raw(self) -> Ptr {
                self.map_or(Ptr::NULL, Argument::raw)
            }
        }
    )+};
}
by_address!(&Array, &mut Array, &Buffer);

/// A tuple of arguments.
pub(crate) trait Arguments {
    /// Calls `launch` with the address and the size of each argument.
    fn lend(self, launch: impl FnOnce(&mut [*mut c_void], &[usize]) -> Result<()>) -> Result<()>;
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($name:ident)+) => {
        impl<$($name: Argument),+> Arguments for ($($name,)+) {
            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn lend(self, launch: impl FnOnce(&mut [*mut c_void], &[usize]) -> Result<()>) -> Result<()> {
                let ($($name,)+) = self;
                $(let mut $name = $name.raw();)+
                launch(&mut [$((&raw mut $name).cast()),+], &[$(size_of::<$name::Raw>()),+])
            }
        }
    };
}
tuples!(A B C D E F G H I J K L M N O P Q R S T);

impl Kernel {
    pub const fn new(source: &'static Source, name: &'static str) -> Self {
        Self { source, name, functions: Mutex::new(Vec::new()) }
    }

    /// The loaded function, ready for arguments of `sizes` and for `shared` bytes of shared memory.
    fn prepared(
        &self,
        gpu: &Gpu,
        defines: &[Define],
        sizes: &[usize],
        shared: usize,
    ) -> Result<sys::CUfunction> {
        let mut functions = lock(&self.functions);
        let known = functions.iter().position(|f| f.gpu == gpu.ordinal && f.defines == defines);
        if known.is_none() {
            functions.push(gpu.retrying(|| self.load(gpu, defines))?);
        }
        let index = known.unwrap_or(functions.len() - 1);
        let function = &mut functions[index];
        if let Some(parameters) = function.parameters.as_ref().filter(|&parameters| parameters != sizes) {
            return Err(Error::Device(format!(
                "the kernel `{}` takes arguments of {parameters:?} bytes, but was given {sizes:?}",
                self.name
            )));
        }
        if shared > function.shared {
            let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function's module is never unloaded.
            unsafe { sys::cuFuncSetAttribute(function.handle.0, attribute, shared as i32) }
                .during(&format!("giving `{}` {shared} bytes of shared memory", self.name))?;
            function.shared = shared;
        }
        Ok(function.handle.0)
    }

    fn load(&self, gpu: &Gpu, defines: &[Define]) -> Result<Function> {
        let module = self.source.module(gpu, defines)?;
        let name = CString::new(self.name).expect("names hold no NUL");
        let mut function = std::ptr::null_mut();
        // SAFETY: the module is never unloaded, and the name ends in NUL.
        unsafe { sys::cuModuleGetFunction(&mut function, module, name.as_ptr()) }
            .during(&format!("looking for the kernel `{}`", self.name))?;
        let size_of_parameter = |index| {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the driver is new enough to have this call, which refuses an index past the end.
            let status = unsafe { sys::cuFuncGetParamInfo(function, index, &mut offset, &mut size) };
            (status == CUresult::CUDA_SUCCESS).then_some(size)
        };
        // Every kernel has a parameter, so none means that the driver does not tell.
        let parameters = (gpu.versions.driver >= (12, 4))
            .then(|| (0..).map_while(size_of_parameter).collect::<Vec<_>>())
            .filter(|sizes| !sizes.is_empty());
        Ok(Function {
            gpu: gpu.ordinal,
            defines: defines.to_vec(),
            handle: Handle(function),
            parameters,
            shared: 0,
        })
    }
}

impl Gpu {
    /// Queues a kernel. It stays inside its arrays because the entries in `ops` have checked their sizes.
    pub fn launch(&self, kernel: &Kernel, grid: Grid, arguments: impl Arguments) -> Result<()> {
        self.launch_with(kernel, &[], grid, arguments)
    }

    /// [`launch`](Self::launch) from the source as compiled with `defines`.
    pub fn launch_with(
        &self,
        kernel: &Kernel,
        defines: &[Define],
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<()> {
        arguments.lend(|addresses, sizes| self.launch_raw(kernel, defines, grid, addresses, sizes))
    }

    fn launch_raw(
        &self,
        kernel: &Kernel,
        defines: &[Define],
        grid: Grid,
        addresses: &mut [*mut c_void],
        sizes: &[usize],
    ) -> Result<()> {
        self.bind()?;
        let function = kernel.prepared(self, defines, sizes, grid.shared)?;
        // Too large a size must stay too large, so that the driver refuses it.
        let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
        let ([gx, gy, gz], [bx, by, bz]) = (grid.blocks.map(narrow), grid.threads.map(narrow));
        let label = || {
            let defines: String = defines.iter().map(|define| format!(" {define}")).collect();
            format!("{}{defines} on {gx}x{gy}x{gz} blocks of {}", kernel.name, bx * by * bz)
        };
        if self.is_profiled() {
            // SAFETY: each address is that of a live value of its size.
            unsafe { traffic::count_arguments(addresses, sizes) };
        }
        self.timed(label, || {
            let (shared, stream, extra) = (narrow(grid.shared), self.stream(), std::ptr::null_mut());
            // SAFETY: there is one live value for each parameter, which the driver copies before it returns.
            let mut launch = || unsafe {
                sys::cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared,
                    stream,
                    addresses.as_mut_ptr(),
                    extra,
                )
            };
            let mut status = launch();
            // The driver loads a kernel's code, and finds it a stack, as late as it can.
            if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY && self.made_room() {
                status = launch();
            }
            if status == CUresult::CUDA_SUCCESS {
                Ok(())
            } else {
                status.during(&format!("launching {}", label()))
            }
        })
    }
}
