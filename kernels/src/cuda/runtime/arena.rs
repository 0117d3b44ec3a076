//! Memory from the driver. It is mapped page by page into one range of addresses, so that free memory merges however
//! it was got, and a larger tensor needs only the difference. A GPU without virtual memory gets separate segments.

use super::free_list::FreeList;
use super::{Gpu, Status};
use crate::Result;
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::collections::BTreeSet;
use std::ops::Range;

type Outcome<T = ()> = std::result::Result<T, result::DriverError>;

/// The driver rounds a large segment up to this.
const SEGMENT: u64 = 2 << 20;

/// Larger pages take fewer calls to map, and smaller ones are more often free as a whole.
const LARGEST_PAGE: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Arena {
    pub free: FreeList,
    /// The bytes that the driver has given.
    pub reserved: u64,
    /// The start and end of each page and segment.
    chunks: BTreeSet<(u64, u64)>,
    /// Where pages go, once the driver has been asked. It is empty if the driver refused.
    addresses: Option<Range<u64>>,
    granularity: u64,
}

impl Arena {
    /// Adds a free range of `len` bytes, or makes one that long. The GPU is bound.
    pub fn grow(&mut self, gpu: &Gpu, len: u64) -> Outcome {
        if let Some(missing) = self.place(gpu, len) {
            match self.map(gpu, missing) {
                Err(error) if error.0 != CUresult::CUDA_ERROR_OUT_OF_MEMORY => self.granularity = 0,
                done => return done,
            }
        }
        // The last bytes stay unused, so that ranges never merge across two segments.
        const MARGIN: u64 = 512;
        let usable = (len + MARGIN).next_multiple_of(SEGMENT) - MARGIN;
        let start = self.segment(usable)?;
        self.free.give(start..start + usable);
        Ok(())
    }

    /// An allocation of its own, which is in use from the start.
    pub fn segment(&mut self, len: u64) -> Outcome<u64> {
        let mut start = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuMemAlloc_v2(&mut start, len as usize) }.result()?;
        self.chunks.insert((start, start + len));
        self.reserved += len;
        Ok(start)
    }

    /// The first unmapped addresses that make a range of `len` bytes with the free ones just below: their start, how far
    /// they must reach, and how far they may.
    fn place(&mut self, gpu: &Gpu, len: u64) -> Option<[u64; 3]> {
        if self.addresses.is_none() {
            self.addresses = Some(self.reserve(gpu).unwrap_or(0..0));
        }
        // The driver refuses at once a segment that is larger than the GPU.
        let all =
            self.addresses.clone().filter(|all| self.granularity > 0 && len <= (all.end - all.start) / 2)?;
        let mut gap = all.start;
        for &(start, end) in self.chunks.range((all.start, 0)..(all.end, 0)).chain([&(all.end, 0)]) {
            let needed = self.free.around(gap - 1).map_or(gap, |below| below.start) + len;
            if needed <= start {
                return Some([gap, needed, start]);
            }
            gap = end;
        }
        None
    }

    /// Twice as many addresses as the GPU has bytes, which leaves room for gaps.
    fn reserve(&mut self, gpu: &Gpu) -> Option<Range<u64>> {
        let device = result::device::get(gpu.ordinal as i32).ok()?;
        let (total, mut granularity, mut start) = (result::mem_get_info().ok()?.1, 0, 0);
        let supported = Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
        let finest = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the driver gave this device, and the pointers are to live values.
        unsafe {
            result::device::get_attribute(device, supported).ok().filter(|&is| is != 0)?;
            sys::cuMemGetAllocationGranularity(&mut granularity, &properties(gpu), finest).result().ok()?;
            let len = 2 * total.next_multiple_of(granularity);
            // One page at each end keeps free ranges from merging with a neighbour's.
            sys::cuMemAddressReserve(&mut start, len + 2 * granularity, granularity, 0, 0).result().ok()?;
            self.granularity = granularity as u64;
            Some(start + self.granularity..start + self.granularity + len as u64)
        }
    }

    fn map(&mut self, gpu: &Gpu, [mut start, needed, limit]: [u64; 3]) -> Outcome {
        let properties = properties(gpu);
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: properties.location, flags };
        let page =
            ((self.reserved + needed - start) / 32).clamp(1, LARGEST_PAGE).next_multiple_of(self.granularity);
        while start < needed {
            let (len, mut handle) = (page.min(limit - start), 0);
            // SAFETY: the addresses are reserved and unmapped. A mapping keeps its memory without the handle.
            unsafe {
                sys::cuMemCreate(&mut handle, len as usize, &properties, 0).result()?;
                let mapped = sys::cuMemMap(start, len as usize, 0, handle, 0);
                sys::cuMemRelease(handle);
                mapped.result()?;
                let opened = sys::cuMemSetAccess(start, len as usize, &access, 1).result();
                opened.inspect_err(|_| _ = sys::cuMemUnmap(start, len as usize))?;
            }
            self.chunks.insert((start, start + len));
            self.free.give(start..start + len);
            self.reserved += len;
            start += len;
        }
        Ok(())
    }

    /// Hands back each page and segment that is free as a whole. The GPU is bound, and its work is done.
    pub fn shrink(&mut self) -> Result<()> {
        let mut within = Vec::new();
        self.free.ranges().for_each(|free| within.extend(self.chunks.range((free.start, 0)..(free.end, 0))));
        for (start, end) in within {
            if self.free.claim(start..end) {
                self.chunks.remove(&(start, end));
                self.reserved -= end - start;
                let is_page = self.addresses.as_ref().is_some_and(|all| all.contains(&start));
                // SAFETY: nothing holds any of this memory, and the work on it is done.
                unsafe {
                    if is_page {
                        sys::cuMemUnmap(start, (end - start) as usize)
                    } else {
                        sys::cuMemFree_v2(start)
                    }
                }
                .during("freeing memory")?;
            }
        }
        Ok(())
    }
}

fn properties(gpu: &Gpu) -> sys::CUmemAllocationProp {
    // SAFETY: zero is the default of every field.
    let mut properties: sys::CUmemAllocationProp = unsafe { std::mem::zeroed() };
    properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = gpu.ordinal as i32;
    properties
}
