//! Dates and times of day, as seconds since the start of 1970.

use std::fmt;

pub(super) const DAY: i64 = 86_400;

/// What a written date says about the order of its day and month.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// It has only one reading, whatever the other dates are.
    Settled,
    DayFirst,
    MonthFirst,
    Either,
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub(super) struct Date {
    pub seconds: f64,
    pub order: Order,
    /// Whether the year had only two digits.
    pub is_short: bool,
}

/// A number and the count of its digits.
type Field = (i64, usize);

/// Reads `2024-03-31`, `31.03.2024`, `3/31/24`, `31-Mar-24`, `March 31, 2024` or `2024-03`, and then perhaps a time
/// of day and a zone. `day_first` decides where both orders give a date.
pub(super) fn parse(text: &str, day_first: bool) -> Option<Date> {
    // Most words end here.
    if text.len() < 6
        || !matches!(text.as_bytes()[text.len() - 1], b'0'..=b'9' | b'M' | b'm' | b'Z' | b'C' | b'T')
    {
        return None;
    }
    let mut rest = text;
    let (day, order, year) = numeric(&mut rest, day_first).or_else(|| {
        rest = text;
        named(&mut rest).map(|(day, year)| (day, Order::Settled, year))
    })?;
    let (seconds, fraction) = match rest {
        "" => (0, 0.0),
        _ => clock(rest.trim_start_matches(',').strip_prefix(['T', ' '])?.trim_start())?,
    };
    Some(Date { seconds: (day * DAY + seconds) as f64 + fraction, order, is_short: year.1 == 2 })
}

/// Two digits stand for 1969 to 2068, as in POSIX.
fn full_year(year: Field) -> Option<i64> {
    match year {
        (year, 2) => Some(year + if year < 69 { 2000 } else { 1900 }),
        (year, 4) => Some(year),
        _ => None,
    }
}

/// Takes a date in digits, and gives its day, its order and its year as written.
fn numeric(rest: &mut &str, day_first: bool) -> Option<(i64, Order, Field)> {
    let first = digits(rest)?;
    let mark = rest.chars().next().filter(|mark| "-/.".contains(*mark))?;
    let second = after(rest, mark)?;
    if rest.is_empty() {
        let (year, month) = if first.1 == 4 { (first, second) } else { (second, first) };
        let is_month = mark != '.' && year.1 == 4 && month.1 == 2 && (1800..2200).contains(&year.0);
        return is_month.then_some((days(year.0, month.0, 1)?, Order::Settled, year));
    }
    let third = after(rest, mark)?;
    if first.1 == 4 && third.1 <= 2 {
        return Some((days(first.0, second.0, third.0)?, Order::Settled, first));
    }
    // `1.2.10` is rather a version, and `1-2-10` a code.
    if first.1 > 2 || (third.1 == 2 && mark != '/' && (first.1, second.1) != (2, 2)) {
        return None;
    }
    let year = full_year(third)?;
    let (by_day, by_month) = (days(year, second.0, first.0), days(year, first.0, second.0));
    let chosen = if day_first { by_day.or(by_month) } else { by_month.or(by_day) }?;
    let (day, order) = match (by_day, by_month) {
        _ if mark == '.' => (by_day?, Order::Settled),
        // `19-01-15` may start with its year, so it shows no order.
        _ if mark == '-' && third.1 == 2 => (chosen, Order::Either),
        (Some(_), None) => (chosen, Order::DayFirst),
        (None, _) => (chosen, Order::MonthFirst),
        _ => (chosen, if first.0 == second.0 { Order::Settled } else { Order::Either }),
    };
    Some((day, order, third))
}

/// Takes a date with an English month, and gives its day and its year as written.
fn named(rest: &mut &str) -> Option<(i64, Field)> {
    let gap = |rest: &mut &str| *rest = rest.trim_start_matches([' ', ',', '-', '/', '.']);
    if name(rest, &WEEKDAYS).is_some() {
        gap(rest);
    }
    let first = digits(rest);
    if first.is_some() {
        gap(rest);
    }
    let (month, is_dashed) = (name(rest, &MONTHS)? + 1, rest.starts_with('-'));
    gap(rest);
    let second = digits(rest)?;
    let (year, day) = match first {
        Some(year @ (_, 4)) => (year, second.0),
        Some(day) => (second, day.0),
        // `Jan-19` is Excel's month, but `Jan 19` lacks a year.
        None if rest.is_empty() => (Some(second).filter(|year| year.1 == 4 || is_dashed)?, 1),
        None => {
            gap(rest);
            (digits(rest).filter(|_| !rest.starts_with(':'))?, second.0)
        }
    };
    Some((days(full_year(year)?, month, day)?, year))
}

