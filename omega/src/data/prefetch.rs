//! Making numbered things ahead of their use.

use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

/// Gives `make(i)` for each `i` of a range, in order. Workers take turns, and each runs at most two items ahead.
pub(super) struct Prefetch<T> {
    workers: Vec<(Receiver<T>, JoinHandle<()>)>,
    turn: usize,
}

impl<T: Send + 'static> Prefetch<T> {
    pub fn start(items: Range<usize>, workers: usize, make: Arc<dyn Fn(usize) -> T + Send + Sync>) -> Self {
        let start = |worker| {
            let (sender, receiver) = sync_channel(1);
            let (own, make) = (items.clone().skip(worker).step_by(workers), Arc::clone(&make));
            (receiver, thread::spawn(move || drop(own.map(&*make).try_for_each(|item| sender.send(item)))))
        };
        Self { workers: (0..workers.min(items.len())).map(start).collect(), turn: 0 }
    }
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if let Ok(item) = self.workers.get(self.turn)?.0.recv() {
            self.turn = (self.turn + 1) % self.workers.len();
            return Some(item);
        }
        let (_, ended) = self.workers.swap_remove(self.turn);
        self.stop();
        ended.join().map_or_else(|panic| resume_unwind(panic), |()| None)
    }
}

impl<T> Prefetch<T> {
    fn stop(&mut self) {
        for (receiver, worker) in self.workers.drain(..) {
            drop(receiver);
            // A panic on an item that nobody will ask for is of no concern.
            let _ = worker.join();
        }
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
