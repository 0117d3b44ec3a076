//! Each function against its definition in `f64`, which the reference values from PyTorch pin down.

use crate::support::*;
use omega_kernels::ops::elementwise::{Operand, binary, binary_over, compare, select, unary};
use omega_kernels::ops::functions::{Binary, Comparison, Unary};
use omega_kernels::{Array, DType, Scalar};

#[rustfmt::skip]
const UNARY: [Unary; 27] = {
    use Unary::*;
    [
        Neg, Abs, Sign, Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Sin, Cos, Tan, Atan, Tanh, Erf, Floor, Ceil, Round,
        Clamp { low: -0.5, high: 2.0 }, Relu, LeakyRelu { slope: 0.125 }, Elu { alpha: 1.5 }, Gelu, GeluTanh,
        Sigmoid, Silu, Softplus,
    ]
};

const ARITHMETIC: [Binary; 6] =
    [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Minimum, Binary::Maximum];

/// Below this, a result may have been flushed to zero on the way.
const UNDERFLOW: f64 = 1e-35;

/// A dense sweep through the tails, every magnitude, and the special values.
fn sweep() -> Plain {
    let steps = sized(8000, 500);
    let dense = (0..=steps).map(|i| 100.0 * (f64::from(i) / f64::from(steps)).powi(2));
    let magnitudes = (-30..=9).map(|exponent| 1.7 * 10f64.powi(exponent));
    let both_signs =
        dense.chain(magnitudes).chain([0.5, 1.0, 2.5, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]);
    let values: Vec<_> = both_signs.map(|x| stored_as(DType::F32, x)).collect();
    Plain::new(&[values.len()], values)
}

/// Far out in a Gaussian's tail, rounding the exponent alone costs this much.
const TAIL_ERROR: f64 = 2e-5;

#[test]
fn unary_functions_keep_their_digits_everywhere() {
    let x = sweep();
    for function in UNARY {
        for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F64, 1e-12)] {
            let has_tail = dtype == DType::F32 && matches!(function, Unary::Gelu | Unary::GeluTanh);
            let expected = x.map(|x| stored_as(dtype, function.evaluate(x)));
            let y = unary(function, &x.to_array(dtype)).unwrap();
            assert_within(
                &y,
                &expected,
                UNDERFLOW,
                if has_tail { TAIL_ERROR } else { tolerance },
                (function, dtype),
            );
            assert_close(&y, &expected, tolerance, (function, dtype));
        }
    }
}

#[test]
fn slopes_keep_their_digits_everywhere() {
    use Binary::*;
    // Some derivatives cross zero between -2 and 0, where only the absolute error is small.
    let (x, tails) = (sweep(), sweep().map(|x| if (-2.0..0.0).contains(&x) { -2.0 } else { x }));
    for function in [ReluGrad, GeluGrad, GeluTanhGrad, SigmoidGrad, TanhGrad, SiluGrad] {
        for (x, absolute, relative) in [(&x, 2e-6, 2e-6), (&tails, UNDERFLOW, TAIL_ERROR)] {
            let dy = Plain::full(&x.dims, 0.75).to_array(DType::F32);
            let dx = binary(function, (&dy).into(), (&x.to_array(DType::F32)).into()).unwrap();
            assert_within(&dx, &x.map(|x| function.evaluate(0.75, x)), absolute, relative, function);
        }
    }
}

#[test]
fn unary_functions_take_any_view() {
    for mut rng in cases(100) {
        let (rank, function, dtype) =
            (rng.below(5), rng.pick(&UNARY), rng.pick(&[DType::F32, DType::F32, DType::F64, DType::Bf16]));
        let dims = rng.shape(rank);
        let (plain, x) = rng.array_of(&dims, dtype, Rng::real);
        let tolerance = if dtype == DType::Bf16 { 4e-3 } else { 1e-6 };
        assert_close(
            &unary(function, &x).unwrap(),
            &plain.map(|x| function.evaluate(x)),
            tolerance,
            (function, x.strides()),
        );
    }
}

/// Values of the sizes `dims`, and an operand that broadcasts to them.
struct Side {
    plain: Plain,
    array: Option<Array>,
}

impl Side {
    fn whole(rng: &mut Rng, dims: &[usize], dtype: DType) -> Self {
        let (plain, array) = rng.array_of(dims, dtype, |rng| match dtype.is_float() {
            true if rng.one_in(50) => f64::NAN,
            true => (rng.real() * 16.0).round() / 4.0,
            false => rng.between(1, 9) as f64,
        });
        Self { plain, array: Some(array) }
    }

    fn any(rng: &mut Rng, dims: &[usize], dtype: DType) -> Self {
        if rng.one_in(5) {
            return Self { plain: Plain::full(dims, stored_as(dtype, 3.0)), array: None };
        }
        let skipped = if rng.one_in(3) { rng.between(0, dims.len()) } else { 0 };
        let own: Vec<_> = dims[skipped..].iter().map(|&dim| if rng.one_in(4) { 1 } else { dim }).collect();
        let Self { plain, array } = Self::whole(rng, &own, dtype);
        Self { plain: plain.broadcast_to(dims), array }
    }

