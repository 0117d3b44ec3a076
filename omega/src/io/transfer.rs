//! Copying parameters into a model whose names or shapes need not all agree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::load_tensors;
use super::tensors::{converts, differ};
use super::text::printable;
use super::weights::{Held, Walk, inventory};
use crate::debug::partial_debug;
use crate::{DType, DynTensor, Error, Module, Result, module};

/// PyTorch's batch norms save this count, which omega's do not need.
const OPTIONAL: &str = "num_batches_tracked";

/// Parameters and buffers on their way into a model, from another model, a file or a map of tensors.
///
/// Unless it is [`lenient`](Self::lenient), the names and shapes must all agree. Floats, and integers that fit,
/// are converted to the model's type and moved to its device. On an error the model is as it was.
///
/// A `prefix` stands for whole parts of a dotted name: `h.1` covers `h.1.weight`, but not `h.10.weight`.
#[derive(Clone)]
#[must_use]
pub struct Transfer {
    file: Option<PathBuf>,
    /// Each tensor with its names, of which a tied one has several.
    tensors: Vec<(Vec<String>, DynTensor)>,
    skipped: Vec<String>,
    is_lenient: bool,
    /// Prefixes to rename that no name had, which are surely misspelt.
    idle: Vec<String>,
}

partial_debug!(Transfer { file });

/// What a [`Transfer`] did. It prints as a count, and a line for each tensor that was skipped.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Transferred {
    /// The model's names for what was copied, in the model's order.
    pub copied: Vec<String>,
    /// What was not copied, and why.
    pub skipped: Vec<(String, Skipped)>,
}

/// Why a [`Transfer`] did not copy a tensor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Skipped {
    /// [`Transfer::skip`] asked for it.
    Asked,
    /// Only the model has this name.
    Missing,
    /// Only the source has this name.
    Unknown,
    /// The sizes differ.
    Shape {
        /// Those in the source.
        source: Vec<usize>,
        /// Those in the model.
        model: Vec<usize>,
    },
    /// The element types differ, and the model's cannot hold the values.
    Element {
        /// That in the source.
        source: DType,
        /// That in the model.
        model: DType,
    },
    /// The model ties it to this name, under which the source has other values.
    Tied(String),
}

impl Transfer {
    /// From a model as it is now. The two do not share their values afterwards.
    pub fn from_model(model: &impl Module) -> Self {
        Self::from_walk(&|visitor| model.visit(&module::Path::ROOT, visitor))
    }

