//! What a replica can ask of the others.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::group::{Group, Mailbox, Payload};
use crate::{Device, Result};

/// One of the copies of a program that train together, and its line to the others.
///
/// The methods that return a `Result` of shared work are collectives: every replica must call the same ones in the
/// same order. Where one does not, or fails, or returns early, the others get an error that says so.
#[derive(Clone)]
pub struct Replica(pub(super) Arc<Group>);

impl Replica {
    /// The only replica. Its collectives change nothing.
    pub fn single() -> Self {
        Self(Group::new(0, 0, true, Duration::ZERO, Mailbox::new(1), Box::new(drop)))
    }

    /// This replica's number, from 0. Replica 0 is the one to report and to write files.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// How many replicas there are.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// The GPU for this replica: those on one machine take its GPUs in turn.
    pub fn gpu(&self) -> Result<Device> {
        // Counting the GPUs opens them all, which costs memory on each.
        let in_turn = |_| Device::cuda(self.0.local_rank % Device::gpus().len().max(1));
        Ok(Device::cuda(self.0.local_rank).or_else(in_turn)?)
    }

    /// Replaces each number with its sum over all replicas, which is bit-identical on all.
    pub fn sum(&self, numbers: &mut [f64]) -> Result<()> {
        if self.count() == 1 {
            return Ok(());
        }
        let own = Payload::from(bytemuck::cast_slice::<_, u8>(numbers));
        let payloads = self.0.exchange(&format!("a `sum` of {} numbers", numbers.len()), |_| own.clone())?;
        numbers.fill(-0.0);
        for payload in payloads {
            for (sum, term) in numbers.iter_mut().zip(payload.bytes.as_chunks().0) {
                *sum += f64::from_ne_bytes(*term);
            }
        }
        Ok(())
    }

    /// Every replica's bytes, by rank. Their lengths may differ.
    pub fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let own = Payload::from(bytes);
        let payloads = self.0.exchange("`gather`", |_| own.clone())?;
        Ok(payloads.iter().map(|payload| payload.bytes.to_vec()).collect())
    }

    /// Replaces `bytes` with those of replica 0.
    pub fn broadcast(&self, bytes: &mut Vec<u8>) -> Result<()> {
        if self.count() > 1 {
            *bytes = self.0.bytes_of_first("`broadcast`", || Ok(bytes.clone()))?.to_vec();
        }
        Ok(())
    }
}

impl Group {
    /// The bytes that replica 0 makes. The others do not call `make`.
    pub(super) fn bytes_of_first(
        &self,
        label: &str,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Arc<[u8]>> {
        let own = if self.rank == 0 { Payload::from(&make()?[..]) } else { Payload::default() };
        Ok(self.exchange(label, |_| own.clone())?.swap_remove(0).bytes)
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Replica({} of {})", self.rank(), self.count())
    }
}
