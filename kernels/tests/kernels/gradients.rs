use crate::support::*;
use omega_kernels::ops::gradients::{StepCheck, check_step, clip, norm};
use omega_kernels::{Array, DType};

fn scalar(value: f32) -> Array {
    Array::from_slice(&[value], &[], device()).unwrap()
}

#[test]
fn the_norm_of_many_arrays_and_clipping_by_it() {
    for mut rng in cases(sized(20, 8)) {
        let mut shapes: Vec<_> = (0..rng.pick(&[2, 50])).map(|_| rng.dims(2, 40)).collect();
        shapes.extend([vec![0, 3], rng.shape(3), vec![sized(70_001, 8200)]]);
        let (plains, mut arrays): (Vec<_>, Vec<_>) = shapes.iter().map(|dims| rng.array(dims)).unzip();
        let wanted =
            plains.iter().flat_map(|plain| &plain.values).map(|value| value * value).sum::<f64>().sqrt();
        let (found, held) = (norm(&mut arrays).unwrap(), arrays[1].clone());
        assert_close(&found, &Plain::full(&[], wanted), 1e-6, "the norm");
        for (limit, factor) in [(1e6, 1.0), (wanted as f32 / 4.0, 0.25)] {
            clip(&mut arrays, &found, limit).unwrap();
            for (array, plain) in arrays.iter().zip(&plains) {
                assert_close(array, &plain.map(|value| value * factor), 1e-6, array);
            }
        }
        assert_same(&held, &plains[1], "the other holder");
    }
}

#[test]
fn the_norm_does_not_depend_on_where_an_array_lies() {
    let values: Vec<f32> = (0..8200).map(|i| (i as f32).sin()).collect();
    let whole = Array::from_slice(&values, &[values.len()], device()).unwrap();
    let shifted = whole.narrow(0, 1, 8199).unwrap();
    let [of_view, of_copy] = [shifted.clone(), shifted.copy().unwrap()]
        .map(|array| norm(&mut [array]).unwrap().to_bytes().unwrap());
    assert_eq!(of_view, of_copy);
}

#[test]
fn a_norm_that_is_nan_spoils_every_gradient() {
    let mut grads = [scalar(1.0), scalar(f32::NAN)];
    let found = norm(&mut grads).unwrap();
    clip(&mut grads, &found, 1.0).unwrap();
    assert!(grads[0].to_vec::<f32>().unwrap()[0].is_nan());
}

fn skips(norm: f32, limit: f64, rate: f64, watched: Vec<(Array, Option<Array>)>) -> bool {
    check_step(StepCheck { norm: &scalar(norm), limit, rate, watched }).unwrap().to_vec().unwrap()[0]
}

#[test]
fn a_step_is_skipped_if_its_norm_would_overflow() {
    for (norm, limit, rate, wanted) in [
        (3.0, f64::INFINITY, 0.1, false),
        (f32::NAN, 1.0, 0.1, true),
        (f32::INFINITY, 1.0, 0.1, true),
        (1e20, f64::INFINITY, 0.1, true),
        (1e20, 1.0, 0.1, false),
        (1e10, f64::INFINITY, 1e30, true),
        (0.0, 1.0, f64::NAN, true),
    ] {
        assert_eq!(skips(norm, limit, rate, Vec::new()), wanted, "{norm} {limit} {rate}");
    }
}

#[test]
fn a_step_is_skipped_if_a_watched_array_is_newly_not_finite() {
    let with = |at: usize, value: f64| {
        Plain::from_fn(&[8200], |index| if index[0] == at { value } else { 1.0 }).to_array(DType::F32)
    };
    let (fine, early, late) = (with(0, 1.0), with(5, f64::NAN), with(8199, f64::NEG_INFINITY));
    for (now, before, wanted) in [
        (&fine, None, false),
        (&fine, Some(&early), false),
        (&late, None, true),
        (&early, Some(&fine), true),
        (&late, Some(&early), false),
        (&early, Some(&late), false),
    ] {
        let watched = vec![(scalar(1.0), None), (now.clone(), before.cloned())];
        assert_eq!(skips(1.0, 1.0, 1.0, watched), wanted);
    }
}
