use omega::parallel::Replica;
use omega::prelude::*;

use crate::bits;

#[model]
struct Mixed {
    conv: Conv2d<2, 3, 3>,
    norm: BatchNorm2d<3>,
    calls: Buffer<shape![], u32>,
}

fn mixed(rank: usize) -> Mixed {
    let model = Mixed::seeded(rank as u64);
    model.conv.freeze();
    model.calls.set(&Tensor::scalar(7 + rank as u32)).unwrap();
    model.norm.running_mean.set(&Tensor::normal(&[], rank as u64)).unwrap();
    model
}

pub fn share_values(replica: Replica) -> omega::Result<()> {
    let (rank, count) = (replica.rank(), replica.count());
    // Only in the order of the ranks is the second sum 1.
    let mut numbers = [rank as f64 + 1.0, [1e30, -1e30, 1.0, 0.0][rank]];
    replica.sum(&mut numbers)?;
    assert_eq!(numbers, [(count * (count + 1) / 2) as f64, [1e30, 0.0, 1.0, 1.0][count - 1]]);
    replica.sum(&mut [])?;

    let message = |rank: usize| vec![rank as u8; rank * 100_000];
    assert_eq!(replica.gather(&message(rank))?, (0..count).map(message).collect::<Vec<_>>());
    let mut bytes = vec![rank as u8; rank + 2];
    replica.broadcast(&mut bytes)?;
    assert_eq!(bytes, [0, 0]);

    let model = mixed(rank);
    replica.broadcast_params(&model)?;
    assert_eq!(model.calls.value().item(), 7 + rank as u32);
    replica.broadcast_buffers(&model)?;
    assert_eq!(bits(&model), bits(&mixed(0)));
    Ok(())
}

#[test]
fn replicas_share_values() {
    share_values(Replica::single()).unwrap();
    for count in 1..=4 {
        Replica::threads(count, share_values).unwrap();
    }
}

#[test]
fn results_come_by_rank() {
    assert_eq!(Replica::threads(3, |replica| Ok(replica.rank())).unwrap(), [0, 1, 2]);
    let none = Replica::threads(0, |_| Ok(())).unwrap_err();
    assert_eq!(none.to_string(), "there must be 1 to 1024 replicas, not 0");
}

#[test]
fn a_program_that_mpirun_did_not_start_is_one_replica() {
    assert_eq!(Replica::mpi(|replica| Ok((replica.rank(), replica.count()))).unwrap(), (0, 1));
}

#[test]
fn replicas_divide_the_threads_and_compute_the_same_bits_at_once() {
    let product = || {
        let x = DynTensor::normal(&[150, 300], 1, Device::CPU);
        let sums = (0..20).map(|_| x.matmul(&x.transpose()).softmax(1).square().sum_all().item::<f32>());
        (rayon::current_num_threads(), sums.map(f32::to_bits).collect::<Vec<_>>())
    };
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let together = pool(5).install(|| Replica::threads(2, |_| Ok(product()))).unwrap();
    assert_eq!(together, vec![pool(2).install(product); 2]);
}
