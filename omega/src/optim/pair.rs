//! Two optimizers that act as one.

use std::collections::BTreeMap;

use super::Optimizer;
use crate::module::DynModule;
use crate::{DynTensor, Error, Gradients, Result};

/// Two optimizers for different parameters of one model. See [`Optimizer::and`].
#[derive(Clone, Debug)]
pub struct Pair<A, B> {
    first: A,
    second: B,
    /// The second's learning rate over the first's.
    ratio: f64,
}

impl<A: Optimizer, B: Optimizer> Pair<A, B> {
    #[track_caller]
    pub(super) fn new(first: A, second: B) -> Self {
        assert!(
            first.lr() > 0.0,
            "and: the second rate follows the first, which therefore cannot start at 0"
        );
        Self { ratio: second.lr() / first.lr(), first, second }
    }
}

impl<A: Optimizer, B: Optimizer> Optimizer for Pair<A, B> {
    #[track_caller]
    fn step(&mut self, model: &mut dyn DynModule, grads: &Gradients) {
        self.first.step(model, grads);
        self.second.step(model, grads);
    }

    fn lr(&self) -> f64 {
        self.first.lr()
    }

    #[track_caller]
    fn set_lr(&mut self, lr: f64) {
        self.first.set_lr(lr);
        self.second.set_lr(lr * self.ratio);
    }

    fn state(&self) -> BTreeMap<String, DynTensor> {
        let named = |(index, state): (usize, BTreeMap<String, DynTensor>)| {
            state.into_iter().map(move |(name, tensor)| (format!("{index}.{name}"), tensor))
        };
        [self.first.state(), self.second.state()].into_iter().enumerate().flat_map(named).collect()
    }

    fn load_state(&mut self, model: &dyn DynModule, state: BTreeMap<String, DynTensor>) -> Result<()> {
        let (mut first, mut second) = (BTreeMap::new(), BTreeMap::new());
        for (name, tensor) in state {
            match name.split_once('.') {
                Some(("0", rest)) => first.insert(rest.to_owned(), tensor),
                Some(("1", rest)) => second.insert(rest.to_owned(), tensor),
                _ => return Err(Error::Invalid(format!("the state holds `{name}`, so it is not a pair's"))),
            };
        }
        let before = self.first.state();
        self.first.load_state(model, first)?;
        self.second
            .load_state(model, second)
            .or_else(|refusal| self.first.load_state(model, before).and(Err(refusal)))
    }

    fn can_skip(&self) -> bool {
        self.first.can_skip() && self.second.can_skip()
    }

    fn step_unless(&mut self, model: &mut dyn DynModule, grads: &Gradients, skip: &DynTensor) {
        self.first.step_unless(model, grads, skip);
        self.second.step_unless(model, grads, skip);
    }

    fn uncount_step(&mut self) {
        self.first.uncount_step();
        self.second.uncount_step();
    }
}
