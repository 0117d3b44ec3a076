//! Teaches a pretrained language model the replies in a file, with LoRA adapters or in full.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use omega::data::text::{Ids, Tokenizer};
use omega::models::{
    AutoLanguageModel, ChatTemplate, Instructions, LanguageModel, Lora, Message, Pretrained, Role,
};
use omega::optim::LinearLr;
use omega::prelude::*;
use omega::{Random, Result};
use omega_examples::language_models::DEFAULT_MODEL;
use omega_examples::{Common, Training};
use serde_json::{Value, json};

/// Teaches a pretrained language model the replies in a file. --out gets a folder that `generate --chat` and
/// transformers load, and the adapters alone as lora.safetensors.
#[derive(Parser)]
#[command(name = "finetune")]
struct Args {
    /// JSON or JSON Lines with `prompt` and `completion`, `instruction` and `output`, `messages` or `conversations`
    /// [default: made-up orders, to be written as JSON]
    file: Option<PathBuf>,
    /// More such records, on which the loss is only measured
    #[arg(long, value_name = "FILE", requires = "file")]
    validation: Option<PathBuf>,
    /// The files' encoding, such as windows-1252 or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
    /// A name on the Hugging Face hub, perhaps with @REVISION, or a folder
    #[arg(long, value_name = "NAME", default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// The rank of the adapters
    #[arg(long, default_value_t = 8)]
    rank: usize,
    /// The layers that get adapters [default: attention and feed-forward]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    targets: Option<Vec<String>>,
    /// Adapt as PEFT does: targets such as q_proj, with an adapter each, saved in its format in the folder `peft` too
    #[arg(long)]
    peft: bool,
    /// Train every weight, with no adapters
    #[arg(long, conflicts_with_all = ["rank", "targets", "peft"])]
    full: bool,
    /// Passes over the file
    #[arg(long, default_value_t = 1, value_parser = count())]
    epochs: usize,
    /// Steps to take, in place of whole passes
    #[arg(long, conflicts_with = "epochs", value_parser = count())]
    steps: Option<usize>,
    /// Conversations in a step
    #[arg(long, default_value_t = 4, value_parser = count())]
    batch: usize,
    /// The first learning rate, which falls to 0 [default: 5e-4, or 5e-5 with --full]
    #[arg(long, value_parser = rate)]
    lr: Option<f64>,
    /// Cut each conversation to this many tokens
    #[arg(long, value_name = "TOKENS", default_value_t = 1024, value_parser = count())]
    max_len: usize,
    /// Keep the file's order and use no dropout, so that another program can follow each step
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    common: Common,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&rate| rate > 0.0 && rate <= 1.0).ok_or("it must be above 0 and at most 1")
}

struct Job<'a> {
    args: &'a Args,
    train: Instructions,
    validation: Option<Instructions>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args))
}

fn run(args: &Args) -> Result<Value> {
    let (train, validation) = match &args.file {
        Some(file) => {
            let read = |file| Instructions::read_as(file, &args.encoding);
            (read(file)?, args.validation.as_ref().map(read).transpose()?)
        }
        None => {
            let mut orders = made_up_orders(args.common.seed);
            (Instructions::new(orders.by_ref().take(64))?, Some(Instructions::new(orders.take(8))?))
        }
    };
    Job { args, train, validation }.run(&Pretrained::open(&args.model)?)
}

