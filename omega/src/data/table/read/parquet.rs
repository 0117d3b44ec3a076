//! Parquet, column by column.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;
use rayon::prelude::*;

use super::evidence::Rules;
use super::{Drafts, MAX_CELL, MAX_COLUMNS, Reader, Source, Spill, typed};
use crate::data::table::store::{Draft, POWERS_OF_TEN};
use crate::data::table::time::DAY;
use crate::data::table::whole::Origin;
use crate::data::table::words::{column_at, composed};
use crate::data::table::{Kind, Value};
use crate::io::half::widen;
use crate::{Error, Result};

/// What a column's stored values stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Bool,
    Integer {
        is_signed: bool,
    },
    Float,
    /// An integer over ten to this power.
    Decimal(i32),
    Days,
    /// This many to a second.
    Ticks(i64),
    Text,
    Uuid,
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Option<Self> {
        use ConvertedType as Old;
        let digits = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 3,
            TimeUnit::MICROS => 6,
            TimeUnit::NANOS => 9,
        };
        if column.max_rep_level() > 0 {
            return None;
        }
        Some(match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(stamp)), ..) => Self::Ticks(10i64.pow(digits(&stamp.unit))),
            (Some(LogicalType::Time(time)), ..) => Self::Decimal(digits(&time.unit) as i32),
            (Some(LogicalType::Float16), ..) | (.., Physical::FLOAT | Physical::DOUBLE) => Self::Float,
            (Some(LogicalType::Uuid), ..) => Self::Uuid,
            (_, Old::DECIMAL, _) => Self::Decimal(column.type_scale()),
            (_, Old::DATE, _) => Self::Days,
            (_, Old::TIME_MILLIS, _) => Self::Decimal(3),
            (_, Old::TIME_MICROS, _) => Self::Decimal(6),
            (_, Old::TIMESTAMP_MILLIS, _) => Self::Ticks(1_000),
            (_, Old::TIMESTAMP_MICROS, _) | (.., Physical::INT96) => Self::Ticks(1_000_000),
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64, _) => {
                Self::Integer { is_signed: false }
            }
            (_, Old::INTERVAL | Old::BSON, _) => return None,
            (.., Physical::BOOLEAN) => Self::Bool,
            (.., Physical::INT32 | Physical::INT64) => Self::Integer { is_signed: true },
            (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Self::Text,
        })
    }

    fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Integer { .. } => Kind::Integer,
            Self::Float | Self::Decimal(_) => Kind::Number,
            Self::Days | Self::Ticks(_) => Kind::Time,
            Self::Text | Self::Uuid => Kind::Text,
        }
    }
}

/// One column on its way into a draft.
struct Intake<'a> {
    index: usize,
    meaning: Meaning,
    rules: Rules<'a>,
    /// The definition level of a cell that is present.
    present: i16,
    rows: usize,
}

impl Intake<'_> {
    fn push(&self, draft: &mut Draft, value: Value<'_>) -> Result<(), String> {
        typed::push(draft, value, self.rules)
    }

    fn integer(&self, draft: &mut Draft, signed: i128, unsigned: u64) -> Result<(), String> {
        let value = match self.meaning {
            Meaning::Integer { is_signed: false } => match i64::try_from(unsigned) {
                Ok(value) => Value::Integer(value),
                Err(_) => return self.push(draft, Value::Text(&unsigned.to_string())),
            },
            Meaning::Decimal(scale) => Value::Number(match POWERS_OF_TEN.get(scale as usize) {
                Some(power) if signed.unsigned_abs() < 1 << 53 => signed as f64 / power,
                _ => {
                    format!("{signed}e{}", -i64::from(scale)).parse().map_err(|_| "the decimal is damaged")?
                }
            }),
            Meaning::Days => Value::Time((signed * i128::from(DAY)) as f64),
            Meaning::Ticks(rate) => {
                let ticks = signed as i64;
                Value::Time(ticks.div_euclid(rate) as f64 + ticks.rem_euclid(rate) as f64 / rate as f64)
            }
            _ => Value::Integer(signed as i64),
        };
        self.push(draft, value)
    }

    fn bytes(&self, draft: &mut Draft, bytes: &[u8]) -> Result<(), String> {
        match (self.meaning, bytes) {
            (Meaning::Float, &[low, high]) => self.push(draft, widen([low, high]).into()),
            (Meaning::Decimal(_), [first, rest @ ..]) if rest.len() < 16 => {
                let value = rest.iter().fold(i128::from(*first as i8), |value, &byte| value << 8 | i128::from(byte));
                self.integer(draft, value, 0)
            }
            (Meaning::Uuid, _) => self.push(draft, Value::Text(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())),
            (Meaning::Text, _) if bytes.len() > MAX_CELL => Err(format!("the cell is longer than the limit of {} MiB", MAX_CELL >> 20)),
            (Meaning::Text, _) if let Ok(text) = str::from_utf8(bytes) => self.push(draft, Value::Text(&composed(text))),
            _ => Err("the cell is neither UTF-8 text nor a number of up to 38 digits. Leave the column out with the option `skip`".into()),
        }
    }

    /// Moves the next `rows` cells into `draft`.
    fn take(&mut self, reader: &mut ColumnReader, draft: &mut Draft, rows: usize) -> Result<(), String> {
        use ColumnReader as Of;
        match reader {
            Of::BoolColumnReader(reader) => {
                self.each(reader, draft, rows, |own, draft, &value| own.push(draft, value.into()))
            }
            Of::FloatColumnReader(reader) => {
                self.each(reader, draft, rows, |own, draft, &value| own.push(draft, value.into()))
            }
            Of::DoubleColumnReader(reader) => {
                self.each(reader, draft, rows, |own, draft, &value| own.push(draft, value.into()))
            }
            Of::Int32ColumnReader(reader) => self.each(reader, draft, rows, |own, draft, &value| {
                own.integer(draft, value.into(), (value as u32).into())
            }),
            Of::Int64ColumnReader(reader) => self.each(reader, draft, rows, |own, draft, &value| {
                own.integer(draft, value.into(), value as u64)
            }),
            Of::Int96ColumnReader(reader) => self.each(reader, draft, rows, |own, draft, value| {
                own.integer(draft, value.to_micros().into(), 0)
            }),
            Of::ByteArrayColumnReader(reader) => {
                self.each(reader, draft, rows, |own, draft, value| own.bytes(draft, value.data()))
            }
            Of::FixedLenByteArrayColumnReader(reader) => {
                self.each(reader, draft, rows, |own, draft, value| own.bytes(draft, value.data()))
            }
        }
    }

    fn each<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        draft: &mut Draft,
        rows: usize,
        push: fn(&Self, &mut Draft, &T::T) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (read, ..) =
            reader.read_records(rows, Some(&mut levels), None, &mut values).map_err(unreadable)?;
        let (mut values, short) = (values.iter(), || unreadable("the column ends early"));
        for row in 0..rows {
            match levels.get(row) {
                _ if row >= read => Err(short()),
                Some(&level) if level < self.present => draft.push(Value::Missing),
                _ => push(self, draft, values.next().ok_or_else(short)?),
            }?;
            self.rows += 1;
        }
        Ok(())
    }
}

