//! The weight loader. It matches a source's named tensors with a model's, converts them, and reports what was left
//! over. `load`, checkpoints and pretrained models all go through it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::Path;

use omega_kernels::ops::moves::concat;
use omega_kernels::ops::quantized::stack;

use super::Names;
use super::names::Piece;
use super::source::{Entry, Source};
use super::tensors::differ;
use super::text::printable;
use super::weights::{Held, Walk, inventory};
use crate::debug::partial_debug;
use crate::{DType, Device, DynTensor, Error, Module, Result, module};

/// Parameters and buffers on their way into a model, from another model, safetensors or a map of tensors.
///
/// Unless it is [`lenient`](Self::lenient), the names and shapes must all agree. Floats, and integers that fit,
/// are converted to the model's type and moved to its device, but a matrix of 16 bits or fewer keeps its
/// [form](crate::module::StorageForm). On an error the model is as it was.
///
/// A `prefix` stands for whole parts of a dotted name: `h.1` covers `h.1.weight`, but not `h.10.weight`.
#[derive(Clone)]
#[must_use]
pub struct Transfer {
    source: Source,
    names: Names,
    skipped: Vec<String>,
    is_lenient: bool,
    /// Prefixes to rename that no name had, which are surely misspelt.
    idle: Vec<String>,
}

partial_debug!(Transfer { skipped, is_lenient });

