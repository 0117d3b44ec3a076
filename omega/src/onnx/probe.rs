//! Tracing a model at several sizes of each named axis.
//!
//! A trace holds plain numbers, where the model had `x.size(1) - 1`. Only other traces can tell which those are.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::limits::Limits;
use super::refusal;
use crate::error::panic_text;
use crate::shape::Size;
use crate::sort::DynSort;
use crate::tape::OpKind;
use crate::tape::program::{Entry, Trace};
use crate::{DType, DynTensor, Result};

/// How many other sizes an axis is traced at, if the model takes so many.
const SIZES_PER_AXIS: usize = 7;

/// No input is grown past this many elements, or past four times the example's.
const LARGE_INPUT: usize = 1 << 19;

/// The same, where a window with a long stride needs a large input before its output grows.
const HUGE_INPUT: usize = 1 << 24;

/// The most combinations of listed sizes.
pub(super) const MOST_COMBINATIONS: usize = 10_000;

/// Sizes that are not listed are tried from 1 up, until so many traces have been made or so many elements computed.
const DEFAULT_TRACES: usize = 512;
const DEFAULT_ELEMENTS: usize = 1 << 28;

/// Beyond this many places, those of one name and size are not told apart.
const MOST_PLACES: usize = 8;

type Function<'a> = &'a dyn Fn(Vec<DynTensor>) -> Vec<DynTensor>;

/// An input's number, and one of its axes.
type Place = (usize, usize);

/// Which sizes of a named axis a file is to accept.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sizing {
    /// All, unless the model reads the size.
    Automatic,
    Fixed,
    Listed(BTreeSet<usize>),
    Unchecked,
}

/// Axes of the inputs that always have one size.
#[derive(Clone)]
pub(super) struct Axis {
    pub name: String,
    pub places: Vec<Place>,
    /// The size that it has while others are varied.
    size: usize,
    sizing: Sizing,
}

impl Axis {
    fn allows(&self, size: usize) -> bool {
        !matches!(&self.sizing, Sizing::Listed(sizes) if !sizes.contains(&size))
    }
}

/// The inputs that all others are made from.
pub(super) struct Example<'a> {
    tensors: &'a [DynTensor],
    axes: Vec<Axis>,
}

impl<'a> Example<'a> {
    pub fn new(
        tensors: &'a [DynTensor],
        shapes: &[&[Size]],
        sizings: &BTreeMap<&str, Sizing>,
    ) -> Result<Self> {
        let mut axes: Vec<Axis> = Vec::new();
        for (input, (tensor, shape)) in tensors.iter().zip(shapes).enumerate() {
            for (at, (kind, &size)) in shape.iter().zip(tensor.dims()).enumerate() {
                let &Size::Named(name) = kind else { continue };
                let sizing = sizings.get(name).cloned().unwrap_or(Sizing::Automatic);
                match axes.iter_mut().find(|axis| axis.name == name && axis.size == size) {
                    Some(axis) => axis.places.push((input, at)),
                    None => axes.push(Axis { name: name.into(), places: vec![(input, at)], size, sizing }),
                }
            }
        }
        if let Some(name) = sizings.keys().find(|&&name| axes.iter().all(|axis| axis.name != name)) {
            return Err(refusal(format!("`{name}` is given sizes, but no input has such an axis")));
        }
        if let Some(Axis { name, size, .. }) = axes.iter().find(|axis| !axis.allows(axis.size)) {
            return Err(refusal(format!(
                "the example's `{name}` has size {size}, which is not among those listed"
            )));
        }
        axes.retain(|axis| axis.sizing != Sizing::Fixed);
        match axes.iter().find(|axis| axis.size == 0) {
            Some(axis) => Err(refusal(format!("the example is empty, as its `{}` has size 0", axis.name))),
            None => Ok(Self { tensors, axes }),
        }
    }
}

/// Traces of one model. The first is at the usual sizes, and the second too, with other values.
pub(super) struct Probes {
    /// The axes that the model takes at more than one size.
    pub axes: Vec<Axis>,
    pub traces: Vec<Trace>,
    pub limits: Option<Limits>,
    /// Why an axis whose sizes were not listed is limited.
    pub limits_cause: Option<String>,
}

