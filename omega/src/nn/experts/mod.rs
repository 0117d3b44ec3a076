//! The sparse mixture of experts.

mod routing;

pub use routing::{Routing, load_balance};

use super::LinearOf;
use super::kit::*;
use crate::module::check::{Facts, ShapeCheck};
use crate::module::{Copies, Module, Path, Visitor};
use crate::shape::{Batch, HasFeatures, Text};

/// Sends each row of `[.., WIDTH]` to the best `TOP` of `EXPERTS` experts. See [`MixtureOfExpertsOf`].
pub type MixtureOfExperts<const WIDTH: usize, Expert, const EXPERTS: usize, const TOP: usize> =
    MixtureOfExpertsOf<Const<WIDTH>, Expert, EXPERTS, TOP>;

/// [`MixtureOfExperts`] with an axis type.
///
/// An expert is a layer from `[Batch, Width]` to the same, such as [`SwiGlu`](super::SwiGlu) or a network. It
/// runs on only the rows that chose it, and one that none chose gets no gradient. No row is dropped. Counting
/// the rows waits for the device.
///
/// Each pass [reports](Ctx::collecting) its [`Routing`]:
///
/// ```
/// use omega::nn::{Routing, load_balance};
/// use omega::prelude::*;
///
/// let model = <[MixtureOfExperts<8, SwiGlu<8, 16>, 4, 2>; 3]>::new();
/// let x = Tensor::<shape![Batch, 8]>::ones(&[5]);
/// let cx = Ctx::train(0).collecting();
/// let y = model.forward(x.clone(), &cx);
/// let routings = cx.take_reports::<Routing>();
/// let loss = mse(&y, &x) + 0.01 * load_balance(&routings);
/// assert_eq!(routings[2].usage().iter().sum::<usize>(), 10);
/// assert!(model.active_param_count() < model.param_count());
/// ```
///
/// Options: see [`MixtureOptions`].
#[derive(Debug)]
#[non_exhaustive]
pub struct MixtureOfExpertsOf<Width: Dim, Expert, const EXPERTS: usize, const TOP: usize> {
    /// Scores the experts for each row.
    pub router: LinearOf<Width, Const<EXPERTS>>,
    /// In training, each score gets normal noise whose standard deviation is the softplus of this.
    pub noise: Option<LinearOf<Width, Const<EXPERTS>>>,
    /// The experts.
    pub experts: [Expert; EXPERTS],
    /// Whether the chosen experts' probabilities are scaled to add up to 1.
    pub normalize: bool,
}

/// The options of a [`MixtureOfExpertsOf`], whose experts have options of the type `Expert`.
#[derive(Clone, Copy, Debug)]
pub struct MixtureOptions<Expert> {
    noisy: bool,
    normalize: bool,
    init: Initializer,
    expert: Expert,
}

impl<Expert> MixtureOptions<Expert> {
    /// Whether training adds learned noise to the scores. It does by default.
    pub fn noisy(self, noisy: bool) -> Self {
        Self { noisy, ..self }
    }

    /// Whether the chosen experts' probabilities are scaled to add up to 1. By default they are, unless `TOP`
    /// is 1: the router would then get no gradient from the output.
    pub fn normalize(self, normalize: bool) -> Self {
        Self { normalize, ..self }
    }

    /// How the router starts, [`Initializer::FanInUniform`] by default.
    pub fn init(self, init: Initializer) -> Self {
        Self { init, ..self }
    }

    /// Changes the experts' options: `expert = |options| options.bias(true)`.
    pub fn expert(self, change: impl FnOnce(Expert) -> Expert) -> Self {
        Self { expert: change(self.expert), ..self }
    }
}

const fn expert_problem(width: DimExpr, expert: &ShapeRule) -> Text {
    let rows = ShapePattern::exactly(&[Batch::EXPR, width]);
    let facts = Facts::new(Some(*expert), *expert, Some(Text::EMPTY));
    let output = ShapeCheck::new(rows, &[], &[]).through_layer("experts", &facts, None);
    output.problem().or(output.declared_as(&rows, "MixtureOfExperts").problem())
}

const fn top_problem(experts: usize, top: usize) -> Text {
    if DimExpr::is_real(experts | top) && (top == 0 || top > experts) {
        return Text::new("cannot choose ").number(top).str(" of ").number(experts).str(" experts");
    }
    Text::EMPTY
}

