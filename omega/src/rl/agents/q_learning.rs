//! Q-learning in a table.

use std::collections::BTreeMap;
use std::path::Path;

use omega::train::{Checkpoint, Setting};
use omega::{DType, DynTensor, Error, Random, Result};

use super::encoded::EncodedEnvironment;
use super::learner::{Exploration, LearnContext, Learner, NamedTensors, Row, choice};
use super::transitions::Transition;
use crate::debug::partial_debug;
use crate::rl::estimates::bootstrapped;
use crate::rl::{Action, Environment, Finite, any_best, best, check};

/// Tabular Q-learning, for finite observations and discrete actions.
pub struct QLearning<E: Environment> {
    environment: EncodedEnvironment<E>,
    learner: Table,
}

partial_debug!([E: Environment] QLearning<E> {});

agent!(QLearning<E>);

settings_struct! {
    "QLearning",
    struct QLearningSettings {
        discount: f64,
        exploration: Exploration,
        initial_value: f64,
    }
}

impl<E: Environment> QLearning<E> {
    /// An agent that moves a value the share `lr` of the way to each new estimate of it.
    pub fn new(environment: E, lr: f64) -> Self
    where
        E: Environment<Observation: Finite, Action: Action + Finite> + Clone,
    {
        let learner = Table {
            settings: QLearningSettings {
                discount: 0.99,
                exploration: Exploration::DEFAULT,
                initial_value: 0.0,
            },
            lr,
            rows: BTreeMap::new(),
            unseen: vec![0.0; E::Action::SPACE.outputs()],
        };
        let write =
            |observation: &E::Observation, numbers: &mut Vec<f32>| write_state(observation.index(), numbers);
        Self { environment: EncodedEnvironment { inner: environment, write }, learner }
    }

    settings! {
        /// What a reward is worth one step earlier (gamma); 0.99 unless set.
        discount: f64,
    }

    /// The share of random actions (epsilon) moves from `start` to `end` over `steps` steps, and stays there.
    /// Unless set, it falls from 1 to 0.05 over 10,000.
    #[must_use]
    pub fn exploration(mut self, start: f64, end: f64, steps: u64) -> Self {
        self.learner.settings.exploration = Exploration { start, end, steps };
        self
    }

    /// What an untried action is taken to be worth; 0 unless set. A high value makes it try everything.
    #[must_use]
    pub fn initial_value(mut self, value: f64) -> Self {
        self.learner.settings.initial_value = value;
        self.learner.unseen.fill(value);
        self
    }

    /// The discounted return that it expects of each action from here.
    pub fn values(&self, observation: &E::Observation) -> &[f64]
    where
        E::Observation: Finite,
    {
        self.learner.values(observation.index() as u64)
    }
}

/// Writes a state's number byte by byte, since one `f32` cannot hold a large one.
fn write_state(index: usize, numbers: &mut Vec<f32>) {
    numbers.extend((index as u64).to_be_bytes().map(f32::from));
}

fn state(observation: &Row) -> u64 {
    observation.iter().fold(0, |state, &byte| state << 8 | byte as u64)
}

struct Table {
    settings: QLearningSettings,
    lr: f64,
    /// The values of the states that it has left at least once.
    rows: BTreeMap<u64, Vec<f64>>,
    /// The values of any other state.
    unseen: Vec<f64>,
}

impl Table {
    fn values(&self, state: u64) -> &[f64] {
        self.rows.get(&state).unwrap_or(&self.unseen)
    }

    fn fill(&mut self, mut weights: NamedTensors) -> Result<(), String> {
        let actions = self.unseen.len();
        let (states, values) = (weights.remove("states"), weights.remove("values"));
        let fits = |(states, values): &(DynTensor, DynTensor)| {
            (states.dtype(), values.dtype()) == (DType::I64, DType::F64)
                && values.dims() == [states.len(), actions]
        };
        let Some((states, values)) = states.zip(values).filter(fits) else {
            return Err(format!(
                "is not a table for {actions} actions: `states`, and a row of `values` for each"
            ));
        };
        let (states, values) = (states.to_vec::<i64>(), values.to_vec::<f64>());
        self.rows =
            states.into_iter().map(i64::cast_unsigned).zip(values.chunks(actions).map(Vec::from)).collect();
        Ok(())
    }
}

impl Learner for Table {
    fn settings(&self) -> Vec<(&'static str, Setting)> {
        self.settings.named()
    }

    fn begin(&mut self) -> Result<usize> {
        check("lr", self.lr, 0.0..=1.0)?;
        check("discount", self.settings.discount, 0.0..=1.0)?;
        check("initial_value", self.settings.initial_value, -1e100..1e100)?;
        self.settings.exploration.check().map(|()| 1)
    }

    fn act(&self, observations: &[Row]) -> Result<Vec<Row>> {
        Ok(observations.iter().map(|observation| choice(best(self.values(state(observation))))).collect())
    }

    fn explore(&self, observations: &[Row], step: u64, random: &mut Random) -> Result<Vec<Row>> {
        let choose = |observation| {
            let is_random = random.chance(self.settings.exploration.epsilon(step));
            choice(any_best(if is_random { &self.unseen } else { self.values(state(observation)) }, random))
        };
        Ok(observations.iter().map(choose).collect())
    }

    fn learn(&mut self, transitions: Vec<Transition>, context: &mut LearnContext) -> Result<()> {
        check("lr", self.lr, 0.0..=1.0)?;
        for Transition { observation, action, step } in transitions {
            let next = self.values(state(&step.observation));
            let target = bootstrapped(step.reward, step.terminated, self.settings.discount, next[best(next)]);
            let row = self.rows.entry(state(&observation)).or_insert_with(|| self.unseen.clone());
            let value = &mut row[action[0] as usize];
            *value += self.lr * (target - *value);
            if step.is_last() {
                context.metrics.push(("epsilon", self.settings.exploration.epsilon(context.step)));
            }
        }
        Ok(())
    }

    fn set_lr(&mut self, lr: f64) {
        self.lr = lr;
    }

    fn weights(&self) -> NamedTensors {
        let count = self.rows.len();
        let states =
            DynTensor::from_vec(self.rows.keys().map(|state| state.cast_signed()).collect(), &[count]);
        let values =
            DynTensor::from_vec(self.rows.values().flatten().copied().collect(), &[count, self.unseen.len()]);
        [("states", states), ("values", values)]
            .map(|(name, tensor)| (name.into(), tensor.expect("each row has a value for each action")))
            .into()
    }

    fn set_weights(&mut self, path: &Path, weights: NamedTensors) -> Result<()> {
        self.fill(weights).map_err(|problem| Error::Format { path: path.into(), problem })
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put("model", self.weights());
        Ok(())
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.fill(checkpoint.get("model")).map_err(Error::Invalid)
    }
}
