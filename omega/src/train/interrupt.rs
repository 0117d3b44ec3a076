//! Turning Ctrl-C into a flag while a run can act on it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

struct Signals {
    has_come: Arc<AtomicBool>,
    /// Set while nobody watches, and after a first signal.
    next_one_kills: Arc<AtomicBool>,
    watchers: Mutex<usize>,
}

/// A handler cannot be taken off again, so this one does what the system would whenever nobody watches.
static SIGNALS: LazyLock<Signals> = LazyLock::new(|| {
    let (has_come, next_one_kills) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(true)));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&next_one_kills))
            .and_then(|_| flag::register(signal, Arc::clone(&has_come)))
            .and_then(|_| flag::register(signal, Arc::clone(&next_one_kills)))
            .expect("every system lets a program handle these two signals");
    }
    Signals { has_come, next_one_kills, watchers: Mutex::new(0) }
});

/// While this lives, Ctrl-C or a request to terminate (`SIGTERM`) sets a flag, so that a loop can save and return.
///
/// A second signal ends the process at once, as does one that comes when nobody watches.
#[derive(Debug)]
#[must_use]
pub struct Interrupt(());

impl Interrupt {
    /// Starts to watch.
    pub fn watch() -> Self {
        let mut watchers = SIGNALS.watchers.lock().unwrap_or_else(PoisonError::into_inner);
        if *watchers == 0 {
            SIGNALS.has_come.store(false, SeqCst);
            SIGNALS.next_one_kills.store(false, SeqCst);
        }
        *watchers += 1;
        Self(())
    }

    /// Whether a signal has come.
    pub fn is_set(&self) -> bool {
        SIGNALS.has_come.load(SeqCst)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        let mut watchers = SIGNALS.watchers.lock().unwrap_or_else(PoisonError::into_inner);
        *watchers -= 1;
        if *watchers == 0 {
            SIGNALS.next_one_kills.store(true, SeqCst);
        }
    }
}
