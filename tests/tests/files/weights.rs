use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use omega::io::{Names, Skipped, Transfer, load_tensors, save_tensors};
use omega::prelude::*;
use tempfile::TempDir;

use crate::assert_refused;

network! {
    struct Net: [Batch, 2, 4, 4] -> [Batch, 3] {
        conv: Conv2d<_, 3, 2>, bn: BatchNorm2d<_>, Flatten, fc: Linear<_, 3>,
    }
}

network! {
    struct Lm: [Batch, Seq] of u32 -> [Batch, Seq, 5] { embed: Embedding<5, 2>, head: Linear<_, 5>(bias = false) }
}

fn tied(seed: u64) -> Lm {
    let mut lm = Lm::seeded(seed);
    lm.head.weight = lm.embed.weight.share();
    lm
}

fn values(model: &impl Module) -> Vec<Vec<f32>> {
    let params = model.named_params().into_iter().map(|(_, param)| param.value());
    params
        .chain(model.named_buffers().into_iter().map(|(_, buffer)| buffer.value()))
        .map(|value| value.to_vec())
        .collect()
}

fn saved(model: &impl Module) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/model.safetensors");
    model.save(&path).unwrap();
    (folder, path)
}

fn rewrite(path: &Path, change: impl FnOnce(&mut BTreeMap<String, DynTensor>)) {
    let mut tensors = load_tensors(path).unwrap();
    change(&mut tensors);
    save_tensors(path, &tensors).unwrap();
}

fn by_hand(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[track_caller]
fn assert_left_alone(path: &Path, parts: &[&str]) {
    let mut model = Net::seeded(9);
    assert_refused(model.load(path), path, parts);
    assert_eq!(values(&model), values(&Net::seeded(9)));
}

#[test]
fn parameters_and_buffers_come_back_to_the_bit() {
    let model = Net::seeded(1);
    model.forward(Tensor::normal(&[4], 0), &Ctx::train(0));
    let (_folder, path) = saved(&model);
    let mut copy = Net::seeded(2);
    copy.load(&path).unwrap();
    assert_eq!(values(&copy), values(&model));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1, "no temporary file stays");
}

#[test]
fn a_state_dict_that_pytorch_saved_loads_as_it_is() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/from_pytorch.safetensors");
    let mut model = Net::new();
    model.load(&path).unwrap();
    let io = load_tensors(path.with_file_name("from_pytorch_io.safetensors")).unwrap();
    let output = model.predict(io["input"].clone().into_typed().unwrap()).into_dyn();
    let error: f32 = ((output - &io["output"]).norm_all() / io["output"].norm_all()).item();
    assert!(error < 1e-5, "off by {error}");
}

#[test]
fn a_filter_is_stored_in_pytorchs_order_whatever_its_order_in_memory() {
    let conv = Conv2d::<2, 1, 2>::new();
    conv.weight
        .as_dyn()
        .set(&DynTensor::arange(8, omega::DType::F32, Device::CPU).reshape(&[1, 2, 2, 2]))
        .unwrap();
    let (_folder, path) = saved(&conv);
    let expected: Vec<u8> = (0..8u8).flat_map(|value| f32::from(value).to_le_bytes()).collect();
    assert!(fs::read(path).unwrap().ends_with(&expected));
}

#[test]
fn half_precision_files_load() {
    let (_folder, path) = saved(&Net::new());
    let header = r#"{"weight":{"dtype":"F16","shape":[1,1],"data_offsets":[0,2]},"bias":{"dtype":"BF16","shape":[1],"data_offsets":[2,4]}}"#;
    fs::write(&path, by_hand(header, &[0x00, 0x3e, 0x20, 0xc0])).unwrap();
    let mut layer = Linear::<1, 1>::new();
    layer.load(&path).unwrap();
    assert_eq!(values(&layer), [[1.5], [-2.5]]);
}

