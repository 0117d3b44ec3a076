//! What a detector gives before any box is chosen.

use omega::prelude::*;

dims! {
    /// Every anchor in every cell of every grid.
    pub Candidates
}

/// Where each candidate starts from, in pixels: its cell's centre (x, y), its anchor (width, height), and its cell's side.
pub type Priors = Tensor<shape![Candidates, 5]>;

/// A box and its scores for each of the [`Candidates`]: the finest grid first, row by row, anchor by anchor.
#[derive(Tensors)]
pub struct Proposals<Classes> {
    /// Left, top, right and bottom, in pixels.
    pub boxes: Tensor<shape![Batch, Candidates, 4]>,
    /// The logit that the box is on an object.
    pub objectness: Tensor<shape![Batch, Candidates]>,
    /// The logits of that object's class.
    pub classes: Tensor<shape![Batch, Candidates, Classes]>,
    /// What the boxes were measured from.
    pub priors: Priors,
}

impl<Classes: Dim> std::fmt::Debug for Proposals<Classes> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Proposals{:?}", self.classes.dims())
    }
}

impl<Classes: Dim> Proposals<Classes> {
    /// The candidates of all `parts`, in order.
    #[track_caller]
    pub fn concat(parts: &[Self]) -> Self {
        let lists: Vec<_> = parts.iter().map(Self::to_list).collect();
        let joined = |(field, axis): (usize, usize)| {
            DynTensor::concat(&lists.iter().map(|list| &list[field]).collect::<Vec<_>>(), axis)
        };
        Self::assemble(&mut [1, 1, 1, 0].into_iter().enumerate().map(joined))
    }
}

impl<Classes: Dim> Clone for Proposals<Classes> {
    fn clone(&self) -> Self {
        self.map_tensors(|tensor| tensor)
    }
}
