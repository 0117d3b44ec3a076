//! A model's layers, shapes and parameter counts.

use std::fmt;
use std::path::Path;

use serde_json::{Map, Value};

use super::trace::{Trace, Tracer, spelled};
use super::tree::{Held, Tree};
use super::{diagram, json};
use crate::debug::partial_debug;
use crate::error::OrPanic;
use crate::io::write_file;
use crate::report::History;
use crate::report::text::{self, bytes, grouped};
use crate::tape::Cut;
use crate::tape::watch::Watching;
use crate::{Ctx, Layer, Module, Result};

/// A model as it was during one pass. It prints as a table, and is saved as a diagram or as JSON.
///
/// ```
/// use omega::inspect::Summary;
/// use omega::prelude::*;
///
/// let model = <network![Linear<4, 8>, Relu, Linear<8, 2>]>::new();
/// let table = Summary::new(&model, Tensor::<shape![Batch, 4]>::zeros(&[5])).to_string();
/// assert!(table.contains("[5, 8]") && table.contains("58 parameters"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Summary {
    pub(super) tree: Tree,
    pub(super) trace: Trace,
    pub(super) active_params: usize,
    pub(super) depth: usize,
    pub(super) history: Option<History>,
    pub(super) properties: Map<String, Value>,
    pub(super) has_values: bool,
}

partial_debug!(Summary { active_params });

impl Summary {
    /// Runs `model` on `input` in evaluation mode. That keeps no tape and changes no buffer.
    #[track_caller]
    pub fn new<In>(model: &impl Layer<In>, input: In) -> Self {
        let tracer = Self::watch(Tree::of(model));
        let _cut = Cut::here();
        model.forward(input, &Ctx::eval().no_grad().replay());
        Self::from_tracer(&tracer, model.active_param_count())
    }

    /// Follows what `pass` does with `model`, for one that is run by methods of its own. `|| ()` gives no shapes.
    pub fn of_pass<T>(model: &impl Module, pass: impl FnOnce() -> T) -> Self {
        let tracer = Self::watch(Tree::of(model));
        pass();
        Self::from_tracer(&tracer, model.active_param_count())
    }

    fn watch(tree: Tree) -> Watching<Tracer> {
        Watching::start(Tracer::new(tree))
    }

    fn from_tracer(tracer: &Watching<Tracer>, active_params: usize) -> Self {
        let Tracer { tree, trace, .. } = &mut *tracer.0.borrow_mut();
        Self {
            tree: std::mem::take(tree),
            trace: std::mem::take(trace),
            active_params,
            depth: usize::MAX,
            history: None,
            properties: Map::new(),
            has_values: false,
        }
    }

    /// Shows only this many levels of layers in the table and the diagram. The model's own fields are level 1.
    pub fn depth(self, levels: usize) -> Self {
        Self { depth: levels, ..self }
    }

    /// Adds a record of the model's training to the JSON.
    pub fn history(self, history: &History) -> Self {
        Self { history: Some(history.clone()), ..self }
    }

    /// Adds a property of your own to the JSON: text, a number, a list or a struct of settings.
    ///
    /// # Panics
    /// If JSON cannot hold it, as with a map whose keys are pairs.
    #[track_caller]
    pub fn property(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.properties.insert(name.into(), serde_json::to_value(value).or_panic("property"));
        self
    }

    /// Adds every number of every tensor to the JSON, which suits only a small model.
    pub fn with_values(self) -> Self {
        Self { has_values: true, ..self }
    }

    /// A diagram of the layers in the order of their running, with an arrow for each tensor between them.
    pub fn to_svg(&self) -> String {
        diagram::draw(&self.tree, &self.trace.folded(&self.tree, self.depth))
    }

    /// The architecture, the tensors, the training record and the properties, as the manual describes them.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", json::describe(self))
    }

    /// Writes [`to_svg`](Self::to_svg) to a file. Missing folders are made.
    pub fn save_svg(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path, self.to_svg())
    }

    /// Writes [`to_json`](Self::to_json) to a file. Missing folders are made.
    pub fn save_json(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path, self.to_json())
    }

    /// How many numbers the tensors that pass `test` hold.
    pub(super) fn count(&self, test: fn(&Held) -> bool) -> u64 {
        self.tree.tensors.iter().filter(|held| test(held)).map(|held| held.value.len() as u64).sum()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.tree.tensors.iter().map(|held| held.value.array.bytes() as u64).sum()
    }

    fn row(&self, at: usize, count: u64) -> Vec<String> {
        let (layer, (calls, shapes)) = (&self.tree.layers[at], &self.trace.runs[at]);
        let params: Vec<_> = self.tree.own_tensors(at).filter(|held| held.is_param).collect();
        let notes = [
            (*calls > 1).then(|| format!("runs {calls} times")),
            params.iter().any(|param| param.names[0].1 != at).then(|| "tied".into()),
            params.iter().any(|param| !param.is_trainable).then(|| "frozen".into()),
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let is_opened = layer.depth < self.depth && !self.tree.is_leaf(at);
        vec![
            layer.indented(),
            if notes.is_empty() { layer.kind().into() } else { format!("{} ({notes})", layer.kind()) },
            spelled(shapes),
            params.first().map_or(String::new(), |weight| format!("{:?}", weight.value.dims())),
            match count {
                0 => String::new(),
                _ if is_opened => format!("({})", grouped(count)),
                _ => grouped(count),
            },
        ]
    }
}

/// A layer that holds others has their sum in brackets, and a tied parameter counts under its first name.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.tree.param_counts();
        let shown = (0..counts.len()).filter(|&at| self.tree.layers[at].depth <= self.depth);
        let rows: Vec<_> = shown.map(|at| self.row(at, counts[at])).collect();
        text::table(f, &["layer", "type", "output", "weight", "parameters"], 4, &rows)?;
        write!(f, "\n\n{} parameters", grouped(counts[0]))?;
        let shares =
            [(self.count(|held| held.is_trainable), "trainable"), (self.active_params as u64, "active")];
        for (count, what) in shares.into_iter().filter(|&(count, _)| count != counts[0]) {
            write!(f, ", {} {what}", grouped(count))?;
        }
        if let buffers @ 1.. = self.count(|held| !held.is_param) {
            write!(f, ", {} in buffers", grouped(buffers))?;
        }
        write!(f, ", {}", bytes(self.bytes() as f64))
    }
}
