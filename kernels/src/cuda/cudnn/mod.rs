//! Convolutions through cuDNN 9, where it is installed and `OMEGA_CUDNN` is not 0.

mod api;

use super::conv::{Operands, Pass, Task};
use super::{Gpu, Handle, lock};
use crate::{DType, Precision, Result};
use api::attribute::*;
use api::{Api, Descriptor, Kind, Type, Value};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

/// The names of the weight, the input and the output.
const IDS: [i64; 3] = [1, 2, 3];

/// The most scratch that a plan may ask for, in bytes.
const WORKSPACE_LIMIT: i64 = 1 << 30;

/// cuDNN on one GPU.
struct Cudnn {
    api: &'static Api,
    handle: Mutex<Handle<c_void>>,
}

/// One way to do one pass of one convolution. It is deterministic.
pub(super) struct Plan {
    cudnn: Arc<Cudnn>,
    descriptor: Arc<Descriptor>,
    workspace: usize,
    pub engine: i64,
}

pub(super) fn version(gpu: &Gpu) -> Option<usize> {
    // SAFETY: it has no preconditions.
    Cudnn::on(gpu).map(|cudnn| unsafe { (cudnn.api.version)() })
}

/// Up to `limit` plans, in the order of cuDNN's preference. There are none for a task that it refuses.
pub(super) fn plans(gpu: &Gpu, task: &Task, limit: usize) -> Vec<Plan> {
    let Some(cudnn) = Cudnn::on(gpu).filter(|_| task.aligned) else { return Vec::new() };
    let plans = gpu.bind().and_then(|()| cudnn.plans(task, limit));
    plans.unwrap_or_default()
}

impl Cudnn {
    fn on(gpu: &Gpu) -> Option<Arc<Self>> {
        static STARTED: Mutex<BTreeMap<usize, Option<Arc<Cudnn>>>> = Mutex::new(BTreeMap::new());
        let start = || {
            gpu.bind().ok()?;
            let (api, handle) = Api::start(gpu)?;
            Some(Arc::new(Self { api, handle: Mutex::new(Handle(handle)) }))
        };
        lock(&STARTED).entry(gpu.ordinal).or_insert_with(start).clone()
    }

    fn plans(self: &Arc<Self>, task: &Task, limit: usize) -> Result<Vec<Plan>> {
        let (api, handle) = (self.api, lock(&self.handle));
        let operation = operation(api, task)?;
        let graph =
            [(OPERATIONGRAPH_OPS, Value::Part(&operation)), (OPERATIONGRAPH_HANDLE, Value::Handle(&handle))];
        let graph = api.describe(Kind::Graph, &graph)?;
        let heuristic =
            [(ENGINEHEUR_OPERATION_GRAPH, Value::Part(&graph)), (ENGINEHEUR_MODE, api::HEUR_MODE_A)];
        let heuristic = api.describe(Kind::Heuristic, &heuristic)?;
        let count = heuristic.count(ENGINEHEUR_RESULTS, Type::Descriptor)?;
        let configs = heuristic.descriptors(ENGINEHEUR_RESULTS, Kind::EngineConfig, count)?;
        let plans =
            configs.iter().filter_map(|config| self.plan(&handle, config, task.shape.precision).ok()?);
        Ok(plans.take(limit).collect())
    }

    /// `None` if the engine is not fit to use.
    fn plan(
        self: &Arc<Self>,
        handle: &Handle<c_void>,
        config: &Arc<Descriptor>,
        precision: Precision,
    ) -> Result<Option<Plan>> {
        let Some(engine) = config.descriptors(ENGINECFG_ENGINE, Kind::Engine, 1)?.pop() else {
            return Ok(None);
        };
        // The other notes warn of varying bits or of lost digits.
        let harmless = |&note: &i32| {
            note == api::NUMERICAL_NOTE_STRICT_NAN_PROP
                || (note == api::NUMERICAL_NOTE_TENSOR_CORE && precision != Precision::F32)
        };
        let exact = engine.notes(ENGINE_NUMERICAL_NOTE, Type::NumericalNote)?.iter().all(harmless);
        let behaviour = engine.notes(ENGINE_BEHAVIOR_NOTE, Type::BehaviourNote)?;
        // Compiling takes seconds for each shape.
        if !exact || behaviour.contains(&api::BEHAVIOR_NOTE_RUNTIME_COMPILATION) {
            return Ok(None);
        }
        let plan = [
            (EXECUTION_PLAN_ENGINE_CONFIG, Value::Part(config)),
            (EXECUTION_PLAN_HANDLE, Value::Handle(handle)),
        ];
        let descriptor = self.api.describe(Kind::Plan, &plan)?;
        let (workspace, engine) =
            (descriptor.integer(EXECUTION_PLAN_WORKSPACE_SIZE)?, engine.integer(ENGINE_GLOBAL_INDEX)?);
        let plan = Plan { cudnn: self.clone(), descriptor, workspace: workspace as usize, engine };
        Ok((workspace <= WORKSPACE_LIMIT).then_some(plan))
    }
}

