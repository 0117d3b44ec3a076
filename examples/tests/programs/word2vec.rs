//! `word2vec`, on its own text and on a file.

use serde_json::json;

use crate::{report, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_word2vec");

#[test]
fn both_losses_find_the_planted_neighbours() {
    for loss in [&[][..], &["--cbow"]] {
        let report = report(PROGRAM, &[&["--json", "--width", "32"], loss].concat());
        assert_eq!(report["planted_found"], 1.0, "{report}");
    }
}

#[test]
fn a_users_text_gives_vectors_that_other_tools_read() {
    let folder = tempfile::tempdir().unwrap();
    let [file, out] = ["text.txt", "out"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    std::fs::write(&file, "\u{feff}".to_owned() + &"Кот спит\r\nПёс спит\r\nдождь идёт\r\n".repeat(300))
        .unwrap();
    let found = report(
        PROGRAM,
        &[&file, "--json", "--width", "8", "--out", &out, "--cache", &out, "--nearest", "КОТ"],
    );
    assert_eq!(
        json!([found["words"], found["vocabulary"], found["nearest"]["кот"][0]]),
        json!([1800, 5, "пёс"])
    );
    let vectors = std::fs::read_to_string(out + "/vectors.txt").unwrap();
    assert!(vectors.starts_with("5 8\nспит "));
    assert_eq!(vectors.lines().skip(1).map(|line| line.split(' ').count()).collect::<Vec<_>>(), [9; 5]);

    for (args, problem) in
        [(["--nearest", "кит"], "`кит` is not"), (["--min-count", "999"], "lower --min-count")]
    {
        let refused = run(PROGRAM, &[&file, args[0], args[1]]);
        assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains(problem));
    }
}
