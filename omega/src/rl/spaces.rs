//! The types of observations and actions, and the shapes that they ask of a network.

use omega::shape::Size;
use omega::{Batch, Const, DynTensor, Error, Result, Shape, Tensor};

use self::sealed::Seal;
use super::Environment;

mod sealed {
    /// Only this crate can name it, so only this crate can implement a trait that holds one.
    #[derive(Debug)]
    pub struct Seal;
}

/// What a network takes from the environment `E`: a batch of its observations.
pub type Input<E> = Tensor<<<E as Environment>::Observation as Observation>::Shape>;

/// An observation that a network can take.
///
/// | Type | Shape |
/// |---|---|
/// | `[f32; N]` | `[Batch, N]` |
/// | `[[f32; W]; H]`, `[[[f32; W]; H]; C]` | `[Batch, H, W]`, `[Batch, C, H, W]` |
/// | [`Discrete<N>`] | `[Batch, N]`, one-hot |
/// | A maze's [`Cell`](super::Cell) | `[Batch, Cells]`, one-hot |
#[diagnostic::on_unimplemented(
    message = "a network cannot take the observation `{Self}`",
    note = "observe an `[f32; N]` or a `Discrete<N>`, or implement `omega::rl::Observation`"
)]
pub trait Observation {
    /// The shape of a batch. It starts with `Batch`. One other axis may be named, and takes the size that is left.
    type Shape: Shape;

    /// Appends the numbers, with the last axis changing fastest. Each observation must give as many.
    fn write(&self, numbers: &mut Vec<f32>);
}

impl<const N: usize> Observation for [f32; N] {
    type Shape = (Batch, Const<N>);

    fn write(&self, numbers: &mut Vec<f32>) {
        numbers.extend_from_slice(self);
    }
}

impl<const H: usize, const W: usize> Observation for [[f32; W]; H] {
    type Shape = (Batch, Const<H>, Const<W>);

    fn write(&self, numbers: &mut Vec<f32>) {
        numbers.extend_from_slice(self.as_flattened());
    }
}

impl<const C: usize, const H: usize, const W: usize> Observation for [[[f32; W]; H]; C] {
    type Shape = (Batch, Const<C>, Const<H>, Const<W>);

    fn write(&self, numbers: &mut Vec<f32>) {
        numbers.extend_from_slice(self.as_flattened().as_flattened());
    }
}

impl<const N: usize> Observation for Discrete<N> {
    type Shape = (Batch, Const<N>);

    fn write(&self, numbers: &mut Vec<f32>) {
        write_one_hot(self.0, N, numbers);
    }
}

pub(super) fn write_one_hot(index: usize, count: usize, numbers: &mut Vec<f32>) {
    numbers.extend((0..count).map(|at| f32::from(at == index)));
}

/// The sizes of `rows` observations that hold `width` numbers each.
pub(super) fn batch_dims(sizes: &[Size], rows: usize, width: usize) -> Result<Vec<usize>> {
    let inner = sizes.get(1..).unwrap_or_default();
    let fixed: usize = inner.iter().filter_map(|size| size.fixed()).product();
    let named = inner.iter().filter(|size| size.fixed().is_none()).count();
    if sizes.first().is_none_or(|first| first.fixed().is_some()) || named > 1 {
        return Err(Error::Invalid(
            "an observation's shape must start with `Batch`, and may have one other named axis".into(),
        ));
    }
    let dims: Vec<usize> = inner.iter().map(|size| size.fixed().unwrap_or(width / fixed.max(1))).collect();
    if dims.iter().product::<usize>() != width {
        return Err(Error::Invalid(format!(
            "an observation wrote {width} numbers, but its shape has room for {fixed}{}",
            if named == 0 { "" } else { " or a multiple" }
        )));
    }
    Ok([vec![rows], dims].concat())
}

/// One of a finite number of values, so that each can have its place in a table.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of a finite number of values",
    label = "this agent needs to list them",
    note = "`Dqn` needs `Discrete` actions, and `QLearning` finite observations too; `Ppo` and `Reinforce` need neither"
)]
pub trait Finite {
    /// A number that no other value has.
    fn index(&self) -> usize;
}

/// One of `N` choices. No value is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Discrete<const N: usize>(pub(super) usize);

impl<const N: usize> Discrete<N> {
    /// The choice `index`, which must be below `N`.
    pub fn new(index: usize) -> Result<Self> {
        check_choice("choice", index, N).map(|()| Self(index))
    }

    /// Which choice this is, from 0.
    pub fn index(&self) -> usize {
        self.0
    }
}

