// mend: `1, 30` -> `1, 32`
use omega::models::generative::DiffusionUNet;
use omega::prelude::*;

#[model]
pub struct Painter {
    denoiser: DiffusionUNet<10, 1, 30, 4, 8, 8>,
}

fn main() {
    Painter::new();
}
