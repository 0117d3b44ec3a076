//! Deciding from the evidence what each column is, or why that cannot be told.

use super::Reader;
use super::evidence::{Evidence, Plan, Rules, Sign, Witness};
use crate::data::table::Kind;
use crate::data::table::words::{column_at, counted, shown};

const NUMBERS: &[Sign] = &[Sign::Bare, Sign::Percent, Sign::Currency];
const VALUES: &[Sign] = &[Sign::Bare, Sign::Percent, Sign::Currency, Sign::Bool, Sign::Date, Sign::Word];
/// Fewer odd cells than this are strays, and so are fewer than a tenth. More make a column of mixed text.
const STRAYS: usize = 20;

/// One column's part in the decision.
pub(super) struct Case<'a> {
    pub index: usize,
    pub name: &'a str,
    pub rules: Rules<'a>,
    pub evidence: &'a Evidence,
}

/// What holds for the whole file.
pub(super) struct Setting<'a> {
    pub options: &'a Reader,
    pub separator: u8,
    /// The lines of the first and the last row.
    pub lines: [usize; 2],
}

#[derive(Default)]
pub(super) struct Verdict {
    pub plans: Vec<Plan>,
    pub notes: Vec<String>,
    /// The earliest, with its line.
    pub problem: Option<(usize, String)>,
}

impl Case<'_> {
    fn say(&self, cell: &Witness, what: &str) -> String {
        format!("line {}, {}: {} {what}", cell.line, column_at(self.index, self.name), cell.text)
    }

    /// The cells that a column of `kind` cannot hold.
    fn misfits(kind: Kind) -> Vec<Sign> {
        let own = match kind {
            Kind::Number | Kind::Integer => NUMBERS,
            Kind::Bool => &[Sign::Bool],
            Kind::Time => &[Sign::Date],
            Kind::Text => VALUES,
        };
        let parts = [Sign::Fraction, Sign::Huge].into_iter().filter(|_| kind == Kind::Integer);
        VALUES.iter().copied().filter(|sign| !own.contains(sign)).chain(parts).collect()
    }

    /// The kind, where `Number` stands for integers too, and a note if it is a surprise.
    fn kind(&self) -> (Kind, Option<String>) {
        let seen = self.evidence;
        if let Some(kind) = self.rules.kind {
            return (kind, None);
        }
        let (numbers, dates) = (seen.count(NUMBERS), seen.count(&[Sign::Date]));
        let (kind, signs, fit) = if numbers >= dates {
            (Kind::Number, NUMBERS, numbers)
        } else {
            (Kind::Time, &[Sign::Date][..], dates)
        };
        let odd = seen.count(VALUES) - fit;
        let code = seen.first(&[Sign::Code, Sign::Huge]).filter(|_| {
            kind == Kind::Number && seen.count(&[Sign::Float, Sign::EitherPoint, Sign::EitherComma]) == 0
        });
        let is_one_word = odd == seen.count(&[Sign::Word]) && seen.first(&[Sign::OtherWord]).is_none();
        let is_stray =
            (odd <= fit && (odd < STRAYS || odd * 10 < fit)) || (is_one_word && fit >= 3 && fit * 10 >= odd);
        match (seen.first(signs), code) {
            (None, _) if odd == 0 => (Kind::Number, None),
            (None, _) => (if odd == seen.count(&[Sign::Bool]) { Kind::Bool } else { Kind::Text }, None),
            (_, Some(code)) => {
                let what = "has a leading zero or too many digits for an integer, so the column is read as text. The option `kind` can make it numbers";
                (Kind::Text, Some(self.say(code, what)))
            }
            _ if is_stray => (kind, None),
            (Some(value), _) => {
                let what = format!(
                    "is not {}, unlike {} such as {}, so the column is read as text",
                    kind.one(),
                    counted(fit, "cell"),
                    value.text
                );
                (Kind::Text, seen.first(&Self::misfits(kind)).map(|word| self.say(word, &what)))
            }
        }
    }
}

