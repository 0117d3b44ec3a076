//! The YAML file that describes a YOLO data set.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use yaml_rust2::{Yaml, YamlLoader};

use crate::data::image::Folder;
use crate::data::image::annotated::Part;
use crate::data::image::classes::tidied;
use crate::{Error, Result};

pub(super) struct Description {
    pub path: PathBuf,
    pub names: Option<Vec<String>>,
    /// What the splits' paths start from.
    pub base: String,
    /// Each folder of images or file that lists them, as written.
    pub splits: Vec<(Part, String)>,
    pub has_keypoints: bool,
}

impl Description {
    /// `None` if the file is about something else.
    pub fn read(folder: &Folder, path: &Path) -> Result<Option<Self>> {
        let documents = YamlLoader::load_from_str(&folder.text(path)?)
            .map_err(|error| Error::format(path, format!("this is not YAML: {error}")))?;
        let Some(top) = documents.first() else { return Ok(None) };
        let keys = [
            ("train", Part::Train),
            ("val", Part::Validation),
            ("valid", Part::Validation),
            ("validation", Part::Validation),
            ("test", Part::Test),
        ];
        let mut splits = Vec::new();
        for (key, part) in keys {
            let paths = top[key].as_vec().map_or(std::slice::from_ref(&top[key]), Vec::as_slice);
            // A folder may be called `2024`, but `val: true` is a setting of a run.
            let paths =
                paths.iter().filter(|path| path.as_bool().is_none()).filter_map(|path| plain(path).ok());
            splits.extend(paths.filter(|path| !path.is_empty()).map(|path| (part, path)));
        }
        let names = names(&top["names"]).map_err(|problem| Error::format(path, problem))?;
        Ok((names.is_some() || !splits.is_empty()).then(|| Self {
            path: path.into(),
            names,
            base: plain(&top["path"]).unwrap_or_default(),
            splits,
            has_keypoints: !top["kpt_shape"].is_badvalue(),
        }))
    }
}

fn plain(value: &Yaml) -> Result<String, String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Ok(text.clone()),
        Yaml::Integer(number) => Ok(number.to_string()),
        Yaml::Boolean(truth) => Ok(truth.to_string()),
        _ => Err("each of `names` must be a plain name".into()),
    }
}

/// A list, or a map from numbers.
fn names(names: &Yaml) -> Result<Option<Vec<String>>, String> {
    let name = |value| plain(value).map(|name| tidied(&name));
    match names {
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
