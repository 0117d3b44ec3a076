//! Takes a pattern through rules, and puts the first mistake into words.

use omega_kernels::DType;

use super::pattern::Open;
use super::rebuild::Recipe;
use super::rule::{Mapping, Refusal};
use super::{Facts, Join, ShapePattern, ShapeRule, mode};
use crate::shape::{DimExpr, Text, Window};

const MOST_HOLES: usize = 3;

/// The axes that a layer's `_` have met.
#[derive(Clone, Copy)]
struct Holes {
    found: [DimExpr; MOST_HOLES],
    missing: usize,
}

impl Holes {
    const fn wanting(missing: usize) -> Self {
        Self { found: [DimExpr::ANY; MOST_HOLES], missing }
    }

    /// Notes the axes of `seen` that stand where `wanted` has a `_`.
    const fn fill(&mut self, wanted: &ShapePattern, seen: &ShapePattern) {
        let (offset, mut i) = (seen.offset_of(wanted), 0);
        while i < wanted.rank {
            if let Some(n) = wanted.axes[i].hole_index()
                && !self.found[n].is_known()
                && seen.axes[offset + i].is_known()
            {
                self.found[n] = seen.axes[offset + i];
                self.missing -= 1;
            }
            i += 1;
        }
    }
}

/// The tensor between two layers.
///
/// A public method gives the next flow. That has a [`ShapeCheck::problem`] only if this very step found one.
#[derive(Clone, Copy)]
pub struct ShapeCheck {
    pattern: ShapePattern,
    /// The layer that gave it, or nothing for the network's input.
    source: &'static str,
    failed: bool,
    problem: Text,
    /// The names of the network's generic sizes.
    symbols: &'static [&'static str],
    /// The axes whose types the macro has at hand.
    candidates: &'static [DimExpr],
}