impl Probes {
    pub fn run(example: &Example<'_>, function: Function<'_>) -> Result<Self> {
        let mut prober = Prober { tensors: example.tensors, axes: example.axes.clone(), function };
        // It also fills what the model keeps from call to call, which would set the first trace apart.
        let first = prober
            .trace(&[], 0)
            .map_err(|panic| refusal(format!("the model panics on the example: {panic}")))?;
        if let Some(cause) = first.refusal {
            return Err(refusal(cause));
        }
        prober.avoid_ones();
        prober.axes = prober.axes.iter().flat_map(|axis| prober.independent_parts(axis)).collect();
        prober.axes.dyn_sort_by_key(|axis| axis.places[0]);
        let usual =
            |turn| prober.trace(&[], turn).map_err(|panic| refusal(format!("the model panics: {panic}")));
        let (mut traces, mut axes, mut joint) = (vec![usual(0)?, usual(1)?], Vec::new(), Vec::new());
        let mut doubts = Vec::new();
        for axis in &prober.axes {
            let (sizes, mut more): (Vec<_>, Vec<_>) = prober.vary(axis).take(SIZES_PER_AXIS).unzip();
            match sizes[..] {
                // Such as a width that the weights fix.
                [] => continue,
                [only] if !matches!(axis.sizing, Sizing::Listed(_)) => {
                    let Axis { name, size, .. } = axis;
                    return Err(refusal(format!(
                        "the model takes `{name}` at the sizes {size} and {only} alone, which are too few to tell \
                         what depends on it; keep it at the example's size with `.fixed({name})`"
                    )));
                }
                _ => {}
            }
            let largest = sizes.iter().copied().fold(axis.size, usize::max);
            doubts.push(prober.doubt(axis, largest, &traces[0], &mut more));
            joint.push((&axis.places[..], sizes));
            traces.extend(more);
            axes.push(axis.clone());
        }
        // Changing all at once tells a product of sizes from a sum.
        for turn in (0..2).filter(|_| joint.len() > 1) {
            let changes: Vec<_> =
                joint.iter().map(|(places, sizes)| (*places, sizes[turn % sizes.len()])).collect();
            traces.extend(prober.trace(&changes, turn));
        }
        number_namesakes(&mut axes);

        let mut limits_cause = doubts.iter().flatten().next().cloned();
        let mut is_limited: Vec<_> = axes
            .iter()
            .zip(&doubts)
            .map(|(axis, doubt)| doubt.is_some() || matches!(axis.sizing, Sizing::Listed(_)))
            .collect();
        let all_checked: Vec<_> = axes.iter().map(|axis| axis.sizing != Sizing::Unchecked).collect();
        let mut limits = None;
        while is_limited.contains(&true) {
            let limited = axes.iter().zip(&is_limited).filter(|(_, is_limited)| **is_limited);
            let (found, more) = prober.trace_all(limited.map(|(axis, _)| axis.clone()).collect())?;
            // A branch that only some sizes take may read another axis.
            let other_read = more.iter().find_map(|trace| first_other_read(&traces[0], trace, false));
            if other_read.is_none() || is_limited == all_checked {
                traces.extend(more);
                limits = Some(found);
                break;
            }
            (is_limited, limits_cause) = (all_checked.clone(), other_read);
        }
        Ok(Self { axes, traces, limits, limits_cause })
    }

    /// The size of an axis in each trace. The inputs are a trace's first entries.
    pub fn sizes(&self, axis: &Axis) -> Vec<i64> {
        let (input, at) = axis.places[0];
        self.traces.iter().map(|trace| trace.entries[input].dims[at] as i64).collect()
    }
}

/// The first read of a size that is at another place in the two traces or, `by_value`, gives another number.
fn first_other_read(usual: &Trace, other: &Trace, by_value: bool) -> Option<String> {
    let reads = |at: usize| [usual, other].map(|trace| trace.size_reads.get(at));
    let differing = (0..usual.size_reads.len().max(other.size_reads.len())).map(reads).find(|reads| {
        let [a, b] =
            reads.map(|read| read.map(|read| (read.caller, read.axis, by_value.then_some(&read.sizes))));
        a != b
    });
    differing?.into_iter().flatten().last().map(|read| format!("the model reads a size at {}", read.caller))
}

/// A convolution or a pool whose input has varied in `traces`, and whose output too little to tell what follows it.
fn unmoved_window<'a>(usual: &'a Trace, traces: &[Trace]) -> Option<&'a Entry> {
    let count = |at: usize, axis: usize| {
        let sizes = traces.iter().chain([usual]).filter_map(|trace| trace.entries.get(at)?.dims.get(axis));
        sizes.collect::<BTreeSet<_>>().len()
    };
    let is_unmoved =
        |(at, entry): &(usize, &Entry)| match (entry.spec.as_ref().map(|spec| &spec.kind), &entry.inputs[..])
        {
            (Some(OpKind::Conv { .. } | OpKind::MaxPool(_) | OpKind::AvgPool { .. }), &[Some(input), ..]) => {
                (2..entry.dims.len()).any(|axis| count(input, axis) > 1 && count(*at, axis) < 3)
            }
            _ => false,
        };
    usual.entries.iter().enumerate().find(is_unmoved).map(|(_, entry)| entry)
}

