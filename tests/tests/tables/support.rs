//! Reading text as a file, and comparing what comes out.

use std::path::{Path, PathBuf};

use omega::data::table::{Parts, Preprocessing, Preprocessor, Reader, Table};
use omega::data::{Dataset, Samples};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tables/data").join(name)
}

pub fn read_with(reader: &Reader, contents: impl AsRef<[u8]>) -> omega::Result<Table> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data.csv"), contents).unwrap();
    reader.read(folder.path().join("data.csv"))
}

#[track_caller]
pub fn read(contents: impl AsRef<[u8]>) -> Table {
    read_with(&Reader::new(), contents).unwrap()
}

pub fn all<B: Parts>(preprocessor: &Preprocessor, table: &Table) -> B {
    let examples = preprocessor.examples::<B>(table, 0..table.len()).unwrap();
    examples.batch(&Samples::eval(0..examples.len())).unwrap()
}

pub fn fit(options: Preprocessing, table: &Table) -> omega::Result<Preprocessor> {
    options.fit(table, &(0..table.len()).collect::<Vec<_>>())
}

/// Each column as `name kind: cell|cell`.
pub fn dump(table: &Table) -> Vec<String> {
    let lines = table.columns().iter().map(|column| {
        let cells: Vec<_> = column.values().map(|value| value.to_string()).collect();
        format!("{} {}: {}", column.name(), column.kind(), cells.join("|"))
    });
    lines.collect()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

/// Checks that `contents` is an error that names the file and has all of `parts`.
#[track_caller]
pub fn assert_refused(contents: impl AsRef<[u8]>, parts: &[&str]) {
    match read_with(&Reader::new(), contents) {
        Ok(table) => panic!("read as {:?}, with notes {:?}", dump(&table), table.notes()),
        Err(error) => assert_says(&error.to_string(), &[&["data.csv: "], parts].concat()),
    }
}
