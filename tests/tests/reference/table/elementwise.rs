//! Functions of each element, arithmetic, comparisons and masks.

use omega::{DType, DynTensor, Tensor};

use super::{Row, op};

/// Rows for functions that have PyTorch's name and no settings. The Python side reads these lists too. Each one's typed
/// method is checked here, so that a new function needs no other test.
macro_rules! namesakes {
    (two: $($name:ident),*) => {
        vec![$(namesakes!(@row $name(&y) |x| x[0].$name(&x[1]))),*]
    };
    (@row $name:ident($(&$y:ident)?) $call:expr) => {{
        let x = Tensor::from([0.25f32, 0.5]);
        let untyped: fn(&[DynTensor]) -> DynTensor = $call;
        $(let $y = Tensor::from([0.75f32, -2.0]);)?
        let expected = untyped(&[x.as_dyn().clone(), $($y.as_dyn().clone())?]);
        assert_eq!(x.$name($(&$y)?).to_vec(), expected.to_vec::<f32>(), stringify!($name));
        op(stringify!($name), untyped)
    }};
    ($($name:ident),*) => {
        vec![$(namesakes!(@row $name() |x| x[0].$name())),*]
    };
}

fn unary() -> Vec<Row> {
    let mut rows = namesakes![
        abs, sign, exp, expm1, log, log1p, sqrt, rsqrt, square, sin, cos, tan, asin, acos, atan, sinh, cosh,
        tanh, erf, floor, ceil, round, relu, gelu, sigmoid, silu, softplus
    ];
    rows.extend([
        op("neg", |x| -&x[0]).integers(),
        op("recip", |x| x[0].recip()),
        op("gelu_tanh", |x| x[0].gelu_tanh())
            .refuses("gelu_tanh: the input must hold a float type, not u32", |x| {
                x[0].abs().cast(DType::U32).gelu_tanh()
            }),
        op("clamp", |x| x[0].clamp(-1.0, 1.5)),
        op("clamp below", |x| x[0].clamp(0.0, f64::INFINITY)),
        op("leaky_relu", |x| x[0].leaky_relu(0.2)),
        op("elu", |x| x[0].elu(0.7)),
        op("powf 0", |x| x[0].powf(0.0)),
        op("powf 2", |x| x[0].powf(2.0)),
        op("powf 3", |x| x[0].powf(3.0)),
        op("powf -1.5", |x| x[0].powf(-1.5)),
        op("number to a power", |x| x[0].full_like(2.5).pow(&x[0])),
        op("numbers on either side", |x| (2.0 - &x[0]) * 3 / 4.0 + 1 + 0.5 * &x[0] - 0.25)
            .refuses("mul: 0.5 is not an integer", |x| x[0].cast(DType::I64) * 0.5),
        op("maximum with a number", |x| x[0].maximum(0.5)),
        op("is_nan", |x| x[0].is_nan()).integers(),
        op("is_infinite", |x| x[0].is_infinite()).integers(),
        op("is_finite", |x| x[0].is_finite()).integers(),
    ]);
    rows
}

fn assignments(x: &[DynTensor]) -> DynTensor {
    let mut y = x[0].clone();
    y += &x[1];
    y *= x[1].clone();
    y -= &x[0];
    y /= &x[1];
    y += 1.0;
    y
}

fn binary() -> Vec<Row> {
    let mut rows: Vec<Row> = namesakes![two: atan2];
    rows.extend([
        op("add", |x| &x[0] + &x[1])
            .integers()
            .refuses("add: cannot broadcast [3, 7] with [7, 3]", |x| &x[0] + x[1].transpose())
            .refuses("add: one tensor holds f32 and another f64", |x| &x[0] + x[1].cast(DType::F64)),
        op("sub", |x| &x[0] - &x[1]).integers(),
        op("mul", |x| &x[0] * &x[1]).integers(),
        op("div", |x| &x[0] / &x[1]).refuses("by zero", |x| x[0].cast(DType::I64) / 0),
        op("pow", |x| x[0].pow(&x[1]))
            .refuses("pow: .. float type, not i64", |x| x[0].cast(DType::I64).pow(2)),
        op("minimum", |x| x[0].minimum(&x[1])).integers(),
        op("maximum", |x| x[0].maximum(&x[1])).integers(),
        op("assignments", assignments)
            .refuses("add_assign: .. [3, 5] .. [5]", |x| assignments(&[x[1].clone(), x[0].clone()])),
        op("eq", |x| x[0].eq(&x[1]))
            .integers()
            .refuses("eq: cannot broadcast [7, 3] with [7]", |x| x[0].transpose().eq(&x[1])),
        op("ne", |x| x[0].ne(&x[1])).integers(),
        op("lt", |x| x[0].lt(&x[1])).integers(),
        op("le", |x| x[0].le(&x[1])).integers(),
        op("gt", |x| x[0].gt(&x[1])).integers(),
        op("ge", |x| x[0].ge(&x[1])).integers(),
    ]);
    rows
}

fn masks() -> Vec<Row> {
    vec![
        op("and", |x| x[0].and(&x[1]))
            .refuses("and: cannot broadcast [5, 3] with [5]", |x| x[0].transpose().and(&x[1]))
            .refuses("and: .. bool, not f32", |x| x[0].and(&x[1].cast(DType::F32))),
        op("or", |x| x[0].or(&x[1])).refuses("or: .. bool, not u8", |x| x[0].cast(DType::U8).or(&x[1])),
        op("not", |x| x[0].not()).refuses("not: .. bool, not f32", |x| x[0].cast(DType::F32).not()),
        op("where", |x| x[0].where_(&x[1], &x[2]))
            .integers()
            .refuses("where: the mask must hold bool, not f32", |x| x[1].where_(&x[1], &x[2])),
        op("where with a number", |x| x[0].where_(2.0, &x[1])).integers(),
        op("masked_fill", |x| x[0].masked_fill(&x[1], 3.0))
            .integers()
            .refuses("masked_fill: cannot broadcast [5] to [5, 3]", |x| {
                x[0].transpose().masked_fill(&x[1], 0)
            })
            .refuses("masked_fill: .. bool, not f32", |x| x[0].masked_fill(&x[0], 0)),
        op("tril", |x| x[0].tril(-1)).integers().refuses("tril: .. [24]", |x| x[0].reshape(&[24]).tril(0)),
        op("triu", |x| x[0].triu(1)).integers(),
        op("cast", |x| x[0].cast(DType::F64).cast(x[0].dtype())),
        op("cast to integers", |x| (x[0].cast(DType::F64) * 3).cast(DType::I64).cast(x[0].dtype())),
        op("cast to truth", |x| x[0].round().cast(DType::Bool)),
    ]
}

pub fn rows() -> Vec<Row> {
    [unary(), binary(), masks()].into_iter().flatten().collect()
}
