//! The stored form of a table, which `docs/table-formats.md` describes.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use crc32fast::Hasher;
use rayon::prelude::*;

use super::cells::{Dictionary, POWERS_OF_TEN};
use super::chunk::{Absent, Bytes, Chunk, Header, WIDTHS, WordType};
use super::{Column, Draft};
use crate::data::table::Kind;
use crate::io::snapshot::Snapshot;
use crate::{Error, Result};

pub const MAGIC: &[u8] = b"\x89OMEGATB";
const VERSION: u32 = 2;
const START: usize = MAGIC.len() + 4;
/// The directory's offset and the checksum.
const TRAILER: usize = 8 + 4;
/// The checksum reads the file in pieces of this size, and lets go of each.
const PIECE: usize = 1 << 22;
const ABSENT: [Absent; 3] = [Absent::None, Absent::Zero, Absent::Missing];

/// Writes chunks as they come, and their directory last.
pub(in crate::data::table) struct Writer<'a, 'f> {
    path: &'a Path,
    file: &'a mut BufWriter<&'f File>,
    checksum: Hasher,
    offset: u64,
}

impl<'a, 'f> Writer<'a, 'f> {
    pub fn new(path: &'a Path, file: &'a mut BufWriter<&'f File>) -> Result<Self> {
        let mut writer = Self { path, file, checksum: Hasher::new(), offset: 0 };
        writer.restart()?;
        Ok(writer)
    }

    /// Forgets every chunk so far.
    pub fn restart(&mut self) -> Result<()> {
        let emptied: io::Result<()> = self.file.rewind().and_then(|()| self.file.get_ref().set_len(0));
        emptied.map_err(|cause| Error::io(self.path, cause))?;
        (self.checksum, self.offset) = (Hasher::new(), 0);
        self.put(&[MAGIC, &VERSION.to_le_bytes()].concat())
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.offset += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| Error::io(self.path, cause))
    }

    fn put_text(&mut self, text: &str) -> Result<()> {
        self.put(&(text.len() as u64).to_le_bytes())?;
        self.put(text.as_bytes())
    }

    /// Moves the drafts' encoded chunks into the file.
    pub fn take(&mut self, drafts: &mut [Draft]) -> Result<()> {
        for draft in drafts {
            for chunk in draft.chunks.drain(..) {
                draft.written.push((chunk.header, self.offset));
                self.put(chunk.bytes())?;
            }
        }
        Ok(())
    }

    pub fn write(self, columns: &[Column], rows: usize) -> Result<()> {
        let draft = |column: &Column| Draft {
            shift: column.shift,
            notation: column.notation.clone(),
            chunks: column.chunks.clone(),
            dictionary: Dictionary::new(column.texts().to_vec()),
            ..Draft::new(column.name.clone(), column.kind, 1)
        };
        self.finish(columns.iter().map(draft).collect(), rows)
    }

    pub fn finish(mut self, mut drafts: Vec<Draft>, rows: usize) -> Result<()> {
        drafts.par_iter_mut().for_each(|draft| draft.encode(true));
        self.take(&mut drafts)?;
        let directory = self.offset;
        self.put(&[rows as u64, drafts.len() as u64].map(u64::to_le_bytes).concat())?;
        for draft in &drafts {
            self.put_text(&draft.name)?;
            self.put(&[draft.kind as u8, draft.shift as u8])?;
            self.put(&(draft.dictionary.texts().len() as u64).to_le_bytes())?;
            draft.dictionary.texts().iter().try_for_each(|text| self.put_text(text))?;
            for &(Header { slots, absent, form, width, bias, hole, .. }, offset) in &draft.written {
                let (form, scale) = match form {
                    WordType::Int => (0, 0),
                    WordType::Decimal(scale) => (1, scale),
                    WordType::F32 => (2, 0),
                    WordType::F64 => (3, 0),
                };
                self.put(&[absent as u8, form, scale, width, hole.is_some().into()])?;
                self.put(&[slots.into(), bias, hole.unwrap_or(0), offset].map(u64::to_le_bytes).concat())?;
            }
            self.put_text(&serde_json::to_string(&draft.notation).expect("a notation is plain data"))?;
        }
        self.put(&directory.to_le_bytes())?;
        self.put(&self.checksum.clone().finalize().to_le_bytes())
    }
}

