//! Functions of each element. Each function and type is a small module of its own.

use super::moves::CHOOSE;
use super::walk::{Piece, same_size};
use super::{Define, Gpu, Kernel, Source, source};
use crate::ops::elementwise::{Kernels, Operand};
use crate::ops::functions::{Binary, Comparison, Unary};
use crate::{Array, Result};

static SOURCE: Source = source!("elementwise.cu", "functions.cuh", "walk.cuh");
static UNARY: Kernel = Kernel::new(&SOURCE, "unary");
static BINARY: Kernel = Kernel::new(&SOURCE, "binary");
static COMPARE: Kernel = Kernel::new(&SOURCE, "compare");

impl Kernels for Gpu {
    fn unary(&self, out: &mut Array, function: Unary, x: &Array) -> Result<()> {
        let defines = [Define::Word("OF_ONE", function.cuda()), Define::element(x.dtype)];
        let [first, second] = function.settings();
        Piece::new([(&*out).into(), x.into()], x.dtype).map(|walk, [out, x]| {
            self.launch_with(&UNARY, &defines, walk.grid(), (walk, out, x, first, second))
        })
    }

    fn binary(&self, out: &mut Array, function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
        let defines = [Define::Word("OF_TWO", function.cuda()), Define::element(out.dtype)];
        let [first, second] = function.settings();
        Piece::new([(&*out).into(), a, b], out.dtype).map(|walk, [out, a, b]| {
            self.launch_with(&BINARY, &defines, walk.grid(), (walk, out, a, b, first, second, self.fault()))
        })
    }

    fn compare(&self, out: &mut Array, test: Comparison, a: &Array, b: Operand<'_>) -> Result<()> {
        let defines = [Define::Word("TEST", test.cuda()), Define::element(a.dtype)];
        Piece::new([(&*out).into(), a.into(), b], a.dtype)
            .map(|walk, [out, a, b]| self.launch_with(&COMPARE, &defines, walk.grid(), (walk, out, a, b)))
    }

    fn select(&self, out: &mut Array, mask: &Array, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
        let size = [same_size(out)];
        Piece::new([(&*out).into(), mask.into(), a, b], out.dtype).map(|walk, [out, mask, a, b]| {
            self.launch_with(&CHOOSE, &size, walk.grid(), (walk, out, mask, a, b))
        })
    }
}
