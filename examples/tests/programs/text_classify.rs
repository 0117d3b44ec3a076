//! `text_classify`, on its own reviews and on each kind of file.

use serde_json::{Value, json};

use crate::{report, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_text_classify");

#[test]
fn it_learns_negation_and_its_saved_model_agrees() {
    let folder = tempfile::tempdir().unwrap();
    let (out, texts) =
        (folder.path().to_str().unwrap(), ["--predict", "The film was not good.", "Not bad at all!", ""]);
    let trained = report(PROGRAM, &[&["--json", "--epochs", "3", "--out", out], &texts[..]].concat());
    assert!(trained["test_accuracy"].as_f64().unwrap() > 0.95, "{trained}");
    let loaded = report(PROGRAM, &[&["--json", "--model", out], &texts[..]].concat());
    assert_eq!(loaded["predictions"], trained["predictions"]);
    assert_eq!([0, 1].map(|i| &loaded["predictions"][i]["class"]), ["negative", "positive"]);
}

#[test]
fn each_kind_of_file_gives_the_same_result() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = |name: &str, head: &str, rows: &str| -> Value {
        let path = folder.path().join(name);
        std::fs::write(&path, head.to_owned() + &rows.repeat(6)).unwrap();
        report(PROGRAM, &[path.to_str().unwrap(), "--json", "--epochs", "1"])
    };
    let csv = outcome("a.csv", "text,label\n", "\"Good, \"\"très\"\"\nbon\",1\n糟糕,0\n");
    assert_eq!(json!([csv["rows"], csv["classes"]]), json!([12, ["0", "1"]]));
    assert_eq!(csv, outcome("b.tsv", "\u{feff}label\ttext\r\n", "1\tGood, \"très\" bon\r\n0\t糟糕\r\n"));
    let lines = "{\"text\": \"Good, \\\"très\\\"\\nbon\", \"label\": 1}\r\n\r\n{\"label\": \"0\", \"text\": \"糟糕\"}\r\n";
    assert_eq!(csv, outcome("c.jsonl", "\u{feff}", lines));
}

#[test]
fn a_bad_file_is_refused_with_the_place() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text, problem) in [
        ("a.jsonl", "{\"text\": \"a\", \"label\": 1}\n{\"text\": \"a\"", "a.jsonl: line 2"),
        ("a.jsonl", "{\"review\": \"a\", \"label\": 1}", "no `text`, only [\"label\", \"review\"]"),
        ("a.jsonl", "{\"text\": \"a\", \"label\": [1, 2]}", "`label` is [1,2]"),
        ("a.json", "[\n{}\n]", "starts a list"),
        ("a.csv", "text,label\na,Spam\nb,spam.\n", "[\"Spam\", \"spam.\"] look alike"),
        ("a.csv", "review,label\na,1\n", "review"),
        ("a.csv", "text,label\na,1\nb,1\n", "1 different values in 2 rows"),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let output = run(PROGRAM, &[path.to_str().unwrap()]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(problem), "{errors}");
    }
}
