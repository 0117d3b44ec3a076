//! The mixture-of-experts GPT, the LSTM language model and the encoder-decoder against their twins in PyTorch.

use omega::data::text::Ids;
use omega::models::{EncoderDecoderOf, Generation, LanguageModel, LstmLmOf, MoeGptOf};
use omega::prelude::*;

use crate::support::{Stored, check_layer, device, forward, loaded, typed, with};

type Moe = MoeGptOf<Const<7>, 6, 4, 3, 2, 2, 3, 2>;
type Recurrent = LstmLmOf<Const<7>, 3, 4, 2>;
type Translator = EncoderDecoderOf<Const<7>, Const<5>, 4, 3, 2, 2>;

fn stored() -> Stored {
    Stored::new(include_bytes!("stored/sequence_models.safetensors"))
}

fn moe() -> Moe {
    with::<Moe>(|options| options.noisy(false))
}

fn row(tokens: &[u32]) -> Ids {
    Ids::from_slice(tokens, &[1, tokens.len()], device()).unwrap()
}

#[test]
fn the_mixture_of_experts_gpt_matches() {
    check_layer(&stored(), "moe gpt", moe(), forward::<shape![Batch, Seq], u32, _>);
}

#[test]
fn the_lstm_language_model_matches() {
    check_layer(&stored(), "lstm", Recurrent::new(), forward::<shape![Batch, Seq], u32, _>);
}

#[test]
fn the_encoder_decoder_matches() {
    check_layer(
        &stored(),
        "encoder-decoder",
        with::<Translator>(|options| options.dropout(0.0)),
        |model, x, cx| model.forward(((typed(&x[0]), typed(&x[1])), typed(&x[2])), cx).into_dyn(),
    );
}

/// `tokens` and then `count` more, each the argmax after a whole pass over those before it.
fn without_a_cache<V: Dim>(
    mut tokens: Vec<u32>,
    count: usize,
    logits: impl Fn(Ids) -> Tensor<(Batch, Seq, V)>,
) -> Vec<u32> {
    for _ in 0..count {
        tokens.extend(logits(row(&tokens)).argmax(Last).to_vec().last());
    }
    tokens
}

#[test]
fn generation_follows_whole_passes() {
    fn check<M: LanguageModel + Layer<Ids, Out = Tensor<shape![Batch, Seq, 7]>>>(model: M) {
        for prompt in [[0, 1], [5, 3]] {
            let found: Vec<_> = model.generate(&prompt, &Generation::new(4).greedy()).unwrap().collect();
            assert_eq!(found, without_a_cache(prompt.into(), 4, |tokens| model.predict(tokens))[2..]);
        }
    }
    check(loaded(&stored(), "moe gpt", moe()));
    check(loaded(&stored(), "lstm", Recurrent::new()));
}

#[test]
fn a_source_gives_the_same_logits_wherever_its_padding_is() {
    let model = Translator::seeded(3).to(device()).unwrap();
    let logits = |source: &[u32]| model.predict(((row(source), row(source).ne(0)), row(&[0, 3]))).to_vec();
    for padded in [[0, 0, 5, 2], [0, 5, 2, 0], [5, 2, 0, 0]] {
        assert!(logits(&padded).iter().zip(logits(&[5, 2])).all(|(a, b)| (a - b).abs() < 1e-5), "{padded:?}");
    }
}

#[test]
fn a_padded_batch_translates_as_each_row_does_alone() {
    let model = Translator::seeded(3).to(device()).unwrap();
    let sources: [&[u32]; 2] = [&[1, 2, 6], &[5]];
    let alone = sources.map(|source| {
        let source = (row(source), row(source).ge(0));
        without_a_cache(vec![0], 6, |target| model.predict((source.clone(), target))).split_off(1)
    });
    let padded = Ids::from_slice(&[1, 2, 6, 5, 0, 0], &[2, 3], device()).unwrap();
    for end in 0..5 {
        let until_end =
            |tokens: &Vec<u32>| Vec::from_iter(tokens.iter().copied().take_while(|&token| token != end));
        assert_eq!(
            model.translate((padded.clone(), padded.ne(0)), 0, end, 6),
            alone.each_ref().map(until_end)
        );
    }
}
