//! Files that people save, damage and mix up.

mod header;
mod idx;
mod optimizer_state;
mod released;
mod weights;

use std::fmt::Debug;
use std::path::Path;

/// Asserts an error that names `path` and holds each of `parts`.
#[track_caller]
fn assert_refused<T: Debug>(outcome: omega::Result<T>, path: &Path, parts: &[&str]) {
    let message = outcome.expect_err("the file must be refused").to_string();
    for part in parts.iter().chain([&path.to_str().unwrap()]) {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}
