use crate::support::*;
use omega_kernels::ops::index::gather;
use omega_kernels::ops::moves::Block;
use omega_kernels::{Array, DType, Device, Download};

#[test]
fn a_download_has_the_values_from_when_it_started() {
    for mut rng in cases(6) {
        let mut shapes: Vec<_> = (0..rng.pick(&[1, 50])).map(|_| rng.dims(2, 30)).collect();
        shapes.extend([vec![0, 2], vec![], vec![1500]]);
        let of_any_type = |dims: &Vec<usize>| {
            let dtype = rng.pick(&[DType::F32, DType::F64, DType::U8, DType::Bool]);
            rng.array_of(dims, dtype, |rng| rng.below(200) as f64)
        };
        let (plains, mut arrays): (Vec<_>, Vec<_>) = shapes.iter().map(of_any_type).unzip();
        arrays[0] = arrays[0].to_device(Device::CPU).unwrap();
        let download = Download::start(&Vec::from_iter(&arrays)).unwrap();
        let last = arrays.last_mut().unwrap();
        last.assign_block(&Block::at(&[0]), &last.full_like(0.into()).unwrap()).unwrap();
        let later = Download::start(&[last]).unwrap();

        let found = download.wait().unwrap();
        assert_eq!(found.len(), plains.len());
        for (array, plain) in found.iter().zip(&plains) {
            assert!(array.device().is_cpu());
            assert_same(array, plain, array);
        }
        assert_same(&later.wait().unwrap()[0], &Plain::full(&[1500], 0.0), "the later download");
    }
}

#[test]
fn a_download_reports_only_the_bad_index_that_came_before_it() {
    if device().is_cpu() {
        return;
    }
    let table = Plain::full(&[3], 1.0).to_array(DType::F32);
    let after = |index: u32| {
        let picked = gather(&table, 0, &Array::from_slice(&[index], &[1], device()).unwrap()).unwrap();
        Download::start(&[&picked]).unwrap()
    };
    let [first, second, third, unread] = [0, 7, 1, 9].map(after);
    assert!(third.wait().is_ok() && first.wait().is_ok());
    assert_refused(second.wait(), "the index 7");
    drop(unread);
    assert_refused(device().synchronize(), "the index 9");
    assert!(after(2).wait().is_ok());
}
