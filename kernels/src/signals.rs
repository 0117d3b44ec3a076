//! Catching Ctrl-C and `SIGTERM` for a while, and then giving them back to whoever had them.
//!
//! Signal libraries cannot take a handler off again, so a program's own would never again have the last word.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

const SIGNALS: [c_int; 2] = [libc::SIGINT, libc::SIGTERM];

static HAS_COME: AtomicBool = AtomicBool::new(false);
/// How many [`SignalWatch`]es live, and what handled each signal before them.
static WATCHES: Mutex<(usize, [Option<system::Action>; 2])> = Mutex::new((0, [None; 2]));

/// While one lives, the first Ctrl-C or `SIGTERM` sets a flag, and the program's own handler still hears of each.
#[derive(Debug)]
pub struct SignalWatch(());

impl SignalWatch {
    /// Starts to watch.
    pub fn start() -> Self {
        let (count, earlier) = &mut *WATCHES.lock().unwrap_or_else(PoisonError::into_inner);
        if *count == 0 {
            HAS_COME.store(false, SeqCst);
            for (index, earlier) in earlier.iter_mut().enumerate() {
                // One that could not be given back is still in the chain of handlers.
                earlier.get_or_insert_with(|| system::install(index));
            }
        }
        *count += 1;
        Self(())
    }

    /// Whether a signal has come.
    pub fn is_set(&self) -> bool {
        HAS_COME.load(SeqCst)
    }
}

impl Drop for SignalWatch {
    fn drop(&mut self) {
        let (count, earlier) = &mut *WATCHES.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        if *count == 0 {
            for (index, earlier) in earlier.iter_mut().enumerate() {
                earlier.take_if(|earlier| system::restore(index, earlier));
            }
        }
    }
}

#[cfg(unix)]
mod system {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

    use super::{HAS_COME, SIGNALS};

    pub type Action = libc::sigaction;
    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

    /// Each signal's earlier handler, and whether that takes three arguments.
    static EARLIER: [(AtomicUsize, AtomicBool); 2] =
        [const { (AtomicUsize::new(libc::SIG_DFL), AtomicBool::new(false)) }; 2];

    fn current(signal: c_int) -> Action {
        // SAFETY: all zeros are a valid `sigaction`, and a null new action only asks.
        unsafe {
            let mut action = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            action
        }
    }

    fn is_ours(signal: c_int) -> bool {
        current(signal).sa_sigaction == handle as Handler as usize
    }

    extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        let (earlier, takes_info) = &EARLIER[usize::from(signal == SIGNALS[1])];
        let is_second = HAS_COME.swap(true, SeqCst);
        match earlier.load(SeqCst) {
            // SAFETY: both calls are allowed in a handler.
            libc::SIG_DFL if is_second && is_ours(signal) => unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            },
            libc::SIG_DFL | libc::SIG_IGN => {}
            // SAFETY: the system gave this address as a handler with `SA_SIGINFO`.
            address if takes_info.load(SeqCst) => unsafe {
                std::mem::transmute::<usize, Handler>(address)(signal, info, context);
            },
            // SAFETY: the system gave this address as a handler without it.
            address => unsafe { std::mem::transmute::<usize, extern "C" fn(c_int)>(address)(signal) },
        }
    }

    pub fn install(index: usize) -> Action {
        let earlier = current(SIGNALS[index]);
        EARLIER[index].0.store(earlier.sa_sigaction, SeqCst);
        EARLIER[index].1.store(earlier.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
        let mut own = earlier;
        own.sa_sigaction = handle as Handler as usize;
        own.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        // SAFETY: `handle` only touches atomics and makes calls that a handler may.
        unsafe { libc::sigaction(SIGNALS[index], &raw const own, std::ptr::null_mut()) };
        earlier
    }

    /// A handler that the program has set meanwhile stays, and may go on calling ours.
    pub fn restore(index: usize, earlier: &Action) -> bool {
        let signal = SIGNALS[index];
        if is_ours(signal) {
            // SAFETY: the system gave this action.
            unsafe { libc::sigaction(signal, earlier, std::ptr::null_mut()) };
            return true;
        }
        matches!(current(signal).sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
    }
}

#[cfg(windows)]
mod system {
    use std::ffi::c_int;
    use std::sync::atomic::Ordering::SeqCst;

    use super::{HAS_COME, SIGNALS};

    pub type Action = libc::sighandler_t;

    /// Windows resets a handler when it calls it, so a second signal ends the process.
    extern "C" fn handle(_: c_int) {
        HAS_COME.store(true, SeqCst);
    }

    pub fn install(index: usize) -> Action {
        // SAFETY: `handle` only touches an atomic.
        unsafe { libc::signal(SIGNALS[index], handle as extern "C" fn(c_int) as Action) }
    }

    pub fn restore(index: usize, earlier: &Action) -> bool {
        // SAFETY: the system gave this handler.
        unsafe { libc::signal(SIGNALS[index], *earlier) };
        true
    }
}
