//! Takes a loss apart into [terms](Term), by watching the ops whose results are scalars.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use omega_kernels::Element;
use omega_kernels::ops::functions::{Binary, Unary};
use omega_kernels::ops::reduce::Reduction;

use super::terms::{Count, Term, Weight};
use crate::DynTensor;
use crate::loss::{Reduced, Totals};
use crate::ops::binary;
use crate::tape::watch::{Event, Needs, Ran, Watcher, watch};
use crate::tape::{OpKind, OpSpec, apply};

/// A loss of more terms or totals, such as one that a long loop has added up, counts as one mean over the examples.
const MOST_TERMS: usize = 256;
/// A clamp's upper limit beyond this is only there because the op needs one.
const UNREACHED_COUNT: f64 = 1e6;

/// Runs `pass`, whose first result is a loss over this many examples, and also gives the terms of that loss.
pub(super) fn with_terms(
    examples: usize,
    pass: impl FnOnce() -> Vec<DynTensor>,
) -> (Vec<DynTensor>, Vec<Term>) {
    let (tracer, results) = watch(TermTracer { examples, ..Default::default() }, pass);
    let loss = &results[0];
    let mut terms = tracer.operand(loss).terms(loss);
    // A loop over the examples that takes a mean of each gives them all the same weight.
    let lines = || terms.iter().filter_map(line_of);
    if examples > 1 && lines().any(|line| lines().filter(|&other| other == line).count() == examples) {
        terms = vec![Term::new(loss, Weight::Examples)];
    }
    for term in &mut terms {
        // The gradient through a divisor, as in a soft IoU, depends on the whole batch's quotient.
        if matches!(&term.weight, Weight::Count(Count { tensor: Some(count), .. }) if count.is_tracked()) {
            *term = Term::new(&term.value, Weight::Totals(term.totals(examples)));
        }
    }
    (results, terms)
}

fn line_of(term: &Term) -> Option<&'static Location<'static>> {
    if let Weight::Count(count) = &term.weight { Some(count.line) } else { None }
}

/// What is known of a scalar.
#[derive(Clone)]
enum Known {
    /// A sum that was taken at this line. If it has been multiplied by a number, this is the reciprocal.
    Sum(Option<f64>, &'static Location<'static>),
    /// The larger of a tensor and a number, which keeps a count from being 0.
    Floored(DynTensor, f64),
    Terms(Vec<Term>),
}

fn one(value: &DynTensor, weight: Weight) -> Known {
    Known::Terms(vec![Term::new(value, weight)])
}

/// One side of an op.
#[derive(Clone, Copy)]
enum Operand<'a> {
    Number(f64),
    Tensor(&'a DynTensor, Option<&'a Known>),
}

impl<'a> Operand<'a> {
    fn known(self) -> Option<&'a Known> {
        if let Self::Tensor(_, known) = self { known } else { None }
    }

    fn known_terms(self) -> Option<&'a [Term]> {
        if let Some(Known::Terms(terms)) = self.known() { Some(terms) } else { None }
    }

    /// Its count, if it is one mean.
    fn count(self) -> Option<&'a Count> {
        if let Some([Term { weight: Weight::Count(count), .. }]) = self.known_terms() {
            Some(count)
        } else {
            None
        }
    }

    /// Its terms as a summand of a loss. A number becomes a tensor `like` this.
    fn terms(self, like: &DynTensor) -> Vec<Term> {
        match self {
            Self::Tensor(_, Some(Known::Terms(terms))) => terms.clone(),
            Self::Tensor(sum, Some(&Known::Sum(Some(count), line))) => {
                vec![Term::new(sum, Weight::Count(Count::new(count, None, line)))]
            }
            Self::Tensor(tensor, _) => vec![Term::new(tensor, Weight::Examples)],
            Self::Number(number) => vec![Term::new(&like.full_like(number).detach(), Weight::Examples)],
        }
    }

    /// The count of a mean of `count` things that is divided by this.
    fn dividing(self, count: &Count) -> Count {
        let (tensor, floor) = match self {
            Self::Number(by) => {
                return Count {
                    number: count.number * by.abs(),
                    floor: count.floor * by.abs(),
                    ..count.clone()
                };
            }
            Self::Tensor(_, Some(Known::Floored(tensor, floor))) if count.tensor.is_none() => {
                (tensor, floor * count.number)
            }
            Self::Tensor(tensor, _) => (tensor, 0.0),
        };
        let product = |own: &DynTensor| own.cast(tensor.dtype()).to(tensor.device()) * tensor;
        Count { tensor: Some(count.tensor.as_ref().map_or(tensor.clone(), product)), floor, ..*count }
    }
}

