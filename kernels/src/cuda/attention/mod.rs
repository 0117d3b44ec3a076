//! Attention: tiled kernels for aligned rows, and a warp for each row otherwise.
//!
//! The gradient takes two kernels, one for the queries and one for the keys and values, so that each result
//! has one writer and the bits never vary.

mod arguments;
mod plan;

use super::{Gpu, Path};
use crate::ops::attention::{Attention, Backward, Kernels};
use crate::{Array, DType, Result, Scalar};
use arguments::{Grads, Inputs, Pairs, Part};
use plan::{Pass, Plan};

/// The operations in one product of the queries with the keys. A causal mask leaves out a triangle.
fn product_flop(inputs: Attention<'_>) -> usize {
    let (queries, keys) = (inputs.queries.dims()[2], inputs.keys.dims()[2]);
    inputs.queries.len() * (2 * keys - if inputs.causal { queries.min(keys) } else { 0 })
}

impl Kernels for Gpu {
    fn attention_takes_bf16(&self, width: usize) -> bool {
        width.is_multiple_of(8) && width <= plan::WIDEST_BF16 && self.trusts(Path::AttentionBf16)
    }

    fn attention(&self, out: &mut Array, log_sums: &mut Array, inputs: Attention<'_>) -> Result<()> {
        let raw = Inputs::new(self, inputs, out, log_sums)?;
        let plan = Plan::new(self, Pass::Output, inputs, raw.has_aligned_rows(inputs));
        let part = Part::all(inputs.queries, inputs);
        self.count_flop(2 * product_flop(inputs));
        self.launch_with(plan.kernel, &plan.defines, plan.grid(&part), (raw, part))
    }

    fn attention_grad(
        &self,
        [dq, dk, dv]: &mut [Array; 3],
        Backward { dout, out, log_sums }: Backward<'_>,
        inputs: Attention<'_>,
    ) -> Result<()> {
        let raw = Inputs::new(self, inputs, out, log_sums)?;
        let scratch = self.scratch::<f32>(2 * log_sums.len())?;
        let handed_over = [scratch.ptr(), scratch.ptr().add::<f32>(log_sums.len())];
        let grads = Grads::new([dout, dq, dk, dv], handed_over, Pairs::of(None));
        let aligned = raw.has_aligned_rows(inputs) && grads.has_aligned_rows(inputs);
        for (pass, held) in [(Pass::QueryGrad, inputs.queries), (Pass::KeyGrad, inputs.keys)] {
            let (plan, part) = (Plan::new(self, pass, inputs, aligned), Part::all(held, inputs));
            self.count_flop(if pass == Pass::QueryGrad { 3 } else { 4 } * product_flop(inputs));
            self.launch_with(plan.kernel, &plan.defines, plan.grid(&part), (raw, part, grads))?;
        }
        Ok(())
    }

    /// Each launch adds one part of the scores' gradient to the same sums. Along the axes that the bias broadcasts, a
    /// part is only as long as it takes to fill the GPU.
    fn attention_bias_grad(
        &self,
        dims: [usize; 4],
        Backward { dout, out, log_sums }: Backward<'_>,
        inputs: Attention<'_>,
    ) -> Result<Array> {
        let raw = Inputs::new(self, inputs, out, log_sums)?;
        let unused = [super::Ptr::NULL; 2];
        let aligned = raw.has_aligned_rows(inputs)
            && Grads::new([dout; 4], unused, Pairs::of(None)).has_aligned_rows(inputs);
        let (plan, all) = (Plan::new(self, Pass::BiasGrad, inputs, aligned), inputs.queries.dims());
        let mut sizes = dims;
        sizes[2] = dims[2].max(plan.block_rows).min(all[2]);
        for axis in 0..3 {
            let blocks = sizes[0] * sizes[1] * sizes[2].div_ceil(plan.block_rows);
            sizes[axis] = all[axis].min(sizes[axis] * (2 * self.multiprocessors).div_ceil(blocks));
        }
        let sums = dout.allocate_beside(&sizes, DType::F32)?.filled(Scalar::Int(0))?;
        let grads = Grads::new([dout; 4], unused, Pairs::of(Some(&sums)));
        let starts = |axis: usize| (0..all[axis]).step_by(sizes[axis]);
        for item in starts(0) {
            for head in starts(1) {
                for query in starts(2) {
                    let first = [item, head, query];
                    let count = std::array::from_fn(|axis| sizes[axis].min(all[axis] - first[axis]));
                    let part = Part::new(first, count, inputs);
                    self.launch_with(plan.kernel, &plan.defines, plan.grid(&part), (raw, part, grads))?;
                }
            }
        }
        Ok(sums)
    }
}
