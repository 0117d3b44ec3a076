use crate::products::*;
use crate::support::*;
use omega_kernels::ops::lstm::{Lstm, lstm, lstm_grad};
use omega_kernels::{DType, Precision};

#[derive(Clone, Debug)]
struct Case {
    steps: usize,
    batch: usize,
    units: usize,
    lengths: Option<Vec<usize>>,
    reverse: bool,
}

impl Case {
    fn new(rng: &mut Rng, [steps, batch, units]: [usize; 3]) -> Self {
        let lengths = rng.one_in(2).then(|| (0..batch).map(|_| rng.between(0, steps)).collect());
        Self { steps, batch, units, lengths, reverse: rng.one_in(2) }
    }

    /// Each step in the order of running, with the slots that it reads and writes.
    fn order(&self) -> Vec<[usize; 3]> {
        match self.reverse {
            false => (0..self.steps).map(|t| [t, t, t + 1]).collect(),
            true => (0..self.steps).rev().map(|t| [t, t + 1, t]).collect(),
        }
    }

    fn skips(&self, row: usize, step: usize) -> bool {
        self.lengths.as_ref().is_some_and(|lengths| lengths[row] <= step)
    }

    /// The states and the gates.
    fn forward(
        &self,
        projected: &Plain,
        initial: &Plain,
        weight: &Plain,
        precision: Precision,
    ) -> (Plain, Plain) {
        let units = self.units;
        let mut states =
            Plain::from_fn(&[2, self.steps + 1, self.batch, units], |at| initial.at(&[at[0], at[2], at[3]]));
        let mut gates = Plain::full(&projected.dims, 0.0);
        for ([step, from, to], row) in
            self.order().into_iter().flat_map(|step| (0..self.batch).map(move |row| (step, row)))
        {
            let [mut hidden, mut cell] =
                [0, 1].map(|part| states.values[line_of(&states, &[part, from, row])].to_vec());
            if !self.skips(row, step) {
                let line = line_of(projected, &[step, row]);
                let gate = &mut gates.values[line.clone()];
                let factors: Vec<_> = hidden.iter().map(|&value| rounded(value, precision)).collect();
                for (i, weights) in weight.values.chunks(units).enumerate() {
                    let sum = projected.values[line.start + i] + dot(weights, &factors);
                    gate[i] = if i / units == 2 { sum.tanh() } else { 1.0 / (1.0 + (-sum).exp()) };
                }
                for u in 0..units {
                    cell[u] = gate[units + u] * cell[u] + gate[u] * gate[2 * units + u];
                    hidden[u] = gate[3 * units + u] * cell[u].tanh();
                }
            }
            for (part, values) in [hidden, cell].iter().enumerate() {
                let line = line_of(&states, &[part, to, row]);
                states.values[line].copy_from_slice(values);
            }
        }
        (states, gates)
    }

    /// The gradients of the gates and of the initial state.
    fn backward(
        &self,
        mut dstates: Plain,
        states: &Plain,
        gates: &Plain,
        weight: &Plain,
        precision: Precision,
    ) -> (Plain, Plain) {
        let (units, mut dgates) = (self.units, Plain::full(&gates.dims, 0.0));
        for ([step, from, to], row) in
            self.order().into_iter().rev().flat_map(|step| (0..self.batch).map(move |row| (step, row)))
        {
            let [mut dhidden, mut dcell] =
                [0, 1].map(|part| dstates.values[line_of(states, &[part, to, row])].to_vec());
            if !self.skips(row, step) {
                let line = line_of(gates, &[step, row]);
                let (gate, dgate) = (&gates.values[line.clone()], &mut dgates.values[line]);
                for u in 0..units {
                    let [i, f, g, o] = [0, 1, 2, 3].map(|index| gate[index * units + u]);
                    let (old_cell, squashed) =
                        (states.at(&[1, from, row, u]), states.at(&[1, to, row, u]).tanh());
                    let dc = dcell[u] + dhidden[u] * o * (1.0 - squashed * squashed);
                    dgate[u] = dc * g * i * (1.0 - i);
                    dgate[units + u] = dc * old_cell * f * (1.0 - f);
                    dgate[2 * units + u] = dc * i * (1.0 - g * g);
                    dgate[3 * units + u] = dhidden[u] * squashed * o * (1.0 - o);
                    dcell[u] = dc * f;
                }
                dhidden.fill(0.0);
                dgate
                    .iter()
                    .zip(weight.values.chunks(units))
                    .for_each(|(&grad, weights)| add_scaled(&mut dhidden, rounded(grad, precision), weights));
            }
            for (part, terms) in [dhidden, dcell].iter().enumerate() {
                add_scaled(&mut dstates.values[line_of(states, &[part, from, row])], 1.0, terms);
            }
        }
        let first = self.order()[0][1];
        (dgates, Plain::from_fn(&[2, self.batch, units], |at| dstates.at(&[at[0], first, at[1], at[2]])))
    }

