//! Models: what owns parameters ([`Module`]), and what maps an input to an output ([`Layer`]).
//!
//! [`network!`](crate::network) and [`#[model]`](crate::model) write both impls.

mod active;
mod adapter;
mod base;
mod buffer;
pub(crate) mod check;
mod containers;
mod ctx;
mod dynamic;
#[doc(hidden)]
pub mod expansion;
mod init;
mod initializer;
mod layer;
mod param;
mod past;
mod path;
mod pullback;
#[cfg(feature = "quantized")]
mod quantize;
pub(crate) mod run;
mod slot;
mod snapshot;
mod storage;
mod tuples;
pub mod untyped;
mod weight;

pub(crate) use adapter::{Adapter, LowRank};
pub use buffer::{Buffer, DynBuffer};
pub use ctx::Ctx;
pub use dynamic::DynModule;
pub use init::Init;
pub use initializer::{Fan, Initializer};
pub use layer::Layer;
pub use omega_kernels::BlockFormat;
pub use param::{DynParam, Param, ParamOptions};
pub(crate) use past::{CacheOptions, Stateful, StatefulScope};
pub use past::{Carried, Past};
pub use path::{Path, State, Visitor};
pub use slot::Copies;
pub use snapshot::BufferSnapshot;
pub(crate) use snapshot::is_finite;
pub use storage::StorageForm;
pub use tuples::Chain;

use self::check::{ShapeRule, problem_between_layers};
use crate::shape::Text;
use crate::{Device, Result};

/// The options of a module that has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoOptions;

/// Something that owns parameters and buffers. It knows nothing of inputs; [`Layer`] does.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a layer or a parameter",
    label = "not a `Module`",
    note = "put `#[model]` on its definition, or `#[config]` on a field that holds a plain value"
)]
pub trait Module: Send + Sync + Sized {
    /// The settings that change no shape. Each has a method of its name that sets it.
    type Options: Clone;

    /// What is wrong with the module's sizes, if anything.
    #[doc(hidden)]
    const PROBLEM: Text = Text::EMPTY;

    /// What is known of its shapes as a layer. Generic code can read this where it cannot probe.
    #[doc(hidden)]
    const KNOWN_RULE: ShapeRule = ShapeRule::UNKNOWN;

    /// The default options.
    fn options() -> Self::Options;

    /// Builds the module as a part of another, with these options.
    fn init_with(init: &mut Init, options: Self::Options) -> Self;

    /// Calls `visitor` for each parameter and buffer, in order. A tied one comes once for each of its names.
    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>);

    /// A copy with values of its own. `copies` remembers what is copied already, so that ties are kept.
    fn duplicate(&self, copies: &mut Copies) -> Self;

    /// Whether it is known to be made only of omega's own layers and of networks. What those compute depends on nothing
    /// but tensors and the `Ctx`, so a graph can stand in for it.
    #[doc(hidden)]
    fn is_pure(&self) -> bool {
        false
    }

    /// The module with seed 0, on the CPU. [`Init`] offers other choices.
    #[track_caller]
    fn new() -> Self {
        const { Self::PROBLEM.report() };
        const { problem_between_layers::<Self>().report() };
        Self::init(&mut Init::default())
    }

    /// The module with this seed, on the CPU.
    #[track_caller]
    fn seeded(seed: u64) -> Self {
        const { Self::PROBLEM.report() };
        const { problem_between_layers::<Self>().report() };
        Self::init(&mut Init::seed(seed))
    }

    /// Builds the module as a part of another, with the default options.
    #[track_caller]
    fn init(init: &mut Init) -> Self {
        Self::init_with(init, Self::options())
    }

    /// Moves every parameter and buffer to `device`.
    fn to(self, device: Device) -> Result<Self> {
        let mut outcome = Ok(());
        self.visit(&Path::ROOT, &mut |_, state| {
            if outcome.is_ok() {
                outcome = state.slot().move_to(device);
            }
        });
        outcome.map(|()| self)
    }

    /// Rounds each matrix whose rows are whole blocks to `format`, unless it is quantised already or an adapter's factor.
    ///
    /// It is an error if a value is not finite. The model is then as it was.
    #[cfg(feature = "quantized")]
    fn quantize(&mut self, format: BlockFormat) -> Result<()> {
        quantize::all(self.named_params(), format)
    }

    /// Calls `action` for each parameter, and for a tied one only under its first name.
    ///
    /// This allocates nothing unless the model has ties.
    fn for_each_param(&self, mut action: impl FnMut(&Path<'_>, &DynParam)) {
        <dyn DynModule>::for_each_param(self, &mut action);
    }

    /// Each parameter with its dotted name. A tied one is listed once, under its first name.
    fn named_params(&self) -> Vec<(String, DynParam)> {
        <dyn DynModule>::named_params(self)
    }

    /// Each buffer with its dotted name. A tied one is listed once, under its first name.
    fn named_buffers(&self) -> Vec<(String, DynBuffer)> {
        <dyn DynModule>::named_buffers(self)
    }

    /// How many numbers the parameters hold, frozen ones included and tied ones once.
    fn param_count(&self) -> usize {
        let mut count = 0;
        self.for_each_param(|_, param| count += param.dims().iter().product::<usize>());
        count
    }

    /// As [`param_count`](Self::param_count), but a mixture of experts counts only as many experts as one
    /// row runs.
    fn active_param_count(&self) -> usize {
        active::count(self)
    }

    /// Stops every parameter from getting gradients, and every buffer from being updated.
    ///
    /// A frozen batch norm keeps its running statistics, and normalises by them in training too.
    fn freeze(&self) {
        self.visit(&Path::ROOT, &mut |_, state| state.set_frozen(true));
    }

    /// Lets every parameter get gradients again, and every buffer change.
    fn unfreeze(&self) {
        self.visit(&Path::ROOT, &mut |_, state| state.set_frozen(false));
    }
}
