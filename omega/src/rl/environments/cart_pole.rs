//! A pole to balance on a cart.

use omega::{Random, Result};

use crate::rl::environment::Clock;
use crate::rl::{Discrete, Environment, Step};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
const HALF_LENGTH: f64 = 0.5;
const PUSH: f64 = 10.0;
const STEP_SECONDS: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN_ANGLE: f64 = 12f64.to_radians();

/// Gymnasium's `CartPole-v1`: push a cart left or right to keep a pole upright.
///
/// It observes the cart's position and speed, and the pole's angle and its rate. Each step pays 1. An episode ends
/// when the pole leans past 12° or the cart passes ±2.4, and is cut off after 500 steps.
#[derive(Clone, Debug)]
pub struct CartPole {
    state: [f64; 4],
    clock: Clock,
}

impl Default for CartPole {
    fn default() -> Self {
        Self { state: [0.0; 4], clock: Clock::new(500) }
    }
}

impl CartPole {
    /// Pushes the cart to the left.
    pub const LEFT: Discrete<2> = Discrete(0);
    /// Pushes the cart to the right.
    pub const RIGHT: Discrete<2> = Discrete(1);

    /// The environment, before its first episode.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts an episode from a state of your own, in the order of an observation.
    pub fn reset_to(&mut self, state: [f64; 4]) -> [f32; 4] {
        self.state = state;
        self.clock.start();
        self.observation()
    }

    fn observation(&self) -> [f32; 4] {
        self.state.map(|value| value as f32)
    }
}

impl Environment for CartPole {
    type Observation = [f32; 4];
    type Action = Discrete<2>;

    fn reset(&mut self, seed: u64) -> Result<[f32; 4]> {
        let mut random = Random::new(seed);
        Ok(self.reset_to(std::array::from_fn(|_| random.between(-0.05..0.05))))
    }

    fn step(&mut self, action: Discrete<2>) -> Result<Step<[f32; 4]>> {
        self.clock.check()?;
        let [_, speed, angle, spin] = self.state;
        let (sin, cos) = angle.sin_cos();
        let force = if action == Self::RIGHT { PUSH } else { -PUSH };
        let thrust = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS;
        let inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS);
        let spin_rate = (GRAVITY * sin - cos * thrust) / inertia;
        let acceleration = thrust - POLE_MASS * HALF_LENGTH * spin_rate * cos / TOTAL_MASS;
        for (value, rate) in self.state.iter_mut().zip([speed, acceleration, spin, spin_rate]) {
            *value += STEP_SECONDS * rate;
        }
        let [position, _, angle, _] = self.state;
        let has_failed = position.abs() > TRACK_END || angle.abs() > FALLEN_ANGLE;
        Ok(self.clock.tick(self.observation(), 1.0, has_failed))
    }
}
