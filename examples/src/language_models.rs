//! Choosing the family of a pretrained language model when the program runs.

use omega::Result;
use omega::models::{AnyGpt2, AnyLlama, Architecture, LanguageModel, Pretrained};
use serde_json::Value;

/// The model that the examples use unless they are told otherwise.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Work that can be done with any language model.
pub trait Task {
    /// Does it with the family `M`, which `files` name, and gives the report.
    fn run<M: LanguageModel + Architecture>(&self, files: &Pretrained) -> Result<Value>;
}

/// Runs `task` with the family that `files` name. Their `config.json` gives the sizes.
pub fn run_task(files: &Pretrained, task: &impl Task) -> Result<Value> {
    match files.config().get::<String>("model_type")?.as_deref() {
        Some("gpt2") => task.run::<AnyGpt2>(files),
        Some("llama") => task.run::<AnyLlama>(files),
        _ => Err(files.config().refuse("model_type", r#""gpt2" or "llama""#)),
    }
}
