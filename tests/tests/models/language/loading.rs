use omega::io::save_tensors;
use omega::models::{Config, Hub, Names};
use tempfile::TempDir;

use omega::module::StorageForm;

use super::*;

/// A copy of a stored model whose `config.json` has `old` replaced.
pub(super) fn edited(name: &str, old: &str, new: &str) -> TempDir {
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

pub(super) fn open<M: Architecture>(folder: impl AsRef<Path>) -> omega::Result<M> {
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
        ("{", "{\"is_causal\": false,", "`is_causal` is false in the file but true"),
        ("{", "{\"num_attention_heads\": 4,", "`num_attention_heads` is 4 in the file but 2"),
        ("{", "{\"quantization_config\": {},", "the model has no such setting"),
        ("{", "[", "not a JSON object"),
    ] {
        assert_error(open::<TinyGpt2>(edited("gpt2", old, new)), &[problem]);
    }
    for (old, new, problem) in [
        ("\"silu\"", "\"gelu\"", r#"`hidden_act` is "gelu" in the file but "silu" in the model"#),
        ("{", "{\"is_causal\": false,", "`is_causal` is false in the file but true"),
        ("{", "{\"sliding_window\": 4,", "`sliding_window` is 4 in the file but at least 16"),
        ("\"llama3\"", "\"longrope\"", r#"`rope_parameters.rope_type` is "longrope" in the file"#),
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
fn a_pretrained_model_keeps_its_files_form_and_outlives_them() {
    let folder = edited("llama", "{", "{");
    let model = open::<TinyLlama>(&folder).unwrap();
    fs::read_dir(&folder).unwrap().for_each(|file| fs::write(file.unwrap().path(), []).unwrap());
    assert_close(&model.predict(tokens()).to_vec(), &expected("llama.logits"));
    model.save_pretrained(&folder).unwrap();
    for (name, param) in open::<TinyLlama>(&folder).unwrap().named_params() {
        let form = if param.dims().len() == 2 { StorageForm::Bf16 } else { StorageForm::F32 };
        assert_eq!(param.storage_form(), form, "{name}");
    }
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
fn a_head_that_the_type_lacks_is_saved_again() {
    let original = load_tensors(stored("bert/model.safetensors")).unwrap();
    let words = "bert.embeddings.word_embeddings.weight";
    let source =
        renamed("bert", |name| Some(name.into()), &[("cls.decoder.weight", original[words].clone())]);
    let files = Pretrained::open(&source).unwrap();
    let model: TinyBert = files.load(Device::CPU).unwrap();
    assert!(files.notes()[0].contains("`classifier.weight`"), "{:?}", files.notes());
    model.words.weight.set(&model.words.weight.value().full_like(0.5)).unwrap();

    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    files.save(&model, &folders[0]).unwrap();
    model.clone().save_pretrained(&folders[1]).unwrap();
    files.save(&model, &source).unwrap();
    for folder in folders.iter().chain([&source]) {
        let saved = load_tensors(folder.path().join("model.safetensors")).unwrap();
        assert_eq!(saved.len(), original.len() + 1);
        for (name, value) in original.iter().filter(|(name, _)| *name != words) {
            assert_eq!(saved[name].to_vec::<f32>(), value.to_vec::<f32>(), "{name}");
        }
        // A tied copy follows the training.
        assert_eq!([words, "cls.decoder.weight"].map(|name| saved[name].to_vec::<f32>()), [[0.5; 24 * 8]; 2]);
        let class = Pretrained::open(folder).unwrap().config().get::<Vec<String>>("architectures").unwrap();
        assert_eq!(class.unwrap(), ["BertForSequenceClassification"]);
    }
}

#[test]
fn two_parameters_load_from_one_name_and_your_own_type_keeps_a_head_too() {
    network! { struct Twins { a: Linear<1, 1>(bias = false), b: Linear<1, 1>(bias = false) } }
    impl Architecture for Twins {
        fn fixed() -> Config {
            Config::new()
        }
        fn names() -> Names {
            Names::new().rename("a.", "shared.").rename("b.", "shared.").ignore("head.")
        }
    }
    let number = |value| Tensor::<shape![1, 1]>::ones(&[]).full_like(value).into_dyn();
    let folder = renamed("bert", |_| None, &[("shared.weight", number(3.0)), ("head.weight", number(4.0))]);
    let files = Pretrained::open(&folder).unwrap();
    let model: Twins = files.load(Device::CPU).unwrap();
    assert_eq!([model.a.weight.value().to_vec(), model.b.weight.value().to_vec()], [[3.0]; 2]);

    files.save(&model, &folder).unwrap();
    assert_eq!(
        load_tensors(folder.path().join("model.safetensors")).unwrap()["head.weight"].to_vec::<f32>(),
        [4.0]
    );
    model.b.weight.as_dyn().set(&number(5.0)).unwrap();
    assert_error(files.save(&model, &folder), &["differ", "`shared.weight`"]);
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
