//! Every reader of files, on seeded changes to a sound file. It may refuse one, but not panic or ask for much memory.
//!
//! `OMEGA_TEST_MUTANTS=10000 cargo test -p omega-tests --test fuzz` is the long form.

mod allocator;
mod mutate;
mod readers;
#[cfg(feature = "gguf")]
mod with_gguf;
#[cfg(feature = "image")]
mod with_image;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use omega::{Random, Result};

/// Far more than any of these small files can need.
const MOST_BYTES: usize = 256 << 20;

/// Gives `read` changed copies of `sound` under this name. The first that it cannot bear is left on disk.
fn fuzz(
    name: &str,
    sound: &[u8],
    change: fn(&[u8], &mut Random) -> Vec<u8>,
    read: impl Fn(&Path) -> Result<()>,
) {
    let count = std::env::var("OMEGA_TEST_MUTANTS").map_or(100, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, sound).unwrap();
    read(&path).unwrap();

    let mut refused = 0;
    for seed in 0..count {
        fs::write(&path, change(sound, &mut Random::new(seed))).unwrap();
        let (outcome, largest) =
            allocator::largest_request(|| catch_unwind(AssertUnwindSafe(|| read(&path))));
        match outcome {
            Ok(result) if largest <= MOST_BYTES => refused += u64::from(result.is_err()),
            Ok(_) => panic!("{name} of seed {seed}, in {:?}, took {largest} bytes", folder.keep()),
            Err(_) => panic!("{name} of seed {seed}, in {:?}, panics", folder.keep()),
        }
    }
    assert!(0 < refused && refused < count, "{refused} of {count} were refused, so the changes test little");
}
