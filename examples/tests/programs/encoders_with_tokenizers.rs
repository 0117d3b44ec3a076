//! `embed` and `label_text` on the tiny checkpoints that `tests/tools/tiny_encoders.py` saved.

use omega::io::load_tensors;
use serde_json::{Value, json};

use crate::{report, run};

const EMBED: &str = env!("CARGO_BIN_EXE_embed");
const LABEL_TEXT: &str = env!("CARGO_BIN_EXE_label_text");
const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tests/encoders/stored");

fn on(program: &str, model: &str, args: &[&str]) -> Value {
    report(program, &[&["--json", "--model", &format!("{STORED}/{model}")], args].concat())
}

/// Asserts that `found` is how the stored values `name` start.
#[track_caller]
fn assert_starts(name: &str, found: &Value) {
    let wanted = load_tensors(format!("{STORED}/expected.safetensors")).unwrap()[name].to_vec::<f32>();
    let found: Vec<f32> = serde_json::from_value(found.clone()).unwrap();
    assert!(!found.is_empty() && found.iter().zip(&wanted).all(|(one, other)| (one - other).abs() < 1e-5));
}

#[test]
fn embed_takes_a_distilbert_and_its_prompt() {
    assert_starts(
        "sentences.query",
        &on(EMBED, "sentences", &["A dog ran.", "--prompt-name", "query"])["vectors"][0],
    );
}

#[test]
fn label_text_runs_the_head_that_a_checkpoint_has() {
    assert_starts("reranker", &on(LABEL_TEXT, "reranker", &["who sat?", "--pair", "the"])["logits"]);
    let answer = on(LABEL_TEXT, "bert_span", &["Who sat?", "--pair", "Café cats sat on the mat."]);
    assert_starts("answer.score", &json!([answer["score"]]));

    let tagged = on(LABEL_TEXT, "bert_token", &["Cats"]);
    assert_eq!(tagged["tokens"], json!(["[CLS]", "cat", "##s", "[SEP]"]));
    let logits: [[f32; 3]; 4] = serde_json::from_value(tagged["logits"].clone()).unwrap();
    let best = logits
        .map(|row| ["low", "middle", "high"][(0..3).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap()]);
    assert_eq!(tagged["labels"], json!(best));
    assert_eq!(on(LABEL_TEXT, "bert_masked", &["[MASK] cat [MASK]"])["logits"].as_array().unwrap().len(), 2);
}

#[test]
fn label_text_says_what_is_missing() {
    for (model, problem) in [("bert_span", "--pair"), ("bert_masked", "[MASK]"), ("sentences", "ForMaskedLM")]
    {
        let output = run(LABEL_TEXT, &["--model", &format!("{STORED}/{model}"), "the cat"]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(problem), "{message}");
    }
}
