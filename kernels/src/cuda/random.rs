//! The same random numbers as on the CPU.

use super::{Define, Gpu, Grid, Kernel, Source, source};
use crate::ops::random::{Kernels, Key};
use crate::{Array, Result};

static SOURCE: Source = source!("random.cu");
static UNIFORM: Kernel = Kernel::new(&SOURCE, "uniform");
static NORMAL: Kernel = Kernel::new(&SOURCE, "normal");
static DROPOUT: Kernel = Kernel::new(&SOURCE, "dropout");

fn grid(out: &Array) -> Grid {
    Grid::covering(out.len().div_ceil(4))
}

impl Kernels for Gpu {
    fn uniform(&self, out: &mut Array, key: Key) -> Result<()> {
        self.launch_with(
            &UNIFORM,
            &[Define::element(out.dtype)],
            grid(out),
            (&*out, out.len(), self.random_key(key)),
        )
    }

    fn normal(&self, out: &mut Array, key: Key) -> Result<()> {
        self.launch_with(
            &NORMAL,
            &[Define::element(out.dtype)],
            grid(out),
            (&*out, out.len(), self.random_key(key)),
        )
    }

    fn dropout(&self, out: &mut Array, x: &Array, rate: f32, key: Key) -> Result<()> {
        self.launch_with(
            &DROPOUT,
            &[Define::element(out.dtype)],
            grid(out),
            (&*out, x, out.len(), rate, 1.0 / (1.0 - rate), self.random_key(key)),
        )
    }
}
