//! Carrying messages between processes over MPI.
//!
//! The thread that joined the job makes every MPI call, and the replica runs on others. So messages move while it
//! computes, and MPI's own collectives, which hang when a rank is missing, are not needed once the job has started.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, MatchedReceiveVec, Source};
use omega_kernels::{Array, Device};

use super::group::{Group, Mailbox, Message, Payload};
use super::launch::{Ending, Member, pool, timeout};
use super::{Replica, cores};
use crate::{Error, Result};

/// MPI counts in `i32`, so longer contents go in pieces of this many bytes.
const PIECE: usize = 1 << 28;

/// How long the others get, once one replica has failed, to reach a collective and end by themselves.
const GRACE: Duration = Duration::from_secs(30);

/// How long an awaited message is watched for before the thread starts to sleep between looks.
const EAGER: Duration = Duration::from_micros(200);

/// The longest sleep while a message is awaited.
const NAP: Duration = Duration::from_millis(1);

/// The time between looks while none is.
const IDLE: Duration = Duration::from_millis(10);

pub(super) fn join<T: Send>(work: impl FnOnce(Replica) -> Result<T> + Send) -> Result<T> {
    let timeout = timeout()?;
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        return Err(Error::Replica(
            "MPI has been started before; call `Replica::mpi` once in a process".into(),
        ));
    };
    let world = universe.world();
    let (rank, count) = (world.rank() as usize, world.size() as usize);
    let machine = world.split_shared(world.rank());
    let (local_rank, threads) = (machine.rank() as usize, cores::share(&machine));
    let pool =
        pool(threads, format!("replica {rank}")).unwrap_or_else(|error| abort(&world, &error.to_string()));
    let ((outbox, outgoing), mailbox) = (channel(), Mailbox::new(count));
    let post = Box::new(move |messages| _ = outbox.send(messages));
    let group = Group::new(rank, local_rank, false, timeout, Arc::clone(&mailbox), post);
    let member = Member { group, pool };
    let mut progress =
        ProgressLoop { world, mailbox, owed: 0, exits: 0, failure: None, grace: GRACE.min(timeout) };
    let ending = thread::scope(|scope| {
        let running = scope.spawn(|| member.run(work));
        if count > 1 {
            progress.serve(&outgoing);
        }
        running.join().expect("`run` catches panics")
    });
    match (ending, progress.failure) {
        (Ending::Failed(error) | Ending::Stopped(error), _) => Err(error),
        (Ending::Done(_), Some((cause, _))) => Err(Error::Replica(cause)),
        (Ending::Done(result), None) => Ok(result),
    }
}

fn abort(world: &SimpleCommunicator, cause: &str) -> ! {
    eprintln!("error: {cause}");
    world.abort(1)
}

struct ProgressLoop {
    world: SimpleCommunicator,
    mailbox: Arc<Mailbox>,
    /// Messages sent less messages received. Each is answered by one, so above 0 the replica is waiting.
    owed: isize,
    /// How many replicas have ended, this one included.
    exits: usize,
    /// The first failure heard of, and when.
    failure: Option<(String, Instant)>,
    grace: Duration,
}

impl ProgressLoop {
    /// Carries messages until every replica has sent its exit status.
    fn serve(&mut self, outgoing: &Receiver<Vec<(usize, Message)>>) {
        let mut last_news = Instant::now();
        while self.exits < self.world.size() as usize {
            let pause = if self.owed > 0 { pause_after(last_news) } else { IDLE };
            if let Ok(messages) = outgoing.recv_timeout(pause) {
                self.send(&messages);
                last_news = Instant::now();
            }
            if self.receive() {
                last_news = Instant::now();
            }
        }
    }

