//! The ways in which many values become one.

use crate::cpu::simd::{Simd, for_lanes, with_simd};
use crate::cpu::sums::{RUN_LEN, row_sum, rows_to_join};
use crate::cpu::types::Number;
use crate::items::MapItems;
use crate::{DType, Scalar};
use bytemuck::Pod;

/// The most columns that are folded at once.
pub(super) const STRIP: usize = 1024;

/// Fewer values than this are not worth vectors.
pub(super) const FEW: usize = 16;

/// Rows that start `stride` apart in `values`.
#[derive(Clone, Copy)]
pub(super) struct Slab<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    pub first_row: usize,
}

pub(super) trait Fold: Sync + Sized {
    type In: Pod + Sync;
    type State: Copy + Send;
    type Out: Pod + Send;

    fn start(&self) -> Self::State;
    fn step(&self, state: Self::State, value: Self::In, position: usize) -> Self::State;
    fn merge(&self, earlier: Self::State, later: Self::State) -> Self::State;
    fn finish(&self, state: Self::State) -> Self::Out;

    /// The state of neighbouring values, of which the first is at position `first`.
    fn row(&self, values: &[Self::In], first: usize) -> Self::State {
        step_along(self, values, first)
    }

    /// Moves each column's state down the slab.
    fn columns(&self, states: &mut [Self::State], slab: Slab<'_, Self::In>) {
        step_down(self, states, slab);
    }
}

#[inline]
pub(super) fn step_along<F: Fold>(fold: &F, values: &[F::In], first: usize) -> F::State {
    values
        .iter()
        .zip(first..)
        .fold(fold.start(), |state, (&value, position)| fold.step(state, value, position))
}

fn step_down<F: Fold>(fold: &F, states: &mut [F::State], slab: Slab<'_, F::In>) {
    for (row, position) in slab.values.chunks(slab.stride).zip(slab.first_row..) {
        for (state, &value) in states.iter_mut().zip(row) {
            *state = fold.step(*state, value, position);
        }
    }
}

/// [`step_down`] for a fold that ignores positions. Each run of rows is first brought down to one by
/// `join`, starting from `neutral`.
#[inline(always)]
fn join_down<S: Simd, F: Fold<In = f32>>(
    s: S,
    fold: &F,
    states: &mut [F::State],
    slab: Slab<'_, f32>,
    neutral: f32,
    join: impl Fn(S::V, S::V) -> S::V,
) {
    let joined = if slab.stride == states.len() {
        rows_to_join(slab.values.len() / slab.stride, slab.stride)
    } else {
        1
    };
    let (width, stride) = (joined * states.len(), joined * slab.stride);
    let mut buffer = smallvec::SmallVec::<[f32; STRIP]>::new();
    for run in slab.values.chunks(RUN_LEN * stride) {
        buffer.clear();
        buffer.insert_from_slice(0, &run[..width.min(run.len())]);
        buffer.resize(width, neutral);
        let partial = &mut buffer[..];
        let mut rest = run.get(stride..).unwrap_or_default();
        // Four rows at once, so that the partial results pass through memory less often.
        while rest.len() >= 3 * stride + width {
            let [a, b, c, d] = [0, 1, 2, 3].map_items(|row| &rest[row * stride..][..partial.len()]);
            for_lanes!(s, partial.len(), |at, n| {
                let four =
                    join(join(s.get(a, at, n), s.get(b, at, n)), join(s.get(c, at, n), s.get(d, at, n)));
                s.set(partial, at, n, join(s.get(partial, at, n), four));
            });
            rest = rest.get(4 * stride..).unwrap_or_default();
        }
        for row in rest.chunks(stride) {
            for_lanes!(s, width.min(row.len()), |at, n| s.set(
                partial,
                at,
                n,
                join(s.get(partial, at, n), s.get(row, at, n))
            ));
        }
        for row in partial.chunks(states.len()) {
            for (state, &value) in states.iter_mut().zip(row) {
                *state = fold.step(*state, value, 0);
            }
        }
    }
}

pub(super) struct SumF32 {
    pub divisor: f64,
}

impl Fold for SumF32 {
    type In = f32;
    type State = f64;
    type Out = f32;

    fn start(&self) -> f64 {
        0.0
    }

    #[inline]
    fn step(&self, sum: f64, value: f32, _: usize) -> f64 {
        sum + f64::from(value)
    }

    fn merge(&self, earlier: f64, later: f64) -> f64 {
        earlier + later
    }

    #[inline]
    fn finish(&self, sum: f64) -> f32 {
        if self.divisor == 1.0 { sum as f32 } else { (sum / self.divisor) as f32 }
    }

    #[inline]
    fn row(&self, values: &[f32], _: usize) -> f64 {
        with_simd!(|s| row_sum(s, values))
    }

    fn columns(&self, sums: &mut [f64], slab: Slab<'_, f32>) {
        if slab.values.len() < 4 * FEW {
            return step_down(self, sums, slab);
        }
        with_simd!(|s| join_down(
            s,
            self,
            sums,
            slab,
            0.0,
            #[inline(always)]
            |a, b| a + b
        ));
    }
}

/// The state is a sum and what rounding has taken from it.
pub(super) struct SumF64 {
    pub divisor: f64,
}

impl Fold for SumF64 {
    type In = f64;
    type State = (f64, f64);
    type Out = f64;

    fn start(&self) -> (f64, f64) {
        (0.0, 0.0)
    }

