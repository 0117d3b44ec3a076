//! Gradients against finite differences.

use omega_kernels::DType;

use super::Backprop;
use crate::error::{Error, Result};
use crate::tensor::DynTensor;

/// Compares a function's gradients with central differences.
///
/// ```
/// use omega::{DynTensor, tape::GradientCheck};
///
/// let x = DynTensor::from_vec(vec![0.3f64, -1.2, 2.0], &[3])?;
/// GradientCheck::new().run(&[x], |inputs| inputs[0].sin() * &inputs[0])?;
/// # Ok::<(), omega::Error>(())
/// ```
///
/// It runs the function twice for each element of each float input, so keep them small, and keep them
/// further than the step from kinks such as ReLU's.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct GradientCheck {
    step: Option<f64>,
    tolerance: Option<f64>,
}

impl GradientCheck {
    /// A check with a step and a tolerance of 1e-6 where everything is `f64`, and of 1e-2 otherwise.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far each element moves in either direction.
    pub fn step(self, step: f64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// The error that passes, relative to the norm of an input's gradient.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Checks the gradient of each float input. The error names the input, its worst element and both values.
    pub fn run(self, inputs: &[DynTensor], function: impl Fn(&[DynTensor]) -> DynTensor) -> Result<()> {
        // Tracked in every run, so that the function may take derivatives itself.
        let track = |input: &DynTensor| {
            if input.dtype().is_float() { input.detach().requires_grad() } else { input.clone() }
        };
        let inputs: Vec<_> = inputs.iter().map(track).collect();
        let output = function(&inputs);
        // Unequal weights, since a plain sum hides mistakes: that of a softmax has no gradient at all.
        let weights = (DynTensor::uniform(output.dims(), 0, output.device()) + 0.5).cast(output.dtype());
        let grads = Backprop::new().run_from(&[(&output, &weights)]);
        let weights = values(&weights);

        for (i, input) in inputs.iter().enumerate().filter(|(_, input)| input.dtype().is_float()) {
            let exact = [input.dtype(), output.dtype()] == [DType::F64; 2];
            let (default, rounding) = if exact { (1e-6, f64::EPSILON) } else { (1e-2, f32::EPSILON.into()) };
            let step = self.step.unwrap_or(default);
            let centre = values(input);
            let moved = |element: usize, by: f64| -> Result<(f64, Vec<f64>)> {
                let mut point = centre.clone();
                point[element] += by;
                let mut inputs = inputs.clone();
                inputs[i] =
                    track(&DynTensor::from_slice(&point, input.dims(), input.device())?.cast(input.dtype()));
                Ok((values(&inputs[i])[element], values(&function(&inputs))))
            };
            let derivative = |element| {
                let ((right, above), (left, below)) = (moved(element, step)?, moved(element, -step)?);
                let rise = above
                    .iter()
                    .zip(below)
                    .zip(&weights)
                    .map(|((above, below), weight)| (above - below) * weight);
                Ok(rise.sum::<f64>() / (right - left))
            };
            let measured = (0..centre.len()).map(derivative).collect::<Result<Vec<_>>>()?;
            let claimed = grads.get(input).map_or_else(|| vec![0.0; centre.len()], |grad| values(&grad));
            let errors: Vec<_> = measured.iter().zip(&claimed).map(|(a, b)| (a - b).abs()).collect();
            // What rounding the outputs does to the differences, which matters where the gradient is near 0.
            let noise = rounding * norm(&values(&output)) * (centre.len() as f64).sqrt() / step;
            let passes = norm(&errors) <= self.tolerance.unwrap_or(default) * norm(&measured) + noise;
            if let Some(worst) =
                (0..errors.len()).max_by(|&a, &b| errors[a].total_cmp(&errors[b])).filter(|_| !passes)
            {
                return Err(Error::Invalid(format!(
                    "the gradient of input {i} is off by {:.1e} in norm: element {worst} is {}, but differences give {}",
                    norm(&errors),
                    claimed[worst],
                    measured[worst]
                )));
            }
        }
        Ok(())
    }
}

fn values(tensor: &DynTensor) -> Vec<f64> {
    tensor.detach().cast(DType::F64).to_vec()
}

fn norm(values: &[f64]) -> f64 {
    values.iter().map(|x| x * x).sum::<f64>().sqrt()
}
