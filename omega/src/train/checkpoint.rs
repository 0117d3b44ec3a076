//! The state of a run at one step, as named tensors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::checkpoint_file;
use crate::error::OrPanic;
use crate::io::weights;
use crate::module::{self, DynModule, DynParam, Visitor};
use crate::optim::Optimizer;
use crate::{DType, DynTensor, Element, Error, Result};

/// Between the name of a part and the names within it. Parameters' names have dots, and never this.
const SEPARATOR: char = '/';
/// Before the name of a model's part: the part with the hash of each parameter that is left out.
const BASE: &str = "trainer.base.";

/// Everything that a run needs to resume, in named parts. [`Checkpoints`](super::Checkpoints) keeps a folder of them.
///
/// ```
/// use omega::prelude::*;
/// use omega::train::Checkpoint;
///
/// let (mut model, mut optimizer) = (Linear::<4, 2>::new(), AdamW::new(1e-3));
/// let path = std::env::temp_dir().join("omega-manual/checkpoint.safetensors");
/// Checkpoint::new(7).put_model("model", &model).put_optimizer("optimizer", &optimizer).save(&path)?;
///
/// let checkpoint = Checkpoint::load(&path)?;
/// checkpoint.restore_model("model", &mut model)?;
/// checkpoint.restore_optimizer("optimizer", &mut optimizer, &model)?;
/// assert_eq!(checkpoint.step(), 7);
/// # Ok::<(), omega::Error>(())
/// ```
///
/// Putting a part in copies nothing until its source changes. It panics if the part's name is taken.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub(super) step: u64,
    pub(super) tensors: BTreeMap<String, DynTensor>,
    /// What errors call it.
    pub(super) path: PathBuf,
    /// The tensors of models that training changes, and that must therefore be finite.
    pub(super) trained: Vec<String>,
}

impl Checkpoint {
    /// An empty checkpoint of a run that has done this many steps.
    pub fn new(step: u64) -> Self {
        Self { step, tensors: BTreeMap::new(), path: "checkpoint".into(), trained: Vec::new() }
    }

