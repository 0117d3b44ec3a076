//! Parquet, column by column.

mod lists;
mod values;

use std::io::{self, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use rayon::prelude::*;

use self::lists::Json;
use self::values::Meaning;
use super::evidence::Rules;
use super::{Drafts, MAX_CELL, MAX_COLUMNS, Reader, Spill, typed};
use crate::data::table::source::Source;
use crate::data::table::store::Draft;
use crate::data::table::whole::Origin;
use crate::data::table::words::{column_at, shown};
use crate::data::table::{Kind, Value};
use crate::{Error, Result};

type File = SerializedFileReader<Part>;

/// The lengths of lists are counted this many rows at a time.
const COUNTED_ROWS: usize = 1 << 10;

/// A source from some offset on.
struct Part(Source, usize);

impl Read for Part {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = into.len().min(self.0.len().saturating_sub(self.1));
        self.0.read_at(self.1, &mut into[..len])?;
        self.1 += len;
        Ok(len)
    }
}

impl Length for Part {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }
}

impl ChunkReader for Part {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self(self.0.clone(), start as usize)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes, ParquetError> {
        if length > self.0.len().saturating_sub(start as usize) {
            return Err(ParquetError::EOF("a page lies past the end".into()));
        }
        let mut bytes = vec![0; length];
        self.0.read_at(start as usize, &mut bytes)?;
        Ok(bytes.into())
    }
}

/// One of the file's columns on its way into drafts.
struct Intake<'a> {
    index: usize,
    meaning: Option<Meaning>,
    /// The definition level of a value that is present.
    present: i16,
    /// The same for the entries of each list around it.
    depths: Vec<i16>,
    /// The one length of its lists, if each place in them is a column.
    spread: Option<usize>,
    /// For each draft, its place in those lists and its rules.
    outputs: Vec<(usize, Rules<'a>)>,
    rows: usize,
}

impl Intake<'_> {
    /// The length that all lists of numbers have, apart from missing ones.
    fn common_length(&self, file: &File) -> Result<Option<usize>, String> {
        let numbers = self.meaning.filter(|meaning| !matches!(meaning.kind(), Kind::Text | Kind::Time));
        let (Some(meaning), &[depth]) = (numbers, &self.depths[..]) else { return Ok(None) };
        let mut common = None;
        for group in 0..file.num_row_groups() {
            let group = file.get_row_group(group).map_err(unreadable)?;
            let mut reader = group.get_column_reader(self.index).map_err(unreadable)?;
            let count = usize::try_from(group.metadata().num_rows()).map_err(unreadable)?;
            for done in (0..count).step_by(COUNTED_ROWS) {
                let mut lengths = Vec::new();
                meaning.read(
                    &mut reader,
                    COUNTED_ROWS.min(count - done),
                    self.present,
                    &mut |levels, _| {
                        lengths
                            .extend((levels.repetition == 0 && levels.definition >= depth - 1).then_some(0));
                        lengths
                            .last_mut()
                            .into_iter()
                            .for_each(|length| *length += usize::from(levels.definition >= depth));
                        Ok(())
                    },
                )?;
                if lengths.iter().any(|length| *length == 0 || common.get_or_insert(*length) != length) {
                    return Ok(None);
                }
            }
        }
        Ok(common.filter(|&length| length <= MAX_COLUMNS))
    }

    /// Moves the next `rows` rows into `drafts`.
    fn take(&mut self, reader: &mut ColumnReader, drafts: &mut [Draft], rows: usize) -> Result<(), String> {
        let meaning = self
            .meaning
            .ok_or("the values are of no known kind. Leave the column out with the option `skip`")?;
        let (outputs, done, first) = (&self.outputs, &mut self.rows, drafts[0].waiting.len());
        if self.depths.is_empty() {
            return meaning.read(reader, rows, self.present, &mut |_, value| {
                typed::push(&mut drafts[0], value, outputs[0].1).map(|()| *done += 1)
            });
        }
        let (mut json, mut place, mut next) = (Json::default(), 0, 0);
        let mut end_row = |drafts: &mut [Draft], json: &mut Json, next: usize| {
            match self.spread {
                Some(_) => drafts[next..].iter_mut().try_for_each(|draft| draft.push(Value::Missing)),
                None => typed::push(&mut drafts[0], json.take().as_ref().into(), outputs[0].1),
            }
            .map(|()| *done += 1)
        };
        meaning.read(reader, rows, self.present, &mut |levels, value| {
            if levels.repetition == 0 && place > 0 {
                end_row(drafts, &mut json, next)?;
                (place, next) = (0, 0);
            }
            if self.spread.is_none() {
                json.add(&self.depths, levels, value);
            } else if let Some(&(_, rules)) = outputs.get(next).filter(|output| output.0 == place) {
                typed::push(&mut drafts[next], value, rules)?;
                next += 1;
            }
            place += 1;
            match json.len() > MAX_CELL {
                true => Err(format!("the list is longer than the limit of {} MiB", MAX_CELL >> 20)),
                false => Ok(()),
            }
        })?;
        end_row(drafts, &mut json, next)?;
        if drafts[0].waiting.len() == first + rows {
            Ok(())
        } else {
            Err(unreadable("its lists do not add up"))
        }
    }
}

