//! Image classifiers that their checkpoints size, in timm's form or in transformers'.

mod processor;
mod resnet;
mod timm;
mod transformers;
mod vit;

use omega::data::image::Transform;
use omega::models::sizes::{Labels, ModelWidth};
use omega::models::{Architecture, Config, Names, Pretrained};
use omega::prelude::*;
use omega::{Element, Error, Result};

pub(super) use processor::image_transform;
pub use resnet::ResNetBody;
pub use vit::VitBody;

use self::resnet::ResNetLayout;
use self::vit::VitLayout;
use crate::models::labels::with_labels;

dims! {
    /// The channels of an image, or of a convolution's input.
    pub Channels,
}

type Images = Tensor<(Batch, Channels, Height, Width)>;

/// What a checkpoint's settings say of an [`AutoImageClassifier`].
#[derive(Clone, Debug)]
pub struct ClassifierLayout {
    body: BodyLayout,
    channels: usize,
    labels: Vec<String>,
    names: Names,
    /// The settings themselves, for saving.
    config: Config,
}

#[derive(Clone, Debug)]
enum BodyLayout {
    ResNet(ResNetLayout),
    Vit(VitLayout),
}

/// The ResNet or the vision transformer that a `config.json` describes: from `[Batch, channels, height, width]` to logits.
///
/// Options: `layout`, which loading gives. By default it is timm's ResNet-18.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct AutoImageClassifier {
    /// The body, if it is a ResNet.
    #[init(|init| match &layout.body {
        BodyLayout::ResNet(own) => Some(ResNetBody::of(init, layout.channels, own)),
        BodyLayout::Vit(_) => None,
    })]
    pub resnet: Option<ResNetBody>,
    /// The body, if it is a vision transformer.
    #[init(|init| match &layout.body {
        BodyLayout::Vit(own) => Some(VitBody::of(init, layout.channels, own)),
        BodyLayout::ResNet(_) => None,
    })]
    pub vit: Option<VitBody>,
    /// The last layer.
    #[init(|init| {
        init.set_size(Labels, layout.labels.len());
        LinearOf::init(init)
    })]
    pub head: LinearOf<ModelWidth, Labels>,
    #[option(timm::resnet18())]
    layout: ClassifierLayout,
}

impl<C: Dim, H: Dim, W: Dim> Layer<Tensor<(Batch, C, H, W)>> for AutoImageClassifier {
    type Out = Tensor<(Batch, Labels)>;

    #[track_caller]
    fn forward(&self, images: Tensor<(Batch, C, H, W)>, cx: &Ctx) -> Self::Out {
        self.head.forward(self.features(images, cx), cx)
    }
}

impl AutoImageClassifier {
    /// The name of each logit. Where the checkpoint has none, as most of timm's, it is `LABEL_` and the number.
    pub fn labels(&self) -> &[String] {
        &self.layout.labels
    }

    /// What the head takes.
    #[track_caller]
    pub fn features<C: Dim, H: Dim, W: Dim>(
        &self,
        images: Tensor<(Batch, C, H, W)>,
        cx: &Ctx,
    ) -> Tensor<(Batch, ModelWidth)> {
        if let Err(problem) = self.check(&images.raw_dims()[1..]) {
            panic!("AutoImageClassifier: {problem}");
        }
        let images: Images = images.into_dyn().into_typed().expect("they have four axes");
        match (&self.resnet, &self.vit) {
            (Some(body), _) => body.forward(images, cx),
            (_, Some(body)) => body.forward(images, cx),
            (None, None) => panic!("AutoImageClassifier: its body has been removed"),
        }
    }