/// Checks every byte of a stored table, and gives its columns.
pub(in crate::data::table) fn open(path: &Path, file: Snapshot) -> Result<Vec<Column>> {
    let damaged = |how: &str| {
        Error::format(path, format!("the table is damaged: {how}. Make it again from its source"))
    };
    let Some((body, stored)) = file.split_last_chunk().filter(|_| file.len() >= START + TRAILER) else {
        return Err(damaged("it is cut off"));
    };
    let version = Cursor(&file[MAGIC.len()..]).array().map_or(0, u32::from_le_bytes);
    if !(1..=VERSION).contains(&version) {
        let problem = format!(
            "the table has format version {version}, and this release of omega reads up to {VERSION}"
        );
        return Err(Error::format(path, problem));
    }
    let sum = |(at, piece): (usize, &[u8])| {
        let mut sum = Hasher::new();
        sum.update(piece);
        file.release(at * PIECE..at * PIECE + piece.len());
        sum
    };
    let mut checksum = Hasher::new();
    body.par_chunks(PIECE)
        .enumerate()
        .map(sum)
        .collect::<Vec<_>>()
        .iter()
        .for_each(|sum| checksum.combine(sum));
    if checksum.finalize() != u32::from_le_bytes(*stored) {
        return Err(damaged("it is cut off or changed, since its checksum does not match"));
    }
    let file = Arc::new(file);
    let columns = directory(&file, version).filter(|columns| columns.par_iter().all(is_sound));
    file.release(0..file.len());
    columns.ok_or_else(|| damaged("its directory does not describe its contents"))
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn count(&mut self) -> Option<usize> {
        self.word()?.try_into().ok()
    }

    fn text(&mut self) -> Option<&'a str> {
        let len = self.count()?;
        str::from_utf8(self.0.split_off(..len)?).ok()
    }
}

/// No count is trusted with an allocation: each list grows as its entries are read.
fn directory(file: &Arc<Snapshot>, version: u32) -> Option<Vec<Column>> {
    let end = file.len() - TRAILER;
    let start = Cursor(&file[end..]).count()?;
    let mut cursor = Cursor(file.get(start..end)?);
    let (len, count) = (cursor.count()?, cursor.count()?);
    let column = |_| {
        let (name, [kind, shift]) = (cursor.text()?.to_owned(), cursor.array()?);
        let (kind, shift) = (*Kind::ALL.get(usize::from(kind))?, (shift <= 16).then_some(u32::from(shift))?);
        let texts = (0..cursor.count()?).map(|_| cursor.text().map(Arc::from)).collect::<Option<_>>()?;
        let chunk = |first: usize| {
            let header = header(&mut cursor, (len - first).min(1 << shift) as u32)?;
            let offset = cursor.count()?;
            let end = offset.checked_add(header.size()).filter(|&end| end <= start)?;
            Some(Chunk { header, bytes: Bytes::Stored(Arc::clone(file), offset..end) })
        };
        let chunks = (0..len).step_by(1 << shift).map(chunk).collect::<Option<_>>()?;
        let notation = serde_json::from_str(if version == 1 { "{}" } else { cursor.text()? }).ok()?;
        let dictionary = Arc::new(Dictionary::new(texts));
        Some(Column { name, kind, len, shift, chunks, dictionary, notation, recipe: None })
    };
    let columns = (0..count).map(column).collect::<Option<_>>()?;
    cursor.0.is_empty().then_some(columns)
}

fn header(cursor: &mut Cursor<'_>, rows: u32) -> Option<Header> {
    let [absent, form, scale, width, has_hole] = cursor.array()?;
    let (slots, bias, hole) = (u32::try_from(cursor.word()?).ok()?, cursor.word()?, cursor.word()?);
    let absent = *ABSENT.get(usize::from(absent))?;
    let form =
        *[WordType::Int, WordType::Decimal(scale), WordType::F32, WordType::F64].get(usize::from(form))?;
    let has_slots = if absent == Absent::None { slots == rows } else { slots <= rows };
    let is_valid = has_slots && WIDTHS.contains(&width) && usize::from(scale) < POWERS_OF_TEN.len();
    is_valid.then_some(Header {
        rows,
        slots,
        absent,
        form,
        width,
        bias,
        hole: (has_hole != 0).then_some(hole),
    })
}

/// Whether every cell decodes to a value of the column's kind. The checksum cannot vouch for another writer.
fn is_sound(column: &Column) -> bool {
    let codes = 0..column.texts().len() as i64;
    column.chunks.iter().all(|chunk| {
        let Header { form, absent, slots, .. } = chunk.header;
        let is_known = |at| chunk.slot(at as usize).int().is_none_or(|code| codes.contains(&code));
        let holds_its_kind = match column.kind {
            Kind::Number | Kind::Time => true,
            Kind::Integer | Kind::Bool => form == WordType::Int,
            Kind::Text => {
                let zero_is_known = absent != Absent::Zero || codes.contains(&0);
                form == WordType::Int && zero_is_known && (0..slots).all(is_known)
            }
        };
        holds_its_kind && chunk.listed().is_sorted_by(|a, b| u16::from_le_bytes(*a) < u16::from_le_bytes(*b))
    })
}
