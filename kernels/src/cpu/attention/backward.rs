//! The backward pass, which makes each block of weights again from the saved log sums.

use super::plain::{add_scaled, dot};
use super::{Head, LONGEST_KEY_BLOCK, Problem, pieces};
use crate::cpu::bf16::{PackedRight, PairUnit, round_in_place};
use crate::cpu::finite::FiniteCheck;
use crate::cpu::gemm::{Matrix, PanelLayout, Scratch, Target, Tiling, Update, share, threads_for, try_run};
use crate::cpu::simd::{Math, Simd, for_lanes, with_simd};
use crate::items::MapItems;
use crate::ops::attention::Backward;
use crate::{Array, Result};
use std::ops::Range;

/// The depth of the products that give the keys' and values' gradients.
pub(super) const QUERY_BLOCK: usize = 32;

/// A task's part of the work on one key head.
struct Unit {
    key_head: Head,
    queries: Range<usize>,
    keys: Range<usize>,
    /// Whether it writes its queries' gradients. It then has all keys.
    for_queries: bool,
    /// Whether it writes its keys' and values' gradients. It then has all queries.
    for_keys: bool,
}

struct Pass<'a> {
    problem: &'a Problem<'a>,
    grads: &'a [Array; 3],
    given: Backward<'a>,
}

pub(super) fn run(grads: &[Array; 3], given: Backward<'_>, problem: &Problem<'_>) -> Result<()> {
    let (key_heads, threads) = (problem.heads / problem.group, threads_for(5 * problem.work()));
    let heads = problem.batch * key_heads;
    // With too few heads for the threads, queries and keys get separate tasks, which both make the weights.
    let parts = if 3 * heads > 2 * threads { 0 } else { (2 * threads).div_ceil(heads) };
    let units_per_head = (2 * parts).max(1);
    let unit = |index: usize| {
        let (head, part) = (index / units_per_head, index % units_per_head);
        let key_head = Head { item: head / key_heads, index: head % key_heads };
        let whole = Unit {
            key_head,
            queries: 0..problem.queries,
            keys: 0..problem.keys,
            for_queries: true,
            for_keys: true,
        };
        match parts {
            0 => whole,
            _ if part < parts => {
                Unit { queries: share(problem.queries, parts, part, QUERY_BLOCK), for_keys: false, ..whole }
            }
            _ => Unit { keys: share(problem.keys, parts, part - parts, 64), for_queries: false, ..whole },
        }
    };
    let (units, backward) = (heads * units_per_head, Pass { problem, grads, given });
    let tasks = units.min(8 * threads - 7);
    try_run(tasks, |task| {
        let mut workspace = Workspace::new(problem)?;
        for unit in share(units, tasks, task, 1).map(unit) {
            for keys in pieces(unit.keys.clone(), problem.key_block()) {
                // SAFETY: each gradient's rows are written by one unit.
                unsafe { backward.key_block(&unit, keys, &mut workspace) };
            }
            // SAFETY: as above.
            unsafe {
                if problem.hides_keys() && !backward.is_finite(&unit) {
                    backward.redo_plainly(&unit);
                }
            }
        }
        Ok(())
    })
}

struct Workspace {
    /// For the transposed keys and values.
    columns: [Scratch; 2],
    keys: Scratch,
    /// For a block of queries or of the output's gradient.
    rows: Scratch,
    /// For the weights and for the scores' gradients.
    blocks: [Scratch; 2],
}

impl Workspace {
    fn new(problem: &Problem<'_>) -> Result<Self> {
        let (keys, width) = (problem.key_block().min(problem.keys), problem.width);
        let panels = |dims| Scratch::new(PanelLayout::packed(dims).len());
        let block = || Scratch::new(QUERY_BLOCK * problem.score_pitch());
        Ok(Self {
            columns: [panels([width, keys])?, panels([width, keys])?],
            keys: panels([keys, width])?,
            rows: panels([QUERY_BLOCK, width])?,
            blocks: [block()?, block()?],
        })
    }
}

