//! What fitting learned, and its stored form.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Examples, Missing, Parts, check_rows, examples};
use crate::data::table::notation::Notation;
use crate::data::table::read::{Learned, is_marker};
use crate::data::table::{Kind, Reader, Table};
use crate::io::{read_text, write_file};
use crate::{Error, Result};

const FORMAT: &str = "omega-preprocessor";
const VERSION: u64 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Encoder {
    /// `(value - centre) * factor`, where a missing value is `fill`.
    Scale {
        centre: f64,
        factor: f64,
        fill: f64,
    },
    OneHot(Vec<String>),
    Embed(Vec<String>),
}

/// How one column is encoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Fitted {
    pub name: String,
    pub kind: Kind,
    pub step: Encoder,
    /// Whether a missing cell has a feature or a code of its own, after the others.
    pub flag: bool,
    /// Version 1 did not keep it.
    #[serde(default)]
    pub notation: Notation,
}

impl Fitted {
    /// How to read this column in another file.
    pub fn learned(&self) -> Learned {
        let names_marker = self.categories().is_some_and(|all| all.iter().any(|name| is_marker(name)));
        let verbatim = self.kind == Kind::Text && (self.notation.verbatim || names_marker);
        let is_quantity = self.kind == Kind::Integer && self.categories().is_none();
        let kind = if is_quantity { Kind::Number } else { self.kind };
        Learned { kind, notation: Notation { verbatim, ..self.notation.clone() } }
    }

    pub fn categories(&self) -> Option<&[String]> {
        match &self.step {
            Encoder::Scale { .. } => None,
            Encoder::OneHot(categories) | Encoder::Embed(categories) => Some(categories),
        }
    }

    pub fn features(&self) -> usize {
        match &self.step {
            Encoder::Scale { .. } => 1 + usize::from(self.flag),
            Encoder::OneHot(categories) => categories.len() + usize::from(self.flag),
            Encoder::Embed(_) => 0,
        }
    }

    /// The first is for unseen categories.
    pub fn codes(&self) -> usize {
        match &self.step {
            Encoder::Embed(categories) => 1 + categories.len() + usize::from(self.flag),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub missing: Missing,
    pub refuse_unseen: bool,
    pub merge_spellings: bool,
    pub inputs: Vec<Fitted>,
    pub target: Option<Fitted>,
}

/// Turns rows into a model's inputs in the way that [`Preprocessing::fit`](super::Preprocessing::fit) learned.
#[derive(Clone, Debug)]
pub struct Preprocessor {
    pub(super) state: State,
    pub(super) notes: Vec<String>,
}

impl Preprocessor {
    /// These rows of a table as a data set, with batches such as `(Numbers, Labels)`. See [`Parts`].
    ///
    /// Columns are found by name, so their order and any others do not matter. Cells mean what they did in
    /// training: a column that was read in another way is read again. Every cell is checked now, so no batch fails
    /// later. Panics if a row is out of range.
    #[track_caller]
    pub fn examples<B: Parts>(
        &self,
        table: &Table,
        rows: impl IntoIterator<Item = usize>,
    ) -> Result<Examples<B>> {
        let rows: Vec<_> = rows.into_iter().collect();
        check_rows("examples", table, &rows);
        examples::new(&self.state, table, rows)
    }

    /// A reader for new files, which reads each input as training did, and the other columns as text.
    pub fn reader(&self) -> Reader {
        let mut reader = Reader::new();
        reader.other_kind = Some(Kind::Text);
        self.state.inputs.iter().fold(reader, |reader, input| reader.learn(&input.name, &input.learned()))
    }

    /// What fitting left out or had to decide, as sentences. They are not saved.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The names of the columns that are inputs.
    pub fn inputs(&self) -> Vec<&str> {
        self.state.inputs.iter().map(|input| input.name.as_str()).collect()
    }

    /// The size of the axis [`Features`](super::Features).
    pub fn features(&self) -> usize {
        self.state.inputs.iter().map(Fitted::features).sum()
    }

    /// The size of the axis [`Fields`](super::Fields): the number of embedded columns.
    pub fn fields(&self) -> usize {
        self.state.inputs.iter().filter(|input| input.codes() > 0).count()
    }

    /// How many different [`Codes`](super::Codes) there are. No two columns share one, so one embedding serves all.
    pub fn codes(&self) -> usize {
        self.state.inputs.iter().map(Fitted::codes).sum()
    }

    /// The name of the column to predict.
    pub fn target(&self) -> Option<&str> {
        self.state.target.as_ref().map(|target| target.name.as_str())
    }

    /// The classes in the order of their labels, if the task is to classify.
    pub fn classes(&self) -> Option<&[String]> {
        self.state.target.as_ref()?.categories()
    }

    /// A regression's output in the target's own units. Panics if the task is not to regress.
    #[track_caller]
    pub fn unscale(&self, output: f32) -> f64 {
        let Some(Fitted { step: Encoder::Scale { centre, factor, .. }, .. }) = self.state.target else {
            panic!("unscale: the preprocessor has no target that is a number");
        };
        if factor == 0.0 { centre } else { f64::from(output) / factor + centre }
    }

    /// The stored form, for a checkpoint's text.
    pub fn to_json(&self) -> String {
        let mut json = serde_json::to_value(&self.state).expect("the state is plain data");
        (json["format"], json["version"]) = (FORMAT.into(), VERSION.into());
        format!("{json:#}\n")
    }

    /// The reverse of [`to_json`](Self::to_json).
    pub fn from_json(json: &str) -> Result<Self> {
        let refuse =
            |cause: serde_json::Error| Error::Invalid(format!("not a whole omega preprocessor: {cause}"));
        let json: serde_json::Value = serde_json::from_str(json).map_err(refuse)?;
        if json["format"] != FORMAT {
            return Err(Error::Invalid(format!("not an omega preprocessor: its `format` is not `{FORMAT}`")));
        }
        if !json["version"].as_u64().is_some_and(|version| (1..=VERSION).contains(&version)) {
            let version = &json["version"];
            return Err(Error::Invalid(format!(
                "the preprocessor has format version {version}, and this release of omega reads up to {VERSION}"
            )));
        }
        Ok(Self { state: serde_json::from_value(json).map_err(refuse)?, notes: Vec::new() })
    }

    /// Writes the stored form.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path, self.to_json())
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(&read_text(path)?).map_err(|error| Error::format(path, error.to_string()))
    }
}