impl<const N: usize> Finite for Discrete<N> {
    fn index(&self) -> usize {
        self.0
    }
}

pub(super) fn check_choice(kind: &str, index: usize, count: usize) -> Result<()> {
    if index < count {
        return Ok(());
    }
    Err(Error::Invalid(format!("{kind} {index} is out of range: there are {count}, counted from 0")))
}

/// `N` numbers, each from `-LIMIT` to `LIMIT`. No value is out of range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Continuous<const N: usize, const LIMIT: u32 = 1>([f32; N]);

impl<const N: usize, const LIMIT: u32> Continuous<N, LIMIT> {
    /// These values, which must be within the limit.
    pub fn new(values: [f32; N]) -> Result<Self> {
        if values.iter().all(|value| value.abs() <= LIMIT as f32) {
            return Ok(Self(values));
        }
        Err(Error::Invalid(format!(
            "the action {values:?} is out of range: each value must be from -{LIMIT} to {LIMIT}"
        )))
    }

    /// The numbers.
    pub fn values(&self) -> [f32; N] {
        self.0
    }
}

/// What the agents know of an action's type.
#[derive(Clone, Copy, Debug)]
pub enum Space {
    /// The number of choices.
    Discrete(usize),
    /// The number of values.
    Continuous(usize),
}

impl Space {
    /// How many numbers a network gives for one observation.
    pub(super) fn outputs(self) -> usize {
        let (Self::Discrete(count) | Self::Continuous(count)) = self;
        count
    }

    /// How many numbers hold one action.
    pub(super) fn width(self) -> usize {
        if let Self::Continuous(count) = self { count } else { 1 }
    }
}

/// An action that an agent can choose: a [`Discrete`] or a [`Continuous`].
#[diagnostic::on_unimplemented(
    message = "an agent cannot choose the action `{Self}`",
    note = "an environment's action must be a `Discrete<N>` or a `Continuous<N>`"
)]
pub trait Action: Copy {
    #[doc(hidden)]
    const SPACE: Space;

    /// The action nearest to what an agent chose.
    #[doc(hidden)]
    fn nearest(numbers: &[f32]) -> Self;
}

impl<const N: usize> Action for Discrete<N> {
    const SPACE: Space = {
        assert!(N > 0, "an agent needs at least one action to choose");
        Space::Discrete(N)
    };

    fn nearest(numbers: &[f32]) -> Self {
        Self((numbers[0] as usize).min(N - 1))
    }
}

impl<const N: usize, const LIMIT: u32> Action for Continuous<N, LIMIT> {
    const SPACE: Space = {
        assert!(N > 0, "an agent needs at least one value to choose");
        Space::Continuous(N)
    };

    fn nearest(numbers: &[f32]) -> Self {
        Self(std::array::from_fn(|at| numbers[at].clamp(-(LIMIT as f32), LIMIT as f32)))
    }
}

/// The output of a network that chooses the action `A`: `[Batch, N]` for a `Discrete<N>` or a `Continuous<N>`.
#[diagnostic::on_unimplemented(
    message = "the network gives `{Self}`, which does not fit the action `{A}`",
    label = "wrong output for this environment",
    note = "a `Discrete<N>` or a `Continuous<N>` needs `[Batch, N]`"
)]
pub trait OutputFor<A>: Into<DynTensor> {
    #[doc(hidden)]
    const SEAL: Seal;
}

#[diagnostic::do_not_recommend]
impl<const N: usize> OutputFor<Discrete<N>> for Tensor<(Batch, Const<N>)> {
    const SEAL: Seal = Seal;
}
#[diagnostic::do_not_recommend]
impl<const N: usize, const LIMIT: u32> OutputFor<Continuous<N, LIMIT>> for Tensor<(Batch, Const<N>)> {
    const SEAL: Seal = Seal;
}

/// The output of a network that values observations: `[Batch, 1]` or `[Batch]`.
#[diagnostic::on_unimplemented(
    message = "the critic gives `{Self}`, which is not one value for each observation",
    label = "wrong output for a critic",
    note = "a critic gives `[Batch, 1]` or `[Batch]`"
)]
pub trait StateValue: Into<DynTensor> {
    #[doc(hidden)]
    const SEAL: Seal;
}

#[diagnostic::do_not_recommend]
impl StateValue for Tensor<(Batch, Const<1>)> {
    const SEAL: Seal = Seal;
}
#[diagnostic::do_not_recommend]
impl StateValue for Tensor<(Batch,)> {
    const SEAL: Seal = Seal;
}
