//! Object detection in the manner of YOLO: each cell of several grids proposes boxes around a few anchors.
//!
//! [`BoxedImages`](crate::data::image::BoxedImages) reads the data, and
//! [`MeanAveragePrecision`](crate::metrics::MeanAveragePrecision) measures the result.

mod anchors;
mod assignment;
mod loss;
mod proposals;
mod suppression;
mod yolo;

pub use anchors::cluster_anchors;
pub use assignment::{Assignment, assign};
pub use loss::YoloLoss;
pub use proposals::{Candidates, Priors, Proposals};
pub use suppression::{Suppression, non_maximum_suppression};
pub use yolo::{ANCHORS_PER_CELL, Yolo, YoloDown, YoloHead, YoloMerge, YoloOf, YoloResidual, YoloStem};
