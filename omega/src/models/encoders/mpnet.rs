//! MPNet (Song et al., 2020): RoBERTa with no token types, and with a bias on attention for each distance.

use omega::data::text::Ids;
use omega::models::Names;
use omega::prelude::*;

use super::family::{EncoderFamily, Keys, Positions};

/// The rows of the table of biases: half for the keys before a query, and half for those after it.
pub(super) const BUCKETS: usize = 32;

impl EncoderFamily {
    /// MPNet.
    pub const MPNET: Self = Self {
        model_type: "mpnet",
        class: "MPNet",
        prefix: "mpnet.",
        names,
        keys: Keys { segments: None, sequence_dropout: None, token_dropout: None, ..Self::BERT.keys },
        positions: Positions::After(1),
        has_relative_bias: true,
        ..Self::ROBERTA
    };
}

fn names() -> Names {
    Names::new()
        .optional_prefix("mpnet.")
        .rename("words.", "embeddings.word_embeddings.")
        .rename("positions.", "embeddings.position_embeddings.")
        .rename("input_norm.", "embeddings.LayerNorm.")
        .rename("relative_bias.", "encoder.relative_attention_bias.")
        .rename("layers.", "encoder.layer.")
        .split("in_proj_", &[("attn.q.", 1), ("attn.k.", 1), ("attn.v.", 1)])
        .rename("out_proj.", "attn.o.")
        .rename("attention_norm.", "attention.LayerNorm.")
        .rename(".up.", ".intermediate.dense.")
        .rename(".down.", ".output.dense.")
        .rename("output_norm.", "output.LayerNorm.")
        .rename("pooler.", "pooler.dense.")
        .derived("embeddings.position_ids")
        .ignore("lm_head.")
        .ignore("classifier.")
        .ignore("qa_outputs.")
}

/// The bucket of each query and key. A distance under 8 has its own, and the others grow by a factor of √2.
pub(super) fn buckets(ids: &Ids) -> Tensor<(Seq, Seq), u32> {
    let len = ids.size(Seq);
    let bucket = |query: usize, key: usize| {
        let distance = query.abs_diff(key).min(128) as u32;
        let own = if distance < 8 { distance } else { (2 + distance.pow(2).ilog2()).min(15) };
        if key > query { own + BUCKETS as u32 / 2 } else { own }
    };
    let all = (0..len).flat_map(|query| (0..len).map(move |key| bucket(query, key))).collect();
    let table = DynTensor::from_vec::<u32>(all, &[len, len]).and_then(DynTensor::into_typed);
    table.expect("there is a bucket for each pair").to(ids.device())
}
