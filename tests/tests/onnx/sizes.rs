//! A file is right at every size that it accepts, whatever the model computes from its sizes.

use omega::Random;
use omega::onnx::{Export, Onnx};
use omega::ops::{PoolOptions, PoolPadding};
use omega::prelude::*;

use crate::{case_at, runtime, write_case};

type Rows = Tensor<shape![Batch, Seq]>;

fn rows([batch, len]: [usize; 2]) -> Rows {
    Tensor::normal(&[batch, len], 1)
}

fn export<'a>(example: [usize; 2], function: &'a dyn Fn(&DynTensor) -> DynTensor) -> Export<'a> {
    Export::custom(&Relu, rows(example), move |_, x, _| function(x.as_dyn()))
}

/// Whether the file accepts each of `sizes`. Where it does, it must give what `function` does.
fn accepts(
    name: &str,
    onnx: &Onnx,
    function: &dyn Fn(&DynTensor) -> DynTensor,
    sizes: &[[usize; 2]],
) -> Vec<bool> {
    let bytes = onnx.to_bytes().unwrap();
    let run = |&sizes: &[usize; 2]| {
        let x = rows(sizes).into_dyn();
        let wanted = match runtime::run(&bytes, &x) {
            Ok(found) => {
                let wanted = function(&x);
                assert!(
                    found.dims() == wanted.dims() && found.to_vec::<f32>() == wanted.to_vec::<f32>(),
                    "{name} is wrong at {sizes:?}: {onnx}"
                );
                vec![wanted]
            }
            Err(node) => {
                assert!(
                    node.starts_with("this model was exported only for"),
                    "{name} fails at {sizes:?} in {node}"
                );
                Vec::new()
            }
        };
        [vec![x], wanted]
    };
    let runs: Vec<_> = sizes.iter().map(run).collect();
    write_case(&format!("sizes_{name}"), onnx, &mut runs.iter().cloned());
    runs.iter().map(|[_, outputs]| !outputs.is_empty()).collect()
}

#[test]
fn a_model_that_caps_or_rounds_a_length_is_refused_where_it_was_not_checked() {
    let rules: [fn(usize) -> usize; 3] =
        [|len| len.min(512), |len| len.next_multiple_of(256), |len| len.div_ceil(256)];
    let sizes = [[2, 100], [7, 256], [1, 1], [2, 600]];
    for (number, rule) in rules.into_iter().enumerate() {
        let function = move |x: &DynTensor| x * rule(x.size(1)) as f32;
        let listed = export([2, 100], &function).sizes(Seq, 1..=256).trace().unwrap();
        assert!(listed.to_string().ends_with("[Batch, Seq] of f32, only for Seq in 1..=256"), "{listed}");
        assert_eq!(
            accepts(&format!("listed{number}"), &listed, &function, &sizes),
            [true, true, true, false]
        );
        match export([2, 100], &function).trace() {
            Ok(onnx) => assert_eq!(
                accepts(&format!("rule{number}"), &onnx, &function, &sizes),
                [true, true, true, false]
            ),
            Err(error) => {
                assert!(number > 0 && error.to_string().contains("by no sum, product or quotient"), "{error}")
            }
        }
        assert!(export([2, 100], &function).sizes(Seq, 1..=600).trace().is_err());
    }
}

#[test]
fn only_the_axes_that_a_model_reads_are_limited() {
    let limits = |export: Export<'_>| {
        export.trace().unwrap().to_string().split_once("only for ").map(|(_, limits)| limits.to_owned())
    };
    let of = |function: &dyn Fn(&DynTensor) -> DynTensor| limits(export([2, 100], function));
    assert_eq!(of(&|x| x.softmax(1) + x.mean_keep(1)), None);
    assert_eq!(of(&|x| x * x.size(0) as f32).unwrap(), "Batch in 1..=512");
    assert_eq!(of(&|x| x * x.len() as f32).unwrap(), "Batch in 1..=22 and Seq in 1..=22, 100");
    assert_eq!(limits(export([2, 100], &|x| x * x.len() as f32).unchecked(Batch)).unwrap(), "Seq in 1..=512");
    // Sizes at which the model panics are left out.
    let pairs = |x: &DynTensor| x.reshape(&[x.raw_size(0), x.size(1) / 2, 2]);
    assert_eq!(of(&pairs).unwrap(), "Seq in 2, 4, 6, 8, ..., 512");
    // Only one length shows that the batch's size is read.
    let rare = |x: &DynTensor| if x.size(1) == 77 && x.size(0) > 900 { -x } else { x.clone() };
    assert!(of(&rare).unwrap().starts_with("Batch in"));
    // A value that follows from no input may still tell a size.
    let counted = |x: &DynTensor| x * x.ones_like().sum_all().item::<f32>().min(1e6);
    assert!(of(&counted).is_some());
}

#[test]
fn a_long_stride_does_not_pass_for_a_fixed_size() {
    let input = |[batch, len, _]: [usize; 3]| Tensor::<shape![Batch, 1, Seq]>::normal(&[batch, len], 1);
    let onnx =
        case_at(&[[2, 1000, 0], [3, 1100, 0], [1, 20_500, 0]], "long_stride", &Relu, input, |_, x, _| {
            x.as_dyn().avg_pool(PoolOptions::new([1000]).stride([5000]), PoolPadding::Counted)
        });
    assert!(onnx.to_string().ends_with("output: [Batch, 1, output_axis_2] of f32"), "{onnx}");
}

/// A number that a model might compute from its batch's size and its length.
fn random_rule(random: &mut Random) -> impl Fn(&DynTensor) -> usize + use<> {
    let (source, rule) = (random.below(5), random.below(9));
    let scale = [4, 40, 400, 4000][random.below(4)];
    let bound = 2 + random.below(scale);
    move |x| {
        let size = match source {
            0 => x.size(0),
            1 => x.len(),
            2 => x.dims()[1],
            _ => x.size(1),
        };
        let rules = [
            size.min(bound),
            size.max(bound),
            size.next_multiple_of(bound),
            size.div_ceil(bound),
            size % bound,
            size.saturating_sub(bound),
            usize::from(size > bound),
            usize::from(size == bound),
            3 * size + bound,
        ];
        rules[rule]
    }
}

#[test]
fn an_export_is_right_or_refuses_far_from_the_example() {
    // Refusals at export, refusals by the file, and right answers away from the example.
    let mut counts = [0; 3];
    for seed in 0..40 {
        let mut random = Random::new(seed);
        let (rule, use_of_it) = (random_rule(&mut random), random.below(3));
        let function = |x: &DynTensor| match use_of_it {
            0 => x * rule(x) as f32,
            1 => x.narrow(1, 0, rule(x).clamp(1, x.size(1))),
            _ if rule(x) % 2 == 0 => -x,
            _ => x.clone(),
        };
        let example = [1 + random.below(4), 1 + random.below(120)];
        let Ok(onnx) = export(example, &function).trace() else {
            counts[0] += 1;
            continue;
        };
        let mut sizes = vec![example, [5000, 3], [1, 5000]];
        sizes.extend(
            (0..12).map(|at| [1 + random.below([8, 60][at % 2]), 1 + random.below([20, 500, 4500][at % 3])]),
        );
        let accepted = accepts(&format!("random{seed}"), &onnx, &function, &sizes);
        assert!(accepted[0], "seed {seed}: {onnx}");
        accepted[1..].iter().for_each(|&is_accepted| counts[1 + usize::from(is_accepted)] += 1);
    }
    assert!(counts.iter().all(|&count| count >= 10), "{counts:?}");
}
