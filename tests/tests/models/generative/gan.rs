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

/// The mean surprise of the discriminator at the images' being real, at their being fake, and at their classes.
fn surprises(gan: &Gan, images: Squares<2, 8>) -> [f32; 3] {
    let (scores, logits) = gan.discriminator.forward(images, &Ctx::train(0));
    let chances: Vec<f32> = scores.to_vec().iter().map(|score| 1.0 / (1.0 + (-score).exp())).collect();
    let of_class = |(row, class): (&[f32], u32)| {
        row.iter().map(|logit| logit.exp()).sum::<f32>().ln() - row[class as usize]
    };
    [
        mean(chances.iter().map(|chance| -chance.ln())),
        mean(chances.iter().map(|chance| -(1.0 - chance).ln())),
        mean(logits.to_vec().chunks(3).zip(CLASSES).map(of_class)),
    ]
}

#[test]
fn the_losses_are_the_discriminators_surprises() {
    let (gan, cx) = (Gan::new(), Ctx::train(SEED));
    let fake = gan.generator.forward((Tensor::normal(&[4], cx.replay().next_key()), labels(&CLASSES)), &cx);
    let ([fake_as_real, fake_as_fake, fake_class], [real_as_real, _, real_class]) =
        (surprises(&gan, fake), surprises(&gan, real()));
    let (generator, discriminator) = gan.losses(&real(), &labels(&CLASSES), &cx);
    let expected = [fake_as_real + fake_class, real_as_real + fake_as_fake + real_class];
    assert_close(&[generator.item(), discriminator.item()], &expected, |_| 1e-5);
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
