//! Each workload's model and batch.

use clap::ValueEnum;

use crate::assorted::*;
use crate::models::*;
use crate::steps::{Setup, Step};

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// A perceptron of 4, 64, 64 and 2 units, batch 32
    Tiny,
    /// A perceptron of 784, 512, 256 and 10 units, batch 128
    Mlp,
    /// Two convolutions and two linear layers on 28×28, batch 64
    Cnn,
    /// ResNet-18 on 32×32, batch 32
    Resnet,
    /// A GPT of 4 blocks and width 256, batch 16 × 128
    Gpt,
    /// An LSTM of 256 units, batch 32 × 64
    Lstm,
    /// ResNet-18 predicting one 224×224 image
    ResnetInfer,
    /// ResNet-18 on 32×32, batch 512, for a GPU
    ResnetLarge,
    /// GPT-2 small, batch 8 × 1024, for a GPU
    GptLarge,
    /// Depthwise separable convolutions with batch norm on 48×48, batch 16
    Depthwise,
    /// 1×1 convolutions on 14×14, batch 32
    Pointwise,
    /// Groups of 4, 8 and 32 channels on 14×14, batch 16
    Grouped,
    /// 5×5 convolutions with 6 and 16 channels, batch 128
    Lenet,
    /// An 11×11 and a 5×5 convolution on 127×127, batch 8
    LargeKernels,
    /// 4×4 convolutions of stride 2 on 64×64, batch 16
    Strided,
    /// Transposed convolutions up to 3 channels of 32×32, batch 32
    Transposed,
    /// Convolutions of dilation 2 and 4 on 33×33, batch 8
    Dilated,
    /// 17, 35 and 51 channels on 37×53, batch 7
    Odd,
    /// One-dimensional convolutions on 4,000 samples, batch 16
    Audio,
    /// ResNet-18 on 32×32, batch 1
    Single,
    /// A perceptron of 16, 32, 32 and 4 units, batch 4,096
    Narrow,
    /// A perceptron of 2,048, 2,048, 1,024 and 10 units, batch 5
    Wide,
    /// A GPT of 4 blocks and width 128, batch 12 × 64
    SmallGpt,
    /// A GPT of 1 block and width 128, batch 1 × 2,048
    LongGpt,
    /// A GRU of 128 units, batch 8 × 256
    Gru,
}

impl Workload {
    pub fn step(self, setup: Setup) -> omega::Result<Step> {
        match self {
            Self::Tiny => setup.classify::<Tiny, _, 2>(32),
            Self::Mlp => setup.classify::<Mlp, _, 10>(128),
            Self::Cnn => setup.classify::<Cnn, _, 10>(64),
            Self::Resnet => setup.classify::<SmallImageResNet, _, 10>(32),
            Self::Gpt => setup.predict_tokens::<Gpt<256, 128, 256, 4, 4>, 256>(16, 128),
            Self::Lstm => setup.predict_tokens::<CharLstm, 256>(32, 64),
            Self::ResnetInfer => setup.infer::<ImageNetResNet, _>(1),
            Self::ResnetLarge => setup.classify::<SmallImageResNet, _, 10>(512),
            Self::GptLarge => setup.predict_tokens::<Gpt<50304, 1024, 768, 12, 12>, 50304>(8, 1024),
            Self::Depthwise => setup.classify::<Depthwise, _, 10>(16),
            Self::Pointwise => setup.classify::<Pointwise, _, 10>(32),
            Self::Grouped => setup.classify::<Grouped, _, 10>(16),
            Self::Lenet => setup.classify::<LeNet, _, 10>(128),
            Self::LargeKernels => setup.classify::<LargeKernels, _, 10>(8),
            Self::Strided => setup.classify::<Strided, _, 10>(16),
            Self::Transposed => setup.classify::<Transposed, _, 3>(32),
            Self::Dilated => setup.classify::<Dilated, _, 10>(8),
            Self::Odd => setup.classify::<Odd, _, 10>(7),
            Self::Audio => setup.classify::<Audio, _, 10>(16),
            Self::Single => setup.classify::<SmallImageResNet, _, 10>(1),
            Self::Narrow => setup.classify::<Narrow, _, 4>(4096),
            Self::Wide => setup.classify::<Wide, _, 10>(5),
            Self::SmallGpt => setup.predict_tokens::<Gpt<65, 64, 128, 4, 4>, 65>(12, 64),
            Self::LongGpt => setup.predict_tokens::<Gpt<256, 2048, 128, 4, 1>, 256>(1, 2048),
            Self::Gru => setup.predict_tokens::<CharGru, 256>(8, 256),
        }
    }
}
