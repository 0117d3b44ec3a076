//! No op is left out of the table. These tests read omega's source, so they pass where it is absent.

use std::collections::BTreeSet;
use std::path::Path;

use super::families;

/// The text of the Rust files in a folder, given from this crate's root.
fn sources(folder: &str) -> Vec<String> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().into_iter().flatten();
    let files =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("rs".as_ref()));
    files.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The text without comments and string literals.
fn code(text: &str) -> String {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    lines.join("\n").split('"').step_by(2).collect()
}

/// The public methods of `owner`: those written out, and those that a row of a macro's list names.
fn methods(owner: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for source in [sources("../omega/src/ops"), sources("../omega/src/ops/attention")].concat() {
        for item in code(&source).split("\n}") {
            let head = item.split('{').next().unwrap().rsplit(";\n\n").next().unwrap().trim();
            if head.starts_with("impl") && words(head).any(|word| word == owner) {
                names.extend(
                    item.split("pub fn ").skip(1).filter_map(|rest| words(rest).next()).map(String::from),
                );
            } else if head.ends_with('!') && head != "operators!" {
                let rows = item.split_once("! {").unwrap().1.split(';');
                let listed = rows.flat_map(|row| words(row.split(['(', '=']).next().unwrap()));
                let is_name =
                    |word: &&str| word.starts_with(char::is_lowercase) && word.parse::<bool>().is_err();
                names.extend(listed.filter(is_name).map(String::from));
            }
        }
    }
    names
}

#[track_caller]
fn assert_used(owner: &str, folder: &str) {
    let tests: String = sources(folder).iter().map(|source| code(source)).collect();
    let lists =
        include_str!("elementwise.rs").split("namesakes![").skip(1).filter_map(|rest| rest.split(']').next());
    let used: BTreeSet<_> = words(&tests).chain(lists.flat_map(words)).collect();
    let methods = methods(owner);
    assert!(tests.is_empty() || ["matmul", "sin", "var_keep"].iter().all(|&name| methods.contains(name)));
    let missing: Vec<_> = methods.iter().filter(|name| !used.contains(name.as_str())).collect();
    assert!(missing.is_empty(), "no file of {folder} calls these methods of `{owner}`: {missing:?}");
}

#[test]
fn every_op_is_in_the_table() {
    assert_used("DynTensor", "tests/reference/table");
}

#[test]
fn every_typed_method_is_tested() {
    assert_used("Tensor", "tests/reference");
}

#[test]
fn rows_and_stored_samples_pair_up() {
    for (rows, stored) in families() {
        let listed: BTreeSet<_> = rows.iter().map(|row| row.name).collect();
        let sampled =
            stored.names_after("").into_iter().filter_map(|name| name.strip_suffix("/s0/y")).collect();
        let unpaired: Vec<_> = listed.symmetric_difference(&sampled).collect();
        assert!(unpaired.is_empty(), "{unpaired:?} lack a row or a sample; run `python -m reference FAMILY`");
    }
}
