//! Diffusion and flow matching against diffusers' schedulers.

use omega::models::generative::*;
use omega::prelude::*;

use super::{SEED, assert_stored, given, labels};

type Rows = Tensor<shape![Batch, 3]>;

const SCHEDULES: [(&str, NoiseSchedule); 3] = [
    ("linear", NoiseSchedule::Linear(1e-4, 0.02)),
    ("scaled", NoiseSchedule::ScaledLinear(0.00085, 0.012)),
    ("cosine", NoiseSchedule::Cosine),
];
const PREDICTIONS: [(&str, Prediction); 3] =
    [("noise", Prediction::Noise), ("clean", Prediction::Clean), ("velocity", Prediction::Velocity)];

fn toy(x: &Rows, timestep: f32) -> Rows {
    (x + timestep / 200.0).sin() * 0.3 + x * 0.7
}

/// [`toy`] plus the label, or minus 1 where there is none.
#[model]
struct Toy {}

#[model]
impl Toy {
    fn forward(&self, (x, timesteps, labels): (Rows, Timesteps, Labels), _: &Ctx) -> Rows {
        let shown = labels.cast::<f32>().masked_fill(&labels.eq(NO_CLASS), -1.0);
        (&x + timesteps.unsqueeze(Last) / 200.0).sin() * 0.3 + x * 0.7 + shown.unsqueeze(Last)
    }
}

fn start() -> Rows {
    given::<shape![Batch, 3]>("start", &[4, 3]) * 2.0
}

fn cosine() -> Diffusion {
    Diffusion::new(NoiseSchedule::Cosine, 1000, Prediction::Velocity)
}

#[test]
fn ddpm_and_ddim_end_where_diffusers_do() {
    for (schedule_name, schedule) in SCHEDULES {
        for (prediction_name, prediction) in PREDICTIONS {
            let process = Diffusion::new(schedule, 1000, prediction);
            let process = if schedule == NoiseSchedule::Cosine { process.clip(1.0) } else { process };
            let name = |sampler: &str| format!("{sampler}/{schedule_name}/{prediction_name}");
            assert_stored(&name("ddpm"), &process.ddpm(toy, start(), 16, SEED));
            assert_stored(&name("ddim"), &process.ddim(toy, start(), 10));
            assert_stored(&name("ddim_half"), &process.ddim_with_noise(toy, start(), 10, 0.5, SEED));
        }
    }
    let short = Diffusion::new(NoiseSchedule::Linear(0.01, 0.2), 50, Prediction::Noise);
    assert_stored("ddpm/every_step", &short.ddpm(toy, start(), 50, SEED));
}

#[test]
fn euler_and_heun_end_where_diffusers_do() {
    for shift in [1.0, 3.0] {
        let flow = FlowMatching::new().shift(shift);
        assert_stored(&format!("euler/{shift}"), &flow.euler(toy, start(), 5));
        assert_stored(&format!("heun/{shift}"), &flow.heun(toy, start(), 5));
    }
}

#[test]
fn the_losses_are_those_of_diffusers_noise_and_targets() {
    let (clean, labels): (Rows, _) = (given("clean", &[4, 3]), labels(&[0, 1, 2, 1]));
    for (name, prediction) in PREDICTIONS {
        let process = Diffusion::new(NoiseSchedule::Cosine, 1000, prediction).label_dropout(0.5);
        assert_stored(
            &format!("loss/{name}"),
            &process.loss(&Toy::new(), &clean, &labels, &Ctx::train(SEED)),
        );
    }
    let flow = FlowMatching::new().label_dropout(0.5);
    for (name, flow) in [("uniform", flow), ("logit_normal", flow.logit_normal().shift(3.0))] {
        assert_stored(&format!("loss/{name}"), &flow.loss(&Toy::new(), &clean, &labels, &Ctx::train(SEED)));
    }
}

#[test]
fn evaluation_hides_no_label() {
    let loss = |rate| {
        let flow = FlowMatching::new().label_dropout(rate);
        flow.loss(&Toy::new(), &start(), &labels(&[0, 1, 2, 1]), &Ctx::eval()).item()
    };
    assert_eq!(loss(1.0), loss(0.0));
}

#[test]
fn guidance_goes_on_from_no_class_through_the_class() {
    let (model, labels, zeros) = (Toy::new(), labels(&[0, 2]), Rows::zeros(&[2]));
    for (scale, expected) in [(0.0, [-1.0, -1.0]), (1.0, [0.0, 2.0]), (3.0, [2.0, 8.0])] {
        assert_eq!(guided(&model, &labels, scale)(&zeros, 0.0).select(Last, 0).to_vec(), expected);
    }
}

#[test]
#[should_panic(expected = "a sampler takes from 1 to 1000 steps, but was asked for 1001")]
fn a_sampler_cannot_take_more_steps_than_the_diffusion_has() {
    let _ = cosine().ddim(toy, start(), 1001);
}

#[test]
#[should_panic(expected = "a sampler needs at least one step")]
fn a_flow_cannot_be_sampled_in_no_steps() {
    let _ = FlowMatching::new().heun(toy, start(), 0);
}

#[test]
#[should_panic(expected = "each beta must lie between 0 and 1")]
fn a_schedule_that_leaves_no_signal_is_refused() {
    let _ = Diffusion::new(NoiseSchedule::Linear(0.1, 2.0), 10, Prediction::Noise);
}

#[test]
#[should_panic(expected = "there are 3 labels for a batch of [4, 3]")]
fn each_example_needs_a_label() {
    let _ = cosine().loss(&Toy::new(), &start(), &labels(&[0, 1, 2]), &Ctx::train(0));
}
