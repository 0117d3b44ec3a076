//! BERT (Devlin et al., 2018).

use omega::models::{AnyBert, Architecture};

use super::family::{EncoderFamily, Keys, MaskedLmNames, Positions, SequenceHead};

impl EncoderFamily {
    /// BERT, and the models in its form, such as MiniLM and E5.
    pub const BERT: Self = Self {
        model_type: "bert",
        class: "Bert",
        prefix: "bert.",
        names: AnyBert::names,
        keys: Keys {
            width: "hidden_size",
            hidden: "intermediate_size",
            heads: "num_attention_heads",
            depth: "num_hidden_layers",
            segments: Some("type_vocab_size"),
            activation: "hidden_act",
            eps: Some("layer_norm_eps"),
            dropout: "hidden_dropout_prob",
            attention_dropout: "attention_probs_dropout_prob",
            sequence_dropout: Some("classifier_dropout"),
            token_dropout: Some("classifier_dropout"),
            span_dropout: None,
        },
        positions: Positions::FromZero,
        has_relative_bias: false,
        drops_attention_output: true,
        sequence_head: SequenceHead {
            dense: "bert.pooler.dense.",
            is_relu: false,
            drops_input: false,
            output: "classifier.",
        },
        masked_lm: MaskedLmNames {
            dense: "cls.predictions.transform.dense.",
            activation: None,
            norm: "cls.predictions.transform.LayerNorm.",
            weight: "cls.predictions.decoder.weight",
            bias: "cls.predictions.bias",
        },
    };
}
