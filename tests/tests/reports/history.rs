//! A history as a checkpoint's tensors, as CSV and as TensorBoard's events.

use std::fs;
use std::path::Path;

use omega::report::{History, TensorBoard};

use crate::AWKWARD;

fn sample() -> History {
    let mut history = History::new();
    let points =
        [("loss", 1, 2.5), ("loss", 2, f64::NAN), ("val", 2, -1e-9), ("val", 2, 3.0), ("loss", 300, 0.1)];
    for (name, step, value) in points {
        history.record(name, step, value);
    }
    history
}

#[test]
fn a_history_comes_back_from_its_state() {
    let mut history = sample();
    history.record("steps.values.", u64::MAX, f64::INFINITY);
    assert_eq!(History::from_state(history.state()).unwrap(), history);
    assert_ne!(history, sample());
    assert_eq!((history.last("val"), history.last("other")), (Some(3.0), None));

    for lost in ["steps.val", "values.val"] {
        let mut state = history.state();
        state.remove(lost);
        assert!(History::from_state(state).unwrap_err().to_string().contains("val`"));
    }
}

#[test]
fn csv_has_every_point_and_no_formula() {
    let (folder, mut history) = (tempfile::tempdir().unwrap(), sample());
    history.record(AWKWARD, 1, 7.0);
    let path = folder.path().join("new/history.csv");
    history.save_csv(&path).unwrap();
    let lines =
        [r#"step,"'=a<b> & ""c"",\n\u{1b}d",loss,val"#, "1,7.0,2.5,", "2,,NaN,-1e-9", "2,,,3.0", "300,,0.1,"];
    assert_eq!(fs::read_to_string(path).unwrap().lines().collect::<Vec<_>>(), lines);
}

/// The records of the one event file in `folder`, each with its frame.
fn records(folder: &Path) -> Vec<Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let own: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "omega")).collect();
    assert_eq!(own.len(), 1, "{own:?}");
    let (mut bytes, mut records) = (fs::read(&own[0]).unwrap(), Vec::new());
    while let Some(length) = bytes.first_chunk().map(|length| u64::from_le_bytes(*length) as usize) {
        records.push(bytes.drain(..length + 16).collect());
    }
    records
}

#[test]
fn an_event_has_the_bytes_that_tensorboard_writes() {
    let folder = tempfile::tempdir().unwrap();
    TensorBoard::create(folder.path(), &History::new()).unwrap().scalar("loss", 300, 0.5).unwrap();
    let record = records(folder.path()).pop().unwrap();
    // From its `RecordWriter` and `Event`. The clock time lies between these, and a checksum over it follows.
    assert_eq!(record[..13], *b"\x1b\x00\x00\x00\x00\x00\x00\x00\x1a\x0d\x9e\x13\x09");
    assert_eq!(
        record[21..record.len() - 4],
        *b"\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04\x6c\x6f\x73\x73\x15\x00\x00\x00\x3f"
    );
}

#[test]
fn a_resumed_run_shows_each_step_once() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..3 {
        let mut board = TensorBoard::create(folder.path(), &sample()).unwrap();
        board.scalar("loss", 301, 0.0).unwrap();
        board.flush().unwrap();
        assert_eq!(records(folder.path()).len(), 2 + 5 + 1);
    }
}

#[test]
fn other_runs_keep_their_curves() {
    let folder = tempfile::tempdir().unwrap();
    let (second, third) = (folder.path().join("run-2"), folder.path().join("run-3"));
    TensorBoard::create(folder.path(), &sample()).unwrap();
    let first = records(folder.path());

    let mut fresh = History::new();
    TensorBoard::create(folder.path(), &fresh).unwrap().scalar("loss", 1, 9.0).unwrap();
    fresh.record("loss", 1, 9.0);
    TensorBoard::create(folder.path(), &fresh).unwrap().scalar("loss", 2, 8.0).unwrap();
    assert_eq!(records(&second).len(), 2 + 2);

    fresh.record("loss", 2, 7.0);
    TensorBoard::create(folder.path(), &fresh).unwrap();
    assert_eq!((records(folder.path()), records(&second).len(), records(&third).len()), (first, 4, 4));
}