fn number_namesakes(axes: &mut [Axis]) {
    for at in (0..axes.len()).rev() {
        let before = axes[..at].iter().filter(|other| other.name == axes[at].name).count();
        if before > 0 {
            axes[at].name += &format!("_{}", before + 1);
        }
    }
}

struct Prober<'a> {
    tensors: &'a [DynTensor],
    axes: Vec<Axis>,
    function: Function<'a>,
}

impl Prober<'_> {
    /// The trace with the usual sizes but for `changes`, or else the model's panic. Each `turn` has other values.
    fn trace(&self, changes: &[(&[Place], usize)], turn: usize) -> Result<Trace, String> {
        let mut dims: Vec<_> = self.tensors.iter().map(|tensor| tensor.dims().to_vec()).collect();
        let usual = self.axes.iter().map(|axis| (&axis.places[..], axis.size));
        for (places, size) in usual.chain(changes.iter().copied()) {
            places.iter().for_each(|&(input, at)| dims[input][at] = size);
        }
        let inputs =
            self.tensors.iter().zip(&dims).map(|(tensor, dims)| resized(tensor, dims, turn)).collect();
        quietly(|| Trace::of(inputs, self.function))
    }

    /// A size of 1 broadcasts, and so would hide that two axes must agree.
    fn avoid_ones(&mut self) {
        for at in 0..self.axes.len() {
            let axis = &self.axes[at];
            let next = if let Sizing::Listed(sizes) = &axis.sizing {
                sizes.range(2..).next().copied()
            } else {
                Some(2)
            };
            if let Some(next) =
                next.filter(|&next| axis.size == 1 && self.trace(&[(&axis.places, next)], 0).is_ok())
            {
                self.axes[at].size = next;
            }
        }
    }

    /// A name is a role: a source's `Seq` and a target's are two axes, even where the example gives them one size.
    fn independent_parts(&self, axis: &Axis) -> Vec<Axis> {
        let count = axis.places.len();
        let part = |members: usize| {
            let places = (0..count).filter(|at| members >> at & 1 == 1).map(|at| axis.places[at]).collect();
            Axis { places, ..axis.clone() }
        };
        let moves_alone = |part: &Axis| {
            let sizes = [axis.size + 1, 2 * axis.size, axis.size - 1];
            sizes.into_iter().any(|size| size > 1 && self.trace(&[(&part.places, size)], 0).is_ok())
        };
        // The last place stays out, since it does not matter which side moves.
        let mut choices = if count > MOST_PLACES { 0..0 } else { 1..1 << (count - 1) };
        match choices.find(|&members| moves_alone(&part(members))) {
            Some(members) => {
                [members, !members].iter().flat_map(|&side| self.independent_parts(&part(side))).collect()
            }
            None => vec![axis.clone()],
        }
    }

    /// The traces at other sizes of `axis`: near and far, odd and even, and multiples for a model that takes only those.
    fn vary<'s>(&'s self, axis: &'s Axis) -> impl Iterator<Item = (usize, Trace)> + 's {
        let n = axis.size;
        let most = (LARGE_INPUT / self.largest_slice(axis)).max(4 * n);
        let near = [n + 1, 2 * n + 3, 1, n + 131, 3 * n, n + 6, n - 1, n + 37, n / 2, 2 * n, 4 * n];
        let mut seen = BTreeSet::from([0, n]);
        let usual = near.into_iter().chain(n + 2..n + 5).chain(2..n.min(9)).filter(move |&size| size <= most);
        let listed = if let Sizing::Listed(sizes) = &axis.sizing { Some(sizes) } else { None };
        let sizes = usual
            .chain(listed.into_iter().flatten().copied())
            .filter(move |&size| axis.allows(size) && seen.insert(size));
        sizes.filter_map(move |size| Some((size, self.trace(&[(&axis.places, size)], 0).ok()?)))
    }

    /// The most elements that an input has for each position of `axis`.
    fn largest_slice(&self, axis: &Axis) -> usize {
        let lens = axis.places.iter().map(|&(input, at)| (&self.tensors[input], at));
        lens.map(|(tensor, at)| tensor.len() / tensor.size(at)).fold(1, usize::max)
    }

    /// Why `traces`, at sizes of `axis` up to `largest`, do not speak for all of its sizes. It may add some.
    fn doubt(
        &self,
        axis: &Axis,
        mut largest: usize,
        usual: &Trace,
        traces: &mut Vec<Trace>,
    ) -> Option<String> {
        let read = |traces: &[Trace]| {
            let checked = traces.iter().filter(|_| axis.sizing == Sizing::Automatic);
            checked.into_iter().find_map(|trace| first_other_read(usual, trace, true))
        };
        if matches!(axis.sizing, Sizing::Listed(_)) {
            return None;
        }
        while let Some(Entry { name, caller, .. }) =
            unmoved_window(usual, traces).filter(|_| read(traces).is_none())
        {
            largest *= 2;
            let fits = largest <= HUGE_INPUT / self.largest_slice(axis);
            match fits.then(|| self.trace(&[(&axis.places, largest)], 0)) {
                Some(Ok(trace)) => traces.push(trace),
                _ if axis.sizing == Sizing::Unchecked => break,
                _ => {
                    return Some(format!(
                        "the output of `{name}` at {caller} hardly changes at the sizes that were run"
                    ));
                }
            }
        }
        read(traces)
    }

    /// The traces at every combination of sizes that a file is to accept of `axes`, but for those that panic.
    fn trace_all(&self, axes: Vec<Axis>) -> Result<(Limits, Vec<Trace>)> {
        // An axis that is not listed has the example's size, and those up to `bound`.
        let combinations = |bound: usize| {
            axes.iter().try_fold(vec![Vec::new()], |all, axis| {
                let example = self.tensors[axis.places[0].0].size(axis.places[0].1);
                let sizes = match &axis.sizing {
                    Sizing::Listed(sizes) => sizes.clone(),
                    _ => (1..=bound).chain([example]).collect(),
                };
                let longer = all
                    .iter()
                    .flat_map(|start| sizes.iter().map(move |&size| [&start[..], &[size]].concat()));
                (all.len() * sizes.len() <= MOST_COMBINATIONS).then(|| longer.collect::<Vec<_>>())
            })
        };
        let mut pending = combinations(0).ok_or_else(|| {
            refusal(format!("the listed sizes make over {MOST_COMBINATIONS} combinations; list fewer, or make an axis `unchecked`"))
        })?;
        let (mut tried, mut accepted, mut traces, mut elements) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new(), 0);
        for bound in (1..32).chain((32..=DEFAULT_TRACES + 8).step_by(8)) {
            for sizes in pending.into_iter().filter(|sizes| tried.insert(sizes.clone())) {
                let changes: Vec<_> =
                    axes.iter().map(|axis| &axis.places[..]).zip(sizes.iter().copied()).collect();
                if let Ok(trace) = self.trace(&changes, 0) {
                    let computed = trace.entries.iter().filter(|entry| !entry.inputs.is_empty());
                    elements += computed.map(|entry| entry.dims.iter().product::<usize>()).sum::<usize>();
                    accepted.insert(sizes);
                    traces.push(trace);
                }
            }
            match combinations(bound) {
                Some(next) if next.len() <= DEFAULT_TRACES && elements < DEFAULT_ELEMENTS => pending = next,
                _ => break,
            }
        }
        Ok((Limits { axes, accepted }, traces))
    }
}

/// The example repeated or cut to `dims`, so that its ids and masks stay valid.
fn resized(example: &DynTensor, dims: &[usize], turn: usize) -> DynTensor {
    let mut tensor = example.detach();
    for (axis, (&own, &size)) in example.dims().iter().zip(dims).enumerate() {
        if own > 0 && (own != size || turn > 0) {
            let positions = DynTensor::arange(size, DType::U32, tensor.device()) + turn as u32;
            tensor = tensor.index_select(axis, &(&positions - &positions / own as u32 * own as u32));
        }
    }
    if tensor.dtype().is_float() && turn > 0 { tensor + 0.125 } else { tensor }
}

/// Catches a panic in `work` and keeps it from being printed: a size that the model refuses is no fault.
fn quietly<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    thread_local! {
        static IS_QUIET: Cell<bool> = const { Cell::new(false) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_QUIET.get() {
                usual(info);
            }
        }));
    });
    let before = IS_QUIET.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_QUIET.set(before);
    outcome.map_err(|panic| panic_text(&*panic).into())
}
