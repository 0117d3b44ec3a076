use crate::support::*;
use omega_kernels::ops::moves::{Block, concat};
use omega_kernels::{Array, DType, Device, Scalar};

/// A value that every type holds, if only as `true`.
fn byte(rng: &mut Rng) -> f64 {
    rng.below(100) as f64
}

#[test]
fn copies_of_any_view_keep_the_values() {
    for mut rng in cases(300) {
        let (rank, dtype) = (rng.below(6), if rng.one_in(2) { DType::F32 } else { rng.pick(&ALL_TYPES) });
        let dims = rng.shape(rank);
        let (plain, array) = rng.array_of(&dims, dtype, byte);
        let case = (dtype, array.strides());
        assert_same(&array, &plain, case);
        assert_same(&array.copy().unwrap(), &plain, case);
        assert_same(&array.to_device(Device::CPU).unwrap().to_device(device()).unwrap(), &plain, case);
    }
}

#[test]
fn images_change_layout_bit_for_bit() {
    for [batch, channels, side] in
        [[2, 3, 37], [1, 64, 12], [3, 17, 9], [2, 130, 2], sized([5, 70, 23], [1, 2, 3])]
    {
        let (dims, mut rng) = ([batch, channels, side, side], Rng(1));
        // As floats, some of these words are denormal or NaN.
        let words = Plain::from_fn(&dims, |_| f64::from((rng.word() as i32 >> rng.below(16)) as u32));
        let image = words.to_array(DType::U32).channels_last().unwrap();
        assert_eq!(image.strides()[1], 1);
        assert_same(&image, &words, dims);
    }
}

#[test]
fn unchecked_casts_convert_as_rust_does() {
    let awkward = [0.0, 1.0, -1.0, 0.5, -2.75, 255.0, 256.0, 257.0, 1e10, -1e10, f64::INFINITY, f64::NAN];
    for (mut rng, from) in cases(56).zip(ALL_TYPES.into_iter().cycle()) {
        let dims = rng.shape(2);
        let (plain, array) = rng.array_of(&dims, from, |rng| match rng.pick(&awkward) {
            value if from.is_float() || value.is_finite() => value,
            _ => 7.0,
        });
        for to in ALL_TYPES {
            let expected = plain.map(|value| match to {
                DType::U32 if !from.is_float() => (value as i64 as u32).into(),
                DType::U8 if !from.is_float() => (value as i64 as u8).into(),
                _ => stored_as(to, value),
            });
            assert_same(&array.cast_unchecked(to).unwrap(), &expected, (from, to));
        }
    }
}

#[test]
fn a_cast_to_integers_refuses_what_they_cannot_hold() {
    use DType::{Bf16, F32, F64, I64, U8, U32};
    let among_zeros = |value: f64, from: DType| {
        Plain::from_fn(&[5, 9], |at| if at == [3, 7] { value } else { 0.0 })
            .to_array(from)
            .transpose(0, 1)
            .unwrap()
    };
    let refused = [
        (F32, U32, -1.0, "u32 cannot hold -1"),
        (F32, U32, f64::NAN, "u32 cannot hold NaN"),
        (F32, U32, 4_294_967_296.0, "u32 cannot hold 4294967296"),
        (Bf16, U8, 256.0, "u8 cannot hold 256"),
        (F64, I64, 2f64.powi(63), "i64 cannot hold 9.2"),
        (F32, I64, f64::NEG_INFINITY, "i64 cannot hold -inf"),
        (I64, U32, -100.0, "u32 cannot hold -100"),
        (U32, U8, 300.0, "u8 cannot hold 300"),
    ];
    for (from, to, value, message) in refused {
        assert_refused(among_zeros(value, from).cast(to), message);
        assert_refused(Array::full(&[2], Scalar::Float(value), to, device()), message);
    }
    let taken = [
        (F32, U8, 255.9),
        (F32, U32, -0.5),
        (F64, U32, 4_294_967_295.0),
        (F64, I64, -(2f64.powi(63))),
        (I64, U8, 255.0),
    ];
    for (from, to, value) in taken {
        let array = among_zeros(value, from);
        assert_same(&array.cast(to).unwrap(), &Plain::of(&array).map(f64::trunc), (from, to));
    }
}

#[test]
fn fills_take_every_type() {
    for (dtype, len) in ALL_TYPES.into_iter().zip([sized(70_001, 701), 5, 33, 1, 64, 1001, 7]) {
        let array = Array::full(&[len], Scalar::Float(2.5), dtype, device()).unwrap();
        assert_same(&array, &Plain::full(&[len], stored_as(dtype, 2.5)), dtype);
    }
    let large = Array::full(&[3], Scalar::Int(i64::MAX - 1), DType::I64, device()).unwrap();
    assert_eq!(large.to_vec::<i64>().unwrap(), [i64::MAX - 1; 3]);
}

#[test]
fn a_write_changes_only_its_block_and_no_other_holder() {
    for mut rng in cases(200) {
        let (rank, add) = (rng.between(1, 4), rng.one_in(2));
        let dtype = if rng.one_in(2) { DType::F32 } else { rng.pick(&ALL_TYPES[..6]) };
        let dims = rng.shape(rank);
        let (axis, start, step) = (rng.below(rank), rng.below(3), rng.between(1, 2));
        let whole = with_size(&dims, axis, start + dims[axis] * step);
        let ((before, mut array), (part, source)) =
            (rng.array_of(&whole, dtype, byte), rng.array_of(&dims, dtype, byte));
        let (holder, block) = (rng.one_in(2).then(|| array.clone()), Block::along(rank, axis, start, step));
        if add { array.add_block(&block, &source) } else { array.assign_block(&block, &source) }.unwrap();

        let mut expected = before.clone();
        for_each_index(&dims, |flat, index| {
            let value = expected.at_mut(&with_size(index, axis, start + index[axis] * step));
            *value = part.values[flat] + if add { *value } else { 0.0 };
        });
        assert_same(&array, &expected, (dtype, &block, add));
        holder.inspect(|holder| assert_same(holder, &before, "the other holder"));
    }
}

#[test]
fn a_block_that_overhangs_is_refused() {
    let before = Plain::full(&[2, 3, 4, 5], 1.0);
    let (mut array, source) = (before.to_array(DType::F32), Plain::full(&[2; 4], 1.0).to_array(DType::F32));
    for axis in 0..4 {
        assert_refused(array.add_block(&Block::along(4, axis, axis + 1, 1), &source), "overhangs");
    }
    assert_same(&array, &before, "after the errors");
}

#[test]
fn concat_joins_any_views() {
    for mut rng in cases(60) {
        let (dims, axis, extra) = (rng.shape(3), rng.below(3), rng.below(3));
        let (a, b) = (rng.array(&dims), rng.array(&with_size(&dims, axis, extra)));
        let expected = Plain::from_fn(&with_size(&dims, axis, dims[axis] + extra), |index| {
            match index[axis].checked_sub(dims[axis]) {
                Some(position) => b.0.at(&with_size(index, axis, position)),
                None => a.0.at(index),
            }
        });
        assert_same(&concat(&[&a.1, &b.1], axis).unwrap(), &expected, axis);
    }
}
