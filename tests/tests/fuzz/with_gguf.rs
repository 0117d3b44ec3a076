//! GGUF files, and safetensors with quantised matrices.

use omega::data::text::Ids;
use omega::models::{AutoLanguageModel, ChatTemplate, LanguageModel, Pretrained};
use omega::prelude::*;

use crate::readers::stored;
use crate::{fuzz, mutate};

/// Most of a file is its vocabulary and its weights. The settings before the one and the list after it matter more.
fn around_a_name(sound: &[u8], random: &mut omega::Random) -> Vec<u8> {
    let is_name = |bytes: &[u8]| {
        [&b"llama."[..], b"qwen3.", b".ggml.", b"weight", b"GGUF"].iter().any(|name| bytes.starts_with(name))
    };
    let names = Vec::from_iter((0..sound.len().min(10_000)).filter(|&at| is_name(&sound[at..])));
    let start = names[random.below(names.len())];
    let mut part = mutate::anywhere(&sound[start..start + 48], random);
    part.resize(48, 0);
    [&sound[..start], &part, &sound[start + 48..]].concat()
}

#[test]
fn gguf() {
    for name in ["mixed", "llama3", "qwen3"].into_iter().take(if cfg!(feature = "decoders") { 3 } else { 2 })
    {
        for change in [mutate::anywhere, around_a_name] {
            fuzz("a.gguf", &stored(&format!("models/language/stored/gguf/{name}.gguf")), change, |path| {
                let files = Pretrained::open(path)?;
                let model: AutoLanguageModel = files.load(Device::CPU)?;
                ChatTemplate::of(&files)?;
                let prompt = files.tokenizer()?.with_special_tokens().encode("the cat")?;
                let known =
                    prompt.into_iter().filter(|&id| (id as usize) < model.head().weight.as_dyn().dims()[0]);
                let ids = Vec::from_iter([0].into_iter().chain(known).take(model.context()));
                model.features(Ids::from_vec(ids.clone(), &[1, ids.len()])?, &Ctx::eval());
                Ok(())
            });
        }
    }
}

#[test]
fn quantized_weights() {
    let sound = stored("models/language/stored/gguf/quantized-1.safetensors");
    fuzz("a.safetensors", &sound, mutate::safetensors, |path| Linear::<32, 1>::new().load(path));
}
