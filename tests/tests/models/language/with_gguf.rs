//! GGUF files and quantised weights. `tools/tiny_gguf.py` makes the stored files and values.

use std::fs;
use std::path::PathBuf;

use omega::data::InMemory;
use omega::data::text::Ids;
use omega::inspect::Summary;
use omega::io::load_tensors;
use omega::models::{
    AnyLlama, AutoLanguageModel, ChatTemplate, LanguageModel, Lora, Message, Pretrained, Role,
};
use omega::module::{BlockFormat, StorageForm};
use omega::onnx::Export;
use omega::prelude::*;
use omega::train::{Checkpoint, Checkpoints};
use serde_json::{Value, from_value};

use super::{assert_close, assert_error, stored};

fn file(name: &str) -> PathBuf {
    stored(&format!("gguf/{name}.gguf"))
}

fn expected() -> Value {
    fs::read_to_string(stored("gguf/expected.json")).unwrap().parse().unwrap()
}

fn floats(list: &Value) -> Vec<f32> {
    from_value(list.clone()).unwrap()
}

fn ids() -> Ids {
    Ids::from_vec(vec![3, 7, 1, 20, 9, 4, 4], &[1, 7]).unwrap()
}

fn logits(model: &impl LanguageModel) -> Vec<f32> {
    let cx = Ctx::eval();
    model.head().weight.linear(&model.features(ids(), &cx), None, &cx).to_vec()[6 * 300..][..24].to_vec()
}

fn mixed() -> AnyLlama {
    Pretrained::open(file("mixed")).unwrap().load(Device::CPU).unwrap()
}

fn forms(model: &impl Module) -> Vec<StorageForm> {
    model.named_params().iter().map(|(_, param)| param.storage_form()).collect()
}

#[test]
fn each_family_gives_the_logits_of_a_plain_pass() {
    for name in ["llama3", "qwen2", "qwen3"].into_iter().take(if cfg!(feature = "decoders") { 3 } else { 1 })
    {
        let model: AutoLanguageModel = Pretrained::open(file(name)).unwrap().load(Device::CPU).unwrap();
        assert_close(&logits(&model), &floats(&expected()[name]["logits"]));
    }
}

#[test]
fn each_format_has_the_values_of_the_gguf_package() {
    let (model, expected) = (mixed(), &expected()["mixed"]);
    let (attention, mlp) = (&model.model.layers[0].self_attn, &model.model.layers[0].mlp);
    let fused = attention.in_proj_weight.as_dyn().value();
    let matrices = [
        ("token_embd", model.lm_head.weight.as_dyn().value()),
        ("attn_q", fused.narrow(0, 0, 32)),
        ("attn_k", fused.narrow(0, 32, 16)),
        ("attn_v", fused.narrow(0, 48, 16)),
        ("attn_output", attention.out_proj.weight.as_dyn().value()),
        ("ffn_gate", mlp.gate_proj.weight.as_dyn().value()),
        ("ffn_up", mlp.up_proj.weight.as_dyn().value()),
        ("ffn_down", mlp.down_proj.weight.as_dyn().value()),
    ];
    for (name, matrix) in matrices {
        assert_close(&matrix.sum(0).to_vec(), &floats(&expected["sums"][name]));
    }
    assert_eq!(model.lm_head.weight.storage_form(), StorageForm::Quantized(BlockFormat::Q6_K));

    // The inputs of products are rounded to 8 bits, until the weights are written.
    let wanted = floats(&expected["logits"]);
    for (found, wanted) in logits(&model).iter().zip(&wanted) {
        assert!((found - wanted).abs() < 0.08, "{found} is not {wanted}");
    }
    model.for_each_param(|_, param| param.set(&param.value()).unwrap());
    assert!(forms(&model).iter().all(|form| *form == StorageForm::F32));
    assert_close(&logits(&model), &wanted);
}

