//! Qwen2, Qwen3, Mistral and Gemma 3. `tools/tiny_decoders.py` makes the stored models and values.

use omega::io::{read_text, write_file};
use omega::models::sizes::SizesOf;
use omega::models::*;
use omega::module::Past;
use serde_json::Value;

use super::fine_tuning::tune;
use super::loading::{edited, open};
use super::*;

const FAMILIES: [&str; 4] = ["qwen2", "qwen3", "mistral", "gemma3"];

fn expected(name: &str) -> Vec<f32> {
    load_tensors(stored("decoders.safetensors")).unwrap()[name].cast(DType::F32).to_vec()
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32]) {
    assert_eq!(found.len(), wanted.len());
    for (at, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= 1e-4, "{found} is not {wanted}, at {at}");
    }
}

fn logits(model: &AutoLanguageModel) -> Vec<f32> {
    model.predict(tokens()).to_vec()
}

#[test]
fn each_family_computes_generates_and_trains_as_in_transformers() {
    for name in FAMILIES {
        let mut model = AutoLanguageModel::open(stored(name), Device::CPU).unwrap();
        assert_close(&logits(&model), &expected(&format!("{name}.logits")));
        let greedy = model.generate(&[3, 7, 1], &Generation::new(13).greedy()).unwrap();
        assert_eq!(greedy.map(|id| id as f32).collect::<Vec<_>>(), expected(&format!("{name}.greedy")));
        assert_close(&tune(&mut model), &expected(&format!("{name}.losses")));
    }
}

#[test]
fn a_cache_keeps_to_the_windows_whatever_the_pieces() {
    for name in FAMILIES {
        let (model, mut past) = (load::<AutoLanguageModel>(name), Past::new());
        let pieces = [(0, 2), (2, 3), (5, 1), (6, 1)].map(|(start, len)| {
            let piece: Ids = tokens().into_dyn().narrow(1, start, len).into_typed().unwrap();
            past.advance(len, &Ctx::eval().no_grad(), |cx| model.forward(piece, cx)).into_dyn()
        });
        assert_close(
            &DynTensor::concat(&pieces.each_ref(), 1).to_vec(),
            &expected(&format!("{name}.logits")),
        );
    }
}

#[test]
fn each_family_saves_the_tensors_that_it_loaded() {
    for name in FAMILIES {
        let folder = tempfile::tempdir().unwrap();
        load::<AutoLanguageModel>(name).save_pretrained(&folder).unwrap();
        let [saved, original] = [folder.path(), &stored(name)].map(|folder| {
            let tensors = load_tensors(folder.join("model.safetensors")).unwrap().into_iter();
            Vec::from_iter(tensors.map(|(name, value)| (name, value.cast(DType::F32).to_vec::<f32>())))
        });
        assert_eq!(saved, original, "{name}");
        assert_close(&logits(&open(&folder).unwrap()), &expected(&format!("{name}.logits")));
    }
}

#[test]
fn other_settings_and_older_spellings_are_followed_and_saved() {
    for (at, line) in read_text(stored("decoder_variants.jsonl")).unwrap().lines().enumerate() {
        println!("{line}");
        let case: Value = serde_json::from_str(line).unwrap();
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        copy(case["weights"].as_str().unwrap(), folders[0].path());
        write_file(folders[0].path().join("config.json"), case["config"].to_string()).unwrap();
        let files = Pretrained::open(&folders[0]).unwrap();
        let model: AutoLanguageModel = files.load(Device::CPU).unwrap();
        files.save(&model, &folders[1]).unwrap();
        model.save_pretrained(&folders[2]).unwrap();
        for folder in folders {
            assert_close(&logits(&open(folder).unwrap()), &expected(&format!("variant.{at}")));
        }
    }
}

