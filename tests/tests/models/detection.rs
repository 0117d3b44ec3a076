//! Detection, against torchvision, pycocotools and calculations by hand.

use omega::data::Samples;
use omega::data::image::{BoundingBox, BoxedImages, Detection, DetectionBatch, Object, Slots, Transform};
use omega::loss::Overlap;
use omega::metrics::{MeanAveragePrecision, Metric};
use omega::models::detection::*;
use omega::prelude::*;

use crate::locating::{assert_stored, stored};

type Boxes = shape![Batch, 4];
type ImageBatch = shape![Batch, 1, Height, Width];
type Small = Yolo<2, 1, 16, 2>;

fn object(edges: [f32; 4], class: u32) -> Object {
    Object { bounds: edges.into(), class }
}

#[test]
fn overlap_losses_and_their_gradients_are_torchvisions() {
    let kinds =
        [("iou", Overlap::Iou), ("giou", Overlap::Giou), ("diou", Overlap::Diou), ("ciou", Overlap::Ciou)];
    for (name, overlap) in kinds {
        let boxes = Param::from(stored::<Boxes>("boxes"));
        let losses = overlap.of(&boxes.get(&Ctx::eval()), &stored("targets"));
        assert_stored(name, &losses.per_item().to_vec(), 1e-6);
        assert_stored(&format!("{name}.grad"), &losses.sum().backward().get(&boxes).unwrap().to_vec(), 1e-6);
    }
}

#[test]
fn the_iou_of_two_boxes_is_torchvisions() {
    let [boxes, targets] = ["boxes", "targets"].map(|name| -> Vec<BoundingBox> {
        stored::<Boxes>(name).to_vec().as_chunks().0.iter().map(|&edges| edges.into()).collect()
    });
    let pairwise: Vec<_> =
        boxes.iter().flat_map(|own| targets.iter().map(|target| own.iou(target))).collect();
    assert_stored("pairwise", &pairwise, 1e-6);
}

#[test]
fn suppression_keeps_what_torchvision_keeps() {
    let crowd = Detection::unstack(&stored("crowd")).concat();
    let as_one_class: Vec<_> = crowd.iter().map(|&own| Detection { class: 0, ..own }).collect();
    for percent in [20, 50, 70] {
        for (name, detections) in [("nms", &as_one_class), ("batched_nms", &crowd)] {
            let kept = |limit| non_maximum_suppression(detections, f64::from(percent) / 100.0, limit);
            let positions: Vec<_> = kept(usize::MAX).into_iter().map(|position| position as f64).collect();
            assert_stored(&format!("{name}{percent}"), &positions, 0.0);
            assert_eq!(kept(5), kept(usize::MAX)[..5]);
        }
    }
}

#[test]
fn mean_average_precision_is_pycocotools_in_any_batches_and_shards() {
    let (detections, objects) =
        (stored::<shape![Batch, Slots, 6]>("detections"), stored::<shape![Batch, Slots, 5]>("objects"));
    // pycocotools ranks equal scores in the order of the images, which this makes explicit.
    let mut values = detections.to_vec();
    values.iter_mut().skip(5).step_by(6).zip(0u16..).for_each(|(score, row)| *score -= f32::from(row) * 1e-6);
    let detections = DetectionBatch::from_vec(values, &detections.dims()[..2]).unwrap();
    for mut metric in
        [MeanAveragePrecision::at(0.5), MeanAveragePrecision::at(0.75), MeanAveragePrecision::coco()]
    {
        assert!(metric.value().is_nan());
        let mut shard = metric.clone();
        let feed = |metric: &mut MeanAveragePrecision, start, len| {
            metric
                .update(&detections.as_dyn().narrow(0, start, len), &objects.as_dyn().narrow(0, start, len));
        };
        feed(&mut metric, 0, 1);
        feed(&mut metric, 1, 6);
        feed(&mut shard, 7, 5);
        metric.merge(&shard.tally());
        assert_stored(&metric.name(), &[metric.value()], 1e-6);
        if metric.name() == "map50" {
            assert_stored("ap50", &[0, 1, 2, 3].map(|class| metric.of_class(class)), 1e-6);
            assert!(metric.of_class(4).is_nan());
        }
    }
}

