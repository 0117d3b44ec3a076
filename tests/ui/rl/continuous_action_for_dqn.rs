// mend: `Dqn::new` -> `Reinforce::new`
use omega::prelude::*;
use omega::rl::*;

fn main() {
    let _ = Dqn::new(Pendulum::new(), Linear::<3, 1>::new(), Adam::new(1e-3));
}
