use std::cell::Cell;
use std::fs;
use std::path::Path;

use omega::metrics::Accuracy;
use omega::optim::{LinearLr, Plateau, WeightAverage};
use omega::prelude::*;
use omega::report::History;
use omega::train::{Checkpoint, Checkpoints};
use omega::{Error, Result};

use crate::{Examples, Noisy, Plain, assert_says, bits, contents, names, points};

/// A run with every kind of state, which fails in the step `crash`. It gives its model, their average and its history.
pub fn busy_run(folder: &Path, crash: u64) -> Result<(Vec<u32>, Vec<u32>, History)> {
    let mut model = Noisy::new();
    let mut average = WeightAverage::new(&model, 0.9);
    let noise = |(x, labels): Examples, samples: &omega::data::Samples| {
        (&x + x.normal_like(samples.batch_random().next_key()) * 0.1, labels)
    };
    let history = Trainer::new(&mut model, AdamW::new(1.0), cross_entropy)
        .epochs(30)
        .accumulate(2)
        .log_every(4)
        .plateau(Plateau::minimizing(0.3).patience(1).factor(0.5))
        .metric(Accuracy::new())
        .validate(&points(9, 1).batches(4))
        .early_stopping(4)
        .keep_best()
        .callback(&mut average)
        .on_step(|_, event| if event.step() == crash { Err(Error::Invalid("crash".into())) } else { Ok(()) })
        .checkpoints(Checkpoints::new(folder).every(1).resume(true))
        .quiet()
        .fit(&points(19, 0).map(noise).batches(4).shuffled(3).workers(2))?;
    Ok((bits(&model), bits(average.model()), history))
}

/// Six steps by default, with a checkpoint after every other.
pub fn short_run<'a, M>(model: &'a mut M, folder: &Path) -> Trainer<'a, M, Examples>
where
    M: Layer<Tensor<shape![Batch, 4]>, Out = Tensor<shape![Batch, 3]>>,
{
    let checkpoints = Checkpoints::new(folder).every(2).resume(true);
    Trainer::new(model, AdamW::new(0.05), cross_entropy).steps(6).checkpoints(checkpoints).quiet()
}

pub fn data() -> omega::data::Loader<Examples> {
    points(16, 0).batches(4).shuffled(1)
}

#[test]
fn a_run_that_fails_at_every_step_ends_as_one_that_never_did() -> Result<()> {
    let (straight, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let expected = busy_run(straight.path(), 0)?;
    let &(steps, last_rate) = expected.2.series("lr").last().unwrap();
    assert!(steps < 90 && last_rate < 0.3, "the run should stop early, after a plateau");

    let folder = broken.path().join("made/on/demand");
    for crash in 1..=steps {
        assert_says(busy_run(&folder, crash).unwrap_err(), &["crash"]);
    }
    assert_eq!(busy_run(&folder, 0)?, expected);
    assert_eq!(busy_run(&folder, 0)?, expected, "a finished run stays finished");
    assert_eq!(contents(&folder), contents(straight.path()));
    assert_eq!(names(&folder).len(), 2);
    Ok(())
}

#[test]
fn a_bad_checkpoint_is_passed_over_and_kept() -> Result<()> {
    let other = tempfile::tempdir().unwrap();
    short_run(&mut Plain::new(), other.path()).fit(&data())?;
    let damages: [&dyn Fn(Vec<u8>) -> Vec<u8>; 4] = [
        &|bytes| bytes[..bytes.len() / 2].to_vec(),
        &|mut bytes| {
            *bytes.last_mut().unwrap() ^= 1;
            bytes
        },
        &|_| fs::read(other.path().join("step-00000006.safetensors")).unwrap(),
        &crate::checkpoints::of_a_later_format,
    ];
    for damage in damages {
        let (folder, mut model) = (tempfile::tempdir().unwrap(), Noisy::new());
        short_run(&mut model, folder.path()).fit(&data())?;
        let newest = folder.path().join("step-00000006.safetensors");
        let sound = fs::read(&newest).unwrap();
        fs::write(&newest, damage(sound.clone())).unwrap();

        let (mut resumed, mut steps) = (Noisy::seeded(9), 0);
        let count = |_: &Noisy, _: &mut omega::train::Event<'_>| {
            steps += 1;
            Ok(())
        };
        short_run(&mut resumed, folder.path()).on_step(count).fit(&data())?;
        assert_eq!((steps, bits(&resumed)), (2, bits(&model)));
        assert_eq!(fs::read(&newest).unwrap(), sound);
        assert_eq!(
            fs::read(folder.path().join("set-aside-1/step-00000006.safetensors")).unwrap(),
            damage(sound)
        );
    }
    Ok(())
}

