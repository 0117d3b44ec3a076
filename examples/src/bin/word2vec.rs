//! Learns word vectors from a text, and shows words' nearest neighbours.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::data::text::{Lines, Texts, Tokenizer, Vocabulary};
use omega::models::{Word2VecOf, WordContexts};
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::{Error, Random, Result};
use omega_examples::{Common, Training, count_in};
use serde_json::{Map, Value, json};

dims!(Vocab, Features);
type Model = Word2VecOf<Vocab, Features>;

const PEAK_LR: f64 = 2e-2;

/// Words that the default text uses alike, and the words that come before and after them there.
const PLANTED: [[&str; 3]; 6] = [
    ["cat dog horse goat", "furry wild hungry", "sleeps barks grazes"],
    ["bread rice soup cheese", "tasty salty warm", "nourishes cooks spoils"],
    ["paris cairo lima oslo", "distant crowded ancient", "sprawls thrives bustles"],
    ["violin flute drum piano", "loud tuned wooden", "sounds plays echoes"],
    ["train ship truck bus", "fast rusty loaded", "departs arrives stalls"],
    ["rain snow wind fog", "cold sudden thick", "falls clears lingers"],
];

/// Learns word vectors from a text, and shows words' nearest neighbours.
#[derive(Parser)]
#[command(name = "word2vec")]
struct Args {
    /// Text; a context never crosses the end of a line [default: sentences with planted neighbours]
    file: Option<PathBuf>,
    /// The file's encoding, such as windows-1252 or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
    /// Words whose neighbours to show [default: a few from the text]
    #[arg(long, value_name = "WORD", num_args = 1..)]
    nearest: Vec<String>,
    /// Guess a word from the average of its context, not from each word of it
    #[arg(long)]
    cbow: bool,
    /// Split at white space only, for text that is tokenised already
    #[arg(long)]
    spaced: bool,
    /// Numbers in each vector
    #[arg(long, default_value_t = 100, value_parser = count_in(1..=4096))]
    width: usize,
    /// The most words of context on each side
    #[arg(long, default_value_t = 5, value_parser = count_in(1..=100))]
    window: usize,
    /// Leave out words that occur fewer times
    #[arg(long, default_value_t = 5)]
    min_count: u64,
    /// Passes over the text
    #[arg(long, default_value_t = 5, value_parser = count_in(1..=1_000_000))]
    epochs: usize,
    /// Keep the encoded text in this folder, instead of in memory
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let Common { seed, device, .. } = args.common;
    let texts: &dyn Texts = match &args.file {
        Some(file) => &Lines::of(file).encoding(&args.encoding),
        None => &planted_text(seed),
    };
    let vocabulary = if args.spaced { Vocabulary::spaced() } else { Vocabulary::words() };
    let tokenizer = vocabulary.lowercase().min_count(args.min_count).fit(texts)?;
    let corpus = match &args.cache {
        Some(folder) => tokenizer.encode_cached(texts, folder)?,
        None => tokenizer.encode_all(texts)?,
    };
    let too_little = |error| Error::Invalid(format!("{error}; give more text, or a lower --min-count"));
    let contexts = WordContexts::new(&corpus, &tokenizer).map_err(too_little)?.window(args.window);
    // A short text has no words to spare, so only those that occur thousands of times are thinned out.
    let contexts = contexts.subsample((1000.0 / corpus.ids().len() as f64).max(1e-3));
    let words: Vec<u32> = (0..tokenizer.len() as u32).filter(|&id| !tokenizer.is_special(id)).collect();
    let mut queries = args.nearest.iter().map(|word| id_of(word, &tokenizer)).collect::<Result<Vec<_>>>()?;
    if queries.is_empty() {
        // The most frequent words are seldom the interesting ones.
        queries.extend(words[(words.len() / 4).min(100)..].iter().take(5));
    }

    let train = contexts.batches((words.len() / 10).clamp(64, 16_384)).shuffled(seed);
    let mut model: Model =
        Init::seed(seed).device(device).size(Vocab, tokenizer.len()).size(Features, args.width).build()?;
    let loss = if args.cbow { Model::cbow_loss } else { Model::skip_gram_loss };
    let start = Instant::now();
    let trainer = args.training.apply(Trainer::custom(&mut model, Adam::new(PEAK_LR), loss));
    let history = trainer
        .epochs(args.epochs)
        .schedule(OneCycle::new(PEAK_LR, args.epochs * train.len()))
        .fit(&train)?;
    let seconds = start.elapsed().as_secs_f64();

    if let Some(out) = &args.training.out {
        model.save(out.join("model.safetensors"))?;
        tokenizer.save(out.join("vocabulary.json"))?;
        save_vectors(&model, &tokenizer, &words, &out.join("vectors.txt"))?;
        args.training.save_history(&history)?;
    }
    let neighbours = |word| -> Vec<String> {
        let found =
            model.nearest(word, 5 + tokenizer.len() - words.len()).into_iter().map(|(other, _)| other);
        found
            .filter(|&other| !tokenizer.is_special(other))
            .take(5)
            .flat_map(|other| tokenizer.token(other))
            .collect()
    };
    let nearest: Map<_, _> =
        queries.iter().flat_map(|&word| Some((tokenizer.token(word)?, neighbours(word).into()))).collect();
    let mut report = json!({
        "words": corpus.ids().len(),
        "vocabulary": words.len(),
        "loss": history.last("train_loss"),
        "train_seconds": (seconds * 100.0).round() / 100.0,
        "nearest": nearest,
    });
    if args.file.is_none() {
        report["planted_found"] =
            planted_found(|word| tokenizer.id(word).map(neighbours).unwrap_or_default()).into();
    }
    Ok(report)
}

fn id_of(word: &str, tokenizer: &Tokenizer) -> Result<u32> {
    match tokenizer.encode(word)?[..] {
        [id] if !tokenizer.is_special(id) => Ok(id),
        _ => {
            Err(Error::Invalid(format!("`{word}` is not one word that occurs --min-count times in the text")))
        }
    }
}

/// In the text format of the original program, which gensim and others read.
fn save_vectors(model: &Model, tokenizer: &Tokenizer, words: &[u32], path: &Path) -> Result<()> {
    let table = model.input.weight.value();
    let (width, values) = (table.size(Features), table.to_vec());
    let mut text = format!("{} {width}\n", words.len());
    for &word in words {
        text.extend(tokenizer.token(word));
        values[word as usize * width..][..width].iter().for_each(|value| _ = write!(text, " {value:.6}"));
        text.push('\n');
    }
    omega::io::write_file(path, text)
}

/// Sentences such as "the furry cat sleeps". No two words of one group ever meet in a sentence.
fn planted_text(seed: u64) -> Vec<String> {
    let mut random = Random::new(seed);
    let sentence = |i: usize| {
        let [noun, before, after] = PLANTED[i % PLANTED.len()].map(|choices| {
            let choices: Vec<_> = choices.split(' ').collect();
            choices[random.below(choices.len())]
        });
        format!("the {before} {noun} {after}")
    };
    (0..1500).map(sentence).collect()
}

/// The share of the planted pairs in which one word is among the other's three nearest.
fn planted_found(neighbours: impl Fn(&str) -> Vec<String>) -> f64 {
    let (mut found, mut planted) = (0, 0);
    for [group, ..] in PLANTED {
        for word in group.split(' ') {
            found += neighbours(word)
                .iter()
                .take(3)
                .filter(|near| group.split(' ').any(|kin| kin == *near))
                .count();
            planted += 3;
        }
    }
    found as f64 / f64::from(planted)
}