    #[inline]
    fn step(&self, (sum, lost): (f64, f64), value: f64, _: usize) -> (f64, f64) {
        let total = sum + value;
        let taken = total - sum;
        (total, lost + ((sum - (total - taken)) + (value - taken)))
    }

    fn merge(&self, (sum, lost): (f64, f64), later: (f64, f64)) -> (f64, f64) {
        self.step((sum, lost + later.1), later.0, 0)
    }

    #[inline]
    fn finish(&self, (sum, lost): (f64, f64)) -> f64 {
        (if sum.is_finite() { sum + lost } else { sum }) / self.divisor
    }
}

pub(super) struct SumI64;

impl Fold for SumI64 {
    type In = i64;
    type State = i64;
    type Out = i64;

    fn start(&self) -> i64 {
        0
    }

    #[inline]
    fn step(&self, sum: i64, value: i64, _: usize) -> i64 {
        sum.wrapping_add(value)
    }

    fn merge(&self, earlier: i64, later: i64) -> i64 {
        earlier.wrapping_add(later)
    }

    fn finish(&self, sum: i64) -> i64 {
        sum
    }
}

/// The largest or the smallest value, or else NaN if there is one.
pub(super) struct Extreme<T> {
    largest: bool,
    /// The value that beats no other.
    weakest: T,
}

impl<T: Number> Extreme<T> {
    pub fn new(largest: bool) -> Self {
        let weakest = T::from_scalar(Scalar::Float(if largest { f64::NEG_INFINITY } else { f64::INFINITY }));
        Self { largest, weakest }
    }

    fn has_vectors(values: &[T]) -> bool {
        T::DTYPE == DType::F32 && values.len() >= FEW
    }
}

impl<T: Number> Fold for Extreme<T> {
    type In = T;
    type State = T;
    type Out = T;

    fn start(&self) -> T {
        self.weakest
    }

    #[inline]
    fn step(&self, best: T, value: T, _: usize) -> T {
        if value.is_nan() {
            std::hint::cold_path();
            return value;
        }
        // In this form each choice is one instruction, with no branch to mispredict.
        let (larger, smaller) =
            (if value > best { value } else { best }, if value < best { value } else { best });
        if self.largest { larger } else { smaller }
    }

    fn merge(&self, earlier: T, later: T) -> T {
        self.step(earlier, later, 0)
    }

    fn finish(&self, best: T) -> T {
        best
    }

    fn row(&self, values: &[T], first: usize) -> T {
        if !Self::has_vectors(values) {
            return step_along(self, values, first);
        }
        bytemuck::cast(extreme_of_row(bytemuck::cast_slice(values), self.largest))
    }

    fn columns(&self, best: &mut [T], slab: Slab<'_, T>) {
        if !Self::has_vectors(slab.values) {
            return step_down(self, best, slab);
        }
        let Slab { values, stride, first_row } = slab;
        let slab = Slab { values: bytemuck::cast_slice(values), stride, first_row };
        extremes_of_columns(bytemuck::cast_slice_mut(best), slab, self.largest);
    }
}

fn extreme_of_row(values: &[f32], largest: bool) -> f32 {
    let sign = if largest { 1.0 } else { -1.0 };
    with_simd!(|s| {
        // Multiplying by the sign makes every search one for the largest. The sizes' sum finds NaN.
        let weakest = s.splat(f32::NEG_INFINITY);
        let (mut best, mut sizes) = (weakest, s.zero());
        for_lanes!(s, values.len(), |at, n| {
            let v = s.get(values, at, n);
            (best, sizes) = (s.max(s.first(n, v * s.splat(sign), weakest), best), sizes + s.abs(v));
        });
        if s.sum(sizes).is_nan() { f32::NAN } else { sign * s.largest(best) }
    })
}

fn extremes_of_columns(best: &mut [f32], slab: Slab<'_, f32>, largest: bool) {
    let fold = Extreme::new(largest);
    with_simd!(|s| join_down(
        s,
        &fold,
        best,
        slab,
        fold.weakest,
        #[inline(always)]
        |a, b| if largest { s.maximum(a, b) } else { s.minimum(a, b) }
    ));
}

/// The first position of an extreme.
pub(super) struct Position<T>(pub Extreme<T>);

impl<T: Number> Fold for Position<T> {
    type In = T;
    type State = (T, u32);
    type Out = u32;

    fn start(&self) -> (T, u32) {
        (self.0.weakest, 0)
    }

    #[inline]
    fn step(&self, best: (T, u32), value: T, position: usize) -> (T, u32) {
        self.merge(best, (value, position as u32))
    }

    #[inline]
    fn merge(&self, earlier: (T, u32), later: (T, u32)) -> (T, u32) {
        let best = self.0.step(earlier.0, later.0, 0);
        (best, std::hint::select_unpredictable((best == earlier.0) | earlier.0.is_nan(), earlier.1, later.1))
    }

    fn finish(&self, (_, position): (T, u32)) -> u32 {
        position
    }

    /// Finds the first piece with the extreme by vectors, and then searches only that.
    fn row(&self, values: &[T], first: usize) -> (T, u32) {
        const PIECE: usize = 256;
        if !Extreme::has_vectors(values) {
            return step_along(self, values, first);
        }
        let extremes =
            values.chunks(PIECE).map(|piece| self.0.row(piece, 0)).zip((0..=u32::MAX).step_by(PIECE));
        let (best, start) = extremes.fold(self.start(), |earlier, later| self.merge(earlier, later));
        let offset = values[start as usize..].iter().position(|&value| value == best || value.is_nan());
        (best, (first + start as usize + offset.unwrap_or(0)) as u32)
    }
}
