//! The trainer on a GPU, which learns of a failed step only when the next one is queued, and replays passes by itself.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use omega::data::{InMemory, Loader};
use omega::loss::{CrossEntropy, IGNORE};
use omega::metrics::{Accuracy, Auc, ConfusionMatrix, F1, Metric, Perplexity, TopK};
use omega::optim::{CosineLr, Muon, RmsProp, clip_grad_norm};
use omega::prelude::*;
use omega::train::Checkpoints;
use omega::{DynTensor, Error, Precision, Result};

use crate::device;

network! {
    pub struct Small: [Batch, 4] -> [Batch, 3] {
        hidden: Linear<_, 8>, norm: BatchNorm1d<8>, Relu, Dropout(p = 0.2), out: Linear<_, 3>,
    }
}

type Logits = Tensor<shape![Batch, 3]>;
type Labels = Tensor<shape![Batch], u32>;
pub type Points = (Tensor<shape![Batch, 4]>, Labels);

pub fn small() -> Small {
    Small::seeded(1).to(device()).unwrap()
}

/// Batches of four, after `change` has seen the values and the labels.
pub fn points_with(count: usize, change: impl FnOnce(&mut [f32], &mut [u32])) -> Loader<Points> {
    let mut x = Tensor::<shape![Batch, 4]>::normal(&[count], 0).to_vec();
    let mut labels = Vec::from_iter((0..count as u32).map(|row| row * row / 2 % 3));
    change(&mut x, &mut labels);
    let points = (Tensor::from_vec(x, &[count]).unwrap(), Tensor::from_vec(labels, &[count]).unwrap());
    InMemory::new(points).unwrap().batches(4)
}

pub fn points(count: usize) -> Loader<Points> {
    points_with(count, |_, _| ())
}

/// Its count stays on the device.
pub fn padded(logits: &Logits, labels: &Labels) -> Tensor<()> {
    CrossEntropy::new().ignore(IGNORE).of(logits, labels).mean()
}

/// Every number of a model and its optimizer.
fn state(model: &impl Module, optimizer: &impl Optimizer) -> BTreeMap<String, Vec<f64>> {
    let params = model.named_params().into_iter().map(|(name, param)| (name, param.value()));
    let buffers = model.named_buffers().into_iter().map(|(name, buffer)| (name, buffer.value()));
    let all = params.chain(buffers).chain(optimizer.state());
    let numbers = all.map(|(name, tensor)| (name, tensor.cast(omega::DType::F64).to_vec()));
    numbers.chain([("lr".into(), vec![optimizer.lr()])]).collect()
}

#[track_caller]
fn assert_says(error: Error, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} in: {message}");
}

#[test]
fn the_trainer_is_bit_identical_to_a_loop_by_hand_also_when_resumed() -> Result<()> {
    // Enough steps to be replayed, and an epoch's last batch is smaller.
    let (train, schedule, steps) = (points(14).shuffled(5), CosineLr::new(0.05, 0.0, 18), 18);
    for precision in [Precision::F32, Precision::Bf16] {
        let (mut by_hand, mut optimizer, mut logged) = (small(), AdamW::new(1.0), Vec::new());
        let batches = (0..).flat_map(|epoch| train.clone().device(device()).epoch(epoch));
        for (step, batch) in batches.take(steps).enumerate() {
            let ((x, labels), cx) = (batch?, Ctx::train_step(5, step).with_precision(precision));
            let loss = cross_entropy(&by_hand.forward(x, &cx), &labels);
            let mut grads = loss.backward();
            let norm = clip_grad_norm(&by_hand, &mut grads, 0.5);
            optimizer.set_lr(schedule.lr(step));
            optimizer.step(&mut by_hand, &grads);
            let values = [loss.item().into(), norm.item().into(), schedule.lr(step)];
            logged.push(values.map(|value| (step as u64 + 1, value)));
        }

        let folder = tempfile::tempdir().unwrap();
        for steps in [steps - 1, steps] {
            let (mut model, mut own) = (small(), AdamW::new(1.0));
            let history = Trainer::new(&mut model, &mut own, cross_entropy)
                .steps(steps)
                .schedule(schedule)
                .clip_norm(0.5)
                .precision(precision)
                .log_every(1)
                .checkpoints(Checkpoints::new(folder.path()).every(7).resume(true))
                .quiet()
                .fit(&train)?;
            for (at, name) in ["loss", "grad_norm", "lr"].into_iter().enumerate() {
                assert_eq!(history.series(name), Vec::from_iter(logged[..steps].iter().map(|row| row[at])));
            }
            assert!(steps < logged.len() || state(&model, &own) == state(&by_hand, &optimizer));
        }
    }
    Ok(())
}

