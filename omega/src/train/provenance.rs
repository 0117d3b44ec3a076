//! Tells whether a run is resumed on the data that it was trained on.

use super::Checkpoint;
use super::run::Platform;
use crate::data::Feed;
use crate::{DType, DynTensor, Result};

const SAMPLE: &str = "trainer.data";
const HASHES: &str = "trainer.data_hashes";
const SUMS: &str = "trainer.data_sums";
const VALIDATION: &str = "trainer.validation_hash";

/// Fingerprints of a run's data.
pub(super) struct Provenance {
    /// Two sums for each tensor of one batch, which show what `map` and users' own data sets do.
    sample: Vec<f64>,
    /// See [`crate::data::Fingerprint`].
    hashes: [u64; 2],
    sums: [f64; 2],
    validation: Option<[u64; 2]>,
    platform: Platform,
}

impl Provenance {
    pub fn of(train: &Feed, validation: Option<&Feed>, platform: Platform) -> Self {
        let content = train.fingerprint();
        Self {
            sample: sample(train),
            hashes: content.hashes(),
            sums: content.sums(),
            validation: validation.map(|data| data.fingerprint().hashes()),
            platform,
        }
    }

    pub fn save(&self, checkpoint: &mut Checkpoint) {
        checkpoint
            .put_numbers(SAMPLE, &self.sample)
            .put_counts(HASHES, &self.hashes)
            .put_numbers(SUMS, &self.sums);
        if let Some(hashes) = self.validation {
            checkpoint.put_counts(VALIDATION, &hashes);
        }
    }

    /// Refuses a checkpoint of other data.
    pub fn check(&self, checkpoint: &Checkpoint, train: &Feed) -> Result<()> {
        let saved = if checkpoint.has(SAMPLE) { checkpoint.numbers(SAMPLE)? } else { Vec::new() };
        // Data that differ at each reading cannot be judged.
        let mut differs = differ(&self.sample, &saved) && !differ(&self.sample, &sample(train));
        if checkpoint.has(HASHES) {
            differs |= !self.is_same(checkpoint, HASHES, self.hashes)?
                || differ(&self.sums, &checkpoint.numbers(SUMS)?);
        }
        if differs {
            let problem = "is from a run on other data, or on data that were prepared in another way";
            return Err(checkpoint.refuse(format!("{problem}; to train anew, do not resume")));
        }
        Ok(())
    }

    /// Floats may have been computed, so on another platform they may round differently.
    fn is_same(&self, checkpoint: &Checkpoint, part: &str, [exact, floats]: [u64; 2]) -> Result<bool> {
        let saved = checkpoint.exactly(part)?.map(i64::cast_unsigned);
        Ok(saved == [exact, floats] || saved[0] == exact && self.platform.other_in(checkpoint).is_some())
    }

    /// Whether the checkpoint's scores were measured on other validation data, and so cannot be compared with new ones.
    pub fn has_other_validation(&self, checkpoint: &Checkpoint) -> bool {
        self.validation
            .is_some_and(|own| self.is_same(checkpoint, VALIDATION, own).is_ok_and(|is_same| !is_same))
    }
}

/// It is empty if the batch cannot be read, which training reports in its turn.
fn sample(data: &Feed) -> Vec<f64> {
    data.spread_batch().unwrap_or_default().iter().flat_map(sums).collect()
}

/// Compares pairs of a mixed sum and a sum of magnitudes, allowing for rounding.
fn differ(own: &[f64], other: &[f64]) -> bool {
    let differs = |(a, b): (&[f64], &[f64])| (a[0] - b[0]).abs().max((a[1] - b[1]).abs()) > 1e-5 * a[1];
    own.chunks_exact(2).zip(other.chunks_exact(2)).any(differs)
}

/// A sum that depends on the order of the values, and the sum of their magnitudes.
fn sums(tensor: &DynTensor) -> [f64; 2] {
    let values = tensor.cast(DType::F64).to_vec::<f64>().into_iter().filter(|value| value.is_finite());
    let add = |[mixed, size]: [f64; 2], (at, value): (u32, f64)| {
        [mixed + value * f64::from(at).sin(), size + value.abs()]
    };
    (1..).zip(values).fold([0.0; 2], add)
}
