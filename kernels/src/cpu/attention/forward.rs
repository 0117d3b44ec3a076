//! The forward pass. Each query keeps its largest score so far, and its sums relative to that.

use super::plain::add_scaled;
use super::{Head, LONGEST_KEY_BLOCK, Problem, pieces};
use crate::cpu::bf16::{PackedRight, PairUnit, round_in_place};
use crate::cpu::finite::FiniteCheck;
use crate::cpu::gemm::{
    Matrix, PanelLayout, Right, Scratch, Target, Tiling, Update, multiply_by_dots, multiply_by_rows, share,
    suits_dots, threads_for, try_run,
};
use crate::cpu::simd::{Math, Simd, for_lanes, with_simd};
use crate::cpu::threads::Shared;
use crate::{Array, Result};
use std::ops::Range;

/// Few enough to skip most of what causal attention hides.
const QUERY_BLOCK: usize = 24;

pub(super) fn run(out: &Array, log_sums: &mut [f32], problem: &Problem<'_>) -> Result<()> {
    let (heads, threads) = (problem.batch * problem.heads, threads_for(2 * problem.work()));
    // Causal parts differ in cost, so there are several for each thread. Each packs the keys again, so they are
    // short only if threads would be idle otherwise.
    let long_parts =
        if threads == 1 { 1 } else { (4 * threads).div_ceil(heads).min(problem.queries.div_ceil(96)) };
    let parts = long_parts.max(threads.div_ceil(heads).min(problem.queries.div_ceil(QUERY_BLOCK)));
    let (tasks, log_sums) = ((heads * parts).min(8 * threads - 7), Shared::new(log_sums));
    try_run(tasks, |task| {
        let mut workspace = Workspace::new(problem)?;
        for unit in share(heads * parts, tasks, task, 1) {
            let (number, queries) = (unit / parts, share(problem.queries, parts, unit % parts, QUERY_BLOCK));
            let head = Head { item: number / problem.heads, index: number % problem.heads };
            let first = number * problem.queries;
            // SAFETY: each unit has its own queries of one head.
            let (mut out, log_sums) = unsafe {
                (head.claim(out, queries.clone()), log_sums.slice(first + queries.start..first + queries.end))
            };
            attend(&mut out, log_sums, head, queries, problem, &mut workspace);
        }
        Ok(())
    })
}

struct Workspace {
    keys: Scratch,
    values: Scratch,
    scores: Scratch,
    rows: Vec<Running>,
    /// Those of dropout, for one query.
    factors: [f32; LONGEST_KEY_BLOCK],
}

impl Workspace {
    fn new(problem: &Problem<'_>) -> Result<Self> {
        let keys = problem.key_block().min(problem.keys);
        Ok(Self {
            keys: Scratch::new(PanelLayout::packed([problem.width, keys]).len())?,
            values: Scratch::new(PanelLayout::packed([keys, problem.width]).len())?,
            scores: Scratch::new(QUERY_BLOCK * problem.score_pitch())?,
            rows: Vec::new(),
            factors: [0.0; LONGEST_KEY_BLOCK],
        })
    }
}

/// One query's softmax so far.
#[derive(Clone, Copy)]
struct Running {
    largest: f32,
    /// Of `exp(score - largest)`.
    sum: f32,
}

impl Running {
    /// Turns scores into weights, and brings the values mixed so far to the same scale.
    #[inline(always)]
    fn absorb<S: Simd>(&mut self, s: S, scores: &mut [f32], mixed: Option<&mut [f32]>) {
        let mut largest = s.splat(self.largest);
        for scores in scores.chunks_exact(S::LANES) {
            largest = s.max(s.load(scores), largest);
        }
        let largest = s.largest(largest);
        let shift = s.splat(if largest == f32::NEG_INFINITY { 0.0 } else { largest });
        if let Some(mixed) = mixed.filter(|_| largest > self.largest) {
            let factor = s.exp_of_negative(s.splat(self.largest) - shift);
            for_lanes!(s, mixed.len(), |at, n| s.set(mixed, at, n, s.get(mixed, at, n) * factor));
            self.sum *= s.to_array(factor)[0];
        }
        let mut sum = s.zero();
        for scores in scores.chunks_exact_mut(S::LANES) {
            let weights = s.exp_of_negative(s.load(scores) - shift);
            s.store(scores, weights);
            sum = sum + weights;
        }
        *self = Self { largest, sum: self.sum + s.sum(sum) };
    }
}

