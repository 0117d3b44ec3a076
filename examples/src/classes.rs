//! The names of a classifier's classes, which are saved beside its weights as a JSON list.

use std::path::Path;

use omega::io::{read_text, write_file};
use omega::prelude::*;
use omega::{Error, Result};
use serde_json::{Value, json};

const FILE: &str = "classes.json";

/// How a folder of images is read.
#[cfg(feature = "image")]
#[derive(clap::Args, Debug)]
pub struct Reading {
    /// Whether classes that differ only by case, spacing or a final period are one [default: they are an error]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    merge_spellings: Option<bool>,
}

#[cfg(feature = "image")]
impl Reading {
    /// The folder at `root`, with these options.
    pub fn folder(&self, root: &Path) -> omega::data::image::Folder {
        let folder = omega::data::image::Folder::new(root);
        self.merge_spellings.into_iter().fold(folder, |folder, merge| folder.merge_spellings(merge))
    }
}

/// Writes the names into `folder`.
pub fn save(folder: &Path, names: &[String]) -> Result<()> {
    write_file(folder.join(FILE), format!("{:#}\n", json!(names)))
}

/// Reads what [`save`] wrote.
pub fn load(folder: &Path) -> Result<Vec<String>> {
    let path = folder.join(FILE);
    serde_json::from_str(&read_text(&path)?)
        .map_err(|error| Error::Format { path, problem: error.to_string() })
}

/// The report on one `input`, from a batch of its logits alone.
pub fn top_class<Classes: Dim>(logits: &Tensor<(Batch, Classes)>, names: &[String], input: &str) -> Value {
    let probability = f64::from(logits.softmax(Last).max_all().item());
    let class = &names[logits.argmax(Last).to_vec()[0] as usize];
    json!({ "input": input, "class": class, "probability": (probability * 1e4).round() / 1e4 })
}
