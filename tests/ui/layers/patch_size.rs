// mend: `28, 5` -> `28, 7`
use omega::models::Vit;
use omega::prelude::*;

network! {
    pub struct Net: [Batch, 1, 28, 28] -> [Batch, 10] {
        vit: Vit<10, 1, 28, 5, 16, 2, 1>,
    }
}

fn main() {
    Net::new().predict(Tensor::zeros(&[1]));
}
