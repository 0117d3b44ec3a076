//! Softmax and cross-entropy.

use super::rows::Vector;
use super::{Define, Gpu, Grid, Kernel, Source, source};
use crate::ops::softmax::{Kernels, Labels};
use crate::{Array, DType, Result};

static SOURCE: Source = source!("softmax.cu", "rows.cuh");
static SOFTMAX: Kernel = Kernel::new(&SOURCE, "softmax");
static SOFTMAX_GRAD: Kernel = Kernel::new(&SOURCE, "softmax_grad");
static CROSS_ENTROPY: Kernel = Kernel::new(&SOURCE, "cross_entropy");
static CROSS_ENTROPY_GRAD: Kernel = Kernel::new(&SOURCE, "cross_entropy_grad");

/// How to launch over the rows of `matrix` and of another like it, and its rows and columns.
fn over_rows(matrix: &Array, other: Option<&Array>) -> ([Define; 2], Grid, usize, usize) {
    let (rows, columns) = (matrix.dims()[0], matrix.dims()[1]);
    let vector = match matrix.dtype {
        DType::Bf16 if columns.is_multiple_of(8) && matrix.ptr().is_aligned(16) => Vector(8),
        _ => Vector::for_rows(columns, &[Some(matrix), other]),
    };
    ([vector.define(), Define::element(matrix.dtype)], vector.teams(rows, columns, 4), rows, columns)
}

fn ignored(labels: Labels<'_>) -> i64 {
    labels.ignore.map_or(-1, i64::from)
}

impl Kernels for Gpu {
    fn softmax(&self, y: &mut Array, x: &Array, log: bool) -> Result<()> {
        let (defines, grid, rows, columns) = over_rows(x, None);
        self.launch_with(&SOFTMAX, &defines, grid, (y, x, rows, columns, log))
    }

    fn softmax_grad(&self, dx: &mut Array, dy: &Array, y: &Array, log: bool) -> Result<()> {
        let (defines, grid, rows, columns) = over_rows(y, Some(dy));
        self.launch_with(&SOFTMAX_GRAD, &defines, grid, (dx, dy, y, rows, columns, log))
    }

    fn cross_entropy(
        &self,
        losses: &mut Array,
        stats: &mut Array,
        logits: &Array,
        labels: Labels<'_>,
    ) -> Result<()> {
        let (defines, grid, rows, columns) = over_rows(logits, None);
        let arguments = (losses, stats, logits, labels.classes, ignored(labels), rows, columns, self.fault());
        self.launch_with(&CROSS_ENTROPY, &defines, grid, arguments)
    }

    fn cross_entropy_grad(
        &self,
        dlogits: &mut Array,
        dlosses: &Array,
        logits: &Array,
        stats: &Array,
        labels: Labels<'_>,
    ) -> Result<()> {
        let ((defines, grid, rows, columns), stride) = (over_rows(logits, None), dlosses.strides()[0]);
        let arguments =
            (dlogits, dlosses, stride, logits, stats, labels.classes, ignored(labels), rows, columns);
        self.launch_with(&CROSS_ENTROPY_GRAD, &defines, grid, arguments)
    }
}