    /// From a safetensors file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::from_tensors(load_tensors(&path)?).read_from(path.as_ref()))
    }

    /// From tensors with their dotted names.
    pub fn from_tensors(tensors: impl IntoIterator<Item = (String, DynTensor)>) -> Self {
        Self::new(tensors.into_iter().map(|(name, value)| (vec![name], value)).collect())
    }

    fn from_walk(walk: &Walk<'_>) -> Self {
        Self::new(inventory(walk).into_iter().map(|held| (held.names, held.value)).collect())
    }

    fn new(tensors: Vec<(Vec<String>, DynTensor)>) -> Self {
        Self { file: None, tensors, skipped: Vec::new(), is_lenient: false, idle: Vec::new() }
    }

    /// Makes errors name this file.
    pub(crate) fn read_from(self, path: &Path) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Replaces the prefix `from` of the source's names with `to`. Either may be empty. Renamings apply in order.
    pub fn rename(mut self, from: &str, to: &str) -> Self {
        if !self.names().any(|name| after(from, name).is_some()) {
            self.idle.push(from.into());
        }
        self.rename_with(|name| match after(from, name) {
            Some(rest) if rest.is_empty() || to.is_empty() => format!("{to}{rest}"),
            Some(rest) => format!("{}.{rest}", to.trim_end_matches('.')),
            None => name.into(),
        })
    }

    /// Gives each of the source's tensors the name that `rename` makes of its old one.
    pub fn rename_with(mut self, mut rename: impl FnMut(&str) -> String) -> Self {
        self.tensors.iter_mut().flat_map(|(names, _)| names).for_each(|name| *name = rename(name));
        self
    }

    /// Leaves out the names with this prefix after all renamings, in the source and in the model alike.
    ///
    /// A tied tensor is still copied if it has another name.
    pub fn skip(mut self, prefix: &str) -> Self {
        self.skipped.push(prefix.into());
        self
    }

    /// Copies what fits, and reports the rest. It is still an error if nothing fits.
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    /// What [`apply`](Self::apply) would do, or its error.
    pub fn check(&self, model: &impl Module) -> Result<Transferred> {
        Ok(self.plan(&|visitor| model.visit(&module::Path::ROOT, visitor))?.0)
    }

    /// Checks everything, and then copies into `model`.
    pub fn apply(self, model: &mut impl Module) -> Result<Transferred> {
        self.write(&|visitor| model.visit(&module::Path::ROOT, visitor))
    }

    pub(crate) fn write(self, walk: &Walk<'_>) -> Result<Transferred> {
        let (report, matched) = self.plan(walk)?;
        drop(self);
        // Everything is on its device and in its layout before the first write, so running out of memory changes nothing.
        let mut staged = BTreeMap::new();
        for (mut held, value) in matched {
            held.value
                .array
                .assign(&value.array.cast(held.value.dtype())?.to_device(held.value.device())?)?;
            staged.insert(held.identity, held.value);
        }
        let mut outcome = Ok(());
        walk(&mut |_, state| {
            if let (Ok(()), Some(value)) = (&outcome, staged.remove(&state.identity())) {
                outcome = state.set(&value);
            }
        });
        outcome.map(|()| report)
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.tensors.iter().flat_map(|(names, _)| names)
    }

    fn is_skipped(&self, name: &str) -> bool {
        self.skipped.iter().any(|prefix| after(prefix, name).is_some())
    }

    /// The report, and the new value of each tensor that it says is copied.
    fn plan(&self, walk: &Walk<'_>) -> Result<(Transferred, Vec<(Held, DynTensor)>)> {
        let model = inventory(walk);
        let known: BTreeSet<_> = model.iter().flat_map(|held| held.names.clone()).collect();
        self.check_prefixes(&known)?;
        let source = self.by_name()?;
        let (mut report, mut matched) = (Transferred::default(), Vec::new());
        for held in model {
            match self.value_for(&held, &source) {
                Ok((name, value)) => {
                    report.copied.push(name.clone());
                    let value = value.clone();
                    matched.push((held, value));
                }
                Err(skipped) => report.skipped.push(skipped),
            }
        }
        for (names, _) in
            self.tensors.iter().filter(|(names, _)| !names.iter().any(|name| known.contains(name)))
        {
            if names[0].rsplit('.').next() != Some(OPTIONAL) {
                let is_asked = names.iter().any(|name| self.is_skipped(name));
                report
                    .skipped
                    .push((names[0].clone(), if is_asked { Skipped::Asked } else { Skipped::Unknown }));
            }
        }
        self.judge(&report)?;
        Ok((report, matched))
    }

    fn check_prefixes(&self, known: &BTreeSet<String>) -> Result<()> {
        let covers_none =
            |prefix: &&String| !self.names().chain(known).any(|name| after(prefix, name).is_some());
        let idle = self.idle.first().map(|prefix| ("rename", prefix));
        match idle.or(self.skipped.iter().find(covers_none).map(|prefix| ("skip", prefix))) {
            Some((verb, prefix)) => Err(self.refuse(format!("has nothing named `{prefix}` to {verb}"))),
            None => Ok(()),
        }
    }

    fn by_name(&self) -> Result<BTreeMap<&String, &DynTensor>> {
        let mut source = BTreeMap::new();
        for (names, value) in &self.tensors {
            for name in names.iter().filter(|name| !self.is_skipped(name)) {
                if source.insert(name, value).is_some_and(|other| differ(other, value)) {
                    return Err(self.refuse(format!("would have two tensors named `{name}`")));
                }
            }
        }
        Ok(source)
    }

    /// What the source has for `held`, or why it has nothing. Either comes with the name that decided it.
    fn value_for<'a>(
        &self,
        held: &'a Held,
        source: &BTreeMap<&String, &'a DynTensor>,
    ) -> Result<(&'a String, &'a DynTensor), (String, Skipped)> {
        let found: Vec<_> = held.names.iter().filter_map(|name| Some((name, *source.get(name)?))).collect();
        let (dims, dtype) = (held.value.dims(), held.value.dtype());
        for &(name, value) in &found {
            if value.dims() != dims {
                return Err((
                    name.clone(),
                    Skipped::Shape { source: value.dims().into(), model: dims.into() },
                ));
            }
            if !converts(value, dtype) {
                return Err((name.clone(), Skipped::Element { source: value.dtype(), model: dtype }));
            }
        }
        let Some((&(name, value), others)) = found.split_first() else {
            return Err(match held.names.iter().find(|name| self.is_skipped(name)) {
                Some(name) => (name.clone(), Skipped::Asked),
                None => (held.names[0].clone(), Skipped::Missing),
            });
        };
        match others.iter().find(|(_, other)| differ(other, value)) {
            Some(&(other, _)) => Err((name.clone(), Skipped::Tied(other.clone()))),
            None => Ok((name, value)),
        }
    }

    fn judge(&self, report: &Transferred) -> Result<()> {
        let source = if self.file.is_some() { "file" } else { "source" };
        let unasked = report.skipped.iter().filter(|(_, why)| *why != Skipped::Asked);
        let problems: Vec<_> = unasked.map(|(name, why)| why.sentence(name, source)).collect();
        if problems.is_empty() || (self.is_lenient && !report.copied.is_empty()) {
            return Ok(());
        }
        let verdict = if self.is_lenient { "has nothing that fits" } else { "does not fit" };
        Err(self.refuse(format!("{verdict} the model: {}", super::weights::listed(problems))))
    }

    fn refuse(&self, problem: String) -> Error {
        match &self.file {
            Some(path) => Error::format(path, problem),
            None => Error::Invalid(format!("the source {problem}")),
        }
    }
}

/// What follows `prefix` and its dot in `name`.
fn after<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    let prefix = prefix.trim_end_matches('.');
    let rest = name.strip_prefix(prefix)?;
    if prefix.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

impl Skipped {
    fn sentence(&self, name: &str, from: &str) -> String {
        printable(&match self {
            Self::Asked => format!("`{name}` is left out as asked"),
            Self::Missing => format!("`{name}` is missing from the {from}"),
            Self::Unknown => format!("`{name}` is in the {from} but not in the model"),
            Self::Shape { source, model } => {
                format!("`{name}` is {source:?} in the {from} but {model:?} in the model")
            }
            Self::Element { source, model } => {
                format!("`{name}` holds {source} in the {from} but {model} in the model")
            }
            Self::Tied(other) => {
                format!("`{name}` and `{other}` are tied in the model but differ in the {from}")
            }
        })
    }
}

impl fmt::Display for Transferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} copied, {} skipped", self.copied.len(), self.skipped.len())?;
        self.skipped.iter().try_for_each(|(name, why)| write!(f, "\n  {}", why.sentence(name, "source")))
    }
}
