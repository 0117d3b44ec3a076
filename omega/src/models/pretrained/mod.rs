//! Published models: finding their files, loading them and saving them in the same form.

#[cfg(feature = "hub")]
mod client;
mod config;
#[cfg(feature = "hub")]
mod download;
mod generation;
#[cfg(feature = "gguf")]
mod gguf;
mod hub;
mod tensors;
mod unused;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub use config::Config;
pub use hub::Hub;
pub use unused::Unused;

use self::hub::Repository;
use crate::data::text::Tokenizer;
pub use crate::io::Names;
use crate::io::Transfer;
use crate::io::source::Source;
use crate::io::weights::Walk;
use crate::notes::note;
use crate::{Device, Error, Init, Module, Result, io, module};

const CONFIG: &str = "config.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
/// Where tokenizers that were saved before `added_tokens_decoder` have their special tokens.
const OLDER_TOKENIZER_CONFIGS: [&str; 2] = ["special_tokens_map.json", "added_tokens.json"];
const MODULES: &str = "modules.json";

/// What goes with a model, and stays the same when it is fine-tuned.
const COMPANIONS: [&str; 14] = [
    GENERATION_CONFIG,
    "tokenizer.json",
    TOKENIZER_CONFIG,
    OLDER_TOKENIZER_CONFIGS[0],
    OLDER_TOKENIZER_CONFIGS[1],
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "chat_template.jinja",
    "preprocessor_config.json",
    MODULES,
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
];

/// A model whose weights are published with a `config.json`.
pub trait Architecture: Module {
    /// The settings that the type decides, such as its sizes. A file that says otherwise is an error.
    /// Those added with [`Config::size`] also give the type's named axes their sizes.
    fn fixed() -> Config;

    /// [`fixed`](Self::fixed), for a type that holds whichever family `config` names.
    fn fixed_for(_config: &Config) -> Result<Config> {
        Ok(Self::fixed())
    }

    /// The options that follow the rest of the settings in `files`.
    fn options_from(_files: &Pretrained) -> Result<Self::Options> {
        Ok(Self::options())
    }

    /// The settings that give this model's sizes and options, for saving.
    fn settings(&self) -> Config {
        Config::new()
    }

    /// How the files' tensors differ from the model's.
    fn names() -> Names {
        Names::new()
    }

    /// [`names`](Self::names), for a model whose run-time sizes decide how a tensor is split.
    fn own_names(&self) -> Names {
        Self::names()
    }

    /// What [`keep_unused`](Self::keep_unused) was given.
    fn unused(&self) -> Option<&Unused> {
        None
    }

    /// Takes what [`Names::ignore`] left of a checkpoint, for [`save_pretrained`](Self::save_pretrained) to write again.
    fn keep_unused(&mut self, _unused: Unused) {}

    /// Writes `config.json` and `model.safetensors`, as transformers reads them. Adapters are merged in the file.
    ///
    /// [`Pretrained::save`] also keeps the tokenizer and the other settings of the model that this one came from.
    fn save_pretrained(&self, folder: impl AsRef<Path>) -> Result<()> {
        let unused = self.unused().cloned().unwrap_or_default();
        save(self, unused.config.clone(), &unused, folder.as_ref())
    }
}

/// The files of a pretrained model, in a folder or on the Hugging Face hub. Each is fetched when it is first needed.
#[derive(Clone, Debug)]
pub struct Pretrained {
    folder: PathBuf,
    /// Where the files that the folder lacks come from.
    repository: Option<Repository>,
    config: Config,
    notes: Arc<Mutex<Vec<String>>>,
    /// The one file that stands for all, if `folder` is that.
    #[cfg(feature = "gguf")]
    gguf: Option<Arc<gguf::Gguf>>,
}

