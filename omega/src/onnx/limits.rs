//! The sizes that a file accepts, where it cannot be known to be right at all of them.
//!
//! Rust code may compute anything from a size, and no trace shows what it would do at another. So the model is traced
//! at each size that the file accepts, and the file fails at any other.

use std::collections::BTreeSet;
use std::fmt;

use omega_kernels::{Array, DType, Device};

use super::graph::{Graph, Value};
use super::probe::Axis;
use super::wire::Attribute::Int;
use crate::Result;

/// A description lists no more runs of neighbouring sizes than this.
const SHOWN_RUNS: usize = 6;

#[derive(Clone)]
pub(super) struct Limits {
    pub axes: Vec<Axis>,
    /// Each has a size for each axis.
    pub accepted: BTreeSet<Vec<usize>>,
}

impl Limits {
    /// Gives `outputs` again, by way of a node that fails unless `inputs` have accepted sizes.
    pub fn guard(&self, graph: &Graph, inputs: &[Value], outputs: &mut [Value]) -> Result<()> {
        // A runtime does not check that two axes of one name agree, so every place has a column.
        let places = || {
            self.axes
                .iter()
                .enumerate()
                .flat_map(|(at, axis)| axis.places.iter().map(move |place| (at, place)))
        };
        let found: Vec<_> = places().map(|(_, &(input, axis))| graph.size_of(inputs[input], axis)).collect();
        let rows = self.accepted.iter().flat_map(|sizes| places().map(|(at, _)| sizes[at] as i64));
        let table =
            Array::from_slice(&rows.collect::<Vec<_>>(), &[self.accepted.len(), found.len()], Device::CPU)?;

        let equal = graph.op("Equal", &[graph.constant(&table)?, graph.concat(&found, 0)]);
        let by_row = graph.op_with(
            "ReduceMin",
            &[graph.cast(equal, DType::F32), graph.axes(&[1])],
            &[("keepdims", Int(0))],
        );
        let is_accepted = graph.cast(graph.op("ReduceMax", &[by_row, graph.axes(&[0])]), DType::I64);
        // ONNX has no assertion, but no runtime reshapes one element to two, and its error names the node.
        let one = graph.op("Reshape", &[graph.ints(&[1]), graph.op("Sub", &[graph.ints(&[2]), is_accepted])]);
        graph.name(one, &format!("this model was exported only for {self}"));
        for output in outputs {
            let shape = graph.op("Mul", &[graph.op("Shape", &[*output]), one]);
            *output = graph.op_with("Reshape", &[*output, shape], &[("allowzero", Int(1))]);
        }
        Ok(())
    }
}

/// As in `Batch in 1..=4 and Seq in 1..=8, 100`.
impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(at, axis): (usize, &Axis)| {
            let sizes = Vec::from_iter(self.accepted.iter().map(|sizes| sizes[at]).collect::<BTreeSet<_>>());
            let run = |run: &[usize]| match run {
                [first, .., last] => format!("{first}..={last}"),
                _ => run[0].to_string(),
            };
            let mut runs: Vec<_> = sizes.chunk_by(|size, next| size + 1 == *next).map(run).collect();
            if runs.len() > SHOWN_RUNS {
                runs.splice(SHOWN_RUNS - 2..runs.len() - 1, ["...".into()]);
            }
            format!("{} in {}", axis.name, runs.join(", "))
        };
        f.write_str(&self.axes.iter().enumerate().map(describe).collect::<Vec<_>>().join(" and "))
    }
}
