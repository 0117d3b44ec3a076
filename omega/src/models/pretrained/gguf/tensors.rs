//! A GGUF file's tensors, under transformers' names and with its order of rows.

use std::sync::Arc;

use omega_kernels::Array;
use omega_kernels::ops::quantized::from_blocks;

use super::header::{Header, TensorInfo};
use super::settings::Family;
use crate::io::source::{Entry, OpenFile};
use crate::io::text::printable;
use crate::module::BlockFormat::{self, *};
use crate::sort::DynSort;
use crate::{DType, DynTensor, Error, Result};

const OUTSIDE_LAYERS: [(&str, &str); 3] =
    [("token_embd", "model.embed_tokens"), ("output_norm", "model.norm"), ("output", "lm_head")];
const IN_LAYERS: [(&str, &str); 11] = [
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

#[derive(Clone, Copy)]
enum Form {
    Dense(DType),
    Blocks(BlockFormat),
}

/// The form, and the bytes that the tensor takes.
fn form(TensorInfo { dims, kind, .. }: &TensorInfo) -> Result<(Form, u64), String> {
    let form = match kind {
        0 => Form::Dense(DType::F32),
        1 => Form::Dense(DType::F16),
        30 => Form::Dense(DType::Bf16),
        2 => Form::Blocks(Q4_0),
        3 => Form::Blocks(Q4_1),
        6 => Form::Blocks(Q5_0),
        7 => Form::Blocks(Q5_1),
        8 => Form::Blocks(Q8_0),
        12 => Form::Blocks(Q4_K),
        13 => Form::Blocks(Q5_K),
        14 => Form::Blocks(Q6_K),
        _ => {
            return Err(format!(
                "has ggml's type {kind}, but omega reads F32, F16, BF16 and {:?}",
                BlockFormat::ALL
            ));
        }
    };
    let bytes = match (form, &dims[..]) {
        (Form::Dense(dtype), _) => dims.iter().copied().try_fold(dtype.size(), usize::checked_mul),
        (Form::Blocks(format), &[rows, columns]) => format.matrix_bytes([rows, columns]),
        _ => None,
    };
    let bytes =
        bytes.filter(|&bytes| bytes > 0).ok_or_else(|| format!("is {dims:?}, which its type cannot hold"))?;
    Ok((form, bytes as u64))
}

/// A name that is not known stays, for the loader to refuse.
fn renamed(name: &str) -> Option<String> {
    let find = |table: &[(&str, &'static str)], part| {
        table.iter().find(|(own, _)| *own == part).map(|names| names.1)
    };
    match name.split('.').collect::<Vec<_>>()[..] {
        [part, kind] => Some(format!("{}.{kind}", find(&OUTSIDE_LAYERS, part)?)),
        ["blk", layer, part, kind] => {
            Some(format!("model.layers.{layer}.{}.{kind}", find(&IN_LAYERS, part)?))
        }
        _ => None,
    }
}

/// They lie inside the file and do not overlap, so together they take about its size in memory.
pub(super) fn entries(header: &Header, file: &Arc<OpenFile>, family: &Family<'_>) -> Result<Vec<Entry>> {
    let (data_start, mut tensors) = (header.data_start()?, Vec::from_iter(&header.tensors));
    tensors.dyn_sort_by_key(|info| info.offset);
    let (mut entries, mut end) = (Vec::new(), data_start);
    for info @ TensorInfo { name, dims, offset, .. } in tensors {
        let refuse = |problem: &str| header.error(&format!("`{name}` {problem}"));
        let ((form, bytes), start) =
            (form(info).map_err(|problem| refuse(&problem))?, data_start.saturating_add(*offset));
        if start < end {
            return Err(refuse("overlaps the tensor before it"));
        }
        end = start.saturating_add(bytes);
        if end > file.len() {
            return Err(refuse(&format!("ends at byte {end}, but the file is cut off at {}", file.len())));
        }
        let head_width = family.interleaved_width(name);
        if head_width.is_some_and(|width| !width.is_multiple_of(2) || !dims[0].is_multiple_of(width)) {
            return Err(refuse(&format!("has {} rows, which are not whole heads of an even width", dims[0])));
        }
        let rows = Rows { file: Arc::clone(file), start, row_bytes: bytes as usize / dims[0], head_width };
        let (path, own_name) = (header.path.clone(), printable(name));
        let (name, dims) = (renamed(name).unwrap_or_else(|| name.clone()), dims.clone());
        let dtype = if let Form::Dense(dtype) = form { dtype } else { DType::Quantized };
        entries.push(Entry::lazy(name, dims.clone(), dtype, move || {
            let array = match form {
                Form::Dense(dtype) => Array::from_fill(&dims, dtype, &mut |bytes| rows.read(0, bytes)),
                Form::Blocks(format) => {
                    from_blocks(format, [dims[0], dims[1]], &mut |first, bytes| rows.read(first, bytes))
                }
            };
            array.map(DynTensor::from_array).map_err(|error| match error {
                Error::Invalid(problem) => Error::format(&path, format!("`{own_name}`: {problem}")),
                other => other,
            })
        }));
    }
    entries.dyn_sort_by(|a, b| a.names.cmp(&b.names));
    match entries.windows(2).find(|pair| pair[0].names == pair[1].names) {
        Some(pair) => Err(header.error(&format!("two tensors stand for `{}`", pair[0].names[0]))),
        None => Ok(entries),
    }
}

struct Rows {
    file: Arc<OpenFile>,
    start: u64,
    row_bytes: usize,
    /// Given if the file interleaves the two halves of each head, as llama.cpp rotates neighbours.
    head_width: Option<usize>,
}

impl Rows {
    fn read(&self, first: usize, bytes: &mut [u8]) -> Result<()> {
        let read = |row: usize, bytes: &mut [u8]| {
            self.file.read_at(self.start + (row * self.row_bytes) as u64, bytes)
        };
        let Some(width) = self.head_width else { return read(first, bytes) };
        // Many heads at a time, since a bias has rows of four bytes.
        let step = width * (1usize << 16).div_ceil(width * self.row_bytes);
        let (end, mut heads) = (first + bytes.len() / self.row_bytes, Vec::new());
        for start in (first - first % width..end).step_by(step) {
            heads.resize(step.min(end.next_multiple_of(width) - start) * self.row_bytes, 0);
            read(start, &mut heads)?;
            for row in first.max(start)..end.min(start + step) {
                let (within, half) = (row % width, width / 2);
                let own = row - within - start + 2 * (within % half) + within / half;
                bytes[(row - first) * self.row_bytes..][..self.row_bytes]
                    .copy_from_slice(&heads[own * self.row_bytes..][..self.row_bytes]);
            }
        }
        Ok(())
    }
}
