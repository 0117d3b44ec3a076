//! Continuing a sequence, one token at a time.

mod cache_check;
mod decoder;
mod penalties;

use std::fmt;

use omega_kernels::ops::sampling::Sampling;

use self::decoder::Decoder;
use self::penalties::Penalties;
use crate::data::text::{Ids, Tokenizer};
use crate::error::OrPanic;
use crate::loss::{IGNORE, cross_entropy};
use crate::module::{Path, Visitor};
use crate::nn::LinearOf;
use crate::tensor::Download;
use crate::{At, Batch, Ctx, Device, Dim, Dyn, DynTensor, Error, Layer, Module, Result, Seq, Tensor};

/// A model that scores the token after each position, from that position and those before it.
///
/// It needs no code for a cache: generation hands [`features`](Self::features) only the new tokens, in a pass that
/// continues a [`Past`](crate::module::Past). Where that would change the result, as with a convolution along the sequence
/// that keeps no state, it is given all the tokens each time.
pub trait LanguageModel: Module {
    /// The size of a position's features.
    type Width: Dim;
    /// The number of different tokens.
    type Vocab: Dim;

    /// All of the model but its head.
    fn features(&self, tokens: Ids, cx: &Ctx) -> Tensor<(Batch, Seq, Self::Width)>;

    /// The layer that turns features into logits. It runs only for the positions that need them.
    fn head(&self) -> &LinearOf<Self::Width, Self::Vocab>;

    /// The most positions that the model takes, or `usize::MAX`.
    fn context(&self) -> usize;

    /// Whether the model is known to give the same results with a cache as without. Unless it is, each generation first
    /// finds that out, with three passes over a dozen tokens.
    fn is_cacheable(&self) -> bool {
        false
    }

    /// The mean cross-entropy of each position's prediction of its target. Positions whose target is [`IGNORE`]
    /// do not count, and the head does not run for them.
    #[track_caller]
    fn next_token_loss(&self, tokens: &Ids, targets: &Ids, cx: &Ctx) -> Tensor<()> {
        // A GPU works on the features while the targets are read.
        let targets = start_reading(tokens, targets);
        let features = self.features(tokens.clone(), cx).to_rows();
        let (rows, labels) = wanted(targets, tokens.device());
        cross_entropy(&self.head().forward(features.index_select(At::<0>, &rows), cx), &labels)
    }

    /// The tokens that follow `prompt`. Each is computed when it is asked for, or on a GPU one token ahead.
    ///
    /// It is an error if the prompt is empty, holds an id outside the vocabulary, or is longer than the context,
    /// unless the generation is [`sliding`](Generation::sliding).
    fn generate(&self, prompt: &[u32], settings: &Generation) -> Result<Generated<'_>> {
        let head = self.head().weight.as_dyn();
        let model = Predictor {
            model: self,
            vocab: head.dims()[0],
            context: self.context(),
            device: head.device(),
            is_cacheable: self.is_cacheable(),
        };
        Generated::new(model, prompt, settings)
    }
}

type List = Tensor<(Dyn,), u32>;

#[track_caller]
fn start_reading(tokens: &Ids, targets: &Ids) -> Download {
    let (dims, target_dims) = (tokens.dims(), targets.dims());
    assert!(
        dims == target_dims,
        "next_token_loss: the tokens are {dims:?} but the targets are {target_dims:?}"
    );
    Download::start(&[targets.as_dyn().clone()]).or_panic("next_token_loss")
}

/// The positions that have a target, counted through the whole batch, and those targets.
#[track_caller]
fn wanted(targets: Download, device: Device) -> (List, List) {
    let targets = targets.wait().or_panic("next_token_loss")[0].to_vec::<u32>();
    let (rows, labels) = (0..).zip(targets).filter(|&(_, label)| label != IGNORE).unzip();
    let list = |values: Vec<u32>| List::from_slice(&values, &[values.len()], device);
    (
        list(rows).expect("the positions fit on the device"),
        list(labels).expect("the positions fit on the device"),
    )
}

/// How many tokens to generate, and how to choose them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Generation {
    max_tokens: usize,
    sampling: Sampling,
    penalties: Penalties,
    seed: u64,
    stop: Vec<u32>,
    is_sliding: bool,
}

impl Generation {
    /// Up to `max_tokens`, each sampled from the model's own distribution, from seed 0.
    pub fn new(max_tokens: usize) -> Self {
        Self {
            max_tokens,
            sampling: Sampling::PLAIN,
            penalties: Penalties::NONE,
            seed: 0,
            stop: Vec::new(),
            is_sliding: false,
        }
    }

