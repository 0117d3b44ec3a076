//! Continues a prompt with a pretrained language model.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use omega::models::{
    AutoLanguageModel, ChatTemplate, Finish, Generation, LanguageModel, Lora, Message, Pretrained, Role,
};
use omega::{DType, Error, Result};
use omega_examples::Common;
use omega_examples::language_models::{DEFAULT_MODEL, WeightBits};
use serde_json::{Value, json};

/// Continues a prompt with a pretrained language model.
#[derive(Parser)]
#[command(name = "generate")]
struct Args {
    /// A name on the Hugging Face hub, perhaps with @REVISION, a folder or a GGUF file
    #[arg(long, value_name = "NAME", default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// The text to continue, or with --chat to reply to
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to add
    #[arg(long, value_name = "N", default_value_t = 128)]
    tokens: usize,
    /// Always take the most probable token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p", "min_p"])]
    greedy: bool,
    /// Make the prompt a user's message, in the model's chat template
    #[arg(long)]
    chat: bool,
    /// The system message of the chat
    #[arg(long, value_name = "TEXT", requires = "chat")]
    system: Option<String>,
    /// Below 1 favours likely tokens [default: the model's, or 0.8]
    #[arg(long)]
    temperature: Option<f64>,
    /// Sample only from this many of the most probable tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample only from the top tokens that have this probability together [default: the model's, or 0.95]
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// Sample only from tokens with this share of the top token's probability
    #[arg(long, value_name = "P")]
    min_p: Option<f64>,
    /// End before this text; may be given several times
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// What the cached keys and values are stored as
    #[arg(long, value_enum, default_value_t = Cache::F32)]
    cache: Cache,
    /// Above 1 discourages tokens that have occurred [default: the model's, or 1]
    #[arg(long, value_name = "FACTOR")]
    repetition_penalty: Option<f64>,
    /// LoRA adapters for the model, as `finetune` saves them, or a folder in PEFT's format
    #[arg(long, value_name = "PATH")]
    adapters: Option<PathBuf>,
    /// Quantise the weights
    #[arg(long)]
    weights: Option<WeightBits>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cache {
    F32,
    F16,
    Bf16,
}

/// `null` if there were no such tokens.
fn rate(tokens: usize, time: Duration) -> Value {
    json!((tokens as f64 / time.as_secs_f64() * 100.0).round() / 100.0)
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(Pretrained::open(&args.model).and_then(|files| args.run(&files)))
}

impl Args {
    fn run(&self, files: &Pretrained) -> Result<Value> {
        files.check::<AutoLanguageModel>()?;
        let tokenizer = files.tokenizer()?;
        let prompt = match self.chat {
            true => tokenizer.encode(&self.chat_prompt(files)?)?,
            false => tokenizer.with_special_tokens().encode(&self.prompt)?,
        };
        let settings = self.settings(files)?.stop_strings(&tokenizer, &self.stop);
        let mut model: AutoLanguageModel = files.load(self.common.device)?;
        if let Some(adapters) = &self.adapters {
            match adapters.is_dir() {
                true => Lora::load_peft(&mut model, adapters)?,
                false => Lora::load(&mut model, adapters)?,
            }
            Lora::merge(&mut model)?;
        }
        if let Some(bits) = self.weights {
            bits.apply(&mut model)?;
        }

        let mut text = String::new();
        let mut generated = model.generate(&prompt, &settings)?;
        for piece in generated.text(&tokenizer) {
            let piece = piece?;
            if self.common.json {
                text += &piece;
            } else if write!(io::stdout(), "{piece}").and_then(|()| io::stdout().flush()).is_err() {
                // Whoever was reading has gone.
                std::process::exit(0);
            }
        }
        let (count, first, others) =
            (generated.tokens().len(), generated.time_to_first_token(), generated.decode_time());

        let mut report = json!({
            "token_ids": generated.tokens(),
            "tokens_per_s": rate(count, first + others),
            "prompt_tokens_per_s": rate(prompt.len(), first),
            "decode_tokens_per_s": rate(count.saturating_sub(1), others),
            "prompt_tokens": prompt.len(),
            "finish": match generated.finish() {
                Some(Finish::Stop) => "stop token",
                Some(Finish::StopString) => "stop string",
                Some(Finish::ContextFull) => "context full",
                _ => "length",
            },
        });
        match self.common.json {
            true => report["text"] = text.into(),
            false => println!("\n"),
        }
        Ok(report)
    }

    /// The checkpoint's settings, under those of the flags.
    fn settings(&self, files: &Pretrained) -> Result<Generation> {
        let mut settings = files.generation(self.tokens)?.seed(self.common.seed);
        let samples = files.generation_config()?.get::<bool>("do_sample")?;
        let is_asked =
            self.temperature.is_some() || self.top_k.is_some() || self.top_p.or(self.min_p).is_some();
        if samples.is_none() || (samples == Some(false) && is_asked) {
            settings = settings.temperature(0.8).top_p(0.95);
        }
        settings = self.temperature.into_iter().fold(settings, Generation::temperature);
        settings = self.top_k.into_iter().fold(settings, Generation::top_k);
        settings = self.top_p.into_iter().fold(settings, Generation::top_p);
        settings = self.min_p.into_iter().fold(settings, Generation::min_p);
        settings = settings.cache_dtype(match self.cache {
            Cache::F32 => DType::F32,
            Cache::F16 => DType::F16,
            Cache::Bf16 => DType::Bf16,
        });
        settings = self.repetition_penalty.into_iter().fold(settings, Generation::repetition_penalty);
        if self.greedy || is_asked {
            settings = settings.beams(1);
        }
        Ok(if self.greedy { settings.greedy() } else { settings })
    }

    fn chat_prompt(&self, files: &Pretrained) -> Result<String> {
        let Some(template) = ChatTemplate::of(files)? else {
            return Err(Error::Invalid(format!(
                "{} has no chat template; leave out --chat",
                self.model.display()
            )));
        };
        let system = self.system.iter().map(|content| Message::new(Role::System, content));
        template.render(&system.chain([Message::new(Role::User, &self.prompt)]).collect::<Vec<_>>())
    }
}
