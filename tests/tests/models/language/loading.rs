use omega::io::save_tensors;
use omega::models::Hub;
use tempfile::TempDir;

use super::*;

/// A copy of a stored model whose `config.json` has `old` replaced.
fn edited(name: &str, old: &str, new: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy(name, folder.path());
    let path = folder.path().join("config.json");
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains(old), "{old}");
    fs::write(path, text.replacen(old, new, 1)).unwrap();
    folder
}

/// A copy of a stored model whose tensors are renamed, or left out for `None`.
fn renamed(name: &str, rename: impl Fn(&str) -> Option<String>, more: &[(&str, DynTensor)]) -> TempDir {
    let folder = edited(name, "{", "{");
    let path = folder.path().join("model.safetensors");
    let kept =
        load_tensors(&path).unwrap().into_iter().filter_map(|(name, value)| Some((rename(&name)?, value)));
    let all: Vec<_> =
        kept.chain(more.iter().map(|(name, value)| (name.to_string(), value.clone()))).collect();
    save_tensors(path, all.iter().map(|(name, value)| (name, value))).unwrap();
    folder
}

fn open<M: Architecture>(folder: impl AsRef<Path>) -> omega::Result<M> {
    Pretrained::open(folder.as_ref())?.load(Device::CPU)
}

