//! YOLO's text: a line for each object, with its class and its box or polygon in shares of the image.

use super::number;
use super::objects::{Class, Labelled, Labels};
use super::region::{Region, around};

const FIELDS: [&str; 5] = ["the class", "the centre's x", "the centre's y", "the width", "the height"];
const IN_SHARES: &str = "give it in shares of the image, from 0 to 1, not in pixels";

/// With `has_keypoints`, they follow each box, and are not a polygon.
pub(super) fn parse(text: &str, has_keypoints: bool) -> Result<Labels, String> {
    let lines = (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty());
    let objects = lines.map(|(line, text)| {
        let words = text.split_whitespace().take(if has_keypoints { FIELDS.len() } else { usize::MAX });
        object(format!("line {line}"), &words.collect::<Vec<_>>())
            .map_err(|problem| format!("line {line}: {problem}"))
    });
    Ok(Labels { in_shares: true, objects: objects.collect::<Result<_, _>>()?, ..Labels::default() })
}

fn object(at: String, words: &[&str]) -> Result<Labelled, String> {
    if words.len() < FIELDS.len() || words.len().is_multiple_of(2) {
        return Err(format!(
            "an object is a class and then a box (centre x and y, width, height) or a polygon (x and y of each \
             corner), with spaces between the numbers, but there are {}",
            words.len()
        ));
    }
    let what =
        |field| if field == 0 || words.len() == FIELDS.len() { FIELDS[field] } else { "a corner's x or y" };
    let values = words.iter().enumerate().map(|(field, word)| number(word, what(field)));
    let values: Vec<_> = values.collect::<Result<_, _>>()?;
    if values[0] < 0.0 || values[0].fract() != 0.0 {
        return Err(format!("the class must be a whole number from 0, but is `{}`", words[0]));
    }
    let (edges, region) = match values[1..] {
        [x, y, wide, high] if wide.min(high) > 1.0 && x.min(y) > 1.0 => {
            return Err(format!("the box lies outside the image; {IN_SHARES}"));
        }
        [x, y, wide, high] => ([x - wide / 2.0, y - high / 2.0, x + wide / 2.0, y + high / 2.0], None),
        ref corners if corners.iter().any(|share| (share - 0.5).abs() >= 1.5) => {
            return Err(format!(
                "the polygon reaches far outside the image; {IN_SHARES}, or if these are keypoints, give the YAML \
                 file's `kpt_shape`"
            ));
        }
        ref corners => (around(corners), Some(Region::Polygons(vec![corners.into()]))),
    };
    Ok(Labelled { at, class: Class::Number(values[0] as u32), edges, region, ignored_as: None })
}
