//! What a layer does to a shape, as a constant.

use omega_kernels::DType;

use super::ShapePattern;
use super::pattern::Open;
use crate::shape::{DimExpr, MAX_RANK, Window};

/// What a layer does to a shape.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "constants cannot box")]
pub enum ShapeRule {
    /// One layer.
    Map(Mapping),
    /// Rules one after another, each with the name that messages give it.
    Chain(&'static [(&'static str, &'static ShapeRule)]),
    /// Rules that get the same input.
    Branches(Join, &'static [ShapeRule]),
    /// A rule that runs any number of times, and so must keep the shape.
    Repeat(&'static ShapeRule),
    /// A generic network: its name, its input and output, and its layers, which some sizes may not suit.
    Signed(&'static str, &'static [ShapePattern; 2], &'static ShapeRule),
    /// A network's rule, and whether a mistake in it has been reported where it is defined.
    Checked(bool, &'static ShapeRule),
}

/// How the outputs of branches become one.
#[derive(Clone, Copy, Debug)]
pub enum Join {
    /// The sum of a body and a shortcut.
    Residual,
    /// The sum.
    Add,
    /// End to end along the axis at this position.
    ConcatAt(usize),
    /// End to end along the last axis.
    ConcatLast,
    /// The channels of the input, and then those of a body.
    Skip,
}

/// One axis of a layer's output. A position counts the axes that the layer's input pattern lists.
#[derive(Clone, Copy)]
pub enum Axis {
    /// This axis, whatever the input.
    Is(DimExpr),
    /// The input's axis at this position.
    Keep(usize),
    /// That axis after a window has slid over it.
    Slide(usize, Window),
    /// That axis after a transposed window, and the cells added at its end.
    Spread(usize, Window, usize),
    /// The product of the input's axes from this position on, listed or not.
    Flatten(usize),
}

/// The rule of one layer: the inputs that it takes, and its output's axes in terms of them.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub(super) input: ShapePattern,
    output: Output,
}

#[derive(Clone, Copy)]
enum Output {
    Same,
    Whole(ShapePattern),
    /// These in place of the listed axes. The unlisted ones stay, and the elements are `f32`.
    Axes([Axis; MAX_RANK], usize),
}

/// Why a layer can do nothing with an input of the right pattern.
pub(super) enum Refusal {
    WindowTooBig(Window),
    NothingLeft(Window),
    TooManyAxes,
}

impl ShapeRule {
    /// Says nothing.
    pub const UNKNOWN: Self = Self::signature(ShapePattern::UNKNOWN, ShapePattern::UNKNOWN);
    /// Takes `f32` of any shape, and keeps it.
    pub const ELEMENTWISE: Self = Self::keeps(ShapePattern::ending(&[]));

    /// Takes `input`, and gives the same shape.
    pub const fn keeps(input: ShapePattern) -> Self {
        Self::Map(Mapping { input, output: Output::Same })
    }

    /// Takes `input`, and gives `f32` with `output` in place of the axes that `input` lists.
    pub const fn maps(input: ShapePattern, output: &[Axis]) -> Self {
        let (mut axes, mut i) = ([Axis::Keep(0); MAX_RANK], 0);
        while i < output.len() {
            axes[i] = output[i];
            i += 1;
        }
        Self::Map(Mapping { input, output: Output::Axes(axes, output.len()) })
    }

    /// Takes `input`, and gives `output`.
    pub const fn signature(input: ShapePattern, output: ShapePattern) -> Self {
        Self::Map(Mapping { input, output: Output::Whole(output) })
    }

    /// What the first layer takes.
    pub const fn input(&self) -> ShapePattern {
        match *self {
            Self::Map(Mapping { input, .. }) | Self::Signed(_, &[input, _], _) => input,
            Self::Chain(&[(_, first), ..]) | Self::Repeat(first) | Self::Checked(_, first) => first.input(),
            Self::Branches(_, [first, ..]) => first.input(),
            Self::Chain([]) | Self::Branches(_, []) => ShapePattern::UNKNOWN,
        }
    }
}

impl Mapping {
    /// The output for `seen`, which is the input met with this layer's pattern.
    pub(super) const fn output(&self, seen: &ShapePattern) -> Result<ShapePattern, Refusal> {
        let (axes, count) = match &self.output {
            Output::Same => return Ok(*seen),
            Output::Whole(output) => return Ok(*output),
            Output::Axes(axes, count) => (axes, *count),
        };
        // The listed axes of `seen` lie between these two positions.
        let first = seen.offset_of(&self.input);
        let mut end = first + self.input.rank;
        let mut output = ShapePattern { rank: first, element: Some(DType::F32), ..*seen };
        if matches!((seen.open, self.input.open), (Open::Back, Open::Front)) {
            (output.rank, output.open) = (0, Open::Front);
        }
        if output.rank + count + (seen.rank - end) > MAX_RANK {
            return Err(Refusal::TooManyAxes);
        }
        let mut i = 0;
        while i < count {
            let axis = match axes[i] {
                Axis::Is(expr) => expr,
                Axis::Keep(at) => seen.axes[first + at],
                Axis::Slide(at, window) => match window.slide(seen.axes[first + at]) {
                    Some(expr) => expr,
                    None => return Err(Refusal::WindowTooBig(window)),
                },
                Axis::Spread(at, window, extra) => match window.spread(seen.axes[first + at], extra) {
                    Some(expr) => expr,
                    None => return Err(Refusal::NothingLeft(window)),
                },
                Axis::Flatten(from) => {
                    (end, output.open) = (seen.rank, Open::No);
                    let merged = seen.axes.split_at(end).0.split_at(first + from).1;
                    if seen.is_open() { DimExpr::ANY } else { flattened(merged) }
                }
            };
            output.push(axis);
            i += 1;
        }
        while end < seen.rank {
            output.push(seen.axes[end]);
            end += 1;
        }
        Ok(output)
    }
}

/// The same result as the `Flat` trait's.
const fn flattened(axes: &[DimExpr]) -> DimExpr {
    match axes {
        [] => DimExpr::of(1),
        [only] => *only,
        [first, rest @ ..] => match first.times(flattened(rest)) {
            product if product.is_named() => DimExpr::named("Dyn"),
            product => product,
        },
    }
}
