//! The text encoders that descend from BERT, as one model with settings, and the heads of their tasks.

mod bert;
mod classification;
mod distilbert;
mod encoder;
mod family;
mod masked_lm;
mod mpnet;
mod question_answering;
mod roberta;
mod sentence_transformer;

pub use classification::{AutoSequenceClassifier, AutoTokenClassifier, ClassifierHead};
pub use encoder::AutoTextEncoder;
pub use family::EncoderFamily;
pub use masked_lm::{AutoMaskedLm, MaskedLmHead};
pub use question_answering::{Answer, AutoQuestionAnswerer};
pub use sentence_transformer::SentenceTransformer;

/// The texts that run together where a call takes any number of them.
const BATCH: usize = 16;

/// Lets a model take the `(ids, mask)` of a padded corpus, as texts that are no pairs.
macro_rules! takes_single_texts {
    ($($model:ty),*) => {$(
        impl Layer<(omega::data::text::Ids, omega::data::text::Mask)> for $model {
            type Out = <Self as Layer<BatchEncoding>>::Out;

            #[track_caller]
            fn forward(&self, x: (omega::data::text::Ids, omega::data::text::Mask), cx: &Ctx) -> Self::Out {
                self.forward(BatchEncoding::from(x), cx)
            }
        }
    )*};
}
use takes_single_texts;
