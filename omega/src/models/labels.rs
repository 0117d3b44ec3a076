//! The names of a classifier's labels, as transformers stores them.

use std::collections::BTreeMap;

use omega::Result;
use omega::models::{Config, Pretrained};

/// More labels than any classifier has. Their names are made before their weights are looked for.
const MOST: usize = 1 << 22;

/// `id2label`, or else numbered names.
pub(super) fn labels_of(files: &Pretrained) -> Result<Vec<String>> {
    let config = files.config();
    let Some(named) = config.get::<BTreeMap<usize, String>>("id2label")? else {
        return Ok((0..count(config, "num_labels", 2)?).map(|id| format!("LABEL_{id}")).collect());
    };
    if named.keys().next_back().is_none_or(|&last| last != named.len() - 1) {
        return Err(config.refuse("id2label", "a name for each number from 0 on"));
    }
    Ok(named.into_values().collect())
}

/// A number of labels.
pub(super) fn count(config: &Config, key: &str, default: usize) -> Result<usize> {
    let count = config.get(key)?.unwrap_or(default);
    if (1..=MOST).contains(&count) { Ok(count) } else { Err(config.refuse(key, format!("from 1 to {MOST}"))) }
}

pub(super) fn with_labels(config: Config, labels: &[String]) -> Config {
    let (names, ids): (BTreeMap<_, _>, BTreeMap<_, _>) =
        labels.iter().enumerate().map(|(id, name)| ((id, name), (name, id))).unzip();
    config.with("id2label", names).with("label2id", ids).with("num_labels", ())
}
