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

/// Reads `2024-03-31`, `31.03.2024` or `3/31/2024`, and then perhaps a time of day and a zone.
/// `day_first` decides where both orders give a date.
pub(super) fn parse(text: &str, day_first: bool) -> Option<(f64, Order)> {
    let mut rest = text;
    let (first, first_digits) = digits(&mut rest)?;
    let mark = rest.chars().next().filter(|mark| "-/.".contains(*mark))?;
    let second = after(&mut rest, mark)?.0;
    let (third, third_digits) = after(&mut rest, mark)?;
    let (day, order) = match (first_digits, third_digits) {
        (4, 1 | 2) => (days(first, second, third)?, Order::Settled),
        (1 | 2, 4) if mark == '.' || first == second => (days(third, second, first)?, Order::Settled),
        (1 | 2, 4) => match (days(third, second, first), days(third, first, second)) {
            (Some(by_day), Some(by_month)) => (if day_first { by_day } else { by_month }, Order::Either),
            (Some(day), None) => (day, Order::DayFirst),
            (None, by_month) => (by_month?, Order::MonthFirst),
        },
        _ => return None,
    };
    let (seconds, fraction) = if rest.is_empty() { (0, 0.0) } else { clock(rest.strip_prefix(['T', ' '])?)? };
    Some(((day * DAY + seconds) as f64 + fraction, order))
}

/// Whole seconds since midnight in UTC, and the fraction of one.
fn clock(mut rest: &str) -> Option<(i64, f64)> {
    let (mut hour, minute) = (digits(&mut rest)?.0, after(&mut rest, ':')?.0);
    let second = if rest.starts_with(':') { after(&mut rest, ':')?.0 } else { 0 };
    let (part, places) = if rest.starts_with('.') { after(&mut rest, '.')? } else { (0, 0) };
    let mut zone = 0;
    match rest.trim_start() {
        "" | "Z" | "UTC" => {}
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
fn digits(rest: &mut &str) -> Option<(i64, usize)> {
    let count = rest.bytes().take(10).take_while(u8::is_ascii_digit).count();
    let value = rest[..count].parse().ok().filter(|_| count < 10)?;
    *rest = &rest[count..];
    Some((value, count))
}

fn after(rest: &mut &str, mark: char) -> Option<(i64, usize)> {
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
