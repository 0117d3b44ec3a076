//! Numbers as people write them.

use crate::data::table::store::{Cell, POWERS_OF_TEN};

const CURRENCIES: &str = "$€£¥₹₩₽₺₪₫฿￥";
const MINUS_SIGNS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
/// These group thousands and never mark decimals.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Any number of this many digits fits in 64 bits.
const U64_DIGITS: usize = 19;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const TENS: [u64; U64_DIGITS] = {
    let (mut tens, mut at) = ([1; U64_DIGITS], 1);
    while at < U64_DIGITS {
        tens[at] = tens[at - 1] * 10;
        at += 1;
    }
    tens
};
/// One over each of `TENS`, scaled by a power of two to fill 64 bits, and rounded down.
const RECIPROCALS: [u64; U64_DIGITS] = {
    let (mut all, mut at) = ([0; U64_DIGITS], 0);
    while at < U64_DIGITS {
        all[at] = (((1 << (64 + TENS[at].ilog2())) - 1) / TENS[at] as u128) as u64;
        at += 1;
    }
    all
};

/// What the digits and marks of a number show.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Digits {
    /// Nothing of note: `12`.
    Plain,
    /// A whole number with a leading zero: `007`.
    Code,
    /// A whole number that `f64` would round.
    Long,
    /// A whole number that `i64` cannot hold.
    Huge,
    /// The decimal mark is a point: `1.5`, `1,234.5`, `1,234,567`.
    Point,
    /// It is a comma: `1,5`, `1.234,5`, `1.234.567`.
    Comma,
    /// Either a decimal or thousands: `1.234`.
    EitherPoint,
    /// Likewise: `1,234`.
    EitherComma,
}

pub(super) struct Number {
    pub value: Cell,
    pub digits: Digits,
    /// A percent or currency sign.
    pub unit: Option<char>,
}

/// Reads a trimmed cell. `decimal` is the mark to assume where the cell leaves that open.
#[inline(always)]
pub(super) fn parse(text: &str, decimal: char) -> Option<Number> {
    plain(text, decimal).or_else(|| written(text, decimal))
}

/// The quick way, for what programs write: `-12`, `3.25`, `1.5e-7`.
#[inline(always)]
fn plain(text: &str, decimal: char) -> Option<Number> {
    let is_negative = text.as_bytes().first() == Some(&b'-');
    let body = &text.as_bytes()[usize::from(is_negative)..];
    let (mut whole, mut all) = (0, 0u64);
    while let Some(digit @ 0..10) = body.get(whole).map(|byte| byte.wrapping_sub(b'0')) {
        all = all.wrapping_mul(10).wrapping_add(digit.into());
        whole += 1;
    }
    if whole == 0 {
        return None;
    }
    if whole == body.len() {
        let is_usual = whole <= 15 && (body[0] != b'0' || text.len() == 1);
        let value = Cell::Int(if is_negative { (all as i64).wrapping_neg() } else { all as i64 });
        return is_usual.then_some(Number { value, digits: Digits::Plain, unit: None });
    }
    if body[whole] != b'.' {
        return None;
    }
    let places = body.len() - whole - 1;
    let all = (whole + places <= U64_DIGITS).then(|| with_last_digits(all, body, places)).flatten();
    let Some(size) = all.and_then(|all| quotient(all, places)) else {
        let value = Cell::Float(text.parse().ok().filter(|value: &f64| value.is_finite())?);
        return Some(Number { value, digits: Digits::Point, unit: None });
    };
    let is_either = places == 3 && whole <= 3 && body[0] != b'0';
    if is_either && decimal != '.' {
        return None;
    }
    let value = f64::from_bits(size.to_bits() | u64::from(is_negative) << 63);
    let digits = if is_either { Digits::EitherPoint } else { Digits::Point };
    Some(Number { value: Cell::Float(value), digits, unit: None })
}

/// `all` with the last `count` bytes of `text` as more digits, if they are digits.
#[inline]
fn with_last_digits(mut all: u64, text: &[u8], count: usize) -> Option<u64> {
    let (eights, rest) = text[text.len() - count..].as_chunks();
    for &eight in eights {
        all = all * TENS[8] + eight_digits(u64::from_le_bytes(eight))?;
    }
    let Some(&last) = text.last_chunk() else {
        return rest
            .iter()
            .try_fold(all, |all, byte| byte.is_ascii_digit().then(|| all * 10 + u64::from(byte - b'0')));
    };
    // The last eight bytes, with zeros in place of those that are not the rest.
    let others = u64::MAX >> (8 * rest.len());
    Some(all * TENS[rest.len()] + eight_digits(u64::from_le_bytes(last) & !others | ZEROS & others)?)
}

/// The value of eight digits, of which the first is the lowest byte. Neighbours merge in three rounds.
#[inline]
fn eight_digits(bytes: u64) -> Option<u64> {
    let ones = bytes ^ ZEROS;
    if (ones | ones.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 != 0 {
        return None;
    }
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff_ffff) * 10_000 + (fours >> 32))
}

