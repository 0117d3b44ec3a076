//! Choosing among installations of NVIDIA's libraries, which `tests/cuda/emulate` has stand-ins for.

use crate::gpu_setup::{WORKS, emulator, says, text};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A machine with a driver, on which libraries can be installed.
struct Machine {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Machine {
    fn new() -> Option<Self> {
        let (build, folder) = (emulator()?, tempfile::tempdir().unwrap());
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("driver")).unwrap();
        symlink(build.join("libcuda.so"), root.join("driver/libcuda.so")).unwrap();
        Some(Self { root, _folder: folder })
    }

    fn path(&self, name: &str) -> String {
        text(&self.root.join(name)).into()
    }

    fn install(&self, folder: &str, release: &str, libraries: &str) {
        let script = Path::new(&env::var("EMULATOR_SOURCE").unwrap()).join("releases/install");
        let mut command = Command::new("sh");
        command.args(["-c", "umask 022 && \"$0\" \"$@\"", text(&script), &self.path(folder), release]);
        assert!(command.args(libraries.split(' ')).status().unwrap().success());
    }

    /// Runs the probe with only these folders to search, and gives what it prints, with paths made short.
    #[track_caller]
    fn searching(&self, folders: &str, variables: &[(&str, &str)], texts: &[&str]) -> String {
        let folders: Vec<_> = folders.split_whitespace().map(|folder| self.path(folder)).collect();
        let (folders, driver, log) = (folders.join(":"), self.path("driver"), self.path("log"));
        let own = [
            ("OMEGA_CUDA_LIBRARIES", &*folders),
            ("LD_LIBRARY_PATH", &driver),
            ("HOME", &self.path("home")),
            ("OMEGA_CUDA_CACHE", "/dev/null"),
            ("OMEGA_NOTES", "1"),
            ("EMULATOR_LOG", &log),
            ("PROBE_LIBRARIES", "1"),
        ];
        let unset =
            ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH"].map(|name| (name, ""));
        fs::write(&log, "").unwrap();
        let printed = says(&[&own[..], &unset, variables].concat(), &[]) + &fs::read_to_string(&log).unwrap();
        let printed = printed.replace(&format!("{}/", text(&self.root)), "");
        assert!(texts.iter().all(|text| printed.contains(text)), "{texts:?} in\n{printed}");
        printed
    }
}

#[test]
fn a_missing_library_is_named_with_its_package() {
    let Some(machine) = Machine::new() else { return };
    machine.searching("a", &[], &["error: NVRTC for CUDA 13 was not found", "\"nvidia-cuda-nvrtc==13.*\""]);
    machine.searching("a", &[("EMULATOR_DRIVER", "12040")], &["nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12"]);
    machine.install("a", "12.4", "nvrtc");
    machine.searching(
        "a",
        &[],
        &["error: cuBLAS for CUDA 12 was not found", "pip install nvidia-cublas-cu12"],
    );
    fs::remove_file(machine.path("a/libnvrtc-builtins.so.12.4")).unwrap();
    machine.searching(
        "a",
        &[],
        &["error: no NVRTC can be used", "has no libnvrtc-builtins.so.12.4 beside it"],
    );
}

#[test]
fn an_old_gpu_gets_cuda_12() {
    let Some(machine) = Machine::new() else { return };
    let v100 = [("EMULATOR_ARCHITECTURE", "70")];
    machine.searching("a", &v100, &["error: NVRTC for CUDA 12 was not found"]);
    machine.install("a", "13.0", "nvrtc cublas");
    let refusal = "error: no NVRTC can be used: a/libnvrtc.so.13 cannot compile for compute capability 7.0; \
                   install it with `pip install nvidia-cuda-nvrtc-cu12";
    machine.searching("a", &v100, &[refusal]);
    machine.install("b", "12.9", "nvrtc cublas cudnn");
    let note = "from 9.11 on it needs compute capability 7.5; install it with `pip install \"nvidia-cudnn-cu12==9.10.*";
    machine.searching("a b", &v100, &[WORKS[0], "target sm_70", "cuBLAS 12.9.0 b/", note]);
}

