//! Segmentation, against PyTorch.

use omega::loss::{Dice, IGNORE};
use omega::metrics::{MeanIou, Metric};
use omega::models::segmentation::{UNet, segmentation_loss};
use omega::prelude::*;

use crate::locating::{assert_stored, stored, stored_dyn};

type Logits = shape![Batch, 6, 5, 6];

/// The stored labels mark pixels to ignore with this.
const UNLABELLED: u32 = 9;

fn labels() -> Tensor<shape![Batch, 6, 5], u32> {
    stored("labels").cast()
}

#[test]
fn the_losses_and_their_gradient_are_pytorchs() {
    let (logits, labels) = (Param::from(stored::<Logits>("logits")), labels());
    assert_stored(
        "dice",
        &Dice::new().ignore(UNLABELLED).of(&logits.value(), &labels).per_item().to_vec(),
        1e-6,
    );
    let total =
        segmentation_loss(&logits.get(&Ctx::eval()), &labels.masked_fill(&labels.eq(UNLABELLED), IGNORE));
    assert_stored("total", &total.to_vec(), 1e-6);
    assert_stored("total.grad", &total.backward().get(&logits).unwrap().to_vec(), 1e-7);
}

#[test]
fn the_dice_loss_of_an_undecided_model() {
    // Each class is chosen by 2 in all. Class 0 has 3 items and so 1.5 hits, and class 1 has 1 and 0.5.
    let loss = loss::dice(&Tensor::<shape![4, 2]>::zeros(&[]), &Tensor::from([0u32, 0, 0, 1])).item();
    assert!((loss - (1.0 - (4.0 / 6.0 + 2.0 / 4.0) / 2.0)).abs() < 1e-6);
}

#[test]
fn mean_iou_counts_pixels_over_all_shards() {
    let [mut metric, shard] = [(0, 1), (1, 2)].map(|(start, len)| {
        let mut metric = MeanIou::new().ignore(UNLABELLED);
        metric
            .add(&stored::<Logits>("logits").narrow(Batch, start, len), &labels().narrow(Batch, start, len));
        metric
    });
    metric.merge(&shard.tally());
    assert_stored("mean_iou", &[metric.value()], 1e-6);
    assert_stored("class_iou", &metric.per_class()[..5], 1e-6);
    assert!(metric.per_class()[5].is_nan());
}

#[test]
fn the_u_net_is_the_one_written_out_in_pytorch() {
    type Net = UNet<4, 32, 16, 3, 1>;
    let model: Net = Init::seed(0).build_with(Net::options().depth(1).up_depth(1)).unwrap();
    for (name, param) in model.named_params() {
        param.set(&stored_dyn(&format!("unet.{name}"))).unwrap();
    }
    let logits: Tensor<shape![Batch, 32, 16, 4]> = model.forward(stored("pictures"), &Ctx::train(0));
    assert_stored("pixel_logits", &logits.to_vec(), 1e-3);
}

#[test]
fn a_skip_puts_its_input_first() {
    network! {
        struct Pooled { skip { MaxPool2d<2>, Upsample<2> } }
    }
    let joined: Tensor<shape![1, 2, 2, 2]> =
        Pooled::new().predict(Tensor::from([[[[1.0f32, 2.0], [4.0, 3.0]]]]));
    assert_eq!(joined.to_vec(), [1.0, 2.0, 4.0, 3.0, 4.0, 4.0, 4.0, 4.0]);
}
