//! Fine-tuning by low-rank adapters.

mod file;
mod peft;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use crate::io::weights::listed;
use crate::models::Architecture;
use crate::module::{self, Adapter, DynParam, LowRank};
use crate::notes::note;
use crate::{Ctx, DType, Device, DynTensor, Error, Module, Random, Result};

type Params = Vec<(String, DynParam)>;

/// What can have an adapter: a weight, or one of the projections that share it.
struct Matrix<'a> {
    /// What targets are matched with.
    name: String,
    /// See [`LowRank::label`].
    label: String,
    param: &'a DynParam,
    rows: Range<usize>,
}

/// Low-rank adapters (LoRA): a frozen weight `W` acts as `W + alpha / rank * B · A`, and only `A` and `B` train.
///
/// They attach to any model without changing its type, and are then its parameters `WEIGHT.lora_a` and
/// `WEIGHT.lora_b`. So optimizers, checkpoints, `clone` and `to` treat them as they do any other.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Lora {
    rank: usize,
    alpha: f32,
    seed: u64,
}

impl Lora {
    /// Adapters of this rank, with an equal `alpha`.
    pub fn new(rank: usize) -> Self {
        Self { rank, alpha: rank as f32, seed: 0 }
    }

    /// Scales each change by `alpha / rank`.
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Seeds each `A`. Each `B` starts at zero, so the model starts as it was.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Freezes `model`, and adapts each matrix whose dotted name has one of `targets` as whole parts, as
    /// `h.3.mlp.c_fc.weight` has `mlp`, `mlp.c_fc` and `h.3`. A target that matches nothing is an error.
    pub fn attach(self, model: &mut impl Module, targets: &[impl AsRef<str>]) -> Result<()> {
        let (params, targets) = (model.named_params(), targets.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let matrices = params.iter().filter_map(|(name, param)| match param.dims()[..] {
            [rows, _] => Some(Matrix { name: name.clone(), label: String::new(), param, rows: 0..rows }),
            _ => None,
        });
        install(model, &params, self.adapters(matrices.collect(), &targets)?)
    }

    /// [`attach`](Self::attach) as PEFT does it: the targets are linear layers by their names in the checkpoint, such as
    /// `q_proj`. Queries, keys and values that are apart there each get their own adapter.
    pub fn attach_peft(self, model: &mut impl Architecture, targets: &[impl AsRef<str>]) -> Result<()> {
        let (params, targets) = (model.named_params(), targets.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let matrices = peft::linear_matrices(&params, &peft::linear_weights(model), &model.own_names());
        install(model, &params, self.adapters(matrices, &targets)?)
    }

    /// Writes the adapters into a folder that PEFT's `PeftModel.from_pretrained` loads, however they were attached.
    pub fn save_peft(model: &impl Architecture, folder: impl AsRef<Path>) -> Result<()> {
        peft::save(&model.named_params(), &peft::linear_weights(model), &model.own_names(), folder.as_ref())
    }

    /// Freezes `model`, and attaches the adapters in a folder that PEFT wrote. On an error it is as it was.
    pub fn load_peft(model: &mut impl Architecture, folder: impl AsRef<Path>) -> Result<()> {
        let (params, names) = (model.named_params(), model.own_names());
        let matrices = peft::linear_matrices(&params, &peft::linear_weights(model), &names);
        install(model, &params, peft::read(matrices, &names, folder.as_ref())?)
    }

    /// Writes only the adapters, as safetensors. A note names any other parameter that trains.
    pub fn save(model: &impl Module, path: impl AsRef<Path>) -> Result<()> {
        file::save(&model.named_params(), path.as_ref())
    }

    /// Freezes `model`, and attaches the adapters that [`save`](Self::save) wrote. On an error it is as it was.
    pub fn load(model: &mut impl Module, path: impl AsRef<Path>) -> Result<()> {
        let params = model.named_params();
        install(model, &params, file::read(&params, path.as_ref())?)
    }

    /// Adds the adapters into their weights, so that they cost nothing, and unfreezes what attaching them froze.
    pub fn merge(model: &mut impl Module) -> Result<()> {
        for (_, param) in model.named_params().iter().filter(|(_, param)| param.adapter().is_some()) {
            param.set(&param.get(&Ctx::eval().no_grad()))?;
            param.set_adapter(None);
        }
        model.visit(&module::Path::ROOT, &mut |_, state| state.release());
        Ok(())
    }

    /// Takes the adapters off, which leaves the weights as they were before, and unfreezes what attaching them froze.
    pub fn remove(model: &mut impl Module) {
        model.named_params().iter().for_each(|(_, param)| param.set_adapter(None));
        model.visit(&module::Path::ROOT, &mut |_, state| state.release());
    }

    fn adapters<'a>(
        self,
        matrices: Vec<Matrix<'a>>,
        targets: &[&str],
    ) -> Result<Vec<(&'a DynParam, Adapter)>> {
        let Self { rank, alpha, seed } = self;
        if rank == 0 || !alpha.is_finite() || targets.is_empty() {
            let problem = format!("the rank is {rank}, alpha is {alpha} and the targets are {targets:?}");
            return Err(Error::Invalid(format!(
                "LoRA needs a rank, a finite alpha and a target, but {problem}"
            )));
        }
        let names = || matrices.iter().map(|matrix| &matrix.name);
        let has = |name: &str, target: &str| format!(".{name}.").contains(&format!(".{target}."));
        if let Some(target) = targets.iter().find(|target| !names().any(|name| has(name, target))) {
            let kinds: BTreeSet<_> = names().map(|name| without_numbers(name)).collect();
            let kinds = Vec::from_iter(kinds).join(", ");
            return Err(Error::Invalid(format!(
                "no matrix of the model is named `{target}`; it has {kinds}"
            )));
        }
        let mut random = Random::new(seed);
        let chosen =
            matrices.into_iter().filter(|matrix| targets.iter().any(|target| has(&matrix.name, target)));
        let adapter = |Matrix { name, label, param, rows }: Matrix<'a>| {
            let dims @ [outputs, inputs] = [rows.len(), param.dims()[1]];
            if rank > outputs.min(inputs) {
                return Err(Error::Invalid(format!("the rank {rank} is above that of `{name}`, {dims:?}")));
            }
            let even = DynTensor::uniform(&[rank, inputs], random.next_key(), Device::CPU) * 2.0 - 1.0;
            let factors =
                [even / (inputs as f32).sqrt(), DynTensor::zeros(&[outputs, rank], DType::F32, Device::CPU)];
            Ok((param, beside(param, label, rows.start, factors, alpha / rank as f32)?))
        };
        chosen.map(adapter).collect::<Result<_>>().map(gathered)
    }
}

