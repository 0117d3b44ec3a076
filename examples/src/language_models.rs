//! Choosing the type of a pretrained language model when the program runs.

use omega::Result;
use omega::models::*;
use serde_json::Value;

/// The model that the examples use unless they are told otherwise.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Work that can be done with any language model.
pub trait Task {
    /// Does it with the type `M`, which fits `files`, and gives the report.
    fn run<M: LanguageModel + Architecture>(&self, files: &Pretrained) -> Result<Value>;
}

/// Runs `task` with the type that fits `files`. Sizes are part of a type, so other sizes need an entry here.
pub fn run_task(files: &Pretrained, task: &impl Task) -> Result<Value> {
    macro_rules! first_that_fits {
        ($usual:ty, $($other:ty),*) => {{
            $(if files.check::<$other>().is_ok() {
                return task.run::<$other>(files);
            })*
            // If none fits, the error compares the file with the usual sizes.
            files.check::<$usual>()?;
            task.run::<$usual>(files)
        }};
    }
    match files.config().get::<String>("model_type")?.as_deref() {
        Some("gpt2") => first_that_fits!(Gpt2Small, DistilGpt2, Gpt2Medium, Gpt2Large, Gpt2Xl),
        Some("llama") => first_that_fits!(SmolLm2Small, SmolLm2Medium, SmolLm2Large),
        _ => Err(files.config().refuse("model_type", r#""gpt2" or "llama""#)),
    }
}
