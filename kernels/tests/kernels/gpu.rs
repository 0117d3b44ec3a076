//! What only a GPU has: transfers, memory, work from several threads, and recordings. On the CPU these tests
//! have nothing to check.

use crate::support::{Plain, Rng, assert_refused, assert_same, device, sized};
use omega_kernels::ops::attention::{Attention, attention, attention_grad};
use omega_kernels::ops::elementwise::binary;
use omega_kernels::ops::functions::Binary;
use omega_kernels::ops::index::gather;
use omega_kernels::ops::matmul::{Epilogue, matmul};
use omega_kernels::ops::moves::Block;
use omega_kernels::ops::random::{Key, dropout};
use omega_kernels::{Array, DType, Device, Precision, Recording, Result, Scalar};

fn gpu() -> Option<Device> {
    Some(device()).filter(|device| !device.is_cpu())
}

fn add(a: &Array, b: &Array) -> Result<Array> {
    binary(Binary::Add, a.into(), b.into())
}

/// There are more uploads than staging slots, and each destination is freed while work on it is queued.
#[test]
fn uploads_in_flight_keep_their_own_bytes() {
    let Some(gpu) = gpu() else { return };
    for (len, count) in [(100, 200), (20_000, 20), (1_100_000, sized(12, 2))] {
        let mut sum = Array::full(&[len], Scalar::Int(0), DType::F32, gpu).unwrap();
        for turn in 0..count {
            let values: Vec<_> = (0..len).map(|i| (i % 999 + turn) as f32).collect();
            sum = add(&sum, &Array::from_slice(&values, &[len], gpu).unwrap()).unwrap();
        }
        let expected = (0..len).map(|i| (i % 999 * count + count * (count - 1) / 2) as f64);
        assert_same(&sum, &Plain::new(&[len], expected), len);
    }
}

#[test]
fn threads_share_a_gpu() {
    let Some(gpu) = gpu() else { return };
    std::thread::scope(|scope| {
        for thread in 1..=4 {
            scope.spawn(move || {
                let row = Array::full(&[2, 300], Scalar::Int(thread), DType::F32, gpu).unwrap();
                for _ in 0..10 {
                    let square =
                        matmul(&row, &row.transpose(0, 1).unwrap(), Epilogue::default(), Precision::F32);
                    assert_same(
                        &square.unwrap(),
                        &Plain::full(&[2, 2], (300 * thread * thread) as f64),
                        thread,
                    );
                }
            });
        }
    });
}

#[test]
fn memory_is_counted_and_handed_back() {
    let Some(gpu) = gpu() else { return };
    let memory = || gpu.memory().unwrap().unwrap();
    gpu.release_memory().unwrap();
    let before = memory();
    let array = Array::full(&[1 << 18], Scalar::Int(0), DType::F32, gpu).unwrap();
    assert_eq!(memory().used, before.used + (1 << 20));
    drop(array);
    gpu.release_memory().unwrap();
    let after = memory();
    assert_eq!((after.used, after.cached), (before.used, before.cached));
    assert!(after.peak >= before.used + (1 << 20) && after.free < after.total);
}

#[test]
fn arrays_move_between_devices_but_do_not_mix() {
    let Some(gpu) = gpu() else { return };
    let (plain, array) = Rng(1).array(&[5, 7]);
    for other in [Device::CPU].into_iter().chain(Device::gpus()).filter(|&other| other != gpu) {
        let moved = array.to_device(other).unwrap();
        assert_same(&add(&moved, &moved).unwrap().to_device(gpu).unwrap(), &plain.map(|x| x + x), other);
        assert_refused(add(&array, &moved), &format!("on {gpu} and another on {other}; move one of them"));
    }
}

#[test]
fn a_bad_index_is_reported_once_by_a_later_read() {
    let Some(gpu) = gpu() else { return };
    let table = Plain::full(&[3], 1.0).to_array(DType::F32);
    gather(&table, 0, &Array::from_slice(&[9u32], &[1], gpu).unwrap()).unwrap();
    assert_refused(table.to_vec::<f32>(), "the index 9 is out of range for an axis of 3");
    assert_eq!(table.to_vec::<f32>().unwrap(), [1.0; 3]);
}

