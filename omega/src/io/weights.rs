//! Saving and loading a model.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use super::source::Source;
use super::{Transfer, save_tensors};
use crate::module::{self, Visitor};
use crate::{DType, DynTensor, Error, Module, Result};

/// Saving and loading, for every [`Module`].
///
/// A file is plain safetensors with each parameter and buffer under its dotted name, so PyTorch reads it,
/// and a `state_dict` that PyTorch saved that way loads as it is.
pub trait Weights: Module {
    /// Writes the parameters and buffers, each in its [storage form](module::StorageForm). A tied one is written once, under its first name.
    ///
    /// Missing folders are made, and an old file stays whole until the new one is.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_tensors(path, &state_of(&|visitor| self.visit(&module::Path::ROOT, visitor)))
    }

    /// Reads the parameters and buffers onto the devices where they are. The file must hold exactly the
    /// model's, a tied one under any of its names, in any float type. On an error the model is as it was.
    ///
    /// A matrix of 16 bits or fewer keeps that [form](module::StorageForm) until it is first written. The model does not
    /// depend on the file afterwards. A [`Transfer`] loads a part, or renames.
    fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        Transfer::new(Source::open(path.as_ref())?).apply(self).map(drop)
    }

    /// [`load`](Self::load) from the bytes of such a file, such as those of `include_bytes!`.
    fn load_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Transfer::from_bytes(bytes)?.apply(self).map(drop)
    }

    /// [`load`](Self::load) from any reader, such as a download. It reads up to the end of the last tensor.
    fn load_reader(&mut self, reader: impl Read) -> Result<()> {
        Transfer::from_reader(reader)?.apply(self).map(drop)
    }
}

impl<M: Module> Weights for M {}

/// Visits a model. Passing this on keeps the work out of users' generic code.
pub(crate) type Walk<'a> = dyn Fn(&mut Visitor<'_>) + 'a;

/// One parameter or buffer, with all its names.
pub(crate) struct Held {
    pub identity: usize,
    pub names: Vec<String>,
    pub stored: DynTensor,
    /// The element type that readers get.
    pub dtype: DType,
}

pub(crate) fn inventory(walk: &Walk<'_>) -> Vec<Held> {
    let (mut all, mut positions) = (Vec::new(), BTreeMap::new());
    walk(&mut |path, state| {
        let at = *positions.entry(state.identity()).or_insert(all.len());
        if at == all.len() {
            all.push(Held {
                identity: state.identity(),
                names: Vec::new(),
                stored: state.stored(),
                dtype: state.dtype(),
            });
        }
        all[at].names.push(path.to_string());
    });
    all
}

/// What [`Weights::save`] writes. Nothing is copied until the model changes.
pub(crate) fn state_of(walk: &Walk<'_>) -> BTreeMap<String, DynTensor> {
    inventory(walk).into_iter().map(|mut held| (held.names.swap_remove(0), held.stored)).collect()
}

/// [`Weights::load`] from tensors that errors will say are from `path`.
pub(crate) fn restore(path: &Path, file: BTreeMap<String, DynTensor>, walk: &Walk<'_>) -> Result<()> {
    let source = Source::from_tensors(file.into_iter().map(|(name, tensor)| (vec![name], tensor)));
    Transfer::new(Source { path: Some(path.into()), ..source }).write(walk).map(drop)
}

/// The error for a file whose tensors differ from a model's in these ways.
pub(crate) fn misfit(path: &Path, problems: Vec<String>) -> Error {
    Error::format(path, format!("does not fit the model: {}", listed(problems)))
}

/// The first few problems, and how many more there are.
pub(crate) fn listed(mut problems: Vec<String>) -> String {
    const LISTED: usize = 8;
    if problems.len() > LISTED {
        problems[LISTED] = format!("and {} more", problems.len() - LISTED);
        problems.truncate(LISTED + 1);
    }
    problems.join("; ")
}
