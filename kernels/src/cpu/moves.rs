//! Copies, conversions, fills and sums in place.

use super::simd::{Stored, widen, with_simd};
use super::strided::read_run;
use super::threads::{self, LINE, Shared};
use super::types::{Number, by_number, by_size, by_type, scalar_bits};
use super::{Cpu, transpose};
use crate::array::Walk;
use crate::ops::moves::Kernels;
use crate::{Array, DType, Element, Result, Scalar, bf16, f16};
use bytemuck::Pod;
use std::borrow::Cow;

impl Kernels for Cpu {
    fn upload(&self, out: &mut Array, bytes: &[u8]) -> Result<()> {
        copy_bytes(out.host_mut(), bytes);
        Ok(())
    }

    fn download(&self, bytes: &mut [u8], source: &Array) -> Result<()> {
        copy_bytes(bytes, source.host_bytes());
        Ok(())
    }

    fn copy(&self, out: &mut Array, source: &Array) -> Result<()> {
        if out.dtype != source.dtype {
            return convert(out, source);
        }
        let walk = Walk::new([Some(&out.layout), Some(&source.layout)]);
        by_size!(out.dtype, |T| match walk.transposed_axis(1) {
            Some(axis) if walk.inner_strides()[0] == 1 =>
                transpose::copy::<T>(out.host_mut(), source.host(), &walk, axis),
            _ => update_runs::<T>(out.host_mut(), source.host(), &walk, read_run),
        });
        Ok(())
    }

    fn copy_checked(&self, out: &mut Array, source: &Array) -> Result<()> {
        let source = source.packed_in(&out.memory_order())?;
        by_type!(source.dtype, |T| check_range::<T>(source.host_bytes(), out.dtype))?;
        convert(out, &source)
    }

    fn fill(&self, out: &mut Array, value: Scalar) -> Result<()> {
        let (walk, dtype) = (Walk::new([Some(&out.layout), None]), out.dtype);
        by_size!(dtype, |T| update_runs::<T>(out.host_mut(), &[scalar_bits(value, dtype)], &walk, read_run));
        Ok(())
    }

    fn accumulate(&self, out: &mut Array, source: &Array) -> Result<()> {
        let walk = Walk::new([Some(&out.layout), Some(&source.layout)]);
        if walk.transposed_axis(1).is_some() && walk.inner_strides()[0] == 1 {
            return self.accumulate(out, &source.packed_in(&out.memory_order())?);
        }
        by_number!(out.dtype, |T| update_runs::<T>(out.host_mut(), source.host(), &walk, add_run));
        Ok(())
    }
}

fn copy_bytes(out: &mut [u8], source: &[u8]) {
    // Waking a helper pays only for a copy that is too large for the caches.
    if out.len() < 1 << 20 {
        return out.copy_from_slice(source);
    }
    threads::for_elements(out, LINE, 1, |range, out| out.copy_from_slice(&source[range]));
}

/// Adds the values of `source` that lie `step` apart to `out`.
#[inline]
pub(super) fn add_run<T: Number>(out: &mut [T], source: &[T], step: usize) {
    match step {
        0 => {
            for out in out.iter_mut() {
                *out = out.plus(source[0]);
            }
        }
        1 => {
            for (out, &value) in out.iter_mut().zip(source) {
                *out = out.plus(value);
            }
        }
        _ => {
            for (i, out) in out.iter_mut().enumerate() {
                *out = out.plus(source[i * step]);
            }
        }
    }
}

/// Calls `update` on each packed run of `out`, with the source from that run's start and its step.
fn update_runs<T: Pod + Send + Sync>(
    out: &mut [T],
    source: &[T],
    walk: &Walk<2>,
    update: impl Fn(&mut [T], &[T], usize) + Sync,
) {
    let (out, [out_step, step], len) = (Shared::new(out), walk.inner_strides(), walk.len());
    threads::for_ranges(len.div_ceil(LINE), LINE, |lines| {
        walk.for_runs(lines.start * LINE..len.min(lines.end * LINE), |[to, from], len| {
            // SAFETY: each element belongs to one task, and no two elements of `out` share a place.
            let own = |start, len| unsafe { out.slice(start..start + len) };
            if out_step == 1 {
                update(own(to, len), &source[from..], step);
            } else {
                for i in 0..len {
                    update(own(to + i * out_step, 1), &source[from + i * step..], 0);
                }
            }
        });
    });
}

fn convert(out: &mut Array, source: &Array) -> Result<()> {
    let order = out.memory_order();
    if !out.layout.is_packed_in(order.iter().copied()) {
        return Cpu.copy(out, &source.cast_unchecked(out.dtype)?);
    }
    let source = if source.strides() == out.strides() {
        Cow::Borrowed(source)
    } else {
        Cow::Owned(source.packed_in(&order)?)
    };
    let kernel: fn(&mut [u8], &[u8]) = match (source.dtype, out.dtype) {
        (DType::Bf16, DType::F32) => widen_bytes::<bf16>,
        (DType::F16, DType::F32) => widen_bytes::<f16>,
        (from, to) => by_type!(from, |From| by_type!(to, |To| convert_slice::<From, To>)),
    };
    let (from_size, to_size, bytes) = (source.dtype.size(), out.dtype.size(), source.host_bytes());
    threads::for_elements(out.host_mut(), LINE, 1, |range, out| {
        kernel(out, &bytes[range.start / to_size * from_size..range.end / to_size * from_size]);
    });
    Ok(())
}

fn check_range<T: Element>(source: &[u8], dtype: DType) -> Result<()> {
    let values =
        bytemuck::cast_slice::<u8, T::Bits>(source).iter().map(|&bits| T::from_stored(bits).to_scalar());
    // With no early exit, the usual case is vectorised.
    if values.clone().fold(true, |all, value| all & dtype.can_hold(value)) {
        return Ok(());
    }
    values.into_iter().try_for_each(|value| dtype.check_holds(value))
}

fn convert_slice<From: Element, To: Element>(out: &mut [u8], source: &[u8]) {
    let (out, source) =
        (bytemuck::cast_slice_mut::<u8, To::Bits>(out), bytemuck::cast_slice::<u8, From::Bits>(source));
    for (out, &bits) in out.iter_mut().zip(source) {
        *out = bytemuck::cast(To::from_scalar(From::from_stored(bits).to_scalar()));
    }
}

/// The general way, through `f64`, would branch on every element.
fn widen_bytes<T: Stored>(out: &mut [u8], source: &[u8]) {
    let (out, source) = (bytemuck::cast_slice_mut(out), bytemuck::cast_slice::<u8, T>(source));
    with_simd!(|s| widen(s, out, source));
}
