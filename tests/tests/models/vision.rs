//! The image classifiers against those of torchvision and timm, whose results `tools/vision_models.py` stored.

use omega::models::resnet::Depth18;
use omega::models::vgg::{Features11, Features16};
use omega::models::*;
use omega::module::Path;
use omega::prelude::*;
use safetensors::SafeTensors;

const PERIOD: usize = 10007;

type Images<const CHANNELS: usize> = Tensor<shape![Batch, CHANNELS, Height, Width]>;

/// The tool's formula.
pub fn noise(name: &str, dims: &[usize]) -> DynTensor {
    let start: usize = name.bytes().enumerate().map(|(at, byte)| (at + 1) * usize::from(byte)).sum();
    let period =
        (start..start + PERIOD).map(|at| ((at.pow(3) % PERIOD) as f64 * 2.0 / PERIOD as f64 - 1.0) as f32);
    let count: usize = dims.iter().product();
    let mut values = period.take(count).collect::<Vec<_>>().repeat(count.div_ceil(PERIOD));
    values.truncate(count);
    DynTensor::from_vec(values, dims).unwrap()
}

fn value(name: &str, dims: &[usize]) -> DynTensor {
    if dims.len() > 1 {
        return noise(name, dims) * (5.0 / dims[1..].iter().product::<usize>() as f32).sqrt();
    }
    noise(name, dims) / 8.0 + f32::from(name.ends_with("weight") || name.ends_with("running_var"))
}

/// Gives every parameter and buffer the tool's values for its name.
pub fn fill(model: &impl Module) {
    model.visit(&Path::ROOT, &mut |path, state| {
        state.set(&value(&path.to_string(), state.value().dims())).unwrap()
    });
}

fn stored(name: &str) -> Vec<f32> {
    stored_in(include_bytes!("stored/vision.safetensors"), name)
}

pub fn stored_in(file: &[u8], name: &str) -> Vec<f32> {
    let file = SafeTensors::deserialize(file).unwrap();
    file.tensor(name).unwrap().data().as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect()
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], allowed: impl Fn(f32) -> f32) {
    let is_close = found.iter().zip(expected).all(|(a, &b)| (a - b).abs() <= allowed(b));
    assert!(found.len() == expected.len() && is_close, "{found:?} is not {expected:?}");
}

#[track_caller]
fn check<const CHANNELS: usize, M>(name: &str, model: M, [batch, height, width]: [usize; 3])
where
    M: Layer<Images<CHANNELS>, Out = Tensor<shape![Batch, 5]>>,
{
    fill(&model);
    let images: Images<CHANNELS> = noise("images", &[batch, CHANNELS, height, width]).into_typed().unwrap();
    let expected = stored(&format!("{name}/logits"));
    let largest = expected.iter().fold(0.0f32, |largest, logit| largest.max(logit.abs()));
    let logits = model.forward(images.clone(), &Ctx::eval());
    for logits in [&logits, &model.predict(images)] {
        assert_close(&logits.to_vec(), &expected, |_| 1e-4 * largest);
    }
    assert_close(&gradient_norms(&model, &logits), &stored(&format!("{name}/norms")), |norm| 1e-3 * norm);
}

fn gradient_norms(model: &impl Module, logits: &Tensor<shape![Batch, 5]>) -> Vec<f32> {
    let grads = logits.backward_with(&noise("upstream", logits.dims()).into_typed().unwrap());
    model.named_params().iter().map(|(_, param)| grads.get(param).unwrap().norm_all().item()).collect()
}

#[test]
fn resnets_compute_what_torchvisions_do() {
    check::<3, _>("resnet18", ResNet18::<5>::new(), [2, 40, 36]);
    check::<3, _>("resnet34", ResNet34::<5>::new(), [1, 32, 32]);
    check::<3, _>("resnet50", ResNet50::<5>::new(), [1, 40, 36]);
    check::<1, _>("cifar_resnet", CifarResNet::<Depth18, 5, 1>::new(), [1, 16, 16]);
}

