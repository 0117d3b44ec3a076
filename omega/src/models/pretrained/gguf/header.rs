//! The start of a GGUF file: its metadata, and the list of its tensors.
//!
//! No length is believed before its bytes have been read, and values stay as bytes until they are asked for. So memory
//! and time are in proportion to the header, which has a limit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::io::source::OpenFile;
use crate::io::text::printable;
use crate::{Error, Result};

/// Several times what a vocabulary of 250,000 tokens takes.
const MOST_BYTES: usize = 32 << 20;
/// Of keys, and of tensors.
const MOST_ENTRIES: u64 = 1 << 16;
const MOST_NAME_BYTES: usize = 256;
const READ_AHEAD: usize = 1 << 18;

const FLOAT32: u32 = 6;
const TEXT: u32 = 8;
const LIST: u32 = 9;
const FLOAT64: u32 = 12;

/// The bytes of each type of number, by its code.
fn number_size(kind: u32) -> Option<usize> {
    match kind {
        0 | 1 | 7 => Some(1),
        2 | 3 => Some(2),
        4..=6 => Some(4),
        10..=12 => Some(8),
        _ => None,
    }
}

fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn number(kind: u32, bytes: &[u8]) -> f64 {
    let (bits, unused) = (unsigned(bytes), 64 - 8 * bytes.len());
    match kind {
        FLOAT32 => f32::from_bits(bits as u32).into(),
        FLOAT64 => f64::from_bits(bits),
        1 | 3 | 5 | 11 => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

/// One value, or a list of them.
struct Values {
    kind: u32,
    count: usize,
    place: Range<usize>,
}

pub(super) struct TensorInfo {
    pub name: String,
    /// Outermost first, which is the reverse of the file's order.
    pub dims: Vec<usize>,
    pub kind: u32,
    /// From the start of the data.
    pub offset: u64,
}

pub(super) struct Header {
    pub path: PathBuf,
    pub tensors: Vec<TensorInfo>,
    bytes: Vec<u8>,
    /// How many of `bytes` have been parsed.
    end: usize,
    metadata: BTreeMap<String, Values>,
}

impl Header {
    pub fn read(path: &Path, file: &OpenFile) -> Result<Self> {
        let mut header = Self {
            path: path.into(),
            tensors: Vec::new(),
            bytes: Vec::new(),
            end: 0,
            metadata: BTreeMap::new(),
        };
        header.take(file, 4)?;
        if !header.bytes.starts_with(b"GGUF") {
            return Err(header.error(match header.bytes.starts_with(b"version ") {
                true => "this is a Git LFS pointer; fetch the file with `git lfs pull`",
                false => {
                    "this is a file that is not GGUF; give the folder that holds the model's config.json"
                }
            }));
        }
        match header.integer(file, 4)? {
            2 | 3 => {}
            other => {
                return Err(header
                    .error(&format!("its version is {other}, but omega reads little-endian GGUF 2 and 3")));
            }
        }
        let (tensors, keys) = (header.integer(file, 8)?, header.integer(file, 8)?);
        if tensors.max(keys) > MOST_ENTRIES {
            return Err(header.error(&format!(
                "it claims {tensors} tensors and {keys} keys, but the limit is {MOST_ENTRIES}"
            )));
        }
        for _ in 0..keys {
            let key = header.name(file)?;
            let values = header.values(file, &key)?;
            if header.metadata.insert(key.clone(), values).is_some() {
                return Err(header.error(&format!("the key `{key}` comes twice")));
            }
        }
        for _ in 0..tensors {
            let (name, rank) = (header.name(file)?, header.integer(file, 4)?);
            if !(1..=4).contains(&rank) {
                return Err(header.error(&format!("`{name}` claims {rank} axes")));
            }
            let mut dims = Vec::new();
            for _ in 0..rank {
                dims.insert(0, header.integer(file, 8)?.try_into().unwrap_or(usize::MAX));
            }
            let (kind, offset) = (header.integer(file, 4)? as u32, header.integer(file, 8)?);
            header.tensors.push(TensorInfo { name, dims, kind, offset });
        }
        Ok(header)
    }

    /// Moves past `count` bytes, and gives their place.
    fn take(&mut self, file: &OpenFile, count: u64) -> Result<Range<usize>> {
        let (start, end) = (self.end, count.saturating_add(self.end as u64));
        if end > file.len() {
            return Err(self.error(&format!(
                "the file is cut off or damaged: its header wants {count} bytes at byte {start}"
            )));
        }
        if end > MOST_BYTES as u64 {
            return Err(self.error(&format!("its header is over the limit of {MOST_BYTES} bytes")));
        }
        let (had, end) = (self.bytes.len(), end as usize);
        if end > had {
            self.bytes.resize(file.len().min((end + READ_AHEAD) as u64) as usize, 0);
            file.read_at(had as u64, &mut self.bytes[had..])?;
        }
        self.end = end;
        Ok(start..end)
    }

    fn integer(&mut self, file: &OpenFile, size: u64) -> Result<u64> {
        self.take(file, size).map(|place| unsigned(&self.bytes[place]))
    }

    fn skip_text(&mut self, file: &OpenFile) -> Result<Range<usize>> {
        let len = self.integer(file, 8)?;
        self.take(file, len)
    }

    fn name(&mut self, file: &OpenFile) -> Result<String> {
        let place = self.skip_text(file)?;
        let name =
            str::from_utf8(&self.bytes[place.clone()]).ok().filter(|name| name.len() <= MOST_NAME_BYTES);
        name.map(Into::into)
            .ok_or_else(|| self.error(&format!("the name at byte {} is too long or not UTF-8", place.start)))
    }

    fn values(&mut self, file: &OpenFile, key: &str) -> Result<Values> {
        let (kind, count) = match self.integer(file, 4)? as u32 {
            LIST => (self.integer(file, 4)? as u32, self.integer(file, 8)?),
            kind => (kind, 1),
        };
        let start = self.end;
        match number_size(kind) {
            Some(size) => _ = self.take(file, count.saturating_mul(size as u64))?,
            None if kind == TEXT => (0..count).try_for_each(|_| self.skip_text(file).map(drop))?,
            None => {
                return Err(
                    self.error(&format!("`{key}` holds the type {kind}, which is neither numbers nor text"))
                );
            }
        }
        Ok(Values { kind, count: count as usize, place: start..self.end })
    }

    pub fn error(&self, problem: &str) -> Error {
        Error::format(&self.path, printable(problem))
    }

    pub fn lacks(&self, key: &str) -> Error {
        self.error(&format!("there is no `{key}`"))
    }

    /// Where the tensors' data starts.
    pub fn data_start(&self) -> Result<u64> {
        match self.whole("general.alignment")?.unwrap_or(32) {
            alignment if alignment.is_power_of_two() => {
                Ok((self.end as u64).next_multiple_of(alignment.into()))
            }
            other => Err(self.error(&format!("`general.alignment` is {other}, which is no power of 2"))),
        }
    }

    fn find(&self, key: &str, most: usize, is_text: bool) -> Result<Option<&Values>> {
        match self.metadata.get(key) {
            Some(values) if values.count > most || (values.kind == TEXT) != is_text => {
                let kind = if is_text { "text" } else { "number" };
                Err(self.error(&format!(
                    "`{key}` must hold at most {most} {kind}{}",
                    if most == 1 { "" } else { "s" }
                )))
            }
            found => Ok(found),
        }
    }

    /// At most `most` numbers, and none if there is no such key.
    pub fn numbers(&self, key: &str, most: usize) -> Result<Vec<f64>> {
        let Some(&Values { kind, ref place, .. }) = self.find(key, most, false)? else {
            return Ok(Vec::new());
        };
        let size = number_size(kind).expect("what is not text is numbers");
        Ok(self.bytes[place.clone()].chunks(size).map(|bytes| number(kind, bytes)).collect())
    }

    /// As [`numbers`](Self::numbers).
    pub fn texts(&self, key: &str, most: usize) -> Result<Vec<&str>> {
        let Some(values) = self.find(key, most, true)? else { return Ok(Vec::new()) };
        let mut rest = &self.bytes[values.place.clone()];
        let text = |at| {
            let text;
            (text, rest) = rest[8..].split_at(unsigned(&rest[..8]) as usize);
            str::from_utf8(text).map_err(|_| self.error(&format!("text {at} of `{key}` is not UTF-8")))
        };
        (0..values.count).map(text).collect()
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        Ok(self.texts(key, 1)?.pop())
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        match self.numbers(key, 1)?.pop() {
            Some(number) if !number.is_finite() => Err(self.error(&format!("`{key}` is {number}"))),
            number => Ok(number),
        }
    }

    pub fn whole(&self, key: &str) -> Result<Option<u32>> {
        match self.number(key)? {
            Some(number) if f64::from(number as u32) != number => {
                Err(self.error(&format!("`{key}` is {number:?}, which is no whole number of 32 bits")))
            }
            number => Ok(number.map(|number| number as u32)),
        }
    }
}
