//! From many overlapping proposals to one detection for each object.

use omega::data::image::Detection;
use omega::prelude::*;

use super::Proposals;

/// The positions of the detections that stay, the most confident first.
///
/// One goes if a surer one of its class stays and their IoU is above `max_iou`. At most `limit` stay.
pub fn non_maximum_suppression(detections: &[Detection], max_iou: f64, limit: usize) -> Vec<usize> {
    let (mut order, mut kept): (Vec<_>, Vec<usize>) = ((0..detections.len()).collect(), Vec::new());
    order.sort_by(|&a, &b| detections[b].score.total_cmp(&detections[a].score));
    for position in order {
        let Detection { bounds, class, .. } = detections[position];
        let covers = |&surer: &usize| {
            detections[surer].class == class && detections[surer].bounds.iou(&bounds) > max_iou
        };
        if kept.len() == limit {
            break;
        } else if !kept.iter().any(covers) {
            kept.push(position);
        }
    }
    kept
}

/// How detections are chosen among [`Proposals`]. A score is the objectness times the class's probability.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Suppression {
    min_score: f32,
    max_iou: f64,
    limit: usize,
    takes_every_class: bool,
}

impl Default for Suppression {
    fn default() -> Self {
        Self { min_score: 0.25, max_iou: 0.5, limit: 100, takes_every_class: false }
    }
}

impl Suppression {
    /// For use: each object once, as its top class, with a score of 0.25 or more. At most 100 stay in an image,
    /// and no two have an IoU above 0.5.
    pub fn new() -> Self {
        Self::default()
    }

    /// For mean average precision, which credits second guesses: each class of a box on its own, down to a score of 0.005.
    pub fn for_scoring() -> Self {
        Self { min_score: 0.005, takes_every_class: true, ..Self::new() }
    }

    /// The least score that stays.
    pub fn min_score(self, min_score: f32) -> Self {
        Self { min_score, ..self }
    }

    /// The largest IoU that two detections may have.
    pub fn max_iou(self, max_iou: f64) -> Self {
        Self { max_iou, ..self }
    }

    /// The most detections in one image.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The detections in each image, the most confident first. An image whose proposals hold a NaN gets one detection with
    /// that score, so that a broken model does not pass for one that sees nothing.
    pub fn apply<Classes: Dim>(&self, proposals: &Proposals<Classes>) -> Vec<Vec<Detection>> {
        let scores = proposals.classes.as_dyn().detach().softmax(2)
            * proposals.objectness.as_dyn().detach().sigmoid().unsqueeze(2);
        let [images, candidates, classes] = [0, 1, 2].map(|axis| scores.size(axis));
        let (scores, boxes) = (scores.to_vec::<f32>(), proposals.boxes.to_vec());
        let image = |i: usize| {
            let scores = scores[i * candidates * classes..].chunks(classes);
            self.choose(&mut boxes.as_chunks().0[i * candidates..][..candidates].iter().zip(scores))
        };
        (0..images).map(image).collect()
    }

    fn choose(&self, candidates: &mut dyn Iterator<Item = (&[f32; 4], &[f32])>) -> Vec<Detection> {
        let mut found = Vec::new();
        for (&edges, scores) in candidates {
            if scores.iter().chain(&edges).any(|value| value.is_nan()) {
                return vec![Detection { bounds: edges.into(), class: 0, score: f32::NAN }];
            }
            let likely = (0..).zip(scores).filter(|&(_, &score)| score >= self.min_score);
            let likely = likely.map(|(class, &score)| Detection { bounds: edges.into(), class, score });
            match self.takes_every_class {
                true => found.extend(likely),
                false => found.extend(likely.max_by(|a, b| a.score.total_cmp(&b.score))),
            }
        }
        // As one class, rival guesses at one object suppress each other.
        let rivals = found
            .iter()
            .map(|own| Detection { class: if self.takes_every_class { own.class } else { 0 }, ..*own });
        let kept = non_maximum_suppression(&rivals.collect::<Vec<_>>(), self.max_iou, self.limit);
        kept.into_iter().map(|position| found[position]).collect()
    }
}
