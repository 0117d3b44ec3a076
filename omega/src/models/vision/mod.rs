//! Image classifiers. Each takes `[_, CHANNELS, height, width]`, and gives logits. All but the vision
//! transformer take named sizes as well as fixed ones.

mod alexnet;
#[cfg(feature = "classifiers")]
mod auto;
mod conv_net;
pub mod mobilenet;
pub mod resnet;
mod timm;
pub mod vgg;
mod vit;

pub use alexnet::{AlexNet, AlexNetOf, CifarAlexNet};
#[cfg(feature = "classifiers")]
pub use auto::{AutoImageClassifier, ClassifierLayout, ResNetBody, VitBody};
pub use conv_net::{ConvNet, ConvNetOf};
pub use mobilenet::{MobileNetV3Large, MobileNetV3Of, MobileNetV3Small};
pub use resnet::{CifarResNet, ResNet18, ResNet34, ResNet50, ResNetOf};
pub use vgg::{CifarVgg, Vgg11, Vgg16, VggOf};
pub use vit::{Vit, VitBase, VitOf, VitSmall, VitTiny, VitWith};

use crate::module::Fan;
use crate::prelude::*;

/// How the convolutions of a deep stack start, so that gradients keep their size through the ReLUs.
pub const HE: Initializer = Initializer::KaimingNormal(Fan::Out);
