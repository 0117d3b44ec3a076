//! How transformers describes and stores a ResNet or a vision transformer.

use omega::Result;
use omega::models::{Config, Names, Pretrained};
use omega::nn::Activation;

use super::resnet::{ResNetLayout, StageLayout};
use super::vit::VitLayout;
use super::{BodyLayout, ClassifierLayout, size, sizes};
use crate::models::labels::labels_of;
use crate::models::transformers::{activation, fraction};

pub(super) fn fixed(config: &Config) -> Result<Config> {
    let fixed = Config::new().assumed("quantization_config", ());
    match config.get::<String>("model_type")?.as_deref() {
        Some("resnet") => Ok(fixed.assumed("hidden_act", "relu")),
        Some("vit") => Ok(fixed.assumed("qkv_bias", true)),
        _ => Err(config.refuse("model_type", r#"one of ["resnet", "vit"], or else timm's `architecture`,"#)),
    }
}

pub(super) fn layout(files: &Pretrained) -> Result<ClassifierLayout> {
    let config = files.config();
    let (body, names) = if config.get::<String>("model_type")?.as_deref() == Some("vit") {
        (BodyLayout::Vit(vit(config)?), vit_names())
    } else {
        let layout = resnet(config)?;
        let names = resnet_names(layout.stages.len());
        (BodyLayout::ResNet(layout), names)
    };
    let (channels, labels) = (size(config, "num_channels", 3)?, labels_of(files)?);
    Ok(ClassifierLayout { body, channels, labels, names, config: config.clone() })
}

fn resnet(config: &Config) -> Result<ResNetLayout> {
    let is_bottleneck = match config.get::<String>("layer_type")?.as_deref() {
        None | Some("bottleneck") => true,
        Some("basic") => false,
        Some(_) => return Err(config.refuse("layer_type", r#""basic" or "bottleneck""#)),
    };
    let (depths, widths) =
        (sizes(config, "depths", &[3, 4, 6, 3])?, sizes(config, "hidden_sizes", &[256, 512, 1024, 2048])?);
    if depths.len() != widths.len() {
        return Err(config.refuse("depths", "as long as `hidden_sizes`"));
    }
    let halves_first = config.get("downsample_in_first_stage")?.unwrap_or(false);
    let stage = |(number, (depth, width)): (usize, (usize, usize))| StageLayout {
        depth,
        width,
        inner: is_bottleneck.then_some(width / 4),
        stride: if number > 0 || halves_first { 2 } else { 1 },
    };
    Ok(ResNetLayout {
        stem: size(config, "embedding_size", 64)?,
        stages: depths.into_iter().zip(widths).enumerate().map(stage).collect(),
        groups: 1,
        strides_first: config.get("downsample_in_bottleneck")?.unwrap_or(false),
    })
}

fn resnet_names(stages: usize) -> Names {
    let stage = |names: Names, number| {
        names.rename(&format!("resnet.stages.{number}."), &format!("resnet.encoder.stages.{number}.layers."))
    };
    (0..stages)
        .fold(Names::new(), stage)
        .rename(".stem.", ".embedder.embedder.")
        .rename(".convs.", ".layer.")
        .rename(".bn.", ".normalization.")
        .rename("filters", "convolution.weight")
        .rename("head.", "classifier.1.")
}

fn vit(config: &Config) -> Result<VitLayout> {
    Ok(VitLayout {
        side: super::side(config, "image_size", 224)?,
        patch: super::side(config, "patch_size", 16)?,
        width: size(config, "hidden_size", 768)?,
        hidden: size(config, "intermediate_size", 3072)?,
        heads: size(config, "num_attention_heads", 12)?,
        depth: size(config, "num_hidden_layers", 12)?,
        activation: activation(config, "hidden_act", Activation::Gelu)?,
        eps: fraction(config, "layer_norm_eps", 1e-12)?,
        dropout: fraction(config, "hidden_dropout_prob", 0.0)?,
    })
}

fn vit_names() -> Names {
    let parts = [
        ("attention.attention.query.", 1),
        ("attention.attention.key.", 1),
        ("attention.attention.value.", 1),
    ];
    Names::new()
        .rename("patch_", "embeddings.patch_embeddings.projection.")
        .rename("cls_token", "embeddings.cls_token")
        .rename("pos_embed", "embeddings.position_embeddings")
        .rename("blocks.", "encoder.layer.")
        .split("self_attn.in_proj_", &parts)
        .rename("self_attn.out_proj.", "attention.output.dense.")
        .rename("linear1.", "intermediate.dense.")
        .rename("linear2.", "output.dense.")
        .rename("norm1.", "layernorm_before.")
        .rename("norm2.", "layernorm_after.")
        .rename("final_norm.", "layernorm.")
        .rename("head.", "classifier.")
        .derived("vit.pooler.")
}
