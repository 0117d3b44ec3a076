//! The few functions and constants of cuDNN 9's backend API that convolutions need (`cudnn_graph.h`).

use crate::cuda::libraries::{self, Loaded, Unfit};
use crate::cuda::{Gpu, Handle, Ptr};
use crate::{Error, Result, notes};
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, LazyLock};

type Raw = *mut c_void;
type Code = i32;

pub(super) struct Api {
    pub version: unsafe extern "C" fn() -> usize,
    create_handle: unsafe extern "C" fn(*mut Raw) -> Code,
    pub set_stream: unsafe extern "C" fn(Raw, Raw) -> Code,
    pub execute: unsafe extern "C" fn(Raw, Raw, Raw) -> Code,
    create: unsafe extern "C" fn(Kind, *mut Raw) -> Code,
    destroy: unsafe extern "C" fn(Raw) -> Code,
    set: unsafe extern "C" fn(Raw, i32, Type, i64, *const c_void) -> Code,
    get: unsafe extern "C" fn(Raw, i32, Type, i64, *mut i64, *mut c_void) -> Code,
    finalize: unsafe extern "C" fn(Raw) -> Code,
    last_error: unsafe extern "C" fn(*mut c_char, usize),
}

impl Api {
    /// The functions and a new handle for the GPU, unless there is no cuDNN or it does not start.
    pub fn start(gpu: &Gpu) -> Option<(&'static Self, Raw)> {
        static API: LazyLock<Option<std::result::Result<Api, Unfit>>> =
            LazyLock::new(|| libraries::cudnn().map(Api::of));
        let mut handle = std::ptr::null_mut();
        let cause = match API.as_ref()? {
            // SAFETY: the pointer is to a live pointer.
            Ok(api) => match gpu.retrying(|| api.check(unsafe { (api.create_handle)(&mut handle) })) {
                Ok(()) => return Some((api, handle)),
                Err(cause) => format!("does not start: {cause}"),
            },
            Err(cause) => cause.clone(),
        };
        notes::write(&format!(
            "convolutions may be slower, as {} {cause}",
            libraries::cudnn()?.path.display()
        ));
        None
    }

    fn of(library: &'static Loaded) -> std::result::Result<Self, Unfit> {
        // SAFETY: the signatures are the header's.
        unsafe {
            Ok(Self {
                version: library.function("cudnnGetVersion")?,
                create_handle: library.function("cudnnCreate")?,
                set_stream: library.function("cudnnSetStream")?,
                execute: library.function("cudnnBackendExecute")?,
                create: library.function("cudnnBackendCreateDescriptor")?,
                destroy: library.function("cudnnBackendDestroyDescriptor")?,
                set: library.function("cudnnBackendSetAttribute")?,
                get: library.function("cudnnBackendGetAttribute")?,
                finalize: library.function("cudnnBackendFinalize")?,
                last_error: library.function("cudnnGetLastErrorString")?,
            })
        }
    }

    pub fn check(&self, code: Code) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut text = [0u8; 512];
        // SAFETY: it writes no more than the given length.
        unsafe { (self.last_error)(text.as_mut_ptr().cast(), text.len() - 1) };
        let cause = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(Error::Device(format!(
            "cuDNN failed with status {code} ({cause}); set OMEGA_CUDNN=0 to do without it"
        )))
    }

    /// A descriptor for cuDNN to fill.
    pub fn blank(&'static self, kind: Kind) -> Result<Descriptor> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the pointer is to a live pointer.
        self.check(unsafe { (self.create)(kind, &mut raw) })?;
        Ok(Descriptor { api: self, raw: Handle(raw), parts: Vec::new() })
    }

    /// A finished descriptor.
    pub fn describe(&'static self, kind: Kind, attributes: &[(i32, Value<'_>)]) -> Result<Arc<Descriptor>> {
        let mut descriptor = self.blank(kind)?;
        for (name, value) in attributes {
            let (of, count, values): (_, _, *const c_void) = match value {
                Value::Integers(integers) => (Type::Integer, integers.len(), integers.as_ptr().cast()),
                Value::Addresses(addresses) => (Type::Address, addresses.len(), addresses.as_ptr().cast()),
                Value::Float(float) => (Type::Float, 1, std::ptr::from_ref(float).cast()),
                Value::Choice(of, choice) => (*of, 1, std::ptr::from_ref(choice).cast()),
                Value::Handle(handle) => (Type::Handle, 1, (&raw const handle.0).cast()),
                Value::Part(part) => {
                    descriptor.parts.push(Arc::clone(part));
                    (Type::Descriptor, 1, (&raw const part.raw.0).cast())
                }
            };
            // SAFETY: `values` points to `count` values of the type `of`, which cuDNN copies.
            self.check(unsafe { (self.set)(descriptor.raw.0, *name, of, count as i64, values) })?;
        }
        // SAFETY: the descriptor and its parts are alive.
        self.check(unsafe { (self.finalize)(descriptor.raw.0) })?;
        Ok(Arc::new(descriptor))
    }
}

