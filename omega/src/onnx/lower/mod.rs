//! Turning each step into ONNX's nodes.

mod elementwise;
mod images;
mod layers;
mod moves;
mod numbers;
mod sequences;

use std::collections::HashMap;

use omega_kernels::{Array, DType};

use self::numbers::KnownSizes;
use super::file::{Onnx, Port, PortAxis};
use super::graph::{Graph, Value, carrier};
use super::probe::Probes;
use super::refusal;
use super::steps::{Series, TracedOp, steady};
use crate::Result;
use crate::tape::OpKind;

/// A value, or what is wrong with its op: the end of "`op`, called at .., ".
type Lowered<T = Value> = Result<T, String>;

const UNSTEADY_CONSTANT: &str = "is given a tensor that differs from call to call, and that no op on this thread made; \
                                 make it with tensor ops such as `arange`, in place of a `Vec`";

pub(super) fn model(
    steps: &[TracedOp<'_>],
    probes: &Probes,
    state: &HashMap<usize, (String, Array)>,
    [input_names, output_names]: [Vec<String>; 2],
) -> Result<Onnx> {
    let (graph, mut sizes, mut parameters) = (Graph::default(), KnownSizes::default(), HashMap::new());
    // A step that cannot be exported does no harm unless an output needs it.
    let mut values: Vec<Result<Value, String>> = Vec::new();
    for step in steps {
        let inputs = step.entry.inputs.iter().map(|input| input.map(|at| values[at].clone()).transpose());
        let value = inputs.collect::<Result<Vec<_>, _>>().and_then(|inputs| {
            let op = Op { graph: &graph, sizes: &sizes, steps, step, inputs };
            let lowered = match step.kind() {
                _ if step.dtype().is_half() => {
                    Err(format!("holds {}, which is not exported; use f32", step.dtype()))
                }
                Some(&OpKind::Input(number)) => Ok(op.input(&input_names[number])),
                Some(OpKind::State(identity)) => {
                    parameters.entry(*identity).or_insert_with(|| op.state(state.get(identity))).clone()
                }
                Some(kind) => op.lower(kind),
                None => Err("has no counterpart in ONNX".into()),
            };
            let subject = if step.is_unsteady { "an op".into() } else { format!("`{}`", step.entry.name) };
            lowered.map_err(|problem| format!("{subject}, called at {}, {problem}", step.entry.caller))
        });
        if let Ok(value) = value {
            sizes.learn(value, step);
        }
        values.push(value);
    }

    let (ends, mut outputs) = (&probes.traces[0].outputs, Vec::new());
    for &at in ends {
        let value = values[at].clone().map_err(refusal)?;
        outputs.push(if steps[at].dtype() == DType::U8 { graph.cast(value, DType::U8) } else { value });
    }
    if let Some(limits) = &probes.limits {
        let inputs: Result<Vec<_>, _> = values[..input_names.len()].iter().cloned().collect();
        limits.guard(&graph, &inputs.map_err(refusal)?, &mut outputs)?;
    }
    let outputs: Vec<_> =
        outputs.into_iter().zip(&output_names).map(|(value, name)| graph.output(name, value)).collect();
    let (nodes, tensors) = graph.finish(&outputs);
    Ok(Onnx {
        inputs: input_names.into_iter().zip(steps).map(|(name, step)| port(name, step, probes)).collect(),
        outputs: output_names
            .into_iter()
            .zip(ends)
            .map(|(name, &at)| port(name, &steps[at], probes))
            .collect(),
        limits: probes.limits.clone(),
        nodes,
        tensors,
    })
}

fn port(name: String, step: &TracedOp<'_>, probes: &Probes) -> Port {
    let axis = |(at, sizes): (usize, &Series)| {
        let named =
            probes.axes.iter().find(|axis| probes.sizes(axis) == *sizes).map(|axis| axis.name.clone());
        steady(sizes)
            .map_or_else(|| PortAxis::Named(named.unwrap_or(format!("{name}_axis_{at}"))), PortAxis::Fixed)
    };
    let axes = step.dims.iter().enumerate().map(axis).collect();
    Port { name, dtype: if step.dtype() == DType::U8 { DType::U8 } else { carrier(step.dtype()) }, axes }
}

/// One step, while it is being lowered.
struct Op<'a> {
    graph: &'a Graph,
    sizes: &'a KnownSizes<'a>,
    steps: &'a [TracedOp<'a>],
    step: &'a TracedOp<'a>,
    inputs: Vec<Option<Value>>,
}

