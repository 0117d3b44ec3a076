//! How often the host waits until a GPU has nothing left to do, and how often it replays a graph, by the emulator's log.

use omega::data::InMemory;
use omega::data::text::Ids;
use omega::loss::IGNORE;
use omega::models::{Generation, LanguageModel};
use omega::optim::RmsProp;
use omega::prelude::*;

use crate::decoding::{Tiny, tiny};
use crate::device;
use crate::memory::{in_process_with, is_emulated};
use crate::trainer::{padded, points, points_with, small, with_metrics};

/// A name, the count that is expected, and what runs a number of steps.
type Job<'a> = (&'a str, usize, &'a dyn Fn(usize));

/// Checks how many more lines of `kind` each job logs for the second number of steps than for the first.
fn assert_added(kind: &str, steps: [usize; 2], jobs: &[Job<'_>]) {
    let run_all = || {
        for (_, _, job) in jobs {
            // The first run also loads libraries, and checks their paths.
            for steps in [steps[0], steps[0], steps[1]] {
                println!("\njob");
                job(steps);
            }
        }
        println!("\njob");
    };
    // A file that is opened for each line keeps its place among what is printed.
    let logged = is_emulated().then(|| in_process_with(&[("EMULATOR_LOG", "/dev/stdout")], run_all));
    let Some(log) = logged.flatten() else { return };
    let runs = log.split("job\n").skip(1).map(|run| run.lines().filter(|&line| line == kind).count());
    let counts = Vec::from_iter(runs);
    assert_eq!(counts.len(), 3 * jobs.len() + 1);
    let found = jobs.iter().zip(counts.chunks(3)).map(|(job, counts)| (job.0, counts[2] - counts[1]));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(jobs.iter().map(|job| (job.0, job.1))));
}

#[test]
fn no_step_leaves_the_gpu_idle() {
    let data = points_with(64, |_, labels| labels.iter_mut().step_by(3).for_each(|label| *label = IGNORE));
    let clipped = |steps| {
        let mut model = small();
        let trainer = Trainer::new(&mut model, AdamW::new(0.1), padded).steps(steps).log_every(1);
        trainer.clip_norm(0.5).on_epoch(|_, _| Ok(())).quiet().fit(&data).unwrap();
    };
    let accumulated = |steps| {
        let mut model = small();
        let trainer = Trainer::new(&mut model, RmsProp::new(0.1), padded).steps(steps).accumulate(2);
        trainer.on_step(|_, _| Ok(())).quiet().fit(&data).unwrap();
    };
    let language_model = |steps| {
        let (mut model, tokens) = (tiny(device()), Ids::ones(&[8, 2]));
        let loss = |model: &Tiny, tokens: &Ids, cx: &Ctx| model.next_token_loss(tokens, tokens, cx);
        let trainer = Trainer::custom(&mut model, Sgd::new(0.1), loss).steps(steps);
        trainer.quiet().fit(&InMemory::new(tokens).unwrap().batches(1)).unwrap();
    };
    let evaluation = |steps| drop(with_metrics(&mut small()).evaluate(&points(4 * steps)).unwrap());
    let generation = |steps| {
        let settings = Generation::new(steps).top_p(0.9).repetition_penalty(1.2).ban([vec![3]]);
        assert_eq!(tiny(device()).generate(&[1], &settings).unwrap().count(), steps);
    };
    let reading = |steps| (0..steps).for_each(|_| _ = Tensor::scalar(1.0f32).to(device()).item());
    assert_added(
        "idle",
        [2, 4],
        &[
            ("clipped", 0, &clipped),
            ("accumulated", 0, &accumulated),
            ("language model", 0, &language_model),
            ("evaluation", 0, &evaluation),
            ("generation", 0, &generation),
            ("reading", 2, &reading),
        ],
    );
}

#[test]
fn a_declared_network_with_a_ready_made_loss_is_replayed() {
    let ready_made = |steps| {
        // Every other batch is smaller, and runs plainly.
        Trainer::new(&mut small(), Sgd::new(0.1), cross_entropy)
            .steps(steps)
            .quiet()
            .fit(&points(6))
            .unwrap();
    };
    // Too few steps are not worth a recording. Of nine full batches, one shows its size and one is the rehearsal.
    assert_added("replay", [1, 17], &[("ready-made", 7, &ready_made)]);
}
