use std::process::Command;

/// The exit code, and what it prints.
fn doctor(variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_doctor")).envs(variables.iter().copied()).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn missing_libraries_come_with_their_cure() {
    let empty = tempfile::tempdir().unwrap();
    let (code, printed) = doctor(&[("OMEGA_CUDA_LIBRARIES", empty.path().to_str().unwrap())]);
    for package in ["nvidia-cuda-nvrtc", "nvidia-cublas", "nvidia-cudnn", "nvidia-nccl"] {
        assert!(printed.contains(package), "{printed}");
    }
    let has_driver = !printed.contains("no NVIDIA driver was found");
    assert_eq!(code, Some(has_driver.into()), "{printed}");
    assert!(
        printed.contains(if has_driver { "FAILED to open" } else { "Everything runs on the CPU" }),
        "{printed}"
    );
}

#[test]
fn a_failed_self_check_fails_the_program() {
    if std::env::var_os("EMULATOR_BUILD").is_none() {
        return;
    }
    let turing = [("EMULATOR_GPUS", "1"), ("EMULATOR_ARCHITECTURE", "75")];
    let (code, printed) = doctor(&turing);
    assert!(code == Some(0) && printed.contains("Emulated GPU, compute capability 7.5"), "{printed}");
    assert!(
        printed.contains("passed  cuBLASLt's epilogues") && printed.contains("libnvrtc.so.13"),
        "{printed}"
    );
    let (code, printed) = doctor(&[turing[0], turing[1], ("EMULATOR_WRONG", "cublasLtMatmul")]);
    assert!(code == Some(1) && printed.contains("FAILED  cuBLASLt's epilogues: element"), "{printed}");
}
