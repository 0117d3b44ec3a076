//! The linear layer and the norms.

use super::{Lowered, Op};
use crate::onnx::graph::Value;
use crate::onnx::wire::Attribute::{Float, Int};

impl Op<'_> {
    /// `operator` with an optional input, if that is there.
    pub(super) fn then(&self, y: Value, operator: &'static str, other: Option<Value>) -> Value {
        other.map_or(y, |other| self.graph.op(operator, &[y, other]))
    }

    /// The residual, which is input 3, and the ReLU.
    pub(super) fn epilogue(&self, y: Value, relu: bool) -> Value {
        let y = self.then(y, "Add", self.inputs[3]);
        if relu { self.graph.op("Relu", &[y]) } else { y }
    }

    pub(super) fn linear(&self, relu: bool) -> Value {
        let graph = self.graph;
        let y = match self.step.dims.len() {
            2 => graph.node("Gemm", self.inputs[..3].to_vec(), &[("transB", Int(1))], 1)[0],
            _ => self.then(
                graph.op("MatMul", &[self.at(0), graph.permute(self.at(1), &[1, 0])]),
                "Add",
                self.inputs[2],
            ),
        };
        self.epilogue(y, relu)
    }

    /// An optional input, or else `value` for each position of an axis.
    fn or_filled(&self, input: usize, value: f32, axis: usize) -> Lowered {
        let filled =
            || self.broadcast(self.graph.scalar(value, self.dtype()), &[], &self.step.dims[axis..=axis]);
        self.inputs[input].map_or_else(filled, Ok)
    }

    pub(super) fn row_norm(&self, epsilon: f32, centred: bool) -> Lowered {
        let (graph, x, last) = (self.graph, self.at(0), self.step.dims.len() - 1);
        if centred {
            let inputs = vec![Some(x), Some(self.or_filled(1, 1.0, last)?), self.inputs[2]];
            return Ok(graph.node("LayerNormalization", inputs, &[("epsilon", Float(epsilon))], 1)[0]);
        }
        let squares = graph.op("Pow", &[x, graph.scalar(2.0, self.dtype())]);
        let mean = graph.op("ReduceMean", &[squares, graph.ints(&[-1])]);
        let root = graph.op("Sqrt", &[graph.op("Add", &[mean, graph.scalar(epsilon, self.dtype())])]);
        Ok(self.then(graph.op("Div", &[x, root]), "Mul", self.inputs[1]))
    }

    pub(super) fn batch_norm(&self, epsilon: f32, relu: bool) -> Lowered {
        let inputs =
            [self.at(0), self.or_filled(1, 1.0, 1)?, self.or_filled(2, 0.0, 1)?, self.at(4), self.at(5)];
        Ok(self.epilogue(
            self.graph.op_with("BatchNormalization", &inputs, &[("epsilon", Float(epsilon))]),
            relu,
        ))
    }
}
