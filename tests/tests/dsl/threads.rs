//! One model, shared by threads that predict at once.

use std::sync::Barrier;
use std::thread;

use omega::models::{Generation, Gpt2, LanguageModel};
use omega::prelude::*;

use crate::sample;

const THREADS: u64 = 6;

/// Each thread must get what it would get alone. They start together on a new model, so that they race to make the
/// packed forms of its weights.
fn assert_shared<M: Module, T: PartialEq + Send>(run: impl Fn(&M, u64) -> T + Sync) {
    let alone: Vec<T> = (0..THREADS).map(|seed| run(&M::new(), seed)).collect();
    assert!(alone[0] != alone[1], "the threads' inputs must differ");
    let (model, start) = (M::new(), Barrier::new(alone.len()));
    thread::scope(|scope| {
        for (seed, expected) in (0..).zip(alone) {
            let (model, start, run) = (&model, &start, &run);
            scope.spawn(move || {
                start.wait();
                (0..5)
                    .for_each(|round| assert!(run(model, seed) == expected, "thread {seed}, round {round}"));
            });
        }
    });
}

#[test]
fn a_convolutional_network() {
    network! {
        struct Net: [Batch, 3, 24, 24] -> [Batch, 10] {
            stem: Conv2d<_, 64, 3, 1, 1>, BatchNorm2d<_>, Relu,
            residual { conv: Conv2d<_, 64, 3, 1, 1>, BatchNorm2d<_> }, Relu,
            GlobalAvgPool, Dropout(p = 0.5), head: Linear<_, 10>,
        }
    }
    assert_shared(|model: &Net, seed| model.predict(sample(&[1 + seed as usize], seed)).to_vec());
}

#[test]
fn a_recurrent_network() {
    assert_shared(|model: &Lstm<16, 128>, seed| {
        model.predict(sample::<shape![Batch, Seq, 16]>(&[16, 12], seed)).to_vec()
    });
}

#[test]
fn a_language_model_keeps_a_cache_for_each_thread() {
    assert_shared(|model: &Gpt2<50, 32, 16, 2, 2>, seed| {
        let settings = Generation::new(12).seed(seed);
        model.generate(&[seed as u32, 7], &settings).unwrap().collect::<Vec<_>>()
    });
}
