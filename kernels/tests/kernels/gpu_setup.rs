//! Opening a GPU where something is missing, old, full or damaged. A process loads its libraries once, so
//! each case runs in a process of its own. All but the first two need `tests/cuda/emulate`.

use omega_kernels::ops::conv::{Conv, Window, conv};
use omega_kernels::ops::matmul::Epilogue;
use omega_kernels::{Array, DType, Device, Error, Precision, Result, Scalar};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[test]
fn devices_are_parsed_by_name() {
    assert_eq!("cpu".parse::<Device>().unwrap(), Device::CPU);
    assert_eq!("auto".parse::<Device>().unwrap(), Device::cuda(0).unwrap_or(Device::CPU));
    assert_eq!((Device::CPU.name(), Device::CPU.memory().unwrap()), ("CPU", None));
    for gpu in Device::gpus() {
        assert_eq!(gpu.to_string().parse::<Device>().unwrap(), gpu);
    }
    assert!(matches!("cuda:999".parse::<Device>(), Err(Error::Device(_))));
    for name in ["", "gpu", "cuda:", "cuda:-1", "CUDA"] {
        assert!(name.parse::<Device>().unwrap_err().to_string().contains("expected `cpu`, `cuda`"), "{name}");
    }
}

#[test]
fn a_missing_driver_is_named() {
    if !is_installed("libcuda.so") {
        says(&[("LD_LIBRARY_PATH", "")], &["no NVIDIA driver was found", "use the device `cpu`"]);
        assert!(!says(&[("LD_LIBRARY_PATH", ""), ("PROBE_DEVICE", "auto")], WORKS).contains("note:"));
    }
}

/// What the other tests run in a child process.
#[test]
#[ignore = "it reports and checks nothing"]
fn probe() {
    let run = || -> Result<Vec<f32>> {
        let gpu = env::var("PROBE_DEVICE").as_deref().unwrap_or("cuda").parse()?;
        let filled = |len| Array::full(&[len], Scalar::Int(7), DType::F32, gpu);
        // Each is dropped before the next, and they fit only one at a time.
        for mebibytes in env::var("PROBE_MIB").unwrap_or_default().split_whitespace() {
            filled(mebibytes.parse::<usize>().unwrap() << 18)?;
        }
        if env::var_os("PROBE_CONVOLVES").is_some() {
            let (image, one) =
                (filled(2)?.reshape(&[1, 1, 1, 2])?, Array::from_slice(&[1f32], &[1; 4], gpu)?);
            let settings = Conv { window: Window::default(), groups: 1 };
            return conv(&image, &one, settings, Epilogue::default(), Precision::F32)?.to_vec();
        }
        filled(2)?.to_vec()
    };
    if let Some(folder) = env::var_os("PROBE_FOLDER") {
        env::set_current_dir(folder).unwrap();
    }
    println!("{}", run().map_or_else(|error| format!("error: {error}"), |values| format!("{values:?}")));
    if env::var_os("PROBE_LIBRARIES").is_some() {
        for library in Device::cuda_libraries() {
            let (version, path) = (library.version.unwrap_or_default(), library.path.unwrap_or_default());
            let problem = library.problem.unwrap_or_default();
            println!("{} {version} {} {problem} {:?}", library.name, path.display(), library.passed_over);
        }
    }
}

pub const WORKS: &[&str] = &["[7.0, 7.0]"];

/// Runs an ignored test in a process of its own, where it must pass, and gives all that was printed.
#[track_caller]
pub fn in_child(test: &str, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([test, "--exact", "--ignored", "--nocapture"]).envs(variables.iter().copied());
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    printed
}

/// Runs the probe, and gives all that was printed.
#[track_caller]
pub fn says(variables: &[(&str, &str)], texts: &[&str]) -> String {
    let printed = in_child("gpu_setup::probe", variables);
    assert!(texts.iter().all(|text| printed.contains(text)), "{printed}");
    printed
}

/// Whether the system has the library, so that no search path can hide it.
fn is_installed(library: &str) -> bool {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output();
    !listing.is_ok_and(|listing| !String::from_utf8_lossy(&listing.stdout).contains(library))
}

pub fn emulator() -> Option<PathBuf> {
    env::var_os("EMULATOR_BUILD").map(PathBuf::from)
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn an_old_driver_or_a_missing_gpu_is_named() {
    if emulator().is_some() {
        says(&[("EMULATOR_DRIVER", "11080")], &["too old: it supports CUDA 11.8", "install driver 525"]);
        says(&[("EMULATOR_DRIVER", "12020")], WORKS);
        says(&[("EMULATOR_GPUS", "0")], &["sees no GPU", "CUDA_VISIBLE_DEVICES"]);
        says(&[("EMULATOR_GPUS", "0"), ("PROBE_DEVICE", "auto")], WORKS);
        says(&[("PROBE_DEVICE", "cuda:2")], &["there is no cuda:2", "2 GPU(s)"]);
    }
}

#[test]
fn auto_says_why_a_gpu_does_not_open() {
    if emulator().is_some() {
        let notes = |driver, shown| {
            let printed =
                says(&[("EMULATOR_DRIVER", driver), ("OMEGA_NOTES", shown), ("PROBE_DEVICE", "auto")], WORKS);
            printed
                .matches("note: using the CPU, because cuda:0 does not open: the NVIDIA driver is too old")
                .count()
        };
        assert_eq!(
            [notes("11080", "1"), notes("12020", "1"), notes("11080", "0"), notes("13000", "1")],
            [1, 0, 0, 0]
        );
    }
}

#[test]
fn the_cache_is_emptied_before_memory_runs_out() {
    if emulator().is_some() {
        let asking =
            |sizes| [("EMULATOR_MEMORY_MIB", "4"), ("OMEGA_CUDA_MEMORY_CACHE", "1"), ("PROBE_MIB", sizes)];
        says(&asking("3 2 3"), WORKS);
        says(
            &asking("3 5"),
            &["cuda:0 is out of memory: 5.0 MiB are needed", "4.0 of 4.0 MiB", "smaller batch"],
        );
    }
}

#[test]
fn kernels_are_cached_and_a_bad_cache_does_no_harm() {
    let Some(folder) = emulator().map(|_| tempfile::tempdir().unwrap()) else { return };
    let (cache, log) = (folder.path().join("cache"), folder.path().join("log"));
    let compilations = |cache: &Path| {
        fs::write(&log, "").unwrap();
        says(&[("OMEGA_CUDA_CACHE", text(cache)), ("EMULATOR_LOG", text(&log))], WORKS);
        fs::read_to_string(&log).unwrap().lines().filter(|line| line.starts_with("module ")).count()
    };
    assert_eq!([compilations(&cache), compilations(&cache)], [1, 0]);
    let file = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    fs::write(&file, &fs::read(&file).unwrap()[1..]).unwrap();
    assert_eq!([compilations(&cache), compilations(&cache)], [1, 0]);
    assert_eq!(compilations(&file.join("not a folder")), 1);
}

#[test]
fn the_profile_lists_each_kernel() {
    if emulator().is_some() {
        says(&[("OMEGA_CUDA_PROFILE", "1")], &["time on cuda:0", "100.0%", "copy T=u32"]);
    }
}
