//! Ready-made environments.

mod cart_pole;
mod drawing;
mod maze;
mod pendulum;

pub use cart_pole::CartPole;
pub use maze::{Cell, Cells, Maze};
pub use pendulum::Pendulum;