fn unreadable(cause: impl ToString) -> String {
    format!("the Parquet file is damaged or cannot be read: {}", cause.to_string())
}

pub(super) fn read(
    path: &Path,
    source: &Source,
    options: &Reader,
    spill: Spill<'_, '_, '_>,
) -> Result<Drafts> {
    // The parquet crate panics on some kinds of damage.
    catch_unwind(AssertUnwindSafe(|| read_groups(path, source, options, spill)))
        .unwrap_or_else(|_| Err(Error::format(path, unreadable("its pages do not decode"))))
}

/// The file's columns that are to be read, and their drafts in the same order.
fn plan<'a>(
    file: &File,
    options: &'a Reader,
    origin: &mut Origin,
) -> Result<(Vec<Intake<'a>>, Vec<Draft>), String> {
    let schema = file.metadata().file_metadata().schema_descr();
    let (mut intakes, mut names, mut owners) = (Vec::new(), Vec::new(), Vec::new());
    for (index, column) in schema.columns().iter().enumerate() {
        let (name, root) = (lists::name(column), &column.path().parts()[0]);
        let (meaning, depths) = (Meaning::of(column), lists::depths(schema.root_schema(), column));
        let mut intake = Intake {
            index,
            meaning,
            present: column.max_def_level(),
            depths,
            spread: None,
            outputs: Vec::new(),
            rows: 0,
        };
        if !intake.depths.is_empty() && options.skipped.contains(root) {
            names.push(root.clone());
            owners.push(None);
            continue;
        }
        if !intake.depths.is_empty() && !options.mentions(&name) && !options.skipped.contains(&name) {
            intake.spread = intake.common_length(file)?;
            origin.notes.push(match intake.spread {
                Some(length) => format!(
                    "{} holds lists of {length}, which become the columns {} and so on",
                    column_at(index, &name),
                    shown(&format!("{name}.0"))
                ),
                None => format!("{} holds lists, which are read as JSON text", column_at(index, &name)),
            });
        }
        for place in 0..intake.spread.unwrap_or(1) {
            names.push(if intake.spread.is_some() { format!("{name}.{place}") } else { name.clone() });
            owners.push(Some((intakes.len(), place)));
        }
        if names.len() > MAX_COLUMNS {
            return Err(format!("the file has more columns than the limit of {MAX_COLUMNS}"));
        }
        intakes.push(intake);
    }
    let mut drafts = Vec::new();
    for (at, rules) in options.choose(&names)? {
        let Some((owner, place)) = owners[at] else { continue };
        let intake = &mut intakes[owner];
        let is_json = !intake.depths.is_empty() && intake.spread.is_none();
        let own = intake.meaning.filter(|_| !is_json).map_or(Kind::Text, Meaning::kind);
        let mut draft = Draft::new(names[at].clone(), rules.kind.unwrap_or(own), names.len());
        draft.notation.missing = rules.markers.to_vec();
        drafts.push(draft);
        intake.outputs.push((place, rules));
        origin.positions.push(intake.index);
    }
    intakes.retain(|intake| !intake.outputs.is_empty());
    Ok((intakes, drafts))
}

fn read_groups(
    path: &Path,
    source: &Source,
    options: &Reader,
    mut spill: Spill<'_, '_, '_>,
) -> Result<Drafts> {
    let refuse = |problem: String| Error::format(path, problem);
    let damaged = |cause| refuse(unreadable(cause));
    let file = File::new(Part(source.clone(), 0)).map_err(damaged)?;
    let mut origin = Origin { path: Some(path.into()), ..Origin::default() };
    let (mut intakes, mut drafts) = plan(&file, options, &mut origin).map_err(refuse)?;
    let (step, mut rows) = (drafts.first().map_or(usize::MAX, Draft::chunk_rows), 0);
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group).map_err(damaged)?;
        let readers = intakes.iter().map(|intake| group.get_column_reader(intake.index));
        let mut readers = readers.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
        let count =
            usize::try_from(group.metadata().num_rows()).map_err(|cause| refuse(unreadable(cause)))?;
        for done in (0..count).step_by(step) {
            let mut rest = &mut drafts[..];
            let shares: Vec<_> =
                intakes.iter().filter_map(|intake| rest.split_off_mut(..intake.outputs.len())).collect();
            let take = |(intake, reader, drafts): (&mut Intake<'_>, &mut ColumnReader, &mut [Draft])| {
                let taken = intake.take(reader, drafts, step.min(count - done));
                drafts.iter_mut().for_each(|draft| draft.encode(false));
                taken.map_err(|problem| {
                    format!(
                        "row {}, {}: {problem}",
                        intake.rows + 1,
                        column_at(intake.index, &drafts[0].name)
                    )
                })
            };
            let taken: Vec<_> = (&mut intakes, &mut readers, shares).into_par_iter().map(take).collect();
            taken.into_iter().collect::<Result<(), _>>().map_err(refuse)?;
            spill.as_deref_mut().map_or(Ok(()), |writer| writer.take(&mut drafts))?;
        }
        rows += count;
    }
    Ok(Drafts { drafts, rows, origin, is_text: false })
}
