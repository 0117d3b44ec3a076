//! How a column's cells were written, which their values no longer show.

use serde::{Deserialize, Serialize};

use super::words::shown;

/// What reading settled about a column. A preprocessor keeps it, so that new files are read in the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
    /// `%`, a currency sign, or empty for bare numbers. A file with types of its own does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day_first: Option<bool>,
    /// The markers that the user gave.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
    /// Whether values depend on a decimal mark that neither the column nor the user gave.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,
    /// Why a column of quantities had to be left as text. Learning from it as categories would be a mistake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

impl Notation {
    /// The part that holds for other files too.
    pub fn learned(&self) -> Self {
        Self { guessed: false, doubt: None, ..self.clone() }
    }

    /// Whether numbers were read from text, so that `1.234` cannot be taken as a decimal by default.
    pub fn has_numbers(&self) -> bool {
        self.decimal.is_some() || self.unit.is_some()
    }

    /// Refuses numbers in `unit`, unless they compare with these. A currency sign may be left out.
    pub fn check_unit(&self, unit: &str) -> Result<(), String> {
        let Some(own) = self.unit.as_deref() else { return Ok(()) };
        if own == unit || matches!((own, unit), ("", other) | (other, "") if other != "%") {
            return Ok(());
        }
        let [now, then] = [unit, own].map(|unit| match unit {
            "" => "no unit".into(),
            unit => format!("the unit {}", shown(unit)),
        });
        Err(format!("the number has {now}, but those in training had {then}. Write it as they were"))
    }
}
