//! A checkpoint's bytes: safetensors whose one metadata entry is `omega_checkpoint: version=1 crc32=.. step=..`.

use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use super::Checkpoint;
use crate::io::{atomic, tensors};
use crate::{Error, Result};

/// Version 2 may leave out a frozen base. A file that does not is written as version 1, which every release reads.
const VERSION: u32 = 2;
const KEY: &str = "omega_checkpoint";
/// What stands in the checksum's place while it is computed.
const BLANK: &str = "00000000";
/// The metadata leads the header, so the whole entry lies within this many bytes.
const HEAD: usize = 256;

pub(super) fn save(checkpoint: &Checkpoint, path: &Path) -> Result<()> {
    atomic::replace(path, |file| write(checkpoint, path, file))
}

pub(super) fn encode(checkpoint: &Checkpoint) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    write(checkpoint, &checkpoint.path, &mut bytes)?;
    Ok(bytes.into_inner())
}

fn write(checkpoint: &Checkpoint, path: &Path, out: &mut (impl Write + Seek)) -> Result<()> {
    let failed = |cause: io::Error| Error::io(path, cause);
    let version = if checkpoint.leaves_out_a_base() { VERSION } else { 1 };
    let entry = format!("version={version} crc32={BLANK} step={}", checkpoint.step);
    let (mut checksum, mut place) = (crc32fast::Hasher::new(), None);
    tensors::encode(path, checkpoint.tensors.iter().collect(), Some((KEY, &entry)), &mut |bytes| {
        place = place.take().or_else(|| field(bytes, "crc32"));
        checksum.update(bytes);
        out.write_all(bytes).map_err(failed)
    })?;
    let place = place.expect("the header holds the entry");
    out.seek(SeekFrom::Start(place.start as u64)).map_err(failed)?;
    write!(out, "{:08x}", checksum.finalize()).map_err(failed)
}

pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<Checkpoint> {
    let refuse = |problem: &str| Error::format(path, problem);
    let number = |name| str::from_utf8(&bytes[field(bytes, name)?]).ok()?.parse::<u64>().ok();
    let Some(version) = number("version") else {
        tensors::decode_all(path, bytes)?;
        return Err(refuse(
            "is not a checkpoint, or is damaged: it has no version. Plain weights open with `load`",
        ));
    };
    if version > VERSION.into() {
        return Err(refuse(&format!(
            "is a checkpoint of format {version}, but this omega reads up to format {VERSION}; use a later omega"
        )));
    }
    // This comes first because it tells a file that is cut off from one that is otherwise damaged.
    let tensors = tensors::decode_all(path, bytes)?;
    let is_sound = |place: Range<usize>| {
        let mut checksum = crc32fast::Hasher::new();
        [&bytes[..place.start], BLANK.as_bytes(), &bytes[place.end..]]
            .iter()
            .for_each(|part| checksum.update(part));
        format!("{:08x}", checksum.finalize()).as_bytes() == &bytes[place]
    };
    match number("step").filter(|_| field(bytes, "crc32").is_some_and(is_sound)) {
        Some(step) => Ok(Checkpoint { step, tensors, path: path.into(), trained: Vec::new() }),
        None => Err(refuse("is damaged: its contents do not match its checksum")),
    }
}

/// Where the value of `name=value` lies in the metadata entry.
fn field(bytes: &[u8], name: &str) -> Option<Range<usize>> {
    let head = &bytes[..bytes.len().min(HEAD)];
    let after = |start: usize, text: String| {
        Some(
            start
                + head[start..].windows(text.len()).position(|window| window == text.as_bytes())?
                + text.len(),
        )
    };
    let start = after(after(0, format!("\"{KEY}\":\""))?, format!("{name}="))?;
    Some(start..start + head[start..].iter().position(|byte| matches!(byte, b' ' | b'"'))?)
}