impl Pass<'_> {
    /// # Safety
    /// Nothing else may use the gradients that `unit` writes.
    unsafe fn key_block(&self, unit: &Unit, keys: Range<usize>, workspace: &mut Workspace) {
        let (problem, key_head) = (self.problem, unit.key_head);
        let (&Problem { inputs, width, .. }, pitch) = (problem, problem.score_pitch());
        let (key_rows, value_rows) =
            (key_head.of(inputs.keys, keys.clone()), key_head.of(inputs.values, keys.clone()));
        let pair_unit = PairUnit::for_product(inputs.precision);
        let [key_buffer, value_buffer] = &mut workspace.columns;
        let columns = [
            PackedRight::pack(pair_unit, key_buffer, key_rows.transposed()),
            PackedRight::pack(pair_unit, value_buffer, value_rows.transposed()),
        ];
        let key_panels =
            unit.for_queries.then(|| PackedRight::pack(pair_unit, &mut workspace.keys, key_rows));
        // SAFETY: the caller's promise.
        let mut key_grads = unit
            .for_keys
            .then(|| [1, 2].map_items(|i| unsafe { key_head.claim(&self.grads[i], keys.clone()) }));
        key_grads.iter_mut().flatten().for_each(|grad| grad.fill(0.0));

        for head in self.query_heads(key_head) {
            for queries in pieces(unit.queries.clone(), QUERY_BLOCK) {
                // SAFETY: the caller's promise.
                let query_grad =
                    key_panels.map(|panels| (unsafe { head.claim(&self.grads[0], queries.clone()) }, panels));
                let visible = problem.visible_to_any(&queries, &keys);
                if visible == 0 {
                    query_grad
                        .filter(|_| keys.start == 0)
                        .into_iter()
                        .for_each(|(mut grad, _)| grad.fill(0.0));
                    continue;
                }
                let rows =
                    [head.of(inputs.queries, queries.clone()), head.of(self.given.dout, queries.clone())];
                let padded = visible.next_multiple_of(Tiling::current().lanes);
                let dims = [queries.len(), padded.min(keys.len())];
                for ((block, rows), columns) in workspace.blocks.iter_mut().zip(rows).zip(columns) {
                    columns.multiply(&mut Target::new(block, dims, pitch), rows, &Update::default());
                }
                let what = Differentiated { head, queries, keys: &keys, columns: padded };
                problem.differentiate_softmax::<false>(&mut workspace.blocks, self.given, what);
                for block in &mut workspace.blocks {
                    round_in_place(inputs.precision, &mut block[..dims[0] * pitch]);
                }

                let [weights, dscores] = workspace
                    .blocks
                    .each_ref()
                    .map_items(|block| Matrix::by_rows(block, [dims[0], visible], pitch));
                if let Some((mut grad, panels)) = query_grad {
                    panels.multiply(&mut grad, dscores, &Update::accumulating(keys.start > 0));
                }
                for ((grad, block), rows) in key_grads.iter_mut().flatten().zip([dscores, weights]).zip(rows)
                {
                    let rows = PackedRight::pack(pair_unit, &mut workspace.rows, rows);
                    rows.multiply(
                        &mut grad.block(0..visible, 0..width),
                        block.transposed(),
                        &Update::accumulating(true),
                    );
                }
            }
        }
    }

    fn query_heads(&self, key_head: Head) -> impl Iterator<Item = Head> + use<> {
        let group = self.problem.group;
        (key_head.index * group..(key_head.index + 1) * group).map(move |index| Head { index, ..key_head })
    }

    /// Whatever spoils a value's gradient spoils its key's too, so the values' are not read.
    ///
    /// # Safety
    /// As for [`key_block`](Self::key_block).
    unsafe fn is_finite(&self, unit: &Unit) -> bool {
        let of_queries =
            self.query_heads(unit.key_head).filter(|_| unit.for_queries).map(|head| (head, 0, &unit.queries));
        let of_keys = unit.for_keys.then_some((unit.key_head, 1, &unit.keys));
        of_queries.chain(of_keys).filter(|(.., rows)| !rows.is_empty()).all(|(head, which, rows)| {
            // SAFETY: the caller's promise.
            let mut grad = unsafe { head.claim(&self.grads[which], rows.clone()) };
            with_simd!(|s| {
                let mut check = FiniteCheck::new(s);
                for row in 0..rows.len() {
                    check.see_all(grad.row(row));
                }
                check.passed()
            })
        })
    }

    /// # Safety
    /// As for [`key_block`](Self::key_block).
    #[cold]
    unsafe fn redo_plainly(&self, unit: &Unit) {
        let (problem, inputs, key_head) = (self.problem, self.problem.inputs, unit.key_head);
        let cleared = |head: Head, which: usize, rows: &Range<usize>| {
            // SAFETY: the caller's promise.
            let mut grad = unsafe { head.claim(&self.grads[which], rows.clone()) };
            grad.fill(0.0);
            grad
        };
        let mut key_grads =
            unit.for_keys.then(|| [1, 2].map_items(|which| cleared(key_head, which, &unit.keys)));
        for head in self.query_heads(key_head) {
            let mut query_grad = unit.for_queries.then(|| cleared(head, 0, &unit.queries));
            for query in unit.queries.clone() {
                let log_sum = self.given.log_sums.host::<f32>()[problem.row_number(head, query)];
                let dout = head.row(self.given.dout, query);
                let mean = dot(head.row(self.given.out, query), dout);
                for (key, weight, factor) in problem.visible_weights(head, query, unit.keys.clone(), log_sum)
                {
                    let dweight = factor * dot(dout, key_head.row(inputs.values, key));
                    let dscore = weight * inputs.scale * (dweight - mean);
                    if let Some(grad) = &mut query_grad {
                        add_scaled(
                            grad.row(query - unit.queries.start),
                            dscore,
                            key_head.row(inputs.keys, key),
                        );
                    }
                    if let Some([dkeys, dvalues]) = &mut key_grads {
                        add_scaled(dkeys.row(key - unit.keys.start), dscore, head.row(inputs.queries, query));
                        add_scaled(dvalues.row(key - unit.keys.start), weight * factor, dout);
                    }
                }
            }
        }
    }
}