#[test]
fn vggs_compute_what_torchvisions_do() {
    check::<3, _>("vgg11", VggOf::<Features11, Const<5>, 7, Const<25088>, 8>::new(), [1, 32, 64]);
    check::<3, _>("cifar_vgg16", CifarVgg::<Features16, 5>::new(), [1, 32, 32]);
}

#[test]
fn alexnets_compute_what_torchvisions_do() {
    check::<3, _>("alexnet", AlexNetOf::<Const<5>, 3, 11, 4, 6, Const<9216>, 8>::new(), [1, 63, 95]);
    check::<3, _>("cifar_alexnet", CifarAlexNet::<5>::new(), [1, 32, 32]);
}

#[test]
fn the_conv_net_computes_what_its_twin_in_pytorch_does() {
    type Small = ConvNetOf<Const<5>, 2, 4, 6, 8>;
    check::<2, Small>("conv_net", Init::seed(0).build_with(Small::options().depth(3)).unwrap(), [2, 9, 12]);
}

#[test]
fn mobilenets_compute_what_timms_do() {
    check::<3, _>("mobilenet_small", MobileNetV3Small::<5>::new(), [1, 64, 40]);
    check::<3, _>("mobilenet_large", MobileNetV3Large::<5>::new(), [1, 64, 40]);
}

#[test]
fn a_vision_transformer_loads_timms_weights_and_computes_what_timms_does() {
    let folder = tempfile::tempdir().unwrap();
    let config = r#"{"architecture": "vit_width8_heads2_depth2_patch4_12", "num_classes": 5}"#;
    std::fs::write(folder.path().join("config.json"), config).unwrap();
    std::fs::write(folder.path().join("model.safetensors"), include_bytes!("stored/vit.safetensors"))
        .unwrap();
    let files = Pretrained::open(folder.path()).unwrap();
    assert!(files.check::<Vit<5, 2, 12, 4, 8, 4, 2>>().unwrap_err().to_string().contains("heads4"));

    let model: Vit<5, 2, 12, 4, 8, 2, 2> = files.load(Device::CPU).unwrap();
    let logits = model.forward(noise("images", &[2, 2, 12, 12]).into_typed().unwrap(), &Ctx::eval());
    assert_close(&logits.to_vec(), &stored("vit/logits"), |_| 1e-4);
    let mut norms = gradient_norms(&model, &logits);
    norms.sort_by(f32::total_cmp);
    assert_close(&norms, &stored("vit/sorted_norms"), |norm| 1e-3 * norm);
}

#[test]
fn the_activations_of_mobilenets_bend_where_they_should() {
    let x = Tensor::from([-4.0f32, -1.5, 0.0, 1.5, 4.0, 7.0]);
    assert_eq!(Relu6.predict(x.clone()).to_vec(), [0.0, 0.0, 0.0, 1.5, 4.0, 6.0]);
    assert_close(&Hardsigmoid.predict(x.clone()).to_vec(), &[0.0, 0.25, 0.5, 0.75, 1.0, 1.0], |_| 1e-6);
    assert_close(&Hardswish.predict(x).to_vec(), &[0.0, -0.375, 0.0, 1.125, 4.0, 7.0], |_| 1e-6);
}

#[test]
fn squeeze_and_excite_with_a_sigmoid_computes_what_timms_does() {
    let layer = SqueezeExcite::<4, 3>::new();
    fill(&layer);
    let images: Images<4> = noise("images", &[2, 4, 3, 2]).into_typed().unwrap();
    assert_close(&layer.predict(images).to_vec(), &stored("squeeze_excite/logits"), |_| 1e-6);
}

const TIMM_CONFIG: &str = r#"{"architecture": "resnet18", "num_classes": 5, "pretrained_cfg": {"input_size": [3, 2, 2],
    "crop_pct": 0.45, "interpolation": "bicubic", "crop_mode": "center", "mean": [0, 0.1, 0.2], "std": [1, 0.5, 0.2]}}"#;

