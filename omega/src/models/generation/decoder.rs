//! Sampling one sequence's tokens. The choice is made on the model's device.

use omega_kernels::ops::sampling::sample;

use super::sequence::Sequence;
use super::{Completion, DIVERGED, Generation, LogProbs, Predictor};
use crate::tensor::Download;
use crate::{DynTensor, Random, Result};

pub(super) struct Decoder {
    pub sequence: Sequence,
    pub completion: Completion,
    random: Random,
}

impl Decoder {
    pub fn new(model: &Predictor<'_>, prompt: &[u32], settings: &Generation) -> Result<Self> {
        Ok(Self {
            sequence: Sequence::new(model, prompt, settings)?,
            completion: Completion::new(prompt, settings, model.context)?,
            random: Random::new(settings.seed),
        })
    }

    /// Queues the choice of one more token, for [`receive`](Self::receive) to read.
    pub fn choose(&mut self, logits: &DynTensor) -> Result<Download> {
        let settings = self.completion.settings();
        let penalised = self.completion.penalised(logits, &self.sequence.tokens)?;
        let choice =
            DynTensor::from_array(sample(&penalised.array, settings.sampling, self.random.uniform())?);
        self.sequence.push(&choice.narrow(0, 0, 1));
        let log_probs = settings.log_probs.map(|_| logits.log_softmax(0));
        Download::start(&Vec::from_iter([choice].into_iter().chain(log_probs)))
    }

    pub fn receive(&mut self, choice: Download) -> Result<u32> {
        let parts = choice.wait()?;
        let [token, 1] = parts[0].to_vec::<u32>()[..] else { panic!("{DIVERGED}") };
        let wanted = parts.get(1).zip(self.completion.settings().log_probs);
        self.completion.push(token, wanted.map(|(all, count)| LogProbs::new(&all.to_vec(), token, count)));
        Ok(token)
    }
}
