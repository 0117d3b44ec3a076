//! What the programs on pretrained language models share.

/// The model that the examples use unless they are told otherwise.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
