//! The bytes and the arithmetic of each launch, which the profile and `tests/cuda/ledger` show.
//!
//! Each operand counts once with the bytes of its elements, and twice if it is updated in place. A kernel's operands are
//! found by their addresses among its arguments, so an array that takes several launches counts at the one that is given
//! its start.

use super::{Gemm, Gpu, Ptr};
use crate::Array;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub bytes: usize,
    pub flop: usize,
}

#[derive(Default)]
struct Notes {
    /// The bytes of the last operand that was seen at each address.
    operands: BTreeMap<u64, usize>,
    /// The addresses that were taken since the last launch.
    recent: Vec<u64>,
    /// The operands that their next launch reads and writes.
    updated: Vec<u64>,
    /// What was told of the next launch.
    bytes: Option<usize>,
    flop: usize,
}

thread_local! {
    static NOTES: RefCell<Notes> = RefCell::default();
}

impl Notes {
    /// An operand is in `addresses` once for each use.
    fn bytes_of(&mut self, mut addresses: Vec<u64>) -> usize {
        let is_single = |address: &u64| addresses.iter().filter(|&other| other == address).count() == 1;
        let twice: Vec<_> = self.updated.iter().copied().filter(is_single).collect();
        self.updated.retain(|address| !addresses.contains(address));
        addresses.extend(twice);
        addresses.iter().filter_map(|address| self.operands.get(address)).sum()
    }
}

pub(super) fn note_operand(ptr: Ptr, bytes: usize) {
    if ptr != Ptr::NULL {
        NOTES.with_borrow_mut(|notes| {
            notes.operands.insert(ptr.0, bytes);
            if !notes.recent.contains(&ptr.0) {
                notes.recent.push(ptr.0);
            }
        });
    }
}

/// These addresses hold something new.
pub(super) fn forget_operands(addresses: Range<u64>) {
    NOTES.with_borrow_mut(|notes| {
        notes.updated.retain(|address| !addresses.contains(address));
        notes.operands.extract_if(addresses, |_, _| true).for_each(drop);
    });
}

/// Counts the operands whose addresses a kernel's arguments hold, in structs too.
///
/// # Safety
///
/// Each argument must point to a live value of its size.
pub(super) unsafe fn count_arguments(arguments: &[*mut c_void], sizes: &[usize]) {
    let mut words = Vec::new();
    for (argument, size) in
        arguments.iter().zip(sizes).filter(|(argument, _)| argument.cast::<u64>().is_aligned())
    {
        // SAFETY: the words lie within the value. Some hold padding, so the reads are volatile.
        words.extend((0..size / 8).map(|i| unsafe { argument.cast::<u64>().add(i).read_volatile() }));
    }
    NOTES.with_borrow_mut(|notes| {
        let found = notes.bytes_of(words);
        notes.bytes.get_or_insert(found);
    });
}

/// The cost of the launch that is about to be made. Unless its bytes were told, its operands are those whose addresses
/// were taken since the last one.
pub(super) fn take() -> Cost {
    NOTES.with_borrow_mut(|notes| {
        let recent = std::mem::take(&mut notes.recent);
        let bytes = notes.bytes.take().unwrap_or_else(|| notes.bytes_of(recent));
        Cost { bytes, flop: std::mem::take(&mut notes.flop) }
    })
}

impl Gpu {
    /// Tells the profile how many bytes the next launch or library call reads and writes, where its operands do not.
    pub fn count_bytes(&self, bytes: usize) {
        if self.is_profiled() {
            NOTES.with_borrow_mut(|notes| notes.bytes = Some(bytes));
        }
    }

    /// Tells the profile the operations in the next launch's or library call's products: two for each multiply-add.
    pub fn count_flop(&self, flop: usize) {
        if self.is_profiled() {
            NOTES.with_borrow_mut(|notes| notes.flop = flop);
        }
    }

    /// Tells the profile the cost of a product that adds a residual, or its result's old values, if `adds`.
    pub fn count_product(&self, gemm: &Gemm, adds: bool) {
        if self.is_profiled() {
            let Gemm { a, b, sizes: [m, n, k], batch, dtypes: [factor, result], .. } = *gemm;
            let [a, b] = [a, b].map(|side| if side.batch_stride == 0 { 1 } else { batch });
            let results = batch * m * n * (1 + usize::from(adds));
            self.count_bytes((a * m * k + b * k * n) * factor.size() + results * result.size());
            self.count_flop(2 * batch * m * n * k);
        }
    }

    /// Tells the profile that the next launch on `array` both reads and writes it.
    pub fn count_update(&self, array: &Array) {
        if self.is_profiled() {
            let address = array.stored().ptr().0;
            NOTES.with_borrow_mut(|notes| {
                notes.updated.retain(|&other| other != address);
                notes.updated.push(address);
            });
        }
    }
}
