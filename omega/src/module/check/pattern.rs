//! What is known about a tensor's type, as a constant.

use omega_kernels::DType;

use crate::shape::{DimExpr, MAX_RANK, Text};

/// Where a pattern has any number of further axes.
#[derive(Clone, Copy)]
pub(super) enum Open {
    No,
    Front,
    Back,
}

/// A shape and an element type, either of which may be known only in part: `[.., 64]`, `[_, 3, _, _]`.
#[derive(Clone, Copy)]
pub struct ShapePattern {
    /// The first `rank` of these count. The check indexes them, since slicing is slow in constants.
    pub(super) axes: [DimExpr; MAX_RANK],
    pub(super) rank: usize,
    pub(super) open: Open,
    pub(super) element: Option<DType>,
}

impl ShapePattern {
    /// Any tensor.
    pub const UNKNOWN: Self = Self { element: None, ..Self::ending(&[]) };

    /// `f32` with exactly these axes.
    pub const fn exactly(axes: &[DimExpr]) -> Self {
        let mut pattern =
            Self { axes: [DimExpr::ANY; MAX_RANK], rank: 0, open: Open::No, element: Some(DType::F32) };
        while pattern.rank < axes.len() {
            pattern.push(axes[pattern.rank]);
        }
        pattern
    }

    /// `f32` with these axes last.
    pub const fn ending(axes: &[DimExpr]) -> Self {
        Self { open: Open::Front, ..Self::exactly(axes) }
    }

    /// `f32` with these axes first.
    pub const fn starting(axes: &[DimExpr]) -> Self {
        Self { open: Open::Back, ..Self::exactly(axes) }
    }

    /// The same axes with another element type.
    pub const fn of(self, element: DType) -> Self {
        Self { element: Some(element), ..self }
    }

    /// The same axes with any element type.
    pub const fn of_any_element(self) -> Self {
        Self { element: None, ..self }
    }

    pub(super) const fn push(&mut self, axis: DimExpr) {
        self.axes[self.rank] = axis;
        self.rank += 1;
    }

    pub(super) const fn is_open(&self) -> bool {
        !matches!(self.open, Open::No)
    }

    /// Whether nothing is known about the axes.
    pub(super) const fn is_any_shape(&self) -> bool {
        self.is_open() && self.rank == 0
    }

    /// Where the axes of `part` begin among these, which [`ShapePattern::meet`] has made to cover them.
    pub(super) const fn offset_of(&self, part: &Self) -> usize {
        if matches!(part.open, Open::Front) { self.rank - part.rank } else { 0 }
    }

    /// All that is known of a tensor that is both `self` and `other`, or `None` if there is none.
    pub(super) const fn meet(&self, other: &Self) -> Option<Self> {
        let element = match (self.element, other.element) {
            (Some(a), Some(b)) if a as u8 != b as u8 => return None,
            (Some(element), _) | (_, Some(element)) => Some(element),
            (None, None) => None,
        };
        let (whole, part) = match (self.open, other.open) {
            _ if other.is_any_shape() => return Some(Self { element, ..*self }),
            // Their known axes cannot be lined up.
            (Open::Front, Open::Back) | (Open::Back, Open::Front) => return Some(Self { element, ..*other }),
            (Open::No, Open::No) if self.rank != other.rank => return None,
            (Open::No, _) => (self, other),
            (_, Open::No) => (other, self),
            _ if self.rank >= other.rank => (self, other),
            _ => (other, self),
        };
        if part.rank > whole.rank {
            return None;
        }
        let (mut both, offset, mut i) = (Self { element, ..*whole }, whole.offset_of(part), 0);
        while i < part.rank {
            if !both.axes[offset + i].agrees_with(&part.axes[i]) {
                return None;
            }
            if part.axes[i].is_known() {
                both.axes[offset + i] = part.axes[i];
            }
            i += 1;
        }
        Some(both)
    }

    /// Appends the pattern as a signature spells it.
    pub(super) const fn write(&self, text: Text, symbols: &[&str]) -> Text {
        let (before, after) = match self.open {
            Open::No => ("[", "]"),
            _ if self.rank == 0 => ("[..", "]"),
            Open::Front => ("[.., ", "]"),
            Open::Back => ("[", ", ..]"),
        };
        let text = DimExpr::write_all(self.axes.split_at(self.rank).0, text.str(before), symbols).str(after);
        match self.element {
            None | Some(DType::F32) => text,
            Some(element) => text.str(" of ").str(element.name()),
        }
    }
}
