//! The memory that tasks work in.

use crate::Result;
use crate::cpu::Buffer;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// The most values, and the most buffers, that a thread keeps for itself.
const OWN_LEN: usize = 1 << 19;
const OWN_COUNT: usize = if cfg!(address_sanitizer) { 0 } else { 16 };

thread_local! {
    /// What this thread used last, oldest first. Writing to lines that another core has cached is slow.
    static OWN: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

fn capacity(buffer: &Buffer) -> usize {
    buffer.as_slice::<f32>().len()
}

/// Values with arbitrary contents, from the start of a cache line.
#[derive(Default)]
pub(crate) struct Scratch {
    buffer: Option<Buffer>,
    len: usize,
}

impl Scratch {
    #[inline]
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self { buffer: (len > 0).then(|| take(len)).transpose()?, len })
    }
}

fn take(len: usize) -> Result<Buffer> {
    let own = OWN.try_with(|own| {
        let mut own = own.borrow_mut();
        let fitting =
            own.iter().rposition(|buffer| (len..=len.saturating_add(len / 4)).contains(&capacity(buffer)));
        fitting.map(|index| own.remove(index))
    });
    own.ok().flatten().map_or_else(|| Buffer::of::<f32>(len), Ok)
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(buffer) = self.buffer.take().filter(|buffer| capacity(buffer) <= OWN_LEN / 2) else {
            return;
        };
        _ = OWN.try_with(|own| {
            let mut own = own.borrow_mut();
            own.push(buffer);
            while own.len() > OWN_COUNT || own.iter().map(capacity).sum::<usize>() > OWN_LEN {
                own.remove(0);
            }
        });
    }
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer.as_slice()[..self.len])
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer.as_mut_slice()[..self.len])
    }
}
