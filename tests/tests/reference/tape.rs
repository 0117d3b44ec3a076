//! What the tape promises, whatever the ops.

use std::sync::Arc;

use omega::prelude::*;
use omega::tape::{Backprop, CustomOp, GradientCheck, Leaf};
use omega::{DType, Precision};

use crate::support::{assert_refused, device, small, tensor, values};

fn leaf(values: &[f32]) -> DynTensor {
    tensor(values, &[values.len()]).requires_grad()
}

fn grad(loss: &DynTensor, x: &DynTensor) -> Vec<f64> {
    values(&loss.sum_all().backward().get(x).unwrap())
}

#[test]
fn a_second_pass_is_right_or_a_clear_error() {
    let x = leaf(&[3.0]);
    let square = &x * &x;
    let kept = Backprop::new().keep_graph().run(&(&square * 2.0));
    assert_eq!(values(&kept.get(&x).unwrap()), [12.0]);
    assert_eq!(grad(&(&square * 5.0), &x), [30.0]);
    assert_refused("freed what `mul`, called at tests .. keep_graph", || (&square * 5.0).backward());

    // These ops save nothing, so there is nothing to free.
    let moved = (&x * 2.0).reshape(&[]).sum_all() + 1.0;
    assert_eq!([grad(&moved, &x), grad(&moved, &x)], [[2.0]; 2]);
}

#[test]
fn a_loss_must_be_one_tracked_number() {
    let x = leaf(&[1.0, 2.0]);
    assert_refused("backward: the loss must have one element .. [2]", || x.backward());
    assert_refused("depends on nothing that is tracked", || x.detach().sum_all().backward());
    assert_refused("the output is [2] .. its gradient is [1]", || x.backward_with(&leaf(&[1.0])));
    assert_refused("call `requires_grad`", || x.derivative(&x.detach()));
    assert_refused("a tensor of u32 has no gradient", || x.cast(DType::U32).requires_grad());
    assert_refused("a tensor of u32 has no gradient", || x.cast(DType::U32).tracked_as(&Leaf::new()));
}

#[test]
fn a_long_chain_needs_no_stack() {
    let chain = || {
        let (x, links) = (leaf(&[0.0]), if small() { 2_000 } else { 200_000 });
        let build = || (0..links).fold(x.clone(), |sum, _| sum + &x);
        assert_eq!(grad(&build(), &x), [f64::from(links + 1)]);
        drop(build());
    };
    // A GPU's kernels are compiled on the thread that first needs them, which takes more stack.
    let x = leaf(&[0.0]);
    grad(&(&x + &x + &x), &x);
    std::thread::Builder::new().stack_size(128 << 10).spawn(chain).unwrap().join().unwrap();
}

/// Bytes in use: on a GPU by tensors, and otherwise by the whole process where the system tells.
fn memory_in_use() -> Option<usize> {
    if let Some(memory) = device().memory().unwrap() {
        return Some(memory.used);
    }
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}

/// Other tests would disturb a reading, so this runs the test in a process of its own.
fn alone(test: &str, body: impl FnOnce()) {
    if std::env::var_os("OMEGA_TEST_ALONE").is_some() {
        return body();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", test]).env("OMEGA_TEST_ALONE", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}");
}

#[test]
fn memory_stays_flat_when_recorded_outputs_are_dropped() {
    alone("tape::memory_stays_flat_when_recorded_outputs_are_dropped", || {
        let model = <network![Linear<16, 64>, Relu, Linear<64, 2>]>::new().to(device()).unwrap();
        let x = Tensor::<shape![8, 16]>::ones(&[]).to(device());
        let after = |passes| {
            (0..passes).for_each(|step| assert!(model.forward(x.clone(), &Ctx::train(step)).is_tracked()));
            memory_in_use().unwrap_or(0)
        };
        let (warm, end) = (after(10), after(if small() { 100 } else { 10_000 }));
        assert!(end < warm + (1 << 20), "from {warm} to {end} bytes");
    });
}

#[test]
fn a_backward_pass_frees_what_was_saved_though_the_loss_lives_on() {
    alone("tape::a_backward_pass_frees_what_was_saved_though_the_loss_lives_on", || {
        let len = if small() { 1 << 10 } else { 1 << 18 };
        let (x, mut losses) = (leaf(&vec![0.5; len]), Vec::new());
        let mut after = |steps| {
            for _ in 0..steps {
                losses.push(x.sin().sin().exp().sum_all());
                losses[losses.len() - 1].backward();
            }
            memory_in_use().unwrap_or(0)
        };
        let (warm, end) = (after(2), after(10));
        assert!(end < warm + 16 * len + (1 << 20), "from {warm} to {end} bytes");
    });
}

