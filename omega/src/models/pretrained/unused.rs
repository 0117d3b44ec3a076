//! What a checkpoint holds beyond the model that was loaded from it.

use std::collections::BTreeMap;
use std::fmt;

use super::Config;
use crate::DynTensor;

/// The tensors of a checkpoint that a model's type has no use for, such as a task's head. Saving writes them again.
#[derive(Clone, Default)]
pub struct Unused {
    pub(super) tensors: BTreeMap<String, DynTensor>,
    /// Those that were copies of one of the model's matrices, with that one's key. They follow its new value.
    pub(super) tied: BTreeMap<String, String>,
    /// The checkpoint's name for each key. A file with a head needs the prefix that one without may leave out.
    pub(super) spellings: BTreeMap<String, String>,
    /// The checkpoint's settings, which describe the head.
    pub(super) config: Config,
}

impl Unused {
    /// The tensors, by their names in the checkpoint. A head can be loaded from them with a
    /// [`Transfer`](crate::io::Transfer).
    pub fn tensors(&self) -> &BTreeMap<String, DynTensor> {
        &self.tensors
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tensors.is_empty() && self.tied.is_empty()
    }
}

impl fmt::Debug for Unused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tensors.keys()).finish()
    }
}