#[test]
fn a_gpu_newer_than_nvrtc_gets_ptx_or_another_nvrtc() {
    let Some(machine) = Machine::new() else { return };
    let new = [("EMULATOR_ARCHITECTURE", "120")];
    machine.install("a", "12.4", "nvrtc cublas");
    machine.searching("a", &new, &[WORKS[0], "target compute_90"]);
    machine.install("b", "12.8", "nvrtc cublas");
    machine.searching("a b", &new, &[WORKS[0], "target sm_120", "NVRTC 12.8 b/", "cuBLAS 12.8.0 b/"]);
    // The driver could not read its PTX.
    let odd = [("EMULATOR_ARCHITECTURE", "88"), ("EMULATOR_DRIVER", "12040")];
    machine.searching("b a", &odd, &[WORKS[0], "target compute_87", "NVRTC 12.4 a/"]);
}

#[test]
fn mixed_versions_give_one_set_that_the_driver_supports() {
    let Some(machine) = Machine::new() else { return };
    let old_driver = [("EMULATOR_DRIVER", "12020")];
    machine.install("new", "13.0", "nvrtc cublas");
    let refusal = "new/libnvrtc.so.13 needs a newer driver than this one, which supports CUDA 12.2";
    machine.searching("new", &old_driver, &["error: no NVRTC", refusal, "nvidia-cuda-nvrtc-cu12"]);
    machine.install("old", "12.6", "nvrtc cublas");
    machine.searching("new old", &old_driver, &[WORKS[0], "NVRTC 12.6 old/", "cuBLAS 12.6.0 old/"]);
    machine.searching("old new", &[], &[WORKS[0], "NVRTC 13.0 new/", "cuBLAS 13.0.0 new/"]);

    machine.install("lone", "13.1", "nvrtc");
    machine.searching("lone old", &[], &[WORKS[0], "NVRTC 12.6 old/", "lone/libnvrtc.so.13 has no cuBLAS"]);
    fs::copy(machine.path("old/libcublas.so.12"), machine.path("lone/libcublas.so.13")).unwrap();
    machine.searching("lone", &[], &["error: no cuBLAS can be used", "has no libcublasLt.so.13 beside it"]);
    fs::copy(machine.path("new/libcublasLt.so.13"), machine.path("lone/libcublasLt.so.13")).unwrap();
    machine.searching("lone", &[], &["error: no cuBLAS", "lone/libcublas.so.13 is for CUDA 12, and not 13"]);
    machine.install("lone", "13.1", "cublas");
    fs::copy(machine.path("new/libcublasLt.so.13"), machine.path("lone/libcublasLt.so.13")).unwrap();
    let refusal = "is cuBLAS 13.1.0, but lies beside cuBLASLt 13.0.0";
    machine.searching("lone new", &[], &[WORKS[0], refusal, "cuBLAS 13.0.0 new/"]);

    machine.install("old", "11.8", "nccl");
    machine.searching("old", &[], &["old/libnccl.so.2 is older than 2.14", "pip install nvidia-nccl-cu12"]);
}

#[test]
fn a_partial_or_mismatched_cudnn_is_passed_over_with_a_note() {
    let Some(machine) = Machine::new() else { return };
    let convolving = |folders, fault, texts: &[&str]| {
        let printed =
            machine.searching(folders, &[("PROBE_CONVOLVES", "1"), ("EMULATOR_WRONG", fault)], texts);
        assert!(printed.contains(WORKS[0]), "{printed}");
        printed.matches("note: convolutions may be slower").count()
    };
    machine.install("a", "13.0", "nvrtc cublas");
    assert_eq!(convolving("a", "", &["pip install nvidia-cudnn-cu13"]), 0);
    machine.install("whole", "13.0", "cudnn");
    assert_eq!(convolving("a whole", "", &["cuDNN 9.12.0 whole/"]), 0);
    assert_eq!(convolving("a whole", "cudnnCreate", &["does not start", "status 1002"]), 1);
    machine.install("other", "12.9", "cudnn");
    assert_eq!(convolving("a other", "", &["other/libcudnn.so.9 is for CUDA 12, and not 13"]), 1);
    assert_eq!(convolving("a other whole", "", &["cuDNN 9.12.0 whole/"]), 0);
    machine.install("partial", "13.0", "cudnn");
    fs::write(machine.path("partial/libcudnn_engines_precompiled.so.9"), "cut short").unwrap();
    assert_eq!(convolving("a partial", "", &["does not load", "libcudnn_engines_precompiled.so.9"]), 1);
    for part in ["libcudnn_heuristic.so.9", "libcudnn_graph.so.9"] {
        fs::remove_file(machine.path(&format!("partial/{part}"))).unwrap();
        // The note comes when the GPU is opened.
        let note = format!("slower, as no cuDNN can be used: partial/libcudnn.so.9 has no {part} beside it");
        machine.searching("a partial", &[], &[WORKS[0], &note]);
    }
    assert!(!machine.searching("a partial", &[("OMEGA_CUDNN", "0")], WORKS).contains("note:"));
}

