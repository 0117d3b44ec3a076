//! What a profiler measured.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::tree::Tree;
use crate::debug::partial_debug;
use crate::report::text::{self, bytes, grouped};
use crate::sort::DynSort;

/// The time and memory of an op or a layer, summed over its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// How often it ran forward.
    pub calls: u64,
    /// Its time outside backward passes.
    pub forward: Duration,
    /// The time of its gradient rules.
    pub backward: Duration,
    /// The size of the new tensors that its ops gave. Views cost nothing.
    pub forward_bytes: u64,
    /// The size of the new gradients that its rules gave.
    pub backward_bytes: u64,
    /// For a layer, how much more memory was in use after its `forward` than before. In training that is what it
    /// keeps for the backward pass.
    pub held_bytes: i64,
}

impl Cost {
    /// The time of both directions.
    pub fn time(&self) -> Duration {
        self.forward + self.backward
    }

    /// Adds all but the calls.
    fn include(&mut self, part: Self) {
        self.forward += part.forward;
        self.backward += part.backward;
        self.forward_bytes += part.forward_bytes;
        self.backward_bytes += part.backward_bytes;
        self.held_bytes += part.held_bytes;
    }
}

/// What a [`Profiler`](super::Profiler) measured. It prints as a table of ops and a table of layers.
#[derive(Clone)]
#[must_use]
pub struct Profile {
    tree: Tree,
    ops: Vec<(&'static str, Cost)>,
    layers: Vec<Cost>,
    outside: Cost,
    peak_bytes: usize,
    depth: usize,
}

partial_debug!(Profile { ops });

impl Profile {
    /// `own` has the cost of what lies outside the model, and then of each layer without those in it.
    pub(super) fn new(
        tree: Tree,
        ops: BTreeMap<&'static str, Cost>,
        mut own: Vec<Cost>,
        peak_bytes: usize,
    ) -> Self {
        let outside = own.remove(0);
        for (at, layer) in tree.layers.iter().enumerate().rev() {
            let cost = own[at];
            layer.parent.into_iter().for_each(|parent| own[parent].include(cost));
        }
        let mut ops: Vec<_> = ops.into_iter().collect();
        ops.dyn_sort_by_key(|(_, cost)| std::cmp::Reverse(cost.time()));
        Self { tree, ops, layers: own, outside, peak_bytes, depth: usize::MAX }
    }

    /// Prints only this many levels of layers. The model's own fields are level 1.
    pub fn depth(self, levels: usize) -> Self {
        Self { depth: levels, ..self }
    }

    /// The time from start to finish, which is also the sum of the [`ops`](Self::ops).
    pub fn time(&self) -> Duration {
        self.outside.time() + self.layers[0].time()
    }

    /// The most memory that tensors held on the model's device between two ops. Other threads' count too.
    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes
    }

    /// Each kind of op, the slowest first. Names in brackets, such as `(optimizer)`, stand for work that is no op.
    pub fn ops(&self) -> impl Iterator<Item = (&str, Cost)> {
        self.ops.iter().copied()
    }

    /// Each layer by its dotted name, with the layers in it. The first is the model, whose name is empty.
    pub fn layers(&self) -> impl Iterator<Item = (&str, Cost)> {
        self.tree.layers.iter().map(|layer| layer.name.as_str()).zip(self.layers.iter().copied())
    }

    /// The op with this name, if it ran.
    pub fn op(&self, name: &str) -> Option<Cost> {
        self.ops().find_map(|(own, cost)| (own == name).then_some(cost))
    }

    /// The layer with this dotted name.
    pub fn layer(&self, name: &str) -> Option<Cost> {
        self.layers().find_map(|(own, cost)| (own == name).then_some(cost))
    }

    fn cells(&self, names: &[&str], cost: Cost) -> Vec<String> {
        let share = cost.time().div_duration_f64(self.time());
        let milliseconds = |time: Duration| format!("{:.2}", time.as_secs_f64() * 1e3);
        let figures = [
            (cost.calls > 0).then(|| grouped(cost.calls)),
            (share > 0.0).then(|| format!("{:.1}%", 100.0 * share)),
            (!cost.forward.is_zero()).then(|| milliseconds(cost.forward)),
            (!cost.backward.is_zero()).then(|| milliseconds(cost.backward)),
            (cost.forward_bytes > 0).then(|| bytes(cost.forward_bytes as f64)),
            (cost.backward_bytes > 0).then(|| bytes(cost.backward_bytes as f64)),
            (cost.held_bytes != 0).then(|| bytes(cost.held_bytes as f64)),
        ];
        names.iter().map(|&name| name.into()).chain(figures.map(Option::unwrap_or_default)).collect()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FIGURES: [&str; 6] = ["calls", "time", "forward ms", "backward ms", "outputs", "gradients"];
        let ops: Vec<_> = self.ops().map(|(name, cost)| self.cells(&[name], cost)).collect();
        text::table(f, &[&["op"][..], &FIGURES].concat(), 1, &ops)?;
        f.write_str("\n\n")?;
        let shown = self.tree.layers.iter().zip(&self.layers).filter(|(layer, _)| layer.depth <= self.depth);
        let mut layers: Vec<_> =
            shown.map(|(layer, cost)| self.cells(&[&layer.indented(), layer.kind()], *cost)).collect();
        layers.push(self.cells(&["(outside)", ""], self.outside));
        text::table(f, &[&["layer", "type"][..], &FIGURES, &["held"]].concat(), 2, &layers)?;
        write!(
            f,
            "\n\n{:.2} ms in all, and at most {} in tensors",
            self.time().as_secs_f64() * 1e3,
            bytes(self.peak_bytes as f64)
        )
    }
}
