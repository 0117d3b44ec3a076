//! The CUDA back end: one file for each family of ops, their `.cu` sources in `kernels/`, and in `runtime/`
//! what they all stand on.

mod attention;
mod batch;
mod batch_norm;
mod bf16_copy;
mod conv;
mod cudnn;
mod elementwise;
mod gradients;
mod index;
mod layer_norm;
mod lstm;
mod matmul;
mod moves;
mod nccl;
mod optimizer;
mod pool;
#[cfg(feature = "quantized")]
mod quantized;
mod random;
mod recording;
mod reduce;
mod rows;
mod runtime;
mod sampling;
mod softmax;
mod sort;
mod trust;
mod walk;

pub(crate) use bf16_copy::Bf16Copy;
pub use nccl::Communicator;
pub use recording::Recording;
pub(crate) use runtime::*;
pub(crate) use trust::Path;

/// 4 if rows of `len` values, from the start of each array, can be read four at a time. Else 1.
fn width<'a>(len: usize, arrays: impl IntoIterator<Item = &'a crate::Array>) -> usize {
    let is_aligned = |array: &crate::Array| array.ptr().is_aligned(4 * array.dtype.size());
    if len.is_multiple_of(4) && arrays.into_iter().all(is_aligned) { 4 } else { 1 }
}
