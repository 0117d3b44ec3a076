//! Bad values that only a kernel can see. It notes one in host memory and carries on, so that checking
//! costs no wait; the next download or `synchronize` reports it.

use super::transfer::Pinned;
use super::{Gpu, Ptr};
use crate::ops::{index::out_of_range, softmax::bad_label};
use crate::{DType, Error, Result};
use std::sync::atomic::{AtomicU64, Ordering};

/// The kinds of `common.cuh`.
const BAD_INDEX: u64 = 1;
const BAD_LABEL: u64 = 2;
/// Its value is the size of the integer type, and its limit the bits of the `f64` that did not fit.
const BAD_CAST: u64 = 4;

/// Two words that `report` in `common.cuh` writes: the kind above the value, and the limit.
pub(super) struct Flag(Pinned);

impl Flag {
    pub fn new() -> Result<Self> {
        Pinned::new(16).map(Self)
    }

    /// A kernel's `Fault*`.
    pub fn device(&self) -> Ptr {
        self.0.device()
    }

    pub fn take(&self) -> Result<()> {
        // SAFETY: the memory is page-aligned, holds two words, and the host touches it only here.
        let [what, limit] = unsafe { &*self.0.host().cast::<[AtomicU64; 2]>() };
        let what = what.swap(0, Ordering::Acquire);
        let (value, limit) = (what as u32, limit.load(Ordering::Relaxed) as usize);
        match what >> 32 {
            0 => Ok(()),
            BAD_INDEX => Err(out_of_range(value, limit)),
            BAD_LABEL => Err(bad_label(value, limit)),
            BAD_CAST => {
                let dtype = [DType::U8, DType::U32].into_iter().find(|dtype| dtype.size() == value as usize);
                Err(dtype.unwrap_or(DType::I64).cannot_hold(f64::from_bits(limit as u64)))
            }
            _ => Err(Error::Invalid("an integer was divided by zero".into())),
        }
    }
}

impl Gpu {
    /// A kernel's `Fault*`.
    pub fn fault(&self) -> Ptr {
        self.fault.0.device()
    }
}
