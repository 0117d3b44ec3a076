use crate::products::*;
use crate::support::*;
use omega_kernels::ops::attention::{
    Attention, attention, attention_bias_grad, attention_grad, joined_attention_grad,
};
use omega_kernels::ops::matmul::{Epilogue, matmul};
use omega_kernels::ops::moves::concat;
use omega_kernels::ops::random::Key;
use omega_kernels::{Array, DType, Precision};

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    /// Of the queries and of the keys.
    heads: [usize; 2],
    positions: [usize; 2],
    width: usize,
    causal: bool,
    masked: bool,
    biased: bool,
    window: Option<usize>,
    /// The rate.
    dropout: Option<f32>,
}

/// The base of every case.
const PLAIN: Case = Case {
    batch: 1,
    heads: [1, 1],
    positions: [1, 1],
    width: 1,
    causal: false,
    masked: false,
    biased: false,
    window: None,
    dropout: None,
};

const KEY: Key = Key { seed: 1 << 40 | 5, stream: 3 };

struct Expected {
    out: Plain,
    log_sums: Plain,
    grads: [Plain; 3],
    dbias: Plain,
}

impl Case {
    /// From the definition, one query at a time.
    fn expected(
        &self,
        [q, k, v, dout]: [&Plain; 4],
        [mask, bias]: [Option<&Plain>; 2],
        scale: f64,
        precision: Precision,
    ) -> Expected {
        let [mut out, mut dq, mut dk, mut dv] = [q, q, k, v].map(|like| Plain::full(&like.dims, 0.0));
        let [queries, keys] = self.positions;
        let mut dbias = Plain::full(bias.map_or(&[1; 4], |bias| &bias.dims), 0.0);
        let log_sums = Plain::from_fn(&q.dims[..3], |at| {
            let term = |key| bias.map_or(0.0, |bias| bias.at(&[at[0], at[1], at[2], key]));
            let is_seen = |&key: &usize| {
                (!self.causal || key + queries <= at[2] + keys)
                    && self.window.is_none_or(|window| (key + queries).abs_diff(at[2] + keys) < window)
                    && mask.is_none_or(|mask| mask.at(&[at[0], at[1], at[2], key]) != 0.0)
                    && term(key) != f64::NEG_INFINITY
            };
            let (row, key_head) = (line_of(q, at), at[1] / (self.heads[0] / self.heads[1]));
            let seen: Vec<_> =
                (0..keys).filter(is_seen).map(|key| (key, line_of(k, &[at[0], key_head, key]))).collect();
            let (query, dout) = (&q.values[row.clone()], &dout.values[row.clone()]);
            let powers: Vec<_> = seen
                .iter()
                .map(|(key, line)| (scale * dot(query, &k.values[line.clone()]) + term(*key)).exp())
                .collect();
            let sum: f64 = powers.iter().sum();
            let dweights: Vec<_> = seen.iter().map(|(_, line)| dot(dout, &v.values[line.clone()])).collect();
            let factors: Vec<_> = seen
                .iter()
                .map(|(key, _)| self.dropout_factor(row.start / self.width * keys + key))
                .collect();
            // The forward pass rounds its weights while the largest is 1.
            let largest = powers.iter().copied().fold(0.0, f64::max);
            let share = |(power, factor)| rounded(power * factor / largest, precision) * largest / sum;
            let shares: Vec<_> = powers.iter().zip(&factors).map(share).collect();
            let mean = dot(&shares, &dweights);
            for (i, (key, line)) in seen.iter().enumerate() {
                let weight = powers[i] / sum;
                let dscore = weight * (factors[i] * dweights[i] - mean);
                let dproduct = rounded(scale * dscore, precision);
                add_scaled(&mut out.values[row.clone()], shares[i], &v.values[line.clone()]);
                add_scaled(&mut dq.values[row.clone()], dproduct, &k.values[line.clone()]);
                add_scaled(&mut dk.values[line.clone()], dproduct, query);
                add_scaled(&mut dv.values[line.clone()], rounded(weight * factors[i], precision), dout);
                if dbias.dims[3] > 1 {
                    let start = line_of(&dbias, &[0, 1, 2].map(|axis| at[axis] % dbias.dims[axis])).start;
                    dbias.values[start + key] += dscore;
                }
            }
            if seen.is_empty() { f64::INFINITY } else { sum.ln() }
        });
        Expected { out, log_sums, grads: [dq, dk, dv], dbias }
    }

