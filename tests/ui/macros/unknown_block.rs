// mend: `side` -> `residual`
use omega::prelude::*;

network! {
    pub struct Net: [Batch, 4] -> [Batch, 4] {
        side { fc: Linear<_, 4> },
    }
}

fn main() {
    Net::new().predict(Tensor::zeros(&[1]));
}