#[test]
fn pips_and_condas_copies_are_found_with_no_search_path() {
    let Some(machine) = Machine::new() else { return };
    let packages = "venv/lib/python3.12/site-packages";
    for (package, library) in [("cuda_nvrtc", "nvrtc"), ("cublas", "cublas"), ("cudnn", "cudnn")] {
        machine.install(&format!("{packages}/nvidia/{package}/lib"), "12.6", library);
    }
    let on_path = format!("{}:{}", machine.path("venv/bin"), env::var("PATH").unwrap());
    for variable in
        [("VIRTUAL_ENV", machine.path("venv")), ("PATH", on_path), ("PYTHONPATH", machine.path(packages))]
    {
        let found = [WORKS[0], "NVRTC 12.6 venv/", "cuBLAS 12.6.0 venv/", "cuDNN 9.12.0 venv/"];
        machine.searching("", &[(variable.0, &variable.1)], &found);
    }
    machine.searching(packages, &[], &[WORKS[0], "cuDNN 9.12.0 venv/"]);
    machine.install("conda/lib", "13.0", "nvrtc cublas");
    fs::create_dir(machine.path("conda/conda-meta")).unwrap();
    machine.searching("", &[("CONDA_PREFIX", &machine.path("conda"))], &[WORKS[0], "NVRTC 13.0 conda/lib/"]);
    machine.install("home/.local/lib/python3.10/site-packages/nvidia/cu13/lib", "13.1", "nvrtc cublas");
    machine.searching("", &[], &[WORKS[0], "NVRTC 13.1 home/"]);
}

#[test]
fn nothing_is_loaded_from_the_current_directory_or_a_folder_that_others_can_write() {
    let Some(machine) = Machine::new() else { return };
    let folder = "venv/lib/python3.12/site-packages/nvidia/cu13/lib";
    machine.install(folder, "13.77", "nvrtc cublas");
    let search_path = format!("{}::.", machine.path("driver"));
    let inside = [("PROBE_FOLDER", &*machine.path(folder)), ("LD_LIBRARY_PATH", &search_path)];
    assert!(!machine.searching("", &inside, &[]).contains("13.77"));
    let above =
        [("PROBE_FOLDER", text(&machine.root)), ("VIRTUAL_ENV", "venv"), ("OMEGA_CUDA_LIBRARIES", "venv")];
    assert!(!machine.searching("", &above, &["as an absolute path"]).contains("13.77"));
    assert!(!machine.searching("", &above[..2], &[]).contains("13.77"));

    let active = [("VIRTUAL_ENV", &*machine.path("venv"))];
    for (open, mode) in [("venv/lib", 0o757), (folder, 0o1777), (&format!("{folder}/libnvrtc.so.13"), 0o646)]
    {
        let set = |mode| fs::set_permissions(machine.path(open), fs::Permissions::from_mode(mode)).unwrap();
        set(mode);
        let reason = format!("could be replaced by another user, through {open} (");
        assert!(!machine.searching("", &active, &[&reason]).contains("NVRTC 13.77"));
        machine.searching("venv", &[], &[WORKS[0], "NVRTC 13.77"]);
        set(0o755);
    }
    machine.searching("", &active, &[WORKS[0], "NVRTC 13.77"]);
}
