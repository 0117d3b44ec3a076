//! RoBERTa (Liu et al., 2019) and XLM-R (Conneau et al., 2019): BERT, with positions that start after the padding's id.

use omega::models::{AnyBert, Architecture};
use omega::nn::Activation;

use super::family::{EncoderFamily, MaskedLmNames, Positions, SequenceHead};

impl EncoderFamily {
    /// RoBERTa.
    pub const ROBERTA: Self = Self {
        model_type: "roberta",
        class: "Roberta",
        prefix: "roberta.",
        names: || AnyBert::names().optional_prefix("roberta.").ignore("lm_head."),
        positions: Positions::AfterPadding,
        sequence_head: SequenceHead {
            dense: "classifier.dense.",
            is_relu: false,
            drops_input: true,
            output: "classifier.out_proj.",
        },
        masked_lm: MaskedLmNames {
            dense: "lm_head.dense.",
            activation: Some(Activation::Gelu),
            norm: "lm_head.layer_norm.",
            weight: "lm_head.decoder.weight",
            bias: "lm_head.bias",
        },
        ..Self::BERT
    };

    /// XLM-R, which is RoBERTa with another tokenizer.
    pub const XLM_ROBERTA: Self = Self { model_type: "xlm-roberta", class: "XLMRoberta", ..Self::ROBERTA };
}