    /// One whole side and one of any kind, in either order.
    fn pair(rng: &mut Rng, dims: &[usize], dtype: DType) -> (Self, Self) {
        let (a, b) = (Self::whole(rng, dims, dtype), Self::any(rng, dims, dtype));
        if rng.one_in(2) { (a, b) } else { (b, a) }
    }

    fn operand(&self) -> Operand<'_> {
        self.array.as_ref().map_or(Operand::Scalar(Scalar::Int(3)), Operand::Array)
    }
}

#[test]
fn arithmetic_broadcasts_any_views() {
    for mut rng in cases(400) {
        let (rank, function) = (rng.below(5), rng.pick(&ARITHMETIC));
        let (dims, dtype) =
            (rng.shape(rank), rng.pick(&[DType::F32, DType::F32, DType::F32, DType::F64, DType::I64]));
        let (a, b) = Side::pair(&mut rng, &dims, dtype);
        let expected = a.plain.zip(&b.plain, |a, b| stored_as(dtype, function.evaluate(a, b)));
        assert_same(
            &binary(function, a.operand(), b.operand()).unwrap(),
            &expected,
            (function, a.operand(), b.operand()),
        );
    }
}

#[test]
fn rows_and_columns_broadcast_at_any_width() {
    for columns in [1, 3, 10, 64, 511, 512, 513, 2049, 5000] {
        let (mut rng, rows) = (Rng(2), sized(50_000, 5000) / columns + 1);
        let (row, column) = (rng.plain(&[columns]), rng.plain(&[rows, 1]));
        let sum =
            binary(Binary::Add, (&row.to_array(DType::F32)).into(), (&column.to_array(DType::F32)).into())
                .unwrap();
        assert_same(
            &sum,
            &Plain::from_fn(&[rows, columns], |index| row.at(index) + column.at(index)),
            columns,
        );
    }
}

#[test]
fn powers_follow_the_definition() {
    let x = sweep();
    let base = x.to_array(DType::F32);
    for exponent in [0.0, 1.0, 2.0, 3.0, 0.5, -1.0, 2.5] {
        let expected = x.map(|x| stored_as(DType::F32, x.powf(exponent)));
        let exponents = base.full_like(exponent.into()).unwrap();
        for operand in [Operand::Scalar(exponent.into()), (&exponents).into()] {
            assert_within(
                &binary(Binary::Pow, (&base).into(), operand).unwrap(),
                &expected,
                UNDERFLOW,
                1e-6,
                operand,
            );
        }
    }
}

#[test]
fn integers_wrap_and_refuse_to_divide_by_zero() {
    let x = Array::from_slice(&[i64::MAX, i64::MIN, -7], &[3], device()).unwrap();
    let with = |function, n| {
        binary(function, (&x).into(), Operand::Scalar(Scalar::Int(n))).and_then(|y| y.to_vec::<i64>())
    };
    assert_eq!(with(Binary::Add, 1).unwrap(), [i64::MIN, i64::MIN + 1, -6]);
    assert_eq!(with(Binary::Div, -1).unwrap(), [-i64::MAX, i64::MIN, 7]);
    assert_eq!(with(Binary::Div, 2).unwrap()[2], -3);
    assert_refused(with(Binary::Div, 0), "zero");
}

#[test]
fn comparisons_broadcast_any_views() {
    use Comparison::*;
    for mut rng in cases(120) {
        let (rank, test) =
            (rng.below(4), rng.pick(&[Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]));
        let (dims, dtype) = (rng.shape(rank), rng.pick(&ALL_TYPES[..6]));
        let (a, b) = (Side::whole(&mut rng, &dims, dtype), Side::any(&mut rng, &dims, dtype));
        let mask = compare(test, a.array.as_ref().unwrap(), b.operand()).unwrap();
        assert_same(&mask, &a.plain.zip(&b.plain, |a, b| test.evaluate(a, b).into()), (test, dtype));
    }
}

#[test]
fn select_broadcasts_any_views() {
    for mut rng in cases(120) {
        let (rank, dtype) = (rng.below(4), rng.pick(&ALL_TYPES));
        let dims = rng.shape(rank);
        let ((a, b), (plain, mask)) =
            (Side::pair(&mut rng, &dims, dtype), rng.array_of(&dims, DType::Bool, |rng| rng.below(2) as f64));
        let expected =
            Plain::from_fn(&dims, |index| if plain.at(index) == 1.0 { &a } else { &b }.plain.at(index));
        assert_same(&select(&mask, a.operand(), b.operand()).unwrap(), &expected, (a.operand(), b.operand()));
    }
}

#[test]
fn a_result_in_place_is_the_same_and_spares_other_holders() {
    for mut rng in cases(40) {
        let dims = rng.shape(3);
        let ((plain, a), (_, b)) = (rng.array(&dims), rng.array(&dims));
        let function = rng.pick(&[Binary::ReluGrad, Binary::GeluGrad, Binary::Sub]);
        let wanted = Plain::of(&binary(function, (&a).into(), (&b).into()).unwrap());
        assert_same(&binary_over(function, a.clone(), &b).unwrap(), &wanted, (function, &a, &b));
        assert_same(&a, &plain, "the other holder");
        let [a, b] = [a, b].map(|side| side.contiguous().unwrap().copy().unwrap());
        assert_same(&binary_over(function, a, &b).unwrap(), &wanted, (function, &b));
    }
}
