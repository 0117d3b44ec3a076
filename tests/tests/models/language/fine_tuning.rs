use omega::loss::IGNORE;
use omega::models::{Gpt2Body, LanguageModel, Lora};

use super::*;

/// The losses of five steps, with no dropout.
pub(super) fn tune(model: &mut impl LanguageModel) -> Vec<f32> {
    const X: u32 = IGNORE;
    let targets = Ids::from_vec(vec![X, X, X, 9, 4, 4, X, X, 23, 5, 8, 0, X, X], &[2, 7]).unwrap();
    let mut optimizer = AdamW::new(1e-2);
    let step = |_| {
        let loss = model.next_token_loss(&tokens(), &targets, &Ctx::eval());
        optimizer.step(model, &loss.backward());
        loss.item()
    };
    (0..5).map(step).collect()
}

fn logits(model: &TinyGpt2) -> Vec<f32> {
    model.predict(tokens()).to_vec()
}

fn trained(model: &impl Module) -> Vec<String> {
    model.named_params().into_iter().filter(|(_, param)| !param.is_frozen()).map(|(name, _)| name).collect()
}

#[test]
fn losses_on_the_replies_follow_pytorch() {
    assert_close(&tune(&mut load::<TinyGpt2>("gpt2")), &expected("gpt2.losses"));
    assert_close(&tune(&mut load::<TinyGpt2>("gpt2_options")), &expected("gpt2_options.losses"));
    assert_close(&tune(&mut load::<TinyLlama>("llama")), &expected("llama.losses"));
    assert_close(&tune(&mut load::<TinyLlama>("llama_options")), &expected("llama_options.losses"));
}

#[test]
fn a_batch_with_no_target_has_no_loss() {
    let loss = TinyGpt2::new().next_token_loss(&tokens(), &tokens().full_like(IGNORE), &Ctx::eval());
    assert_eq!(loss.item(), 0.0);
    let _ = loss.backward();
}

#[test]
fn a_new_head_trains_on_a_frozen_body() {
    network! {
        struct Tagger: [Batch, Seq] of u32 -> [Batch, Seq, 3] {
            body: Gpt2Body<dim![24], 16, 8, 2, 2>, head: Linear<_, 3>,
        }
    }
    let tagger = Tagger { body: load::<TinyGpt2>("gpt2").transformer, head: Linear::new() };
    tagger.body.freeze();
    tagger.body.h[1].mlp.c_proj.unfreeze();
    let grads = cross_entropy(&tagger.forward(tokens(), &Ctx::train(0)), &tokens().zeros_like()).backward();
    let moved = tagger.named_params().into_iter().filter(|(_, param)| grads.get(param).is_some());
    let wanted = ["body.h.1.mlp.c_proj.weight", "body.h.1.mlp.c_proj.bias", "head.weight", "head.bias"];
    assert_eq!(moved.map(|(name, _)| name).collect::<Vec<_>>(), wanted);
}

#[test]
fn stored_adapters_compute_and_train_as_in_pytorch() {
    let mut model: TinyGpt2 = load("gpt2");
    Lora::load(&mut model, stored("lora.safetensors")).unwrap();
    assert_close(&logits(&model), &expected("lora.logits"));
    let copy = model.clone();
    assert_close(&tune(&mut model), &expected("lora.losses"));
    assert_close(&logits(&copy), &expected("lora.logits"));
    Lora::remove(&mut model);
    assert_eq!(logits(&model), logits(&load("gpt2")));
}

#[test]
fn adapters_start_as_nothing_save_alone_and_merge() {
    let (mut model, folder) = (load::<TinyGpt2>("gpt2"), tempfile::tempdir().unwrap());
    let count = model.param_count();
    // The head is also the embedding, which is no linear layer.
    Lora::new(2).alpha(4.0).attach(&mut model, &["h.1.attn", "c_fc", "wte"]).unwrap();
    assert_close(&logits(&model), &expected("gpt2.logits"));
    assert_eq!(model.param_count() - count, 2 * ((8 + 24) + (8 + 8) + 2 * (8 + 32) + (24 + 8)));
    assert_eq!((trained(&model).len(), &*trained(&model)[1]), (10, "transformer.wte.weight.lora_b"));
    let losses = tune(&mut model);
    assert!(losses[4] < losses[0] - 0.1, "{losses:?}");
    let (tuned, path) = (logits(&model), folder.path().join("adapters.safetensors"));

    Lora::save(&model, &path).unwrap();
    assert_eq!(load_tensors(&path).unwrap().len(), 15);
    let mut other: TinyGpt2 = load("gpt2");
    Lora::load(&mut other, &path).unwrap();
    assert_eq!(logits(&other), tuned);

    model.save_pretrained(&folder).unwrap();
    assert_close(&logits(&Pretrained::open(&folder).unwrap().load(Device::CPU).unwrap()), &tuned);
    Lora::merge(&mut model).unwrap();
    assert_close(&logits(&model), &tuned);
    assert_eq!((model.param_count(), trained(&model).len()), (count, model.named_params().len()));
}

