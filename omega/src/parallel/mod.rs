//! Data parallelism: copies of a model that each take a part of every batch, and add up their gradients.
//!
//! A [`Replica`] is one copy's line to the others, whether they are threads, GPUs or processes on other machines.
//! A trainer needs only that. A hand-written loop also takes a [`Reducer`]:
//!
//! ```
//! use omega::parallel::{Reducer, Replica};
//! use omega::prelude::*;
//!
//! let gradients = Replica::threads(2, |replica| {
//!     let model = Linear::<1, 1>::new();
//!     let x = Tensor::<shape![Batch, 1]>::from_vec(vec![[1.0, 3.0][replica.rank()]], &[1])?;
//!     let loss = model.forward(x, &Ctx::train(0)).sum_all();
//!     let grads = Reducer::new(&replica, &model).backward(Some(loss.as_dyn()), 0.5, omega::Gradients::new())?;
//!     Ok(grads.get(&model.weight).unwrap().to_vec())
//! })?;
//! assert_eq!(gradients, [[2.0], [2.0]]);
//! # Ok::<(), omega::Error>(())
//! ```

mod all_reduce;
mod bucket;
#[cfg(feature = "mpi")]
mod cores;
mod group;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "cuda")]
mod nccl;
mod reducer;
mod replica;
mod state;

pub use reducer::Reducer;
pub use replica::Replica;