/// A channels-last array. cuDNN takes the number of groups from the weight's channels.
fn tensor(
    api: &'static Api,
    data_type: Value<'_>,
    id: i64,
    count: usize,
    channels: usize,
    [height, width]: [usize; 2],
) -> Result<Arc<Descriptor>> {
    let dims = [count, channels, height, width].map(|size| size as i64);
    let strides = [height * width * channels, 1, width * channels, channels].map(|stride| stride as i64);
    api.describe(
        Kind::Tensor,
        &[
            (TENSOR_DATA_TYPE, data_type),
            (TENSOR_DIMENSIONS, Value::Integers(&dims)),
            (TENSOR_STRIDES, Value::Integers(&strides)),
            (TENSOR_UNIQUE_ID, Value::Integers(&[id])),
            (TENSOR_BYTE_ALIGNMENT, Value::Integers(&[16])),
        ],
    )
}

fn operation(api: &'static Api, task @ Task { pass, shape, .. }: &Task) -> Result<Arc<Descriptor>> {
    let data_type = || if task.dtype() == DType::Bf16 { api::DATA_BFLOAT16 } else { api::DATA_FLOAT };
    let window = shape.window;
    let [stride, padding, dilation] =
        [window.stride, window.padding, window.dilation].map(|pair| pair.map(|n| n as i64));
    let convolution = api.describe(
        Kind::Convolution,
        &[
            (CONVOLUTION_COMP_TYPE, api::DATA_FLOAT),
            (CONVOLUTION_CONV_MODE, api::CROSS_CORRELATION),
            (CONVOLUTION_SPATIAL_DIMS, Value::Integers(&[2])),
            (CONVOLUTION_PRE_PADDINGS, Value::Integers(&padding)),
            (CONVOLUTION_POST_PADDINGS, Value::Integers(&padding)),
            (CONVOLUTION_DILATIONS, Value::Integers(&dilation)),
            (CONVOLUTION_FILTER_STRIDES, Value::Integers(&stride)),
        ],
    )?;
    let weight =
        tensor(api, data_type(), IDS[0], shape.out_channels, shape.in_channels / shape.groups, shape.kernel)?;
    let x = tensor(api, data_type(), IDS[1], shape.batch, shape.in_channels, shape.input)?;
    let y = tensor(api, data_type(), IDS[2], shape.batch, shape.out_channels, shape.output)?;
    let (kind, names) = match pass {
        Pass::Output => (Kind::ForwardOperation, OPERATION_CONVOLUTION_FORWARD),
        Pass::InputGrad => (Kind::BackwardDataOperation, OPERATION_CONVOLUTION_BWD_DATA),
        Pass::WeightGrad => (Kind::BackwardFilterOperation, OPERATION_CONVOLUTION_BWD_FILTER),
    };
    let values =
        [1.0, 0.0].map(Value::Float).into_iter().chain([&convolution, &weight, &x, &y].map(Value::Part));
    api.describe(kind, &names.into_iter().zip(values).collect::<Vec<_>>())
}

impl Plan {
    pub fn run(&self, gpu: &Gpu, Operands { x, weight, y }: Operands) -> Result<()> {
        let (api, workspace) = (self.cudnn.api, gpu.allocate(self.workspace)?);
        gpu.bind()?;
        let pack = api.describe(
            Kind::VariantPack,
            &[
                (VARIANT_PACK_DATA_POINTERS, Value::Addresses(&[weight, x, y])),
                (VARIANT_PACK_UNIQUE_IDS, Value::Integers(&IDS)),
                (VARIANT_PACK_WORKSPACE, Value::Addresses(&[workspace.ptr()])),
            ],
        )?;
        let handle = lock(&self.cudnn.handle);
        // SAFETY: the lock keeps other threads off the handle, and the operands have the plan's sizes.
        unsafe {
            api.check((api.set_stream)(handle.0, gpu.stream().cast()))?;
            api.check((api.execute)(handle.0, self.descriptor.raw.0, pack.raw.0))
        }
    }
}
