//! Reading arrays without stopping their device.

use crate::{Array, Device, Result};
#[cfg(feature = "cuda")]
use crate::{cuda::Transfer, device::Backend};

/// Arrays on their way to the CPU.
///
/// A plain read waits until a GPU has nothing left to do. This one takes its place in the GPU's queue, so work that is
/// queued between [`start`](Self::start) and [`wait`](Self::wait) keeps the GPU busy while the host waits.
#[must_use]
pub struct Download {
    /// `None` for each that the transfer carries.
    arrays: Vec<Option<Array>>,
    #[cfg(feature = "cuda")]
    transfer: Option<Transfer>,
}

impl Download {
    /// Queues a copy of the arrays as they are now. If they are on several GPUs, it waits for all but the first.
    pub fn start(arrays: &[&Array]) -> Result<Self> {
        #[cfg(feature = "cuda")]
        if let Some(device @ Device(Backend::Cuda(gpu))) =
            arrays.iter().map(|array| array.device()).find(|device| !device.is_cpu())
        {
            let carried: Vec<_> = arrays.iter().copied().filter(|array| array.device() == device).collect();
            let other = |array: &&Array| (array.device() != device).then(|| array.to_device(Device::CPU));
            let arrays = arrays.iter().map(|array| other(array).transpose()).collect::<Result<_>>()?;
            return Ok(Self { arrays, transfer: Some(Transfer::start(gpu, &carried)?) });
        }
        Ok(Self {
            arrays: arrays
                .iter()
                .map(|array| array.to_device(Device::CPU).map(Some))
                .collect::<Result<_>>()?,
            #[cfg(feature = "cuda")]
            transfer: None,
        })
    }

    /// The arrays on the CPU. It reports a bad index or label that the GPU met before the copy, and none from after it.
    pub fn wait(self) -> Result<Vec<Array>> {
        let mut carried = Vec::new().into_iter();
        #[cfg(feature = "cuda")]
        if let Some(transfer) = self.transfer {
            carried = transfer.wait()?.into_iter();
        }
        Ok(self.arrays.into_iter().filter_map(|array| array.or_else(|| carried.next())).collect())
    }
}

impl std::fmt::Debug for Download {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Download({} arrays)", self.arrays.len())
    }
}
