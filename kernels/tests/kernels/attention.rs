use crate::products::*;
use crate::support::*;
use omega_kernels::ops::attention::{Attention, attention, attention_grad, joined_attention_grad};
use omega_kernels::ops::moves::concat;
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
}

struct Expected {
    out: Plain,
    log_sums: Plain,
    grads: [Plain; 3],
}

impl Case {
    /// From the definition, one query at a time.
    fn expected(
        &self,
        [q, k, v, dout]: [&Plain; 4],
        mask: Option<&Plain>,
        scale: f64,
        precision: Precision,
    ) -> Expected {
        let [mut out, mut dq, mut dk, mut dv] = [q, q, k, v].map(|like| Plain::full(&like.dims, 0.0));
        let [queries, keys] = self.positions;
        let log_sums = Plain::from_fn(&q.dims[..3], |at| {
            let is_seen = |&key: &usize| {
                (!self.causal || key + queries <= at[2] + keys)
                    && mask.is_none_or(|mask| mask.at(&[at[0], at[1], at[2], key]) != 0.0)
            };
            let (row, key_head) = (line_of(q, at), at[1] / (self.heads[0] / self.heads[1]));
            let seen: Vec<_> =
                (0..keys).filter(is_seen).map(|key| line_of(k, &[at[0], key_head, key])).collect();
            let (query, dout) = (&q.values[row.clone()], &dout.values[row.clone()]);
            let powers: Vec<_> =
                seen.iter().map(|key| (scale * dot(query, &k.values[key.clone()])).exp()).collect();
            let sum: f64 = powers.iter().sum();
            let dweights: Vec<_> = seen.iter().map(|key| dot(dout, &v.values[key.clone()])).collect();
            // The forward pass rounds its weights while the largest is 1.
            let largest = powers.iter().copied().fold(0.0, f64::max);
            let shares: Vec<_> =
                powers.iter().map(|power| rounded(power / largest, precision) * largest / sum).collect();
            let mean = dot(&shares, &dweights);
            for (i, key) in seen.iter().enumerate() {
                let weight = powers[i] / sum;
                let dproduct = rounded(scale * weight * (dweights[i] - mean), precision);
                add_scaled(&mut out.values[row.clone()], shares[i], &v.values[key.clone()]);
                add_scaled(&mut dq.values[row.clone()], dproduct, &k.values[key.clone()]);
                add_scaled(&mut dk.values[key.clone()], dproduct, query);
                add_scaled(&mut dv.values[key.clone()], rounded(weight, precision), dout);
            }
            if seen.is_empty() { f64::INFINITY } else { sum.ln() }
        });
        Expected { out, log_sums, grads: [dq, dk, dv] }
    }

    /// A mask that broadcasts along some axes, and hides all keys from some queries.
    fn mask(&self, rng: &mut Rng) -> (Plain, Array) {
        let dims = [self.batch, self.heads[0], self.positions[0], self.positions[1]]
            .map(|dim| if rng.one_in(3) { 1 } else { dim });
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
        let wanted =
            self.expected(factors.each_ref(), mask.as_ref().map(|mask| &mask.0), scale.into(), precisions[0]);
        move || {
            for &precision in precisions {
                let mask = mask.as_ref().map(|mask| &mask.1);
                let inputs = Attention {
                    queries: &q.1,
                    keys: &k.1,
                    values: &v.1,
                    mask,
                    causal: self.causal,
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
            width: rng.pick(&[1, 5, 8, 16, 20, 32, 64]),
            causal: rng.one_in(2),
            masked: rng.one_in(2),
        };
        case.checker(&mut rng)();
    }
}

#[test]
fn bf16_rounds_the_operands_of_both_passes() {
    for mut rng in cases(12) {
        let (positions, width) = (rng.pick(&[[1, 30], [13, 13], [37, 61]]), rng.pick(&[5, 32, 71]));
        let case = Case { batch: 2, heads: [2, 1], positions, width, causal: true, masked: rng.one_in(2) };
        case.checker_in(&[Precision::Bf16], &mut rng)();
    }
}

#[test]
fn sequences_longer_than_a_block() {
    let case =
        |heads, positions, width, causal, masked| Case { batch: 1, heads, positions, width, causal, masked };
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
    let precision = precisions()[0];
    let inputs = Attention {
        queries: &queries,
        keys: &keys,
        values: &keys,
        mask: None,
        causal: false,
        scale: 1.0,
        precision,
    };
    assert_close(&attention(inputs).unwrap().0, &column(&[299.0, 0.0, f64::NAN]), 1e-6, "output");
}

#[test]
fn a_nan_does_not_pass_a_mask_in_either_direction() {
    for mut rng in cases(60) {
        let positions = rng.pick(&[[1, 30], [13, 13], [37, 61], [40, 9], sized([30, 300], [3, 70])]);
        let (causal, masked) = rng.pick(&[(true, false), (false, true), (true, true)]);
        let case = Case { batch: 2, heads: [2, 1], positions, width: rng.pick(&[5, 32]), causal, masked };
        let mut operands = case.operands(&mut rng);
        let (plain, array) = &mut operands[rng.below(4)];
        let at = rng.below(plain.values.len());
        plain.values[at] = f64::NAN;
        *array = plain.to_array(DType::F32);
        on_several_thread_counts(case.checker_of(operands, precisions(), &mut rng));
    }
}