impl Pretrained {
    /// Opens a folder or a GGUF file, or else the hub's model `owner/name` or `owner/name@revision`. [`Hub`] has the settings.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        Hub::new().open(name)
    }

    fn at(folder: PathBuf, repository: Option<Repository>) -> Result<Self> {
        Ok(Self {
            config: Config::read(&folder.join(CONFIG))?,
            folder,
            repository,
            notes: Arc::default(),
            #[cfg(feature = "gguf")]
            gguf: None,
        })
    }

    /// What `config.json` says.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What has been left out or taken to be absent so far, one sentence each.
    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn note(&self, text: String) {
        note(&text);
        let mut notes = self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        if !notes.contains(&text) {
            notes.push(text);
        }
    }

    /// The path of one of the model's files, if it has that file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        self.look_up(name).unwrap_or_else(|| {
            self.note(format!("{}; the model is taken to have none", self.lacks(name)));
            Ok(None)
        })
    }

    /// `None` if it takes a download to know, and downloads are off.
    fn look_up(&self, name: &str) -> Option<Result<Option<PathBuf>>> {
        if !is_inside(name) {
            return Some(Err(Error::format(
                &self.folder,
                format!("`{name}` is not the name of a file in here"),
            )));
        }
        let path = self.folder.join(name);
        match &self.repository {
            _ if path.exists() => Some(Ok(Some(path))),
            Some(repository) => repository.fetch(name),
            None => Some(Ok(None)),
        }
    }

    /// What another JSON file says, such as `generation_config.json`. It has no settings if there is no such file.
    pub fn other_config(&self, name: &str) -> Result<Config> {
        self.file(name)?.map_or_else(|| Ok(Config::new()), |path| Config::read(&path))
    }

    /// The model's `tokenizer.json`, with its `tokenizer_config.json` and [for its context](Tokenizer::for_context).
    /// An older BERT has a `vocab.txt` in its place.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        #[cfg(feature = "gguf")]
        if let Some(gguf) = &self.gguf {
            let context = self.config.get("max_position_embeddings")?;
            return Ok(gguf.tokenizer()?.for_context(context.unwrap_or(usize::MAX)));
        }
        let path = match self.look_up("tokenizer.json").transpose()?.flatten() {
            Some(path) => path,
            None => self.berts_vocabulary()?.ok_or_else(|| self.lacks("tokenizer.json"))?,
        };
        // They must lie beside it before it is read.
        if self.tokenizer_config()?.get::<serde_json::Value>("added_tokens_decoder")?.is_none() {
            OLDER_TOKENIZER_CONFIGS.iter().try_for_each(|name| self.file(name).map(drop))?;
        }
        let context = self.config.get("max_position_embeddings")?.or(self.config.get("n_positions")?);
        #[cfg(feature = "encoders")]
        let context = match super::EncoderFamily::of(&self.config) {
            Ok(family) => family
                .padding_index(&self.config)?
                .map_or(context, |index| context.map(|rows: usize| rows.saturating_sub(index as usize + 1))),
            Err(_) => context,
        };
        Ok(Tokenizer::load(path)?.for_context(context.unwrap_or(usize::MAX)))
    }

    /// `vocab.txt`, if BERT's own tokenizer reads it. Others split their texts by other rules.
    fn berts_vocabulary(&self) -> Result<Option<PathBuf>> {
        if !matches!(self.config.get::<String>("model_type")?.as_deref(), Some("bert" | "distilbert")) {
            return Ok(None);
        }
        let class = self
            .tokenizer_config()?
            .get::<String>("tokenizer_class")?
            .or(self.config.get("tokenizer_class")?);
        match class.as_deref().map(|class| class.trim_end_matches("Fast")) {
            None | Some("BertTokenizer" | "DistilBertTokenizer") => {
                self.look_up("vocab.txt").unwrap_or(Ok(None))
            }
            Some(_) => Ok(None),
        }
    }

    /// Nearly every model has one, so it is never taken to be absent because the cache lacks it.
    pub(super) fn tokenizer_config(&self) -> Result<Config> {
        #[cfg(feature = "gguf")]
        if let Some(gguf) = &self.gguf {
            return gguf.tokenizer_config();
        }
        let path = self.look_up(TOKENIZER_CONFIG).ok_or_else(|| self.lacks(TOKENIZER_CONFIG))??;
        path.map_or_else(|| Ok(Config::new()), |path| Config::read(&path))
    }

    /// The names of the tensors in the weights' files.
    pub fn weight_names(&self) -> Result<Vec<String>> {
        Ok(self.weights()?.entries.into_iter().flat_map(|entry| entry.names).collect())
    }

    /// Whether the settings fit the type `M`. It reads no weights.
    pub fn check<M: Architecture>(&self) -> Result<()> {
        self.config.fit(M::fixed_for(&self.config)?, Init::default()).map(drop)
    }

    /// The model, on `device`. It is an error if the settings or the weights do not fit its type.
    #[track_caller]
    pub fn load<M: Architecture>(&self, device: Device) -> Result<M> {
        self.load_with(Init::default().device(device), |options| options)
    }

    /// [`load`](Self::load) with the device and the named sizes of `init`, and with changes to the options that
    /// the settings give, such as `|options| options.dropout(0.0)`.
    #[track_caller]
    pub fn load_with<M: Architecture>(
        &self,
        init: Init,
        change: impl FnOnce(M::Options) -> M::Options,
    ) -> Result<M> {
        const { M::PROBLEM.report() };
        let init = self.config.fit(M::fixed_for(&self.config)?, init)?;
        let mut model: M = match init.blank().build_with(change(M::options_from(self)?)) {
            Err(Error::Invalid(problem)) => return Err(self.config.error(problem)),
            built => built?,
        };
        let unused = self.fill(&model.own_names(), &|visitor| model.visit(&module::Path::ROOT, visitor))?;
        model.keep_unused(unused);
        Ok(model)
    }

    /// [`Architecture::save_pretrained`] for a model that came from these files, with their tokenizer, their settings
    /// and any [`Unused`] tensors.
    pub fn save<M: Architecture>(&self, model: &M, folder: impl AsRef<Path>) -> Result<()> {
        let unused = match model.unused().filter(|unused| !unused.is_empty()) {
            Some(unused) => unused.clone(),
            None => self.unused(&model.own_names(), &|visitor| model.visit(&module::Path::ROOT, visitor))?,
        };
        // The weights come first, since they alone cannot be fetched again.
        save(model, self.config.clone(), &unused, folder.as_ref())?;
        self.copy_companions(folder.as_ref())
    }

    fn unused(&self, names: &Names, walk: &Walk<'_>) -> Result<Unused> {
        match names.may_leave_unused() {
            true => tensors::unused(&self.weights()?, names, walk, &self.config),
            false => Ok(Unused::default()),
        }
    }

    fn fill(&self, names: &Names, walk: &Walk<'_>) -> Result<Unused> {
        if self.folder.join("adapter_config.json").exists() {
            return Err(Error::format(
                &self.folder,
                "there are PEFT adapters; move them to a folder of their own, for `Lora::load_peft`",
            ));
        }
        let source = self.weights()?;
        Transfer::new(source.clone()).names(names.clone()).write(walk)?;
        let unused = tensors::unused(&source, names, walk, &self.config)?;
        if !unused.tensors.is_empty() {
            let listed = io::weights::listed(unused.tensors.keys().map(|name| format!("`{name}`")).collect());
            let path = source.path.unwrap_or_default();
            self.note(format!("{}: not used by this model, and kept for saving: {listed}", path.display()));
        }
        Ok(unused)
    }

    fn copy_companions(&self, folder: &Path) -> Result<()> {
        #[cfg(feature = "gguf")]
        if let Some(gguf) = &self.gguf {
            return gguf.save_tokenizer(folder);
        }
        for name in COMPANIONS.map(String::from).into_iter().chain(self.module_files()?) {
            if let Some(path) = self.file(&name)? {
                io::write_file(folder.join(name), fs::read(&path).map_err(|cause| Error::io(&path, cause))?)?;
            }
        }
        Ok(())
    }

    /// The settings and weights of what follows a sentence encoder.
    fn module_files(&self) -> Result<Vec<String>> {
        let Some(path) = self.file(MODULES)? else { return Ok(Vec::new()) };
        let modules: Vec<serde_json::Value> = serde_json::from_str(&io::read_text(&path)?)
            .map_err(|error| Error::format(&path, format!("not a list of modules: {error}")))?;
        let folders =
            modules.iter().filter_map(|module| module["path"].as_str()).filter(|folder| !folder.is_empty());
        Ok(folders
            .flat_map(|folder| [CONFIG, WEIGHTS, "pytorch_model.bin"].map(|name| format!("{folder}/{name}")))
            .collect())
    }

    fn needed(&self, name: &str) -> Result<PathBuf> {
        self.look_up(name).transpose()?.flatten().ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, what: &str) -> Error {
        match &self.repository {
            Some(repository) => repository.lacks(what),
            None => Error::format(&self.folder, format!("there is no {what}")),
        }
    }

    /// The weights' files, of which only the headers have been read.
    fn weights(&self) -> Result<Source> {
        #[cfg(feature = "gguf")]
        if let Some(gguf) = &self.gguf {
            return Ok(gguf.weights.clone());
        }
        let is_known_sharded =
            self.folder.join(WEIGHTS_INDEX).exists() && !self.folder.join(WEIGHTS).exists();
        if !is_known_sharded && let Some(path) = self.look_up(WEIGHTS).transpose()?.flatten() {
            return Source::open(&path);
        }
        let Some(path) = self.look_up(WEIGHTS_INDEX).transpose()?.flatten() else {
            return Err(self.lacks(&format!("{WEIGHTS}, whole or sharded (omega reads no pickled weights)")));
        };
        let index = Config::read(&path)?;
        let Some(places) = index.get::<BTreeMap<String, String>>("weight_map")? else {
            return Err(index.error("there is no `weight_map`".into()));
        };
        let files: BTreeSet<_> = places.values().collect();
        Source::open_shards(
            &path,
            &files.into_iter().map(|name| self.needed(name)).collect::<Result<Vec<_>>>()?,
        )
    }
}

/// Whether `name` stays inside the folder that it is joined to.
fn is_inside(name: &str) -> bool {
    let is_plain = |part| matches!(part, std::path::Component::Normal(_));
    !name.is_empty() && Path::new(name).components().all(is_plain)
}

fn save<M: Architecture>(model: &M, earlier: Config, unused: &Unused, folder: &Path) -> Result<()> {
    let types = Config::new().with("dtype", "float32").with("torch_dtype", "float32");
    let mut config = earlier.updated(M::fixed()).updated(model.settings()).updated(types);
    // The class that has the head.
    if let Some(class) = unused.config.get::<serde_json::Value>("architectures")? {
        config = config.with("architectures", class);
    }
    tensors::save(
        &folder.join(WEIGHTS),
        &model.own_names(),
        &|visitor| model.visit(&module::Path::ROOT, visitor),
        unused,
    )?;
    config.write(&folder.join(CONFIG))
}
