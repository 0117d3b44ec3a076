// mend: `28, 5` -> `28, 7`
use omega::models::generative::Dit;
use omega::prelude::*;

fn main() {
    Dit::<10, 1, 28, 5, 16, 2, 1>::new();
}
