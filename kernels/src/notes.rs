//! The switch for notes on standard error, which this crate shares with `omega`.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ENABLED: LazyLock<AtomicBool> =
    LazyLock::new(|| AtomicBool::new(std::env::var_os("OMEGA_NOTES").is_none_or(|value| value != "0")));

/// Turns notes on or off for the whole process.
pub fn enable(enabled: bool) {
    ENABLED.store(enabled, Relaxed);
}

/// Writes `note: {text}` to standard error, unless notes are off.
pub fn write(text: &str) {
    if are_enabled() {
        // A closed standard error is no reason to stop the work.
        let _ = writeln!(std::io::stderr(), "note: {text}");
    }
}

/// Whether notes are written.
pub fn are_enabled() -> bool {
    ENABLED.load(Relaxed)
}
