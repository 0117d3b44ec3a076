//! Rows of different lengths as batches.

use std::sync::Arc;

use super::{Corpus, Ids, Mask};
use crate::data::{Dataset, Fingerprint, Samples};
use crate::loss::IGNORE;
use crate::{Batch, Element, Error, Result, Seq, Tensor};

/// A data set of `(ids, mask)`, in which each batch is as long as its longest row. See [`Corpus::padded`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Padded {
    corpus: Corpus,
    pad: u32,
    len: Option<usize>,
    is_on_left: bool,
}

impl Padded {
    pub(super) fn new(corpus: Corpus, pad: u32) -> Self {
        Self { corpus, pad, len: None, is_on_left: false }
    }

    /// Pads or cuts every row to this length, so that all batches have one shape.
    ///
    /// [`Tokenizer::with_max_len`](super::Tokenizer::with_max_len) cuts without losing the end token.
    #[track_caller]
    pub fn to_len(self, len: usize) -> Self {
        assert!(len > 0, "to_len: the length must be at least 1");
        Self { len: Some(len), ..self }
    }

    /// Puts the padding before the tokens, so that all rows end together. The mask tells where they start.
    pub fn on_left(self) -> Self {
        Self { is_on_left: true, ..self }
    }

    /// Adds a class for each row.
    pub fn labelled(self, labels: Vec<u32>) -> Result<Labelled> {
        check_count("labels", labels.len(), self.corpus.len())?;
        Ok(Labelled { rows: self, labels: labels.into() })
    }

    /// Makes each token the target of the one before it, for a language model. These batches have no mask, so
    /// their padding always comes last, where a causal model never sees it.
    pub fn next_tokens(self) -> NextTokens {
        NextTokens { rows: Self { is_on_left: false, ..self }, prompts: None }
    }

    /// A tensor of `value(row, position)` for the first `kept(row)` positions of each row, and of `filler` elsewhere.
    fn fill<E: Element>(
        &self,
        samples: &Samples,
        kept: &dyn Fn(usize) -> usize,
        filler: E,
        value: &dyn Fn(usize, usize) -> E,
    ) -> Result<Tensor<(Batch, Seq), E>> {
        let rows = samples.rows();
        // A batch of empty rows still gets one position, since layers that pool need one.
        let len = self.len.unwrap_or_else(|| rows.iter().map(|&row| kept(row)).fold(1, usize::max));
        if len > self.corpus.context {
            let cause = match rows.iter().find(|&&row| self.len.is_none() && kept(row) == len) {
                Some(row) => format!("row {} has {} tokens", row + 1, self.corpus.row(*row).len()),
                None => format!("the rows are padded to {len} tokens"),
            };
            return Err(too_long(&cause, self.corpus.context));
        }
        let mut values = vec![filler; rows.len() * len];
        for (line, &row) in values.chunks_mut(len).zip(rows) {
            let kept = kept(row).min(len);
            let start = if self.is_on_left { len - kept } else { 0 };
            for (position, cell) in line[start..start + kept].iter_mut().enumerate() {
                *cell = value(row, position);
            }
        }
        Tensor::from_vec(values, &[rows.len(), len])
    }
}

pub(super) fn too_long(cause: &str, context: usize) -> Error {
    Error::Invalid(format!(
        "{cause}, but the model's context holds only {context}; `with_max_len({context})` makes the tokenizer cut its texts"
    ))
}

fn check_count(what: &str, count: usize, rows: usize) -> Result<()> {
    if count == rows {
        Ok(())
    } else {
        Err(Error::Invalid(format!("there are {count} {what} for {rows} rows")))
    }
}

impl Dataset for Padded {
    type Batch = (Ids, Mask);

    fn len(&self) -> usize {
        self.corpus.len()
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let kept = |row| self.corpus.row(row).len();
        let ids = self.fill(samples, &kept, self.pad, &|row, position| self.corpus.row(row)[position])?;
        Ok((ids, self.fill(samples, &kept, false, &|_, _| true)?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        into.ids(&[self.pad, self.is_on_left.into()]);
        into.count(self.len.unwrap_or(0));
        rows.iter().for_each(|&row| into.ids(self.corpus.row(row)));
    }
}

/// A data set of `((ids, mask), labels)`. See [`Padded::labelled`].
#[derive(Clone, Debug)]
pub struct Labelled {
    rows: Padded,
    labels: Arc<[u32]>,
}

impl Dataset for Labelled {
    type Batch = ((Ids, Mask), Tensor<(Batch,), u32>);

    fn len(&self) -> usize {
        self.labels.len()
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let labels = samples.rows().iter().map(|&row| self.labels[row]).collect();
        Ok((self.rows.batch(samples)?, Tensor::from_vec(labels, &[samples.rows().len()])?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.rows.fingerprint(rows, into);
        into.ids(&rows.iter().map(|&row| self.labels[row]).collect::<Vec<_>>());
    }
}

/// A data set of `(ids, targets)`, in which the target of padding is [`IGNORE`]. See [`Padded::next_tokens`].
///
/// There is no mask, because a causal model never looks at padding that comes after the tokens.
#[derive(Clone, Debug)]
pub struct NextTokens {
    rows: Padded,
    prompts: Option<Arc<[usize]>>,
}

impl NextTokens {
    /// Makes no target of the first `lens[row]` tokens of each row, so that only the reply is learned.
    pub fn after_prompts(self, lens: Vec<usize>) -> Result<Self> {
        check_count("prompts", lens.len(), self.len())?;
        Ok(Self { prompts: Some(lens.into()), ..self })
    }
}

impl Dataset for NextTokens {
    type Batch = (Ids, Ids);

    fn len(&self) -> usize {
        self.rows.len()
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let Padded { corpus, pad, .. } = &self.rows;
        let kept = |row| corpus.row(row).len().saturating_sub(1);
        let target = |row: usize, position: usize| match &self.prompts {
            Some(prompts) if position + 1 < prompts[row] => IGNORE,
            _ => corpus.row(row)[position + 1],
        };
        let ids = self.rows.fill(samples, &kept, *pad, &|row, position| corpus.row(row)[position])?;
        Ok((ids, self.rows.fill(samples, &kept, IGNORE, &target)?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.rows.fingerprint(rows, into);
        self.prompts.iter().for_each(|prompts| rows.iter().for_each(|&row| into.count(prompts[row])));
    }
}
