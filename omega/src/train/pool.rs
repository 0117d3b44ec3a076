//! The loss of a whole batch and its gradients, from those of its parts: accumulated batches and replicas' shards.

use std::hash::Hasher;

use twox_hash::XxHash64;

use super::terms::{Count, Term, Weight};
use crate::parallel::Replica;
use crate::tape::Backprop;
use crate::{DType, DynTensor, Result};

/// The values of a tensor. This waits for the device.
fn values(tensor: &DynTensor) -> Vec<f64> {
    match tensor.dtype() {
        DType::F32 => tensor.to_vec::<f32>().into_iter().map(f64::from).collect(),
        _ => tensor.detach().cast(DType::F64).to_vec(),
    }
}

/// The value of a tensor with one element. This waits for the device.
pub(super) fn read(number: &DynTensor) -> f64 {
    values(number)[0]
}

/// The loss of one of the batches of a step or an evaluation, on one replica. Its numbers are still on their device.
pub(super) struct Loss {
    pub value: DynTensor,
    terms: Vec<Term>,
    examples: f64,
}

/// A [`Loss`] whose numbers have been read.
pub(super) struct Part {
    pub loss: DynTensor,
    pub value: f64,
    /// Each with how many things it is the mean of.
    terms: Vec<(Term, f64)>,
    totals: Vec<f64>,
    examples: f64,
}

/// The least that a mean divides by.
fn floor(term: &Term) -> f64 {
    if let Weight::Count(count) = &term.weight { count.floor } else { 0.0 }
}

/// What a mean of `count` things has divided by. A mean of nothing, which may be NaN, has no weight.
fn divisor(count: f64, floor: f64) -> f64 {
    if count == 0.0 { 0.0 } else { count.max(floor) }
}

impl Loss {
    pub fn new(value: DynTensor, terms: Vec<Term>, examples: usize) -> Self {
        assert!(value.len() == 1, "the loss must have one element, but has the shape {:?}", value.dims());
        Self { value, terms, examples: examples as f64 }
    }

    /// Whether it is one mean, whose gradients can be added up before the whole batch's count is known.
    pub fn is_one_mean(&self) -> bool {
        matches!(&self.terms[..], [term] if !matches!(term.weight, Weight::Totals(_)))
    }

    /// What the history needs of it: its value and its [weight](Part::weight), with no tape.
    pub fn summary(&self) -> Self {
        let weight = match &self.terms[0].weight {
            Weight::Count(count) => {
                Weight::Count(Count { tensor: count.tensor.as_ref().map(DynTensor::detach), ..*count })
            }
            Weight::Examples | Weight::Totals(_) => Weight::Examples,
        };
        let value = self.value.detach();
        Self { terms: vec![Term::new(&value, weight)], value, examples: self.examples }
    }

    /// Its [weight](Part::weight) as a scalar of `f32` beside it, if that is above 0. It does not wait for the device.
    pub fn weight(&self) -> DynTensor {
        let weight = match &self.terms[0].weight {
            Weight::Count(count @ Count { tensor: Some(tensor), .. }) if !tensor.device().is_cpu() => {
                return count.beside(&self.value).detach().abs().maximum(count.floor).cast(DType::F32);
            }
            Weight::Count(count) => {
                divisor(count.number * count.tensor.as_ref().map_or(1.0, read).abs(), count.floor)
            }
            Weight::Examples | Weight::Totals(_) => self.examples,
        };
        DynTensor::full(&[], weight, DType::F32, self.value.device())
    }

    /// What [`read_from`](Self::read_from) takes.
    pub fn tensors(&self) -> Vec<DynTensor> {
        let mut tensors = vec![self.value.clone()];
        for term in &self.terms {
            match &term.weight {
                Weight::Examples => tensors.push(term.value.clone()),
                Weight::Count(count) => tensors.extend(count.tensor.iter().chain([&term.value]).cloned()),
                Weight::Totals(totals) => tensors.extend_from_slice(&totals.values),
            }
        }
        tensors
    }

