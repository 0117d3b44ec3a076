//! Extractive question answering: the span of a context that answers a question.

use std::ops::Range;

use omega::data::text::{BatchEncoding, Tokenizer};
use omega::models::sizes::ModelWidth;
use omega::models::{Architecture, Config, Names, Pretrained};
use omega::prelude::*;
use omega::{Error, Result};

use super::encoder::{EncoderOptions, NORMAL, ZEROS};
use super::{AutoTextEncoder, EncoderFamily, takes_single_texts};
use crate::models::transformers::fraction;

/// The most tokens of an answer.
const LONGEST: usize = 30;

type Logits = Tensor<(Batch, Seq)>;
type Positions = Tensor<(Batch,), u32>;

/// An encoder of any family that gives each token's logit as the answer's first, and as its last: transformers'
/// `…ForQuestionAnswering`. Padding gets -1e9, so that it changes no loss.
///
/// Options: `encoder`, the options of that part, and `dropout = 0.0`.
#[model(options(encoder: EncoderOptions = AutoTextEncoder::options(), dropout: f32 = 0.0))]
#[derive(Debug)]
#[non_exhaustive]
pub struct AutoQuestionAnswerer {
    /// The encoder.
    #[init(|init| AutoTextEncoder::init_with(init, encoder.clone().pooler(false)))]
    pub encoder: AutoTextEncoder,
    /// The dropout after it.
    #[init(p = dropout)]
    pub drop: Dropout,
    /// The last layer.
    #[init(init = NORMAL, bias_init = ZEROS)]
    pub qa_outputs: LinearOf<ModelWidth, dim![2]>,
}

#[model]
impl AutoQuestionAnswerer {
    fn forward(&self, input: BatchEncoding, cx: &Ctx) -> (Logits, Logits) {
        let padding = input.mask.cast::<u32>().eq(0);
        let both = self.qa_outputs.forward(self.drop.forward(self.encoder.forward(input, cx), cx), cx);
        [0, 1].map(|end| both.select(Last, end).masked_fill(&padding, -1e9)).into()
    }
}

takes_single_texts!(AutoQuestionAnswerer);

/// What [`AutoQuestionAnswerer::answer`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The answer, as the context spells it.
    pub text: String,
    /// Its bytes in the context.
    pub span: Range<usize>,
    /// The probability of its first token times that of its last, among the context's tokens.
    pub score: f32,
}

impl AutoQuestionAnswerer {
    /// `encoder` under an untrained head.
    pub fn from_encoder(encoder: AutoTextEncoder, seed: u64) -> Result<Self> {
        let options = LinearOf::<ModelWidth, dim![2]>::options().init(NORMAL).bias_init(ZEROS);
        let qa_outputs = encoder.head_init(seed).build_with(options)?;
        let dropout = encoder.family.keys.span_dropout.map_or(0.0, |_| encoder.drop.p);
        let drop = Init::default().build_with(Dropout::options().p(dropout))?;
        Ok(Self { encoder: encoder.headless(), drop, qa_outputs })
    }

    /// The mean cross-entropy of the positions of the answers' first and last tokens.
    #[track_caller]
    pub fn loss((starts, ends): &(Logits, Logits), (first, last): &(Positions, Positions)) -> Tensor<()> {
        (cross_entropy(starts, first) + cross_entropy(ends, last)) * 0.5
    }

    /// The most probable span of up to 30 tokens. It is an error if the texts do not fit the model's context.
    pub fn answer(&self, tokenizer: &Tokenizer, question: &str, context: &str) -> Result<Answer> {
        let input = BatchEncoding::pair(&tokenizer.plain(), question, context)?;
        let (ids, spans): (Vec<_>, Vec<_>) = tokenizer.encode_with_offsets(context)?.into_iter().unzip();
        let found =
            (!ids.is_empty()).then(|| input.ids.to_vec().windows(ids.len()).rposition(|part| part == ids));
        let Some(offset) = found.flatten() else {
            return Err(Error::Invalid("the context has no tokens that could be an answer".into()));
        };
        let (starts, ends) = self.predict(input.to(self.qa_outputs.weight.as_dyn().device()));
        let [starts, ends] =
            [starts, ends].map(|all| all.narrow(Seq, offset, ids.len()).softmax(Last).to_vec());
        let candidates =
            (0..ids.len()).flat_map(|first| (first..ids.len()).take(LONGEST).map(move |last| (first, last)));
        let scored =
            candidates.map(|(first, last)| (starts[first] * ends[last], spans[first].start..spans[last].end));
        let (score, span) = scored.max_by(|one, other| one.0.total_cmp(&other.0)).expect("there is a token");
        // A token may hold the space before its word.
        let text = context[span.clone()].trim_start();
        Ok(Answer { text: text.into(), span: span.end - text.len()..span.end, score })
    }
}

impl Architecture for AutoQuestionAnswerer {
    fn fixed() -> Config {
        Config::new()
    }

    fn fixed_for(config: &Config) -> Result<Config> {
        EncoderFamily::of(config)?.refuse_other_tasks(config, &["ForQuestionAnswering"])?;
        AutoTextEncoder::fixed_for(config)
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let key = EncoderFamily::of(files.config())?.keys.span_dropout;
        let dropout = key.map_or(Ok(0.0), |key| fraction(files.config(), key, 0.1))?;
        Ok(Self::options().encoder(AutoTextEncoder::options_from(files)?).dropout(dropout))
    }

    fn settings(&self) -> Config {
        // transformers sizes this head by the labels, of which a classifier's settings may have more than two.
        let config = self.encoder.settings_for("ForQuestionAnswering");
        let config = config.with("id2label", ()).with("label2id", ()).with("num_labels", ());
        self.encoder
            .family
            .keys
            .span_dropout
            .into_iter()
            .fold(config, |config, key| config.with(key, self.drop.p))
    }

    fn own_names(&self) -> Names {
        self.encoder.family.names_under_head()
    }
}
