//! Padded rows, and windows of a stream.

use omega::Result;
use omega::data::Samples;
use omega::data::text::{Corpus, Stream, Vocabulary};
use omega::loss::IGNORE;
use omega::prelude::*;

use crate::assert_says;

fn corpus() -> Corpus {
    [&[5, 6, 7, 8][..], &[9, 10], &[]].into_iter().collect()
}

#[test]
fn rows_are_padded_or_cut_with_their_masks_and_labels() -> Result<()> {
    let ((ids, mask), labels) = corpus().padded().labelled(vec![3, 4, 5])?.batch(&Samples::eval([1, 0]))?;
    assert_eq!((ids.to_vec(), labels.to_vec()), (vec![9, 10, 0, 0, 5, 6, 7, 8], vec![4, 3]));
    assert_eq!(mask.cast::<u8>().to_vec(), [1, 1, 0, 0, 1, 1, 1, 1]);

    let (ids, mask) = corpus().padded().to_len(3).on_left().batch(&Samples::eval(0..3))?;
    assert_eq!(ids.to_vec(), [5, 6, 7, 0, 9, 10, 0, 0, 0]);
    assert_eq!(mask.cast::<u8>().to_vec(), [1, 1, 1, 0, 1, 1, 0, 0, 0]);

    assert_eq!(corpus().padded().batch(&Samples::eval([2]))?.1.to_vec(), [false]);
    assert_says(corpus().padded().labelled(vec![0]), &["1 labels for 3 rows"]);
    Ok(())
}

#[test]
fn padding_and_prompts_are_no_targets() -> Result<()> {
    let (data, all) = (corpus().padded().next_tokens(), Samples::eval(0..3));
    let (ids, targets) = data.batch(&all)?;
    assert_eq!(ids.to_vec(), [5, 6, 7, 9, 0, 0, 0, 0, 0]);
    assert_eq!(targets.to_vec(), [6, 7, 8, 10, IGNORE, IGNORE, IGNORE, IGNORE, IGNORE]);
    let (_, targets) = data.after_prompts(vec![2, 1, 0])?.batch(&all)?;
    assert_eq!(targets.to_vec()[..4], [IGNORE, 7, 8, 10]);
    Ok(())
}

#[test]
fn consecutive_windows_have_every_target_once() -> Result<()> {
    for len in 2..12 {
        let windows = Stream::from((0..len).collect::<Vec<_>>()).windows(4)?;
        let (ids, targets) = windows.batch(&Samples::eval(0..windows.len()))?;
        let pairs = ids.to_vec().into_iter().zip(targets.to_vec()).filter(|&(_, target)| target != IGNORE);
        assert!(pairs.eq((1..len).map(|target| (target - 1, target))));
        assert_eq!(windows.drop_last().len(), (len as usize - 1) / 4);
    }
    Ok(())
}

#[test]
fn random_windows_reach_every_place_of_their_part_only() -> Result<()> {
    let (train, valid) = Stream::from((0..20).collect::<Vec<_>>()).split(0.62);
    assert_eq!((train.ids().len(), valid.split(0.5).1.ids()), (12, &[16, 17, 18, 19][..]));
    let loader = valid.random_windows(3)?.count(60).batches(60).shuffled(1);
    let epoch = |epoch| loader.epoch(epoch).next().unwrap().map(|(ids, next)| (ids.to_vec(), next.to_vec()));
    let (ids, targets) = epoch(0)?;
    assert!(ids.iter().zip(&targets).all(|(id, target)| id + 1 == *target));
    let starts: std::collections::BTreeSet<u32> = ids.chunks(3).map(|window| window[0]).collect();
    assert!(starts.into_iter().eq(12..=16));
    assert!(epoch(0)?.0 == ids && epoch(1)?.0 != ids);
    assert_says(valid.random_windows(8), &["at least 9 tokens", "has 8"]);
    Ok(())
}

#[test]
fn a_causal_model_never_sees_padding_before_its_tokens() -> Result<()> {
    let (ids, targets) = corpus().padded().on_left().next_tokens().batch(&Samples::eval(0..2))?;
    assert_eq!((ids.to_vec(), targets.to_vec()), (vec![5, 6, 7, 9, 0, 0], vec![6, 7, 8, 10, IGNORE, IGNORE]));
    Ok(())
}

#[test]
fn a_text_too_long_for_the_model_is_an_error_with_the_numbers() -> Result<()> {
    let (texts, all) = (["a".into(), "a ".repeat(600)], Samples::eval(0..2));
    let tokenizer = Vocabulary::words().fit(&texts)?.for_context(512);
    let corpus = tokenizer.encode_all(&texts)?;
    assert_says(corpus.padded().batch(&all), &["row 2 has 600 tokens", "only 512"]);
    assert_says(corpus.padded().next_tokens().batch(&all), &["row 2 has 600 tokens"]);
    assert_says(corpus.padded().to_len(513).batch(&all), &["padded to 513"]);
    assert_says(corpus.stream().windows(513), &["513 tokens", "only 512"]);
    assert_eq!(tokenizer.with_max_len(512).encode_all(&texts)?.padded().batch(&all)?.0.dims(), [2, 512]);
    Ok(())
}
