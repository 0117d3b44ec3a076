//! What Parquet's stored values stand for.

use omega_kernels::f16;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescriptor;

use super::unreadable;
use crate::data::table::read::MAX_CELL;
use crate::data::table::store::POWERS_OF_TEN;
use crate::data::table::time::DAY;
use crate::data::table::words::composed;
use crate::data::table::{Kind, Value};

type Put<'a> = dyn FnMut(Value<'_>) -> Result<(), String> + 'a;

/// Where a value stands among lists. A row starts at a repetition level of 0.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub definition: i16,
    pub repetition: i16,
}

pub(super) type Visit<'a> = dyn FnMut(Levels, Value<'_>) -> Result<(), String> + 'a;

/// What a column's stored values stand for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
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
    pub fn of(column: &ColumnDescriptor) -> Option<Self> {
        use ConvertedType as Old;
        let digits = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 3,
            TimeUnit::MICROS => 6,
            TimeUnit::NANOS => 9,
        };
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

    pub fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Integer { .. } => Kind::Integer,
            Self::Float | Self::Decimal(_) => Kind::Number,
            Self::Days | Self::Ticks(_) => Kind::Time,
            Self::Text | Self::Uuid => Kind::Text,
        }
    }

    fn integer(self, put: &mut Put<'_>, signed: i128, unsigned: u64) -> Result<(), String> {
        let value = match self {
            Self::Integer { is_signed: false } => match i64::try_from(unsigned) {
                Ok(value) => Value::Integer(value),
                Err(_) => return put(Value::Text(&unsigned.to_string())),
            },
            Self::Decimal(scale) => Value::Number(match POWERS_OF_TEN.get(scale as usize) {
                Some(power) if signed.unsigned_abs() < 1 << 53 => signed as f64 / power,
                _ => {
                    format!("{signed}e{}", -i64::from(scale)).parse().map_err(|_| "the decimal is damaged")?
                }
            }),
            Self::Days => Value::Time((signed * i128::from(DAY)) as f64),
            Self::Ticks(rate) => {
                let ticks = signed as i64;
                Value::Time(ticks.div_euclid(rate) as f64 + ticks.rem_euclid(rate) as f64 / rate as f64)
            }
            _ => Value::Integer(signed as i64),
        };
        put(value)
    }

    fn bytes(self, put: &mut Put<'_>, bytes: &[u8]) -> Result<(), String> {
        match (self, bytes) {
            (Self::Float, &[low, high]) => {
                put(f32::from(f16::from_bits(u16::from_le_bytes([low, high]))).into())
            }
            (Self::Decimal(_), [first, rest @ ..]) if rest.len() < 16 => {
                let value = rest.iter().fold(i128::from(*first as i8), |value, &byte| value << 8 | i128::from(byte));
                self.integer(put, value, 0)
            }
            (Self::Uuid, _) => put(Value::Text(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())),
            (Self::Text, _) if bytes.len() > MAX_CELL => Err(format!("the cell is longer than the limit of {} MiB", MAX_CELL >> 20)),
            (Self::Text, _) if let Ok(text) = str::from_utf8(bytes) => put(Value::Text(&composed(text))),
            _ => Err("the cell is neither UTF-8 text nor a number of up to 38 digits. Leave the column out with the option `skip`".into()),
        }
    }

    /// Visits the entries of the next `rows` rows. One below the definition level `present` is missing.
    pub fn read(
        self,
        reader: &mut ColumnReader,
        rows: usize,
        present: i16,
        visit: &mut Visit<'_>,
    ) -> Result<(), String> {
        use ColumnReader as Of;
        let run = Run { rows, present, visit };
        match reader {
            Of::BoolColumnReader(reader) => run.each(reader, |put, &value| put(value.into())),
            Of::FloatColumnReader(reader) => run.each(reader, |put, &value| put(value.into())),
            Of::DoubleColumnReader(reader) => run.each(reader, |put, &value| put(value.into())),
            Of::Int32ColumnReader(reader) => {
                run.each(reader, |put, &value| self.integer(put, value.into(), (value as u32).into()))
            }
            Of::Int64ColumnReader(reader) => {
                run.each(reader, |put, &value| self.integer(put, value.into(), value as u64))
            }
            Of::Int96ColumnReader(reader) => {
                run.each(reader, |put, value| self.integer(put, value.to_micros().into(), 0))
            }
            Of::ByteArrayColumnReader(reader) => run.each(reader, |put, value| self.bytes(put, value.data())),
            Of::FixedLenByteArrayColumnReader(reader) => {
                run.each(reader, |put, value| self.bytes(put, value.data()))
            }
        }
    }
}

struct Run<'a, 'v> {
    rows: usize,
    present: i16,
    visit: &'a mut Visit<'v>,
}

impl Run<'_, '_> {
    fn each<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&mut Put<'_>, &T::T) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (rows, _, entries) = reader
            .read_records(self.rows, Some(&mut definitions), Some(&mut repetitions), &mut values)
            .map_err(unreadable)?;
        let (mut values, short) = (values.iter(), || unreadable("the column ends early"));
        for at in 0..entries {
            let definition = definitions.get(at).copied().unwrap_or(self.present);
            let levels = Levels { definition, repetition: repetitions.get(at).copied().unwrap_or(0) };
            match definition < self.present {
                true => (self.visit)(levels, Value::Missing),
                false => convert(&mut |value| (self.visit)(levels, value), values.next().ok_or_else(short)?),
            }?;
        }
        if rows < self.rows { Err(short()) } else { Ok(()) }
    }
}
