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

/// A batch of a classifier, on its device.
pub(super) struct Scores {
    /// `[items, classes]`. A lone logit has become two, of which the first is 0.
    pub logits: DynTensor,
    target: DynTensor,
    is_binary: bool,
}

impl Scores {
    #[track_caller]
    pub fn new(metric: &str, output: &DynTensor, target: &DynTensor) -> Self {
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
        Self { logits, target: target.detach(), is_binary }
    }

    /// What [`Items::new`] takes. `results` have a row for each item.
    pub fn with(&self, results: impl IntoIterator<Item = DynTensor>) -> Vec<DynTensor> {
        let form = DynTensor::from_vec(vec![self.logits.size(1) as i64, self.is_binary.into()], &[2]);
        [form.expect("there are two"), self.target.clone()].into_iter().chain(results).collect()
    }

    /// The first `count` classes that the model chooses for each item, for [`Items::rankings`].
    #[track_caller]
    pub fn rankings(&self, count: usize) -> Vec<DynTensor> {
        let logits = &self.logits;
        let best = if count == 1 { logits.argmax(1) } else { logits.topk(1, count.min(logits.size(1))).1 };
        // Logits rank no classes if one is NaN.
        self.with([best, logits.sum_axes(&[1])])
    }

    /// Each item's cross-entropy. That of an item whose label is no class has no meaning.
    #[track_caller]
    pub fn losses(&self) -> DynTensor {
        let (logits, items) = (&self.logits, self.logits.size(0));
        let labels = self.target.reshape(&[items]).to(logits.device()).cast(DType::F64);
        let is_class = labels.ge(0.0).and(&labels.lt(logits.size(1) as f64));
        let classes = if self.is_binary { labels.ge(0.5) } else { is_class.where_(&labels, 0.0) };
        logits.cast(DType::F32).row_cross_entropy(&classes.cast(DType::U32), None)
    }
}

/// A batch of a classifier, whose labels have been read.
pub(super) struct Items<'a> {
    pub classes: usize,
    /// The class of each item that is not ignored.
    pub labels: Vec<Option<usize>>,
    pub results: &'a [DynTensor],
}

impl<'a> Items<'a> {
    #[track_caller]
    pub fn new(metric: &str, prepared: &'a [DynTensor], ignore: Option<u32>) -> Self {
        let [form, target, results @ ..] = prepared else {
            panic!("{metric}: another metric has prepared this")
        };
        let form = form.to_vec::<i64>();
        let (classes, is_binary) = (form[0] as usize, form[1] == 1);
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
        Self { classes, labels, results }
    }

    /// Calls `visit` with each item's true class and the model's first choices, if those are defined.
    #[track_caller]
    pub fn rankings(&self, mut visit: impl FnMut(usize, Option<&[u32]>)) {
        let (best, sums) = (self.results[0].to_vec::<u32>(), numbers(&self.results[1]));
        let each = best.chunks((best.len() / sums.len().max(1)).max(1));
        for ((label, best), sum) in self.labels.iter().zip(each).zip(sums) {
            if let Some(label) = *label {
                visit(label, (!sum.is_nan()).then_some(best));
            }
        }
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