/// A block of scores: some queries of a head, and the first `columns` of `keys`, in whole vectors.
pub(super) struct Differentiated<'a> {
    pub head: Head,
    pub queries: Range<usize>,
    pub keys: &'a Range<usize>,
    pub columns: usize,
}

impl Problem<'_> {
    /// Turns the first block from products into the weights after dropout, and the second from those weights'
    /// gradients into the products' or, `FOR_BIAS`, into the scores', which are exactly 0 where hidden.
    pub(super) fn differentiate_softmax<const FOR_BIAS: bool>(
        &self,
        blocks: &mut [Scratch; 2],
        given: Backward<'_>,
        Differentiated { head, queries, keys, columns }: Differentiated<'_>,
    ) {
        let (pitch, mut factors) = (self.score_pitch(), [0.0; LONGEST_KEY_BLOCK]);
        let (out, dout) = (head.of(given.out, queries.clone()), head.of(given.dout, queries.clone()));
        let log_sums = &given.log_sums.host::<f32>()[self.row_number(head, queries.start)..][..queries.len()];
        let [weights, grads] = blocks.each_mut().map_items(|block| &mut block[..]);
        with_simd!(|s| for (row, &log_sum) in log_sums.iter().enumerate() {
            let (weights, grads) =
                (&mut weights[row * pitch..][..columns], &mut grads[row * pitch..][..columns]);
            // The weighted mean of the weights' gradients is the output's product with its own.
            let (out, dout, mut mean) = (out.row(row), dout.row(row), s.zero());
            for_lanes!(s, out.len(), |at, n| mean = s.mul_add(s.get(out, at, n), s.get(dout, at, n), mean));
            let (mean, scale) = (s.splat(s.sum(mean)), s.splat(self.inputs.scale));
            self.make_scores(s, weights, head, queries.start + row, keys);
            let factors = self.dropout(&mut factors[..columns], head, queries.start + row, keys.start);
            let drop_out = |values: &mut [f32]| {
                values
                    .iter_mut()
                    .zip(factors.unwrap_or_default())
                    .for_each(|(value, factor)| *value *= factor);
            };
            drop_out(grads);
            for (weights, grads) in weights.chunks_exact_mut(s.lanes()).zip(grads.chunks_exact_mut(s.lanes()))
            {
                let (score, centred) = (s.load(weights), s.load(grads) - mean);
                let weight = s.exp_of_negative(score - s.splat(log_sum));
                s.store(weights, weight);
                if FOR_BIAS {
                    s.store(
                        grads,
                        s.select(s.eq(score, s.splat(f32::NEG_INFINITY)), s.zero(), weight * centred),
                    );
                } else {
                    s.store(grads, weight * scale * centred);
                }
            }
            drop_out(weights);
        });
    }
}
