//! Folders of images with files that label them.

mod boxes;
mod coco;
mod description;
mod labelme;
mod layout;
mod mask_file;
mod masks;
mod names;
mod objects;
mod region;
mod splits;
mod voc;
mod yolo;

use std::path::Path;

/// A number as a file spells it. `what` it is goes into the message.
fn number(text: &str, what: &str) -> Result<f64, String> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or_else(|| {
        let hint = if text.contains(',') { "; write decimals with a point" } else { "" };
        format!("{what} must be a number, but is `{}`{hint}", text.escape_debug())
    })
}

/// In lower case.
fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
