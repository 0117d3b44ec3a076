//! Checkpoints that leave out the base under adapters. `tools/tiny_peft.py` made the fixture.

use omega::data::InMemory;
use omega::models::{AnyLlama, LanguageModel, Lora};
use omega::optim::WeightAverage;
use omega::train::{Checkpoint, Checkpoints};

use super::*;

fn adapted() -> AnyLlama {
    let mut model: AnyLlama = load("llama_odd");
    // What was frozen before is part of the base too.
    model.model.layers[0].freeze();
    Lora::load_peft(&mut model, stored("peft_llama")).unwrap();
    model
}

fn logits(model: &AnyLlama) -> Vec<f32> {
    model.predict(tokens()).to_vec()
}

/// The names in `part` that are no adapter's.
fn base_in(checkpoint: &Checkpoint, part: &str) -> Vec<String> {
    assert!(checkpoint.has(part));
    checkpoint.get(part).into_keys().filter(|name| !name.contains("lora_")).collect()
}

fn doubled(param: &omega::module::DynParam) {
    param.set(&(param.value() * 2.0)).unwrap();
}

/// The fixture must never be made again.
#[test]
fn format_2_restores_the_adapters_onto_their_own_base_only() {
    let checkpoint = Checkpoint::load(stored("checkpoint-format-2.safetensors")).unwrap();
    let mut model = adapted();
    model.named_params().iter().filter(|(_, param)| !param.is_frozen()).for_each(|(_, param)| doubled(param));
    let mut other = model.clone();
    // The same values in another storage form are the same base.
    model.model.embed_tokens.weight.set(&model.model.embed_tokens.weight.value()).unwrap();
    checkpoint.restore_model("model", &mut model).unwrap();
    let wanted = &load_tensors(stored("peft.safetensors")).unwrap()["peft_llama.logits"];
    assert_close(&logits(&model), &wanted.to_vec());

    checkpoint.restore_model("model", &mut other.clone()).unwrap();
    doubled(other.model.norm.weight.as_dyn());
    let (before, problem) = (logits(&other), "another base model: `model.norm.weight` has other values");
    assert_error(checkpoint.restore_model("model", &mut other), &["checkpoint-format-2", problem]);
    assert_eq!(logits(&other), before);
    assert_error(checkpoint.restore_model("model", &mut TinyGpt2::new()), &["another base model"]);
}

#[test]
fn a_run_resumes_bit_identical_with_its_best_weights_and_average() {
    let data = InMemory::new((tokens(), tokens())).unwrap().batches(1);
    let run = |folder: &Path, epochs| {
        let mut model = adapted();
        let mut average = WeightAverage::new(&model, 0.5);
        // Training makes this validation worse, so the best weights are the first.
        let loss = |model: &AnyLlama, (ids, targets): &(Ids, Ids), cx: &Ctx| {
            model.next_token_loss(ids, targets, cx) * if cx.is_train() { 1.0 } else { -1.0 }
        };
        let trainer = Trainer::custom(&mut model, AdamW::new(1e-2), loss).validate(&data).keep_best().quiet();
        let checkpoints = Checkpoints::new(folder).resume(true);
        trainer.callback(&mut average).epochs(epochs).checkpoints(checkpoints).fit(&data).unwrap();
        [logits(&model), logits(average.model())]
    };
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    run(folders[0].path(), 2);
    assert_eq!(run(folders[0].path(), 3), run(folders[1].path(), 3));

    let path = folders[0].path().join("step-00000006.safetensors");
    assert!(fs::read(&path).unwrap().windows(9).any(|word| word == b"version=2"));
    for part in ["model", "best", "average.0.5"] {
        assert_eq!(base_in(&Checkpoint::load(&path).unwrap(), part), [""; 0]);
    }
}

#[test]
fn what_may_have_changed_since_the_adapters_were_attached_is_saved() {
    let mut model = adapted();
    let saved = |model: &AnyLlama| Checkpoint::new(0).put_model("model", model).clone();
    doubled(model.model.norm.weight.as_dyn());
    model.lm_head.weight.unfreeze();
    model.lm_head.weight.freeze();
    assert_eq!(base_in(&saved(&model), "model"), ["lm_head.weight", "model.norm.weight"]);

    // As from format 1, a base that came from a checkpoint stays in the next one.
    let (mut whole, folder) = (Checkpoint::new(0), tempfile::tempdir().unwrap());
    model.save(folder.path().join("all")).unwrap();
    whole.put("model", load_tensors(folder.path().join("all")).unwrap());
    let mut resumed = adapted();
    whole.restore_model("model", &mut resumed).unwrap();
    assert_eq!(base_in(&saved(&resumed), "model"), base_in(&whole, "model"));

    Lora::remove(&mut model);
    assert_eq!(base_in(&saved(&model), "model").len(), model.named_params().len());
}
