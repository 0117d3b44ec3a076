//! How a model's tensors are named and laid out in another library's files.

use std::collections::BTreeSet;

use super::weights::Held;

/// The differences between a model's tensors and those in its published files. Loading and saving both follow it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Names {
    renamed: Vec<(String, String)>,
    splits: Vec<(String, Vec<(String, usize)>)>,
    transposed: Vec<String>,
    prefix: String,
    former: Vec<(String, String)>,
    ignored: Vec<String>,
    derived: Vec<String>,
}

/// One tensor of a file: some or all of the rows of a model's.
pub(crate) struct Piece {
    pub name: String,
    /// Its sizes in the file.
    pub dims: Vec<usize>,
    pub is_transposed: bool,
}

impl Names {
    /// No differences.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where a name holds `ours`, the file has `theirs`. These apply in order.
    pub fn rename(mut self, ours: &str, theirs: &str) -> Self {
        self.renamed.push((ours.into(), theirs.into()));
        self
    }

    /// Where a name holds `ours`, the file has several tensors, each with this many shares of the rows.
    pub fn split(mut self, ours: &str, theirs: &[(&str, usize)]) -> Self {
        self.splits.push((ours.into(), theirs.iter().map(|&(name, shares)| (name.into(), shares)).collect()));
        self
    }

    /// A matrix whose name in the file holds `part` is transposed there.
    pub fn transposed(mut self, part: &str) -> Self {
        self.transposed.push(part.into());
        self
    }

    /// A file's names may start with `prefix` or not.
    pub fn optional_prefix(self, prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Older files end a name with `old` where newer ones have `new`.
    pub fn formerly(mut self, new: &str, old: &str) -> Self {
        self.former.push((new.into(), old.into()));
        self
    }

    /// A file may hold tensors that the model lacks, if their names start or end with `part`. They are
    /// reported as left out, and a pretrained model keeps them for saving.
    pub fn ignore(mut self, part: &str) -> Self {
        self.ignored.push(part.into());
        self
    }

    /// As [`ignore`](Self::ignore), for tensors that nobody trained, such as a mask. Saving leaves them out.
    pub fn derived(mut self, part: &str) -> Self {
        self.derived.push(part.into());
        self
    }

    /// What a file holds for the model's tensor `ours`.
    pub(crate) fn pieces(&self, ours: &str, dims: &[usize]) -> Vec<Piece> {
        let name = self.renamed.iter().fold(ours.to_owned(), |name, (from, to)| name.replacen(from, to, 1));
        let piece = |name: String, mut dims: Vec<usize>| {
            let is_transposed = dims.len() == 2 && self.transposed.iter().any(|part| name.contains(part));
            if is_transposed {
                dims.reverse();
            }
            Piece { name, dims, is_transposed }
        };
        let split = self.splits.iter().find(|(joined, _)| !dims.is_empty() && name.contains(joined));
        let Some((joined, parts)) = split else {
            return vec![piece(name, dims.to_vec())];
        };
        let share = dims[0] / parts.iter().map(|(_, shares)| shares).sum::<usize>();
        let part = |(part, shares): &(String, usize)| {
            piece(name.replacen(joined, part, 1), [&[share * shares], &dims[1..]].concat())
        };
        parts.iter().map(part).collect()
    }

    /// The one spelling of a name that files spell in several ways.
    pub(crate) fn key(&self, theirs: &str) -> String {
        let name = theirs.strip_prefix(&self.prefix).unwrap_or(theirs);
        let renewed =
            self.former.iter().find_map(|(new, old)| Some(name.strip_suffix(old)?.to_owned() + new));
        renewed.unwrap_or_else(|| name.into())
    }

    /// The keys of all that a file may hold for these tensors of a model.
    pub(crate) fn keys_of(&self, model: &[Held]) -> BTreeSet<String> {
        let pieces = model
            .iter()
            .flat_map(|held| held.names.iter().flat_map(|name| self.pieces(name, held.stored.dims())));
        pieces.map(|piece| self.key(&piece.name)).collect()
    }

    pub(crate) fn ignores(&self, key: &str) -> bool {
        has_any(key, &self.ignored) || self.is_derived(key)
    }

    pub(crate) fn may_leave_unused(&self) -> bool {
        !self.ignored.is_empty()
    }

    pub(crate) fn is_derived(&self, key: &str) -> bool {
        // PyTorch's batch norms save this count, which omega's do not need.
        key.rsplit('.').next() == Some("num_batches_tracked") || has_any(key, &self.derived)
    }
}

fn has_any(key: &str, parts: &[String]) -> bool {
    parts.iter().any(|part| key.starts_with(part) || key.ends_with(part))
}
