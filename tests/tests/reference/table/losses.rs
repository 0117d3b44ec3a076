//! The losses, in each float type.

use omega::loss::*;
use omega::{Batch, DType, Dyn, DynTensor, Float, One, Seq, Tensor, bf16, shape};

use super::{Row, op};
use crate::support::{assert_refused, device, values};

type Logits = shape![Batch, Seq, Dyn];
type Labels = shape![Batch, Seq];
type Rows = shape![Batch, Dyn];

const IGNORED: u32 = 9;

fn weights<E: Float>(like: &Tensor<impl omega::Shape, E>) -> Tensor<(Dyn,), E> {
    let weights = DynTensor::from_slice(&[0.5f32, 2.0, 1.25, 0.0, 3.0], &[5], like.device()).unwrap();
    weights.cast(E::DTYPE).into_typed().unwrap()
}

/// A row's call, whose inputs get these shapes. They hold floats of the first one's type unless they say.
macro_rules! typed {
    (|$($name:ident: $shape:ty $(as $element:ty)?),*| $loss:expr) => {
        |inputs| {
            fn call<E: Float>(inputs: &[DynTensor]) -> DynTensor {
                let mut inputs = inputs.iter().cloned();
                $(let $name: &Tensor<$shape, typed!(@or E $(, $element)?)> = &inputs.next().unwrap().into_typed().unwrap();)*
                $loss.into_dyn()
            }
            match inputs[0].dtype() {
                DType::F64 => call::<f64>(inputs),
                DType::Bf16 => call::<bf16>(inputs),
                _ => call::<f32>(inputs),
            }
        }
    };
    (@or $float:ty) => { $float };
    (@or $float:ty, $element:ty) => { $element };
}

fn ignoring() -> CrossEntropy {
    CrossEntropy::new().ignore(IGNORED)
}

fn classes() -> Vec<Row> {
    macro_rules! labelled {
        (|$x:ident, $y:ident| $loss:expr) => { typed!(|$x: Logits, $y: Labels as u32| $loss) };
    }
    vec![
        op("loss cross_entropy", labelled!(|x, y| cross_entropy(x, y)))
            .refuses(
                "cross_entropy: .. [2, 3, 5] .. [1, 3]",
                labelled!(|x, y| cross_entropy(x, &y.narrow(Batch, 0, 1))),
            )
            .refuses("label 7 is out of range for 5", labelled!(|x, y| cross_entropy(x, &y.full_like(7))))
            .refuses("the smoothing 1.5", labelled!(|x, y| ignoring().smoothing(1.5).of(x, y).mean()))
            .refuses(
                "cross_entropy: there are 5 class weights .. [2, 3, 4]",
                labelled!(|x, y| ignoring().class_weights(&weights(x)).of(&x.narrow(Dyn, 0, 4), y).mean()),
            ),
        op("loss cross_entropy ignoring", labelled!(|x, y| ignoring().of(x, y).mean())),
        op(
            "loss cross_entropy weighted",
            labelled!(|x, y| ignoring().class_weights(&weights(x)).of(x, y).mean()),
        ),
        op("loss cross_entropy smoothed", labelled!(|x, y| ignoring().smoothing(0.2).of(x, y).mean())),
        op(
            "loss cross_entropy smoothed and weighted",
            labelled!(|x, y| ignoring().smoothing(0.2).class_weights(&weights(x)).of(x, y).mean()),
        ),
        op(
            "loss cross_entropy per item",
            labelled!(|x, y| ignoring().smoothing(0.2).class_weights(&weights(x)).of(x, y).per_item()),
        ),
        op(
            "loss cross_entropy sum",
            labelled!(|x, y| ignoring().smoothing(0.2).class_weights(&weights(x)).of(x, y).sum()),
        ),
        op(
            "loss cross_entropy masked",
            typed!(|x: Logits, y: Labels as u32, keep: Labels as bool| {
                CrossEntropy::new().class_weights(&weights(x)).of(x, y).mask(keep).mean()
            }),
        ),
        op(
            "loss cross_entropy soft",
            typed!(|x: Logits, y: Logits| CrossEntropy::new().of_soft(x, y).mean()),
        )
        .refuses(
            "soft labels have no label to ignore",
            typed!(|x: Logits, y: Logits| ignoring().of_soft(x, y).mean()),
        ),
        op(
            "loss cross_entropy soft with options",
            typed!(|x: Logits, y: Logits| CrossEntropy::new()
                .smoothing(0.2)
                .class_weights(&weights(x))
                .of_soft(x, y)
                .mean()),
        ),
        op("loss nll", labelled!(|x, y| nll(x, y))),
        op(
            "loss nll with options",
            labelled!(|x, y| Nll::new().ignore(IGNORED).class_weights(&weights(x)).of(x, y).mean()),
        ),
        op(
            "loss hinge of classes",
            typed!(|x: Rows, y: (Batch,) as u32| Hinge::new().margin(0.5).of_classes(x, y).per_item()),
        ),
    ]
}

