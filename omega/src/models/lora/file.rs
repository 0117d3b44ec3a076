//! omega's own file of adapters.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Params, beside, misfit_of, note_others};
use crate::io::tensors;
use crate::io::weights::misfit;
use crate::module::{Adapter, DynParam, LowRank};
use crate::sort::DynSort;
use crate::{DType, Device, DynTensor, Error, Result};

/// The key of the format's version in the metadata.
const FORMAT: &str = "omega.lora";
/// What a file holds for each adapter, after its name.
const STORED: [&str; 3] = ["lora_a", "lora_b", "lora_scale"];
/// What version 2 adds for an adapter of only some rows: the first of them.
const FIRST_ROW: &str = "lora_row";

pub(super) fn save(params: &Params, path: &Path) -> Result<()> {
    let (mut all, mut version) = (BTreeMap::new(), "1");
    for (name, param) in params {
        for LowRank { label, rows, down, up, scale } in param.adapter().iter().flat_map(|all| &all.parts) {
            let scale = DynTensor::full(&[], *scale, DType::F32, Device::CPU);
            let names = STORED.map(|part| format!("{name}.{label}{part}"));
            all.extend(names.into_iter().zip([down.value(), up.value(), scale]));
            if !label.is_empty() {
                all.insert(
                    format!("{name}.{label}{FIRST_ROW}"),
                    DynTensor::from_vec(vec![rows.start as i64], &[])?,
                );
                version = "2";
            }
        }
    }
    note_others(params, path)?;
    tensors::save(path, all.iter().collect(), Some((FORMAT, version)))
}

pub(super) fn read<'a>(params: &'a Params, path: &Path) -> Result<Vec<(&'a DynParam, Adapter)>> {
    if path.is_dir() {
        return Err(Error::format(path, "this is a folder; `Lora::load_peft` takes one in PEFT's format"));
    }
    let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
    let mut file = tensors::decode_all(path, &bytes)?;
    match crate::io::source::metadata(path, &bytes, FORMAT)?.as_deref() {
        Some("1" | "2") => {}
        Some(version) => return Err(Error::format(path, format!("version {version} needs a newer omega"))),
        None => return Err(Error::format(path, "this is not a file that `Lora::save` wrote")),
    }
    let (mut adapters, mut problems) = (Vec::new(), Vec::new());
    for (name, param) in params {
        let (prefix, mut parts) = (format!("{name}."), Vec::new());
        let within = file.range(prefix.clone()..).map_while(|(key, _)| key.strip_prefix(&prefix));
        let labels = within.filter_map(|key| key.strip_suffix(FIRST_ROW)).filter(|label| !label.is_empty());
        for label in Vec::from_iter(labels.chain([""]).map(String::from)) {
            let first_row = file.remove(&format!("{prefix}{label}{FIRST_ROW}"));
            let first_row = first_row.map_or(Some(0), |row| match row.dtype() {
                DType::I64 if row.len() == 1 => usize::try_from(row.item::<i64>()).ok(),
                _ => None,
            });
            match (STORED.map(|part| file.remove(&format!("{prefix}{label}{part}"))), first_row) {
                ([None, None, None], _) if label.is_empty() => {}
                ([Some(down), Some(up), Some(scale)], Some(first_row)) if scale.len() == 1 => {
                    let mut dims = param.dims();
                    if let (Some(rows), Some(&own)) =
                        (dims.first_mut().filter(|_| !label.is_empty()), up.dims().first())
                    {
                        *rows = own.min(rows.saturating_sub(first_row));
                    }
                    match misfit_of(name, &down, &up, &dims) {
                        Some(problem) => problems.push(problem),
                        None => parts.push(beside(
                            param,
                            label,
                            first_row,
                            [down, up],
                            scale.cast(DType::F32).item(),
                        )?),
                    }
                }
                _ => problems.push(format!("the adapter of `{name}` is not whole")),
            }
        }
        parts.dyn_sort_by(|one, other| one.rows.start.cmp(&other.rows.start));
        if !parts.is_empty() {
            let outputs = param.dims()[0];
            let starts = parts.iter().skip(1).map(|part| part.rows.start).chain([outputs]);
            if parts.iter().zip(starts).any(|(part, next)| part.rows.is_empty() || part.rows.end > next) {
                problems.push(format!("the adapters of `{name}` do not have rows of their own"));
            }
            adapters.push((param, Adapter::new(parts, outputs)));
        }
    }
    problems.extend(file.keys().map(|name| format!("`{name}` is in the file but not in the model")));
    if problems.is_empty() { Ok(adapters) } else { Err(misfit(path, problems)) }
}
