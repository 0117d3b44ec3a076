//! Tests that need a process of their own. Each starts this program again, to run only itself.

#![cfg_attr(not(unix), allow(unused_imports))]

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use omega::prelude::*;
use omega::{Error, Result};

use crate::resume::{data, short_run};
use crate::{Noisy, Plain, assert_says, bits, contents, names, points};

const FOLDER: &str = "OMEGA_TEST_CHILD_FOLDER";

/// The folder to work in, if this is the second process.
fn child_folder() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}

/// Runs the calling test in a second process, which `launcher` starts.
fn run_child_with(mut launcher: Command, folder: &Path) -> Output {
    let test = std::thread::current().name().unwrap().to_owned();
    launcher.args(["--exact", &test, "--nocapture"]).env(FOLDER, folder).output().unwrap()
}

fn this_program() -> Command {
    Command::new(env::current_exe().unwrap())
}

#[track_caller]
fn assert_passed(output: Output) {
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
fn three_steps_and_three_more_in_a_new_process_give_the_bits_of_six() -> Result<()> {
    if let Some(folder) = child_folder() {
        let mut model = Noisy::seeded(8);
        short_run(&mut model, &folder).fit(&data())?;
        return model.save(folder.join("model"));
    }
    let (folder, mut model, mut straight) = (tempfile::tempdir().unwrap(), Noisy::new(), Noisy::new());
    short_run(&mut model, folder.path()).steps(3).fit(&data())?;
    assert_passed(run_child_with(this_program(), folder.path()));
    model.load(folder.path().join("model"))?;
    Trainer::new(&mut straight, AdamW::new(0.05), cross_entropy).steps(6).quiet().fit(&data())?;
    assert_eq!(bits(&model), bits(&straight));
    Ok(())
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_the_step_and_kills_again_once_the_run_is_over() {
    use std::os::unix::process::ExitStatusExt;
    use std::time::Duration;

    let press_ctrl_c = || {
        Command::new("sh").args(["-c", &format!("kill -INT {}", std::process::id())]).status().unwrap();
    };
    if let Some(folder) = child_folder() {
        let at_step_3 = |_: &Noisy, event: &mut omega::train::Event<'_>| {
            if event.step() == 3 {
                let interrupt = omega::train::Interrupt::watch();
                press_ctrl_c();
                while !interrupt.is_set() {
                    std::thread::yield_now();
                }
            }
            Ok(())
        };
        let outcome = short_run(&mut Noisy::new(), &folder).on_step(at_step_3).fit(&data());
        assert!(matches!(outcome, Err(Error::Interrupted { step: 3 })));
        let outcome = short_run(&mut Noisy::new(), &folder.with_extension("brief"))
            .steps(3)
            .on_epoch(at_step_3)
            .fit(&data());
        std::fs::remove_dir_all(folder.with_extension("brief")).unwrap();
        assert!(matches!(outcome, Err(Error::Interrupted { step: 3 })), "a signal at the very end is lost");
        short_run(&mut Noisy::new(), &folder).steps(4).fit(&data()).unwrap();
        press_ctrl_c();
        return std::thread::sleep(Duration::from_secs(20));
    }
    // A shell's background job ignores Ctrl-C, and so do its children, unless it has a handler.
    let always = std::sync::Arc::new(true.into());
    signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, always).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let output = run_child_with(this_program(), folder.path());
    assert_eq!(output.status.signal(), Some(2), "{output:?}");
    assert_eq!(names(folder.path()), ["step-00000003.safetensors", "step-00000004.safetensors"]);
}

