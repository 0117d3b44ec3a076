//! omega's safetensors headers, against the `safetensors` crate.

use std::collections::BTreeMap;
use std::fs;

use omega::io::{load_tensors, save_tensors};
use omega::{DType, Device, DynTensor};
use safetensors::SafeTensors;

use crate::assert_refused;

#[test]
fn a_file_has_the_bytes_that_the_safetensors_crate_writes() {
    let entries: [(_, &[usize], _); 6] = [
        ("a \"quoted\"\n名", &[2, 3], DType::F32),
        ("scalar", &[], DType::F64),
        ("empty", &[0, 4], DType::F32),
        ("flags", &[3], DType::Bool),
        ("half", &[5], DType::Bf16),
        ("ids", &[1, 1], DType::I64),
    ];
    let tensors = BTreeMap::from(
        entries.map(|(name, dims, dtype)| (name.to_owned(), DynTensor::full(dims, 1, dtype, Device::CPU))),
    );
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tensors.safetensors");
    save_tensors(&path, &tensors).unwrap();
    let bytes = fs::read(&path).unwrap();
    let views = SafeTensors::deserialize(&bytes).unwrap().tensors();
    assert_eq!(safetensors::serialize(views, None).unwrap(), bytes);
    assert!(load_tensors(&path).unwrap().keys().eq(tensors.keys()));
}

#[test]
fn a_header_that_the_safetensors_crate_refuses_is_refused() {
    let entry = |dtype: &str, shape: &str, offsets: &str| {
        format!(r#"{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    let alone = |entry: String| format!(r#"{{"w":{entry}}}"#);
    let whole = entry("F32", "[2]", "[0,8]");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.safetensors");
    for (header, problem) in [
        ("[]".into(), "no JSON object"),
        (alone("7".into()), "unknown dtype"),
        (alone(entry("F31", "[2]", "[0,8]")), "unknown dtype"),
        (alone(entry("F32", "[-2]", "[0,8]")), "whole numbers"),
        (alone(entry("F32", "[2]", "[0,8,8]")), "two `data_offsets`"),
        (alone(entry("F32", "[3]", "[0,8]")), "does not fit"),
        (alone(entry("F32", "[2]", "[8,0]")), "does not fit"),
        (alone(entry("F4", "[17]", "[0,8]")), "does not fit"),
        (alone(entry("F32", "[1]", "[4,8]")), "the offset 4, and not 0"),
        (format!(r#"{{"v":{whole},"w":{whole}}}"#), "the offset 0, and not 8"),
    ] {
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 8]].concat();
        assert!(SafeTensors::deserialize(&bytes).is_err(), "{header}");
        fs::write(&path, bytes).unwrap();
        assert_refused(load_tensors(&path), &path, &[problem]);
    }
}
