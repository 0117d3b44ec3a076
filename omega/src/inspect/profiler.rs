//! Charges each moment of a thread to the op and the layer that it was spent in.

use std::collections::BTreeMap;
use std::time::Instant;

use super::profile::{Cost, Profile};
use super::tree::{Calls, Tree};
use crate::debug::partial_debug;
use crate::tape::watch::{Needs, Watcher, Watching, Work};
use crate::{Device, DynTensor, Module};

/// Measures the time and memory of each op and each layer that this thread runs, forward and backward.
///
/// It changes no result. Layers stay fused, so a convolution's figures include its fused ReLU.
/// A GPU is waited for after each op.
///
/// ```
/// use omega::inspect::Profiler;
/// use omega::prelude::*;
///
/// let model = <network![Linear<4, 8>, Tanh, Linear<8, 2>]>::new();
/// let profiler = Profiler::start(&model);
/// model.forward(Tensor::<shape![Batch, 4]>::ones(&[5]), &Ctx::train(0)).sum_all().backward();
/// let profile = profiler.finish();
/// assert_eq!(profile.layer("0").unwrap().forward_bytes, 5 * 8 * 4);
/// println!("{profile}");
/// ```
#[must_use]
pub struct Profiler(Watching<Meter>);

partial_debug!(Profiler {});

impl Profiler {
    /// Starts to measure. Layers are known by their addresses, so `model` may train but must not move.
    pub fn start(model: &impl Module) -> Self {
        Self::of_tree(Tree::of(model))
    }

    fn of_tree(mut tree: Tree) -> Self {
        // Holding the weights would make the optimizer copy them.
        let device =
            std::mem::take(&mut tree.tensors).first().map_or(Device::CPU, |held| held.value.device());
        wait(device);
        Self(Watching::start(Meter {
            calls: Calls::new(&tree),
            layers: vec![Cost::default(); tree.layers.len() + 1],
            ops: BTreeMap::new(),
            tree,
            device,
            open: Vec::new(),
            charged: Instant::now(),
            used_bytes: device.used_bytes(),
            peak_bytes: 0,
        }))
    }

    /// Stops, and gives the figures.
    pub fn finish(self) -> Profile {
        let mut meter = self.0.0.borrow_mut();
        meter.charge();
        let Meter { tree, ops, layers, peak_bytes, .. } = &mut *meter;
        Profile::new(std::mem::take(tree), std::mem::take(ops), std::mem::take(layers), *peak_bytes)
    }
}

/// The name under which the time between ops is listed.
const BETWEEN_OPS: &str = "(between ops)";

struct Meter {
    tree: Tree,
    calls: Calls,
    device: Device,
    ops: BTreeMap<&'static str, Cost>,
    /// By the marks of their tensors: first what lies outside the model, then each layer without those in it.
    layers: Vec<Cost>,
    open: Vec<Account>,
    charged: Instant,
    /// The memory in use at the last charge, and the most that it has been at one.
    used_bytes: usize,
    peak_bytes: usize,
}

/// Whom time and memory are charged to.
#[derive(Clone, Copy, Default)]
struct Account {
    mark: usize,
    /// `None` for a layer's own time.
    op: Option<&'static str>,
    is_backward: bool,
}

impl Meter {
    fn account(&self) -> Account {
        self.open.last().copied().unwrap_or_default()
    }

    fn costs(&mut self, Account { mark, op, .. }: Account) -> [&mut Cost; 2] {
        [self.ops.entry(op.unwrap_or(BETWEEN_OPS)).or_default(), &mut self.layers[mark]]
    }

    /// Charges the time and the growth in memory since the last charge to the innermost work.
    fn charge(&mut self) {
        wait(self.device);
        let (account, now) = (self.account(), Instant::now());
        let time = now - std::mem::replace(&mut self.charged, now);
        for cost in self.costs(account) {
            *if account.is_backward { &mut cost.backward } else { &mut cost.forward } += time;
        }
        let before = std::mem::replace(&mut self.used_bytes, self.device.used_bytes());
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        if account.mark > 0 && !account.is_backward {
            self.layers[account.mark].held_bytes += self.used_bytes as i64 - before as i64;
        }
    }
}

/// A failure is left for the next read of a value, which reports it.
fn wait(device: Device) {
    _ = device.synchronize();
}

impl Watcher for Meter {
    fn needs(&self) -> Needs {
        Needs::SPANS | Needs::MARKS
    }

    fn begin(&mut self, work: Work<'_>) -> bool {
        let outer = self.account();
        let account = match work {
            // The ops that a rule or a task is written in are part of it.
            Work::Op(..) | Work::Layer(_) if outer.op.is_some() => return false,
            Work::Op(op, _) => Account { op: Some(op.name()), ..outer },
            Work::Layer(part) => {
                let Some(layer) = self.calls.enter(&self.tree, part) else { return false };
                self.layers[layer + 1].calls += 1;
                Account { mark: layer + 1, ..outer }
            }
            Work::Rule(op, mark) => {
                let mark = Some(mark as usize).filter(|&mark| mark < self.layers.len()).unwrap_or(0);
                Account { mark, op: Some(op.name()), is_backward: true }
            }
            Work::Backward(name) => Account { mark: outer.mark, op: Some(name), is_backward: true },
            Work::Task(name) => Account { op: Some(name), ..outer },
        };
        if !matches!(work, Work::Layer(_) | Work::Rule(..)) {
            self.costs(account)[0].calls += 1;
        }
        self.charge();
        self.open.push(account);
        true
    }

    fn output(&mut self, tensor: &mut DynTensor) {
        let account = self.account();
        if account.op.is_none() {
            return;
        }
        tensor.mode.mark = account.mark as u32;
        // A view shares its values with another tensor.
        if tensor.array.is_writable() {
            let bytes = tensor.array.bytes() as u64;
            for cost in self.costs(account) {
                *if account.is_backward { &mut cost.backward_bytes } else { &mut cost.forward_bytes } +=
                    bytes;
            }
        }
    }

    fn end(&mut self) {
        self.charge();
        if self.open.pop().is_some_and(|account| account.op.is_none()) {
            self.calls.leave();
        }
    }
}
