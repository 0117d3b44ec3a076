//! What a loader asks a data set for.

use crate::Random;

/// The rows of one batch, and the random numbers that go with them.
#[derive(Clone, Debug)]
pub struct Samples {
    rows: Vec<usize>,
    epoch: Random,
    is_train: bool,
}

impl Samples {
    /// These rows for evaluation, so with no augmentation.
    pub fn eval(rows: impl IntoIterator<Item = usize>) -> Self {
        Self { is_train: false, ..Self::train(rows, 0, 0) }
    }

    /// These rows for training, in one epoch of a seeded run.
    pub fn train(rows: impl IntoIterator<Item = usize>, seed: u64, epoch: usize) -> Self {
        Self { rows: rows.into_iter().collect(), epoch: Random::new(seed).fork(epoch as u64), is_train: true }
    }

    /// The rows to fetch, in order.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// Whether the batch is for training, and so should be augmented.
    pub fn is_train(&self) -> bool {
        self.is_train
    }

    /// The random numbers for one row. They depend on the seed, the epoch and `row`, and on nothing else.
    pub fn random(&self, row: usize) -> Random {
        self.epoch.fork(0).fork(row as u64)
    }

    /// The random numbers for what concerns the whole batch, such as mixup's pairing.
    pub fn batch_random(&self) -> Random {
        self.epoch.fork(1).fork(self.rows.first().map_or(0, |&row| row as u64))
    }

    /// The same request for other rows, as a data set that wraps another passes it on.
    pub fn with_rows(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { rows: rows.into_iter().collect(), epoch: self.epoch.clone(), is_train: self.is_train }
    }

    /// The same rows with other random numbers, so that two stages of augmentation do not draw the same ones.
    pub(super) fn next_stage(&self) -> Self {
        Self { epoch: self.epoch.fork(2), ..self.clone() }
    }
}
