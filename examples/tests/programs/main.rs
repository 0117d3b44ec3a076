//! The example programs, run as a user runs them.

mod bench;
mod cifar;
#[cfg(feature = "image")]
mod classify_with_image;
mod derivatives;
#[cfg(feature = "image")]
mod detect_and_segment_with_image;
mod doctor;
#[cfg(feature = "tokenizers")]
mod encoders_with_tokenizers;
mod fashion;
#[cfg(feature = "image")]
mod generate_images_with_image;
#[cfg(feature = "image")]
mod image_folder_with_image;
mod plotted;
mod rl;
mod sequences;
mod tabular;
mod text_classify;
#[cfg(feature = "tokenizers")]
mod with_tokenizers;
mod word2vec;

use std::process::{Command, Output};

use serde_json::Value;

fn run(program: &str, args: &[&str]) -> Output {
    Command::new(program).args(args).output().unwrap()
}

#[track_caller]
fn report(program: &str, args: &[&str]) -> Value {
    let output = run(program, args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).expect("standard output is one JSON line")
}

#[test]
fn every_program_has_the_common_flags() {
    for program in [env!("CARGO_BIN_EXE_fashion"), env!("CARGO_BIN_EXE_bench")] {
        let help = String::from_utf8(run(program, &["--help"]).stdout).unwrap();
        assert!(["--seed", "--json", "--device"].iter().all(|flag| help.contains(flag)), "{help}");
    }
}
