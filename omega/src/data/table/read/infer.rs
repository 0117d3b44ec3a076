//! Deciding from the evidence what each column is, or why that cannot be told.
//!
//! A column that is not cleanly of one kind stays text, which loses nothing. It is an error only against what the
//! user has stated.

use super::Reader;
use super::evidence::{Evidence, NUMBERS, Plan, Rules, Sign, Witness};
use crate::data::table::Kind;
use crate::data::table::notation::Notation;
use crate::data::table::words::{column_at, counted, shown};

const VALUES: &[Sign] = &[Sign::Bare, Sign::Percent, Sign::Currency, Sign::Bool, Sign::Date, Sign::Word];
/// Whole numbers with more different values than this are hardly categories.
const MOST_CATEGORIES: usize = 20;
const MEND: &str = "Mend the cell or count it as missing with the option `missing`";
const AS_TEXT: &str = "or make the column text with the option `kind`";

/// One column's part in the decision.
pub(super) struct Case<'a> {
    pub index: usize,
    pub name: &'a str,
    pub rules: Rules<'a>,
    pub evidence: &'a Evidence,
    /// How many different cells there are, once they have been read as text.
    pub texts: usize,
    /// Whether cells were written from a workbook's fractions, which have points and no unit.
    pub is_computed: bool,
}

/// What holds for the whole file.
pub(super) struct Setting<'a> {
    pub options: &'a Reader,
    pub separator: u8,
    /// The lines of the first and the last row.
    pub lines: [usize; 2],
    /// Whether more rows will come, which may settle what these leave open.
    pub is_survey: bool,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub plans: Vec<Plan>,
    pub notations: Vec<Notation>,
    pub notes: Vec<String>,
    /// The earliest, with its line.
    pub problem: Option<(usize, String)>,
}

/// What the file's columns show of its decimal mark.
#[derive(Clone, Copy)]
struct Marks {
    usual: Option<char>,
    /// Whether a column has another mark than in training, so that training says nothing about the rest.
    is_foreign: bool,
}

/// A cell that keeps its column from being read as one kind.
struct Flaw<'a> {
    cell: &'a Witness,
    what: String,
    /// Whether it contradicts an option.
    is_firm: bool,
}

impl<'a> Flaw<'a> {
    fn new(cell: &'a Witness, what: impl Into<String>) -> Self {
        Self { cell, what: what.into(), is_firm: false }
    }
}

/// The cells that a column of `kind` cannot hold.
fn misfits(kind: Kind) -> Vec<Sign> {
    let parts = [Sign::Fraction, Sign::Huge].into_iter().filter(|_| kind == Kind::Integer);
    VALUES.iter().copied().filter(|sign| !signs(kind).contains(sign)).chain(parts).collect()
}

fn signs(kind: Kind) -> &'static [Sign] {
    match kind {
        Kind::Number | Kind::Integer => NUMBERS,
        Kind::Bool => &[Sign::Bool],
        Kind::Time => &[Sign::Date],
        Kind::Text => VALUES,
    }
}

impl<'a> Case<'a> {
    pub fn say(&self, cell: &Witness, what: &str) -> String {
        format!("line {}, {}: {} {what}", cell.line, column_at(self.index, self.name), cell.text)
    }

    /// The stated kind, or the one that most cells have, where `Number` stands for integers too.
    fn likely(&self) -> Kind {
        let seen = self.evidence;
        let [numbers, dates, bools, words] =
            [NUMBERS, &[Sign::Date], &[Sign::Bool], &[Sign::Word]].map(|signs| seen.count(signs));
        self.rules.kind.unwrap_or(match numbers.max(dates) {
            0 if bools > 0 && words == 0 => Kind::Bool,
            0 if words + seen.count(&[Sign::Gap]) > 0 => Kind::Text,
            most if 2 * most < seen.count(VALUES) => Kind::Text,
            _ if numbers >= dates => Kind::Number,
            _ => Kind::Time,
        })
    }

    /// The first cell that is not of `kind`, and how many there are.
    fn strays(&self, kind: Kind) -> Option<(&'a Witness, usize)> {
        let misfits = misfits(kind);
        self.evidence.first(&misfits).map(|stray| (stray, self.evidence.count(&misfits)))
    }

