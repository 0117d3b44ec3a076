//! Quantised matrices in safetensors, which has no type for them.
//!
//! Each is a tensor of bytes: its rows' blocks, as GGUF has them. The metadata's entry [`KEY`] is JSON that lists them, as
//! `{"version": 1, "tensors": {NAME: {"columns": 64, "runs": [["Q4_0", 128], ["Q8_0", 32]]}}}`. A run is so many rows.

use omega_kernels::ops::quantized::{from_blocks, stack};
use omega_kernels::{Array, BlockFormat};
use serde_json::{Map, Value, json};

use super::source::Entry;
use crate::{DType, DynTensor, Error, Result};

/// It sorts after a checkpoint's own entry, which must lead the header.
pub(super) const KEY: &str = "omega_quantized";
const VERSION: u64 = 1;
/// Far more than any fused matrix has. Joining runs takes time in the square of their count.
const MOST_RUNS: usize = 64;

/// The metadata's entry for these tensors, if any is quantised.
pub(super) fn describe<'a>(tensors: impl Iterator<Item = (&'a String, &'a Array)>) -> Option<String> {
    let described = tensors.filter_map(|(name, array)| {
        let runs = array.block_formats()?.into_iter().map(|(format, rows)| json!([format.to_string(), rows]));
        Some((name.clone(), json!({ "columns": array.dims()[1], "runs": Value::from_iter(runs) })))
    });
    let tensors = Map::from_iter(described);
    (!tensors.is_empty()).then(|| json!({ "version": VERSION, "tensors": tensors }).to_string())
}

/// Turns the entries that `metadata` lists into matrices. `entries` are in the order of their names.
pub(super) fn restore(entries: &mut [Entry], metadata: &Value) -> Result<(), String> {
    let Some(text) = metadata[KEY].as_str() else { return Ok(()) };
    let listing: Value = text.parse().map_err(|error| format!("`{KEY}` is not JSON: {error}"))?;
    let (true, Some(tensors)) = (listing["version"] == VERSION, listing["tensors"].as_object()) else {
        let version = &listing["version"];
        return Err(format!(
            "`{KEY}` has the version {version}, but this omega reads the `tensors` of version {VERSION}"
        ));
    };
    for (name, description) in tensors {
        let found = entries.binary_search_by(|entry| entry.names[0].cmp(name)).ok();
        let Some((at, matrix)) = found.and_then(|at| Some((at, matrix(entries[at].clone(), description)?)))
        else {
            return Err(format!("`{name}` is not the quantised matrix that `{KEY}` describes"));
        };
        entries[at] = matrix;
    }
    Ok(())
}

fn matrix(bytes: Entry, description: &Value) -> Option<Entry> {
    let size = |value: &Value| usize::try_from(value.as_u64()?).ok().filter(|&size| size > 0);
    let (columns, mut runs, mut len) = (size(&description["columns"])?, Vec::new(), 0usize);
    for run in description["runs"].as_array().filter(|runs| runs.len() <= MOST_RUNS)? {
        let (format, rows) =
            (*BlockFormat::ALL.iter().find(|format| run[0] == format.to_string())?, size(&run[1])?);
        len = len.checked_add(format.matrix_bytes([rows, columns])?)?;
        runs.push((format, rows));
    }
    if len == 0 || bytes.dtype() != DType::U8 || bytes.dims() != [len] {
        return None;
    }
    let dims = vec![runs.iter().map(|(_, rows)| rows).sum(), columns];
    Some(Entry::lazy(bytes.names[0].clone(), dims, DType::Quantized, move || {
        let (bytes, mut start, mut parts) = (bytes.read()?.array, 0, Vec::new());
        for &(format, rows) in &runs {
            parts.push(from_blocks::<Error>(format, [rows, columns], &mut |_, blocks| {
                blocks.copy_from_slice(&bytes.narrow(0, start, blocks.len())?.to_bytes()?);
                start += blocks.len();
                Ok(())
            })?);
        }
        Ok(DynTensor::from_array(stack(&parts)?))
    }))
}
