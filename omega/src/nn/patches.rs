//! The steps from an image to a transformer's tokens.

use super::Conv2d;
use super::kit::*;
use crate::module::ParamOptions;
use crate::shape::{HasFeatures, Seq, Text};

/// Cuts an image into squares of `PATCH` pixels, and makes a token of each, row by row:
/// `[_, CHANNELS, SIZE, SIZE]` to `[_, Seq, WIDTH]`. `PATCH` must divide `SIZE`.
///
/// Options: `bias = true` and `init = Initializer::FanInUniform`.
#[model(
    problem = patch_problem(SIZE, PATCH),
    options(bias: bool = true, init: Initializer = Initializer::FanInUniform)
)]
#[derive(Debug)]
#[non_exhaustive]
pub struct PatchEmbedding<const CHANNELS: usize, const SIZE: usize, const PATCH: usize, const WIDTH: usize> {
    /// One filter for each feature of a token.
    #[init(bias = bias, init = init)]
    pub proj: Conv2d<CHANNELS, WIDTH, PATCH, PATCH>,
}

const fn patch_problem(size: usize, patch: usize) -> Text {
    if DimExpr::is_real(size) && DimExpr::is_real(patch) && (patch == 0 || !size.is_multiple_of(patch)) {
        return Text::new("a patch size of ")
            .number(patch)
            .str(" does not divide the image size of ")
            .number(size);
    }
    Text::EMPTY
}

impl<const CHANNELS: usize, const SIZE: usize, const PATCH: usize, const WIDTH: usize> UntypedLayer
    for PatchEmbedding<CHANNELS, SIZE, PATCH, WIDTH>
{
    const RULE: ShapeRule = ShapeRule::maps(
        ShapePattern::exactly(&[ANY, DimExpr::of(CHANNELS), DimExpr::of(SIZE), DimExpr::of(SIZE)]),
        &[Axis::Keep(0), Axis::Is(Seq::EXPR), Axis::Is(DimExpr::of(WIDTH))],
    );

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let cells = self.proj.call(x, cx, Epilogue::NONE).permute(&[0, 2, 3, 1]);
        cells.reshape(&[cells.raw_size(0), cells.raw_size(1) * cells.raw_size(2), WIDTH])
    }
}

impl<B: Extent, const CHANNELS: usize, const SIZE: usize, const PATCH: usize, const WIDTH: usize>
    Layer<Tensor<(B, Const<CHANNELS>, Const<SIZE>, Const<SIZE>)>>
    for PatchEmbedding<CHANNELS, SIZE, PATCH, WIDTH>
{
    type Out = Tensor<(B, Seq, Const<WIDTH>)>;
    forward_untyped!(Tensor<(B, Const<CHANNELS>, Const<SIZE>, Const<SIZE>)>);
}

/// Puts a learned token before those of a [`PatchEmbedding`] with these sizes, and adds a learned vector to each.
#[model(problem = patch_problem(SIZE, PATCH))]
#[derive(Debug)]
#[non_exhaustive]
pub struct ClassToken<const SIZE: usize, const PATCH: usize, const WIDTH: usize> {
    /// The token.
    #[init(normal = 1e-6)]
    pub cls_token: Param<(Const<1>, Const<1>, Const<WIDTH>)>,
    /// A vector for that token, and one for each patch.
    #[init(|init| {
        let dims = [1, 1 + (SIZE / PATCH).pow(2), WIDTH];
        Param::with_dims(init, &dims, ParamOptions::default().normal(0.02))
    })]
    pub pos_embed: Param<(Const<1>, Seq, Const<WIDTH>)>,
}

impl<const SIZE: usize, const PATCH: usize, const WIDTH: usize> UntypedLayer
    for ClassToken<SIZE, PATCH, WIDTH>
{
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::exactly(&[ANY, Seq::EXPR, DimExpr::of(WIDTH)]));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let patches = (SIZE / PATCH).pow(2);
        assert!(
            x.raw_size(1) == patches,
            "ClassToken: expected {patches} patches, but the input is {:?}",
            x.raw_dims()
        );
        let first = self.cls_token.as_dyn().get(cx).broadcast_to(&[x.raw_size(0), 1, WIDTH]);
        DynTensor::concat(&[&first, &x], 1) + self.pos_embed.as_dyn().get(cx)
    }
}

impl<B: Extent, F: Extent, const SIZE: usize, const PATCH: usize, const WIDTH: usize>
    Layer<Tensor<(B, Seq, F)>> for ClassToken<SIZE, PATCH, WIDTH>
where
    (B, Seq, F): HasFeatures<Const<WIDTH>>,
{
    type Out = Tensor<(B, Seq, F)>;
    forward_untyped!(Tensor<(B, Seq, F)>);
}
