//! The two losses of the GAN.

use omega::models::generative::*;
use omega::optim::params_without_grad;
use omega::prelude::*;

use super::{SEED, given, labels, mean};
use crate::vision::assert_close;

type Gan = Dcgan<3, 2, 8, 2, 5, 8>;

const CLASSES: [u32; 4] = [0, 2, 1, 2];

fn real() -> Squares<2, 8> {
    given("images", &[4, 2, 8, 8])
}

/// The chance that the discriminator gives each image of being real.
fn chances(gan: &Gan, images: Squares<2, 8>) -> Vec<f32> {
    let scores = gan.discriminator.forward((images, labels(&CLASSES)), &Ctx::train(0));
    scores.to_vec().iter().map(|score| 1.0 / (1.0 + (-score).exp())).collect()
}

#[test]
fn the_losses_are_the_discriminators_surprises() {
    let (gan, cx) = (Gan::new(), Ctx::train(SEED));
    let fake = gan.generator.forward((Tensor::normal(&[4], cx.replay().next_key()), labels(&CLASSES)), &cx);
    let (of_fake, of_real) = (chances(&gan, fake), chances(&gan, real()));
    let fooling = mean(of_fake.iter().map(|fake| -fake.ln()));
    let telling = mean(of_real.iter().zip(of_fake).map(|(real, fake)| -real.ln() - (1.0 - fake).ln()));
    let (generator, discriminator) = gan.losses(&real(), &labels(&CLASSES), &cx);
    assert_close(&[generator.item(), discriminator.item()], &[fooling, telling], |_| 1e-5);
}

#[test]
fn each_loss_reaches_all_of_its_own_half_and_nothing_of_the_other() {
    let gan = Gan::new();
    let names = |half: &str| {
        Vec::from_iter(
            gan.named_params().into_iter().map(|(name, _)| name).filter(|name| name.starts_with(half)),
        )
    };
    let (generator, discriminator) = gan.losses(&real(), &labels(&CLASSES), &Ctx::train(SEED));
    assert_eq!(params_without_grad(&gan, &generator.backward()), names("discriminator."));
    assert_eq!(params_without_grad(&gan, &discriminator.backward()), names("generator."));
}
