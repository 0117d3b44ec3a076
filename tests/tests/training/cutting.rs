//! However a batch is cut, its loss and its gradients are those of the whole.

use omega::data::InMemory;
use omega::loss::{CrossEntropy, Dice, IGNORE, Mse, from_totals};
use omega::parallel::Replica;
use omega::prelude::*;
use omega::{Random, Result, Tensors};

use crate::values;

type Model = Linear<4, 3>;
type Labels = Tensor<shape![Batch, 5], u32>;
type Logits = Tensor<shape![Batch, 5, 3]>;
type Rows = (Tensor<shape![Batch, 5, 4]>, Labels);
type Loss = fn(&Logits, &Labels, &Model, &Ctx) -> Tensor<()>;

/// Rows with any number of targets, none included.
fn rows(count: usize, random: &mut Random) -> InMemory<Rows> {
    let mut labels = Vec::new();
    for row in 0..count {
        let targets = if row == 0 { 2 } else { random.bits() % 6 };
        labels.extend((0..5).map(|at| if at < targets { (random.bits() % 3) as u32 } else { IGNORE }));
    }
    InMemory::new((Tensor::normal(&[count], random.bits()), Labels::from_vec(labels, &[count]).unwrap()))
        .unwrap()
}

fn labelled(logits: &Logits, labels: &Labels) -> omega::loss::Losses<shape![Batch, 5]> {
    CrossEntropy::new().ignore(IGNORE).of(logits, labels)
}

fn count(labels: &Labels) -> Tensor<()> {
    labels.ne(IGNORE).cast::<f32>().sum_all()
}

fn squares(logits: &Logits) -> Tensor<()> {
    Mse.of(logits, &logits.ones_like().detach()).mean()
}

fn per_example(logits: &Logits) -> Tensor<shape![Batch]> {
    logits.square().mean(Last).mean(Last)
}

fn weights(labels: &Labels) -> Tensor<shape![Batch]> {
    labels.ne(IGNORE).cast::<f32>().sum(Last) * 0.1 + 0.05
}

