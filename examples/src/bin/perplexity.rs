//! Measures how well a pretrained language model predicts a text.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use omega::data::text::Ids;
use omega::io::read_text;
use omega::models::{AutoLanguageModel, LanguageModel, Pretrained};
use omega::{Ctx, Error, Result};
use omega_examples::Common;
use omega_examples::language_models::{DEFAULT_MODEL, WeightBits};
use serde_json::{Value, json};

/// Reports the perplexity of a text's first tokens, in one window: each but the first is predicted from all before it.
#[derive(Parser)]
#[command(name = "perplexity")]
struct Args {
    /// The text
    file: PathBuf,
    /// A name on the Hugging Face hub, perhaps with @REVISION, a folder or a GGUF file
    #[arg(long, value_name = "NAME", default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// The most tokens to read. No special token is added
    #[arg(long, value_name = "N", default_value_t = 1024)]
    tokens: usize,
    /// Quantise the weights
    #[arg(long)]
    weights: Option<WeightBits>,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let (text, files) = (read_text(&args.file)?, Pretrained::open(&args.model)?);
    files.check::<AutoLanguageModel>()?;
    let ids = first_tokens(&files, &text, args.tokens)?;
    let count = ids.len();
    if count < 2 {
        let file = args.file.display();
        return Err(Error::Invalid(format!(
            "perplexity needs two tokens, but {file} and --tokens give {count}"
        )));
    }
    let mut model: AutoLanguageModel = files.load(args.common.device)?;
    if count > model.context() {
        let context = model.context();
        return Err(Error::Invalid(format!(
            "the model's context is {context} tokens; give --tokens {context} or fewer"
        )));
    }
    if let Some(bits) = args.weights {
        bits.apply(&mut model)?;
    }
    let row =
        |ids: &[u32]| Ids::from_vec(ids.to_vec(), &[1, count - 1]).map(|ids| ids.to(args.common.device));
    let loss = model.next_token_loss(&row(&ids[..count - 1])?, &row(&ids[1..])?, &Ctx::eval().no_grad());
    Ok(json!({ "perplexity": f64::from(loss.item()).exp(), "tokens": count }))
}

/// It encodes little more of a long text than it needs. A cut changes only the tokens near it, so it reads twice as many.
fn first_tokens(files: &Pretrained, text: &str, count: usize) -> Result<Vec<u32>> {
    let (tokenizer, mut bytes) = (files.tokenizer()?, 1 << 16);
    loop {
        let mut ids = tokenizer.encode(&text[..text.floor_char_boundary(bytes)])?;
        if bytes >= text.len() || ids.len() / 2 >= count {
            ids.truncate(count);
            return Ok(ids);
        }
        bytes *= 2;
    }
}
