// mend: `Conv2d<_, 16, 3>` -> `Conv2d<_, 16, 3, 1, 1>`
use omega::prelude::*;

network! {
    pub struct UNet: [Batch, 3, 32, 32] -> [Batch, 32, 32, 5] {
        first: Conv2d<_, 8, 3, 1, 1>, Relu,
        skip {
            MaxPool2d<2>, bottom: Conv2d<_, 16, 3>, Relu,
            up: ConvTranspose2d<_, 8, 2, 2>,
        },
        head: Conv2d<_, 5, 1>, ClassesLast,
    }
}

fn main() {
    UNet::new().predict(Tensor::zeros(&[1]));
}
