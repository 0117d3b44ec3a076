//! The one step that every collective is made of: each replica sends a payload to each other, and takes one from each.
//!
//! A payload carries the name of its collective, and a replica that ends sends its exit status. So one that waits always
//! learns why the payload that it wants will never come.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use omega_kernels::Array;

use crate::{Error, Result};

/// What one replica gives another in an exchange.
#[derive(Clone, Default)]
pub(super) struct Payload {
    pub bytes: Arc<[u8]>,
    /// A row of `f32` on the CPU, which threads hand over without a copy.
    pub values: Option<Array>,
}

impl From<&[u8]> for Payload {
    fn from(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), values: None }
    }
}

#[derive(Clone)]
pub(super) enum Message {
    /// A part in the collective that the text describes.
    Part(Arc<str>, Payload),
    /// The sender's last message, with the cause if the job has failed.
    Exit(Option<String>),
}

/// The messages that one replica has been sent.
pub(super) struct Mailbox {
    contents: Mutex<Contents>,
    changed: Condvar,
}

struct Contents {
    /// By sender.
    queues: Vec<VecDeque<Message>>,
    /// Why no exchange can succeed any more.
    failure: Option<String>,
}

impl Mailbox {
    pub fn new(count: usize) -> Arc<Self> {
        let contents = Contents { queues: vec![VecDeque::new(); count], failure: None };
        Arc::new(Self { contents: contents.into(), changed: Condvar::new() })
    }

    pub fn deliver(&self, sender: usize, message: Message) {
        self.lock().queues[sender].push_back(message);
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    /// A replica that has left and has no payload waiting, with the cause that it gave.
    fn gone(&self) -> Option<(usize, &Option<String>)> {
        let exits = self.queues.iter().enumerate().filter_map(|(rank, queue)| match queue.front()? {
            Message::Exit(cause) => Some((rank, cause)),
            Message::Part(..) => None,
        });
        exits.min_by_key(|(_, cause)| cause.is_none())
    }

    fn missing(&self) -> Option<usize> {
        self.queues.iter().position(VecDeque::is_empty)
    }
}

/// Sends each message to the replica with its number, and does not wait.
pub(super) type Post = Box<dyn Fn(Vec<(usize, Message)>) + Send + Sync>;

/// One replica's place among the others.
pub(super) struct Group {
    pub rank: usize,
    pub count: usize,
    /// Its number among those on the same machine.
    pub local_rank: usize,
    /// Whether the others are threads of this process.
    pub shares_process: bool,
    /// How long it waits for another that is alive.
    pub timeout: Duration,
    mailbox: Arc<Mailbox>,
    post: Post,
    #[cfg(feature = "cuda")]
    pub nccl: super::nccl::Nccl,
}

impl Group {
    pub fn new(
        rank: usize,
        local_rank: usize,
        shares_process: bool,
        timeout: Duration,
        mailbox: Arc<Mailbox>,
        post: Post,
    ) -> Arc<Self> {
        let count = mailbox.lock().queues.len();
        Arc::new(Self {
            rank,
            count,
            local_rank,
            shares_process,
            timeout,
            mailbox,
            post,
            #[cfg(feature = "cuda")]
            nccl: Default::default(),
        })
    }

    /// Gives every replica its `payload`, and returns theirs by rank. `label` completes "is in ..", and must be
    /// the same on all.
    pub fn exchange(&self, label: &str, payload: impl Fn(usize) -> Payload) -> Result<Vec<Payload>> {
        if let Some(failure) = self.failure() {
            return Err(Error::Replica(failure));
        }
        let shared: Arc<str> = label.into();
        let message = |rank| Message::Part(Arc::clone(&shared), payload(rank));
        self.send(message);
        self.mailbox.deliver(self.rank, message(self.rank));
        self.collect(label).map_err(|cause| self.fail(cause))
    }

    fn collect(&self, label: &str) -> Result<Vec<Payload>, String> {
        let waits =
            |mail: &mut Contents| mail.failure.is_none() && mail.gone().is_none() && mail.missing().is_some();
        let waited = self.mailbox.changed.wait_timeout_while(self.mailbox.lock(), self.timeout, waits);
        let (mut mail, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let this = self.rank;
        if let Some(failure) = &mail.failure {
            return Err(failure.clone());
        }
        if let Some((rank, cause)) = mail.gone() {
            let left = || format!("replica {rank} has returned, but replica {this} waits for it in {label}");
            return Err(cause.clone().unwrap_or_else(left));
        }
        if let Some(rank) = mail.missing() {
            return Err(format!(
                "replica {this} has waited {:?} for replica {rank} in {label}; if that is to be expected, \
                 raise OMEGA_REPLICA_TIMEOUT",
                self.timeout
            ));
        }
        let open = |(rank, queue): (usize, &mut VecDeque<Message>)| match queue.pop_front() {
            Some(Message::Part(theirs, payload)) if *theirs == *label => Ok(payload),
            Some(Message::Part(theirs, _)) => Err(format!(
                "the replicas are out of step: replica {this} is in {label}, but replica {rank} is in {theirs}"
            )),
            _ => unreachable!("every replica has a payload waiting"),
        };
        mail.queues.iter_mut().enumerate().map(open).collect()
    }

    fn send(&self, message: impl Fn(usize) -> Message) {
        // Each starts with its neighbour, so that not all send to replica 0 at once.
        let others = (self.rank + 1..self.count).chain(0..self.rank);
        (self.post)(others.map(|rank| (rank, message(rank))).collect());
    }

    /// What has broken this replica's exchanges, if anything has.
    pub fn failure(&self) -> Option<String> {
        self.mailbox.lock().failure.clone()
    }

    /// The cause in an exit status that has come, if there is one.
    #[cfg(feature = "cuda")]
    pub fn failure_of_others(&self) -> Option<String> {
        self.mailbox.lock().gone()?.1.clone()
    }

    /// Makes every exchange from now on fail with the first cause given, and returns that.
    pub fn fail(&self, cause: String) -> Error {
        let first = self.mailbox.lock().failure.get_or_insert(cause).clone();
        self.mailbox.changed.notify_all();
        Error::Replica(first)
    }

    /// Tells the others that no more will come from here.
    pub fn leave(&self, cause: Option<String>) {
        self.fail(format!("replica {} was used after its function returned", self.rank));
        self.send(|_| Message::Exit(cause.clone()));
    }
}
