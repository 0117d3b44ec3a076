//! TensorBoard's event files: protocol buffers in TFRecord frames.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::History;
use crate::debug::partial_debug;
use crate::io::protobuf::Message;
use crate::io::write_file;
use crate::{Error, Result};

const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".omega";
const BETWEEN_FLUSHES: Duration = Duration::from_secs(1);

/// Writes a run's numbers where `tensorboard --logdir FOLDER` shows them.
///
/// A run that finds another's curves in its folder leaves them alone, and writes to `run-2`, `run-3` and so on inside it.
pub struct TensorBoard {
    path: PathBuf,
    file: BufWriter<File>,
    flushed: Instant,
}

partial_debug!(TensorBoard { path });

impl TensorBoard {
    /// Starts an event file that holds `so_far`.
    ///
    /// A resumed run passes the history of its checkpoint. The new file then replaces the one that this history was
    /// written to, and so shows each step once.
    pub fn create(folder: impl AsRef<Path>, so_far: &History) -> Result<Self> {
        Self::create_in(folder.as_ref(), so_far)
    }

    fn create_in(root: &Path, so_far: &History) -> Result<Self> {
        let (folder, own) = &place(root, so_far);
        let mut records = record(0, FILE_VERSION, "brain.Event:2");
        // The status `START` makes a running TensorBoard forget what it read from the older files.
        records.extend(record(0, SESSION_LOG, Message::default().int(1, 1)));
        for name in so_far.names() {
            records.extend(so_far.series(name).iter().flat_map(|&(step, value)| scalar(name, step, value)));
        }
        // It also reads only files whose names sort after the last that it has seen.
        let number = own.iter().map(|(number, _)| number.saturating_add(1)).fold(now().as_secs(), u64::max);
        let path = folder.join(format!("{PREFIX}{number}{SUFFIX}"));
        write_file(&path, records)?;
        for (_, old) in own.iter().filter(|(_, old)| *old != path) {
            fs::remove_file(old).map_err(|cause| Error::io(old, cause))?;
        }
        let file = File::options().append(true).open(&path).map_err(|cause| Error::io(&path, cause))?;
        Ok(Self { path, file: BufWriter::new(file), flushed: Instant::now() })
    }

    /// Adds a point to a series. Points are written out about once a second, and when this value is dropped.
    pub fn scalar(&mut self, name: &str, step: u64, value: f64) -> Result<()> {
        self.file.write_all(&scalar(name, step, value)).map_err(|cause| Error::io(&self.path, cause))?;
        if self.flushed.elapsed() < BETWEEN_FLUSHES { Ok(()) } else { self.flush() }
    }

    /// Writes out the points that are still waiting.
    pub fn flush(&mut self) -> Result<()> {
        self.flushed = Instant::now();
        self.file.flush().map_err(|cause| Error::io(&self.path, cause))
    }
}

/// The folder for a run with this history, and the files there that it has written before, with their numbers.
fn place(root: &Path, so_far: &History) -> (PathBuf, Vec<(u64, PathBuf)>) {
    let folder = |run: usize| if run == 1 { root.into() } else { root.join(format!("run-{run}")) };
    let list = |run| fs::read_dir(folder(run)).into_iter().flatten().flatten().map(|entry| entry.path());
    let events = |run| {
        list(run)
            .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("tfevents")))
    };
    let free = (1..).find(|&run| events(run).next().is_none()).expect("the numbers do not end");
    let numbered = |path: PathBuf| {
        let number = path.file_name()?.to_str()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.parse().ok()?;
        Some((number, path))
    };
    let resumed = (1..free).rev().find_map(|run| {
        let files: Vec<_> = events(run).filter_map(numbered).collect();
        let is_own = !files.is_empty() && files.iter().all(|(_, path)| continues(path, so_far));
        is_own.then(|| (folder(run), files))
    });
    resumed.unwrap_or_else(|| (folder(free), Vec::new()))
}

/// Whether the event file at `path` is of the run that `history` is the start of.
fn continues(path: &Path, history: &History) -> bool {
    // A record without its frame and its clock time.
    let content = |record: &[u8]| record.get(21..record.len() - 4).map(<[u8]>::to_vec);
    let points =
        || history.names().flat_map(|name| history.series(name).iter().map(move |point| (name, point)));
    let known: HashSet<_> =
        points().filter_map(|(name, &(step, value))| content(&scalar(name, step, value))).collect();
    let Some(end) = points().map(|(_, &(step, _))| step).max() else { return false };

    let (bytes, mut shared) = (fs::read(path).unwrap_or_default(), 0);
    let mut rest = &bytes[..];
    while let Some(record) = rest
        .first_chunk()
        .and_then(|&len| rest.split_off(..usize::try_from(u64::from_le_bytes(len)).ok()?.checked_add(16)?))
    {
        let Some(point) = record.get(22..) else { continue };
        let digits = point.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        let step =
            point.iter().take(digits).rev().fold(0, |step: u64, byte| step << 7 | u64::from(byte & 0x7f));
        if point.get(digits).is_some_and(|&tag| u64::from(tag >> 3) == SUMMARY) && step <= end {
            if !content(record).is_some_and(|point| known.contains(&point)) {
                return false;
            }
            shared += 1;
        }
    }
    shared > 0
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

// Fields of `Event`, in TensorFlow's `event.proto`.
const WALL_TIME: u64 = 1;
const STEP: u64 = 2;
const FILE_VERSION: u64 = 3;
const SUMMARY: u64 = 5;
const SESSION_LOG: u64 = 7;

/// The record of one point: a `Summary` whose one `value` has a `tag` and a `simple_value`.
fn scalar(name: &str, step: u64, value: f64) -> Vec<u8> {
    let value = Message::default().bytes(1, name).float(2, value as f32);
    record(step, SUMMARY, Message::default().bytes(1, value))
}

fn record(step: u64, field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let event = Message::default().double(WALL_TIME, now().as_secs_f64()).int(STEP, step.cast_signed());
    framed(&event.bytes(field, content).0)
}

fn framed(event: &[u8]) -> Vec<u8> {
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), event, &checksum(event)].concat()
}

/// TFRecord's masked CRC-32C.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    let shift = |crc: u32, _| (crc >> 1) ^ (0x82f6_3b78 * (crc & 1));
    let crc = !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift));
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
