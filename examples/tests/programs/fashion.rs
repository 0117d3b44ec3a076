use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use omega::Random;
use omega::io::{load_tensors, read_idx_dyn};
use omega_examples::fashion_mnist::SHIPPED;
use tempfile::TempDir;

use crate::{report, run};

const FASHION: &str = env!("CARGO_BIN_EXE_fashion");

/// The first `count` shipped images of each split, unpacked.
pub fn slice(count: usize) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for split in ["train", "t10k"] {
        for name in [format!("{split}-images-idx3-ubyte"), format!("{split}-labels-idx1-ubyte")] {
            let part =
                read_idx_dyn(Path::new(SHIPPED).join(format!("{name}.gz"))).unwrap().narrow(0, 0, count);
            let sizes = part.dims().iter().flat_map(|&dim| (dim as u32).to_be_bytes());
            let bytes: Vec<u8> =
                [0, 0, 8, part.rank() as u8].into_iter().chain(sizes).chain(part.to_vec()).collect();
            fs::write(folder.path().join(name), bytes).unwrap();
        }
    }
    folder
}

#[test]
fn fashion_learns_and_a_seed_decides_its_weights() {
    let data = slice(300);
    let train = |seed: &str, epochs: &str| {
        let out = data.path().join("out");
        let (data, out_text) = (data.path().to_str().unwrap(), out.to_str().unwrap());
        let report = report(
            FASHION,
            &["--json", "--data", data, "--out", out_text, "--seed", seed, "--epochs", epochs],
        );
        (report, load_tensors(out.join("model.safetensors")).unwrap()["fc2.weight"].to_vec::<f32>())
    };
    let (report, _) = train("0", "8");
    assert!(report["test_accuracy"].as_f64().unwrap() > 0.5, "{report}");
    assert!(report["train_seconds"].is_number());
    let weights = train("1", "1").1;
    assert_eq!(weights, train("1", "1").1);
    assert_ne!(weights, train("2", "1").1);
}

#[test]
fn fashion_trains_as_two_replicas_and_exports_its_network() {
    let data = slice(300);
    let (folder, onnx) = (data.path().to_str().unwrap(), data.path().join("fashion.onnx"));
    let flags =
        ["--json", "--epochs", "8", "--replicas", "2", "--data", folder, "--onnx", onnx.to_str().unwrap()];
    let report = report(FASHION, &flags);
    assert!(report["replicas"] == 2 && report["test_accuracy"].as_f64().unwrap() > 0.5, "{report}");
    let file = String::from_utf8_lossy(&fs::read(onnx).unwrap()).into_owned();
    assert!(["pixels", "block3.bn.running_var", "logits"].iter().all(|name| file.contains(name)));
}

#[test]
fn fashion_names_the_file_that_is_wrong() {
    let data = slice(3);
    let labels = data.path().join("t10k-labels-idx1-ubyte");
    let cases: [(&[u8], &str); 3] = [
        (&[0, 0, 8, 1, 0, 0, 0, 2, 1, 1], "holds 2 labels"),
        (&[0, 0, 8, 1, 0, 0, 0, 3, 1, 10, 1], "label 1 is 10"),
        (&[0, 0, 8, 1, 0, 0, 0, 3, 1], "cut off"),
    ];
    for (bytes, cause) in cases {
        fs::write(&labels, bytes).unwrap();
        let output = run(FASHION, &["--data", data.path().to_str().unwrap()]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(message.contains("t10k-labels-idx1-ubyte") && message.contains(cause), "{message}");
    }
}

/// Every file under `folder`, with its contents.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        match fs::read(entry.path()) {
            Ok(bytes) => drop(all.insert(name, bytes)),
            Err(_) => {
                all.extend(files(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)))
            }
        }
    }
    all
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

fn partial_files(folder: &Path) -> Vec<String> {
    names_in(folder).into_iter().filter(|name| name.ends_with(".partial")).collect()
}

/// `OMEGA_TEST_KILLS=100 cargo test --release killed -- --nocapture` is the long form, on all the shipped images.
#[test]
fn fashion_killed_at_any_moment_writes_the_same_bits() {
    let long_form = std::env::var("OMEGA_TEST_KILLS").ok().map(|kills| kills.parse().unwrap());
    let (scratch, wanted) = (slice(300), long_form.unwrap_or(6));
    let data = if long_form.is_some() { Path::new(SHIPPED) } else { scratch.path() };
    let start = |out: &Path| {
        let mut command = Command::new(FASHION);
        command.args(["--checkpoint-every", "3", "--resume", "--out"]).arg(out).arg("--data").arg(data);
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let (straight, clock) = (scratch.path().join("straight"), Instant::now());
    assert!(start(&straight).wait().unwrap().success());
    let (longest_life, expected) = (clock.elapsed() * 3 / wanted, files(&straight));
    assert!(expected.contains_key(Path::new("model.safetensors")));

    let (mut random, mut kills, mut in_a_write, mut runs) = (Random::new(0), 0, 0, 0);
    while kills < wanted {
        runs += 1;
        let out = scratch.path().join(format!("killed-{runs}"));
        let checkpoints = out.join("checkpoints");
        loop {
            let (left_over, mut child) = (partial_files(&checkpoints), start(&out));
            let is_writing = || partial_files(&checkpoints).iter().any(|name| !left_over.contains(name));
            if kills < wanted {
                std::thread::sleep(longest_life.mul_f64(random.uniform()));
                // Every other kill waits for a write.
                while kills % 2 == 0 && !is_writing() && child.try_wait().unwrap().is_none() {
                    std::thread::sleep(Duration::from_micros(200));
                }
                child.kill().unwrap();
            }
            let status = child.wait().unwrap();
            if status.success() {
                break;
            }
            assert!(
                kills < wanted && (cfg!(windows) || status.code().is_none()),
                "the run failed with {status}"
            );
            assert!(partial_files(&checkpoints).len() <= 1 && names_in(&checkpoints).len() <= 4);
            (kills, in_a_write) = (kills + 1, in_a_write + u32::from(is_writing()));
        }
        let found = files(&out);
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
        assert!(found == expected, "run {runs} wrote other bits");
    }
    println!("{kills} kills in {runs} runs, {in_a_write} of them during a write");
}
