//! A maze as text.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use omega::io::read_text_as;
use omega::{Error, Result};

use super::{Cell, Maze};

/// Room for the largest maze, however it is indented.
const MAX_BYTES: u64 = 4 * (Maze::MAX_SIDE as u64).pow(2);

impl Maze {
    /// Reads a drawing in UTF-8, with a line for each row: `#` is a wall, `.` is floor, `S` the start and `G` the goal.
    ///
    /// Blank lines and the space around a row do not count. In a drawing with no `.`, a space inside a row is floor.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_as(path, "utf-8")
    }

    /// [`read`](Self::read) for a file in another `encoding`, as for [`read_text_as`].
    pub fn read_as(path: impl AsRef<Path>, encoding: &str) -> Result<Self> {
        read(path.as_ref(), encoding)
    }

    /// The drawing, with an arrow on each cell that `path` leaves.
    pub fn draw(&self, path: &[Cell]) -> String {
        let row = |y| (0..self.width()).map(|x| if self.is_wall(x, y) { '#' } else { '.' }).collect();
        let mut rows: Vec<Vec<char>> = (0..self.height()).map(row).collect();
        for [from, to] in path.array_windows() {
            let arrow = match (to.x() as isize - from.x() as isize, to.y() as isize - from.y() as isize) {
                (0, -1) => '^',
                (1, 0) => '>',
                (0, 1) => 'v',
                (-1, 0) => '<',
                _ => 'x',
            };
            if !self.is_wall(from.x(), from.y()) {
                rows[from.y()][from.x()] = arrow;
            }
        }
        for (cell, mark) in [(self.start(), 'S'), (self.goal(), 'G')] {
            rows[cell.y()][cell.x()] = mark;
        }
        rows.into_iter().map(String::from_iter).collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Maze {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.draw(&[]))
    }
}

impl FromStr for Maze {
    type Err = Error;

    /// Parses a drawing, as [`Maze::read`] does.
    fn from_str(drawing: &str) -> Result<Self> {
        parse(drawing).map_err(Error::Invalid)
    }
}

fn read(path: &Path, encoding: &str) -> Result<Maze> {
    if fs::metadata(path).is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(Error::Format { path: path.into(), problem: too_large() });
    }
    parse(&read_text_as(path, encoding)?).map_err(|problem| Error::Format { path: path.into(), problem })
}

fn too_large() -> String {
    format!("the maze is too large: it may have {0} rows of {0} cells", Maze::MAX_SIDE)
}

/// A line that is not blank.
struct Row<'a> {
    line: usize,
    indent: usize,
    cells: &'a str,
}

fn parse(drawing: &str) -> Result<Maze, String> {
    let rows = drawing.lines().zip(1..).map(|(text, line)| Row {
        line,
        indent: text.chars().take_while(|mark| mark.is_whitespace()).count(),
        cells: text.trim(),
    });
    let rows: Vec<Row<'_>> = rows.filter(|row| !row.cells.is_empty()).take(Maze::MAX_SIDE + 1).collect();
    let Some(first) = rows.first() else { return Err("the maze is empty".into()) };
    let width = first.cells.chars().count();
    if width.max(rows.len()) > Maze::MAX_SIDE {
        return Err(too_large());
    }
    // Beside dots, or in rows that do not line up, a space could as well be padding.
    let is_space_floor = !drawing.contains('.') && rows.iter().all(|row| row.indent == first.indent);

    let (mut walls, mut start, mut goal) = (Vec::new(), None, None);
    for row in &rows {
        let line = row.line;
        for (mark, column) in row.cells.chars().zip(row.indent + 1..) {
            let place =
                |slot: &mut Option<(usize, usize)>, name: &str| match slot.replace((walls.len(), line)) {
                    Some((_, earlier)) => Err(format!("a second {name}, after the one on line {earlier}")),
                    None => Ok(()),
                };
            let outcome = match mark {
                '#' | '.' => Ok(()),
                'S' | 's' => place(&mut start, "start"),
                'G' | 'g' => place(&mut goal, "goal"),
                ' ' if is_space_floor => Ok(()),
                ' ' => {
                    Err("a space could be floor or padding: write floor as `.`, with nothing between cells"
                        .into())
                }
                _ => Err(format!("{mark:?} is not a wall `#`, floor `.`, the start `S` or the goal `G`")),
            };
            outcome.map_err(|problem| format!("line {line}, column {column}: {problem}"))?;
            walls.push(mark == '#');
        }
        let count = row.cells.chars().count();
        if count != width {
            return Err(format!(
                "the row on line {line} is {count} wide, but the one on line {} is {width}",
                first.line
            ));
        }
    }
    let (start, _) = start.ok_or("the maze has no start: mark one cell `S`")?;
    let (goal, line) = goal.ok_or("the maze has no goal: mark one cell `G`")?;
    Maze::solvable(width, walls, start, goal)
        .ok_or_else(|| format!("walls cut the goal on line {line} off from the start"))
}
