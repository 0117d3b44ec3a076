// mend: `40` -> `32`
use omega::models::segmentation::UNet;
use omega::prelude::*;

fn main() {
    UNet::<5, 16, 40, 1, 2>::new().predict(Tensor::zeros(&[1]));
}
