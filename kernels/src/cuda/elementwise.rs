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

/// The formula, the type that it computes in, and the types that are stored.
fn defines(formula: Define, out: &Array, operands: [Operand<'_>; 2]) -> [Define; 5] {
    let wide = out.dtype.widened();
    let [left, right] = operands.map(|operand| operand.array().map_or(wide, Array::dtype).name());
    let stored = [("OUT", out.dtype.name()), ("LEFT", left), ("RIGHT", right)];
    let [out, left, right] = stored.map(|(name, dtype)| Define::Word(name, dtype));
    [formula, Define::element(wide), out, left, right]
}

impl Kernels for Gpu {
    fn unary(&self, out: &mut Array, function: Unary, x: &Array) -> Result<()> {
        let defines = defines(Define::Word("OF_ONE", function.cuda()), out, [x.into(); 2]);
        let [first, second] = function.settings();
        Piece::new([(&*out).into(), x.into()], x.dtype).map(|walk, [out, x]| {
            self.launch_with(&UNARY, &defines, walk.grid(), (walk, out, x, first, second))
        })
    }

    fn binary(&self, out: &mut Array, function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
        let defines = defines(Define::Word("OF_TWO", function.cuda()), out, [a, b]);
        let [first, second] = function.settings();
        Piece::new([(&*out).into(), a, b], out.dtype.widened()).map(|walk, [out, a, b]| {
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
