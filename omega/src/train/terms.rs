//! What a loss is the mean of.
//!
//! A trainer watches the ops that make single numbers, and so takes the loss apart into a sum of terms. Each term knows
//! what it divided by, which is its weight among the parts of a batch.

use std::collections::HashMap;
use std::panic::Location;

use omega_kernels::ops::functions::{Binary, Unary};
use omega_kernels::ops::reduce::Reduction;
use omega_kernels::{Element, Scalar};

use crate::loss::{Reduced, Totals};
use crate::ops::binary;
use crate::tape::watch::{Event, Needs, Ran, Watcher, watch};
use crate::tape::{OpKind, OpSpec, apply};
use crate::{DType, DynTensor};

/// A loss of more terms, such as one that a long loop has added up, counts as one.
const MOST_TERMS: usize = 256;

/// One summand of a loss: `factor` times `value`.
#[derive(Clone)]
pub(super) struct Term {
    pub value: DynTensor,
    pub factor: f64,
    pub weight: Weight,
}

/// How the values that a term has in several parts make that of the whole batch.
#[derive(Clone)]
pub(super) enum Weight {
    /// Nothing is known of it, so it is taken for a mean over the examples.
    Examples,
    /// It is a mean, which was taken at this line.
    Count(Count, &'static Location<'static>),
    Totals(Totals),
}

/// `number` times `tensor`, which stays on its device until it is needed.
#[derive(Clone)]
pub(super) struct Count {
    pub number: f64,
    pub tensor: Option<DynTensor>,
}

impl Count {
    pub fn of(number: f64) -> Self {
        Self { number, tensor: None }
    }

    fn divided_by(&self, divisor: &Operand<'_>) -> Self {
        match *divisor {
            Operand::Number(number) => Self { number: self.number * number.abs(), ..self.clone() },
            Operand::Tensor(tensor, _) => {
                let tensor = tensor.detach();
                let tensor =
                    self.tensor.as_ref().map_or(tensor.clone(), |own| own.cast(tensor.dtype()) * &tensor);
                Self { number: self.number, tensor: Some(tensor) }
            }
        }
    }

    /// A tensor with no axes, of the type and on the device of `like`.
    pub fn beside(&self, like: &DynTensor) -> DynTensor {
        let dtype = if like.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        match &self.tensor {
            Some(tensor) => tensor.reshape(&[]).cast(dtype).to(like.device()) * self.number,
            None => DynTensor::full(&[], self.number, dtype, like.device()),
        }
    }
}

impl Term {
    pub fn new(value: &DynTensor, weight: Weight) -> Self {
        Self { value: value.clone(), factor: 1.0, weight }
    }

    /// The totals whose formula gives this term, factor included.
    fn totals(&self) -> Option<Totals> {
        let factor = self.factor;
        let totals = match &self.weight {
            Weight::Examples => return None,
            Weight::Totals(totals) => totals.clone(),
            Weight::Count(count, _) => {
                let count = count.beside(&self.value);
                Totals {
                    values: vec![self.value.cast(count.dtype()) * &count, count],
                    formula: std::sync::Arc::new(|totals| {
                        &totals[0] / totals[1].masked_fill(&totals[1].eq(0.0), 1.0)
                    }),
                }
            }
        };
        Some(totals.then(move |value| value * factor))
    }
}

/// Runs `pass`, whose first result is a loss over this many examples, and also gives the terms of that loss.
pub(super) fn with_terms(
    examples: usize,
    pass: impl FnOnce() -> Vec<DynTensor>,
) -> (Vec<DynTensor>, Vec<Term>) {
    let (ledger, results) = watch(Ledger::default(), pass);
    let loss = &results[0];
    let terms = ledger.operand(Some(loss), None).terms(loss);
    // A loop over the examples that takes a mean of each gives them all the same weight.
    let at_line =
        |line| terms.iter().filter(move |term| matches!(term.weight, Weight::Count(_, at) if at == line));
    let is_loop =
        |term: &Term| matches!(term.weight, Weight::Count(_, line) if at_line(line).count() == examples);
    if examples > 1 && terms.iter().any(is_loop) {
        let whole = vec![Term::new(loss, Weight::Examples)];
        return (results, whole);
    }
    (results, terms)
}

