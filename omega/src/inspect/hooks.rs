//! Reading and replacing what a model's layers give, without editing the model.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use super::tree::{Calls, Tree};
use crate::debug::partial_debug;
use crate::tape::CustomOp;
use crate::tape::watch::{Needs, Watcher, Work, watch};
use crate::{DynTensor, Module};

type Hook = Arc<dyn Fn(&DynTensor) -> DynTensor + Send + Sync>;

/// Forward and backward hooks on layers, which are named as their parameters are: `blocks.3.attn`.
///
/// ```
/// use omega::inspect::Hooks;
/// use omega::prelude::*;
///
/// network! { struct Net { hidden: Linear<4, 8>, act: Relu, out: Linear<8, 2> } }
///
/// let (model, x) = (Net::new(), Tensor::<shape![Batch, 4]>::ones(&[5]));
/// let mut hooks = Hooks::new();
/// let features = hooks.capture("act");
/// hooks.output("out", |logits| logits * 2.0);
///
/// hooks.run(&model, || model.forward(x, &Ctx::eval())).sum_all().backward();
/// assert_eq!(features.output().unwrap().dims(), [5, 8]);
/// assert_eq!(features.gradient().unwrap().dims(), [5, 8]);
/// ```
#[derive(Clone, Default)]
pub struct Hooks(Vec<(String, Hook)>);

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(layer, _)| layer)).finish()
    }
}

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces each tensor that the layer gives with what `hook` makes of it, which must have its shape and type.
    /// Gradients flow through the hook's ops.
    pub fn output(
        &mut self,
        layer: &str,
        hook: impl Fn(&DynTensor) -> DynTensor + Send + Sync + 'static,
    ) -> &mut Self {
        self.0.push((layer.into(), Arc::new(hook)));
        self
    }

    /// Replaces the gradient of each tensor that the layer gives with what `hook` makes of it.
    pub fn gradient(
        &mut self,
        layer: &str,
        hook: impl Fn(&DynTensor) -> DynTensor + Send + Sync + 'static,
    ) -> &mut Self {
        let hook: Hook = Arc::new(hook);
        self.output(layer, move |output| match output.dtype().is_float() {
            // The layers before it may be frozen.
            true => GradientHook(Arc::clone(&hook)).apply(&[&output.requires_grad_unless_cut()]),
            false => output.clone(),
        })
    }

    /// Keeps the layer's latest output, and the gradient of that. Of several tensors, it keeps the last.
    pub fn capture(&mut self, layer: &str) -> Captured {
        let captured = Captured::default();
        let [forward, backward] = [0, 1].map(|side| {
            // Weak, since the output that is kept holds its own gradient hook.
            let kept = Arc::downgrade(&captured.0);
            move |tensor: &DynTensor| {
                if let Some(kept) = kept.upgrade() {
                    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                    (kept[1], kept[side]) = (None, Some(tensor.clone()));
                }
                tensor.clone()
            }
        });
        self.gradient(layer, backward).output(layer, forward);
        captured
    }

    /// Runs `pass`, with the hooks on `model`'s layers, in the order that they were added. A backward pass may follow
    /// later. Panics if the model has no layer of a hook's name.
    ///
    /// Meanwhile this thread's layers do not fuse, and `recompute` keeps its activations.
    #[track_caller]
    pub fn run<T>(&self, model: &impl Module, pass: impl FnOnce() -> T) -> T {
        watch(self.on(Tree::of(model)), pass).1
    }

    #[track_caller]
    fn on(&self, mut tree: Tree) -> Attached {
        // Holding the weights would make an optimizer copy them.
        tree.tensors.clear();
        let mut hooks = Vec::new();
        for (name, hook) in &self.0 {
            let Some(layer) = tree.layers.iter().position(|layer| layer.name == *name) else {
                let parent = name.rsplit_once('.').map_or("", |(parent, _)| parent);
                let parent = tree.layers.iter().position(|layer| layer.name == parent).unwrap_or(0);
                let near =
                    tree.layers.iter().filter(|layer| layer.parent == Some(parent)).map(|layer| &layer.name);
                panic!("hooks: the model has no layer `{name}`; it has {:?}", near.collect::<Vec<_>>())
            };
            hooks.push((layer, Arc::clone(hook)));
        }
        Attached { calls: Calls::new(&tree), tree, hooks }
    }
}

/// What [`Hooks::capture`] keeps.
#[derive(Clone, Default)]
pub struct Captured(Arc<Mutex<[Option<DynTensor>; 2]>>);

partial_debug!(Captured {});

impl Captured {
    /// The layer's latest output, if it has run. It is on the tape, so a loss can be made of it.
    pub fn output(&self) -> Option<DynTensor> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[0].clone()
    }

    /// The gradient of that output, if a backward pass has reached it.
    pub fn gradient(&self) -> Option<DynTensor> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[1].clone()
    }
}

struct GradientHook(Hook);

impl CustomOp for GradientHook {
    const NAME: &str = "gradient hook";
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, inputs: &[DynTensor]) -> DynTensor {
        inputs[0].clone()
    }

    fn backward(&self, _: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
        vec![Some(self.0(grad))]
    }
}

struct Attached {
    tree: Tree,
    calls: Calls,
    hooks: Vec<(usize, Hook)>,
}

impl Watcher for Attached {
    fn needs(&self) -> Needs {
        Needs::SPANS | Needs::UNFUSED
    }

    fn begin(&mut self, work: Work<'_>) -> bool {
        matches!(work, Work::Layer(part) if self.calls.enter(&self.tree, part).is_some())
    }

    fn output(&mut self, tensor: &mut DynTensor) {
        for (layer, hook) in self.hooks.iter().filter(|&&(layer, _)| Some(layer) == self.calls.innermost()) {
            let new = hook(tensor);
            assert!(
                (new.raw_dims(), new.dtype(), new.device())
                    == (tensor.raw_dims(), tensor.dtype(), tensor.device()),
                "hooks: `{}` gives {:?}, but its hook gives {:?}",
                self.tree.layers[*layer].name,
                tensor.array,
                new.array
            );
            *tensor = new;
        }
    }

    fn end(&mut self) {
        self.calls.leave();
    }
}