/// The source's tensors that make up one of the model's, in the order of its rows.
type Parts = Vec<(Entry, Piece)>;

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
    /// [`Transfer::skip`] or [`Names::ignore`] asked for it.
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

    /// From a safetensors file as it is now.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Source::open(path.as_ref())?.in_memory()?))
    }

    /// From the bytes of a safetensors file, such as those of `include_bytes!`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self::new(Source::from_bytes("<bytes>".as_ref(), bytes)?))
    }

    /// From safetensors in any reader, such as a download. It reads up to the end of the last tensor.
    pub fn from_reader(mut reader: impl Read) -> Result<Self> {
        Ok(Self::new(Source::from_reader("<reader>".as_ref(), &mut reader, None)?))
    }

    /// From tensors with their dotted names.
    pub fn from_tensors(tensors: impl IntoIterator<Item = (String, DynTensor)>) -> Self {
        Self::new(Source::from_tensors(tensors.into_iter().map(|(name, value)| (vec![name], value))))
    }

    fn from_walk(walk: &Walk<'_>) -> Self {
        Self::new(Source::from_tensors(inventory(walk).into_iter().map(|held| (held.names, held.stored))))
    }

    pub(crate) fn new(source: Source) -> Self {
        Self { source, names: Names::new(), skipped: Vec::new(), is_lenient: false, idle: Vec::new() }
    }

    /// Adds the tensors of another source, such as the next shard. Errors still name this one.
    pub fn and(mut self, other: Self) -> Self {
        self.source.entries.extend(other.source.entries);
        self.skipped.extend(other.skipped);
        self.idle.extend(other.idle);
        self
    }

    /// Finds the model's tensors in the source by these rules, which can also split and transpose. They see the
    /// source's names after all renamings.
    pub fn names(self, names: Names) -> Self {
        Self { names, ..self }
    }

    /// Replaces the prefix `from` of the source's names with `to`. Either may be empty. Renamings apply in order.
    pub fn rename(mut self, from: &str, to: &str) -> Self {
        if !self.source_names().any(|name| after(from, name).is_some()) {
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
        self.source
            .entries
            .iter_mut()
            .flat_map(|entry| &mut entry.names)
            .for_each(|name| *name = rename(name));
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
        let (report, mut matched) = self.plan(walk)?;
        // So that each of the source's tensors is freed as soon as it has been converted.
        drop(self);
        // Everything is on its device and in its layout before the first write, so a failure changes nothing.
        let mut staged = Ok(BTreeMap::new());
        walk(&mut |_, state| {
            if let (Ok(all), Some(parts)) = (&mut staged, matched.remove(&state.identity())) {
                match join(&parts).and_then(|value| state.to_stored(&value)) {
                    Ok(stored) => _ = all.insert(state.identity(), stored),
                    Err(error) => staged = Err(error),
                }
            }
        });
        let mut staged = staged?;
        walk(&mut |_, state| {
            if let Some(stored) = staged.remove(&state.identity()) {
                state.store(stored);
            }
        });
        Ok(report)
    }

    fn source_names(&self) -> impl Iterator<Item = &String> {
        self.source.entries.iter().flat_map(|entry| &entry.names)
    }

    fn is_skipped(&self, name: &str) -> bool {
        self.skipped.iter().any(|prefix| after(prefix, name).is_some())
    }

    /// The report, and the parts of each tensor that it says is copied, by that tensor's identity.
    fn plan(&self, walk: &Walk<'_>) -> Result<(Transferred, BTreeMap<usize, Parts>)> {
        let model = inventory(walk);
        self.check_prefixes(&model)?;
        let source = self.by_key()?;
        let (mut report, mut matched) = (Transferred::default(), BTreeMap::new());
        for held in &model {
            if let Some((name, parts)) = self.parts_for(held, &source, &mut report.skipped)? {
                report.copied.push(name.clone());
                matched.insert(held.identity, parts);
            }
        }
        let wanted = self.names.keys_of(&model);
        for Entry { names, .. } in &self.source.entries {
            let keys: Vec<_> = names.iter().map(|name| self.names.key(name)).collect();
            if !keys.iter().any(|key| wanted.contains(key) || self.names.is_derived(key)) {
                let is_asked = names.iter().any(|name| self.is_skipped(name)) || self.names.ignores(&keys[0]);
                report
                    .skipped
                    .push((names[0].clone(), if is_asked { Skipped::Asked } else { Skipped::Unknown }));
            }
        }
        self.judge(&report)?;
        Ok((report, matched))
    }

    fn check_prefixes(&self, model: &[Held]) -> Result<()> {
        let all = || self.source_names().chain(model.iter().flat_map(|held| &held.names));
        let covers_none = |prefix: &&String| !all().any(|name| after(prefix, name).is_some());
        let idle = self.idle.first().map(|prefix| ("rename", prefix));
        match idle.or(self.skipped.iter().find(covers_none).map(|prefix| ("skip", prefix))) {
            Some((verb, prefix)) => Err(self.refuse(format!("has nothing named `{prefix}` to {verb}"))),
            None => Ok(()),
        }
    }

    /// The source's tensors that are not skipped, each with the source's own spelling of its name.
    fn by_key(&self) -> Result<BTreeMap<String, (&String, &Entry)>> {
        let mut source = BTreeMap::new();
        for entry in &self.source.entries {
            for name in entry.names.iter().filter(|name| !self.is_skipped(name)) {
                if let Some((_, other)) = source.insert(self.names.key(name), (name, entry))
                    && !other.equals(entry)?
                {
                    return Err(self.refuse(format!("would have two tensors named `{name}`")));
                }
            }
        }
        Ok(source)
    }

    /// What the source has for `held`, with the model's name that found it. Otherwise `skipped` gets the reasons.
    fn parts_for<'a>(
        &self,
        held: &'a Held,
        source: &BTreeMap<String, (&String, &Entry)>,
        skipped: &mut Vec<(String, Skipped)>,
    ) -> Result<Option<(&'a String, Parts)>> {
        let (mut found, mut missing, mut problems) = (Vec::new(), None, Vec::new());
        for name in held.names.iter().filter(|name| !self.is_skipped(name)) {
            let (mut parts, mut absent) = (Parts::new(), Vec::new());
            for piece in self.names.pieces(name, held.stored.dims()) {
                match source.get(&self.names.key(&piece.name)) {
                    Some(&(spelling, entry)) => {
                        problems
                            .extend(misfit(entry, &piece, held.dtype)?.map(|why| (spelling.clone(), why)));
                        parts.push((entry.clone(), Piece { name: spelling.clone(), ..piece }));
                    }
                    None => absent.push((piece.name, Skipped::Missing)),
                }
            }
            // A tied tensor needs only one of its names, but all the pieces of that one.
            if parts.is_empty() {
                missing.get_or_insert(absent);
            } else {
                problems.extend(absent);
                found.push((name, parts));
            }
        }
        let mut found = found.into_iter();
        let Some((name, parts)) = found.next() else {
            match held.names.iter().find(|name| self.is_skipped(name)) {
                Some(name) => skipped.push((name.clone(), Skipped::Asked)),
                None => skipped.extend(missing.unwrap_or_default()),
            }
            return Ok(None);
        };
        for (_, other) in found {
            if problems.is_empty() && !are_equal(&parts, &other)? {
                problems.push((parts[0].1.name.clone(), Skipped::Tied(other[0].1.name.clone())));
            }
        }
        let fits = problems.is_empty();
        skipped.extend(problems);
        Ok(fits.then_some((name, parts)))
    }

    fn judge(&self, report: &Transferred) -> Result<()> {
        let source = if self.source.path.is_some() { "file" } else { "source" };
        let unasked = report.skipped.iter().filter(|(_, why)| *why != Skipped::Asked);
        let problems: Vec<_> = unasked.map(|(name, why)| why.sentence(name, source)).collect();
        if problems.is_empty() || (self.is_lenient && !report.copied.is_empty()) {
            return Ok(());
        }
        let verdict = if self.is_lenient { "has nothing that fits" } else { "does not fit" };
        Err(self.refuse(format!("{verdict} the model: {}", super::weights::listed(problems))))
    }

    fn refuse(&self, problem: String) -> Error {
        match &self.source.path {
            Some(path) => Error::format(path, problem),
            None => Error::Invalid(format!("the source {problem}")),
        }
    }
}