    /// Takes its numbers from downloaded copies of its [`tensors`](Self::tensors).
    pub fn read_from(self, copies: &mut dyn Iterator<Item = DynTensor>) -> Part {
        let mut next = || values(&copies.next().expect("each tensor has been downloaded"));
        let (value, mut terms, mut totals) = (next()[0], Vec::new(), Vec::new());
        for term in self.terms {
            let count = match &term.weight {
                Weight::Count(count) => count.number * count.tensor.as_ref().map_or(1.0, |_| next()[0]).abs(),
                Weight::Examples | Weight::Totals(_) => self.examples,
            };
            if let Weight::Totals(of) = &term.weight {
                of.values.iter().for_each(|_| totals.extend(next()));
            } else {
                let total = term.factor * next()[0] * divisor(count, floor(&term));
                totals.extend([if count == 0.0 { 0.0 } else { total }, count]);
            }
            terms.push((term, count));
        }
        Part { loss: self.value, value, terms, totals, examples: self.examples }
    }
}

impl Part {
    /// How much it counts in the history's means.
    pub fn weight(&self) -> f64 {
        let (term, count) = &self.terms[0];
        divisor(*count, floor(term))
    }

    /// The same for parts whose terms match.
    fn signature(&self) -> u64 {
        let mut hasher = XxHash64::default();
        for (term, _) in &self.terms {
            match &term.weight {
                Weight::Examples => hasher.write_u8(0),
                Weight::Count(_) => hasher.write_u8(1),
                Weight::Totals(totals) => {
                    totals.values.iter().for_each(|total| hasher.write_usize(total.len()))
                }
            }
        }
        // It travels as an `f64`.
        hasher.finish() >> 12
    }
}

/// Sums over parts.
#[derive(Default)]
pub(super) struct Pool {
    examples: f64,
    /// Each loss times its examples, which serves if the parts' terms do not match.
    loss: f64,
    /// Of the first terms.
    count: f64,
    floor: f64,
    terms: Matching,
}

#[derive(Default)]
enum Matching {
    #[default]
    NoPart,
    Alike(u64, Vec<f64>),
    Unlike,
}

impl Pool {
    pub fn add(&mut self, part: &Part) {
        let (examples, terms) = (part.examples, Matching::Alike(part.signature(), part.totals.clone()));
        let (first, count) = &part.terms[0];
        self.merge(Self { examples, loss: part.value * examples, count: *count, floor: floor(first), terms });
    }

    fn merge(&mut self, other: Self) {
        self.examples += other.examples;
        self.loss += other.loss;
        self.count += other.count;
        self.floor = self.floor.max(other.floor);
        self.terms = match (std::mem::take(&mut self.terms), other.terms) {
            (Matching::NoPart, terms) | (terms, Matching::NoPart) => terms,
            (Matching::Alike(own, totals), Matching::Alike(other, more)) if own == other => {
                Matching::Alike(own, totals.iter().zip(more).map(|(total, more)| total + more).collect())
            }
            _ => Matching::Unlike,
        };
    }

    /// The pool of all replicas' parts, bit-identical on each. It is a collective.
    pub fn over(self, replica: &Replica) -> Result<Self> {
        if replica.count() == 1 {
            return Ok(self);
        }
        let mut own = vec![self.examples, self.loss, self.count, self.floor];
        match self.terms {
            Matching::NoPart => {}
            Matching::Unlike => own.push(-1.0),
            Matching::Alike(signature, totals) => own.extend([signature as f64].into_iter().chain(totals)),
        }
        let mut all = Self::default();
        for bytes in replica.gather(bytemuck::cast_slice(&own))? {
            let numbers: Vec<f64> = bytemuck::pod_collect_to_vec(&bytes);
            let terms = match numbers[4..] {
                [] => Matching::NoPart,
                [_] => Matching::Unlike,
                [signature, ref totals @ ..] => Matching::Alike(signature as u64, totals.into()),
            };
            all.merge(Self {
                examples: numbers[0],
                loss: numbers[1],
                count: numbers[2],
                floor: numbers[3],
                terms,
            });
        }
        Ok(all)
    }

