// mend: `CartPole::new()` -> `Maze::default()`
use omega::rl::*;

fn main() {
    let _ = QLearning::new(CartPole::new(), 0.1);
}
