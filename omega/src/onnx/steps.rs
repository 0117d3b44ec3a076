//! Laying the traces side by side, as one list of steps in which each number has a value for each trace.

use omega_kernels::{Array, DType, Scalar};

use super::probe::Probes;
use super::refusal;
use crate::Result;
use crate::tape::OpKind;
use crate::tape::program::Entry;

/// A whole number's value in each trace.
pub(super) type Series = Vec<i64>;

/// One op, as all the traces saw it.
pub(super) struct TracedOp<'a> {
    /// That of the first trace.
    pub entry: &'a Entry,
    pub dims: Vec<Series>,
    pub numbers: Vec<Vec<Scalar>>,
    /// Whether it is a constant that turned out to be none.
    pub is_unsteady: bool,
}

impl TracedOp<'_> {
    pub fn kind(&self) -> Option<&OpKind> {
        kind(self.entry)
    }

    pub fn dtype(&self) -> DType {
        self.entry.dtype
    }
}

fn kind(entry: &Entry) -> Option<&OpKind> {
    entry.spec.as_ref().map(|spec| &spec.kind)
}

fn numbers(entry: &Entry) -> &[Scalar] {
    entry.spec.as_ref().map_or(&[], |spec| &spec.numbers)
}

/// The value, if it is the same in every trace.
pub(super) fn steady(series: &[i64]) -> Option<i64> {
    series.iter().all(|&value| value == series[0]).then_some(series[0])
}

pub(super) fn side_by_side(probes: &Probes) -> Result<Vec<TracedOp<'_>>> {
    if let Some(cause) = probes.traces.iter().find_map(|trace| trace.refusal.as_ref()) {
        return Err(refusal(cause));
    }
    (1..probes.traces.len()).try_for_each(|other| check_same_ops(probes, other))?;
    let step = |at: usize| {
        let entry = &probes.traces[0].entries[at];
        let all: Vec<&Entry> = probes.traces.iter().map(|trace| &trace.entries[at]).collect();
        let sizes = |axis: usize| all.iter().map(|entry| entry.dims[axis] as i64).collect();
        let values = |number: usize| all.iter().map(|entry| numbers(entry)[number]).collect();
        let contents = |entry: &Entry| entry.values.as_ref().map(Array::to_bytes).transpose();
        let (first, mut is_unsteady) = (contents(entry)?, false);
        for other in all[1..].iter().filter(|_| first.is_some()) {
            is_unsteady |= other.dims != all[0].dims || contents(other)? != first;
        }
        let (dims, numbers) = ((0..all[0].dims.len()).map(sizes), (0..numbers(entry).len()).map(values));
        Ok(TracedOp { entry, dims: dims.collect(), numbers: numbers.collect(), is_unsteady })
    };
    (0..probes.traces[0].entries.len()).map(step).collect()
}

fn check_same_ops(probes: &Probes, other: usize) -> Result<()> {
    let traces = [&probes.traces[0], &probes.traces[other]];
    let outline = |trace: usize, at: usize| {
        let entry = traces[trace].entries.get(at)?;
        Some((kind(entry), numbers(entry).len(), &entry.inputs, entry.dims.len(), entry.dtype))
    };
    let longest = traces[0].entries.len().max(traces[1].entries.len());
    let parting = (0..longest).find(|&at| outline(0, at) != outline(1, at));
    if parting.is_none() && traces[0].outputs == traces[1].outputs {
        return Ok(());
    }
    let [first, second] = traces.map(|trace| match parting.and_then(|at| trace.entries.get(at)) {
        Some(entry) => format!("runs `{}` at {}", entry.name, entry.caller),
        None => "returns".into(),
    });
    let changed = probes.axes.iter().map(|axis| (&axis.name, probes.sizes(axis)));
    Err(refusal(match changed.into_iter().find(|(_, sizes)| sizes[0] != sizes[other]) {
        Some((name, sizes)) => format!(
            "the model's ops depend on the size of `{name}`, as in a loop or a branch: at size {} it {first} where at \
             size {} it {second}; write that part in tensor ops, list sizes that run the same ops with \
             `.sizes({axis}, ..)`, or keep the example's size with `.fixed({axis})`",
            sizes[0],
            sizes[other],
            axis = name.trim_end_matches(|letter: char| letter == '_' || letter.is_ascii_digit()),
        ),
        None => format!("the model's ops change from call to call: it {first} where it later {second}"),
    }))
}
