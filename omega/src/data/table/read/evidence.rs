//! Reading cells, and keeping count of what they looked like.

use super::again::Learned;
use super::number::{self, Digits};
use crate::data::table::Kind;
use crate::data::table::notation::Notation;
use crate::data::table::store::{Cell, Dictionary};
use crate::data::table::time::{self, Order};
use crate::data::table::words::{composed, shown};

/// These mean that a value is missing, in any letter case.
const MARKERS: [&str; 6] = ["NA", "N/A", "null", "NaN", "#N/A", "<NA>"];
/// These mean so among numbers, dates and booleans. Among words they are categories like any other.
const GAPS: [&str; 29] = [
    "?",
    "??",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "...",
    "…",
    "*",
    ":",
    "None",
    "nil",
    "NaT",
    "\\N",
    "n.a.",
    "n.d.",
    "missing",
    "unknown",
    "not available",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NUM!",
    "#NAME?",
    "#NULL!",
    "#NV",
];
/// Labels of rows that sum up others.
const TOTALS: [&str; 10] =
    ["total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "итого", "合计", "合計"];

/// These may be too, but are also common names.
const MEANS: [&str; 2] = ["mean", "average"];

pub(in crate::data::table) fn is_marker(text: &str) -> bool {
    text.len() <= 4 && MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text))
}

pub(super) fn is_gap(text: &str) -> bool {
    GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(text))
}

pub(super) const NUMBERS: &[Sign] = &[Sign::Bare, Sign::Percent, Sign::Currency];

/// Something that a cell can be. One cell may count as several.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Bare,
    Percent,
    Currency,
    /// A currency other than the first.
    OtherCurrency,
    Code,
    Long,
    Huge,
    Point,
    Comma,
    EitherPoint,
    EitherComma,
    /// A number that is not written as an integer.
    Float,
    /// A number that is not an integer.
    Fraction,
    Bool,
    Date,
    DayFirst,
    MonthFirst,
    EitherDate,
    ShortYear,
    Word,
    Gap,
    Marker,
    Mean,
    Total,
}

const SIGNS: usize = Sign::Total as usize + 1;

/// The first cell that showed a sign.
#[derive(Clone)]
pub(super) struct Witness {
    sign: Sign,
    pub line: usize,
    /// Ready for a message.
    pub text: String,
}

/// How a column's cells are read in one pass.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Plan {
    pub kind: Kind,
    pub decimal: char,
    pub day_first: bool,
}

/// What the user has said about a column, or training has shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Rules<'a> {
    pub kind: Option<Kind>,
    pub is_verbatim: bool,
    pub markers: &'a [String],
    pub learned: Option<&'a Notation>,
}

impl<'a> Rules<'a> {
    pub fn learned(Learned { kind, notation }: &'a Learned) -> Self {
        Self {
            kind: Some(*kind),
            is_verbatim: notation.verbatim,
            markers: &notation.missing,
            learned: Some(notation),
        }
    }
}

/// What a column's cells were. It does not depend on how the file was cut into blocks.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    counts: [usize; SIGNS],
    firsts: Vec<Witness>,
    /// The first currency, to tell others from.
    pub currency: Option<char>,
    /// The sum of the numbers and the last row's, to notice a row of totals.
    pub sum: f64,
    pub last: Option<f64>,
}

impl Evidence {
    pub fn count(&self, signs: &[Sign]) -> usize {
        signs.iter().map(|&sign| self.counts[sign as usize]).sum()
    }

    /// The first cell with any of the signs.
    pub fn first(&self, signs: &[Sign]) -> Option<&Witness> {
        self.firsts.iter().filter(|first| signs.contains(&first.sign)).min_by_key(|first| first.line)
    }

    pub fn is_empty(&self) -> bool {
        self.firsts.is_empty()
    }

    #[inline]
    fn see(&mut self, sign: Sign, line: usize, text: &str) {
        if self.counts[sign as usize] == 0 {
            self.see_first(sign, line, text);
        }
        self.counts[sign as usize] += 1;
    }

    #[cold]
    fn see_first(&mut self, sign: Sign, line: usize, text: &str) {
        self.firsts.push(Witness { sign, line, text: shown(text) });
    }

    /// Adds the evidence of the rows that follow.
    pub fn merge(&mut self, later: Self) {
        let is_other_currency = self.currency.is_some() && self.currency != later.currency;
        for first in later.firsts {
            let other = (first.sign == Sign::Currency && is_other_currency).then_some(Sign::OtherCurrency);
            for sign in other.into_iter().chain([first.sign]) {
                if self.first(&[sign]).is_none() {
                    self.firsts.push(Witness { sign, ..first.clone() });
                }
            }
        }
        self.counts.iter_mut().zip(later.counts).for_each(|(count, more)| *count += more);
        (self.currency, self.sum, self.last) =
            (self.currency.or(later.currency), self.sum + later.sum, later.last);
    }

