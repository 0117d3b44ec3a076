//! Trains an encoder-decoder transformer on pairs of texts.

mod pairs;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use omega::data::split_rows;
use omega::data::text::{Tokenizer, Vocabulary};
use omega::loss::{CrossEntropy, IGNORE};
use omega::models::EncoderDecoderOf;
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::{Common, Training};
use pairs::Pair;
use serde_json::{Value, json};

const BATCH: usize = 32;
const PEAK_LR: f64 = 4e-3;
/// The most tokens in a source or a target.
const MAX_LEN: usize = 1024;

dims!(SourceVocab, TargetVocab);

type Translator = EncoderDecoderOf<SourceVocab, TargetVocab, 64, 128, 4, 2>;

/// Trains a transformer on nine tenths of some pairs of texts, and reports the share of the rest that it gets wholly right.
#[derive(Parser)]
#[command(name = "translate")]
struct Args {
    /// One pair on each line: a source, a tab and a target [default: dates to rewrite as 1987-03-21]
    file: Option<PathBuf>,
    /// The file's encoding, such as windows-1252 or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
    /// Split a file's texts into characters, not words
    #[arg(long)]
    characters: bool,
    /// Passes over the training pairs
    #[arg(long, default_value_t = 5)]
    epochs: u16,
    /// The rate of dropout
    #[arg(long, default_value_t = 0.0, value_parser = rate)]
    dropout: f32,
    /// A text to translate after training. It may be given several times
    #[arg(long)]
    text: Vec<String>,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn rate(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|rate| (0.0..1.0).contains(rate)).ok_or("a rate is at least 0 and less than 1")
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let Common { seed, device, .. } = args.common;
    let pairs = args
        .file
        .as_deref()
        .map_or_else(|| Ok(pairs::dates(8000, seed)), |file| pairs::read(file, &args.encoding))?;
    let [(sources, targets), (test_sources, test_targets)] =
        split_rows(pairs.len(), [0.9, 0.1], seed).map(|rows| {
            rows.iter().map(|&row| (&*pairs[row].source, &*pairs[row].target)).unzip::<_, _, Vec<_>, Vec<_>>()
        });

    let vocabulary =
        if args.characters || args.file.is_none() { Vocabulary::characters() } else { Vocabulary::words() };
    let vocabulary = vocabulary.max_size(20_000);
    let (from, to) = (vocabulary.fit(&sources)?.with_end_token(), vocabulary.fit(&targets)?);
    check_lengths(&pairs, &from, &to, args)?;
    let encoded_targets = to.with_special_tokens().encode_all(&targets)?;
    let train = (from.encode_all(&sources)?.padded().zip(encoded_targets.padded().next_tokens())?)
        .map(|(source, (target, next)), _| ((source, target), next))
        .batches(BATCH)
        .shuffled(seed);

    let mut init = Init::seed(seed).device(device).size(SourceVocab, from.len()).size(TargetVocab, to.len());
    let mut model: Translator = init.build_with(Translator::options().dropout(args.dropout))?;
    let trainer = Trainer::new(&mut model, AdamW::new(PEAK_LR), |logits, next| {
        CrossEntropy::new().ignore(IGNORE).of(logits, next).mean()
    });
    let (epochs, training) = (args.epochs.into(), &args.training);
    let schedule = OneCycle::new(PEAK_LR, epochs * train.len());
    let history = training.apply(trainer).epochs(epochs).schedule(schedule).clip_norm(1.0).fit(&train)?;
    training.save_history(&history)?;
    if let Some(out) = &training.out {
        model.save(out.join("model.safetensors"))?;
        from.save(out.join("source-vocabulary.json"))?;
        to.save(out.join("target-vocabulary.json"))?;
    }

    let longest = (0..encoded_targets.len()).map(|row| encoded_targets.row(row).len()).max().unwrap_or(0);
    let [start, end] = [to.start(), to.end()].map(|token| token.expect("a vocabulary has special tokens"));
    let translate = |texts: &Vec<&str>| -> Result<Vec<Vec<u32>>> {
        let mut outputs = Vec::new();
        for source in &from.encode_all(texts)?.padded().batches(4 * BATCH).device(device) {
            outputs.extend(model.translate(source?, start, end, 2 * longest));
        }
        Ok(outputs)
    };
    let (outputs, mut right) = (translate(&test_sources)?, 0);
    for (output, target) in outputs.iter().zip(&test_targets) {
        right += u32::from(*output == to.encode(target)? && !output.iter().any(|&id| to.is_special(id)));
    }
    let shown = if args.text.is_empty() {
        test_sources.iter().take(3).copied().collect()
    } else {
        Vec::from_iter(args.text.iter().map(String::as_str))
    };
    let pair = |(source, output): (&&str, Vec<u32>)| Ok([source.to_string(), to.decode(&output)?]);
    Ok(json!({
        "test_accuracy": f64::from(right) / outputs.len() as f64,
        "train_pairs": sources.len(),
        "test_pairs": outputs.len(),
        "translations": shown.iter().zip(translate(&shown)?).map(pair).collect::<Result<Vec<_>>>()?,
    }))
}

fn check_lengths(pairs: &[Pair], from: &Tokenizer, to: &Tokenizer, args: &Args) -> Result<()> {
    for Pair { line, source, target } in pairs {
        let len = from.encode(source)?.len().max(to.encode(target)?.len());
        if len > MAX_LEN {
            let problem = format!("line {line} has a text of {len} tokens, but the limit is {MAX_LEN}");
            return Err(Error::Format { path: args.file.clone().unwrap_or_default(), problem });
        }
    }
    for text in &args.text {
        let len = from.encode(text)?.len();
        if len > MAX_LEN {
            return Err(Error::Invalid(format!("a --text has {len} tokens, but the limit is {MAX_LEN}")));
        }
    }
    Ok(())
}
