//! The most arithmetic that the processor can do, as a yardstick for benchmarks.

use super::simd::{Simd, with_simd};
use super::threads;
use std::hint::black_box;
use std::time::{Duration, Instant};

/// Enough independent sums to hide the latency of a multiply-add, and few enough for the registers.
const CHAINS: usize = 12;
const ROUNDS: usize = 1 << 21;

/// The floating-point operations per second that all threads together reach when they do nothing but
/// multiply-adds in registers. It is the median over bursts of a few milliseconds that fill `duration`.
pub fn cpu_peak_flops(duration: Duration) -> f64 {
    let (start, threads, mut rates) = (Instant::now(), threads::count(), Vec::new());
    let operations = 2 * with_simd!(|s| s.lanes()) * CHAINS * ROUNDS;
    while rates.is_empty() || start.elapsed() < duration {
        let burst = Instant::now();
        threads::run(threads, |_| with_simd!(|s| multiply_and_add(s)));
        rates.push(threads as f64 * operations as f64 / burst.elapsed().as_secs_f64());
    }
    let middle = rates.len() / 2;
    *rates.select_nth_unstable_by(middle, f64::total_cmp).1
}

#[inline(always)]
fn multiply_and_add<S: Simd>(s: S) {
    let (factor, mut sums) = (black_box(s.splat(0.5)), black_box([s.zero(); CHAINS]));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = s.mul_add(factor, factor, *sum);
        }
    }
    let mut total = s.zero();
    for sum in sums {
        total = total + sum;
    }
    black_box(total);
}
