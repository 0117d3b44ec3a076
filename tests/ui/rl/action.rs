// mend: `Linear::<4, 3>` -> `Linear::<4, 2>`
use omega::prelude::*;
use omega::rl::{Agent, CartPole, Reinforce};

fn main() {
    let agent = Reinforce::new(CartPole::new(), Linear::<4, 3>::new(), Adam::new(1e-3));
    agent.evaluate(1, 0).unwrap();
}
