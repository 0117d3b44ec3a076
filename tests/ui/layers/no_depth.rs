// mend: `2, 0>` -> `2, 1>`
use omega::models::Gpt2;
use omega::prelude::*;

#[model]
pub struct Writer {
    gpt: Gpt2<10, 8, 4, 2, 0>,
}

fn main() {
    Writer::new();
}
