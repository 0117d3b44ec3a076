//! Trains a classifier on labelled texts, saves it, and labels new texts with it.

mod labelled;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use omega::data::split_rows;
use omega::data::text::{Ids, Mask, Texts, Tokenizer, Vocabulary};
use omega::metrics::Accuracy;
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::tables::Reading;
use omega_examples::{Common, Training, classes, count_in};
use serde_json::{Value, json};

dims!(Vocab, Classes);

const PEAK_LR: f64 = 5e-3;
const MAX_TOKENS: usize = 512;

/// Looks for telling runs of three words, wherever they stand.
#[model]
struct Classifier {
    #[init(init = Initializer::Normal(0.1))]
    embed: EmbeddingOf<Vocab, dim![64]>,
    conv: Conv1d<64, 128, 3, 1, 1>,
    #[init(p = 0.3)]
    dropout: Dropout,
    head: LinearOf<dim![128], Classes>,
}

#[model]
impl Classifier {
    fn forward(&self, (ids, mask): (Ids, Mask), cx: &Ctx) -> Tensor<shape![Batch, Classes]> {
        // Padding is zero before and after the convolution, so a text's class does not depend on its batch.
        let present = mask.cast::<f32>().unsqueeze(At::<1>);
        let words = self.embed.forward(ids, cx).transpose() * &present;
        let strongest = (self.conv.forward(words, cx).relu() * present).max(Last);
        self.head.forward(self.dropout.forward(strongest, cx), cx)
    }
}

/// Trains a classifier on labelled texts, and reports its accuracy on a fifth of them that it has not seen.
#[derive(Parser)]
#[command(name = "text_classify")]
struct Args {
    /// CSV, TSV or JSON Lines, with a text and a label in each row [default: made-up reviews]
    file: Option<PathBuf>,
    /// The column or key of the texts
    #[arg(long, value_name = "COLUMN", default_value = "text")]
    text: String,
    /// The column or key of the labels
    #[arg(long, value_name = "COLUMN", default_value = "label")]
    label: String,
    /// Whether labels that differ only by case, width or a final period are one
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    merge_spellings: Option<bool>,
    /// Use the classifier that --out saved here, instead of training one
    #[arg(long, value_name = "DIR", conflicts_with_all = ["file", "out"], requires = "predict")]
    model: Option<PathBuf>,
    /// Texts to label
    #[arg(long, value_name = "TEXT", num_args = 1..)]
    predict: Vec<String>,
    /// Passes over the training texts
    #[arg(long, default_value_t = 5, value_parser = count_in(1..=1_000_000))]
    epochs: usize,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    reading: Reading,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

/// A saved tokenizer has these settings, unless it is of the first version.
fn framed(tokenizer: Tokenizer) -> Tokenizer {
    tokenizer.with_special_tokens().with_max_len(MAX_TOKENS)
}

fn note_cut(tokenizer: &Tokenizer, texts: &dyn Texts) -> Result<()> {
    let longer = tokenizer.with_max_len(MAX_TOKENS + 1).encode_all(texts)?;
    let cut = (0..longer.len()).filter(|&row| longer.row(row).len() > MAX_TOKENS).count();
    if cut > 0 {
        eprintln!("note: {cut} of {} texts are read only up to {MAX_TOKENS} tokens", longer.len());
    }
    Ok(())
}

fn build(common: &Common, tokenizer: &Tokenizer, classes: &[String]) -> Result<Classifier> {
    Init::seed(common.seed)
        .device(common.device)
        .size(Vocab, tokenizer.len())
        .size(Classes, classes.len())
        .build()
}

fn run(args: &Args) -> Result<Value> {
    let (model, tokenizer, names, mut report) = match &args.model {
        Some(folder) => {
            let (tokenizer, names) =
                (framed(Tokenizer::load(folder.join("vocabulary.json"))?), classes::load(folder)?);
            let mut model = build(&args.common, &tokenizer, &names)?;
            model.load(folder.join("model.safetensors"))?;
            (model, tokenizer, names, json!({}))
        }
        None => train(args)?,
    };
    if !args.predict.is_empty() {
        note_cut(&tokenizer, &args.predict)?;
        let batches = tokenizer.encode_all(&args.predict)?.padded().batches(1).device(args.common.device);
        let predict = |(batch, text): (Result<_>, &String)| {
            Ok(classes::top_class(&model.predict(batch?), &names, text))
        };
        report["predictions"] = batches.iter().zip(&args.predict).map(predict).collect::<Result<_>>()?;
    }
    Ok(report)
}

fn train(args: &Args) -> Result<(Classifier, Tokenizer, Vec<String>, Value)> {
    let seed = args.common.seed;
    let rows = match &args.file {
        Some(file) => labelled::read(file, &args.text, &args.label, args.merge_spellings, &args.reading)?,
        None => labelled::reviews(seed),
    };
    let mut names: Vec<String> = rows.iter().map(|row| row.label.clone()).collect();
    names.sort_unstable();
    names.dedup();
    if names.len() < 2 || rows.len() < 2 * names.len() {
        let (rows, classes) = (rows.len(), names.len());
        return Err(Error::Invalid(format!(
            "it takes two classes and a few texts of each, but `{}` has {classes} different values in {rows} rows",
            args.label
        )));
    }

    let [train, test] = split_rows(rows.len(), [0.8, 0.2], seed);
    let texts = |part: &[usize]| part.iter().map(|&row| &rows[row].text).collect::<Vec<_>>();
    let trained: HashSet<_> = texts(&train).into_iter().collect();
    let repeated = texts(&test).into_iter().filter(|text| trained.contains(text)).count();
    if repeated > 0 {
        eprintln!("note: {repeated} of the {} test texts are among the training texts too", test.len());
    }
    // Words that occur once become the unknown token, which is how that is learned.
    let tokenizer =
        framed(Vocabulary::words().lowercase().min_count(2).max_size(30_000).fit(&texts(&train))?);
    note_cut(&tokenizer, &rows.iter().map(|row| &row.text).collect::<Vec<_>>())?;
    let size = (train.len() / 32).clamp(4, 64);
    let loader = |part: &[usize]| -> Result<_> {
        let labels = part.iter().map(|&row| names.partition_point(|name| *name < rows[row].label) as u32);
        Ok(tokenizer.encode_all(&texts(part))?.padded().labelled(labels.collect())?.batches(size))
    };
    let (train, test) = (loader(&train)?.shuffled(seed), loader(&test)?);

    let mut model = build(&args.common, &tokenizer, &names)?;
    let history = args
        .training
        .apply(Trainer::new(&mut model, AdamW::new(PEAK_LR), cross_entropy))
        .epochs(args.epochs)
        .schedule(OneCycle::new(PEAK_LR, args.epochs * train.len()))
        .metric(Accuracy::new())
        // Only for the curves: nothing is chosen by the test texts.
        .validate(&test)
        .fit(&train)?;
    if let Some(out) = &args.training.out {
        model.save(out.join("model.safetensors"))?;
        tokenizer.save(out.join("vocabulary.json"))?;
        classes::save(out, &names)?;
        args.training.save_history(&history)?;
    }
    let report = json!({
        "rows": rows.len(),
        "classes": names,
        "vocabulary": tokenizer.len(),
        "loss": history.last("train_loss"),
        "test_accuracy": history.last("val_accuracy"),
    });
    Ok((model, tokenizer, names, report))
}
