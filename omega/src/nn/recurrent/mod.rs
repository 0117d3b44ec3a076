//! Recurrent layers.

mod stack;

use std::fmt;
use std::marker::PhantomData;

use super::kit::*;
use crate::module::run::{Lookup, Projecting};
use crate::module::{Copies, Module, ParamOptions, Path, Visitor};
use crate::ops::{CellKind, Recurrence};
use crate::shape::sealed::Seal;
use crate::shape::{Dyn, HasFeatures, Named, Over, Spread, Text, Times};
use stack::{Stack, joined_states};

macro_rules! aliases {
    ($($(#[$doc:meta])* $name:ident = $cell:ident, $ways:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// See [`RecurrentOf`] for its options, unequal lengths and carried state.
        pub type $name<const IN: usize, const HIDDEN: usize, const LAYERS: usize = 1> =
            RecurrentOf<$cell, Const<IN>, Const<HIDDEN>, LAYERS, $ways>;
    )*};
}
aliases! {
    /// A plain recurrent layer: `[_, Seq, IN]` to `[_, Seq, HIDDEN]`.
    Rnn = RnnCell, 1;
    /// A gated recurrent unit: `[_, Seq, IN]` to `[_, Seq, HIDDEN]`.
    Gru = GruCell, 1;
    /// A long short-term memory: `[_, Seq, IN]` to `[_, Seq, HIDDEN]`.
    Lstm = LstmCell, 1;
    /// A two-way [`Rnn`]: `[_, Seq, IN]` to `[_, Seq, 2 * HIDDEN]`.
    BiRnn = RnnCell, 2;
    /// A two-way [`Gru`]: `[_, Seq, IN]` to `[_, Seq, 2 * HIDDEN]`.
    BiGru = GruCell, 2;
    /// A two-way [`Lstm`]: `[_, Seq, IN]` to `[_, Seq, 2 * HIDDEN]`.
    BiLstm = LstmCell, 2;
}

/// What a recurrent layer does at each step: [`RnnCell`], [`GruCell`] or [`LstmCell`].
pub trait RecurrentCell: Clone + Send + Sync + 'static {
    /// How many gates there are.
    type Gates: Dim;
    /// What is carried from step to step: the hidden values, and for an LSTM its cell's too.
    type State<S: Shape>;

    #[doc(hidden)]
    const KIND: CellKind;
    #[doc(hidden)]
    fn parts<S: Shape>(state: &Self::State<S>) -> Vec<&DynTensor>;
    #[doc(hidden)]
    fn state<S: Shape>(parts: &[DynTensor]) -> Self::State<S>;
}

macro_rules! cells {
    ($($(#[$doc:meta])* $name:ident: $step:ident, $gates:literal, $state:ty,
        |$held:pat_param| $parts:expr, |$given:ident| $joined:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl RecurrentCell for $name {
            type Gates = Const<$gates>;
            type State<S: Shape> = $state;
            const KIND: CellKind = CellKind::$step;

            fn parts<S: Shape>($held: &$state) -> Vec<&DynTensor> {
                $parts.map(Tensor::as_dyn).into()
            }

            fn state<S: Shape>(parts: &[DynTensor]) -> $state {
                let $given = |i: usize| Tensor::wrap(parts[i].clone());
                $joined
            }
        }
    )*};
}
cells! {
    /// The step of an [`Rnn`].
    RnnCell: Tanh, 1, Tensor<S>, |hidden| [hidden], |part| part(0);
    /// The step of a [`Gru`]. Its gates are the reset, the update and the new values.
    GruCell: Gru, 3, Tensor<S>, |hidden| [hidden], |part| part(0);
    /// The step of an [`Lstm`]. Its gates are the input, the forget, the cell and the output gate.
    LstmCell: Lstm, 4, (Tensor<S>, Tensor<S>), |(hidden, cell)| [hidden, cell], |part| (part(0), part(1));
}

/// The hidden axis of a layer that runs in `WAYS` directions.
#[diagnostic::on_unimplemented(
    message = "cannot work out the output of {WAYS} directions of `{Self}`",
    note = "a two-way layer of generic size needs the bound `Const<HIDDEN>: Directions<2>`"
)]
pub trait Directions<const WAYS: usize>: Dim {
    #[doc(hidden)]
    const SEAL: Seal;

