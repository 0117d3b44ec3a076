//! Starting replicas, and turning the way that they end into one result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Replica;
use super::group::{Group, Mailbox, Message};
use crate::error::panic_text;
use crate::{Device, Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// That of a main thread, so that what runs alone runs as a replica too.
const STACK_BYTES: usize = 8 << 20;

const MOST_THREADS: usize = 1024;

impl Replica {
    /// Runs `work` as `count` replicas on threads, and gives their results by rank.
    ///
    /// Each gets an equal share of the threads that kernels use. If any fails or panics, the result is its error.
    pub fn threads<T: Send>(count: usize, work: impl Fn(Replica) -> Result<T> + Sync) -> Result<Vec<T>> {
        let members = Member::on_threads(count)?;
        let endings: Vec<_> = thread::scope(|scope| {
            let running: Vec<_> = members.iter().map(|member| scope.spawn(|| member.run(&work))).collect();
            running.into_iter().map(|thread| thread.join().expect("`run` catches panics")).collect()
        });
        let (mut results, mut first_echo) = (Vec::new(), None);
        for ending in endings {
            match ending {
                Ending::Done(result) => results.push(result),
                Ending::Failed(error) => return Err(error),
                Ending::Stopped(error) => _ = first_echo.get_or_insert(error),
            }
        }
        first_echo.map_or(Ok(results), Err)
    }

    /// Runs `work` as one replica for each of this machine's GPUs, which [`gpu`](Self::gpu) gives it.
    pub fn gpus<T: Send>(work: impl Fn(Replica) -> Result<T> + Sync) -> Result<Vec<T>> {
        Device::cuda(0)?;
        Self::threads(Device::gpus().len(), work)
    }

    /// Runs `work` as one of the processes that `mpirun` started, or as a [`single`](Self::single) replica in a
    /// program that was started without it. A process can join a job once.
    ///
    /// It returns when every process has finished its `work`, with an error if any failed. Several processes need
    /// the cargo feature `mpi`.
    pub fn mpi<T: Send>(work: impl FnOnce(Replica) -> Result<T> + Send) -> Result<T> {
        let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].iter().find_map(env::var_os);
        let is_launched = size.is_some() || env::var_os("PMIX_RANK").is_some();
        if !is_launched || (cfg!(not(feature = "mpi")) && size.is_some_and(|size| size == "1")) {
            return work(Self::single());
        }
        #[cfg(feature = "mpi")]
        return super::mpi::join(work);
        #[cfg(not(feature = "mpi"))]
        Err(Error::Replica(
            "this program was started as one of an MPI job's processes, but was built without omega's `mpi` \
             feature; turn it on and build again"
                .into(),
        ))
    }
}

/// How one replica's function ended.
pub(super) enum Ending<T> {
    Done(T),
    /// By an error or a panic of its own.
    Failed(Error),
    /// Because a collective failed.
    Stopped(Error),
}

/// A replica that is ready to run, with the threads for its kernels.
pub(super) struct Member {
    pub group: Arc<Group>,
    pub pool: ThreadPool,
}

impl Member {
    fn on_threads(count: usize) -> Result<Vec<Self>> {
        if !(1..=MOST_THREADS).contains(&count) {
            return Err(Error::Invalid(format!("there must be 1 to {MOST_THREADS} replicas, not {count}")));
        }
        let (timeout, share) = (timeout()?, (rayon::current_num_threads() / count).max(1));
        let mailboxes: Arc<[_]> = (0..count).map(|_| Mailbox::new(count)).collect();
        let member = |rank: usize| {
            let (mailbox, all) = (Arc::clone(&mailboxes[rank]), Arc::clone(&mailboxes));
            let post = Box::new(move |messages: Vec<(usize, Message)>| {
                messages.into_iter().for_each(|(to, message)| all[to].deliver(rank, message));
            });
            let group = Group::new(rank, rank, true, timeout, mailbox, post);
            Ok(Self { group, pool: pool(share, format!("replica {rank}"))? })
        };
        (0..count).map(member).collect()
    }

    /// Calls `work`, and sends the others its exit status however it ends.
    pub fn run<T: Send>(&self, work: impl FnOnce(Replica) -> Result<T> + Send) -> Ending<T> {
        let (replica, rank) = (Replica(Arc::clone(&self.group)), self.group.rank);
        let outcome = self.pool.install(|| catch_unwind(AssertUnwindSafe(|| work(replica))));
        let (cause, ending) = match (self.group.failure(), outcome) {
            (Some(cause), _) => (Some(cause.clone()), Ending::Stopped(Error::Replica(cause))),
            (None, Ok(Ok(result))) => (None, Ending::Done(result)),
            (None, Ok(Err(error))) => {
                (Some(format!("replica {rank} failed: {error}")), Ending::Failed(error))
            }
            (None, Err(panic)) => {
                let cause = format!("replica {rank} panicked: {}", panic_text(&*panic));
                (Some(cause.clone()), Ending::Failed(Error::Replica(cause)))
            }
        };
        self.group.leave(cause);
        ending
    }
}

/// Kernels that are called on one of its threads use its threads alone.
pub(super) fn pool(threads: usize, name: String) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    let built = builder.thread_name(move |_| name.clone()).build();
    built.map_err(|error| Error::Replica(format!("a replica's threads could not be started: {error}")))
}

/// How long a replica waits in a collective for another that is alive.
pub(super) fn timeout() -> Result<Duration> {
    let Ok(text) = env::var("OMEGA_REPLICA_TIMEOUT") else { return Ok(DEFAULT_TIMEOUT) };
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or_else(|| {
        Error::Invalid(format!("OMEGA_REPLICA_TIMEOUT must be a number of seconds above 0, not `{text}`"))
    })
}