/// What is known of a single number.
#[derive(Clone)]
enum Known {
    /// A sum that has not been divided yet, but for this number.
    Sum(f64, &'static Location<'static>),
    Terms(Vec<Term>),
}

enum Operand<'a> {
    Number(f64),
    Tensor(&'a DynTensor, Option<&'a Known>),
}

impl Operand<'_> {
    fn known(&self) -> Option<&Known> {
        if let Self::Tensor(_, known) = self { *known } else { None }
    }

    fn terms(&self, like: &DynTensor) -> Vec<Term> {
        match *self {
            Self::Tensor(_, Some(Known::Terms(terms))) => terms.clone(),
            Self::Tensor(sum, Some(&Known::Sum(count, line))) if count != 1.0 => {
                vec![Term::new(sum, Weight::Count(Count::of(count), line))]
            }
            Self::Tensor(tensor, _) => vec![Term::new(tensor, Weight::Examples)],
            Self::Number(number) => vec![Term::new(&like.full_like(number).detach(), Weight::Examples)],
        }
    }
}

#[derive(Default)]
struct Ledger {
    /// Each entry holds its tensor, so that no other can take its identity.
    known: HashMap<[usize; 3], (DynTensor, Known)>,
    /// The lengths of what reductions along the first axis have left. Reducing that again divides by no example.
    already_reduced: Vec<usize>,
}

impl Ledger {
    fn operand<'a>(&'a self, tensor: Option<&'a DynTensor>, number: Option<Scalar>) -> Operand<'a> {
        match tensor {
            Some(tensor) => {
                Operand::Tensor(tensor, self.known.get(&tensor.identity()).map(|(_, known)| known))
            }
            None => Operand::Number(number.map_or(0.0, f64::from_scalar)),
        }
    }

    fn note(&mut self, tensor: &DynTensor, known: Known) {
        if !matches!(&known, Known::Terms(terms) if terms.len() > MOST_TERMS) {
            self.known.insert(tensor.identity(), (tensor.clone(), known));
        }
    }

    fn follow(
        &self,
        spec: OpSpec,
        Ran { inputs, caller, .. }: &Ran<'_>,
        output: &DynTensor,
    ) -> Option<Known> {
        let operand = |i: usize| self.operand(*inputs.get(i)?, spec.numbers.first().copied()).into();
        let first: Option<Operand<'_>> = operand(0);
        let first = first?;
        match spec.kind {
            OpKind::Reduce { reduction: reduction @ (Reduction::Sum | Reduction::Mean), .. } => {
                let len = inputs[0]?.len();
                match (first.known(), reduction) {
                    (Some(known), _) => Some(known.clone()),
                    _ if self.already_reduced.contains(&len) => None,
                    (_, Reduction::Sum) => Some(Known::Sum(1.0, caller)),
                    _ => Some(one(output, Weight::Count(Count::of(len as f64), caller))),
                }
            }
            OpKind::Same | OpKind::Reshape | OpKind::Cast => first.known().cloned(),
            OpKind::Unary(Unary::Neg) => combined(Binary::Mul, first, Operand::Number(-1.0), output),
            OpKind::Unary(function) => through(&first, output, move |value| apply(function, &[Some(&value)])),
            OpKind::Binary(function) => combined(function, first, operand(1)?, output),
            _ => None,
        }
    }
}

fn one(value: &DynTensor, weight: Weight) -> Known {
    Known::Terms(vec![Term::new(value, weight)])
}

/// A function of one mean, such as its root, is taken of the whole batch's mean.
fn through(
    input: &Operand<'_>,
    output: &DynTensor,
    function: impl Fn(DynTensor) -> DynTensor + Send + Sync + 'static,
) -> Option<Known> {
    let Some(Known::Terms(terms)) = input.known() else { return None };
    let [term] = &terms[..] else { return None };
    Some(one(output, Weight::Totals(term.totals()?.then(function))))
}

