//! Choosing the smallest encoding that gives a chunk's cells back exactly.

use std::sync::Arc;

use super::cells::{POWERS_OF_TEN, Slice, scaled};
use super::chunk::{Absent, Bytes, Chunk, Header, ROW_BYTES, WIDTHS, WordType, largest, write_slot};

/// An encoding that has been worked out but not yet written.
struct Plan {
    header: Header,
    /// The word of each slot. Those of missing cells mean nothing.
    words: Vec<u64>,
}

pub(super) fn encode(cells: Slice<'_>) -> Chunk {
    let rows = cells.words.len();
    let (mut best, mut listed) = (plan(cells), Vec::new());
    let missing = cells.present.iter().filter(|&&present| !present).count();
    // A missing cell's word is 0 too, and the word of a negative zero is not.
    let zeros = cells.words.iter().filter(|&&word| word == 0).count() - missing;
    for (absent, count) in [(Absent::Zero, zeros), (Absent::Missing, missing)] {
        if count == 0 || (rows - count) * ROW_BYTES >= best.header.size() {
            continue;
        }
        let is_listed = |&row: &usize| match absent {
            Absent::Zero => cells.words[row] != 0 || !cells.present[row],
            _ => cells.present[row],
        };
        let own: Vec<usize> = (0..rows).filter(is_listed).collect();
        let (words, present): (Vec<_>, Vec<_>) =
            own.iter().map(|&row| (cells.words[row], cells.present[row])).unzip();
        let mut sparse = plan(Slice { words: &words, present: &present, ..cells });
        sparse.header = Header { rows: rows as u32, absent, ..sparse.header };
        if sparse.header.size() < best.header.size() {
            (best, listed) = (sparse, own);
        }
    }
    write(&best, &listed, cells.present)
}

fn write(Plan { header, words }: &Plan, listed: &[usize], present: &[bool]) -> Chunk {
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, header.size()).collect();
    let (rows, slots) = Arc::make_mut(&mut bytes).split_at_mut(header.start());
    for (place, &row) in rows.as_chunks_mut().0.iter_mut().zip(listed) {
        *place = (row as u16).to_le_bytes();
    }
    for (at, word) in words.iter().enumerate() {
        let slot = match header.hole {
            Some(hole) if !present[listed.get(at).map_or(at, |&row| row)] => hole,
            _ => word.wrapping_sub(header.bias),
        };
        write_slot(slots, header.width, at, slot);
    }
    Chunk { header: *header, bytes: Bytes::Owned(bytes) }
}

/// The smallest dense encoding.
fn plan(cells: Slice<'_>) -> Plan {
    if !cells.is_float {
        return narrowest(WordType::Int, cells.words.to_vec(), cells.present);
    }
    let in_form = |form: WordType| {
        let mut words = cells.words.to_vec();
        for word in &mut words {
            *word = form.word(f64::from_bits(*word))?;
        }
        Some(narrowest(form, words, cells.present))
    };
    // The first few values nearly always show how many places the rest need.
    let first = &cells.words[..cells.words.len().min(64)];
    let decimal = decimal_form(first)
        .and_then(|form| in_form(form).or_else(|| decimal_form(cells.words).and_then(in_form)));
    decimal
        .filter(|plan| plan.header.width <= 32)
        .or_else(|| in_form(WordType::F32))
        .unwrap_or_else(|| narrowest(WordType::F64, cells.words.to_vec(), cells.present))
}

/// The fewest decimal places that each of the floats needs.
fn decimal_form(floats: &[u64]) -> Option<WordType> {
    let mut scale = 0;
    for &bits in floats {
        while scaled(f64::from_bits(bits), scale).is_none() {
            scale += 1;
            POWERS_OF_TEN.get(usize::from(scale))?;
        }
    }
    Some(if scale == 0 { WordType::Int } else { WordType::Decimal(scale) })
}

fn narrowest(form: WordType, words: Vec<u64>, present: &[bool]) -> Plan {
    let values = || words.iter().zip(present).filter(|(_, present)| **present).map(|(&word, _)| word);
    let (low, high) = values()
        .fold((i64::MAX, i64::MIN), |(low, high), word| (low.min(word as i64), high.max(word as i64)));
    let has_holes = present.contains(&false);
    let needed = if low > high { 0 } else { u128::from(high.abs_diff(low)) + u128::from(has_holes) };
    let width = match form {
        WordType::F32 if needed > 3 => 32,
        WordType::F64 if needed > 3 => 64,
        _ => WIDTHS.into_iter().find(|&width| needed <= largest(width).into()).unwrap_or(64),
    };
    let is_plain = width == 64 || (form == WordType::F32 && width == 32);
    let hole = has_holes.then(|| match width {
        // Any word may be a value, so this looks for one that is not.
        64 => {
            let mut near: Vec<u64> = values().filter(|word| !word <= words.len() as u64).collect();
            near.sort_unstable();
            near.iter().rev().fold(u64::MAX, |free, &taken| free - u64::from(free == taken))
        }
        _ => largest(width),
    });
    let (rows, bias) = (words.len() as u32, if is_plain || low > high { 0 } else { low as u64 });
    Plan { header: Header { rows, slots: rows, absent: Absent::None, form, width, bias, hole }, words }
}
