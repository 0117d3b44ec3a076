//! DistilBERT (Sanh et al., 2019): BERT with no token types and no pooler, under other names.

use omega::models::Names;

use super::family::{EncoderFamily, Keys, MaskedLmNames, SequenceHead};

impl EncoderFamily {
    /// DistilBERT.
    pub const DISTILBERT: Self = Self {
        model_type: "distilbert",
        class: "DistilBert",
        prefix: "distilbert.",
        names,
        keys: Keys {
            width: "dim",
            hidden: "hidden_dim",
            heads: "n_heads",
            depth: "n_layers",
            segments: None,
            activation: "activation",
            eps: None,
            dropout: "dropout",
            attention_dropout: "attention_dropout",
            sequence_dropout: Some("seq_classif_dropout"),
            token_dropout: None,
            span_dropout: Some("qa_dropout"),
        },
        drops_attention_output: false,
        sequence_head: SequenceHead {
            dense: "pre_classifier.",
            is_relu: true,
            drops_input: false,
            output: "classifier.",
        },
        masked_lm: MaskedLmNames {
            dense: "vocab_transform.",
            activation: None,
            norm: "vocab_layer_norm.",
            weight: "vocab_projector.weight",
            bias: "vocab_projector.bias",
        },
        ..Self::BERT
    };
}

fn names() -> Names {
    Names::new()
        .optional_prefix("distilbert.")
        .rename("words.", "embeddings.word_embeddings.")
        .rename("positions.", "embeddings.position_embeddings.")
        .rename("input_norm.", "embeddings.LayerNorm.")
        .rename("layers.", "transformer.layer.")
        .split("in_proj_", &[("q_lin.", 1), ("k_lin.", 1), ("v_lin.", 1)])
        .rename("out_proj.", "out_lin.")
        .rename("attention_norm.", "sa_layer_norm.")
        .rename(".up.", ".ffn.lin1.")
        .rename(".down.", ".ffn.lin2.")
        .rename("output_norm.", "output_layer_norm.")
        .derived("embeddings.position_ids")
        .ignore("vocab_")
        .ignore("pre_classifier.")
        .ignore("classifier.")
        .ignore("qa_outputs.")
}
