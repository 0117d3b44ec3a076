//! Tracing a model at several sizes of each named axis.
//!
//! A trace holds plain numbers, where the model had `x.size(1) - 1`. Only other traces can tell which those are.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::refusal;
use crate::error::panic_text;
use crate::shape::Size;
use crate::tape::trace::Trace;
use crate::{DType, DynTensor, Result};

/// How many other sizes an axis is traced at, if the model takes so many.
const SIZES_PER_AXIS: usize = 7;

/// No input is grown past this many elements, or past four times the example's.
const LARGE_INPUT: usize = 1 << 19;

/// Beyond this many places, those of one name and size are not told apart.
const MOST_PLACES: usize = 8;

type Function<'a> = &'a dyn Fn(Vec<DynTensor>) -> Vec<DynTensor>;

/// An input's number, and one of its axes.
type Place = (usize, usize);

/// Axes of the inputs that always have one size.
#[derive(Clone)]
pub(super) struct Axis {
    pub name: String,
    pub places: Vec<Place>,
    /// The size that it has while others are varied.
    size: usize,
}

/// The inputs that all others are made from.
pub(super) struct Example<'a> {
    tensors: &'a [DynTensor],
    axes: Vec<Axis>,
}

impl<'a> Example<'a> {
    pub fn new(tensors: &'a [DynTensor], shapes: &[&[Size]], fixed: &[&str]) -> Result<Self> {
        let mut axes: Vec<Axis> = Vec::new();
        for (input, (tensor, shape)) in tensors.iter().zip(shapes).enumerate() {
            for (at, (kind, &size)) in shape.iter().zip(tensor.dims()).enumerate() {
                let &Size::Named(name) = kind else { continue };
                match axes.iter_mut().find(|axis| axis.name == name && axis.size == size) {
                    Some(axis) => axis.places.push((input, at)),
                    None => axes.push(Axis { name: name.into(), places: vec![(input, at)], size }),
                }
            }
        }
        if let Some(name) = fixed.iter().find(|&&name| axes.iter().all(|axis| axis.name != name)) {
            return Err(refusal(format!("`{name}` is to be fixed, but no input has such an axis")));
        }
        axes.retain(|axis| !fixed.contains(&&*axis.name));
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
        let usual =
            |turn| prober.trace(&[], turn).map_err(|panic| refusal(format!("the model panics: {panic}")));
        let (mut traces, mut axes, mut joint) = (vec![usual(0)?, usual(1)?], Vec::new(), Vec::new());
        for axis in &prober.axes {
            let (sizes, more): (Vec<_>, Vec<_>) = prober.vary(axis).take(SIZES_PER_AXIS).unzip();
            match sizes[..] {
                // Such as a width that the weights fix.
                [] => continue,
                [only] => {
                    let Axis { name, size, .. } = axis;
                    return Err(refusal(format!(
                        "the model takes `{name}` at the sizes {size} and {only} alone, which are too few to tell \
                         what depends on it; keep it at the example's size with `.fixed({name})`"
                    )));
                }
                _ => joint.push((&axis.places[..], sizes)),
            }
            traces.extend(more);
            axes.push(axis.clone());
        }
        // Changing all at once tells a product of sizes from a sum.
        for turn in (0..2).filter(|_| joint.len() > 1) {
            let changes: Vec<_> = joint.iter().map(|(places, sizes)| (*places, sizes[turn])).collect();
            traces.extend(prober.trace(&changes, turn));
        }
        number_namesakes(&mut axes);
        Ok(Self { axes, traces })
    }

    /// The size of an axis in each trace. The inputs are a trace's first entries.
    pub fn sizes(&self, axis: &Axis) -> Vec<i64> {
        let (input, at) = axis.places[0];
        self.traces.iter().map(|trace| trace.entries[input].dims[at] as i64).collect()
    }
}

fn number_namesakes(axes: &mut [Axis]) {
    axes.sort_by_key(|axis| axis.places[0]);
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

    /// A size of 1 stretches in a broadcast, and so would hide that two axes must agree.
    fn avoid_ones(&mut self) {
        for at in 0..self.axes.len() {
            if self.axes[at].size == 1 && self.trace(&[(&self.axes[at].places, 2)], 0).is_ok() {
                self.axes[at].size = 2;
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
        let lens = axis.places.iter().map(|&(input, at)| (&self.tensors[input], at));
        let largest_slice = lens.map(|(tensor, at)| tensor.len() / tensor.size(at)).max().unwrap_or(1);
        let most = (LARGE_INPUT / largest_slice.max(1)).max(4 * n);
        let near = [n + 1, 2 * n + 3, 1, n + 131, 3 * n, n + 6, n - 1, n + 37, n / 2, 2 * n, 4 * n];
        let mut seen = vec![0, n];
        let sizes = near.into_iter().chain(n + 2..n + 5).chain(2..n.min(9)).filter(move |&size| {
            seen.push(size);
            size <= most && !seen[..seen.len() - 1].contains(&size)
        });
        sizes.filter_map(move |size| Some((size, self.trace(&[(&axis.places, size)], 0).ok()?)))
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