#[test]
fn bytes_and_readers_load_as_files_do() {
    let (_folder, path) = saved(&Net::seeded(1));
    let (bytes, mut copies) = (fs::read(path).unwrap(), [Net::new(), Net::new()]);
    copies[0].load_bytes(&bytes).unwrap();
    let stream = [&bytes[..], b"more"].concat();
    let mut reader = &stream[..];
    copies[1].load_reader(&mut reader).unwrap();
    assert_eq!(reader, b"more");
    assert!(copies.iter().all(|copy| values(copy) == values(&Net::seeded(1))));

    let mut model = Net::new();
    assert_refused(model.load_bytes(&stream), "<bytes>".as_ref(), &["extra bytes"]);
    for len in (0..bytes.len()).step_by(7) {
        assert_refused(model.load_bytes(&bytes[..len]), "<bytes>".as_ref(), &["cut off"]);
        assert_refused(model.load_reader(&bytes[..len]), "<reader>".as_ref(), &["cut off"]);
    }
    let huge = r#"{"w":{"dtype":"F32","shape":[1099511627776],"data_offsets":[0,4398046511104]}}"#;
    assert_refused(
        model.load_reader(&by_hand(huge, &[0; 4])[..]),
        "<reader>".as_ref(),
        &["cut off after 4 of"],
    );
    assert_eq!(values(&model), values(&Net::new()));
}

#[test]
fn a_loaded_model_does_not_depend_on_its_file() {
    let (_folder, path) = saved(&Net::seeded(1));
    let (mut loaded, mut later, transfer) = (Net::new(), Net::new(), Transfer::from_file(&path).unwrap());
    loaded.load(&path).unwrap();
    fs::write(&path, []).unwrap();
    transfer.apply(&mut later).unwrap();
    assert_eq!([values(&loaded), values(&later)], [(); 2].map(|()| values(&Net::seeded(1))));
}

