//! What belongs to one pass through a model, rather than to the model.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::past::{CacheOptions, Carried, Continuations};
use crate::tape::Cut;
use crate::tensor::Mode;
use crate::{DynTensor, Key, Precision};

/// Passes take their random streams from here on: above those of plain seeds, and below those of weights.
const FIRST_STREAM: u64 = 1 << 62;

/// The mode, random stream and precision of one pass, and whether it records gradients.
///
/// There is no global mode, so one model can train on one thread while it serves on another.
/// A `Ctx` that is made from another continues its random stream.
#[derive(Clone, Debug)]
pub struct Ctx {
    is_train: bool,
    is_recording: bool,
    updates_buffers: bool,
    tracks_params: bool,
    mode: Mode,
    pass: Arc<Pass>,
    reports: Option<Arc<Reports>>,
    past: Option<Continuations>,
}

type Reports = Mutex<Vec<Box<dyn Any + Send>>>;

/// What all the contexts of one pass share.
#[derive(Debug, Default)]
struct Pass {
    seed: u64,
    keys_taken: AtomicU64,
}

impl Ctx {
    /// A training pass: dropout is on, and batch norms use and keep the batch's statistics.
    ///
    /// Give each step its own seed, such as the step's number.
    pub fn train(seed: u64) -> Self {
        Self::new(true, seed)
    }

    /// [`train`](Self::train) for one step of a run that has a seed of its own. Each pair draws other numbers.
    pub fn train_step(run_seed: u64, step: usize) -> Self {
        let [low, high, ..] = Key { seed: run_seed, stream: u64::MAX }.words(step as u64);
        Self::train(u64::from(high) << 32 | u64::from(low))
    }

    /// An evaluation pass that still records gradients. [`predict`](crate::Layer::predict) records none.
    pub fn eval() -> Self {
        Self::new(false, 0)
    }

    fn new(is_train: bool, seed: u64) -> Self {
        let pass = Arc::new(Pass { seed, ..Pass::default() });
        Self {
            is_train,
            is_recording: true,
            updates_buffers: true,
            tracks_params: true,
            mode: Mode::default(),
            pass,
            reports: None,
            past: None,
        }
    }

    /// The same pass with no tape, even if its input is tracked.
    ///
    /// That holds for built-in layers, networks and a `forward` under `#[model]`. Ops in any other function see no
    /// `Ctx`, and still record on a tracked input, unless [`predict`](crate::Layer::predict) calls them.
    pub fn no_grad(&self) -> Self {
        Self { is_recording: false, ..self.clone() }
    }

    /// The same pass, in which gradients go through the layers to their input but reach no parameter, and no buffer
    /// changes. A GAN's generator is trained through its discriminator so.
    pub fn detach_params(&self) -> Self {
        Self { tracks_params: false, updates_buffers: false, ..self.clone() }
    }

    pub(super) fn tracks_params(&self) -> bool {
        self.is_recording && self.tracks_params
    }

    /// The same pass in evaluation mode, as for a frozen backbone inside a model that trains.
    pub fn in_eval(&self) -> Self {
        Self { is_train: false, ..self.clone() }
    }

    /// The same pass, whose matrix products and convolutions have this precision.
    pub fn with_precision(&self, precision: Precision) -> Self {
        Self { mode: Mode { precision, ..self.mode }, ..self.clone() }
    }

    /// The same pass, which panics at the first op that makes a NaN from a parameter or what follows from one.
    ///
    /// See [`DynTensor::with_nan_check`].
    pub fn with_nan_check(&self) -> Self {
        Self { mode: Mode { checks_nan: true, ..self.mode }, ..self.clone() }
    }

    /// A separate pass that will draw the keys that this one draws next, and that changes no [`Buffer`].
    ///
    /// Take it before running some layers, and they can be run again to the same result. A replay of a
    /// replay that has drawn nothing starts at the same place.
    ///
    /// [`Buffer`]: crate::Buffer
    pub fn replay(&self) -> Self {
        let pass = Pass { seed: self.pass.seed, keys_taken: self.pass.keys_taken.load(Relaxed).into() };
        Self { updates_buffers: false, pass: Arc::new(pass), reports: None, ..self.clone() }
    }

    /// The same pass, which keeps what its layers [`report`](Self::report), such as a mixture's routing.
    pub fn collecting(&self) -> Self {
        Self { reports: Some(Arc::default()), ..self.clone() }
    }

    pub(crate) fn is_collecting(&self) -> bool {
        self.reports.is_some()
    }

