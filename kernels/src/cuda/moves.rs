//! Copies, conversions and transfers.

use super::walk::{Piece, same_size};
use super::{Define, Gpu, Grid, Kernel, Source, source};
use crate::ops::elementwise::{Kernels as _, Operand};
use crate::ops::functions::Binary;
use crate::ops::moves::Kernels;
use crate::{Array, Result, Scalar};

static MOVES: Source = source!("moves.cu", "walk.cuh");
static COPY: Kernel = Kernel::new(&MOVES, "copy");
static TRANSPOSE: Kernel = Kernel::new(&MOVES, "transpose");
pub(super) static CHOOSE: Kernel = Kernel::new(&MOVES, "choose");

static CONVERSIONS: Source = source!("convert.cu", "half.cuh", "walk.cuh");
static CONVERT: Kernel = Kernel::new(&CONVERSIONS, "convert");

const TILE: usize = 32;

impl Kernels for Gpu {
    fn upload(&self, out: &mut Array, bytes: &[u8]) -> Result<()> {
        self.write(out.ptr(), bytes)
    }

    fn download(&self, bytes: &mut [u8], source: &Array) -> Result<()> {
        self.read(bytes, source.ptr())
    }

    fn copy(&self, out: &mut Array, source: &Array) -> Result<()> {
        if out.dtype != source.dtype {
            return self.convert(out, source, false);
        }
        let whole = Piece::new([(&*out).into(), source.into()], out.dtype);
        let size = [same_size(out)];
        whole.split(&mut |piece| match turned_axis(&piece) {
            Some(axis) => self.transpose(piece, axis, &size),
            None => piece
                .map(|walk, [out, source]| self.launch_with(&COPY, &size, walk.grid(), (walk, out, source))),
        })
    }

    fn copy_checked(&self, out: &mut Array, source: &Array) -> Result<()> {
        self.convert(out, source, true)
    }

    fn fill(&self, out: &mut Array, value: Scalar) -> Result<()> {
        let size = [same_size(out)];
        Piece::new([(&*out).into(), Operand::Scalar(value)], out.dtype)
            .map(|walk, [out, value]| self.launch_with(&COPY, &size, walk.grid(), (walk, out, value)))
    }

    fn accumulate(&self, out: &mut Array, source: &Array) -> Result<()> {
        let old = out.clone();
        self.binary(out, Binary::Add, (&old).into(), source.into())
    }
}

/// The axis along which the source is packed, if the result is packed along another and both fill half a tile.
fn turned_axis(piece: &Piece<2>) -> Option<usize> {
    let (dims, [out, source]) = (&piece.axes.dims, &piece.axes.strides);
    let last = dims.len() - 1;
    let packed = (0..last).find(|&axis| source[axis] == 1)?;
    (out[last] == 1 && source[last] > 1 && dims[last].min(dims[packed]) >= TILE / 2).then_some(packed)
}

impl Gpu {
    fn convert(&self, out: &mut Array, source: &Array, is_checked: bool) -> Result<()> {
        let types = [Define::element(out.dtype), Define::Word("FROM", source.dtype.name())];
        Piece::new([(&*out).into(), source.into()], out.dtype).map(|walk, [out, source]| {
            let arguments = (walk, out, source, u32::from(is_checked), self.fault());
            self.launch_with(&CONVERT, &types, walk.grid(), arguments)
        })
    }

    fn transpose(&self, mut piece: Piece<2>, axis: usize, size: &[Define]) -> Result<()> {
        let (columns, [_, column_stride]) = piece.remove_axis(piece.axes.dims.len() - 1);
        let (rows, [row_stride, _]) = piece.remove_axis(axis);
        let (batch, [out, source]) = piece.arguments(false);
        let tiles = batch.count() * rows.div_ceil(TILE) * columns.div_ceil(TILE);
        let arguments = (batch, out, source, rows as u32, columns as u32, row_stride, column_stride);
        self.launch_with(&TRANSPOSE, size, Grid::tiled([tiles, 1, 1], [TILE, 8, 1]), arguments)
    }
}
