//! Saving and loading a model.

use std::collections::BTreeMap;
use std::path::Path;

use super::{load_tensors, save_tensors};
use crate::module::{self, Visitor};
use crate::{DynTensor, Error, Module, Result};

/// PyTorch's batch norms save this count, which omega's do not need.
const OPTIONAL: &str = "num_batches_tracked";
/// An error lists at most this many problems.
const LISTED: usize = 8;

/// Saving and loading, for every [`Module`].
///
/// A file is plain safetensors with each parameter and buffer under its dotted name, so PyTorch reads it,
/// and a `state_dict` that PyTorch saved that way loads as it is.
pub trait Weights: Module {
    /// Writes the parameters and buffers. A tied one is written once, under its first name.
    ///
    /// Missing folders are made, and an old file stays whole until the new one is.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_tensors(path, &state_of(&|visitor| self.visit(&module::Path::ROOT, visitor)))
    }

    /// Reads the parameters and buffers onto the devices where they are. The file must hold exactly the
    /// model's, a tied one under any of its names, in any float type. On an error the model is as it was.
    fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        restore(path.as_ref(), load_tensors(&path)?, &|visitor| self.visit(&module::Path::ROOT, visitor))
    }
}

impl<M: Module> Weights for M {}

/// Visits a model. Passing this on keeps the work out of users' generic code.
pub(crate) type Walk<'a> = dyn Fn(&mut Visitor<'_>) + 'a;

/// One parameter or buffer, with all its names.
struct Held {
    identity: usize,
    names: Vec<String>,
    value: DynTensor,
}

fn inventory(walk: &Walk<'_>) -> Vec<Held> {
    let (mut all, mut positions) = (Vec::new(), BTreeMap::new());
    walk(&mut |path, state| {
        let at = *positions.entry(state.identity()).or_insert(all.len());
        if at == all.len() {
            all.push(Held { identity: state.identity(), names: Vec::new(), value: state.value() });
        }
        all[at].names.push(path.to_string());
    });
    all
}

/// What [`Weights::save`] writes. Nothing is copied until the model changes.
pub(crate) fn state_of(walk: &Walk<'_>) -> BTreeMap<String, DynTensor> {
    inventory(walk).into_iter().map(|mut held| (held.names.swap_remove(0), held.value)).collect()
}

/// [`Weights::load`] from tensors that errors will say are from `path`.
pub(crate) fn restore(path: &Path, mut file: BTreeMap<String, DynTensor>, walk: &Walk<'_>) -> Result<()> {
    let (mut matched, mut problems) = (Vec::new(), Vec::new());
    for held in inventory(walk) {
        match take(&mut file, &held) {
            Ok(value) => matched.push((held, value)),
            Err(problem) => problems.push(problem),
        }
    }
    let unknown = file.keys().filter(|name| name.rsplit('.').next() != Some(OPTIONAL));
    problems.extend(unknown.map(|name| format!("`{name}` is in the file but not in the model")));
    if !problems.is_empty() {
        if problems.len() > LISTED {
            problems[LISTED] = format!("and {} more", problems.len() - LISTED);
            problems.truncate(LISTED + 1);
        }
        return Err(Error::format(path, format!("does not fit the model: {}", problems.join("; "))));
    }
    // Everything is on its device and in its layout before the first write, so running out of memory changes nothing.
    let mut staged = BTreeMap::new();
    for (mut held, value) in matched {
        held.value.array.assign(&value.array.cast(held.value.dtype())?.to_device(held.value.device())?)?;
        staged.insert(held.identity, held.value);
    }
    let mut outcome = Ok(());
    walk(&mut |_, state| {
        if let (Ok(()), Some(value)) = (&outcome, staged.remove(&state.identity())) {
            outcome = state.set(&value);
        }
    });
    outcome
}

/// Takes all of `held`'s names out of `file`, and gives their value or what is wrong.
fn take(file: &mut BTreeMap<String, DynTensor>, held: &Held) -> Result<DynTensor, String> {
    let found: Vec<_> = held.names.iter().filter_map(|name| file.remove_entry(name)).collect();
    let (dims, dtype) = (held.value.dims(), held.value.dtype());
    for (name, value) in &found {
        if value.dims() != dims {
            return Err(format!("`{name}` is {:?} in the file but {dims:?} in the model", value.dims()));
        }
        if value.dtype() != dtype && !(value.dtype().is_float() && dtype.is_float()) {
            return Err(format!("`{name}` holds {} in the file but {dtype} in the model", value.dtype()));
        }
    }
    let Some(((name, value), others)) = found.split_first() else {
        return Err(format!("`{}` is missing from the file", held.names[0]));
    };
    match others.iter().find(|(_, other)| other.array.to_bytes().ok() != value.array.to_bytes().ok()) {
        Some((other, _)) => {
            Err(format!("`{name}` and `{other}` are tied in the model but differ in the file"))
        }
        None => Ok(value.clone()),
    }
}
