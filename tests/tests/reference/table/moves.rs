//! Views, blocks, indexing, and tensors made from nothing.

use omega::{DType, Device, DynTensor};

use super::{Row, op};

fn changed(x: &DynTensor, change: impl FnOnce(&mut DynTensor)) -> DynTensor {
    let mut copy = x.clone();
    change(&mut copy);
    copy
}

fn views() -> Vec<Row> {
    vec![
        op("reshape", |x| x[0].reshape(&[x[0].size(0), 2, 6]))
            .refuses("reshape: cannot reshape [2, 3, 4] to [5, 5]", |x| x[0].reshape(&[5, 5]))
            .refuses("reshape: .. too many elements", |x| x[0].reshape(&[usize::MAX, 2])),
        op("flatten", |x| x[0].flatten()).refuses("flatten: .. one axis", |x| x[0].sum_all().flatten()),
        op("to_rows", |x| x[0].to_rows()),
        op("unsqueeze", |x| x[0].unsqueeze(3)).refuses("unsqueeze: .. [2, 3, 4] .. 4", |x| x[0].unsqueeze(4)),
        op("squeeze", |x| x[0].narrow(1, 1, 1).squeeze(1))
            .refuses("squeeze: [2, 3, 4] .. 1", |x| x[0].squeeze(1)),
        op("permute", |x| x[0].permute(&[2, 0, 1]))
            .refuses("permute: the order [0, 1, 1] .. [2, 3, 4]", |x| x[0].permute(&[0, 1, 1])),
        op("swap_axes", |x| x[0].swap_axes(2, 0))
            .refuses("swap_axes: .. no axis 3", |x| x[0].swap_axes(3, 0)),
        op("transpose", |x| x[0].transpose())
            .refuses("transpose: .. [24]", |x| x[0].reshape(&[24]).transpose()),
        op("broadcast_to", |x| x[0].narrow(1, 0, 1).broadcast_to(&[2, x[0].size(0), 3, 4]))
            .refuses("broadcast_to: cannot broadcast [2, 3, 4] to [3, 4]", |x| x[0].broadcast_to(&[3, 4])),
        op("split_heads", |x| x[0].split_heads(2))
            .refuses("split_heads: .. 3 heads", |x| x[0].split_heads(3)),
        op("merge_heads", |x| x[0].reshape(&[x[0].size(0), 3, 2, 2]).merge_heads())
            .refuses("merge_heads: .. 4 axes .. [2, 3, 4]", |x| x[0].merge_heads()),
        op("memory orders and devices", |x| {
            x[0].channels_last().to(Device::CPU).to(x[0].device()).contiguous()
        }),
    ]
}

fn blocks() -> Vec<Row> {
    vec![
        op("narrow", |x| x[0].narrow(2, 1, 2))
            .refuses("narrow: 3..5 overhangs axis 2 of [2, 3, 4]", |x| x[0].narrow(2, 3, 2)),
        op("slice", |x| x[0].slice(2, 1, 2, 2)).refuses("slice: the step", |x| x[0].slice(2, 0, 2, 0)),
        op("overlapping slices", |x| x[0].narrow(1, 0, 2) * x[0].narrow(1, 1, 2) + x[0].slice(1, 0, 2, 2)),
        op("select", |x| x[0].select(1, 2)).refuses("select: .. [2, 3, 4] .. 3", |x| x[0].select(1, 3)),
        op("split", |x| x[0].split(2, &[1, 3]).into_iter().reduce(|a, b| a * b).unwrap())
            .refuses("split: the sizes [1, 2] .. [2, 3, 4]", |x| x[0].split(2, &[1, 2]).remove(0)),
        op("chunks", |x| x[0].chunks::<2>().into_iter().reduce(|a, b| a * b).unwrap())
            .refuses("chunks: .. [2, 3, 4] into 3", |x| x[0].chunks::<3>()[0].clone()),
        op("repeat", |x| x[0].repeat(1, 2)).refuses("repeat: .. no axis 3", |x| x[0].repeat(3, 2)),
        op("repeat_interleave", |x| x[0].repeat_interleave(1, 2)),
        op("pad", |x| x[0].pad(1, 1, 2, 7)).refuses("pad: .. no axis 3", |x| x[0].pad(3, 1, 1, 0)),
        op("concat", |x| DynTensor::concat(&[&x[0], &x[1], &x[0]], 1))
            .refuses("concat: [2, 3, 2] and [2, 1, 2]", |x| DynTensor::concat(&[&x[0], &x[1]], 0))
            .refuses("concat: .. at least one", |_| DynTensor::concat(&[], 0)),
        op("stack", |x| DynTensor::stack(&[&x[0], &x[1]], 2))
            .refuses("stack: the shapes [2, 3] and [3, 2]", |x| {
                DynTensor::stack(&[&x[0], &x[1].transpose()], 0)
            })
            .refuses("stack: .. [2, 3] .. 3", |x| DynTensor::stack(&[&x[0]], 3))
            .refuses("stack: .. at least one", |_| DynTensor::stack(&[], 0)),
        op("add_block", |x| changed(&x[0], |y| y.add_block(&[0, 1, 2], &x[1])))
            .refuses("add_block: a block of [2, 2, 1] at [0, 2, 0] overhangs [2, 3, 4]", |x| {
                changed(&x[0], |y| y.add_block(&[0, 2, 0], &x[1]))
            }),
        op("set_block", |x| changed(&x[0], |y| y.set_block(&[0, 1, 2], &x[1]))),
        op("add_slice", |x| changed(&x[0], |y| y.add_slice(1, 1, &x[1])))
            .refuses("add_slice: .. overhangs", |x| changed(&x[0], |y| y.add_slice(1, 3, &x[1]))),
        op("set_slice", |x| changed(&x[0], |y| y.set_slice(1, 1, &x[1])))
            .refuses("set_slice: [2, 4, 3] and [2, 2, 3]", |x| changed(&x[0], |y| y.set_slice(0, 0, &x[1]))),
    ]
}

