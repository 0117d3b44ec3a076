//! Mixed precision as a setting of a pass.

use omega::Precision;
use omega::prelude::*;

#[test]
fn bf16_rounds_the_factors_of_both_passes_and_keeps_the_weights() {
    // 257 lies halfway between two bf16 numbers, and goes to the even one.
    let (layer, x) = (Linear::<1, 1>::new(), Tensor::from([[257.0f32]]).requires_grad());
    layer.weight.set(&Tensor::from([[257.0]])).unwrap();
    layer.bias.as_ref().unwrap().set(&Tensor::from([257.0])).unwrap();
    let y = layer.forward(x.clone(), &Ctx::train(0).with_precision(Precision::Bf16));
    let grads = y.backward_with(&Tensor::from([[257.0]]));
    assert_eq!(y.to_vec(), [65536.0 + 257.0]);
    assert_eq!([grads.get(&x).unwrap().to_vec(), grads.get(&layer.weight).unwrap().to_vec()], [[65536.0]; 2]);
    assert_eq!([grads.get(&layer.bias).unwrap().to_vec(), layer.weight.value().to_vec()], [[257.0]; 2]);
}