/// `a * b + c`, which holds a token so that a test can see when the tape lets go of it.
#[derive(Default)]
struct MultiplyAdd(#[allow(dead_code, reason = "only its count is read")] Arc<()>);

impl CustomOp for MultiplyAdd {
    const NAME: &str = "multiply_add";
    const HAS_SECOND_DERIVATIVE: bool = true;

    fn forward(&self, x: &[DynTensor]) -> DynTensor {
        &x[0] * &x[1] + &x[2]
    }

    fn backward(&self, x: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
        vec![Some(grad * &x[1]), Some(grad * &x[0]), Some(grad.clone())]
    }
}

/// Doubles its input, and takes any rule.
struct Doubled(fn(&DynTensor) -> Vec<Option<DynTensor>>);

impl CustomOp for Doubled {
    const NAME: &str = "doubled";

    fn forward(&self, x: &[DynTensor]) -> DynTensor {
        &x[0] * 2.0
    }

    fn backward(&self, _: &[DynTensor], _: &DynTensor, grad: &DynTensor) -> Vec<Option<DynTensor>> {
        self.0(grad)
    }
}

#[test]
fn dropping_the_tensors_drops_the_graph_of_a_recorded_pass_too() {
    let (token, x) = (Arc::new(()), leaf(&[1.0]));
    let y = MultiplyAdd(token.clone()).apply(&[&x, &x, &x]).exp();
    let first = y.derivative(&x);
    drop(y);
    assert_eq!(Arc::strong_count(&token), 2);
    drop(first);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_custom_op_takes_several_inputs_and_has_a_second_derivative() {
    let [a, b, c] = [2.0, 3.0, 4.0].map(|value| leaf(&[value]));
    let y = MultiplyAdd::default().apply(&[&a, &b, &c]);
    assert_eq!(values(&y), [10.0]);
    assert_eq!([&a, &b, &c].map(|x| values(&y.derivative(x))), [[3.0], [2.0], [1.0]]);
    assert_eq!(grad(&y.derivative(&a), &b), [1.0]);
    GradientCheck::new().run(&[a, b, c], |x| MultiplyAdd::default().apply(&[&x[0], &x[1], &x[2]])).unwrap();
}

#[test]
fn a_faulty_custom_rule_is_found_out() {
    let x = leaf(&[1.0, 2.0]);
    let run = |rule| Doubled(rule).apply(&[&x]).sum_all();
    assert_refused("`doubled`, called at tests .. 0 gradients for 1 inputs", || run(|_| vec![]).backward());
    assert_refused("gave [] of f32 .. which is [2]", || run(|grad| vec![Some(grad.sum_all())]).backward());
    assert_refused("`doubled` .. no second derivative", || run(|grad| vec![Some(grad * 2.0)]).derivative(&x));
    let wrong: [fn(&DynTensor) -> _; 3] =
        [|grad| vec![Some(grad * 2.1)], |_| vec![None], |grad| vec![Some(grad * f64::NAN)]];
    for rule in wrong {
        let outcome = GradientCheck::new().run(std::slice::from_ref(&x), |x| Doubled(rule).apply(&[&x[0]]));
        assert!(outcome.unwrap_err().to_string().contains("the gradient of input 0 is off"));
    }
}

#[test]
fn each_gradient_is_reported_once_and_as_soon_as_it_is_final() {
    let [early, late, shared] = [2.0, 3.0, 5.0].map(|value| leaf(&[value]));
    let loss = &early * &shared * &late * &shared;
    let mut reported = Vec::new();
    Backprop::new().on_final(|leaf, grad| reported.push((Some(leaf), values(grad)[0]))).run(&loss);
    assert_eq!(reported, [(late.leaf_id(), 50.0), (early.leaf_id(), 75.0), (shared.leaf_id(), 60.0)]);
}

#[test]
fn detach_stops_the_gradient() {
    let x = leaf(&[3.0]);
    assert_eq!(grad(&(&x * x.detach()), &x), [3.0]);
    assert!(!x.detach().exp().is_tracked() && !x.argmax(0).is_tracked() && !x.gt(0.0).is_tracked());
}

#[test]
fn derivatives_go_to_any_order_and_to_tensors_in_between() {
    let x = leaf(&[2.0]);
    let orders = std::iter::successors(Some(x.powf(4.0)), |y| Some(y.derivative(&x)));
    assert_eq!(
        orders.take(7).flat_map(|y| values(&y)).collect::<Vec<_>>(),
        [16., 32., 48., 48., 24., 0., 0.]
    );
    let between = &x * 3.0;
    assert_eq!(values(&(between.square() * &x).derivative(&between)), [24.0]);
    assert_eq!(values(&between.derivative(&leaf(&[1.0]))), [0.0]);
}

fn regression() -> (Linear<2, 1>, Tensor<shape![Batch, 2]>) {
    let x = Tensor::from_slice(&[1.0, 2.0, 3.0, 4.0], &[2], device()).unwrap();
    (Linear::new().to(device()).unwrap(), x)
}

#[test]
fn gradients_add_up_over_batches() {
    let ((model, x), mut total) = (regression(), Gradients::new());
    for row in 0..2 {
        total += model.forward(x.narrow(Batch, row, 1), &Ctx::train(0)).sum_all().backward();
    }
    total.scale(0.5);
    assert_eq!(total.get(&model.weight).unwrap().to_array(), [[2.0, 3.0]]);
    assert_eq!(total.get(&model.bias).unwrap().to_array(), [1.0]);
}

#[test]
fn a_frozen_parameter_gets_no_gradient_but_passes_one_on() {
    let (model, x) = regression();
    let x = x.requires_grad();
    model.weight.freeze();
    let grads = model.forward(x.clone(), &Ctx::train(0)).sum_all().backward();
    assert!(grads.get(&model.weight).is_none() && grads.get(&model.bias).is_some());
    assert_eq!(grads.get(&x).unwrap().to_vec(), model.weight.value().to_vec().repeat(2));
}

#[test]
fn no_write_reaches_a_saved_value_a_clone_or_a_gradient() {
    let (x, one) = (leaf(&[1.0, 2.0]), tensor(&[1.0], &[1]));
    let mut factor = tensor(&[3.0, 4.0], &[2]);
    let view = factor.narrow(0, 0, 1);
    let mut product = &x * &factor;
    let loss = product.square();
    factor.add_block(&[0], &one);
    factor *= 2.0;
    product.set_slice(0, 1, &one);
    product += 1.0;
    assert_eq!([values(&factor), values(&product)], [[8.0, 8.0], [4.0, 2.0]]);
    assert_eq!((values(&view), grad(&loss, &x)), (vec![3.0], vec![18.0, 64.0]));

    // One upstream gradient reaches both inputs as it is, and more is then added to one of them.
    let (y, upstream) = (leaf(&[0.0, 0.0]), tensor(&[1.0, 2.0], &[2]));
    let grads = (x.narrow(0, 0, 1).pad(0, 0, 1, 0) + (&x + &y)).backward_with(&upstream);
    let found = [&grads.get(&x).unwrap(), &grads.get(&y).unwrap(), &upstream].map(values);
    assert_eq!(found, [[2.0, 2.0], [1.0, 2.0], [1.0, 2.0]]);
}

#[test]
fn a_step_between_forward_and_backward_leaves_the_saved_weights_alone() {
    let (mut model, x) = regression();
    let (x, before) = (x.requires_grad(), model.weight.value().to_vec());
    let [first, second] = [0, 1].map(|step| model.forward(x.clone(), &Ctx::train(step)).sum_all());
    Sgd::new(1.0).step(&mut model, &first.backward());
    assert_ne!(model.weight.value().to_vec(), before);
    assert_eq!(second.backward().get(&x).unwrap().to_vec(), before.repeat(2));
}

#[test]
fn the_nan_check_names_the_first_op_forward_and_backward() {
    let x = leaf(&[0.0, 1.0]).with_nan_check();
    assert_refused("log: this op made the first NaN .. [2]", || (&x - 1.0).log().exp());
    assert_refused("add: input 1 .. already holds a NaN", || &x + tensor(&[f32::NAN], &[]));
    assert_refused("set_slice: input 1 .. NaN", || x.detach().set_slice(0, 0, &tensor(&[f32::NAN], &[1])));
    assert_refused("the gradient of `sqrt`, called at tests .. first NaN", || grad(&(x.sqrt() * 0.0), &x));
    assert_eq!(grad(&x.narrow(0, 0, 1).norm_all(), &x), [0.0, 0.0]);

    let (model, input) = regression();
    let cx = Ctx::eval().with_nan_check();
    assert_refused("sqrt: this op made the first NaN", || (-model.forward(input, &cx).abs()).sqrt());
}

#[test]
fn the_precision_of_a_pass_travels_with_its_tensors() {
    let (model, x) = regression();
    let cx = Ctx::train(0).with_precision(Precision::Tf32);
    let y = model.forward(x.clone(), &cx).into_dyn();
    for later in [y.transpose().exp().detach(), x.as_dyn() * &y, MultiplyAdd::default().apply(&[&y, &y, &y])]
    {
        assert_eq!(later.precision(), Precision::Tf32);
    }
    assert_eq!(model.predict(x).as_dyn().precision(), Precision::F32);
}

#[test]
fn threads_share_a_model_and_each_gets_its_own_gradients() {
    let (model, x) = regression();
    std::thread::scope(|scope| {
        for factor in [1.0, 2.0, 3.0] {
            let (model, x) = (&model, &x);
            scope.spawn(move || {
                let grads = model.forward(x * factor, &Ctx::train(0)).sum_all().backward();
                assert_eq!(grads.get(&model.weight).unwrap().to_array(), [[4.0 * factor, 6.0 * factor]]);
            });
        }
    });
}

#[test]
fn a_gradient_returns_to_its_inputs_device_and_devices_never_mix() {
    let x = DynTensor::from_vec(vec![3.0f32], &[1]).unwrap().requires_grad();
    let moved = x.to(device());
    let grad = moved.square().backward().get(&x).unwrap();
    assert_eq!((grad.device(), values(&grad)), (Device::CPU, vec![6.0]));
    if !device().is_cpu() {
        assert_refused("add: one tensor is on cpu and another on cuda", || &x + &moved);
    }
}
