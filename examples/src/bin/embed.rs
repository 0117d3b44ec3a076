//! Turns texts into vectors with a BERT of any size, as sentence-transformers does.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::Result;
use omega::models::{AnyBert, Pretrained, SentencePipeline};
use omega::prelude::*;
use omega_examples::Common;
use serde_json::{Value, json};

const BATCH: usize = 16;

/// Turns texts into vectors with a BERT of any size. Texts of like meaning have vectors with a high dot product.
#[derive(Parser)]
#[command(name = "embed")]
struct Args {
    /// The texts
    #[arg(value_name = "TEXT", required = true)]
    texts: Vec<String>,
    /// A name on the Hugging Face hub, perhaps with @REVISION, or a folder
    #[arg(long, value_name = "NAME", default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let files = Pretrained::open(&args.model)?;
    let model: AnyBert = files.load(args.common.device)?;
    let pipeline = SentencePipeline::of(&files)?;
    let tokenizer = pipeline.tokenizer(&files)?;
    let texts: Vec<_> = args.texts.iter().map(|text| pipeline.text(text)).collect();

    let start = Instant::now();
    let corpus = tokenizer.encode_all(&texts)?;
    // Texts of like length share a batch, which then needs little padding.
    let mut order: Vec<usize> = (0..corpus.len()).collect();
    order.sort_by_key(|&row| std::cmp::Reverse(corpus.row(row).len()));
    let loader = corpus.padded().subset(order.clone()).batches(BATCH).device(args.common.device);

    let mut vectors = vec![Vec::new(); order.len()];
    for (batch, rows) in loader.iter().zip(order.chunks(BATCH)) {
        let (tokens, real) = batch?;
        let features = model.forward((tokens, real.clone()), &Ctx::eval().no_grad());
        let batch = pipeline.vectors(&features, &real);
        for (&row, vector) in rows.iter().zip(batch.to_vec().chunks(batch.size(Last))) {
            vectors[row] = vector.to_vec();
        }
    }
    let texts_per_s = vectors.len() as f64 / start.elapsed().as_secs_f64();
    let whole = tokenizer.with_max_len(usize::MAX).encode_all(&texts)?;
    for row in (0..whole.len()).filter(|&row| whole.row(row).len() > corpus.row(row).len()) {
        let (len, kept) = (whole.row(row).len(), corpus.row(row).len());
        eprintln!("note: text {} has {len} tokens, of which the model reads {kept}", row + 1);
    }
    Ok(json!({ "vectors": vectors, "texts_per_s": (texts_per_s * 100.0).round() / 100.0 }))
}
