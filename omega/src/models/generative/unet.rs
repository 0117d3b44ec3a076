//! A U-Net that is told the timestep and the class (Dhariwal and Nichol, 2021).

use super::conditioning::{Condition, Conditioning};
use super::{Labels, Squares, Timesteps};
use crate::prelude::*;

const ZEROS: Initializer = Initializer::Zeros;
const GROUPS: usize = 4;
const HEADS: usize = 4;

type Maps<const WIDTH: usize, Side> = Tensor<shape![Batch, WIDTH, Side, Side]>;

/// Two convolutions plus the input. Between them, the condition shifts and scales each channel.
#[model]
#[derive(Debug)]
pub struct UNetBlock<const WIDTH: usize, const CONDITION: usize> {
    norm1: GroupNorm<GROUPS, WIDTH>,
    conv1: Conv2d<WIDTH, WIDTH, 3, 1, 1>,
    modulation: LinearOf<dim![CONDITION], dim![2 * WIDTH]>,
    #[init(affine = false)]
    norm2: GroupNorm<GROUPS, WIDTH>,
    /// Zero at first, so that the block starts as the identity.
    #[init(init = ZEROS, bias_init = ZEROS)]
    conv2: Conv2d<WIDTH, WIDTH, 3, 1, 1>,
}

#[model]
impl<const WIDTH: usize, const CONDITION: usize> UNetBlock<WIDTH, CONDITION> {
    fn forward<Side: Dim>(
        &self,
        (x, condition): (Maps<WIDTH, Side>, Condition<CONDITION>),
        cx: &Ctx,
    ) -> Maps<WIDTH, Side> {
        let [scale, shift] =
            self.modulation.forward(condition, cx).chunks().map(|part| part.unsqueeze(Last).unsqueeze(Last));
        let hidden = self.conv1.forward(self.norm1.forward(x.clone(), cx).silu(), cx);
        let hidden = self.norm2.forward(hidden, cx) * (scale + 1.0) + shift;
        self.conv2.forward(hidden.silu(), cx) + x
    }
}

fn in_turn<const WIDTH: usize, const CONDITION: usize, Side: Dim>(
    blocks: &[UNetBlock<WIDTH, CONDITION>],
    x: Maps<WIDTH, Side>,
    condition: &Condition<CONDITION>,
    cx: &Ctx,
) -> Maps<WIDTH, Side> {
    blocks.iter().fold(x, |x, block| block.forward((x, condition.clone()), cx))
}

network! {
    /// The way down to the next scale.
    #[derive(Debug)]
    pub struct Down<const WIDTH: usize, const BELOW: usize, Side: Dim>:
        [Batch, WIDTH, Side, Side] -> [Batch, BELOW, Side / 2, Side / 2]
    {
        conv: Conv2d<WIDTH, BELOW, 4, 2, 1>,
    }
}

network! {
    /// The way back up, which must arrive at the size of the skip connection.
    #[derive(Debug)]
    pub struct UpToSkip<const WIDTH: usize, const BELOW: usize, Side: Dim>:
        [Batch, BELOW, Side / 2, Side / 2] -> [Batch, WIDTH, Side, Side]
    {
        conv: ConvTranspose2d<BELOW, WIDTH, 2, 2>,
    }
}

/// Both sides of one scale, around whatever lies below it.
#[model(options(depth: usize = 1))]
#[derive(Debug)]
pub struct Scale<const WIDTH: usize, const BELOW: usize, const CONDITION: usize, Side: Dim> {
    #[init(repeat = depth)]
    before: Vec<UNetBlock<WIDTH, CONDITION>>,
    down: Down<WIDTH, BELOW, Side>,
    up: UpToSkip<WIDTH, BELOW, Side>,
    merge: Conv2dOf<dim![2 * WIDTH], dim![WIDTH], 1, 1>,
    #[init(repeat = depth)]
    after: Vec<UNetBlock<WIDTH, CONDITION>>,
}

