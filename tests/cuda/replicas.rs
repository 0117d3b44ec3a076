//! Two replicas on two GPUs, through the host and through NCCL. With fewer GPUs, there is nothing to test.

use std::process::Command;

use omega::parallel::{Reducer, Replica};
use omega::prelude::*;

type Net = network![Linear<4, 6>, Linear<6, 3>];

fn has_two_gpus() -> bool {
    let has = !crate::device().is_cpu() && Device::gpus().len() >= 2;
    if !has {
        eprintln!("skipped: there are not two GPUs to test on");
    }
    has
}

fn loss(model: &Net, device: Device, start: usize, len: usize) -> Tensor<()> {
    let x = Tensor::<shape![Batch, 4]>::normal(&[5], 1).narrow(Batch, start, len).contiguous();
    model.forward(x.to(device), &Ctx::train(0)).square().sum_all()
}

/// Three steps of four buckets. In the last, replica 1 has no examples.
fn steps(replica: Replica) -> omega::Result<()> {
    let device = replica.gpu()?;
    let model = Net::seeded(replica.rank() as u64).to(device)?;
    replica.broadcast_params(&model)?;
    let (mut reducer, lone) = (Reducer::new(&replica, &model).bucket_bytes(1), Net::seeded(0));
    let wanted = loss(&lone, Device::CPU, 0, 5).backward();
    for split in [3, 1, 5] {
        let (start, len) = [(0, split), (split, 5 - split)][replica.rank()];
        let own = (len > 0).then(|| loss(&model, device, start, len).into_dyn());
        let grads = reducer.backward(own.as_ref(), 1.0, Gradients::new())?;
        for ((name, param), (_, twin)) in model.named_params().into_iter().zip(lone.named_params()) {
            let (found, wanted) = (grads.get(&param).unwrap(), wanted.get(&twin).unwrap().to_vec::<f32>());
            assert_eq!(found.device(), device);
            let found = found.to_vec::<f32>();
            assert!(
                found.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 1e-4),
                "{name}: {found:?}, {wanted:?}"
            );
            let all =
                replica.gather(&found.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())?;
            assert_eq!(all[0], all[1]);
        }
    }
    Ok(())
}

#[test]
fn two_gpus_give_the_gradients_of_one_cpu() {
    if has_two_gpus() {
        Replica::threads(2, steps).unwrap();
    }
}

/// The test above in a process of its own, since settings are a process's. Gives whether it passed, and its output.
fn again_with(settings: &[(&str, &str)]) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "replicas::two_gpus_give_the_gradients_of_one_cpu", "--nocapture"]);
    let output = command.envs(settings.iter().copied()).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn nccl_gives_them_too() {
    if !has_two_gpus() {
        return;
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let (passed, output) = again_with(&[("OMEGA_NCCL", "1"), ("EMULATOR_LOG", log.path().to_str().unwrap())]);
    assert!(passed && output.contains("1 passed"), "{output}");
    if crate::device().name() == "Emulated GPU" {
        assert_eq!(std::fs::read_to_string(log.path()).unwrap().matches("nccl sum").count(), 2 * 3 * 4);
        let (passed, output) = again_with(&[("OMEGA_NCCL", "1"), ("EMULATOR_NCCL_FAULT", "6")]);
        assert!(!passed && output.contains("NCCL failed while summing over the GPUs"), "{output}");
        for (call, place) in [("0", "for the others in the start of NCCL"), ("6", "with NCCL")] {
            let lost = [("OMEGA_NCCL", "1"), ("EMULATOR_NCCL_LOST", call), ("OMEGA_REPLICA_TIMEOUT", "3")];
            let (passed, output) = again_with(&lost);
            assert!(
                !passed && output.contains("has waited 3s for the others") && output.contains(place),
                "{output}"
            );
        }
    }
}
