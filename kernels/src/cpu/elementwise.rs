//! Functions of each element. `f32` takes a function's vector form if it has one here, and all else runs its
//! definition.

use super::simd::{MAX_LANES, Math, Simd, for_lanes, with_simd};
use super::strided::{Repeats, map};
use super::types::{Number, by_number, by_size};
use super::{Cpu, threads};
use crate::ops::elementwise::{Kernels, Operand};
use crate::ops::functions::{Binary, Comparison, Unary};
use crate::{Array, DType, Result, Scalar, ensure};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The cost of an element when it takes an exponential, and when it runs a definition.
pub(super) const EXP_COST: usize = 4;
const DEFINITION_COST: usize = 32;

/// A kernel on slices, and its cost per element.
type VectorForm<Function, const N: usize> = (fn(Function, &mut [f32], [&[f32]; N]), usize);

/// Makes a [`VectorForm`] for each pattern, whose settings the formula may use.
macro_rules! vector_forms {
    ($function:expr, $s:ident, $inputs:tt, $($pattern:pat => $cost:expr, $formula:expr;)+) => {
        match $function {
            $(#[allow(unused_variables, reason = "the kernel reads the settings")]
            $pattern => Some((
                |function, out, inputs| {
                    let $pattern = function else { unreachable!("the kernel was picked for this function") };
                    let sources = Sources::new(inputs, out.len());
                    with_simd!(|$s| map_lanes($s, out, &sources, #[inline(always)] |$inputs| $formula))
                },
                $cost,
            )),)+
            _ => None,
        }
    };
}

fn unary_form(function: Unary) -> Option<VectorForm<Unary, 1>> {
    vector_forms! { function, s, [x],
        Unary::Neg => 1, s.neg(x);
        Unary::Abs => 1, s.abs(x);
        Unary::Sqrt => 2, s.sqrt(x);
        Unary::Rsqrt => 2, s.splat(1.0) / s.sqrt(x);
        Unary::Relu => 1, s.relu(x);
        Unary::Clamp { low, high } => 1, s.minimum(s.maximum(x, s.splat(low as f32)), s.splat(high as f32));
        Unary::LeakyRelu { slope } => 1, s.select(s.lt(s.zero(), x), x, s.splat(slope as f32) * x);
        Unary::Exp => EXP_COST, s.exp(x);
        Unary::Log => EXP_COST, s.ln(x);
        Unary::Tanh => EXP_COST, s.tanh(x);
        Unary::Erf => EXP_COST, s.erf(x);
        Unary::Elu { alpha } => EXP_COST, s.elu(x, alpha as f32);
        Unary::Gelu => EXP_COST, s.gelu(x);
        Unary::GeluTanh => EXP_COST, s.gelu_tanh(x);
        Unary::Sigmoid => EXP_COST, s.sigmoid(x);
        Unary::Silu => EXP_COST, s.silu(x);
        Unary::Softplus => EXP_COST, s.softplus(x);
    }
}

fn binary_form(function: Binary) -> Option<VectorForm<Binary, 2>> {
    vector_forms! { function, s, [a, b],
        Binary::Add => 1, a + b;
        Binary::Sub => 1, a - b;
        Binary::Mul => 1, a * b;
        Binary::Div => 2, a / b;
        Binary::Minimum => 1, s.minimum(a, b);
        Binary::Maximum => 1, s.maximum(a, b);
        Binary::ReluGrad => 1, s.select(s.le(b, s.zero()), s.zero(), a);
        Binary::GeluGrad => EXP_COST, a * s.gelu_slope(b);
        Binary::GeluTanhGrad => EXP_COST, a * s.gelu_tanh_slope(b);
        Binary::SigmoidGrad => EXP_COST, a * s.sigmoid_slope(b);
        Binary::TanhGrad => EXP_COST, a * s.tanh_slope(b);
        Binary::SiluGrad => EXP_COST, a * s.silu_slope(b);
    }
}

/// The inputs of a kernel. One may be a single value that stands for all.
struct Sources<'a, const N: usize> {
    inputs: [&'a [f32]; N],
    /// A single value is read from a vector of its copies, at a position masked to 0: a branch would cost more.
    copies: [[f32; MAX_LANES]; N],
    masks: [usize; N],
    len: usize,
}

impl<'a, const N: usize> Sources<'a, N> {
    fn new(inputs: [&'a [f32]; N], len: usize) -> Self {
        let mut sources = Self { inputs, copies: [[0.0; MAX_LANES]; N], masks: [usize::MAX; N], len };
        for (i, input) in inputs.into_iter().enumerate() {
            match input {
                &[value] if N > 1 => (sources.copies[i], sources.masks[i]) = ([value; MAX_LANES], 0),
                _ => assert!(input.len() >= len),
            }
        }
        sources
    }

    /// Where input `i` starts, and the mask of positions in it.
    #[inline]
    fn start(&self, i: usize) -> (*const f32, usize) {
        if N > 1 && self.masks[i] == 0 {
            (self.copies[i].as_ptr(), 0)
        } else {
            (self.inputs[i].as_ptr(), usize::MAX)
        }
    }
}

/// `N` is 1 or 2.
#[inline(always)]
fn map_lanes<S: Simd, const N: usize>(
    s: S,
    out: &mut [f32],
    sources: &Sources<'_, N>,
    formula: impl Fn([S::V; N]) -> S::V,
) {
    assert!(out.len() == sources.len);
    let (first, last, to) = (sources.start(0), sources.start(N - 1), out.as_mut_ptr());
    for_lanes!(s, out.len(), |at, n| {
        // SAFETY: a source is as long as `out`, or it is a whole vector and the offset is 0.
        unsafe {
            let mut vectors = [s.read_some(first.0.add(at & first.1), n); N];
            if N > 1 {
                vectors[N - 1] = s.read_some(last.0.add(at & last.1), n);
            }
            s.write_some(to.add(at), n, formula(vectors));
        }
    });
}

impl Kernels for Cpu {
    fn unary(&self, out: &mut Array, function: Unary, x: &Array) -> Result<()> {
        match (out.dtype, unary_form(function)) {
            (DType::F32, Some((kernel, cost))) => {
                map(out, [x.into()], cost, Repeats::InFull, &|out, _, x| kernel(function, out, x))
            }
            (DType::F32, None) => each(out, x, DEFINITION_COST, |x: f32| function.evaluate(x.into()) as f32),
            _ => each(out, x, DEFINITION_COST, |x| function.evaluate(x)),
        }
    }

    fn binary(&self, out: &mut Array, function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
        match (out.dtype, binary_form(function)) {
            (DType::F32, Some((kernel, cost))) => {
                map(out, [a, b], cost, Repeats::AsOne, &|out, _, inputs| kernel(function, out, inputs))
            }
            (DType::F32, None) => defined_f32(out, function, a, b),
            (DType::F64, _) => match function {
                Binary::Add => each_pair(out, a, b, 2, |a: f64, b| a + b),
                Binary::Sub => each_pair(out, a, b, 2, |a: f64, b| a - b),
                Binary::Mul => each_pair(out, a, b, 2, |a: f64, b| a * b),
                Binary::Div => each_pair(out, a, b, 4, |a: f64, b| a / b),
                _ => each_pair(out, a, b, DEFINITION_COST, |a, b| function.evaluate(a, b)),
            },
            _ => on_integers(out, function, a, b),
        }
    }

    fn binary_in_place(&self, a: &mut Array, function: Binary, b: &Array) -> bool {
        /// The values that are set aside at a time, since a kernel's output may not be its input.
        const TILE: usize = 512;
        let (Some((kernel, cost)), b) = (binary_form(function), b.host::<f32>()) else { return false };
        threads::for_elements(a.host_mut(), threads::LINE, cost, |range, a| {
            let mut old = [0.0; TILE];
            for (a, b) in a.chunks_mut(TILE).zip(b[range].chunks(TILE)) {
                old[..a.len()].copy_from_slice(a);
                kernel(function, a, [&old[..b.len()], b]);
            }
        });
        true
    }

    fn compare(&self, out: &mut Array, test: Comparison, a: &Array, b: Operand<'_>) -> Result<()> {
        by_number!(a.dtype, |T| compare::<T>(out, test, a.into(), b))
    }

    fn select(&self, out: &mut Array, mask: &Array, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
        let mask = mask.packed_in(&out.memory_order())?;
        let mask = mask.host::<u8>();
        by_size!(out.dtype, |T| map::<T, T, 2>(out, [a, b], 2, Repeats::InFull, &|out, range, [a, b]| {
            for ((out, &mask), (&a, &b)) in out.iter_mut().zip(&mask[range]).zip(a.iter().zip(b)) {
                *out = std::hint::select_unpredictable(mask != 0, a, b);
            }
        }))
    }
}

fn each<T: Number>(out: &mut Array, x: &Array, cost: usize, function: impl Fn(T) -> T + Sync) -> Result<()> {
    map(out, [x.into()], cost, Repeats::InFull, &|out, _, [x]| {
        for (out, &x) in out.iter_mut().zip(x) {
            *out = function(x);
        }
    })
}

fn each_pair<T: Number, Out: bytemuck::Pod + Send>(
    out: &mut Array,
    a: Operand<'_>,
    b: Operand<'_>,
    cost: usize,
    function: impl Fn(T, T) -> Out + Sync,
) -> Result<()> {
    map(out, [a, b], cost, Repeats::InFull, &|out, _, [a, b]| {
        for (out, (&a, &b)) in out.iter_mut().zip(a.iter().zip(b)) {
            *out = function(a, b);
        }
    })
}

/// The definition, but for the small whole powers that losses and their gradients take.
fn defined_f32(out: &mut Array, function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
    if let (Binary::Pow, Operand::Array(base), Operand::Scalar(exponent)) = (function, a, b) {
        match exponent {
            Scalar::Int(1) | Scalar::Float(1.0) => return each(out, base, 1, |x: f32| x),
            Scalar::Int(2) | Scalar::Float(2.0) => return each(out, base, 1, |x: f32| x * x),
            Scalar::Int(3) | Scalar::Float(3.0) => return each(out, base, 1, |x: f32| x * x * x),
            _ => {}
        }
    }
    each_pair(out, a, b, DEFINITION_COST, |a: f32, b| function.evaluate(a.into(), b.into()) as f32)
}

fn on_integers(out: &mut Array, function: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
    match function {
        Binary::Add => each_pair(out, a, b, 2, i64::wrapping_add),
        Binary::Sub => each_pair(out, a, b, 2, i64::wrapping_sub),
        Binary::Mul => each_pair(out, a, b, 2, i64::wrapping_mul),
        Binary::Minimum => each_pair(out, a, b, 2, i64::min),
        Binary::Maximum => each_pair(out, a, b, 2, i64::max),
        Binary::Div => {
            let by_zero = AtomicBool::new(false);
            each_pair(out, a, b, DEFINITION_COST, |a: i64, b| {
                if b == 0 {
                    by_zero.store(true, Relaxed);
                    return 0;
                }
                a.wrapping_div(b)
            })?;
            ensure!(!by_zero.into_inner(), "an integer was divided by zero");
            Ok(())
        }
        _ => unreachable!("`{}` does not take integers", function.name()),
    }
}

fn compare<T: Number>(out: &mut Array, test: Comparison, a: Operand<'_>, b: Operand<'_>) -> Result<()> {
    match test {
        Comparison::Equal => each_pair(out, a, b, 1, |a: T, b| u8::from(a == b)),
        Comparison::NotEqual => each_pair(out, a, b, 1, |a: T, b| u8::from(a != b)),
        Comparison::Less => each_pair(out, a, b, 1, |a: T, b| u8::from(a < b)),
        Comparison::LessOrEqual => each_pair(out, a, b, 1, |a: T, b| u8::from(a <= b)),
        Comparison::Greater => compare::<T>(out, Comparison::Less, b, a),
        Comparison::GreaterOrEqual => compare::<T>(out, Comparison::LessOrEqual, b, a),
    }
}
