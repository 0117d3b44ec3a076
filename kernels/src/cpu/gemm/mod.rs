//! The matrix product that matmul, convolution, attention and the LSTM are built on.
//!
//! From the bottom up: [`multiply`] runs register tiles over a right side in [`Panels`], and [`products`] picks a
//! method for a whole product and shares it among threads.

mod blocked;
mod finish;
mod panels;
mod product;
mod right;
mod scratch;
mod skinny;
mod split;
mod streamed;
mod swapped;
mod tile;
mod views;
mod work;

pub(super) use finish::Finish;
pub(super) use panels::{PanelLayout, Panels, copy};
pub(super) use product::{Left, Product, products};
pub(super) use right::Right;
pub(super) use scratch::Scratch;
pub(super) use skinny::{multiply_by_dots, multiply_by_rows, suits_dots};
pub(super) use streamed::{multiply_streamed, suits_streaming};
pub(super) use tile::{TILE_ROWS, Tiling, Update, multiply};
pub(super) use views::{Matrix, Target};
pub(super) use work::{Blocks, LINE, blocks, prefetch, share, sum_parts, threads_for, trips, try_run};
