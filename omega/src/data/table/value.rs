//! What a cell can hold.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::time;
use super::words::choose;
use crate::Error;

/// What a column's cells are. Any cell may also be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// `f64`.
    Number,
    /// `i64`.
    Integer,
    /// `true` or `false`.
    Bool,
    /// A date, with or without a time of day.
    Time,
    /// Names, codes and categories. Each different text is stored once.
    Text,
}

impl Kind {
    /// In the order of their numbers in a stored table.
    pub(super) const ALL: [Self; 5] = [Self::Number, Self::Integer, Self::Bool, Self::Time, Self::Text];

    const NAMES: [&str; 5] = ["number", "integer", "bool", "time", "text"];

    /// One such value, for messages.
    pub(super) fn one(self) -> &'static str {
        ["a number", "a 64-bit integer", "`true` or `false`", "a date", "text"][self as usize]
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        choose(name, &Self::NAMES, &Self::ALL)
    }
}

/// One cell. It prints as a CSV file would hold it, so a missing one prints nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value.
    Missing,
    /// A cell of [`Kind::Number`].
    Number(f64),
    /// A cell of [`Kind::Integer`].
    Integer(i64),
    /// A cell of [`Kind::Bool`].
    Bool(bool),
    /// A cell of [`Kind::Time`]: seconds since the start of 1970, in UTC.
    Time(f64),
    /// A cell of [`Kind::Text`].
    Text(&'a str),
}

impl Value<'_> {
    /// The value as a number, unless it is missing or text. An integer past 2⁵³ is rounded.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Number(value) | Self::Time(value) => Some(value),
            Self::Integer(value) => Some(value as f64),
            Self::Bool(value) => Some(value.into()),
            Self::Missing | Self::Text(_) => None,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Missing => Ok(()),
            Self::Number(value) if value != 0.0 && !(1e-7..1e16).contains(&value.abs()) => {
                write!(f, "{value:e}")
            }
            Self::Number(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Time(seconds) => time::write(f, seconds),
            Self::Text(text) => f.write_str(text),
        }
    }
}

macro_rules! from {
    ($($type:ty => $variant:ident),*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

from!(f64 => Number, f32 => Number, i64 => Integer, i32 => Integer, u32 => Integer, bool => Bool, &'a str => Text);

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
