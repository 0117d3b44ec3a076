//! Several environments that step together.

use omega::{Device, DynTensor, Error, Result, Shape};

use super::spaces::batch_dims;
use super::{Environment, Input, Observation, Step, Stream, check};
use crate::debug::partial_debug;

/// Copies of an environment that step as one batch. One whose episode is over starts the next at once.
///
/// ```
/// use omega::Device;
/// use omega::rl::{CartPole, Environments};
///
/// let mut poles = Environments::new(&CartPole::new(), 3, 0)?;
/// let steps = poles.step(&[CartPole::LEFT, CartPole::RIGHT, CartPole::LEFT])?;
/// assert_eq!(steps[1].reward, 1.0);
/// assert_eq!(poles.input(Device::CPU)?.dims(), [3, 4]);
/// # Ok::<(), omega::Error>(())
/// ```
pub struct Environments<E: Environment> {
    pub(super) copies: Vec<E>,
    pub(super) observations: Vec<E::Observation>,
    pub(super) seed: u64,
    /// How many episodes have started. Each takes its seed from its number.
    pub(super) started: u64,
}

partial_debug!([E: Environment] Environments<E> { seed });

impl<E: Environment<Observation: Clone, Action: Clone> + Clone> Environments<E> {
    /// `count` clones of `environment`, each at the start of an episode of its own.
    pub fn new(environment: &E, count: usize, seed: u64) -> Result<Self> {
        check("environments", count, 1..)?;
        let mut all =
            Self { copies: vec![environment.clone(); count], observations: Vec::new(), seed, started: 0 };
        all.observations = (0..count).map(|copy| all.restart(copy)).collect::<Result<_>>()?;
        Ok(all)
    }

    /// What each copy's next action answers. After an episode's last step, that is the next one's start.
    pub fn observations(&self) -> &[E::Observation] {
        &self.observations
    }

    /// The [observations](Self::observations) as a network takes them.
    pub fn input(&self, device: Device) -> Result<Input<E>>
    where
        E::Observation: Observation,
    {
        let (mut numbers, rows) = (Vec::new(), self.copies.len());
        self.observations.iter().for_each(|observation| observation.write(&mut numbers));
        let dims = batch_dims(<E::Observation as Observation>::Shape::SIZES, rows, numbers.len() / rows)?;
        DynTensor::from_slice(&numbers, &dims, device)?.into_typed()
    }

    /// Takes one action in each copy. An episode's last step holds that episode's last observation.
    pub fn step(&mut self, actions: &[E::Action]) -> Result<Vec<Step<E::Observation>>> {
        let (given, count) = (actions.len(), self.copies.len());
        if given != count {
            return Err(Error::Invalid(format!(
                "{count} environments need {count} actions, but got {given}"
            )));
        }
        let step = |(copy, action): (usize, &E::Action)| {
            let step = self.copies[copy].step(action.clone())?;
            self.observations[copy] =
                if step.is_last() { self.restart(copy)? } else { step.observation.clone() };
            Ok(step)
        };
        actions.iter().enumerate().map(step).collect()
    }

    fn restart(&mut self, copy: usize) -> Result<E::Observation> {
        self.started += 1;
        self.copies[copy].reset(Stream::TrainingEpisodes.at(self.seed, self.started).bits())
    }
}