    /// The directions' values side by side.
    type Joined: Dim;
}

impl<Hidden: Dim> Directions<1> for Hidden {
    const SEAL: Seal = Seal;

    type Joined = Hidden;
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Directions<2> for Const<N>
where
    Self: Spread<2, 2, 0>,
{
    const SEAL: Seal = Seal;

    type Joined = <Self as Spread<2, 2, 0>>::Out;
}

impl<Hidden: Named> Directions<2> for Hidden {
    const SEAL: Seal = Seal;

    type Joined = Times<Const<2>, Self>;
}

impl<A: Extent, B: Extent> Directions<2> for Times<A, B> {
    const SEAL: Seal = Seal;

    type Joined = Times<Const<2>, Self>;
}

impl<A: Extent, B: Extent> Directions<2> for Over<A, B> {
    const SEAL: Seal = Seal;

    type Joined = Times<Const<2>, Self>;
}

/// The options of a [`RecurrentOf`].
#[derive(Clone, Copy, Debug)]
pub struct RecurrentOptions<C> {
    bias: bool,
    dropout: f32,
    init: Option<Initializer>,
    recurrent_init: Option<Initializer>,
    step: CellKind,
    cell: PhantomData<C>,
}

impl<C> RecurrentOptions<C> {
    /// Whether there are biases. There are by default.
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// The rate of dropout between stacked layers, 0 by default.
    pub fn dropout(self, dropout: f32) -> Self {
        Self { dropout, ..self }
    }

    /// How the input weights start. By default, everything starts uniform within `1 / sqrt(HIDDEN)` of zero.
    pub fn init(self, init: Initializer) -> Self {
        Self { init: Some(init), ..self }
    }

    /// How the recurrent weights start.
    pub fn recurrent_init(self, init: Initializer) -> Self {
        Self { recurrent_init: Some(init), ..self }
    }
}

impl RecurrentOptions<RnnCell> {
    /// Whether ReLU takes the place of tanh.
    pub fn relu(self, relu: bool) -> Self {
        Self { step: if relu { CellKind::Relu } else { CellKind::Tanh }, ..self }
    }
}

/// The parameters of one direction of one recurrent layer. Each has the gates' rows one after another.
pub struct RecurrentWeights<Rows, In, Hidden> {
    /// From the input to the gates.
    pub weight_ih: Param<(Rows, In)>,
    /// From the hidden values to the gates.
    pub weight_hh: Param<(Rows, Hidden)>,
    /// The input's bias.
    pub bias_ih: Option<Param<(Rows,)>>,
    /// The hidden values' bias.
    pub bias_hh: Option<Param<(Rows,)>>,
    reverse: bool,
    /// What the four are saved as, such as `weight_ih_l1_reverse`.
    names: [String; 4],
}

impl<Rows, In, Hidden> fmt::Debug for RecurrentWeights<Rows, In, Hidden> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entry(&self.names[0], &self.weight_ih)
            .entry(&self.names[1], &self.weight_hh)
            .finish_non_exhaustive()
    }
}

