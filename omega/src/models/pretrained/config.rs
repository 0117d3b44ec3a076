//! A pretrained model's settings, as in `config.json`.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result, io};

/// Settings by name, as a `config.json` holds them.
#[derive(Clone, Debug, Default)]
pub struct Config {
    path: PathBuf,
    entries: Map<String, Value>,
    /// What a file may not leave out.
    required: Vec<String>,
    /// What is checked but not saved.
    assumed: Map<String, Value>,
    /// Objects in which a file may have only what is assumed.
    closed: Vec<String>,
}

impl Config {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting. In [`Architecture::fixed`](super::Architecture::fixed), a file may leave it out.
    #[must_use]
    #[track_caller]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        // By way of text, an `f32` keeps its short digits.
        match serde_json::to_string(&value).and_then(|text| serde_json::from_str(&text)) {
            Ok(value) => self.entries.insert(key.into(), value),
            Err(error) => panic!("Config: `{key}` cannot be written as JSON: {error}"),
        };
        self
    }

    /// Adds a setting that a file must have.
    #[must_use]
    #[track_caller]
    pub fn required(mut self, key: &str, value: impl Serialize) -> Self {
        self.required.push(key.into());
        self.with(key, value)
    }

    /// Adds a setting that a file may leave out, and that is not saved. Dots lead into objects, and `()` is null.
    #[must_use]
    #[track_caller]
    pub fn assumed(mut self, key: &str, value: impl Serialize) -> Self {
        self.assumed.extend(Self::new().with(key, value).entries);
        self
    }

    /// Refuses a file whose object `key` has any setting but those that are [assumed](Self::assumed).
    #[must_use]
    pub fn closed(mut self, key: &str) -> Self {
        self.closed.push(key.into());
        self
    }

    /// The setting `key`, in which dots lead into objects. It is `None` if it is absent or null.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let read = |value| T::deserialize(value).map_err(|error| self.error(format!("`{key}`: {error}")));
        self.value(key).map(read).transpose()
    }

    /// The error for a setting that the model cannot follow. `possible` is what it can, such as `"silu"`.
    pub fn refuse(&self, key: &str, possible: impl Display) -> Error {
        self.misfit(&self.difference(key, &possible))
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        match serde_json::from_str(&io::read_text(path)?) {
            Ok(entries) => Ok(Self { path: path.into(), entries, ..Self::new() }),
            Err(error) => Err(Error::format(path, format!("not a JSON object: {error}"))),
        }
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        io::write_file(path, format!("{:#}\n", Value::Object(self.entries.clone())))
    }

    /// These settings, replaced by `newer`'s. One that `newer` sets to null is removed.
    pub(super) fn updated(mut self, newer: Self) -> Self {
        for (key, value) in newer.entries {
            if value.is_null() {
                self.entries.remove(&key)
            } else {
                self.entries.insert(key, value)
            };
        }
        self
    }

    /// Refuses a file that differs from what a model's type fixes.
    pub(super) fn check(&self, fixed: &Self) -> Result<()> {
        let differs = |key: &String, wanted: &Value| match self.value(key) {
            Some(found) => found != wanted && (!found.is_number() || found.as_f64() != wanted.as_f64()),
            None => fixed.required.contains(key),
        };
        let mut all = fixed.entries.clone();
        for group in &fixed.closed {
            let names = self.value(group).and_then(Value::as_object).into_iter().flat_map(Map::keys);
            all.extend(names.map(|name| (format!("{group}.{name}"), Value::Null)));
        }
        all.extend(fixed.assumed.clone());
        let mut wrong: Vec<_> = all.iter().filter(|(key, wanted)| differs(key, wanted)).collect();
        // Another kind of model differs everywhere, which says nothing more.
        if let Some(&kind) = wrong.iter().find(|(key, _)| *key == "model_type") {
            wrong = vec![kind];
        }
        let problems: Vec<_> = wrong.iter().map(|(key, wanted)| self.difference(key, wanted)).collect();
        if problems.is_empty() { Ok(()) } else { Err(self.misfit(&problems.join("; "))) }
    }

    pub(super) fn error(&self, problem: String) -> Error {
        Error::format(&self.path, problem)
    }

    fn value(&self, key: &str) -> Option<&Value> {
        let mut parts = key.split('.');
        let outermost = self.entries.get(parts.next()?)?;
        parts.try_fold(outermost, |value, part| value.get(part)).filter(|value| !value.is_null())
    }

    fn difference(&self, key: &str, possible: &dyn Display) -> String {
        match self.value(key) {
            Some(found) if possible.to_string() == "null" => {
                format!("`{key}` is {found} in the file, but the model has no such setting")
            }
            Some(found) => format!("`{key}` is {found} in the file but {possible} in the model"),
            None => format!("`{key}` is missing from the file but {possible} in the model"),
        }
    }

    fn misfit(&self, problems: &str) -> Error {
        self.error(format!("does not fit the model's type: {problems}"))
    }
}
