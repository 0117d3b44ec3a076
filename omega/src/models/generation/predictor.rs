//! A language model as generation sees it.

use std::sync::OnceLock;

use super::{Generation, LanguageModel, cache_check};
use crate::data::text::Ids;
use crate::module::{Past, Path, Visitor};
use crate::{Batch, Ctx, Device, DynTensor, Error, Layer, Result, Tensor};

/// A [`LanguageModel`] without its type.
#[derive(Clone)]
pub(super) struct Predictor<'a> {
    pub model: &'a (dyn Untyped + 'a),
    pub vocab: usize,
    pub context: usize,
    pub device: Device,
    is_cacheable: bool,
    /// Whether the cache is used, once there has been a second pass.
    caches: OnceLock<bool>,
}

pub(super) trait Untyped: Sync {
    fn untyped_features(&self, tokens: Ids, cx: &Ctx) -> DynTensor;
    fn logits(&self, features: DynTensor, cx: &Ctx) -> DynTensor;
    fn visit_state(&self, visitor: &mut Visitor<'_>);
}

impl<M: LanguageModel> Untyped for M {
    fn untyped_features(&self, tokens: Ids, cx: &Ctx) -> DynTensor {
        let _cut = cx.cut();
        self.features(tokens, cx).into_dyn()
    }

    fn logits(&self, features: DynTensor, cx: &Ctx) -> DynTensor {
        self.head().forward(Tensor::<(Batch, M::Width)>::wrap(features), cx).into_dyn()
    }

    fn visit_state(&self, visitor: &mut Visitor<'_>) {
        self.visit(&Path::ROOT, visitor);
    }
}

impl<'a> Predictor<'a> {
    pub fn new(model: &'a impl LanguageModel) -> Self {
        let head = model.head().weight.as_dyn();
        Self {
            model,
            vocab: head.dims()[0],
            context: model.context(),
            device: head.device(),
            is_cacheable: model.is_cacheable(),
            caches: OnceLock::new(),
        }
    }

    pub fn check(&self, prompt: &[u32], settings: &Generation) -> Result<()> {
        let Predictor { vocab, context, .. } = *self;
        let refuse = |problem: String| Err(Error::Invalid(problem));
        if prompt.is_empty() {
            return refuse("the prompt is empty, but the model needs at least one token to continue".into());
        }
        if prompt.len() > context && !settings.is_sliding {
            return refuse(format!(
                "the prompt has {} tokens, but the model's context holds only {context}",
                prompt.len()
            ));
        }
        if let Some(id) = prompt.iter().find(|&&id| id as usize >= vocab) {
            return refuse(format!(
                "the prompt holds the token {id}, but the model knows only {vocab} tokens"
            ));
        }
        Ok(())
    }

    /// Whether `past`, which a pass of this model left, may be continued.
    pub fn caches(&self, past: &Past) -> bool {
        *self.caches.get_or_init(|| {
            let is_known = self.is_cacheable && !past.has_stateless_attention();
            past.has_states() && (is_known || cache_check::cache_is_exact(self))
        })
    }

    pub fn may_cache(&self) -> bool {
        self.caches.get() != Some(&false)
    }

    /// `[batch, vocabulary]`, after the last position of `features`.
    pub fn last_logits(&self, features: &DynTensor) -> DynTensor {
        self.model.logits(features.select(1, features.raw_size(1) - 1), &Ctx::eval().no_grad())
    }

    pub fn input(&self, tokens: &[u32]) -> Ids {
        Ids::from_slice(tokens, &[1, tokens.len()], self.device).expect("the tokens fit on the device")
    }

    pub fn features(&self, tokens: &[u32], cx: &Ctx) -> DynTensor {
        self.model.untyped_features(self.input(tokens), cx)
    }
}