fn timm_files(config: &str) -> Pretrained {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.json"), config).unwrap();
    Pretrained::open(folder.path()).unwrap()
}

#[test]
fn timms_settings_give_the_architecture_and_the_preprocessing() {
    let files = timm_files(TIMM_CONFIG);
    files.check::<ResNet18<5>>().unwrap();
    assert!(
        files
            .check::<ResNet34<5>>()
            .unwrap_err()
            .to_string()
            .contains("\"resnet18\" in the file but \"resnet34\"")
    );

    // The shorter side is 4 already, so only the middle is taken. Each column is a fifth brighter than the last.
    let bytes = (0..3 * 4 * 6).map(|at| at % 6 * 51).collect();
    let photo = Tensor::<shape![3, 4, 6], u8>::from_vec(bytes, &[]).unwrap();
    let image: Tensor<shape![3, 2, 2]> = files.image_transform().unwrap().apply(&photo).unwrap();
    assert_close(&image.to_vec(), &[0.4, 0.6, 0.4, 0.6, 0.6, 1.0, 0.6, 1.0, 1.0, 2.0, 1.0, 2.0], |_| 1e-5);
}

#[test]
fn timms_model_args_are_refused_unless_they_change_nothing() {
    let check =
        |more: &str| timm_files(&TIMM_CONFIG.replacen('{', &format!("{{{more},"), 1)).check::<ResNet18<5>>();
    check(r#""global_pool": "avg", "model_args": {"in_chans": 3, "drop_rate": 0.0, "aa_layer": null}"#)
        .unwrap();
    for (more, problem) in [
        (r#""model_args": {"act_layer": "silu"}"#, r#"`model_args.act_layer` is "silu""#),
        (r#""model_args": {"output_stride": 8}"#, "`model_args.output_stride` is 8 in the file but 32"),
        (r#""global_pool": "max""#, r#"`global_pool` is "max""#),
    ] {
        let error = check(more).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn preprocessing_that_cannot_be_followed_is_an_error_that_names_the_setting() {
    for (good, bad, setting) in [
        ("[3, 2, 2]", "[3, 0, 0]", "input_size"),
        ("0.45", "0", "crop_pct"),
        ("bicubic", "lanczos", "interpolation"),
        ("center", "squash", "crop_mode"),
        ("[0, 0.1, 0.2]", "null", "mean"),
        ("[1, 0.5, 0.2]", "[1, 0, 1]", "std"),
    ] {
        let error = timm_files(&TIMM_CONFIG.replace(good, bad)).image_transform().unwrap_err().to_string();
        assert!(error.contains(&format!("pretrained_cfg.{setting}")), "{error}");
    }
}

dims!(Classes);

network! {
    struct Photos: [Batch, 3, 224, 224] -> [Batch, 7] { ConvNet<7> }
}

#[test]
fn sizes_may_be_fixed_and_classes_may_be_known_only_at_run_time() {
    let model: ResNetOf<Depth18, Classes> = Init::seed(0).size(Classes, 3).build().unwrap();
    assert_eq!(model.predict(Tensor::<shape![Batch, 3, 224, 224]>::zeros(&[1])).dims(), [1, 3]);
    assert_eq!(Photos::new().predict(Tensor::zeros(&[1])).dims(), [1, 7]);

    // The full-size models only have to compile: building their weights would take seconds.
    fn takes_photos<M: Layer<Tensor<shape![Batch, 3, 224, 224]>, Out = Tensor<shape![Batch, 1000]>>>() {}
    let _ = [takes_photos::<Vgg11>, takes_photos::<Vgg16>, takes_photos::<AlexNet>, takes_photos::<ResNet50>];
    let _ = [takes_photos::<VitBase>, takes_photos::<MobileNetV3Large>];
}
