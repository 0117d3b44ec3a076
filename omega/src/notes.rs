//! What omega guessed, left out or chose, told to the user.

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex, PoisonError};

use omega_kernels::notes;
use twox_hash::XxHash64;

use crate::io::text::printable;

/// How many notes are remembered, so that a server that reads files for ever does not grow.
const REMEMBERED: usize = 1 << 16;

static SHOWN: LazyLock<Mutex<HashSet<u64>>> = LazyLock::new(Mutex::default);

/// Turns omega's notes on standard error on or off, for the whole process. They are on unless `OMEGA_NOTES=0`.
///
/// A note says what a reader guessed or left out, or what else omega chose for you. A reader's are also in its
/// result's `notes()`, shown or not.
pub fn show_notes(show: bool) {
    notes::enable(show);
}

/// Writes `note: {text}` to standard error, unless notes are off or this one has been shown.
pub fn note(text: impl AsRef<str>) {
    if !notes::are_enabled() {
        return;
    }
    let text = text.as_ref();
    let mut shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if shown.len() == REMEMBERED {
        shown.clear();
    }
    if shown.insert(XxHash64::oneshot(0, text.as_bytes())) {
        notes::write(&printable(text));
    }
}
