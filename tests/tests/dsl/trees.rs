//! A struct of tensors goes wherever a tuple does.

use omega::data::InMemory;
use omega::inspect::Summary;
use omega::onnx::Export;
use omega::prelude::*;
use omega::tape::Program;
use omega::{StepGraph, recompute};

type Pairs<const D: usize> = Tensor<shape![Batch, D]>;

#[derive(Clone, Tensors)]
struct Inputs<const D: usize> {
    ids: Tensor<shape![Batch], u32>,
    views: Vec<Pairs<D>>,
    offset: Option<Pairs<D>>,
}

#[derive(Tensors)]
struct Outputs(Pairs<2>, Tensor<shape![Batch], u32>);

/// `table[ids] * (the sum of the views) + offset`.
#[model]
struct Gate {
    #[init(init = Initializer::Constant(2.0))]
    table: Embedding<3, 2>,
}

#[model]
impl Gate {
    fn forward(&self, x: Inputs<2>, cx: &Ctx) -> Outputs {
        let sum = x.views.into_iter().reduce(|sum, view| sum + view).unwrap();
        let gated = self.table.forward(x.ids.clone(), cx) * sum;
        Outputs(x.offset.into_iter().fold(gated, |y, offset| y + offset), x.ids)
    }
}

fn inputs(rows: usize) -> Inputs<2> {
    let views = vec![Pairs::full(&[rows], 1.0), Pairs::full(&[rows], 3.0)];
    Inputs { ids: Tensor::zeros(&[rows]), views, offset: Some(Pairs::full(&[rows], 0.5)) }
}

#[test]
fn it_is_a_batch_of_the_trainer() -> omega::Result<()> {
    let (mut model, data) = (Gate::new(), InMemory::new((inputs(5), Pairs::<2>::zeros(&[5])))?.batches(2));
    assert!(
        data.to_string().ends_with("[] of u32, [2] of f32, [2] of f32, [2] of f32, [2] of f32"),
        "{data}"
    );
    let mut trainer =
        Trainer::new(&mut model, Sgd::new(0.1), |y: &Outputs, target| mse(&y.0, target)).quiet();
    assert_eq!(trainer.evaluate(&data)?.loss(), 8.5 * 8.5);
    trainer.accumulate(3).fit(&data)?;
    // Each of the two weights has the gradient 8.5 * 4.
    assert!((model.table.weight.value().to_vec()[0] - (2.0 - 3.4)).abs() < 1e-5);
    Ok(())
}

#[test]
fn it_has_a_pullback() {
    let (output, backward) = Gate::new().pullback(inputs(1), &Ctx::eval());
    let (gradient, _) = backward(Outputs(Pairs::full(&[1], 10.0), output.1));
    assert_eq!(gradient.views.iter().map(Tensor::to_vec).collect::<Vec<_>>(), [[20.0; 2]; 2]);
    assert_eq!(gradient.offset.unwrap().to_vec(), [10.0; 2]);
}

#[test]
fn it_is_recomputed_replayed_recorded_exported_and_summarised() -> omega::Result<()> {
    let (model, cx) = (Gate::new(), Ctx::train(0));
    let first_row = |grads: Gradients| grads.get(&model.table.weight).unwrap().to_vec()[..2].to_vec();
    assert_eq!(first_row(recompute(&model, inputs(1), &cx, Layer::forward).0.sum_all().backward()), [4.0; 2]);
    let mut step =
        StepGraph::new(|model: &Gate, x: &Inputs<2>, cx: &Ctx| model.forward(x.clone(), cx).0.sum_all());
    assert_eq!(first_row(step.run(&model, &inputs(1), &cx).1), [4.0; 2]);
    assert_eq!(Program::record(&inputs(1), |x| model.predict(x))?.run(&inputs(1)).0.to_vec(), [8.5; 2]);

    let file = Export::new(&model, inputs(2)).inputs(["ids", "a", "b", "offset"]).trace()?.to_string();
    assert!(file.contains("offset") && file.contains("Batch") && !file.contains("only for"), "{file}");
    assert!(Summary::new(&model, inputs(7)).to_string().contains("[7, 2], [7]"));
    Ok(())
}
