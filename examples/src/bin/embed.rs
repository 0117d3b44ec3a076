//! Turns texts into vectors with an encoder of any family, as sentence-transformers does.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::Result;
use omega::models::{Pretrained, SentencePipeline, SentenceTransformer};
use omega_examples::Common;
use serde_json::{Value, json};

/// Turns texts into vectors with an encoder of any family. Texts of like meaning have vectors with a high dot product.
#[derive(Parser)]
#[command(name = "embed")]
struct Args {
    /// The texts
    #[arg(value_name = "TEXT", required = true)]
    texts: Vec<String>,
    /// A name on the Hugging Face hub, perhaps with @REVISION, or a folder
    #[arg(long, value_name = "NAME", default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// One of the model's prompts, such as `query`, in place of its default
    #[arg(long, value_name = "NAME")]
    prompt_name: Option<String>,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let files = Pretrained::open(&args.model)?;
    let mut model = SentenceTransformer::load(&files, args.common.device)?;
    if let Some(name) = &args.prompt_name {
        model.pipeline = SentencePipeline::with_prompt_name(&files, name)?;
    }

    let start = Instant::now();
    let all = model.encode(&args.texts)?.to_vec();
    let vectors: Vec<_> = all.chunks(model.encoder.width()).collect();
    let texts_per_s = vectors.len() as f64 / start.elapsed().as_secs_f64();
    Ok(json!({ "vectors": vectors, "texts_per_s": (texts_per_s * 100.0).round() / 100.0 }))
}
