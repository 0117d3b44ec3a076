//! What every op must do. `OMEGA_TEST_OP=conv` runs only the rows whose names start so.

use omega::tape::{Backprop, GradientCheck, Program};
use omega::{DType, Device, DynTensor};

use super::families;
use super::row::{Row, Types};
use super::sample::{Kind, Outcome, Sample, cut_like, floats, second_derivatives};
use crate::support::{
    Failures, assert_close, assert_each_close, assert_refused, device, small, values, wave,
};

fn for_samples(kind: Kind, most: usize, check: impl Fn(&Row, &Sample)) {
    let chosen = std::env::var("OMEGA_TEST_OP").unwrap_or_default();
    let mut failures = Failures::default();
    for (rows, stored) in families() {
        for row in rows.iter().filter(|row| row.name.starts_with(&chosen)) {
            for sample in Sample::all(&stored, row.name, kind).iter().take(most) {
                failures.check(&sample.name, || check(row, sample));
            }
        }
    }
}

fn for_every(kind: Kind, check: impl Fn(&Row, &Sample)) {
    for_samples(kind, usize::MAX, check);
}

fn for_first_samples(check: impl Fn(&Row, &Sample)) {
    for_samples(Kind::Usual, 1, check);
}

fn assert_matches(row: &Row, sample: &Sample) {
    let outcome = Outcome::of(row.call, &sample.inputs);
    assert_eq!(outcome.output.dtype(), sample.expected.output.dtype());
    outcome.assert_close("", &sample.expected, row.tolerance);
    assert_close("untracked output", &(row.call)(&sample.inputs), &sample.expected.output, row.tolerance);
}

#[test]
fn values_and_gradients_match_pytorch() {
    for_every(Kind::Usual, assert_matches);
}

/// A program holds an op as an export does: whole, or in its decomposition.
#[test]
fn a_recorded_op_runs_again_to_the_same_values() {
    let again = |row: &Row, inputs: &Vec<DynTensor>| {
        let other = inputs.iter().map(|x| if x.dtype().is_float() { x * 0.5 } else { x.clone() }).collect();
        Program::record(&other, |x: Vec<_>| (row.call)(&x)).unwrap().run(inputs)
    };
    for_first_samples(|row, Sample { inputs, expected, .. }| {
        assert_close("output", &again(row, inputs), &expected.output, row.tolerance);
    });
    for_every(Kind::Extreme, |row, Sample { inputs, expected, .. }| {
        assert_each_close(
            "output",
            &values(&again(row, inputs)),
            &values(&expected.output),
            row.floor,
            |_| true,
        );
    });
}

#[test]
fn empty_inputs_match_pytorch() {
    for_every(Kind::Empty, |row, sample| {
        // The mean of no losses is 0, where PyTorch's is NaN.
        let mut sample = sample.clone();
        if row.name.starts_with("loss ") {
            let output = &sample.expected.output;
            sample.expected.output = output.masked_fill(&output.is_nan(), 0.0);
        }
        assert_matches(row, &sample);
    });
}

/// A gradient counts where the input and PyTorch's gradient are finite.
#[test]
fn extreme_values_match_pytorch() {
    for_every(Kind::Extreme, |row, Sample { inputs, expected, .. }| {
        let Outcome { output, grads } = Outcome::of(row.call, inputs);
        assert_each_close("output", &values(&output), &values(&expected.output), row.floor, |_| true);
        for (i, input) in floats(inputs).into_iter().enumerate() {
            let (input, expected) = (values(input), values(&expected.grads[i]));
            let counts = |at: usize| input[at].is_finite() && expected[at].is_finite();
            assert_each_close(&format!("gradient {i}"), &values(&grads[i]), &expected, row.floor, counts);
        }
    });
}

#[test]
fn one_tracked_input_gets_the_same_gradient() {
    for_first_samples(|row, sample| {
        let tracked = (0..sample.inputs.len()).filter(|&i| sample.inputs[i].dtype().is_float());
        for (i, expected) in tracked.zip(&sample.expected.grads).filter(|_| sample.expected.grads.len() > 1) {
            let mut inputs = sample.inputs.clone();
            inputs[i] = inputs[i].requires_grad();
            let output = (row.call)(&inputs);
            let grad = Backprop::new().run_from(&[(&output, &wave(&output, 0))]).get(&inputs[i]);
            let grad = grad.unwrap_or_else(|| inputs[i].zeros_like());
            assert_close(&format!("input {i}"), &grad, expected, row.tolerance);
        }
    });
}

#[test]
fn second_derivatives_match_pytorch_or_are_refused() {
    for_every(Kind::Usual, |row, sample| {
        if !row.has_second_derivative {
            return assert_refused("no second derivative", || second_derivatives(row.call, &sample.inputs));
        }
        let Some(expected) = &sample.second else { return };
        let (first, second) = second_derivatives(row.call, &sample.inputs);
        first.assert_close("recorded ", &sample.expected, row.tolerance);
        for (i, expected) in cut_like(expected, &floats(&second)).iter().enumerate() {
            assert_close(&format!("second derivative {i}"), &second[i], expected, row.tolerance);
        }
    });
}