fn unreadable(cause: impl ToString) -> String {
    format!("the Parquet file is damaged or cannot be read: {}", cause.to_string())
}

struct Shared(Arc<Source>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) fn read(
    path: &Path,
    source: Source,
    options: &Reader,
    spill: Spill<'_, '_, '_>,
) -> Result<Drafts> {
    // The parquet crate panics on some kinds of damage.
    catch_unwind(AssertUnwindSafe(|| read_groups(path, Arc::new(source), options, spill)))
        .unwrap_or_else(|_| Err(Error::format(path, unreadable("its pages do not decode"))))
}

fn read_groups(
    path: &Path,
    source: Arc<Source>,
    options: &Reader,
    mut spill: Spill<'_, '_, '_>,
) -> Result<Drafts> {
    let refuse = |problem: String| Error::format(path, problem);
    let damaged = |cause| refuse(unreadable(cause));
    let file =
        SerializedFileReader::new(bytes::Bytes::from_owner(Shared(Arc::clone(&source)))).map_err(damaged)?;
    let schema = file.metadata().file_metadata().schema_descr();
    if schema.num_columns() > MAX_COLUMNS {
        return Err(refuse(format!(
            "the file has {} columns, and the limit is {MAX_COLUMNS}",
            schema.num_columns()
        )));
    }
    // A struct's fields are columns with dotted names, and a list goes by its own name.
    let name = |column: &Arc<ColumnDescriptor>| match column.max_rep_level() {
        0 => composed(&column.path().string()).into_owned(),
        _ => column.path().parts()[0].clone(),
    };
    let names: Vec<_> = schema.columns().iter().map(name).collect();
    let (mut intakes, mut drafts) = (Vec::new(), Vec::new());
    for (index, rules) in options.choose(&names).map_err(refuse)? {
        let column = schema.column(index);
        let Some(meaning) = Meaning::of(&column) else {
            if options.skipped.contains(&names[index]) {
                continue;
            }
            let problem = "holds lists, maps or values of no known kind. Leave it out with the option `skip`";
            return Err(refuse(format!("{} {problem}", column_at(index, &names[index]))));
        };
        intakes.push(Intake { index, meaning, rules, present: column.max_def_level(), rows: 0 });
        drafts.push(Draft::new(names[index].clone(), rules.kind.unwrap_or(meaning.kind()), names.len()));
    }
    let (step, mut rows) = (drafts.first().map_or(usize::MAX, Draft::chunk_rows), 0);
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group).map_err(damaged)?;
        let readers = intakes.iter().map(|intake| group.get_column_reader(intake.index));
        let mut readers = readers.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
        let count =
            usize::try_from(group.metadata().num_rows()).map_err(|cause| refuse(unreadable(cause)))?;
        for done in (0..count).step_by(step) {
            let take = |(intake, reader, draft): (&mut Intake<'_>, &mut ColumnReader, &mut Draft)| {
                let taken = intake.take(reader, draft, step.min(count - done));
                draft.encode(false);
                taken.map_err(|problem| {
                    format!("row {}, {}: {problem}", intake.rows + 1, column_at(intake.index, &draft.name))
                })
            };
            let taken: Vec<_> = (&mut intakes, &mut readers, &mut drafts).into_par_iter().map(take).collect();
            taken.into_iter().collect::<Result<(), _>>().map_err(refuse)?;
            spill.as_deref_mut().map_or(Ok(()), |writer| writer.take(&mut drafts))?;
        }
        rows += count;
        source.release(0..source.len());
    }
    let positions = intakes.iter().map(|intake| intake.index).collect();
    Ok(Drafts { drafts, rows, origin: Origin { path: Some(path.into()), positions, ..Origin::default() } })
}