    /// Reads a file, and checks its version and its checksum.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        checkpoint_file::decode(path, &std::fs::read(path).map_err(|cause| Error::io(path, cause))?)
    }

    /// Writes one safetensors file. Missing folders are made, and an old file stays whole until the new one is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        checkpoint_file::save(self, path.as_ref())
    }

    /// How many steps the run had done.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Adds any named tensors, such as a history's state.
    #[track_caller]
    pub fn put(&mut self, part: &str, tensors: BTreeMap<String, DynTensor>) -> &mut Self {
        assert!(!part.contains(SEPARATOR), "put: a part's name cannot hold `{SEPARATOR}`, but is `{part}`");
        assert!(!self.has(part), "put: the checkpoint has a part named `{part}` already");
        let named =
            tensors.into_iter().map(|(name, tensor)| (format!("{part}{SEPARATOR}{name}"), tensor.detach()));
        self.tensors.extend(named);
        self
    }

    /// Whether there is a part of this name that holds something.
    pub fn has(&self, part: &str) -> bool {
        self.within(part).next().is_some()
    }

    /// The tensors of a part, which are none if it is missing.
    pub fn get(&self, part: &str) -> BTreeMap<String, DynTensor> {
        self.within(part).map(|(name, tensor)| (name.to_owned(), tensor.clone())).collect()
    }

    pub(super) fn parts(&self) -> BTreeSet<&str> {
        self.tensors.keys().filter_map(|name| Some(name.split_once(SEPARATOR)?.0)).collect()
    }

    fn within(&self, part: &str) -> impl Iterator<Item = (&str, &DynTensor)> {
        let prefix = format!("{part}{SEPARATOR}");
        self.tensors
            .range(prefix.clone()..)
            .map_while(move |(name, tensor)| Some((name.strip_prefix(&prefix)?, tensor)))
    }

    /// Adds a model's parameters and buffers. Of the frozen base under LoRA's adapters, it adds only hashes.
    #[track_caller]
    pub fn put_model(&mut self, part: &str, model: &dyn DynModule) -> &mut Self {
        model.visit_all(&mut |path, state| {
            self.trained.extend(state.is_trained().then(|| format!("{part}{SEPARATOR}{path}")))
        });
        let mut base = model.named_params();
        base.retain(|(_, param)| param.is_base());
        let hash = |(name, param): &(String, DynParam)| {
            Ok((name.clone(), DynTensor::from_vec(vec![param.digest()?.cast_signed()], &[])?))
        };
        self.put(
            &format!("{BASE}{part}"),
            base.iter().map(hash).collect::<Result<_>>().or_panic("put_model"),
        );
        self.put(part, weights::state_of(&all_but(model, &base)))
    }

    /// The hashes of the parameters that the model `part` leaves out.
    pub(super) fn base_of(&self, part: &str) -> BTreeMap<String, DynTensor> {
        self.get(&format!("{BASE}{part}"))
    }

    pub(super) fn leaves_out_a_base(&self) -> bool {
        self.parts().iter().any(|part| part.starts_with(BASE))
    }

    pub(super) fn check_finite(&self) -> Result<()> {
        let is_bad =
            |name: &&String| self.tensors.get(*name).is_some_and(|tensor| !module::is_finite(tensor));
        self.trained.iter().find(is_bad).map_or(Ok(()), |name| {
            Err(Error::NotFinite { step: self.step, what: format!("`{name}` is no longer finite") })
        })
    }

    /// Gives a model the saved parameters and buffers. On an error it is as it was.
    ///
    /// If a frozen base was left out, the model must have that base already.
    pub fn restore_model(&self, part: &str, model: &mut dyn DynModule) -> Result<()> {
        let (mut params, mut base) = (BTreeMap::from_iter(model.named_params()), Vec::new());
        for (name, hash) in self.base_of(part) {
            let saved =
                (hash.dtype() == DType::I64 && hash.len() == 1).then(|| hash.item::<i64>().cast_unsigned());
            match params.remove(&name) {
                Some(param) if saved == Some(param.digest()?) => base.push((name, param)),
                found => {
                    let how = if found.is_some() { "has other values" } else { "is missing" };
                    return Err(self.refuse(format!(
                        "holds adapters for another base model: `{name}` {how} in this one"
                    )));
                }
            }
        }
        weights::restore(&self.path, self.get(part), &all_but(model, &base))
    }

    /// Adds an optimizer's state and learning rate.
    #[track_caller]
    pub fn put_optimizer(&mut self, part: &str, optimizer: &dyn Optimizer) -> &mut Self {
        self.put(part, optimizer.state()).put_numbers(&format!("{part}.lr"), &[optimizer.lr()])
    }

    /// Gives the optimizer of `model` its saved state and learning rate. On an error it is as it was.
    pub fn restore_optimizer(
        &self,
        part: &str,
        optimizer: &mut dyn Optimizer,
        model: &dyn DynModule,
    ) -> Result<()> {
        let [lr] = self.exactly::<f64, 1>(&format!("{part}.lr"))?;
        if !(lr.is_finite() && lr >= 0.0) {
            return Err(self.refuse(format!("gives `{part}` a learning rate of {lr}")));
        }
        optimizer.load_state(model, self.get(part)).map_err(|error| self.blame(error))?;
        optimizer.set_lr(lr);
        Ok(())
    }

    /// Adds numbers, which come back bit-identical.
    #[track_caller]
    pub fn put_numbers(&mut self, part: &str, numbers: &[f64]) -> &mut Self {
        self.put_list(part, numbers.to_vec())
    }

    /// What [`put_numbers`](Self::put_numbers) added.
    pub fn numbers(&self, part: &str) -> Result<Vec<f64>> {
        self.list(part)
    }

    /// Adds counters, such as the position of a [`Random`](crate::Random).
    #[track_caller]
    pub fn put_counts(&mut self, part: &str, counts: &[u64]) -> &mut Self {
        self.put_list(part, counts.iter().map(|count| count.cast_signed()).collect())
    }

    /// What [`put_counts`](Self::put_counts) added.
    pub fn counts(&self, part: &str) -> Result<Vec<u64>> {
        Ok(self.list(part)?.into_iter().map(i64::cast_unsigned).collect())
    }

    /// Adds text, such as a run's settings.
    #[track_caller]
    pub fn put_text(&mut self, part: &str, text: &str) -> &mut Self {
        self.put_list(part, text.as_bytes().to_vec())
    }

    /// What [`put_text`](Self::put_text) added.
    pub fn text(&self, part: &str) -> Result<String> {
        String::from_utf8(self.list(part)?).map_err(|_| self.refuse(format!("`{part}` is not text")))
    }

    #[track_caller]
    fn put_list<E: Element>(&mut self, part: &str, values: Vec<E>) -> &mut Self {
        let len = values.len();
        self.put(
            part,
            [("values".into(), DynTensor::from_vec(values, &[len]).expect("a list fits its length"))].into(),
        )
    }

    fn list<E: Element>(&self, part: &str) -> Result<Vec<E>> {
        match self.tensors.get(&format!("{part}{SEPARATOR}values")) {
            Some(tensor) if tensor.dtype() == E::DTYPE => Ok(tensor.to_vec()),
            _ => Err(self.refuse(format!(
                "has no list of {} named `{part}`, so it is from another kind of run",
                E::DTYPE
            ))),
        }
    }

    /// A list that must have `N` values.
    pub(super) fn exactly<E: Element, const N: usize>(&self, part: &str) -> Result<[E; N]> {
        let wrong = |found: Vec<E>| {
            self.refuse(format!("`{part}` should hold {N} values, but holds {}", found.len()))
        };
        self.list(part)?.try_into().map_err(wrong)
    }

    pub(super) fn refuse(&self, problem: impl Into<String>) -> Error {
        Error::format(&self.path, problem)
    }

    /// Names this file in an error that is about its contents.
    pub(super) fn blame(&self, error: Error) -> Error {
        if let Error::Invalid(problem) = error { self.refuse(problem) } else { error }
    }
}

/// A walk over `model` that passes by these parameters.
fn all_but<'a>(
    model: &'a dyn DynModule,
    params: &[(String, DynParam)],
) -> impl Fn(&mut Visitor<'_>) + use<'a> {
    let left_out: BTreeSet<_> =
        params.iter().map(|(_, param)| module::State::Param(param).identity()).collect();
    move |visitor| {
        model.visit_all(&mut |path, state| {
            if !left_out.contains(&state.identity()) {
                visitor(path, state);
            }
        });
    }
}