pub(super) enum Value<'a> {
    Integers(&'a [i64]),
    Addresses(&'a [Ptr]),
    Float(f32),
    /// A member of one of the C enums.
    Choice(Type, i32),
    Handle(&'a Handle<c_void>),
    Part(&'a Arc<Descriptor>),
}

pub(super) struct Descriptor {
    api: &'static Api,
    pub raw: Handle<c_void>,
    /// The descriptors that it refers to.
    parts: Vec<Arc<Descriptor>>,
}

impl Descriptor {
    /// Reads an attribute into `buffer`, and tells how many values it has.
    ///
    /// # Safety
    ///
    /// `T` must be the C type that `of` names, and any descriptors in `buffer` alive.
    unsafe fn read<T>(&self, name: i32, of: Type, buffer: &mut [T]) -> Result<usize> {
        let (mut count, into) =
            (0, if buffer.is_empty() { std::ptr::null_mut() } else { buffer.as_mut_ptr().cast() });
        // SAFETY: cuDNN writes at most `buffer.len()` values.
        let code = unsafe { (self.api.get)(self.raw.0, name, of, buffer.len() as i64, &mut count, into) };
        self.api.check(code).map(|()| count as usize)
    }

    pub fn integer(&self, name: i32) -> Result<i64> {
        let mut buffer = [0i64];
        // SAFETY: the type is `int64_t`.
        unsafe { self.read(name, Type::Integer, &mut buffer) }.map(|_| buffer[0])
    }

    /// An attribute that is a list of one of the kinds of note.
    pub fn notes(&self, name: i32, of: Type) -> Result<Vec<i32>> {
        assert!(matches!(of, Type::NumericalNote | Type::BehaviourNote));
        let mut buffer = vec![0i32; self.count(name, of)?];
        // SAFETY: notes are C enums.
        let count = unsafe { self.read(name, of, &mut buffer) }?;
        buffer.truncate(count);
        Ok(buffer)
    }

    pub fn count(&self, name: i32, of: Type) -> Result<usize> {
        // SAFETY: with no buffer, nothing is written.
        unsafe { self.read::<u8>(name, of, &mut []) }
    }

    /// An attribute that is a list of up to `limit` descriptors.
    pub fn descriptors(self: &Arc<Self>, name: i32, kind: Kind, limit: usize) -> Result<Vec<Arc<Self>>> {
        let mut found = (0..limit).map(|_| self.api.blank(kind)).collect::<Result<Vec<_>>>()?;
        let mut buffer: Vec<Raw> = found.iter().map(|descriptor| descriptor.raw.0).collect();
        // SAFETY: these are live descriptors, which cuDNN fills in place.
        found.truncate(unsafe { self.read(name, Type::Descriptor, &mut buffer) }?);
        found.iter_mut().for_each(|descriptor| descriptor.parts.push(self.clone()));
        Ok(found.into_iter().map(Arc::new).collect())
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: whatever refers to a descriptor keeps it alive.
        unsafe { (self.api.destroy)(self.raw.0) };
    }
}

/// `cudnnBackendDescriptorType_t`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(super) enum Kind {
    Convolution = 1,
    Engine = 2,
    EngineConfig = 3,
    Heuristic = 4,
    Plan = 5,
    ForwardOperation = 10,
    BackwardFilterOperation = 11,
    BackwardDataOperation = 12,
    Graph = 15,
    VariantPack = 16,
    Tensor = 17,
}

/// `cudnnBackendAttributeType_t`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(super) enum Type {
    Handle = 0,
    Data = 1,
    Integer = 3,
    Float = 4,
    Address = 6,
    ConvolutionMode = 7,
    HeuristicMode = 8,
    NumericalNote = 11,
    Descriptor = 15,
    BehaviourNote = 19,
}

/// `cudnnBackendAttributeName_t`, without the prefix `CUDNN_ATTR_`.
pub(super) mod attribute {
    pub const CONVOLUTION_COMP_TYPE: i32 = 100;
    pub const CONVOLUTION_CONV_MODE: i32 = 101;
    pub const CONVOLUTION_DILATIONS: i32 = 102;
    pub const CONVOLUTION_FILTER_STRIDES: i32 = 103;
    pub const CONVOLUTION_POST_PADDINGS: i32 = 104;
    pub const CONVOLUTION_PRE_PADDINGS: i32 = 105;
    pub const CONVOLUTION_SPATIAL_DIMS: i32 = 106;
    pub const ENGINEHEUR_MODE: i32 = 200;
    pub const ENGINEHEUR_OPERATION_GRAPH: i32 = 201;
    pub const ENGINEHEUR_RESULTS: i32 = 202;
    pub const ENGINECFG_ENGINE: i32 = 300;
    pub const EXECUTION_PLAN_HANDLE: i32 = 400;
    pub const EXECUTION_PLAN_ENGINE_CONFIG: i32 = 401;
    pub const EXECUTION_PLAN_WORKSPACE_SIZE: i32 = 402;
    /// These three list alpha, beta, the convolution, and then the weight, the input and the output.
    pub const OPERATION_CONVOLUTION_FORWARD: [i32; 6] = [700, 701, 702, 703, 704, 705];
    pub const OPERATION_CONVOLUTION_BWD_DATA: [i32; 6] = [706, 707, 708, 709, 710, 711];
    pub const OPERATION_CONVOLUTION_BWD_FILTER: [i32; 6] = [712, 713, 714, 715, 716, 717];
    pub const OPERATIONGRAPH_HANDLE: i32 = 800;
    pub const OPERATIONGRAPH_OPS: i32 = 801;
    pub const TENSOR_BYTE_ALIGNMENT: i32 = 900;
    pub const TENSOR_DATA_TYPE: i32 = 901;
    pub const TENSOR_DIMENSIONS: i32 = 902;
    pub const TENSOR_STRIDES: i32 = 903;
    pub const TENSOR_UNIQUE_ID: i32 = 906;
    pub const VARIANT_PACK_UNIQUE_IDS: i32 = 1000;
    pub const VARIANT_PACK_DATA_POINTERS: i32 = 1001;
    pub const VARIANT_PACK_WORKSPACE: i32 = 1003;
    pub const ENGINE_GLOBAL_INDEX: i32 = 1301;
    pub const ENGINE_NUMERICAL_NOTE: i32 = 1303;
    pub const ENGINE_BEHAVIOR_NOTE: i32 = 1305;
}

pub(super) const DATA_FLOAT: Value<'_> = Value::Choice(Type::Data, 0);
pub(super) const DATA_BFLOAT16: Value<'_> = Value::Choice(Type::Data, 9);
pub(super) const CROSS_CORRELATION: Value<'_> = Value::Choice(Type::ConvolutionMode, 1);
pub(super) const HEUR_MODE_A: Value<'_> = Value::Choice(Type::HeuristicMode, 3);
pub(super) const NUMERICAL_NOTE_TENSOR_CORE: i32 = 0;
pub(super) const NUMERICAL_NOTE_STRICT_NAN_PROP: i32 = 9;
pub(super) const BEHAVIOR_NOTE_RUNTIME_COMPILATION: i32 = 0;
