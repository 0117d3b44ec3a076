//! NCCL's communicators. The emulator's members are threads. A real GPU's are processes that pass for two machines,
//! which NCCL lets share it.

use crate::gpu_setup::{emulator, in_child, text};
use crate::support::*;
use omega_kernels::{Array, Communicator, Device, Error, Result};
use std::path::Path;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// It gives up after `seconds`.
fn watch(seconds: f64) -> impl Fn() -> Result<()> {
    let start = Instant::now();
    move || {
        if start.elapsed().as_secs_f64() < seconds { Ok(()) } else { Err(Error::Device("gave up".into())) }
    }
}

/// Sum number `round` of a group of `count`.
fn sum(
    group: &mut Communicator,
    [rank, count, round]: [usize; 3],
    meet: &dyn Fn(),
    patience: f64,
) -> Result<()> {
    let len = sized(300_000, 300) + round;
    let term = |rank: usize, i: usize| (i % 1000 * (rank + 1) + round) as f32;
    let values =
        Array::from_slice(&(0..len).map(|i| term(rank, i)).collect::<Vec<_>>(), &[len], Device::CPU)?;
    let mut meet = || {
        meet();
        Ok(())
    };
    let sum = group.sum(&values, &mut meet, &watch(patience))?.to_vec::<f32>()?;
    assert!(sum.into_iter().eq((0..len).map(|i| (0..count).map(|rank| term(rank, i)).sum::<f32>())));
    Ok(())
}

/// Keeps NCCL to this machine.
const LOCAL: [(&str, &str); 3] =
    [("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1"), ("NCCL_RAS_ENABLE", "0")];

fn has_nccl() -> bool {
    let is_nccl = |library: &omega_kernels::CudaLibrary| library.name == "NCCL" && library.problem.is_none();
    let has = !device().is_cpu() && Device::cuda_libraries().iter().any(is_nccl);
    if !has {
        eprintln!("skipped: there is no GPU with NCCL to test on");
    }
    has
}

#[test]
#[ignore = "another test runs it"]
fn child_is_alone() {
    let join =
        |count, patience| Communicator::join(device(), Communicator::new_id()?, 0, count, &watch(patience));
    sum(&mut join(1, 60.0).unwrap(), [0, 1, 0], &|| (), 60.0).unwrap();
    assert_refused(join(2, 0.2), "gave up");
}

#[test]
fn one_member_sums_and_does_not_wait_forever_for_a_second() {
    if has_nccl() {
        in_child("gpu_nccl::child_is_alone", &LOCAL);
    }
}

#[test]
#[ignore = "another test runs it"]
fn child_has_two_threads() {
    let (id, barrier) = (Communicator::new_id().unwrap(), Barrier::new(2));
    let lost = env::var("EMULATOR_NCCL_LOST").map_or(usize::MAX, |round| round.parse().unwrap());
    let patience = |round| if round == lost { 0.2 } else { 60.0 };
    let member = |rank: usize| {
        let mut group = Communicator::join(Device::cuda(rank)?, id, rank, 2, &watch(patience(0)))?;
        for round in 1..=3 {
            // One is late, so that the other would launch its kernel first.
            thread::sleep(Duration::from_millis(5 * rank as u64));
            sum(&mut group, [rank, 2, round], &|| _ = barrier.wait(), patience(round))?;
        }
        barrier.wait();
        Ok::<_, Error>(())
    };
    println!(
        "{:?}",
        thread::scope(|scope| [0, 1]
            .map(|rank| scope.spawn(move || member(rank)))
            .map(|one| one.join().unwrap()))
    );
}

#[test]
fn a_lost_rank_ends_the_start_or_a_sum() {
    if emulator().is_some() {
        assert!(in_child("gpu_nccl::child_has_two_threads", &[]).contains("[Ok(()), Ok(())]"));
        for round in ["0", "2"] {
            let log = tempfile::NamedTempFile::new().unwrap();
            let variables = [("EMULATOR_NCCL_LOST", round), ("EMULATOR_LOG", text(log.path()))];
            assert_eq!(in_child("gpu_nccl::child_has_two_threads", &variables).matches("gave up").count(), 2);
            assert_eq!(fs::read_to_string(log.path()).unwrap().matches("nccl abort").count(), 2);
        }
    }
}

/// Rank 1 ends without a word after two sums.
#[test]
#[ignore = "another test runs it"]
fn child_is_one_of_two_processes() {
    let (rank, file) = (env::var("NCCL_HOSTID").unwrap().parse().unwrap(), env::var("PROBE_FILE").unwrap());
    let (id, summed) = (Path::new(&file), Path::new(&file).with_extension("summed"));
    let wait_for = |file: &Path| {
        let patience = watch(60.0);
        while !file.exists() {
            patience().unwrap();
            thread::sleep(Duration::from_millis(10));
        }
    };
    if rank == 0 {
        fs::write(id.with_extension("part"), Communicator::new_id().unwrap()).unwrap();
        fs::rename(id.with_extension("part"), id).unwrap();
    }
    wait_for(id);
    let id = fs::read(id).unwrap().try_into().unwrap();
    let mut group = Communicator::join(device(), id, rank, 2, &watch(30.0)).unwrap();
    (1..=2).for_each(|round| sum(&mut group, [rank, 2, round], &|| (), 30.0).unwrap());
    if rank == 1 {
        wait_for(&summed);
        return std::mem::forget(group);
    }
    fs::write(summed, "").unwrap();
    println!("{}", sum(&mut group, [0, 2, 3], &|| (), 1.0).unwrap_err());
    // The GPU still works.
    assert_eq!(Array::from_slice(&[1f32], &[1], device()).unwrap().to_vec::<f32>().unwrap(), [1.0]);
}

#[test]
fn two_processes_sum_until_one_is_lost() {
    if emulator().is_none() && has_nccl() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("id");
        let member = |rank| {
            let own = [("NCCL_HOSTID", rank), ("PROBE_FILE", text(&file))];
            eprint!("{}", in_child("gpu_nccl::child_is_one_of_two_processes", &[&LOCAL[..], &own].concat()));
        };
        thread::scope(|scope| ["0", "1"].into_iter().for_each(|rank| _ = scope.spawn(move || member(rank))));
    }
}
