//! The pairs to learn from: a user's file, or dates.

use std::path::Path;

use omega::io::read_text_as;
use omega::{Error, Random, Result};

/// One tenth of the pairs is held out, and that must be at least one.
const FEWEST: usize = 10;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub struct Pair {
    /// Counted from 1.
    pub line: usize,
    pub source: String,
    pub target: String,
}

/// Blank lines are passed over, and so are further columns, such as the credits in Tatoeba's files.
pub fn read(path: &Path, encoding: &str) -> Result<Vec<Pair>> {
    let refuse = |problem| Error::Format { path: path.into(), problem };
    let (text, mut pairs, mut columns) = (read_text_as(path, encoding)?, Vec::new(), None);
    for (line, content) in (1..).zip(text.lines()).filter(|(_, content)| !content.trim().is_empty()) {
        let cells: Vec<_> = content.trim_end().split('\t').map(str::trim).collect();
        if cells.len() < 2 || cells[..2].contains(&"") {
            return Err(refuse(format!("line {line} should hold a source, a tab and a target")));
        }
        let (first_line, count) = *columns.get_or_insert((line, cells.len()));
        if cells.len() != count {
            return Err(refuse(format!(
                "line {line} has {} columns, but line {first_line} has {count}",
                cells.len()
            )));
        }
        pairs.push(Pair { line, source: cells[0].into(), target: cells[1].into() });
    }
    if pairs.len() < FEWEST {
        return Err(refuse(format!(
            "holds {} pairs, but training and testing need at least {FEWEST}",
            pairs.len()
        )));
    }
    // A spreadsheet encloses every cell that has a quotation mark. Elsewhere the marks are part of the text.
    let mut texts: Vec<_> = pairs.iter_mut().flat_map(|pair| [&mut pair.source, &mut pair.target]).collect();
    texts.retain(|text| text.contains('"'));
    if let Some(contents) = texts.iter().map(|text| unquoted(text)).collect::<Option<Vec<_>>>() {
        texts.into_iter().zip(contents).for_each(|(text, content)| *text = content);
    }
    Ok(pairs)
}

/// The content of a cell that is enclosed as a spreadsheet does it.
fn unquoted(cell: &str) -> Option<String> {
    let content = cell.strip_prefix('"')?.strip_suffix('"')?;
    (!content.replace("\"\"", "").contains('"')).then(|| content.replace("\"\"", "\""))
}

/// Different days, each written in one of several ways and as `1987-03-21`.
pub fn dates(count: usize, seed: u64) -> Vec<Pair> {
    let mut random = Random::new(seed);
    let mut days: Vec<_> = (1900..2100)
        .flat_map(|year| (1..=12).flat_map(move |month| (1..=28).map(move |day| (year, month, day))))
        .collect();
    random.shuffle(&mut days);
    let pair = |(line, (year, month, day)): (usize, (u32, usize, u32))| {
        let name = MONTHS[month - 1];
        let source = match random.below(4) {
            0 => format!("{name} {day}, {year}"),
            1 => format!("{day} {name} {year}"),
            2 => format!("{day:02} {} {year}", name[..3].to_uppercase()),
            _ => format!("{day}.{month}.{year}"),
        };
        Pair { line, source, target: format!("{year}-{month:02}-{day:02}") }
    };
    (1..=count).zip(days).map(pair).collect()
}