pub fn rows() -> Vec<Row> {
    macro_rules! paired {
        (|$x:ident, $y:ident| $loss:expr) => {
            typed!(|$x: Rows, $y: Rows| $loss)
        };
    }
    let others = [
        op("loss mse", paired!(|x, y| mse(x, y)))
            .refuses("mse: `Batch` is 3 .. 1", paired!(|x, y| mse(x, &y.narrow(Batch, 0, 1)))),
        op("loss l1", paired!(|x, y| l1(x, y))),
        op("loss l1 summed", paired!(|x, y| L1.of(x, y).sum())),
        op("loss huber", paired!(|x, y| huber(x, y))),
        op("loss huber per item", paired!(|x, y| Huber::new().delta(0.5).of(x, y).per_item())),
        op("loss hinge", paired!(|x, y| hinge(x, y))),
        op("loss hinge per item", paired!(|x, y| Hinge::new().margin(0.5).of(x, y).per_item())),
        op(
            "loss mse masked and weighted",
            typed!(|x: Rows, y: Rows, factors: (Dyn,), keep: (Batch, One) as bool| Mse.of(x, y).weight(factors).mask(keep).mean()),
        ),
        op("loss bce", paired!(|x, y| bce_with_logits(x, y))),
        op("loss bce per item", paired!(|x, y| BceWithLogits::new().of(x, y).per_item())),
        op(
            "loss bce weighted",
            paired!(|x, y| BceWithLogits::new().pos_weight(&weights(x)).of(x, y).per_item()),
        ),
        op("loss kl_div", paired!(|x, y| kl_div(x, y))),
        op("loss kl_div of logs", paired!(|x, y| KlDiv::new().log_target(true).of(x, y).per_item())),
        op("loss cosine", paired!(|x, y| cosine(x, y))),
        op(
            "loss cosine of pairs",
            typed!(|x: Rows, y: Rows, alike: (Batch,) as bool| Cosine::new().margin(-0.2).of_pairs(x, y, alike).per_item()),
        ),
    ];
    classes().into_iter().chain(others).collect()
}

#[test]
fn ignored_targets_do_not_count_and_all_ignored_gives_zeros() {
    let logits = Tensor::from([[0.0f32, 0.0], [0.0, 0.0]]).to(device()).requires_grad();
    let weights = Tensor::from([2.0f32, 3.0]).to(device());
    for (labels, expected) in [([0, IGNORED], std::f32::consts::LN_2), ([IGNORED; 2], 0.0)] {
        let labels = Tensor::from(labels).to(device());
        let losses = [
            ignoring().of(&logits, &labels),
            ignoring().smoothing(0.1).of(&logits, &labels),
            ignoring().class_weights(&weights).of(&logits, &labels),
            Nll::new().ignore(IGNORED).of(&logits.log_softmax(omega::Last), &labels),
            CrossEntropy::new().of(&logits, &labels.minimum(1)).mask(&labels.ne(IGNORED)),
        ];
        for loss in losses.map(|losses| losses.mean()) {
            assert!((loss.item() - expected).abs() < 1e-6, "{loss:?}");
            let grad = loss.backward().get(&logits).unwrap().to_vec();
            assert_eq!(grad[if expected == 0.0 { 0 } else { 2 }..].iter().find(|&&grad| grad != 0.0), None);
        }
    }
}

#[test]
fn a_class_that_both_sides_rule_out_adds_nothing() {
    let logs = Tensor::from([[0.0f32, f32::NEG_INFINITY]]).to(device()).requires_grad();
    let target = Tensor::from([[1.0f32, 0.0]]).to(device());
    let of_logs = KlDiv::new().log_target(true).of(&logs, &target.log());
    for loss in [kl_div(&logs, &target), of_logs.mean(), CrossEntropy::new().of_soft(&logs, &target).mean()] {
        assert_eq!(loss.item(), 0.0);
        assert!(values(loss.backward().get(&logs).unwrap().as_dyn()).iter().all(|grad| grad.is_finite()));
    }
}

#[test]
fn a_mask_for_another_batch_is_refused() {
    let losses = Losses::from(Tensor::<(Batch,)>::ones(&[3]));
    assert_refused("mask: `Batch` is 3 .. 1", || losses.mask(&Tensor::<(Batch,)>::ones(&[1]).gt(0.0)));
}
