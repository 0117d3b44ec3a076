//! Tells whether a run is resumed on the data that it was trained on.

use super::Checkpoint;
use crate::data::Feed;
use crate::{DType, DynTensor, Result};

const PART: &str = "trainer.data";

/// Two sums for each tensor of one batch. They are no checksum, since another processor may round the data otherwise.
#[derive(Default)]
pub(super) struct Fingerprint(Vec<f64>);

impl Fingerprint {
    /// It is empty if the batch cannot be read, which training reports in its turn.
    pub fn of(data: &Feed) -> Self {
        Self(data.spread_batch().unwrap_or_default().iter().flat_map(sums).collect())
    }

    pub fn save(&self, checkpoint: &mut Checkpoint) {
        checkpoint.put_numbers(PART, &self.0);
    }

    /// Refuses a checkpoint of other data. Data that differ at each reading cannot be judged.
    pub fn check(&self, checkpoint: &Checkpoint, data: &Feed) -> Result<()> {
        let saved = Self(if checkpoint.has(PART) { checkpoint.numbers(PART)? } else { Vec::new() });
        if self.differs_from(&saved) && !self.differs_from(&Self::of(data)) {
            let problem = "is from a run on other data, or on data that were prepared in another way";
            return Err(checkpoint.refuse(format!("{problem}; to train anew, do not resume")));
        }
        Ok(())
    }

    fn differs_from(&self, other: &Self) -> bool {
        let differs = |(a, b): (&[f64], &[f64])| (a[0] - b[0]).abs().max((a[1] - b[1]).abs()) > 1e-5 * a[1];
        self.0.chunks_exact(2).zip(other.0.chunks_exact(2)).any(differs)
    }
}

/// A sum that depends on the order of the values, and the sum of their sizes.
fn sums(tensor: &DynTensor) -> [f64; 2] {
    let values = tensor.cast(DType::F64).to_vec::<f64>().into_iter().filter(|value| value.is_finite());
    let add = |[mixed, size]: [f64; 2], (at, value): (u32, f64)| {
        [mixed + value * f64::from(at).sin(), size + value.abs()]
    };
    (1..).zip(values).fold([0.0; 2], add)
}
