//! The frozen base under adapters, which a checkpoint knows by its hashes and does not hold.

use std::hash::Hasher;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use twox_hash::XxHash64;

use super::DynParam;
use crate::{DType, Result};

/// How many values are widened at a time.
const CHUNK: usize = 1 << 20;

impl DynParam {
    /// Whether it has been neither unfrozen nor written since its model got adapters.
    pub(crate) fn is_base(&self) -> bool {
        self.0.is_base.load(Relaxed)
    }

    /// XXH64 of its values as `f32`, without any adapter's change. It is computed once for each version.
    pub(crate) fn digest(&self) -> Result<u64> {
        let (mut known, version) =
            (self.0.digest.lock().unwrap_or_else(PoisonError::into_inner), self.version());
        if let Some((_, digest)) = known.filter(|&(of, _)| of == version) {
            return Ok(digest);
        }
        let (stored, mut hasher) = (super::State::Param(self).stored().array, XxHash64::with_seed(0));
        match *stored.dims() {
            [rows, columns] => {
                let step = CHUNK.div_ceil(columns.max(1));
                for start in (0..rows).step_by(step) {
                    hasher.write(
                        &stored.narrow(0, start, step.min(rows - start))?.cast(DType::F32)?.to_bytes()?,
                    );
                }
            }
            _ => hasher.write(&stored.to_bytes()?),
        }
        Ok(known.insert((version, hasher.finish())).1)
    }
}
