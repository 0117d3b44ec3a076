//! Reductions, running sums and sorts along the middle axis of `[outer, len, inner]`.

mod folds;

use super::Cpu;
use super::threads::{self, Shared};
use super::types::{Number, by_number};
use crate::ops::reduce::{Kernels, Reduction};
use crate::{Array, DType, Result};
use folds::{Extreme, FEW, Fold, Position, STRIP, Slab, SumF32, SumF64, SumI64, step_along};

impl Kernels for Cpu {
    fn reduce(&self, out: &mut Array, reduction: Reduction, x: &Array) -> Result<()> {
        let divisor = if reduction == Reduction::Mean { x.dims()[1] as f64 } else { 1.0 };
        match (reduction, x.dtype) {
            (Reduction::Max | Reduction::Min, dtype) => {
                by_number!(dtype, |T| reduce(out, x, &Extreme::<T>::new(reduction == Reduction::Max)));
            }
            (_, DType::F32) => reduce(out, x, &SumF32 { divisor }),
            (_, DType::F64) => reduce(out, x, &SumF64 { divisor }),
            _ => reduce(out, x, &SumI64),
        }
        Ok(())
    }

    fn find_extreme(&self, out: &mut Array, x: &Array, largest: bool) -> Result<()> {
        by_number!(x.dtype, |T| reduce(out, x, &Position(Extreme::<T>::new(largest))));
        Ok(())
    }

    fn cumulative_sum(&self, out: &mut Array, x: &Array) -> Result<()> {
        match x.dtype {
            DType::F32 => scan(out, x, &SumF32 { divisor: 1.0 }),
            DType::F64 => scan(out, x, &SumF64 { divisor: 1.0 }),
            _ => scan(out, x, &SumI64),
        }
        Ok(())
    }

    fn argsort(&self, out: &mut Array, x: &Array, descending: bool) -> Result<()> {
        by_number!(x.dtype, |T| argsort::<T>(out.host_mut(), x.host(), x.dims()[1], descending));
        Ok(())
    }
}

/// The columns of `[outer, len, inner]`, in strips of at most [`STRIP`] neighbours.
struct Strips {
    len: usize,
    inner: usize,
    per_outer: usize,
    count: usize,
}

impl Strips {
    fn new(x: &Array) -> Self {
        let (outer, len, inner) = (x.dims()[0], x.dims()[1], x.dims()[2]);
        let per_outer = inner.div_ceil(STRIP);
        Self { len, inner, per_outer, count: outer * per_outer }
    }

    fn widest(&self) -> usize {
        self.inner.min(STRIP)
    }

    /// A strip's first element, its first column among all columns, and its width.
    #[inline]
    fn locate(&self, strip: usize) -> (usize, usize, usize) {
        let (outer, column) = if self.per_outer == 1 {
            (strip, 0)
        } else {
            (strip / self.per_outer, strip % self.per_outer * STRIP)
        };
        (outer * self.len * self.inner + column, outer * self.inner + column, STRIP.min(self.inner - column))
    }
}

fn reduce<F: Fold>(out: &mut Array, x: &Array, fold: &F) {
    let (strips, x, out) = (Strips::new(x), x.host::<F::In>(), out.host_mut::<F::Out>());
    let Strips { len, inner, .. } = strips;
    let add = |states: &mut [F::State], start: usize, rows: std::ops::Range<usize>| {
        let values = &x[start + rows.start * inner..start + (rows.end - 1) * inner + states.len()];
        if inner == 1 {
            states[0] = fold.row(values, rows.start);
        } else {
            fold.columns(states, Slab { values, stride: inner, first_row: rows.start });
        }
    };
    // With too few strips to share out, each is cut into segments of rows, whose states are then merged.
    let segments = (threads::task_count(x.len(), 1) / strips.count).clamp(1, len);
    if segments == 1 && inner == 1 {
        return threads::for_elements(out, 1, len + 8, |rows, out| {
            let rows = out.iter_mut().zip(x[rows.start * len..].chunks_exact(len));
            if len < FEW {
                for (out, row) in rows {
                    *out = fold.finish(step_along(fold, row, 0));
                }
            } else {
                for (out, row) in rows {
                    *out = fold.finish(fold.row(row, 0));
                }
            }
        });
    }
    if segments == 1 {
        let out = Shared::new(out);
        return threads::for_ranges(strips.count, len * strips.widest() + 8, |own| {
            let mut states = vec![fold.start(); strips.widest()];
            for (start, column, width) in own.map(|strip| strips.locate(strip)) {
                add(&mut states[..width], start, 0..len);
                // SAFETY: no two strips have a column in common.
                for (out, state) in unsafe { out.slice(column..column + width) }.iter_mut().zip(&mut states) {
                    *out = fold.finish(std::mem::replace(state, fold.start()));
                }
            }
        });
    }
    let columns = out.len();
    let mut states = vec![fold.start(); segments * columns];
    let shared = Shared::new(&mut states);
    threads::run(segments * strips.count, |task| {
        let (segment, (start, column, width)) = (task / strips.count, strips.locate(task % strips.count));
        let first = segment * columns + column;
        // SAFETY: each segment of each strip has its own states.
        add(unsafe { shared.slice(first..first + width) }, start, threads::part(len, segments, segment));
    });
    let (merged, later) = states.split_at_mut(columns);
    for later in later.chunks_exact(columns) {
        for (state, &later) in merged.iter_mut().zip(later) {
            *state = fold.merge(*state, later);
        }
    }
    for (out, state) in out.iter_mut().zip(merged) {
        *out = fold.finish(*state);
    }
}

fn scan<F: Fold>(out: &mut Array, x: &Array, fold: &F) {
    let (strips, x, out) = (Strips::new(x), x.host::<F::In>(), Shared::new(out.host_mut::<F::Out>()));
    threads::for_ranges(strips.count, 4 * strips.len * strips.widest(), |own| {
        let mut states = vec![fold.start(); strips.widest()];
        for (start, _, width) in own.map(|strip| strips.locate(strip)) {
            // SAFETY: this task takes only elements of its own strips.
            let own = |start, len| unsafe { out.slice(start..start + len) };
            if strips.inner == 1 {
                let mut state = fold.start();
                for (out, &value) in own(start, strips.len).iter_mut().zip(&x[start..]) {
                    state = fold.step(state, value, 0);
                    *out = fold.finish(state);
                }
                continue;
            }
            states.fill(fold.start());
            for start in (start..).step_by(strips.inner).take(strips.len) {
                for ((out, &value), state) in own(start, width).iter_mut().zip(&x[start..]).zip(&mut states) {
                    *state = fold.step(*state, value, 0);
                    *out = fold.finish(*state);
                }
            }
        }
    });
}

fn argsort<T: Number>(out: &mut [u32], x: &[T], len: usize, descending: bool) {
    let flip = if descending { u64::MAX } else { 0 };
    threads::for_rows([out], x.len() / len, 64 * len, |rows, [out]| {
        let mut entries = Vec::with_capacity(len);
        for (out, row) in out.chunks_exact_mut(len).zip(x[rows.start * len..].chunks_exact(len)) {
            entries.extend(row.iter().map(|value| value.sort_key() ^ flip).zip(0..=u32::MAX));
            write_order(out, &mut entries);
        }
    });
}

/// Empties `entries`, and writes their positions in the order of their keys. One sort thus serves every type.
fn write_order(out: &mut [u32], entries: &mut Vec<(u64, u32)>) {
    entries.sort_by_key(|&(key, _)| key);
    for (out, (_, position)) in out.iter_mut().zip(entries.drain(..)) {
        *out = position;
    }
}
