//! The GPU's time in each kernel, printed when the program ends, if `OMEGA_CUDA_PROFILE=1`.
//!
//! `OMEGA_CUDA_TRACE=FILE` then also lists every launch and every wait of the host, for `tests/cuda/ledger`.

use super::traffic::{self, Cost};
use super::{GPUS, Gpu, Handle, Status, lock, switch};
use crate::{Error, Result};
use cudarc::driver::result::event;
use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::io::Write as _;
use std::sync::{LazyLock, Once};

type Event = Handle<sys::CUevent_st>;

#[derive(Default)]
pub(super) struct Profile {
    /// Work that the host has not yet waited for, between its two events.
    pending: Vec<(String, Cost, [Event; 2])>,
    spare: Vec<Event>,
    /// Each call's milliseconds, and the cost of all calls.
    calls: BTreeMap<String, (Vec<f32>, Cost)>,
}

fn trace(line: std::fmt::Arguments<'_>) {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
        let file = File::create(std::env::var_os("OMEGA_CUDA_TRACE")?);
        file.inspect_err(|error| crate::notes::write(&format!("OMEGA_CUDA_TRACE cannot be written: {error}")))
            .ok()
    });
    if let Some(mut file) = FILE.as_ref() {
        _ = file.write_all(format!("{line}\n").as_bytes());
    }
}

unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> i32;
}

extern "C" fn print_reports() {
    for gpu in GPUS.iter().filter_map(|gpu| gpu.get()) {
        if let Some(profile) = &gpu.profile {
            eprint!("time on cuda:{} ({})\n{}", gpu.ordinal, gpu.name, lock(profile).report());
        }
    }
}

impl Profile {
    pub fn if_asked() -> Option<Self> {
        static AT_EXIT: Once = Once::new();
        switch("OMEGA_CUDA_PROFILE").unwrap_or(false).then(|| {
            AT_EXIT.call_once(|| _ = atexit(print_reports));
            Self::default()
        })
    }

    fn mark(&mut self, stream: sys::CUstream) -> Result<Event> {
        let create =
            || event::create(CUevent_flags::CU_EVENT_DEFAULT).during("creating an event").map(Handle);
        let event = self.spare.pop().map_or_else(create, Ok)?;
        // SAFETY: events and streams are never destroyed.
        unsafe { sys::cuEventRecord(event.0, stream) }.during("timing").map(|()| event)
    }

    /// Reads the times of the pending work, which the host has just waited for.
    pub fn collect(&mut self) -> Result<()> {
        type Elapsed = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;
        // cudarc binds only the second version of this function, which drivers before CUDA 12.8 lack.
        // SAFETY: this is the signature in `cuda.h`.
        let elapsed = unsafe { sys::culib().get::<Elapsed>(b"cuEventElapsedTime") }
            .map_err(|error| Error::Device(format!("the driver cannot time kernels: {error}")))?;
        trace(format_args!("wait"));
        for (label, cost, [start, end]) in self.pending.drain(..) {
            let mut time = 0.0;
            // SAFETY: both events have been recorded, and are never destroyed.
            unsafe {
                event::synchronize(end.0).during("timing")?;
                elapsed(&mut time, start.0, end.0).during("timing")?;
            }
            let (times, all) = self.calls.entry(label).or_default();
            times.push(time);
            *all = Cost { bytes: all.bytes + cost.bytes, flop: all.flop + cost.flop };
            self.spare.extend([start, end]);
        }
        Ok(())
    }

    /// Totals are medians times calls, so that a slow first call does not count.
    fn report(&mut self) -> String {
        let mut rows = Vec::new();
        for (label, (times, cost)) in &mut self.calls {
            times.sort_by(f32::total_cmp);
            let median = times[times.len() / 2];
            rows.push((median * times.len() as f32, times.len(), median, *cost, label));
        }
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        let all: f32 = rows.iter().map(|row| row.0).sum();
        let mut text = String::from(" share   total ms    calls  median µs     GB/s  TFLOP/s\n");
        for (total, calls, median, cost, label) in rows {
            let (share, median) = (100.0 * total / all, 1000.0 * median);
            let (bandwidth, speed) = (cost.bytes as f32 / total / 1e6, cost.flop as f32 / total / 1e9);
            _ = writeln!(
                text,
                "{share:5.1}% {total:10.2} {calls:8} {median:10.1} {bandwidth:8.0} {speed:8.1}  {label}"
            );
        }
        text
    }
}

impl Gpu {
    pub fn is_profiled(&self) -> bool {
        self.profile.is_some()
    }

    /// Runs `work`, which queues something on [`stream`](Self::stream), and times it if the profile is on.
    #[inline]
    pub fn timed(&self, label: impl FnOnce() -> String, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(profile) =
            self.profile.as_ref().filter(|_| !self.is_recording() && !super::trust::is_checking())
        else {
            return work();
        };
        let (label, cost) = (label(), traffic::take());
        trace(format_args!("{}\t{}\t{label}", cost.bytes, cost.flop));
        let start = lock(profile).mark(self.stream())?;
        work()?;
        // Addresses that the work took for itself are not the next launch's operands.
        traffic::take();
        let mut profile = lock(profile);
        let end = profile.mark(self.stream())?;
        profile.pending.push((label, cost, [start, end]));
        Ok(())
    }
}