/// `h.3.mlp` as `h.N.mlp`.
fn without_numbers(name: &str) -> String {
    let parts = name.split('.').map(|part| if part.parse::<usize>().is_ok() { "N" } else { part });
    parts.collect::<Vec<_>>().join(".")
}

/// An adapter on `weight`'s device.
fn beside(
    weight: &DynParam,
    label: String,
    first_row: usize,
    [down, up]: [DynTensor; 2],
    scale: f32,
) -> Result<LowRank> {
    let moved = |factor: DynTensor| factor.array.cast(DType::F32)?.to_device(weight.device());
    Ok(LowRank::new(label, first_row, [moved(down)?, moved(up)?].map(DynTensor::from_array), scale))
}

/// One adapter for each weight, from its parts, which follow each other.
fn gathered(parts: Vec<(&DynParam, LowRank)>) -> Vec<(&DynParam, Adapter)> {
    let mut adapters: Vec<(&DynParam, Adapter)> = Vec::new();
    for (param, part) in parts {
        match adapters.last_mut().filter(|(last, _)| last.is_tied_to(param)) {
            Some((_, adapter)) => adapter.parts.push(part),
            None => adapters.push((param, Adapter::new(vec![part], param.dims()[0]))),
        }
    }
    adapters
}

/// Why a file's factors cannot change a matrix of these sizes.
fn misfit_of(name: &str, down: &DynTensor, up: &DynTensor, dims: &[usize]) -> Option<String> {
    match (up.dims(), down.dims()) {
        (&[outputs, rank], &[same, inputs]) if rank > 0 && rank == same && dims == [outputs, inputs] => None,
        (up, down) => {
            Some(format!("`{name}` is {up:?} times {down:?} in the file but {dims:?} in the model"))
        }
    }
}

fn install(model: &impl Module, params: &Params, adapters: Vec<(&DynParam, Adapter)>) -> Result<()> {
    if let Some((name, _)) = params.iter().find(|(_, param)| param.adapter().is_some()) {
        return Err(Error::Invalid(format!("`{name}` has an adapter already; merge or remove it first")));
    }
    model.visit(&module::Path::ROOT, &mut |_, state| state.hold());
    adapters.into_iter().for_each(|(param, adapter)| param.set_adapter(Some(adapter)));
    Ok(())
}

/// Refuses to save a model without adapters, and says what else of it trains.
fn note_others(params: &Params, path: &Path) -> Result<()> {
    let mut factors = BTreeSet::new();
    for (name, param) in params {
        for part in param.adapter().iter().flat_map(|adapter| &adapter.parts) {
            factors.extend(part.factors().map(|(factor, _)| format!("{name}.{factor}")));
        }
    }
    if factors.is_empty() {
        return Err(Error::format(path, "cannot be written: the model has no adapters"));
    }
    let others = params.iter().filter(|(name, param)| !param.is_frozen() && !factors.contains(name));
    let others: Vec<_> = others.map(|(name, _)| format!("`{name}`")).collect();
    if !others.is_empty() {
        note(format!(
            "{}: these train too, but only `model.save` writes them: {}",
            path.display(),
            listed(others)
        ));
    }
    Ok(())
}
