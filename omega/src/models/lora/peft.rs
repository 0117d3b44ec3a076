//! Adapters as Hugging Face's PEFT names and stores them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::{Matrix, Params, beside, gathered, misfit_of, note_others};
use crate::io::weights::misfit;
use crate::io::{Names, load_tensors, tensors};
use crate::models::Config;
use crate::module::{self, Adapter, DynParam, State};
use crate::tape::watch::Identity;
use crate::{Error, Module, Result};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";
/// PEFT wraps a model twice.
const PREFIX: &str = "base_model.model.";
const FACTORS: [&str; 2] = [".lora_A.weight", ".lora_B.weight"];
const ONLY_LINEAR: &str = "PEFT's format is read and written only for linear layers whose weight is not tied";

/// The settings that are followed, that the tensors show anyway, or that leave the result alone.
const KNOWN: [&str; 24] = [
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "ensure_weight_tying",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "init_lora_weights",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_dropout",
    "megatron_core",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "target_modules",
    "task_type",
    "use_rslora",
];

/// The weights of linear and attention layers that have no other use. PEFT would adapt only one use of a tied weight.
pub(super) fn linear_weights(model: &impl Module) -> BTreeSet<String> {
    let layers = Mutex::new(BTreeSet::new());
    let list = |path: &module::Path<'_>, part: Identity| {
        let kind = part.type_name.split('<').next().unwrap_or_default();
        if kind.ends_with("::LinearOf") || kind.ends_with("::MultiheadAttentionWith") {
            layers.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_string());
        }
    };
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    model.visit(&module::Path::listing(&list), &mut |path, state| {
        if let State::Param(_) = state {
            uses.entry(state.identity()).or_default().push(path.to_string());
        }
    });
    let layers = layers.into_inner().unwrap_or_else(PoisonError::into_inner);
    let is_linear = |name: &String| layers.contains(name.rsplit_once('.').map_or("", |(layer, _)| layer));
    uses.into_values().filter(|names| names.len() == 1).flatten().filter(is_linear).collect()
}

/// A weight as the matrices that its checkpoint has, under the names of their modules.
fn matrices<'a>(name: &str, param: &'a DynParam, names: &Names) -> Vec<Matrix<'a>> {
    let (pieces, mut start) = (names.pieces(name, &param.dims()), 0);
    let is_split = pieces.len() > 1;
    let each = pieces.into_iter().filter(|piece| piece.dims.len() == 2).map(|piece| {
        let name = piece.name.strip_suffix(".weight").unwrap_or(&piece.name).to_owned();
        let label =
            name.rsplit('.').next().filter(|_| is_split).map_or(String::new(), |last| format!("{last}."));
        let rows = start..start + piece.dims[usize::from(piece.is_transposed)];
        start = rows.end;
        Matrix { name, label, param, rows }
    });
    each.collect()
}

pub(super) fn linear_matrices<'a>(
    params: &'a Params,
    linear: &BTreeSet<String>,
    names: &Names,
) -> Vec<Matrix<'a>> {
    let chosen = params.iter().filter(|(name, _)| linear.contains(name));
    chosen.flat_map(|(name, param)| matrices(name, param, names)).collect()
}

pub(super) fn save(params: &Params, linear: &BTreeSet<String>, names: &Names, folder: &Path) -> Result<()> {
    let (mut all, mut sizes, mut is_transposed) = (BTreeMap::new(), BTreeMap::new(), false);
    for (name, param) in params {
        let Some(adapter) = param.adapter() else { continue };
        let refuse = |why| Err(Error::format(folder, format!("cannot be written for `{name}`: {why}")));
        if !linear.contains(name) {
            return refuse(ONLY_LINEAR);
        }
        is_transposed |= names.pieces(name, &param.dims())[0].is_transposed;
        // Projections that share one adapter each get its first factor, and their rows of the second.
        for Matrix { name, rows, .. } in matrices(name, param, names) {
            for part in
                adapter.parts.iter().filter(|part| part.rows.start < rows.end && rows.start < part.rows.end)
            {
                if rows.start < part.rows.start || part.rows.end < rows.end {
                    return refuse("an adapter covers only some rows of a projection");
                }
                let (down, up) = (part.down.value(), part.up.value());
                let rank = down.size(0);
                sizes.insert(name.clone(), (rank, part.scale * rank as f32));
                let up = up.narrow(0, rows.start - part.rows.start, rows.len());
                all.extend(
                    FACTORS.map(|factor| format!("{PREFIX}{name}{factor}")).into_iter().zip([down, up]),
                );
            }
        }
    }
    note_others(params, folder)?;
    let (rank, alpha) = sizes.values().next().copied().unwrap_or_default();
    let ranks = sizes.iter().map(|(name, size)| (name, size.0)).filter(|&(_, own)| own != rank);
    let alphas = sizes.iter().map(|(name, size)| (name, size.1)).filter(|&(_, own)| own != alpha);
    let config = Config::new()
        .with("peft_type", "LORA")
        .with("r", rank)
        .with("lora_alpha", alpha)
        .with("rank_pattern", BTreeMap::from_iter(ranks))
        .with("alpha_pattern", BTreeMap::from_iter(alphas))
        .with("target_modules", Vec::from_iter(sizes.keys()))
        .with("fan_in_fan_out", is_transposed);
    tensors::save(&folder.join(WEIGHTS), all.iter().collect(), Some(("format", "pt")))?;
    config.write(&folder.join(CONFIG))
}

