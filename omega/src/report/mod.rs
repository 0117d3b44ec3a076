//! Seeing a run: its [`History`], a [`Progress`] bar, [`Plot`]s and [`TensorBoard`] files.

mod history;
#[cfg(feature = "plots")]
mod plot;
mod progress;
#[cfg(feature = "plots")]
pub(crate) mod svg;
mod tensorboard;
pub(crate) mod text;

pub use history::History;
#[cfg(feature = "plots")]
pub use plot::{Number, Plot, Point};
pub use progress::Progress;
pub use tensorboard::TensorBoard;
