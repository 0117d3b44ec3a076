//! Folders of pictures with files that label them.

mod boxes;
mod layout;
mod masks;
mod names;
mod voc;
mod yolo;

use std::fs;
use std::path::Path;

use crate::io::read_text;
use crate::{Error, Result};

/// The largest file of boxes or of class names.
const MAX_TEXT_BYTES: u64 = 1 << 24;

fn read_labels(path: &Path) -> Result<String> {
    let bytes = fs::metadata(path).map_err(|cause| Error::io(path, cause))?.len();
    if bytes > MAX_TEXT_BYTES {
        return Err(Error::format(
            path,
            format!("{bytes} bytes are past the limit of {MAX_TEXT_BYTES} for labels"),
        ));
    }
    read_text(path)
}

/// A number as a file spells it. `what` it is goes into the message.
fn number(text: &str, what: &str) -> Result<f32, String> {
    text.parse().ok().filter(|value: &f32| value.is_finite()).ok_or_else(|| {
        let hint = if text.contains(',') { "; write decimals with a point" } else { "" };
        format!("{what} must be a number, but is `{}`{hint}", text.escape_debug())
    })
}

/// In lower case.
fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