#[derive(Default)]
struct TermTracer {
    examples: usize,
    /// Each entry holds its tensor, so that no other can take its identity.
    known: HashMap<[usize; 3], (DynTensor, Known)>,
    /// The lengths of what reductions along the first axis have left. Reducing that again divides by no example.
    already_reduced: Vec<usize>,
    /// The lines that have taken a mean, as opposed to a sum.
    mean_lines: Vec<&'static Location<'static>>,
}

impl TermTracer {
    fn operand<'a>(&'a self, tensor: &'a DynTensor) -> Operand<'a> {
        // A view with axes shares the identity of its scalar.
        let known = self.known.get(&tensor.identity()).filter(|_| tensor.rank() == 0);
        Operand::Tensor(tensor, known.map(|(_, known)| known))
    }

    fn note(&mut self, tensor: &DynTensor, known: Known) {
        let size =
            |term: &Term| if let Weight::Totals(totals) = &term.weight { totals.values.len() } else { 1 };
        if !matches!(&known, Known::Terms(terms) if terms.iter().map(size).sum::<usize>() > MOST_TERMS) {
            self.known.insert(tensor.identity(), (tensor.clone(), known));
        }
    }

    /// What is known of an op's `output`.
    fn follow(&self, spec: OpSpec, op: &Ran<'_>, output: &DynTensor) -> Option<Known> {
        let number = || spec.numbers.first().map(|&number| Operand::Number(f64::from_scalar(number)));
        let operand = |at: usize| op.inputs.get(at)?.map(|tensor| self.operand(tensor)).or_else(number);
        let first = operand(0)?;
        match (spec.kind.clone(), first) {
            (
                OpKind::Reduce { reduction: Reduction::Sum | Reduction::Mean, .. },
                Operand::Tensor(_, Some(known)),
            )
            | (OpKind::Same | OpKind::Reshape | OpKind::Cast, Operand::Tensor(_, Some(known))) => {
                Some(known.clone())
            }
            (OpKind::Reduce { .. }, Operand::Tensor(input, _))
                if self.already_reduced.contains(&input.raw_len()) =>
            {
                None
            }
            (OpKind::Reduce { reduction: Reduction::Sum, .. }, _) => Some(Known::Sum(None, op.caller)),
            (OpKind::Reduce { reduction: Reduction::Mean, .. }, Operand::Tensor(input, _)) => {
                Some(one(output, Weight::Count(Count::new(input.raw_len() as f64, None, op.caller))))
            }
            (OpKind::Unary(Unary::Neg), Operand::Tensor(_, Some(sum @ Known::Sum(..)))) => Some(sum.clone()),
            (OpKind::Unary(Unary::Neg), _) => {
                self.combined(Binary::Mul, first, Operand::Number(-1.0), output)
            }
            (OpKind::Unary(function), Operand::Tensor(_, Some(Known::Terms(terms)))) => Some(one(
                output,
                Weight::Totals(self.totals(terms).then(move |value| apply(function, &[Some(&value)]))),
            )),
            (OpKind::Unary(Unary::Clamp { low, high }), _) if high > UNREACHED_COUNT => {
                self.combined(Binary::Maximum, first, Operand::Number(low), output)
            }
            (OpKind::Binary(function), _) => self.combined(function, first, operand(1)?, output),
            _ => None,
        }
    }

