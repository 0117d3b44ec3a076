//! Each test starts this program again under `mpirun`, where the same test plays one rank.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use omega::Result;
use omega::parallel::Replica;

use crate::{collectives, failures, gradients, training};

const LAUNCH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mpi/launch");

/// In a process that `mpirun` started, runs `work` with the job's argument, and exits.
fn play_rank(work: impl FnOnce(Replica, &str) -> Result<()> + Send) {
    let Ok(argument) = env::var("OMEGA_TEST_JOB") else { return };
    let outcome = Replica::mpi(|replica| work(replica, &argument));
    match &outcome {
        Ok(()) => println!("the rank has finished"),
        Err(error) => eprintln!("error: {error}"),
    }
    // Or `mpirun` could end the others before they have spoken.
    thread::sleep(Duration::from_millis(if outcome.is_ok() { 0 } else { 200 }));
    std::process::exit(outcome.is_err().into());
}

struct Job {
    ranks: usize,
    command: Command,
}

impl Job {
    fn new(test: &str, ranks: usize, argument: &str) -> Self {
        let mut command = Command::new("timeout");
        command.args(["120", LAUNCH, &ranks.to_string()]).arg(env::current_exe().unwrap());
        command
            .args(["--exact", &format!("with_mpi::{test}"), "--nocapture"])
            .env("OMEGA_TEST_JOB", argument);
        Self { ranks, command }
    }

    fn run(mut self) -> (Option<i32>, String) {
        let output = self.command.output().unwrap();
        (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
    }

    #[track_caller]
    fn succeeds(self) {
        let (ranks, (status, text)) = (self.ranks, self.run());
        assert!(status == Some(0) && text.matches("the rank has finished").count() == ranks, "{text}");
    }

    #[track_caller]
    fn fails_with(self, cause: &str) {
        let (status, text) = self.run();
        assert!(!matches!(status, Some(0 | 124)), "it ended with {status:?}: {text}");
        assert!(text.contains(cause) && !text.contains("the rank has finished"), "{text}");
    }
}

#[test]
fn processes_compute_what_threads_and_one_process_do() {
    play_rank(|replica, _| {
        collectives::share_values(replica.clone())?;
        let on_threads = Replica::threads(replica.count(), gradients::match_one_process)?;
        assert_eq!(gradients::match_one_process(replica.clone())?, on_threads[0]);
        if replica.count() == 2 {
            gradients::follow_each_parameter(replica.clone())?;
        }
        training::train_as_one_process(replica)
    });
    for ranks in [2, 3] {
        Job::new("processes_compute_what_threads_and_one_process_do", ranks, "").succeeds();
    }
}

fn kill_this_process() -> Result<()> {
    Command::new("sh").args(["-c", "kill -KILL $PPID"]).status().unwrap();
    unreachable!("the process was killed")
}

#[test]
fn a_job_with_a_killed_rank_ends_and_resumes_to_the_bit() {
    play_rank(|replica, folder| {
        let folder = PathBuf::from(folder);
        if !folder.exists() {
            // Before replica 0 can make the folder.
            replica.sum(&mut [])?;
            let fault = |step| if step == 8 { kill_this_process() } else { Ok(()) };
            return training::run(replica, &folder, fault).map(drop);
        }
        assert_eq!(training::run(replica, &folder, training::only_after(6))?, training::unbroken());
        Ok(())
    });
    let parent = tempfile::tempdir().unwrap();
    let job = |folder: &Path| {
        Job::new(
            "a_job_with_a_killed_rank_ends_and_resumes_to_the_bit",
            2,
            folder.join("run").to_str().unwrap(),
        )
    };
    job(parent.path()).fails_with("signal 9");
    job(parent.path()).succeeds();
}

#[test]
fn a_rank_that_goes_wrong_ends_the_job_with_the_cause() {
    play_rank(|replica, number| failures::FAULTS[number.parse::<usize>().unwrap()].0(replica));
    for (number, (_, cause)) in failures::FAULTS.iter().enumerate() {
        Job::new("a_rank_that_goes_wrong_ends_the_job_with_the_cause", 2, &number.to_string())
            .fails_with(cause);
    }
}

#[test]
fn a_rank_that_is_stuck_is_not_waited_for_forever() {
    play_rank(|replica, _| {
        if replica.rank() == 1 {
            thread::sleep(Duration::from_secs(1000));
        }
        replica.sum(&mut [1.0])
    });
    let mut job = Job::new("a_rank_that_is_stuck_is_not_waited_for_forever", 2, "");
    job.command.env("OMEGA_REPLICA_TIMEOUT", "0.5");
    job.fails_with("replica 0 has waited 500ms for replica 1 in a `sum` of 1 numbers");
}

#[test]
fn ranks_share_the_cores_of_their_machine() {
    play_rank(|replica, cores| {
        let (cores, mut threads) = (cores.parse::<usize>().unwrap(), [rayon::current_num_threads() as f64]);
        replica.sum(&mut threads)?;
        let (ranks, threads) = (replica.count(), threads[0] as usize);
        assert!(threads <= cores.max(ranks) && threads + ranks > cores, "{threads} threads on {cores} cores");
        Ok(())
    });
    for ranks in [1, 2, 3] {
        let cores = thread::available_parallelism().unwrap().to_string();
        let mut job = Job::new("ranks_share_the_cores_of_their_machine", ranks, &cores);
        job.command.env_remove("RAYON_NUM_THREADS");
        job.succeeds();
    }
}
