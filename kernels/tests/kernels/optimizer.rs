use crate::support::*;
use omega_kernels::ops::optimizer::{Adam, Momentum, Slot, adam, descend, momentum};
use omega_kernels::{Array, DType, Result};

/// Runs `step` on many parameters in any layouts, and compares each element with `formula` of the parameter,
/// its gradient and its state.
fn check<const STATES: usize>(
    rng: &mut Rng,
    step: impl FnOnce(Vec<Slot<'_, STATES>>) -> Result<()>,
    formula: impl Fn(&mut f64, f64, &mut [f64; STATES]),
) {
    let mut shapes: Vec<_> = (0..rng.pick(&[1, 5, 70])).map(|_| rng.dims(2, 300)).collect();
    shapes.insert(rng.below(shapes.len()), vec![0, 3]);
    shapes.insert(rng.below(shapes.len()), vec![rng.between(1, sized(150, 10)), 131]);
    let mut arrays: Vec<_> = shapes
        .iter()
        .map(|dims| {
            let state: [_; STATES] =
                std::array::from_fn(|_| rng.array_of(dims, DType::F32, |rng| 1.5 + rng.real()));
            (rng.array(dims), rng.array(dims), state)
        })
        .collect();
    let holder: Array = arrays[0].0.1.clone();
    let slots = arrays.iter_mut().map(|(param, grad, state)| Slot {
        param: &mut param.1,
        grad: grad.1.clone(),
        state: state.each_mut().map(|state| &mut state.1),
    });
    step(slots.collect()).unwrap();

    assert_same(&holder, &arrays[0].0.0, "another holder of the parameter");
    for ((mut plain, param), (grad, _), mut state) in arrays {
        for (i, value) in plain.values.iter_mut().enumerate() {
            let mut own = state.each_ref().map(|state| state.0.values[i]);
            formula(value, grad.values[i], &mut own);
            state.iter_mut().zip(own).for_each(|(state, value)| state.0.values[i] = value);
        }
        assert_close(&param, &plain, 1e-6, "the parameter");
        state.iter().for_each(|(plain, state)| assert_close(state, plain, 1e-6, "the state"));
    }
}

#[test]
fn adam_follows_its_formula() {
    for mut rng in cases(8) {
        let (l2, shrink) = rng.pick(&[(0.0, 1.0), (0.25, 1.0), (0.0, 0.875)]);
        let step = Adam {
            step_size: 0.1,
            variance_gain: 1.5,
            mean_rate: 0.1,
            variance_rate: 0.01,
            epsilon: 0.001,
            l2,
            shrink,
        };
        check(
            &mut rng,
            |slots| adam(slots, step, None),
            |p, grad, [m, v]| {
                let g = grad + f64::from(l2) * *p;
                (*m, *v) = (0.9 * *m + 0.1 * g, 0.99 * *v + 0.01 * g * g);
                *p = *p * f64::from(shrink) - 0.1 * *m / (v.sqrt() * 1.5 + 0.001);
            },
        );
    }
}

#[test]
fn descent_with_and_without_momentum_follows_its_formula() {
    for (mut rng, nesterov) in cases(8).zip([false, true].into_iter().cycle()) {
        let l2 = rng.pick(&[0.0, 0.25]);
        let step = Momentum { rate: 0.1, momentum: 0.9, gain: 0.5, l2, nesterov };
        check(
            &mut rng,
            |slots| momentum(slots, step, None),
            |p, grad, [b]| {
                let g = grad + f64::from(l2) * *p;
                *b = 0.9 * *b + 0.5 * g;
                *p -= 0.1 * if nesterov { g + 0.9 * *b } else { *b };
            },
        );
        check(
            &mut rng,
            |slots| descend(slots, 0.1, l2, None),
            |p, grad, []| *p -= 0.1 * (grad + f64::from(l2) * *p),
        );
    }
}

#[test]
fn a_flag_on_the_device_skips_the_update() {
    for (mut rng, skips) in cases(8).zip([true, false].into_iter().cycle()) {
        let skip = Array::from_slice(&[skips], &[], device()).unwrap();
        let step = Momentum { rate: 0.5, momentum: 1.0, gain: 1.0, l2: 0.0, nesterov: false };
        check(
            &mut rng,
            |slots| momentum(slots, step, Some(&skip)),
            |p, grad, [b]| {
                if !skips {
                    *b += grad;
                    *p -= 0.5 * *b;
                }
            },
        );
    }
}
