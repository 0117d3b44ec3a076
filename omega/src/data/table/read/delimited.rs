//! CSV and TSV.
//!
//! The first rows suggest a plan for each column. A pass reads the whole file by those plans and gathers evidence.
//! If that calls for other plans, a second pass follows, so a late change of type gives what an early one would.

use std::path::Path;

use rayon::prelude::*;

use super::blocks::{Block, line_ends, too_long};
use super::evidence::{Evidence, Plan, Rules, Sign};
use super::infer::{Case, Setting, Verdict};
use super::layout::{self, Layout, NOT_UTF_8, ragged, stand_in};
use super::{Drafts, MAX_CELL, MAX_ROW, Reader, Spill};
use crate::data::table::Kind;
use crate::data::table::source::{Source, Window};
use crate::data::table::store::{Cells, Dictionary, Draft};
use crate::data::table::whole::Origin;
use crate::data::table::words::{column_at, shown, trim};
use crate::{Error, Result};

const SURVEY_BYTES: usize = 1 << 16;
const BLOCK_BYTES: usize = 1 << 19;
/// A block of a wide table is longer, so that its rows outweigh its bookkeeping.
const BYTES_PER_COLUMN: usize = 256;
const BLOCKS_PER_THREAD: usize = 4;

/// One column of a block.
struct Piece {
    cells: Cells,
    texts: Dictionary,
    evidence: Evidence,
}

/// Which lines the rows were on.
#[derive(Default)]
struct Lines {
    rows: usize,
    /// Each row that is not on the line after the last row's, with its line.
    jumps: Vec<(usize, usize)>,
    last: usize,
    /// How many cells of the last row are filled.
    last_filled: usize,
    /// How many rows were all empty cells, and the line of the first.
    empty: Option<(usize, usize)>,
}

impl Lines {
    fn add(&mut self, line: usize) {
        if self.rows == 0 || line != self.last + 1 {
            self.jumps.push((self.rows, line));
        }
        (self.rows, self.last) = (self.rows + 1, line);
    }

    fn add_empty(&mut self, (count, line): (usize, usize)) {
        self.empty.get_or_insert((0, line)).0 += count;
    }

    fn merge(&mut self, later: &Self) {
        later.empty.into_iter().for_each(|empty| self.add_empty(empty));
        if later.rows > 0 {
            self.jumps.extend(later.jumps.iter().map(|&(row, line)| (self.rows + row, line)));
            (self.rows, self.last, self.last_filled) =
                (self.rows + later.rows, later.last, later.last_filled);
        }
    }
}

struct Pass {
    drafts: Vec<Draft>,
    evidence: Vec<Evidence>,
    lines: Lines,
}

struct File<'a> {
    path: &'a Path,
    source: &'a Source,
    options: &'a Reader,
    /// For a workbook, whether each column holds fractions.
    computed: &'a [bool],
    layout: Layout,
    /// The columns to read: where each is in a row, its name, and what the user said about it.
    columns: Vec<(usize, String, Rules<'a>)>,
}

pub(super) fn read(
    path: &Path,
    source: &Source,
    options: &Reader,
    computed: &[bool],
    mut spill: Spill<'_, '_, '_>,
) -> Result<Drafts> {
    let refuse = |problem| Error::format(path, problem);
    let mut notes = Vec::new();
    let layout = layout::find(source, options, &mut notes).map_err(refuse)?;
    let names = with_stand_ins(&layout.names);
    let chosen =
        options.choose(&names).map_err(|problem| refuse(format!("line {}: {problem}", layout.start.1)))?;
    let columns = chosen.into_iter().map(|(index, rules)| {
        (index, names[index].clone(), Rules { kind: rules.kind.or(options.other_kind), ..rules })
    });
    let file = File { path, source, options, computed, layout, columns: columns.collect() };

    let guess = |(.., rules): &(_, _, Rules<'_>)| Plan {
        kind: rules.kind.unwrap_or(Kind::Number),
        decimal: '.',
        day_first: false,
    };
    let mut plans: Vec<_> = file.columns.iter().map(guess).collect();
    plans = file.verdict(&file.pass(&plans, true, None)?, true).plans;
    // Plans follow from evidence that no plan changes, so this ends with the second pass at the latest.
    loop {
        let mut pass = file.pass(&plans, false, spill.as_deref_mut())?;
        let verdict = file.verdict(&pass, false);
        if verdict.plans == plans {
            if let Some((_, problem)) = verdict.problem {
                return Err(refuse(problem));
            }
            notes.extend(verdict.notes);
            pass.drafts
                .iter_mut()
                .zip(verdict.notations)
                .for_each(|(draft, notation)| draft.notation = notation);
            return Ok(file.finish(pass, notes));
        }
        plans = verdict.plans;
        // Only a file that keeps changing could keep this going.
        source.checked(path, Ok(()))?;
        spill.as_deref_mut().map_or(Ok(()), |writer| writer.restart())?;
    }
}

