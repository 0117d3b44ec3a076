//! Anchors that suit a data set's boxes.

use omega::{Error, Random, Result};

const MOST_ROUNDS: usize = 300;

type Extent = [f32; 2];

/// Clusters widths and heights by k-means into `count` anchors, the smallest first.
///
/// A box belongs to the anchor with which it has the largest IoU when both share a centre, so small boxes count as
/// much as large ones. The first anchors are drawn as in k-means++.
pub fn cluster_anchors(extents: &[Extent], count: usize, seed: u64) -> Result<Vec<Extent>> {
    if extents.is_empty() {
        return Err(Error::Invalid("there is no box to fit anchors to".into()));
    }
    if let Some(extent) =
        extents.iter().find(|extent| !extent.iter().all(|side| side.is_finite() && *side > 0.0))
    {
        return Err(Error::Invalid(format!("a box's width and height must be above 0, but are {extent:?}")));
    }
    let mut anchors = spread_out(extents, count, &mut Random::new(seed));
    for _ in 0..MOST_ROUNDS {
        let mut sums = vec![[0.0f64; 3]; count];
        for &extent in extents {
            if let Some((anchor, _)) = nearest(&anchors, extent) {
                let [width, height, members] = sums[anchor];
                sums[anchor] = [width + f64::from(extent[0]), height + f64::from(extent[1]), members + 1.0];
            }
        }
        let mean = |(&old, [width, height, members]): (&Extent, [f64; 3])| {
            if members == 0.0 { old } else { [width, height].map(|sum| (sum / members) as f32) }
        };
        let means: Vec<_> = anchors.iter().zip(sums).map(mean).collect();
        if std::mem::replace(&mut anchors, means) == anchors {
            break;
        }
    }
    anchors.sort_by(|a, b| (a[0] * a[1]).total_cmp(&(b[0] * b[1])));
    Ok(anchors)
}

/// The anchor with the least distance, which is 1 less the IoU, and that distance.
fn nearest(anchors: &[Extent], [width, height]: Extent) -> Option<(usize, f32)> {
    let distances = anchors.iter().map(|&[anchor_width, anchor_height]| {
        let shared = width.min(anchor_width) * height.min(anchor_height);
        1.0 - shared / (width * height + anchor_width * anchor_height - shared)
    });
    distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Draws each box with a chance that grows with the square of its distance from those drawn before.
fn spread_out(extents: &[Extent], count: usize, random: &mut Random) -> Vec<Extent> {
    let mut anchors = Vec::new();
    while anchors.len() < count {
        let weight =
            |&extent| nearest(&anchors, extent).map_or(1.0, |(_, distance)| f64::from(distance).powi(2));
        let mut left = random.uniform() * extents.iter().map(weight).sum::<f64>();
        let drawn = extents.iter().find(|extent| {
            left -= weight(extent);
            left < 0.0
        });
        anchors.push(*drawn.unwrap_or(&extents[0]));
    }
    anchors
}
