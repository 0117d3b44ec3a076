//! `generate_images`, on a few of the shipped images.

use std::fs;
use std::path::Path;

use omega::data::image::read_image;
use serde_json::Value;

use crate::fashion::slice;
use crate::{report, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_generate_images");

/// Runs with `flags`, and gives the report and the image's file.
fn generate(data: &Path, out: &str, flags: &str) -> (Value, Vec<u8>) {
    let out = data.join(out);
    let paths = ["--json", "--data", data.to_str().unwrap(), "--out", out.to_str().unwrap()];
    let report = report(PROGRAM, &Vec::from_iter(paths.into_iter().chain(flags.split(' '))));
    assert_eq!(read_image(out.join("samples.png")).unwrap().dims()[2], 10 * 28 + 9 * 2);
    (report, fs::read(out.join("samples.png")).unwrap())
}

#[test]
fn a_vae_learns_to_draw_the_class_that_is_asked_for() {
    let data = slice(256);
    let (report, _) =
        generate(data.path(), "out", "--model vae --steps 60 --classifier-steps 40 --samples 50");
    let number = |value: &Value| value.as_f64().unwrap();
    assert!(number(&report["class_agreement"]) > 0.4, "{report}");
    assert!(number(&report["samples"]["nearest_least"]) > 0.03, "{report}");
    assert!(number(&report["samples"]["class_spread"]) > 0.03, "{report}");
}

#[test]
fn every_model_draws_in_its_own_way_and_a_resumed_run_draws_the_same() {
    let (data, mut images) = (slice(16), Vec::new());
    let models = [
        "vqvae",
        "gan --student 10",
        "diffusion --sampling-steps 2 --sampler ddpm",
        "diffusion --sampling-steps 2 --latent",
        "dit --sampling-steps 2 --guidance 1",
        "dit --sampling-steps 2 --sampler heun --latent",
    ];
    let flags = |model| format!("--steps 2 --classifier-steps 1 --samples 20 --resume --model {model}");
    for model in models {
        let (report, image) = generate(data.path(), model, &flags(model));
        assert!(report["class_agreement"].is_number() && !images.contains(&image), "{model}: {report}");
        assert_eq!(report["student_accuracy"].is_number(), model.contains("--student"));
        images.push(image);
    }
    assert!(generate(data.path(), models[5], &flags(models[5])).1 == images[5]);

    let autoencoder = || fs::read(data.path().join(models[5]).join("autoencoder.safetensors")).unwrap();
    let (before, longer) = (autoencoder(), flags(models[5]).replace("--steps 2", "--steps 3"));
    assert!(generate(data.path(), models[5], &longer).1 != images[5] && autoencoder() == before);
}

#[test]
fn flags_that_do_not_suit_the_model_are_refused() {
    for (flags, cause) in [
        ("--model gan --guidance 3", "only for diffusion and dit"),
        ("--model dit --sampler ddim", "euler or heun"),
        ("--model diffusion --sampler heun", "ddim or ddpm"),
        ("--model dit --guidance nan", "finite"),
        ("--model vqvae --student 10", "only reconstructs"),
        ("--model vae --data nowhere", "train-images-idx3-ubyte"),
    ] {
        let output = run(PROGRAM, &Vec::from_iter(flags.split(' ')));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(cause), "{flags}: {message}");
    }
}
