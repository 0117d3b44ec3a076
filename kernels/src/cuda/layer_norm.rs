//! Layer norm and RMS norm, in one pass over memory each way.

use super::rows::{Vector, totals};
use super::{Define, Gpu, Kernel, Source, source};
use crate::ops::layer_norm::{Kernels, LayerNorm, NormGrads};
use crate::{Array, DType, Result};

static SOURCE: Source = source!("layer_norm.cu", "rows.cuh");
static FORWARD: Kernel = Kernel::new(&SOURCE, "layer_norm");
static GRAD: Kernel = Kernel::new(&SOURCE, "layer_norm_grad");
static GRAD_TOTALS: Kernel = Kernel::new(&SOURCE, "layer_norm_grad_totals");

/// How many vectors of a row a thread holds, as in the source.
const HELD: usize = 4;

fn defines(vector: Vector, x: &Array, y: &Array) -> [Define; 3] {
    [vector.define(), Define::element(x.dtype), Define::Word("OUT", y.dtype.name())]
}

impl Kernels for Gpu {
    fn layer_norm(&self, y: &mut Array, stats: &mut Array, x: &Array, norm: LayerNorm<'_>) -> Result<()> {
        let (rows, columns) = (x.dims()[0], x.dims()[1]);
        let vector = Vector::for_rows(columns, &[Some(x), norm.weight, norm.bias]);
        let defines = defines(vector, x, y);
        let arguments = (y, stats, x, norm.weight, norm.bias, rows, columns, norm.epsilon, norm.centred);
        self.launch_with(&FORWARD, &defines, vector.teams(rows, columns, HELD), arguments)
    }

    fn layer_norm_grad(
        &self,
        grads: &mut NormGrads,
        earlier: Option<&Array>,
        dy: &Array,
        x: &Array,
        stats: &Array,
        norm: LayerNorm<'_>,
    ) -> Result<()> {
        let (rows, columns) = (x.dims()[0], x.dims()[1]);
        let vector = Vector::for_rows(columns, &[Some(x), Some(dy), earlier, norm.weight]);
        let (mut grid, defines) = (vector.teams(rows, columns, HELD), &defines(vector, x, dy));
        // Each block leaves a row of partial sums, so there are no more than can be resident.
        let blocks = grid.blocks[0].min(2 * self.multiprocessors);
        grid.blocks[0] = blocks;
        let (dweight, dbias) = (grads.weight.as_mut(), grads.bias.as_mut());
        let has_parameters = dweight.is_some() || dbias.is_some();
        let partials = has_parameters.then(|| self.scratch::<[f32; 2]>(blocks * columns)).transpose()?;
        let partials = partials.as_ref();
        // The gradient of a residual stream goes into products next.
        let copy = (x.dtype == DType::F32 && dy.dtype == DType::Bf16)
            .then(|| grads.input.fresh_copy())
            .transpose()?;
        let arguments = (
            &mut grads.input,
            copy.as_ref(),
            partials,
            earlier,
            dy,
            x,
            stats,
            norm.weight,
            rows,
            columns,
            norm.centred,
        );
        self.launch_with(&GRAD, defines, grid, arguments)?;
        if !has_parameters {
            return Ok(());
        }
        let arguments = (dweight, dbias, partials, blocks as i32, columns);
        self.launch_with(&GRAD_TOTALS, defines, totals(blocks, columns), arguments)
    }
}
