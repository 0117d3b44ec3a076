//! Making quantised matrices, multiplying by them and reading them. `array/quantized.rs` has their layout.

use super::matmul::{Epilogue, matmul};
use super::moves::concat;
use super::{as_rows, holds, ranked, same_device};
use crate::array::quantized::{Blocks, Part, TILE, no_elements};
use crate::array::{Layout, checked_len};
use crate::{Array, BlockFormat, DType, Device, Dims, Error, Precision, Result, ensure};

/// About how many values are converted at a time, so that no large temporary is made.
const CHUNK: usize = 1 << 22;

/// `out` is contiguous `f32`, and so is `x`.
pub(crate) trait Kernels {
    /// The most rows that [`multiply`](Self::multiply) takes. More go through a dequantised temporary.
    fn most_rows(&self) -> usize;

    /// `out = x · weightᵀ`, with `x` as `[rows, columns]`.
    fn multiply(&self, out: &mut Array, x: &Array, weight: &[Part], epilogue: Epilogue<'_>) -> Result<()>;

    /// Fills `out`, `[count, columns]`, with the rows that a contiguous `index` of `u32` names, or else with all. An index
    /// beyond them is the error [`out_of_range`](super::index::out_of_range).
    fn dequantize(&self, out: &mut Array, matrix: &[Part], index: Option<&Array>) -> Result<()>;
}

/// Conversions that only the CPU makes. `blocks` are whole rows as a file holds them.
pub(crate) trait Codec {
    /// Fills whole tiles, with zeros after the last row. It says whether every scale is finite.
    fn pack(&self, format: BlockFormat, tiles: &mut [u8], blocks: &[u8], columns: usize) -> bool;

    /// Appends the part's rows.
    fn unpack(&self, blocks: &mut Vec<u8>, part: &Part);