/// Names each column that has no name after its position.
fn with_stand_ins(names: &[String]) -> Vec<String> {
    let taken: std::collections::HashSet<_> = names.iter().collect();
    let name = |(index, name): (usize, &String)| {
        let mut stand_in = stand_in(index);
        while taken.contains(&stand_in) {
            stand_in.push('_');
        }
        if name.is_empty() { stand_in } else { name.clone() }
    };
    names.iter().enumerate().map(name).collect()
}

impl File<'_> {
    fn verdict(&self, pass: &Pass, is_survey: bool) -> Verdict {
        let cases = self.columns.iter().zip(&pass.evidence).zip(&pass.drafts);
        let cases: Vec<_> = cases
            .map(|(((index, name, rules), evidence), draft)| {
                let (texts, is_computed) =
                    (draft.dictionary.texts().len(), self.computed.get(*index) == Some(&true));
                Case { index: *index, name, rules: *rules, evidence, texts, is_computed }
            })
            .collect();
        let lines = [pass.lines.jumps.first().map_or(0, |first| first.1), pass.lines.last];
        let (options, separator) = (self.options, self.layout.dialect.separator);
        Verdict::new(&cases, &Setting { options, separator, lines, is_survey })
    }

    /// Reads the file, or for a survey its first rows.
    fn pass(&self, plans: &[Plan], is_survey: bool, mut spill: Spill<'_, '_, '_>) -> Result<Pass> {
        let refuse = |problem| Error::format(self.path, problem);
        let draft =
            |((_, name, _), plan): (&(_, String, _), &Plan)| Draft::new(name.clone(), plan.kind, plans.len());
        let drafts = self.columns.iter().zip(plans).map(draft).collect();
        let mut pass =
            Pass { drafts, evidence: vec![Evidence::default(); plans.len()], lines: Lines::default() };
        let (size, count) = match is_survey {
            true => (SURVEY_BYTES, 1),
            false => (
                BLOCK_BYTES.max(BYTES_PER_COLUMN * plans.len()),
                BLOCKS_PER_THREAD * rayon::current_num_threads(),
            ),
        };
        let (mut start, mut line) = self.layout.start;
        // A block ends with a row, so each is a little longer than `size`.
        let (mut window, mut least) = (Window::new(self.source), count * (size + size / 32));
        while start < self.source.len() {
            let (text, is_last) = window.at(start, least).map_err(|cause| Error::io(self.path, cause))?;
            let (mut at, mut blocks, mut broken) = (0, Vec::new(), Ok(()));
            while at < text.len() && blocks.len() < count && broken.is_ok() {
                match self.layout.dialect.block(text, at, line, size) {
                    Ok(block) if is_last || block.bytes.end < text.len() => {
                        (at, line) = (block.bytes.end, line + line_ends(&text[block.bytes.clone()]));
                        blocks.push(block);
                    }
                    // What meets the window's end may go on beyond it.
                    _ if !is_last && text.len() - at <= size + MAX_ROW + MAX_CELL => break,
                    cut => broken = Err(cut.err().unwrap_or_else(|| too_long(line))),
                }
            }
            if blocks.is_empty() && broken.is_ok() {
                least = 2 * text.len();
                continue;
            }
            start += at;
            // Gathered before any is looked at, so that the first problem in the file is the one reported.
            let parts: Vec<_> = blocks.par_iter().map(|block| self.parse(text, block, plans)).collect();
            let mut pieces: Vec<Vec<Piece>> = plans.iter().map(|_| Vec::new()).collect();
            for part in parts {
                let (part, lines) = part.map_err(refuse)?;
                pass.lines.merge(&lines);
                pieces
                    .iter_mut()
                    .zip(part)
                    .filter(|_| lines.rows > 0)
                    .for_each(|(pieces, piece)| pieces.push(piece));
            }
            broken.map_err(refuse)?;
            (&mut pass.drafts, &mut pass.evidence, pieces).into_par_iter().for_each(
                |(draft, evidence, pieces)| {
                    for Piece { mut cells, texts, evidence: more } in pieces {
                        if draft.kind == Kind::Text {
                            cells.recode(
                                &texts
                                    .texts()
                                    .iter()
                                    .map(|text| draft.dictionary.code(text))
                                    .collect::<Vec<_>>(),
                            );
                        }
                        draft.waiting.append(cells);
                        evidence.merge(more);
                    }
                    draft.encode(false);
                },
            );
            if is_survey {
                break;
            }
            spill.as_deref_mut().map_or(Ok(()), |writer| writer.take(&mut pass.drafts))?;
        }
        Ok(pass)
    }

    fn parse(&self, text: &[u8], block: &Block, plans: &[Plan]) -> Result<(Vec<Piece>, Lines), String> {
        let Layout { dialect, names, widths, start: (_, header_line), has_header } = &self.layout;
        let text = &text[block.bytes.clone()];
        let checked = str::from_utf8(text).map_err(|error| {
            let at = error.valid_up_to();
            let (line, column) = (block.line + line_ends(&text[..at]), dialect.column_of(text, at));
            format!("line {line}, column {column}: {NOT_UTF_8}")
        })?;
        let most = (line_ends(text) + 1).min(text.len() / widths[0].max(1) + 1);
        let piece = |_| Piece {
            cells: Cells::with_capacity(most),
            texts: Dictionary::default(),
            evidence: Evidence::default(),
        };
        let (mut pieces, mut lines) = (plans.iter().map(piece).collect::<Vec<_>>(), Lines::default());
        dialect.cells(checked, block.line, &mut |row, record, line| {
            if (*has_header && line == *header_line) || self.options.skips_line(line) {
                return Ok(());
            }
            let cell = |index: usize| record.get(index).map_or("", |range| trim(&row[range.clone()]));
            let filled = (0..record.len()).filter(|&index| !cell(index).is_empty()).take(2).count();
            if filled == 0 {
                lines.add_empty((1, line));
                return Ok(());
            }
            if !(widths[0]..=widths[1]).contains(&record.len())
                || (names.len()..record.len()).any(|index| !cell(index).is_empty())
            {
                return Err(ragged(line, record.len(), names.len()));
            }
            for ((piece, &plan), (index, name, rules)) in pieces.iter_mut().zip(plans).zip(&self.columns) {
                let text = cell(*index);
                if text.len() > MAX_CELL {
                    let place = column_at(*index, name);
                    return Err(format!(
                        "line {line}, {place}: the cell is longer than the limit of {} MiB",
                        MAX_CELL >> 20
                    ));
                }
                piece.cells.push(piece.evidence.read(text, line, plan, *rules, &mut piece.texts));
            }
            lines.add(line);
            lines.last_filled = filled;
            Ok(())
        })?;
        Ok((pieces, lines))
    }

    fn finish(&self, Pass { drafts, evidence, lines }: Pass, mut notes: Vec<String>) -> Drafts {
        let Layout { names, start, has_header, .. } = &self.layout;
        if let Some((count, line)) = lines.empty {
            notes.push(format!("line {line} is empty. Such rows are left out: {count} in all"));
        }
        let first = start.1 + usize::from(*has_header);
        if names.len() == 1 && lines.rows > 0 && lines.last + 1 - first > lines.rows {
            notes.push(
                "empty lines are left out. In a table of one column, write a missing value as `NA`".into(),
            );
        }
        if names.len() > 2 && lines.last_filled == 1 {
            notes.push(format!(
                "line {} has only one value. If it is a footer, leave it out with the option `skip_lines`",
                lines.last
            ));
        }
        // Spare columns at the end stay together, unless they are only separators at the lines' ends.
        let is_spare = |index: usize| index >= self.layout.widths[0];
        let mut seen = self.columns.iter().zip(&evidence).zip(&drafts);
        let is_empty =
            |evidence: &Evidence, draft: &Draft| evidence.is_empty() && draft.dictionary.texts().is_empty();
        let uses_spares =
            seen.any(|(((index, ..), evidence), draft)| is_spare(*index) && !is_empty(evidence, draft));
        let (mut kept, mut positions) = (Vec::new(), Vec::new());
        for ((mut draft, evidence), (index, name, rules)) in
            drafts.into_iter().zip(evidence).zip(&self.columns)
        {
            if names[*index].is_empty() {
                if is_empty(&evidence, &draft)
                    && !(is_spare(*index) && uses_spares)
                    && self.options.reads_others
                {
                    continue;
                }
                notes.push(format!("column {} has no name, and is called {}", index + 1, shown(name)));
            }
            let is_whole =
                evidence.count(&[Sign::Float]) == 0 && evidence.count(&[Sign::Bare, Sign::Currency]) > 0;
            if rules.kind.is_none() && draft.kind == Kind::Number && is_whole && !draft.waiting.is_float {
                draft.kind = Kind::Integer;
            }
            kept.push(draft);
            positions.push(*index);
        }
        let header = has_header.then_some(start.1);
        let origin = Origin { path: Some(self.path.into()), header, jumps: lines.jumps, positions, notes };
        Drafts { drafts: kept, rows: lines.rows, origin, is_text: true }
    }
}