#[test]
fn clipping_spans_devices_and_keeps_a_tape() -> Result<()> {
    let model = (Linear::<2, 1>::new().to(device())?, Linear::<2, 1>::new());
    let (first, second, cx) = (&model.0.weight, &model.1.weight, Ctx::train(0));
    let factor = Tensor::scalar(3.0f32).requires_grad();
    let loss = first.get(&cx).sum_all().to(Device::CPU) * 4.0 + second.get(&cx).sum_all() * &factor;
    let mut tracked = omega::tape::Backprop::new().record().run(loss.as_dyn());
    let mut plain = loss.backward();
    for grads in [&mut tracked, &mut plain] {
        assert!((clip_grad_norm(&model, grads, 1.0).item() - 50f32.sqrt()).abs() < 1e-5);
        let [first, second] = [first, second].map(|weight| grads.get(weight).unwrap().to_vec()[0]);
        assert!((first - 0.32f32.sqrt()).abs() < 1e-6 && (second - 0.18f32.sqrt()).abs() < 1e-6);
    }
    let (tracked, plain) = (tracked.get(second).unwrap(), plain.get(second).unwrap());
    assert_eq!(tracked.to_vec(), plain.to_vec());
    assert!((tracked.sum_all().derivative(&factor).item() - 0.08f32.sqrt()).abs() < 1e-6);
    Ok(())
}

#[test]
fn a_failed_step_is_named_and_changes_nothing() -> Result<()> {
    let optimizers: [fn() -> Box<dyn Optimizer>; 3] = [
        || Box::new(AdamW::new(0.1)),
        || Box::new(RmsProp::new(0.1).momentum(0.5)),
        || {
            let is_matrix = |_: &str, dims: &[usize]| dims.len() == 2;
            let rest = Sgd::new(0.1).momentum(0.9).only(move |name, dims| !is_matrix(name, dims));
            Box::new(Muon::new(0.1).ns_steps(1).only(is_matrix).and(rest))
        },
    ];
    for (new_optimizer, row, (cell, label), says) in [
        (optimizers[0], 5, (f32::NAN, 0), &["step 2", "the loss is NaN", "row 5"][..]),
        (optimizers[0], 1, (f32::NAN, 0), &["step 1", "the loss is NaN", "row 1"]),
        (optimizers[1], 5, (1e25, 0), &["step 2", "`norm.running_var`"]),
        (optimizers[2], 6, (0.0, 7), &["step 2", "row 6", "7"]),
    ] {
        let fit = |steps, data: &Loader<Points>| {
            let (mut model, mut optimizer, folder) = (small(), new_optimizer(), tempfile::tempdir().unwrap());
            let outcome = Trainer::new(&mut model, &mut optimizer, cross_entropy)
                .steps(steps)
                .schedule(CosineLr::new(0.05, 0.0, 9))
                .checkpoints(Checkpoints::new(folder.path()))
                .quiet()
                .fit(data);
            (outcome, state(&model, &optimizer), folder.path().read_dir().unwrap().count())
        };
        // The batch after it is bad too.
        let bad = points_with(16, |x, labels| (x[4 * row], labels[row], labels[row + 4]) = (cell, label, 9));
        let (outcome, found, files) = fit(4, &bad);
        assert_says(outcome.unwrap_err(), says);
        assert_eq!((found, files), (fit(row / 4, &points(16)).1, 0));
    }
    Ok(())
}

#[test]
fn a_bad_gradient_is_named_and_no_callback_sees_its_step() {
    for has_callback in [false, true] {
        let (mut model, mut optimizer, seen) = (small(), Sgd::new(0.1), Cell::new(0));
        let trainer = Trainer::new(&mut model, &mut optimizer, |y, _| (y * 0.0).sqrt().mean_all()).quiet();
        let count = |_: &Small, _: &mut omega::train::Event<'_>| {
            seen.set(seen.get() + 1);
            Ok(())
        };
        let trainer = if has_callback { trainer.on_step(count) } else { trainer };
        let error = trainer.clip_norm(1.0).fit(&points(12)).unwrap_err();
        assert!(matches!(error, Error::NotFinite { step: 1, .. }));
        assert_says(error, &["the gradient of `hidden.weight` is not finite"]);
        assert_eq!((state(&model, &optimizer), seen.get()), (state(&small(), &Sgd::new(0.1)), 0));
    }
}

#[test]
fn a_panic_leaves_the_model_of_the_step_before() {
    let fit = |steps| {
        let (mut model, mut optimizer, calls) = (small(), AdamW::new(0.1), Cell::new(0));
        let loss = |logits: &Logits, labels: &Labels| {
            assert!(calls.replace(calls.get() + 1) < 2, "planted");
            cross_entropy(logits, labels)
        };
        let mut trainer = Trainer::new(&mut model, &mut optimizer, loss).steps(steps).quiet();
        assert_eq!(catch_unwind(AssertUnwindSafe(move || trainer.fit(&points(16)))).is_err(), steps > 2);
        state(&model, &optimizer)
    };
    assert_eq!(fit(4), fit(2));
}

