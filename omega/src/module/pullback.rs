//! The backward pass of a layer, from a tree of gradients to a tree of gradients.

use std::panic::Location;

use crate::tape::Backprop;
use crate::{DynTensor, Gradients};

/// The same values as a new starting point of the tape, if they can have a gradient.
pub(super) fn as_leaf(tensor: DynTensor) -> DynTensor {
    if tensor.dtype().is_float() { tensor.detach().requires_grad() } else { tensor }
}

/// The gradient of each of `inputs`, which is zero where it had no effect, and those of the parameters.
pub(super) fn backward(
    inputs: Vec<DynTensor>,
    outputs: &[DynTensor],
    seeds: &[DynTensor],
    caller: &Location<'_>,
) -> (Vec<DynTensor>, Gradients) {
    // A closure cannot track its caller, so the messages name the line that made it.
    let mut pairs = Vec::new();
    for (output, seed) in outputs.iter().zip(seeds) {
        if output.is_placeholder() {
            let [outputs, seeds] = [output, seed].map(|length| length.raw_size(1));
            assert!(
                outputs == seeds,
                "pullback, called at {caller}: {outputs} outputs were given {seeds} gradients"
            );
        } else if output.dtype().is_float() {
            assert!(
                (output.dims(), output.device()) == (seed.dims(), seed.device()),
                "pullback, called at {caller}: the output is {:?}, but its gradient is {:?}",
                output.array,
                seed.array
            );
            pairs.push((output, seed));
        }
    }
    let gradients = Backprop::new().run_from(&pairs);
    let gradient = |input: DynTensor| match input.dtype().is_float() {
        true => gradients.get(&input).unwrap_or_else(|| input.zeros_like()),
        false => input,
    };
    (inputs.into_iter().map(gradient).collect(), gradients)
}
