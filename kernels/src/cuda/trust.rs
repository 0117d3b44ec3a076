//! Whether a fast path may be taken on this GPU.

use super::Gpu;

/// A fast path that has a plain twin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    /// Storing activations as bf16, and multiplying them with cuBLAS.
    Bf16,
    /// Products with an epilogue, through cuBLASLt.
    CublasLt,
    /// Convolutions through cuDNN.
    Cudnn,
    /// The 3×3 convolution's weight gradient on the tensor cores.
    Conv3x3,
    /// Attention on tiles of `f32`.
    AttentionTiles,
    /// Attention on tiles of bf16.
    AttentionBf16,
    /// The same with Hopper's warpgroup instructions.
    AttentionWarpgroups,
    /// Recording work as a graph, and replaying it.
    Graphs,
}

impl Gpu {
    pub fn trusts(&self, _path: Path) -> bool {
        true
    }
}
