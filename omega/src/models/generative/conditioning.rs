//! One vector from a timestep and a class.

use super::{Labels, NO_CLASS, Timesteps};
use crate::prelude::*;

const FREQUENCIES: usize = 64;
const LONGEST_PERIOD: f32 = 10_000.0;

/// What a denoiser's blocks are modulated by.
pub type Condition<const WIDTH: usize> = Tensor<shape![Batch, WIDTH]>;

/// Adds an embedding of the timestep to one of the class.
#[model]
#[derive(Debug)]
pub struct Conditioning<Classes: Dim, const WIDTH: usize> {
    time: network![Linear<{ 2 * FREQUENCIES }, WIDTH>, Silu, Linear<WIDTH, WIDTH>],
    #[init(init = Initializer::Normal(0.5))]
    class: EmbeddingOf<Classes, dim![WIDTH]>,
    no_class: Param<shape![WIDTH]>,
}

#[model]
impl<Classes: Dim, const WIDTH: usize> Conditioning<Classes, WIDTH> {
    fn forward(&self, (timesteps, labels): (Timesteps, Labels), cx: &Ctx) -> Condition<WIDTH> {
        let exponents = Tensor::<shape![FREQUENCIES]>::arange(&[]).to(timesteps.device());
        let angles =
            timesteps.unsqueeze(Last) * (exponents * (-LONGEST_PERIOD.ln() / FREQUENCIES as f32)).exp();
        let time = self.time.forward(angles.cos().concat(&angles.sin(), Last), cx);

        let is_open = labels.eq(NO_CLASS);
        let class = self.class.forward(labels.masked_fill(&is_open, 0), cx);
        let open = is_open.cast::<f32>().unsqueeze(Last);
        (time + class * (1.0 - &open) + open * self.no_class.get(cx)).silu()
    }
}