const LOSSES: &[(&str, Loss)] = &[
    ("ignored labels", |y, labels, _, _| labelled(y, labels).mean()),
    ("class weights", |y, labels, _, _| {
        let weights = Tensor::from([0.2, 1.0, 5.0]);
        CrossEntropy::new().ignore(IGNORE).class_weights(&weights).of(y, labels).mean()
    }),
    ("a mask", |y, labels, _, _| omega::loss::Losses::from(y.sum(Last).square()).mask(&labels.lt(3)).mean()),
    ("a scaled mean", |y, labels, _, _| 1.0 - labelled(y, labels).mean() * -0.5),
    ("a mean by hand", |y, labels, _, _| labelled(y, labels).per_item().sum_all() / count(labels)),
    ("a count from the host", |y, labels, _, _| labelled(y, labels).sum() / 2.0 / count(labels).item()),
    ("a reciprocal", |y, _, _, _| y.square().sum_all() * (1.0 / y.size(Batch) as f32)),
    ("a mean of means", |y, _, _, _| y.square().mean(Batch).mean_all()),
    ("two counts", |y, labels, _, _| labelled(y, labels).mean() + 0.3 * squares(y)),
    ("a penalty", |y, labels, model, cx| {
        labelled(y, labels).mean() + 0.1 * model.weight.get(cx).square().sum_all()
    }),
    ("a learned weight", |y, labels, model, cx| {
        (labelled(y, labels).mean() + squares(y)) * model.weight.get(cx).mean_all().exp()
    }),
    ("a root", |y, labels, _, _| (labelled(y, labels).mean() + 1e-3).sqrt()),
    ("dice", |y, labels, _, _| labelled(y, labels).mean() + Dice::new().ignore(IGNORE).of(y, labels).mean()),
    ("totals", |y, labels, _, _| {
        from_totals((labelled(y, labels).sum(), count(labels)), |(sum, count)| sum / count.maximum(3.0))
    }),
    ("a clamped count", |y, labels, _, _| {
        labelled(y, labels).sum() / count(labels).clamp(1.0, f32::INFINITY)
    }),
    ("a floor that matters", |y, labels, _, _| {
        labelled(y, labels).sum() / (count(labels) * 0.3).maximum(1.0)
    }),
    ("one less a clamped mean", |y, labels, _, _| {
        1.0 - labelled(y, labels).sum() / count(labels).maximum(4.0)
    }),
    ("a clamped integer count", |y, labels, _, _| {
        labelled(y, labels).sum() / labels.ne(IGNORE).cast::<u32>().sum_all().maximum(1).cast::<f32>()
    }),
    ("a count and an epsilon", |y, labels, _, _| labelled(y, labels).sum() / (count(labels) + 1e-8)),
    ("weights by example", |y, labels, _, _| (per_example(y) * weights(labels)).mean_all()),
    ("normalised weights", |y, labels, _, _| {
        (per_example(y) * weights(labels)).sum_all() / weights(labels).sum_all()
    }),
    ("a root of each example", |y, _, _, _| per_example(y).sqrt().mean_all()),
    ("sums by example", |y, labels, _, _| {
        labelled(y, labels).mean() + y.square().sum(Last).sum(Last).mean_all()
    }),
    ("a reciprocal and a mask", |y, labels, _, _| {
        labelled(y, labels).mean() + y.square().sum_all() * (1.0 / y.size(Batch) as f32)
    }),
    ("a sum of sums", |y, labels, _, _| {
        (labelled(y, labels).sum() * 2.0 - labelled(&-y, labels).sum()) / count(labels).maximum(1.0)
    }),
    ("a ratio of means", |y, labels, _, _| {
        labelled(y, labels).per_item().mean_all() / labels.ne(IGNORE).cast::<f32>().mean_all()
    }),
    ("a soft IoU", |y, _, _, _| 1.0 - y.sigmoid().square().sum_all() / y.sigmoid().sum_all()),
    ("a root of two means", |y, labels, _, _| (labelled(y, labels).mean() + squares(y)).sqrt()),
    ("the worse of two", |y, labels, _, _| labelled(y, labels).mean().maximum(&squares(y))),
    ("a term with no gradient", |y, labels, _, _| squares(y) + weights(labels).mean_all().sqrt()),
    ("a loop over rows of unequal length", |y, labels, _, _| {
        let own = |row: usize| {
            let kept = labels.narrow(Batch, row, 1).ne(IGNORE);
            omega::loss::Losses::from(y.narrow(Batch, row, 1).sum(Last).square()).mask(&kept).mean()
        };
        (1..y.size(Batch)).fold(own(0), |sum, row| sum + own(row)) / y.size(Batch) as f32
    }),
    ("a loop over the examples", |y, _, _, _| {
        let own = |row: usize| y.narrow(Batch, row, 1).narrow(At::<1>, 0, 3).square().mean_all();
        (1..y.size(Batch)).fold(own(0), |sum, row| sum + own(row)) / y.size(Batch) as f32
    }),
];

/// The loss, and the weights after one step at a rate of 1, with no trainer.
fn whole(loss: Loss, (x, labels): Rows) -> (f64, Vec<f32>) {
    let (mut model, cx) = (Model::new(), Ctx::train(0));
    let loss = loss(&model.forward(x, &cx), &labels, &model, &cx);
    Sgd::new(1.0).step(&mut model, &loss.backward());
    (loss.item().into(), values(&model))
}

