//! Turning Ctrl-C into a flag while a run can act on it.

use omega_kernels::SignalWatch;

/// While this lives, Ctrl-C or a request to terminate (`SIGTERM`) sets a flag, so that a loop can save and return.
///
/// A second signal ends the process at once, unless the program has a handler of its own. Such a handler hears of
/// every signal, and alone decides again once this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Interrupt(SignalWatch);

impl Interrupt {
    /// Starts to watch.
    pub fn watch() -> Self {
        Self(SignalWatch::start())
    }

    /// Whether a signal has come.
    pub fn is_set(&self) -> bool {
        self.0.is_set()
    }
}
