//! CartPole and Pendulum. The settings of DQN and PPO start from RL Baselines3 Zoo's.

use std::f32::consts::SQRT_2;

use omega::prelude::*;
use omega::rl::{CartPole, Dqn, Pendulum, Ppo, Reinforce};
use omega::{Error, Result};
use omega_examples::Common;
use serde_json::Value;

use crate::lesson::{Lesson, Plan};

network! {
    /// An actor or a critic.
    #[model(options(out_gain: f32 = 1.0))]
    struct Mlp<const IN: usize, const OUT: usize>: [Batch, IN] -> [Batch, OUT] {
        fc1: Linear<_, 64>(init = Initializer::Orthogonal(SQRT_2), bias_init = Initializer::Zeros), Tanh,
        fc2: Linear<_, 64>(init = Initializer::Orthogonal(SQRT_2), bias_init = Initializer::Zeros), Tanh,
        out: Linear<_, OUT>(init = Initializer::Orthogonal(out_gain), bias_init = Initializer::Zeros),
    }
}

network! {
    struct ActionValues: [Batch, 4] -> [Batch, 2] {
        fc1: Linear<_, 128>, Relu, fc2: Linear<_, 128>, Relu, out: Linear<_, 2>,
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    Dqn,
    Reinforce,
    Ppo,
}

#[derive(clap::Args)]
pub struct CartPoleArgs {
    /// How to learn
    #[arg(long, default_value = "ppo")]
    agent: Method,
    /// Give REINFORCE no learned baseline
    #[arg(long)]
    no_baseline: bool,
    #[command(flatten)]
    lesson: Lesson,
}

/// An actor whose first outputs are near 0, so that it starts by trying everything, and a critic.
fn actor_and_critic<const IN: usize, const OUT: usize>(
    common: &Common,
) -> Result<(Mlp<IN, OUT>, Mlp<IN, 1>)> {
    let init = |seed| Init::seed(seed).device(common.device);
    let actor = init(common.seed).build_with(Mlp::<IN, OUT>::options().out_gain(0.01))?;
    Ok((actor, init(!common.seed).build()?))
}

pub fn cart_pole(args: &CartPoleArgs, common: &Common) -> Result<Value> {
    if args.no_baseline && args.agent != Method::Reinforce {
        return Err(Error::Invalid("--no-baseline is for --agent reinforce".into()));
    }
    let (lesson, seed) = (&args.lesson, common.seed);
    let plan = |title, steps, validate_every, falling_lr| Plan {
        title,
        steps,
        validate_every,
        validation_episodes: 50,
        solved: 500.0,
        falling_lr,
    };
    match args.agent {
        Method::Dqn => {
            let network: ActionValues = Init::seed(seed).device(common.device).build()?;
            let mut agent = Dqn::new(CartPole::new(), network, Adam::new(2.3e-3))
                .train_every(256)
                .updates(128)
                .target_every(256)
                .exploration(1.0, 0.04, 8_000);
            lesson.teach(&mut agent, &plan("DQN on CartPole", 120_000, 512, None), seed)
        }
        Method::Reinforce => {
            let (actor, critic) = actor_and_critic::<4, 2>(common)?;
            let mut agent = Reinforce::new(CartPole::new(), actor, Adam::new(2e-3));
            if !args.no_baseline {
                agent = agent.baseline(critic);
            }
            lesson.teach(&mut agent, &plan("REINFORCE on CartPole", 500_000, 2_000, None), seed)
        }
        Method::Ppo => {
            let (actor, critic) = actor_and_critic::<4, 2>(common)?;
            let mut agent = Ppo::new(CartPole::new(), actor, critic, Adam::new(1e-3).eps(1e-5))
                .environments(8)
                .rollout(32)
                .batch(256)
                .epochs(20)
                .discount(0.98)
                .gae_lambda(0.8);
            lesson.teach(&mut agent, &plan("PPO on CartPole", 100_000, 1_024, Some(1e-3)), seed)
        }
    }
}

pub fn pendulum(lesson: &Lesson, common: &Common) -> Result<Value> {
    let (actor, critic) = actor_and_critic::<3, 1>(common)?;
    let mut agent = Ppo::new(Pendulum::new(), actor, critic, Adam::new(1e-3).eps(1e-5))
        .environments(4)
        .rollout(1_024)
        .discount(0.9);
    let plan = Plan {
        title: "PPO on Pendulum",
        steps: 200_000,
        validate_every: 4_096,
        validation_episodes: 100,
        solved: -190.0,
        falling_lr: None,
    };
    lesson.teach(&mut agent, &plan, common.seed)
}
