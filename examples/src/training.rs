//! The flags of the examples that train.

use std::path::PathBuf;

use omega::inspect::Summary;
use omega::prelude::*;
use omega::report::History;
use omega::train::Checkpoints;
use omega::{Precision, Result, Tensors};

/// Where a run writes, and how it is saved and resumed.
#[derive(clap::Args, Debug)]
pub struct Training {
    /// A folder for the model, the history, plots and checkpoints
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Save a checkpoint after every so many steps [default: after each epoch]
    #[arg(long, value_name = "STEPS", requires = "out", value_parser = clap::value_parser!(u64).range(1..))]
    pub checkpoint_every: Option<u64>,
    /// Carry on from the newest checkpoint in --out, or start afresh if there is none
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Write TensorBoard's event file to --out
    #[arg(long, requires = "out")]
    pub tensorboard: bool,
    /// Multiply in bf16, with f32 weights and sums
    #[arg(long)]
    pub bf16: bool,
}

impl Training {
    /// The checkpoints that the flags ask for.
    pub fn checkpoints(&self) -> Option<Checkpoints> {
        let checkpoints = Checkpoints::new(self.out.as_ref()?.join("checkpoints")).resume(self.resume);
        Some(self.checkpoint_every.into_iter().fold(checkpoints, Checkpoints::every))
    }

    /// The folder for the event file, if the flags ask for one.
    pub fn tensorboard(&self) -> Option<PathBuf> {
        self.out.as_ref().filter(|_| self.tensorboard).map(|out| out.join("tensorboard"))
    }

    /// Gives `trainer` what the flags ask for.
    pub fn apply<'a, M: Module, B: Tensors + 'a>(&self, mut trainer: Trainer<'a, M, B>) -> Trainer<'a, M, B> {
        if self.bf16 {
            trainer = trainer.precision(Precision::Bf16);
        }
        if let Some(checkpoints) = self.checkpoints() {
            trainer = trainer.checkpoints(checkpoints);
        }
        if let Some(folder) = self.tensorboard() {
            trainer = trainer.tensorboard(folder);
        }
        trainer
    }

    /// Writes `model.txt`, `model.svg` and `model.json`, if there is a folder for them.
    pub fn save_summary(&self, summary: &Summary) -> Result<()> {
        let Some(out) = &self.out else { return Ok(()) };
        omega::io::write_file(out.join("model.txt"), format!("{summary}\n"))?;
        summary.save_svg(out.join("model.svg"))?;
        summary.save_json(out.join("model.json"))
    }

    /// Writes `history.csv` and `loss.svg`, if there is a folder for them.
    pub fn save_history(&self, history: &History) -> Result<()> {
        let Some(out) = &self.out else { return Ok(()) };
        history.save_csv(out.join("history.csv"))?;
        history.plot(&["loss", "val_loss"]).save(out.join("loss.svg"))
    }
}
