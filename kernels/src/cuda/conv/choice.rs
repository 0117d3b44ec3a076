//! Which method does a convolution.
//!
//! A small one takes the first method that works. For a large one the methods race once, and the winner is
//! kept in the cache on disk, because methods differ in rounding and a new process must give bit-identical results.
//! A checkpoint carries the choices to a machine that does not have that cache.

use super::{Method, Operands, Pass, Task, three_by_three};
use crate::Result;
use crate::cuda::{Gpu, Path, cached, cudnn, lock, switch, trust};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

/// The fewest multiply-adds that are worth a race.
const LARGE: usize = 1 << 29;

/// How many of cuDNN's suggestions enter a race.
const SUGGESTIONS: usize = 12;

static CHOSEN: LazyLock<Mutex<Chosen>> = LazyLock::new(Mutex::default);

/// Each key starts with a GPU's number.
#[derive(Default)]
struct Chosen {
    methods: HashMap<(usize, Task), Arc<Method>>,
    /// The names of those methods and of restored ones, by [`task_key`].
    names: BTreeMap<(usize, String), String>,
    /// A recorded graph may still use these.
    replaced: Vec<Arc<Method>>,
}

/// It may write the pass's result any number of times.
pub(super) fn method(gpu: &Gpu, task: &Task, operands: Operands) -> Result<Arc<Method>> {
    if trust::is_checking() {
        return Ok(Arc::new(for_check(gpu, task, operands)));
    }
    // cuDNN fills the cells between windows by multiplying with zero, which a NaN survives.
    if task.pass == Pass::InputGrad && (0..2).any(|i| task.shape.window.stride[i] > task.shape.kernel[i]) {
        return Ok(Arc::new(plain(task)));
    }
    // Asked before the lock, since a path's first check convolves too.
    if !gpu.trusts(Path::Cudnn) || three_by_three::suits(gpu, task) && !gpu.trusts(Path::Conv3x3) {
        return Ok(Arc::new(plain(task)));
    }
    // Other threads wait for a race, which they would disturb.
    let mut chosen = lock(&CHOSEN);
    if let Some(known) = chosen.methods.get(&(gpu.ordinal, *task)) {
        return Ok(known.clone());
    }
    let key = (gpu.ordinal, task_key(gpu, task));
    let restored = chosen.names.get(&key).and_then(|name| named(gpu, task, operands, name));
    let (name, method) = restored.map_or_else(|| choose(gpu, task, operands), Ok)?;
    chosen.names.insert(key, name);
    Ok(chosen.methods.entry((gpu.ordinal, *task)).or_insert(Arc::new(method)).clone())
}

/// The method that a self-check has turned on, which is not remembered.
fn for_check(gpu: &Gpu, task: &Task, operands: Operands) -> Method {
    let mut plans = if gpu.trusts(Path::Cudnn) { cudnn::plans(gpu, task, 1) } else { Vec::new() };
    let own = (three_by_three::suits(gpu, task) && gpu.trusts(Path::Conv3x3)).then_some(Method::ThreeByThree);
    let fast = plans.pop().map(Method::Cudnn).or(own);
    fast.filter(|method| method.works(gpu, task, operands)).unwrap_or_else(|| plain(task))
}

impl Gpu {
    /// A line for each task: its key and its method's name.
    pub(crate) fn conv_choices(&self) -> String {
        let chosen = lock(&CHOSEN);
        let own = chosen.names.iter().filter(|((ordinal, _), _)| *ordinal == self.ordinal);
        own.map(|((_, key), name)| format!("{key} {name}\n")).collect()
    }

    pub(crate) fn restore_conv_choices(&self, choices: &str) {
        let Chosen { methods, names, replaced } = &mut *lock(&CHOSEN);
        let mut changed = HashSet::new();
        for (key, name) in choices.lines().filter_map(|line| line.split_once(' ')) {
            if names.insert((self.ordinal, key.into()), name.into()).is_some_and(|old| old != name) {
                changed.insert(key);
            }
        }
        let outdated = methods.extract_if(|(ordinal, task), _| {
            *ordinal == self.ordinal && changed.contains(&*task_key(self, task))
        });
        replaced.extend(outdated.map(|(_, method)| method));
    }
}