impl<Rows: Dim, In: Dim, Hidden: Dim> RecurrentWeights<Rows, In, Hidden> {
    #[track_caller]
    fn new<C>(init: &mut Init, options: &RecurrentOptions<C>, layer: usize, reverse: bool) -> Self {
        let default = Initializer::Uniform((init.count::<(Hidden,)>().max(1) as f32).sqrt().recip());
        let start = |given: Option<Initializer>| ParamOptions::default().init(given.unwrap_or(default));
        let way = if reverse { "_reverse" } else { "" };
        Self {
            weight_ih: Param::init_with(init, start(options.init)),
            weight_hh: Param::init_with(init, start(options.recurrent_init)),
            bias_ih: options.bias.then(|| Param::init_with(init, start(None))),
            bias_hh: options.bias.then(|| Param::init_with(init, start(None))),
            reverse,
            names: ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
                .map(|name| format!("{name}_l{layer}{way}")),
        }
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        self.weight_ih.visit(&path.field(&self.names[0]), visitor);
        self.weight_hh.visit(&path.field(&self.names[1]), visitor);
        self.bias_ih.visit(&path.field(&self.names[2]), visitor);
        self.bias_hh.visit(&path.field(&self.names[3]), visitor);
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self {
            weight_ih: self.weight_ih.duplicate(copies),
            weight_hh: self.weight_hh.duplicate(copies),
            bias_ih: self.bias_ih.duplicate(copies),
            bias_hh: self.bias_hh.duplicate(copies),
            reverse: self.reverse,
            names: self.names.clone(),
        }
    }

    fn recurrence(&self, step: CellKind, cx: &Ctx) -> Recurrence {
        Recurrence {
            step,
            weights: [self.weight_ih.as_dyn().get(cx), self.weight_hh.as_dyn().get(cx)],
            biases: optional(&self.bias_ih, cx).zip(optional(&self.bias_hh, cx)).map(Into::into),
            reverse: self.reverse,
        }
    }
}

type Weights<C, In, Hidden> = RecurrentWeights<Times<<C as RecurrentCell>::Gates, Hidden>, In, Hidden>;

/// The state of a recurrent layer for a batch. Its first axis has each layer's directions in turn.
pub type RecurrentState<C, B, Hidden> = <C as RecurrentCell>::State<(Dyn, B, Hidden)>;

/// `LAYERS` recurrent layers, each run in `WAYS` directions, with axis types. The batch comes first.
///
/// `forward` starts from zeros and gives the last layer's hidden values at every step.
/// [`forward_with`](Self::forward_with) also carries a state, and takes unequal lengths.
///
/// Options: see [`RecurrentOptions`].
#[derive(Debug)]
pub struct RecurrentOf<C: RecurrentCell, In: Dim, Hidden: Dim, const LAYERS: usize = 1, const WAYS: usize = 1>
{
    /// The first layer's directions.
    pub first: Vec<Weights<C, In, Hidden>>,
    /// The directions of each further layer in turn.
    pub deeper: Vec<Weights<C, Times<Const<WAYS>, Hidden>, Hidden>>,
    /// The rate of dropout between layers.
    pub dropout: f32,
    step: CellKind,
}

#[diagnostic::do_not_recommend]
impl<C: RecurrentCell, In: Dim, Hidden: Dim, const LAYERS: usize, const WAYS: usize> Module
    for RecurrentOf<C, In, Hidden, LAYERS, WAYS>
{
    type Options = RecurrentOptions<C>;

    const PROBLEM: Text = match (LAYERS, WAYS) {
        (0, _) => Text::new("a stack of recurrent layers needs at least 1, but has 0"),
        (_, 0 | 3..) if DimExpr::is_real(WAYS) => {
            Text::new("a recurrent layer runs in 1 or 2 directions, not ").number(WAYS)
        }
        _ => Text::EMPTY,
    };

    fn options() -> Self::Options {
        let (init, recurrent_init) = (None, None);
        RecurrentOptions { bias: true, dropout: 0.0, init, recurrent_init, step: C::KIND, cell: PhantomData }
    }

    #[track_caller]
    fn init_with(init: &mut Init, options: Self::Options) -> Self {
        Self {
            first: (0..WAYS).map(|way| RecurrentWeights::new(init, &options, 0, way == 1)).collect(),
            deeper: (WAYS..LAYERS * WAYS)
                .map(|i| RecurrentWeights::new(init, &options, i / WAYS, i % WAYS == 1))
                .collect(),
            dropout: options.dropout,
            step: options.step,
        }
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
        self.first.iter().for_each(|weights| weights.visit(path, visitor));
        self.deeper.iter().for_each(|weights| weights.visit(path, visitor));
    }

    fn duplicate(&self, copies: &mut Copies) -> Self {
        Self {
            first: self.first.iter().map(|weights| weights.duplicate(copies)).collect(),
            deeper: self.deeper.iter().map(|weights| weights.duplicate(copies)).collect(),
            ..*self
        }
    }
}

