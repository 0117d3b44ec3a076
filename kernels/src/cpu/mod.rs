//! The CPU back end.

mod attention;
mod batch_norm;
mod bf16;
mod buffer;
mod conv;
mod elementwise;
mod finite;
mod gemm;
mod gradients;
mod index;
mod layer_norm;
mod lstm;
mod matmul;
mod moves;
mod optimizer;
mod peak;
mod pool;
#[cfg(feature = "quantized")]
mod quantized;
mod random;
mod reduce;
mod sampling;
mod simd;
mod softmax;
mod strided;
mod sums;
mod threads;
mod transpose;
mod types;

pub(crate) use buffer::{Buffer, release_memory, used_bytes};
pub use peak::cpu_peak_flops;
pub use simd::cpu_level;
pub use threads::cpu_threads;

pub(crate) struct Cpu;