/// A limit on the size of files fails a write half way, as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_loses_nothing_that_was_saved() -> Result<()> {
    if let Some(folder) = child_folder() {
        let error = short_run(&mut Noisy::new(), &folder).steps(8).fit(&data()).unwrap_err();
        assert!(matches!(error, Error::Io { .. }));
        assert_says(error, &["step-00000008.safetensors"]);
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    short_run(&mut Noisy::new(), folder.path()).fit(&data())?;
    let (before, mut limited) = (contents(folder.path()), Command::new("sh"));
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 2; exec "$0" "$@""#]).arg(env::current_exe().unwrap());
    assert_passed(run_child_with(limited, folder.path()));
    assert_eq!(contents(folder.path()), before);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn memory_stays_flat_over_ten_thousand_steps() -> Result<()> {
    if child_folder().is_none() {
        assert_passed(run_child_with(this_program(), Path::new("unused")));
        return Ok(());
    }
    let resident_kb = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    let history = Trainer::new(&mut Plain::new(), AdamW::new(1e-3), cross_entropy)
        .steps(10_000)
        .validate(&data())
        .validate_every(1000)
        .keep_best()
        .on_epoch(|_, event| {
            event.record("memory", resident_kb());
            Ok(())
        })
        .quiet()
        .fit(&points(64, 0).batches(4).shuffled(0))?;
    let memory = history.series("memory");
    // The history itself grows by 30 kB.
    assert!(memory[9].1 - memory[0].1 < 200.0, "{memory:?}");
    Ok(())
}

#[test]
fn a_second_process_is_refused_a_folder_that_is_in_use() -> Result<()> {
    if let Some(folder) = child_folder() {
        assert_says(short_run(&mut Noisy::new(), &folder).fit(&data()).unwrap_err(), &["another run"]);
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let intrude = |_: &Noisy, event: &mut omega::train::Event<'_>| {
        if event.step() == 4 {
            let before = contents(folder.path());
            assert_passed(run_child_with(this_program(), folder.path()));
            assert_eq!(contents(folder.path()), before);
        }
        Ok(())
    };
    short_run(&mut Noisy::new(), folder.path()).on_step(intrude).fit(&data()).map(drop)
}

#[test]
fn resuming_on_other_threads_goes_on_and_says_so() -> Result<()> {
    let run = |folder: &Path, threads: &str| {
        let mut program = this_program();
        program.env("RAYON_NUM_THREADS", threads).env_remove("OMEGA_NOTES");
        let output = run_child_with(program, folder);
        assert_passed(output.clone());
        String::from_utf8(output.stderr).unwrap()
    };
    if let Some(folder) = child_folder() {
        return short_run(&mut Noisy::new(), &folder).fit(&data()).map(drop);
    }
    let folder = tempfile::tempdir().unwrap();
    assert_eq!([run(folder.path(), "2"), run(folder.path(), "2")], ["", ""]);
    let said = run(folder.path(), "3");
    assert!(said.contains("saved on 2 threads") && said.contains("resumes on 3 threads"), "{said}");
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_programs_own_handler_decides_after_a_run() -> Result<()> {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use signal_hook::consts::{SIGINT, SIGTERM};

    let Some(folder) = child_folder() else {
        assert_passed(run_child_with(this_program(), tempfile::tempdir().unwrap().path()));
        return Ok(());
    };
    let heard = Arc::new(AtomicBool::new(false));
    let hears = |signal| {
        signal_hook::low_level::raise(signal).unwrap();
        heard.swap(false, SeqCst)
    };
    signal_hook::flag::register(SIGTERM, Arc::clone(&heard)).unwrap();
    let terminate = |_: &Noisy, _: &mut omega::train::Event<'_>| {
        assert!(hears(SIGTERM) && hears(SIGTERM));
        Ok(())
    };
    let outcome = short_run(&mut Noisy::new(), &folder).on_step(terminate).fit(&data());
    assert!(matches!(outcome, Err(Error::Interrupted { step: 1 })));
    signal_hook::flag::register(SIGINT, Arc::clone(&heard)).unwrap();
    assert!([SIGTERM, SIGTERM, SIGINT, SIGINT].into_iter().all(hears));
    Ok(())
}