#[test]
fn a_family_may_have_fixed_sizes() {
    type Sizes = SizesOf<dim![12], dim![7], dim![2], dim![3], dim![1], dim![10]>;
    let model: DecoderWith<Qwen3, dim![24], dim![16], Sizes> = load("qwen3");
    assert_close(&model.predict(tokens()).to_vec(), &expected("qwen3.logits"));
    assert_error(open::<AnyQwen2>(stored("qwen3")), &[r#"`model_type` is "qwen3" in the file but "qwen2""#]);
}

#[test]
fn a_setting_that_a_family_cannot_follow_is_an_error() {
    for (name, old, new, problem) in [
        ("qwen2", "\"yarn\"", "\"longrope\"", r#"`rope_parameters.rope_type` is "longrope""#),
        ("qwen2", "\"full_attention\"", "\"linear_attention\"", "`layer_types` is"),
        ("qwen2", "\"full_attention\",", "", "for each of 3 layers"),
        ("qwen2", "\"use_sliding_window\": true", "\"use_sliding_window\": false", "with a window in use"),
        ("qwen2", "\"factor\"", "\"full_attention\": {}, \"factor\"", "the same for every layer"),
        (
            "qwen2",
            "\"qwen2\"",
            "\"qwen2_moe\"",
            r#"["gpt2", "llama", "qwen2", "qwen3", "mistral", "gemma3_text"]"#,
        ),
        ("qwen3", "\"head_dim\"", "\"other\"", "is [10] in the file but [128] in the model"),
        ("qwen3", "\"num_hidden_layers\": 3", "\"num_hidden_layers\": 4000000000", "less than the number"),
        ("mistral", "\"sliding_window\": 4", "\"sliding_window\": 0", "`sliding_window` is 0"),
        ("mistral", "{", "{\"partial_rotary_factor\": 0.5,", "`partial_rotary_factor` is 0.5"),
        ("gemma3", "attn_scalar\": 5", "attn_scalar\": 5.5", "is 5.5 in the file but a whole number"),
        ("gemma3", "\"linear\"", "null", "`rope_parameters.full_attention.rope_type` is missing"),
        ("gemma3", "\"linear\"", "\"other\"", "`rope_parameters.full_attention.rope_type`"),
        ("gemma3", "final_logit_softcapping\": null", "final_logit_softcapping\": 30", "no such setting"),
        (
            "gemma3",
            "bidirectional_attention\": false",
            "bidirectional_attention\": true",
            "is true in the file",
        ),
    ] {
        assert_error(open::<AutoLanguageModel>(edited(name, old, new)), &[problem]);
    }
}

#[test]
#[should_panic(expected = "the `config.json` of mistral cannot describe")]
fn a_model_that_its_family_cannot_describe_is_not_saved_as_another() {
    let mut model: AnyMistral = load("mistral");
    model.model.layers[1].self_attn.sliding_window = Some(2);
    model.save_pretrained(tempfile::tempdir().unwrap()).unwrap();
}

#[test]
fn chunks_and_batches_change_nothing_under_any_windows_or_scaling() {
    for (at, line) in read_text(stored("decoder_variants.jsonl")).unwrap().lines().enumerate() {
        let (case, folder) = (serde_json::from_str::<Value>(line).unwrap(), tempfile::tempdir().unwrap());
        copy(case["weights"].as_str().unwrap(), folder.path());
        write_file(folder.path().join("config.json"), case["config"].to_string()).unwrap();
        let (model, prompts) = (open::<AutoLanguageModel>(&folder).unwrap(), tokens().to_vec());
        let settings = Generation::new(3).greedy().log_probs(0).sliding();
        let (prompts, chunked) = ([&prompts[..], &prompts[7..]], settings.clone().prompt_chunk(3));
        for (prompt, found) in prompts.into_iter().zip(model.generate_batch(&prompts, &chunked).unwrap()) {
            let mut whole = model.generate(prompt, &settings).unwrap();
            assert_eq!(found.tokens(), Vec::from_iter(&mut whole), "{at}");
            let chosen = |steps: &[LogProbs]| Vec::from_iter(steps.iter().map(|step| step.chosen));
            assert_close(&chosen(found.log_probs()), &chosen(whole.log_probs()));
        }
    }
}
