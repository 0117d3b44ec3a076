//! A loop of the user's own around a `TrainingRun`, and optimizers that are chosen at run time.

use std::path::Path;

use omega::module::DynModule;
use omega::prelude::*;
use omega::report::History;
use omega::train::{Checkpoint, Checkpoints, RunOptions, RunState};
use omega::{Error, Result};

use crate::resume::data;
use crate::{Noisy, Plain, assert_says, bits, contents, names};

/// Two models that take turns, each with its optimizer.
struct Gan {
    generator: (Linear<2, 2>, Adam),
    critic: (Linear<2, 1>, Adam),
}

impl RunState for Gan {
    fn model(&self) -> Option<&dyn DynModule> {
        Some(&self.generator.0)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_model("critic", &self.critic.0).put_optimizer("critic optimizer", &self.critic.1);
        self.generator.save(checkpoint)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.generator.restore(checkpoint)?;
        checkpoint.restore_model("critic", &mut self.critic.0)?;
        checkpoint.restore_optimizer("critic optimizer", &mut self.critic.1, &self.critic.0)
    }
}

impl Gan {
    fn new() -> Self {
        Self { generator: (Linear::new(), Adam::new(0.1)), critic: (Linear::seeded(1), Adam::new(0.1)) }
    }

    fn step(&mut self, step: u64) -> f64 {
        let ((generator, moves_generator), (critic, moves_critic)) = (&mut self.generator, &mut self.critic);
        let (noise, cx) = (Tensor::<shape![Batch, 2]>::normal(&[8], step), Ctx::train(step));
        let fake = generator.forward(noise.clone(), &cx);
        let gap = critic.forward(fake.detach(), &cx) - critic.forward(noise + 3.0, &cx);
        moves_critic.step(critic, &gap.softplus().mean_all().backward());
        let loss = (-critic.forward(fake, &cx.detach_params())).softplus().mean_all();
        moves_generator.step(generator, &loss.backward());
        loss.item().into()
    }
}

fn options(folder: &Path) -> RunOptions {
    RunOptions::new(12).setting("noise", 0.1 + 0.2).checkpoints(Checkpoints::new(folder).resume(true)).quiet()
}

/// Validates after every third step, and fails in the step `crash`.
fn train(gan: &mut Gan, options: RunOptions, crash: u64) -> Result<History> {
    let mut run = options.start(gan)?;
    while !run.is_over() {
        let loss = gan.step(run.step());
        run.advance(1);
        if run.step() == crash {
            return Err(Error::Invalid("crash".into()));
        }
        run.record("loss", loss)?;
        if run.has_passed(3) {
            run.record("val_loss", [5.0, 2.0, 2.0, 4.0][run.step() as usize / 3 - 1])?;
            run.end_epoch(gan);
        }
        run.end_step(gan)?;
    }
    run.finish(gan)
}

fn generator_after(steps: u64) -> Vec<u32> {
    let mut gan = Gan::new();
    (0..steps).for_each(|step| _ = gan.step(step));
    bits(&gan.generator.0)
}

#[test]
fn a_loop_of_ones_own_resumes_bit_identically() -> Result<()> {
    let (straight, broken, mut gan) =
        (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), Gan::new());
    let expected = train(&mut Gan::new(), options(straight.path()).keep_best(), 0)?;
    for crash in 1..=12 {
        assert_says(
            train(&mut Gan::new(), options(broken.path()).keep_best(), crash).unwrap_err(),
            &["crash"],
        );
    }
    assert_eq!(train(&mut gan, options(broken.path()).keep_best(), 0)?, expected);
    assert_eq!(bits(&gan.generator.0), generator_after(6));
    assert_eq!(contents(broken.path()), contents(straight.path()));
    assert_eq!(names(broken.path()), ["step-00000009.safetensors", "step-00000012.safetensors"]);
    Ok(())
}

#[test]
fn the_watched_score_decides_the_weights_and_the_end() -> Result<()> {
    let options = || RunOptions::new(12).quiet();
    for (options, steps, kept) in [
        (options(), 12, 12),
        (options().keep_best().prefer_latest(), 12, 9),
        (options().keep_best().maximize("val_loss"), 12, 3),
        (options().early_stopping(1), 9, 9),
        (options().stop_at(2.0), 6, 6),
    ] {
        let mut gan = Gan::new();
        assert_eq!(train(&mut gan, options, 0)?.series("loss").len(), steps);
        assert_eq!(bits(&gan.generator.0), generator_after(kept));
    }
    Ok(())
}

#[test]
fn a_refused_checkpoint_changes_nothing() -> Result<()> {
    let (folder, mut gan) = (tempfile::tempdir().unwrap(), Gan::new());
    // It has the generator's parts, which are restored before the critic's turn out to be missing.
    let mut alone = (Linear::<2, 2>::seeded(5), Adam::new(0.1));
    let mut run = options(folder.path()).start(&mut alone)?;
    run.advance(12);
    run.end_step(&alone)?;
    run.finish(&mut alone)?;

    assert_says(train(&mut gan, options(folder.path()), 0).unwrap_err(), &["step-00000012", "missing"]);
    assert_eq!(bits(&gan.generator.0), generator_after(0));
    let error = options(folder.path()).setting("noise", f64::INFINITY).start(&mut alone).unwrap_err();
    assert_says(error, &["`noise` is 0.3000", "\"inf\" here"]);
    assert_eq!(options(folder.path()).setting("added later", true).start(&mut alone)?.step(), 12);
    Ok(())
}

fn boxed(name: &str) -> Box<dyn Optimizer> {
    match name {
        "weights" => Box::new(AdamW::new(0.05).only(|_, dims| dims.len() == 2)),
        "others" => Box::new(Sgd::new(0.1).momentum(0.9).only(|_, dims| dims.len() != 2)),
        _ => Box::new(boxed("weights").and(boxed("others"))),
    }
}

fn unboxed() -> impl Optimizer {
    AdamW::new(0.05)
        .only(|_, dims| dims.len() == 2)
        .and(Sgd::new(0.1).momentum(0.9).only(|_, dims| dims.len() != 2))
}

#[test]
fn a_boxed_optimizer_trains_and_resumes_as_the_plain_one_does() -> Result<()> {
    let (mut expected, mut by_hand, mut optimizer) = (Plain::new(), Plain::new(), boxed("both"));
    Trainer::new(&mut expected, unboxed(), cross_entropy).quiet().fit(&data())?;
    for batch in data().epoch(0) {
        let (x, labels) = batch?;
        let grads = cross_entropy(&by_hand.forward(x, &Ctx::train(0)), &labels).backward();
        optimizer.step(&mut by_hand, &grads);
    }
    assert_eq!(bits(&by_hand), bits(&expected));

    let (mut restored, mut checkpoint) = (boxed("both"), Checkpoint::new(4));
    checkpoint.put_optimizer("optimizer", &optimizer).restore_optimizer(
        "optimizer",
        &mut *restored,
        &by_hand,
    )?;
    assert_eq!(format!("{:?}", restored.state()), format!("{:?}", optimizer.state()));

    let (folder, mut resumed, mut straight) = (tempfile::tempdir().unwrap(), Noisy::new(), Noisy::new());
    Trainer::new(&mut straight, unboxed(), cross_entropy).steps(6).quiet().fit(&data())?;
    for steps in [3, 6] {
        let trainer = Trainer::new(&mut resumed, boxed("both"), cross_entropy).steps(steps).quiet();
        trainer.checkpoints(Checkpoints::new(folder.path()).resume(true)).fit(&data())?;
    }
    assert_eq!(bits(&resumed), bits(&straight));
    Ok(())
}
