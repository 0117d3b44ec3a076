//! Moving weights between a model and its published files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use omega_kernels::Mapped;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::names::{Names, Piece};
use super::{Config, Unused};
use crate::io::tensors;
use crate::io::weights::{Walk, misfit};
use crate::module::State;
use crate::{Ctx, DType, DynTensor, Error, Result};

/// One or several safetensors files, of which only the headers have been read.
pub(super) struct Shards {
    files: Vec<(PathBuf, Mapped)>,
    tensors: Vec<Stored>,
}

struct Stored {
    name: String,
    file: usize,
    dtype: Dtype,
    dims: Vec<usize>,
    bytes: Range<usize>,
}

/// The tensors of the files that make up one of the model's.
type Source<'a> = Vec<(&'a Stored, Piece)>;

impl Shards {
    pub fn open(paths: Vec<PathBuf>) -> Result<Self> {
        let (mut files, mut tensors) = (Vec::new(), Vec::new());
        for (file, path) in paths.into_iter().enumerate() {
            let map = File::open(&path).and_then(|file| Mapped::new(&file));
            let map = map.map_err(|cause| Error::io(&path, cause))?;
            let (header_len, header) = SafeTensors::read_metadata(&map)
                .map_err(|error| Error::format(&path, tensors::explain(&error, &map)))?;
            let start = size_of::<u64>() + header_len;
            tensors.extend(header.tensors().into_iter().map(|(name, info)| Stored {
                name,
                file,
                dtype: info.dtype,
                dims: info.shape.clone(),
                bytes: start + info.data_offsets.0..start + info.data_offsets.1,
            }));
            files.push((path, map));
        }
        tensors.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { files, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|stored| stored.name.as_str())
    }

    /// Checks every name and shape, and then reads one tensor at a time. Errors are said to be `path`'s.
    pub fn fill(&self, path: &Path, names: &Names, walk: &Walk<'_>) -> Result<()> {
        let mut sources = self.sources(names, walk).map_err(|problems| misfit(path, problems))?;
        let mut outcome = Ok(());
        walk(&mut |_, state| {
            if let (Ok(()), Some(sources)) = (&outcome, sources.remove(&state.identity())) {
                outcome = self.set(path, state, &sources);
            }
        });
        outcome
    }

    /// The trained tensors that the model has no place for.
    pub fn unused(&self, names: &Names, walk: &Walk<'_>, config: &Config) -> Result<Unused> {
        let mut own = BTreeSet::new();
        walk(&mut |path, state| {
            let pieces = names.pieces(&path.to_string(), state.value().dims());
            own.extend(pieces.iter().map(|piece| names.key(&piece.name)));
        });
        let keyed = self.tensors.iter().map(|stored| (names.key(&stored.name), stored));
        let (used, others): (Vec<_>, Vec<_>) = keyed.partition(|(key, _)| own.contains(key));
        let may_tie = config.get("tie_word_embeddings")? != Some(false);
        let mut unused = Unused { config: config.clone(), ..Unused::default() };
        for (_, stored) in others.iter().filter(|(key, _)| names.ignores(key) && !names.is_derived(key)) {
            let is_twin =
                |other: &Stored| other.dims == stored.dims && self.bytes(other) == self.bytes(stored);
            match used.iter().find(|(_, other)| may_tie && stored.dims.len() == 2 && is_twin(other)) {
                Some((key, _)) => _ = unused.tied.insert(stored.name.clone(), key.clone()),
                None => _ = unused.tensors.insert(stored.name.clone(), self.read(stored)?),
            }
        }
        if unused.is_empty() {
            return Ok(Unused::default());
        }
        unused.spellings = used.into_iter().map(|(key, stored)| (key, stored.name.clone())).collect();
        Ok(unused)
    }