#[test]
fn mean_average_precision_with_equal_scores_is_the_same_for_any_replicas() {
    let (detections, objects) =
        (stored::<shape![Batch, Slots, 6]>("detections"), stored::<shape![Batch, Slots, 5]>("objects"));
    let with = |replicas: usize| {
        let (mut shards, mut whole) =
            (vec![MeanAveragePrecision::coco(); replicas], MeanAveragePrecision::coco());
        for row in 0..12 {
            shards[row % replicas]
                .update(&detections.as_dyn().narrow(0, row, 1), &objects.as_dyn().narrow(0, row, 1));
        }
        shards.iter().for_each(|shard| whole.merge(&shard.tally()));
        whole.value()
    };
    assert_eq!([2, 3, 5].map(with), [with(1); 3]);

    // A hit and a miss with one score have a precision of a half, whichever came first.
    let (cat, mut metric) = (object([0.0, 0.0, 4.0, 4.0], 0), MeanAveragePrecision::at(0.5));
    let found = [Detection { bounds: cat.bounds, class: 0, score: 1.0 }];
    metric.add_picture(&found, &[cat]);
    metric.add_picture(&found, &[]);
    assert_eq!(metric.value(), 0.5);
}

#[test]
fn a_nan_never_gives_a_plausible_average_precision() {
    let objects = Object::stack(&[vec![object([0.0, 0.0, 4.0, 4.0], 0)]]);
    let score = |detections: DetectionBatch| {
        let (mut shard, mut whole) = (MeanAveragePrecision::at(0.5), MeanAveragePrecision::at(0.5));
        shard.update(detections.as_dyn(), objects.as_dyn());
        whole.merge(&shard.tally());
        whole.value()
    };
    for field in 0..6 {
        let mut values = vec![0.0, 0.0, 4.0, 4.0, 0.0, 0.9, 0.0, 0.0, 4.0, 4.0, 1.0, 0.5];
        values[6 + field] = f32::NAN;
        assert!(score(Tensor::from_vec(values, &[1, 2]).unwrap()).is_nan(), "{field}");
    }
    let broken =
        Small::new().detect(Tensor::<ImageBatch>::zeros(&[1, 32, 32]) + f32::NAN, Suppression::new());
    assert!(score(Detection::stack(&broken)).is_nan());
}

#[test]
fn anchors_are_the_means_of_the_clusters() {
    let extents =
        [[100.0, 90.0], [4.0, 5.0], [10.0, 40.0], [120.0, 110.0], [6.0, 5.0], [12.0, 44.0]].repeat(3);
    for seed in 0..5 {
        assert_eq!(cluster_anchors(&extents, 3, seed).unwrap(), [[5.0, 5.0], [11.0, 42.0], [110.0, 100.0]]);
    }
    assert_eq!(cluster_anchors(&[[3.0, 4.0]], 2, 0).unwrap(), [[3.0, 4.0]; 2]);
    assert!(cluster_anchors(&[], 3, 0).unwrap_err().to_string().contains("no box"));
    assert!(cluster_anchors(&[[0.0, 4.0]], 3, 0).unwrap_err().to_string().contains("above 0"));
}

#[test]
fn an_untrained_model_proposes_its_anchors_on_each_grid() {
    let mut model = Yolo::<4, 1, 8, 3>::new();
    let extents: Vec<_> = (1..=9).map(|i| [2.0 * i as f32, 4.0 * i as f32]).collect();
    model.fit_anchors(&extents, 0).unwrap();
    // No side is a multiple of a cell.
    let proposals = model.predict(Tensor::normal(&[2, 20, 37], 0));
    let mut expected = Vec::new();
    for (scale, (rows, columns)) in [(3, 5), (2, 3), (1, 2)].into_iter().enumerate() {
        for cell in 0..rows * columns {
            let [x, y] = [cell % columns, cell / columns].map(|at| (at as f32 + 0.5) * (8 << scale) as f32);
            for [width, height] in &extents[3 * scale..][..3] {
                expected.extend([x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]);
            }
        }
    }
    assert_eq!(proposals.boxes.to_vec(), expected.repeat(2));
    assert_eq!(proposals.classes.dims(), [2, 69, 4]);
}

