//! A pendulum to swing up.

use std::f64::consts::{PI, TAU};

use omega::{Random, Result};

use crate::rl::environment::Clock;
use crate::rl::{Continuous, Environment, Step};

const GRAVITY: f64 = 10.0;
/// That of a rod of mass 1 and length 1, about its end.
const INERTIA: f64 = 1.0 / 3.0;
const TOP_SPEED: f64 = 8.0;
const STEP_SECONDS: f64 = 0.05;

/// Gymnasium's `Pendulum-v1`: swing a pendulum upright and hold it there, with a torque from -2 to 2.
///
/// It observes the cosine and sine of the angle from upright, and the angle's rate. A step costs
/// `angle² + 0.1 rate² + 0.001 torque²`. An episode never ends, and is cut off after 200 steps.
#[derive(Clone, Debug)]
pub struct Pendulum {
    angle: f64,
    spin: f64,
    clock: Clock,
}

impl Default for Pendulum {
    fn default() -> Self {
        Self { angle: 0.0, spin: 0.0, clock: Clock::new(200) }
    }
}

impl Pendulum {
    /// The environment, before its first episode.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts an episode from a state of your own: the angle in radians, and its rate.
    pub fn reset_to(&mut self, state: [f64; 2]) -> [f32; 3] {
        [self.angle, self.spin] = state;
        self.clock.start();
        self.observation()
    }

    fn observation(&self) -> [f32; 3] {
        [self.angle.cos(), self.angle.sin(), self.spin].map(|value| value as f32)
    }
}

impl Environment for Pendulum {
    type Observation = [f32; 3];
    type Action = Continuous<1, 2>;

    fn reset(&mut self, seed: u64) -> Result<[f32; 3]> {
        let mut random = Random::new(seed);
        Ok(self.reset_to([random.between(-PI..PI), random.between(-1.0..1.0)]))
    }

    fn step(&mut self, action: Continuous<1, 2>) -> Result<Step<[f32; 3]>> {
        self.clock.check()?;
        let torque = f64::from(action.values()[0]);
        let from_upright = (self.angle + PI).rem_euclid(TAU) - PI;
        let cost = from_upright.powi(2) + 0.1 * self.spin.powi(2) + 0.001 * torque.powi(2);
        let spin_rate = (GRAVITY / 2.0 * self.angle.sin() + torque) / INERTIA;
        self.spin = (self.spin + STEP_SECONDS * spin_rate).clamp(-TOP_SPEED, TOP_SPEED);
        self.angle += STEP_SECONDS * self.spin;
        Ok(self.clock.tick(self.observation(), -cost, false))
    }
}