pub(super) fn read<'a>(
    matrices: Vec<Matrix<'a>>,
    names: &Names,
    folder: &Path,
) -> Result<Vec<(&'a DynParam, Adapter)>> {
    let (config, path) = (Config::read(&folder.join(CONFIG))?, folder.join(WEIGHTS));
    check(&config)?;
    if !path.exists() {
        return Err(Error::format(folder, format!("there is no {WEIGHTS} (omega reads no pickled weights)")));
    }
    let mut file = load_tensors(&path)?;
    let modules = file.keys().filter_map(|name| name.strip_prefix(PREFIX)?.strip_suffix(FACTORS[0]));
    let spellings: BTreeMap<_, _> = modules.map(|module| (names.key(module), module.to_owned())).collect();
    let (mut parts, mut problems) = (Vec::new(), Vec::new());
    for Matrix { name, label, param, rows } in matrices {
        let Some(module) = spellings.get(&names.key(&name)) else { continue };
        let [Some(down), Some(up)] = FACTORS.map(|factor| file.remove(&format!("{PREFIX}{module}{factor}")))
        else {
            problems.push(format!("the adapter of `{module}` is not whole"));
            continue;
        };
        if let Some(problem) = misfit_of(module, &down, &up, &[rows.len(), param.dims()[1]]) {
            problems.push(problem);
            continue;
        }
        let rank = down.size(0) as f64;
        let divisor = if config.get("use_rslora")? == Some(true) { rank.sqrt() } else { rank };
        let scale = (alpha(&config, module)? / divisor) as f32;
        parts.push((param, beside(param, label, rows.start, [down, up], scale)?));
    }
    if !file.is_empty() {
        problems.insert(0, ONLY_LINEAR.into());
        problems.extend(file.keys().map(|name| format!("`{name}` has no place")));
    }
    if problems.is_empty() && parts.is_empty() {
        problems.push("it holds no adapters".into());
    }
    if problems.is_empty() { Ok(gathered(parts)) } else { Err(misfit(&path, problems)) }
}

/// Refuses what is not plain LoRA. PEFT's variants are each off while their setting is null, false or empty.
fn check(config: &Config) -> Result<()> {
    if config.get::<String>("peft_type")?.as_deref() != Some("LORA") {
        return Err(config.refuse("peft_type", r#""LORA""#));
    }
    if config.get::<String>("bias")?.is_some_and(|bias| bias != "none") {
        return Err(config.refuse("bias", r#""none""#));
    }
    // The others, such as PiSSA, change the base model's weights too.
    if let Some(Value::String(start)) = config.get("init_lora_weights")?
        && !["gaussian", "eva", "orthogonal"].contains(&start.as_str())
    {
        return Err(config.refuse("init_lora_weights", r#"true, false, "gaussian", "eva" or "orthogonal""#));
    }
    for key in config.keys().filter(|key| !KNOWN.contains(key)) {
        match config.get(key)? {
            None | Some(Value::Bool(false)) => {}
            Some(Value::Array(items)) if items.is_empty() => {}
            Some(Value::Object(entries)) if entries.is_empty() => {}
            Some(_) => return Err(config.refuse(key, Value::Null)),
        }
    }
    Ok(())
}

/// The keys of `alpha_pattern` are regular expressions. Those that spell the end of a name, or all of it, are followed.
fn alpha(config: &Config, module: &str) -> Result<f64> {
    let mut found = None;
    for (pattern, alpha) in config.get::<BTreeMap<String, f64>>("alpha_pattern")?.unwrap_or_default() {
        let name = pattern.trim_start_matches('^').trim_end_matches('$').replace("\\.", ".");
        if !name.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter)) {
            return Err(config.refuse("alpha_pattern", "plain names of modules"));
        }
        let matches = module == name || (!pattern.starts_with('^') && module.ends_with(&format!(".{name}")));
        if matches && found.replace(alpha).is_some_and(|other| other != alpha) {
            return Err(config.refuse("alpha_pattern", format!("one value for `{module}`")));
        }
    }
    Ok(found.or(config.get("lora_alpha")?).unwrap_or(8.0))
}
