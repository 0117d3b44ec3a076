use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use omega::data::{InMemory, Loader, Samples};
use omega::prelude::*;
use omega::{Error, Result};

use crate::{assert_says, points};

type Numbers = Tensor<shape![Batch], u32>;

fn numbers(count: usize) -> InMemory<Numbers> {
    InMemory::new(Numbers::arange(&[count])).unwrap()
}

fn epoch(loader: &Loader<Numbers>, epoch: usize) -> Vec<Vec<u32>> {
    loader.epoch(epoch).map(|batch| batch.unwrap().to_vec()).collect()
}

/// Adds a random number of thousands to each training example.
fn augment(batch: Numbers, samples: &Samples) -> Numbers {
    let noise = |row| if samples.is_train() { samples.random(row).below(1000) as u32 * 1000 } else { 0 };
    let changed = batch.to_vec().into_iter().zip(samples.rows()).map(|(value, &row)| value + noise(row));
    Numbers::from_vec(changed.collect(), &[batch.len()]).unwrap()
}

#[test]
fn the_last_batch_is_kept_or_dropped_and_never_empty() {
    for workers in [0, 4] {
        let of = |count| numbers(count).batches(2).workers(workers);
        assert_eq!(epoch(&of(5), 0), [vec![0, 1], vec![2, 3], vec![4]]);
        assert_eq!(epoch(&of(4), 0), [[0, 1], [2, 3]]);
        assert_eq!(epoch(&of(5).drop_last(), 0), [[0, 1], [2, 3]]);
        assert!(epoch(&of(0), 0).is_empty());
        assert_eq!([of(5).len(), of(4).len(), of(0).len(), of(5).drop_last().len()], [3, 2, 0, 2]);
    }
}

#[test]
fn augmented_batches_do_not_depend_on_the_workers() {
    let run = |workers, seed| {
        let loader = numbers(23).map(augment).batches(4).shuffled(seed).workers(workers);
        (0..3).map(|number| epoch(&loader, number)).collect::<Vec<_>>()
    };
    let alone = run(1, 7);
    assert_eq!(alone, run(4, 7));
    assert_eq!(alone, run(0, 7));
    assert_ne!(alone, run(1, 8));

    let order = |epoch: &Vec<Vec<u32>>| epoch.concat().iter().map(|value| value % 1000).collect::<Vec<_>>();
    assert_ne!(order(&alone[0]), order(&alone[1]));
    let mut seen = order(&alone[2]);
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..23));
}

#[test]
fn a_samples_augmentation_changes_with_the_epoch_but_not_with_its_batch() {
    let sorted = |size, number| {
        let mut all = epoch(&numbers(9).map(augment).batches(size).shuffled(1), number).concat();
        all.sort_by_key(|value| value % 1000);
        all
    };
    assert_eq!(sorted(2, 0), sorted(9, 0));
    assert_ne!(sorted(2, 0), sorted(2, 1));
    assert_eq!(epoch(&numbers(3).map(augment).batches(3), 0), [[0, 1, 2]]);
}

#[test]
fn two_stages_draw_different_numbers() {
    let undo =
        |batch: Numbers, samples: &Samples| batch.eq(augment(batch.zeros_like(), samples)).cast::<u32>();
    let loader = numbers(1).map(augment).map(undo).batches(1).shuffled(0);
    assert_eq!(epoch(&loader, 0), [[0]]);
}

#[test]
fn zipped_data_sets_draw_the_same_numbers_and_must_be_equally_long() -> Result<()> {
    let deeper = numbers(5).map(augment).map(|batch, _| batch).subset(0..5);
    for batch in &numbers(5).map(augment).zip(deeper)?.batches(2).shuffled(0) {
        let (first, second) = batch?;
        assert_eq!(first.to_vec(), second.to_vec());
    }
    assert_says(numbers(5).zip(numbers(4)).unwrap_err(), &["cannot pair 5 examples with 4"]);
    Ok(())
}

#[test]
fn a_split_deals_every_row_once_as_its_seed_says() {
    let rows =
        |seed| numbers(101).split([0.7, 0.2, 0.1], seed).map(|part| epoch(&part.batches(200), 0).concat());
    assert_eq!(rows(3).map(|part| part.len()), [71, 20, 10]);
    let mut all = rows(3).concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..101));
    assert_eq!(rows(3), rows(3));
    assert_ne!(rows(3), rows(4));
}

#[test]
#[should_panic = "must add up to 1, but are [0.8, 0.1]"]
fn shares_that_would_drop_rows_are_refused() {
    let _ = numbers(10).split([0.8, 0.1], 0);
}

#[test]
fn shards_make_up_each_batch() {
    let whole = numbers(11).batches(5).shuffled(2);
    let parts: Vec<_> = (0..3).map(|rank| epoch(&whole.clone().shard(rank, 3), 1)).collect();
    for (number, batch) in epoch(&whole, 1).into_iter().enumerate() {
        assert_eq!(parts.iter().flat_map(|part| part[number].clone()).collect::<Vec<_>>(), batch);
    }
    assert_eq!(parts.iter().map(|part| part[2].len()).collect::<Vec<_>>(), [1, 0, 0]);
}

/// Counts its batches, fails at row 6 and panics at row 8.
struct Faulty(Arc<AtomicUsize>);

impl Dataset for Faulty {
    type Batch = Numbers;

    fn len(&self) -> usize {
        1000
    }

    fn batch(&self, samples: &Samples) -> Result<Numbers> {
        self.0.fetch_add(1, SeqCst);
        match samples.rows() {
            [6] => Err(Error::Invalid("row 6 is broken".into())),
            [8] => panic!("row 8 is a mistake"),
            rows => Numbers::from_vec(rows.iter().map(|&row| row as u32).collect(), &[rows.len()]),
        }
    }
}

#[test]
fn workers_run_only_a_little_ahead_and_hand_over_errors_in_order() {
    let made = Arc::new(AtomicUsize::new(0));
    let loader = Faulty(Arc::clone(&made)).batches(1).workers(2);
    let failed: Vec<_> = loader.iter().skip(4).take(4).map(|batch| batch.is_err()).collect();
    assert_eq!(failed, [false, false, true, false]);
    assert!(made.load(SeqCst) <= 8, "{made:?}");
}

#[test]
#[should_panic = "row 8 is a mistake"]
fn a_workers_panic_reaches_the_caller() {
    Faulty(Arc::default()).batches(1).workers(3).iter().for_each(drop);
}

#[test]
fn tensors_with_different_rows_are_refused() {
    let error = InMemory::new((Numbers::arange(&[3]), Numbers::arange(&[4]))).unwrap_err();
    assert_says(error, &["same number of rows", "[[3], [4]]"]);
}

#[test]
fn a_loader_prints_its_summary() {
    assert_eq!(
        points(10, 0).batches(4).shuffled(0).to_string(),
        "10 examples in 3 batches of 4 (the last of 2), shuffled; the first holds [4] of f32, [] of u32"
    );
}
