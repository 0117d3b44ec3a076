//! Files that NumPy wrote.

use std::fs;

use omega::io::{Npz, read_npy, read_npy_dyn, write_npy};
use omega::prelude::*;
use omega::{DType, Result};
use tempfile::tempdir;

use crate::{assert_says, stored, write};

#[test]
fn fortran_order_is_turned_into_rows() -> Result<()> {
    assert_eq!(
        read_npy::<shape![2, 3], f32>(stored("fortran.npy"))?.to_vec(),
        [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]
    );
    let cube = Npz::open(stored("deflated.npz"))?.get::<shape![2, 3, 4], i64>("fortran")?;
    assert!(cube.to_vec().into_iter().eq(0..24));
    Ok(())
}

#[test]
fn every_number_type_is_read_in_both_byte_orders() -> Result<()> {
    let archive = Npz::open(stored("deflated.npz"))?;
    for (kinds, dtype, first) in [
        ("u1", DType::U8, 0),
        ("u2 u4", DType::U32, 0),
        ("u8", DType::I64, 0),
        ("i1 i2 i4 i8", DType::I64, -40),
        ("f2 f4", DType::F32, -40),
        ("f8", DType::F64, -40),
    ] {
        for name in kinds.split(' ').flat_map(|kind| [format!("little_{kind}"), format!("big_{kind}")]) {
            let array = archive.get_dyn(&name)?;
            assert_eq!((array.dtype(), array.dims()), (dtype, &[2, 3][..]), "{name}");
            assert_eq!(
                array.cast(DType::I64).to_vec::<i64>(),
                [0, 20, 40, 60, 80, 100].map(|step| first + step)
            );
        }
    }
    assert_eq!(archive.get_dyn("b1")?.to_vec::<bool>(), [false, true, false, true, false, true]);
    assert_eq!(archive.get::<shape![], f32>("scalar")?.item(), 0.1);
    assert_eq!(archive.get::<shape![Batch, 3], u8>("empty")?.dims(), [0, 3]);
    Ok(())
}

#[test]
fn what_a_tensor_cannot_hold_is_named() -> Result<()> {
    let archive = Npz::open(stored("deflated.npz"))?;
    for (name, problem) in [
        ("huge", "too large"),
        ("text", "text of type `<U1`"),
        ("objects", "pickled"),
        ("records", "named fields"),
        ("complex", "complex numbers"),
        ("absent", "\"little_u1\""),
    ] {
        assert_says(archive.get_dyn(name), &["deflated.npz", name, problem]);
    }
    assert_says(archive.get::<shape![2, 3], u32>("big_i4"), &["big_i4", "-40 at position 0 is no u32"]);
    assert_says(archive.get::<shape![], i64>("scalar"), &["0.1"]);
    assert_says(read_npy::<shape![3, 2], i64>(stored("plain.npy")), &["plain.npy", "[3, 2]", "[2, 3]"]);
    Ok(())
}

#[test]
fn a_stored_archive_is_read_and_its_checksum_compared() -> Result<()> {
    let archive = Npz::open(stored("stored.npz"))?;
    assert_eq!(archive.names(), ["labels", "arr_0"]);
    assert_eq!(archive.get::<shape![Batch], u32>("labels")?.to_vec(), [2, 0]);

    let (folder, mut bytes) = (tempdir().unwrap(), fs::read(stored("stored.npz")).unwrap());
    assert_says(Npz::open(write(folder.path(), "cut.npz", &bytes[..300])), &["cut.npz", "not a whole"]);
    let five = bytes.windows(4).position(|value| value == 5f32.to_le_bytes()).unwrap();
    bytes[five] = 1;
    assert_says(
        Npz::open(write(folder.path(), "bad.npz", bytes))?.get_dyn("arr_0"),
        &["bad.npz", "checksum"],
    );
    Ok(())
}

#[test]
fn a_damaged_file_is_refused() {
    let (folder, sound) = (tempdir().unwrap(), fs::read(stored("plain.npy")).unwrap());
    let with_header =
        |text: &str| [b"\x93NUMPY\x02\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
    for (bytes, problem) in [
        (sound[..sound.len() - 1].to_vec(), "cut off"),
        (sound[..20].to_vec(), "cut off"),
        (sound.repeat(2), "more after"),
        (b"1,2,3".to_vec(), "not a .npy file"),
        (fs::read(stored("stored.npz")).unwrap(), "`Npz`"),
        (
            with_header("{'descr': '<f8', 'fortran_order': False, 'shape': (99999999999L, 99999999999L)}"),
            "cut off",
        ),
        (with_header("{'descr': '<f8', 'fortran_order': False, 'shape': (-1,)}"), "cannot be read"),
    ] {
        assert_says(read_npy_dyn(write(folder.path(), "bad.npy", bytes)), &["bad.npy", problem]);
    }
}

#[test]
fn a_written_file_has_numpys_bytes() -> Result<()> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out.npy");
    write_npy(&path, Tensor::from([[0i64, 3], [1, 4], [2, 5]]).transpose().as_dyn())?;
    assert_eq!(fs::read(&path).unwrap(), fs::read(stored("plain.npy")).unwrap());
    write_npy(&path, Tensor::from([1.5f32]).cast::<omega::bf16>().as_dyn())?;
    assert_eq!(read_npy_dyn(&path)?.to_vec::<f32>(), [1.5]);
    Ok(())
}

#[test]
fn a_float_that_is_too_large_for_a_narrower_one_is_refused() -> Result<()> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.npy");
    write_npy(&path, &DynTensor::from_vec(vec![f64::INFINITY, f64::NAN, 1e39], &[3])?)?;
    assert_says(read_npy::<shape![3], f32>(&path), &["position 2", "no f32"]);
    Ok(())
}
