//! A sequence in pieces gives what it gives whole.

use super::*;
use omega::module::Past;
use omega::nn::KvCache;
use omega::ops::Rotary;

type Features = Tensor<shape![Batch, Seq, 8]>;

network! {
    struct Mixed: [Batch, Seq, 8] -> [Batch, Seq, 8] {
        LearnedPositions<99, 8>, SinusoidalPositions,
        [TransformerEncoderLayer<8, 2, 12, 1>; 2](causal = true, rotary = Some(Rotary::new())),
        Lstm<8, 6, 2>, Gru<6, 8>,
    }
}

fn assert_same_in_pieces(run: impl Fn(Features, &Ctx) -> Features) -> Past {
    let (x, cx, mut past) = (Features::normal(&[2, 70], 0), Ctx::eval().no_grad(), Past::new());
    let pieces = [3, 1, 1, 58, 1, 1, 5].map(|len| {
        let piece = x.narrow(Seq, past.len(), len);
        past.advance(len, &cx, |cx| run(piece, cx))
    });
    assert_close(&Tensor::concat_all(&pieces, Seq).to_vec(), &run(x, &cx).to_vec());
    past
}

#[test]
fn a_network_carries_on_with_no_code_of_its_own() {
    let model = Mixed::new();
    let mut past = assert_same_in_pieces(|x, cx| model.forward(x, cx));
    assert_eq!(past.states_mut::<KvCache>().map(|cache| cache.len()).collect::<Vec<_>>(), [70, 70]);
}

#[test]
fn a_decoder_carries_on_and_a_layer_may_run_twice() {
    let (layer, memory) = (TransformerDecoderLayer::<8, 2, 12>::new(), Features::normal(&[2, 5], 1));
    assert_same_in_pieces(|x, cx| (0..2).fold(x, |x, _| layer.forward((x, memory.clone()), cx)));
}

#[test]
fn a_layer_of_the_users_keeps_its_own_state() {
    assert_same_in_pieces(|x, cx| {
        let mut sums = x.cumsum(Seq);
        if let Some(mut earlier) = cx.carried::<Option<Tensor<shape![Batch, One, 8]>>>() {
            sums = earlier.iter().fold(sums, |sums, earlier| sums + earlier);
            *earlier = Some(sums.select(Seq, x.size(Seq) - 1).unsqueeze(At::<1>));
        }
        sums
    });
}

#[test]
#[should_panic(expected = "this pass runs other layers than the first did")]
fn a_past_belongs_to_one_model() {
    let (x, cx, mut past) = (Features::zeros(&[1, 1]), Ctx::eval(), Past::new());
    past.advance(1, &cx, |cx| Gru::<8, 8>::new().forward(x.clone(), cx));
    past.advance(1, &cx, |cx| Mixed::new().forward(x, cx));
}

#[test]
fn a_cache_follows_a_new_memory() {
    let (layer, cx, mut cache) = (TransformerDecoderLayer::<8, 2, 12>::new(), Ctx::eval(), KvCache::new());
    let [x, old, new] = [0, 1, 2].map(|seed| Features::normal(&[2, 3], seed));
    layer.forward_with(x.clone(), &old, None, None, Some(&mut cache), &cx);
    cache.truncate(0);
    let found = layer.forward_with(x.clone(), &new, None, None, Some(&mut cache), &cx);
    assert_close(&found.to_vec(), &layer.forward((x, new), &cx).to_vec());
}