fn attend(
    out: &mut Target<'_>,
    log_sums: &mut [f32],
    head: Head,
    queries: Range<usize>,
    problem: &Problem<'_>,
    workspace: &mut Workspace,
) {
    let Problem { inputs, width, .. } = *problem;
    let (lanes, pitch) = (Tiling::current().lanes, problem.score_pitch());
    let (key_head, all_queries) =
        (Head { index: head.index / problem.group, ..head }, head.of(inputs.queries, queries.clone()));
    let pair_unit = PairUnit::for_product(inputs.precision);
    workspace.rows.clear();
    workspace.rows.resize(queries.len(), Running { largest: f32::NEG_INFINITY, sum: 0.0 });

    let all_keys = 0..problem.keys;
    let start = problem.passed(queries.start, &all_keys);
    for keys in pieces(start..problem.visible(queries.end - 1, &all_keys), problem.key_block()) {
        let (key_columns, values) =
            (key_head.of(inputs.keys, keys.clone()).transposed(), key_head.of(inputs.values, keys.clone()));
        // When decoding, packing would take longer than the products.
        let is_decoding = suits_dots(all_queries, Right::F32(key_columns));
        let key_panels =
            (!is_decoding).then(|| PackedRight::pack(pair_unit, &mut workspace.keys, key_columns));
        let value_panels =
            (!is_decoding).then(|| PackedRight::pack(pair_unit, &mut workspace.values, values));
        for rows in pieces(0..queries.len(), QUERY_BLOCK) {
            let visible =
                problem.visible_to_any(&(queries.start + rows.start..queries.start + rows.end), &keys);
            if visible == 0 {
                if keys.start == start {
                    out.block(rows, 0..width).fill(0.0);
                }
                continue;
            }
            let (padded, own_queries) =
                (visible.next_multiple_of(lanes), all_queries.block(rows.clone(), 0..width));
            let columns = padded.min(keys.len());
            let mut scores = Target::new(&mut workspace.scores, [rows.len(), columns], pitch);
            match key_panels {
                Some(panels) => panels.multiply(&mut scores, own_queries, &Update::default()),
                None => multiply_by_dots(
                    &mut scores,
                    own_queries,
                    Right::F32(key_columns.block(0..width, 0..columns)),
                ),
            }
            with_simd!(|s| for (row, scores) in rows.clone().zip(workspace.scores.chunks_exact_mut(pitch)) {
                let scores = &mut scores[..padded];
                problem.make_scores(s, scores, head, queries.start + row, &keys);
                workspace.rows[row].absorb(s, scores, (keys.start > start).then_some(out.row(row)));
                let factors =
                    problem.dropout(&mut workspace.factors[..visible], head, queries.start + row, keys.start);
                if let Some(factors) = factors {
                    scores.iter_mut().zip(factors).for_each(|(weight, factor)| *weight *= factor);
                }
            });
            round_in_place(inputs.precision, &mut workspace.scores[..rows.len() * pitch]);
            let weights = Matrix::by_rows(&workspace.scores, [rows.len(), visible], pitch);
            let (mut mixed, update) = (out.block(rows, 0..width), Update::accumulating(keys.start > start));
            if let Some(panels) = value_panels {
                panels.multiply(&mut mixed, weights, &update);
                continue;
            }
            if keys.start == start {
                mixed.fill(0.0);
            }
            multiply_by_rows(&mut mixed, weights, values.block(0..visible, 0..width));
        }
    }

    let is_finite = with_simd!(|s| {
        let mut check = FiniteCheck::new(s);
        for (row, (log_sum, running)) in log_sums.iter_mut().zip(&workspace.rows).enumerate() {
            let mixed = out.row(row);
            if running.sum == 0.0 {
                mixed.fill(0.0);
                *log_sum = f32::INFINITY;
            } else {
                let factor = s.splat(running.sum.recip());
                for_lanes!(s, width, |at, n| s.set(mixed, at, n, s.get(mixed, at, n) * factor));
                *log_sum = running.largest + running.sum.ln();
                check.see_all(mixed);
            }
        }
        check.passed()
    });
    if is_finite || !problem.hides_keys() {
        return;
    }
    // Hidden keys have no part in the log sums, so only the mixing is done again.
    for (row, &log_sum) in log_sums.iter().enumerate().filter(|(_, log_sum)| log_sum.is_finite()) {
        let mixed = out.row(row);
        if mixed.iter().any(|value| value.is_nan()) {
            mixed.fill(0.0);
            for (key, weight, factor) in
                problem.visible_weights(head, queries.start + row, 0..problem.keys, log_sum)
            {
                add_scaled(mixed, weight * factor, key_head.row(inputs.values, key));
            }
        }
    }
}
