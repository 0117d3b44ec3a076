//! Files that another program overwrites or cuts while omega has them open.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};

use omega::data::table::{Column, Kind, Table, Value};

use crate::support::assert_says;

#[test]
fn a_saved_table_keeps_its_values_when_its_file_is_overwritten_or_cut() {
    // One is held in memory, and the other, of 4.8 MB, is mapped.
    for rows in [100, 600_000] {
        let folder = tempfile::tempdir().unwrap();
        let (path, cell) = (folder.path().join("table"), |row: i64| 7 + (row << 40));
        Table::new([Column::new("x", Kind::Integer, (0..rows).map(cell)).unwrap()])
            .unwrap()
            .save(&path)
            .unwrap();
        let table = Table::read(&path).unwrap();
        let is_intact = || table.columns()[0].values().eq((0..rows).map(cell).map(Value::Integer));
        fs::write(&path, vec![3; fs::metadata(&path).unwrap().len() as usize]).unwrap();
        assert!(is_intact());
        File::create(&path).unwrap();
        assert!(is_intact());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_text_file_that_changes_while_it_is_read_gives_one_version_or_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (path, is_done) = (folder.path().join("data.csv"), AtomicBool::new(false));
    let versions =
        [3, 7].map(|cell| format!("x,text\n{}", format!("{cell},{}\n", "p".repeat(1000)).repeat(5000)));
    fs::write(&path, &versions[0]).unwrap();
    let results = std::thread::scope(|scope| {
        let rewrite = |version| fs::write(&path, version).unwrap();
        let (versions, is_done) = (&versions, &is_done);
        scope.spawn(move || {
            versions.iter().cycle().take_while(|_| !is_done.load(Ordering::Relaxed)).for_each(rewrite)
        });
        let results: Vec<_> = (0..20).map(|_| Table::read(&path)).collect();
        is_done.store(true, Ordering::Relaxed);
        results
    });
    for result in results {
        match result {
            Ok(table) => assert!(table.columns()[0].values().all(|value| value == table.columns()[0].get(0))),
            // Between two writes, the file is an unchanging part of one version.
            Err(error) => assert_says(&error.to_string(), &["data.csv: "]),
        }
    }
}
