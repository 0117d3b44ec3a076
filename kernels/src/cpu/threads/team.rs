//! Helpers on rayon's threads that stay awake from one kernel to the next.
//!
//! Handing work to rayon from outside puts the caller to sleep and wakes a worker, which takes longer than
//! many kernels do. Here each calling thread has a team. It posts a job and starts on it at once; helpers
//! join as they arrive, and then watch for the next job for a while. Nobody waits for a helper to arrive, so
//! a busy pool only makes a job slower.

use super::{Flushed, part};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long a helper watches for the next job.
const PATIENCE: Duration = Duration::from_micros(500);

/// How long a helper takes new jobs before it gives its thread back, so that rayon's other work gets a turn.
const SHIFT: Duration = Duration::from_millis(20);

thread_local! {
    static TEAM: Arc<Team> = Arc::new(Team::new(super::count()));
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
}

struct Team {
    /// The open job, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// How many jobs have been posted.
    posted: AtomicUsize,
    /// How many helpers may hold a reference to the job.
    visitors: Padded<AtomicUsize>,
    /// The first is the caller's.
    workers: Box<[Padded<Worker>]>,
}

/// Keeps a value off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Default)]
struct Worker {
    occupied: AtomicBool,
    /// The next task of this worker's share. With the same share in every job, a thread finds in its own cache
    /// what it wrote in the last one.
    next: AtomicUsize,
}

struct Job<'a> {
    tasks: usize,
    task: &'a (dyn Fn(usize) + Sync),
    workers: usize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Runs the tasks with this thread's team, unless it has none to call on.
pub(super) fn share(tasks: usize, task: &(dyn Fn(usize) + Sync)) -> bool {
    !IN_TASK.get() && TEAM.try_with(|team| team.lead(tasks, task)).is_ok()
}

/// Waits a moment. A thread that shares its core lets the others run.
fn pause(round: &mut u32) {
    *round = round.wrapping_add(1);
    if round.is_multiple_of(128) { std::thread::yield_now() } else { std::hint::spin_loop() }
}

impl Team {
    fn new(threads: usize) -> Self {
        Self {
            job: AtomicPtr::default(),
            posted: AtomicUsize::new(0),
            visitors: Padded::default(),
            workers: (0..threads).map(|_| Padded::default()).collect(),
        }
    }

    fn lead(self: &Arc<Self>, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let job = Job { tasks, task, workers: self.workers.len().min(tasks), panic: Mutex::new(None) };
        let workers = self.workers[..job.workers].iter().enumerate();
        for (index, Padded(worker)) in workers.clone() {
            worker.next.store(part(tasks, job.workers, index).start, Relaxed);
        }
        self.job.store((&raw const job).cast_mut().cast(), SeqCst);
        self.posted.fetch_add(1, Release);
        for (index, Padded(worker)) in workers.skip(1) {
            if !worker.occupied.load(SeqCst) {
                worker.occupied.store(true, Relaxed);
                let team = Arc::clone(self);
                rayon_core::spawn(move || team.help(index));
            }
        }
        self.work(&job, 0);
        self.job.store(std::ptr::null_mut(), SeqCst);
        let mut round = 0;
        while self.visitors.0.load(SeqCst) != 0 {
            pause(&mut round);
        }
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }

    fn help(&self, worker: usize) {
        let _flushed = Flushed::new();
        let arrived = Instant::now();
        loop {
            let posted = self.posted.load(Acquire);
            self.visit(worker);
            let idle_since = Instant::now();
            if idle_since - arrived > SHIFT || !self.await_job(posted, idle_since) {
                break;
            }
        }
        self.workers[worker].0.occupied.store(false, SeqCst);
        // A job that was posted while the worker still looked occupied has called no other helper.
        self.visit(worker);
    }

    fn await_job(&self, posted: usize, idle_since: Instant) -> bool {
        let mut round = 0;
        while self.posted.load(Relaxed) == posted {
            pause(&mut round);
            if round.is_multiple_of(64) && idle_since.elapsed() > PATIENCE {
                return false;
            }
        }
        true
    }

    fn visit(&self, worker: usize) {
        self.visitors.0.fetch_add(1, SeqCst);
        // SAFETY: the caller withdraws its job and then waits until there are no visitors, and nothing in
        // between unwinds. So a job that a visitor finds outlives the visit.
        if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() }
            && worker < job.workers
        {
            self.work(job, worker);
        }
        self.visitors.0.fetch_sub(1, Release);
    }

    /// Does this worker's share, then what is left of the others'.
    fn work(&self, job: &Job<'_>, worker: usize) {
        let was_in_task = IN_TASK.replace(true);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for owner in (worker..job.workers).chain(0..worker) {
                let (next, end) = (&self.workers[owner].0.next, part(job.tasks, job.workers, owner).end);
                while next.load(Relaxed) < end {
                    let index = next.fetch_add(1, Relaxed);
                    if index < end {
                        (job.task)(index);
                    }
                }
            }
        }));
        IN_TASK.set(was_in_task);
        if let Err(panic) = outcome {
            job.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    }
}
