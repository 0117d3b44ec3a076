//! Checks a batch, and brings to the host what a metric needs of it.

use crate::loss::IGNORE;
use crate::{DType, DynTensor};

#[track_caller]
pub(super) fn numbers(tensor: &DynTensor) -> Vec<f64> {
    tensor.detach().cast(DType::F64).to_vec()
}

/// Whether the shapes are equal, but for a last axis of size 1.
fn are_alike(output: &DynTensor, target: &DynTensor) -> bool {
    let (output, target) = (output.dims(), target.dims());
    output == target || output.strip_suffix(&[1]) == Some(target) || target.strip_suffix(&[1]) == Some(output)
}

/// Each output of a regression with its target.
#[track_caller]
pub(super) fn pairs(metric: &str, output: &DynTensor, target: &DynTensor) -> Vec<(f64, f64)> {
    assert!(
        are_alike(output, target),
        "{metric}: the outputs are {:?}, but the targets are {:?}",
        output.dims(),
        target.dims()
    );
    numbers(output).into_iter().zip(numbers(target)).collect()
}

/// A batch of a classifier.
pub(super) struct Scores {
    /// `[items, classes]`. A lone logit has become two, of which the first is 0.
    pub logits: DynTensor,
    /// The class of each item that is not ignored.
    pub labels: Vec<Option<usize>>,
}

impl Scores {
    #[track_caller]
    pub fn new(metric: &str, output: &DynTensor, target: &DynTensor, ignore: Option<u32>) -> Self {
        assert!(
            output.dtype().is_float(),
            "{metric}: the outputs must be logits, but hold {}",
            output.dtype()
        );
        let is_binary = are_alike(output, target);
        let logits = if is_binary {
            let yes = output.detach().reshape(&[target.len(), 1]);
            DynTensor::concat(&[&yes.zeros_like(), &yes], 1)
        } else {
            match output.dims().split_last() {
                Some((&classes, leading)) if leading == target.dims() => {
                    output.detach().reshape(&[target.len(), classes])
                }
                _ => {
                    panic!("{metric}: logits of {:?} do not fit labels of {:?}", output.dims(), target.dims())
                }
            }
        };
        let classes = logits.size(1);
        let mut labels = Vec::with_capacity(target.len());
        for label in numbers(target) {
            if [IGNORE, ignore.unwrap_or(IGNORE)].map(f64::from).contains(&label) {
                labels.push(None);
                continue;
            }
            // A smoothed yes or no counts as the nearer of the two.
            let class = if is_binary && (0.0..=1.0).contains(&label) { label.round() } else { label };
            assert!(
                class.fract() == 0.0 && (0.0..classes as f64).contains(&class),
                "{metric}: the label {label} is not one of the {classes} classes"
            );
            labels.push(Some(class as usize));
        }
        Self { logits, labels }
    }

    pub fn classes(&self) -> usize {
        self.logits.size(1)
    }

    /// Whether each item's logits rank its classes, which they do not if one is NaN.
    pub fn are_defined(&self) -> Vec<bool> {
        numbers(&self.logits.sum_axes(&[1])).into_iter().map(|sum| !sum.is_nan()).collect()
    }

    /// Each item's true class and the model's choice, if that is defined.
    #[track_caller]
    pub fn choices(&self) -> Vec<(usize, Option<usize>)> {
        let chosen = self.logits.argmax(1).to_vec::<u32>().into_iter().zip(self.are_defined());
        self.labels
            .iter()
            .zip(chosen)
            .filter_map(|(label, (chosen, is_defined))| {
                Some(((*label)?, is_defined.then_some(chosen as usize)))
            })
            .collect()
    }
}

/// 1 for a hit, 0 for a miss, and NaN where the model gave no answer.
pub(super) fn credit(is_hit: Option<bool>) -> f64 {
    is_hit.map_or(f64::NAN, f64::from)
}

/// Refuses a batch or a tally that is not as wide as those before it, if there were any.
#[track_caller]
pub(super) fn check_width(metric: &str, what: &str, before: usize, now: usize) {
    assert!(
        before == 0 || before == now,
        "{metric}: there are {now} {what}, but earlier batches had {before}"
    );
}