    fn send(&mut self, messages: &[(usize, Message)]) {
        if let Some((_, message)) = messages.first() {
            self.note(message);
        }
        self.owed += messages.len() as isize;
        let seal = |(to, message): &(usize, Message)| Ok((*to as i32, Envelope::seal(message)?));
        let sealed = messages.iter().map(seal).collect::<Result<Vec<_>>>();
        let sealed = sealed.unwrap_or_else(|error| abort(&self.world, &error.to_string()));
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (to, envelope) in &sealed {
                let to = self.world.process_at_rank(*to);
                requests.extend(envelope.messages().map(|message| to.immediate_send(scope, message)));
            }
            // A long message moves only when its receiver takes it, and that one may be sending too.
            let started = Instant::now();
            while !requests.is_empty() {
                requests = requests.into_iter().filter_map(|request| request.test().err()).collect();
                if !self.receive() && !requests.is_empty() && started.elapsed() > IDLE {
                    thread::sleep(EAGER);
                }
                thread::yield_now();
            }
        });
    }

    /// Delivers the messages that have come, and says whether there were any. Ends a failed job that lingers.
    fn receive(&mut self) -> bool {
        let mut any = false;
        while let Some(found) = self.world.any_process().immediate_matched_probe() {
            let (head, status) = found.matched_receive_vec::<u8>();
            let message = Envelope::open(&head, &self.world.process_at_rank(status.source_rank()));
            let message = message.unwrap_or_else(|error| abort(&self.world, &error.to_string()));
            self.note(&message);
            self.owed -= 1;
            self.mailbox.deliver(status.source_rank() as usize, message);
            any = true;
        }
        if let Some((cause, _)) = self.failure.as_ref().filter(|(_, since)| since.elapsed() > self.grace) {
            abort(&self.world, cause);
        }
        any
    }

    fn note(&mut self, message: &Message) {
        if let Message::Exit(cause) = message {
            self.exits += 1;
            self.failure = self.failure.take().or(cause.clone().map(|cause| (cause, Instant::now())));
        }
    }
}

/// A small part of the wait so far, so that sleeping adds little to it.
fn pause_after(last_news: Instant) -> Duration {
    let waited = last_news.elapsed();
    if waited < EAGER {
        thread::yield_now();
        return Duration::ZERO;
    }
    (waited / 16).min(NAP)
}

/// A message on the wire: a head, then the payload's bytes and values in pieces.
struct Envelope {
    /// The kind, the number of bytes and the number of values, each as a `u64`, and then the message's text.
    head: Vec<u8>,
    bytes: Arc<[u8]>,
    values: Vec<u8>,
}

const BYTES: u64 = 0;
const BYTES_AND_VALUES: u64 = 1;
const FINISHED: u64 = 2;
const FAILED: u64 = 3;

impl Envelope {
    fn seal(message: &Message) -> Result<Self> {
        let (kind, text, Payload { bytes, values }) = match message {
            Message::Part(label, payload) if payload.values.is_none() => (BYTES, &**label, payload.clone()),
            Message::Part(label, payload) => (BYTES_AND_VALUES, &**label, payload.clone()),
            Message::Exit(None) => (FINISHED, "", Payload::default()),
            Message::Exit(Some(cause)) => (FAILED, cause.as_str(), Payload::default()),
        };
        let numbers = [kind, bytes.len() as u64, values.as_ref().map_or(0, Array::len) as u64];
        let head = [bytemuck::cast_slice(&numbers), text.as_bytes()].concat();
        Ok(Self { head, bytes, values: values.as_ref().map_or(Ok(Vec::new()), Array::to_bytes)? })
    }

    fn messages(&self) -> impl Iterator<Item = &[u8]> {
        [&self.head[..]].into_iter().chain(self.bytes.chunks(PIECE)).chain(self.values.chunks(PIECE))
    }

    /// Receives the rest of the message that `head` starts. MPI keeps one sender's messages in order.
    fn open(head: &[u8], sender: &impl Source) -> Result<Message> {
        let (numbers, text) = head.split_at(size_of::<[u64; 3]>());
        let [kind, bytes, values]: [u64; 3] = bytemuck::pod_read_unaligned(numbers);
        let text = String::from_utf8_lossy(text);
        if matches!(kind, FINISHED | FAILED) {
            return Ok(Message::Exit((kind == FAILED).then(|| text.into())));
        }
        let (mut bytes, mut values) = (vec![0u8; bytes as usize], vec![0f32; values as usize]);
        for piece in bytes.chunks_mut(PIECE).chain(bytemuck::cast_slice_mut(&mut values).chunks_mut(PIECE)) {
            sender.receive_into(piece);
        }
        let values =
            (kind == BYTES_AND_VALUES).then(|| Array::from_slice(&values, &[values.len()], Device::CPU));
        Ok(Message::Part(text.into(), Payload { bytes: bytes.into(), values: values.transpose()? }))
    }
}