    /// As `ops::random` defines it for this element of all the weights.
    fn dropout_factor(&self, element: usize) -> f64 {
        self.dropout.map(f64::from).map_or(1.0, |rate| {
            let unit = f64::from(KEY.words(element as u64 / 4)[element % 4] >> 8) / f64::from(1 << 24);
            if unit < rate { 0.0 } else { 1.0 / (1.0 - rate) }
        })
    }

    /// Those of the scores, but for some axes that broadcast.
    fn broadcast_dims(&self, rng: &mut Rng) -> [usize; 4] {
        [self.batch, self.heads[0], self.positions[0], self.positions[1]]
            .map(|dim| if rng.one_in(3) { 1 } else { dim })
    }

    /// A bias that hides some keys.
    fn bias(&self, rng: &mut Rng) -> (Plain, Array) {
        let dims = self.broadcast_dims(rng);
        let mut plain = rng.plain(&dims);
        plain.values.iter_mut().filter(|_| rng.one_in(9)).for_each(|term| *term = f64::NEG_INFINITY);
        let array = rng.view_of(&plain, DType::F32);
        (plain, array)
    }

    /// A mask that broadcasts along some axes, and hides all keys from some queries.
    fn mask(&self, rng: &mut Rng) -> (Plain, Array) {
        let dims = self.broadcast_dims(rng);
        let (blind, padding) = (rng.below(5), rng.below(dims[3]) * rng.below(2));
        let plain = Plain::from_fn(&dims, |at| {
            f64::from((at[0] + at[2] + 1) % 5 != blind && at[3] >= padding && !rng.one_in(4))
        });
        let array = rng.view_of(&plain, DType::Bool);
        (plain, array)
    }

    /// Makes the data, and gives a check of both passes on it.
    fn checker(self, rng: &mut Rng) -> impl Fn() + Sync + use<> {
        self.checker_in(precisions(), rng)
    }

    /// The same, for precisions that all round their operands alike.
    fn checker_in(self, precisions: &'static [Precision], rng: &mut Rng) -> impl Fn() + Sync + use<> {
        let operands = self.operands(rng);
        self.checker_of(operands, precisions, rng)
    }

    fn checker_with_a_nan(self, precisions: &'static [Precision], rng: &mut Rng) -> impl Fn() + Sync + use<> {
        let mut operands = self.operands(rng);
        let (plain, array) = &mut operands[rng.below(4)];
        let at = rng.below(plain.values.len());
        plain.values[at] = f64::NAN;
        *array = plain.to_array(DType::F32);
        self.checker_of(operands, precisions, rng)
    }

    /// Queries, keys, values and the output's gradient.
    fn operands(&self, rng: &mut Rng) -> [(Plain, Array); 4] {
        [0, 1, 1, 0].map(|side| rng.array(&[self.batch, self.heads[side], self.positions[side], self.width]))
    }

    fn checker_of(
        self,
        [q, k, v, dout]: [(Plain, Array); 4],
        precisions: &'static [Precision],
        rng: &mut Rng,
    ) -> impl Fn() + Sync + use<> {
        let (mask, scale) =
            (self.masked.then(|| self.mask(rng)), rng.pick(&[1.0, 5.0, -2.0]) / (self.width as f32).sqrt());
        let factors = [&q, &k, &v, &dout].map(|(plain, _)| as_factor(plain, precisions[0]));
        let bias = self.biased.then(|| self.bias(rng));
        let pairs = [&mask, &bias].map(|pairs| pairs.as_ref().map(|pairs| &pairs.0));
        let wanted = self.expected(factors.each_ref(), pairs, scale.into(), precisions[0]);
        move || {
            for &precision in precisions {
                let [mask, bias] = [&mask, &bias].map(|pairs| pairs.as_ref().map(|pairs| &pairs.1));
                let inputs = Attention {
                    queries: &q.1,
                    keys: &k.1,
                    values: &v.1,
                    mask,
                    bias,
                    causal: self.causal,
                    window: self.window,
                    dropout: self.dropout.map(|rate| (rate, KEY)),
                    scale,
                    precision,
                };
                let (out, log_sums) = attention(inputs).unwrap();
                assert_sums(&out, &wanted.out, 0.2, precision, ("output", self));
                assert_close(&log_sums, &wanted.log_sums, 10.0 * tolerance(precision), ("log sums", self));
                let grads = attention_grad(&dout.1, &out, &log_sums, inputs).unwrap();
                for (index, (grad, wanted)) in grads.iter().zip(&wanted.grads).enumerate() {
                    assert_sums(grad, wanted, 1.0, precision, ("gradient", index, self));
                }
                if self.biased {
                    let dbias = attention_bias_grad(&dout.1, &out, &log_sums, inputs).unwrap();
                    assert_sums(&dbias, &wanted.dbias, 1.0, precision, ("bias's gradient", self));
                }
                if self.positions[0] == self.positions[1] {
                    let joined = joined_attention_grad(&dout.1, &out, &log_sums, inputs).unwrap();
                    assert_same(
                        &joined,
                        &Plain::of(&concat(&grads.each_ref(), 1).unwrap()),
                        ("joined", self),
                    );
                }
            }
        }
    }
}

