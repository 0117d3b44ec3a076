//! A user's own denoiser, trained and sampled by each process.

use omega::data::InMemory;
use omega::models::generative::*;
use omega::optim::OneCycle;
use omega::prelude::*;

use super::{labels, mean};

type Points = Tensor<shape![Batch, 2]>;

const COUNT: usize = 256;
const STEPS: usize = 500;

#[model]
struct Net {
    class: Embedding<3, 5>,
    layers: network![Linear<8, 48>, Gelu, Linear<48, 48>, Gelu, Linear<48, 2>],
}

#[model]
impl Net {
    fn forward(&self, (points, timesteps, labels): (Points, Timesteps, Labels), cx: &Ctx) -> Points {
        let time: Tensor<shape![Batch, 1]> = (timesteps / 250.0 - 2.0).reshape();
        let class = self.class.forward(labels.minimum(2), cx);
        self.layers.forward(points.concat(&time, Last).concat(&class, Last), cx)
    }
}

fn classes() -> Labels {
    labels(&Vec::from_iter((0..COUNT as u32).map(|row| row % 2)))
}

/// On the corners of a square: the class decides the first coordinate, and the second has either sign.
fn trained(loss: impl Fn(&Net, &Points, &Labels, &Ctx) -> Tensor<()>) -> Net {
    let corners = (0..COUNT).flat_map(|row| [row % 2, row / 2 % 2]).map(|bit| bit as f32 * 2.0 - 1.0);
    let data = InMemory::new((Points::from_vec(corners.collect(), &[COUNT]).unwrap(), classes())).unwrap();
    let mut net = Net::new();
    Trainer::custom(&mut net, AdamW::new(0.02), |net, (x, y): &(Points, Labels), cx| loss(net, x, y, cx))
        .steps(STEPS)
        .schedule(OneCycle::new(0.02, STEPS))
        .quiet()
        .fit(&data.batches(COUNT))
        .unwrap();
    net
}

#[track_caller]
fn assert_on_their_corners(samples: Points) {
    let samples = samples.to_vec();
    let rows = || samples.chunks(2).zip([-1.0, 1.0].into_iter().cycle());
    let distance = mean(rows().map(|(point, side)| (point[0] - side).hypot(point[1].abs() - 1.0)));
    let upper_share = mean(rows().map(|(point, _)| f32::from(point[1] > 0.0)));
    assert!(distance < 0.2 && (0.35..0.65).contains(&upper_share), "{distance} {upper_share}");
}

#[test]
fn diffusion_finds_both_modes_of_each_class() {
    let process = Diffusion::new(NoiseSchedule::Cosine, 1000, Prediction::Clean);
    let (net, classes) = (trained(|net, x, y, cx| process.loss(net, x, y, cx)), classes());
    assert_on_their_corners(process.ddim(guided(&net, &classes, 1.0), Points::normal(&[COUNT], 1), 20));
    assert_on_their_corners(process.ddpm(guided(&net, &classes, 1.5), Points::normal(&[COUNT], 1), 20, 2));
}

#[test]
fn flow_matching_finds_both_modes_of_each_class() {
    let process = FlowMatching::new();
    let (net, classes) = (trained(|net, x, y, cx| process.loss(net, x, y, cx)), classes());
    assert_on_their_corners(process.euler(guided(&net, &classes, 1.0), Points::normal(&[COUNT], 1), 20));
    assert_on_their_corners(process.heun(guided(&net, &classes, 1.5), Points::normal(&[COUNT], 1), 10));
}
