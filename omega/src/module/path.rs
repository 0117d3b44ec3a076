//! Walking over a model's parameters and buffers.

use std::fmt;

use super::{DynBuffer, DynParam};
use crate::tape::watch::Identity;

/// Where something lies in a model. It prints as a dotted name, such as `blocks.3.attn.qkv.weight`.
///
/// A path lives on the stack, so a walk that prints none allocates nothing.
#[derive(Clone, Copy)]
pub struct Path<'a>(Option<(&'a Path<'a>, Segment<'a>)>, Option<&'a Lister<'a>>);

/// Hears of each part of a model that a walk comes to.
type Lister<'a> = dyn Fn(&Path<'_>, Identity) + Sync + 'a;

#[derive(Clone, Copy)]
enum Segment<'a> {
    Field(&'a str),
    Index(usize),
    /// A position, and how many of the items run for one input.
    Alternative(usize, usize),
}

/// One of the items named `among`, of which an input runs `taken`.
pub(super) struct Alternative {
    pub among: String,
    pub index: usize,
    pub taken: usize,
}

impl Path<'_> {
    /// The model itself.
    pub const ROOT: Self = Self(None, None);

    /// The model itself, for a walk that also lists its layers.
    pub(crate) fn listing<'a>(lister: &'a Lister<'a>) -> Path<'a> {
        Path(None, Some(lister))
    }

    /// Says what lies here, to a walk that lists layers.
    #[doc(hidden)]
    #[inline]
    pub fn holding<T>(self, part: &T) -> Self {
        if let Some(lister) = self.1 {
            lister(&self, Identity::of(part));
        }
        self
    }

    /// The field of this name.
    pub fn field<'a>(&'a self, name: &'a str) -> Path<'a> {
        Path(Some((self, Segment::Field(name))), self.1)
    }

    /// The item at this position.
    pub fn index(&self, index: usize) -> Path<'_> {
        Path(Some((self, Segment::Index(index))), self.1)
    }

    /// [`index`](Self::index) among items of which only `taken` run for one input, as experts do.
    pub fn alternative(&self, index: usize, taken: usize) -> Path<'_> {
        Path(Some((self, Segment::Alternative(index, taken))), self.1)
    }

    /// The alternatives that this path leads through, the outermost first.
    pub(super) fn alternatives(&self) -> Vec<Alternative> {
        let Some((parent, segment)) = self.0 else { return Vec::new() };
        let mut all = parent.alternatives();
        if let Segment::Alternative(index, taken) = segment {
            all.push(Alternative { among: parent.to_string(), index, taken });
        }
        all
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, segment)) = self.0 else { return Ok(()) };
        if parent.0.is_some() {
            write!(f, "{parent}.")?;
        }
        match segment {
            Segment::Field(name) => f.write_str(name),
            Segment::Index(index) | Segment::Alternative(index, _) => write!(f, "{index}"),
        }
    }
}

impl fmt::Debug for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Path({self})")
    }
}

/// One of the tensors that a model holds.
#[derive(Clone, Copy, Debug)]
pub enum State<'a> {
    /// One that is trained.
    Param(&'a DynParam),
    /// One that is saved but not trained.
    Buffer(&'a DynBuffer),
}

/// What [`Module::visit`](crate::Module::visit) calls for each parameter and buffer.
pub type Visitor<'a> = dyn FnMut(&Path<'_>, State<'_>) + 'a;
