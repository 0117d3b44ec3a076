//! Noticing a last row that sums up the others.

use super::evidence::{NUMBERS, Sign};
use super::infer::{Case, Setting, Verdict};
use crate::data::table::words::column_at;

impl Verdict {
    /// A last row of totals would be a wild example. It is known by its sums, with its label or its gaps.
    pub(super) fn check_totals(&mut self, cases: &[Case<'_>], setting: &Setting<'_>) {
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