#[test]
fn other_sizes_are_an_error_with_both_values() {
    let problems =
        ["config.json", "`n_head` is 2 in the file but 4 in the model", "`n_layer` is 2 in the file but 3"];
    assert_error(open::<Gpt2<24, 16, 8, 4, 3>>(stored("gpt2")), &problems);
    assert_error(open::<TinyLlama>(stored("gpt2")), &[r#"`model_type` is "gpt2" in the file but "llama""#]);
    assert_error(open::<TinyGpt2>(edited("gpt2", "\"n_head\"", "\"heads\"")), &["`n_head` is missing"]);
}

#[test]
fn a_setting_that_the_model_cannot_follow_is_an_error() {
    for (old, new, problem) in [
        ("gelu_new", "mish", r#"`activation_function` is "mish" in the file but one of ["gelu""#),
        ("_layer_idx\": false", "_layer_idx\": true", "is true in the file but false in the model"),
        ("1e-05", "\"small\"", "`layer_norm_epsilon`: invalid type"),
        ("\"attn_pdrop\": 0.1", "\"attn_pdrop\": 2", "`attn_pdrop` is 2 in the file but from 0 to 1"),
        ("\"tie_word_embeddings\": true", "\"tie_word_embeddings\": false", "`lm_head.weight` is missing"),
        ("{", "[", "not a JSON object"),
    ] {
        assert_error(open::<TinyGpt2>(edited("gpt2", old, new)), &[problem]);
    }
    for (old, new, problem) in [
        ("\"silu\"", "\"gelu\"", r#"`hidden_act` is "gelu" in the file but "silu" in the model"#),
        ("\"llama3\"", "\"yarn\"", r#"`rope_parameters.rope_type` is "yarn" in the file"#),
        ("\"factor\"", "\"stretch\"", "`rope_parameters.factor` is missing"),
        ("\"head_dim\": 8", "\"head_dim\": 4", "`head_dim` is 4 in the file but 8"),
        ("\"tie_word_embeddings\": false", "\"tie_word_embeddings\": true", "tied in the model but differ"),
    ] {
        assert_error(open::<TinyLlama>(edited("llama", old, new)), &[problem]);
    }
}

#[test]
fn older_spellings_of_names_load() {
    let mask = [("h.0.attn.bias", Tensor::<shape![16, 16]>::ones(&[]).into_dyn())];
    let folder = renamed("gpt2", |name| Some(name.replace("transformer.", "")), &mask);
    assert_close(&open::<TinyGpt2>(folder).unwrap().predict(tokens()).to_vec(), &expected("gpt2.logits"));

    let old = |name: &str| name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
    let folder = renamed("bert", |name| (!name.contains("pooler")).then(|| old(name)), &[]);
    let (model, whole) = (open::<TinyBert>(folder).unwrap(), load::<TinyBert>("bert"));
    assert_eq!(model.input_norm.weight.value().to_vec(), whole.input_norm.weight.value().to_vec());
    assert!(model.pooler.is_none() && whole.pooler.is_some());
}

#[test]
fn missing_extra_and_damaged_weights_are_named() {
    let folder = renamed("llama_options", |name| Some(name.replace("1.self_attn.k_proj.weight", "key")), &[]);
    let problems =
        ["`model.layers.1.self_attn.k_proj.weight` is missing", "`model.layers.key` is in the file but not"];
    assert_error(open::<TinyLlama>(folder), &problems);

    let (folder, name) = (edited("llama", "{", "{"), "model-00002-of-00002.safetensors");
    let shard = folder.path().join(name);
    fs::write(&shard, &fs::read(&shard).unwrap()[..3000]).unwrap();
    assert_error(open::<TinyLlama>(&folder), &[name, "cut off"]);
    fs::remove_file(&shard).unwrap();
    assert_error(open::<TinyLlama>(&folder), &["there is no model-00002"]);

    let index = folder.path().join("model.safetensors.index.json");
    fs::write(&index, r#"{"weight_map": {"lm_head.weight": "../other.safetensors"}}"#).unwrap();
    assert_error(open::<TinyLlama>(&folder), &["`../other.safetensors` is not the name of a file in here"]);
    fs::remove_file(&index).unwrap();
    assert_error(open::<TinyLlama>(&folder), &["there is no model.safetensors"]);
}

#[test]
fn saving_keeps_the_other_settings_and_files() {
    let (files, folder) = (Pretrained::open(stored("llama")).unwrap(), tempfile::tempdir().unwrap());
    files.save(&files.load::<TinyLlama>(Device::CPU).unwrap(), &folder).unwrap();
    let saved = Pretrained::open(&folder).unwrap();
    assert_eq!(saved.config().get("bos_token_id").unwrap(), Some(1));
    assert_eq!(saved.config().get("dtype").unwrap(), Some(String::from("float32")));
    assert_eq!(saved.stop_tokens().unwrap(), [2]);
    assert!(saved.file("generation_config.json").unwrap().is_some());
    assert_eq!(saved.file("tokenizer.json").unwrap(), None);
    assert_close(&open::<TinyLlama>(&folder).unwrap().predict(tokens()).to_vec(), &expected("llama.logits"));
}

#[test]
fn a_name_opens_offline_from_the_standard_cache() {
    let cache = tempfile::tempdir().unwrap();
    let model = cache.path().join("models--owner--tiny");
    for (revision, commit, name) in [("main", "a1", "gpt2"), ("v2", "b2", "gpt2_options")] {
        copy(name, &model.join("snapshots").join(commit));
        omega::io::write_file(model.join("refs").join(revision), commit).unwrap();
    }
    let hub = Hub::new().cache(cache.path()).offline(true);
    for (name, values) in
        [("owner/tiny", "gpt2"), ("owner/tiny@v2", "gpt2_options"), ("owner/tiny@a1", "gpt2")]
    {
        let model: TinyGpt2 = hub.open(name).unwrap().load(Device::CPU).unwrap();
        assert_close(&model.predict(tokens()).to_vec(), &expected(&format!("{values}.logits")));
    }
    assert_error(hub.open("owner/other"), &["owner/other", "HF_HUB_OFFLINE"]);
    assert_error(hub.open("owner/tiny").unwrap().tokenizer(), &["has no tokenizer.json", "HF_HUB_OFFLINE"]);
    for name in ["./tiny", "a/b/c", "", "owner/tiny@../main"] {
        assert_error(hub.open(name), &["there is no such folder"]);
    }
    assert_error(hub.open(stored("lora.safetensors")), &["this is a file"]);
}