impl Verdict {
    pub fn new(cases: &[Case<'_>], setting: &Setting<'_>) -> Self {
        let kinds: Vec<_> = cases.iter().map(Case::kind).collect();
        let any = |sign| {
            let is_numbers = |(_, (kind, _)): &(_, &(Kind, _))| matches!(kind, Kind::Number | Kind::Integer);
            cases.iter().zip(&kinds).filter(is_numbers).any(|(case, _)| case.evidence.count(&[sign]) > 0)
        };
        let elsewhere = match (any(Sign::Point), any(Sign::Comma)) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            _ => None,
        };
        let mut verdict = Self::default();
        for (case, (kind, note)) in cases.iter().zip(kinds) {
            verdict.notes.extend(note);
            let mut plan = Plan { kind, decimal: '.', day_first: false };
            verdict.check_strays(case, kind, setting);
            match kind {
                Kind::Number | Kind::Integer => {
                    plan.decimal = verdict.decimal(case, elsewhere, setting);
                    verdict.check_units(case, kind);
                }
                Kind::Time => plan.day_first = verdict.day_first(case, setting.options.day_first),
                Kind::Text => verdict.check_markers(case),
                Kind::Bool => {}
            }
            verdict.plans.push(plan);
        }
        verdict.check_totals(cases, setting);
        verdict
    }

    fn refuse(&mut self, case: &Case<'_>, cell: &Witness, what: &str) {
        if self.problem.as_ref().is_none_or(|(line, _)| cell.line < *line) {
            self.problem = Some((cell.line, case.say(cell, what)));
        }
    }

    fn check_strays(&mut self, case: &Case<'_>, kind: Kind, setting: &Setting<'_>) {
        let Some(stray) = case.evidence.first(&Case::misfits(kind)) else { return };
        let cure = if stray.text == shown(case.name) {
            "The line repeats the header: leave it out with the option `skip_lines`"
        } else if setting.lines.contains(&stray.line) {
            "If the line is not data (units, more names, a footer), leave it out with the option `skip_lines`. \
             Otherwise mend the cell, count it as missing with the option `missing`, or read the column as text with the option `kind`"
        } else {
            "Mend the cell, count it as missing with the option `missing`, or read the column as text with the option `kind`"
        };
        self.refuse(case, stray, &format!("is not {}. {cure}", kind.one()));
    }

    /// Which of two conventions the column follows. It is a problem if it follows both, or not the stated one.
    fn convention(
        &mut self,
        case: &Case<'_>,
        signs: [Sign; 2],
        stated: Option<usize>,
        topic: &str,
    ) -> Option<usize> {
        let firsts = signs.map(|sign| case.evidence.first(&[sign]));
        let usual = stated
            .unwrap_or(usize::from(case.evidence.count(&signs[1..]) > case.evidence.count(&signs[..1])));
        if let Some(odd) = firsts[1 - usual] {
            let other = firsts[usual].filter(|_| stated.is_none());
            let other = other.map_or("the one that was given".into(), |cell| {
                format!("{} on line {}", cell.text, cell.line)
            });
            self.refuse(case, odd, &format!("has another {topic} than {other}. Write the column in one way"));
        }
        stated.or(firsts[usual].map(|_| usual))
    }

    /// The decimal mark of `1.234` and `1,234`: as stated, as in the column's other cells, or as in other columns.
    fn decimal(&mut self, case: &Case<'_>, elsewhere: Option<char>, setting: &Setting<'_>) -> char {
        let stated = setting.options.decimal;
        let own = self.convention(
            case,
            [Sign::Point, Sign::Comma],
            stated.map(|mark| usize::from(mark == ',')),
            "decimal mark",
        );
        let [point, comma] = [Sign::EitherPoint, Sign::EitherComma].map(|sign| case.evidence.first(&[sign]));
        let Some(open) = comma.or(point) else { return '.' };
        let cure = "Give the decimal mark with the option `decimal`";
        let mark = match (own, elsewhere, setting.separator) {
            (Some(own), ..) => ['.', ','][own],
            (_, Some('.'), _) => '.',
            (_, Some(mark), separator) if separator != b',' => mark,
            (_, None, separator) if comma.is_none() && separator != b';' => {
                if separator != b',' {
                    self.notes.push(
                        case.say(open, &format!("is read as a decimal, not as thousands. Is it not? {cure}")),
                    );
                }
                '.'
            }
            _ => {
                self.refuse(
                    case,
                    open,
                    &format!("is ambiguous: its mark may be a decimal one or may group thousands. {cure}"),
                );
                return '.';
            }
        };
        if let Some(grouped) = if mark == '.' { comma } else { point }.filter(|_| stated.is_none()) {
            let what =
                format!("is read as thousands, since other numbers have `{mark}` as their decimal mark");
            self.notes.push(case.say(grouped, &what));
        }
        mark
    }

