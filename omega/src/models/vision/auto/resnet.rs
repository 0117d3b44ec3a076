//! A ResNet whose stages are sized at run time.

use omega::models::HE;
use omega::models::sizes::ModelWidth;
use omega::module::untyped::{Epilogue, EpilogueOp, Fused, UntypedLayer};
use omega::ops::ConvOptions;
use omega::prelude::*;

use super::{Channels, Images};

dims! {
    /// The channels of a convolution's output.
    pub Filters,
    /// The side of its kernel.
    pub Kernel,
}

#[derive(Clone, Debug)]
pub(super) struct ResNetLayout {
    /// The channels of the first convolution.
    pub stem: usize,
    pub stages: Vec<StageLayout>,
    /// The groups of a bottleneck's 3×3 convolution, as in ResNeXt.
    pub groups: usize,
    /// Whether a bottleneck has its stride in its first convolution, as in the paper, and not in its second.
    pub strides_first: bool,
}

#[derive(Clone, Debug)]
pub(super) struct StageLayout {
    pub depth: usize,
    pub width: usize,
    /// The channels inside its blocks, if they are bottlenecks.
    pub inner: Option<usize>,
    pub stride: usize,
}

/// A convolution with its batch norm.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct ConvNorm {
    /// The convolution's weight.
    #[init(init = HE, channels_last = true)]
    pub filters: Param<(Filters, Channels, Kernel, Kernel)>,
    /// The norm.
    pub bn: BatchNormOf<Filters, 2>,
    #[option(ConvOptions::new())]
    convolution: ConvOptions,
}

impl ConvNorm {
    fn of(
        init: &mut Init,
        [inputs, outputs]: [usize; 2],
        kernel: usize,
        stride: usize,
        groups: usize,
    ) -> Self {
        init.set_size(Channels, inputs / groups);
        init.set_size(Filters, outputs);
        init.set_size(Kernel, kernel);
        let convolution = ConvOptions::new().stride([stride; 2]).padding([kernel / 2; 2]).groups(groups);
        Self::init_with(init, Self::options().convolution(convolution))
    }

    #[track_caller]
    fn apply(&self, x: &DynTensor, residual: Option<&DynTensor>, relu: bool, cx: &Ctx) -> DynTensor {
        let (filters, mut epilogue) = (self.filters.as_dyn().get(cx), Epilogue::NONE);
        (epilogue.rest.residual, epilogue.rest.relu) = (residual, relu);
        match self.bn.as_epilogue(cx) {
            Some(EpilogueOp::Affine(folded)) => x.conv2d_scaled(
                &filters,
                folded.scale_and_shift().each_ref(),
                self.convolution,
                epilogue.rest,
            ),
            _ => self.bn.call(x.conv2d(&filters, None, self.convolution, Fused::NONE), cx, epilogue),
        }
    }
}

/// A basic block or a bottleneck.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct Block {
    /// Its two or three convolutions.
    pub convs: Vec<ConvNorm>,
    /// The projection of its input, if the block changes the shape.
    #[init(if = false)]
    pub shortcut: Option<ConvNorm>,
}

impl Block {
    fn of(init: &mut Init, inputs: usize, stride: usize, stage: &StageLayout, whole: &ResNetLayout) -> Self {
        let width = stage.width;
        let convs = match stage.inner {
            None => vec![
                ConvNorm::of(init, [inputs, width], 3, stride, 1),
                ConvNorm::of(init, [width; 2], 3, 1, 1),
            ],
            Some(inner) => {
                let (first, second) = if whole.strides_first { (stride, 1) } else { (1, stride) };
                vec![
                    ConvNorm::of(init, [inputs, inner], 1, first, 1),
                    ConvNorm::of(init, [inner; 2], 3, second, whole.groups),
                    ConvNorm::of(init, [inner, width], 1, 1, 1),
                ]
            }
        };
        let shortcut =
            (inputs != width || stride != 1).then(|| ConvNorm::of(init, [inputs, width], 1, stride, 1));
        Self { convs, shortcut }
    }

    #[track_caller]
    fn apply(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let (last, others) = self.convs.split_last().expect("a block has convolutions");
        let inside = others.iter().fold(x.clone(), |y, conv| conv.apply(&y, None, true, cx));
        let shortcut =
            self.shortcut.as_ref().map_or(x.clone(), |projection| projection.apply(&x, None, false, cx));
        last.apply(&inside, Some(&shortcut), true, cx)
    }
}

/// The ResNet of an [`AutoImageClassifier`](super::AutoImageClassifier), up to the mean of each channel.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct ResNetBody {
    /// The first convolution.
    pub stem: ConvNorm,
    /// The pooling after it.
    pub pool: MaxPool2d<3, 2, 1>,
    /// The blocks of each stage.
    pub stages: Vec<Vec<Block>>,
}

impl ResNetBody {
    /// It leaves its width in `init`.
    pub(super) fn of(init: &mut Init, channels: usize, layout: &ResNetLayout) -> Self {
        let (stem, mut inputs) = (ConvNorm::of(init, [channels, layout.stem], 7, 2, 1), layout.stem);
        let mut stages = Vec::new();
        for stage in &layout.stages {
            let mut blocks = vec![Block::of(init, inputs, stage.stride, stage, layout)];
            inputs = stage.width;
            blocks.extend((1..stage.depth).map(|_| Block::of(init, inputs, 1, stage, layout)));
            stages.push(blocks);
        }
        init.set_size(ModelWidth, inputs);
        Self { stem, pool: Module::init(init), stages }
    }
}

#[model]
impl ResNetBody {
    fn forward(&self, images: Images, cx: &Ctx) -> Tensor<(Batch, ModelWidth)> {
        let x = self.pool.call(self.stem.apply(images.as_dyn(), None, true, cx), cx, Epilogue::NONE);
        let x = self.stages.iter().flatten().fold(x, |x, block| block.apply(x, cx));
        GlobalAvgPool.call(x, cx, Epilogue::NONE).into_typed().expect("pooling leaves two axes")
    }
}
