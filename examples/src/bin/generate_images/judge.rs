//! The classifier that measures samples. It shares nothing with the model that made them.

use omega::Result;
use omega::data::InMemory;
use omega::optim::OneCycle;
use omega::prelude::*;
use omega_examples::fashion_mnist::CLASSES;

use crate::{Labelled, in_chunks};

const BATCH: usize = 64;
const PEAK_LR: f64 = 3e-3;

network! {
    pub struct Judge: [Batch, 1, 28, 28] -> [Batch, CLASSES] {
        Conv2d<_, 16, 3, 1, 1>(bias = false), BatchNorm2d<_>, Relu, MaxPool2d<2>,
        Conv2d<_, 32, 3, 1, 1>(bias = false), BatchNorm2d<_>, Relu, MaxPool2d<2>,
        Flatten, Dropout(p = 0.25),
        Linear<_, 128>, Relu,
        Linear<_, CLASSES>,
    }
}

impl Judge {
    pub fn trained_on(examples: Labelled, steps: usize, seed: u64, device: Device) -> Result<Self> {
        let mut judge: Self = Init::seed(seed).device(device).build()?;
        Trainer::new(&mut judge, AdamW::new(PEAK_LR), cross_entropy)
            .steps(steps)
            .schedule(OneCycle::new(PEAK_LR, steps))
            .quiet()
            .fit(&InMemory::new(examples)?.batches(BATCH).shuffled(seed))?;
        Ok(judge)
    }

    /// The share of the images that it gives their labels.
    pub fn accuracy(&self, (images, labels): &Labelled) -> f64 {
        let device = self._0.weight.as_dyn().device();
        let found = in_chunks(images, device, |images| self.predict(images).argmax(Last));
        found.eq(labels).cast::<f64>().mean_all().item()
    }
}
