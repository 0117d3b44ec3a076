use std::fs;
use std::path::Path;

use omega::io::{load_tensors, read_idx_dyn};
use omega_examples::fashion_mnist::SHIPPED;
use tempfile::TempDir;

use crate::{report, run};

const FASHION: &str = env!("CARGO_BIN_EXE_fashion");

/// The first `count` shipped images of each split, unpacked.
fn slice(count: usize) -> TempDir {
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
