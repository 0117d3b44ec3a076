// mend: `skip {}` -> `skip { Relu }`
use omega::prelude::*;

network! {
    pub struct Net: [Batch, 4] -> [Batch, 8] {
        Tanh, skip {},
    }
}

fn main() {
    Net::new().predict(Tensor::zeros(&[1]));
}
