//! A run knows its own text, down to one token.

use omega::data::text::{Corpus, Vocabulary};
use omega::models::{ChatTemplate, Instructions, Message, Role, WordContexts};
use omega::train::Checkpoints;

use super::*;

const ROWS: usize = 1000;

/// `data(false)` and `data(true)` differ in one place.
#[track_caller]
fn assert_told_apart<D: Dataset>(data: impl Fn(bool) -> D) {
    let folder = tempfile::tempdir().unwrap();
    let run = |is_changed| {
        let loss = |model: &Linear<1, 1>, _: &D::Batch, cx: &Ctx| model.weight.get(cx).sum_all();
        let (mut model, checkpoints) = (Linear::new(), Checkpoints::new(folder.path()).every(1).resume(true));
        let mut trainer =
            Trainer::custom(&mut model, Sgd::new(0.1), loss).steps(1).checkpoints(checkpoints).quiet();
        trainer.fit(&data(is_changed).batches(2)).map(drop)
    };
    run(false).unwrap();
    run(false).unwrap();
    assert_error(run(true), &["other data"]);
}

/// 1 for each row, or 2 for a changed one.
fn ones(is_changed: bool) -> impl Iterator<Item = u32> {
    (0..ROWS).map(move |row| 1 + u32::from(is_changed && row == 503))
}

fn corpus(is_changed: bool) -> Corpus {
    ones(is_changed).map(|id| [0, id, 2]).collect()
}

#[test]
fn padded_rows_with_their_labels_and_prompts() {
    assert_told_apart(|changed| corpus(changed).padded());
    assert_told_apart(|changed| corpus(false).padded().labelled(ones(changed).collect()).unwrap());
    let prompts = |changed| ones(changed).map(|len| len as usize).collect();
    assert_told_apart(|changed| {
        corpus(false).padded().next_tokens().after_prompts(prompts(changed)).unwrap()
    });
}

#[test]
fn windows_and_word_contexts() {
    assert_told_apart(|changed| corpus(changed).stream().windows(4).unwrap());
    assert_told_apart(|changed| corpus(changed).stream().random_windows(4).unwrap());
    let tokenizer = Vocabulary::words().without_special_tokens().fit(&"a b c").unwrap();
    assert_told_apart(|changed| WordContexts::new(&corpus(changed), &tokenizer).unwrap().subsample(1.0));
}

#[test]
fn replies() {
    let (tokenizer, template) = (Vocabulary::characters().fit(&"12").unwrap(), ChatTemplate::new("<", ">"));
    assert_told_apart(|changed| {
        let all = Instructions::new(
            ones(changed).map(|reply| vec![Message::new(Role::Assistant, reply.to_string())]),
        );
        all.unwrap().encode(&tokenizer, &template, 99).unwrap()
    });
}