    fn combined(
        &self,
        function: Binary,
        a: Operand<'_>,
        b: Operand<'_>,
        output: &DynTensor,
    ) -> Option<Known> {
        use Binary::{Add, Div, Maximum, Mul, Sub};
        use Known::{Floored, Sum, Terms};
        use Operand::{Number, Tensor};

        // The side that says more about the batch comes first, where the order does not matter.
        let rank = |side: Operand<'_>| (side.known_terms().is_some(), side.known().is_some());
        let (a, b) = if matches!(function, Add | Mul) && rank(b) > rank(a) { (b, a) } else { (a, b) };
        let scaled = |terms: &[Term], by: f64| -> Vec<Term> {
            terms.iter().map(|term| Term { factor: term.factor * by, ..term.clone() }).collect()
        };
        let mean_of = |count: Count| one(output, Weight::Count(count));
        let has_terms = a.known_terms().or(b.known_terms()).is_some();
        Some(match (function, a, b) {
            // Sums, until something divides them.
            (Add | Sub, Tensor(_, Some(&Sum(_, line))), Tensor(_, Some(Sum(..))))
            | (Mul, Tensor(_, Some(&Sum(_, line))), Number(0.0) | Tensor(_, None)) => Sum(None, line),
            (Mul, Tensor(_, Some(&Sum(count, line))), Number(by)) => {
                Sum(Some(count.unwrap_or(1.0) / by.abs()), line)
            }
            (Div, Tensor(_, Some(&Sum(count, line))), _) if !has_terms => {
                mean_of(b.dividing(&Count::new(count.unwrap_or(1.0), None, line)))
            }
            (Maximum, Tensor(tensor, _), Number(floor)) if !has_terms && floor > 0.0 => {
                Floored(tensor.clone(), floor)
            }

            // Linear functions of means. One mean stays one mean, which is the cheapest to accumulate.
            (Div, _, Number(1.0)) if self.is_loop_over_one_example(a) => return None,
            (Div, _, Number(_) | Tensor(_, Some(Sum(..) | Floored(..)))) if a.count().is_some() => {
                mean_of(b.dividing(a.count()?))
            }
            (Mul | Div, ..) if a.count().is_some() && b.known_terms().is_none() => {
                mean_of(a.count()?.clone())
            }
            (Add | Sub, mean, Number(_)) | (Sub, Number(_), mean)
                if mean.count().is_some_and(|count| count.floor == 0.0) =>
            {
                mean_of(mean.count()?.clone())
            }
            (Add | Sub, ..) if has_terms => Terms(
                [a.terms(output), scaled(&b.terms(output), if function == Add { 1.0 } else { -1.0 })]
                    .concat(),
            ),
            (Mul | Div, Tensor(_, Some(Terms(terms))), Number(by)) => {
                Terms(scaled(terms, if function == Mul { by } else { by.recip() }))
            }
            // The factor may be another in each part, so it goes into each term.
            (Mul | Div, Tensor(_, Some(Terms(terms))), Tensor(by, _)) if b.known_terms().is_none() => {
                let each = terms.iter().map(|term| Term {
                    value: binary(function, &term.value.cast(by.dtype()).to(by.device()), by),
                    weight: if let Weight::Totals(_) = term.weight {
                        Weight::Examples
                    } else {
                        term.weight.clone()
                    },
                    ..*term
                });
                Terms(each.collect())
            }

            // Any other function of means is taken of the whole batch's.
            _ => one(
                output,
                Weight::Totals(match (a, b) {
                    (Number(a), _) => self.totals(b.known_terms()?).then(move |b| binary(function, a, &b)),
                    (_, Number(b)) => self.totals(a.known_terms()?).then(move |a| binary(function, &a, b)),
                    _ => joined(function, self.totals(a.known_terms()?), self.totals(b.known_terms()?)),
                }),
            ),
        })
    }

    /// Whether dividing `total` by 1 is the end of a loop over the examples that takes a mean of each.
    fn is_loop_over_one_example(&self, total: Operand<'_>) -> bool {
        let mut lines = total.known_terms().into_iter().flatten().filter_map(line_of);
        self.examples == 1 && lines.any(|line| self.mean_lines.contains(&line))
    }

    /// The totals whose formula gives the sum of `terms`.
    fn totals(&self, terms: &[Term]) -> Totals {
        let each = terms.iter().map(|term| term.totals(self.examples));
        each.reduce(|sum, term| joined(Binary::Add, sum, term)).expect("there is a term")
    }
}

/// The totals of both, with `function` of what they make.
fn joined(function: Binary, a: Totals, b: Totals) -> Totals {
    let (split, first, second) = (a.values.len(), a.formula, b.formula);
    let formula = move |totals: &[DynTensor]| {
        let (a, b) = (first(&totals[..split]), second(&totals[split..]));
        binary(function, &a, &b.cast(a.dtype()).to(a.device()))
    };
    Totals { values: [a.values, b.values].concat(), formula: Arc::new(formula) }
}

impl Watcher for TermTracer {
    fn needs(&self) -> Needs {
        Needs::OPS
    }

    fn ran(&mut self, op: &Ran<'_>, output: &mut DynTensor) {
        // One element is not enough: in a batch of one, so has each tensor with a value for each example.
        if output.rank() == 0 {
            let known = (op.spec)().and_then(|spec| self.follow(spec, op, output));
            if let Some(known) =
                known.filter(|known| output.dtype().is_float() || matches!(known, Known::Floored(..)))
            {
                self.note(output, known);
                self.mean_lines.extend((op.name == "mean").then_some(op.caller));
            }
        } else if op.name == "mean" || op.name == "sum" {
            let is_along_first =
                |spec: OpSpec| matches!(spec.kind, OpKind::Reduce { axes, .. } if axes.contains(&0));
            if (op.spec)().is_some_and(is_along_first) && !self.already_reduced.contains(&output.len()) {
                self.already_reduced.push(output.len());
            }
        }
    }

    fn told(&mut self, event: Event<'_>, _: &'static Location<'static>) {
        let Event::Other(message) = event else { return };
        match message.downcast_ref() {
            Some(Reduced::Mean { loss, count, caller }) => {
                self.note(loss, one(loss, Weight::Count(Count::new(1.0, Some(count.detach()), caller))));
                self.mean_lines.push(caller);
            }
            Some(Reduced::OfTotals { loss, totals }) => {
                self.note(loss, one(loss, Weight::Totals(totals.clone())))
            }
            None => {}
        }
    }
}
