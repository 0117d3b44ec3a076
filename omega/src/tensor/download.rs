//! Reading tensors without stopping their device.

use crate::tape::program::note_read;
use crate::tape::watch::Event;
use crate::{DynTensor, Result};

/// Tensors on their way to the CPU. Work that is queued before the [`wait`](Self::wait) keeps a GPU busy during it.
pub(crate) struct Download(omega_kernels::Download);

impl Download {
    #[track_caller]
    pub fn start(tensors: &[DynTensor]) -> Result<Self> {
        for tensor in tensors {
            note_read(tensor, Event::ValuesRead("to_vec", tensor));
        }
        Ok(Self(omega_kernels::Download::start(&Vec::from_iter(tensors.iter().map(|tensor| &tensor.array)))?))
    }

    /// It is an error if the GPU met a bad index or label before the start.
    pub fn wait(self) -> Result<Vec<DynTensor>> {
        Ok(self.0.wait()?.into_iter().map(DynTensor::from_array).collect())
    }
}
