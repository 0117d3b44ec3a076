//! A detector with a feature pyramid and a head at each scale.

use omega::data::image::Detection;
use omega::models::ConvBlock;
use omega::prelude::*;
use omega::{DType, Result};

use super::{Candidates, Priors, Proposals, Suppression, cluster_anchors};

/// How many boxes each cell of each grid proposes.
pub const ANCHORS_PER_CELL: usize = 3;

/// The side of a cell of the finest grid, in pixels.
const FINEST_STRIDE: usize = 8;
/// The logit of about one in fifty, so that training does not start by unlearning an object in every cell.
const FIRST_OBJECTNESS: f32 = -4.0;

type ImageBatch<const CHANNELS: usize> = Tensor<shape![Batch, CHANNELS, Height, Width]>;
type Anchors = Tensor<shape![ANCHORS_PER_CELL, 2]>;

/// [`YoloOf`] with a fixed number of classes.
pub type Yolo<
    const CLASSES: usize,
    const CHANNELS: usize = 3,
    const WIDTH: usize = 256,
    const SCALES: usize = 3,
> = YoloOf<Const<CLASSES>, CHANNELS, WIDTH, SCALES>;

network! {
    /// Halves the image, and then refines it with `depth` residual blocks.
    #[model(options(depth: usize = 1))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct YoloDown<In: Dim, Out: Dim>: [Batch, In, Height, Width] -> [Batch, Out, Height, Width] {
        down: ConvBlock<In, Out, 3, 2>,
        blocks: Vec<YoloResidual<Out>>(repeat = depth),
    }
}

network! {
    /// A 3×3 convolution on half of the channels, plus the input.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct YoloResidual<Channels: Dim> {
        residual {
            narrow: ConvBlock<Channels, dim![Channels / 2], 1, 1, 0>,
            widen: ConvBlock<dim![Channels / 2], Channels>,
        },
    }
}

network! {
    /// From an image to the features of the finest grid.
    #[model(options(depth: usize = 1))]
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct YoloStem<const CHANNELS: usize, const WIDTH: usize>:
        [Batch, CHANNELS, Height, Width] -> [Batch, WIDTH, Height, Width]
    {
        half: ConvBlock<dim![CHANNELS], dim![WIDTH / 4], 3, 2>,
        quarter: YoloDown<dim![WIDTH / 4], dim![WIDTH / 2]>(depth = depth),
        eighth: YoloDown<dim![WIDTH / 2], dim![WIDTH]>(depth = depth),
    }
}

network! {
    /// Mixes a grid's features with those of the next coarser one.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct YoloMerge<const WIDTH: usize>: [Batch, 2 * WIDTH, Height, Width] -> [Batch, WIDTH, Height, Width] {
        mix: ConvBlock<dim![2 * WIDTH], dim![WIDTH], 1, 1, 0>,
        refine: YoloResidual<dim![WIDTH]>,
    }
}

/// Turns one grid's features into proposals.
#[model]
#[derive(Debug)]
#[non_exhaustive]
pub struct YoloHead<Classes: Dim, const WIDTH: usize> {
    /// How far each box lies from its cell, and how much larger it is than its anchor.
    #[init(init = Initializer::Zeros, bias_init = Initializer::Zeros)]
    pub boxes: LinearOf<dim![WIDTH], dim![4 * ANCHORS_PER_CELL]>,
    /// Whether it is on an object.
    #[init(bias_init = Initializer::Constant(FIRST_OBJECTNESS))]
    pub objectness: LinearOf<dim![WIDTH], dim![ANCHORS_PER_CELL]>,
    /// That object's class.
    pub classes: LinearOf<dim![WIDTH], dim![ANCHORS_PER_CELL * Classes]>,
}

#[model]
impl<Classes: Dim, const WIDTH: usize> YoloHead<Classes, WIDTH> {
    fn forward(&self, (features, priors): (ImageBatch<WIDTH>, Priors), cx: &Ctx) -> Proposals<Classes> {
        let cells = ClassesLast.forward(features, cx);
        let (named, classes) =
            ([cells.raw_size(Batch), priors.raw_size(Candidates)], self.classes.forward(cells.clone(), cx));
        let classes = classes.as_dyn().reshape(&[named[0], named[1], classes.size(Last) / ANCHORS_PER_CELL]);
        // Both are bounded: a centre moves by up to a cell, and a side grows to four times the anchor's.
        let raw = self.boxes.forward(cells.clone(), cx).reshape_with::<shape![Batch, Candidates, 4]>(&named);
        let [shift, growth] = (raw.sigmoid() * 2.0).chunks();
        let [cell, anchor] = [0, 2].map(|start| priors.narrow(Last, start, Const::<2>));
        let centre = (shift - 1.0) * priors.select(Last, 4).unsqueeze(Last) + cell;
        let reach = growth.square() * (anchor * 0.5);
        Proposals {
            boxes: (&centre - &reach).concat(&(centre + reach), Last),
            objectness: self.objectness.forward(cells, cx).reshape_with(&named),
            classes: classes.into_typed().expect("each anchor has a logit for each class"),
            priors,
        }
    }
}

