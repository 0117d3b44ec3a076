//! YOLO's text: a line for each object, with its class and its box in shares of the picture.

use super::boxes::{Class, Labelled};
use super::number;

const FIELDS: [&str; 5] = ["the class", "the centre's x", "the centre's y", "the width", "the height"];

pub(super) fn parse(text: &str, size: (usize, usize)) -> Result<Vec<Labelled>, String> {
    let lines = (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty());
    lines
        .map(|(line, text)| object(line, text, size).map_err(|problem| format!("line {line}: {problem}")))
        .collect()
}

fn object(line: usize, text: &str, (height, width): (usize, usize)) -> Result<Labelled, String> {
    let words: Vec<_> = text.split_whitespace().collect();
    if words.len() != FIELDS.len() {
        return Err(format!(
            "an object is five numbers with spaces between them (class, centre x and y, width, height), but there are {}",
            words.len()
        ));
    }
    let mut values = [0.0; FIELDS.len()];
    for ((value, word), what) in values.iter_mut().zip(&words).zip(FIELDS) {
        *value = number(word, what)?;
    }
    let [class, x, y, wide, high] = values;
    if class < 0.0 || class.fract() != 0.0 {
        return Err(format!("the class must be a whole number from 0, but is `{}`", words[0]));
    }
    if wide.min(high) > 1.0 && x.min(y) > 1.0 {
        return Err(
            "the box lies outside the picture; give it in shares of the picture, from 0 to 1, not in pixels"
                .into(),
        );
    }
    let [[left, right], [top, bottom]] = [(x, wide, width), (y, high, height)]
        .map(|(centre, extent, side)| [-0.5, 0.5].map(|half| (centre + half * extent) * side as f32));
    Ok(Labelled { line, class: Class::Number(class as u32), bounds: [left, top, right, bottom].into() })
}
