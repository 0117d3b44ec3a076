//! The loss of a whole batch and its gradients, from those of its parts: accumulated batches and replicas' shards.

use std::hash::Hasher;

use twox_hash::XxHash64;

use super::terms::{Term, Weight};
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

/// The value of a loss. This waits for the device.
pub(super) fn read(loss: &DynTensor) -> f64 {
    assert!(loss.len() == 1, "the loss must have one element, but has the shape {:?}", loss.dims());
    values(loss)[0]
}

/// The loss of one of the batches of a step or an evaluation, on one replica.
pub(super) struct Part {
    pub loss: DynTensor,
    /// Each with how many things it is the mean of.
    terms: Vec<(Term, f64)>,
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

impl Part {
    pub fn new(loss: DynTensor, terms: Vec<Term>, examples: usize) -> Self {
        let examples = examples as f64;
        let counted = |term: Term| {
            let count = match &term.weight {
                Weight::Count(count) => count.number * count.tensor.as_ref().map_or(1.0, read).abs(),
                Weight::Examples | Weight::Totals(_) => examples,
            };
            (term, count)
        };
        Self { loss, terms: terms.into_iter().map(counted).collect(), examples }
    }

    /// Reads the loss, which makes a GPU report what it has found wrong.
    pub fn read(&self) -> f64 {
        read(&self.loss)
    }

    /// How much it counts in the history's means.
    pub fn weight(&self) -> f64 {
        let (term, count) = &self.terms[0];
        divisor(*count, floor(term))
    }

    /// Whether it is one mean, whose gradients can be added up before the whole batch's count is known.
    pub fn is_one_mean(&self) -> bool {
        matches!(&self.terms[..], [(term, _)] if !matches!(term.weight, Weight::Totals(_)))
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

    fn totals(&self) -> Vec<f64> {
        let mut totals = Vec::new();
        for &(ref term, count) in &self.terms {
            match &term.weight {
                Weight::Totals(of) => totals.extend(of.values.iter().flat_map(values)),
                _ if count == 0.0 => totals.extend([0.0; 2]),
                _ => totals.extend([term.factor * read(&term.value) * divisor(count, floor(term)), count]),
            }
        }
        totals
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
        let (examples, terms) = (part.examples, Matching::Alike(part.signature(), part.totals()));
        let (first, count) = &part.terms[0];
        self.merge(Self {
            examples,
            loss: read(&part.loss) * examples,
            count: *count,
            floor: floor(first),
            terms,
        });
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
