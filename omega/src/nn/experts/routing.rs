//! Which experts each row goes to.

use crate::error::OrPanic;
use crate::loss::from_totals;
use crate::tape::watch::{self, Needs};
use crate::{DynTensor, Tensor};

/// The choices of one mixture of experts in one pass.
#[derive(Clone, Debug)]
pub struct Routing {
    /// `[rows, experts]`.
    probabilities: DynTensor,
    /// `[rows, top]`: the factor of each chosen expert's output.
    gates: DynTensor,
    /// `[rows, top]`: the chosen experts.
    chosen: DynTensor,
    choices: Vec<u32>,
    usage: Vec<usize>,
}

impl Routing {
    #[track_caller]
    pub(super) fn new(scores: &DynTensor, top: usize, normalize: bool) -> Self {
        let (probabilities, (best, chosen)) = (scores.softmax(1), scores.topk(1, top));
        let gates = if normalize { best.softmax(1) } else { probabilities.gather(1, &chosen) };
        let (choices, mut usage) =
            (watch::unrecorded(|| chosen.to_vec::<u32>()), vec![0; scores.raw_size(1)]);
        choices.iter().for_each(|&expert| usage[expert as usize] += 1);
        Self { probabilities, gates, chosen, choices, usage }
    }

    /// How many rows each expert ran on.
    pub fn usage(&self) -> &[usize] {
        &self.usage
    }

    /// The experts that each row chose in turn, best first.
    pub fn choices(&self) -> &[u32] {
        &self.choices
    }

    /// The Switch Transformer's loss: the number of experts, times the sum over them of their share of the
    /// choices times their mean probability. It is 1 for an even load, and trains the router.
    #[track_caller]
    pub fn load_balance(&self) -> Tensor<()> {
        let [rows, experts] = self.probabilities.ranked("load_balance");
        let counts: Vec<_> = self.usage.iter().map(|&count| count as f32).chain([rows as f32]).collect();
        let counts =
            DynTensor::from_slice(&counts, &[experts + 1], self.gates.device()).or_panic("load_balance");
        let top = self.gates.size(1) as f64;
        from_totals((self.probabilities.sum(0), counts), move |(probabilities, counts)| {
            let (usage, rows) = (counts.narrow(0, 0, experts), counts.select(0, experts).maximum(1.0));
            Tensor::wrap((probabilities / &rows * (usage / &rows)).sum_all() * (experts as f64 / top))
        })
    }

    /// Runs each expert once, on the rows that chose it, and adds up each row's gated outputs.
    #[track_caller]
    pub(super) fn mix(&self, rows: &DynTensor, run: &dyn Fn(usize, DynTensor) -> DynTensor) -> DynTensor {
        if Needs::PROGRAM.are_felt() {
            return self.mix_all(rows, run);
        }
        if self.choices.is_empty() {
            // Through the gates, so that the result stays on the tape.
            return rows * self.gates.narrow(1, 0, 1);
        }
        let ([count, width], top) = (rows.ranked("MixtureOfExperts"), self.gates.raw_size(1));
        let mut order: Vec<_> = (0..self.choices.len()).collect();
        order.sort_by_key(|&choice| self.choices[choice]);
        let (mut sources, mut places) = (vec![0; order.len()], vec![0; order.len()]);
        for (place, &choice) in order.iter().enumerate() {
            (sources[place], places[choice]) = ((choice / top) as u32, place as u32);
        }
        let [sources, places] = [sources, places].map(|list| {
            DynTensor::from_slice(&list, &[list.len()], rows.device()).or_panic("MixtureOfExperts")
        });

        let batches = rows.index_select(0, &sources).split(0, &self.usage).into_iter().enumerate();
        let outputs: Vec<_> = batches
            .filter(|(_, batch)| batch.raw_size(0) > 0)
            .map(|(expert, batch)| run(expert, batch))
            .collect();
        let outputs = DynTensor::concat(&outputs.iter().collect::<Vec<_>>(), 0).index_select(0, &places);
        (outputs.reshape(&[count, top, width]) * self.gates.unsqueeze(2)).sum(1)
    }

    /// [`mix`](Self::mix) for an export, whose shapes cannot follow the choices: every expert runs on every row.
    #[track_caller]
    fn mix_all(&self, rows: &DynTensor, run: &dyn Fn(usize, DynTensor) -> DynTensor) -> DynTensor {
        let outputs: Vec<_> = (0..self.usage.len()).map(|expert| run(expert, rows.clone())).collect();
        let outputs = DynTensor::stack(&outputs.iter().collect::<Vec<_>>(), 1);
        (outputs.gather(1, &self.chosen.unsqueeze(2)) * self.gates.unsqueeze(2)).sum(1)
    }
}

/// The sum of the layers' [load-balance losses](Routing::load_balance). A weight of 0.01 is usual.
#[track_caller]
pub fn load_balance(routings: &[Routing]) -> Tensor<()> {
    let Some(sum) = routings.iter().map(Routing::load_balance).reduce(|sum, loss| sum + loss) else {
        panic!("load_balance: there are no routings; run a mixture of experts with `cx.collecting()` first")
    };
    sum
}
