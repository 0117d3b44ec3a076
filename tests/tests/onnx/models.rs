use omega::nn::AttentionMask;
use omega::prelude::*;

use crate::reader::Model;
use crate::{case, case_at, ids, shaken};

type Sequences = Tensor<shape![Batch, Seq, 4]>;

fn sequences([batch, seq, _]: [usize; 3]) -> Sequences {
    Tensor::normal(&[batch, seq], 1)
}

/// Rows of all lengths, an empty one among them.
fn lengths([batch, seq, _]: [usize; 3]) -> Tensor<shape![Batch], u32> {
    Tensor::from_vec((0..batch).map(|row| ((seq + 2 + row * seq) % (seq + 1)) as u32).collect(), &[batch])
        .unwrap()
}

network! {
    struct ConvBlock<const IN: usize, const OUT: usize> {
        conv: Conv2d<IN, OUT, 3, 1, 1>(bias = false), bn: BatchNorm2d<OUT>, Relu,
    }
}

network! {
    /// The network of the `fashion` example.
    struct Fashion: [Batch, 1, 28, 28] -> [Batch, 10] {
        block1: ConvBlock<_, 32>, MaxPool2d<2>, block2: ConvBlock<_, 64>, block3: ConvBlock<_, 64>, MaxPool2d<2>,
        Flatten, Dropout(p = 0.25), fc1: Linear<_, 128>, Relu, fc2: Linear<_, 10>,
    }
}

#[test]
fn the_fashion_network_exports_with_the_steps_before_it() {
    let model = shaken(Fashion::new());
    case("fashion", &model, |[batch, ..]| Tensor::normal(&[batch], 1), Fashion::forward);
    let pixels = |[batch, ..]: [usize; 3]| {
        (Tensor::<shape![Batch, 28, 28]>::uniform(&[batch], 1) * 255.0).cast::<u8>()
    };
    let onnx = case("fashion_split", &model, pixels, |model, pixels, cx| {
        let logits = model.forward((pixels.cast::<f32>() / 255.0).reshape(), cx);
        (logits.softmax(Last), logits.argmax(Last))
    });
    assert_eq!(
        onnx.to_string(),
        "input: [Batch, 28, 28] of u8 -> output_0: [Batch, 10] of f32, output_1: [Batch] of i64"
    );
}

#[test]
fn recurrent_layers_are_one_node_for_any_length() {
    let onnx = case("lstm", &shaken(Lstm::<4, 3, 2>::new()), sequences, |model, x, cx| model.forward(x, cx));
    let bytes = onnx.to_bytes().unwrap();
    assert_eq!(Model::read(&bytes).operators().iter().filter(|&&operator| operator == "LSTM").count(), 2);
    case("gru", &shaken(BiGru::<4, 3>::new()), sequences, |model, x, cx| model.forward(x, cx));
    let relu: Rnn<4, 3> = Init::seed(0).build_with(Rnn::<4, 3>::options().relu(true).bias(false)).unwrap();
    case("rnn_relu", &relu, sequences, |model, x, cx| model.forward(x, cx));
}

#[test]
fn recurrent_layers_take_lengths_and_a_state() {
    let state = |[batch, ..]: [usize; 3], seed| Tensor::<shape![Dyn, Batch, 3]>::normal(&[4, batch], seed);
    let input = |sizes| (sequences(sizes), lengths(sizes), (state(sizes, 2), state(sizes, 3)));
    let onnx =
        case("lstm_packed", &shaken(BiLstm::<4, 3, 2>::new()), input, |model, (x, lengths, state), cx| {
            model.forward_with(x, Some(&state), Some(&lengths), cx)
        });
    assert!(onnx.to_string().contains("input_1: [Batch] of i64, input_2: [4, Batch, 3] of f32"), "{onnx}");
    let input = |sizes| (sequences(sizes), lengths(sizes));
    case("gru_packed", &shaken(BiGru::<4, 3>::new()), input, |model, (x, lengths), cx| {
        model.forward_with(x, None, Some(&lengths), cx)
    });
    case("rnn_packed", &shaken(BiRnn::<4, 3>::new()), input, |model, (x, lengths), cx| {
        model.forward_with(x, None, Some(&lengths), cx)
    });
}

