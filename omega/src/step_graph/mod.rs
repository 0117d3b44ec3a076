//! A forward and backward pass that a GPU repeats as one CUDA graph.

#[cfg(feature = "cuda")]
mod graphs;

use std::marker::PhantomData;

use crate::debug::partial_debug;
use crate::{Ctx, DynTensor, Gradients, Module, Tensors};

/// A loss and its backward pass, which a GPU records once and then replays. A small model's step takes less
/// time to compute than to launch kernel by kernel, and a replay is one launch.
///
/// ```
/// use omega::{StepGraph, prelude::*};
///
/// type Examples = (Tensor<shape![Batch, 4]>, Tensor<shape![Batch], u32>);
///
/// let model = Linear::<4, 3>::new();
/// let mut step = StepGraph::new(|model: &Linear<4, 3>, (x, labels): &Examples, cx: &Ctx| {
///     cross_entropy(&model.forward(x.clone(), cx), labels)
/// });
/// let batch = (Tensor::from_vec(vec![0.5; 8], &[2])?, Tensor::from_vec(vec![0, 2], &[2])?);
/// let (loss, gradients) = step.run(&model, &batch, &Ctx::train(0));
/// assert!(loss.item() > 0.0 && gradients.get(&model.weight).is_some());
/// # Ok::<(), omega::Error>(())
/// ```
///
/// The function returns the loss, or a tuple that starts with it. Results have the bits of a plain run:
/// dropout follows each step's seed, and buffers are updated.
///
/// A replay does not call the function, so a number that changes between steps must come in as a tensor. Pass a second
/// model in a tuple with the first.
///
/// A step is recorded the second time that it comes with the same shapes, settings and parameters. It keeps the memory
/// that its pass needs at one time, until tensors find no other. The function simply runs on the CPU, and wherever a
/// replay cannot stand in for it: if it reads a value from the GPU or a parameter outside its model, samples on the host,
/// runs under hooks, is given a `Ctx` that collects reports, or fails to be recorded.
pub struct StepGraph<M, In, Out, F> {
    function: F,
    #[cfg(feature = "cuda")]
    graphs: graphs::Graphs,
    signature: PhantomData<fn(&M, &In) -> Out>,
}

partial_debug!([M, In, Out, F] StepGraph<M, In, Out, F> {});

impl<M: Module, In: Tensors, Out: Tensors, F: Fn(&M, &In, &Ctx) -> Out> StepGraph<M, In, Out, F> {
    /// A step that computes its loss with `function`.
    pub fn new(function: F) -> Self {
        Self {
            function,
            #[cfg(feature = "cuda")]
            graphs: graphs::Graphs::default(),
            signature: PhantomData,
        }
    }

    /// What the function returns, detached, and the gradients of the loss.
    pub fn run(&mut self, model: &M, inputs: &In, cx: &Ctx) -> (Out, Gradients) {
        let pass = |inputs: Vec<DynTensor>, cx: &Ctx| {
            let outputs = (self.function)(model, &In::assemble(&mut inputs.into_iter()), cx).to_list();
            let gradients = outputs.first().expect("the step must return its loss").backward();
            (outputs.iter().map(DynTensor::detach).collect::<Vec<_>>(), gradients)
        };
        #[cfg(feature = "cuda")]
        let (outputs, gradients) = {
            let visit =
                |visitor: &mut crate::module::Visitor<'_>| model.visit(&crate::module::Path::ROOT, visitor);
            self.graphs.run(&pass, &visit, inputs.to_list(), cx)
        };
        #[cfg(not(feature = "cuda"))]
        let (outputs, gradients) = pass(inputs.to_list(), cx);
        (Out::assemble(&mut outputs.into_iter()), gradients)
    }

    /// How many of the runs so far were replays.
    pub fn replays(&self) -> usize {
        #[cfg(feature = "cuda")]
        return self.graphs.replays;
        #[cfg(not(feature = "cuda"))]
        0
    }
}
