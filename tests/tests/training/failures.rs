//! A run that goes wrong says so, and leaves the model as it was before the bad step.

use omega::data::{InMemory, Loader};
use omega::prelude::*;
use omega::train::{Checkpoint, Checkpoints};
use omega::{Error, Result};

use crate::{Examples, Noisy, Plain, assert_says, bits, names, points, values};

/// Twelve points in three batches, of which row 6 has `cell` in it, and the label `label`.
fn with_row_6(cell: f32, label: u32) -> Loader<Examples> {
    let (x, labels) = points(12, 0).all();
    let (mut x, mut labels) = (x.to_vec(), labels.to_vec());
    (x[6 * 4], labels[6]) = (cell, label);
    let examples = (Tensor::from_vec(x, &[12]).unwrap(), Tensor::from_vec(labels, &[12]).unwrap());
    InMemory::new(examples).unwrap().batches(4)
}

#[test]
fn a_bad_row_is_named_and_its_step_changes_nothing() -> Result<()> {
    let (mut after_one, mut first) = (Noisy::new(), AdamW::new(0.05));
    Trainer::new(&mut after_one, &mut first, cross_entropy).steps(1).quiet().fit(&with_row_6(0.0, 0))?;
    for (cell, label, says) in [
        (1e25, 0, &["step 2", "`norm.running_var`"][..]),
        (f32::NAN, 0, &["step 2", "the loss is NaN", "row 6"]),
        (0.0, 7, &["step 2", "row 6", "7", "3"]),
    ] {
        let (mut model, mut optimizer, folder) =
            (Noisy::new(), AdamW::new(0.05), tempfile::tempdir().unwrap());
        let trainer = Trainer::new(&mut model, &mut optimizer, cross_entropy).quiet();
        assert_says(
            trainer.checkpoints(Checkpoints::new(folder.path())).fit(&with_row_6(cell, label)).unwrap_err(),
            says,
        );
        assert_eq!(bits(&model), bits(&after_one));
        assert_eq!(format!("{:?}", optimizer.state()), format!("{:?}", first.state()));
        assert!(names(folder.path()).is_empty());

        Trainer::new(&mut model, optimizer, cross_entropy).quiet().fit(&with_row_6(0.0, 0))?;
        assert!(model.predict(points(3, 1).all().0).to_vec().iter().all(|logit| logit.is_finite()));
    }
    Ok(())
}

#[test]
fn an_earlier_batch_of_a_failed_step_leaves_no_trace() {
    let mut model = Noisy::new();
    let trainer = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).quiet();
    assert_says(trainer.accumulate(3).fit(&with_row_6(0.0, 3)).unwrap_err(), &["step 1", "row 6"]);
    assert_eq!(bits(&model), bits(&Noisy::new()));
}

#[test]
fn a_finite_loss_with_a_gradient_that_is_not_takes_no_step() {
    let mut model = Plain::new();
    let trainer = Trainer::new(&mut model, Sgd::new(0.1), |y, _| (y * 0.0).sqrt().mean_all()).quiet();
    let error = trainer.clip_norm(1.0).fit(&with_row_6(0.0, 0)).unwrap_err();
    assert!(matches!(error, Error::NotFinite { step: 1, .. }));
    assert_says(error, &["the gradient of `hidden.weight`"]);
    assert_eq!(bits(&model), bits(&Plain::new()));
}

#[test]
fn evaluation_names_a_row_that_it_cannot_score() {
    let mut model = Plain::new();
    let mut trainer = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy);
    assert_says(trainer.evaluate(&with_row_6(0.0, 3)).unwrap_err(), &["row 6"]);
}

#[test]
fn choosing_by_a_score_that_is_never_finite_is_an_error() {
    for keeps_best in [false, true] {
        let mut model = Plain::new();
        let trainer =
            Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).validate(&with_row_6(f32::NAN, 0));
        let trainer = if keeps_best { trainer.keep_best() } else { trainer.early_stopping(3) };
        let error = trainer.epochs(5).quiet().fit(&with_row_6(0.0, 0)).unwrap_err();
        assert_says(error, &["`val_loss`", "never finite", "row 6"]);
    }
}

#[test]
fn a_loop_by_hand_cannot_checkpoint_a_model_that_is_not_finite() -> Result<()> {
    let (model, folder) = (Noisy::new(), tempfile::tempdir().unwrap());
    let mut checkpoints = Checkpoints::new(folder.path());
    checkpoints.save(Checkpoint::new(1).put_model("model", &model))?;
    model.forward(with_row_6(1e25, 0).iter().nth(1).unwrap()?.0, &Ctx::train(0));
    assert_says(
        checkpoints.save(Checkpoint::new(2).put_model("model", &model)).unwrap_err(),
        &["norm.running_var"],
    );
    Ok(())
}

