use omega::data::InMemory;
use omega::loss::{CrossEntropy, IGNORE};
use omega::metrics::Accuracy;
use omega::optim::{CosineLr, Muon, Plateau, clip_grad_norm};
use omega::prelude::*;
use omega::{Error, Result};

use crate::{Examples, Noisy, Plain, assert_says, bits, points, values};

type Column = Tensor<shape![Batch, 1]>;

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}\n{expected:?}");
}

/// One example, `(1, target)`.
fn constant(target: f32) -> omega::data::Loader<(Column, Column)> {
    InMemory::new((Column::ones(&[1]), Column::full(&[1], target))).unwrap().batches(1)
}

/// `y = w x`, from `w = 0`.
fn slope() -> Linear<1, 1> {
    let model = Linear::init_with(&mut Init::default(), Linear::<1, 1>::options().bias(false));
    model.weight.set(&Tensor::zeros(&[])).unwrap();
    model
}

#[test]
fn the_trainer_gives_the_bits_of_a_hand_written_loop() -> Result<()> {
    let (train, schedule) = (points(22, 0).batches(8).shuffled(5), CosineLr::new(0.05, 0.0, 9));
    let (mut by_hand, mut optimizer, mut step) = (Noisy::new(), AdamW::new(1.0), 0);
    for epoch in 0..3 {
        for batch in train.epoch(epoch) {
            let (x, labels) = batch?;
            let mut grads = cross_entropy(&by_hand.forward(x, &Ctx::train_step(5, step)), &labels).backward();
            clip_grad_norm(&by_hand, &mut grads, 0.5);
            optimizer.set_lr(schedule.lr(step));
            optimizer.step(&mut by_hand, &grads);
            step += 1;
        }
    }
    for graphs in [false, true] {
        let mut model = Noisy::new();
        let trainer = Trainer::new(&mut model, AdamW::new(1.0), cross_entropy).epochs(3).quiet();
        let trainer = if graphs { trainer.graphs() } else { trainer };
        trainer.schedule(schedule).clip_norm(0.5).validate(&points(5, 1).batches(2)).fit(&train)?;
        assert_eq!(bits(&model), bits(&by_hand));
    }
    Ok(())
}

#[test]
fn accumulated_batches_count_as_one_whatever_their_sizes_and_ignored_labels() -> Result<()> {
    let (x, labels) = points(11, 0).all();
    let mut labels = labels.to_vec();
    labels[..4].fill(IGNORE);
    let data = InMemory::new((x, Tensor::<shape![Batch], u32>::from_vec(labels, &[11])?))?;
    let train = |size, accumulated| -> Result<_> {
        let mut model = Plain::new();
        Trainer::new(&mut model, Sgd::new(0.5), |logits, labels| {
            CrossEntropy::new().ignore(IGNORE).of(logits, labels).mean()
        })
        .epochs(2)
        .accumulate(accumulated)
        .quiet()
        .fit(&data.clone().batches(size))?;
        Ok(values(&model))
    };
    assert_close(&train(3, 3)?, &train(9, 1)?);
    Ok(())
}

#[test]
fn evaluation_is_the_mean_over_examples_and_changes_nothing() -> Result<()> {
    let (mut model, data) = (Noisy::new(), points(11, 3));
    let ((x, labels), before) = (data.all(), bits(&model));
    let (logits, labels) = (model.predict(x).to_vec(), labels.to_vec());
    let (mut loss, mut right) = (0.0, 0.0);
    for (row, &label) in logits.chunks(3).zip(&labels) {
        loss += f64::from(row.iter().map(|logit| logit.exp()).sum::<f32>().ln() - row[label as usize]) / 11.0;
        right += f64::from(row.iter().all(|&logit| logit <= row[label as usize])) / 11.0;
    }
    let (loader, mut trainer) =
        (data.batches(5), Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).metric(Accuracy::new()));
    let scores = trainer.evaluate(&loader)?;
    assert!((scores.loss() - loss).abs() < 1e-6 && (scores["accuracy"] - right).abs() < 1e-12, "{scores}");
    assert_close(&Tensor::concat_all(&trainer.predict(&loader.inputs())?, Batch).to_vec(), &logits);
    assert_eq!(bits(trainer.model()), before);
    Ok(())
}

// Descending (w - 1)² at a rate of 0.1 gives w = 1 - 0.8ⁿ: 0.2, 0.36, 0.488, 0.5904, 0.67232.
#[test]
fn early_stopping_waits_for_its_patience_and_the_best_weights_are_kept() -> Result<()> {
    let mut model = slope();
    let trainer = Trainer::new(&mut model, Sgd::new(0.1), mse).epochs(50).validate(&constant(0.5)).quiet();
    let history = trainer.early_stopping(2).keep_best().fit(&constant(1.0))?;
    let losses: Vec<_> = history.series("val_loss").iter().map(|&(_, loss)| loss.sqrt() as f32).collect();
    assert_eq!(losses.len(), 5);
    assert_close(&losses, &[0.3, 0.14, 0.012, 0.0904, 0.17232]);
    assert_close(&values(&model), &[0.488]);
    Ok(())
}

// The slope of (w - 1)² + 3w + 4w at 0 is 5.
#[test]
fn extra_losses_count_only_in_training() -> Result<()> {
    let mut model = slope();
    let history = Trainer::new(&mut model, Sgd::new(0.1), mse)
        .extra_loss(|model, cx| 3.0 * model.weight.get(cx).sum_all())
        .extra_loss(|model, cx| 4.0 * model.weight.get(cx).sum_all())
        .validate(&constant(1.0))
        .quiet()
        .fit(&constant(1.0))?;
    assert_eq!((values(&model)[0], history.last("val_loss")), (-0.5, Some(2.25)));
    Ok(())
}