    /// Greedy decoding: always takes the argmax. It is a temperature of 0.
    pub fn greedy(self) -> Self {
        self.temperature(0.0)
    }

    /// Divides the logits by this, so that less than 1 favours likely tokens.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.sampling.temperature = temperature;
        self
    }

    /// Samples only from the `count` most probable tokens.
    pub fn top_k(mut self, count: usize) -> Self {
        self.sampling.top_k = count;
        self
    }

    /// Nucleus sampling: samples only from the fewest tokens that have this probability together, after temperature and top-k.
    pub fn top_p(mut self, probability: f64) -> Self {
        self.sampling.top_p = probability;
        self
    }

    /// Seeds the sampling.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Ends with any of these tokens, which is the last one given.
    pub fn stop(mut self, tokens: impl IntoIterator<Item = u32>) -> Self {
        self.stop.extend(tokens);
        self
    }

    /// Goes on past the context by forgetting: a long prompt is cut to its end, and a full context to its newer half.
    pub fn sliding(self) -> Self {
        Self { is_sliding: true, ..self }
    }
}

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// It gave as many tokens as were asked for.
    Length,
    /// It gave a stop token.
    Stop,
    /// The model takes no more positions.
    ContextFull,
}

/// A [`LanguageModel`] without its type.
struct Predictor<'a> {
    model: &'a (dyn Untyped + 'a),
    vocab: usize,
    context: usize,
    device: Device,
    is_cacheable: bool,
}

trait Untyped: Sync {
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

impl Predictor<'_> {
    fn input(&self, tokens: &[u32]) -> Ids {
        Ids::from_slice(tokens, &[1, tokens.len()], self.device).expect("the tokens fit on the device")
    }

    fn features(&self, tokens: &[u32], cx: &Ctx) -> DynTensor {
        self.model.untyped_features(self.input(tokens), cx)
    }
}

/// The tokens of one [`generate`](LanguageModel::generate).
#[must_use = "tokens are computed only as they are asked for"]
pub struct Generated<'a> {
    decoder: Decoder<'a>,
    /// The prompt, and then the new tokens.
    tokens: Vec<u32>,
    prompt_len: usize,
    /// The token after those, if it is queued.
    next: Option<Download>,
}

impl<'a> Generated<'a> {
    fn new(model: Predictor<'a>, prompt: &[u32], settings: &Generation) -> Result<Self> {
        settings.sampling.check()?;
        settings.penalties.check()?;
        let Predictor { vocab, context, .. } = model;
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
        let decoder = Decoder::new(model, prompt, settings)?;
        Ok(Self { decoder, tokens: prompt.to_vec(), prompt_len: prompt.len(), next: None })
    }

    /// The new tokens so far.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens[self.prompt_len..]
    }

    /// Why there are no more tokens, or `None` while there are.
    pub fn finish(&self) -> Option<Finish> {
        let is_stopped = self.tokens().last().is_some_and(|last| self.decoder.settings.stop.contains(last));
        if is_stopped { Some(Finish::Stop) } else { self.decoder.finish_at(self.tokens.len()) }
    }

    /// The text of the tokens that are still to come, in pieces that never split a character. Special tokens and
    /// a stop token have no text.
    pub fn text(&mut self, tokenizer: &Tokenizer) -> impl Iterator<Item = Result<String>> + use<'_, 'a> {
        let mut decoder = Some(tokenizer.decoder(&self.tokens));
        let pieces = std::iter::from_fn(move || {
            let token = self.next().filter(|_| self.finish() != Some(Finish::Stop));
            Some(decoder.take()?.and_then(|mut open| match token {
                Some(token) => open.push(token).inspect(|_| decoder = Some(Ok(open))),
                None => open.finish(),
            }))
        });
        pieces.filter(|piece| !piece.as_ref().is_ok_and(String::is_empty))
    }
}

impl Iterator for Generated<'_> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        if self.finish().is_some() {
            return None;
        }
        let choice = self.next.take().unwrap_or_else(|| self.decoder.advance().or_panic("generate"));
        // A GPU feeds itself that token, and works on the one after it while the host reads.
        if !self.decoder.model.device.is_cpu() && self.decoder.finish_at(self.tokens.len() + 1).is_none() {
            self.next = Some(self.decoder.advance().or_panic("generate"));
        }
        let [token, 1] = choice.wait().or_panic("generate")[0].to_vec::<u32>()[..] else {
            panic!("generate: the model's logits are not finite, so its weights may have diverged")
        };
        self.tokens.push(token);
        Some(token)
    }
}

impl fmt::Debug for Generated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generated").field("tokens", &self.tokens()).field("finish", &self.finish()).finish()
    }
}
