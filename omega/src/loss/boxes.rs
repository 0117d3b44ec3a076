//! Losses for boxes that should cover others.

use std::f64::consts::PI;

use super::{Losses, paired};
use crate::shape::{Const, HasLast};
use crate::tensor::{DynTensor, Float, Tensor};

/// Keeps a box with no area from dividing by zero.
const EPSILON: f64 = 1e-7;

/// A measure of how well two boxes agree, which is 1 for equal ones.
///
/// Boxes lie along the last axis, as left, top, right and bottom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// The area that both cover over the area that either covers. Its gradient is 0 where the boxes lie apart.
    Iou,
    /// IoU, less the share of the box around both that neither covers (Rezatofighi et al., 2019).
    Giou,
    /// IoU, less the squared distance of the centres over the squared diagonal of the box around both.
    Diou,
    /// [`Diou`](Self::Diou), less a term for unlike proportions (Zheng et al., 2020).
    Ciou,
}

impl Overlap {
    /// The loss of each box with its target: 1 less their overlap.
    #[track_caller]
    pub fn of<S: HasLast<Last = Const<4>>, E: Float>(
        self,
        boxes: &Tensor<S, E>,
        targets: &Tensor<S, E>,
    ) -> Losses<S::Leading, E> {
        Losses::wrap(1.0 - self.between(boxes, targets).inner)
    }

    /// The overlap of each box with the one in the same place among `others`.
    #[track_caller]
    pub fn between<S: HasLast<Last = Const<4>>, E: Float>(
        self,
        boxes: &Tensor<S, E>,
        others: &Tensor<S, E>,
    ) -> Tensor<S::Leading, E> {
        let (boxes, others) = paired("overlap", boxes, others);
        Tensor::wrap(self.measure(&Edges::of(boxes), &Edges::of(others)))
    }

    #[track_caller]
    fn measure(self, a: &Edges, b: &Edges) -> DynTensor {
        let shared = a.combined(b, |a, b| a.maximum(b), |a, b| a.minimum(b)).extent();
        let shared = shared[0].relu() * shared[1].relu();
        let [[width, height], [other_width, other_height]] = [a.extent(), b.extent()];
        let union = &width * &height + &other_width * &other_height - &shared;
        let iou = shared / (&union + EPSILON);
        if self == Self::Iou {
            return iou;
        }
        let [wide, high] = a.combined(b, |a, b| a.minimum(b), |a, b| a.maximum(b)).extent();
        if self == Self::Giou {
            let around = wide * high;
            return iou - (&around - union) / (around + EPSILON);
        }
        let [x, y] = [0, 1].map(|i| ((&a.starts[i] + &a.ends[i] - &b.starts[i] - &b.ends[i]) * 0.5).square());
        let diou = &iou - (x + y) / (wide.square() + high.square() + EPSILON);
        if self == Self::Diou {
            return diou;
        }
        let angles = (other_width / (other_height + EPSILON)).atan() - (width / (height + EPSILON)).atan();
        let unlikeness = angles.square() * (4.0 / (PI * PI));
        // The paper takes no gradient through this weight.
        let weight = unlikeness.detach() / (1.0 - iou.detach() + unlikeness.detach() + EPSILON);
        diou - weight * unlikeness
    }
}

/// Boxes, with x and then y in each pair.
struct Edges {
    starts: [DynTensor; 2],
    ends: [DynTensor; 2],
}

type Pick = fn(&DynTensor, &DynTensor) -> DynTensor;

impl Edges {
    fn of(boxes: &DynTensor) -> Self {
        let [left, top, right, bottom] = boxes.chunks().map(|edge| edge.squeeze(boxes.rank() - 1));
        Self { starts: [left, top], ends: [right, bottom] }
    }

    fn combined(&self, other: &Self, start: Pick, end: Pick) -> Self {
        Self {
            starts: [0, 1].map(|i| start(&self.starts[i], &other.starts[i])),
            ends: [0, 1].map(|i| end(&self.ends[i], &other.ends[i])),
        }
    }

    fn extent(&self) -> [DynTensor; 2] {
        [0, 1].map(|i| &self.ends[i] - &self.starts[i])
    }
}
