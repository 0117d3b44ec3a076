//! Reinforcement learning: agents that balance a pole, swing up a pendulum, solve a maze or choose among arms.

mod bandit;
mod control;
mod lesson;
mod maze;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use omega_examples::Common;

/// Trains an agent, and reports its mean return over 100 episodes that it has not seen.
#[derive(Parser)]
#[command(name = "rl", mut_args = |arg: clap::Arg| arg.global(true))]
struct Args {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Task {
    /// Balance a pole on a cart, for up to 500 steps
    Cartpole(control::CartPoleArgs),
    /// Swing a pendulum upright, with PPO on continuous actions
    Pendulum(lesson::Lesson),
    /// Find the shortest path through a maze
    Maze(maze::Args),
    /// Compare the regret of epsilon-greedy, UCB and Thompson sampling
    Bandit(bandit::Args),
}

fn main() -> ExitCode {
    let Args { task, common } = Args::parse();
    common.finish(match task {
        Task::Cartpole(args) => control::cart_pole(&args, &common),
        Task::Pendulum(lesson) => control::pendulum(&lesson, &common),
        Task::Maze(args) => maze::run(&args, &common),
        Task::Bandit(args) => bandit::run(&args, common.seed),
    })
}
