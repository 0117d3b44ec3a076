//! Experience, and its form in a checkpoint.

use omega::train::Checkpoint;
use omega::{DType, Device, DynTensor, Error, Result};

use super::learner::{NamedTensors, Row};
use crate::rl::{Estimate, Step};

const PART: &str = "experience";

/// An action, with what came before it and after.
pub struct Transition {
    pub observation: Row,
    pub action: Row,
    pub step: Step<Row>,
}

impl Transition {
    pub fn estimate(&self, value: f32, next_value: f32) -> Estimate {
        let Step { reward, terminated, truncated, .. } = self.step;
        Estimate { reward, value: value.into(), next_value: next_value.into(), terminated, truncated }
    }
}

/// Rows of one length, as a matrix.
pub fn matrix<'a>(rows: impl IntoIterator<Item = &'a Row>, device: Device) -> Result<DynTensor> {
    let (numbers, dims) = joined(&mut rows.into_iter())?;
    DynTensor::from_slice(&numbers, &dims, device)
}

/// The numbers of rows of one length, with the count of rows and that length.
pub fn joined(rows: &mut dyn Iterator<Item = &Row>) -> Result<(Vec<f32>, [usize; 2])> {
    let (mut numbers, mut count, mut width) = (Vec::new(), 0, 0);
    for row in rows {
        if count > 0 && row.len() != width {
            return Err(Error::Invalid(format!(
                "each observation must have as many numbers, but one has {width} and another {}",
                row.len()
            )));
        }
        numbers.extend_from_slice(row);
        (count, width) = (count + 1, row.len());
    }
    Ok((numbers, [count, width]))
}

/// The way back from [`matrix`], for the tensor `name`.
pub fn rows(tensors: &NamedTensors, name: &str) -> Result<Vec<Row>> {
    match tensors.get(name) {
        Some(matrix) if matrix.rank() == 2 && matrix.dtype() == DType::F32 => {
            Ok(matrix.to_vec::<f32>().chunks(matrix.size(1).max(1)).map(Row::from).collect())
        }
        _ => Err(Error::Invalid(format!("`{name}` is missing, or is not a matrix of f32"))),
    }
}

pub fn put(checkpoint: &mut Checkpoint, all: Vec<&Transition>) -> Result<()> {
    let column = |name: &str, row: fn(&Transition) -> &Row| {
        matrix(all.iter().copied().map(row), Device::CPU).map(|matrix| (name.to_owned(), matrix))
    };
    let matrices = [
        column("observations", |each| &each.observation)?,
        column("actions", |each| &each.action)?,
        column("next_observations", |each| &each.step.observation)?,
    ];
    let outcome =
        |each: &&Transition| [each.step.reward, each.step.terminated.into(), each.step.truncated.into()];
    checkpoint
        .put(PART, matrices.into())
        .put_numbers("outcomes", &all.iter().flat_map(outcome).collect::<Vec<_>>());
    Ok(())
}

pub fn get(checkpoint: &Checkpoint) -> Result<Vec<Transition>> {
    let (matrices, outcomes) = (checkpoint.get(PART), checkpoint.numbers("outcomes")?);
    let (observations, actions) = (rows(&matrices, "observations")?, rows(&matrices, "actions")?);
    let (nexts, outcomes) = (rows(&matrices, "next_observations")?, outcomes.as_chunks().0);
    if [observations.len(), actions.len(), nexts.len()] != [outcomes.len(); 3] {
        return Err(Error::Invalid("the parts of its experience differ in length".into()));
    }
    let steps = nexts.into_iter().zip(outcomes).map(|(observation, &[reward, terminated, truncated])| Step {
        observation,
        reward,
        terminated: terminated != 0.0,
        truncated: truncated != 0.0,
    });
    let transition = |((observation, action), step)| Transition { observation, action, step };
    Ok(observations.into_iter().zip(actions).zip(steps).map(transition).collect())
}