impl ShapeCheck {
    /// A network's input.
    pub const fn new(
        pattern: ShapePattern,
        symbols: &'static [&'static str],
        candidates: &'static [DimExpr],
    ) -> Self {
        Self { pattern, source: "", failed: false, problem: Text::EMPTY, symbols, candidates }
    }

    /// What is wrong with giving `input` to a layer.
    pub const fn problem_of(input: ShapePattern, label: &'static str, rule: &ShapeRule) -> Text {
        let mut flow = Self::new(input, &[], &[]);
        flow.apply(label, rule, &mut Holes::wanting(0));
        flow.problem
    }

    /// The mistake that the last step found.
    pub const fn problem(&self) -> Text {
        self.problem
    }

    /// Whether any step so far found a mistake.
    pub const fn failed(&self) -> bool {
        self.failed
    }

    /// The number of axes.
    pub const fn rank(&self) -> usize {
        self.pattern.rank
    }

    /// The element type, for `TensorOf`.
    pub const fn element(&self) -> usize {
        match self.pattern.element {
            Some(element) => element as usize,
            None => DType::F32 as usize,
        }
    }

    /// How to rebuild the type of an axis.
    pub const fn axis(&self, axis: usize) -> Recipe {
        Recipe::of(if axis < self.rank() { &self.pattern.axes[axis] } else { &DimExpr::ANY }, self.candidates)
    }

    /// How the network runs the layer that takes this tensor.
    pub const fn mode(&self, layer: &Facts) -> u8 {
        if layer.is_untyped {
            mode::UNTYPED
        } else if !self.through_layer("", layer, None).failed && self.has_type() {
            mode::TYPED
        } else {
            mode::SHUT
        }
    }

    /// The output of a layer. `typed` is what its `Layer` impl gives, in a network with a signature.
    pub const fn through_layer(
        &self,
        label: &'static str,
        layer: &Facts,
        typed: Option<ShapePattern>,
    ) -> Self {
        let mut next = self.next();
        match layer.problem {
            _ if next.failed => {}
            Some(problem) if problem.is_empty() => next.apply(label, &layer.rule, &mut Holes::wanting(0)),
            Some(problem) => next.fail(problem.inside(label)),
            // It is no module, which rustc reports.
            None => next.fail(Text::EMPTY),
        }
        match typed {
            _ if next.failed || layer.is_untyped => {}
            Some(_) if !self.has_type() => {
                let text = Text::EMPTY.code(label).str(" needs the exact type of its input, but ");
                next.fail(self.gives(text).str("; give its `forward` one input type, under `#[model]`"));
            }
            // It does not take this input, which rustc reports.
            Some(output) if output.is_open() => next.fail(Text::EMPTY),
            Some(output) => next.pattern = output,
            None => {}
        }
        next
    }

    /// The output of a layer of which nothing is known yet.
    pub const fn through_unknown(&self, label: &'static str) -> Self {
        Self { pattern: ShapePattern::UNKNOWN, source: label, ..self.next() }
    }

    /// Finds each `_` of a layer. `are_axes` tells `dim![_]` from `_`.
    pub const fn infer(&self, label: &'static str, rule: &ShapeRule, are_axes: &[bool]) -> Inferred {
        let (mut flow, mut holes) = (self.next(), Holes::wanting(are_axes.len()));
        if !flow.failed {
            flow.apply(label, rule, &mut holes);
        }
        // A mistake on the way counts only if it hid a `_`. Otherwise the layer itself will show it.
        if holes.missing == 0 || !flow.failed {
            flow = self.next();
        }
        let mut n = 0;
        while n < are_axes.len() && !flow.failed {
            let hole = &holes.found[n];
            let is_size = hole.fixed().is_some() || symbol_of(hole, self.symbols.len()).is_some();
            if !(is_size || are_axes[n] && Recipe::of(hole, self.candidates).is_exact()) {
                flow.fail(self.why_not_inferred(label, hole));
            }
            n += 1;
        }
        Inferred { flow, holes }
    }

    const fn why_not_inferred(&self, label: &str, hole: &DimExpr) -> Text {
        let text = Text::new("cannot infer `_` in ").code(label).str(": ");
        if hole.is_known() {
            let text = hole.write(self.gives(text).str(", and `"), self.symbols).str("` is not a constant; ");
            let text = text.str("use a layer that takes axis types, as in `LinearOf<dim![");
            hole.write(text, self.symbols).str("], ..>`")
        } else if self.has_type() {
            self.gives(text.str("it is not one of the layer's input sizes, and "))
        } else {
            text.str("its input is not known that well here; write the size out")
        }
    }

    /// The outputs of two branches, joined.
    pub const fn joined(&self, other: &Self, join: Join) -> Self {
        let mut next = self.next();
        next.failed |= other.failed;
        if !next.failed {
            next.join(other, join);
        }
        next
    }

    /// The output of a repeated block that was given `before`.
    pub const fn repeated(&self, before: &Self, label: &'static str) -> Self {
        let mut next = self.next();
        if !next.failed {
            next.repeat(before, label);
        }
        next
    }

    /// The output of the network `name`, whose signature promises `declared`.
    pub const fn declared_as(&self, declared: &ShapePattern, name: &str) -> Self {
        let mut next = self.next();
        if !next.failed && self.pattern.meet(declared).is_none() {
            let text = self.gives(Text::EMPTY).str(" but ").code(name).str(" is declared to give ");
            let hint =
                if self.pattern.rank == 4 && declared.rank == 2 { "; is a `Flatten` missing?" } else { "" };
            next.fail(declared.write(text, self.symbols).str(hint));
        }
        next
    }

    const fn next(&self) -> Self {
        Self { problem: Text::EMPTY, ..*self }
    }

    const fn fail(&mut self, problem: Text) {
        (self.failed, self.problem) = (true, problem);
    }

    /// Whether the tensor's type can be rebuilt.
    const fn has_type(&self) -> bool {
        let mut axis = 0;
        while axis < self.rank() && self.axis(axis).is_exact() {
            axis += 1;
        }
        axis == self.rank() && !self.pattern.is_open() && self.pattern.element.is_some()
    }

    const fn write(&self, text: Text) -> Text {
        self.pattern.write(text, self.symbols)
    }

    const fn gives(&self, text: Text) -> Text {
        self.write(if self.source.is_empty() {
            text.str("the input is ")
        } else {
            text.code(self.source).str(" gives ")
        })
    }

    const fn apply(&mut self, label: &'static str, rule: &ShapeRule, holes: &mut Holes) {
        match *rule {
            ShapeRule::Map(ref mapping) => self.map(label, mapping, holes),
            ShapeRule::Checked(true, _) => self.fail(Text::EMPTY),
            ShapeRule::Checked(false, rule) => self.apply(label, rule, holes),
            ShapeRule::Chain(links) => {
                let mut i = 0;
                while i < links.len() && !self.failed {
                    self.apply(links[i].0, links[i].1, holes);
                    i += 1;
                }
                if self.failed && !label.is_empty() {
                    self.problem = self.problem.inside(label);
                }
            }
            ShapeRule::Branches(join, branches) => {
                let (input, mut i) = (*self, 0);
                while i < branches.len() && !self.failed {
                    let mut branch = input;
                    branch.apply("", &branches[i], holes);
                    if i == 0 || branch.failed {
                        *self = branch
                    } else {
                        self.join(&branch, join)
                    }
                    i += 1;
                }
            }
            ShapeRule::Repeat(body) => {
                let before = *self;
                self.apply(label, body, holes);
                if !self.failed {
                    self.repeat(&before, label);
                }
            }
            ShapeRule::Signed(name, &[input, output], body) => {
                let mut inner = Self { pattern: input, source: "", ..*self };
                self.apply(label, &ShapeRule::signature(input, output), holes);
                if self.failed {
                    return;
                }
                inner.apply("", body, &mut Holes::wanting(0));
                let problem = inner.problem.or(inner.declared_as(&output, name).problem);
                if inner.failed || !problem.is_empty() {
                    self.fail(problem.inside(if label.is_empty() { name } else { label }));
                }
            }
        }
        if !label.is_empty() {
            self.source = label;
        }
    }

    const fn map(&mut self, label: &'static str, mapping: &Mapping, holes: &mut Holes) {
        let Some(seen) = self.pattern.meet(&mapping.input) else {
            let text = mapping.input.write(subject(label).str(" expects "), self.symbols);
            return self.fail(self.gives(text.str(" but ")));
        };
        if holes.missing > 0 {
            holes.fill(&mapping.input, &seen);
            if holes.missing == 0 {
                // The rest of a nested network is checked once its type is known, so stop here.
                return self.fail(Text::EMPTY);
            }
        }
        let text = match mapping.output(&seen) {
            Ok(output) => return self.pattern = output,
            Err(Refusal::WindowTooBig(window)) => {
                padded(subject(label).str(" has a window of ").number(window.span()), window)
            }
            Err(Refusal::NothingLeft(window)) => {
                subject(label).str(" trims ").number(window.pad).str(" from each end, which leaves nothing,")
            }
            Err(Refusal::TooManyAxes) => {
                subject(label).str(" adds an axis, and a typed shape has at most 6,")
            }
        };
        self.fail(self.gives(text.str(" but ")));
    }

    const fn join(&mut self, other: &Self, join: Join) {
        let joined = match join {
            Join::Residual | Join::Add => self.pattern.meet(&other.pattern),
            Join::ConcatAt(axis) => concatenated(&self.pattern, &other.pattern, Some(axis)),
            Join::ConcatLast => concatenated(&self.pattern, &other.pattern, None),
            Join::Skip => concatenated(&self.pattern, &other.pattern, Some(1)),
        };
        let Some(pattern) = joined else {
            let both = other.write(self.write(Text::EMPTY).str(" and "));
            return self.fail(match join {
                Join::Residual => other
                    .write(self.write(Text::new("the residual body gives ")).str(" but its shortcut gives ")),
                Join::Skip => {
                    let text = self.write(Text::new("the skip connection carries ")).str(" but ");
                    other.gives(text).str("; they may differ only in their channels")
                }
                Join::Add => Text::new("cannot add branches that give ").str(both.as_str()),
                Join::ConcatAt(axis) => {
                    Text::new("cannot concatenate ").str(both.as_str()).str(" along axis ").number(axis)
                }
                Join::ConcatLast => {
                    Text::new("cannot concatenate ").str(both.as_str()).str(" along the last axis")
                }
            });
        };
        self.pattern = pattern;
        self.source = match join {
            Join::Residual => "residual",
            Join::Add => "add",
            Join::Skip => "skip",
            Join::ConcatAt(_) | Join::ConcatLast => "concat",
        };
    }

    const fn repeat(&mut self, before: &Self, label: &'static str) {
        match self.pattern.meet(&before.pattern) {
            Some(pattern) => (self.pattern, self.source) = (pattern, label),
            None => {
                let text = subject(label).str(" is repeated, so it must keep its shape, but it turns ");
                self.fail(self.write(before.write(text).str(" into ")));
            }
        }
    }
}