#[test]
fn adapters_keep_a_fused_sum_and_relu_in_order() {
    network! {
        struct Net: [Batch, 4] -> [Batch, 4] { residual { fc: Linear<4, 4> }, Relu }
    }
    let (mut model, x) = (Net::new(), Tensor::<shape![Batch, 4]>::normal(&[9], 0));
    let (weight, bias) = (model.fc.weight.value(), model.fc.bias.as_ref().unwrap().value());
    Lora::new(2).attach(&mut model, &["fc"]).unwrap();
    let factors = &model.named_params()[1..3];
    factors.iter().for_each(|(_, factor)| factor.set(&factor.value().full_like(0.5)).unwrap());
    let wanted = (x.matmul(&(weight + 0.5).transpose()) + bias + &x).relu();
    assert_close(&model.predict(x).to_vec(), &wanted.to_vec());
}

#[test]
fn adapters_that_do_not_fit_change_nothing() {
    let (mut model, file) = (Gpt2::<24, 16, 4, 2, 1>::new(), stored("lora.safetensors"));
    assert_error(
        Lora::new(2).attach(&mut model, &["mlp", "q_proj"]),
        &["`q_proj`", "h.N.attn.in_proj_weight"],
    );
    assert_error(Lora::new(0).attach(&mut model, &["mlp"]), &["the rank is 0"]);
    assert_error(Lora::new(5).attach(&mut model, &["mlp"]), &["the rank 5", "[16, 4]"]);
    assert_error(Lora::load(&mut model, &file), &["[24, 2] times [2, 8] in the file but [12, 4]", "h.1."]);
    assert_error(
        Lora::load(&mut model, stored("gpt2/model.safetensors")),
        &["not a file that `Lora::save` wrote"],
    );
    assert_error(Lora::save(&model, tempfile::tempdir().unwrap().path().join("none")), &["no adapters"]);
    assert_eq!(trained(&model).len(), model.named_params().len());
    Lora::new(2).attach(&mut model, &["mlp"]).unwrap();
    assert_error(Lora::new(2).attach(&mut model, &["attn"]), &["has an adapter already"]);
}

#[test]
fn adapters_saved_alone_give_the_model_that_was_trained() {
    network! {
        struct Net: [Batch, 4] -> [Batch, 4] { fc: Linear<4, 4>, norm: BatchNorm1d<4> }
    }
    let (mut model, x) = (Net::new(), Tensor::<shape![Batch, 4]>::normal(&[9], 0));
    Lora::new(2).attach(&mut model, &["fc"]).unwrap();
    let grads = model.forward(x.clone() + 3.0, &Ctx::train(0)).square().mean_all().backward();
    AdamW::new(0.1).step(&mut model, &grads);
    assert_eq!(model.norm.running_mean.value().to_vec(), [0.0; 4]);

    let (mut other, folder) = (Net::new(), tempfile::tempdir().unwrap());
    Lora::save(&model, folder.path().join("adapters")).unwrap();
    Lora::load(&mut other, folder.path().join("adapters")).unwrap();
    assert_eq!(other.predict(x.clone()).to_vec(), model.predict(x).to_vec());
}

#[test]
fn merging_and_removing_restore_what_was_frozen() {
    let mut model: TinyGpt2 = load("gpt2");
    model.transformer.h[0].freeze();
    let before = trained(&model);
    Lora::new(2).attach(&mut model, &["mlp"]).unwrap();
    let mut copy = model.clone();
    Lora::merge(&mut model).unwrap();
    Lora::remove(&mut copy);
    assert_eq!([trained(&model), trained(&copy)], [before.clone(), before]);
}