fn combined(function: Binary, a: Operand<'_>, b: Operand<'_>, output: &DynTensor) -> Option<Known> {
    use Binary::{Add, Div, Mul, Sub};
    use Known::{Sum, Terms};

    let scaled = |terms: &[Term], by: f64| -> Vec<Term> {
        terms.iter().map(|term| Term { factor: term.factor * by, ..term.clone() }).collect()
    };
    let count_of = |terms: &[Term]| match terms {
        [Term { weight: Weight::Count(count, line), .. }] => Some((count.clone(), *line)),
        _ => None,
    };
    let is_terms = |operand: &Operand<'_>| matches!(operand.known(), Some(Terms(_)));
    // Of two factors, the one that says more about the batch is the loss, and the other scales it.
    let rank = |operand: &Operand<'_>| match operand.known() {
        None => 0,
        Some(Sum(..)) => 1,
        Some(Terms(terms)) => {
            2 + terms.iter().filter(|term| matches!(&term.weight, Weight::Count(..))).count()
                + terms
                    .iter()
                    .filter(|term| matches!(&term.weight, Weight::Count(count, _) if count.tensor.is_some()))
                    .count()
        }
    };
    let swaps = function == Add && a.known().is_none() || function == Mul && rank(&b) > rank(&a);
    let (a, b) = if swaps { (b, a) } else { (a, b) };
    match (function, a.known(), &b) {
        (Add | Sub, Some(&Sum(_, line)), _) if matches!(b.known(), Some(Sum(..))) => Some(Sum(1.0, line)),
        (Mul, Some(&Sum(count, line)), &Operand::Number(by)) if by != 0.0 => {
            Some(Sum(count / by.abs(), line))
        }
        (Div, Some(&Sum(count, line)), _) if !is_terms(&b) => {
            Some(one(output, Weight::Count(Count::of(count).divided_by(&b), line)))
        }
        (Mul | Div, Some(Terms(terms)), _) => Some(match (count_of(terms), &b) {
            (Some((count, line)), _) => {
                let divides = function == Div
                    && (matches!(b, Operand::Number(_)) || matches!(b.known(), Some(Sum(..))));
                one(output, Weight::Count(if divides { count.divided_by(&b) } else { count }, line))
            }
            (None, &Operand::Number(by)) => Terms(scaled(terms, if function == Mul { by } else { 1.0 / by })),
            // The factor may be another in each part, so it goes into each term.
            (None, &Operand::Tensor(by, _)) => {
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
        }),
        (Add | Sub, ..) if is_terms(&a) || is_terms(&b) => {
            let (first, second) = (a.terms(output), b.terms(output));
            let lone_mean = match (&a, &b) {
                (Operand::Number(_), _) => count_of(&second),
                (_, Operand::Number(_)) => count_of(&first),
                _ => None,
            };
            Some(match lone_mean {
                Some((count, line)) => one(output, Weight::Count(count, line)),
                None => Terms([first, scaled(&second, if function == Add { 1.0 } else { -1.0 })].concat()),
            })
        }
        (_, _, &Operand::Number(number)) => {
            through(&a, output, move |value| binary(function, &value, number))
        }
        _ => None,
    }
}

impl Watcher for Ledger {
    fn needs(&self) -> Needs {
        Needs::OPS
    }

    fn ran(&mut self, op: &Ran<'_>, output: &mut DynTensor) {
        if output.len() == 1 && output.dtype().is_float() {
            if let Some(known) = (op.spec)().and_then(|spec| self.follow(spec, op, output)) {
                self.note(output, known);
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
                let count = Count { number: 1.0, tensor: Some(count.detach()) };
                self.note(loss, one(loss, Weight::Count(count, caller)));
            }
            Some(Reduced::OfTotals { loss, totals }) => {
                self.note(loss, one(loss, Weight::Totals(totals.clone())))
            }
            None => {}
        }
    }
}
