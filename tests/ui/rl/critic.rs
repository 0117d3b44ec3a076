// mend: `Linear::<3, 2>` -> `Linear::<3, 1>`
use omega::prelude::*;
use omega::rl::{Pendulum, Ppo};

fn main() {
    let _ = Ppo::new(Pendulum::new(), Linear::<3, 1>::new(), Linear::<3, 2>::new(), Adam::new(1e-3));
}
