//! Finding a model by name, in the cache that Hugging Face's libraries share.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use super::{CONFIG, Pretrained, is_inside};
use crate::notes::note;
use crate::{Error, Result};

/// Where models come from by name. Downloading needs the cargo feature `hub`; reading the cache does not.
///
/// It starts from the standard settings: `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_HUB_OFFLINE`,
/// `HF_HUB_DOWNLOAD_TIMEOUT` and, for private models, `HF_TOKEN` or the token that a login saved.
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(not(feature = "hub"), allow(dead_code))]
pub struct Hub {
    pub(super) cache: PathBuf,
    pub(super) endpoint: String,
    pub(super) timeout: Duration,
    pub(super) token_file: PathBuf,
    is_offline: bool,
}

/// One revision of one of the hub's models.
#[derive(Clone, Debug)]
pub(super) struct Repository {
    pub hub: Hub,
    pub name: String,
    pub revision: String,
}

pub(super) fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_on(name: &str) -> bool {
    setting(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

impl Default for Hub {
    fn default() -> Self {
        let user = env::home_dir().unwrap_or_default();
        let folder = |name| {
            let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
            Some(path.strip_prefix("~").map_or(path.clone(), |rest| user.join(rest)))
        };
        let home = folder("HF_HOME")
            .unwrap_or_else(|| folder("XDG_CACHE_HOME").unwrap_or(user.join(".cache")).join("huggingface"));
        let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        Self {
            cache: folder("HF_HUB_CACHE").or(folder("HUGGINGFACE_HUB_CACHE")).unwrap_or(home.join("hub")),
            endpoint: setting("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
            timeout: Duration::from_secs(seconds.unwrap_or(60)),
            token_file: folder("HF_TOKEN_PATH").unwrap_or(home.join("token")),
            is_offline: is_on("HF_HUB_OFFLINE"),
        }
    }
}

impl Hub {
    /// The hub as the environment describes it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps models in this folder.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: folder.into(), ..self }
    }

    /// Downloads from this address.
    pub fn endpoint(self, url: &str) -> Self {
        Self { endpoint: url.into(), ..self }
    }

    /// Gives a download up when nothing has come for this long.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether to use only the cache.
    pub fn offline(self, is_offline: bool) -> Self {
        Self { is_offline, ..self }
    }

    /// [`Pretrained::open`] with these settings. If the hub cannot be reached, a cached revision serves.
    pub fn open(&self, name: impl AsRef<Path>) -> Result<Pretrained> {
        let path = name.as_ref();
        if path.is_dir() {
            return Pretrained::at(path.into(), None);
        }
        #[cfg(feature = "gguf")]
        if path.is_file() {
            return super::gguf::open(path);
        }
        if path.exists() {
            return Err(Error::format(
                path,
                "this is a file; give the folder that holds the model's config.json. A GGUF file needs omega's feature `gguf`",
            ));
        }
        let Some(repository) = path.to_str().and_then(|name| self.repository(name)) else {
            return Err(Error::format(
                path,
                "there is no such folder, and a name on the hub reads `owner/name`",
            ));
        };
        let folder = repository.snapshot()?;
        // Every other file comes from the same commit, even if the branch moves meanwhile.
        let revision = folder.file_name().unwrap_or_default().to_string_lossy().into();
        Pretrained::at(folder, Some(Repository { revision, ..repository }))
    }

    fn repository(&self, text: &str) -> Option<Repository> {
        let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        (name.splitn(2, '/').all(is_word) && is_inside(revision)).then(|| Repository {
            hub: self.clone(),
            name: name.into(),
            revision: revision.into(),
        })
    }
}

impl Repository {
    /// The folder of this revision, with its `config.json`.
    fn snapshot(&self) -> Result<PathBuf> {
        let unknown = || {
            self.error(format!(
                "there is no such folder, and the hub has no model of this name with a {CONFIG} at the revision `{}`",
                self.revision
            ))
        };
        // A commit never changes, so there is nothing to ask.
        if let Some(config) =
            self.cached(CONFIG).filter(|_| self.folder().join("snapshots").join(&self.revision).exists())
        {
            return Ok(config.with_file_name(""));
        }
        let config = match self.download(CONFIG) {
            Some(Ok(found)) => found.ok_or_else(unknown)?,
            Some(Err(error)) => {
                let text = format!(
                    "{}: {} gave no answer, so the cached revision serves",
                    self.name, self.hub.endpoint
                );
                self.cached(CONFIG).inspect(|_| note(text)).ok_or(error)?
            }
            None => self.cached(CONFIG).ok_or_else(|| self.lacks(CONFIG))?,
        };
        Ok(config.with_file_name(""))
    }

    /// A file of this commit that the cache lacks, or `None` if the model lacks it. Offline, that may be unknown.
    pub fn fetch(&self, file: &str) -> Option<Result<Option<PathBuf>>> {
        if self.is_known_absent(file) { Some(Ok(None)) } else { self.download(file) }
    }

    /// By the mark of an earlier request, or by the list of the commit's files that Python's client keeps.
    fn is_known_absent(&self, file: &str) -> bool {
        let is_listed = || {
            let list = fs::read(self.folder().join("trees").join(format!("{}.json", self.revision))).ok()?;
            let list: serde_json::Value = serde_json::from_slice(&list).ok()?;
            Some(list["files"].as_object().filter(|_| list["format_version"] == 1)?.contains_key(file))
        };
        self.folder().join(".no_exist").join(&self.revision).join(file).exists() || is_listed() == Some(false)
    }

    pub fn lacks(&self, what: &str) -> Error {
        let cache = self.hub.cache.display();
        self.error(match self.hub.is_offline {
            true => format!("the cache in {cache} has no {what}, and HF_HUB_OFFLINE forbids a download"),
            false if cfg!(feature = "hub") => format!("the model has no {what}"),
            false => {
                format!("the cache in {cache} has no {what}; to download it, build with the feature `hub`")
            }
        })
    }

    pub fn error(&self, problem: String) -> Error {
        Error::Hub { model: self.name.clone(), problem }
    }

    /// `None` if downloads are off.
    fn download(&self, file: &str) -> Option<Result<Option<PathBuf>>> {
        #[cfg(feature = "hub")]
        return (!self.hub.is_offline).then(|| super::download::download(self, file));
        #[cfg(not(feature = "hub"))]
        {
            let _ = file;
            None
        }
    }

    fn cached(&self, file: &str) -> Option<PathBuf> {
        let named = fs::read_to_string(self.folder().join("refs").join(&self.revision));
        let commit = named.as_deref().map_or(self.revision.as_str(), str::trim);
        Some(self.folder().join("snapshots").join(commit).join(file)).filter(|path| path.exists())
    }

    pub fn folder(&self) -> PathBuf {
        self.hub.cache.join(format!("models--{}", self.name.replace('/', "--")))
    }
}
