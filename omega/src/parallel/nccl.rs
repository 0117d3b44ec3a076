//! Summing rows that lie on GPUs with NCCL, where they would otherwise go through the host.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use omega_kernels::{Array, Communicator, Device};

use super::group::{Group, Payload};
use crate::{Error, Result};

/// A replica's communicator, once it has needed one. It lasts until the whole job has ended.
#[derive(Default)]
pub(super) struct Nccl(Mutex<Option<Communicator>>);

pub(super) fn is_used_on(device: Device) -> bool {
    !device.is_cpu() && Communicator::is_asked_for()
}

impl Group {
    /// The sum of `values`, and every replica's `own` payload.
    pub(super) fn sum_with_nccl(
        &self,
        label: &str,
        values: &Array,
        own: &Payload,
    ) -> Result<(Array, Vec<Payload>)> {
        let mut held = self.nccl.0.lock().unwrap_or_else(PoisonError::into_inner);
        let communicator = match &mut *held {
            Some(communicator) => communicator,
            empty => empty.insert(self.join(values.device())?),
        };
        let (mut payloads, start) = (Vec::new(), Instant::now());
        let mut meet = || {
            payloads = self.exchange(label, |_| own.clone()).map_err(|cause| self.stop(cause.to_string()))?;
            Ok(())
        };
        let sum = communicator.sum(values, &mut meet, &|| self.watch(label, start))?;
        Ok((sum.to_device(values.device())?, payloads))
    }

    fn join(&self, device: Device) -> Result<Communicator> {
        let label = "the start of NCCL";
        let id = self.bytes_of_first(label, || Ok(Communicator::new_id()?.into()))?;
        let id =
            (*id).try_into().map_err(|_| Error::Replica("replica 0 has sent no group for NCCL".into()))?;
        let start = Instant::now();
        Ok(Communicator::join(device, id, self.rank, self.count, &|| self.watch(label, start))?)
    }

    /// NCCL would wait forever for a replica that is lost.
    fn watch(&self, label: &str, start: Instant) -> omega_kernels::Result<()> {
        let late =
            || format!("replica {} has waited {:?} for the others in {label}", self.rank, self.timeout);
        let cause = self.failure().or_else(|| self.failure_of_others());
        cause
            .or_else(|| (start.elapsed() > self.timeout).then(late))
            .map_or(Ok(()), |cause| Err(self.stop(cause)))
    }

    fn stop(&self, cause: String) -> omega_kernels::Error {
        omega_kernels::Error::Device(self.fail(cause).to_string())
    }
}