#[test]
fn a_pullback_gives_the_gradient_of_a_plain_backward_pass() {
    let (model, images, cx) = (Small::new(), Tensor::normal(&[1, 16, 16], 0), Ctx::eval());
    let (proposals, pull) = model.pullback(images.clone(), &cx);
    let classes = proposals.classes.zeros_like();
    let (boxes, objectness) = (proposals.boxes.zeros_like(), proposals.objectness.ones_like());
    let (_, pulled) = pull(Proposals { boxes, objectness, classes, ..proposals });
    let plain = model.forward(images, &cx).objectness.sum_all().backward();
    let [pulled, plain] = [pulled, plain].map(|grads| grads.get(&model.stem.half.conv.weight).unwrap());
    assert!((pulled - &plain).abs().max_all().item() < 1e-5 * plain.abs().max_all().item());
}

/// Three by three cells of 10 pixels, each with anchors of 10 by 10 and 60 by 10.
fn grid() -> Priors {
    let prior =
        |i: usize| [(i / 2 % 3 * 10 + 5) as f32, (i / 6 * 10 + 5) as f32, [10.0, 60.0][i % 2], 10.0, 10.0];
    Tensor::from_vec((0..18).flat_map(prior).collect(), &[18]).unwrap()
}

#[test]
fn objects_go_to_near_cells_and_like_anchors() {
    let images = [
        // The centre (17, 12) is in the middle cell, towards the right and the top.
        vec![object([11.0, 7.0, 23.0, 17.0], 3)],
        vec![],
        // Like no anchor, but more like the wide one.
        vec![object([-30.0, 1.0, 36.0, 3.0], 1)],
        // Both want the first two cells, and each is nearer to one.
        vec![object([3.0, 0.0, 13.0, 8.0], 1), object([8.0, 0.0, 18.0, 8.0], 2)],
    ];
    let Assignment { has_object, boxes, classes } = assign(&grid(), &Object::stack(&images), 3.0);
    let (has_object, boxes, classes) = (has_object.to_vec(), boxes.to_vec(), classes.to_vec());
    let taken: Vec<_> =
        (0..4 * 18).filter(|&i| has_object[i]).map(|i| (i / 18, i % 18, classes[i])).collect();
    assert_eq!(taken, [(0, 2, 3), (0, 8, 3), (0, 10, 3), (2, 1, 1), (3, 0, 1), (3, 2, 2)]);
    assert_eq!(boxes.as_chunks::<4>().0[3 * 18 + 2], [8.0, 0.0, 18.0, 8.0]);
}

#[test]
fn the_loss_adds_boxes_classes_and_objectness() {
    let proposals = Proposals::<Const<4>> {
        boxes: Tensor::from_vec([11.0, 7.0, 17.0, 17.0].repeat(18), &[1, 18]).unwrap(),
        objectness: Tensor::ones(&[1, 18]),
        classes: Tensor::zeros(&[1, 18]),
        priors: grid(),
    };
    let loss = |objects| {
        YoloLoss::new()
            .overlap(Overlap::Iou)
            .box_weight(5.0)
            .of(&proposals, &Object::stack(&[objects]))
            .item()
    };
    // Three candidates have the object, with an IoU of a half. A logit of 1 costs `log(1 + e)`, less its target.
    let all_empty = 18.0 * 1f32.exp().ln_1p();
    let expected = 5.0 * 0.5 + 4f32.ln() + (all_empty - 3.0 * 0.5) / 3.0;
    assert!((loss(vec![object([11.0, 7.0, 23.0, 17.0], 3)]) - expected).abs() < 1e-5);
    assert!((loss(vec![]) - all_empty).abs() < 1e-5);
}

