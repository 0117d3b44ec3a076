//! A pretrained model's settings, as in `config.json`.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::shape::Size;
use crate::{Dim, Dyn, Error, Init, Named, Result, io};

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
    sizes: Vec<SizeSetting>,
}

/// The size that an `Init` gives an axis, if it gives one.
type SizeIn = fn(&Init) -> Option<usize>;

/// A setting that holds the size of one of a model's axes.
#[derive(Clone, Debug)]
struct SizeSetting {
    key: String,
    /// The axis's name, if it is a named axis.
    name: Option<&'static str>,
    size: SizeIn,
    default: Option<SizeIn>,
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

    /// Adds a setting that a file must have. It is saved even if it is null.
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

    /// Adds a setting that a file must have, and that is the size of the axis `A`. A named axis takes its size from the
    /// file, and any other must agree with it. [`Architecture::settings`](super::Architecture::settings) gives it for saving.
    #[must_use]
    pub fn size<A: Dim>(self, key: &str) -> Self {
        self.with_size::<A>(key, None)
    }

    /// As [`size`](Self::size), but a file may leave it out. `A` then has the size of `Otherwise`, which earlier settings give.
    #[must_use]
    pub fn size_or<A: Dim, Otherwise: Dim>(self, key: &str) -> Self {
        self.with_size::<A>(key, Some(|init| init.known_size::<Otherwise>().ok()))
    }

    fn with_size<A: Dim>(mut self, key: &str, default: Option<SizeIn>) -> Self {
        // A product of named axes is called `Dyn`.
        let name =
            if let Size::Named(name) = A::SIZE { Some(name).filter(|&name| name != Dyn::NAME) } else { None };
        self.sizes.push(SizeSetting {
            key: key.into(),
            name,
            size: |init| init.known_size::<A>().ok(),
            default,
        });
        self
    }

    /// Refuses a file whose object `key` has any setting but those that are [assumed](Self::assumed).
    #[must_use]
    pub fn closed(mut self, key: &str) -> Self {
        self.closed.push(key.into());
        self
    }

    /// Adds the settings that `other` would save, in place of any with the same keys.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.entries.extend(other.entries);
        self.required.extend(other.required);
        self
    }

    /// Whether there is this top-level key, even as null.
    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// The top-level keys.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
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

    /// Settings that errors will say are from `path`.
    pub(super) fn of(path: &Path, entries: Map<String, Value>) -> Self {
        Self { path: path.into(), entries, ..Self::new() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        match serde_json::from_str(&io::read_text(path)?) {
            Ok(entries) => Ok(Self::of(path, entries)),
            Err(error) => Err(Error::format(path, format!("not a JSON object: {error}"))),
        }
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        io::write_file(path, format!("{:#}\n", Value::Object(self.entries.clone())))
    }

    /// These settings, replaced by `newer`'s. One that `newer` sets to null is removed, unless it is required.
    pub(super) fn updated(mut self, newer: Self) -> Self {
        for (key, value) in newer.entries {
            if value.is_null() && !newer.required.contains(&key) {
                self.entries.remove(&key)
            } else {
                self.entries.insert(key, value)
            };
        }
        self
    }

    /// `init` with the file's sizes for the named axes that it lacks. It refuses a file that differs from what
    /// a model's type and `init` fix.
    pub(super) fn fit(&self, mut fixed: Self, mut init: Init) -> Result<Init> {
        let (sizes, mut unsized_key) = (std::mem::take(&mut fixed.sizes), None);
        for SizeSetting { key, name, size, default } in &sizes {
            let Some(name) = name.filter(|_| size(&init).is_none()) else { continue };
            let found = match self.value(key) {
                Some(_) => self.get(key).ok().flatten().filter(|&size| size > 0),
                None => default.and_then(|default| default(&init)),
            };
            match found {
                Some(size) => init = init.size_by_name(name, size),
                None => _ = unsized_key.get_or_insert(key),
            }
        }
        for SizeSetting { key, name, size, default } in &sizes {
            fixed = match size(&init) {
                Some(size) if name.is_none() && default.is_none() => fixed.required(key, size),
                Some(size) => fixed.assumed(key, size),
                None => fixed,
            };
        }
        self.check(&fixed)?;
        unsized_key.map_or(Ok(init), |key| Err(self.refuse(key, "a whole number above 0")))
    }

    fn check(&self, fixed: &Self) -> Result<()> {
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
