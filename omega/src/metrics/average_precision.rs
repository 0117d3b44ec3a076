//! How well detections find the objects, by the rules of the COCO benchmark.

use std::collections::{BTreeMap, BTreeSet};

use super::Metric;
use super::mean_iou::mean_of_present;
use crate::DynTensor;
use crate::data::image::{Detection, Object};
use crate::error::OrPanic;

/// How many detections of one class count in one picture.
const MOST_DETECTIONS: usize = 100;
/// Precision is read at recalls from 0 to 1 in so many steps.
const RECALL_STEPS: usize = 100;

#[derive(Clone, Debug, Default)]
struct Class {
    objects: usize,
    /// Each detection's score, and a bit for each threshold at which it found an object.
    detections: Vec<(f32, u32)>,
}

impl Class {
    /// Each detection, the surest first, takes the free object that it overlaps most.
    fn add(&mut self, mut detections: Vec<&Detection>, objects: &[&Object], thresholds: &[f64]) {
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut taken = vec![0u32; objects.len()];
        for detection in detections.into_iter().take(MOST_DETECTIONS) {
            let overlaps: Vec<_> =
                objects.iter().map(|object| detection.bounds.iou(&object.bounds)).collect();
            let mut hits = 0;
            for (bit, &threshold) in (0..).map(|i| 1 << i).zip(thresholds) {
                let free = (0..objects.len()).filter(|&i| taken[i] & bit == 0 && overlaps[i] >= threshold);
                if let Some(best) = free.max_by(|&a, &b| overlaps[a].total_cmp(&overlaps[b])) {
                    taken[best] |= bit;
                    hits |= bit;
                }
            }
            self.detections.push((detection.score, hits));
        }
        self.objects += objects.len();
    }

    fn average_precision(&self, thresholds: usize) -> f64 {
        let mut ranked = self.detections.clone();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let at = |threshold: usize| {
            let hit_ranks = (1..).zip(&ranked).filter(|(_, (_, hits))| hits >> threshold & 1 == 1);
            let curve: Vec<_> =
                (1..).zip(hit_ranks).map(|(hits, (rank, _))| [hits, rank].map(f64::from)).collect();
            // From the right, so that each recall gets the best precision at or beyond it.
            let (mut points, mut best, mut sum) = (curve.iter().rev().peekable(), 0.0f64, 0.0);
            for recall in (0..=RECALL_STEPS).rev().map(|step| step as f64 * (RECALL_STEPS as f64).recip()) {
                while let Some([hits, rank]) =
                    points.next_if(|[hits, _]| hits / self.objects as f64 >= recall)
                {
                    best = best.max(hits / rank);
                }
                sum += best;
            }
            sum / (RECALL_STEPS + 1) as f64
        };
        if self.objects == 0 { f64::NAN } else { (0..thresholds).map(at).sum::<f64>() / thresholds as f64 }
    }
}

/// The mean over the classes of the area under their curves of precision against recall.
///
/// Its outputs are a [`DetectionBatch`](crate::data::image::DetectionBatch) and its targets an
/// [`ObjectBatch`](crate::data::image::ObjectBatch). A class with no object is left out. It is exact, so it keeps 8
/// bytes for each detection.
#[derive(Clone, Debug)]
#[must_use]
pub struct MeanAveragePrecision {
    thresholds: Vec<f64>,
    classes: BTreeMap<u32, Class>,
}

impl MeanAveragePrecision {
    /// A detection finds an object of its class with which it has this IoU. At 0.5 the name is `map50`.
    #[track_caller]
    pub fn at(iou: f64) -> Self {
        assert!(iou > 0.0 && iou <= 1.0, "map: the IoU {iou} must be above 0 and at most 1");
        Self { thresholds: vec![iou], classes: BTreeMap::new() }
    }

    /// The mean over IoUs from 0.5 to 0.95 in steps of 0.05. Its name is `map`.
    pub fn coco() -> Self {
        Self { thresholds: (10..20).map(|step| f64::from(step) / 20.0).collect(), classes: BTreeMap::new() }
    }

    /// Takes in one picture.
    pub fn add_picture(&mut self, detections: &[Detection], objects: &[Object]) {
        let present: BTreeSet<_> =
            detections.iter().map(|own| own.class).chain(objects.iter().map(|own| own.class)).collect();
        for class in present {
            let detections = detections.iter().filter(|own| own.class == class).collect();
            let objects: Vec<_> = objects.iter().filter(|own| own.class == class).collect();
            self.classes.entry(class).or_default().add(detections, &objects, &self.thresholds);
        }
    }

    /// The average precision of a class, which is NaN if it has no object.
    pub fn of_class(&self, class: u32) -> f64 {
        self.classes.get(&class).map_or(f64::NAN, |class| class.average_precision(self.thresholds.len()))
    }
}

impl Metric for MeanAveragePrecision {
    fn name(&self) -> String {
        match self.thresholds[..] {
            [iou] => format!("map{}", (iou * 1e4).round() / 100.0),
            _ => "map".into(),
        }
    }

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        let detections = Detection::unstack(&output.clone().into_typed().or_panic("map: the detections"));
        let objects = Object::unstack(&target.clone().into_typed().or_panic("map: the objects"));
        assert!(
            detections.len() == objects.len(),
            "map: there are detections for {} pictures, but objects for {}",
            detections.len(),
            objects.len()
        );
        detections
            .iter()
            .zip(&objects)
            .for_each(|(detections, objects)| self.add_picture(detections, objects));
    }

    fn value(&self) -> f64 {
        mean_of_present(self.classes.keys().map(|&class| self.of_class(class)).collect())
    }

    fn reset(&mut self) {
        self.classes.clear();
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        let mut tally = Vec::new();
        for (&class, Class { objects, detections }) in &self.classes {
            tally.extend([class.into(), *objects as f64, detections.len() as f64]);
            tally.extend(detections.iter().flat_map(|&(score, hits)| [f64::from(score), hits.into()]));
        }
        tally
    }

    fn merge(&mut self, mut tally: &[f64]) {
        while let [class, objects, count, rest @ ..] = tally {
            let (detections, later) = rest.split_at(2 * *count as usize);
            let own = self.classes.entry(*class as u32).or_default();
            own.objects += *objects as usize;
            own.detections.extend(detections.chunks(2).map(|pair| (pair[0] as f32, pair[1] as u32)));
            tally = later;
        }
    }
}
