//! Fine-tuning by low-rank adapters.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::io::tensors;
use crate::io::weights::{listed, misfit};
use crate::module::{self, Adapter, DynParam, State};
use crate::notes::note;
use crate::{Ctx, DType, Device, DynTensor, Error, Module, Random, Result};

/// The metadata of a file of adapters.
const FORMAT: (&str, &str) = ("omega.lora", "1");
/// What a file holds for each weight, after its name.
const STORED: [&str; 3] = [Adapter::NAMES[0], Adapter::NAMES[1], "lora_scale"];

type Params = Vec<(String, DynParam)>;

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
        install(model, &params, self.adapters(&params, &targets)?)
    }

    /// Writes only the adapters, as safetensors. A note names any other parameter that trains.
    pub fn save(model: &impl Module, path: impl AsRef<Path>) -> Result<()> {
        save(&model.named_params(), path.as_ref())
    }

    /// Freezes `model`, and attaches the adapters that [`save`](Self::save) wrote. On an error it is as it was.
    pub fn load(model: &mut impl Module, path: impl AsRef<Path>) -> Result<()> {
        let params = model.named_params();
        install(model, &params, read(&params, path.as_ref())?)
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

    fn adapters<'a>(self, params: &'a Params, targets: &[&str]) -> Result<Vec<(&'a DynParam, Adapter)>> {
        let Self { rank, alpha, seed } = self;
        if rank == 0 || !alpha.is_finite() || targets.is_empty() {
            let problem = format!("the rank is {rank}, alpha is {alpha} and the targets are {targets:?}");
            return Err(Error::Invalid(format!(
                "LoRA needs a rank, a finite alpha and a target, but {problem}"
            )));
        }
        let matrices = || params.iter().filter(|(_, param)| param.dims().len() == 2);
        let has = |name: &str, target: &str| format!(".{name}.").contains(&format!(".{target}."));
        if let Some(target) = targets.iter().find(|target| !matrices().any(|(name, _)| has(name, target))) {
            let kinds: BTreeSet<_> = matrices().map(|(name, _)| without_numbers(name)).collect();
            let kinds = Vec::from_iter(kinds).join(", ");
            return Err(Error::Invalid(format!(
                "no matrix of the model is named `{target}`; it has {kinds}"
            )));
        }
        let mut random = Random::new(seed);
        let chosen = matrices().filter(|(name, _)| targets.iter().any(|target| has(name, target)));
        let adapter = |(name, param): &'a (String, DynParam)| {
            let [outputs, inputs] = State::Param(param).stored().ranked("attach");
            if rank > outputs.min(inputs) {
                return Err(Error::Invalid(format!(
                    "the rank {rank} is above that of `{name}`, {:?}",
                    param.dims()
                )));
            }
            let even = DynTensor::uniform(&[rank, inputs], random.next_key(), Device::CPU) * 2.0 - 1.0;
            let factors =
                [even / (inputs as f32).sqrt(), DynTensor::zeros(&[outputs, rank], DType::F32, Device::CPU)];
            Ok((param, beside(param, factors, alpha / rank as f32)?))
        };
        chosen.map(adapter).collect()
    }
}

/// `h.3.mlp` as `h.N.mlp`.
fn without_numbers(name: &str) -> String {
    let parts = name.split('.').map(|part| if part.parse::<usize>().is_ok() { "N" } else { part });
    parts.collect::<Vec<_>>().join(".")
}

/// An adapter on `weight`'s device.
fn beside(weight: &DynParam, [down, up]: [DynTensor; 2], scale: f32) -> Result<Adapter> {
    let moved = |factor: DynTensor| factor.array.cast(DType::F32)?.to_device(weight.device());
    Ok(Adapter::new([moved(down)?, moved(up)?].map(DynTensor::from_array), scale))
}

fn install(model: &impl Module, params: &Params, adapters: Vec<(&DynParam, Adapter)>) -> Result<()> {
    if let Some((name, _)) = params.iter().find(|(_, param)| param.adapter().is_some()) {
        return Err(Error::Invalid(format!("`{name}` has an adapter already; merge or remove it first")));
    }
    model.visit(&module::Path::ROOT, &mut |_, state| state.hold());
    adapters.into_iter().for_each(|(param, adapter)| param.set_adapter(Some(adapter)));
    Ok(())
}

fn save(params: &Params, path: &Path) -> Result<()> {
    let mut all = BTreeMap::new();
    for (name, param) in params {
        let Some(adapter) = param.adapter() else { continue };
        let scale = DynTensor::full(&[], adapter.scale, DType::F32, Device::CPU);
        let names = STORED.map(|part| format!("{name}.{part}"));
        all.extend(names.into_iter().zip([adapter.down.value(), adapter.up.value(), scale]));
    }
    if all.is_empty() {
        return Err(Error::format(path, "cannot be written: the model has no adapters"));
    }
    let others = params.iter().filter(|(name, param)| !param.is_frozen() && !all.contains_key(name));
    let others: Vec<_> = others.map(|(name, _)| format!("`{name}`")).collect();
    if !others.is_empty() {
        note(format!(
            "{}: these train too, but only `model.save` writes them: {}",
            path.display(),
            listed(others)
        ));
    }
    tensors::save(path, all.iter().collect(), Some(FORMAT))
}

fn read<'a>(params: &'a Params, path: &Path) -> Result<Vec<(&'a DynParam, Adapter)>> {
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let mut file = tensors::decode_all(path, &bytes)?;
    match crate::io::source::metadata(path, &bytes, FORMAT.0)? {
        Some(version) if version == FORMAT.1 => {}
        Some(version) => return Err(Error::format(path, format!("version {version} needs a newer omega"))),
        None => return Err(Error::format(path, "this is not a file that `Lora::save` wrote")),
    }
    let (mut adapters, mut problems) = (Vec::new(), Vec::new());
    for (name, param) in params {
        match STORED.map(|part| file.remove(&format!("{name}.{part}"))) {
            [None, None, None] => {}
            [Some(down), Some(up), Some(scale)] if scale.len() == 1 => match (up.dims(), down.dims()) {
                (&[outputs, rank], &[same, inputs]) if rank == same && param.dims() == [outputs, inputs] => {
                    adapters.push((param, beside(param, [down, up], scale.cast(DType::F32).item())?));
                }
                (up, down) => problems.push(format!(
                    "`{name}` is {up:?} times {down:?} in the file but {:?} in the model",
                    param.dims()
                )),
            },
            _ => problems.push(format!("the adapter of `{name}` is not whole")),
        }
    }
    problems.extend(file.keys().map(|name| format!("`{name}` is in the file but not in the model")));
    if problems.is_empty() { Ok(adapters) } else { Err(misfit(path, problems)) }
}