    /// Makes the data, and gives a check of both passes on it.
    fn checker(self, rng: &mut Rng) -> impl Fn() + Sync + use<> {
        self.checker_in(precisions(), rng)
    }

    /// The same, for precisions that all round their operands alike.
    fn checker_in(self, precisions: &'static [Precision], rng: &mut Rng) -> impl Fn() + Sync + use<> {
        let Self { steps, batch, units, reverse, .. } = self;
        let (projected, initial) = (rng.array(&[steps, batch, 4 * units]), rng.array(&[2, batch, units]));
        let weight = rng.array_of(&[4 * units, units], DType::F32, |rng| rng.real() / (units as f64).sqrt());
        let dstates = rng.array(&[2, steps + 1, batch, units]);
        let factor = as_factor(&weight.0, precisions[0]);
        let (states, gates) = self.forward(&projected.0, &initial.0, &factor, precisions[0]);
        let (dgates, dinitial) = self.backward(dstates.0, &states, &gates, &factor, precisions[0]);
        let lengths = self
            .lengths
            .as_ref()
            .map(|lengths| Plain::from_fn(&[batch], |at| lengths[at[0]] as f64).to_array(DType::U32));
        move || {
            for &precision in precisions {
                let settings = Lstm { weight: &weight.1, lengths: lengths.as_ref(), reverse, precision };
                let forward = lstm(&projected.1, &initial.1, settings).unwrap();
                assert_sums(&forward.0, &states, 0.2, precision, ("states", &self));
                assert_sums(&forward.1, &gates, 0.2, precision, ("gates", &self));
                let backward = lstm_grad(&dstates.1, &forward.0, &forward.1, settings).unwrap();
                assert_sums(&backward.0, &dgates, 0.2, precision, ("gates' gradient", &self));
                assert_sums(&backward.1, &dinitial, 0.2, precision, ("initial gradient", &self));
            }
        }
    }
}

#[test]
fn random_sizes_lengths_and_directions() {
    for mut rng in cases(48) {
        let sizes = [rng.between(1, 5), rng.pick(&[1, 2, 5, 8, 13]), rng.pick(&[1, 3, 8, 17, 32, 40])];
        Case::new(&mut rng, sizes).checker(&mut rng)();
    }
}

#[test]
fn bf16_rounds_the_factors_of_both_passes() {
    for mut rng in cases(8) {
        let sizes = [rng.between(1, 4), rng.pick(&[1, 7]), rng.pick(&[3, 17, 70])];
        Case::new(&mut rng, sizes).checker_in(&[Precision::Bf16], &mut rng)();
    }
}

#[test]
fn layers_large_enough_for_blocks_and_threads() {
    let full = [[3, 32, 128], [2, 70, 70], [1, 2, 260], [3, 1, 200], [40, 3, 24]];
    for (seed, &sizes) in sized(&full[..], &[[2, 9, 70]]).iter().enumerate() {
        let mut rng = Rng(seed as u64);
        on_several_thread_counts(Case::new(&mut rng, sizes).checker(&mut rng));
    }
}
