//! Trains a language model on the characters of a text file.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use omega::data::Loader;
use omega::data::text::{Ids, Stream, Tokenizer, Vocabulary};
use omega::io::read_text_as;
use omega::loss::{CrossEntropy, IGNORE};
use omega::models::sizes::{AnySizes, Depth, Heads, Hidden, KeyHeads, ModelWidth, SizesOf};
use omega::models::{Generation, Gpt2With, LanguageModel, LlamaWith, LstmLmOf, MoeGptWith};
use omega::nn::{Routing, load_balance};
use omega::optim::{CosineLr, Group, LinearLr};
use omega::prelude::*;
use omega::{Error, Result};
use omega_examples::{Common, Training};
use serde_json::{Value, json};

const CONTEXT: usize = 64;
const BATCH: usize = 12;

dims!(Characters);

type Gpt = Gpt2With<Characters, dim![CONTEXT], AnySizes>;
type Llama = LlamaWith<Characters, dim![CONTEXT], SizesOf<ModelWidth, Hidden, Heads, Depth, KeyHeads>>;
type Mixture = MoeGptWith<Characters, dim![CONTEXT], AnySizes, 4, 2>;
type Recurrent = LstmLmOf<Characters, 64, 256, 1>;

/// Trains a language model on the first 90% of a text's characters, reports its loss on the rest, and prints a sample.
#[derive(Parser)]
#[command(name = "char_gpt")]
struct Args {
    /// A text file
    file: PathBuf,
    /// The file's encoding, such as windows-1252 or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
    /// The model
    #[arg(long, value_enum, default_value_t = Arch::Gpt)]
    arch: Arch,
    /// A transformer's blocks [default: 4]
    #[arg(long, value_name = "N", value_parser = up_to(256))]
    depth: Option<usize>,
    /// Its attention heads, which must divide the width [default: 4]
    #[arg(long, value_name = "N", value_parser = up_to(256))]
    heads: Option<usize>,
    /// Its features for each character [default: 128]
    #[arg(long, value_name = "N", value_parser = up_to(8192))]
    width: Option<usize>,
    /// Steps of the optimizer
    #[arg(long, default_value_t = 2000)]
    steps: usize,
    /// How many characters to sample
    #[arg(long, value_name = "N", default_value_t = 500)]
    sample: usize,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Arch {
    Gpt,
    Llama,
    /// A GPT with a mixture of experts
    Moe,
    Lstm,
}

struct Text {
    tokenizer: Tokenizer,
    /// What a sample follows: a line break, or else the text's first character.
    opening: u32,
    train: Loader<(Ids, Ids)>,
    held_out: Loader<(Ids, Ids)>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let text = read(args).map_err(|error| match error {
        Error::Invalid(problem) => Error::Format { path: args.file.clone(), problem },
        other => other,
    })?;
    let (heads, width) = (args.heads.unwrap_or(4), args.width.unwrap_or(128));
    // The three transformers then do about the same work for each character.
    let hidden = match args.arch {
        Arch::Llama => width * 11 / 4,
        Arch::Moe => width * 11 / 8,
        _ => width * 4,
    };
    let mut init = Init::seed(args.common.seed)
        .device(args.common.device)
        .size(Characters, text.tokenizer.len())
        .size(Depth, args.depth.unwrap_or(4))
        .size(Heads, heads)
        .size(KeyHeads, if heads.is_multiple_of(2) { heads / 2 } else { heads })
        .size(ModelWidth, width)
        .size(Hidden, hidden);
    match args.arch {
        Arch::Gpt => train(init.build_with::<Gpt>(Gpt::options().tied(false))?, 1e-3, &text, args),
        Arch::Llama => train(init.build::<Llama>()?, 1e-3, &text, args),
        Arch::Moe => train(init.build::<Mixture>()?, 1e-3, &text, args),
        Arch::Lstm if args.depth.or(args.heads).or(args.width).is_some() => {
            Err(Error::Invalid("--depth, --heads and --width size a transformer, not --arch lstm".into()))
        }
        Arch::Lstm => train(init.build::<Recurrent>()?, 5e-3, &text, args),
    }
}

fn read(args: &Args) -> Result<Text> {
    let text = read_text_as(&args.file, &args.encoding)?;
    let tokenizer = Vocabulary::characters().without_special_tokens().fit(&text)?;
    let (train, held_out) = Stream::from(tokenizer.encode(&text)?).split(0.9);
    Ok(Text {
        train: train.random_windows(CONTEXT)?.batches(BATCH).shuffled(args.common.seed),
        held_out: held_out.windows(CONTEXT)?.batches(4 * BATCH),
        opening: tokenizer.id("\n").unwrap_or(train.ids()[0]),
        tokenizer,
    })
}

fn train<M>(mut model: M, peak_lr: f64, text: &Text, args: &Args) -> Result<Value>
where
    M: LanguageModel + Layer<Ids, Out = Tensor<shape![Batch, Seq, Characters]>>,
{
    let vectors = Group::of(|_, dims| dims.len() < 2).weight_decay(0.0);
    let optimizer = AdamW::new(peak_lr).betas(0.9, 0.99).weight_decay(0.1).group(vectors);
    let warm_up = (args.steps / 20).min(100);
    let decay = CosineLr::new(peak_lr, peak_lr / 10.0, args.steps - warm_up);
    let loss = |logits: &M::Out, next: &Ids| CrossEntropy::new().ignore(IGNORE).of(logits, next).mean();
    let mut trainer = args
        .training
        .apply(Trainer::new(&mut model, optimizer, loss))
        .steps(args.steps)
        .validate_every(250)
        .schedule(LinearLr::warmup(warm_up, decay))
        .clip_norm(1.0);
    if args.arch == Arch::Moe {
        trainer = trainer.extra_loss(|_, cx| 0.01 * load_balance(&cx.take_reports()));
    }

    let start = Instant::now();
    let history = trainer.fit(&text.train)?;
    let val_loss = trainer.evaluate(&text.held_out)?.loss();
    let seconds = start.elapsed().as_secs_f64();

    let model = trainer.model();
    args.training.save_history(&history)?;
    if let Some(out) = &args.training.out {
        model.save(out.join("model.safetensors"))?;
        text.tokenizer.save(out.join("vocabulary.json"))?;
    }
    let sampling = Generation::new(args.sample).temperature(0.8).seed(args.common.seed).sliding();
    let sample: Vec<u32> = model.generate(&[text.opening], &sampling)?.collect();
    let mut report = json!({
        "val_loss": val_loss,
        "train_seconds": (seconds * 100.0).round() / 100.0,
        "parameters": model.param_count(),
        "characters": text.tokenizer.len(),
        "sample": text.tokenizer.decode(&sample)?,
    });
    if args.arch == Arch::Moe {
        report["expert_shares"] = json!(expert_shares(model, &text.held_out, args.common.device)?);
    }
    Ok(report)
}

/// For each block, the share of the held-out characters' choices that went to each expert.
fn expert_shares(
    model: &impl LanguageModel,
    data: &Loader<(Ids, Ids)>,
    device: Device,
) -> Result<Vec<Vec<f64>>> {
    let mut totals: Vec<Vec<usize>> = Vec::new();
    for tokens in &data.inputs().device(device) {
        let cx = Ctx::eval().no_grad().collecting();
        model.features(tokens?, &cx);
        let routings = cx.take_reports::<Routing>();
        totals.resize(routings.len(), vec![0; routings[0].usage().len()]);
        for (total, routing) in totals.iter_mut().zip(&routings) {
            total.iter_mut().zip(routing.usage()).for_each(|(total, count)| *total += count);
        }
    }
    let shares = |counts: Vec<usize>| {
        let all = counts.iter().sum::<usize>() as f64;
        counts.iter().map(|&count| (1e3 * count as f64 / all).round() / 1e3).collect()
    };
    Ok(totals.into_iter().map(shares).collect())
}
