//! The names that people give the splits of a data set.

use std::path::{Path, PathBuf};

use super::listing::visible_in;
use crate::data::image::annotated::Part;

/// Words that may stand beside a split's name, as in `seg_train` and `test_images`.
const FILLERS: [&str; 12] = [
    "set",
    "data",
    "dataset",
    "split",
    "seg",
    "images",
    "imgs",
    "img",
    "labels",
    "masks",
    "annotations",
    "list",
];

/// The words of a name, in lower case. Digits only part them, as in `train2017`.
fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn part_of_word(word: &str) -> Option<Part> {
    match word.strip_suffix("set").unwrap_or(word) {
        "train" | "training" => Some(Part::Train),
        "val" | "valid" | "validate" | "validation" => Some(Part::Validation),
        "test" | "testing" => Some(Part::Test),
        _ => None,
    }
}

/// The split that `name` names, and nothing else: `train_station` is none.
pub fn part_named(name: &str) -> Option<Part> {
    match &words(name).filter(|word| !FILLERS.contains(&word.as_str())).collect::<Vec<_>>()[..] {
        [word] => part_of_word(word),
        _ => None,
    }
}

/// The only split among the words of `name`, as in `instances_val2017`.
pub fn part_mentioned(name: &str) -> Option<Part> {
    match words(name).filter_map(|word| part_of_word(&word)).collect::<Vec<_>>()[..] {
        [part] => Some(part),
        _ => None,
    }
}

/// `data/train` for `data/test`, and `data/train/images` for `data/val/images`.
pub fn training_sibling(root: &Path) -> Option<PathBuf> {
    let part = |folder: &Path| part_named(&folder.file_name()?.to_string_lossy());
    let others = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        words(&name).filter(|word| part_of_word(word).is_none()).collect::<Vec<_>>()
    };
    let root = std::path::absolute(root).ok()?;
    let split = root.ancestors().take(2).find(|folder| part(folder).is_some())?;
    let mut beside = visible_in(split.parent().filter(|_| part(split) != Some(Part::Train))?).ok()?;
    beside.retain(|folder| {
        part(folder) == Some(Part::Train) && others(folder) == others(split) && folder.is_dir()
    });
    let [train] = &beside[..] else { return None };
    Some(train.iter().chain(root.strip_prefix(split).ok()?).collect())
}
