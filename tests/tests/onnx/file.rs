use omega::onnx::Export;
use omega::prelude::*;

use crate::reader::Model;
use crate::{ids, shaken};

network! {
    struct Net: [Batch, 2, 6, 6] -> [Batch, 30] {
        conv: Conv2d<_, 4, 3>, bn: BatchNorm2d<_>, Relu, MaxPool2d<2>, Flatten, Dropout(p = 0.5), fc: Linear<_, 30>,
    }
}

fn images() -> Tensor<shape![Batch, 2, 6, 6]> {
    Tensor::zeros(&[1])
}

fn little_endian(tensor: &DynTensor) -> Vec<u8> {
    tensor.to_vec::<f32>().into_iter().flat_map(f32::to_le_bytes).collect()
}

#[test]
fn layers_become_their_operators_and_parameters_keep_their_names() {
    let net = shaken(Net::new());
    // The batch norm now holds a folded copy of its parameters.
    net.predict(images());
    let onnx = Export::new(&net, images()).trace().unwrap();
    assert_eq!(onnx.to_string(), "input: [Batch, 2, 6, 6] of f32 -> output: [Batch, 30] of f32");
    let bytes = onnx.to_bytes().unwrap();
    let file = Model::read(&bytes);
    assert_eq!(file.opset, 18);
    assert_eq!(
        file.operators(),
        ["Conv", "BatchNormalization", "Relu", "MaxPool", "Reshape", "Gemm", "Identity"]
    );
    assert_eq!(file.nodes[1].inputs[1..], ["bn.weight", "bn.bias", "bn.running_mean", "bn.running_var"]);
    for (name, param) in net.named_params() {
        let stored = &file.stored[&*name];
        assert_eq!(
            (&stored.dims, stored.bytes),
            (&param.dims(), &little_endian(&param.value())[..]),
            "{name}"
        );
    }
}

#[test]
fn weights_can_lie_in_a_file_of_their_own() {
    let (net, folder) = (Net::new(), tempfile::tempdir().unwrap());
    let (onnx, path) = (Export::new(&net, images()).trace().unwrap(), folder.path().join("new/net.onnx"));
    onnx.save(&path).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), onnx.to_bytes().unwrap());

    onnx.save_split(&path).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    let place = &Model::read(&bytes).stored["fc.weight"].place;
    let data = std::fs::read(path.with_file_name(place["location"])).unwrap();
    let [offset, length] = ["offset", "length"].map(|key| place[key].parse::<usize>().unwrap());
    assert_eq!(
        (place["location"], &data[offset..][..length]),
        ("net.onnx.data", &little_endian(net.fc.weight.value().as_dyn())[..])
    );
    assert!(onnx.save(path.join("below/a/file")).unwrap_err().to_string().contains("net.onnx/below"));
}

#[model]
struct Tied {
    embed: Embedding<7, 4>,
    head: Linear<4, 7>,
    unused: Linear<4, 4>,
    calls: Buffer<shape![], u32>,
}

#[test]
fn a_tied_weight_is_stored_once_and_an_export_changes_no_buffer() {
    let mut model = Tied::new();
    model.head.weight = model.embed.weight.share();
    let export = Export::custom(&model, ids(1, 1, 7), |model, tokens, cx| {
        model.calls.update(cx, |calls| calls + 1);
        let logits = model.head.forward(model.embed.forward(tokens, cx), cx);
        (logits.argmax(Last), logits.narrow(Seq, 1, logits.raw_size(Seq) - 1).gt(0.0))
    });
    let onnx = export.inputs(["ids"]).outputs(["best", "later"]).trace().unwrap();
    assert_eq!(
        onnx.to_string(),
        "ids: [Batch, Seq] of i64 -> best: [Batch, Seq] of i64, later: [Batch, later_axis_1, 7] of bool"
    );
    let bytes = onnx.to_bytes().unwrap();
    let names: Vec<_> =
        Model::read(&bytes).stored.into_keys().filter(|name| !name.starts_with('/')).collect();
    assert_eq!((names, model.calls.value().item()), (vec!["embed.weight", "head.bias"], 0));
}

#[test]
fn axes_of_one_name_are_told_apart_by_what_the_model_takes() {
    let (decoder, x) =
        (TransformerDecoderLayer::<4, 2, 8>::new(), Tensor::<shape![Batch, Seq, 4]>::zeros(&[1, 3]));
    assert_eq!(
        Export::new(&decoder, (x.clone(), x.clone())).trace().unwrap().to_string(),
        "input_0: [Batch, Seq, 4] of f32, input_1: [Batch, Seq_2, 4] of f32 -> output: [Batch, Seq, 4] of f32"
    );
    assert_eq!(
        Export::custom(&Relu, (x.clone(), x), |_, (a, b), _| a + b).fixed(Batch).trace().unwrap().to_string(),
        "input_0: [1, Seq, 4] of f32, input_1: [1, Seq, 4] of f32 -> output: [1, Seq, 4] of f32"
    );
}

#[test]
fn a_named_axis_that_the_weights_fix_is_fixed() {
    dims!(Features);
    let model: LinearOf<Features, Const<2>> = Init::seed(0).size(Features, 5).build().unwrap();
    let onnx = Export::new(&model, Tensor::<shape![Batch, Features]>::zeros(&[4, 5])).trace().unwrap();
    assert_eq!(onnx.to_string(), "input: [Batch, 5] of f32 -> output: [Batch, 2] of f32");
}
