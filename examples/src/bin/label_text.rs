//! Runs the task that a pretrained encoder has a head for, on one text or one pair.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use omega::data::text::BatchEncoding;
use omega::models::{
    AutoMaskedLm, AutoQuestionAnswerer, AutoSequenceClassifier, AutoTextEncoder, AutoTokenClassifier,
    Pretrained,
};
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::Common;
use serde_json::{Value, json};

/// Labels a text, a pair or each token, answers a question, or fills in masks, as the model's head does.
#[derive(Parser)]
#[command(name = "label_text")]
struct Args {
    /// The text, or the question
    text: String,
    /// The second text of a pair, or the context that holds the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pair: Option<String>,
    /// A name on the Hugging Face hub, perhaps with @REVISION, or a folder
    #[arg(
        long,
        value_name = "NAME",
        default_value = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )]
    model: PathBuf,
    #[command(flatten)]
    common: Common,
}

/// The model's input, with the spelling of each of its tokens.
type Input = (BatchEncoding, Vec<Option<String>>);
type Task = fn(&Args, &Pretrained, Input) -> Result<Value>;

/// How transformers' classes end, and what runs each.
const TASKS: [(&str, Task); 5] = [
    ("ForSequenceClassification", label_whole),
    ("ForTokenClassification", label_tokens),
    ("ForQuestionAnswering", answer),
    ("ForMaskedLM", fill_masks),
    ("ForPreTraining", fill_masks),
];

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let files = Pretrained::open(&args.model)?;
    files.check::<AutoTextEncoder>()?;
    let classes = files.config().get::<Vec<String>>("architectures")?.unwrap_or_default();
    let Some((_, task)) = TASKS.iter().find(|(end, _)| classes.iter().any(|class| class.ends_with(end)))
    else {
        let ends = TASKS.map(|(end, _)| end);
        return Err(files
            .config()
            .refuse("architectures", format!("a class that ends with one of {ends:?}")));
    };
    let tokenizer = files.tokenizer()?;
    let input = match &args.pair {
        Some(second) => BatchEncoding::pair(&tokenizer, &args.text, second)?,
        None => BatchEncoding::text(&tokenizer, &args.text)?,
    };
    let tokens = input.ids.to_vec().into_iter().map(|id| tokenizer.token(id)).collect();
    task(args, &files, (input.to(args.common.device), tokens))
}

fn label_whole(args: &Args, files: &Pretrained, (input, _): Input) -> Result<Value> {
    let model: AutoSequenceClassifier = files.load(args.common.device)?;
    let logits = model.predict(input);
    let is_multi_label =
        files.config().get::<String>("problem_type")?.as_deref() == Some("multi_label_classification");
    let chosen: Vec<_> = match is_multi_label {
        true => model
            .labels()
            .iter()
            .zip(logits.to_vec())
            .filter(|(_, logit)| *logit > 0.0)
            .map(|(name, _)| name)
            .collect(),
        false => vec![&model.labels()[logits.argmax(Last).to_vec()[0] as usize]],
    };
    Ok(json!({ "labels": chosen, "classes": model.labels(), "logits": logits.to_vec() }))
}

fn label_tokens(args: &Args, files: &Pretrained, (input, tokens): Input) -> Result<Value> {
    let model: AutoTokenClassifier = files.load(args.common.device)?;
    let (logits, classes) = (model.predict(input), model.labels());
    let labels: Vec<_> =
        logits.argmax(Last).to_vec().into_iter().map(|class| &classes[class as usize]).collect();
    let logits: Vec<_> = logits.to_vec().chunks(classes.len()).map(Vec::from).collect();
    Ok(json!({ "tokens": tokens, "labels": labels, "classes": classes, "logits": logits }))
}

fn answer(args: &Args, files: &Pretrained, (input, tokens): Input) -> Result<Value> {
    let Some(context) = &args.pair else {
        return Err(Error::Invalid("this model answers questions: give the context with --pair".into()));
    };
    let model: AutoQuestionAnswerer = files.load(args.common.device)?;
    let (answer, (starts, ends)) =
        (model.answer(&files.tokenizer()?, &args.text, context)?, model.predict(input));
    let logits: Vec<_> = starts.to_vec().into_iter().zip(ends.to_vec()).collect();
    Ok(json!({
        "tokens": tokens, "labels": [answer.text], "score": answer.score, "classes": ["start", "end"], "logits": logits,
    }))
}

fn fill_masks(args: &Args, files: &Pretrained, (input, tokens): Input) -> Result<Value> {
    let is_mask = |&place: &usize| matches!(tokens[place].as_deref(), Some("[MASK]" | "<mask>"));
    let places: Vec<_> = (0..tokens.len()).filter(is_mask).collect();
    if places.is_empty() {
        return Err(Error::Invalid(
            "this model fills in masks: write its mask token, [MASK] or <mask>, in the text".into(),
        ));
    }
    let (model, tokenizer) = (files.load::<AutoMaskedLm>(args.common.device)?, files.tokenizer()?);
    let (all, mut labels, mut logits) = (model.predict(input), Vec::new(), Vec::new());
    for own in places.into_iter().map(|place| all.select(Seq, place)) {
        labels.push(tokenizer.decode_with_special_tokens(&own.argmax(Last).to_vec())?.trim().to_owned());
        logits.push(own.to_vec());
    }
    // A row of logits is as long as the vocabulary.
    let report = json!({ "tokens": tokens, "labels": labels, "logits": logits });
    Ok(if args.common.json { report } else { json!({ "labels": labels }) })
}