    /// Where each of the model's tensors comes from. A tied one may be there under several names, and one name may
    /// serve several.
    fn sources(
        &self,
        names: &Names,
        walk: &Walk<'_>,
    ) -> Result<BTreeMap<usize, Vec<Source<'_>>>, Vec<String>> {
        let (mut by_key, mut used, mut problems) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for stored in &self.tensors {
            if let Some(twin) = by_key.insert(names.key(&stored.name), stored) {
                problems.push(format!("`{}` is in the files twice", twin.name));
            }
        }
        let (mut sources, mut absent) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        walk(&mut |path, state| {
            let (value, mut source) = (state.value(), Vec::new());
            let pieces = names.pieces(&path.to_string(), value.dims());
            let is_split = pieces.len() > 1;
            for piece in pieces {
                match by_key.get(&names.key(&piece.name)) {
                    Some(&stored) => {
                        used.insert(&stored.name);
                        problems.extend(stored.problem(&piece, &value));
                        source.push((stored, piece));
                    }
                    None => absent.push((state.identity(), piece.name, is_split)),
                }
            }
            if !source.is_empty() {
                sources.entry(state.identity()).or_default().push(source);
            }
        });
        absent.retain(|(identity, _, is_split)| *is_split || !sources.contains_key(identity));
        problems.extend(absent.iter().map(|(_, name, _)| format!("`{name}` is missing from the file")));
        let unknown =
            by_key.iter().filter(|(key, stored)| !used.contains(&stored.name) && !names.ignores(key));
        problems.extend(
            unknown.map(|(_, stored)| format!("`{}` is in the file but not in the model", stored.name)),
        );
        if problems.is_empty() { Ok(sources) } else { Err(problems) }
    }

    fn set(&self, path: &Path, state: State<'_>, sources: &[Source<'_>]) -> Result<()> {
        let dtype = state.value().dtype();
        let value = self.joined(&sources[0], dtype)?;
        for other in &sources[1..] {
            if self.joined(other, dtype)?.ne(&value).cast(DType::U32).sum_all().item::<u32>() > 0 {
                let (first, second) = (&sources[0][0].0.name, &other[0].0.name);
                let problem =
                    format!("`{first}` and `{second}` are tied in the model but differ in the file");
                return Err(misfit(path, vec![problem]));
            }
        }
        state.set(&value)
    }

    fn joined(&self, source: &Source<'_>, dtype: DType) -> Result<DynTensor> {
        let mut parts = Vec::new();
        for (stored, piece) in source {
            let part = self.read(stored)?;
            if !tensors::converts(&part, dtype) {
                let problem = format!("`{}` has values that the model's {dtype} cannot hold", stored.name);
                return Err(misfit(&self.files[stored.file].0, vec![problem]));
            }
            let part = DynTensor::from_array(part.array.cast(dtype)?);
            parts.push(if piece.is_transposed { part.transpose() } else { part });
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        Ok(DynTensor::concat(&parts.iter().collect::<Vec<_>>(), 0))
    }

    fn bytes(&self, stored: &Stored) -> &[u8] {
        &self.files[stored.file].1[stored.bytes.clone()]
    }

    fn read(&self, stored: &Stored) -> Result<DynTensor> {
        let (path, map) = &self.files[stored.file];
        let view = TensorView::new(stored.dtype, stored.dims.clone(), self.bytes(stored));
        let tensor =
            view.map_err(|error| Error::Invalid(error.to_string())).and_then(|view| tensors::decode(&view));
        map.release(stored.bytes.clone());
        tensor.map_err(|error| Error::format(path, format!("`{}`: {error}", stored.name)))
    }
}

impl Stored {
    fn problem(&self, piece: &Piece, value: &DynTensor) -> Option<String> {
        let Self { name, dims, dtype, .. } = self;
        let is_float = *dtype == Dtype::BF16 || format!("{dtype:?}").starts_with('F');
        if *dims != piece.dims {
            Some(format!("`{name}` is {dims:?} in the file but {:?} in the model", piece.dims))
        } else {
            (is_float != value.dtype().is_float())
                .then(|| format!("`{name}` holds {dtype:?} in the file but {} in the model", value.dtype()))
        }
    }
}

/// Writes a model as one file, with any adapters merged in. A tied tensor has only its first name.
pub(super) fn save(path: &Path, names: &Names, walk: &Walk<'_>, unused: &Unused) -> Result<()> {
    let (mut parts, mut done, cx) = (Vec::new(), BTreeSet::new(), Ctx::eval().no_grad());
    walk(&mut |path, state| {
        if !done.insert(state.identity()) {
            return;
        }
        let value = match state {
            State::Param(param) => {
                if let Some(adapter) = param.adapter() {
                    done.extend([&adapter.down, &adapter.up].map(|factor| State::Param(factor).identity()));
                }
                param.get(&cx)
            }
            State::Buffer(_) => state.value(),
        };
        let pieces = names.pieces(&path.to_string(), value.dims());
        let (is_split, mut start) = (pieces.len() > 1, 0);
        for Piece { name, dims, is_transposed } in pieces {
            let mut part = value.clone();
            if is_split {
                part = part.narrow(0, start, dims[usize::from(is_transposed)]);
                start += part.size(0);
            }
            parts.push((name, if is_transposed { part.transpose() } else { part }));
        }
    });
    let mut all = unused.tensors.clone();
    for (name, part) in parts {
        let key = names.key(&name);
        let copies = unused.tied.iter().filter(|(_, twin)| **twin == key);
        all.extend(copies.map(|(copy, _)| (copy.clone(), part.clone())));
        let name = unused.spellings.get(&key).unwrap_or(&name);
        if all.insert(name.clone(), part.clone()).is_some_and(|other| tensors::differ(&other, &part)) {
            let problem =
                format!("cannot be written: two of the model's tensors differ, but both are named `{name}`");
            return Err(Error::format(path, problem));
        }
    }
    // transformers reads this entry to tell whose layouts the file has.
    tensors::save(path, all.iter().collect(), Some(("format", "pt")))
}
