//! Quantised matrices on the CPU.

mod block;
mod dot;
mod product;
mod rounding;

use super::simd::with_simd;
use super::{Cpu, threads};
use crate::array::quantized::{GROUP, Part, TILE};
use crate::ops::index::out_of_range;
use crate::ops::matmul::Epilogue;
use crate::ops::quantized::{Codec, Kernels};
use crate::{Array, BlockFormat, Result};
use block::Block;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The blocks of the tile that holds one of a part's rows.
fn tile_of(part: &Part, row: usize) -> std::slice::ChunksExact<'_, u8> {
    let bytes = part.tiles.dims()[1];
    part.tiles.host()[row / TILE * bytes..][..bytes].chunks_exact(part.format.tile_block_bytes())
}

impl Kernels for Cpu {
    fn most_rows(&self) -> usize {
        usize::MAX
    }

    fn multiply(&self, out: &mut Array, x: &Array, weight: &[Part], epilogue: Epilogue<'_>) -> Result<()> {
        product::multiply(out, x, weight, epilogue)
    }

    fn dequantize(&self, out: &mut Array, matrix: &[Part], index: Option<&Array>) -> Result<()> {
        let (count, columns, index) = (out.dims()[0], out.dims()[1], index.map(Array::host::<u32>));
        let len = matrix.iter().map(|part| part.rows.len()).sum();
        if let Some(&beyond) = index.into_iter().flatten().find(|&&row| row as usize >= len) {
            return Err(out_of_range(beyond, len));
        }
        threads::for_rows([out.host_mut::<f32>()], count, columns, |own, [out]| {
            let mut block = Block::ZERO;
            for (at, out) in own.zip(out.chunks_exact_mut(columns)) {
                let (mut row, mut parts) = (index.map_or(at, |index| index[at] as usize), matrix);
                while row >= parts[0].rows.len() {
                    (row, parts) = (row - parts[0].rows.len(), &parts[1..]);
                }
                let (format, row) = (parts[0].format, parts[0].rows.start + row);
                let blocks = tile_of(&parts[0], row).zip(out.chunks_exact_mut(format.block_len()));
                with_simd!(|_s| for (tile, out) in blocks {
                    block.read_tile(format, tile, row % TILE);
                    for (group, out) in out.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
                        *out = block.values(format, group);
                    }
                });
            }
        });
        Ok(())
    }
}

impl Codec for Cpu {
    fn pack(&self, format: BlockFormat, tiles: &mut [u8], blocks: &[u8], columns: usize) -> bool {
        let per_row = columns / format.block_len();
        let (row_bytes, tile_bytes) = (per_row * format.block_bytes(), per_row * format.tile_block_bytes());
        let (count, is_finite) = (tiles.len() / tile_bytes, AtomicBool::new(true));
        threads::for_rows([tiles], count, TILE * columns, |own, [tiles]| {
            let mut block = Block::ZERO;
            tiles.fill(0);
            for (row, blocks) in
                blocks.chunks_exact(row_bytes).skip(own.start * TILE).take(own.len() * TILE).enumerate()
            {
                let tile = tiles[row / TILE * tile_bytes..].chunks_exact_mut(format.tile_block_bytes());
                for (bytes, tile) in blocks.chunks_exact(format.block_bytes()).zip(tile) {
                    block.read_file(format, bytes);
                    block.write_tile(format, tile, row % TILE);
                    if !block.is_finite() {
                        is_finite.store(false, Relaxed);
                    }
                }
            }
        });
        is_finite.into_inner()
    }

    fn unpack(&self, blocks: &mut Vec<u8>, part: &Part) {
        let mut block = Block::ZERO;
        for row in part.rows.clone() {
            for tile in tile_of(part, row) {
                let start = blocks.len();
                blocks.resize(start + part.format.block_bytes(), 0);
                block.read_tile(part.format, tile, row % TILE);
                block.write_file(part.format, &mut blocks[start..]);
            }
        }
    }

    fn quantize(&self, format: BlockFormat, blocks: &mut [u8], values: &[f32]) -> bool {
        let (len, fits) = (format.block_len(), AtomicBool::new(true));
        threads::for_rows([blocks], values.len() / len, 8 * len, |own, [blocks]| {
            let values = values[own.start * len..].chunks_exact(len);
            for (bytes, values) in blocks.chunks_exact_mut(format.block_bytes()).zip(values) {
                match rounding::round(format, values) {
                    Some(block) => block.write_file(format, bytes),
                    None => fits.store(false, Relaxed),
                }
            }
        });
        fits.into_inner()
    }
}
