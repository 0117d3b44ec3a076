//! The U-Net and the transformer against their twins in PyTorch.

use omega::models::generative::*;
use omega::prelude::*;

use super::{assert_stored, given, labels};
use crate::vision::fill;

type UNet = DiffusionUNet<3, 2, 8, 4, 8, 12>;

fn inputs() -> (Squares<2, 8>, Timesteps, Labels) {
    let timesteps = Tensor::from_vec(vec![30.0, 700.5], &[2]).unwrap();
    (given("images", &[2, 2, 8, 8]), timesteps, labels(&[2, NO_CLASS]))
}

fn check(name: &str, model: impl Denoiser<shape![Batch, 2, 8, 8]>) {
    assert_eq!(model.predict(inputs()).abs().sum_all().item(), 0.0, "a new denoiser predicts zero");
    fill(&model);
    let (output, backward) = model.pullback(inputs(), &Ctx::train(0));
    let ((images_grad, ..), grads) = backward(given("upstream", &[2, 2, 8, 8]));
    assert_stored(&format!("{name}/output"), &output);
    assert_stored(&format!("{name}/output"), &model.predict(inputs()));
    assert_stored(&format!("{name}/grad"), &images_grad);
    assert_eq!(omega::optim::params_without_grad(&model, &grads), [""; 0]);
}

#[test]
fn the_u_net_computes_what_its_twin_does() {
    check("unet", Init::seed(0).build_with::<UNet>(UNet::options().depth(2)).unwrap());
}

#[test]
fn the_transformer_computes_what_its_twin_does() {
    check("dit", Dit::<3, 2, 8, 2, 8, 2, 2>::new());
}

#[test]
fn the_classes_may_be_known_only_at_run_time() {
    dims!(Classes);
    let model: DitOf<Classes, 2, 8, 2, 8, 2, 2> = Init::seed(0).size(Classes, 3).build().unwrap();
    check("dit", model);
}

#[test]
#[should_panic(expected = "out of range")]
fn a_class_that_the_model_lacks_is_refused() {
    let (images, timesteps, _) = inputs();
    UNet::new().predict((images, timesteps, labels(&[0, 3])));
}
