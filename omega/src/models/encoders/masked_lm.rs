//! Masked language modelling: the token behind each mask.

use omega::Result;
use omega::data::text::BatchEncoding;
use omega::models::sizes::{ModelWidth, Vocab};
use omega::models::{Architecture, Config, Names, Pretrained};
use omega::nn::{Activate, Activation};
use omega::prelude::*;

use super::encoder::{EncoderOptions, NORMAL, ZEROS, activation_and_eps};
use super::{AutoTextEncoder, EncoderFamily, takes_single_texts};

type HeadOptions = <MaskedLmHead as Module>::Options;

/// The layers between an encoder's features and the logits of its vocabulary.
///
/// Options: `activation = Activation::Gelu` and `eps = 1e-12`.
#[model(options(activation: Activation = Activation::Gelu, eps: f32 = 1e-12))]
#[derive(Debug)]
#[non_exhaustive]
pub struct MaskedLmHead {
    /// The first.
    #[init(init = NORMAL, bias_init = ZEROS)]
    pub dense: LinearOf<ModelWidth, ModelWidth>,
    /// Its function.
    #[init(function = activation)]
    pub act: Activate,
    /// The norm after it.
    #[init(eps = eps)]
    pub norm: LayerNormOf<ModelWidth>,
    /// The last, whose weight is the encoder's table of words.
    #[init(init = ZEROS, bias_init = ZEROS)]
    pub decoder: LinearOf<ModelWidth, Vocab>,
}

/// An encoder of any family that gives logits over the vocabulary for each position: transformers' `…ForMaskedLM`.
/// [`BatchEncoding::mask_tokens`] makes its training data.
///
/// Options: `encoder` and `head`, the options of those parts.
#[model(
    options(encoder: EncoderOptions = AutoTextEncoder::options(), head: HeadOptions = MaskedLmHead::options()),
    tie(head.decoder.weight = encoder.words.weight),
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct AutoMaskedLm {
    /// The encoder.
    #[init(|init| AutoTextEncoder::init_with(init, encoder.clone().pooler(false)))]
    pub encoder: AutoTextEncoder,
    /// The head.
    #[init(|init| MaskedLmHead::init_with(init, head.clone()))]
    pub head: MaskedLmHead,
}

#[model]
impl AutoMaskedLm {
    fn forward(&self, input: BatchEncoding, cx: &Ctx) -> Tensor<(Batch, Seq, Vocab)> {
        let MaskedLmHead { dense, act, norm, decoder } = &self.head;
        decoder.forward(
            norm.forward(act.forward(dense.forward(self.encoder.forward(input, cx), cx), cx), cx),
            cx,
        )
    }
}

takes_single_texts!(AutoMaskedLm);

fn head_options(family: &EncoderFamily, (activation, eps): (Activation, f32)) -> HeadOptions {
    MaskedLmHead::options().activation(family.masked_lm.activation.unwrap_or(activation)).eps(eps)
}

impl AutoMaskedLm {
    /// `encoder` under an untrained head.
    pub fn from_encoder(encoder: AutoTextEncoder, seed: u64) -> Result<Self> {
        let options = head_options(&encoder.family, (encoder.layers[0].act.function, encoder.input_norm.eps));
        let mut head: MaskedLmHead = encoder.head_init(seed).build_with(options)?;
        head.decoder.weight = encoder.words.weight.share();
        Ok(Self { encoder: encoder.headless(), head })
    }
}

impl Architecture for AutoMaskedLm {
    fn fixed() -> Config {
        Config::new()
    }

    fn fixed_for(config: &Config) -> Result<Config> {
        EncoderFamily::of(config)?.refuse_other_tasks(config, &["ForMaskedLM", "ForPreTraining"])?;
        Ok(AutoTextEncoder::fixed_for(config)?.assumed("tie_word_embeddings", true))
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let family = EncoderFamily::of(files.config())?;
        let head = head_options(&family, activation_and_eps(&family, files.config())?);
        Ok(Self::options().encoder(AutoTextEncoder::options_from(files)?).head(head))
    }

    fn settings(&self) -> Config {
        self.encoder.settings_for("ForMaskedLM").with("tie_word_embeddings", true)
    }

    fn own_names(&self) -> Names {
        let (names, theirs) = (self.encoder.family.names_under_head(), self.encoder.family.masked_lm);
        names
            .rename("head.dense.", theirs.dense)
            .rename("head.norm.", theirs.norm)
            .rename("head.decoder.weight", theirs.weight)
            .rename("head.decoder.bias", theirs.bias)
    }
}
