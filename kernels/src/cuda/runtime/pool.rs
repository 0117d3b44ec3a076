//! Which memory is in use, which is cached, and which belongs to a graph.

use super::arena::Arena;
use super::free_list::FreeList;
use super::{Gpu, switch};
use crate::Result;
use cudarc::driver::DriverError;
use std::ops::Range;

const ALIGNMENT: u64 = 512;

/// Smaller blocks have an arena of their own, where one that lives long splits no large range.
const LARGE: u64 = 1 << 20;

pub(super) struct Pool {
    /// Off for memory checkers, which need each buffer's exact size and life.
    pub caches: bool,
    arenas: [Arena; 2],
    graphs: Vec<Workspace>,
    pub used: u64,
    pub peak: u64,
}

/// What a graph's work uses only in passing. It counts as in use, and only that graph's recording takes from it.
struct Workspace {
    graph: u64,
    free: [FreeList; 2],
    is_evictable: bool,
}

fn class(len: u64) -> usize {
    usize::from(len >= LARGE)
}

impl Pool {
    pub fn new() -> Self {
        let caches = switch("OMEGA_CUDA_MEMORY_CACHE").unwrap_or(true);
        Self { caches, arenas: Default::default(), graphs: Vec::new(), used: 0, peak: 0 }
    }

    pub fn reserved(&self) -> u64 {
        self.arenas.iter().map(|arena| arena.reserved).sum()
    }

    pub fn block_size(&self, bytes: usize) -> u64 {
        (bytes as u64).next_multiple_of(if self.caches { ALIGNMENT } else { 1 })
    }

    /// A block from the cache, for the recording `graph` unless that is 0.
    pub fn take(&mut self, len: u64, graph: u64) -> Option<u64> {
        if !self.caches {
            return None;
        }
        let reused = self.workspace(graph).and_then(|own| own.free[class(len)].take(len));
        reused.or_else(|| self.arenas[class(len)].free.take(len).inspect(|_| self.count(len)))
    }

    /// A block from the driver. The GPU is bound.
    pub fn take_fresh(&mut self, gpu: &Gpu, len: u64) -> std::result::Result<u64, DriverError> {
        let arena = &mut self.arenas[class(len)];
        let start = if self.caches {
            arena.grow(gpu, len)?;
            arena.free.take(len).expect("the arena has grown")
        } else {
            arena.segment(len)?
        };
        self.count(len);
        Ok(start)
    }

    fn count(&mut self, len: u64) {
        self.used += len;
        self.peak = self.peak.max(self.used);
    }

    /// Takes back a block that was taken for `graph`.
    pub fn give(&mut self, block: Range<u64>, graph: u64) {
        let len = block.end - block.start;
        match self.workspace(graph) {
            Some(own) => own.free[class(len)].give(block),
            None => self.cache(class(len), block),
        }
    }

    fn cache(&mut self, class: usize, range: Range<u64>) {
        self.used -= range.end - range.start;
        self.arenas[class].free.give(range);
    }

    /// Hands the cache back to the driver. The GPU is bound, and its work is done.
    pub fn shrink(&mut self) -> Result<()> {
        self.arenas.iter_mut().try_for_each(Arena::shrink)
    }

    fn workspace(&mut self, graph: u64) -> Option<&mut Workspace> {
        self.graphs.iter_mut().find(|own| own.graph == graph)
    }

    pub fn add_graph(&mut self, graph: u64) {
        self.graphs.push(Workspace { graph, free: Default::default(), is_evictable: false });
    }

    pub fn has_graph(&mut self, graph: u64) -> bool {
        self.workspace(graph).is_some()
    }

    pub fn allow_eviction(&mut self, graph: u64) {
        if let Some(own) = self.workspace(graph) {
            own.is_evictable = true;
        }
    }

    pub fn remove_graph(&mut self, graph: u64) {
        let Some(index) = self.graphs.iter().position(|own| own.graph == graph) else { return };
        for (class, free) in self.graphs.remove(index).free.iter().enumerate() {
            free.ranges().for_each(|range| self.cache(class, range));
        }
    }

    /// Moves the oldest evictable graph's workspace to the cache, and tells whether there was one.
    pub fn evict_graph(&mut self) -> bool {
        let oldest = self.graphs.iter().find(|own| own.is_evictable).map(|own| own.graph);
        oldest.map(|graph| self.remove_graph(graph)).is_some()
    }
}