impl Op<'_> {
    fn lower(&self, kind: &OpKind) -> Lowered {
        match *kind {
            OpKind::Input(_) | OpKind::State(_) | OpKind::Same => unreachable!("these are no ops"),
            OpKind::Constant => self.constant(),
            OpKind::Reshape => self.reshape(),
            OpKind::Broadcast => self.broadcast(self.at(0), &self.source(0).dims, &self.step.dims),
            OpKind::Permute(ref order) => Ok(self.graph.permute(self.at(0), order)),
            OpKind::Cast => Ok(self.cast(self.at(0), self.source(0).dtype())),
            OpKind::Full => self.broadcast(self.scalar(0, self.dtype())?, &[], &self.step.dims),
            OpKind::Arange => Ok(self.cast(self.graph.range(self.size(&self.step.dims[0])?), DType::U32)),
            OpKind::Unary(function) => self.unary(function),
            OpKind::Binary(function) => self.binary(function),
            OpKind::Compare(test) => self.compare(test),
            OpKind::Where => self.choose(),
            OpKind::Slice { axis, step } => self.slice(axis, step),
            OpKind::Write { adds, ref steps } => self.write(adds, steps),
            OpKind::Pad { axis } => self.pad(axis),
            OpKind::Concat { axis } => Ok(self.graph.concat(&self.given(), axis)),
            OpKind::Gather { axis } => self.gather(axis),
            OpKind::Embedding => Ok(self.graph.take(self.at(0), 0, self.at(1))),
            OpKind::ScatterAdd { axis } => self.scatter_add(axis),
            OpKind::Reduce { reduction, ref axes, keep } => Ok(self.reduce(reduction, axes, keep)),
            OpKind::CumulativeSum { axis } => Ok(self.cumulative_sum(axis)),
            OpKind::Extreme { axis, largest } => Ok(self.extreme(axis, largest)),
            OpKind::Sorted { axis, descending } => Ok(self.sorted(axis, descending)),
            OpKind::Softmax { log } => {
                Ok(self.graph.op(if log { "LogSoftmax" } else { "Softmax" }, &[self.at(0)]))
            }
            OpKind::Matmul => Ok(self.graph.op("MatMul", &self.given())),
            OpKind::Linear { relu } => Ok(self.linear(relu)),
            OpKind::RowNorm { epsilon, centred } => self.row_norm(epsilon, centred),
            OpKind::BatchNorm { epsilon, relu } => self.batch_norm(epsilon, relu),
            OpKind::Conv { options, relu } => Ok(self.conv(options, relu)),
            OpKind::ConvTranspose(options) => self.conv_transpose(options),
            OpKind::MaxPool(ref windows) => Ok(self.pool("MaxPool", windows, false)),
            OpKind::AvgPool { ref windows, counts_padding } => {
                Ok(self.pool("AveragePool", windows, counts_padding))
            }
            OpKind::AdaptiveAvgPool => self.adaptive_avg_pool(),
            OpKind::Interpolate(mode) => self.interpolate(mode),
            OpKind::Attention { causal, window, joined } => self.attention(causal, window, joined),
            OpKind::Recurrent { step, reverse, output } => self.recurrent(step, reverse, output),
        }
    }

    fn input(&self, name: &str) -> Value {
        let value = self.graph.input(name);
        if self.dtype() == DType::U8 { self.graph.cast(value, DType::I64) } else { value }
    }

    fn state(&self, found: Option<&(String, Array)>) -> Lowered {
        let Some((name, values)) = found else { return self.constant() };
        // A model that is a bare parameter gives it no name.
        Ok(self.graph.parameter(if name.is_empty() { "value" } else { name }, self.carried(values)?))
    }

    fn constant(&self) -> Lowered {
        let values =
            self.step.entry.values.as_ref().filter(|_| !self.step.is_unsteady).ok_or(UNSTEADY_CONSTANT)?;
        self.graph.constant(&self.carried(values)?).map_err(|error| format!("failed: {error}"))
    }

    fn carried(&self, values: &Array) -> Lowered<Array> {
        values.cast(carrier(values.dtype())).map_err(|error| format!("failed: {error}"))
    }

    /// An input that the op always has.
    fn at(&self, input: usize) -> Value {
        self.inputs[input].expect("the op's own method passes this input")
    }

    fn given(&self) -> Vec<Value> {
        self.inputs.iter().flatten().copied().collect()
    }

    /// The step that made an input.
    fn source(&self, input: usize) -> &TracedOp<'_> {
        &self.steps[self.step.entry.inputs[input].expect("the op's own method passes this input")]
    }

    fn dtype(&self) -> DType {
        self.step.dtype()
    }
}
