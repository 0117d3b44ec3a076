//! A label for each text, pair or token, and the ranking of documents by such a score.

use omega::data::text::{BatchEncoding, Tokenizer};
use omega::models::sizes::{Labels, ModelWidth};
use omega::models::{Architecture, Config, Names, Pooling, Pretrained};
use omega::prelude::*;
use omega::{Error, Result};

use super::encoder::{EncoderOptions, NORMAL, ZEROS};
use super::{AutoTextEncoder, BATCH, EncoderFamily, takes_single_texts};
use crate::models::labels::{labels_of, with_labels};
use crate::models::transformers::fraction;

type HeadOptions = <ClassifierHead as Module>::Options;

/// Dropout, and a linear layer with an output for each label.
///
/// Options: `labels`, their names, and `dropout = 0.0`.
#[model(options(dropout: f32 = 0.0))]
#[derive(Debug)]
#[non_exhaustive]
pub struct ClassifierHead {
    /// The dropout.
    #[init(p = dropout)]
    pub drop: Dropout,
    /// The linear layer.
    #[init(|init| {
        init.set_size(Labels, labels.len());
        LinearOf::init_with(init, LinearOf::<ModelWidth, Labels>::options().init(NORMAL).bias_init(ZEROS))
    })]
    pub linear: LinearOf<ModelWidth, Labels>,
    #[option(vec!["LABEL_0".into(), "LABEL_1".into()])]
    labels: Vec<String>,
}

impl ClassifierHead {
    /// `dropout_key` is that of the head's own dropout, if the family has one.
    fn options_from(
        files: &Pretrained,
        family: &EncoderFamily,
        dropout_key: Option<&str>,
    ) -> Result<HeadOptions> {
        let usual = fraction(files.config(), family.keys.dropout, 0.1)?;
        let dropout = dropout_key.map_or(Ok(usual), |key| fraction(files.config(), key, usual))?;
        Ok(Self::options().labels(labels_of(files)?).dropout(dropout))
    }

    fn untrained(init: &mut Init, encoder: &AutoTextEncoder, labels: &[impl AsRef<str>]) -> Result<Self> {
        if labels.is_empty() {
            return Err(Error::Invalid("a classifier needs at least one label".into()));
        }
        let labels = labels.iter().map(|label| label.as_ref().into()).collect();
        init.build_with(Self::options().labels(labels).dropout(encoder.drop.p))
    }

    fn added_to(&self, config: Config, dropout_key: Option<&str>) -> Config {
        dropout_key
            .into_iter()
            .fold(with_labels(config, &self.labels), |config, key| config.with(key, self.drop.p))
    }
}

/// An encoder of any family that gives logits for each text or pair: transformers' `…ForSequenceClassification`.
///
/// Options: `encoder` and `head`, the options of those parts.
#[model(options(encoder: EncoderOptions = AutoTextEncoder::options(), head: HeadOptions = ClassifierHead::options()))]
#[derive(Debug)]
#[non_exhaustive]
pub struct AutoSequenceClassifier {
    /// The encoder.
    #[init(|init| AutoTextEncoder::init_with(init, encoder.clone().pooler(false)))]
    pub encoder: AutoTextEncoder,
    /// The layer on the first token's features. It is BERT's pooler.
    #[init(init = NORMAL, bias_init = ZEROS)]
    pub pre_classifier: LinearOf<ModelWidth, ModelWidth>,
    /// The last layer.
    #[init(|init| ClassifierHead::init_with(init, head.clone()))]
    pub head: ClassifierHead,
}

#[model]
impl AutoSequenceClassifier {
    fn forward(&self, input: BatchEncoding, cx: &Ctx) -> Tensor<(Batch, Labels)> {
        let (form, drop, mask) = (self.encoder.family.sequence_head, &self.head.drop, input.mask.clone());
        let first = Pooling::First.of(&self.encoder.forward(input, cx), &mask);
        let x =
            self.pre_classifier.forward(if form.drops_input { drop.forward(first, cx) } else { first }, cx);
        self.head.linear.forward(drop.forward(if form.is_relu { x.relu() } else { x.tanh() }, cx), cx)
    }
}

impl AutoSequenceClassifier {
    /// `encoder` under an untrained head for these labels. The head starts from the encoder's pooler, if it has one.
    pub fn from_encoder(mut encoder: AutoTextEncoder, labels: &[impl AsRef<str>], seed: u64) -> Result<Self> {
        let mut init = encoder.head_init(seed);
        let head = ClassifierHead::untrained(&mut init, &encoder, labels)?;
        let options = LinearOf::<ModelWidth, ModelWidth>::options().init(NORMAL).bias_init(ZEROS);
        let pre_classifier = encoder.pooler.take().map_or_else(|| init.build_with(options), Ok)?;
        Ok(Self { encoder: encoder.headless(), pre_classifier, head })
    }