#[test]
fn a_plateau_lowers_the_rate_when_the_watched_score_stalls() -> Result<()> {
    let mut model = slope();
    let trainer = Trainer::new(&mut model, Sgd::new(9.0), mse).epochs(6).validate(&constant(0.5)).quiet();
    let history = trainer.plateau(Plateau::minimizing(0.1).patience(0).factor(0.5)).fit(&constant(1.0))?;
    assert_eq!(history.series("lr"), [(1, 0.1), (2, 0.1), (3, 0.1), (4, 0.1), (5, 0.05), (6, 0.025)]);
    Ok(())
}

#[test]
fn a_watched_metric_is_best_when_it_is_highest() -> Result<()> {
    let (mut model, valid) = (Plain::new(), points(40, 1).batches(16));
    let mut trainer = Trainer::new(&mut model, Sgd::new(3.0), cross_entropy)
        .epochs(12)
        .metric(Accuracy::new())
        .validate(&valid)
        .watch("accuracy")
        .keep_best()
        .quiet();
    let history = trainer.fit(&points(16, 0).batches(4).shuffled(0))?;
    let best = history.series("val_accuracy").iter().map(|&(_, value)| value).fold(0.0, f64::max);
    assert!(history.last("val_accuracy") < Some(best));
    assert_eq!(trainer.evaluate(&valid)?["accuracy"], best);
    Ok(())
}

#[test]
fn callbacks_see_each_step_and_epoch_and_can_record_and_stop() -> Result<()> {
    let (mut model, mut steps, mut epochs) = (Plain::new(), Vec::new(), Vec::new());
    let history = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy)
        .steps(100)
        .on_step(|_, event| {
            steps.push((event.epoch(), event.loss()));
            if event.step() == 5 {
                event.stop();
            }
            Ok(())
        })
        .on_epoch(|model, event| {
            epochs.push((event.step(), event.loss()));
            event.record("size", model.param_count() as f64);
            Ok(())
        })
        .quiet()
        .fit(&points(5, 0).batches(2))?;
    assert_eq!(steps.iter().map(|&(epoch, _)| epoch).collect::<Vec<_>>(), [1, 1, 1, 2, 2]);
    assert!((epochs[0].1 - (2.0 * steps[0].1 + 2.0 * steps[1].1 + steps[2].1) / 5.0).abs() < 1e-12);
    assert_eq!(history.series("train_loss"), epochs);
    assert_eq!(history.series("size"), [(3, 67.0), (5, 67.0)]);
    Ok(())
}

#[test]
fn validation_can_follow_steps_rather_than_epochs() -> Result<()> {
    let (mut model, data) = (Plain::new(), points(4, 0).batches(2));
    let trainer = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).steps(12).validate(&data).quiet();
    let history = trainer.validate_every(5).fit(&data)?;
    assert_eq!(history.series("val_loss").iter().map(|&(step, _)| step).collect::<Vec<_>>(), [5, 10, 12]);
    Ok(())
}

#[test]
fn a_pair_of_optimizers_follows_one_schedule() -> Result<()> {
    let (matrices, data) = (|_: &str, dims: &[usize]| dims.len() == 2, points(8, 0));
    let (mut muon, mut adam) =
        (Muon::new(0.02).only(matrices), AdamW::new(0.01).only(move |name, dims| !matrices(name, dims)));
    let mut model = Plain::new();
    let objective = |model: &Plain, (x, labels): &Examples, cx: &Ctx| {
        cross_entropy(&model.forward(x.clone(), cx), labels)
    };
    let trainer = Trainer::custom(&mut model, muon.clone().and(adam.clone()), objective).quiet();
    trainer.schedule(0.04).fit(&data.clone().batches(8))?;

    let mut by_hand = Plain::new();
    let grads = objective(&by_hand, &data.all(), &Ctx::train(0)).backward();
    muon.set_lr(0.04);
    adam.set_lr(0.02);
    muon.step(&mut by_hand, &grads);
    adam.step(&mut by_hand, &grads);
    assert_eq!(bits(&model), bits(&by_hand));
    Ok(())
}

// At a rate of 5000.5, each step multiplies w - 1 by -10,000. The square passes the largest f32 in step 6.
#[test]
fn a_loss_that_is_not_finite_names_its_step_and_is_not_applied() {
    let mut model = slope();
    let error =
        Trainer::new(&mut model, Sgd::new(5000.5), mse).epochs(50).quiet().fit(&constant(1.0)).unwrap_err();
    assert!(matches!(error, Error::NotFinite { step: 6, .. }), "{error}");
    assert_says(error, &["step 6", "the loss is inf"]);
    assert!((values(&model)[0] / 1e20 - 1.0).abs() < 1e-5);
}

#[test]
fn data_without_a_batch_is_an_error() {
    let mut model = Plain::new();
    let mut trainer = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy);
    assert_says(
        trainer.fit(&points(3, 0).batches(4).drop_last()).unwrap_err(),
        &["`drop_last` leaves out all 3"],
    );
    assert_says(
        trainer.evaluate(&points(3, 0).subset([]).batches(4)).unwrap_err(),
        &["the data set is empty"],
    );
}

#[test]
#[should_panic = "`acuracy` is neither `loss` nor one of this trainer's metrics, which are [\"accuracy\"]"]
fn an_unknown_watched_score_is_refused_before_training() {
    let mut model = Plain::new();
    let trainer = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).metric(Accuracy::new());
    let _ = trainer.watch("acuracy").on_step(|_, _| unreachable!()).fit(&points(3, 0).batches(4));
}
