// mend: `16, 3, 1>` -> `16, 2, 1>`
use omega::models::Gpt2;
use omega::prelude::*;

#[model]
pub struct Writer {
    gpt: Gpt2<10, 8, 16, 3, 1>,
}

fn main() {
    Writer::new();
}
