//! Training, testing and saving an agent, which is the same for all of them.

use std::path::PathBuf;
use std::time::Instant;

use omega::Result;
use omega::report::{History, Plot};
use omega::rl::{Agent, Run};
use omega_examples::Training;
use serde_json::{Value, json};

const TEST_EPISODES: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("checkpoint_every", |arg| arg.help("Save a checkpoint after every so many steps [default: after each validation]")))]
pub struct Lesson {
    /// The most steps of the environment to train for [default: enough for the task]
    #[arg(long)]
    steps: Option<u64>,
    /// Train for all the steps and keep the last weights, in place of stopping once the task is solved
    #[arg(long)]
    no_validation: bool,
    /// Test an agent.safetensors from an earlier --out, in place of training
    #[arg(long, value_name = "FILE", conflicts_with_all = ["steps", "no_validation", "resume"])]
    load: Option<PathBuf>,
    #[command(flatten)]
    pub training: Training,
}

/// How a task is trained, unless the flags say otherwise.
pub struct Plan {
    pub title: &'static str,
    pub steps: u64,
    pub validate_every: u64,
    pub validation_episodes: usize,
    /// The validations' mean return at which the task is solved.
    pub solved: f64,
    /// A learning rate that falls from here to 0 over the plan's steps.
    pub falling_lr: Option<f64>,
}

impl Lesson {
    /// Trains or loads the agent, and reports how it does on fresh episodes.
    pub fn teach(&self, agent: &mut impl Agent, plan: &Plan, seed: u64) -> Result<Value> {
        if self.training.bf16 {
            return Err(omega::Error::Invalid("the agents do not train in bf16".into()));
        }
        let mut report = json!({});
        if let Some(file) = &self.load {
            agent.load(file)?;
        } else {
            let (steps, start) = (self.steps.unwrap_or(plan.steps), Instant::now());
            let history = agent.train(self.run(plan, steps).seed(seed))?;
            report["train_seconds"] = start.elapsed().as_secs_f64().into();
            report["steps"] = history.series("val_return").last().map_or(steps, |&(step, _)| step).into();
            if let Some(out) = &self.training.out {
                agent.save(out.join("agent.safetensors"))?;
                history.save_csv(out.join("history.csv"))?;
                learning_curve(plan.title, &history).save(out.join("returns.svg"))?;
            }
        }
        let test = agent.evaluate(TEST_EPISODES, seed)?;
        report["mean_return"] = rounded(test.mean()).into();
        report["return_deviation"] = rounded(test.deviation()).into();
        report["episodes"] = TEST_EPISODES.into();
        Ok(report)
    }

    fn run(&self, plan: &Plan, steps: u64) -> Run {
        let mut run = Run::new(steps);
        if let Some(lr) = plan.falling_lr {
            run = run.schedule(omega::optim::LinearLr::new(lr, 0.0, plan.steps.max(steps) as usize));
        }
        if !self.no_validation {
            run =
                run.validate(plan.validate_every, plan.validation_episodes).keep_best().stop_at(plan.solved);
        }
        if let Some(checkpoints) = self.training.checkpoints() {
            run = run.checkpoints(checkpoints);
        }
        if let Some(folder) = self.training.tensorboard() {
            run = run.tensorboard(folder);
        }
        run
    }
}

fn learning_curve(title: &str, history: &History) -> Plot {
    Plot::new(title)
        .x_label("steps of the environment")
        .y_label("return")
        .scatter("training episodes", history.series("return"))
        .line("validation, without exploring", history.series("val_return"))
}

/// Four decimals, so that a sum of rewards reads 9.93 and not 9.929999999999986.
pub fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
