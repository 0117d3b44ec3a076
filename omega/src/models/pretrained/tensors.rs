//! The tensors of a published model: those that the loader leaves over, and saving them all in the published layout.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Config, Unused};
use crate::io::names::{Names, Piece};
use crate::io::source::Source;
use crate::io::tensors;
use crate::io::weights::{Walk, inventory};
use crate::module::State;
use crate::{Ctx, DType, Error, Result};

/// The trained tensors of `source` that the model has no place for.
pub(super) fn unused(source: &Source, names: &Names, walk: &Walk<'_>, config: &Config) -> Result<Unused> {
    let own = names.keys_of(&inventory(walk));
    let keyed = source.entries.iter().map(|entry| (names.key(&entry.names[0]), entry));
    let (used, others): (Vec<_>, Vec<_>) = keyed.partition(|(key, _)| own.contains(key));
    let may_tie = config.get("tie_word_embeddings")? != Some(false);
    let mut unused = Unused { config: config.clone(), ..Unused::default() };
    'others: for (_, entry) in others.iter().filter(|(key, _)| names.ignores(key) && !names.is_derived(key)) {
        for (key, other) in used.iter().filter(|_| may_tie && entry.dims().len() == 2) {
            if entry.equals(other)? {
                unused.tied.insert(entry.names[0].clone(), key.clone());
                continue 'others;
            }
        }
        // As `load_tensors` gives it.
        let dtype = if entry.dtype() == DType::F16 { DType::F32 } else { entry.dtype() };
        unused.tensors.insert(entry.names[0].clone(), entry.read()?.cast(dtype));
    }
    if unused.is_empty() {
        return Ok(Unused::default());
    }
    unused.spellings = used.into_iter().map(|(key, entry)| (key, entry.names[0].clone())).collect();
    Ok(unused)
}

/// Writes a model as one file, with any adapters merged in. A tied tensor has only its first name.
pub(super) fn save(path: &Path, names: &Names, walk: &Walk<'_>, unused: &Unused) -> Result<()> {
    let (mut parts, mut done, cx) = (Vec::new(), BTreeSet::new(), Ctx::eval().no_grad());
    walk(&mut |path, state| {
        if !done.insert(state.identity()) {
            return;
        }
        let value = match state {
            State::Param(param) if let Some(adapter) = param.adapter() => {
                let factors = adapter.parts.iter().flat_map(|part| [&part.down, &part.up]);
                done.extend(factors.map(|factor| State::Param(factor).identity()));
                param.get(&cx)
            }
            // transformers has no such form.
            _ if state.stored().dtype() == DType::Quantized => state.value(),
            _ => state.stored(),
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
    // transformers takes a batch norm that lacks its count to be incomplete.
    let norms: Vec<_> =
        all.keys().filter_map(|name| name.strip_suffix(".running_var")).map(String::from).collect();
    for norm in norms {
        all.insert(format!("{norm}.num_batches_tracked"), crate::DynTensor::from_vec(vec![0_i64], &[])?);
    }
    // transformers reads this entry to tell whose layouts the file has.
    tensors::save(path, all.iter().collect(), Some(("format", "pt")))
}