#[test]
fn another_runs_folder_is_refused_and_nothing_changes() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    short_run(&mut Noisy::new(), folder.path()).fit(&data())?;
    let (before, newest) = (contents(folder.path()), "step-00000006.safetensors");

    let error = short_run(&mut Plain::new(), folder.path()).fit(&data()).unwrap_err();
    assert_says(error, &[newest, "`norm.weight` is in the file but not in the model"]);

    let mut model = Noisy::seeded(4);
    let error = short_run(&mut model, folder.path()).fit(&points(16, 0).batches(8).shuffled(1)).unwrap_err();
    assert_says(error, &[newest, "`batch size` is 4 there but 8 here"]);

    let checkpoints = Checkpoints::new(folder.path()).resume(true);
    let error = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).checkpoints(checkpoints).fit(&data());
    assert_says(error.unwrap_err(), &[newest, "exp_avg"]);

    assert_eq!(bits(&model), bits(&Noisy::seeded(4)));
    assert_eq!(contents(folder.path()), before);
    Ok(())
}

#[test]
fn a_fresh_run_sets_an_earlier_ones_checkpoints_aside() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    short_run(&mut Noisy::new(), folder.path()).fit(&data())?;
    let earlier = contents(folder.path());
    short_run(&mut Plain::new(), folder.path())
        .checkpoints(Checkpoints::new(folder.path()))
        .steps(5)
        .fit(&data())?;
    assert_eq!(
        names(folder.path()),
        ["set-aside-1", "step-00000004.safetensors", "step-00000005.safetensors"]
    );
    assert_eq!(contents(&folder.path().join("set-aside-1")), earlier);
    Ok(())
}

#[test]
fn a_fresh_run_that_fails_before_its_first_checkpoint_leaves_none_to_resume() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    short_run(&mut Noisy::new(), folder.path()).fit(&data())?;
    let outcome = short_run(&mut Noisy::new(), folder.path())
        .checkpoints(Checkpoints::new(folder.path()))
        .on_step(|_, _| Err(Error::Invalid("crash".into())))
        .fit(&data());
    assert_says(outcome.unwrap_err(), &["crash"]);
    assert_eq!(names(folder.path()), ["set-aside-1"]);
    Ok(())
}

#[test]
fn a_resumed_run_takes_its_own_rate() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let last_lr = |trainer: Trainer<'_, Plain, Examples>, steps| {
        trainer.steps(steps).fit(&data()).map(|history| history.last("lr"))
    };
    assert_eq!(
        last_lr(short_run(&mut Plain::new(), folder.path()).schedule(LinearLr::new(0.5, 0.5, 9)), 4)?,
        Some(0.5)
    );
    assert_eq!(last_lr(short_run(&mut Plain::new(), folder.path()), 8)?, Some(0.05));
    assert_eq!(
        last_lr(short_run(&mut Plain::new(), folder.path()).plateau(Plateau::minimizing(0.25)), 12)?,
        Some(0.25)
    );
    Ok(())
}

