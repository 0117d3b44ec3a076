//! A GGUF file, presented as the settings, tokenizer and tensors that transformers would have saved.

mod header;
mod settings;
mod tensors;
mod vocabulary;

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use self::header::Header;
use super::{Config, Pretrained, TOKENIZER_CONFIG};
use crate::data::text::Tokenizer;
use crate::io::source::{OpenFile, Source};
use crate::io::write_file;
use crate::{Error, Result};

pub(super) struct Gguf {
    header: Header,
    pub weights: Source,
}

impl fmt::Debug for Gguf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.header.path.fmt(f)
    }
}

/// Reads and checks the header. The tensors are read when a model is loaded.
pub(super) fn open(path: &Path) -> Result<Pretrained> {
    let file = Arc::new(OpenFile::new(path, File::open(path).map_err(|cause| Error::io(path, cause))?)?);
    let header = Header::read(path, &file)?;
    let family = settings::Family::of(&header)?;
    let mut entries = tensors::entries(&header, &file, &family)?;
    let config = family.config(&mut entries)?;
    let gguf = Gguf { header, weights: Source { path: Some(path.into()), entries } };
    Ok(Pretrained {
        folder: path.into(),
        repository: None,
        config,
        notes: Arc::default(),
        gguf: Some(gguf.into()),
    })
}

impl Gguf {
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let (json, config) =
            (vocabulary::tokenizer_json(&self.header)?, vocabulary::tokenizer_config(&self.header)?);
        Tokenizer::configured(json, config.into()).map_err(|problem| self.header.error(&problem))
    }

    pub fn tokenizer_config(&self) -> Result<Config> {
        Ok(Config::of(&self.header.path, vocabulary::tokenizer_config(&self.header)?))
    }

    pub fn save_tokenizer(&self, folder: &Path) -> Result<()> {
        write_file(folder.join("tokenizer.json"), vocabulary::tokenizer_json(&self.header)?)?;
        self.tokenizer_config()?.write(&folder.join(TOKENIZER_CONFIG))
    }
}
