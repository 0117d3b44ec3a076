//! An ONNX graph that is being built. Asking for the same node or constant twice gives the same value.

use std::cell::RefCell;
use std::collections::HashMap;

use omega_kernels::{Array, DType, Device, Dims, Scalar};

use super::wire::{Attribute, Message, type_code};

/// A tensor in the graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value(usize);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    operator: &'static str,
    inputs: Vec<Option<Value>>,
    attributes: Vec<Message>,
    outputs: usize,
}

enum Source {
    Input,
    Stored(Array),
    /// The node, which also makes the next values if it has several outputs.
    Node(Node),
    /// A further output of the node of this value.
    Beside(Value),
}

#[derive(Default)]
struct Parts {
    /// Each comes after those that it is made from. One with no name gets a number.
    values: Vec<(Option<String>, Source)>,
    nodes: HashMap<Node, Value>,
    constants: HashMap<(DType, Dims, Vec<u8>), Value>,
}

impl Parts {
    fn push(&mut self, name: Option<&str>, source: Source) -> Value {
        self.values.push((name.map(Into::into), source));
        Value(self.values.len() - 1)
    }
}

/// Its methods take `&self`, so that calls can nest.
#[derive(Default)]
pub(super) struct Graph(RefCell<Parts>);

/// The type that holds `dtype` inside a graph. Runtimes have few ops for unsigned integers.
pub(super) fn carrier(dtype: DType) -> DType {
    if matches!(dtype, DType::U32 | DType::U8) { DType::I64 } else { dtype }
}

impl Graph {
    pub fn input(&self, name: &str) -> Value {
        self.0.borrow_mut().push(Some(name), Source::Input)
    }

    pub fn output(&self, name: &str, value: Value) -> Value {
        let node =
            Node { operator: "Identity", inputs: vec![Some(value)], attributes: Vec::new(), outputs: 1 };
        self.0.borrow_mut().push(Some(name), Source::Node(node))
    }

    /// Names a value, and the node that makes it.
    pub fn name(&self, value: Value, name: &str) {
        self.0.borrow_mut().values[value.0].0 = Some(name.into());
    }

    pub fn parameter(&self, name: &str, values: Array) -> Value {
        self.0.borrow_mut().push(Some(name), Source::Stored(values))
    }

    pub fn constant(&self, values: &Array) -> omega_kernels::Result<Value> {
        let (key, mut parts) =
            ((values.dtype(), values.dims().into(), values.to_bytes()?), self.0.borrow_mut());
        if let Some(&known) = parts.constants.get(&key) {
            return Ok(known);
        }
        let value = parts.push(None, Source::Stored(values.clone()));
        parts.constants.insert(key, value);
        Ok(value)
    }

    fn small(&self, values: omega_kernels::Result<Array>) -> Value {
        values.and_then(|values| self.constant(&values)).expect("a few numbers fit in memory")
    }

    /// A list of `i64`.
    pub fn ints(&self, numbers: &[i64]) -> Value {
        self.small(Array::from_slice(numbers, &[numbers.len()], Device::CPU))
    }

    pub fn axes(&self, axes: &[usize]) -> Value {
        self.ints(&axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>())
    }

    /// A number with no axes.
    pub fn scalar(&self, number: impl Into<Scalar>, dtype: DType) -> Value {
        self.small(Array::full(&[], number.into(), carrier(dtype), Device::CPU))
    }

    pub fn op(&self, operator: &'static str, inputs: &[Value]) -> Value {
        self.op_with(operator, inputs, &[])
    }

