//! Adapters in PEFT's format. `tools/tiny_peft.py` makes the stored adapters and values.

use std::collections::BTreeMap;

use omega::io::{read_text, write_file};
use omega::models::{AnyLlama, AutoLanguageModel, Lora};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::fine_tuning::tune;
use super::*;

const CASES: [(&str, &str); 2] = [("peft_llama", "llama_odd"), ("peft_gpt2", "gpt2_odd")];

fn expected(name: &str) -> Vec<f32> {
    load_tensors(stored("peft.safetensors")).unwrap()[name].to_vec()
}

fn logits(model: &AutoLanguageModel) -> Vec<f32> {
    model.predict(tokens()).to_vec()
}

fn adapted(base: &str, folder: impl AsRef<Path>) -> omega::Result<AutoLanguageModel> {
    let mut model = load(base);
    Lora::load_peft(&mut model, folder).map(|()| model)
}

fn values(file: impl AsRef<Path>) -> BTreeMap<String, Vec<f32>> {
    let tensors = load_tensors(file).unwrap().into_iter();
    tensors.map(|(name, value)| (name, value.cast(DType::F32).to_vec())).collect()
}

fn with_setting(key: &str, value: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy("peft_llama", folder.path());
    let path = folder.path().join("adapter_config.json");
    let mut config: Value = serde_json::from_str(&read_text(&path).unwrap()).unwrap();
    config[key] = value;
    write_file(path, config.to_string()).unwrap();
    folder
}

#[test]
fn its_adapters_compute_merge_and_train_as_in_peft() {
    for (name, base) in CASES {
        let (mut model, wanted) = (adapted(base, stored(name)).unwrap(), expected(&format!("{name}.logits")));
        assert_close(&logits(&model), &wanted);
        let (mut merged, folder) = (model.clone(), tempfile::tempdir().unwrap());
        model.save_pretrained(&folder).unwrap();
        assert_close(&tune(&mut model), &expected(&format!("{name}.losses")));
        Lora::merge(&mut merged).unwrap();
        assert_close(&logits(&merged), &wanted);
        assert_close(&logits(&AutoLanguageModel::open(&folder, Device::CPU).unwrap()), &wanted);
    }
}

#[test]
fn saving_gives_the_tensors_that_peft_wrote() {
    for (name, base) in CASES {
        let (folder, file) = (tempfile::tempdir().unwrap(), "adapter_model.safetensors");
        Lora::save_peft(&adapted(base, stored(name)).unwrap(), &folder).unwrap();
        assert_eq!(values(folder.path().join(file)), values(stored(name).join(file)));
        assert_close(&logits(&adapted(base, &folder).unwrap()), &expected(&format!("{name}.logits")));
    }
}

#[test]
fn queries_keys_and_values_have_an_adapter_each_or_share_one() {
    for (is_apart, factors) in [(true, 2 * (2 * (12 + 8))), (false, 2 * (12 + 40))] {
        let (mut model, folder) = (load::<AutoLanguageModel>("llama_odd"), tempfile::tempdir().unwrap());
        let count = model.param_count();
        match is_apart {
            true => Lora::new(2).alpha(5.0).attach_peft(&mut model, &["k_proj", "v_proj"]).unwrap(),
            false => Lora::new(2).alpha(5.0).attach(&mut model, &["in_proj_weight"]).unwrap(),
        }
        assert_eq!(model.param_count() - count, 3 * factors);
        assert_close(&logits(&model), &super::expected("llama_odd.logits"));
        let losses = tune(&mut model);
        assert!(losses[4] < losses[0]);
        Lora::save_peft(&model, &folder).unwrap();
        assert_close(&logits(&adapted("llama_odd", &folder).unwrap()), &logits(&model));
    }
}

#[test]
fn cross_attention_takes_its_own_rows_of_separate_adapters() {
    let mut model: AnyLlama = load("llama_odd");
    Lora::load_peft(&mut model, stored("peft_llama")).unwrap();
    let x = Tensor::<shape![Batch, Seq, omega::models::sizes::ModelWidth]>::normal(&[2, 3, 12], 0);
    let crossed = |model: &AnyLlama| {
        let layers = model.model.layers.iter();
        Vec::from_iter(
            layers
                .flat_map(|layer| layer.self_attn.forward_cross(x.clone(), &x, None, &Ctx::eval()).to_vec()),
        )
    };
    let beside = crossed(&model);
    Lora::merge(&mut model).unwrap();
    assert_close(&beside, &crossed(&model));
}

/// The fixture must never be made again.
#[test]
fn separate_adapters_have_version_2_of_the_own_format() {
    let (mut model, folder) = (load::<AutoLanguageModel>("llama_odd"), tempfile::tempdir().unwrap());
    let (fixture, saved) = (stored("lora-format-2.safetensors"), folder.path().join("saved"));
    Lora::load(&mut model, &fixture).unwrap();
    assert_close(&logits(&model), &expected("peft_llama.logits"));
    Lora::save(&model, &saved).unwrap();
    assert_eq!(values(&saved), values(&fixture));

    for (row, problem) in [(20, "rows of their own"), (33, "[7, 12] in the model"), (-1, "not whole")] {
        let mut bytes = fs::read(&fixture).unwrap();
        // The values' adapters start at row 32.
        let rows = bytes.as_chunks_mut().0.iter_mut().filter(|word| **word == 32i64.to_le_bytes());
        rows.for_each(|word| *word = i64::to_le_bytes(row));
        fs::write(&saved, bytes).unwrap();
        assert_error(Lora::load(&mut load::<AnyLlama>("llama_odd"), &saved), &[problem]);
    }
}

#[test]
fn what_is_not_plain_lora_on_linear_layers_is_an_error() {
    for (key, value) in [
        ("peft_type", json!("IA3")),
        ("use_dora", json!(true)),
        ("bias", json!("all")),
        ("init_lora_weights", json!("pissa")),
        ("modules_to_save", json!(["score"])),
        ("a_later_variant", json!({"size": 4})),
        ("alpha_pattern", json!({"[qv]_proj": 4})),
        ("alpha_pattern", json!({"q_proj": 4, "self_attn.q_proj": 5})),
    ] {
        assert_error(adapted("llama_odd", with_setting(key, value)), &["adapter_config.json", key]);
    }
    assert_error(adapted("llama", stored("peft_llama")), &["[24, 2] times [2, 12] in the file but [16, 16]"]);
    assert_error(adapted("gpt2_odd", stored("peft_llama")), &["lm_head.lora_A.weight` has no place"]);

    let (mut model, folder) = (load::<AnyLlama>("llama_options"), tempfile::tempdir().unwrap());
    assert_error(Lora::new(2).attach_peft(&mut model, &["lm_head"]), &["`lm_head`", "N.self_attn.q_proj"]);
    assert_error(Lora::save_peft(&model, &folder), &["no adapters"]);
    Lora::new(2).attach(&mut model, &["embed_tokens"]).unwrap();
    assert_error(Lora::save_peft(&model, &folder), &["`model.embed_tokens.weight`", "linear layers"]);
}
