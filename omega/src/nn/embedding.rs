//! A table of learned vectors.

use super::kit::*;
use crate::DType;
use crate::shape::{Insert, Last};

/// Looks up one of `COUNT` vectors for each index: `[..] of u32` to `[.., WIDTH]`. See [`EmbeddingOf`] for its options.
pub type Embedding<const COUNT: usize, const WIDTH: usize> = EmbeddingOf<Const<COUNT>, Const<WIDTH>>;

/// [`Embedding`] with axis types.
///
/// Options: `init = Initializer::Normal(1.0)`.
#[model(options(init: Initializer = Initializer::Normal(1.0)))]
#[derive(Debug)]
#[non_exhaustive]
pub struct EmbeddingOf<Count: Dim, Width: Dim> {
    /// One row for each index.
    #[init(init = init)]
    pub weight: Param<(Count, Width)>,
}

impl<Count: Dim, Width: Dim> UntypedLayer for EmbeddingOf<Count, Width> {
    const RULE: ShapeRule =
        ShapeRule::maps(ShapePattern::ending(&[]).of(DType::U32), &[Axis::Is(Width::EXPR)]);

    fn run(&self, indices: DynTensor, cx: &Ctx) -> DynTensor {
        self.weight.as_dyn().embedding(&indices, cx)
    }

    fn as_epilogue(&self, _: &Ctx) -> Option<EpilogueOp<'_>> {
        Some(EpilogueOp::Table(self.weight.as_dyn()))
    }
}

impl<S: Insert<Last>, Count: Dim, Width: Dim> Layer<Tensor<S, u32>> for EmbeddingOf<Count, Width> {
    type Out = Tensor<S::Inserted<Width>>;
    forward_untyped!(Tensor<S, u32>);
}