#[diagnostic::do_not_recommend]
impl<Width: Dim, Expert: UntypedLayer, const EXPERTS: usize, const TOP: usize> Module
    for MixtureOfExpertsOf<Width, Expert, EXPERTS, TOP>
{
    type Options = MixtureOptions<Expert::Options>;

    const PROBLEM: Text = top_problem(EXPERTS, TOP)
        .or(Expert::PROBLEM.inside("experts"))
        .or(expert_problem(Width::EXPR, &Expert::RULE));

    fn options() -> Self::Options {
        MixtureOptions {
            noisy: true,
            normalize: TOP > 1,
            init: Initializer::FanInUniform,
            expert: Expert::options(),
        }
    }

    #[track_caller]
    fn init_with(init: &mut Init, options: Self::Options) -> Self {
        let plain = LinearOf::<Width, Const<EXPERTS>>::options().bias(false);
        Self {
            router: Module::init_with(init, plain.clone().init(options.init)),
            noise: options.noisy.then(|| Module::init_with(init, plain.init(Initializer::Zeros))),
            experts: Module::init_with(init, options.expert),
            normalize: options.normalize,
        }
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        self.router.visit(&path.field("router"), visitor);
        self.noise.visit(&path.field("noise"), visitor);
        for (index, expert) in self.experts.iter().enumerate() {
            expert.visit(&path.field("experts").alternative(index, TOP).holding(expert), visitor);
        }
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self {
            router: self.router.duplicate(copies),
            noise: self.noise.duplicate(copies),
            experts: self.experts.duplicate(copies),
            ..*self
        }
    }
}

impl<Width: Dim, Expert: UntypedLayer, const EXPERTS: usize, const TOP: usize> Clone
    for MixtureOfExpertsOf<Width, Expert, EXPERTS, TOP>
{
    fn clone(&self) -> Self {
        self.duplicate(&mut Copies::default())
    }
}

impl<Width: Dim, Expert: UntypedLayer, const EXPERTS: usize, const TOP: usize>
    MixtureOfExpertsOf<Width, Expert, EXPERTS, TOP>
{
    /// `forward`, which gives its routing back in place of reporting it.
    #[track_caller]
    pub fn forward_routed<S: HasFeatures<Width>>(&self, x: Tensor<S>, cx: &Ctx) -> (Tensor<S>, Routing) {
        let _cut = cx.cut();
        let (output, routing) = self.route(x.as_dyn(), cx);
        (Tensor::wrap(output), routing)
    }

    #[track_caller]
    fn route(&self, x: &DynTensor, cx: &Ctx) -> (DynTensor, Routing) {
        // Rows are sorted by expert and put back, but each is on its own.
        let _scope = crate::module::StatefulScope::enter();
        let rows = x.to_rows();
        let mut scores = self.router.call(rows.clone(), cx, Epilogue::NONE);
        if let Some(noise) = self.noise.as_ref().filter(|_| cx.is_train()) {
            let draws = DynTensor::normal(scores.raw_dims(), cx.next_key(), scores.device());
            scores += draws * noise.call(rows.clone(), cx, Epilogue::NONE).softplus();
        }
        let routing = Routing::new(&scores, TOP, self.normalize);
        let mixed = routing.mix(&rows, &|expert, rows| self.experts[expert].call(rows, cx, Epilogue::NONE));
        (mixed.reshape(x.raw_dims()), routing)
    }
}

impl<Width: Dim, Expert: UntypedLayer, const EXPERTS: usize, const TOP: usize> UntypedLayer
    for MixtureOfExpertsOf<Width, Expert, EXPERTS, TOP>
{
    const RULE: ShapeRule = ShapeRule::keeps(ShapePattern::ending(&[Width::EXPR]));

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        let (output, routing) = self.route(&x, cx);
        cx.report(routing);
        output
    }
}

impl<S: HasFeatures<Width>, Width: Dim, Expert: UntypedLayer, const EXPERTS: usize, const TOP: usize>
    Layer<Tensor<S>> for MixtureOfExpertsOf<Width, Expert, EXPERTS, TOP>
{
    type Out = Tensor<S>;
    forward_untyped!(Tensor<S>);
}
