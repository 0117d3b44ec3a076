//! What can go wrong outside the program.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The result of something that depends on files, data or devices.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A problem with a file, with data or with a device. Mistakes in the program itself panic instead.
#[non_exhaustive]
pub enum Error {
    /// Values do not fit a shape or a type, or a setting is not allowed.
    Invalid(String),
    /// A device is missing, full or failed.
    Device(String),
    /// Another replica failed, or the replicas do not agree.
    Replica(String),
    /// The system could not read or write a file.
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file does not hold what it should.
    Format {
        /// The file.
        path: PathBuf,
        /// What was found, and what was expected.
        problem: String,
    },
    /// A model is neither in the cache nor to be had from the hub.
    #[non_exhaustive]
    Hub {
        /// The model's name.
        model: String,
        /// What went wrong.
        problem: String,
    },
    /// Training met a number that is infinite or NaN.
    #[non_exhaustive]
    NotFinite {
        /// The step, counted from 1.
        step: u64,
        /// What it was, such as `the loss is NaN`.
        what: String,
    },
    /// Ctrl-C or a request to terminate ended a run, after a checkpoint was saved.
    Interrupted {
        /// How many steps were done.
        step: u64,
    },
}

impl Error {
    /// [`NotFinite`](Self::NotFinite), for a training loop of your own.
    pub fn not_finite(step: u64, what: impl Into<String>) -> Self {
        Self::NotFinite { step, what: what.into() }
    }

    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause }
    }

    pub(crate) fn format(path: &Path, problem: impl Into<String>) -> Self {
        Self::Format { path: path.into(), problem: problem.into() }
    }

    /// Puts `place` in front of a message that has none of its own.
    pub(crate) fn during(self, place: &str) -> Self {
        match self {
            Self::Invalid(text) => Self::Invalid(format!("{place}: {text}")),
            Self::Device(text) => Self::Device(format!("{place}: {text}")),
            other => other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(text) | Self::Device(text) | Self::Replica(text) => f.write_str(text),
            Self::Io { path, cause } => write!(f, "{}: {cause}", path.display()),
            Self::Format { path, problem } => write!(f, "{}: {problem}", path.display()),
            Self::Hub { model, problem } => write!(f, "{model}: {problem}"),
            Self::NotFinite { step, what } if what.ends_with("of the data is not finite") => {
                write!(f, "training stopped at step {step}: {what}")
            }
            Self::NotFinite { step, what } => write!(
                f,
                "training stopped at step {step}: {what}; look for huge values in the data, try a lower learning rate \
                 or clipping, or find the op with `Ctx::with_nan_check`"
            ),
            Self::Interrupted { step } => {
                write!(f, "interrupted after step {step}; the run can be resumed from its checkpoint")
            }
        }
    }
}

/// The same sentence as `Display`, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<omega_kernels::Error> for Error {
    fn from(error: omega_kernels::Error) -> Self {
        match error {
            omega_kernels::Error::Device(text) => Self::Device(text),
            other => Self::Invalid(other.to_string()),
        }
    }
}

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, in which ops meet data or sizes from outside. If one [refuses](refuse) them, that is an error.
pub(crate) fn catching<T>(work: impl FnOnce() -> T) -> Result<T> {
    let outer = IS_CATCHING.replace(cfg!(panic = "unwind"));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(outer);
    outcome.map_err(|panic| panic.downcast().map_or_else(|other| resume_unwind(other), |error| *error))
}

/// Ends an op that cannot return an error: with that error under [`catching`], and else by a panic at the caller's line.
#[cold]
#[track_caller]
pub(crate) fn refuse(error: Error) -> ! {
    if !IS_CATCHING.get() {
        panic!("{error}");
    }
    let caller = Location::caller();
    // Only a line of the user's helps. A function that was passed as a value is called from the standard library.
    let is_library =
        ["/rustc/", file!().trim_end_matches("error.rs")].iter().any(|root| caller.file().starts_with(root));
    let error = match error {
        Error::Invalid(text) if !is_library => Error::Invalid(format!("{text}, at {caller}")),
        other => other,
    };
    // Unlike a panic, this prints nothing.
    resume_unwind(Box::new(error))
}

/// As `assert!`, for what data or run-time sizes can get wrong. See [`refuse`].
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $crate::error::refuse($crate::Error::Invalid(format!($($message)+)))
        }
    };
}
pub(crate) use require;

/// [Refuses](refuse) in the name of `op`.
pub(crate) trait OrPanic<T> {
    fn or_panic(self, op: &str) -> T;
}

impl<T, E: fmt::Display + Any> OrPanic<T> for Result<T, E> {
    #[track_caller]
    #[inline]
    fn or_panic(self, op: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => refuse(in_op(op, &error, &error)),
        }
    }
}

#[cold]
fn in_op(op: &str, text: &dyn fmt::Display, error: &dyn Any) -> Error {
    let is_device = matches!(error.downcast_ref(), Some(omega_kernels::Error::Device(_)))
        || matches!(error.downcast_ref(), Some(Error::Device(_)));
    (if is_device { Error::Device } else { Error::Invalid })(format!("{op}: {text}"))
}

/// The message of a panic that was caught.
pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
