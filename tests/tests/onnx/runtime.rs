//! Runs a file of the few operators that computing with sizes gives, as ONNX defines them.

use std::collections::HashMap;

use omega::DType::{self, F32, I64};
use omega::prelude::*;

use crate::reader::{Model, Node};

/// The first output, or else the name of the node that fails.
pub fn run(bytes: &[u8], input: &DynTensor) -> Result<DynTensor, String> {
    let model = Model::read(bytes);
    let mut values = HashMap::from([(model.inputs[0], input.clone())]);
    for (&name, stored) in &model.stored {
        let value = match dtype(stored.type_code) {
            F32 => DynTensor::from_vec(
                stored.bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
                &stored.dims,
            ),
            _ => DynTensor::from_vec(
                stored.bytes.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect(),
                &stored.dims,
            ),
        };
        values.insert(name, value.unwrap());
    }
    for node in &model.nodes {
        let inputs: Vec<_> = node.inputs.iter().map(|name| &values[name]).collect();
        let output = apply(node, &inputs).ok_or(node.outputs[0])?;
        values.insert(node.outputs[0], output);
    }
    Ok(values[model.outputs[0]].clone())
}

fn dtype(code: u64) -> DType {
    match code {
        1 => F32,
        7 => I64,
        other => panic!("the type {other} is not run here"),
    }
}

fn apply(node: &Node<'_>, inputs: &[&DynTensor]) -> Option<DynTensor> {
    let (x, setting) =
        (inputs[0], |name, default| node.settings.get(name).map_or(default, |&value| value as usize));
    let list = |at: usize| {
        inputs[at].to_vec::<i64>().into_iter().map(|n| usize::try_from(n).unwrap()).collect::<Vec<_>>()
    };
    let kept = |y: DynTensor| if setting("keepdims", 1) == 1 { y.unsqueeze(list(1)[0]) } else { y };
    Some(match node.operator {
        "Identity" => x.clone(),
        "Neg" => -x,
        "Add" => x + inputs[1],
        "Sub" => x - inputs[1],
        "Mul" => x * inputs[1],
        "Div" => x / inputs[1],
        "Equal" => x.eq(inputs[1]),
        "Cast" => x.cast(dtype(node.settings["to"])),
        "Squeeze" => x.squeeze(list(1)[0]),
        "Concat" => DynTensor::concat(inputs, setting("axis", 0)),
        "ReduceMin" => kept(x.min(list(1)[0])),
        "ReduceMax" => kept(x.max(list(1)[0])),
        "Reshape" if list(1).iter().product::<usize>() != x.len() => return None,
        "Reshape" => x.reshape(&list(1)),
        "Shape" => {
            let dims = &x.dims()[setting("start", 0)..setting("end", x.rank())];
            DynTensor::from_vec(dims.iter().map(|&size| size as i64).collect(), &[dims.len()]).unwrap()
        }
        "Slice" => {
            let axis = list(3)[0];
            let [start, end] = [1, 2].map(|at| list(at)[0].min(x.size(axis)));
            x.narrow(axis, start, end.saturating_sub(start))
        }
        other => panic!("`{other}` is not run here"),
    })
}