#[test]
fn the_tokenizer_and_the_template_come_from_the_file() {
    let expected = expected();
    for name in ["mixed", "llama3", "qwen2", "qwen3"] {
        let files = Pretrained::open(file(name)).unwrap();
        let tokenizer = files.tokenizer().unwrap();
        for (at, text) in from_value::<Vec<String>>(expected["texts"].clone()).unwrap().iter().enumerate() {
            let ids = tokenizer.with_special_tokens().encode(text).unwrap();
            assert_eq!(Value::from(ids), expected[name]["ids"][at], "{name}: {text:?}");
            assert_eq!(tokenizer.decode(&tokenizer.encode(text).unwrap()).unwrap(), *text, "{name}");
        }
        assert_eq!(files.stop_tokens().unwrap(), [2]);
        let template = ChatTemplate::of(&files).unwrap().unwrap();
        let chat = tokenizer.encode(&template.prompt(&[Message::new(Role::User, "a</s>")])).unwrap();
        assert_eq!(Vec::from_iter(chat.into_iter().filter(|&id| id < 3)), [1, 2], "{name}");
    }
}

#[test]
fn it_saves_as_transformers_files() {
    let (files, folder) = (Pretrained::open(file("mixed")).unwrap(), tempfile::tempdir().unwrap());
    files.save(&mixed(), folder.path()).unwrap();
    let saved = Pretrained::open(folder.path()).unwrap();
    assert_close(
        &logits(&saved.load::<AnyLlama>(Device::CPU).unwrap()),
        &floats(&expected()["mixed"]["logits"]),
    );
    let ids = saved.tokenizer().unwrap().encode("the cats sat").unwrap();
    assert_eq!(Value::from(ids), expected()["mixed"]["ids"][0]);
    assert!(ChatTemplate::of(&saved).unwrap().is_some());
}

#[test]
fn a_damaged_file_is_refused() {
    let (sound, folder) = (fs::read(file("mixed")).unwrap(), tempfile::tempdir().unwrap());
    let refused = |bytes: &[u8], problem: &str| {
        let path = folder.path().join("bad.gguf");
        fs::write(&path, bytes).unwrap();
        let outcome = Pretrained::open(path)
            .and_then(|files| files.tokenizer().and(files.load::<AnyLlama>(Device::CPU)));
        assert_error(outcome, &["bad.gguf", problem]);
    };
    refused(&[], "cut off");
    refused(&sound[..2000], "cut off");
    refused(&sound[..sound.len() - 1], "cut off");
    refused(
        &[&sound[..20_000], &[255; 210], &sound[20_210..]].concat(),
        "`token_embd.weight`: a block's scale",
    );
    refused(b"version https://git-lfs", "Git LFS");
    refused(b"{\"model_type\": 1}", "not GGUF");
    // After a key come its type and its value. After a matrix's name come its rank, sizes, type and offset.
    let changes: [(&str, usize, &[u8], &str); 13] = [
        ("GGUF", 0, &[0, 0, 0, 3], "little-endian"),
        ("GGUF", 4, &[255; 8], "the limit is"),
        ("general.architecture", 12, b"mamba", "`mamba`"),
        ("llama.block_count", 4, &[255, 255, 255, 0], "num_hidden_layers"),
        ("llama.attention.head_count", 4, &[0], "head_count` is 0"),
        ("tokenizer.ggml.pre", 12, b"xy", "`xyollm`"),
        ("tokenizer.ggml.tokens", 4, &[9], "neither numbers nor text"),
        ("tokenizer.ggml.tokens", 8, &[255; 8], "cut off or damaged"),
        ("tokenizer.ggml.eos_token_id", 4, &[0, 0, 1], "is 65536, but there are"),
        ("attn_q.weight", 4, &[1, 1], "its type cannot hold"),
        ("attn_q.weight", 12, &[255; 8], "its type cannot hold"),
        ("attn_q.weight", 20, &[10], "type 10"),
        ("attn_q.weight", 24, &[0; 8], "overlaps"),
    ];
    for (name, skipped, new, problem) in changes {
        let at = sound.windows(name.len()).position(|bytes| bytes == name.as_bytes()).unwrap()
            + name.len()
            + skipped;
        refused(&[&sound[..at], new, &sound[at + new.len()..]].concat(), problem);
    }
}

