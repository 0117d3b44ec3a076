//! Learning scales and categories from the training rows.

use std::collections::{BTreeMap, HashMap, HashSet};

use rayon::prelude::*;

use super::examples::{key, number};
use super::preprocessor::{Encoder, Fitted, State};
use super::{Encode, Missing, Preprocessing, Preprocessor, Task};
use crate::Result;
use crate::data::table::words::{counted, folded, shown};
use crate::data::table::{Column, Kind, Table};
use crate::sort::DynSort;

/// A target of whole numbers with more different values than this is a quantity.
const MOST_CLASSES: usize = 20;
/// A wider one-hot column is nearly always a mistake, and its batches are huge.
const MOST_ONE_HOT: usize = 10_000;
/// It takes this many rows to tell an identifier from a column whose values happen to differ.
const LEAST_ROWS: usize = 10;

/// One of a column's different values.
struct Category {
    label: String,
    count: usize,
    first_row: usize,
}

struct Fitter<'a> {
    options: &'a Preprocessing,
    table: &'a Table,
    rows: Vec<usize>,
}

pub(super) fn fit(options: &Preprocessing, table: &Table, rows: &[usize]) -> Result<Preprocessor> {
    let target_at = options.target.as_ref().map(|name| table.find(name)).transpose()?;
    let mut stated = vec![None; table.columns().len()];
    for (name, encode) in &options.encodings {
        stated[table.find(name)?] = Some(*encode);
    }
    let has_target = |&row: &usize| target_at.is_none_or(|at| key(table.columns()[at].cell(row)).is_some());
    let fitter = Fitter { options, table, rows: rows.iter().copied().filter(has_target).collect() };
    if fitter.rows.is_empty() {
        return Err(match target_at.filter(|_| !rows.is_empty()) {
            Some(at) => table.problem(None, at, "the target is missing in every training row"),
            None => table.origin.error("there are no rows to train on".into()),
        });
    }
    let mut notes = Vec::new();
    let target = target_at.map(|at| fitter.target(at, stated[at], &mut notes)).transpose()?;
    let input = |at: usize| {
        let mut notes = Vec::new();
        (fitter.input(at, stated[at], &mut notes), notes)
    };
    let mut inputs = Vec::new();
    for (fitted, more) in
        (0..stated.len()).into_par_iter().filter(|&at| Some(at) != target_at).map(input).collect::<Vec<_>>()
    {
        inputs.extend(fitted?);
        notes.extend(more);
    }
    if inputs.is_empty() {
        let reasons: String = notes.iter().map(|note| format!("; {note}")).collect();
        return Err(table.origin.error(format!("no column is left to be an input{reasons}")));
    }
    table.origin.tell(&notes);
    let (refuse_unseen, merge_spellings) = (options.refuses_unseen, options.merges_spellings == Some(true));
    Ok(Preprocessor {
        state: State { missing: options.missing, refuse_unseen, merge_spellings, inputs, target },
        notes,
    })
}