    /// Reads a trimmed cell by `plan`. One that does not fit is missing for now: the evidence will tell.
    #[inline]
    pub fn read(
        &mut self,
        text: &str,
        line: usize,
        plan: Plan,
        rules: Rules<'_>,
        texts: &mut Dictionary,
    ) -> Cell {
        self.last = None;
        if text.is_empty() || rules.markers.iter().any(|marker| marker == text) {
            return Cell::Missing;
        }
        if rules.kind != Some(Kind::Text)
            && let Some(number) = number::parse(text, plan.decimal)
        {
            self.see_number(&number, line, text);
            return match plan.kind {
                Kind::Number => number.value,
                Kind::Integer => number.value.int().map_or(Cell::Missing, Cell::Int),
                Kind::Text => Cell::Int(texts.code(text) as i64),
                Kind::Bool | Kind::Time => Cell::Missing,
            };
        }
        self.read_other(text, line, plan, rules, texts)
    }

    #[inline]
    fn see_number(&mut self, number: &number::Number, line: usize, text: &str) {
        match number.unit {
            None => self.see(Sign::Bare, line, text),
            Some('%') => self.see(Sign::Percent, line, text),
            Some(currency) => {
                self.see(Sign::Currency, line, text);
                if *self.currency.get_or_insert(currency) != currency {
                    self.see(Sign::OtherCurrency, line, text);
                }
            }
        }
        let sign = match number.digits {
            Digits::Plain => None,
            Digits::Code => Some(Sign::Code),
            Digits::Long => Some(Sign::Long),
            Digits::Huge => Some(Sign::Huge),
            Digits::Point => Some(Sign::Point),
            Digits::Comma => Some(Sign::Comma),
            Digits::EitherPoint => Some(Sign::EitherPoint),
            Digits::EitherComma => Some(Sign::EitherComma),
        };
        if let Some(sign) = sign {
            self.see(sign, line, text);
        }
        if matches!(number.value, Cell::Float(_)) && number.digits != Digits::Huge {
            self.see(Sign::Float, line, text);
            if self.counts[Sign::Fraction as usize] == 0 && number.value.int().is_none() {
                self.see(Sign::Fraction, line, text);
            }
        }
        self.last = number.value.float();
        self.sum += self.last.unwrap_or(0.0);
    }

    fn read_other(
        &mut self,
        text: &str,
        line: usize,
        plan: Plan,
        rules: Rules<'_>,
        texts: &mut Dictionary,
    ) -> Cell {
        if !rules.is_verbatim && is_marker(text) {
            self.see(Sign::Marker, line, text);
            return Cell::Missing;
        }
        let is_true = text.eq_ignore_ascii_case("true");
        let (kind, cell) = if rules.kind == Some(Kind::Text) {
            (Kind::Text, Cell::Missing)
        } else if is_true || text.eq_ignore_ascii_case("false") {
            self.see(Sign::Bool, line, text);
            (Kind::Bool, Cell::Int(is_true.into()))
        } else if let Some(date) = time::parse(text, plan.day_first) {
            self.see(Sign::Date, line, text);
            if date.is_short {
                self.see(Sign::ShortYear, line, text);
            }
            match date.order {
                Order::Settled => {}
                Order::DayFirst => self.see(Sign::DayFirst, line, text),
                Order::MonthFirst => self.see(Sign::MonthFirst, line, text),
                Order::Either => self.see(Sign::EitherDate, line, text),
            }
            (Kind::Time, Cell::Float(date.seconds))
        } else {
            self.see(if is_gap(text) { Sign::Gap } else { Sign::Word }, line, text);
            (Kind::Text, Cell::Missing)
        };
        match plan.kind {
            Kind::Text => {
                let (known, code) = (texts.texts().len() as u64, texts.code(&composed(text)));
                if code == known && text.len() <= 12 {
                    match text.to_lowercase().trim_end_matches(':') {
                        label if TOTALS.contains(&label) => self.see(Sign::Total, line, text),
                        label if MEANS.contains(&label) => self.see(Sign::Mean, line, text),
                        _ => {}
                    }
                }
                Cell::Int(code as i64)
            }
            planned if planned == kind => cell,
            _ => Cell::Missing,
        }
    }
}