#[test]
fn quantize_rounds_as_the_gguf_package_does() {
    let values = Vec::from_iter((0..64).map(|at| (at * 37 % 101 - 40) as f32 / 7.0));
    for &format in BlockFormat::ALL {
        let mut weight = Param::from(Tensor::<shape![1, 64]>::from_vec(values.clone(), &[]).unwrap());
        weight.quantize(format).unwrap();
        let wanted = expected()["rounded"].get(format.to_string()).map_or(values.clone(), floats);
        assert_eq!(weight.value().to_vec(), wanted, "{format}");
        assert_eq!(weight.storage_form() == StorageForm::F32, format.block_len() > 64);
    }
}

#[test]
fn a_failed_quantize_changes_nothing() {
    let mut layers = (Linear::<32, 32>::new(), Linear::<32, 2>::new());
    layers.1.weight.set(&(layers.1.weight.value() * f32::NAN)).unwrap();
    assert_error(layers.quantize(BlockFormat::Q4_0), &["`1.weight`", "not finite"]);
    assert_eq!(forms(&layers), [StorageForm::F32; 4]);
}

#[test]
fn a_quantised_model_saves_and_loads() {
    let (model, mut other, folder) = (mixed(), mixed(), tempfile::tempdir().unwrap());
    let path = folder.path().join("model.safetensors");
    model.save(&path).unwrap();
    assert!(fs::metadata(&path).unwrap().len() < fs::metadata(file("mixed")).unwrap().len());
    other.for_each_param(|_, param| param.set(&(param.value() * 0.0)).unwrap());
    other.load(&path).unwrap();
    assert_eq!((forms(&other), logits(&other)), (forms(&model), logits(&model)));
}

/// The file has one block of Q8_0 with the scale 0.5 and the codes -16 to 15.
#[test]
fn the_first_version_of_the_saved_format_opens() {
    let (path, mut layer) = (stored("gguf/quantized-1.safetensors"), Linear::<32, 1>::new());
    let wanted = Vec::from_iter((-16..16).map(|code| code as f32 / 2.0));
    layer.load(&path).unwrap();
    assert_eq!(layer.weight.storage_form(), StorageForm::Quantized(BlockFormat::Q8_0));
    assert_eq!(layer.weight.value().to_vec(), wanted);
    assert_eq!(load_tensors(&path).unwrap()["weight"].to_vec::<f32>(), wanted);

    let sound = fs::read(path).unwrap();
    for (old, new, problem) in
        [(&b":1,"[..], &b":2,"[..], "version 2"), (b"Q8_0", b"Q4_0", "is not the quantised matrix")]
    {
        let at = sound.windows(old.len()).position(|bytes| bytes == old).unwrap();
        assert_error(layer.load_bytes(&[&sound[..at], new, &sound[at + old.len()..]].concat()), &[problem]);
    }
}

#[test]
fn gradients_are_those_of_the_dequantised_model() {
    let (model, wide) = (mixed(), mixed());
    wide.for_each_param(|_, param| param.set(&param.value()).unwrap());
    let [found, wanted] = [&model, &wide].map(|model| {
        let gradients = model.next_token_loss(&ids(), &ids(), &Ctx::train(0)).backward();
        Vec::from_iter(
            model.named_params().iter().map(|(_, param)| gradients.get(param).unwrap().to_vec::<f32>()),
        )
    });
    for (found, wanted) in found.iter().zip(&wanted) {
        let error: f32 = found.iter().zip(wanted).map(|(a, b)| (a - b).powi(2)).sum();
        assert!(error < 0.01 * wanted.iter().map(|b| b * b).sum::<f32>());
    }
}