    /// The logits of one `[channels, height, width]` image, after [the checkpoint's transform](Pretrained::image_transform).
    pub fn classify(
        &self,
        transform: &Transform,
        image: &Tensor<impl Shape, impl Element>,
    ) -> Result<Tensor<(Labels,)>> {
        let image: Tensor<(Channels, Height, Width)> = transform.apply(image)?;
        self.check(image.dims())?;
        let images: Images =
            image.into_dyn().unsqueeze(0).to(self.head.weight.as_dyn().device()).into_typed()?;
        Ok(self.predict(images).select(Batch, 0))
    }

    /// This body under an untrained head for other labels.
    pub fn with_labels(mut self, labels: &[impl AsRef<str>], seed: u64) -> Result<Self> {
        if labels.is_empty() {
            return Err(Error::Invalid("a classifier needs at least one label".into()));
        }
        let old = self.head.weight.as_dyn();
        let init = Init::seed(seed).device(old.device()).size(ModelWidth, old.dims()[1]);
        self.head = init.size(Labels, labels.len()).build()?;
        self.layout.labels = labels.iter().map(|label| label.as_ref().into()).collect();
        Ok(self)
    }

    fn check(&self, image: &[usize]) -> Result<()> {
        let channels = self.layout.channels;
        let wanted = match &self.layout.body {
            BodyLayout::Vit(VitLayout { side, .. }) => [channels, *side, *side],
            BodyLayout::ResNet(_) => [channels, image[1], image[2]],
        };
        match image == wanted {
            true => Ok(()),
            false => Err(Error::Invalid(format!("an image is {image:?}, but the model takes {wanted:?}"))),
        }
    }
}

/// Only timm's settings name an `architecture`.
pub(super) fn is_timm(config: &Config) -> bool {
    matches!(config.get::<String>("architecture"), Ok(Some(_)))
}

impl Architecture for AutoImageClassifier {
    fn fixed() -> Config {
        Config::new()
    }

    fn fixed_for(config: &Config) -> Result<Config> {
        if is_timm(config) { timm::fixed(config) } else { transformers::fixed(config) }
    }

    fn options_from(files: &Pretrained) -> Result<Self::Options> {
        let layout =
            if is_timm(files.config()) { timm::layout(files.config()) } else { transformers::layout(files) }?;
        // Blocks cost memory before their weights are looked for.
        let blocks = match &layout.body {
            BodyLayout::ResNet(own) => {
                own.stages.iter().fold(0, |sum, stage| stage.depth.saturating_add(sum))
            }
            BodyLayout::Vit(own) => own.depth,
        };
        let tensors = files.weight_names()?.len();
        if blocks > tensors {
            return Err(Error::Invalid(format!(
                "config.json asks for {blocks} blocks, but there are {tensors} tensors"
            )));
        }
        Ok(Self::options().layout(layout))
    }

    fn settings(&self) -> Config {
        let (config, labels) = (self.layout.config.clone(), self.labels());
        if is_timm(&config) { timm::with_labels(config, labels) } else { with_labels(config, labels) }
    }

    fn own_names(&self) -> Names {
        self.layout.names.clone()
    }
}

/// A setting that is a size.
fn size(config: &Config, key: &str, default: usize) -> Result<usize> {
    crate::models::labels::count(config, key, default)
}

/// The side of a square, which a file may give as a height and a width.
fn side(config: &Config, key: &str, default: usize) -> Result<usize> {
    match config.get::<[u16; 2]>(key) {
        Ok(Some([height, width])) if height == width && width > 0 => Ok(width.into()),
        Ok(Some(_)) => Err(config.refuse(key, "a square")),
        _ => size(config, key, default),
    }
}

/// A setting that has a size for each stage.
fn sizes(config: &Config, key: &str, default: &[usize]) -> Result<Vec<usize>> {
    let sizes = config
        .get::<Vec<u16>>(key)?
        .map_or(default.into(), |all| all.into_iter().map(usize::from).collect::<Vec<_>>());
    if sizes.is_empty() || sizes.contains(&0) {
        Err(config.refuse(key, "whole numbers above 0"))
    } else {
        Ok(sizes)
    }
}
