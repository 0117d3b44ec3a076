//! Generation gives the tokens of a plain loop over the whole sequence, whatever the layers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use omega::Random;
use omega::data::text::Ids;
use omega::models::{Generation, LanguageModel};
use omega::nn::LinearOf;
use omega::ops::Rotary;
use omega::prelude::*;

type Features = Tensor<shape![Batch, Seq, 8]>;

/// Runs the layers that `plan` names, in that order.
#[model]
struct Mix {
    embed: Embedding<24, 8>,
    #[init(causal = true, rotary = Some(Rotary::new()))]
    causal: MultiheadAttention<8, 2>,
    open: MultiheadAttention<8, 2>,
    lstm: Lstm<8, 8>,
    both_ways: BiLstm<8, 4>,
    experts: MixtureOfExperts<8, SwiGlu<8, 8>, 3, 2>,
    positions: SinusoidalPositions,
    pointwise: Conv1d<8, 8, 1>,
    near: Conv1d<8, 8, 3>,
    far: Conv1d<8, 8, 3, 1, 40, 1, 40>,
    group: GroupNorm<2, 8>,
    head: Linear<8, 24>,
    #[config]
    plan: Vec<u64>,
    #[config]
    longest: std::sync::Arc<AtomicUsize>,
}

/// The layers before this one keep a state, or need none.
const CACHEABLE: u64 = 6;
const LAYERS: u64 = 16;

impl Mix {
    fn layer(&self, layer: u64, x: &Features, cx: &Ctx) -> Features {
        let (len, channels) = (x.size(Seq), x.transpose());
        match layer {
            0 => self.causal.forward(x.clone(), cx),
            1 => self.lstm.forward(x.clone(), cx),
            2 => self.experts.forward(x.clone(), cx),
            3 => self.positions.forward(x.clone(), cx),
            4 => self.pointwise.forward(channels, cx).transpose(),
            5 => {
                let mut before = cx.carried::<Option<Features>>();
                let earlier =
                    before.as_deref().cloned().flatten().unwrap_or_else(|| Features::zeros(&[1, 1]));
                let padded = earlier.concat(x, Seq);
                before.iter_mut().for_each(|before| **before = Some(padded.narrow(Seq, len, 1)));
                padded.narrow(Seq, 0, len)
            }
            6 => self.near.forward(channels.pad(Last, 2, 0, 0.0), cx).transpose(),
            7 => self.far.forward(channels, cx).transpose(),
            8 => self.open.forward(x.clone(), cx),
            9 => self.both_ways.forward(x.clone(), cx),
            10 => x.pad(Seq, 45, 0, 0.0).narrow(Seq, 0, len),
            11 => x.cumsum(Seq).sin(),
            12 => x.mean_keep(Seq) - x,
            13 => self.group.forward(channels, cx).transpose(),
            14 => x.rotary(0, Rotary::new()),
            _ => x * (len as f32).cos(),
        }
    }
}

impl LanguageModel for Mix {
    type Width = Const<8>;
    type Vocab = Const<24>;

    fn features(&self, tokens: Ids, cx: &Ctx) -> Features {
        self.longest.store(tokens.size(Seq), Relaxed);
        self.plan.iter().fold(self.embed.forward(tokens, cx), |x, &layer| self.layer(layer, &x, cx) * 3.0 + x)
    }

    fn head(&self) -> &LinearOf<Const<8>, Const<24>> {
        &self.head
    }

    fn context(&self) -> usize {
        usize::MAX
    }
}

#[test]
fn cached_and_uncached_generation_agree_on_any_mix_of_layers() -> omega::Result<()> {
    let mut random = Random::new(4);
    for round in 0..2 * LAYERS {
        let mut model = Mix::seeded(round);
        model.plan = vec![0, round % LAYERS, random.bits() % if round < LAYERS { CACHEABLE } else { LAYERS }];
        random.shuffle(&mut model.plan);
        // The far layers start to matter only during the generation.
        let mut tokens: Vec<u32> = (0..38).map(|_| (random.bits() % 24) as u32).collect();
        let found: Vec<u32> = model.generate(&tokens, &Generation::new(12).greedy())?.collect();
        let uses_cache = model.longest.load(Relaxed) == 1;
        assert_eq!(uses_cache, model.plan.iter().all(|&layer| layer < CACHEABLE), "{:?}", model.plan);

        for _ in 0..12 {
            let features =
                model.features(Ids::from_vec(tokens.clone(), &[1, tokens.len()])?, &Ctx::eval().no_grad());
            tokens.push(model.head.predict(features.select(Seq, tokens.len() - 1)).argmax(Last).to_vec()[0]);
        }
        assert_eq!(found, tokens[38..], "{:?}", model.plan);

        let (greedy, prompts) =
            (Generation::new(3).greedy().prompt_chunk(16), [&tokens[..38], &tokens[..45]]);
        let batch: Vec<_> =
            model.generate_batch(&prompts, &greedy)?.map(|one| one.tokens().to_vec()).collect();
        assert_eq!(batch, [&tokens[38..41], &tokens[45..48]], "{:?}", model.plan);
        let mut generated = model.generate(&tokens[..44], &greedy)?;
        generated.next();
        for len in [47, 40] {
            generated.restart(&tokens[..len], &greedy)?;
            assert_eq!(generated.next(), Some(tokens[len]), "{:?}", model.plan);
        }
    }
    Ok(())
}