#[test]
fn random_shapes_and_masks() {
    for mut rng in cases(80) {
        let most = sized(50, 20);
        let (key_heads, queries) =
            (rng.between(1, 2), if rng.one_in(4) { rng.between(1, 3) } else { rng.between(1, most) });
        let case = Case {
            batch: rng.between(1, 2),
            heads: [key_heads * rng.pick(&[1, 1, 3]), key_heads],
            positions: [queries, if rng.one_in(2) { queries } else { rng.between(1, most) }],
            width: rng.pick(sized(&[1, 5, 8, 16, 20, 32, 64], &[1, 5, 8, 16, 20, 32, 32])),
            causal: rng.one_in(2),
            masked: rng.one_in(2),
            ..PLAIN
        };
        case.checker(&mut rng)();
    }
}

#[test]
fn bf16_rounds_the_operands_of_both_passes() {
    for mut rng in cases(12) {
        let (positions, width) = (rng.pick(&[[1, 30], [13, 13], [37, 61]]), rng.pick(&[5, 32, 71]));
        let case =
            Case { batch: 2, heads: [2, 1], positions, width, causal: true, masked: rng.one_in(2), ..PLAIN };
        case.checker_in(&[Precision::Bf16], &mut rng)();
    }
}

#[test]
fn sequences_longer_than_a_block() {
    let case =
        |heads, positions, width, causal, masked| Case { heads, positions, width, causal, masked, ..PLAIN };
    let full = [
        case([1, 1], [300, 300], 32, true, false),
        case([2, 1], [40, 600], 5, false, true),
        case([1, 1], [330, 270], 8, true, true),
        case([4, 2], [1, 700], 64, true, false),
        case([2, 2], [3, 290], 80, true, true),
        case([1, 1], [70, 150], 128, false, false),
        case([1, 1], [35, 140], 256, true, false),
        Case { batch: 3, ..case([2, 2], [64, 64], 64, true, false) },
    ];
    let reduced = [case([1, 1], [70, 70], 32, true, false), case([2, 1], [1, 140], 128, false, true)];
    for (seed, case) in sized(&full[..], &reduced).iter().enumerate() {
        on_several_thread_counts(case.checker(&mut Rng(seed as u64)));
    }
}

#[test]
fn huge_scores_pick_one_value_and_nan_spreads_to_its_row() {
    let column = |values: &[f64]| Plain::new(&[1, 1, values.len(), 1], values.iter().copied());
    let keys: Vec<_> = (0..300).map(f64::from).collect();
    let [queries, keys] =
        [column(&[1000.0, -1000.0, f64::NAN]), column(&keys)].map(|plain| plain.to_array(DType::F32));
    let inputs = Attention::new(&queries, &keys, &keys);
    assert_close(&attention(inputs).unwrap().0, &column(&[299.0, 0.0, f64::NAN]), 1e-6, "output");
}