/// A detector for images of any size, with `SCALES` grids whose cells are 8, 16, 32 and so on pixels wide.
///
/// Each grid has `WIDTH` channels, and hears from the coarser ones before its head proposes boxes.
///
/// Options: `depth = 2`, the residual blocks after each halving.
#[model(require(SCALES >= 2 && SCALES <= 8), require(WIDTH > 0 && WIDTH.is_multiple_of(4)), options(depth: usize = 2))]
#[derive(Debug)]
#[non_exhaustive]
pub struct YoloOf<Classes: Dim, const CHANNELS: usize = 3, const WIDTH: usize = 256, const SCALES: usize = 3>
{
    /// Makes the finest grid.
    #[init(depth = depth)]
    pub stem: YoloStem<CHANNELS, WIDTH>,
    /// Each makes the next coarser one.
    #[init(repeat = SCALES - 1, depth = depth)]
    pub downs: Vec<YoloDown<dim![WIDTH], dim![WIDTH]>>,
    /// One for each grid but the coarsest.
    #[init(repeat = SCALES - 1)]
    pub merges: Vec<YoloMerge<WIDTH>>,
    /// One for each grid.
    pub heads: [YoloHead<Classes, WIDTH>; SCALES],
    /// Each grid's anchors, as widths and heights in pixels. They start at about three cells: tall, square and wide.
    #[init(Buffer::from(first_anchors()))]
    pub anchors: Buffer<shape![SCALES, ANCHORS_PER_CELL, 2]>,
}

fn first_anchors<const SCALES: usize>() -> Tensor<shape![SCALES, ANCHORS_PER_CELL, 2]> {
    let in_cells = [[2.0, 4.0], [3.0, 3.0], [4.0, 2.0]];
    let grid = |scale: usize| {
        in_cells.map(|extent| extent.map(|cells: f32| cells * (FINEST_STRIDE << scale) as f32))
    };
    Tensor::from(std::array::from_fn::<_, SCALES, _>(grid))
}

#[model]
impl<Classes: Dim, const CHANNELS: usize, const WIDTH: usize, const SCALES: usize>
    YoloOf<Classes, CHANNELS, WIDTH, SCALES>
{
    fn forward(&self, images: ImageBatch<CHANNELS>, cx: &Ctx) -> Proposals<Classes> {
        let mut grids = vec![self.stem.forward(images, cx)];
        for (scale, down) in self.downs.iter().enumerate() {
            grids.push(down.forward(grids[scale].clone(), cx));
        }
        for (scale, merge) in self.merges.iter().enumerate().rev() {
            let (fine, coarse) = (&grids[scale], Upsample::<2>::new().forward(grids[scale + 1].clone(), cx));
            // Halving an odd side rounds up.
            let coarse =
                coarse.narrow(Height, 0, fine.raw_size(Height)).narrow(Width, 0, fine.raw_size(Width));
            grids[scale] = merge.forward(fine.concat_as(&coarse, At::<1>), cx);
        }
        let propose = |(scale, grid): (usize, ImageBatch<WIDTH>)| {
            let anchors = self.anchors.value().select(At::<0>, scale);
            let priors =
                priors([grid.raw_size(Height), grid.raw_size(Width)], FINEST_STRIDE << scale, &anchors);
            self.heads[scale].forward((grid, priors), cx)
        };
        Proposals::concat(&grids.into_iter().enumerate().map(propose).collect::<Vec<_>>())
    }

    /// Sets the anchors by [`cluster_anchors`], from the widths and heights of boxes as the model will see them.
    pub fn fit_anchors(&mut self, extents: &[[f32; 2]], seed: u64) -> Result<()> {
        let anchors = cluster_anchors(extents, SCALES * ANCHORS_PER_CELL, seed)?;
        self.anchors.set(&Tensor::from_vec(anchors.into_flattened(), &[])?)
    }

    /// The objects in each image, the most confident first.
    pub fn detect(&self, images: ImageBatch<CHANNELS>, suppression: Suppression) -> Vec<Vec<Detection>> {
        suppression.apply(&self.predict(images))
    }
}

/// Made on the anchors' device, so that a step uploads nothing.
fn priors([rows, columns]: [usize; 2], stride: usize, anchors: &Anchors) -> Priors {
    let (anchors, stride) = (anchors.as_dyn(), stride as f32);
    let centres = |count| (DynTensor::arange(count, DType::F32, anchors.device()) + 0.5) * stride;
    let fields = [
        centres(columns).reshape(&[columns, 1]),
        centres(rows).reshape(&[rows, 1, 1]),
        anchors.select(1, 0),
        anchors.select(1, 1),
        DynTensor::full(&[], stride, DType::F32, anchors.device()),
    ];
    let fields = fields.map(|field| field.broadcast_to(&[rows, columns, ANCHORS_PER_CELL]));
    DynTensor::stack(&fields.each_ref(), 3).to_rows().into_typed().expect("a prior has five fields")
}