impl Fitter<'_> {
    /// Quantities that had to be read as text would be learned as categories, or left out.
    fn check_doubt(&self, column: &Column) -> Result<()> {
        column.notation.doubt.clone().map_or(Ok(()), |doubt| Err(self.table.origin.error(doubt)))
    }

    fn target(&self, at: usize, stated: Option<Encode>, notes: &mut Vec<String>) -> Result<Fitted> {
        let (table, column) = (self.table, &self.table.columns()[at]);
        if self.options.task != Some(Task::Classify) {
            self.check_doubt(column)?;
        }
        let task = self.options.task.unwrap_or_else(|| match column.kind() {
            Kind::Text | Kind::Bool => Task::Classify,
            _ => {
                let (task, why) = match class_count(column) {
                    Some(count) => (
                        Task::Classify,
                        format!(
                            "has {}, which are taken as classes",
                            counted(count, "different whole number")
                        ),
                    ),
                    None => (Task::Regress, "is taken as a quantity".into()),
                };
                if task == Task::Classify || column.kind() == Kind::Integer {
                    notes.push(table.say(None, at, &format!("the target {why}. The option `task` chooses")));
                }
                task
            }
        });
        let step = match task {
            Task::Regress => self.scale(at, stated.unwrap_or(Encode::Standard))?,
            Task::Classify => {
                let classes = self.categories(at, &mut (0..column.len()), None)?;
                let rows: usize = classes.iter().map(|class| class.count).sum();
                if let [only] = &classes[..] {
                    return Err(table.problem(
                        None,
                        at,
                        &format!("the target is always {}, so there is nothing to learn", shown(&only.label)),
                    ));
                }
                if self.options.task.is_none() && classes.len() > MOST_CLASSES && 2 * classes.len() > rows {
                    let what = format!(
                        "the target has {} different texts in {rows} rows, such as {}, so they are hardly classes. \
                         If they are, say so with the option `task`",
                        classes.len(),
                        shown(&classes[0].label)
                    );
                    return Err(table.problem(None, at, &what));
                }
                if let Some(lone) = classes.iter().find(|class| class.count == 1) {
                    let what = format!("the class {} has only this row. Is it mistyped?", shown(&lone.label));
                    notes.push(table.say(Some(lone.first_row), at, &what));
                }
                Encoder::OneHot(classes.into_iter().map(|class| class.label).collect())
            }
        };
        Ok(Fitted {
            name: column.name().into(),
            kind: column.kind(),
            step,
            flag: false,
            notation: column.notation.learned(),
        })
    }

    fn input(&self, at: usize, stated: Option<Encode>, notes: &mut Vec<String>) -> Result<Option<Fitted>> {
        if stated == Some(Encode::Skip) {
            return Ok(None);
        }
        let (table, column) = (self.table, &self.table.columns()[at]);
        if !matches!(stated, Some(Encode::OneHot | Encode::Embed)) {
            self.check_doubt(column)?;
        }
        let present = self.rows.iter().filter(|&&row| key(column.cell(row)).is_some()).count();
        let left_out = |notes: &mut Vec<String>, why: &str| {
            notes.push(table.say(None, at, &format!("left out of the inputs, since {why}")));
            Ok(None)
        };
        let step = match (stated, column.kind()) {
            _ if present == 0 => return left_out(notes, "no training row has a value"),
            (None, Kind::Integer) if self.is_identifier(column) => {
                return left_out(notes, "it numbers the rows. The option `encode` keeps it");
            }
            (Some(Encode::OneHot | Encode::Embed), _) | (None, Kind::Text) => {
                let mut remarks = Vec::new();
                let categories = self.categories(at, &mut self.rows.iter().copied(), Some(&mut remarks))?;
                if stated.is_none() && present >= LEAST_ROWS && 10 * categories.len() > 9 * present {
                    return left_out(
                        notes,
                        "nearly every row has another text. The option `encode` keeps it",
                    );
                }
                notes.extend(remarks);
                let is_many = self.options.embed_above.is_some_and(|most| categories.len() > most);
                if stated.map_or(is_many, |encode| encode == Encode::Embed) {
                    // Those seen once stand in for the unseen, whose vector would otherwise never be trained.
                    Encoder::Embed(
                        categories.into_iter().filter(|one| one.count > 1).map(|one| one.label).collect(),
                    )
                } else if categories.len() > MOST_ONE_HOT {
                    let what = format!(
                        "{} categories are past the limit of {MOST_ONE_HOT} for one-hot. Embed or skip the column with the option `encode`",
                        categories.len()
                    );
                    return Err(table.problem(None, at, &what));
                } else {
                    Encoder::OneHot(categories.into_iter().map(|one| one.label).collect())
                }
            }
            _ => self.scale(at, stated.unwrap_or(Encode::Standard))?,
        };
        let flag = self.options.missing == Missing::Flag && present < self.rows.len();
        Ok(Some(Fitted {
            name: column.name().into(),
            kind: column.kind(),
            step,
            flag,
            notation: column.notation.learned(),
        }))
    }

    /// Whether the column's integers never repeat, and either its name or its counting from 0 or 1 gives it away.
    fn is_identifier(&self, column: &Column) -> bool {
        let (name, plain) = (column.name(), folded(column.name()));
        let is_named = plain.split(' ').any(|word| word == "id")
            || ["index", "row", "column 1", "unnamed: 0", "index level 0"].contains(&plain.as_str())
            || name
                .strip_suffix("Id")
                .or(name.strip_suffix("ID"))
                .is_some_and(|rest| rest.ends_with(char::is_lowercase));
        let counts_from =
            |first| (0..column.len()).all(|row| column.cell(row).int() == Some(first + row as i64));
        let mut seen = HashSet::new();
        // A table's only input is what it is meant to be learned from.
        let has_others = self.table.columns().len() > 1 + usize::from(self.options.target.is_some());
        has_others
            && column.len() >= LEAST_ROWS
            && (counts_from(0)
                || counts_from(1)
                || (is_named && self.rows.iter().all(|&row| seen.insert(key(column.cell(row))))))
    }

    fn scale(&self, at: usize, encode: Encode) -> Result<Encoder> {
        let (table, column) = (self.table, &self.table.columns()[at]);
        if column.kind() == Kind::Text {
            let word = (0..column.len()).find(|&row| {
                column.get(row).to_string().parse::<f64>().is_err() && key(column.cell(row)).is_some()
            });
            return Err(table.problem(
                word,
                at,
                "the column is text, which cannot be scaled. Read it as numbers with the option `kind`",
            ));
        }
        let values = || self.rows.iter().filter_map(|&row| number(column.cell(row)));
        if let Some(&row) =
            self.rows.iter().find(|&&row| number(column.cell(row)).is_some_and(f64::is_infinite))
        {
            return Err(super::examples::too_large(table, row, at));
        }
        let (count, low, high) = values().fold((0.0, f64::MAX, f64::MIN), |(count, low, high), value| {
            (count + 1.0, low.min(value), high.max(value))
        });
        // In units of the half range, so that no sum overflows and a large offset costs no precision.
        let (middle, reach) = (low / 2.0 + high / 2.0, (high / 2.0 - low / 2.0).max(f64::MIN_POSITIVE));
        let mean = values().map(|value| (value - middle) / reach).sum::<f64>() / count;
        let variance = values().map(|value| ((value - middle) / reach - mean).powi(2)).sum::<f64>() / count;
        let fill = middle + mean * reach;
        let (centre, factor) = match encode {
            Encode::Unscaled => (0.0, 1.0),
            Encode::MinMax => (low, 0.5 / reach),
            _ => (fill, 1.0 / (variance.sqrt() * reach)),
        };
        // A constant column is 0 whatever it later holds, since nothing was learned about it.
        let is_constant = encode != Encode::Unscaled && (low == high || !factor.is_finite());
        Ok(Encoder::Scale { centre, factor: if is_constant { 0.0 } else { factor }, fill })
    }

    /// The different values among `rows`, in order. Labels that look alike give a note, or with no `notes` an error.
    fn categories(
        &self,
        at: usize,
        rows: &mut dyn Iterator<Item = usize>,
        notes: Option<&mut Vec<String>>,
    ) -> Result<Vec<Category>> {
        let (table, column) = (self.table, &self.table.columns()[at]);
        let mut found = HashMap::new();
        for (row, key) in rows.filter_map(|row| Some((row, key(column.cell(row))?))) {
            found
                .entry(key)
                .or_insert_with(|| Category { label: column.get(row).to_string(), count: 0, first_row: row })
                .count += 1;
        }
        let mut all: Vec<_> = found.into_values().collect();
        if column.kind() != Kind::Text {
            let value = |category: &Category| column.cell(category.first_row).float().unwrap_or(0.0);
            all.dyn_sort_by(|a, b| value(a).total_cmp(&value(b)).then_with(|| a.label.cmp(&b.label)));
            return Ok(all);
        }
        if self.options.merges_spellings != Some(false) {
            // The commonest spelling comes first, and names the rest.
            all.dyn_sort_by_key(|category| (std::cmp::Reverse(category.count), category.first_row));
            let (mut usual, mut clash) = (BTreeMap::new(), None);
            for index in 0..all.len() {
                let first = *usual.entry(folded(&all[index].label)).or_insert(index);
                if first != index && self.options.merges_spellings.is_some() {
                    all[first].count += std::mem::take(&mut all[index].count);
                } else if first != index {
                    clash = clash.or(Some((first, index)));
                }
            }
            if let Some((usual, odd)) = clash.map(|(usual, odd)| (&all[usual], &all[odd])) {
                let what = format!(
                    "{} differs from {} ({}) only by case, spacing or a period. Mend it, or say whether they are one with the option `merge_spellings`",
                    shown(&odd.label),
                    shown(&usual.label),
                    table.row_place(usual.first_row),
                );
                match notes {
                    Some(notes) => notes.push(table.say(Some(odd.first_row), at, &what)),
                    None => return Err(table.problem(Some(odd.first_row), at, &what)),
                }
            }
            all.retain(|category| category.count > 0);
        }
        all.dyn_sort_by(|a, b| a.label.cmp(&b.label));
        Ok(all)
    }
}

/// How many different values a column of numbers has, if they are whole, few and repeated, as class labels are.
fn class_count(column: &Column) -> Option<usize> {
    let (mut seen, mut rows) = (HashSet::new(), 0);
    for cell in (0..column.len()).map(|row| column.cell(row)).filter(|&cell| key(cell).is_some()) {
        seen.insert(cell.int().or((cell.float() == Some(0.0)).then_some(0))?);
        rows += 1;
        if seen.len() > MOST_CLASSES {
            return None;
        }
    }
    (2 * seen.len() <= rows).then_some(seen.len())
}
