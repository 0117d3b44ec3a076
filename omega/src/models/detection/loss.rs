//! What a detector is trained on.

use omega::data::image::{Detection, DetectionBatch, ObjectBatch};
use omega::loss::{BceWithLogits, CrossEntropy, Overlap, from_totals};
use omega::prelude::*;

use super::{Assignment, Proposals, Suppression, assign};

/// The sum of three losses, over the number of candidates that have an object.
///
/// Those candidates pay for their box's overlap and for their class's cross-entropy. Every candidate pays for its
/// objectness, whose target is its box's IoU with its object, or 0. So an image with no objects teaches too.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct YoloLoss {
    overlap: Overlap,
    box_weight: f32,
    max_ratio: f32,
}

impl Default for YoloLoss {
    fn default() -> Self {
        Self { overlap: Overlap::Ciou, box_weight: 2.0, max_ratio: 3.0 }
    }
}

impl YoloLoss {
    /// With CIoU at a weight of 2, and a largest ratio of 3.
    pub fn new() -> Self {
        Self::default()
    }

    /// How a box is compared with its object's.
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// How much the boxes count beside the objectness and the classes.
    pub fn box_weight(self, box_weight: f32) -> Self {
        Self { box_weight, ..self }
    }

    /// By what factor an object's sides may differ from an anchor's. See [`assign`].
    pub fn max_ratio(self, max_ratio: f32) -> Self {
        Self { max_ratio, ..self }
    }

    /// The loss of a batch.
    #[track_caller]
    pub fn of<Classes: Dim>(&self, proposals: &Proposals<Classes>, objects: &ObjectBatch) -> Tensor<()> {
        let Assignment { has_object, boxes, classes } = assign(&proposals.priors, objects, self.max_ratio);
        let quality =
            Overlap::Iou.between(&proposals.boxes.detach(), &boxes).masked_fill(&has_object.not(), 0.0);
        let total = self.overlap.of(&proposals.boxes, &boxes).mask(&has_object).sum() * self.box_weight
            + CrossEntropy::new().of(&proposals.classes, &classes).mask(&has_object).sum()
            + BceWithLogits::new().of(&proposals.objectness, &quality).sum();
        let images = total.full_like(objects.size(Batch) as f32).detach();
        // At least one for each image, or else a batch with no objects would take the largest steps.
        from_totals((total, has_object.cast::<f32>().sum_all(), images), |(total, matched, images)| {
            total / matched.maximum(&images)
        })
    }

    /// The loss, the detections and the objects of a batch, as [`Trainer::custom`] and its metrics take them.
    ///
    /// In training there are no detections, since choosing them would wait for the device.
    #[track_caller]
    pub fn objective<X: Clone, Classes: Dim>(
        &self,
        model: &impl Layer<X, Out = Proposals<Classes>>,
        (images, objects): &(X, ObjectBatch),
        cx: &Ctx,
    ) -> (Tensor<()>, DetectionBatch, ObjectBatch) {
        let proposals = model.forward(images.clone(), cx);
        let detections =
            if cx.is_train() { Vec::new() } else { Suppression::for_scoring().apply(&proposals) };
        (self.of(&proposals, objects), Detection::stack(&detections), objects.clone())
    }
}