    /// A cell that shows whole numbers to be codes.
    fn code(&self, kind: Kind) -> Option<&'a Witness> {
        let is_whole = self.evidence.count(&[Sign::Float, Sign::EitherPoint, Sign::EitherComma]) == 0;
        let is_open = self.rules.kind.is_none() && kind == Kind::Number && is_whole;
        self.evidence.first(&[Sign::Code, Sign::Huge]).filter(|_| is_open)
    }

    /// Whether the cells around these strays are quantities, and not codes such as `9` beside `9a`.
    fn is_quantity(&self, kind: Kind, (stray, odd): (&Witness, usize), ends: [usize; 2]) -> bool {
        let seen = self.evidence;
        let cell = stray.text.trim_matches('`');
        let is_code = cell.contains(|c: char| c.is_ascii_digit()) && cell.chars().all(char::is_alphanumeric);
        let is_many = 10 * odd <= seen.count(signs(kind)) && self.texts > MOST_CATEGORIES;
        let is_unit_or_footer = odd == 1 && ends.contains(&stray.line);
        // Seasons such as `2010-11` and `2012-13` only partly look like months.
        let is_dates = kind == Kind::Time
            && seen.first(&[Sign::Date]).is_some_and(|date| date.text.len() > "`2010-11`".len());
        seen.count(&[Sign::Fraction, Sign::Percent, Sign::Currency]) > 0
            || is_dates
            || ((is_many || is_unit_or_footer) && !is_code)
    }

    /// How to read the column as `kind`.
    fn settle(
        &self,
        kind: Kind,
        marks: Marks,
        setting: &Setting<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Notation, Flaw<'a>> {
        let (seen, mut notation) = (self.evidence, Notation::default());
        if let Some((stray, _)) = self.strays(kind) {
            return Err(Flaw::new(stray, format!("is not {}. {MEND}", kind.one())));
        }
        match kind {
            Kind::Number | Kind::Integer => {
                (notation.decimal, notation.guessed) = self.decimal(marks, setting, notes)?;
                notation.unit = self.unit(notes)?.filter(|unit| !(self.is_computed && unit.is_empty()));
                let is_floats = self.rules.kind.is_some() || seen.count(&[Sign::Float]) > 0;
                let long =
                    seen.first(&[Sign::Long, Sign::Huge]).filter(|_| kind == Kind::Number && is_floats);
                let what = "is rounded to a 64-bit float. The option `kind` can keep the column as text";
                notes.extend(long.map(|long| self.say(long, what)));
            }
            Kind::Time => {
                notation.day_first = self.day_first(setting.options.day_first)?;
                let what = "is read as ending in a year from 1969 to 2068";
                notes.extend(seen.first(&[Sign::ShortYear]).map(|date| self.say(date, what)));
            }
            Kind::Bool | Kind::Text => {}
        }
        Ok(notation)
    }

    fn note_missing(&self, kind: Kind) -> Option<String> {
        let (sign, cure) = match kind {
            Kind::Text => (Sign::Marker, "If it is a name, use the option `verbatim`"),
            _ => (Sign::Gap, "The option `kind` can keep the column as text"),
        };
        let count = counted(self.evidence.count(&[sign]), "such cell");
        self.evidence
            .first(&[sign])
            .map(|cell| self.say(cell, &format!("is read as missing ({count}). {cure}")))
    }

    /// Which of two conventions the column follows. It may not follow both, or another than the stated one.
    fn convention(
        &self,
        signs: [&[Sign]; 2],
        stated: Option<bool>,
        topic: &str,
    ) -> Result<Option<bool>, Flaw<'a>> {
        let firsts = signs.map(|signs| self.evidence.first(signs));
        let is_second = stated.unwrap_or(self.evidence.count(signs[1]) > self.evidence.count(signs[0]));
        let usual = firsts[usize::from(is_second)];
        if let Some(odd) = firsts[usize::from(!is_second)] {
            let other = usual.filter(|_| stated.is_none()).map_or("the one that was given".into(), |cell| {
                format!("{} on line {}", cell.text, cell.line)
            });
            let what = format!("has another {topic} than {other}. Write the column in one way");
            return Err(Flaw { cell: odd, what, is_firm: stated.is_some() });
        }
        Ok(stated.or(usual.map(|_| is_second)))
    }

    /// The decimal mark, and whether it is a guess that matters. That of `1.234` and `1,234` is as stated, as in the
    /// column's other cells, as in training, or as in other columns.
    fn decimal(
        &self,
        marks: Marks,
        setting: &Setting<'_>,
        notes: &mut Vec<String>,
    ) -> Result<(Option<char>, bool), Flaw<'a>> {
        let (stated, separator) = (setting.options.decimal.filter(|_| !self.is_computed), setting.separator);
        let points = &[Sign::Point, Sign::EitherPoint][..1 + usize::from(self.is_computed)];
        let own =
            self.convention([points, &[Sign::Comma]], stated.map(|mark| mark == ','), "decimal mark")?;
        let own = own.map(|is_comma| if is_comma { ',' } else { '.' });
        let learned = self.rules.learned.and_then(|learned| learned.decimal).filter(|_| !marks.is_foreign);
        let known = own.or(learned).or(marks.usual.filter(|&mark| mark == '.' || separator != b','));
        let [point, comma] = [Sign::EitherPoint, Sign::EitherComma].map(|sign| self.evidence.first(&[sign]));
        let Some(open) = comma.or(point) else { return Ok((known, false)) };
        let cure = "Give the decimal mark with the option `decimal`";
        let is_trained = self.rules.learned.is_some_and(Notation::has_numbers);
        let mark = match known {
            Some(mark) => mark,
            None if comma.is_none() && separator != b';' && marks.usual.is_none() && !is_trained => {
                if separator != b',' {
                    notes.push(
                        self.say(open, &format!("is read as a decimal, not as thousands. Is it not? {cure}")),
                    );
                }
                '.'
            }
            None => {
                let what =
                    format!("is ambiguous: its mark may be a decimal one or may group thousands. {cure}");
                return Err(Flaw::new(open, what));
            }
        };
        if let Some(grouped) =
            if mark == '.' { comma } else { point }.filter(|_| stated.or(learned).is_none())
        {
            let what =
                format!("is read as thousands, since other numbers have `{mark}` as their decimal mark");
            notes.push(self.say(grouped, &what));
        }
        Ok((Some(mark), own.is_none() && !is_trained))
    }

    fn day_first(&self, stated: Option<bool>) -> Result<Option<bool>, Flaw<'a>> {
        let own =
            self.convention([&[Sign::MonthFirst], &[Sign::DayFirst]], stated, "order of day and month")?;
        let order = own.or(self.rules.learned.and_then(|learned| learned.day_first));
        match self.evidence.first(&[Sign::EitherDate]).filter(|_| order.is_none()) {
            Some(open) => Err(Flaw::new(
                open,
                "is ambiguous: its day or its month may come first. Say which with the option `day_first`",
            )),
            None => Ok(order),
        }
    }

    fn unit(&self, notes: &mut Vec<String>) -> Result<Option<String>, Flaw<'a>> {
        let seen = self.evidence;
        let (odd, usual) = match (seen.first(&[Sign::Percent]), seen.first(&[Sign::Bare, Sign::Currency])) {
            (Some(percent), Some(other)) if 2 * seen.count(&[Sign::Percent]) > seen.count(NUMBERS) => {
                (other, percent)
            }
            (Some(percent), Some(other)) => (percent, other),
            (Some(percent), None) => {
                notes.push(self.say(percent, "and the other percentages are read as fractions: 50% is 0.5"));
                return Ok(Some("%".into()));
            }
            (None, any) => match seen.first(&[Sign::OtherCurrency]).zip(seen.first(&[Sign::Currency])) {
                Some(mixed) => mixed,
                None => return Ok(any.map(|_| seen.currency.map(String::from).unwrap_or_default())),
            },
        };
        let what = format!(
            "has another unit than {} on line {}. Write the column in one unit",
            usual.text, usual.line
        );
        Err(Flaw::new(odd, what))
    }
}