const fn subject(label: &str) -> Text {
    if label.is_empty() { Text::new("this layer") } else { Text::EMPTY.code(label) }
}

const fn padded(text: Text, window: Window) -> Text {
    if window.pad == 0 { text } else { text.str(" and padding of ").number(window.pad) }
}

/// Two patterns joined along the axis at a position, or else the last; `None` if they cannot be.
const fn concatenated(
    left: &ShapePattern,
    right: &ShapePattern,
    axis: Option<usize>,
) -> Option<ShapePattern> {
    let (Some(i), Some(j)) = (position(left, axis), position(right, axis)) else {
        let is_missing = position(left, axis).is_none() && !left.is_open()
            || position(right, axis).is_none() && !right.is_open();
        return if is_missing { None } else { Some(ShapePattern::UNKNOWN) };
    };
    let Some(sum) = left.axes[i].plus(right.axes[j]) else { return None };
    let (mut left, mut right) = (*left, *right);
    left.axes[i] = sum;
    right.axes[j] = sum;
    left.meet(&right)
}

/// Where an axis lies among the known ones.
const fn position(pattern: &ShapePattern, axis: Option<usize>) -> Option<usize> {
    match (axis, pattern.open) {
        (Some(axis), Open::No | Open::Back) if axis < pattern.rank => Some(axis),
        (None, Open::No | Open::Front) => pattern.rank.checked_sub(1),
        _ => None,
    }
}

