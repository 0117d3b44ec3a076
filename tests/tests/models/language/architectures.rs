use omega::data::text::Mask;
use omega::io::load_tensors;
use omega::models::{Generation, Gpt2Of, LanguageModel};

use super::*;

fn check<M>(name: &str)
where
    M: Architecture + LanguageModel + Layer<Ids, Out = Tensor<shape![Batch, Seq, 24]>>,
{
    let model: M = load(name);
    assert_close(&model.predict(tokens()).to_vec(), &expected(&format!("{name}.logits")));
    let greedy = model.generate(&[3, 7, 1], &Generation::new(13).greedy()).unwrap();
    assert_eq!(greedy.map(|id| id as f32).collect::<Vec<_>>(), expected(&format!("{name}.greedy")));

    // With no help from the old settings, the saved ones give the same model.
    let folder = tempfile::tempdir().unwrap();
    model.save_pretrained(&folder).unwrap();
    let again: M = Pretrained::open(&folder).unwrap().load(Device::CPU).unwrap();
    assert_eq!(again.predict(tokens()).to_vec(), model.predict(tokens()).to_vec());

    let saved = load_tensors(folder.path().join("model.safetensors")).unwrap();
    let files = fs::read_dir(stored(name)).unwrap().map(|file| file.unwrap().path());
    let weights = files.filter(|path| path.extension().is_some_and(|kind| kind == "safetensors"));
    let theirs: Vec<_> = weights.flat_map(|path| load_tensors(path).unwrap()).collect();
    assert_eq!(saved.len(), theirs.len());
    for (name, value) in theirs {
        let content = |tensor: &DynTensor| (tensor.dims().to_vec(), tensor.cast(DType::F32).to_vec::<f32>());
        assert_eq!(content(&saved[&name]), content(&value), "{name}");
    }
}

#[test]
fn gpt2() {
    check::<TinyGpt2>("gpt2");
}

#[test]
fn gpt2_untied_with_relu_in_f16() {
    check::<TinyGpt2>("gpt2_options");
}

#[test]
fn llama_with_llama3_positions_sharded_in_bf16() {
    check::<TinyLlama>("llama");
}

#[test]
fn llama_tied_with_biases_and_linear_scaling() {
    check::<TinyLlama>("llama_options");
}

#[test]
fn bert_with_padding_and_segments() {
    let (model, cx) = (load::<TinyBert>("bert"), Ctx::eval());
    let real = Mask::from_vec((0..14).map(|at| at < 11).collect(), &[2, 7]).unwrap();
    let segments = Ids::from_vec((0..14).map(|at| u32::from(at % 7 >= 3)).collect(), &[2, 7]).unwrap();
    let features = model.forward_pairs(tokens(), segments, &real, &cx);
    assert_close(&features.to_vec()[..11 * 8], &expected("bert.features")[..11 * 8]);
    assert_close(&model.pooled(&features, &cx).to_vec(), &expected("bert.pooled"));
    // transformers ran these rows one at a time, with no padding.
    assert_close(&model.mean_features(tokens(), real.clone(), &cx).to_vec(), &expected("bert.means"));

    let folder = tempfile::tempdir().unwrap();
    model.save_pretrained(&folder).unwrap();
    let again: TinyBert = Pretrained::open(&folder).unwrap().load(Device::CPU).unwrap();
    assert_close(&again.mean_features(tokens(), real, &cx).to_vec(), &expected("bert.means"));
}

#[test]
fn bert_gives_the_same_with_the_padding_on_the_left() {
    let (model, cx) = (load::<TinyBert>("bert"), Ctx::eval());
    let ids = Ids::from_vec(vec![3, 7, 1, 20, 9, 4, 4, 0, 0, 0, 11, 2, 23, 5], &[2, 7]).unwrap();
    let real = Mask::from_vec((0..14).map(|at| !(7..10).contains(&at)).collect(), &[2, 7]).unwrap();
    assert_close(&model.mean_features(ids.clone(), real.clone(), &cx).to_vec(), &expected("bert.means"));
    let segments = Ids::from_vec(vec![0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 1], &[2, 7]).unwrap();
    let features = model.forward_pairs(ids, segments, &real, &cx);
    assert_close(&model.pooled(&features, &cx).to_vec(), &expected("bert.pooled"));
}

#[test]
fn a_vocabulary_may_be_a_named_axis() {
    dims!(Letters);
    let files = Pretrained::open(stored("gpt2")).unwrap();
    let sized = |size| {
        files.load_with::<Gpt2Of<Letters, 16, 8, 2, 2>>(Init::seed(0).size(Letters, size), |same| same)
    };
    assert_close(&sized(24).unwrap().predict(tokens()).to_vec(), &expected("gpt2.logits"));
    assert_error(sized(25), &["`vocab_size` is 24 in the file but 25 in the model"]);
}
