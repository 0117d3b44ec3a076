//! Word2Vec against PyTorch (tests/tools/word2vec.py), and its examples against their distributions.

use omega::data::Samples;
use omega::data::text::Vocabulary;
use omega::models::{Word2Vec, WordBatch, WordContexts};
use omega::prelude::*;
use omega::{DType, Result};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models/stored/word2vec.safetensors");

#[test]
fn losses_gradients_and_neighbours_are_pytorchs() -> Result<()> {
    let (stored, model) = (omega::io::load_tensors(STORED)?, Word2Vec::<9, 4>::new());
    model.input.weight.set(&stored["input.weight"].clone().into_typed()?)?;
    model.output.weight.set(&stored["output.weight"].clone().into_typed()?)?;
    let ids = |name: &str| stored[name].cast(DType::U32);
    let batch: WordBatch =
        (ids("context").into_typed()?, stored["mask"].clone().into_typed()?, ids("candidates").into_typed()?);
    let assert_close = |found: Vec<f32>, name: &str| {
        let expected = stored[name].to_vec::<f32>();
        assert_eq!(found.len(), expected.len(), "{name}");
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5), "{name}: {found:?}");
    };
    let cx = Ctx::train(0);
    for (name, loss) in
        [("skip_gram", model.skip_gram_loss(&batch, &cx)), ("cbow", model.cbow_loss(&batch, &cx))]
    {
        assert_close(loss.to_vec(), name);
        let grads = loss.backward();
        assert_close(grads.get(&model.input.weight).unwrap().to_vec(), &format!("{name}.input"));
        assert_close(grads.get(&model.output.weight).unwrap().to_vec(), &format!("{name}.output"));
    }
    let (words, similarities): (Vec<_>, _) = model.nearest(2, 3).into_iter().unzip();
    assert_eq!((words, model.nearest(2, 99).len()), (ids("nearest").to_vec(), 8));
    assert_close(similarities, "similarities");
    Ok(())
}

#[test]
fn a_context_keeps_to_its_row_and_window_and_passes_over_unknown_words() -> Result<()> {
    let tokenizer = Vocabulary::words().fit(&"a b c d e f g")?;
    let corpus = tokenizer.encode_all(&["a b ? c d", "", "e f", "g"])?;
    let data = WordContexts::new(&corpus, &tokenizer)?.subsample(1.0).window(2);
    let (contexts, mask, candidates) = data.batch(&Samples::train(0..200, 0, 0))?;
    let (contexts, mask, mut seen) = (contexts.to_vec(), mask.to_vec(), std::collections::BTreeSet::new());
    for (row, candidates) in candidates.to_vec().chunks(6).enumerate() {
        let context = (4 * row..4 * row + 4).filter(|&place| mask[place]).map(|place| contexts[place]);
        let words: Vec<u32> = candidates[..1].iter().copied().chain(context).collect();
        seen.insert(tokenizer.decode_with_special_tokens(&words)?.replace(' ', ""));
        assert!(candidates[1..].iter().all(|&noise| noise != candidates[0] && !tokenizer.is_special(noise)));
    }
    assert_eq!(Vec::from_iter(seen).join(" "), "ab abc bac bacd cbad cbd dc dcb ef fe g");
    assert_eq!(data.len(), 7);
    assert!(WordContexts::new(&tokenizer.encode_all(&["a a ?", "b"])?, &tokenizer).is_err());
    Ok(())
}

#[test]
fn frequent_words_are_thinned_and_noise_follows_the_counts() -> Result<()> {
    let text = "a ".repeat(81) + &"b ".repeat(16) + "c c c";
    let tokenizer = Vocabulary::words().without_special_tokens().fit(&text)?;
    let data = WordContexts::new(&tokenizer.encode_all(&text)?, &tokenizer)?.subsample(0.04).negatives(1);
    let pairs = data.batch(&Samples::train(0..4000, 0, 0))?.2.to_vec();
    let count = |word, noise| pairs.chunks(2).filter(|pair| pair == &[word, noise]).count() as f64;
    // Of a count n, 4 + sqrt(4n) are kept: 22, 12 and all 3. As noise, a is to b as 27 to 8.
    assert_eq!(data.len(), 37);
    assert!(((count(0, 1) + count(0, 2)) / 4000.0 - 22.0 / 37.0).abs() < 0.03);
    assert!((count(2, 0) / (count(2, 0) + count(2, 1)) - 27.0 / 35.0).abs() < 0.07);
    Ok(())
}
