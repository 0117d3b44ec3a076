//! From texts to their vectors in one call.

use std::cmp::Reverse;

use omega::data::text::Tokenizer;
use omega::models::sizes::ModelWidth;
use omega::models::{Pretrained, SentencePipeline};
use omega::prelude::*;
use omega::{Result, note};

use super::{AutoTextEncoder, BATCH};

/// A sentence-transformers checkpoint of any family: its tokenizer, its encoder, and what it does around them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SentenceTransformer {
    /// It adds the special tokens, and cuts where the checkpoint does.
    pub tokenizer: Tokenizer,
    /// The encoder.
    pub encoder: AutoTextEncoder,
    /// The prompt, the pooling and the normalisation.
    pub pipeline: SentencePipeline,
}

impl SentenceTransformer {
    /// The model of `files`, on `device`. A plain encoder gives the mean of its features.
    pub fn load(files: &Pretrained, device: Device) -> Result<Self> {
        let (encoder, pipeline) = (files.load(device)?, SentencePipeline::of(files)?);
        Ok(Self { tokenizer: pipeline.tokenizer(files)?, encoder, pipeline })
    }

    /// A vector for each text, on the CPU. A note tells of each text that was cut.
    pub fn encode(&self, texts: &[impl AsRef<str>]) -> Result<Tensor<(Batch, ModelWidth)>> {
        let texts: Vec<_> = texts.iter().map(|text| self.pipeline.text(text.as_ref())).collect();
        let corpus = self.tokenizer.encode_all(&texts)?;
        // Texts of like length share a batch, which then needs little padding.
        let mut order: Vec<usize> = (0..corpus.len()).collect();
        order.sort_by_key(|&row| Reverse(corpus.row(row).len()));
        // Only the longest can have been cut.
        let uncut = self.tokenizer.with_max_len(usize::MAX);
        for &row in order.iter().take_while(|&&row| corpus.row(row).len() == corpus.row(order[0]).len()) {
            let (len, kept) = (uncut.encode(&texts[row])?.len(), corpus.row(row).len());
            if len > kept {
                note(format!("text {} has {len} tokens, of which the model reads {kept}", row + 1));
            }
        }

        let (width, device) = (self.encoder.width(), self.encoder.words.weight.as_dyn().device());
        let loader = corpus.padded().subset(order.clone()).batches(BATCH).device(device);
        let mut vectors = vec![0.0; order.len() * width];
        for (batch, rows) in loader.iter().zip(order.chunks(BATCH)) {
            let (ids, mask) = batch?;
            let pooled = self.pipeline.vectors(&self.encoder.predict((ids, mask.clone())), &mask);
            for (&row, vector) in rows.iter().zip(pooled.to_vec().chunks(width)) {
                vectors[row * width..][..width].copy_from_slice(vector);
            }
        }
        Tensor::from_vec(vectors, &[order.len(), width])
    }
}
