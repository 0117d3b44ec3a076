use crate::support::*;
use omega_kernels::ops::layer_norm::{LayerNorm, NormGrads, layer_norm, layer_norm_grad};
use omega_kernels::{Array, DType, Precision};

pub const EPSILON: f32 = 1e-5;

/// A norm over groups of elements, with weights and biases along one axis.
pub struct PlainNorm {
    standard: Plain,
    /// One per group, as are the means.
    inverse: Plain,
    pub mean: Plain,
    pub variance: Plain,
    weight: Plain,
    centred: bool,
}

/// Sums over the axes on which `dims` has size 1.
fn sum_to(x: &Plain, dims: &[usize]) -> Plain {
    let mut sums = Plain::full(dims, 0.0);
    for_each_index(&x.dims, |flat, at| *sums.at_mut(at) += x.values[flat]);
    sums
}

fn mean_to(x: &Plain, dims: &[usize]) -> Plain {
    let count = x.values.len() / dims.iter().product::<usize>();
    sum_to(x, dims).map(|sum| sum / count as f64)
}

impl PlainNorm {
    /// `groups` and `weight` broadcast to `x`.
    pub fn new(x: &Plain, groups: &[usize], weight: Plain, centred: bool) -> Self {
        let mean = if centred { mean_to(x, groups) } else { Plain::full(groups, 0.0) };
        let distance = Plain::from_fn(&x.dims, |at| x.at(at) - mean.at(at));
        let variance = mean_to(&distance.map(|distance| distance * distance), groups);
        let inverse = variance.map(|variance| (variance + f64::from(EPSILON)).sqrt().recip());
        let standard = Plain::from_fn(&x.dims, |at| distance.at(at) * inverse.at(at));
        Self { standard, inverse, mean, variance, weight, centred }
    }

    pub fn output(&self, bias: &Plain) -> Plain {
        Plain::from_fn(&self.standard.dims, |at| self.standard.at(at) * self.weight.at(at) + bias.at(at))
    }

    #[track_caller]
    pub fn assert_grads(&self, grads: &NormGrads, dy: &Plain, case: impl std::fmt::Debug) {
        let Self { standard, inverse, weight, .. } = self;
        let scaled = Plain::from_fn(&dy.dims, |at| dy.at(at) * weight.at(at));
        let (mean, slope) =
            (mean_to(&scaled, &inverse.dims), mean_to(&scaled.zip(standard, |a, b| a * b), &inverse.dims));
        let dx = Plain::from_fn(&dy.dims, |at| {
            (scaled.at(at) - f64::from(self.centred) * mean.at(at) - standard.at(at) * slope.at(at))
                * inverse.at(at)
        });
        let steepest = inverse.values.iter().copied().fold(0.0, f64::max);
        assert_within(&grads.input, &dx, 3e-6 * steepest, 1e-5, ("input", &case));

        let terms = (dy.values.len() / weight.values.len()) as f64;
        for (name, grad, each) in
            [("weight", &grads.weight, &dy.zip(standard, |a, b| a * b)), ("bias", &grads.bias, dy)]
        {
            let expected = Plain::new(&[weight.values.len()], sum_to(each, &weight.dims).values);
            grad.iter().for_each(|grad| {
                assert_within(grad, &expected, 2e-6 * terms.sqrt() + 2e-7 * terms, 1e-5, (name, &case))
            });
        }
    }
}

/// Data that may be constant, or lie much further from zero than it spreads.
pub fn awkward_data(rng: &mut Rng, dims: &[usize]) -> Plain {
    let (offset, spread) =
        rng.pick(&[(0.0, 1.0), (0.0, 1.0), (3.0, 5.0), (100.0, 0.01), (-1e6, 1.0), (1234.567, 0.0)]);
    Plain::from_fn(dims, |_| stored_as(DType::F32, offset + spread * rng.real()))
}

/// A parameter's values, which are all `neutral` if it is absent.
pub fn optional_parameter(rng: &mut Rng, len: usize, neutral: f64) -> (Plain, Option<Array>) {
    if rng.one_in(4) {
        return (Plain::full(&[len], neutral), None);
    }
    let (plain, array) = rng.array(&[len]);
    (plain, Some(array))
}

#[test]
fn norms_and_their_gradients_match_the_formulas() {
    for mut rng in cases(120) {
        let (dims, centred) = (rng.shape(2), !rng.one_in(3));
        let (plain, (plain_dy, dy)) = (awkward_data(&mut rng, &dims), rng.array(&dims));
        let (weight, bias) =
            (optional_parameter(&mut rng, dims[1], 1.0), optional_parameter(&mut rng, dims[1], 0.0));
        let norm = LayerNorm {
            weight: weight.1.as_ref(),
            bias: bias.1.as_ref(),
            epsilon: EPSILON,
            centred,
            precision: Precision::F32,
        };
        let (x, expected) =
            (rng.view_of(&plain, DType::F32), PlainNorm::new(&plain, &[dims[0], 1], weight.0, centred));

        let (y, stats) = layer_norm(&x, norm).unwrap();
        assert_close(&y, &expected.output(&bias.0), 3e-6, (&dims, norm));
        let grads = layer_norm_grad(&dy, &x, &stats, norm, None).unwrap();
        assert_eq!(
            (grads.weight.is_some(), grads.bias.is_some()),
            (norm.weight.is_some(), norm.bias.is_some())
        );
        expected.assert_grads(&grads, &plain_dy, (&dims, norm));
    }
}

#[test]
fn a_tiny_spread_far_from_zero_survives() {
    let x = Plain::from_fn(&[16], |at| 100.0 + 0.001 * at[0] as f64).to_array(DType::F32);
    let (y, _) = layer_norm(
        &x,
        LayerNorm { weight: None, bias: None, epsilon: EPSILON, centred: true, precision: Precision::F32 },
    )
    .unwrap();
    assert_within(&y.narrow(0, 0, 1).unwrap(), &Plain::full(&[1], -1.341), 1e-3, 0.0, "the first output");
}
