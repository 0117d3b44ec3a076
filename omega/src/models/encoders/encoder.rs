//! One encoder for every family.

use omega::Result;
use omega::data::text::{BatchEncoding, Ids, Mask};
use omega::models::sizes::{AnySizes, Context, Depth, Features, Heads, Hidden, ModelWidth, Segments, Vocab};
use omega::models::{Architecture, BertLayer, Config, Names, Pooling, Pretrained, Unused};
use omega::nn::{Activation, AttentionMask};
use omega::prelude::*;

use super::mpnet::{BUCKETS, buckets};
use super::{EncoderFamily, takes_single_texts};
use crate::models::transformers::{activation, common, fraction, name_of, refuse_excess_depth};

pub(super) const NORMAL: Initializer = Initializer::Normal(0.02);
pub(super) const ZEROS: Initializer = Initializer::Zeros;

pub(super) type EncoderOptions = <AutoTextEncoder as Module>::Options;

/// The encoder that a `config.json` describes, of any [`EncoderFamily`]: from tokens to features for each position.
///
/// It takes a [`BatchEncoding`], or the `(ids, mask)` of a padded corpus. The padding may be on either side.
///
/// Options: `family = EncoderFamily::BERT`, `padding_index = None`, `activation = Activation::Gelu`, `eps = 1e-12`,
/// `dropout = 0.0`, `attention_dropout = 0.0` and `pooler = false`.
#[model(
    require(Depth > 0),
    options(
        activation: Activation = Activation::Gelu,
        eps: f32 = 1e-12,
        dropout: f32 = 0.0,
        attention_dropout: f32 = 0.0,
        pooler: bool = false,
    ),
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct AutoTextEncoder {
    /// A vector for each token.
    #[init(init = NORMAL)]
    pub words: EmbeddingOf<Vocab, ModelWidth>,
    /// One for each position.
    #[init(init = NORMAL)]
    pub positions: EmbeddingOf<Context, ModelWidth>,
    /// One for each text of a pair, in a family with token types.
    #[init(if = family.keys.segments.is_some(), init = NORMAL)]
    pub segments: Option<EmbeddingOf<Segments, ModelWidth>>,
    /// The norm of their sum.
    #[init(eps = eps)]
    pub input_norm: LayerNormOf<ModelWidth>,
    /// The dropout after it.
    #[init(p = dropout)]
    pub drop: Dropout,
    /// What MPNet adds to each head's scores, by the distance from the query to the key.
    #[init(if = family.has_relative_bias, init = NORMAL)]
    pub relative_bias: Option<EmbeddingOf<Const<BUCKETS>, Heads>>,
    /// The blocks.
    #[init(
        repeat = Depth, activation = activation, eps = eps, dropout = dropout,
        attention_dropout = attention_dropout, drops_attention_output = family.drops_attention_output,
    )]
    pub layers: Vec<BertLayer<AnySizes>>,
    /// What [`pooled`](Self::pooled) applies.
    #[init(if = pooler, init = NORMAL, bias_init = ZEROS)]
    pub pooler: Option<LinearOf<ModelWidth, ModelWidth>>,
    /// The task heads of the checkpoint that this was loaded from. They do not run, and saving writes them again.
    #[config]
    pub heads: Unused,
    #[option(EncoderFamily::BERT)]
    pub(super) family: EncoderFamily,
    #[option(None)]
    padding_index: Option<u32>,
}

#[model]
impl AutoTextEncoder {
    fn forward(&self, input: BatchEncoding, cx: &Ctx) -> Features<AnySizes> {
        let BatchEncoding { ids, segments, mask, .. } = input;
        let mut x =
            self.words.forward(ids.clone(), cx) + self.positions.forward(self.places(&ids, &mask), cx);
        if let Some(table) = &self.segments {
            // With one token type, as in RoBERTa, both texts of a pair have it.
            let has_one = table.weight.as_dyn().dims()[0] == 1;
            x += table.forward(if has_one { segments.zeros_like() } else { segments }, cx);
        }
        let x = self.drop.forward(self.input_norm.forward(x, cx), cx);
        let mut visible = AttentionMask::visible_keys(&mask);
        if let Some(table) = &self.relative_bias {
            let bias = table.forward(buckets(&ids), cx).permute::<2, 0, 1>().unsqueeze(At::<0>);
            visible = visible.and(&AttentionMask::bias(&bias));
        }
        self.layers.iter().fold(x, |x, layer| layer.forward((x, &visible), cx))
    }
}

takes_single_texts!(AutoTextEncoder);

impl AutoTextEncoder {
    /// Its family.
    pub fn family(&self) -> EncoderFamily {
        self.family
    }

    /// The features of a position.
    pub fn width(&self) -> usize {
        self.words.weight.as_dyn().dims()[1]
    }

    /// The most tokens that it takes.
    pub fn context(&self) -> usize {
        let reserved = self.padding_index.map_or(0, |index| index as usize + 1);
        self.positions.weight.as_dyn().dims()[0].saturating_sub(reserved)
    }

