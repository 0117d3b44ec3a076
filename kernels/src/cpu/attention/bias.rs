//! The gradient of the bias: that of the scores, summed over the axes along which the bias broadcasts.

use super::backward::{Differentiated, QUERY_BLOCK};
use super::{Head, Problem, pieces};
use crate::cpu::bf16::{PackedRight, PairUnit};
use crate::cpu::gemm::{PanelLayout, Scratch, Target, Tiling, Update, share, threads_for, try_run};
use crate::cpu::simd::with_simd;
use crate::ops::attention::Backward;
use crate::{Array, Result};

/// How many queries a task takes, where the bias has a row for each.
const QUERY_RUN: usize = 4 * QUERY_BLOCK;

/// Adds to `sums`, which is fresh and has the bias's own sizes.
pub(super) fn run(sums: &Array, backward: Backward<'_>, problem: &Problem<'_>) -> Result<()> {
    let (&Problem { inputs, width, .. }, dims, pitch) = (problem, sums.dims(), problem.score_pitch());
    let key_block = problem.key_block().min(problem.keys);
    let counts = [dims[0], dims[1], dims[2].div_ceil(QUERY_RUN), dims[3].div_ceil(key_block)];
    let units = counts.iter().product::<usize>();
    let tasks = units.min(8 * threads_for(2 * problem.work()) - 7);
    try_run(tasks, |task| {
        let panels = || Scratch::new(PanelLayout::packed([width, key_block]).len());
        let block = || Scratch::new(QUERY_BLOCK * pitch);
        let ([mut key_buffer, mut value_buffer], mut blocks) = ([panels()?, panels()?], [block()?, block()?]);
        let pair_unit = PairUnit::for_product(inputs.precision);
        for unit in share(units, tasks, task, 1) {
            let index = |axis: usize| unit / counts[axis + 1..].iter().product::<usize>() % counts[axis];
            let range = |axis: usize, run: usize, all: usize| match dims[axis] {
                1 => 0..all,
                _ => index(axis) * run..all.min((index(axis) + 1) * run),
            };
            let (keys, own) = (range(3, key_block, problem.keys), Head { item: index(0), index: index(1) });
            let heads = range(0, 1, problem.batch)
                .flat_map(|item| range(1, 1, problem.heads).map(move |index| Head { item, index }));
            for head in heads {
                let key_head = Head { index: head.index / problem.group, ..head };
                let columns = |array| key_head.of(array, keys.clone()).transposed();
                let columns = [
                    PackedRight::pack(pair_unit, &mut key_buffer, columns(inputs.keys)),
                    PackedRight::pack(pair_unit, &mut value_buffer, columns(inputs.values)),
                ];
                for queries in pieces(range(2, QUERY_RUN, problem.queries), QUERY_BLOCK) {
                    let visible = problem.visible_to_any(&queries, &keys);
                    if visible == 0 {
                        continue;
                    }
                    let padded = visible.next_multiple_of(Tiling::current().lanes);
                    let sizes = [queries.len(), padded.min(keys.len())];
                    let factors = [inputs.queries, backward.dout].into_iter().zip(columns);
                    for (block, (rows, columns)) in blocks.iter_mut().zip(factors) {
                        let rows = head.of(rows, queries.clone());
                        columns.multiply(&mut Target::new(block, sizes, pitch), rows, &Update::default());
                    }
                    let what =
                        Differentiated { head, queries: queries.clone(), keys: &keys, columns: padded };
                    problem.differentiate_softmax::<true>(&mut blocks, backward, what);
                    with_simd!(|_s| for (query, dscores) in queries.zip(blocks[1].chunks_exact(pitch)) {
                        let start = own.start(sums) + query % dims[2] * sums.strides()[2] + keys.start;
                        // SAFETY: these keys of this row lie in the fresh array, and belong to this unit alone.
                        let row = unsafe {
                            std::slice::from_raw_parts_mut(sums.host_ptr::<f32>().add(start), visible)
                        };
                        row.iter_mut().zip(dscores).for_each(|(sum, dscore)| *sum += dscore);
                    });
                }
            }
        }
        Ok(())
    })
}
