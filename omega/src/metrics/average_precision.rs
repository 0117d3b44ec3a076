//! How well detections find the objects, by the rules of the COCO benchmark.

use std::collections::{BTreeMap, BTreeSet};

use super::mean_iou::mean_of_present;
use super::scores::numbers;
use super::{Metric, prepared_whole};
use crate::DynTensor;
use crate::data::image::{BoundingBox, Detection, Ignored, Object};
use crate::error::OrPanic;
use crate::sort::DynSort;

/// How many detections of one class count in one image.
const MOST_DETECTIONS: usize = 100;
/// Precision is read at recalls from 0 to 1 in so many steps.
const RECALL_STEPS: usize = 100;

/// A detection's score, and a bit for each threshold at which it found an object, or only an ignored one.
#[derive(Clone, Copy, Debug)]
struct Outcome {
    score: f32,
    hits: u16,
    excused: u16,
}

#[derive(Clone, Debug, Default)]
struct Class {
    objects: usize,
    outcomes: Vec<Outcome>,
}

/// A crowd holds many objects, so what counts there is the share of the detection that lies in it.
fn overlap(detection: &BoundingBox, ignored: Ignored) -> f64 {
    match ignored {
        Ignored::Difficult(object) => detection.iou(&object.bounds),
        Ignored::Crowd(crowd) => {
            f64::from(detection.intersection(&crowd.bounds).area()) / f64::from(detection.area())
        }
    }
}

impl Class {
    /// Each detection, the most confident first, takes the free object that it overlaps most.
    fn add(
        &mut self,
        mut detections: Vec<&Detection>,
        objects: &[&Object],
        ignored: &[Ignored],
        thresholds: &[f64],
    ) {
        detections.dyn_sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut taken = vec![0u16; objects.len()];
        for &Detection { bounds, score, .. } in detections.into_iter().take(MOST_DETECTIONS) {
            let overlaps: Vec<_> = objects.iter().map(|object| bounds.iou(&object.bounds)).collect();
            let excuse = ignored.iter().map(|&own| overlap(&bounds, own)).fold(0.0, f64::max);
            let mut outcome = Outcome { score, hits: 0, excused: 0 };
            for (bit, &threshold) in (0..).map(|i| 1 << i).zip(thresholds) {
                let free = (0..objects.len()).filter(|&i| taken[i] & bit == 0 && overlaps[i] >= threshold);
                if let Some(best) = free.max_by(|&a, &b| overlaps[a].total_cmp(&overlaps[b])) {
                    taken[best] |= bit;
                    outcome.hits |= bit;
                } else if excuse >= threshold {
                    outcome.excused |= bit;
                }
            }
            self.outcomes.push(outcome);
        }
        self.objects += objects.len();
    }

