//! Turns texts into vectors with MiniLM, as sentence-transformers does.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::models::{MiniLm, Pretrained};
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::Common;
use serde_json::{Value, json};

const BATCH: usize = 16;
const CONTEXT: usize = 512;

/// Turns texts into vectors with MiniLM. Texts of like meaning have vectors with a high dot product.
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
    let model: MiniLm = files.load(args.common.device)?;
    let is_normalised = read_pipeline(&files)?;
    let stated = files.other_config("sentence_bert_config.json")?.get("max_seq_length")?;
    let max_len = stated.unwrap_or(CONTEXT).min(CONTEXT);
    let tokenizer = files.tokenizer()?.with_special_tokens().with_max_len(max_len);

    let start = Instant::now();
    let corpus = tokenizer.encode_all(&args.texts)?;
    // Texts of like length share a batch, which then needs little padding.
    let mut order: Vec<usize> = (0..corpus.len()).collect();
    order.sort_by_key(|&row| std::cmp::Reverse(corpus.row(row).len()));
    let at_limit = order.iter().filter(|&&row| corpus.row(row).len() == max_len).count();
    let loader = corpus.padded().subset(order.clone()).batches(BATCH).device(args.common.device);

    let mut vectors = vec![Vec::new(); order.len()];
    for (batch, rows) in loader.iter().zip(order.chunks(BATCH)) {
        let (tokens, real) = batch?;
        let means = model.mean_features(tokens, real, &Ctx::eval().no_grad());
        let batch = if is_normalised { &means / means.norm_keep(Last) } else { means };
        for (&row, vector) in rows.iter().zip(batch.to_vec().chunks(batch.size(Last))) {
            vectors[row] = vector.to_vec();
        }
    }
    let texts_per_s = vectors.len() as f64 / start.elapsed().as_secs_f64();
    if at_limit > 0 {
        eprintln!(
            "{at_limit} of the texts reach the model's limit of {max_len} tokens, and are read only that far"
        );
    }
    Ok(json!({ "vectors": vectors, "texts_per_s": (texts_per_s * 100.0).round() / 100.0 }))
}

/// Whether the model's vectors are scaled to length 1. It is an error if they are anything but a mean before that.
fn read_pipeline(files: &Pretrained) -> Result<bool> {
    let pooling = files.other_config("1_Pooling/config.json")?;
    if pooling.get::<String>("pooling_mode")?.is_some_and(|mode| mode != "mean") {
        return Err(pooling.refuse("pooling_mode", r#""mean""#));
    }
    for mode in
        ["mean_tokens", "cls_token", "max_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"]
    {
        let (key, wanted) = (format!("pooling_mode_{mode}"), mode == "mean_tokens");
        if pooling.get(&key)? == Some(!wanted) {
            return Err(pooling.refuse(&key, wanted));
        }
    }
    let Some(path) = files.file("modules.json")? else { return Ok(false) };
    let modules: Vec<Value> = serde_json::from_str(&omega::io::read_text(&path)?).unwrap_or_default();
    match modules.iter().filter_map(|module| module["type"].as_str()?.rsplit('.').next()).collect::<Vec<_>>()
        [..]
    {
        ["Transformer", "Pooling"] => Ok(false),
        ["Transformer", "Pooling", "Normalize"] => Ok(true),
        ref others => Err(Error::Format { path, problem: format!("cannot follow the modules {others:?}") }),
    }
}