    /// Hands a by-product of a layer, such as a further loss, to whoever is [`collecting`](Self::collecting).
    pub fn report(&self, value: impl Any + Send) {
        if let Some(reports) = &self.reports {
            reports.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(value));
        }
    }

    /// Takes the reports of the type `T`, oldest first. Panics unless this pass is [`collecting`](Self::collecting).
    #[track_caller]
    pub fn take_reports<T: Any>(&self) -> Vec<T> {
        let Some(reports) = &self.reports else {
            panic!("take_reports: this pass keeps no reports; run the model with `cx.collecting()`")
        };
        let mut reports = reports.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = reports.extract_if(.., |report| report.is::<T>());
        taken.filter_map(|report| Some(*report.downcast().ok()?)).collect()
    }

    pub(super) fn continuing(&self, past: Continuations) -> Self {
        Self { past: Some(past), ..self.clone() }
    }

    pub(crate) fn continues_past(&self) -> bool {
        self.past.is_some()
    }

    pub(crate) fn note_stateless_attention(&self) {
        self.past.iter().for_each(|past| past.note_stateless_attention());
    }

    /// Where in its sequence this pass's input starts: the length of the [`Past`](super::Past) that it
    /// continues, or else 0.
    pub fn position(&self) -> usize {
        self.past.as_ref().map_or(0, |past| past.current().position())
    }

    /// The calling layer's state, if this pass continues a [`Past`](super::Past). It starts as `T::default()`.
    #[track_caller]
    pub fn carried<T: Any + Send + Default>(&self) -> Option<Carried<'_, T>> {
        Some(self.past.as_ref()?.current().next_state())
    }

    pub(crate) fn cache_options(&self) -> CacheOptions {
        self.past.as_ref().map(|past| past.current().options()).unwrap_or_default()
    }

    /// Runs the part of a layer that needs its position or its state: on all of `x`, or on each row if the rows of the
    /// batch have pasts of their own.
    pub(crate) fn by_sequence(
        &self,
        x: &DynTensor,
        run: impl Fn(&DynTensor, &Self) -> DynTensor,
    ) -> DynTensor {
        let each = self.past.iter().flat_map(Continuations::each);
        match &Vec::from_iter(each.map(|past| self.continuing(past)))[..] {
            [] => run(x, self),
            [whole] => run(x, whole),
            rows => {
                let outputs = Vec::from_iter((0..).zip(rows).map(|(row, cx)| run(&x.narrow(0, row, 1), cx)));
                DynTensor::concat(&Vec::from_iter(&outputs), 0)
            }
        }
    }

    /// Whether this is a training pass.
    pub fn is_train(&self) -> bool {
        self.is_train
    }

    /// Whether parameters get gradients.
    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// Whether layers may change their buffers, which they may not in a [replay](Ctx::replay).
    pub fn updates_buffers(&self) -> bool {
        self.updates_buffers
    }

    /// How exactly this pass multiplies.
    pub fn precision(&self) -> Precision {
        self.mode.precision
    }

    /// Marks a weight with this pass's settings, which ops hand on to their results.
    pub(super) fn stamp(&self, mut weight: DynTensor) -> DynTensor {
        weight.mode = self.mode;
        weight
    }

    /// Unless this pass records, keeps ops from recording on their inputs for as long as the result lives.
    pub(crate) fn cut(&self) -> Option<Cut> {
        (!self.is_recording).then(Cut::here)
    }

    /// A key for random numbers that nothing else in this pass has had.
    pub fn next_key(&self) -> Key {
        Key { seed: self.pass.seed, stream: FIRST_STREAM + self.pass.keys_taken.fetch_add(1, Relaxed) }
    }
}

/// What a [`StepGraph`](crate::StepGraph) needs to stand in for a pass.
#[cfg(feature = "cuda")]
impl Ctx {
    /// All that a pass depends on, but for the seed. `None` if it collects reports or continues a past, which
    /// a replay would lose.
    pub(crate) fn settings(&self) -> Option<[u64; 7]> {
        let Self {
            is_train,
            is_recording,
            updates_buffers,
            tracks_params,
            mode,
            ref reports,
            ref past,
            pass: _,
        } = *self;
        let Mode { precision, checks_nan, mark: _ } = mode;
        let [a, b, c, d, e] =
            [is_train, is_recording, updates_buffers, tracks_params, checks_nan].map(u64::from);
        (reports.is_none() && past.is_none()).then(|| [a, b, c, d, e, precision as u64, self.keys_taken()])
    }

    /// A separate pass that draws the same streams from another seed.
    pub(crate) fn reseeded(&self, seed: u64) -> Self {
        Self { pass: Arc::new(Pass { seed, keys_taken: self.keys_taken().into() }), ..self.clone() }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.pass.seed
    }

    pub(crate) fn keys_taken(&self) -> u64 {
        self.pass.keys_taken.load(Relaxed)
    }

    pub(crate) fn skip_keys(&self, count: u64) {
        self.pass.keys_taken.fetch_add(count, Relaxed);
    }
}