impl<const WIDTH: usize, const BELOW: usize, const CONDITION: usize, Side: Dim>
    Scale<WIDTH, BELOW, CONDITION, Side>
{
    fn around(
        &self,
        x: Maps<WIDTH, Side>,
        condition: &Condition<CONDITION>,
        cx: &Ctx,
        below: impl FnOnce(Maps<BELOW, dim![Side / 2]>) -> Maps<BELOW, dim![Side / 2]>,
    ) -> Maps<WIDTH, Side> {
        let skip = in_turn(&self.before, x, condition, cx);
        let risen = self.up.forward(below(self.down.forward(skip.clone(), cx)), cx);
        let both: Tensor<shape![Batch, 2 * WIDTH, Side, Side]> = risen.concat_as(&skip, At::<1>);
        in_turn(&self.after, self.merge.forward(both, cx), condition, cx)
    }
}

/// The smallest scale: attention among all its cells, between blocks.
#[model(options(depth: usize = 1))]
#[derive(Debug)]
pub struct Bottom<const WIDTH: usize, const CONDITION: usize> {
    #[init(repeat = depth)]
    before: Vec<UNetBlock<WIDTH, CONDITION>>,
    norm: LayerNorm<WIDTH>,
    #[init(out_init = ZEROS)]
    attn: MultiheadAttention<WIDTH, HEADS>,
    #[init(repeat = depth)]
    after: Vec<UNetBlock<WIDTH, CONDITION>>,
}

#[model]
impl<const WIDTH: usize, const CONDITION: usize> Bottom<WIDTH, CONDITION> {
    fn forward<Side: Dim>(
        &self,
        (x, condition): (Maps<WIDTH, Side>, Condition<CONDITION>),
        cx: &Ctx,
    ) -> Maps<WIDTH, Side> {
        let cells = in_turn(&self.before, x, &condition, cx).permute::<0, 2, 3, 1>();
        let tokens: Tensor<shape![Batch, Side * Side, WIDTH]> = cells.reshape_as();
        let mixed = self.attn.forward(self.norm.forward(tokens.clone(), cx), cx) + tokens;
        let cells: Tensor<shape![Batch, Side, Side, WIDTH]> = mixed.reshape_as();
        in_turn(&self.after, cells.permute::<0, 3, 1, 2>(), &condition, cx)
    }
}

/// [`DiffusionUNetOf`] with a fixed number of classes.
pub type DiffusionUNet<
    const CLASSES: usize,
    const CHANNELS: usize,
    const SIZE: usize,
    const NARROW: usize = 64,
    const MIDDLE: usize = 128,
    const WIDE: usize = 256,
> = DiffusionUNetOf<Const<CLASSES>, CHANNELS, SIZE, NARROW, MIDDLE, WIDE>;

/// A [`Denoiser`](super::Denoiser) with three scales, of `SIZE`, half of that and a quarter, and attention at the
/// last. The widths are multiples of 4. If a skip connection's size would not match, the model does not compile.
///
/// Options: `depth = 1`, the blocks on each side of each scale.
#[model(options(depth: usize = 1))]
#[derive(Debug)]
pub struct DiffusionUNetOf<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const NARROW: usize = 64,
    const MIDDLE: usize = 128,
    const WIDE: usize = 256,
> {
    conditioning: Conditioning<Classes, WIDE>,
    stem: Conv2d<CHANNELS, NARROW, 3, 1, 1>,
    #[init(depth = depth)]
    outer: Scale<NARROW, MIDDLE, WIDE, dim![SIZE]>,
    #[init(depth = depth)]
    inner: Scale<MIDDLE, WIDE, WIDE, dim![SIZE / 2]>,
    #[init(depth = depth)]
    bottom: Bottom<WIDE, WIDE>,
    norm: GroupNorm<GROUPS, NARROW>,
    #[init(init = ZEROS, bias_init = ZEROS)]
    head: Conv2d<NARROW, CHANNELS, 3, 1, 1>,
}

#[model]
impl<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const NARROW: usize,
    const MIDDLE: usize,
    const WIDE: usize,
> DiffusionUNetOf<Classes, CHANNELS, SIZE, NARROW, MIDDLE, WIDE>
{
    fn forward(
        &self,
        (noisy, timesteps, labels): (Squares<CHANNELS, SIZE>, Timesteps, Labels),
        cx: &Ctx,
    ) -> Squares<CHANNELS, SIZE> {
        let condition = self.conditioning.forward((timesteps, labels), cx);
        let x = self.outer.around(self.stem.forward(noisy, cx), &condition, cx, |x| {
            self.inner.around(x, &condition, cx, |x| self.bottom.forward((x, condition.clone()), cx))
        });
        self.head.forward(self.norm.forward(x, cx).silu(), cx)
    }
}
