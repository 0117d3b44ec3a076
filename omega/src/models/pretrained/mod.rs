//! Published models: finding their files, loading them and saving them in the same form.

mod config;
#[cfg(feature = "hub")]
mod download;
mod hub;
mod names;
mod shards;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

pub use config::Config;
pub use hub::Hub;
pub use names::Names;

use self::hub::Repository;
use self::shards::Shards;
use crate::data::text::Tokenizer;
use crate::io::weights::Walk;
use crate::{Device, Error, Init, Module, Result, io, module};

const CONFIG: &str = "config.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// What goes with a model, and stays the same when it is fine-tuned.
const COMPANIONS: [&str; 9] = [
    GENERATION_CONFIG,
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "preprocessor_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
];

/// A model whose weights are published with a `config.json`.
pub trait Architecture: Module {
    /// The settings that the type decides, such as its sizes. A file that says otherwise is an error.
    fn fixed() -> Config;

    /// The options that follow the rest of the settings in `files`.
    fn options_from(_files: &Pretrained) -> Result<Self::Options> {
        Ok(Self::options())
    }

    /// The settings that give this model's options, for saving.
    fn settings(&self) -> Config {
        Config::new()
    }

    /// How the files' tensors differ from the model's.
    fn names() -> Names {
        Names::new()
    }

    /// Writes `config.json` and `model.safetensors`, as transformers reads them. Adapters are merged in the file.
    ///
    /// [`Pretrained::save`] also keeps the tokenizer and the other settings of the model that this one came from.
    fn save_pretrained(&self, folder: impl AsRef<Path>) -> Result<()> {
        save(self, Config::new(), folder.as_ref())
    }
}

/// The files of a pretrained model, in a folder or on the Hugging Face hub. Each is fetched when it is first needed.
#[derive(Clone, Debug)]
pub struct Pretrained {
    folder: PathBuf,
    /// Where the files that the folder lacks come from.
    repository: Option<Repository>,
    config: Config,
}

impl Pretrained {
    /// Opens a folder, or else the hub's model `owner/name` or `owner/name@revision`. [`Hub`] has the settings.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        Hub::new().open(name)
    }

    fn at(folder: PathBuf, repository: Option<Repository>) -> Result<Self> {
        Ok(Self { config: Config::read(&folder.join(CONFIG))?, folder, repository })
    }

    /// What `config.json` says.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The path of one of the model's files, if it has that file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        if !is_inside(name) {
            return Err(Error::format(&self.folder, format!("`{name}` is not the name of a file in here")));
        }
        let path = self.folder.join(name);
        match &self.repository {
            _ if path.exists() => Ok(Some(path)),
            Some(repository) => repository.fetch(name),
            None => Ok(None),
        }
    }

    /// What another JSON file says, such as `generation_config.json`. It has no settings if there is no such file.
    pub fn other_config(&self, name: &str) -> Result<Config> {
        self.file(name)?.map_or_else(|| Ok(Config::new()), |path| Config::read(&path))
    }

    /// The model's `tokenizer.json`.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::load(self.needed("tokenizer.json")?)
    }

    /// The tokens with which the model ends a text.
    pub fn stop_tokens(&self) -> Result<Vec<u32>> {
        const KEY: &str = "eos_token_id";
        for config in [&self.other_config(GENERATION_CONFIG)?, &self.config] {
            let one = config.get::<u32>(KEY).map(|id| id.map(|id| vec![id]));
            if let Some(ids) = one.or_else(|_| config.get(KEY))? {
                return Ok(ids);
            }
        }
        Ok(Vec::new())
    }

    /// The names of the tensors in the weights' files.
    pub fn weight_names(&self) -> Result<Vec<String>> {
        Ok(self.shards()?.1.names().map(String::from).collect())
    }

    /// Whether the settings fit the type `M`. It reads no weights.
    pub fn check<M: Architecture>(&self) -> Result<()> {
        self.config.check(&M::fixed())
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
        self.check::<M>()?;
        let model: M = init.blank().build_with(change(M::options_from(self)?))?;
        self.fill(&M::names(), &|visitor| model.visit(&module::Path::ROOT, visitor))?;
        Ok(model)
    }

    /// [`Architecture::save_pretrained`] for a model that came from these files, with their tokenizer and settings.
    pub fn save(&self, model: &impl Architecture, folder: impl AsRef<Path>) -> Result<()> {
        // The weights come first, since they alone cannot be fetched again.
        save(model, self.config.clone(), folder.as_ref())?;
        self.copy_companions(folder.as_ref())
    }

    fn fill(&self, names: &Names, walk: &Walk<'_>) -> Result<()> {
        let (path, shards) = self.shards()?;
        shards.fill(&path, names, walk)
    }

    fn copy_companions(&self, folder: &Path) -> Result<()> {
        for name in COMPANIONS {
            if let Some(path) = self.file(name)? {
                io::write_file(folder.join(name), fs::read(&path).map_err(|cause| Error::io(&path, cause))?)?;
            }
        }
        Ok(())
    }

    fn needed(&self, name: &str) -> Result<PathBuf> {
        self.file(name)?.ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, what: &str) -> Error {
        match &self.repository {
            Some(repository) => repository.lacks(what),
            None => Error::format(&self.folder, format!("there is no {what}")),
        }
    }

    /// The weights, and the file that stands for them in errors.
    fn shards(&self) -> Result<(PathBuf, Shards)> {
        let is_known_sharded =
            self.folder.join(WEIGHTS_INDEX).exists() && !self.folder.join(WEIGHTS).exists();
        if !is_known_sharded && let Some(path) = self.file(WEIGHTS)? {
            return Ok((path.clone(), Shards::open(vec![path])?));
        }
        let Some(path) = self.file(WEIGHTS_INDEX)? else {
            return Err(self.lacks(&format!("{WEIGHTS}, whole or sharded (omega reads no pickled weights)")));
        };
        let index = Config::read(&path)?;
        let Some(places) = index.get::<BTreeMap<String, String>>("weight_map")? else {
            return Err(index.error("there is no `weight_map`".into()));
        };
        let files: BTreeSet<_> = places.values().collect();
        Ok((path, Shards::open(files.into_iter().map(|name| self.needed(name)).collect::<Result<_>>()?)?))
    }
}

/// Whether `name` stays inside the folder that it is joined to.
fn is_inside(name: &str) -> bool {
    let is_plain = |part| matches!(part, std::path::Component::Normal(_));
    !name.is_empty() && Path::new(name).components().all(is_plain)
}

fn save<M: Architecture>(model: &M, earlier: Config, folder: &Path) -> Result<()> {
    let types = Config::new().with("dtype", "float32").with("torch_dtype", "float32");
    let config = earlier.updated(M::fixed()).updated(model.settings()).updated(types);
    shards::save(&folder.join(WEIGHTS), &M::names(), &|visitor| model.visit(&module::Path::ROOT, visitor))?;
    config.write(&folder.join(CONFIG))
}
