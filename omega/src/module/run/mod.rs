//! How a network runs: untyped between its layers, each of which may do the work of the next ones.

mod call;
mod chain;
mod lookup;
mod stage;
mod step;
mod tail;
#[cfg(test)]
mod tests;

pub(crate) use call::Call;
pub use call::{Opaque, Port};
pub use chain::{Node, Run, run_chain};
pub(crate) use lookup::{Lookup, Projecting};
pub use stage::{Casts, SingleTensor, Stage, assert_takes, forward_erased};
pub use step::{Added, Joins, Step, Unless, step, typed, typed_unless, untyped};
pub use tail::{ChannelAffine, Epilogue, Tail};