    /// The first token's features, through the pooler if there is one.
    pub fn pooled(
        &self,
        features: &Features<AnySizes>,
        mask: &Mask,
        cx: &Ctx,
    ) -> Tensor<(Batch, ModelWidth)> {
        let first = Pooling::First.of(features, mask);
        self.pooler.as_ref().map_or(first.clone(), |pooler| pooler.forward(first, cx).tanh())
    }

    /// Each token's row of the position embeddings. A text starts at its first token, wherever the padding is.
    #[track_caller]
    fn places(&self, ids: &Ids, mask: &Mask) -> Ids {
        let (len, context) = (ids.raw_size(Seq), self.context());
        assert!(
            len <= context,
            "AutoTextEncoder: the input has {len} positions, but the context holds {context}"
        );
        let real = mask.cast::<i64>();
        let places = match self.padding_index {
            Some(index) => {
                let counted = real * ids.ne(index).cast::<i64>();
                counted.cumsum(Seq) * counted + i64::from(index)
            }
            None => {
                let started = real.cumsum(Seq).gt(0).cast::<i64>();
                started.cumsum(Seq) - started
            }
        };
        places.cast()
    }

    /// Builds a new head for this encoder, on its device.
    pub(super) fn head_init(&self, seed: u64) -> Init {
        let words = self.words.weight.as_dyn();
        Init::seed(seed).device(words.device()).size(Vocab, words.dims()[0]).size(ModelWidth, self.width())
    }

    /// This encoder as the body of a new head.
    pub(super) fn headless(self) -> Self {
        Self { pooler: None, heads: Unused::default(), ..self }
    }

    /// [`settings`](Architecture::settings) for the Python class that ends with `task`.
    pub(super) fn settings_for(&self, task: &str) -> Config {
        let (family, keys, layer) = (&self.family, &self.family.keys, &self.layers[0]);
        let mut config = Config::new()
            .with("model_type", family.model_type)
            .with("architectures", [format!("{}{task}", family.class)])
            .with("vocab_size", self.words.weight.as_dyn().dims()[0])
            .with("max_position_embeddings", self.positions.weight.as_dyn().dims()[0])
            .with(keys.width, self.width())
            .with(keys.hidden, layer.up.weight.as_dyn().dims()[0])
            .with(keys.heads, layer.attention.heads())
            .with(keys.depth, self.layers.len())
            .with(keys.activation, name_of(layer.act.function))
            .with(keys.dropout, self.drop.p)
            .with(keys.attention_dropout, layer.attention.dropout);
        if let Some((key, table)) = keys.segments.zip(self.segments.as_ref()) {
            config = config.with(key, table.weight.as_dyn().dims()[0]);
        }
        if let Some(key) = keys.eps {
            config = config.with(key, self.input_norm.eps);
        }
        if let Some(index) = self.padding_index {
            config = config.with("pad_token_id", index);
        }
        config
    }
}

/// The activation and the epsilon of a checkpoint's encoder.
pub(super) fn activation_and_eps(family: &EncoderFamily, config: &Config) -> Result<(Activation, f32)> {
    let eps = family.keys.eps.map_or(Ok(1e-12), |key| fraction(config, key, 1e-12))?;
    Ok((activation(config, family.keys.activation, Activation::Gelu)?, eps))
}

impl Architecture for AutoTextEncoder {
    fn fixed() -> Config {
        Config::new()
    }

    fn fixed_for(config: &Config) -> Result<Config> {
        let EncoderFamily { model_type, keys, has_relative_bias, .. } = EncoderFamily::of(config)?;
        let mut fixed = common::<Vocab>(model_type, false)
            .size::<Context>("max_position_embeddings")
            .size::<ModelWidth>(keys.width)
            .size::<Hidden>(keys.hidden)
            .size::<Heads>(keys.heads)
            .size::<Depth>(keys.depth)
            .assumed("position_embedding_type", "absolute")
            .assumed("is_decoder", false)
            .assumed("add_cross_attention", false);
        if let Some(key) = keys.segments {
            fixed = fixed.size_or::<Segments, dim![2]>(key);
        }
        Ok(if has_relative_bias { fixed.assumed("relative_attention_num_buckets", BUCKETS) } else { fixed })
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let config = files.config();
        let family = EncoderFamily::of(config)?;
        refuse_excess_depth(files, family.keys.depth)?;
        let (activation, eps) = activation_and_eps(&family, config)?;
        Ok(Self::options()
            .family(family)
            .padding_index(family.padding_index(config)?)
            .activation(activation)
            .eps(eps)
            .dropout(fraction(config, family.keys.dropout, 0.1)?)
            .attention_dropout(fraction(config, family.keys.attention_dropout, 0.1)?)
            .pooler(files.weight_names()?.iter().any(|name| name.ends_with("pooler.dense.weight"))))
    }

    fn settings(&self) -> Config {
        self.settings_for("Model")
    }

    fn own_names(&self) -> Names {
        (self.family.names)()
    }

    fn unused(&self) -> Option<&Unused> {
        Some(&self.heads)
    }

    fn keep_unused(&mut self, unused: Unused) {
        self.heads = unused;
    }
}
