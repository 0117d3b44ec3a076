//! Which candidate is to find which object.

use omega::data::image::{ObjectBatch, Slots};
use omega::prelude::*;

use super::{Candidates, Priors};

type PerObject = Tensor<shape![Batch, Slots]>;
type PerCandidate = Tensor<shape![Candidates]>;

/// What each candidate is trained towards.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// Whether it has an object. Where it has none, the other two hold no meaning.
    pub has_object: Tensor<shape![Batch, Candidates], bool>,
    /// The object's left, top, right and bottom.
    pub boxes: Tensor<shape![Batch, Candidates, 4]>,
    /// The object's class.
    pub classes: Tensor<shape![Batch, Candidates], u32>,
}

/// Gives each object to the candidates that are near it and shaped like it. Nothing leaves the device.
///
/// On each grid, near are the cell that holds the object's centre and its two closest neighbours. An anchor is alike
/// if neither side differs by a factor of more than `max_ratio`, or if no other anchor is more alike. A candidate that
/// several objects want takes the one whose centre is nearest.
#[track_caller]
pub fn assign(priors: &Priors, objects: &ObjectBatch, max_ratio: f32) -> Assignment {
    let [left, top, right, bottom, class] = [0, 1, 2, 3, 4].map(|field| objects.select(Last, field));
    let [cell_x, cell_y, anchor_width, anchor_height, stride] =
        [0, 1, 2, 3, 4].map(|field| priors.select(Last, field).contiguous());
    // From here on, tensors are `[Batch, Slots, Candidates]`.
    let offset = |centre: PerObject, cell: PerCandidate| ((centre.unsqueeze(Last) - cell) / &stride).abs();
    let ratio = |side: PerObject, anchor: PerCandidate| {
        let ratio = side.unsqueeze(Last) / anchor;
        ratio.maximum(ratio.recip())
    };
    let (x, y) = (offset((&left + &right) * 0.5, cell_x), offset((&top + &bottom) * 0.5, cell_y));
    let ratio = ratio(right - left, anchor_width).maximum(ratio(bottom - top, anchor_height));

    let is_near = x.maximum(&y).lt(1.0).and(&x.minimum(&y).le(0.5));
    let is_alike = ratio.le(ratio.min_keep(Candidates).maximum(max_ratio));
    let is_wanted = is_near.and(&is_alike).and(&class.ge(0.0).unsqueeze(Last));
    let distance = (x.square() + y.square()).masked_fill(&is_wanted.not(), f32::INFINITY);

    let slot = distance.argmin(Slots);
    let index = slot.unsqueeze(Last).broadcast_to::<shape![Batch, Candidates, 5]>(slot.dims());
    let chosen = objects.gather(Slots, &index);
    Assignment {
        has_object: distance.min(Slots).is_finite(),
        boxes: chosen.narrow(Last, 0, Const::<4>),
        classes: chosen.select(Last, 4).relu().cast(),
    }
}
