//! Expected values are scikit-learn's, from `tests/tools/reports.py`, or worked out by hand.

use std::collections::BTreeMap;

use omega::DType;
use omega::io::load_tensors;
use omega::loss::IGNORE;
use omega::metrics::*;
use omega::prelude::*;

fn stored() -> BTreeMap<String, DynTensor> {
    load_tensors(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports/stored/metrics.safetensors")).unwrap()
}

fn every_metric() -> Vec<Box<dyn Metric>> {
    let mut all: Vec<Box<dyn Metric>> = vec![
        Box::new(Accuracy::new()),
        Box::new(TopK::new(3)),
        Box::new(Auc::new()),
        Box::new(ConfusionMatrix::new()),
        Box::new(Perplexity::new()),
        Box::new(Mae::new()),
        Box::new(Rmse::new()),
        Box::new(R2::new()),
    ];
    for average in [Average::Binary, Average::Macro, Average::Micro, Average::Weighted] {
        all.push(Box::new(Precision::new().average(average)));
        all.push(Box::new(Recall::new().average(average)));
        all.push(Box::new(F1::new().average(average)));
    }
    all
}

fn logits<const CLASSES: usize>(rows: &[[f32; CLASSES]]) -> Tensor<shape![Batch, CLASSES]> {
    Tensor::from_vec(rows.concat(), &[rows.len()]).unwrap()
}

fn list<E: omega::Element>(values: &[E]) -> Tensor<shape![Batch], E> {
    Tensor::from_vec(values.to_vec(), &[values.len()]).unwrap()
}

#[test]
fn metrics_agree_with_scikit_learn_over_unequal_batches_and_shards() {
    let (stored, mut compared) = (stored(), 0);
    for case in ["five", "gaps", "two", "tied", "columns", "far"] {
        let [output, target] = ["output", "target"].map(|part| &stored[&format!("{case}.{part}")]);
        let feed = |metric: &mut dyn Metric, batches: &[(usize, usize)]| {
            for &(start, len) in batches {
                metric.update(&output.narrow(0, start, len), &target.narrow(0, start, len));
            }
        };
        for (mut metric, mut shard) in every_metric().into_iter().zip(every_metric()) {
            let name = format!("{case}.{}", metric.name());
            let Some(expected) = stored.get(&name).map(DynTensor::item::<f64>) else { continue };
            let check =
                |value: f64| assert!((value - expected).abs() < 1e-6, "{name}: {value}, not {expected}");
            feed(&mut *metric, &[(0, 1), (1, 0), (1, 64), (65, 25)]);
            check(metric.value());

            metric.reset();
            assert!(metric.value().is_nan(), "{name}");
            let empty = metric.tally();
            for rows in [(0, 7), (7, 83)] {
                shard.reset();
                feed(&mut *shard, &[rows]);
                metric.merge(&shard.tally());
                metric.merge(&empty);
            }
            check(metric.value());
            compared += 1;
        }
    }
    // Each case also stores its two inputs, and the four of classes a confusion matrix.
    assert_eq!(compared, stored.len() - 6 * 2 - 4);
}

#[test]
fn confusion_matrices_agree_with_scikit_learn() {
    let stored = stored();
    for case in ["five", "gaps", "two", "tied"] {
        let [output, target, counts] =
            ["output", "target", "confusion"].map(|part| &stored[&format!("{case}.{part}")]);
        let mut matrix = ConfusionMatrix::new();
        matrix.update(output, target);
        let own: Vec<_> = matrix.rows().concat().into_iter().map(u64::cast_signed).collect();
        assert_eq!(own, counts.cast(DType::I64).to_vec::<i64>(), "{case}");
    }
}

#[test]
fn a_confusion_matrix_prints_each_class_s_scores() {
    let mut matrix = ConfusionMatrix::new().class_names(["cat"]);
    matrix.add(&list(&[-1.0, 1.0, 1.0, 2.0]), &list(&[false, false, true, true]));
    let lines = [
        "true \\ predicted  cat  1  recall  precision     f1",
        "────────────────  ───  ─  ──────  ─────────  ─────",
        "cat                 1  1   0.500      1.000  0.667",
        "1                   0  2   1.000      0.667  0.800",
    ];
    assert_eq!(matrix.to_string(), lines.join("\n"));
}

#[test]
fn sequences_skip_their_padding() {
    let rows = [[0.0, 3f32.ln()], [0.0, 3f32.ln()], [f32::NAN; 2], [9.0, 0.0]];
    let scores = Tensor::<shape![Batch, Seq, 2]>::from_vec(rows.concat(), &[2, 2]).unwrap().requires_grad();
    let tokens = Tensor::<shape![Batch, Seq], u32>::from_vec(vec![1, 0, IGNORE, 7], &[2, 2]).unwrap();
    assert_eq!(Accuracy::new().ignore(7).of(&scores, &tokens), 0.5);
    assert_eq!(TopK::new(5).ignore(7).of(&scores, &tokens), 1.0);
    assert_eq!(Auc::new().ignore(7).of(&scores, &tokens), 0.5);
    let perplexity = Perplexity::new().ignore(7).of(&scores, &tokens);
    assert!((perplexity - (0.75f64 * 0.25).sqrt().recip()).abs() < 1e-6, "{perplexity}");
}

#[test]
fn the_default_average_suits_the_number_of_classes() {
    assert_eq!(Recall::new().of(&logits(&[[1.0, 0.0], [1.0, 0.0]]), &list(&[0u32, 1])), 0.0);
    assert_eq!(Recall::new().of(&logits(&[[1.0, 0.0, 0.0], [1.0, 0.0, 0.0]]), &list(&[0u32, 1])), 0.5);
}

#[test]
fn one_column_of_logits_is_a_yes_or_no() {
    assert_eq!(Accuracy::new().of(&logits(&[[2.0], [-1.0], [0.0], [3.0]]), &list(&[1u32, 0, 0, 0])), 0.75);
}

#[test]
fn equal_logits_go_to_the_earlier_class() {
    let (flat, labels) = (logits(&[[0.0; 4]; 4]), list(&[0u32, 1, 2, 3]));
    assert_eq!([1, 2, 3].map(|k| TopK::new(k).of(&flat, &labels)), [0.25, 0.5, 0.75]);
    assert_eq!(Auc::new().of(&flat, &labels), 0.5);
}

#[test]
fn auc_ranks_a_model_that_is_very_sure() {
    assert_eq!(Auc::new().of(&list(&[800.0, 900.0, -900.0, -800.0]), &list(&[0.0, 1.0, 0.0, 1.0])), 0.75);
    let sure = logits(&[[900.0, 0.0, 0.0], [800.0, 0.0, 0.0], [0.0, 0.0, 900.0]]);
    assert_eq!(Auc::new().of(&sure, &list(&[0u32, 1, 2])), 1.0);
}

#[test]
fn what_is_not_defined_is_nan() {
    assert!(Auc::new().of(&list(&[1.0, 2.0]), &list(&[true, true])).is_nan());
    assert!(Auc::new().of(&list(&[1.0, f32::NAN]), &list(&[true, false])).is_nan());
    assert!(R2::new().of(&list(&[1.0]), &list(&[2.0])).is_nan());
    assert!(R2::new().of(&list(&[f32::NAN, 1.0]), &list(&[2.0, 2.0])).is_nan());
}

#[test]
fn one_nan_in_any_shard_makes_every_metric_nan() {
    for at in 0..4 {
        for (mut metric, mut shard) in every_metric().into_iter().zip(every_metric()) {
            let mut values = [1.0, -2.0, 0.5, 3.0];
            let labels = list(&[1.0f32, 0.0, 0.0, 1.0]).into_dyn();
            metric.update(list(&values).as_dyn(), &labels);
            assert!(metric.value().is_finite(), "{}", metric.name());
            values[at] = f32::NAN;
            shard.update(list(&values).as_dyn(), &labels);
            metric.merge(&shard.tally());
            assert!(metric.value().is_nan(), "{} with NaN at {at}", metric.name());
            metric.reset();
            metric.update(&labels, &labels);
            assert!(metric.value().is_finite(), "{}", metric.name());
        }
    }
    let (scores, labels) = (logits(&[[2.0, 0.0, f32::NAN], [0.0, 1.0, 0.0]]), list(&[0u32, 1]));
    assert!(MeanIou::new().of(&scores, &labels).is_nan() && TopK::new(3).of(&scores, &labels).is_nan());
    assert_eq!(Accuracy::new().of(&logits(&[[2.0, f32::NEG_INFINITY], [0.0, 1.0]]), &labels), 1.0);
}

#[test]
#[should_panic(expected = "accuracy: the label 2 is not one of the 2 classes")]
fn a_label_out_of_range_is_refused() {
    Accuracy::new().of(&logits(&[[0.0, 1.0]]), &list(&[2u32]));
}

#[test]
#[should_panic(expected = "mae: the outputs are [2], but the targets are [1]")]
fn batches_of_two_sizes_are_refused() {
    Mae::new().of(&list(&[0.0, 1.0]), &list(&[2.0]));
}

#[test]
#[should_panic(expected = "f1: `Average::Binary` needs 2 classes, but there are 3")]
fn a_binary_average_of_three_classes_is_refused() {
    F1::new().average(Average::Binary).of(&logits(&[[0.0; 3]]), &list(&[0u32]));
}
