//! What the trainer adds to a hand-written loop.

use std::time::{Duration, Instant};

use omega::Result;
use omega::data::InMemory;
use omega::prelude::*;
use serde_json::{Value, json};

use crate::models::Mlp;

const BATCH: usize = 128;
const STEPS: usize = 32;

/// Gives the two an epoch of `mlp` in turn, over the same loader, and compares each pair of epochs.
pub fn of_trainer(seed: u64, device: Device, budget: Duration) -> Result<Value> {
    let x = Tensor::<shape![Batch, 784]>::normal(&[STEPS * BATCH], seed);
    let labels = x.narrow(Last, 0, Const::<10>).argmax(Last);
    let train = InMemory::new((x, labels))?.batches(BATCH).shuffled(seed).device(device);
    // Both update one model with one optimizer, so that neither finds its weights better placed in memory.
    let (mut model, mut optimizer) = (Init::seed(seed).device(device).build::<Mlp>()?, AdamW::new(1e-4));

    let (start, mut pairs) = (Instant::now(), Vec::new());
    while start.elapsed() < budget || pairs.is_empty() {
        let clock = Instant::now();
        for (step, batch) in train.iter().enumerate() {
            let (x, labels) = batch?;
            let grads = cross_entropy(&model.forward(x, &Ctx::train_step(seed, step)), &labels).backward();
            optimizer.step(&mut model, &grads);
        }
        device.synchronize()?;
        let (by_hand, clock) = (clock.elapsed(), Instant::now());
        Trainer::new(&mut model, &mut optimizer, cross_entropy).quiet().fit(&train)?;
        pairs.push([by_hand, clock.elapsed()].map(|epoch| 1e3 * epoch.as_secs_f64() / STEPS as f64));
    }
    let mut median = |of: fn(&[f64; 2]) -> f64| {
        pairs.sort_by(|a, b| of(a).total_cmp(&of(b)));
        of(&pairs[pairs.len() / 2])
    };
    Ok(json!({
        "by_hand_ms": median(|pair| pair[0]),
        "trainer_ms": median(|pair| pair[1]),
        "added_percent": median(|pair| 100.0 * (pair[1] / pair[0] - 1.0)),
    }))
}