impl Marks {
    fn new(cases: &[Case<'_>]) -> Self {
        let showing = |sign| {
            let is_numbers = |case: &&Case<'_>| matches!(case.likely(), Kind::Number | Kind::Integer);
            cases.iter().filter(is_numbers).filter(move |case| case.evidence.count(&[sign]) > 0)
        };
        let usual = match [Sign::Point, Sign::Comma].map(|sign| showing(sign).next().is_some()) {
            [true, false] => Some('.'),
            [false, true] => Some(','),
            _ => None,
        };
        let is_foreign = [(Sign::Point, ','), (Sign::Comma, '.')].into_iter().any(|(sign, other)| {
            showing(sign).any(|case| case.rules.learned.is_some_and(|learned| learned.decimal == Some(other)))
        });
        Self { usual, is_foreign }
    }
}

impl Verdict {
    pub fn new(cases: &[Case<'_>], setting: &Setting<'_>) -> Self {
        let (marks, mut verdict) = (Marks::new(cases), Self::default());
        verdict.check_lines(cases, setting);
        for case in cases {
            let (kind, notation) = verdict.judge(case, marks, setting);
            verdict.notes.extend(case.note_missing(kind));
            let (decimal, day_first) = (notation.decimal.unwrap_or('.'), notation.day_first == Some(true));
            verdict.plans.push(Plan { kind, decimal, day_first });
            let (missing, verbatim) = (case.rules.markers.to_vec(), case.rules.is_verbatim);
            verdict.notations.push(Notation { missing, verbatim, ..notation });
        }
        verdict.check_totals(cases, setting);
        verdict
    }

    fn judge(&mut self, case: &Case<'_>, marks: Marks, setting: &Setting<'_>) -> (Kind, Notation) {
        let (kind, mut notes) = (case.likely(), Vec::new());
        if let Some(code) = case.code(kind) {
            let what = "has a leading zero or too many digits for an integer, so the column is read as text. The option `kind` can make it numbers";
            self.notes.push(case.say(code, what));
            return (Kind::Text, Notation::default());
        }
        let flaw = match case.settle(kind, marks, setting, &mut notes) {
            Ok(notation) => {
                self.notes.extend(notes);
                return (kind, notation);
            }
            Err(flaw) => flaw,
        };
        let (strays, problem) = (case.strays(kind), format!("{}, {AS_TEXT}", flaw.what));
        if flaw.is_firm || case.rules.kind.is_some() {
            self.refuse(case, flaw.cell, &problem);
            return (kind, Notation::default());
        }
        if setting.is_survey && strays.is_none() {
            return (kind, Notation::default());
        }
        let (cause, cure) = flaw.what.rsplit_once(". ").unwrap_or((&flaw.what, ""));
        self.notes.push(case.say(flaw.cell, &format!("{cause}, so the column is read as text. {cure}")));
        let is_doubtful = strays.is_none_or(|strays| case.is_quantity(kind, strays, setting.lines));
        (
            Kind::Text,
            Notation { doubt: is_doubtful.then(|| case.say(flaw.cell, &problem)), ..Notation::default() },
        )
    }

    fn refuse(&mut self, case: &Case<'_>, cell: &Witness, what: &str) {
        if self.problem.as_ref().is_none_or(|(line, _)| cell.line < *line) {
            self.problem = Some((cell.line, case.say(cell, what)));
        }
    }

    /// Refuses a line that is no data: the header again, or a first or last one that alone spoils several columns.
    fn check_lines(&mut self, cases: &[Case<'_>], setting: &Setting<'_>) {
        let mut spoiled = [0; 2];
        let mut first = [None; 2];
        for case in cases {
            let kind = case.likely();
            let Some((stray, odd)) = case.strays(kind) else { continue };
            if stray.text == shown(case.name) {
                let cure = "The line repeats the header: leave it out with the option `skip_lines`";
                self.refuse(case, stray, &format!("is not {}. {cure}", kind.one()));
            } else if let Some(end) = setting.lines.iter().position(|&line| line == stray.line)
                && odd == 1
                && case.evidence.count(signs(kind)) > 1
            {
                spoiled[end] += 1;
                first[end].get_or_insert((case, stray, kind));
            }
        }
        for (case, stray, kind) in (0..2).filter(|&end| spoiled[end] > 1).filter_map(|end| first[end]) {
            let cure = "If the line is not data (units, more names, a footer), leave it out with the option `skip_lines`";
            self.refuse(case, stray, &format!("is not {}. {cure}. {MEND}, {AS_TEXT}", kind.one()));
        }
    }
}
