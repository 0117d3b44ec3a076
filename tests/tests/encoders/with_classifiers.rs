use omega::data::image::Transform;
use omega::io::load_tensors;
use omega::models::{AutoImageClassifier, Pretrained};
use omega::prelude::*;
use serde_json::json;

use crate::{assert_close, assert_error, assert_stored, changed, files, load, losses, reloaded, stored};

const NAMES: [&str; 6] =
    ["timm_resnet", "timm_resnext", "timm_vit", "resnet_basic", "resnet_bottleneck", "vit"];

fn photo() -> Tensor<shape![3, Height, Width], u8> {
    load_tensors(stored("expected.safetensors")).unwrap()["photo"].clone().into_typed().unwrap()
}

#[test]
fn each_form_gives_its_librarys_logits_after_its_own_preprocessing() {
    for name in NAMES {
        let (model, transform) = (load::<AutoImageClassifier>(name), files(name).image_transform().unwrap());
        for model in [reloaded(&model, name), model] {
            assert_stored(&model.classify(&transform, &photo()).unwrap().to_vec(), &format!("{name}.logits"));
            assert_eq!(model.labels()[2], if name.starts_with("timm") { "LABEL_2" } else { "high" });
        }
    }
}

#[test]
fn each_form_trains_as_in_its_library() {
    for name in NAMES {
        let image: Tensor<shape![3, Height, Width]> =
            files(name).image_transform().unwrap().apply(&photo()).unwrap();
        let (values, side) = (image.to_vec(), image.size(Width));
        let mirrored = values.chunks(side).flat_map(|row| row.iter().rev().map(|value| value * 0.5));
        let both = values.iter().copied().chain(mirrored).collect();
        let both = Tensor::<shape![Batch, 3, Height, Width]>::from_vec(both, &[2, side, side]).unwrap();
        let classes = Tensor::<shape![Batch], u32>::from_vec(vec![2, 0], &[2]).unwrap();
        let loss = |model: &AutoImageClassifier| {
            cross_entropy(&model.forward(both.clone(), &Ctx::train(0)), &classes)
        };
        assert_stored(&losses(&mut load(name), loss), &format!("{name}.losses"));
    }
}

#[test]
fn a_head_for_other_labels_is_saved_with_the_preprocessing() -> omega::Result<()> {
    for name in ["timm_resnet", "vit"] {
        let (source, folder) = (files(name), tempfile::tempdir().unwrap());
        let model = load::<AutoImageClassifier>(name).with_labels(&["coat", "shoe"], 0)?;
        source.save(&model, &folder)?;
        let saved = Pretrained::open(&folder)?;
        let again: AutoImageClassifier = saved.load(Device::CPU)?;
        assert_eq!(again.labels(), ["coat", "shoe"]);
        let wanted = model.classify(&source.image_transform()?, &photo())?.to_vec();
        assert_close(&again.classify(&saved.image_transform()?, &photo())?.to_vec(), &wanted, name);
    }
    Ok(())
}

#[test]
fn what_cannot_be_followed_is_refused() {
    for (name, settings, problem) in [
        ("vit", json!({ "model_type": "swin" }), r#"["resnet", "vit"]"#),
        ("vit", json!({ "num_hidden_layers": 1_000_000 }), "1000000 blocks"),
        ("vit", json!({ "patch_size": 0 }), "`patch_size`"),
        ("resnet_basic", json!({ "hidden_act": "gelu" }), "`hidden_act`"),
        ("resnet_basic", json!({ "depths": [2] }), "as long as `hidden_sizes`"),
        ("timm_resnet", json!({ "architecture": "resnet50d" }), r#""resnet152""#),
        ("timm_vit", json!({ "architecture": "vit_base_patch16_clip_224" }), "vit_large_patchP_SIDE"),
        ("timm_resnet", json!({ "model_args": { "act_layer": "silu" } }), "`model_args.act_layer`"),
        ("timm_vit", json!({ "global_pool": "avg" }), "`global_pool`"),
    ] {
        assert_error(
            changed(name, "config.json", settings).1.load::<AutoImageClassifier>(Device::CPU),
            problem,
        );
    }
    for (settings, problem) in [
        (json!({ "image_processor_type": "BitImageProcessor" }), "`image_processor_type`"),
        (json!({ "resample": 1 }), "`resample`"),
        (json!({ "size": { "shortest_edge": 17 } }), "`size`"),
        (json!({ "image_std": [0.5, 0.0, 0.5] }), "`image_std`"),
    ] {
        assert_error(changed("vit", "preprocessor_config.json", settings).1.image_transform(), problem);
    }
    let wrong = load::<AutoImageClassifier>("vit").classify(&Transform::new(), &photo());
    assert_error(wrong, "an image is [3, 61, 83], but the model takes [3, 17, 17]");
}
