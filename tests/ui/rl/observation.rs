// mend: `Batch, 5` -> `Batch, 4`
use omega::prelude::*;
use omega::rl::{Agent, CartPole, Dqn};

network! {
    pub struct Net: [Batch, 5] -> [Batch, 2] {
        fc: Linear<_, 2>,
    }
}

fn main() {
    let agent = Dqn::new(CartPole::new(), Net::new(), Adam::new(1e-3)).batch(32);
    agent.evaluate(1, 0).unwrap();
}