/// `digits` over ten to the power `places`, correctly rounded, or `None` in the rare case that takes more work.
#[inline]
fn quotient(digits: u64, places: usize) -> Option<f64> {
    if digits < TENS[15] {
        // Both sides are exact.
        return Some(digits as i64 as f64 / POWERS_OF_TEN[places]);
    }
    let shift = digits.leading_zeros();
    let estimate = ((u128::from(digits << shift) * u128::from(RECIPROCALS[places])) >> 64) as u64;
    let scale = f64::from_bits(u64::from(1023 - shift - TENS[places].ilog2()) << 52);
    // It has 63 bits or more and is low by at most 2, so it rounds as the true quotient does unless its last byte is near a carry.
    (1..=252).contains(&(estimate as u8)).then_some(estimate as f64 * scale)
}

/// Signs, brackets for a debt, units, grouped thousands and either decimal mark.
fn written(text: &str, decimal: char) -> Option<Number> {
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (mut rest, mut sign, mut unit) = (bracketed.unwrap_or(text), bracketed.map(|_| '-'), None);
    while let Some(first) = rest.chars().next().filter(|first| !first.is_ascii_alphanumeric()) {
        match first {
            '+' if sign.is_none() => sign = Some('+'),
            _ if sign.is_none() && MINUS_SIGNS.contains(&first) => sign = Some('-'),
            _ if unit.is_none() && CURRENCIES.contains(first) => unit = Some(first),
            _ => break,
        }
        rest = rest[first.len_utf8()..].trim_start();
    }
    let is_negative = sign == Some('-');
    if rest.eq_ignore_ascii_case("inf") || rest.eq_ignore_ascii_case("infinity") {
        let value = Cell::Float(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY });
        return Some(Number { value, digits: Digits::Plain, unit });
    }
    if !rest.starts_with(|first: char| first.is_ascii_digit() || first == '.' || first == ',') {
        return None;
    }
    if let Some(last) =
        rest.chars().last().filter(|&last| unit.is_none() && (last == '%' || CURRENCIES.contains(last)))
    {
        (rest, unit) = (rest[..rest.len() - last.len_utf8()].trim_end(), Some(last));
    }
    let (mantissa, exponent) = match rest.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => {
            (mantissa, Some(exponent.replace(MINUS_SIGNS, "-").parse::<i16>().ok()?))
        }
        None => (rest, None),
    };
    let (whole, fraction, mut digits) = split(mantissa, decimal, exponent.is_some())?;
    let mut clean = String::from(if is_negative { "-" } else { "" });
    clean.extend(whole.chars().filter(char::is_ascii_digit));
    if fraction.is_none() && exponent.is_none() && unit != Some('%') {
        let value = clean.parse::<i64>().ok();
        if digits == Digits::Plain {
            digits = match value {
                _ if whole.len() > 1 && text.starts_with('0') => Digits::Code,
                Some(value) if value as f64 as i128 == value.into() => Digits::Plain,
                Some(_) => Digits::Long,
                None => Digits::Huge,
            };
        }
        if let Some(value) = value.filter(|&value| value != 0 || !is_negative) {
            return Some(Number { value: Cell::Int(value), digits, unit });
        }
    }
    let exponent = i32::from(exponent.unwrap_or(0)) - if unit == Some('%') { 2 } else { 0 };
    let value: f64 = format!("{clean}.{}e{exponent}", fraction.unwrap_or("")).parse().ok()?;
    value.is_finite().then_some(Number { value: Cell::Float(value), digits, unit })
}

/// The whole part with its group marks, and the fraction.
fn split(mantissa: &str, decimal: char, has_exponent: bool) -> Option<(&str, Option<&str>, Digits)> {
    let mut marks = mantissa.char_indices().filter(|(_, c)| !c.is_ascii_digit());
    let Some((at, last)) = marks.next_back() else {
        return Some((mantissa, None, Digits::Plain));
    };
    let (before, after) = (&mantissa[..at], &mantissa[at + last.len_utf8()..]);
    let as_decimal = if last == '.' { Digits::Point } else { Digits::Comma };
    match marks.next().map(|(_, first)| first) {
        None if matches!(last, '.' | ',') => {
            if has_exponent || !is_grouped(mantissa, last) {
                return Some((before, Some(after), as_decimal));
            }
            let digits = if last == '.' { Digits::EitherPoint } else { Digits::EitherComma };
            Some(if last == decimal { (before, Some(after), digits) } else { (mantissa, None, digits) })
        }
        Some(first) if first != last && matches!(last, '.' | ',') => {
            is_grouped(before, first).then_some((before, Some(after), as_decimal))
        }
        _ => {
            let digits = match last {
                '.' => Digits::Comma,
                ',' => Digits::Point,
                _ => Digits::Plain,
            };
            is_grouped(mantissa, last).then_some((mantissa, None, digits))
        }
    }
}

/// Whether `mark` groups the digits in threes, or in India's twos before a last three.
fn is_grouped(whole: &str, mark: char) -> bool {
    let sizes: Vec<usize> = whole.split(mark).map(str::len).collect();
    let [1..=3, middle @ .., 3] = &sizes[..] else { return false };
    let all_of = |size| middle.iter().all(|&group| group == size);
    (matches!(mark, '.' | ',') || SPACERS.contains(&mark))
        && (all_of(3) || (mark == ',' && all_of(2)))
        && !whole.starts_with('0')
        && whole.chars().all(|c| c == mark || c.is_ascii_digit())
}