#[test]
fn rules_join_and_transpose_the_tensors_of_several_sources() {
    let shard = |name: &str, value: DynTensor| Transfer::from_tensors([(name.to_owned(), value)]);
    let top = Tensor::from([[1.0f32], [2.0]]).cast::<omega::bf16>().into_dyn();
    let bottom = Tensor::from([[3.0f32, 5.0], [4.0, 6.0]]).into_dyn();
    let names =
        Names::new().split("weight", &[("w.top", 1), ("w.bottom", 2)]).transposed("w.").ignore("head");
    let first = shard("w.top", top.clone()).and(shard("head", top)).skip("bias").names(names);
    let mut layer = Linear::<2, 3>::new();
    let error = first.check(&layer).unwrap_err().to_string();
    assert!(error.ends_with("`w.bottom` is missing from the source"), "{error}");
    let done = first.and(shard("w.bottom", bottom)).apply(&mut layer).unwrap();
    assert_eq!(layer.weight.value().to_vec(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(done.skipped, ["bias", "head"].map(|name| (name.to_owned(), Skipped::Asked)));
}

#[test]
fn a_tied_weight_is_stored_once_and_loads_under_either_name() {
    let (_folder, path) = saved(&tied(1));
    let weight = load_tensors(&path).unwrap().remove("embed.weight").unwrap();
    assert_eq!(load_tensors(&path).unwrap().len(), 1);
    for names in [&["embed.weight"][..], &["head.weight"], &["embed.weight", "head.weight"]] {
        rewrite(&path, |tensors| {
            *tensors = names.iter().map(|&name| (name.into(), weight.clone())).collect()
        });
        let mut copy = tied(2);
        copy.load(&path).unwrap();
        assert_eq!(values(&copy), values(&tied(1)));
        assert!(copy.head.weight.as_dyn().is_tied_to(copy.embed.weight.as_dyn()));
    }
    let (_folder, untied) = saved(&Lm::new());
    assert_refused(tied(2).load(&untied), &untied, &["`embed.weight` and `head.weight` are tied"]);
}

#[test]
fn a_file_of_another_model_is_refused_with_every_difference() {
    let (_folder, path) = saved(&Net::seeded(1));
    rewrite(&path, |tensors| {
        tensors.remove("fc.bias");
        tensors.insert("fc.weight".into(), tensors["fc.weight"].transpose());
        tensors.insert("bn.bias".into(), tensors["bn.bias"].cast(omega::DType::I64));
        tensors.insert("fc2.bias".into(), tensors["conv.bias"].clone());
    });
    assert_left_alone(
        &path,
        &[
            "`fc.bias` is missing",
            "`fc.weight` is [27, 3] in the file but [3, 27] in the model",
            "`bn.bias` holds i64",
            "`fc2.bias` is in the file but not in the model",
        ],
    );
}

#[test]
fn a_file_cut_anywhere_is_called_cut_off() {
    let (_folder, path) = saved(&Net::seeded(1));
    let whole = fs::read(&path).unwrap();
    for len in (0..whole.len()).step_by(7) {
        fs::write(&path, &whole[..len]).unwrap();
        assert_left_alone(&path, &["cut off"]);
    }
}

#[test]
fn other_faults_are_named() {
    let (_folder, path) = saved(&Net::new());
    let claim = |shape: &str, end: u64| {
        format!(r#"{{"w":{{"dtype":"F32","shape":{shape},"data_offsets":[0,{end}]}}}}"#)
    };
    let cases = [
        (by_hand(&claim("[1099511627776]", 1 << 42), &[0; 4]), "cut off"),
        (by_hand(&claim("[4294967296,4294967296]", 4), &[0; 4]), "not a valid safetensors file"),
        (by_hand(&claim("[0,4294967296,4294967296]", 0), &[]), "too many elements"),
        (by_hand(&claim("[4]", 3).replace("F32", "F6_E2M3"), &[0; 3]), "no element type for F6_E2M3"),
        (by_hand(&claim("[1]", 8).replace("F32", "U64"), &[255; 8]), "too large for an i64"),
        (by_hand("{", &[]), "not a valid safetensors file"),
        (u64::MAX.to_le_bytes().to_vec(), "cannot hold the header"),
        (b"PK\x03\x04 and so on".to_vec(), "torch.save"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "git lfs pull"),
    ];
    for (bytes, cause) in cases {
        fs::write(&path, bytes).unwrap();
        assert_left_alone(&path, &[cause]);
    }
    fs::remove_file(&path).unwrap();
    assert_left_alone(&path, &["os error"]);
}

#[test]
fn a_save_that_fails_leaves_nothing_behind() {
    let (_folder, path) = saved(&Net::new());
    let taken = path.with_file_name("a folder");
    fs::create_dir(&taken).unwrap();
    assert_refused(Net::new().save(&taken), &taken, &["os error"]);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 2);
}

#[test]
fn element_types_that_omega_lacks_have_pytorchs_values() {
    let all =
        load_tensors(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/element_types.safetensors"))
            .unwrap();
    let shown = |tensor: &DynTensor| {
        format!("{:?} {:?}", tensor.dims(), tensor.cast(omega::DType::F64).to_vec::<f64>())
    };
    assert_eq!(all.len(), 22);
    for (name, tensor) in all.iter().filter(|(name, _)| !name.ends_with(".values")) {
        assert_eq!(shown(tensor), shown(&all[&format!("{name}.values")]), "{name}");
    }
    let (_folder, path) = saved(&Net::new());
    fs::write(&path, by_hand(r#"{"w":{"dtype":"F4","shape":[4],"data_offsets":[0,2]}}"#, &[0x71, 0x5b]))
        .unwrap();
    assert_eq!(load_tensors(&path).unwrap()["w"].to_vec::<f32>(), [0.5, 6.0, -1.5, 3.0]);
}

#[test]
fn an_int32_tensor_loads_where_its_values_fit() {
    #[model]
    struct Counted {
        count: Buffer<shape![1], u32>,
    }
    let (mut model, (_folder, path)) = (Counted::new(), saved(&Net::new()));
    let header = r#"{"count":{"dtype":"I32","shape":[1],"data_offsets":[0,4]}}"#;
    fs::write(&path, by_hand(header, &7i32.to_le_bytes())).unwrap();
    model.load(&path).unwrap();
    fs::write(&path, by_hand(header, &(-1i32).to_le_bytes())).unwrap();
    assert_refused(model.load(&path), &path, &["`count` holds i64"]);
    assert_eq!(model.count.value().to_vec(), [7]);
}

#[cfg(unix)]
#[test]
fn a_private_file_stays_private_when_it_is_saved_again() {
    use std::os::unix::fs::PermissionsExt;
    let (_folder, path) = saved(&Net::new());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    Net::new().save(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}