#[test]
fn any_split_gives_the_loss_and_the_gradient_of_the_whole() -> Result<()> {
    let mut random = Random::new(15);
    for &(name, loss) in LOSSES {
        for round in 0..8 {
            let examples = 3 + random.bits() as usize % 9;
            let (data, size) = (rows(examples, &mut random), 1 + random.bits() as usize % examples);
            let size = if round < 6 { size } else { round - 5 };
            let (expected, weights) = whole(loss, data.all());
            let (batches, replicas) = (data.batches(size), 1 + round % 3);
            let case = format!("{name}: {examples} in batches of {size} on {replicas}");
            Replica::threads(replicas, |replica| {
                let objective = |model: &Model, (x, labels): &Rows, cx: &Ctx| {
                    loss(&model.forward(x.clone(), cx), labels, model, cx)
                };
                let mut model = Model::new();
                let trainer =
                    Trainer::custom(&mut model, Sgd::new(1.0), objective).replica(replica.clone()).quiet();
                let mut trainer =
                    if round < 3 { trainer } else { trainer.graphs() }.accumulate(batches.len());
                let evaluated = trainer.evaluate(&batches)?.loss();
                let trained = trainer.fit(&batches)?.last("train_loss").unwrap();
                for found in [evaluated, trained] {
                    assert!(
                        (found - expected).abs() < 1e-5 * expected.abs().max(1.0),
                        "{case}: {found} for {expected}"
                    );
                }
                let found = values(trainer.model());
                assert!(
                    found.iter().zip(&weights).all(|(a, b)| (a - b).abs() < 2e-5),
                    "{case}:\n{found:?}\n{weights:?}"
                );
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Logits of 0 and ln 3 cost ln 4 for class 0, and ln(4/3) for class 1.
#[test]
fn an_epochs_loss_counts_targets_and_not_rows() -> Result<()> {
    type Rows = (Tensor<shape![Batch, 6, 1]>, Tensor<shape![Batch, 6], u32>);
    let labels = [0, 0, 9, 9, 9, 9, 1, 1, 1, 1, 1, 1];
    let data =
        InMemory::<Rows>::new((Tensor::zeros(&[2]), Tensor::from_vec(labels.into(), &[2])?))?.batches(1);
    let mut model = Linear::<1, 2>::new();
    model.bias.as_ref().unwrap().set(&Tensor::from([0.0, 3f32.ln()]))?;
    let mut trainer = Trainer::new(&mut model, Sgd::new(0.0), |y, labels| {
        CrossEntropy::new().ignore(9).of(y, labels).mean()
    })
    .quiet();
    let expected = (2.0 * 4f64.ln() + 6.0 * (4f64 / 3.0).ln()) / 8.0;
    assert!((trainer.evaluate(&data)?.loss() - expected).abs() < 1e-6);
    assert!((trainer.fit(&data)?.last("train_loss").unwrap() - expected).abs() < 1e-6);
    Ok(())
}

/// Graph `i` has `4i + 1` nodes and one target, `i`. A model that says 0 has a loss of (0 + 1 + 4) / 3.
#[test]
fn graphs_count_by_their_labels_and_not_by_their_nodes() -> Result<()> {
    struct Graphs;
    impl Dataset for Graphs {
        type Batch = (Tensor<shape![Dyn, 1]>, Tensor<shape![Batch]>);

        fn len(&self) -> usize {
            3
        }

        fn batch(&self, samples: &omega::data::Samples) -> Result<Self::Batch> {
            let (rows, nodes) = (samples.rows(), samples.rows().iter().map(|row| 4 * row + 1).sum());
            Ok((
                Tensor::ones(&[nodes]),
                Tensor::from_vec(rows.iter().map(|&row| row as f32).collect(), &[rows.len()])?,
            ))
        }
    }

    let mut model = Linear::<1, 1>::new();
    let objective = |model: &Linear<1, 1>, (nodes, targets): &<Graphs as Dataset>::Batch, cx: &Ctx| {
        mse(&(targets.zeros_like() + model.forward(nodes.clone(), cx).sum_all() * 0.0), targets)
    };
    let mut trainer = Trainer::custom(&mut model, Sgd::new(0.1), objective);
    for size in 1..=3 {
        assert!((trainer.evaluate(&Graphs.batches(size))?.loss() - 5.0 / 3.0).abs() < 1e-6);
    }
    Ok(())
}

#[test]
fn a_mixtures_load_balance_is_that_of_the_whole_batch() -> Result<()> {
    type Mixture = MixtureOfExperts<4, SwiGlu<4, 4>, 3, 1>;
    let x = Tensor::<shape![Batch, 4]>::normal(&[7], 0);
    let train = |size, accumulated| -> Result<_> {
        let mut model: Mixture = Init::seed(0).build_with(Mixture::options().noisy(false))?;
        Trainer::new(&mut model, Sgd::new(1.0), mse)
            .extra_loss(|_, cx| omega::nn::load_balance(&cx.take_reports()))
            .accumulate(accumulated)
            .quiet()
            .fit(&InMemory::new((x.clone(), x.clone()))?.batches(size))?;
        Ok(values(&model))
    };
    assert!(train(2, 4)?.iter().zip(train(7, 1)?).all(|(a, b)| (a - b).abs() < 1e-5));
    Ok(())
}

/// One step on all of `data`, in batches of each size, must give the loss and the weights of one batch.
fn assert_cuts_agree<M: Module, B: Tensors + 'static>(
    data: impl Dataset<Batch = B> + Clone,
    objective: impl Fn(&M, &B, &Ctx) -> Tensor<()> + Copy,
) -> Result<()> {
    let train = |size| -> Result<_> {
        let (mut model, batches) = (M::new(), data.clone().batches(size));
        // In evaluation mode nothing is sampled, and batch norm treats each example alone.
        let objective = |model: &M, batch: &B, _: &Ctx| objective(model, batch, &Ctx::eval());
        let mut trainer =
            Trainer::custom(&mut model, Sgd::new(0.5), objective).accumulate(batches.len()).quiet();
        let losses = [trainer.evaluate(&batches)?.loss(), trainer.fit(&batches)?.last("train_loss").unwrap()];
        Ok([losses.map(|loss| loss as f32).into(), values(trainer.model())].concat())
    };
    let whole = train(data.len())?;
    for size in 1..data.len() {
        let worst = train(size)?
            .iter()
            .zip(&whole)
            .map(|(a, b)| (a - b).abs() / b.abs().max(1.0))
            .fold(0.0, f32::max);
        assert!(worst < 1e-4, "{} in batches of {size}: off by {worst}", std::any::type_name::<M>());
    }
    Ok(())
}

#[test]
fn ready_made_objectives_can_be_cut() -> Result<()> {
    use omega::data::image::{BoxedImages, Object, Transform};
    use omega::models::Word2Vec;
    use omega::models::detection::{Yolo, YoloLoss};
    use omega::models::generative::{Vae, VqVae};

    let mask = Tensor::from_vec([1, 1, 0, 0, 0, 0, 1, 1, 1, 0, 1, 0].map(|kept| kept == 1).into(), &[4, 3])?;
    let ids = |count: u32| (0..count).map(|at| at * 5 % 9).collect();
    let words =
        InMemory::new((Tensor::from_vec(ids(12), &[4, 3])?, mask, Tensor::from_vec(ids(8), &[4, 2])?))?;
    assert_cuts_agree(words.clone(), Word2Vec::<9, 4>::skip_gram_loss)?;
    assert_cuts_agree(words, Word2Vec::<9, 4>::cbow_loss)?;

    let images = InMemory::new(Tensor::<shape![Batch, 2, 8, 8]>::normal(&[3], 0))?;
    assert_cuts_agree(images.clone(), VqVae::<2, 8, 2, 5, 3, 8>::loss)?;
    // `Vae::loss`, with the posterior's mean in place of a sample.
    assert_cuts_agree(images, |vae: &Vae<3, 2, 8, 2, 5, 8>, images, cx| {
        let labels = Tensor::zeros(&[images.size(Batch)]);
        let posterior = vae.encode(images, &labels, cx);
        mse(&vae.decode(&posterior.mean, &labels, cx), images)
            + posterior.divergence().sum_all() * (40.0 / images.len() as f32)
    })?;

    type Images = shape![Batch, 1, Height, Width];
    let object = |left: f32| Object { bounds: [left, 2.0, left + 8.0, 12.0].into(), class: 1 };
    let objects = vec![vec![object(1.0), object(7.0)], vec![], vec![object(4.0)]];
    let boxed =
        BoxedImages::from_tensor(&Tensor::<Images>::normal(&[3, 16, 16], 0).sigmoid(), objects, &["a", "b"])?;
    assert_cuts_agree(
        boxed.transformed::<Images>(Transform::new())?,
        |model: &Yolo<2, 1, 16, 2>, (x, objects), cx| {
            YoloLoss::new().of(&model.forward(x.clone(), cx), objects)
        },
    )
}
