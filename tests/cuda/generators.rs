//! A training step of each generative model and of the vision transformer and MobileNet's blocks, against the CPU's.

use omega::models::Vit;
use omega::models::generative::*;
use omega::models::mobilenet::{Inverted, InvertedDown, Separable};
use omega::prelude::*;

use crate::device;

type Images = Squares<2, 8>;

/// Gives the parameters that start at zero other values, so that gradients reach the layers before them.
fn stirred<M: Module>() -> M {
    let model = M::seeded(1);
    for (seed, (_, param)) in model.named_params().iter().enumerate() {
        let noise = Tensor::<shape![Dyn]>::normal(&[param.value().len()], seed as u64) * 0.1;
        param.set(&(param.value() + noise.as_dyn().reshape(&param.dims()))).unwrap();
    }
    model
}

/// Takes a step on each device, and compares the losses, the new weights and what `after` then gives.
#[track_caller]
fn steps_as_on_the_cpu<M: Module, S: Shape>(
    loss: impl Fn(&M, &Images, &Labels, &Ctx) -> Tensor<()>,
    after: impl Fn(&M, Images, &Labels) -> Tensor<S>,
) {
    let [expected, found] = [Device::CPU, device()].map(|device| {
        let mut model = stirred::<M>().to(device).unwrap();
        let images = Images::normal(&[3], 2).tanh().to(device);
        let labels = Labels::arange(&[3]).to(device);
        let loss = loss(&model, &images, &labels, &Ctx::train(3));
        let before: Vec<_> = model.named_params().iter().map(|(_, param)| param.value()).collect();
        Sgd::new(0.05).step(&mut model, &loss.backward());
        let changes =
            model.named_params().into_iter().zip(before).map(|((_, param), old)| param.value() - old);
        let (changes, output) =
            (changes.flat_map(|change| change.to_vec()).collect(), after(&model, images, &labels));
        assert_eq!([loss.device(), output.device()], [device; 2]);
        [loss.to_vec(), changes, output.to_vec()]
    });
    for (part, (expected, found)) in ["loss", "changes", "output"].iter().zip(expected.iter().zip(found)) {
        let largest = expected.iter().fold(0.0f32, |largest, value| largest.max(value.abs()));
        let is_close = expected.iter().zip(found).all(|(a, b)| (a - b).abs() <= 1e-3 * largest);
        assert!(largest > 0.0 && is_close, "the {part} differ");
    }
}

fn classifier_steps_as_on_the_cpu<M: Layer<Images, Out = Tensor<shape![Batch, 3]>>>() {
    steps_as_on_the_cpu(
        |model: &M, images, labels, cx| cross_entropy(&model.forward(images.clone(), cx), labels),
        |model, images, _| model.predict(images),
    );
}

#[test]
fn a_vae_trains_and_samples() {
    steps_as_on_the_cpu(Vae::<3, 2, 8, 2, 3, 4>::loss, |vae, _, labels| vae.sample(labels, 4));
}

#[test]
fn a_grid_vae_trains_and_reconstructs() {
    steps_as_on_the_cpu(
        |vae: &GridVae<2, 8, 2, 3, 4>, images, _, cx| vae.loss(images, cx),
        |vae, images, _| vae.to_images(&vae.to_latents(&images)),
    );
}

#[test]
fn a_vq_vae_trains_and_reconstructs() {
    steps_as_on_the_cpu(
        |model: &VqVae<2, 8, 2, 5, 3, 4>, images, _, cx| model.loss(images, cx),
        |model, images, _| model.decode(&model.encode(&images)),
    );
}

#[test]
fn a_gan_trains_and_samples() {
    steps_as_on_the_cpu(Dcgan::<3, 2, 8, 2, 3, 4>::loss, |gan, _, labels| gan.sample(labels, 4));
}

#[test]
fn a_diffusion_u_net_trains_and_samples() {
    let process =
        Diffusion::new(NoiseSchedule::Cosine, 1000, Prediction::Velocity).clip(1.0).label_dropout(0.5);
    steps_as_on_the_cpu(
        |model: &DiffusionUNet<3, 2, 8, 4, 4, 8>, images, labels, cx| process.loss(model, images, labels, cx),
        |model, start, labels| process.ddpm(guided(model, labels, 1.0), start, 2, 4),
    );
}

#[test]
fn a_diffusion_transformer_trains_and_samples() {
    let process = FlowMatching::new().logit_normal().label_dropout(0.5);
    steps_as_on_the_cpu(
        |model: &Dit<3, 2, 8, 4, 8, 2, 1>, images, labels, cx| process.loss(model, images, labels, cx),
        |model, start, labels| process.heun(guided(model, labels, 2.0), start, 2),
    );
}

#[test]
fn a_vision_transformer_trains() {
    classifier_steps_as_on_the_cpu::<Vit<3, 2, 8, 4, 8, 2, 1>>();
}

#[test]
fn mobilenets_blocks_train() {
    network! {
        struct Net: [Batch, 2, 8, 8] -> [Batch, 3] {
            Separable<2, 4, 1, Relu, SqueezeExcite<2, 2>>,
            InvertedDown<4, 8, 6>,
            Inverted<6, 8, 5, 2, Hardswish, SqueezeExcite<8, 2, Hardsigmoid>>,
            Flatten, Linear<96, 3>,
        }
    }
    classifier_steps_as_on_the_cpu::<Net>();
}