#[test]
fn a_nan_does_not_pass_a_mask_in_either_direction() {
    for mut rng in cases(60) {
        let positions = rng.pick(&[[1, 30], [13, 13], [37, 61], [40, 9], sized([30, 300], [3, 70])]);
        let (causal, masked) = rng.pick(&[(true, false), (false, true), (true, true)]);
        let case =
            Case { batch: 2, heads: [2, 1], positions, width: rng.pick(&[5, 32]), causal, masked, ..PLAIN };
        on_several_thread_counts(case.checker_with_a_nan(precisions(), &mut rng));
    }
}

fn with_everything(rng: &mut Rng, positions: [usize; 2], width: usize) -> Case {
    Case {
        batch: rng.between(1, 2),
        heads: rng.pick(&[[1, 1], [2, 1], [2, 2]]),
        positions,
        width,
        causal: rng.one_in(2),
        masked: rng.one_in(2),
        biased: true,
        window: rng.one_in(2).then(|| rng.between(1, positions[1])),
        dropout: Some(rng.pick(&[0.1, 0.5])),
    }
}

#[test]
fn bias_window_and_dropout() {
    for mut rng in cases(60) {
        let positions = rng.pick(&[[1, 30], [13, 13], [37, 61], [70, 9], sized([150, 290], [9, 70])]);
        let width = rng.pick(&[5, 32]);
        let mut case = with_everything(&mut rng, positions, width);
        if !small() {
            (case.biased, case.dropout) = (rng.one_in(2), case.dropout.filter(|_| rng.one_in(2)));
        }
        on_several_thread_counts(case.checker(&mut rng));
        case.checker_with_a_nan(precisions(), &mut rng)();
    }
}

#[test]
fn a_window_skips_whole_blocks() {
    let (long, window) = (sized(700, 150), sized(130, 20));
    for (positions, causal) in
        [([long, long], true), ([long, long], false), ([2, long], true), ([long, 40], false)]
    {
        let case = Case { positions, width: 8, causal, window: Some(window), ..PLAIN };
        on_several_thread_counts(case.checker(&mut Rng(1)));
    }
}

#[test]
fn dropout_at_the_rate_one_leaves_zeros() {
    Case { positions: [5, 7], width: 5, dropout: Some(1.0), ..PLAIN }.checker(&mut Rng(0))();
}

#[test]
fn a_bias_that_all_rows_share_gets_their_sum() {
    let case = Case {
        batch: 5,
        heads: [2, 1],
        positions: [70, 6],
        width: 32,
        biased: true,
        dropout: Some(0.5),
        ..PLAIN
    };
    (0..sized(20, 4)).for_each(|seed| case.checker(&mut Rng(seed))());
}

#[test]
fn a_bad_window_or_rate_is_refused() {
    let x = &Plain::full(&[1; 4], 1.0).to_array(DType::F32);
    let refusal = |inputs| attention(inputs).unwrap_err().to_string();
    assert!(
        refusal(Attention { window: Some(0), ..Attention::new(x, x, x) }).contains("at least one position")
    );
    assert!(
        refusal(Attention { dropout: Some((1.5, KEY)), ..Attention::new(x, x, x) }).contains("but is 1.5")
    );
}

#[test]
fn bf16_on_a_gpu_leaves_a_cache_of_f32_unrounded() {
    let cache = &Rng(0).plain(&[1, 1, 40, 8]).to_array(DType::F32);
    let is_bf16 = |queries| {
        let queries = &cache.narrow(2, 0, queries).unwrap();
        let inputs = Attention { precision: Precision::Bf16, ..Attention::new(queries, cache, cache) };
        attention(inputs).unwrap().0.is_stored_as_bf16()
    };
    let product =
        matmul(cache, &cache.transpose(2, 3).unwrap(), Epilogue::default(), Precision::Bf16).unwrap();
    assert_eq!([is_bf16(1), is_bf16(20)], [false, product.is_stored_as_bf16()]);
}

#[test]
fn bf16_on_a_gpu_with_everything_and_a_nan() {
    for mut rng in cases(if device().is_cpu() { 0 } else { 24 }) {
        let positions = rng.pick(&[[20, 30], [70, 21], sized([150, 290], [18, 70])]);
        let width = rng.pick(sized(&[8, 64, 72, 256], &[24]));
        let case = with_everything(&mut rng, positions, width);
        case.checker_in(&[Precision::Bf16], &mut rng)();
        case.checker_with_a_nan(&[Precision::Bf16], &mut rng)();
    }
}