#[test]
fn keep_best_that_is_added_on_resuming_keeps_the_best_from_there_on() -> Result<()> {
    let (folder, mut model, mut of_step_8) = (tempfile::tempdir().unwrap(), Plain::new(), Vec::new());
    // The score only gets worse.
    fn run<'a>(model: &'a mut Plain, folder: &Path, step: &'a Cell<f32>) -> Trainer<'a, Plain, Examples> {
        let objective = move |model: &Plain, (x, labels): &Examples, cx: &Ctx| {
            cross_entropy(&model.forward(x.clone(), cx), labels) + 100.0 * step.replace(step.get() + 1.0)
        };
        Trainer::custom(model, Sgd::new(0.1), objective)
            .checkpoints(Checkpoints::new(folder).resume(true))
            .quiet()
    }
    let step = Cell::new(0.0);
    run(&mut model, folder.path(), &step).steps(4).fit(&data())?;
    let note = |model: &Plain, event: &mut omega::train::Event<'_>| {
        if event.step() == 8 {
            of_step_8 = bits(model);
        }
        Ok(())
    };
    run(&mut model, folder.path(), &step).steps(12).keep_best().on_step(note).fit(&data())?;
    assert_eq!(bits(&model), of_step_8);
    Ok(())
}

#[test]
fn weights_that_are_not_finite_never_displace_a_checkpoint() -> Result<()> {
    let (folder, mut model, step) = (tempfile::tempdir().unwrap(), Plain::new(), std::cell::Cell::new(0));
    // The root of 0 is finite, and its gradient is not.
    let objective = |model: &Plain, (x, _): &Examples, cx: &Ctx| {
        step.set(step.get() + 1);
        (model.forward(x.clone(), cx).square().sum_all() * if step.get() == 4 { 0.0 } else { 1.0 }).sqrt()
    };
    let checkpoints = Checkpoints::new(folder.path()).every(2).keep(1);
    let error =
        Trainer::custom(&mut model, Sgd::new(0.01), objective).checkpoints(checkpoints).quiet().fit(&data());
    assert_says(error.unwrap_err(), &["step 4", "the gradient of `hidden.weight` is not finite"]);
    assert_eq!(names(folder.path()), ["step-00000002.safetensors"]);
    Checkpoint::load(folder.path().join("step-00000002.safetensors"))?.restore_model("model", &mut model)?;
    assert!(crate::values(&model).iter().all(|value| value.is_finite()));
    Ok(())
}

/// The fixture is `busy_run`'s checkpoint after step 7, in format 1. It must never be made again.
#[test]
fn a_checkpoint_of_format_1_resumes() -> Result<()> {
    let (straight, resumed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let fixture = include_bytes!("checkpoint-format-1.safetensors");
    fs::write(resumed.path().join("step-00000007.safetensors"), fixture).unwrap();
    // Failing in step 7 shows whether the run starts after it.
    let (found, expected) = (busy_run(resumed.path(), 7)?.2, busy_run(straight.path(), 0)?.2);
    for name in ["loss", "train_loss", "val_loss", "lr"] {
        let (found, expected) = (&found.series(name)[..5], &expected.series(name)[..5]);
        // Other processors round differently, and Adam magnifies that.
        assert!(
            found.iter().zip(expected).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 0.2),
            "{found:?} {expected:?}"
        );
    }
    Ok(())
}

#[test]
fn other_data_of_the_same_size_are_refused() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let run = |change: fn(Examples) -> Examples| {
        let data = points(12, 0).map(move |batch, _| change(batch)).batches(4);
        short_run(&mut Plain::new(), folder.path()).fit(&data).map(drop)
    };
    run(|batch| batch)?;
    let saved = contents(folder.path());
    assert_says(run(|(x, labels)| (-x, labels)).unwrap_err(), &["other data"]);
    assert_says(run(|(x, labels)| (x, labels.flip(Batch))).unwrap_err(), &["other data"]);
    assert!(contents(folder.path()) == saved);
    // Rounding is no change.
    run(|(x, labels)| (x * 1.000_001, labels))
}