/// Orders in words, each answered in JSON. No two are alike.
fn made_up_orders(seed: u64) -> impl Iterator<Item = Vec<Message>> {
    let mut orders = Vec::new();
    for item in ["pears", "lamps", "chairs", "ropes", "kettles", "maps", "boots", "candles"] {
        for city in ["Oslo", "Lima", "Cairo", "Perth", "Osaka", "Dublin", "Quito", "Accra"] {
            orders.extend((2..10).map(|count| (count, item, city)));
        }
    }
    Random::new(seed).shuffle(&mut orders);
    orders.into_iter().map(|(count, item, city)| {
        let reply = format!(r#"{{"to": "{city}", "{item}": {count}}}"#);
        vec![
            Message::new(Role::User, format!("Send {count} {item} to {city}.")),
            Message::new(Role::Assistant, reply),
        ]
    })
}

impl Job<'_> {
    fn run(&self, files: &Pretrained) -> Result<Value> {
        files.check::<AutoLanguageModel>()?;
        let (args, Common { seed, device, .. }) = (self.args, &self.args.common);
        let tokenizer = files.tokenizer()?;
        let template = template(files, &tokenizer)?;
        let mut model: AutoLanguageModel = files.load(*device)?;
        if !args.full {
            let attention = if matches!(model, AutoLanguageModel::Gpt2(_)) { "attn" } else { "self_attn" };
            let targets = args.targets.clone().unwrap_or(vec![attention.into(), "mlp".into()]);
            let lora = Lora::new(args.rank).alpha(2.0 * args.rank as f32).seed(*seed);
            match args.peft {
                true => lora.attach_peft(&mut model, &targets)?,
                false => lora.attach(&mut model, &targets)?,
            }
        }

        let max_len = args.max_len.min(model.context());
        let batches = |instructions: &Instructions| {
            instructions.encode(&tokenizer, &template, max_len).map(|replies| replies.batches(args.batch))
        };
        let (train, validation) = (batches(&self.train)?, self.validation.as_ref().map(batches).transpose()?);
        let train = if args.plain { train } else { train.shuffled(*seed) };
        let steps = args.steps.unwrap_or(args.epochs * train.len());
        let lr = args.lr.unwrap_or(if args.full { 5e-5 } else { 5e-4 });

        let objective = |model: &AutoLanguageModel, (tokens, targets): &(Ids, Ids), cx: &Ctx| {
            model.next_token_loss(tokens, targets, &if args.plain { cx.in_eval() } else { cx.clone() })
        };
        let mut trainer = args
            .training
            .apply(Trainer::custom(&mut model, AdamW::new(lr).weight_decay(0.0), objective))
            .steps(steps)
            .schedule(LinearLr::new(lr, 0.0, steps))
            .clip_norm(1.0)
            .log_every(1);
        let mut report = json!({});
        if let Some(validation) = &validation {
            report["val_loss_before"] = trainer.evaluate(validation)?.loss().into();
            trainer = trainer.validate(validation);
        }
        let start = Instant::now();
        let history = trainer.fit(&train)?;
        report["train_seconds"] = ((start.elapsed().as_secs_f64() * 100.0).round() / 100.0).into();
        drop(trainer);

        if let Some(out) = &args.training.out {
            template.save(out)?;
            if !args.full {
                Lora::save(&model, out.join("lora.safetensors"))?;
            }
            if args.peft {
                Lora::save_peft(&model, out.join("peft"))?;
            }
            args.training.save_history(&history)?;
            // Last, since it may have to download the tokenizer's other files.
            files.save(&model, out)?;
        }
        let trained = model.named_params().into_iter().filter(|(_, param)| !param.is_frozen());
        report["trained_params"] =
            trained.map(|(_, param)| param.dims().iter().product::<usize>()).sum::<usize>().into();
        report["losses"] = history.series("loss").iter().map(|&(_, loss)| loss).collect();
        report["val_loss"] = history.last("val_loss").into();

        let shown =
            self.validation.as_ref().unwrap_or(&self.train).conversations().next().unwrap_or_default();
        let question = shown.split(|message| message.role == Role::Assistant).next().unwrap_or_default();
        let prompt = tokenizer.encode(&template.prompt(question))?;
        let reply = files.generation(48).and_then(|settings| {
            model.generate(&prompt, &settings.greedy())?.text(&tokenizer).collect::<Result<String>>()
        });
        report["sample_prompt"] = question.last().map(|message| message.content.as_str()).into();
        // The training has succeeded, whatever becomes of the sample.
        match reply {
            Ok(reply) => report["sample_reply"] = reply.into(),
            Err(error) => report["sample_error"] = error.to_string().into(),
        }
        Ok(report)
    }
}

/// The model's own template. A model that has none gets headings, and its stop token after each turn.
fn template(files: &Pretrained, tokenizer: &Tokenizer) -> Result<ChatTemplate> {
    if let Some(own) = ChatTemplate::of(files)? {
        return Ok(own);
    }
    let end = files.end_tokens()?.first().and_then(|&id| tokenizer.token(id));
    let end = end.ok_or_else(|| files.config().refuse("eos_token_id", "one of the tokenizer's ids"))?;
    Ok(ChatTemplate::new("### ", &end).for_tokenizer(tokenizer))
}
