//! The diffusion transformer with adaLN-Zero (Peebles and Xie, 2022).

use super::conditioning::{Condition, Conditioning};
use super::{Labels, Squares, Timesteps};
use crate::prelude::*;

const ZEROS: Initializer = Initializer::Zeros;
const XAVIER: Initializer = Initializer::XavierUniform(1.0);
/// The base of the positions' waves. A side has tens of patches, where a text has thousands of tokens.
const POSITION_BASE: f64 = 100.0;

type Tokens<const D: usize> = Tensor<shape![Batch, Seq, D]>;
/// One vector for all the tokens of an example.
type Modulation<const D: usize> = Tensor<shape![Batch, One, D]>;

fn modulated<const D: usize>(normed: Tokens<D>, shift: Modulation<D>, scale: Modulation<D>) -> Tokens<D> {
    normed * (scale + 1.0) + shift
}

/// Attention and a feed-forward layer. The condition shifts and scales each one's input, and gates its output.
#[model]
#[derive(Debug)]
pub struct DitBlock<const D: usize, Heads: Dim> {
    /// Zero at first, so that the block starts as the identity.
    #[init(init = ZEROS, bias_init = ZEROS)]
    modulation: LinearOf<dim![D], dim![6 * D]>,
    #[init(eps = 1e-6)]
    norm: PlainLayerNorm,
    #[init(out_init = XAVIER)]
    attn: MultiheadAttentionWith<dim![D], Heads>,
    #[init(init = XAVIER, bias_init = ZEROS)]
    fc1: LinearOf<dim![D], dim![4 * D]>,
    #[init(init = XAVIER, bias_init = ZEROS)]
    fc2: LinearOf<dim![4 * D], dim![D]>,
}

#[model]
impl<const D: usize, Heads: Dim> DitBlock<D, Heads> {
    fn forward(&self, (x, condition): (Tokens<D>, Condition<D>), cx: &Ctx) -> Tokens<D> {
        let [shift1, scale1, gate1, shift2, scale2, gate2] =
            self.modulation.forward(condition, cx).unsqueeze(At::<1>).chunks();
        let attended = self.attn.forward(modulated(self.norm.forward(x.clone(), cx), shift1, scale1), cx);
        let x = attended * gate1 + x;
        let hidden = self.fc1.forward(modulated(self.norm.forward(x.clone(), cx), shift2, scale2), cx);
        self.fc2.forward(hidden.gelu_tanh(), cx) * gate2 + x
    }
}

/// [`DitOf`] with a fixed number of classes.
pub type Dit<
    const CLASSES: usize,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize = 384,
    const HEADS: usize = 6,
    const DEPTH: usize = 12,
> = DitOf<Const<CLASSES>, CHANNELS, SIZE, PATCH, D, HEADS, DEPTH>;

/// [`DitWith`] fixed heads and depth. The default sizes are DiT-S's.
pub type DitOf<
    Classes,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize = 384,
    const HEADS: usize = 6,
    const DEPTH: usize = 12,
> = DitWith<Classes, CHANNELS, SIZE, PATCH, D, Const<HEADS>, Const<DEPTH>>;

/// A [`Denoiser`](super::Denoiser) of `Depth` transformer blocks, `D` wide, on patches of `PATCH` pixels, which must
/// divide `SIZE`.
#[model(require(D.is_multiple_of(4)))]
#[derive(Debug)]
pub struct DitWith<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize,
    Heads: Dim,
    Depth: Dim,
> {
    patch_embed: PatchEmbedding<CHANNELS, SIZE, PATCH, D>,
    conditioning: Conditioning<Classes, D>,
    #[init(repeat = Depth)]
    blocks: Vec<DitBlock<D, Heads>>,
    #[init(init = ZEROS, bias_init = ZEROS)]
    modulation: LinearOf<dim![D], dim![2 * D]>,
    #[init(eps = 1e-6)]
    norm: PlainLayerNorm,
    #[init(init = ZEROS, bias_init = ZEROS)]
    head: LinearOf<dim![D], dim![PATCH * PATCH * CHANNELS]>,
}

#[model]
impl<
    Classes: Dim,
    const CHANNELS: usize,
    const SIZE: usize,
    const PATCH: usize,
    const D: usize,
    Heads: Dim,
    Depth: Dim,
> DitWith<Classes, CHANNELS, SIZE, PATCH, D, Heads, Depth>
{
    fn forward(
        &self,
        (noisy, timesteps, labels): (Squares<CHANNELS, SIZE>, Timesteps, Labels),
        cx: &Ctx,
    ) -> Squares<CHANNELS, SIZE> {
        let (batch, side) = (noisy.raw_size(Batch), SIZE / PATCH);
        let condition = self.conditioning.forward((timesteps, labels), cx);
        let positions = grid_positions::<D>(side, noisy.device());
        let mut x = self.patch_embed.forward(noisy, cx) + positions;
        for block in &self.blocks {
            x = block.forward((x, condition.clone()), cx);
        }
        let [shift, scale] = self.modulation.forward(condition, cx).unsqueeze(At::<1>).chunks();
        let patches = self.head.forward(modulated(self.norm.forward(x, cx), shift, scale), cx);
        let patches: Tensor<shape![Batch, Height, Width, PATCH, PATCH, CHANNELS]> =
            patches.reshape_with(&[batch, side, side]);
        patches.permute::<0, 5, 1, 3, 2, 4>().reshape_with(&[batch])
    }
}

/// Waves of each patch's row in one half of the features, and of its column in the other.
fn grid_positions<const D: usize>(side: usize, device: Device) -> Tensor<shape![Seq, D]> {
    let waves = DynTensor::sinusoidal(0, side, D / 2, POSITION_BASE, device);
    let both = DynTensor::concat(&[&waves.repeat_interleave(0, side), &waves.repeat(0, side)], 1);
    both.into_typed().expect("the width is even")
}