    pub fn op_with(
        &self,
        operator: &'static str,
        inputs: &[Value],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Value {
        self.node(operator, inputs.iter().copied().map(Some).collect(), attributes, 1)[0]
    }

    /// A node that may have inputs left out, and several outputs.
    pub fn node(
        &self,
        operator: &'static str,
        mut inputs: Vec<Option<Value>>,
        attributes: &[(&str, Attribute<'_>)],
        outputs: usize,
    ) -> Vec<Value> {
        while inputs.pop_if(|input| input.is_none()).is_some() {}
        let attributes = attributes.iter().map(|(name, attribute)| attribute.named(name)).collect();
        let (node, mut parts) = (Node { operator, inputs, attributes, outputs }, self.0.borrow_mut());
        let first = parts.nodes.get(&node).copied().unwrap_or_else(|| {
            let first = parts.push(None, Source::Node(node.clone()));
            (1..outputs).for_each(|_| _ = parts.push(None, Source::Beside(first)));
            parts.nodes.insert(node, first);
            first
        });
        (first.0..first.0 + outputs).map(Value).collect()
    }

    pub fn cast(&self, x: Value, dtype: DType) -> Value {
        self.op_with("Cast", &[x], &[("to", Attribute::Int(type_code(dtype)))])
    }

    pub fn concat(&self, parts: &[Value], axis: usize) -> Value {
        if let [only] = parts {
            *only
        } else {
            self.op_with("Concat", parts, &[("axis", Attribute::Int(axis as i64))])
        }
    }

    pub fn permute(&self, x: Value, order: &[usize]) -> Value {
        self.op_with("Transpose", &[x], &[("perm", Attribute::Sizes(order))])
    }

    pub fn unsqueeze(&self, x: Value, axes: &[usize]) -> Value {
        self.op("Unsqueeze", &[x, self.axes(axes)])
    }

    pub fn squeeze(&self, x: Value, axis: usize) -> Value {
        self.op("Squeeze", &[x, self.axes(&[axis])])
    }

    pub fn narrow(&self, x: Value, axis: usize, start: usize, len: usize) -> Value {
        self.op("Slice", &[x, self.axes(&[start]), self.axes(&[start + len]), self.axes(&[axis])])
    }

    pub fn take(&self, x: Value, axis: usize, positions: Value) -> Value {
        self.op_with("Gather", &[x, positions], &[("axis", Attribute::Int(axis as i64))])
    }

    /// The size of one axis, as a list of one.
    pub fn size_of(&self, x: Value, axis: usize) -> Value {
        let [start, end] = [axis, axis + 1].map(|bound| Attribute::Int(bound as i64));
        self.op_with("Shape", &[x], &[("start", start), ("end", end)])
    }

    /// The `i64` from 0 up to `len`, which is a list of one.
    pub fn range(&self, len: Value) -> Value {
        self.op("Range", &[self.scalar(0, DType::I64), self.squeeze(len, 0), self.scalar(1, DType::I64)])
    }

    /// The nodes that `outputs` need as the fields of a `GraphProto`, and the stored tensors that they need.
    pub fn finish(self, outputs: &[Value]) -> (Message, Vec<(String, Array)>) {
        let values = self.0.into_inner().values;
        let mut is_needed = vec![false; values.len()];
        outputs.iter().for_each(|output| is_needed[output.0] = true);
        for at in (0..values.len()).rev() {
            match &values[at].1 {
                Source::Node(node) if is_needed[at] => {
                    node.inputs.iter().flatten().for_each(|input| is_needed[input.0] = true);
                    is_needed[at..at + node.outputs].fill(true);
                }
                Source::Beside(first) if is_needed[at] => is_needed[first.0] = true,
                _ => {}
            }
        }
        let names = names(&values, &is_needed);
        let (mut nodes, mut stored) = (Message::default(), Vec::new());
        for (at, (_, source)) in values.into_iter().enumerate().filter(|&(at, _)| is_needed[at]) {
            match source {
                Source::Stored(array) => stored.push((names[at].clone(), array)),
                Source::Node(node) => nodes = nodes.bytes(1, node.encode(at, &names)),
                Source::Input | Source::Beside(_) => {}
            }
        }
        (nodes, stored)
    }
}

/// Numbers those that are needed and have no name, with a prefix that no given name starts with.
fn names(values: &[(Option<String>, Source)], is_needed: &[bool]) -> Vec<String> {
    let slashes = |name: &String| name.len() - name.trim_start_matches('/').len();
    let prefix =
        "/".repeat(1 + values.iter().filter_map(|(name, _)| name.as_ref()).map(slashes).max().unwrap_or(0));
    let mut count = 0;
    let name = |((name, source), &is_needed): (&(Option<String>, Source), &bool)| {
        count += usize::from(is_needed);
        let stem = match source {
            Source::Node(node) => node.operator,
            Source::Stored(_) => "Constant",
            Source::Input | Source::Beside(_) => "Output",
        };
        name.clone().unwrap_or_else(|| format!("{prefix}{stem}_{count}"))
    };
    values.iter().zip(is_needed).map(name).collect()
}

impl Node {
    fn encode(&self, first_output: usize, names: &[String]) -> Message {
        let mut message = Message::default();
        for input in &self.inputs {
            message = message.bytes(1, input.map_or("", |input| &names[input.0]));
        }
        for name in &names[first_output..first_output + self.outputs] {
            message = message.bytes(2, name);
        }
        message = message.bytes(3, &names[first_output]).bytes(4, self.operator);
        self.attributes.iter().fold(message, |message, attribute| message.bytes(5, attribute))
    }
}
