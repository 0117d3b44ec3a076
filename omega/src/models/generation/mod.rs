//! Continuing a sequence, one token at a time.

mod batch;
mod beams;
mod cache_check;
mod completion;
mod decoder;
mod generated;
mod penalties;
mod predictor;
mod sequence;
mod settings;
mod text;

pub use self::batch::Completions;
pub use self::beams::Beam;
pub use self::completion::{Completion, Finish, LogProbs};
use self::decoder::Decoder;
pub use self::generated::Generated;
use self::predictor::Predictor;
pub use self::settings::Generation;
use crate::data::text::Ids;
use crate::error::OrPanic;
use crate::loss::{IGNORE, cross_entropy};
use crate::nn::LinearOf;
use crate::tensor::Download;
use crate::{At, Batch, Ctx, Device, Dim, Dyn, Layer, Module, Result, Seq, Tensor};

const DIVERGED: &str = "generate: the model's logits are not finite, so its weights may have diverged";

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
        Generated::new(Predictor::new(self), prompt, settings)
    }

    /// What [`generate`](Self::generate) gives for each prompt, in their order. Up to a
    /// [`batch_size`](Generation::batch_size) of them share each pass, and a finished row's place is taken by the next.
    fn generate_batch(
        &self,
        prompts: &[impl AsRef<[u32]>],
        settings: &Generation,
    ) -> Result<Completions<'_>> {
        let prompts = prompts.iter().map(|prompt| prompt.as_ref().into()).collect();
        Completions::new(Predictor::new(self), prompts, settings)
    }

    /// All the finished sequences of a search with the settings' [`beams`](Generation::beams), best first.
    fn beam_search(&self, prompt: &[u32], settings: &Generation) -> Result<Vec<Beam>> {
        let model = Predictor::new(self);
        settings.check()?;
        model.check(prompt, settings)?;
        let Decoder { mut sequence, completion, .. } = Decoder::new(&model, prompt, settings)?;
        beams::search(&model, &mut sequence, &completion)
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
