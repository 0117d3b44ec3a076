//! Image classifiers. Each takes `[_, CHANNELS, height, width]`, with fixed or named sizes, and gives logits.

mod alexnet;
mod conv_net;
pub mod resnet;
mod timm;
pub mod vgg;

pub use alexnet::{AlexNet, AlexNetOf, CifarAlexNet};
pub use conv_net::{ConvNet, ConvNetOf};
pub use resnet::{CifarResNet, ResNet18, ResNet34, ResNet50, ResNetOf};
pub use vgg::{CifarVgg, Vgg11, Vgg16, VggOf};

use crate::prelude::*;

/// How the convolutions of a deep stack start, so that gradients keep their size through the ReLUs.
const HE: Initializer = Initializer::KaimingNormal(Fan::Out);
