//! Labelled texts, from the user's file or made up.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use omega::data::table::{Kind, Reader};
use omega::io::read_text_as;
use omega::{Error, Random, Result};
use omega_examples::tables::{Reading, with_flags};
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

pub struct Row {
    pub text: String,
    pub label: String,
}

/// The rows of a table or of JSON Lines. Those without a text or a label are counted aloud and left out.
pub fn read(
    path: &Path,
    text: &str,
    label: &str,
    merge: Option<bool>,
    reading: &Reading,
) -> Result<Vec<Row>> {
    let is_json = ["jsonl", "ndjson", "json"]
        .iter()
        .any(|ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)));
    let mut rows = if is_json {
        json_lines(path, text, label, &reading.encoding).map_err(with_flags)?
    } else {
        table(path, text, label, reading).map_err(with_flags)?
    };
    let all = rows.len();
    rows.retain(|row| !row.text.trim().is_empty() && !row.label.is_empty());
    if rows.len() < all {
        eprintln!("note: left out {} of {all} rows, which lack a text or a label", all - rows.len());
    }
    if merge != Some(false) {
        merge_spellings(&mut rows, merge.is_some())
            .map_err(|problem| Error::Format { path: path.into(), problem })?;
    }
    Ok(rows)
}

/// Labels such as `Spam` and `spam.` may be meant as one, but only the file's owner can say. The first names the rest.
fn merge_spellings(rows: &mut [Row], is_allowed: bool) -> Result<(), String> {
    let mut spellings = HashMap::<String, String>::new();
    for Row { label, .. } in rows {
        let plain = label.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        let first = spellings.entry(plain).or_insert_with(|| label.clone());
        if first != label && !is_allowed {
            return Err(format!(
                "the labels {:?} look alike. Mend them, or say whether they are one with --merge-spellings",
                [first, label]
            ));
        }
        label.clone_from(first);
    }
    Ok(())
}

fn table(path: &Path, text: &str, label: &str, reading: &Reading) -> Result<Vec<Row>> {
    let table = reading.all(Reader::new().verbatim(text).kind(label, Kind::Text)).read(path)?;
    let cells = table.column(text)?.values().zip(table.column(label)?.values());
    Ok(cells.map(|(text, label)| Row { text: text.to_string(), label: label.to_string() }).collect())
}

fn json_lines(path: &Path, text: &str, label: &str, encoding: &str) -> Result<Vec<Row>> {
    let row = |line: &str| -> Result<Row, String> {
        if line.trim_start().starts_with('[') {
            return Err("each line must be one JSON object, but this starts a list".into());
        }
        let fields: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
            format!("each line must be one JSON object, but this goes wrong at column {}", error.column())
        })?;
        let field = |key: &str| match fields.get(key) {
            Some(Value::String(text)) => Ok(text.trim().nfc().collect()),
            Some(Value::Null) => Ok(String::new()),
            Some(Value::Number(number)) if number.is_f64() => {
                Ok(number.as_f64().unwrap_or_default().to_string())
            }
            Some(plain @ (Value::Number(_) | Value::Bool(_))) => Ok(plain.to_string()),
            Some(nested) => Err(format!("`{key}` is {:.60}, not one value", nested.to_string())),
            None => Err(format!("there is no `{key}`, only {:?}", fields.keys().collect::<Vec<_>>())),
        };
        Ok(Row { text: field(text)?, label: field(label)? })
    };
    let refuse =
        |number, problem| Error::Format { path: path.into(), problem: format!("line {number}: {problem}") };
    let contents = read_text_as(path, encoding)?;
    let lines = (1..).zip(contents.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(number, line)| row(line).map_err(|problem| refuse(number, problem))).collect()
}

/// Different reviews, in which half of the verdicts are negated, so that no single word tells the class.
pub fn reviews(seed: u64) -> Vec<Row> {
    const VERDICTS: [[&str; 5]; 2] =
        [["bad", "dull", "awful", "weak", "boring"], ["good", "fine", "great", "clever", "moving"]];
    let mut random = Random::new(seed);
    let review = || {
        let (is_praise, is_negated) = (random.chance(0.5), random.chance(0.5));
        let mut pick = |choices: &[&'static str]| choices[random.below(choices.len())];
        let subject = pick(&["The film was", "I found the plot", "Honestly, the acting is", "It seemed", ""]);
        let degree = pick(if is_negated { &["not", "never", "hardly"] } else { &["very", "really", ""] });
        let verdict = pick(&VERDICTS[usize::from(is_praise)]);
        let ending = pick(&[".", "!", " at all!", " from start to end.", ", if you ask me."]);
        let label = if is_praise == is_negated { "negative" } else { "positive" };
        Row { text: format!("{subject} {degree} {verdict}{ending}"), label: label.into() }
    };
    let mut seen = HashSet::new();
    std::iter::repeat_with(review).filter(|row| seen.insert(row.text.clone())).take(1000).collect()
}
