//! Whether a fast path may be taken on this GPU: whether, on a small input, it agrees with its plain twin.
//!
//! A path is checked when it is first asked for, and the verdict is kept on disk. A new one needs a variant, a place
//! in `ALL` and a [`Check`] in `trust/checks.rs`.

mod checks;

use super::{Gpu, cached, libraries, overwrite_cached, switch};
use crate::device::Backend;
use crate::{Array, Device, Error, Precision, Result, SelfCheck, notes};
use std::cell::Cell;
use std::sync::OnceLock;

/// A fast path that has a plain twin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    /// Storing activations as bf16, and multiplying them with cuBLAS.
    Bf16,
    /// Products with an epilogue, through cuBLASLt.
    CublasLt,
    /// A bias's gradient from the product that makes the weight's.
    BiasGrad,
    /// Convolutions through cuDNN.
    Cudnn,
    /// The 3×3 convolution's weight gradient on the tensor cores.
    Conv3x3,
    /// Attention on tiles of `f32`.
    AttentionTiles,
    /// Attention on tiles of bf16.
    AttentionBf16,
    /// The same with Hopper's warpgroup instructions.
    AttentionWarpgroups,
    /// Recording work as a graph, and replaying it.
    Graphs,
}

const ALL: [Path; 9] = {
    use Path::*;
    [Bf16, CublasLt, BiasGrad, Cudnn, Conv3x3, AttentionTiles, AttentionBf16, AttentionWarpgroups, Graphs]
};

struct Check {
    name: &'static str,
    /// Whether the GPU can take the path at all.
    applies: fn(&Gpu) -> bool,
    /// The kernels' texts, whose change outdates a verdict.
    sources: &'static [&'static str],
    /// Does some work through the entries in `ops`. It runs twice, with the path off and on.
    run: fn(Device, &mut Outputs) -> Result<()>,
}

/// Each result's name, how exactly it was computed, and its values.
#[derive(Default)]
struct Outputs(Vec<(&'static str, Precision, Vec<f32>)>);

impl Outputs {
    fn add(&mut self, name: &'static str, precision: Precision, array: &Array) -> Result<()> {
        array.to_vec().map(|values| self.0.push((name, precision, values)))
    }

    /// The first difference that rounding does not explain.
    fn difference_from(&self, plain: &Self) -> Option<String> {
        self.0.iter().zip(&plain.0).find_map(|((name, precision, found), (.., wanted))| {
            let share = match precision {
                Precision::F32 => 1e-4,
                Precision::Tf32 => 4e-3,
                Precision::Bf16 => 3e-2,
            };
            let tolerance = share * wanted.iter().fold(0f32, |largest, value| largest.max(value.abs()));
            let is_close = |i: usize| (found[i] - wanted[i]).abs() <= tolerance;
            let i = (0..wanted.len()).find(|&i| !is_close(i))?;
            Some(format!(
                "element {i} of {name} in {precision:?} is {}, and should be {}",
                found[i], wanted[i]
            ))
        })
    }
}

/// The verdicts of this process, which never change.
#[derive(Default)]
pub(super) struct Verdicts([OnceLock<bool>; ALL.len()]);

thread_local! {
    /// On a thread that runs a check: its path, and whether that is on.
    static FORCED: Cell<Option<(Path, bool)>> = const { Cell::new(None) };
    static WAS_ASKED: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling thread runs a check, which must leave no trace.
pub(super) fn is_checking() -> bool {
    FORCED.get().is_some()
}

impl Gpu {
    /// The first call may wait for ops on another thread, so hold no lock that those take, but for a recording's.
    pub fn trusts(&self, path: Path) -> bool {
        match FORCED.get() {
            Some((checked, is_on)) if checked == path => {
                WAS_ASKED.set(true);
                is_on
            }
            // A check sees its path alone, but for those that others build on.
            Some(_) if !matches!(path, Path::Bf16 | Path::AttentionBf16) => false,
            _ => *self.verdicts.0[path as usize].get_or_init(|| self.first_verdict(path)),
        }
    }

    fn first_verdict(&self, path: Path) -> bool {
        let check = checks::of(path);
        if switch("OMEGA_CUDA_CHECKS") == Some(false) || !(check.applies)(self) {
            return true;
        }
        let failure = match cached("check", self.key(&check), || self.check(path).map(String::into_bytes)) {
            Ok(failure) if failure.is_empty() => return true,
            Ok(failure) => String::from_utf8_lossy(&failure).into(),
            Err(cause) => cause.to_string(),
        };
        let (ordinal, name) = (self.ordinal, check.name);
        notes::write(&format!("cuda:{ordinal} does without {name}, whose self-check failed: {failure}"));
        false
    }

    pub fn self_checks(&self) -> Vec<SelfCheck> {
        let mut outcomes = Vec::new();
        for (path, check) in ALL.map(|path| (path, checks::of(path))) {
            if (check.applies)(self) {
                let failure = self.check(path).inspect(|failure| {
                    overwrite_cached("check", self.key(&check), failure.as_bytes());
                });
                let failure = failure.unwrap_or_else(|cause| cause.to_string());
                outcomes
                    .push(SelfCheck { name: check.name, failure: (!failure.is_empty()).then_some(failure) });
            }
        }
        outcomes
    }

    fn key(&self, check: &Check) -> (String, &'static [&'static str]) {
        let (omega, libraries) = (env!("CARGO_PKG_VERSION"), libraries::fingerprint());
        (format!("{} {} {} {omega} {libraries}", check.name, self.name, self.architecture), check.sources)
    }

    /// Why the path is wrong, or nothing. An error, such as a lack of memory, is no lasting verdict.
    ///
    /// It runs on a thread of its own, whose work is not recorded and whose reads are not the caller's.
    fn check(&self, path: Path) -> Result<String> {
        let gpu = self.forever();
        let run = move |is_on| {
            FORCED.set(Some((path, is_on)));
            let mut outputs = Outputs::default();
            (checks::of(path).run)(Device(Backend::Cuda(gpu)), &mut outputs).map(|()| outputs)
        };
        let compare = move || {
            let plain = run(false)?;
            match run(true) {
                Ok(_) if !WAS_ASKED.get() => Err(Error::Device("it does not reach the path".into())),
                Ok(fast) => Ok(fast.difference_from(&plain).unwrap_or_default()),
                // A crash spoils the GPU for this process, but the next one can keep clear.
                Err(cause) if gpu.wait().is_err() => Ok(cause.to_string()),
                Err(cause) => Err(cause),
            }
        };
        // NVRTC needs as much stack as a main thread has.
        let thread =
            std::thread::Builder::new().name("omega self-check".into()).stack_size(8 << 20).spawn(compare);
        let outcome = thread.map_err(|cause| Error::Device(format!("it could not start: {cause}")))?.join();
        outcome.unwrap_or_else(|_| Err(Error::Device("it panicked".into())))
    }
}
