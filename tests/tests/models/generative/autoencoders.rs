//! The VAEs and the VQ-VAE.

use omega::models::generative::*;
use omega::optim::params_without_grad;
use omega::prelude::*;

use super::{SEED, assert_stored, given, labels, mean};
use crate::vision::{assert_close, fill};

fn images() -> Squares<2, 16> {
    given("images", &[3, 2, 16, 16])
}

fn squared_error(rebuilt: &Squares<2, 16>) -> f32 {
    mean(rebuilt.to_vec().iter().zip(images().to_vec()).map(|(a, b)| (a - b).powi(2)))
}

/// The negative evidence lower bound with a weighted divergence, for each value of the images.
fn bound(rebuilt: &Squares<2, 16>, posterior: &Gaussian<impl Shape>, kl_weight: f32) -> f32 {
    let pairs = posterior.mean.to_vec().into_iter().zip(posterior.log_variance.to_vec());
    let divergence: f32 = pairs.map(|(mean, log)| (mean * mean + log.exp() - 1.0 - log) / 2.0).sum();
    squared_error(rebuilt) + kl_weight * divergence / rebuilt.len() as f32
}

#[track_caller]
fn assert_loss(model: &impl Module, loss: Tensor<()>, expected: f32) {
    assert_close(&[loss.item()], &[expected], |loss| 1e-4 * loss);
    assert_eq!(params_without_grad(model, &loss.backward()), [""; 0]);
}

#[test]
fn a_gaussian_draws_and_diverges_as_that_of_diffusers() {
    let gaussian = Gaussian::<shape![Batch, 3, 2, 2]> {
        mean: given("mean", &[2, 3, 2, 2]),
        log_variance: given("log_variance", &[2, 3, 2, 2]),
    };
    assert_stored("gaussian/divergence", &gaussian.divergence().flatten().sum(Last));
    assert_stored("gaussian/sample", &gaussian.sample(SEED));
}

#[test]
fn the_quantizer_gives_the_values_and_gradients_of_diffusers() {
    let quantizer = Quantizer::<6, 3>::new();
    fill(&quantizer);
    let cells: Tensor<shape![Batch, 3, 2, 4]> = given("cells", &[2, 3, 2, 4]);
    assert_stored("quantizer/numbers", &quantizer.nearest(&cells).cast());
    let ((vectors, loss), backward) = quantizer.pullback(cells, &Ctx::train(0));
    let (cells_grad, grads) = backward((given("upstream", &[2, 3, 2, 4]), Tensor::ones(&[])));
    assert_stored("quantizer/vectors", &vectors);
    assert_stored("quantizer/loss", &loss);
    assert_stored("quantizer/cells_grad", &cells_grad);
    assert_stored("quantizer/book_grad", &grads.get(&quantizer.embedding.weight).unwrap());
}

#[test]
fn a_vaes_loss_is_its_weighted_bound_and_its_samples_follow_the_key_and_the_class() {
    type Small = Vae<3, 2, 16, 2, 5, 8>;
    let vae: Small = Init::seed(0).build_with(Small::options().depth(1).kl_weight(40.0)).unwrap();
    let (classes, cx) = (labels(&[0, 2, 1]), Ctx::train(SEED));
    let posterior = vae.encode(&images(), &classes, &cx);
    let rebuilt = vae.decode(&posterior.sample(cx.replay().next_key()), &classes, &cx);
    assert_loss(&vae, vae.loss(&images(), &classes, &cx), bound(&rebuilt, &posterior, 40.0));

    let sample = |class, key: u64| vae.sample(&labels(&[class]), key).to_vec();
    assert!(sample(0, 1) == sample(0, 1) && sample(0, 1) != sample(0, 2) && sample(0, 1) != sample(1, 1));
}

#[test]
fn a_grid_vaes_loss_is_its_weighted_bound() {
    let (mut vae, cx) = (GridVae::<2, 16, 4, 3, 8>::new(), Ctx::train(SEED));
    vae.kl_weight = 2.0;
    let posterior = vae.encode(&images(), &cx);
    let rebuilt = vae.decode(&posterior.sample(cx.replay().next_key()), &cx);
    assert_loss(&vae, vae.loss(&images(), &cx), bound(&rebuilt, &posterior, 2.0));
}

#[test]
fn training_scales_the_latents_to_the_size_of_noise() {
    let vae = GridVae::<2, 16, 4, 3, 8>::new();
    for step in 0..80 {
        let _ = vae.loss(&images(), &Ctx::train(step));
    }
    let (latents, cx) = (vae.to_latents(&images()), Ctx::eval());
    assert_close(&[mean(latents.square().to_vec())], &[1.0], |_| 0.1);
    let rebuilt = vae.decode(&vae.encode(&images(), &cx).mean, &cx);
    assert_close(&vae.to_images(&latents).to_vec(), &rebuilt.to_vec(), |_| 1e-5);
}

#[test]
fn a_vq_vaes_codes_alone_give_the_reconstruction_that_it_trains_on() {
    let model = VqVae::<2, 16, 4, 6, 3, 8>::new();
    fill(&model);
    let error = squared_error(&model.decode(&model.encode(&images())));
    // The quantizer's part of the loss is a distance times `1 + commitment`.
    let mut without_pull = model.clone();
    without_pull.quantizer.commitment = -1.0;
    assert_loss(&without_pull, without_pull.loss(&images(), &Ctx::eval()), error);
    assert!(model.loss(&images(), &Ctx::eval()).item() > error);
}
