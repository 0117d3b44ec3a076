//! The CUDA back end: one file for each family of ops, their `.cu` sources in `kernels/`, and in `runtime/`
//! what they all stand on.

mod attention;
mod batch;
mod batch_norm;
mod conv;
mod cudnn;
mod elementwise;
mod index;
mod layer_norm;
mod lstm;
mod matmul;
mod moves;
mod nccl;
mod optimizer;
mod pool;
mod random;
mod recording;
mod reduce;
mod rows;
mod runtime;
mod softmax;
mod sort;
mod walk;

pub use nccl::Communicator;
pub use recording::Recording;
pub(crate) use runtime::*;

/// 4 if rows of `len` four-byte values, from the start of each array, can be read 16 bytes at a time. Else 1.
fn width<'a>(len: usize, arrays: impl IntoIterator<Item = &'a crate::Array>) -> usize {
    if len.is_multiple_of(4) && arrays.into_iter().all(|array| array.ptr().is_aligned(16)) { 4 } else { 1 }
}
