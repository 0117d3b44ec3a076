//! Attention and recurrent layers.

use omega_kernels::DType;

use super::{Lowered, Op};
use crate::onnx::graph::Value;
use crate::onnx::wire::Attribute::{Int, Text, Texts};
use crate::onnx::wire::INT32;
use crate::ops::CellKind;

impl Op<'_> {
    pub(super) fn attention(&self, causal: bool, window: Option<i64>, joined: Option<[usize; 3]>) -> Lowered {
        let (graph, bias) = (self.graph, self.inputs[4]);
        let lowest = || graph.scalar(f32::NEG_INFINITY, DType::F32);
        let shown = bias.map(|bias| graph.op("Not", &[graph.op("Equal", &[bias, lowest()])]));
        let both =
            |first: Option<Value>, second| first.map(|first| self.then(first, "And", second)).or(second);
        let mask = both(self.inputs[3], shown);
        let heads = self.fixed("a number of heads", &self.step.dims[1])?;
        let ([queries, keys, values], key_heads, key_dims) = match joined {
            Some([_, count, _]) => {
                let part = |start, len| graph.narrow(self.at(0), 1, start, len);
                (
                    [part(0, heads), part(heads, count), part(heads + count, count)],
                    count,
                    &self.source(0).dims,
                )
            }
            None => {
                let dims = &self.source(1).dims;
                ([0, 1, 2].map(|input| self.at(input)), self.fixed("a number of heads", &dims[1])?, dims)
            }
        };
        let shared = graph.axes(&(0..heads).map(|head| head * key_heads / heads).collect::<Vec<_>>());
        let [keys, values] =
            [keys, values].map(|x| if key_heads == heads { x } else { graph.take(x, 1, shared) });
        let scale = match self.step.numbers[..] {
            [] => {
                graph.scalar((self.fixed("a width", &key_dims[3])?.max(1) as f32).sqrt().recip(), DType::F32)
            }
            _ => self.scalar(0, DType::F32)?,
        };
        let scores =
            graph.op("MatMul", &[graph.op("Mul", &[queries, scale]), graph.permute(keys, &[0, 1, 3, 2])]);

        let (rows, columns) = (&self.step.dims[2], &key_dims[2]);
        let visible = both(self.band(rows, columns, causal, window)?, mask);
        let fill = |x, value: f32| {
            visible.map_or(x, |visible| graph.op("Where", &[visible, x, graph.scalar(value, DType::F32)]))
        };
        let weights = graph.op("Softmax", &[fill(self.then(scores, "Add", bias), f32::NEG_INFINITY)]);
        let values = mask.map_or(values, |mask| self.without_padding(values, mask));
        // The softmax of a row that sees nothing is NaN.
        let may_be_blind = mask.is_some() || rows != columns;
        Ok(graph.op("MatMul", &[if may_be_blind { fill(weights, 0.0) } else { weights }, values]))
    }

    /// Zeroes the values that no query sees, since a weight of zero would not hide a NaN there.
    fn without_padding(&self, values: Value, mask: Value) -> Value {
        let graph = self.graph;
        let mask = graph.cast(graph.op("Expand", &[mask, graph.ints(&[1; 4])]), DType::F32);
        let seen = graph.permute(graph.op("ReduceMax", &[mask, graph.axes(&[2])]), &[0, 1, 3, 2]);
        graph.op("Where", &[graph.cast(seen, DType::Bool), values, graph.scalar(0.0, DType::F32)])
    }

    /// The keys that each query sees by their positions, unless it sees all. The last query stands at the last key.
    fn band(
        &self,
        rows: &[i64],
        columns: &[i64],
        causal: bool,
        window: Option<i64>,
    ) -> Result<Option<Value>, String> {
        if !causal && window.is_none() {
            return Ok(None);
        }
        let graph = self.graph;
        let from_the_end = |sizes| self.size(sizes).map(|len| graph.op("Sub", &[graph.range(len), len]));
        let (keys, queries) = (from_the_end(columns)?, graph.unsqueeze(from_the_end(rows)?, &[1]));
        let is_near = |later, earlier| {
            window
                .map(|window| graph.op("Less", &[later, graph.op("Add", &[earlier, graph.ints(&[window])])]))
        };
        let upper =
            if causal { Some(graph.op("LessOrEqual", &[keys, queries])) } else { is_near(keys, queries) };
        Ok(upper.map(|upper| self.then(upper, "And", is_near(queries, keys))))
    }

    pub(super) fn recurrent(&self, step: CellKind, reverse: bool, output: usize) -> Lowered {
        let (graph, lengths) = (self.graph, self.inputs[2]);
        if self.dtype() != DType::F32 {
            return Err(format!("holds {}, and is exported only for f32", self.dtype()));
        }
        let hidden = self.fixed("a width", &self.source(1).dims[2])?;
        let mut settings = vec![
            ("hidden_size", Int(hidden as i64)),
            ("direction", Text(if reverse { "reverse" } else { "forward" })),
        ];
        // With each, where ONNX's gates are among omega's.
        let (operator, gates, setting): (_, &[usize], _) = match step {
            CellKind::Tanh => ("RNN", &[0], Some(("activations", Texts(&["Tanh"])))),
            CellKind::Relu => ("RNN", &[0], Some(("activations", Texts(&["Relu"])))),
            CellKind::Gru => ("GRU", &[1, 0, 2], Some(("linear_before_reset", Int(1)))),
            CellKind::Lstm => ("LSTM", &[0, 3, 1, 2], None),
        };
        settings.extend(setting);
        let reordered = |input: usize| {
            let all = self.inputs[input]?;
            let parts: Vec<_> =
                gates.iter().map(|gate| graph.narrow(all, 0, gate * hidden, hidden)).collect();
            Some(graph.unsqueeze(graph.concat(&parts, 0), &[0]))
        };
        let bias =
            reordered(5).zip(reordered(6)).map(|(input, recurrent)| graph.concat(&[input, recurrent], 1));
        let parts = if step == CellKind::Lstm { 2 } else { 1 };
        let first: Vec<Value> = (0..parts).map(|part| graph.narrow(self.at(1), 0, part, 1)).collect();
        let short_lengths = lengths.map(|lengths| graph.op_with("Cast", &[lengths], &[("to", Int(INT32))]));
        let mut inputs = vec![self.inputs[0], reordered(3), reordered(4), bias, short_lengths];
        inputs.extend(first.iter().copied().map(Some));
        let y = graph.node(operator, inputs, &settings, 1 + parts)[output];
        Ok(match (output, lengths) {
            (0, _) => graph.squeeze(y, 1),
            (_, None) => graph.squeeze(y, 0),
            // ONNX leaves open what a row of no steps ends with.
            (_, Some(lengths)) => {
                let is_empty =
                    graph.op("Equal", &[graph.unsqueeze(lengths, &[1]), graph.scalar(0, DType::I64)]);
                graph.squeeze(graph.op("Where", &[is_empty, first[output - 1], y]), 0)
            }
        })
    }
}