    fn day_first(&mut self, case: &Case<'_>, stated: Option<bool>) -> bool {
        let order = self.convention(
            case,
            [Sign::MonthFirst, Sign::DayFirst],
            stated.map(usize::from),
            "order of day and month",
        );
        if let (None, Some(open)) = (order, case.evidence.first(&[Sign::EitherDate])) {
            self.refuse(
                case,
                open,
                "is ambiguous: its day or its month may come first. Say which with the option `day_first`",
            );
        }
        order == Some(1)
    }

    fn check_units(&mut self, case: &Case<'_>, kind: Kind) {
        let seen = case.evidence;
        let mixed = match (seen.first(&[Sign::Percent]), seen.first(&[Sign::Bare, Sign::Currency])) {
            (Some(percent), Some(other)) if 2 * seen.count(&[Sign::Percent]) > seen.count(NUMBERS) => {
                Some((other, percent))
            }
            (Some(percent), Some(other)) => Some((percent, other)),
            (Some(percent), None) => {
                self.notes
                    .push(case.say(percent, "and the other percentages are read as fractions: 50% is 0.5"));
                None
            }
            (None, _) => seen.first(&[Sign::OtherCurrency]).zip(seen.first(&[Sign::Currency])),
        };
        if let Some((odd, usual)) = mixed {
            self.refuse(
                case,
                odd,
                &format!(
                    "has another unit than {} on line {}. Write the column in one unit",
                    usual.text, usual.line
                ),
            );
        }
        let is_floats = kind == Kind::Number && (case.rules.kind.is_some() || seen.count(&[Sign::Float]) > 0);
        if let Some(long) = seen.first(&[Sign::Long, Sign::Huge]).filter(|_| is_floats) {
            self.notes.push(
                case.say(long, "is rounded to a 64-bit float. The option `kind` can keep the column as text"),
            );
        }
    }

    fn check_markers(&mut self, case: &Case<'_>) {
        if let Some(marker) = case.evidence.first(&[Sign::Marker]) {
            let count = counted(case.evidence.count(&[Sign::Marker]), "such cell");
            self.notes.push(case.say(
                marker,
                &format!("is read as missing ({count}). If it is a name, use the option `verbatim`"),
            ));
        }
    }

    /// A last row of totals would be a wild example. It is known by its sums, with its label or its gaps.
    fn check_totals(&mut self, cases: &[Case<'_>], setting: &Setting<'_>) {
        let last = setting.lines[1];
        let numbers: Vec<_> =
            cases.iter().filter_map(|case| case.evidence.last.map(|value| (case, value))).collect();
        let is_sum = |(case, value): &&(&Case<'_>, f64)| {
            *value != 0.0
                && value.is_finite()
                && case.evidence.count(NUMBERS) > 2
                && (case.evidence.sum - 2.0 * value).abs() <= 1e-4 * value.abs()
        };
        let sums: Vec<_> = numbers.iter().filter(is_sum).collect();
        let label = cases.iter().find_map(|case| {
            let mean = case.evidence.first(&[Sign::Mean]).filter(|label| label.line == last);
            Some((case, mean.or(case.evidence.first(&[Sign::Total]))?))
        });
        let is_labelled = label.is_some_and(|(_, label)| label.line == last);
        // A few small whole numbers add up by chance, as 1, 2 and 3 do.
        let is_telling = |(case, value): &&(&Case<'_>, f64)| {
            case.evidence.count(NUMBERS) > 5 && (value.abs() > 20.0 || value.fract() != 0.0)
        };
        let is_all_sums = sums.len() == numbers.len() && sums.len() > 1 && sums.iter().any(is_telling);
        if let Some((case, value)) = sums.first().filter(|_| is_labelled || sums.iter().any(is_telling)) {
            let found = format!(
                "line {last}, {}: {value} is the sum of the cells above, so this looks like a row of totals. \
                 Leave it out with the option `skip_lines`",
                column_at(case.index, case.name)
            );
            if (is_labelled || is_all_sums) && setting.options.header_line.is_none() {
                self.problem.get_or_insert((last, found + ", or keep it by giving the option `header_line`"));
            } else {
                self.notes.push(found);
            }
        } else if let Some((case, label)) = label {
            self.notes.push(
                case.say(label, "may mark a row of totals. If so, leave it out with the option `skip_lines`"),
            );
        }
    }
}
