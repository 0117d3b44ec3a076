// mend: `<_, 4>` -> `<_, 8>`
use omega::prelude::*;

network! {
    #[model(options(depth: usize = 2))]
    pub struct Net: [Batch, 8] -> [Batch, 1] {
        stack: repeat depth { fc: Linear<_, 4> },
        head: Linear<_, 1>,
    }
}

fn main() {
    Net::new().predict(Tensor::zeros(&[1]));
}
