//! The list of a folder's classes.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use yaml_rust2::{Yaml, YamlLoader};

use super::{ending, read_labels};
use crate::{Error, Result};

/// The classes' names in order, and the file that lists them.
pub(super) struct Names {
    pub list: Vec<String>,
    pub path: PathBuf,
}

impl Names {
    /// Takes every list out of `files`. They must agree.
    pub fn take(files: &mut Vec<PathBuf>) -> Result<Option<Self>> {
        let (mut found, mut others) = (None::<Self>, Vec::new());
        for path in files.drain(..) {
            match (read(&path)?, &found) {
                (None, _) => others.push(path),
                (Some(list), None) => found = Some(Self { list, path }),
                (Some(list), Some(first)) if list == first.list => {}
                (_, Some(first)) => {
                    return Err(Error::format(
                        &path,
                        format!("{} lists other classes", first.path.display()),
                    ));
                }
            }
        }
        *files = others;
        Ok(found)
    }
}

/// A name as it is compared, however an editor spaced it or stored its accents.
pub(super) fn tidied(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

fn read(path: &Path) -> Result<Option<Vec<String>>> {
    let is_plain = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("classes.txt"));
    let names = match ending(path).as_str() {
        "yaml" | "yml" => from_yaml(&read_labels(path)?).transpose(),
        ending if is_plain || ending == "names" => {
            Some(Ok(read_labels(path)?.trim().lines().map(tidied).collect()))
        }
        _ => None,
    };
    names.map(|names| names.and_then(distinct)).transpose().map_err(|problem| Error::format(path, problem))
}

fn distinct(names: Vec<String>) -> Result<Vec<String>, String> {
    let mut seen = HashSet::new();
    match names.iter().position(|name| name.is_empty() || !seen.insert(name)) {
        None if names.is_empty() => Err("this lists no class".into()),
        None => Ok(names),
        Some(class) if names[class].is_empty() => {
            Err(format!("class {class} has no name; remove the empty line"))
        }
        Some(class) => Err(format!("`{}` is listed twice", names[class])),
    }
}

/// The `names` of a data set's description: a list, or a map from numbers.
fn from_yaml(text: &str) -> Result<Option<Vec<String>>, String> {
    let documents = YamlLoader::load_from_str(text).map_err(|error| format!("this is not YAML: {error}"))?;
    let name = |value: &Yaml| match value {
        Yaml::String(text) | Yaml::Real(text) => Ok(tidied(text)),
        Yaml::Integer(number) => Ok(number.to_string()),
        Yaml::Boolean(truth) => Ok(truth.to_string()),
        _ => Err("each of `names` must be a plain name".to_owned()),
    };
    match documents.first().map_or(&Yaml::BadValue, |document| &document["names"]) {
        Yaml::BadValue => Ok(None),
        Yaml::Array(names) => names.iter().map(name).collect::<Result<_, _>>().map(Some),
        Yaml::Hash(names) => {
            let numbered: BTreeMap<usize, _> = names
                .iter()
                .filter_map(|(key, value)| Some((name(key).ok()?.parse().ok()?, value)))
                .collect();
            let class = |number| name(numbered.get(&number).ok_or(format!("`names` lacks class {number}"))?);
            (0..names.len()).map(class).collect::<Result<_, _>>().map(Some)
        }
        _ => Err("`names` must be a list, or a map from each class's number".into()),
    }
}