/// Takes one of `names`, or at least three letters of its start, and gives its position.
fn name(rest: &mut &str, names: &[&str]) -> Option<i64> {
    let (word, after) = rest.split_at(rest.bytes().take(10).take_while(u8::is_ascii_alphabetic).count());
    let starts = |name: &&str| {
        word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    let position = names.iter().position(starts)?;
    *rest = after;
    Some(position as i64)
}

/// Whole seconds since midnight in UTC, and the fraction of one.
fn clock(mut rest: &str) -> Option<(i64, f64)> {
    let (mut hour, minute) = (digits(&mut rest)?.0, after(&mut rest, ':')?.0);
    let second = if rest.starts_with(':') { after(&mut rest, ':')?.0 } else { 0 };
    let (part, places) = if rest.starts_with('.') { after(&mut rest, '.')? } else { (0, 0) };
    let mut zone = 0;
    match rest.trim_start() {
        "" | "Z" | "UTC" | "GMT" => {}
        "AM" | "am" if hour <= 12 => hour %= 12,
        "PM" | "pm" if hour <= 12 => hour = hour % 12 + 12,
        mut offset => {
            let sign = offset.chars().next().filter(|sign| "+-".contains(*sign))?;
            let minutes = match after(&mut offset, sign)? {
                (both, 4) => both / 100 * 60 + both % 100,
                (hours, 2) if offset.is_empty() => hours * 60,
                (hours, 2) => hours * 60 + after(&mut offset, ':')?.0,
                _ => return None,
            };
            zone = offset.is_empty().then_some(if sign == '-' { -minutes } else { minutes })?;
        }
    }
    let seconds = (hour * 60 + minute - zone) * 60 + second;
    (hour < 24 && minute < 60 && second <= 60).then(|| (seconds, part as f64 / 10f64.powi(places as i32)))
}

/// Takes one to nine digits, and gives their value and their count.
fn digits(rest: &mut &str) -> Option<Field> {
    let count = rest.bytes().take(10).take_while(u8::is_ascii_digit).count();
    let value = rest[..count].parse().ok().filter(|_| count < 10)?;
    *rest = &rest[count..];
    Some((value, count))
}

fn after(rest: &mut &str, mark: char) -> Option<Field> {
    *rest = rest.strip_prefix(mark)?;
    digits(rest)
}

fn month_lengths(year: i64) -> [i64; 12] {
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    [31, 28 + i64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
}

/// Days from the start of 1970 to the start of `year`.
fn new_year(year: i64) -> i64 {
    let leap_days = |year: i64| year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    (year - 1970) * 365 + leap_days(year - 1) - leap_days(1969)
}

/// Days since the start of 1970, if there is such a date.
fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let (lengths, before) = (month_lengths(year), usize::try_from(month - 1).ok()?);
    (1..=*lengths.get(before)?)
        .contains(&day)
        .then(|| new_year(year) + lengths[..before].iter().sum::<i64>() + day - 1)
}

/// Writes ISO 8601 to the microsecond, with no time of day at midnight.
pub(super) fn write(f: &mut fmt::Formatter<'_>, seconds: f64) -> fmt::Result {
    if !(-1e12..1e12).contains(&seconds) {
        return write!(f, "{seconds:e}");
    }
    let micros = seconds.floor() as i64 * 1_000_000 + ((seconds - seconds.floor()) * 1e6).round() as i64;
    let (mut day, micros) = (micros.div_euclid(DAY * 1_000_000), micros.rem_euclid(DAY * 1_000_000));
    let mut year = 1972 + (day * 400).div_euclid(146_097);
    while new_year(year) > day {
        year -= 1;
    }
    day -= new_year(year);
    let (lengths, mut month) = (month_lengths(year), 0);
    while day >= lengths[month] {
        day -= lengths[month];
        month += 1;
    }
    write!(f, "{year:04}-{:02}-{:02}", month + 1, day + 1)?;
    let (second, part) = (micros / 1_000_000, micros % 1_000_000);
    if micros > 0 {
        write!(f, "T{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60)?;
    }
    if part > 0 { write!(f, ".{}", format!("{part:06}").trim_end_matches('0')) } else { Ok(()) }
}
