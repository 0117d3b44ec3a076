//! What tells one family of encoders from another.

use omega::Result;
use omega::models::{Config, Names};
use omega::nn::Activation;

const FAMILIES: [EncoderFamily; 5] = [
    EncoderFamily::BERT,
    EncoderFamily::DISTILBERT,
    EncoderFamily::MPNET,
    EncoderFamily::ROBERTA,
    EncoderFamily::XLM_ROBERTA,
];

/// One of transformers' families of encoders: how it computes, and how its checkpoints name things.
#[derive(Clone, Copy, Debug)]
pub struct EncoderFamily {
    pub(super) model_type: &'static str,
    /// How the names of its Python classes start.
    pub(super) class: &'static str,
    /// What comes before the encoder's tensors in a checkpoint with a head.
    pub(super) prefix: &'static str,
    /// The encoder's tensors. Those of the heads are ignored.
    pub(super) names: fn() -> Names,
    pub(super) keys: Keys,
    pub(super) positions: Positions,
    pub(super) has_relative_bias: bool,
    pub(super) drops_attention_output: bool,
    pub(super) sequence_head: SequenceHead,
    pub(super) masked_lm: MaskedLmNames,
}

/// The keys of its settings in `config.json`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Keys {
    pub width: &'static str,
    pub hidden: &'static str,
    pub heads: &'static str,
    pub depth: &'static str,
    /// `None` if it has no token types.
    pub segments: Option<&'static str>,
    pub activation: &'static str,
    /// `None` if it is always 1e-12.
    pub eps: Option<&'static str>,
    pub dropout: &'static str,
    pub attention_dropout: &'static str,
    /// The dropout of each head, where it is not the encoder's.
    pub sequence_dropout: Option<&'static str>,
    pub token_dropout: Option<&'static str>,
    pub span_dropout: Option<&'static str>,
}

/// Which row of the position embeddings a text starts at.
#[derive(Clone, Copy, Debug)]
pub(super) enum Positions {
    FromZero,
    /// The one after `pad_token_id`.
    AfterPadding,
    /// The one after this, whatever `pad_token_id` is.
    After(u32),
}

/// The two linear layers that classify the first token's features.
#[derive(Clone, Copy, Debug)]
pub(super) struct SequenceHead {
    pub dense: &'static str,
    /// Whether a ReLU lies between them, and not tanh.
    pub is_relu: bool,
    pub drops_input: bool,
    pub output: &'static str,
}

/// The tensors of the head that predicts tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct MaskedLmNames {
    pub dense: &'static str,
    /// `None` is the encoder's.
    pub activation: Option<Activation>,
    pub norm: &'static str,
    pub weight: &'static str,
    pub bias: &'static str,
}

impl EncoderFamily {
    /// The family that `config` names. An unknown one is an error that lists the known ones.
    pub fn of(config: &Config) -> Result<Self> {
        let wanted = config.get::<String>("model_type")?;
        let known = FAMILIES.into_iter().find(|family| wanted.as_deref() == Some(family.model_type));
        known.ok_or_else(|| {
            config.refuse("model_type", format!("one of {:?}", FAMILIES.map(|one| one.model_type)))
        })
    }

    /// Its `model_type` in `config.json`.
    pub fn model_type(&self) -> &'static str {
        self.model_type
    }

    /// The id after whose row the positions start, in a family such as RoBERTa's.
    pub fn padding_index(&self, config: &Config) -> Result<Option<u32>> {
        Ok(match self.positions {
            Positions::FromZero => None,
            Positions::AfterPadding => Some(config.get("pad_token_id")?.unwrap_or(1)),
            Positions::After(index) => Some(index),
        })
    }

    /// The names of a model whose field `encoder` has a head beside it. As in transformers, it keeps no other head.
    pub(super) fn names_under_head(&self) -> Names {
        let heads =
            ["pooler.", "cls.", "lm_head.", "vocab_", "pre_classifier.", "classifier.", "qa_outputs."];
        // This rule comes last, and so meets the field's name before any `encoder.` that the others wrote.
        heads.into_iter().fold((self.names)(), Names::derived).rename("encoder.", self.prefix)
    }

    /// Refuses a checkpoint that was saved with the head of another task, whose tensors may have the same names.
    pub(super) fn refuse_other_tasks(&self, config: &Config, tasks: &[&str]) -> Result<()> {
        let classes = config.get::<Vec<String>>("architectures")?.unwrap_or_default();
        if classes.is_empty() || classes.iter().any(|class| tasks.iter().any(|task| class.ends_with(task))) {
            return Ok(());
        }
        Err(config.refuse("architectures", format!("[\"{}{}\"]", self.class, tasks[0])))
    }
}
