//! Where rows of text come from.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::io::text::{UTF_8, visit_lines};

/// Enough to keep every thread busy, and few enough that their ids take little memory.
const BLOCK_ROWS: usize = 1 << 14;

/// Rows of text that can be read more than once: a string, which is one row, a list of strings, or [`Lines`].
pub trait Texts {
    /// Gives `visit` every row, in order, a block at a time.
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()>;
}

/// The lines of a file, which may be larger than memory. It is read as [`read_text`](crate::io::read_text) reads.
#[derive(Clone, Debug)]
pub struct Lines {
    path: PathBuf,
    encoding: String,
}

impl Lines {
    /// One row for each line of the file at `path`, empty lines included.
    pub fn of(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), encoding: UTF_8.into() }
    }

    /// The file's encoding, as [`read_text_as`](crate::io::read_text_as) names it. The default is UTF-8.
    pub fn encoding(mut self, encoding: &str) -> Self {
        self.encoding = encoding.into();
        self
    }
}

impl Texts for Lines {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        visit_lines(&self.path, &self.encoding, visit)
    }
}

impl Texts for &str {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        visit(&[self])
    }
}

impl Texts for String {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        visit(&[self])
    }
}

impl<S: AsRef<str>> Texts for &[S] {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        self.chunks(BLOCK_ROWS).try_for_each(|block| visit(&block.iter().map(S::as_ref).collect::<Vec<_>>()))
    }
}

impl<S: AsRef<str>> Texts for Vec<S> {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        self.as_slice().visit(visit)
    }
}

impl<S: AsRef<str>, const N: usize> Texts for [S; N] {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        self.as_slice().visit(visit)
    }
}