/// Why `entry` cannot be `piece` of a tensor of `dtype`. Any float can stand for a float, and integers if each fits.
fn misfit(entry: &Entry, piece: &Piece, dtype: DType) -> Result<Option<Skipped>> {
    if entry.dims() != piece.dims {
        return Ok(Some(Skipped::Shape { source: entry.dims().into(), model: piece.dims.clone() }));
    }
    let own = entry.dtype();
    let converts = match dtype {
        _ if own == dtype || own.is_float() || dtype.is_float() => own.is_float() == dtype.is_float(),
        DType::Bool => entry.read()?.cast(DType::I64).to_vec::<i64>().iter().all(|n| (0..=1).contains(n)),
        _ => entry.read()?.to(Device::CPU).array.cast(dtype).is_ok(),
    };
    Ok((!converts).then_some(Skipped::Element { source: own, model: dtype }))
}

/// Reads the parts as one tensor in the model's layout.
fn join(parts: &Parts) -> Result<DynTensor> {
    let first = parts[0].0.dtype();
    if parts.iter().all(|(entry, piece)| entry.dtype() == DType::Quantized && !piece.is_transposed) {
        let arrays = parts.iter().map(|(entry, _)| Ok(entry.read()?.array)).collect::<Result<Vec<_>>>()?;
        return Ok(DynTensor::from_array(stack(&arrays)?));
    }
    let is_mixed = parts.iter().any(|(entry, _)| entry.dtype() != first || first == DType::Quantized);
    let common = if !is_mixed {
        first
    } else if first.is_float() {
        DType::F64
    } else {
        DType::I64
    };
    let mut arrays = Vec::new();
    for (entry, piece) in parts {
        let array = entry.read()?.array.cast(common)?;
        arrays.push(if piece.is_transposed { array.transpose(0, 1)? } else { array });
    }
    let whole = if arrays.len() == 1 { arrays.remove(0) } else { concat(&Vec::from_iter(&arrays), 0)? };
    Ok(DynTensor::from_array(whole))
}

fn are_equal(one: &Parts, other: &Parts) -> Result<bool> {
    match (&one[..], &other[..]) {
        ([(one, piece)], [(other, twin)]) if piece.is_transposed == twin.is_transposed => one.equals(other),
        _ => Ok(!differ(&join(one)?, &join(other)?)),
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
