// mend: `SIDE: usize = 40` -> `SIDE: usize = 32`
use omega::models::segmentation::UNet;
use omega::prelude::*;

const SIDE: usize = 40;

network! {
    pub struct Net: [Batch, 1, SIDE, SIDE] -> [Batch, SIDE, SIDE, 5] {
        unet: UNet<5, SIDE, SIDE, 1, 2>,
    }
}

fn main() {
    Net::new().predict(Tensor::zeros(&[1]));
}