#[test]
fn a_decoder_takes_a_memory_of_any_length() {
    let input = |[batch, seq, memory]: [usize; 3]| {
        (sequences([batch, seq, 0]), sequences([batch, memory, 0]).sin(), ids(batch, memory, 4).gt(0))
    };
    let model = shaken(TransformerDecoderLayer::<4, 2, 8>::new());
    case("decoder", &model, input, |model, (x, memory, real), cx| {
        model.forward_with(x, &memory, None, Some(&AttentionMask::visible_keys(&real)), None, cx)
    });
}

#[test]
fn a_mixture_of_experts_routes_by_its_input() {
    let model = shaken(MixtureOfExperts::<4, SwiGlu<4, 6>, 4, 2>::new());
    case("experts", &model, sequences, |model, x, cx| model.forward(x, cx));
}

#[test]
fn vision_transformers_and_mobilenets_blocks_take_any_batch() {
    use omega::models::Vit;
    use omega::models::mobilenet::Inverted;
    network! {
        struct Hybrid: [Batch, 2, 4, 4] -> [Batch, 3] {
            Inverted<2, 4, 3, 1, Hardswish, SqueezeExcite<4, 2, Hardsigmoid, Relu6>>, PlainLayerNorm,
            Vit<3, 2, 4, 2, 8, 2, 1>,
        }
    }
    case("hybrid", &shaken(Hybrid::new()), |[batch, ..]| Tensor::normal(&[batch], 1), Hybrid::forward);
}

#[test]
fn language_models_take_any_length_in_their_context() {
    use omega::models::{Bert, Gpt2, Llama};
    let tokens = |[batch, seq, _]: [usize; 3]| ids(batch, seq, 20);
    let onnx =
        case("gpt2", &shaken(Gpt2::<20, 32, 8, 2, 2>::new()), tokens, |model, x, cx| model.forward(x, cx));
    assert_eq!(onnx.to_string(), "input: [Batch, Seq] of i64 -> output: [Batch, Seq, 20] of f32");
    case("llama", &shaken(Llama::<20, 32, 16, 12, 4, 2, 2>::new()), tokens, |model, x, cx| {
        model.forward(x, cx)
    });
    let padded = |sizes| (tokens(sizes), tokens(sizes).gt(4));
    case("bert", &shaken(Bert::<20, 32, 8, 12, 2, 2>::new()), padded, |model, (x, real), cx| {
        (model.forward((x.clone(), real.clone()), cx), model.mean_features(x, real, cx))
    });
}

#[test]
#[ignore = "takes seconds; tests/tools/check_onnx.py runs it"]
fn resnet_18_takes_images_of_any_size() {
    let images = |sizes: [usize; 3]| Tensor::<shape![Batch, 3, Height, Width]>::normal(&sizes, 1);
    let sizes = [[1, 32, 32], [2, 20, 24], [1, 224, 224], [5, 97, 130]];
    case_at(&sizes, "resnet18", &shaken(<omega::models::ResNet18>::new()), images, |model, x, cx| {
        model.forward(x, cx)
    });
}

#[test]
fn detectors_and_generators_take_any_size() {
    use omega::models::detection::Yolo;
    use omega::models::generative::{DiffusionUNet, Dit, VqVae};
    let sizes = [[1, 32, 32], [2, 20, 24], [3, 97, 50]];
    let images = |sizes: [usize; 3]| Tensor::<shape![Batch, 1, Height, Width]>::uniform(&sizes, 1);
    case_at(&sizes, "yolo", &shaken(Yolo::<2, 1, 8, 2>::new()), images, |model, x, cx| {
        let proposals = model.forward(x, cx);
        (proposals.boxes, proposals.classes)
    });
    let squares = |[batch, ..]: [usize; 3]| Tensor::<shape![Batch, 2, 8, 8]>::normal(&[batch], 1);
    let noisy = |sizes: [usize; 3]| {
        let draws = Tensor::<shape![Batch]>::uniform(&sizes[..1], 2);
        (squares(sizes), &draws * 10.0, (draws * 3.0).cast::<u32>())
    };
    case("dit", &shaken(Dit::<3, 2, 8, 2, 8, 2, 1>::new()), noisy, |model, x, cx| model.forward(x, cx));
    case("diffusion_unet", &shaken(DiffusionUNet::<3, 2, 8, 4, 8, 12>::new()), noisy, |model, x, cx| {
        model.forward(x, cx)
    });
    case("vq_vae", &shaken(VqVae::<2, 8, 2, 5, 3, 8>::new()), squares, |model, x, _| {
        model.decode(&model.encode(&x))
    });
}
