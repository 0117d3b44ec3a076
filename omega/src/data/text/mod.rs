//! Text as token ids: a [`Tokenizer`] makes a [`Corpus`], whose rows are [padded](Corpus::padded) into batches or
//! joined into a [`Stream`] that is cut into windows.
//!
//! ```
//! use omega::data::text::Vocabulary;
//! use omega::prelude::*;
//!
//! let reviews = ["A fine film.", "Dull, dull, dull."];
//! let tokenizer = Vocabulary::words().lowercase().fit(&reviews)?;
//! let data = tokenizer.encode_all(&reviews)?.padded().labelled(vec![1, 0])?;
//! for batch in &data.batches(2) {
//!     let ((ids, mask), labels) = batch?;
//!     assert_eq!((ids.dims(), mask.dims(), labels.dims()), (&[2, 6][..], &[2, 6][..], &[2][..]));
//! }
//! # Ok::<(), omega::Error>(())
//! ```

mod batch_encoding;
mod cache;
mod corpus;
mod decoder;
mod escape;
#[cfg(feature = "tokenizers")]
mod hugging_face;
mod padded;
mod split;
mod stream;
mod texts;
mod tokenizer;
mod vocabulary;

pub use batch_encoding::BatchEncoding;
pub use cache::TokenCache;
pub use corpus::Corpus;
pub use decoder::Decoder;
pub(crate) use escape::{escape, escape_starts};
pub use padded::{Labelled, NextTokens, Padded};
pub use stream::{Stream, Windows};
pub use texts::{Lines, Texts};
pub use tokenizer::Tokenizer;
pub use vocabulary::Vocabulary;

use crate::{Batch, Seq, Tensor};

/// A batch of token ids.
pub type Ids = Tensor<(Batch, Seq), u32>;

/// True for the tokens of a batch, and false for its padding.
pub type Mask = Tensor<(Batch, Seq), bool>;
