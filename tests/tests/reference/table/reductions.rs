//! Reductions, orderings and softmax.

use omega::DType;

use super::{Row, op};

/// The three forms of each reduction.
macro_rules! reductions {
    ($($along:ident $keep:ident $all:ident),*) => {
        [$(
            op(stringify!($along), |x| x[0].$along(1))
                .refuses(concat!(stringify!($along), ": the shape [2, 5, 3] has no axis 3"), |x| x[0].$along(3)),
            op(stringify!($keep), |x| x[0].$keep(1)),
            op(stringify!($all), |x| x[0].$all()),
        )*]
    };
}

pub fn rows() -> Vec<Row> {
    let mut rows = vec![
        op("sum_axes", |x| x[0].sum_axes(&[0, 2]))
            .integers()
            .refuses("sum: axis 1 is named twice", |x| x[0].sum_axes(&[1, 1]))
            .refuses("sum: .. bool .. `cast`", |x| x[0].gt(0.0).sum_all())
            .refuses("sum: .. u8 .. `cast`", |x| x[0].abs().cast(DType::U8).sum(0)),
        op("mean_axes", |x| x[0].mean_axes(&[3, 1]))
            .refuses("mean: .. float type, not u32", |x| x[0].abs().cast(DType::U32).mean_all()),
        op("sum_to", |x| x[0].sum_to(&[3, 1])).refuses("sum_to: [3] .. [2, 3, 4]", |x| x[0].sum_to(&[3])),
        op("cumsum", |x| x[0].cumsum(1))
            .integers()
            .refuses("cumsum: .. no axis 3", |x| x[0].cumsum(3))
            .refuses("cumsum: .. bool .. `cast`", |x| x[0].gt(0.0).cumsum(0)),
        op("argmax", |x| x[0].argmax(1))
            .integers()
            .refuses("argmax: axis 1 of [2, 0, 3] is empty", |x| x[0].narrow(1, 0, 0).argmax(1))
            .refuses("max: axis 1 of [2, 0, 3] is empty", |x| x[0].narrow(1, 0, 0).max(1)),
        op("argmin", |x| x[0].argmin(1)).integers().refuses("argmin: .. no axis 3", |x| x[0].argmin(3)),
        op("argmax_keep", |x| x[0].argmax_keep(1)),
        op("argmin_keep", |x| x[0].argmin_keep(1)),
        op("argsort", |x| x[0].argsort(1)).integers(),
        op("sort", |x| x[0].sort(1).0).integers().refuses("sort: .. no axis 3", |x| x[0].sort(3).0),
        op("sort positions", |x| x[0].sort(1).1),
        op("sort_descending", |x| x[0].sort_descending(1).0).integers(),
        op("topk", |x| x[0].topk(1, 2).0)
            .integers()
            .refuses("topk: cannot take 6 values from axis 1 of [2, 5, 3]", |x| x[0].topk(1, 6).0)
            .refuses("topk: .. no axis 3", |x| x[0].topk(3, 1).0),
        op("topk positions", |x| x[0].topk(1, 2).1),
        op("softmax", |x| x[0].softmax(1))
            .refuses("softmax: the shape [3, 19] has no axis 2", |x| x[0].softmax(2)),
        op("log_softmax", |x| x[0].log_softmax(1))
            .refuses("log_softmax: .. not u32", |x| x[0].abs().cast(DType::U32).log_softmax(1)),
    ];
    rows.extend(
        reductions!(sum sum_keep sum_all, max max_keep max_all, min min_keep min_all).map(Row::integers),
    );
    rows.extend(reductions!(
        mean mean_keep mean_all,
        var var_keep var_all,
        var_biased var_biased_keep var_biased_all,
        std std_keep std_all,
        norm norm_keep norm_all,
        logsumexp logsumexp_keep logsumexp_all
    ));
    rows
}
