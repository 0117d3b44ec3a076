//! The step from an image to a transformer's tokens.

use super::Conv2d;
use super::kit::*;
use crate::shape::{Seq, Text};

/// Cuts an image into squares of `PATCH` pixels, and makes a token of each, row by row:
/// `[_, CHANNELS, SIZE, SIZE]` to `[_, Seq, WIDTH]`. `PATCH` must divide `SIZE`.
///
/// Options: `bias = true` and `init = Initializer::FanInUniform`.
#[model(
    problem = patch_problem(SIZE, PATCH),
    options(bias: bool = true, init: Initializer = Initializer::FanInUniform)
)]
#[derive(Debug)]
pub struct PatchEmbedding<const CHANNELS: usize, const SIZE: usize, const PATCH: usize, const WIDTH: usize> {
    /// One filter for each feature of a token.
    #[init(bias = bias, init = init)]
    pub proj: Conv2d<CHANNELS, WIDTH, PATCH, PATCH>,
}

const fn patch_problem(size: usize, patch: usize) -> Text {
    if Form::is_real(size) && Form::is_real(patch) && (patch == 0 || !size.is_multiple_of(patch)) {
        return Text::new("a patch size of ")
            .number(patch)
            .str(" does not divide the image size of ")
            .number(size);
    }
    Text::EMPTY
}

impl<const CHANNELS: usize, const SIZE: usize, const PATCH: usize, const WIDTH: usize> Stage
    for PatchEmbedding<CHANNELS, SIZE, PATCH, WIDTH>
{
    const RULE: Rule = Rule::maps(
        Outline::exactly(&[ANY, Form::of(CHANNELS), Form::of(SIZE), Form::of(SIZE)]),
        &[Axis::Keep(0), Axis::Is(Seq::FORM), Axis::Is(Form::of(WIDTH))],
    );

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let cells = self.proj.call(x, cx, Tail::NONE).permute(&[0, 2, 3, 1]);
        cells.reshape(&[cells.size(0), cells.size(1) * cells.size(2), WIDTH])
    }
}

impl<B: Extent, const CHANNELS: usize, const SIZE: usize, const PATCH: usize, const WIDTH: usize>
    Layer<Tensor<(B, Const<CHANNELS>, Const<SIZE>, Const<SIZE>)>>
    for PatchEmbedding<CHANNELS, SIZE, PATCH, WIDTH>
{
    type Out = Tensor<(B, Seq, Const<WIDTH>)>;
    forward_by_stage!(Tensor<(B, Const<CHANNELS>, Const<SIZE>, Const<SIZE>)>);
}
