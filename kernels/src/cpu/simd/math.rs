//! Transcendental functions of vectors, and the activations that are made of them.
//!
//! The error is relative even in the tails, which reach down to about 1e-38, and NaN goes through. The
//! polynomials are minimax fits, with the highest power first.

use super::Simd;
use crate::ops::functions::{GELU_CUBIC, SQRT_2_OVER_PI};
use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2, TAU};

/// `ln 2` as a part whose small multiples are exact, and the rest.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// From here up, the last bit of an `f32` counts ones.
const WHOLE: f32 = (1 << 23) as f32;

/// `2 exp(r)` for `|r| <= ln(2) / 2`.
const TWICE_EXP: [f32; 7] =
    [0.002_762_911_4, 0.016_737_461, 0.083_336_78, 0.333_330_42, 0.999_999_9, 2.0, 2.0];

/// `2 atanh(z) / z` in `z^2`, for `|z| <= 0.172`.
const TWICE_ATANH: [f32; 4] = [0.298_720_3, 0.399_775_33, 0.666_667_76, 2.0];

/// `sin(x) / x` in `x^2`, for `|x| <= pi / 2`: the start of its series.
const SIN: [f32; 6] = [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];

/// `tanh(x) / x` in `x^2`, for `|x| <= 0.625`.
const TANH: [f32; 6] = [-0.005_717_204_4, 0.020_650_724, -0.053_743_538, 0.133_314_92, -0.333_332_84, 1.0];

/// `erf(x) / x` in `x^2`, for `|x| <= 0.75`.
const ERF: [f32; 6] =
    [-0.000_674_971_7, 0.005_114_374, -0.026_834_639, 0.112_833_77, -0.376_126_2, FRAC_2_SQRT_PI];

/// `normal_cdf(-x) exp(x^2 / 2) / t` in `t = 1 / (1 + 0.3 x)`, for `0 <= x <= 14`.
const NORMAL_TAIL: [f32; 8] = [
    0.035_675_85,
    -0.157_207_64,
    0.206_361_46,
    -0.053_691_044,
    0.128_565_58,
    0.099_912_29,
    0.120_754_15,
    0.119_629_286,
];

/// The tanh form of GELU is `x sigmoid(x (a + b x^2))` with these `a` and `b`.
const GELU_LOGIT: [f32; 2] = [(2.0 * SQRT_2_OVER_PI) as f32, (2.0 * SQRT_2_OVER_PI * GELU_CUBIC) as f32];

impl<S: Simd> Math for S {}