#[test]
fn a_replay_gives_the_bits_of_a_plain_run() {
    let Some(gpu) = gpu() else { return };
    let rng = &mut Rng(2);
    let (mut weight, bias) = (rng.plain(&[300, 20]).to_array(DType::F32), rng.array(&[20]).1);
    let function = |x: &Array, weight: &Array, seed| {
        let dropped = dropout(x, 0.5, Key { seed, stream: 3 })?;
        let y =
            matmul(&dropped, weight, Epilogue { bias: Some(&bias), ..Epilogue::default() }, Precision::F32)?;
        // An upload that is then changed in place must start afresh in each replay.
        let mut sum = Array::from_slice(&[1f32; 120], &[6, 20], gpu)?;
        sum.add_block(&Block::at(&[0, 0]), &y)?;
        Ok(vec![sum, dropout(x, 0.5, Key::from(8))?.narrow(1, 1, 7)?])
    };
    let example = [rng.array(&[6, 300]).1];
    assert!(Recording::rehearse(|| function(&example[0], &weight, 0).unwrap()).1);
    let mut recording =
        Recording::new(gpu, &example, |inputs| function(&inputs[0], &weight, Recording::SEED)).unwrap();
    assert_eq!(recording.random_streams(), 1);

    let mut outputs = Vec::new();
    for seed in [1, 2, u64::MAX] {
        let x = rng.array(&[6, 300]).1;
        weight.assign(&rng.array(&[300, 20]).1).unwrap();
        outputs.extend(
            function(&x, &weight, seed).unwrap().into_iter().zip(recording.replay(&[x], seed).unwrap()),
        );
    }
    for (plain, replayed) in outputs {
        assert_same(&replayed, &Plain::of(&plain), "replay");
    }
    assert_refused(recording.replay(&[rng.array(&[5, 300]).1], 0), "the recording takes [[6, 300] of f32");
}

#[test]
fn attentions_dropout_follows_the_seed_of_a_replay() {
    let Some(gpu) = gpu() else { return };
    let x = [Rng(3).plain(&[1, 1, 9, 8]).to_array(DType::F32)];
    let function = |x: &Array, seed| {
        let inputs = Attention { dropout: Some((0.5, Key { seed, stream: 2 })), ..Attention::new(x, x, x) };
        let (out, log_sums) = attention(inputs)?;
        Ok(attention_grad(x, &out, &log_sums, inputs)?.into_iter().chain([out]).collect::<Vec<_>>())
    };
    assert!(Recording::rehearse(|| function(&x[0], 0).unwrap()).1);
    let mut recording = Recording::new(gpu, &x, |inputs| function(&inputs[0], Recording::SEED)).unwrap();
    for seed in [1, 2] {
        for (plain, replayed) in
            function(&x[0], seed).unwrap().iter().zip(recording.replay(&x, seed).unwrap())
        {
            assert_same(&replayed, &Plain::of(plain), seed);
        }
    }
}

#[test]
fn a_recording_keeps_what_it_reads_and_leaves_other_threads_out() {
    let Some(gpu) = gpu() else { return };
    let filled = |value| Plain::full(&[40], value).to_array(DType::F32);
    let (constant, x) = (filled(1.0), [filled(2.0)]);
    let record = |inputs: &[Array]| {
        let other = std::thread::spawn(move || Plain::of(&add(&filled(3.0), &filled(4.0)).unwrap()));
        assert_eq!(other.join().unwrap(), Plain::full(&[40], 7.0));
        Ok(vec![add(&inputs[0], &constant)?])
    };
    let mut recording = Recording::new(gpu, &x, record).unwrap();
    drop(constant);
    let _in_its_place = [filled(9.0), filled(9.0), filled(9.0)];
    assert_same(&recording.replay(&x, 0).unwrap()[0], &Plain::full(&[40], 3.0), "kept");
}

#[test]
fn a_recording_that_reads_or_panics_leaves_the_gpu_usable() {
    let Some(gpu) = gpu() else { return };
    let x = [Plain::full(&[4], 2.0).to_array(DType::F32)];
    let read = |inputs: &[Array]| add(&inputs[0], &inputs[0])?.to_vec::<f32>().map(|_| Vec::new());
    assert!(!Recording::rehearse(|| read(&x).unwrap()).1);
    assert_refused(Recording::new(gpu, &x, read), "cannot read a value from the GPU");
    let panics = std::panic::AssertUnwindSafe(|| Recording::new(gpu, &x, |_| panic!("on purpose")).is_ok());
    assert!(std::panic::catch_unwind(panics).is_err());
    let mut doubling = Recording::new(gpu, &x, |inputs| Ok(vec![add(&inputs[0], &inputs[0])?])).unwrap();
    assert_same(&doubling.replay(&x, 0).unwrap()[0], &Plain::full(&[4], 4.0), "afterwards");
}