#[test]
fn a_buffer_may_hold_an_infinity_on_purpose() -> Result<()> {
    #[model]
    struct Least {
        out: Linear<4, 3>,
        #[init(constant = f32::INFINITY)]
        seen: Buffer<shape![2]>,
    }

    let (mut model, folder) = (Least::new(), tempfile::tempdir().unwrap());
    let objective = |model: &Least, (x, labels): &Examples, cx: &Ctx| {
        model.seen.update(cx, |seen| seen.minimum(&Tensor::from([1.0, f32::INFINITY])));
        cross_entropy(&model.out.forward(x.clone(), cx), labels)
    };
    let trainer = Trainer::custom(&mut model, Sgd::new(0.1), objective).quiet();
    trainer.checkpoints(Checkpoints::new(folder.path())).fit(&with_row_6(0.0, 0))?;
    assert_eq!(model.seen.value().to_vec(), [1.0, f32::INFINITY]);
    Ok(())
}

#[test]
fn sizes_that_a_model_cannot_take_are_errors() {
    dims!(Features);
    type Attention = omega::nn::MultiheadAttentionOf<Features, 4>;
    assert_says(Init::seed(0).size(Features, 10).build::<Attention>().unwrap_err(), &["10", "4 heads"]);
    assert_says(Init::seed(0).build::<Attention>().unwrap_err(), &["needs a size for `Features`"]);
    assert!(Init::seed(0).size(Features, 1 << 40).build::<Attention>().is_err());

    let long = Tensor::<shape![Batch, Seq, 2]>::zeros(&[1, 9]);
    let (mut model, data) =
        (LearnedPositions::<8, 2>::new(), InMemory::new((long.clone(), long)).unwrap().batches(1));
    assert_says(
        Trainer::new(&mut model, Sgd::new(0.1), mse).fit(&data).unwrap_err(),
        &["[8, 2]", "[1, 9, 2]"],
    );
}

#[test]
fn a_frozen_batch_norm_keeps_its_statistics_and_trains_by_them() -> Result<()> {
    let mut model = Noisy::new();
    Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).quiet().fit(&points(8, 0).batches(4))?;
    model.norm.freeze();
    let before = values(&model.norm);
    Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).quiet().fit(&points(8, 1).batches(4))?;
    assert_eq!(values(&model.norm), before);

    let x = Tensor::<shape![Batch, 8]>::normal(&[3], 2);
    let found = model.norm.forward(x.clone(), &Ctx::train(0)).to_vec();
    for (at, (found, x)) in found.iter().zip(x.to_vec()).enumerate() {
        let [weight, bias, mean, variance] = [0, 8, 16, 24].map(|start| before[start + at % 8]);
        assert!((found - ((x - mean) / (variance + 1e-5).sqrt() * weight + bias)).abs() < 1e-5);
    }
    model.unfreeze();
    model.norm.forward(x, &Ctx::train(0));
    assert_ne!(values(&model.norm), before);
    Ok(())
}

#[test]
fn resuming_notices_any_changed_label_or_value() -> Result<()> {
    let (x, labels) = points(5000, 0).all();
    let folder = tempfile::tempdir().unwrap();
    let fit = |examples: Examples| {
        let checkpoints = Checkpoints::new(folder.path()).resume(true);
        let data = InMemory::new(examples)?.subset(1..5000).batches(4);
        Trainer::new(&mut Plain::new(), Sgd::new(0.1), cross_entropy)
            .steps(1)
            .checkpoints(checkpoints)
            .quiet()
            .fit(&data)
    };
    fit((x.clone(), labels.clone()))?;
    for row in [7, 2345, 4999] {
        let (mut cells, mut classes) = (x.to_vec(), labels.to_vec());
        (cells[4 * row], classes[row]) = (cells[4 * row] + 1e-3, (classes[row] + 1) % 3);
        assert_says(fit((x.clone(), Tensor::from_vec(classes, &[5000])?)).unwrap_err(), &["other data"]);
        assert_says(fit((Tensor::from_vec(cells, &[5000])?, labels.clone())).unwrap_err(), &["other data"]);
    }
    fit((x, labels)).map(drop)
}

#[test]
fn data_that_number_their_classes_otherwise_are_refused() -> Result<()> {
    struct Named(InMemory<Examples>, Vec<String>);
    impl Dataset for Named {
        type Batch = Examples;

        fn len(&self) -> usize {
            self.0.len()
        }

        fn batch(&self, samples: &omega::data::Samples) -> Result<Examples> {
            self.0.batch(samples)
        }

        fn class_names(&self) -> Option<&[String]> {
            Some(&self.1)
        }
    }

    let named =
        |names: &[&str]| Named(points(4, 0), names.iter().map(|&name| name.into()).collect()).batches(4);
    let (train, test, mut model) = (named(&["cat", "dog", "fox"]), named(&["cat", "fox"]), Plain::new());
    let mut trainer = Trainer::new(&mut model, Sgd::new(0.1), cross_entropy).quiet();
    trainer.fit(&train)?;
    assert_says(trainer.evaluate(&test).unwrap_err(), &["class 1 is `fox`", "`dog`", "with_classes"]);
    assert_says(trainer.validate(&test).fit(&train).unwrap_err(), &["class 1"]);
    Ok(())
}
