//! What the programs on pretrained language models share.

/// The model that the examples use unless they are told otherwise.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// What `--weights` asks for.
#[cfg(feature = "tokenizers")]
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum WeightBits {
    /// Q8_0
    Q8,
    /// Q4_0, with Q8_0 for the head
    Q4,
}

#[cfg(feature = "tokenizers")]
impl WeightBits {
    /// Quantises the matrices that are not quantised yet.
    pub fn apply(self, model: &mut omega::models::AutoLanguageModel) -> omega::Result<()> {
        use omega::Module;
        use omega::models::LanguageModel;
        use omega::module::BlockFormat::{Q4_0, Q8_0};

        // Of all the matrices, the head loses the most by rounding.
        let mut head = model.head().weight.share();
        head.quantize(Q8_0)?;
        model.quantize(if matches!(self, Self::Q8) { Q8_0 } else { Q4_0 })?;
        Ok(head.as_dyn().device().release_memory()?)
    }
}