fn indexing() -> Vec<Row> {
    vec![
        op("flip", |x| x[0].flip(1)).refuses("flip: .. no axis 3", |x| x[0].flip(3)),
        op("gather", |x| x[0].gather(1, &x[1]))
            .refuses("the index 3 is out of range for an axis of 3", |x| x[0].gather(1, &x[1].full_like(3)))
            .refuses("gather: the index must hold u32, not i64", |x| x[0].gather(1, &x[1].cast(DType::I64)))
            .refuses("gather: the index [2, 5, 4] and the tensor [2, 3, 4]", |x| x[0].gather(0, &x[1])),
        op("scatter_add", |x| x[0].scatter_add(1, &x[1], &x[2]))
            .refuses("the index 7 is out of range", |x| x[0].scatter_add(1, &x[1].full_like(7), &x[2]))
            .refuses("scatter_add: .. f32 .. f64", |x| x[0].scatter_add(1, &x[1], &x[2].cast(DType::F64))),
        op("index_select", |x| x[0].index_select(1, &x[1]))
            .refuses("index_select: .. [5, 1]", |x| x[0].index_select(1, &x[1].unsqueeze(1))),
        op("index_add", |x| x[0].index_add(1, &x[1], &x[2]))
            .refuses("index_add: .. [2, 3, 2]", |x| x[0].index_add(1, &x[1], &x[0])),
        op("embedding", |x| x[0].embedding(&x[1]))
            .refuses("the index 4 is out of range for an axis of 4", |x| x[0].full_like(4).embedding(&x[1])),
        op("one_hot", |x| x[0].one_hot(4))
            .refuses("the index 4 is out of range", |x| x[0].full_like(4).one_hot(4))
            .refuses("one_hot: .. u32, not f32", |x| x[0].cast(DType::F32).one_hot(4)),
    ]
}

fn constants() -> Vec<Row> {
    vec![
        op("full", |x| -DynTensor::full(x[0].dims(), 2, x[0].dtype(), x[0].device()))
            .refuses("full: u32 cannot hold -2", |x| DynTensor::full(&[], -2, DType::U32, x[0].device())),
        op("full_like", |x| x[0].full_like(3)),
        op("zeros", |x| DynTensor::zeros(x[0].dims(), x[0].dtype(), x[0].device())),
        op("zeros_like", |x| x[0].zeros_like()),
        op("ones", |x| DynTensor::ones(x[0].dims(), x[0].dtype(), x[0].device())),
        op("ones_like", |x| x[0].ones_like()),
        op("arange", |x| DynTensor::arange(x[0].len(), x[0].dtype(), x[0].device())),
        op("eye", |x| DynTensor::eye(x[0].size(0), 4, x[0].dtype(), x[0].device())),
        op("lower_triangle", |x| DynTensor::lower_triangle(x[0].size(0), 4, 1, x[0].device())),
    ]
}

pub fn rows() -> Vec<Row> {
    let linspace =
        op("linspace", |x| DynTensor::linspace(-1.0, 2.5, x[0].size(0), x[0].dtype(), x[0].device()));
    [views(), blocks(), indexing(), constants()]
        .into_iter()
        .flatten()
        .map(Row::integers)
        .chain([linspace])
        .collect()
}