#[test]
fn rival_classes_count_only_for_scoring() {
    let proposals = Proposals::<Const<2>> {
        boxes: Tensor::from_vec(
            vec![0.0, 0.0, 10.0, 10.0, 1.0, 0.0, 10.0, 10.0, 20.0, 0.0, 30.0, 10.0],
            &[1, 3],
        )
        .unwrap(),
        objectness: Tensor::from_vec(vec![30.0, 30.0, 0.0], &[1, 3]).unwrap(),
        classes: Tensor::from_vec([0.9, 0.1, 0.3, 0.7, 0.4, 0.6].map(f32::ln).into(), &[1, 3]).unwrap(),
        priors: Tensor::zeros(&[3]),
    };
    let chosen = |suppression: Suppression| -> Vec<_> {
        let found = suppression.apply(&proposals).concat();
        found.iter().map(|own| (own.bounds.left, own.class, (own.score * 100.0).round())).collect()
    };
    assert_eq!(chosen(Suppression::new()), [(0.0, 0, 90.0), (20.0, 1, 30.0)]);
    assert_eq!(chosen(Suppression::new().min_score(0.5).max_iou(0.95)), [(0.0, 0, 90.0), (1.0, 1, 70.0)]);
    assert_eq!(
        chosen(Suppression::for_scoring()),
        [(0.0, 0, 90.0), (1.0, 1, 70.0), (20.0, 1, 30.0), (20.0, 0, 20.0)]
    );
}

/// Images of 32 pixels with a bright or a grey rectangle, and every fourth with none.
fn rectangles() -> BoxedImages {
    let (mut pixels, mut labels) = (vec![0.0f32; 16 * 32 * 32], vec![Vec::new(); 16]);
    for i in (0..16).filter(|i| i % 4 != 0) {
        let (left, top, class) = (i * 7 % 18, i * 5 % 20, i % 2);
        (top..top + 10).for_each(|y| pixels[(i * 32 + y) * 32 + left..][..12].fill([1.0, 0.4][class]));
        labels[i].push(object([left, top, left + 12, top + 10].map(|edge| edge as f32), class as u32));
    }
    let images = Tensor::<ImageBatch>::from_vec(pixels, &[16, 32, 32]).unwrap();
    BoxedImages::from_tensor(&images, labels, &["bright", "grey"]).unwrap()
}

#[test]
fn a_detector_learns_from_images_with_and_without_objects() {
    let (data, mut model) = (rectangles().transformed::<ImageBatch>(Transform::new()).unwrap(), Small::new());
    model.fit_anchors(&[[12.0, 10.0]], 0).unwrap();
    let loader = data.clone().batches(16);
    let history = Trainer::custom(&mut model, AdamW::new(1e-2), |model, batch, cx| {
        YoloLoss::new().objective(model, batch, cx)
    })
    .epochs(80)
    .metric(MeanAveragePrecision::at(0.5))
    .validate(&loader)
    .validate_every(80)
    .quiet()
    .fit(&loader)
    .unwrap();
    assert!(history.last("val_map50").unwrap() > 0.95, "{:?}", history.last("val_map50"));
    let found = model.detect(data.batch(&Samples::eval([0, 1])).unwrap().0, Suppression::new());
    assert_eq!((found[0].len(), found[1].len(), found[1][0].class), (0, 1, 1));
}

#[test]
fn a_batch_with_no_objects_lowers_every_objectness() {
    let (model, images) = (Small::new(), Tensor::normal(&[2, 16, 16], 0));
    let loss = YoloLoss::new().of(&model.forward(images, &Ctx::train(0)), &Object::stack(&[vec![], vec![]]));
    let grads = loss.backward();
    for head in &model.heads {
        assert!(grads.get(&head.objectness.bias).unwrap().gt(0.0).all());
        assert!(grads.get(&head.boxes.weight).unwrap().eq(0.0).all());
    }
    assert!(grads.get(&model.stem.half.conv.weight).unwrap().is_finite().all());
}