#[test]
fn adapters_train_on_a_quantised_base_and_a_full_step_widens_it() {
    let (mut model, mut optimizer) = (mixed(), AdamW::new(1e-2));
    let mut step = |model: &mut AnyLlama| {
        let loss = model.next_token_loss(&ids(), &ids(), &Ctx::train(0));
        optimizer.step(model, &loss.backward());
        loss.item()
    };
    Lora::new(4).attach(&mut model, &["self_attn", "mlp"]).unwrap();
    let before = forms(&model);
    model.quantize(BlockFormat::Q4_0).unwrap();
    let losses = [(); 8].map(|()| step(&mut model));
    assert!(losses[7] < 0.5 * losses[0] && forms(&model) == before, "{losses:?}");
    model.unfreeze();
    step(&mut model);
    assert!(forms(&model).iter().all(|form| *form == StorageForm::F32));
}

#[test]
fn a_checkpoint_holds_a_quantised_model_or_recognises_it_as_the_base() {
    let folder = tempfile::tempdir().unwrap();
    let saved = |model: &AnyLlama| {
        let path = folder.path().join("checkpoint.safetensors");
        Checkpoint::new(1).put_model("model", model).save(&path).unwrap();
        Checkpoint::load(path).unwrap()
    };
    let (mut model, mut other) = (mixed(), mixed());
    other.for_each_param(|_, param| param.set(&(param.value() * 2.0)).unwrap());
    let mut doubled = other.clone();
    saved(&model).restore_model("model", &mut other).unwrap();
    assert_eq!((forms(&other), logits(&other)), (forms(&model), logits(&model)));

    for (seed, model) in (0..).zip([&mut model, &mut other, &mut doubled]) {
        Lora::new(2).seed(seed).attach(model, &["self_attn"]).unwrap();
    }
    saved(&model).restore_model("model", &mut other).unwrap();
    assert_error(saved(&model).restore_model("model", &mut doubled), &["another base model"]);
    Lora::merge(&mut other).unwrap();
    assert_eq!(other.model.layers[0].self_attn.in_proj_weight.storage_form(), StorageForm::F32);
}

#[test]
fn a_quantised_model_exports_its_values() {
    let mut layer = Linear::<32, 3>::new();
    layer.quantize(BlockFormat::Q4_0).unwrap();
    let (wide, folder) = (layer.clone(), tempfile::tempdir().unwrap());
    wide.weight.set(&wide.weight.value()).unwrap();
    let [found, wanted] = [&layer, &wide].map(|layer| {
        let (x, path) = (Tensor::<shape![Batch, 32]>::ones(&[2]), folder.path().join("a.onnx"));
        Export::new(layer, x.clone()).trace().unwrap().save(&path).unwrap();
        let summary: Value = Summary::new(layer, x).with_values().to_json().parse().unwrap();
        (fs::read(path).unwrap(), summary["parameters"][0]["values"].clone())
    });
    assert!(found == wanted && wanted.1.is_array());
}

#[test]
fn the_trainer_checks_and_saves_a_quantised_weight_that_gets_no_gradient() {
    let (mut layers, folder) =
        ((Linear::<32, 2>::new(), Linear::<32, 2>::new()), tempfile::tempdir().unwrap());
    layers.quantize(BlockFormat::Q8_0).unwrap();
    type Rows = Tensor<shape![Batch, 32]>;
    let data = InMemory::new(Rows::ones(&[2])).unwrap().batches(2);
    let loss = |layers: &(Linear<32, 2>, Linear<32, 2>), x: &Rows, cx: &Ctx| {
        let (weight, cx) = (layers.0.weight.as_dyn(), cx.with_nan_check());
        let y = weight.linear_rows(0..1, x.as_dyn(), None, omega::ops::Fused::NONE, &cx);
        y.sum_all().into_typed::<(), f32>().unwrap()
    };
    let trainer = Trainer::custom(&mut layers, Sgd::new(0.1), loss).quiet().epochs(1);
    trainer.checkpoints(Checkpoints::new(folder.path())).fit(&data).unwrap();
    assert_eq!(layers.0.weight.storage_form(), StorageForm::F32);
    assert_eq!(layers.1.weight.storage_form(), StorageForm::Quantized(BlockFormat::Q8_0));
}