    /// Says whether the format can hold the values.
    fn quantize(&self, format: BlockFormat, blocks: &mut [u8], values: &[f32]) -> bool;
}

#[cfg(feature = "quantized")]
fn back_end(device: Device) -> Result<(&'static dyn Kernels, &'static dyn Codec)> {
    Ok((crate::device::on!(device), &crate::cpu::Cpu))
}

#[cfg(not(feature = "quantized"))]
fn back_end(_: Device) -> Result<(&'static dyn Kernels, &'static dyn Codec)> {
    Err(Error::Invalid(
        "quantised weights need omega's `quantized` feature; turn it on and build again".into(),
    ))
}

/// Writes a file's blocks for as many rows as fit, from the row with this number.
pub type ReadBlocks<'a, E> = dyn FnMut(usize, &mut [u8]) -> std::result::Result<(), E> + 'a;

/// A matrix on the CPU, from blocks as a GGUF file holds them. `read` is asked for the rows in order, a few at a time.
pub fn from_blocks<E: From<Error>>(
    format: BlockFormat,
    [rows, columns]: [usize; 2],
    read: &mut ReadBlocks<'_, E>,
) -> std::result::Result<Array, E> {
    let codec = back_end(Device::CPU)?.1;
    if checked_len(&[rows, columns])? == 0 || !columns.is_multiple_of(format.block_len()) {
        let (dims, len) = ([rows, columns], format.block_len());
        return Err(Error::Invalid(format!(
            "{dims:?} is no matrix of {format}, whose rows are blocks of {len}"
        ))
        .into());
    }
    let per_row = columns / format.block_len();
    let (row_bytes, tile_bytes) = (per_row * format.block_bytes(), per_row * format.tile_block_bytes());
    let (step, mut blocks) = (CHUNK.div_ceil(TILE * columns), Vec::new());
    let tiles = Array::from_fill(&[rows.div_ceil(TILE), tile_bytes], DType::U8, &mut |tiles| {
        for (first, tiles) in (0..rows).step_by(step * TILE).zip(tiles.chunks_mut(step * tile_bytes)) {
            blocks.resize((rows - first).min(step * TILE) * row_bytes, 0);
            read(first, &mut blocks)?;
            if !codec.pack(format, tiles, &blocks, columns) {
                return Err(Error::Invalid("a block's scale is not finite".into()).into());
            }
        }
        Ok::<(), E>(())
    })?;
    Ok(Array::from_parts(vec![Part { format, tiles, rows: 0..rows }], columns))
}

/// The blocks of each of a matrix's [runs of rows](Array::block_formats) in turn, as a GGUF file holds them.
pub fn to_blocks(matrix: &Array) -> Result<Vec<u8>> {
    let (codec, mut blocks) = (back_end(Device::CPU)?.1, Vec::new());
    for part in matrix.to_device(Device::CPU)?.parts().ok_or_else(no_elements)? {
        codec.unpack(&mut blocks, &part);
    }
    Ok(blocks)
}

/// A matrix of floats rounded to `format`, on the device where it is.
pub fn quantize(matrix: &Array, format: BlockFormat) -> Result<Array> {
    let (codec, [rows, columns]) = (back_end(Device::CPU)?.1, ranked(matrix, "matrix")?);
    let quantized = from_blocks(format, [rows, columns], &mut |first, blocks| {
        let count = blocks.len() / format.block_bytes() * format.block_len() / columns;
        let values =
            matrix.narrow(0, first, count)?.cast(DType::F32)?.to_device(Device::CPU)?.contiguous()?;
        ensure!(
            codec.quantize(format, blocks, values.host()),
            "{format} cannot hold a value that is not finite, or whose scale is beyond the range of f16"
        );
        Ok(())
    })?;
    quantized.to_device(matrix.device())
}

/// The rows of quantised matrices, one after another. Each keeps its format.
pub fn stack(matrices: &[Array]) -> Result<Array> {
    let mut all = Vec::<Part>::new();
    for matrix in matrices {
        let parts = matrix.parts().ok_or_else(no_elements)?;
        same_device(matrix, &matrices[0])?;
        ensure!(
            matrix.dims()[1] == matrices[0].dims()[1],
            "{matrix:?} and {:?} differ in width",
            matrices[0]
        );
        for part in parts {
            match all.last_mut() {
                // One part takes one pass over the input.
                Some(last)
                    if last.format == part.format
                        && last.rows.end == TILE * last.tiles.dims()[0]
                        && part.rows.start == 0 =>
                {
                    last.tiles = concat(&[&last.tiles, &part.tiles], 0)?;
                    last.rows.end += part.rows.end;
                }
                _ => all.push(part),
            }
        }
    }
    ensure!(!all.is_empty(), "there must be at least one matrix to stack");
    Ok(Array::from_parts(all, matrices[0].dims()[1]))
}

pub(super) fn moved(array: &Array, blocks: &Blocks, device: Device) -> Result<Array> {
    let moved =
        blocks.parts.iter().map(|part| Ok(Part { tiles: part.tiles.to_device(device)?, ..part.clone() }));
    Ok(Array::from_parts(moved.collect::<Result<_>>()?, blocks.columns).view(array.layout.clone()))
}

/// The values of any view of `blocks`, as `f32`.
pub(super) fn dequantized(array: &Array, blocks: &Blocks) -> Result<Array> {
    let Some(parts) = array.parts() else {
        return Ok(dequantized(&array.view(blocks.layout()), blocks)?.view(array.layout.clone()));
    };
    let mut out = array.allocate_beside(array.dims(), DType::F32)?;
    back_end(array.device())?.0.dequantize(&mut out, &parts, None)?;
    Ok(out)
}

/// [`gather`](super::index::gather), whose result is `f32`.
pub(super) fn gather(table: &Array, axis: usize, index: &Array) -> Result<Array> {
    let (Some(parts), 0, &[count, 1], false) = (table.parts(), axis, index.dims(), index.is_empty()) else {
        return super::index::gather(&table.cast(DType::F32)?, axis, index);
    };
    holds(index, DType::U32, "index")?;
    same_device(table, index)?;
    let mut out = table.allocate_beside(&[count, table.dims()[1]], DType::F32)?;
    back_end(table.device())?.0.dequantize(&mut out, &parts, Some(&index.contiguous()?))?;
    Ok(out)
}

/// [`matmul_by_weight`](super::matmul::matmul_by_weight).
pub(super) fn product(
    x: &Array,
    weight: &Array,
    epilogue: Epilogue<'_>,
    precision: Precision,
) -> Result<Array> {
    let plain = || matmul(x, &weight.cast(DType::F32)?, epilogue, precision);
    let (&[terms, outputs], [leading @ .., _, last]) = (weight.dims(), x.dims()) else { return plain() };
    if *last != terms || x.is_empty() || x.device() != weight.device() {
        return plain();
    }
    let (kernels, transposed) = (back_end(x.device())?.0, weight.transpose(0, 1)?);
    match transposed.parts() {
        Some(parts) if x.len() / terms <= kernels.most_rows() => {
            let dims: Dims = x.dims()[..=leading.len()].iter().copied().chain([outputs]).collect();
            let (x, mut out) = (
                as_rows(&x.widened()?)?,
                Array::allocate(Layout::contiguous(&dims), DType::F32, x.device())?,
            );
            epilogue
                .prepared(&mut out, outputs, |out, epilogue| kernels.multiply(out, &x, &parts, epilogue))?;
            Ok(out)
        }
        Some(_) => matmul(x, &transposed.cast(DType::F32)?.transpose(0, 1)?, epilogue, precision),
        // The input's gradient, which sums over the weight's rows.
        None if weight.parts().is_some() && epilogue.is_empty() => {
            let (step, mut sum) = (CHUNK.div_ceil(outputs), None);
            for first in (0..terms).step_by(step) {
                let count = step.min(terms - first);
                let (left, right) = (x.narrow(x.rank() - 1, first, count)?, weight.narrow(0, first, count)?);
                let epilogue = Epilogue { residual: sum.as_ref(), keeps_f32: true, ..epilogue };
                sum = Some(matmul(&left, &right.cast(DType::F32)?, epilogue, precision)?);
            }
            Ok(sum.expect("the input is not empty"))
        }
        None => plain(),
    }
}