/// Which of the network's generic sizes `form` is.
const fn symbol_of(expr: &DimExpr, symbols: usize) -> Option<usize> {
    match symbols.checked_sub(1) {
        Some(last) if expr.equals(&DimExpr::of(DimExpr::symbol(last))) => Some(last),
        Some(last) => symbol_of(expr, last),
        None => None,
    }
}

/// The values of a layer's `_`.
#[derive(Clone, Copy)]
pub struct Inferred {
    /// The layer's input, which has a problem if a `_` has no value.
    pub flow: ShapeCheck,
    holes: Holes,
}

impl Inferred {
    /// The n-th `_` if it is a number, or else a stand-in that no check objects to.
    pub const fn size(&self, n: usize) -> usize {
        match self.holes.found[n].fixed() {
            Some(size) if !self.flow.failed => size,
            _ => DimExpr::UNKNOWN_SIZE,
        }
    }

    /// How to rebuild the n-th `_` as an axis type.
    pub const fn axis(&self, n: usize) -> Recipe {
        Recipe::of(&self.holes.found[n], self.flow.candidates)
    }

    /// A digit for each `_`: 0 for a number, or 1 more than the position of the generic size that it is.
    pub const fn choice(&self) -> usize {
        let (symbols, mut choice, mut n) = (self.flow.symbols.len(), 0, MOST_HOLES);
        while n > 0 {
            n -= 1;
            choice = choice * (symbols + 1)
                + match symbol_of(&self.holes.found[n], symbols) {
                    Some(symbol) => symbol + 1,
                    None => 0,
                };
        }
        choice
    }
}
