//! Summing a row of gradients over the replicas.
//!
//! Each number is added up in the order of the ranks. So its bits depend neither on who adds it, nor on the size of
//! its bucket, nor on whether the replicas are threads or processes. NCCL has an order of its own.

use std::sync::Arc;

use omega_kernels::ops::elementwise::binary;
use omega_kernels::ops::functions::Binary;
use omega_kernels::ops::moves::{Block, concat};
use omega_kernels::{Array, Device};

use super::bucket::Row;
use super::group::{Group, Payload};
use crate::Result;

/// Up to this many numbers, a second round of messages costs more than sending each replica everything.
const SHORT_ROW: usize = 4096;

impl Group {
    /// Whether a replica may go on working while its row is summed. Between the threads of one process, an allocation
    /// could then wait for one GPU's NCCL kernel while it keeps another's from being launched.
    pub(super) fn can_overlap(&self) -> bool {
        #[cfg(feature = "cuda")]
        let uses_nccl = omega_kernels::Communicator::is_asked_for();
        #[cfg(not(feature = "cuda"))]
        let uses_nccl = false;
        !(self.shares_process && uses_nccl)
    }

    pub(super) fn all_reduce(&self, label: &str, row: Row) -> Result<Row> {
        let (device, len, count) = (row.values.device(), row.values.len(), self.count);
        #[cfg(feature = "cuda")]
        if super::nccl::is_used_on(device) {
            let (label, own) = (format!("{label} with NCCL"), Payload::from(&row.present[..]));
            let (values, payloads) = self.sum_with_nccl(&label, &row.values, &own)?;
            return Ok(Row { values, present: present_anywhere(&payloads) });
        }
        let own = row.values.to_device(Device::CPU)?;
        // Otherwise each sums one chunk and passes it on, so that it sends under twice the row however many there are.
        let all_sum_all = count == 2 || len <= SHORT_ROW;
        let chunk = |rank: usize| {
            let (start, end) =
                if all_sum_all { (0, len) } else { (len * rank / count, len * (rank + 1) / count) };
            own.narrow(0, start, end - start)
        };
        let chunks = (0..count).map(chunk).collect::<Result<Vec<_>, _>>()?;
        let bytes: Arc<[u8]> = row.present.into();
        let terms = self.exchange(label, |rank| Payload {
            bytes: Arc::clone(&bytes),
            values: Some(chunks[rank].clone()),
        })?;
        let mut values = sum(&rows(&terms))?;
        if !all_sum_all {
            let own = Payload { values: Some(values), ..Payload::default() };
            values = concat(&rows(&self.exchange(label, |_| own.clone())?), 0)?;
        }
        Ok(Row { values: values.to_device(device)?, present: present_anywhere(&terms) })
    }
}

fn rows(payloads: &[Payload]) -> Vec<&Array> {
    payloads.iter().filter_map(|payload| payload.values.as_ref()).collect()
}

fn sum(terms: &[&Array]) -> Result<Array> {
    let mut sum = binary(Binary::Add, terms[0].into(), terms[1].into())?;
    terms[2..].iter().try_for_each(|term| sum.add_block(&Block::at(&[0]), term))?;
    Ok(sum)
}

fn present_anywhere(payloads: &[Payload]) -> Vec<u8> {
    let any = |at: usize| payloads.iter().fold(0, |any, payload| any | payload.bytes[at]);
    (0..payloads[0].bytes.len()).map(any).collect()
}
