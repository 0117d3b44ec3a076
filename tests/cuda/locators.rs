//! The detector and the U-Net train on the device as they do on the CPU.

use omega::data::image::Object;
use omega::loss::IGNORE;
use omega::models::detection::{Yolo, YoloLoss};
use omega::models::segmentation::{UNet, segmentation_loss};
use omega::prelude::*;
use omega::{StepGraph, Tensors};

use crate::{device, on_gpu};

/// Each loss after the first shows the gradients before it, and the last step is a replay.
fn follows_the_cpu<M: Module + Clone, B: Tensors>(
    model: M,
    batch: B,
    loss: impl Fn(&M, &B, &Ctx) -> Tensor<()>,
) {
    let [(on_cpu, _), (on_device, replays)] = [Device::CPU, device()].map(|device| {
        let (mut model, mut optimizer, mut graph) =
            (model.clone().to(device).unwrap(), Sgd::new(0.01), StepGraph::new(&loss));
        let batch = B::assemble(&mut batch.to_list().into_iter().map(|tensor| tensor.to(device)));
        let losses = [0, 1].map(|step| {
            let (loss, gradients) = graph.run(&model, &batch, &Ctx::train(step));
            optimizer.step(&mut model, &gradients);
            loss.item()
        });
        (losses, graph.replays())
    });
    assert!(on_cpu.iter().zip(on_device).all(|(a, b)| (a - b).abs() < 1e-4 * a), "{on_cpu:?} {on_device:?}");
    assert!(on_device[1] < 0.999 * on_device[0], "{on_device:?}");
    assert_eq!(replays, on_gpu(1));
}

#[test]
fn a_detector_takes_a_step() {
    let model: Yolo<3, 1, 8, 2> = Init::seed(0).build_with(Yolo::<3, 1, 8, 2>::options().depth(0)).unwrap();
    let objects = Object::stack(&[vec![Object { bounds: [3.0, 2.0, 22.0, 17.0].into(), class: 2 }], vec![]]);
    follows_the_cpu(model, (Tensor::normal(&[2, 24, 24], 0), objects), |model, batch, cx| {
        YoloLoss::new().objective(model, batch, cx).0
    });
}

#[test]
fn a_u_net_takes_a_step() {
    type Net = UNet<3, 16, 32, 1, 1>;
    let model: Net = Init::seed(0).build_with(Net::options().depth(1).up_depth(1)).unwrap();
    let masks =
        Tensor::<shape![Batch, 16, 32], u32>::from_vec([0, 0, 1, 1, 2, 2, 2, IGNORE].repeat(128), &[2])
            .unwrap();
    let images = Tensor::<shape![Batch, 1, 16, 32]>::normal(&[2], 0);
    follows_the_cpu(model, (images, masks), |model, (images, masks), cx| {
        segmentation_loss(&model.forward(images.clone(), cx), masks)
    });
}
