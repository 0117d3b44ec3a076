use omega::onnx::Export;
use omega::ops::{BatchNormParams, Fused};
use omega::prelude::*;
use omega::{DType, Key};

type Function = fn(&DynTensor) -> DynTensor;

fn export(function: Function) -> Export<'static> {
    let example = Tensor::<shape![Batch, Seq, 4]>::zeros(&[2, 5]);
    Export::custom(&Relu, example, move |_, x, _| function(x.as_dyn()))
}

fn refusal(export: Export<'_>) -> String {
    export.trace().unwrap_err().to_string()
}

#[test]
fn an_op_that_cannot_be_exported_is_named_with_its_line() {
    let (line, message) = (line!(), refusal(export(|x| x.dropout(0.5, Key::from(0)).relu())));
    assert!(
        message.starts_with(&format!("cannot export to ONNX: `dropout`, called at {}:{line}:", file!())),
        "{message}"
    );
    const PLAIN: BatchNormParams<'_> = BatchNormParams { weight: None, bias: None, eps: 1e-5 };
    let cases: [(Function, &str); 6] = [
        (|x| x + DynTensor::normal(x.dims(), 0, x.device()), "`normal`, called at"),
        (|x| x.batch_norm(PLAIN, None, Fused::NONE), "`batch_norm`, called at"),
        (|x| x.cast(DType::Bf16), "holds bf16"),
        (
            |x| x * x.max_all().item::<f32>(),
            "reads values that depend on its input with `item`, at tests/tests/onnx/refusals.rs",
        ),
        (
            |x| x.requires_grad().square().sum_all().backward().iter().next().unwrap().1.clone(),
            "runs a backward pass",
        ),
        (|x| x.reshape(&[7]), "the model panics on the example: reshape"),
    ];
    for (function, cause) in cases {
        let message = refusal(export(function));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_op_that_no_output_needs_does_no_harm() {
    export(|x| [x.dropout(0.5, Key::from(0)), x.relu()][1].clone()).trace().unwrap();
}

#[test]
fn what_would_be_wrong_at_other_sizes_is_refused_unless_the_axis_is_fixed() {
    let cases: [(Function, &str); 6] = [
        (
            |x| (1..x.size(1)).fold(x.select(1, 0), |sum, at| sum + x.select(1, at)),
            "ops depend on the size of `Seq`",
        ),
        (|x| if x.size(1) == 1 { x.relu() } else { x.tanh() }, "where at size 1 it runs `relu` at"),
        (
            |x| if x.size(1) > 100 { x.relu() } else { x.clone() },
            "at size 5 it returns where at size 136 it runs `relu`",
        ),
        (|x| x.narrow(1, 0, x.size(1).min(8)), "takes a number that changes with the inputs' sizes"),
        (|x| x * (x.size(1) as f64).ln(), "takes a number that changes with the inputs' sizes"),
        (
            |x| x + DynTensor::from_vec(vec![1.0f32; x.size(1)], &[x.size(1), 1]).unwrap(),
            "a tensor that differs from call to call",
        ),
    ];
    for (function, cause) in cases {
        let message = refusal(export(function));
        assert!(message.contains(cause), "{message}");
        let fixed = export(function).fixed(Seq).trace().unwrap().to_string();
        assert!(fixed.starts_with("input: [Batch, 5, 4]"), "{fixed}");
    }
}

#[test]
fn work_on_another_thread_is_not_taken_for_a_constant() {
    let elsewhere = export(|x| std::thread::scope(|scope| scope.spawn(|| x.exp()).join().unwrap()));
    assert!(refusal(elsewhere.fixed(Batch).fixed(Seq)).contains("that no op on this thread made"));
    let measured =
        export(|x| x * std::thread::scope(|scope| scope.spawn(|| x.size(1).min(999)).join().unwrap()) as f32);
    assert!(refusal(measured).contains("reads a tensor on another thread, at tests/tests/onnx/refusals.rs"));
}

#[test]
fn wrong_settings_are_refused() {
    let (linear, same) = (Linear::<4, 2>::new(), || export(DynTensor::relu));
    let rows = |count| Tensor::<shape![Batch, 4]>::zeros(&[count]);
    assert!(refusal(same().inputs(["a", "b"])).ends_with(r#"has 1 input(s), but the names are ["a", "b"]"#));
    assert!(refusal(same().inputs(["a"]).outputs(["a"])).contains("the name `a`"));
    assert!(refusal(Export::new(&linear, rows(1)).outputs(["bias"])).contains("the name `bias`"));
    assert!(
        refusal(same().fixed(Height)).ends_with("`Height` is given sizes, but no input has such an axis")
    );
    assert!(refusal(same().sizes(Seq, 6..9)).ends_with("`Seq` has size 5, which is not among those listed"));
    assert!(refusal(same().sizes(Seq, 1..)).contains("over 10000 combinations"));
    assert!(
        refusal(Export::new(&linear, rows(0))).ends_with("the example is empty, as its `Batch` has size 0")
    );
}