#[test]
fn gradients_match_finite_differences() {
    for_first_samples(|row, sample| {
        if row.is_smooth && sample.expected.output.dtype().is_float() && !small() {
            let dtype = if row.types == Types::OnlyF32 { DType::F32 } else { DType::F64 };
            GradientCheck::new().run(&sample.cast(dtype), row.call).unwrap();
        }
    });
}

/// The same values with the axes in reverse order in memory.
fn permuted(x: &DynTensor) -> DynTensor {
    let reverse: Vec<_> = (0..x.rank()).rev().collect();
    x.permute(&reverse).contiguous().permute(&reverse)
}

/// The same values at an offset and with gaps, in which lies what would spoil a result.
fn sliced(x: &DynTensor) -> DynTensor {
    let Some(last) = x.rank().checked_sub(1) else { return x.clone() };
    let poison = if x.dtype().is_float() { f64::NAN } else { 1e6 };
    let wide = DynTensor::stack(&[&x.full_like(poison), x], last + 1).pad(0, 1, 1, poison).contiguous();
    wide.narrow(0, 1, x.size(0)).select(last + 1, 1)
}

/// The first position of the first axis, broadcast over that axis.
fn broadcast(x: &DynTensor) -> DynTensor {
    if x.rank() == 0 { x.clone() } else { x.narrow(0, 0, 1).broadcast_to(x.dims()) }
}

fn channels_last(x: &DynTensor) -> DynTensor {
    if x.rank() > 2 { x.channels_last() } else { x.clone() }
}

#[test]
fn views_give_what_packed_copies_give() {
    for_samples(Kind::Usual, if small() { 1 } else { usize::MAX }, |row, sample| {
        let same_values: [(_, fn(&_) -> _); 3] =
            [("permuted ", permuted), ("sliced ", sliced), ("channels-last ", channels_last)];
        for (what, view) in same_values {
            let inputs: Vec<_> = sample.inputs.iter().map(view).collect();
            Outcome::with_upstream(row.call, &inputs, view).assert_close(
                what,
                &sample.expected,
                row.tolerance,
            );
        }
        for i in 0..sample.inputs.len() {
            let outcome = |view: fn(&DynTensor) -> DynTensor| {
                let mut inputs = sample.inputs.clone();
                inputs[i] = view(&inputs[i]);
                Outcome::with_upstream(row.call, &inputs, if i == 0 { view } else { DynTensor::clone })
            };
            let packed = outcome(|x| broadcast(x).contiguous());
            outcome(broadcast).assert_close(&format!("with input {i} broadcast, "), &packed, row.tolerance);
        }
    });
}

#[test]
fn other_float_types_agree_or_are_refused() {
    for_first_samples(|row, sample| {
        if floats(&sample.inputs).is_empty() {
            return;
        }
        if row.types == Types::OnlyF32 {
            assert_refused("f32 .. f64", || (row.call)(&sample.cast(DType::F64)));
            return assert_refused("f32 .. bf16", || (row.call)(&sample.cast(DType::Bf16)));
        }
        // The stored values are rounded to `f32`.
        Outcome::of(row.call, &sample.cast(DType::F64)).assert_close("f64 ", &sample.expected, 1e-6);
        let rounded = Outcome::of(row.call, &sample.with_floats(|x| x.cast(DType::Bf16).cast(DType::F32)));
        Outcome::of(row.call, &sample.cast(DType::Bf16)).assert_close("bf16 ", &rounded, 5e-2);
    });
}

#[test]
fn integers_agree_with_floats() {
    for_first_samples(|row, sample| {
        for dtype in [DType::I64, DType::U32].into_iter().filter(|_| row.types == Types::Numbers) {
            let whole = |x: &DynTensor| (if dtype == DType::I64 { x * 9.0 } else { x.abs() * 9.0 }).round();
            let output = (row.call)(&sample.with_floats(|x| whole(x).cast(dtype)));
            let mut expected = (row.call)(&sample.with_floats(whole)).cast(DType::I64);
            if output.dtype() == DType::U32 {
                // Unsigned arithmetic wraps around.
                expected = &expected + expected.lt(0).cast(DType::I64) * (1i64 << 32);
            }
            let expected = expected.cast(output.dtype());
            assert_close(dtype.name(), &output, &expected, 0.0);
        }
    });
}

#[test]
fn mistakes_panic_at_the_callers_line_with_the_op_and_the_numbers() {
    for_first_samples(|row, sample| {
        let mut failures = Failures::default();
        for (message, call) in &row.refusals {
            failures.check(row.name, || assert_refused(message, || call(&sample.inputs)));
        }
    });
}

#[test]
fn another_device_agrees_with_the_cpu() {
    if device().is_cpu() {
        return;
    }
    for_every(Kind::Usual, |row, sample| {
        let on_cpu: Vec<_> = sample.inputs.iter().map(|x| x.to(Device::CPU)).collect();
        Outcome::of(row.call, &sample.inputs).assert_close(
            "",
            &Outcome::of(row.call, &on_cpu),
            row.tolerance,
        );
    });
}