    /// The name of each logit.
    pub fn labels(&self) -> &[String] {
        &self.head.labels
    }

    /// Reranks with a cross-encoder, which has one label: each document's index and logit, the best first.
    pub fn rank(
        &self,
        tokenizer: &Tokenizer,
        query: &str,
        documents: &[impl AsRef<str>],
    ) -> Result<Vec<(usize, f32)>> {
        if self.labels().len() != 1 {
            return Err(Error::Invalid(format!(
                "ranking needs one label, but the model has {:?}",
                self.labels()
            )));
        }
        let (device, mut scores) = (self.encoder.words.weight.as_dyn().device(), Vec::new());
        for batch in documents.chunks(BATCH) {
            let pairs: Vec<_> = batch.iter().map(|document| (query, document.as_ref())).collect();
            let among = |error| {
                let (first, last) = (scores.len() + 1, scores.len() + batch.len());
                Error::Invalid(format!("among the documents {first} to {last}, {error}"))
            };
            let input = BatchEncoding::pairs(tokenizer, &pairs).map_err(among)?;
            scores.extend(self.predict(input.to(device)).to_vec());
        }
        let mut ranked: Vec<_> = scores.into_iter().enumerate().collect();
        ranked.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        Ok(ranked)
    }
}

impl Architecture for AutoSequenceClassifier {
    fn fixed() -> Config {
        Config::new()
    }

    fn fixed_for(config: &Config) -> Result<Config> {
        EncoderFamily::of(config)?.refuse_other_tasks(config, &["ForSequenceClassification"])?;
        AutoTextEncoder::fixed_for(config)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let family = EncoderFamily::of(files.config())?;
        let head = ClassifierHead::options_from(files, &family, family.keys.sequence_dropout)?;
        Ok(Self::options().encoder(AutoTextEncoder::options_from(files)?).head(head))
    }

    fn settings(&self) -> Config {
        let config = self.encoder.settings_for("ForSequenceClassification");
        self.head.added_to(config, self.encoder.family.keys.sequence_dropout)
    }

    fn own_names(&self) -> Names {
        let (names, form) = (self.encoder.family.names_under_head(), self.encoder.family.sequence_head);
        names.rename("pre_classifier.", form.dense).rename("head.linear.", form.output)
    }
}

/// An encoder of any family that gives logits for each token: transformers' `…ForTokenClassification`.
///
/// Options: `encoder` and `head`, the options of those parts.
#[model(options(encoder: EncoderOptions = AutoTextEncoder::options(), head: HeadOptions = ClassifierHead::options()))]
#[derive(Debug)]
#[non_exhaustive]
pub struct AutoTokenClassifier {
    /// The encoder.
    #[init(|init| AutoTextEncoder::init_with(init, encoder.clone().pooler(false)))]
    pub encoder: AutoTextEncoder,
    /// The last layer.
    #[init(|init| ClassifierHead::init_with(init, head.clone()))]
    pub head: ClassifierHead,
}

#[model]
impl AutoTokenClassifier {
    fn forward(&self, input: BatchEncoding, cx: &Ctx) -> Tensor<(Batch, Seq, Labels)> {
        self.head.linear.forward(self.head.drop.forward(self.encoder.forward(input, cx), cx), cx)
    }
}

impl AutoTokenClassifier {
    /// `encoder` under an untrained head for these labels.
    pub fn from_encoder(encoder: AutoTextEncoder, labels: &[impl AsRef<str>], seed: u64) -> Result<Self> {
        let head = ClassifierHead::untrained(&mut encoder.head_init(seed), &encoder, labels)?;
        Ok(Self { encoder: encoder.headless(), head })
    }

    /// The name of each logit.
    pub fn labels(&self) -> &[String] {
        &self.head.labels
    }
}

impl Architecture for AutoTokenClassifier {
    fn fixed() -> Config {
        Config::new()
    }

    fn fixed_for(config: &Config) -> Result<Config> {
        EncoderFamily::of(config)?.refuse_other_tasks(config, &["ForTokenClassification"])?;
        AutoTextEncoder::fixed_for(config)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let family = EncoderFamily::of(files.config())?;
        let head = ClassifierHead::options_from(files, &family, family.keys.token_dropout)?;
        Ok(Self::options().encoder(AutoTextEncoder::options_from(files)?).head(head))
    }

    fn settings(&self) -> Config {
        let config = self.encoder.settings_for("ForTokenClassification");
        self.head.added_to(config, self.encoder.family.keys.token_dropout)
    }

    fn own_names(&self) -> Names {
        self.encoder.family.names_under_head().rename("head.linear.", "classifier.")
    }
}

takes_single_texts!(AutoSequenceClassifier, AutoTokenClassifier);
