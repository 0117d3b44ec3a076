//! Hooks on named layers, and programs that run again.

use omega::inspect::{Hooks, Profiler};
use omega::prelude::*;
use omega::tape::Program;

const TWO: Initializer = Initializer::Constant(2.0);

/// Adds 1.
#[model]
struct Own;

#[model]
impl Own {
    fn forward(&self, x: Tensor<shape![Batch, 1]>, _: &Ctx) -> Tensor<shape![Batch, 1]> {
        x + 1.0
    }
}

network! {
    /// With the weights at 2: `x`, `2x`, `relu`, `+ 1`, and twice `y + relu(2y)`.
    struct Net: [Batch, 1] -> [Batch, 1] {
        first: Linear<1, 1>(bias = false, init = TWO), act: Relu, own: Own,
        blocks: repeat 2 { recompute { residual { fc: Linear<1, 1>(bias = false, init = TWO), act: Relu } } },
    }
}

fn input() -> Tensor<shape![Batch, 1]> {
    Tensor::from_vec(vec![-1.0, 3.0], &[2]).unwrap()
}

#[test]
fn each_layer_shows_its_own_output_and_gradient_although_it_would_fuse() {
    let (model, mut hooks) = (Net::new(), Hooks::new());
    let expected = [
        ("first", [-2.0, 6.0], [0.0, 9.0]),
        ("act", [0.0, 6.0], [9.0, 9.0]),
        ("own", [1.0, 7.0], [9.0, 9.0]),
        ("blocks.0", [3.0, 21.0], [3.0, 3.0]),
        ("blocks.1.act", [6.0, 42.0], [1.0, 1.0]),
        ("blocks", [9.0, 63.0], [1.0, 1.0]),
        ("", [9.0, 63.0], [1.0, 1.0]),
    ];
    let captured = expected.map(|(name, ..)| hooks.capture(name));
    // Frozen layers have gradients to show too, and another watcher is no hindrance.
    model.freeze();
    let profiler = Profiler::start(&model);
    hooks.run(&model, || model.forward(input(), &Ctx::train(0))).sum_all().backward();
    assert_eq!(profiler.finish().layer("own").unwrap().calls, 1);
    for ((name, output, gradient), found) in expected.iter().zip(&captured) {
        assert_eq!(found.output().unwrap().to_vec::<f32>(), output, "{name}");
        assert_eq!(found.gradient().unwrap().to_vec::<f32>(), gradient, "{name}");
    }
    assert!(!hooks.run(&model, || model.predict(input())).is_tracked());
    assert!(captured[0].gradient().is_none());
}

#[test]
fn an_output_and_a_gradient_are_replaced_only_while_the_hooks_run() {
    let (model, mut hooks) = (Net::new(), Hooks::new());
    hooks.output("own", |y| y * 10.0).gradient("first", |grad| -grad);
    let y = hooks.run(&model, || model.forward(input(), &Ctx::train(0)));
    assert_eq!(y.to_vec(), [90.0, 630.0]);
    assert_eq!(y.sum_all().backward().get(&model.first.weight).unwrap().to_vec(), [-270.0]);
    assert_eq!(model.predict(input()).to_vec(), [9.0, 63.0]);
}

#[test]
#[should_panic(expected = r#"no layer `blocks.0.fx`; it has ["blocks.0.fc", "blocks.0.act"]"#)]
fn an_unknown_layer_is_named_with_its_neighbours() {
    Hooks::new().output("blocks.0.fx", Clone::clone).run(&Net::new(), || ());
}

#[test]
#[should_panic(expected = "`own` gives")]
fn a_hook_must_keep_the_shape() {
    let model = Net::new();
    Hooks::new().output("own", |y| y.sum(0)).run(&model, || model.predict(input()));
}

#[test]
fn a_program_reads_the_weights_anew_and_keeps_what_was_detached() -> omega::Result<()> {
    let model = Net::new();
    let program = Program::record(&input(), |x| {
        let y = model.first.forward(x, &Ctx::eval());
        (&y * y.detach()).sum_all()
    })?;
    model.first.weight.set(&Tensor::from([[5.0]]))?;
    // 25 (x² + 4x²) at x = 1, whose gradient through one factor alone is 5 * 5.
    let loss = program.run(&Tensor::from_vec(vec![1.0, 2.0], &[2])?);
    assert_eq!(
        (loss.item(), loss.backward().get(&model.first.weight).unwrap().to_vec()),
        (125.0, vec![25.0])
    );

    let refused = Program::record(&input(), |x| &x * x.sum_all().item()).unwrap_err().to_string();
    assert!(refused.contains("reads values that depend on its input"), "{refused}");
    Ok(())
}
