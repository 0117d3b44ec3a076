//! Agents. Each is a typed front on a [`Learner`], which knows only rows of numbers, and all share one [`Run`].

/// Writes a builder method for each of a learner's settings.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $kind:ty,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $kind) -> Self {
            self.learner.settings.$name = $name;
            self
        }
    )*};
}

/// Declares the struct of an agent's settings, and `named`, which lists all of them for checkpoints.
macro_rules! settings_struct {
    ($agent:literal, struct $name:ident { $($field:ident: $kind:ty,)* }) => {
        struct $name {
            $($field: $kind,)*
        }

        impl $name {
            fn named(&self) -> Vec<(&'static str, omega::train::Setting)> {
                vec![("agent", $agent.into()), $((stringify!($field), self.$field.into())),*]
            }
        }
    };
}

/// Implements [`Agent`] for a struct of an `environment` and a `learner`.
macro_rules! agent {
    ($name:ident<E $(, $network:ident)?>) => {
        impl<E: $crate::rl::Environment<Action: $crate::rl::Action> + Clone $(, $network)?> super::Agent
            for $name<E $(, $network)?>
        {
            type Environment = E;

            fn parts(&self) -> (&super::EncodedEnvironment<E>, &dyn super::Learner) {
                (&self.environment, &self.learner)
            }

            fn parts_mut(&mut self) -> (&super::EncodedEnvironment<E>, &mut dyn super::Learner) {
                (&self.environment, &mut self.learner)
            }
        }
    };
}

mod dqn;
mod encoded;
mod evaluation;
mod learner;
mod networks;
mod policy;
mod ppo;
mod q_learning;
mod reinforce;
mod run;
mod training;
mod transitions;
mod upgrade;

use std::path::Path;

pub use dqn::Dqn;
pub use evaluation::{Episode, Evaluation};
pub use ppo::Ppo;
pub use q_learning::QLearning;
pub use reinforce::Reinforce;
pub use run::Run;

use omega::Result;
use omega::io::{load_tensors, save_tensors};
use omega::report::History;

use self::encoded::EncodedEnvironment;
use self::learner::{Learner, at_step};
use super::{Action, Environment, Stream};

/// What [`Dqn`], [`Reinforce`], [`Ppo`] and [`QLearning`] all do. An agent holds its environment.
pub trait Agent {
    /// What it acts in.
    type Environment: Environment<Action: Action> + Clone;

    #[doc(hidden)]
    fn parts(&self) -> (&EncodedEnvironment<Self::Environment>, &dyn Learner);

    #[doc(hidden)]
    fn parts_mut(&mut self) -> (&EncodedEnvironment<Self::Environment>, &mut dyn Learner);

    /// Learns for one run, from the weights that it has. A setting that is out of range is an error here.
    ///
    /// The history counts steps of the environment. It holds each training episode's `return`, the mean
    /// `val_return` of each validation, and the agent's own metrics, such as its `loss`.
    ///
    /// A NaN or an infinity ends the run with an error. The agent is then left with its last weights that gave finite
    /// outputs or, after [`keep_best`](Run::keep_best), with its best.
    fn train(&mut self, run: Run) -> Result<History> {
        let (environment, learner) = self.parts_mut();
        training::train(run, &environment.to_dyn(), learner)
    }

    /// The action that it thinks best. It does not explore.
    fn act(
        &self,
        observation: &<Self::Environment as Environment>::Observation,
    ) -> Result<<Self::Environment as Environment>::Action> {
        let (environment, learner) = self.parts();
        let actions = environment.row(observation).and_then(|row| learner.act(&[row]));
        Ok(Action::nearest(&actions.map_err(|error| at_step(error, None))?[0]))
    }

    /// Plays episodes without exploring. Whatever the seed, they are not those of training or validation.
    fn evaluate(&self, episodes: usize, seed: u64) -> Result<Evaluation> {
        let (environment, learner) = self.parts();
        evaluation::evaluate(&environment.to_dyn(), learner, episodes, Stream::TestEpisodes, seed)
            .map_err(|error| at_step(error, None))
    }

    /// Plays the episode that the environment starts for `seed`, without exploring, and keeps each step.
    fn play(&self, seed: u64) -> Result<Episode<Self::Environment>> {
        let mut environment = self.parts().0.inner.clone();
        let observations = vec![environment.reset(seed)?];
        let mut episode =
            Episode { observations, actions: Vec::new(), rewards: Vec::new(), terminated: false };
        loop {
            evaluation::check_length(episode.actions.len())?;
            let action = self.act(&episode.observations[episode.actions.len()])?;
            let step = environment.step(action)?;
            let is_last = step.is_last();
            episode.observations.push(step.observation);
            episode.actions.push(action);
            episode.rewards.push(step.reward);
            if is_last {
                return Ok(Episode { terminated: step.terminated, ..episode });
            }
        }
    }

    /// Writes what it has learned, its networks or its table, to a safetensors file.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_tensors(path, &self.parts().1.weights())
    }

    /// Reads what an agent of this kind saved. On an error it is as it was.
    fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.parts_mut().1.set_weights(path.as_ref(), load_tensors(&path)?)
    }
}