impl<C: RecurrentCell, In: Dim, Hidden: Dim, const LAYERS: usize, const WAYS: usize> Clone
    for RecurrentOf<C, In, Hidden, LAYERS, WAYS>
{
    fn clone(&self) -> Self {
        self.duplicate(&mut Copies::default())
    }
}

impl<C: RecurrentCell, In: Dim, Hidden: Dim, const LAYERS: usize, const WAYS: usize>
    RecurrentOf<C, In, Hidden, LAYERS, WAYS>
{
    /// Runs from `state`, or else from zeros. Gives the outputs, and the state after the last step.
    ///
    /// With `lengths`, each row stops after its own number of steps, and the way back starts there. Its
    /// outputs beyond are 0. This is PyTorch's packed sequence, in any order of lengths.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "the shapes are the documentation")]
    pub fn forward_with<B: Extent, T: Extent, F: Extent>(
        &self,
        x: Tensor<(B, T, F)>,
        state: Option<&RecurrentState<C, B, Hidden>>,
        lengths: Option<&Tensor<(B,), u32>>,
        cx: &Ctx,
    ) -> (Tensor<(B, T, Hidden::Joined)>, RecurrentState<C, B, Hidden>)
    where
        (B, T, F): HasFeatures<In>,
        Hidden: Directions<WAYS>,
    {
        let _cut = cx.cut();
        let (state, lengths) = (state.map(C::parts), lengths.map(Tensor::as_dyn));
        let (outputs, ends) = self.stack(cx).run(x.as_dyn(), state.as_deref(), lengths, cx);
        (Tensor::wrap(outputs), C::state(&joined_states(&ends)))
    }

    fn stack(&self, cx: &Ctx) -> Stack {
        let first = self.first.iter().map(|weights| weights.recurrence(self.step, cx));
        let deeper = self.deeper.iter().map(|weights| weights.recurrence(self.step, cx));
        Stack { recurrences: first.chain(deeper).collect(), ways: WAYS, dropout: self.dropout, lookup: None }
    }
}

impl<C: RecurrentCell, In: Dim, Hidden: Dim, const LAYERS: usize, const WAYS: usize> UntypedLayer
    for RecurrentOf<C, In, Hidden, LAYERS, WAYS>
{
    const RULE: ShapeRule = ShapeRule::maps(
        sequences_of(In::EXPR),
        &[Axis::Keep(0), Axis::Keep(1), Axis::Is(DimExpr::of(WAYS).times(Hidden::EXPR))],
    );

    fn run(&self, x: DynTensor, cx: &Ctx) -> DynTensor {
        self.stack(cx).carry_on(&x, cx)
    }

    fn as_epilogue(&self, _: &Ctx) -> Option<EpilogueOp<'_>> {
        Some(EpilogueOp::Projection(self))
    }
}

impl<C: RecurrentCell, In: Dim, Hidden: Dim, const LAYERS: usize, const WAYS: usize> Projecting
    for RecurrentOf<C, In, Hidden, LAYERS, WAYS>
{
    fn run_after(&self, lookup: Lookup, x: DynTensor, cx: &Ctx) -> DynTensor {
        Stack { lookup: Some(lookup), ..self.stack(cx) }.carry_on(&x, cx)
    }
}

impl<
    B: Extent,
    T: Extent,
    F: Extent,
    C: RecurrentCell,
    In: Dim,
    Hidden,
    const LAYERS: usize,
    const WAYS: usize,
> Layer<Tensor<(B, T, F)>> for RecurrentOf<C, In, Hidden, LAYERS, WAYS>
where
    (B, T, F): HasFeatures<In>,
    Hidden: Directions<WAYS>,
{
    type Out = Tensor<(B, T, Hidden::Joined)>;
    forward_untyped!(Tensor<(B, T, F)>);
}