pub(crate) trait Math: Simd {
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f32; N], x: Self::V) -> Self::V {
        let mut sum = self.splat(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = self.mul_add(sum, x, self.splat(coefficient));
        }
        sum
    }

    #[inline(always)]
    fn copy_sign(self, magnitude: Self::V, sign: Self::V) -> Self::V {
        self.xor_bits(self.abs(magnitude), self.and_bits(sign, self.splat(-0.0)))
    }

    #[inline(always)]
    fn exp(self, x: Self::V) -> Self::V {
        self.exp_of_negative(self.min(self.splat(89.0), x))
    }

    /// [`exp`](Self::exp) for an `x` that is known to be at most 89.
    #[inline(always)]
    fn exp_of_negative(self, x: Self::V) -> Self::V {
        // exp(x) = 2 exp(r) 2^(n - 1). The shift rounds `n` and leaves the exponent field of 2^(n - 1) in the
        // low bits; at the lower limit that field is 0, and so is the result.
        let (x, shift) = (self.max(self.splat(-87.5), x), self.splat(1.5 * WHOLE + 126.0));
        let shifted = self.mul_add(x, self.splat(LOG2_E), shift);
        let n = shifted - shift;
        let r = self.mul_add(n, self.splat(-LN_2[1]), self.mul_add(n, self.splat(-LN_2[0]), x));
        self.polynomial(&TWICE_EXP, r) * self.shift_into_exponent(shifted)
    }

    /// A denormal `x` counts as 0.
    #[inline(always)]
    fn ln(self, x: Self::V) -> Self::V {
        let one = self.splat(1.0);
        let exponent =
            self.xor_bits(self.shift_out_of_exponent(x), self.splat(WHOLE)) - self.splat(WHOLE + 127.0);
        let fraction = self.xor_bits(self.and_bits(x, self.splat(f32::from_bits((1 << 23) - 1))), one);
        let halve = self.lt(self.splat(SQRT_2), fraction);
        let exponent = self.select(halve, exponent + one, exponent);
        let fraction = self.select(halve, fraction * self.splat(0.5), fraction);
        let z = (fraction - one) / (fraction + one);
        let small = self.mul_add(exponent, self.splat(LN_2[1]), z * self.polynomial(&TWICE_ATANH, z * z));
        let ln = self.mul_add(exponent, self.splat(LN_2[0]), small);
        let ln = self.select(self.lt(x, self.splat(f32::INFINITY)), ln, x);
        let ln = self.select(self.lt(x, self.splat(f32::MIN_POSITIVE)), self.splat(f32::NEG_INFINITY), ln);
        self.select(self.lt(x, self.zero()), self.splat(f32::NAN), ln)
    }

    /// `sin(2 pi turns)`, for a few turns.
    #[inline(always)]
    fn sin_of_turns(self, turns: Self::V) -> Self::V {
        let shift = self.splat(1.5 * WHOLE);
        let turns = turns - ((turns + shift) - shift);
        let folded = self.min(self.abs(turns), self.splat(0.5) - self.abs(turns));
        let angle = self.copy_sign(folded, turns) * self.splat(TAU);
        angle * self.polynomial(&SIN, angle * angle)
    }

    #[inline(always)]
    fn softplus(self, x: Self::V) -> Self::V {
        // ln(1 + t) = 2 atanh(t / (2 + t)), after halving a sum that is out of the polynomial's range.
        let (tail, one) = (self.exp_of_negative(self.neg(self.abs(x))), self.splat(1.0));
        let halve = self.lt(self.splat(SQRT_2 - 1.0), tail);
        let t = self.select(halve, (tail - one) * self.splat(0.5), tail);
        let z = t / (self.splat(2.0) + t);
        let whole = self.select(halve, self.splat(LN_2[0] + LN_2[1]), self.zero());
        self.relu(x) + self.mul_add(z, self.polynomial(&TWICE_ATANH, z * z), whole)
    }

    #[inline(always)]
    fn elu(self, x: Self::V, alpha: f32) -> Self::V {
        // exp(x) - 1 without the cancellation.
        let t = self.tanh(x * self.splat(0.5));
        self.select(self.lt(self.zero(), x), x, self.splat(alpha) * (t + t) / (self.splat(1.0) - t))
    }

    #[inline(always)]
    fn sigmoid(self, x: Self::V) -> Self::V {
        self.splat(1.0) / (self.splat(1.0) + self.exp(self.neg(x)))
    }

    /// `sigmoid(x)` and `sigmoid(-x)`.
    #[inline(always)]
    fn sigmoid_pair(self, x: Self::V) -> (Self::V, Self::V) {
        let tail = self.exp_of_negative(self.neg(self.abs(x)));
        let large = self.splat(1.0) / (self.splat(1.0) + tail);
        let (small, negative) = (tail * large, self.lt(x, self.zero()));
        (self.select(negative, small, large), self.select(negative, large, small))
    }

    #[inline(always)]
    fn sigmoid_slope(self, x: Self::V) -> Self::V {
        let tail = self.exp_of_negative(self.neg(self.abs(x)));
        let sum = self.splat(1.0) + tail;
        tail / (sum * sum)
    }

    #[inline(always)]
    fn tanh(self, x: Self::V) -> Self::V {
        let (size, one) = (self.abs(x), self.splat(1.0));
        let tail = self.exp_of_negative(size * self.splat(-2.0));
        let far = self.copy_sign((one - tail) / (one + tail), x);
        self.select(self.lt(size, self.splat(0.625)), x * self.polynomial(&TANH, x * x), far)
    }

    #[inline(always)]
    fn tanh_slope(self, x: Self::V) -> Self::V {
        self.splat(4.0) * self.sigmoid_slope(x + x)
    }

    /// `exp(-x^2 / 2)`.
    #[inline(always)]
    fn bell(self, x: Self::V) -> Self::V {
        self.exp_of_negative(x * self.splat(-0.5) * x)
    }

    /// `normal_cdf(-|x|) / bell(x)`.
    #[inline(always)]
    fn normal_tail_ratio(self, x: Self::V) -> Self::V {
        let t = self.splat(1.0) / self.mul_add(self.abs(x), self.splat(0.3), self.splat(1.0));
        t * self.polynomial(&NORMAL_TAIL, t)
    }

    #[inline(always)]
    fn normal_cdf(self, x: Self::V) -> Self::V {
        let tail = self.bell(x) * self.normal_tail_ratio(x);
        self.select(self.lt(x, self.zero()), tail, self.splat(1.0) - tail)
    }

    #[inline(always)]
    fn erf(self, x: Self::V) -> Self::V {
        let scaled = x * self.splat(SQRT_2);
        let far = self.mul_add(
            self.bell(scaled) * self.normal_tail_ratio(scaled),
            self.splat(-2.0),
            self.splat(1.0),
        );
        self.select(
            self.lt(self.abs(x), self.splat(0.75)),
            x * self.polynomial(&ERF, x * x),
            self.copy_sign(far, x),
        )
    }

    #[inline(always)]
    fn gelu(self, x: Self::V) -> Self::V {
        x * self.normal_cdf(x)
    }

    #[inline(always)]
    fn gelu_slope(self, x: Self::V) -> Self::V {
        let ratio =
            self.mul_add(self.abs(x), self.splat((-0.5 * SQRT_2_OVER_PI) as f32), self.normal_tail_ratio(x));
        let left = self.bell(x) * ratio;
        self.select(self.lt(x, self.zero()), left, self.splat(1.0) - left)
    }

    #[inline(always)]
    fn gelu_tanh(self, x: Self::V) -> Self::V {
        let negated_logit = x * self.polynomial(&[-GELU_LOGIT[1], -GELU_LOGIT[0]], x * x);
        x / (self.splat(1.0) + self.exp(negated_logit))
    }

    #[inline(always)]
    fn gelu_tanh_slope(self, x: Self::V) -> Self::V {
        // Bounded, so that far out the logit's derivative is not an infinity to multiply by 0.
        let square = self.min(self.splat(1e4), x * x);
        let (gate, rest) = self.sigmoid_pair(x * self.polynomial(&[GELU_LOGIT[1], GELU_LOGIT[0]], square));
        let logit_slope = self.polynomial(&[3.0 * GELU_LOGIT[1], GELU_LOGIT[0]], square);
        self.mul_add(gate * rest * x, logit_slope, gate)
    }

    #[inline(always)]
    fn silu(self, x: Self::V) -> Self::V {
        x / (self.splat(1.0) + self.exp(self.neg(x)))
    }

    #[inline(always)]
    fn silu_slope(self, x: Self::V) -> Self::V {
        let (gate, rest) = self.sigmoid_pair(x);
        gate * self.mul_add(x, rest, self.splat(1.0))
    }
}
