//! How a network runs: untyped between its layers, each of which may do the work of the next ones.

mod call;
mod chain;
mod dispatch;
mod epilogue;
mod lookup;
#[cfg(test)]
mod tests;
mod untyped;

pub(crate) use call::Call;
pub use call::{Borrowed, Opaque, Port};
pub use chain::{Node, Run, run_chain};
pub use dispatch::{Added, Joins, RunAs, Unless, step, typed, typed_unless, untyped};
pub use epilogue::{ChannelAffine, Epilogue, EpilogueOp};
pub(crate) use lookup::{Lookup, Projecting};
pub use untyped::{Casts, SingleTensor, UntypedLayer, assert_takes, forward_erased};
