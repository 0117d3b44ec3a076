//! `char_gpt` and `translate`.

use std::fs;

use crate::{report, run};

const CHAR_GPT: &str = env!("CARGO_BIN_EXE_char_gpt");
const TRANSLATE: &str = env!("CARGO_BIN_EXE_translate");

#[track_caller]
fn assert_refused(program: &str, contents: &str, cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("given.txt");
    fs::write(&file, contents).unwrap();
    let output = run(program, &[file.to_str().unwrap()]);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && message.contains("given.txt") && message.contains(cause),
        "{message}"
    );
}

#[test]
fn char_gpt_learns_with_each_architecture() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("text.txt");
    fs::write(&file, "añb中c🙂d\r\n".repeat(50)).unwrap();
    for arch in ["gpt", "llama", "moe", "lstm"] {
        let report = report(
            CHAR_GPT,
            &[file.to_str().unwrap(), "--arch", arch, "--steps", "8", "--sample", "70", "--json"],
        );
        assert_eq!(report["characters"], 8);
        assert!(report["val_loss"].as_f64().unwrap() < 8f64.ln() - 0.1, "{arch}: {report}");
        assert_eq!(report["sample"].as_str().unwrap().chars().count(), 70);
        assert_eq!(report["expert_shares"].is_array(), arch == "moe");
    }
    assert_refused(CHAR_GPT, "too short", "at least 65 tokens");
}

#[test]
fn char_gpt_takes_its_sizes_from_flags() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("text.txt");
    fs::write(&file, "abcde".repeat(200)).unwrap();
    let args = |heads| {
        [file.to_str().unwrap(), "--steps=1", "--sample=1", "--json", "--depth=3", "--width=6", heads]
    };
    // Two tables of 5 characters, 64 positions, three blocks and a norm.
    let parameters = (2 * 5 + 64) * 6 + 3 * (12 * 6 * 6 + 13 * 6) + 2 * 6;
    assert_eq!(report(CHAR_GPT, &args("--heads=3"))["parameters"], parameters);
    let message = String::from_utf8(run(CHAR_GPT, &args("--heads=4")).stderr).unwrap();
    assert!(message.contains("cannot split a width of 6 into 4 heads"), "{message}");
}

#[test]
fn translate_learns_a_users_pairs() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pairs.tsv");
    let words = [("one", "uno"), ("two", "dos"), ("three", "tres"), ("four", "cuatro")];
    let lines =
        words.iter().flat_map(|a| words.map(|b| format!("{} {}\t{} {}\tcredit\r\n", a.0, b.0, b.1, a.1)));
    fs::write(&file, format!("\u{feff}{}\n", lines.collect::<String>().repeat(8))).unwrap();
    let report =
        report(TRANSLATE, &[file.to_str().unwrap(), "--epochs", "20", "--text", "one four", "--json"]);
    assert_eq!((&report["train_pairs"], &report["test_accuracy"]), (&115.into(), &1.0.into()));
    assert_eq!(report["translations"][0][1], "cuatro uno");
}

#[test]
fn translate_tells_a_spreadsheets_quotation_marks_from_a_texts() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pairs.tsv");
    for (source, target, meant) in
        [(r#""say ""a""""#, r#""b""#, r#"say "a""#), (r#""a""#, r#""b" or "c""#, r#""a""#)]
    {
        fs::write(&file, format!("{source}\t{target}\n").repeat(10)).unwrap();
        let report = report(TRANSLATE, &[file.to_str().unwrap(), "--epochs", "1", "--json"]);
        assert_eq!(report["translations"][0][0], meant);
    }
}

#[test]
fn translate_names_the_line_that_is_wrong() {
    let good = "a\tb\n".repeat(10);
    assert_refused(TRANSLATE, &format!("{good}a,b\n"), "line 11 should hold a source, a tab and a target");
    assert_refused(TRANSLATE, &format!("{good}a\tb\tc\n"), "line 11 has 3 columns, but line 1 has 2");
    assert_refused(
        TRANSLATE,
        &format!("{good}\n{}\tb\n", "a ".repeat(2000)),
        "line 12 has a text of 2001 tokens",
    );
    assert_refused(TRANSLATE, "a\tb\n", "holds 1 pairs");
}
