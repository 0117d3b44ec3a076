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
    /// NCCL would wait forever for a replica that does not come, so all must just have met in an exchange.
    pub(super) fn sum_with_nccl(&self, label: &str, values: &Array) -> Result<Array> {
        let mut held = self.nccl.0.lock().unwrap_or_else(PoisonError::into_inner);
        let communicator = match &mut *held {
            Some(communicator) => communicator,
            empty => empty.insert(self.join(values.device())?),
        };
        let start = Instant::now();
        let watch = || self.reason_to_stop(label, start).map_or(Ok(()), |cause| Err(self.stop(cause)));
        Ok(communicator.sum(values, &watch)?.to_device(values.device())?)
    }

    fn stop(&self, cause: String) -> omega_kernels::Error {
        omega_kernels::Error::Device(self.fail(cause).to_string())
    }

    fn join(&self, device: Device) -> Result<Communicator> {
        Communicator::check_installed()?;
        let own =
            if self.rank == 0 { Payload::from(&Communicator::new_id()?[..]) } else { Payload::default() };
        let id = self.exchange("the start of NCCL", |_| own.clone())?.swap_remove(0).bytes;
        let id =
            (*id).try_into().map_err(|_| Error::Replica("replica 0 has sent no group for NCCL".into()))?;
        Ok(Communicator::join(device, id, self.rank, self.count)?)
    }

    fn reason_to_stop(&self, label: &str, start: Instant) -> Option<String> {
        let late = || format!("replica {} has waited {:?} for NCCL in {label}", self.rank, self.timeout);
        self.failure()
            .or_else(|| self.failure_of_others())
            .or_else(|| (start.elapsed() > self.timeout).then(late))
    }
}
