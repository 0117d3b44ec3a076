//! Noticing a NaN or an infinity.
//!
//! A fast kernel may multiply by zeros that the formula does not have, or mix values and then take them apart. That
//! is exact only for finite values, so such a kernel watches for the others, and leaves them to a plainer one.

use super::simd::{Simd, for_lanes, with_simd};
use super::threads;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Zero in each lane that has seen only finite values, and NaN in the others.
pub(super) struct FiniteCheck<S: Simd>(S, S::V);

impl<S: Simd> FiniteCheck<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        Self(s, s.zero())
    }

    /// Looks at the first `n` lanes.
    #[inline(always)]
    pub fn see(&mut self, v: S::V, n: usize) {
        let s = self.0;
        self.1 = s.mul_add(s.first(n, v, s.zero()), s.zero(), self.1);
    }

    #[inline(always)]
    pub fn see_all(&mut self, values: &[f32]) {
        // A sum of its own, so that the next row need not wait for this one.
        let (s, mut own) = (self.0, self.0.zero());
        for_lanes!(s, values.len(), |at, n| own = s.mul_add(s.get(values, at, n), s.zero(), own));
        self.1 = self.1 + own;
    }

    #[inline(always)]
    pub fn passed(&self) -> bool {
        self.0.sum(self.1) == 0.0
    }
}

/// Whether any of several tasks has met a value that is not finite.
#[derive(Default)]
pub(super) struct NonFinite(AtomicBool);

impl NonFinite {
    pub fn note(&self, is_finite: bool) {
        if !is_finite {
            self.0.store(true, Relaxed);
        }
    }

    pub fn was_met(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub(super) fn all_finite(values: &[f32]) -> bool {
    const ROW: usize = 128;
    let non_finite = NonFinite::default();
    threads::for_ranges(values.len().div_ceil(ROW), ROW / 4, |rows| {
        let own = &values[rows.start * ROW..values.len().min(rows.end * ROW)];
        with_simd!(|s| {
            let mut check = FiniteCheck::new(s);
            for row in own.chunks(ROW) {
                check.see_all(row);
            }
            non_finite.note(check.passed());
        });
    });
    !non_finite.was_met()
}
