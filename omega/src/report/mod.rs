//! Seeing a run: its [`History`], a [`Progress`] bar, [`Plot`]s and [`TensorBoard`] files.

mod history;
mod plot;
mod progress;
pub(crate) mod svg;
mod tensorboard;
pub(crate) mod text;

pub use history::History;
pub use plot::{Number, Plot, Point};
pub use progress::Progress;
pub use tensorboard::TensorBoard;