#[test]
fn accumulation_follows_the_cpu_whatever_is_ignored() -> Result<()> {
    // The second batch counts for nothing, and its own mean is NaN.
    let data = points_with(24, |_, labels| labels[3..8].fill(IGNORE));
    let by_hand = |logits: &Logits, labels: &Labels| {
        let count = labels.ne(IGNORE).cast::<f32>().sum_all();
        CrossEntropy::new().ignore(IGNORE).of(logits, labels).sum() / count
    };
    let [on_cpu, on_device] = [Device::CPU, device()].map(|device| {
        let (mut model, mut optimizer) = (Small::seeded(1).to(device)?, Sgd::new(0.1));
        let history = Trainer::new(&mut model, &mut optimizer, by_hand).accumulate(3).quiet().fit(&data)?;
        let numbers = state(&model, &optimizer).into_values().flatten();
        Ok::<_, Error>(Vec::from_iter(numbers.chain(history.last("train_loss"))))
    });
    assert!(on_cpu?.iter().zip(on_device?).all(|(a, b)| (a - b).abs() < 1e-4));
    Ok(())
}

#[test]
fn code_that_may_read_the_host_runs_in_every_step() -> Result<()> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static CALLS: AtomicUsize = AtomicUsize::new(0);

    #[model]
    struct Counting;

    #[model]
    impl Counting {
        fn forward(&self, x: Logits, _: &Ctx) -> Logits {
            x * CALLS.fetch_add(1, Relaxed) as f32
        }
    }

    network! {
        struct Outer: [Batch, 4] -> [Batch, 3] { Linear<4, 3>, repeat 1 { residual { Counting } } }
    }

    fn counting(logits: &Logits, labels: &Labels) -> Tensor<()> {
        cross_entropy(logits, labels) * CALLS.fetch_add(1, Relaxed) as f32
    }

    let (data, sgd) = (points(4), || Sgd::new(0.001));
    let (mut plain, mut outer) = (Linear::<4, 3>::new().to(device())?, Outer::new().to(device())?);
    Trainer::new(&mut outer, sgd(), cross_entropy).steps(16).quiet().fit(&data)?;
    Trainer::new(&mut plain, sgd(), counting).steps(16).quiet().fit(&data)?;
    let term =
        |model: &Linear<4, 3>, cx: &Ctx| model.weight.get(cx).sum_all() * CALLS.fetch_add(1, Relaxed) as f32;
    Trainer::new(&mut plain, sgd(), cross_entropy).extra_loss(term).steps(16).quiet().fit(&data)?;
    assert_eq!(CALLS.load(Relaxed), 3 * 16);
    Ok(())
}

/// A metric that prepares nothing, and gives how many of its outputs were on the device.
#[derive(Default)]
struct OnDevice(f64);

impl Metric for OnDevice {
    fn name(&self) -> String {
        "on_device".into()
    }

    fn update(&mut self, output: &DynTensor, _: &DynTensor) {
        self.0 += f64::from(output.device() == device());
    }

    fn value(&self) -> f64 {
        self.0
    }

    fn reset(&mut self) {
        self.0 = 0.0;
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        vec![self.0]
    }

    fn merge(&mut self, tally: &[f64]) {
        self.0 += tally[0];
    }
}

pub fn with_metrics(model: &mut Small) -> Trainer<'_, Small, Points> {
    let trainer = Trainer::new(model, Sgd::new(0.1), padded).metric(Accuracy::new()).metric(TopK::new(2));
    trainer.metric(F1::new()).metric(ConfusionMatrix::new()).metric(Perplexity::new()).metric(Auc::new())
}

#[test]
fn evaluation_gives_the_cpus_scores_and_names_a_bad_row() -> Result<()> {
    let (data, mut model) = (points_with(11, |_, labels| labels[2] = IGNORE), small());
    let wanted = with_metrics(&mut Small::seeded(1)).evaluate(&data)?;
    let mut trainer = with_metrics(&mut model);
    let bad = points_with(16, |_, labels| (labels[6], labels[9]) = (3, 4));
    assert_says(trainer.evaluate(&bad).unwrap_err(), &["row 6"]);

    let found = [trainer.evaluate(&data)?, trainer.metric(OnDevice::default()).evaluate(&data)?];
    for (name, wanted) in wanted.iter() {
        assert!(found.iter().all(|found| (found[name] - wanted).abs() < 1e-5), "{name}");
    }
    assert_eq!(found[1]["on_device"], 3.0);
    Ok(())
}
