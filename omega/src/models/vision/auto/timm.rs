//! How timm describes and stores a ResNet or a vision transformer: by a name, and the `model_args` that change it.

use omega::Result;
use omega::models::{Config, Names};
use omega::nn::Activation;
use serde_json::Value;

use super::resnet::{ResNetLayout, StageLayout};
use super::vit::VitLayout;
use super::{BodyLayout, ClassifierLayout, size, sizes};

/// The name, the blocks of each stage, and a bottleneck's `cardinality` and `base_width`.
type NamedResNet = (&'static str, [usize; 4], Option<[usize; 2]>);

const RESNETS: [NamedResNet; 12] = [
    ("resnet18", [2, 2, 2, 2], None),
    ("resnet34", [3, 4, 6, 3], None),
    ("resnet26", [2, 2, 2, 2], Some([1, 64])),
    ("resnet50", [3, 4, 6, 3], Some([1, 64])),
    ("resnet101", [3, 4, 23, 3], Some([1, 64])),
    ("resnet152", [3, 8, 36, 3], Some([1, 64])),
    ("wide_resnet50_2", [3, 4, 6, 3], Some([1, 128])),
    ("wide_resnet101_2", [3, 4, 23, 3], Some([1, 128])),
    ("resnext50_32x4d", [3, 4, 6, 3], Some([32, 4])),
    ("resnext101_32x4d", [3, 4, 23, 3], Some([32, 4])),
    ("resnext101_32x8d", [3, 4, 23, 3], Some([32, 8])),
    ("resnext101_64x4d", [3, 4, 23, 3], Some([64, 4])),
];

/// The word for a size, and its width, heads and depth.
const VITS: [(&str, [usize; 3]); 4] =
    [("tiny", [192, 3, 12]), ("small", [384, 6, 12]), ("base", [768, 12, 12]), ("large", [1024, 16, 24])];

fn body(config: &Config) -> Result<BodyLayout> {
    let name = config.get::<String>("architecture")?.unwrap_or_default();
    if let Some(&(_, depths, bottleneck)) = RESNETS.iter().find(|(known, ..)| *known == name) {
        return resnet(config, depths, bottleneck).map(BodyLayout::ResNet);
    }
    let Some((sizes, patch, side)) = vit_named(&name) else {
        let (resnets, vits) =
            (RESNETS.map(|(name, ..)| name), VITS.map(|(word, _)| format!("vit_{word}_patchP_SIDE")));
        return Err(config.refuse("architecture", format!("one of {resnets:?} or {vits:?}")));
    };
    vit(config, sizes, patch, side).map(BodyLayout::Vit)
}

fn resnet(config: &Config, depths: [usize; 4], bottleneck: Option<[usize; 2]>) -> Result<ResNetLayout> {
    let depths = sizes(config, "model_args.layers", &depths)?;
    let channels = sizes(config, "model_args.channels", &[64, 128, 256, 512])?;
    if let Some((key, _)) =
        [("layers", &depths), ("channels", &channels)].iter().find(|(_, all)| all.len() != 4)
    {
        return Err(config.refuse(&format!("model_args.{key}"), "a list of four"));
    }
    let [groups, base] = bottleneck.unwrap_or([1, 64]);
    let (groups, base) =
        (size(config, "model_args.cardinality", groups)?, size(config, "model_args.base_width", base)?);
    let stage = |(number, (depth, planes)): (usize, (usize, usize))| StageLayout {
        depth,
        width: if bottleneck.is_some() { 4 * planes } else { planes },
        inner: bottleneck.map(|_| planes * base / 64 * groups),
        stride: if number == 0 { 1 } else { 2 },
    };
    let stages = depths.into_iter().zip(channels).enumerate().map(stage).collect();
    Ok(ResNetLayout { stem: 64, stages, groups, strides_first: false })
}

/// The sizes, the patch and the side in a name such as `vit_base_patch16_224`.
fn vit_named(name: &str) -> Option<([usize; 3], usize, usize)> {
    let (word, rest) = name.strip_prefix("vit_")?.split_once("_patch")?;
    let (patch, side) = rest.split_once('_')?;
    Some((VITS.iter().find(|(known, _)| *known == word)?.1, patch.parse().ok()?, side.parse().ok()?))
}

fn vit(config: &Config, [width, heads, depth]: [usize; 3], patch: usize, side: usize) -> Result<VitLayout> {
    let side = config.get::<[usize; 3]>("pretrained_cfg.input_size")?.map_or(side, |[_, height, _]| height);
    let width = size(config, "model_args.embed_dim", width)?;
    let ratio = config.get::<f64>("model_args.mlp_ratio")?.unwrap_or(4.0);
    Ok(VitLayout {
        side: super::side(config, "model_args.img_size", side)?,
        patch: super::side(config, "model_args.patch_size", patch)?,
        width,
        hidden: (width as f64 * ratio.min(1e3)) as usize,
        heads: size(config, "model_args.num_heads", heads)?,
        depth: size(config, "model_args.depth", depth)?,
        activation: Activation::Gelu,
        eps: 1e-6,
        dropout: 0.0,
    })
}

/// timm passes `model_args` to the model's constructor, so any that is not followed or known to change nothing is refused.
pub(super) fn fixed(config: &Config) -> Result<Config> {
    let (pooling, followed) = match body(config)? {
        BodyLayout::ResNet(_) => ("avg", &["layers", "channels", "cardinality", "base_width"][..]),
        BodyLayout::Vit(_) => {
            ("token", &["img_size", "patch_size", "embed_dim", "mlp_ratio", "num_heads", "depth"][..])
        }
    };
    let mut fixed = Config::new()
        .assumed("global_pool", pooling)
        .closed("model_args")
        .assumed("model_args.global_pool", pooling)
        .assumed("model_args.output_stride", 32)
        .assumed("model_args.qkv_bias", true)
        .assumed("model_args.class_token", true)
        .assumed("model_args.drop_rate", 0)
        .assumed("model_args.drop_path_rate", 0);
    for name in followed.iter().chain(&["num_classes", "in_chans"]) {
        let key = format!("model_args.{name}");
        fixed = fixed.assumed(&key, config.get::<Value>(&key)?);
    }
    Ok(fixed)
}

pub(super) fn layout(config: &Config) -> Result<ClassifierLayout> {
    let body = body(config)?;
    let classes = size(config, "model_args.num_classes", size(config, "num_classes", 1000)?)?;
    let labels = match config.get::<Vec<String>>("label_names")? {
        Some(names) if names.len() != classes => {
            return Err(config.refuse("label_names", format!("{classes} names")));
        }
        names => names.unwrap_or_else(|| numbered(classes)),
    };
    let channels =
        config.get::<[usize; 3]>("pretrained_cfg.input_size")?.map_or(3, |[channels, ..]| channels);
    let names = match body {
        BodyLayout::ResNet(_) => resnet_names(),
        BodyLayout::Vit(_) => vit_names(),
    };
    Ok(ClassifierLayout {
        body,
        channels: size(config, "model_args.in_chans", channels)?,
        labels,
        names,
        config: config.clone(),
    })
}

pub(super) fn resnet18() -> ClassifierLayout {
    layout(&Config::new().with("architecture", "resnet18")).expect("these settings are sound")
}

fn numbered(classes: usize) -> Vec<String> {
    (0..classes).map(|class| format!("LABEL_{class}")).collect()
}

pub(super) fn with_labels(mut config: Config, labels: &[String]) -> Config {
    if let Ok(Some(mut arguments)) = config.get::<serde_json::Map<String, Value>>("model_args") {
        arguments.remove("num_classes");
        config = config.with("model_args", arguments);
    }
    let names = Some(labels).filter(|&labels| labels != numbered(labels.len()));
    if config.get::<Vec<String>>("label_names").ok().flatten().as_deref() != names {
        config = config.with("label_descriptions", ());
    }
    config.with("num_classes", labels.len()).with("label_names", names)
}

fn resnet_names() -> Names {
    let mut names = Names::new().rename("resnet.stem.bn.", "bn1.").rename("resnet.stem.", "conv1.");
    for (ours, theirs) in (0..4).zip(1..) {
        names = names
            .rename(&format!("resnet.stages.{ours}."), &format!("layer{theirs}."))
            .rename(&format!("convs.{ours}.bn."), &format!("bn{theirs}."))
            .rename(&format!("convs.{ours}."), &format!("conv{theirs}."));
    }
    names
        .rename("shortcut.bn.", "downsample.1.")
        .rename("shortcut.", "downsample.0.")
        .rename("filters", "weight")
        .rename("head.", "fc.")
}

fn vit_names() -> Names {
    Names::new()
        .rename("vit.", "")
        .rename("patch_", "patch_embed.proj.")
        .rename("self_attn.in_proj_", "attn.qkv.")
        .rename("self_attn.out_proj", "attn.proj")
        .rename("linear", "mlp.fc")
        .rename("final_norm.", "norm.")
}