    fn average_precision(&self, thresholds: usize) -> f64 {
        let mut ranked = self.outcomes.clone();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        let at = |threshold: usize| {
            let (mut curve, mut hits, mut counted) = (Vec::new(), 0.0, 0.0);
            // Equal scores make one point, since their order is only that of the batches and replicas.
            for tied in ranked.chunk_by(|a, b| a.score == b.score) {
                let found = tied.iter().filter(|own| own.hits >> threshold & 1 == 1).count();
                hits += found as f64;
                counted += tied.iter().filter(|own| own.excused >> threshold & 1 == 0).count() as f64;
                curve.extend((found > 0).then_some([hits, counted]));
            }
            // From the right, so that each recall gets the best precision at or beyond it.
            let (mut points, mut best, mut sum) = (curve.iter().rev().peekable(), 0.0f64, 0.0);
            for recall in (0..=RECALL_STEPS).rev().map(|step| step as f64 * (RECALL_STEPS as f64).recip()) {
                while let Some([hits, counted]) =
                    points.next_if(|[hits, _]| hits / self.objects as f64 >= recall)
                {
                    best = best.max(hits / counted);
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
    met_nan: bool,
}

impl MeanAveragePrecision {
    /// A detection finds an object of its class with which it has this IoU. At 0.5 the name is `map50`.
    #[track_caller]
    pub fn at(iou: f64) -> Self {
        assert!(iou > 0.0 && iou <= 1.0, "map: the IoU {iou} must be above 0 and at most 1");
        Self { thresholds: vec![iou], classes: BTreeMap::new(), met_nan: false }
    }

    /// The mean over IoUs from 0.5 to 0.95 in steps of 0.05. Its name is `map`.
    pub fn coco() -> Self {
        Self { thresholds: (10..20).map(|step| f64::from(step) / 20.0).collect(), ..Self::at(0.5) }
    }

    /// Takes in one image that has no [`Ignored`] objects.
    pub fn add_picture(&mut self, detections: &[Detection], objects: &[Object]) {
        self.add_picture_with(detections, objects, &[]);
    }

    /// Takes in one image. A detection that finds only one of the `ignored` is neither right nor wrong.
    pub fn add_picture_with(&mut self, detections: &[Detection], objects: &[Object], ignored: &[Ignored]) {
        let boxes = detections.iter().map(|own| own.bounds).chain(objects.iter().map(|own| own.bounds));
        let edges = boxes.chain(ignored.iter().map(|own| own.object().bounds)).flat_map(|own| own.edges());
        self.met_nan |= edges.chain(detections.iter().map(|own| own.score)).any(f32::is_nan);
        let present: BTreeSet<_> =
            detections.iter().map(|own| own.class).chain(objects.iter().map(|own| own.class)).collect();
        for class in present {
            let detections = detections.iter().filter(|own| own.class == class).collect();
            let objects: Vec<_> = objects.iter().filter(|own| own.class == class).collect();
            let ignored: Vec<_> = ignored.iter().copied().filter(|own| own.object().class == class).collect();
            self.classes.entry(class).or_default().add(detections, &objects, &ignored, &self.thresholds);
        }
    }

    /// The average precision of a class, which is NaN if it has no object.
    pub fn of_class(&self, class: u32) -> f64 {
        let class = self.classes.get(&class).filter(|_| !self.met_nan);
        class.map_or(f64::NAN, |class| class.average_precision(self.thresholds.len()))
    }
}

impl Metric for MeanAveragePrecision {
    fn name(&self) -> String {
        match self.thresholds[..] {
            [iou] => format!("map{}", (iou * 1e4).round() / 100.0),
            _ => "map".into(),
        }
    }

    prepared_whole!();

    fn update(&mut self, output: &DynTensor, target: &DynTensor) {
        let detections = Detection::unstack(&output.clone().into_typed().or_panic("map: the detections"));
        let labels = target.clone().into_typed().or_panic("map: the objects");
        let objects = Object::unstack(&labels);
        assert!(
            detections.len() == objects.len(),
            "map: there are detections for {} images, but objects for {}",
            detections.len(),
            objects.len()
        );
        for batch in [output, target] {
            // Such a slot would otherwise pass for an empty one, or for another class.
            let classes = numbers(&batch.narrow(2, 4, 1));
            self.met_nan |= classes.iter().any(|class| class.is_nan());
            let unknown = classes.into_iter().find(|class| !class.is_nan() && class.fract() != 0.0);
            assert!(unknown.is_none(), "map: the class {} is no whole number", unknown.unwrap_or_default());
        }
        for ((detections, objects), ignored) in detections.iter().zip(&objects).zip(Ignored::unstack(&labels))
        {
            self.add_picture_with(detections, objects, &ignored);
        }
    }

    fn value(&self) -> f64 {
        mean_of_present(self.classes.keys().map(|&class| self.of_class(class)).collect())
    }

    fn reset(&mut self) {
        (self.classes, self.met_nan) = (BTreeMap::new(), false);
    }

    fn higher_is_better(&self) -> bool {
        true
    }

    fn tally(&self) -> Vec<f64> {
        let mut tally = vec![self.met_nan.into()];
        for (&class, Class { objects, outcomes }) in &self.classes {
            tally.extend([class.into(), *objects as f64, outcomes.len() as f64]);
            tally.extend(
                outcomes.iter().flat_map(|own| [f64::from(own.score), own.hits.into(), own.excused.into()]),
            );
        }
        tally
    }

    fn merge(&mut self, tally: &[f64]) {
        let Some((&met_nan, mut tally)) = tally.split_first() else { return };
        self.met_nan |= met_nan != 0.0;
        while let [class, objects, count, rest @ ..] = tally {
            let (outcomes, later) = rest.split_at(3 * *count as usize);
            let own = self.classes.entry(*class as u32).or_default();
            own.objects += *objects as usize;
            own.outcomes.extend(outcomes.as_chunks().0.iter().map(|&[score, hits, excused]| Outcome {
                score: score as f32,
                hits: hits as u16,
                excused: excused as u16,
            }));
            tally = later;
        }
    }
}
