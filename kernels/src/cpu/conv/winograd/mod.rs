//! Winograd's F(4x4, 3x3), which needs 36 multiplications for a tile of 4 x 4 outputs in place of 144.
//!
//! Tiles and kernels are each transformed into 36 values. Value by value, these form 36 planes, and in each
//! plane the sum over channels is a matrix product. A last transform turns the products into the result.
//!
//! A NaN or an infinity spreads over its whole tile. Each of the 36 products goes into a corner of the result, so the
//! last transform checks the corners, and a pass that finds one is done again directly.

mod forward;
mod lines;
mod planes;
mod transforms;
mod weight_grad;

pub(super) use forward::{forward, input_grad};
pub(super) use weight_grad::weight_grad;

use crate::items::MapItems;
use crate::ops::conv::ConvShape;

/// The outputs along each side of a tile.
const TILE: usize = 4;
/// The inputs along each side of a tile.
const SIDE: usize = 6;
const PLANES: usize = SIDE * SIDE;

/// Whether the method applies, and saves more than its transforms cost.
pub(super) fn pays(shape: &ConvShape) -> bool {
    /// In the time of about as many multiply-adds: for one channel of a tile, and for one kernel.
    const TRANSFORM_COSTS: [usize; 2] = [400, 200];
    let (inputs, outputs, window) = (shape.in_channels, shape.out_channels, shape.window);
    let applies =
        shape.kernel == [3, 3] && shape.groups == 1 && [window.stride, window.dilation] == [[1, 1]; 2];
    let tiles = Tiles::covering(shape.batch, shape.output).count();
    let per_kernel = tiles * PLANES + TRANSFORM_COSTS[1];
    let cost = inputs * outputs * per_kernel + tiles * (inputs + outputs) * TRANSFORM_COSTS[0];
    applies && inputs.min(outputs) >= 16 && cost < inputs * outputs * 9 * shape.pixels()
}

/// A batch of channels-last images.
#[derive(Clone, Copy)]
struct Images<'a> {
    values: &'a [f32],
    size: [usize; 2],
    channels: usize,
    /// How far the first tile starts before the first pixel.
    padding: [isize; 2],
}

/// The tiles of a batch, numbered along rows and then through the images.
#[derive(Clone, Copy)]
struct Tiles {
    batch: usize,
    grid: [usize; 2],
}

impl Tiles {
    fn covering(batch: usize, size: [usize; 2]) -> Self {
        Self { batch, grid: size.map_items(|len| len.div_ceil(TILE)) }
    }

    fn count(&self) -> usize {
        self.batch * self.grid[0] * self.grid[1]
    }

    /// A tile's image, and its first row and column there.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let row = tile / self.grid[1];
        [row / self.grid[0], row % self.grid[0] * TILE, tile % self.grid[1] * TILE]
    }
}
