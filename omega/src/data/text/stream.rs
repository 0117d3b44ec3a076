//! One long sequence of ids, and the windows that a language model sees of it.

use std::ops::Range;

use super::{Corpus, Ids};
use crate::data::{Dataset, Fingerprint, Samples};
use crate::loss::IGNORE;
use crate::{Error, Result, Tensor};

/// One long sequence of ids. Clones and parts share them. See [`Corpus::stream`].
#[derive(Clone, Debug)]
pub struct Stream {
    corpus: Corpus,
    range: Range<usize>,
}

impl Stream {
    pub(super) fn new(corpus: Corpus) -> Self {
        Self { range: 0..corpus.ids().len(), corpus }
    }

    /// The ids.
    pub fn ids(&self) -> &[u32] {
        &self.corpus.ids()[self.range.clone()]
    }

    /// The first `share` of the ids, rounded down, and the rest.
    #[track_caller]
    pub fn split(&self, share: f64) -> (Self, Self) {
        assert!((0.0..=1.0).contains(&share), "split: the share {share} must be from 0 to 1");
        let middle = self.range.start + (self.range.len() as f64 * share) as usize;
        let part = |range| Self { corpus: self.corpus.clone(), range };
        (part(self.range.start..middle), part(middle..self.range.end))
    }

    /// Windows that follow one another, so that every id but the first is a target exactly once.
    ///
    /// Where the last window runs past the end, its targets are [`IGNORE`].
    pub fn windows(&self, len: usize) -> Result<Windows> {
        self.check(len, 2)?;
        Ok(Windows {
            stream: self.clone(),
            window_len: len,
            count: (self.range.len() - 1).div_ceil(len),
            is_random: false,
        })
    }

    /// Whole windows at random places, drawn anew in each epoch of a shuffled loader. An epoch has as many as would
    /// fit side by side.
    pub fn random_windows(&self, len: usize) -> Result<Windows> {
        self.check(len, len.saturating_add(1))?;
        Ok(Windows {
            stream: self.clone(),
            window_len: len,
            count: (self.range.len() - 1) / len,
            is_random: true,
        })
    }

    fn check(&self, len: usize, needed: usize) -> Result<()> {
        match self.range.len() {
            _ if len == 0 => Err(Error::Invalid("a window must have at least one token".into())),
            _ if len > self.corpus.context => Err(Error::Invalid(format!(
                "a window has {len} tokens, but the model's context holds only {}",
                self.corpus.context
            ))),
            found if found < needed => Err(Error::Invalid(format!(
                "windows of {len} need a text of at least {needed} tokens, but this has {found}"
            ))),
            _ => Ok(()),
        }
    }
}

impl From<Vec<u32>> for Stream {
    fn from(ids: Vec<u32>) -> Self {
        Self::new(Corpus::from_iter([ids]))
    }
}

/// A data set of `(ids, the ids one place later)`. See [`Stream::windows`] and [`Stream::random_windows`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Windows {
    stream: Stream,
    window_len: usize,
    count: usize,
    is_random: bool,
}

impl Windows {
    /// Makes an epoch of random windows this many, or keeps at most this many of consecutive ones.
    pub fn count(self, count: usize) -> Self {
        Self { count: if self.is_random { count } else { count.min(self.count) }, ..self }
    }

    /// Leaves out a last window that runs past the end, so that no target is [`IGNORE`].
    pub fn drop_last(self) -> Self {
        let whole = (self.stream.range.len() - 1) / self.window_len;
        if self.is_random { self } else { self.count(whole) }
    }
}

impl Dataset for Windows {
    type Batch = (Ids, Ids);

    fn len(&self) -> usize {
        self.count
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let (all, len, rows) = (self.stream.ids(), self.window_len, samples.rows());
        let (mut ids, mut targets) = (vec![0; rows.len() * len], vec![IGNORE; rows.len() * len]);
        for ((ids, targets), &row) in ids.chunks_mut(len).zip(targets.chunks_mut(len)).zip(rows) {
            let start = if self.is_random { samples.random(row).below(all.len() - len) } else { row * len };
            let kept = len.min(all.len() - 1 - start);
            ids[..kept].copy_from_slice(&all[start..][..kept]);
            targets[..kept].copy_from_slice(&all[start + 1..][..kept]);
        }
        Ok((Tensor::from_vec(ids, &[rows.len(), len])?, Tensor::from_vec(targets, &[rows.len(), len])?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        let (all, len) = (self.stream.ids(), self.window_len);
        into.count(len);
        if self.is_random {
            into.ids(all);
            rows.iter().for_each(|&row| into.count(row));
        } else {
            rows.iter().for_each(|&row| into.ids(&all[row * len..all.len().min(row * len + len + 1)]));
        }
    }
}
