//! A checkpoint's settings for generation and for sentence vectors. `tools/checkpoint_settings.py` makes the values.

use std::collections::BTreeSet;

use omega::data::text::{Mask, Vocabulary};
use omega::io::{read_text, write_file};
use omega::models::{LanguageModel, SentencePipeline};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

fn with_files(model: &str, files: &[(&str, &Value)]) -> (TempDir, Pretrained) {
    let folder = tempfile::tempdir().unwrap();
    copy(model, folder.path());
    files.iter().for_each(|(name, json)| write_file(folder.path().join(name), json.to_string()).unwrap());
    let files = Pretrained::open(&folder).unwrap();
    (folder, files)
}

fn generating(settings: &Value) -> (TempDir, Pretrained) {
    with_files("gpt2", &[("generation_config.json", settings)])
}

#[test]
fn penalties_give_the_tokens_of_transformers() {
    let model: TinyGpt2 = load("gpt2");
    for line in read_text(stored("generations.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let settings = generating(&case["settings"]).1.generation(13).unwrap();
        assert_eq!(
            json!(Vec::from_iter(model.generate(&[3, 7, 1], &settings).unwrap())),
            case["tokens"],
            "{line}"
        );
    }
}

#[test]
fn a_beam_search_finds_the_sequences_and_scores_of_transformers() {
    let (model, prompt) = (load::<TinyLlama>("llama"), [3, 7, 1]);
    for line in read_text(stored("beam_searches.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let settings = generating(&case["settings"]).1.generation(10).unwrap();
        let beams = model.beam_search(&prompt, &settings).unwrap();
        assert_eq!(
            json!(Vec::from_iter(beams.iter().map(|beam| beam.completion.tokens()))),
            case["beams"],
            "{line}"
        );
        let scores: Vec<f32> = serde_json::from_value(case["scores"].clone()).unwrap();
        assert_close(&Vec::from_iter(beams.iter().map(|beam| beam.score)), &scores);

        assert_eq!(json!(Vec::from_iter(model.generate(&prompt, &settings).unwrap())), case["beams"][0]);
        let batch = model.generate_batch(&[prompt; 2], &settings).unwrap();
        assert_eq!(
            Vec::from_iter(batch.map(|one| json!(one.tokens()))),
            [0, 0].map(|at| case["beams"][at].clone())
        );
    }
}

#[test]
fn a_checkpoints_stop_strings_are_followed() {
    // Token 12 is `m`, and 20 is `u`.
    let (folder, files) = generating(&json!({"stop_strings": ["umu"]}));
    let letters = Vocabulary::characters().without_special_tokens().fit(&"abcdefghijklmnopqrstuvwx").unwrap();
    letters.save(folder.path().join("tokenizer.json")).unwrap();
    let (model, settings) = (load::<TinyGpt2>("gpt2"), files.generation(13).unwrap());
    assert_eq!(Vec::from_iter(model.generate(&[3, 7, 1], &settings).unwrap()), [12, 20, 20, 12, 20]);
}

#[test]
fn a_checkpoint_that_samples_is_sampled_within_its_limits() {
    let model: TinyGpt2 = load("gpt2");
    let firsts = |settings: Value| {
        let settings = generating(&settings).1.generation(1).unwrap();
        let first = |seed| model.generate(&[3, 7, 1], &settings.clone().seed(seed)).unwrap();
        (0..40).flat_map(first).collect::<BTreeSet<_>>()
    };
    assert_eq!(firsts(json!({"do_sample": true, "top_k": 2})), [12, 20].into());
    assert_eq!(firsts(json!({"do_sample": true, "min_p": 1.0})), [12].into());
    assert_eq!(firsts(json!({"temperature": 9.0})), [12].into());
}

#[test]
fn a_setting_that_generation_would_miss_is_refused() {
    let penalised = generating(&json!({"repetition_penalty": 1.3}));
    assert_error(penalised.1.stop_tokens(), &["`repetition_penalty` is 1.3", "files.generation"]);
    assert_error(generating(&json!({"num_beams": 4, "do_sample": true})).1.generation(9), &["`do_sample`"]);
    assert_error(generating(&json!({"num_beams": 9999})).1.generation(9), &["`num_beams` is 9999"]);
    assert_error(generating(&json!({"forced_eos_token_id": 0})).1.generation(9), &["`forced_eos_token_id`"]);
    let neutral = json!({"repetition_penalty": 1, "num_beams": 1, "min_length": 0, "bad_words_ids": null});
    assert_eq!(generating(&neutral).1.stop_tokens().unwrap(), [2]);
}

#[test]
fn a_sentence_model_pools_as_its_files_say() {
    // One text of three tokens, with padding on both sides.
    let features =
        Tensor::<shape![Batch, Seq, 1]>::from_vec(vec![50.0, -6.0, -1.0, -2.0, 50.0], &[1, 5]).unwrap();
    let real = Mask::from_vec(vec![false, true, true, true, false], &[1, 5]).unwrap();
    let pipeline = |kinds: &[&str], pooling: Value| {
        let modules =
            kinds.iter().map(|kind| json!({"type": format!("models.{kind}"), "path": kind})).collect();
        SentencePipeline::of(
            &with_files("bert", &[("modules.json", &modules), ("Pooling/config.json", &pooling)]).1,
        )
    };
    let usual = ["Transformer", "Pooling"];
    for (pooling, wanted) in [
        (json!({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}), -6.0),
        (json!({"pooling_mode_mean_tokens": true}), -3.0),
        (json!({"pooling_mode": "max"}), -1.0),
        (json!({"pooling_mode": "lasttoken"}), -2.0),
        (json!({"pooling_mode": "weightedmean"}), -14.0 / 6.0),
        (json!({"pooling_mode_mean_sqrt_len_tokens": true}), -9.0 / 3f32.sqrt()),
    ] {
        assert_close(&pipeline(&usual, pooling).unwrap().vectors(&features, &real).to_vec(), &[wanted]);
    }
    let normalised = pipeline(&["Transformer", "Pooling", "Normalize"], json!({})).unwrap();
    assert_close(&normalised.vectors(&features, &real).to_vec(), &[-1.0]);
    assert_error(pipeline(&["Transformer", "Pooling", "Dense"], json!({})), &["modules.json", "Dense"]);
    let both = json!({"pooling_mode_cls_token": true, "pooling_mode_max_tokens": true});
    assert_error(pipeline(&usual, both), &["`pooling_mode_max_tokens` is true"]);
}

#[test]
fn a_sentence_models_prompt_is_followed_and_its_other_modules_are_saved() {
    let prompts = json!({"prompts": {"query": "Query: "}, "default_prompt_name": "query"});
    let casing = json!({"do_lower_case": true});
    let files = [("config_sentence_transformers.json", &prompts), ("sentence_bert_config.json", &casing)];
    assert_eq!(SentencePipeline::of(&with_files("bert", &files).1).unwrap().text("Cats "), "query: cats");

    let dense = [("modules.json", &json!([{"path": "2_Dense"}])), ("2_Dense/model.safetensors", &json!(7))];
    let ((_source, files), out) = (with_files("bert", &dense), tempfile::tempdir().unwrap());
    files.save(&files.load::<TinyBert>(Device::CPU).unwrap(), &out).unwrap();
    assert_eq!(read_text(out.path().join(dense[1].0)).unwrap(), "7");
}
