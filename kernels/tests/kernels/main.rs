//! Every kernel against a plain loop in `f64`, through the crate's public entries.
//!
//! | Variable | Effect |
//! |---|---|
//! | `OMEGA_TEST_DEVICE` | The device to test; `cpu` by default |
//! | `OMEGA_TEST_SMALL=1` | Fewer and smaller cases, for an emulator |

mod arrays;
mod attention;
mod batch_norm;
mod bf16;
mod conv;
mod download;
mod elementwise;
#[cfg(feature = "cuda")]
mod gpu;
#[cfg(all(feature = "cuda", unix))]
mod gpu_libraries;
#[cfg(feature = "cuda")]
mod gpu_nccl;
mod gpu_paths;
#[cfg(feature = "cuda")]
mod gpu_setup;
#[cfg(feature = "cuda")]
mod gpu_trust;
mod gradients;
mod index;
mod large;
mod layer_norm;
mod levels;
mod lstm;
mod matmul;
mod mixed;
mod moves;
mod optimizer;
mod pool;
mod products;
mod random;
mod reduce;
mod sampling;
mod softmax;
mod support;
mod weights;
#[cfg(feature = "quantized")]
mod with_quantized;
