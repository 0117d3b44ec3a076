//! Programs that must not compile, each with one mistake, and the same programs mended.
//!
//! A case's first lines say how to mend it: ``// mend: `400` -> `784` ``. After a change to a message, run
//! with `TRYBUILD=overwrite` and read the difference.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

/// The mistakes that `cargo check` finds.
const CHECKED: [&str; 5] = ["network", "hand", "macros", "layers", "rl"];
/// Those that wait for `cargo build`.
const BUILT: &str = "late";

fn cases(suite: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("ui").join(suite);
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<_> = files.filter(|path| path.extension().is_some_and(|kind| kind == "rs")).collect();
    cases.sort();
    cases
}

fn mended(case: &Path) -> String {
    let source = fs::read_to_string(case).unwrap();
    let (mends, lines): (Vec<_>, Vec<_>) = source.lines().partition(|line| line.starts_with("// mend: "));
    assert!(!mends.is_empty(), "{} does not say how to mend it", case.display());
    mends.iter().fold(lines.join("\n"), |program, mend| {
        let pieces: Vec<_> = mend.split('`').collect();
        assert_eq!(program.matches(pieces[1]).count(), 1, "{}: {mend}", case.display());
        program.replace(pieces[1], pieces[3])
    })
}

/// One program that holds every mended case as a module, and runs each.
fn mended_twins() -> PathBuf {
    let (mut modules, mut calls) = (String::new(), String::new());
    for suite in CHECKED.into_iter().chain([BUILT]) {
        for case in cases(suite) {
            let name = format!("{suite}_{}", case.file_stem().unwrap().display());
            writeln!(
                modules,
                "pub mod {name} {{\n{}\n}}",
                mended(&case).replace("fn main()", "pub fn main()")
            )
            .unwrap();
            writeln!(calls, "    {name}::main();").unwrap();
        }
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mended_twins.rs");
    fs::write(&path, format!("{modules}\nfn main() {{\n{calls}}}\n")).unwrap();
    path
}

#[test]
fn cargo_check_finds_each_mistake() {
    // With no passing case in it, a suite runs only `cargo check`.
    let suite = trybuild::TestCases::new();
    for folder in CHECKED {
        suite.compile_fail(format!("ui/{folder}/*.rs"));
    }
}

#[test]
fn cargo_build_finds_the_rest_and_the_mended_programs_run() {
    let suite = trybuild::TestCases::new();
    suite.compile_fail(format!("ui/{BUILT}/*.rs"));
    suite.pass(mended_twins());
    suite.pass("contract/*.rs");
}

#[test]
fn each_mistake_is_one_error_in_plain_words_that_points_into_the_program() {
    for suite in CHECKED.into_iter().chain([BUILT]) {
        for case in cases(suite) {
            let (report, name) = (fs::read_to_string(case.with_extension("stderr")).unwrap(), case.display());
            assert_eq!(report.lines().filter(|line| line.starts_with("error")).count(), 1, "{name}");
            assert!(["typenum", "UInt", "UTerm"].iter().all(|word| !report.contains(word)), "{name}");
            let mut places = report.lines().filter(|line| line.trim_start().starts_with("--> "));
            let is_in_program = |place: &str| place.contains(&format!("--> ui/{suite}/"));
            let is_placed = if suite == BUILT {
                places.any(is_in_program)
            } else {
                places.next().is_some_and(is_in_program)
            };
            assert!(is_placed, "{name}");
        }
    }
}
