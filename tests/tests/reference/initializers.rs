//! The statistics of each initialiser, against its formula.

use omega::module::Fan;
use omega::prelude::*;

use crate::support::{assert_close, values, with};

/// 16,128 values, with a fan-in of 252 and a fan-out of 576.
fn drawn(initializer: Initializer) -> Vec<f64> {
    values(with::<Param<shape![64, 28, 3, 3]>>(|options| options.init(initializer)).value().as_dyn())
}

/// The largest value, in standard deviations, tells the three kinds of distribution apart.
#[track_caller]
fn assert_spread(values: &[f64], deviation: f64, largest: std::ops::Range<f64>) {
    let mean = |of: fn(&f64) -> f64| values.iter().map(of).sum::<f64>() / values.len() as f64;
    let (centre, spread) = (mean(|x| *x) / deviation, mean(|x| x * x).sqrt() / deviation);
    let reach = values.iter().fold(0f64, |reach, x| reach.max(x.abs())) / deviation;
    assert!(
        centre.abs() < 0.03 && (spread - 1.0).abs() < 0.02 && largest.contains(&reach),
        "{centre} {spread} {reach}"
    );
}

const UNIFORM: std::ops::Range<f64> = 1.72..1.7321;
const NORMAL: std::ops::Range<f64> = 3.0..6.0;

#[test]
fn each_has_the_spread_of_its_formula() {
    let (xavier, kaiming) = (3.0 * (2.0f64 / (252.0 + 576.0)).sqrt(), |fan: f64| (2.0 / fan).sqrt());
    assert_spread(&drawn(Initializer::XavierUniform(3.0)), xavier, UNIFORM);
    assert_spread(&drawn(Initializer::XavierNormal(3.0)), xavier, NORMAL);
    for (fan, count) in [(Fan::In, 252.0), (Fan::Out, 576.0)] {
        assert_spread(&drawn(Initializer::KaimingUniform(fan)), kaiming(count), UNIFORM);
        assert_spread(&drawn(Initializer::KaimingNormal(fan)), kaiming(count), NORMAL);
    }
    // Cutting a normal distribution at two standard deviations leaves this share of its own.
    let kept = 0.879_626;
    assert_spread(&drawn(Initializer::TruncatedNormal(0.02)), 0.02 * kept, 1.99 / kept..2.000_001 / kept);
}

#[test]
fn layers_start_as_pytorchs_do() {
    let of_bound = |fan: f64| (3.0 * fan).sqrt().recip();
    let lstm = Lstm::<40, 64>::new();
    assert_spread(&values(lstm.first[0].weight_ih.value().as_dyn()), of_bound(64.0), UNIFORM);
    let spread = ConvTranspose2d::<64, 28, 3>::new();
    assert_spread(&values(spread.weight.value().as_dyn()), of_bound(252.0), UNIFORM);
    let attention = MultiheadAttention::<64, 4>::new();
    assert_spread(&values(attention.in_proj_weight.value().as_dyn()), (2.0f64 / 256.0).sqrt(), UNIFORM);
    assert_eq!(attention.out_proj.bias.unwrap().value().to_vec(), [0.0; 64]);
}

#[test]
fn the_shorter_side_of_an_orthogonal_weight_is_orthonormal() {
    fn gram<S: Shape>() -> DynTensor {
        let weight = with::<Param<S>>(|options| options.init(Initializer::Orthogonal(2.0)))
            .value()
            .into_dyn()
            .flatten();
        let rows = if weight.size(0) > weight.size(1) { weight.transpose() } else { weight };
        rows.matmul(&rows.transpose())
    }
    for gram in [
        gram::<shape![37, 37]>(),
        gram::<shape![5, 2, 3, 3]>(),
        gram::<shape![28, 7]>(),
        gram::<shape![1, 4]>(),
    ] {
        let expected = DynTensor::eye(gram.size(0), gram.size(0), gram.dtype(), gram.device()) * 4.0;
        assert_close("the products of the rows", &gram, &expected, 1e-6);
    }
}