/// FNV-1a of all that a choice depends on. The standard library's hash may change with the compiler.
fn task_key(gpu: &Gpu, task: &Task) -> String {
    let text = format!("{task:?} {} {:?}", gpu.name, cudnn::version(gpu));
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}

fn named(gpu: &Gpu, task: &Task, operands: Operands, name: &str) -> Option<(String, Method)> {
    let mut methods = candidates(gpu, task, SUGGESTIONS);
    let index = (0..methods.len()).find(|&index| unique_name(&methods, index) == name)?;
    methods[index].works(gpu, task, operands).then(|| (name.into(), methods.swap_remove(index)))
}

fn choose(gpu: &Gpu, task: &Task, operands: Operands) -> Result<(String, Method)> {
    let large = task.shape.pixels().saturating_mul(task.shape.weight_len()) >= LARGE;
    let races = large && !gpu.is_recording() && switch("OMEGA_CONV_RACE").unwrap_or(true);
    let mut methods = candidates(gpu, task, if races { SUGGESTIONS } else { 1 });
    let winner = if races && methods.len() > 1 {
        let names: Vec<_> = methods.iter().map(Method::name).collect();
        let key = (task, &gpu.name, cudnn::version(gpu), &names);
        let race = || Ok(vec![race(gpu, task, operands, &methods)? as u8]);
        cached("conv", key, race)?.first().map_or(0, |&index| usize::from(index)).min(methods.len() - 1)
    } else {
        methods.iter().position(|method| method.works(gpu, task, operands)).unwrap_or(0)
    };
    Ok((unique_name(&methods, winner), methods.swap_remove(winner)))
}

/// cuDNN may suggest one engine several times, with different settings.
fn unique_name(methods: &[Method], index: usize) -> String {
    let name = methods[index].name();
    format!("{name}.{}", methods[..index].iter().filter(|other| other.name() == name).count())
}

/// The usual winner comes first, and the last one always works.
fn candidates(gpu: &Gpu, task: &Task, suggestions: usize) -> Vec<Method> {
    let mut methods: Vec<_> = cudnn::plans(gpu, task, suggestions).into_iter().map(Method::Cudnn).collect();
    methods.extend(three_by_three::suits(gpu, task).then_some(Method::ThreeByThree));
    methods.push(plain(task));
    methods
}

fn plain(Task { shape, .. }: &Task) -> Method {
    if shape.groups > 1 && shape.groups == shape.in_channels { Method::Depthwise } else { Method::Unfolded }
}

/// The index of the fastest method.
fn race(gpu: &Gpu, task: &Task, operands: Operands, methods: &[Method]) -> Result<usize> {
    let time = |method: &Method, runs: u32| -> Result<Duration> {
        gpu.wait()?;
        let start = Instant::now();
        let ran = (0..runs).try_for_each(|_| method.run(gpu, task, operands));
        gpu.wait()?;
        Ok(if ran.is_ok() { start.elapsed() / runs } else { Duration::MAX })
    };
    let mut times = Vec::new();
    for method in methods {
        // The first run loads code and allocates.
        time(method, 1)?;
        times.push(time(method, 1)?);
    }
    // Contenders take turns, so that a change of clock speed meets them all.
    for _ in 0..3 {
        let limit = times.iter().min().map_or(Duration::MAX, |best| best.saturating_mul(2));
        for (method, best) in methods.iter().zip(&mut times).filter(|(_, best)| **best < limit) {
            *best = time(method, 6)?.min(*best);
        }
    }
    Ok((0..methods.len()).min_by_key(|&index| times[index]).unwrap_or(0))
}

impl Method {
    /// cuDNN may accept a plan and then refuse to run it.
    fn works(&self, gpu: &Gpu, task: &Task, operands: Operands) -> bool {
        !matches!(self, Self::Cudnn(_)) || self.run(gpu, task, operands).is_ok()
    }

    fn name(&self) -> String {
        match self {
            Self::Cudnn(plan) => format!("e{}", plan.engine),
            Self::ThreeByThree => "3x3".into(),
            Self::Depthwise => "depthwise".into(),
            Self::Unfolded => "unfolded".into(),
        }
    }
}
