//! What the programs on pretrained models refuse. `tests/tools/pretrained.py` runs them on real checkpoints.

use std::fs;

use crate::{report, run};

const EMBED: &str = env!("CARGO_BIN_EXE_embed");
const FINETUNE: &str = env!("CARGO_BIN_EXE_finetune");
const GENERATE: &str = env!("CARGO_BIN_EXE_generate");
const PERPLEXITY: &str = env!("CARGO_BIN_EXE_perplexity");
const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tests/models/language/stored");

#[track_caller]
fn assert_refused(program: &str, args: &[&str], problem: &str) {
    let output = run(program, args);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && output.stdout.is_empty() && message.contains(problem),
        "{message}"
    );
}

#[test]
fn a_model_of_another_kind_is_refused() {
    let [gpt2, bert] = ["gpt2", "bert"].map(|name| format!("{STORED}/{name}"));
    assert_refused(
        GENERATE,
        &["--model", &bert, "--prompt", "-a"],
        r#"is "bert" in the file but one of ["gpt2", "llama""#,
    );
    assert_refused(FINETUNE, &["--model", &bert], r#"is "bert" in the file but one of ["gpt2", "llama""#);
    assert_refused(EMBED, &["--model", &gpt2, "a"], r#"is "gpt2" in the file but one of ["bert""#);
    assert_refused(EMBED, &["--model", &format!("{STORED}/none"), "a"], "there is no such folder");
}

#[test]
fn finetune_names_a_bad_line_before_it_fetches_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("replies.jsonl");
    fs::write(&file, "{\"prompt\": \"a\", \"completion\": \"b\"}\n{\"prompt\": \"a\"}\n").unwrap();
    let model = folder.path().join("none");
    let args = [file.to_str().unwrap(), "--model", model.to_str().unwrap()];
    assert_refused(FINETUNE, &args, "replies.jsonl: line 2: there is no reply");
}

#[test]
fn a_gguf_file_generates_and_has_a_perplexity() {
    let (folder, model) = (tempfile::tempdir().unwrap(), format!("{STORED}/gguf/mixed.gguf"));
    let args =
        ["--model", &model, "--prompt", "the cat", "--tokens", "3", "--greedy", "--weights", "q4", "--json"];
    assert_eq!(report(GENERATE, &args)["token_ids"].as_array().unwrap().len(), 3);

    let expected: serde_json::Value =
        fs::read_to_string(format!("{STORED}/gguf/expected.json")).unwrap().parse().unwrap();
    let (file, model) = (folder.path().join("text.txt"), format!("{STORED}/gguf/llama3.gguf"));
    fs::write(&file, "the cats sat on the mat, and then ".repeat(9)).unwrap();
    let args = |tokens| ["--model", &model, file.to_str().unwrap(), "--tokens", tokens, "--json"];
    let found = report(PERPLEXITY, &args("3"))["perplexity"].as_f64().unwrap();
    assert!((found / expected["llama3"]["perplexity"].as_f64().unwrap() - 1.0).abs() < 1e-4, "{found}");
    assert_refused(PERPLEXITY, &args("1"), "needs two tokens");
    assert_refused(PERPLEXITY, &args("33"), "context is 32 tokens");
}
