//! Ops with a gradient rule of the user's own.

use std::fmt;

use omega_kernels::{Array, ensure};

use super::watch::{self, Inputs};
use super::{Backward, Forward, KernelResult, Op, apply};
use crate::tensor::DynTensor;

/// A differentiable op with any number of inputs and its own gradient rule.
///
/// ```
/// use omega::{DynTensor, Tensor, tape::CustomOp};
///
/// /// Rounds, and lets the gradient through as if it had not.
/// struct StraightThrough;
///
/// impl CustomOp for StraightThrough {
///     const NAME: &str = "straight_through";
///
///     fn forward(&self, inputs: &[DynTensor]) -> DynTensor {
///         inputs[0].round()
///     }
///
///     fn backward(&self, _: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
///         vec![Some(grad.clone())]
///     }
/// }
///
/// let x = Tensor::from([0.4f32, 1.7]).requires_grad();
/// let y = StraightThrough.apply(&[x.as_dyn()]);
/// assert_eq!(y.to_vec::<f32>(), [0.0, 2.0]);
/// assert_eq!(y.sum_all().backward().get(&x).unwrap().to_array(), [1.0, 1.0]);
/// ```
pub trait CustomOp: Send + Sync + Sized + 'static {
    /// What messages call the op.
    const NAME: &'static str;

    /// Set this if [`backward`](Self::backward) computes its results from its arguments by tensor ops alone.
    /// Otherwise a second derivative through this op is an error.
    const HAS_SECOND_DERIVATIVE: bool = false;

    /// Computes the result. Nothing in here is recorded.
    fn forward(&self, inputs: &[DynTensor]) -> DynTensor;

    /// Given the gradient of `output`, gives one gradient per input, or `None` for an input that has none.
    fn backward(&self, inputs: &[DynTensor], output: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>>;

    /// Runs the op and records it.
    #[track_caller]
    fn apply(self, inputs: &[&DynTensor]) -> DynTensor {
        apply(Custom(self), &inputs.iter().copied().map(Some).collect::<Vec<_>>())
    }
}

struct Custom<T>(T);

impl<T: CustomOp> fmt::Debug for Custom<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::NAME)
    }
}

impl<T: CustomOp> Op for Custom<T> {
    fn name(&self) -> &'static str {
        T::NAME
    }

    /// A program that is to give gradients needs the op's own rule.
    fn decompose(&self, inputs: Inputs<'_>) -> Option<DynTensor> {
        let is_tracked = inputs.iter().flatten().any(|input| input.live_node().is_some());
        (!is_tracked)
            .then(|| self.0.forward(&inputs.iter().flatten().map(|input| input.detach()).collect::<Vec<_>>()))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        pass.save_inputs();
        pass.save_output();
        let untracked = |array: &Array| DynTensor::from_array(array.clone()).with_precision(pass.precision());
        Ok(watch::unrecorded(|| self.0.forward(&pass.inputs().map(untracked).collect::<Vec<_>>())).array)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        if !T::HAS_SECOND_DERIVATIVE {
            pass.only_first_derivative()?;
        }
        let inputs: Vec<_> = (0..pass.input_count()).map(|i| pass.input(i)).collect();
        let grads = self.0.backward(&inputs, &pass.output(), grad);
        ensure!(
            grads.len() == inputs.len(),
            "its rule gave {} gradients for {} inputs",
            grads.len(),
            inputs.len()
        );
        for (i, (input, grad)) in inputs.iter().zip(grads).enumerate() {
            let Some(grad) = grad else { continue };
            ensure!(
                (grad.dims(), grad.dtype(), grad.device()) == (input.dims(), input.dtype(), input.device()),
                "its rule gave {:?} for input {i}, which is {:?}",
                grad.array,
                input.array
            );
            pass.give(i, || if pass.is_recorded() { grad } else { grad.detach() });
        }
        Ok(())
    }
}