    /// How much the whole counts in the history's means.
    pub fn weight(&self) -> f64 {
        if let Matching::Alike(..) = self.terms { divisor(self.count, self.floor) } else { self.examples }
    }

    /// Whether the loss is one mean, of nothing.
    pub fn counts_nothing(&self) -> bool {
        self.count == 0.0 && matches!(&self.terms, Matching::Alike(_, totals) if totals.len() == 2)
    }

    pub fn is_alike(&self) -> bool {
        matches!(self.terms, Matching::Alike(..))
    }

    /// The totals of each term of `part`, if it is one of parts that match.
    fn by_term<'a>(&'a self, part: &'a Part) -> Option<impl Iterator<Item = (&'a Term, f64, &'a [f64])>> {
        let Matching::Alike(signature, totals) = &self.terms else { return None };
        let mut rest = &totals[..];
        (*signature == part.signature()).then(|| {
            part.terms.iter().map(move |(term, count)| {
                let len = match &term.weight {
                    Weight::Totals(of) => of.values.iter().map(DynTensor::len).sum(),
                    _ => 2,
                };
                (term, *count, rest.split_off(..len).expect("the signature holds the lengths"))
            })
        })
    }

    /// The loss of the whole. Any one of its parts gives the formula.
    pub fn loss(&self, part: &Part) -> f64 {
        let Some(terms) = self.by_term(part) else { return self.loss / self.examples };
        let value = |(term, _, totals): (&Term, f64, &[f64])| match &term.weight {
            Weight::Totals(of) => term.factor * read(&(of.formula)(&like(&of.values, totals))),
            _ if totals[1] == 0.0 => 0.0,
            _ => totals[0] / divisor(totals[1], floor(term)),
        };
        terms.map(value).sum()
    }

    /// A number whose gradients are what `part` adds to those of the whole, or `None` if it adds nothing.
    pub fn share_of(&self, part: &Part) -> Option<DynTensor> {
        let Some(terms) = self.by_term(part) else {
            return Some(&part.loss * (part.examples / self.examples));
        };
        let mut shares = Vec::new();
        for (term, count, totals) in terms {
            let Weight::Totals(of) = &term.weight else {
                let [own, whole] = [count, totals[1]].map(|count| divisor(count, floor(term)));
                shares.extend((own > 0.0).then(|| &term.value * (term.factor * own / whole)));
                continue;
            };
            let (own, whole): (Vec<_>, Vec<_>) = of.values.iter().zip(like(&of.values, totals)).unzip();
            let tracked = |(own, whole): (&&DynTensor, DynTensor)| {
                if own.is_tracked() { whole.requires_grad() } else { whole }
            };
            let whole: Vec<_> = own.iter().zip(whole).map(tracked).collect();
            let loss = (of.formula)(&whole);
            if !loss.is_tracked() {
                continue;
            }
            let grads = Backprop::new().run_from(&[(&loss, &loss.full_like(term.factor))]);
            shares.extend(
                own.iter().zip(&whole).filter_map(|(&own, whole)| Some((own * grads.get(whole)?).sum_all())),
            );
        }
        let alike = |share: DynTensor| share.reshape(&[]).cast(part.loss.dtype()).to(part.loss.device());
        shares.into_iter().filter(DynTensor::is_tracked).map(alike).reduce(|sum, share| sum + share)
    }
}

/// `numbers` as tensors of the shapes, types and devices of `patterns`.
fn like(patterns: &[DynTensor], mut numbers: &[f64]) -> Vec<DynTensor> {
    let next = |pattern: &DynTensor| {
        let own = numbers.split_off(..pattern.len()).expect("the signature holds the lengths");
        let tensor = DynTensor::from_vec(own.into(), pattern.dims()).expect("they are as many as it holds");
        tensor.cast(pattern.dtype()).to(pattern.device())
    };
    patterns.iter().map(next).collect()
}
