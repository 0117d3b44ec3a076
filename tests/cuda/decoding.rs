//! Generation on a GPU, which samples there and runs one token ahead of the host.

use omega::DType;
use omega::models::{Finish, Generation, Gpt2, LanguageModel};
use omega::prelude::*;

use crate::device;

pub type Tiny = Gpt2<40, 8, 8, 2, 1>;

/// Its weights are large enough for the tokens so far to matter.
pub fn tiny(device: Device) -> Tiny {
    let model = Tiny::seeded(1);
    model.for_each_param(|_, param| param.set(&(param.value() * 3.0)).unwrap());
    model.to(device).unwrap()
}

#[test]
fn tokens_and_their_end_are_the_cpus() {
    let (models, plain) = ([Device::CPU, device()].map(tiny), Generation::new(4).seed(3));
    let second = models[0].generate(&[1, 2], &plain).unwrap().nth(1).unwrap();
    for (settings, finish) in [
        (plain.clone().greedy().no_repeat_ngram(1), Finish::Length),
        (plain.clone().stop([second]), Finish::Stop),
        (plain.stop([second]).min_tokens(4).top_k(9).repetition_penalty(1.5), Finish::Length),
        (Generation::new(20).temperature(0.5).top_p(0.8), Finish::ContextFull),
        (Generation::new(9).min_p(0.2).sliding(), Finish::Length),
    ] {
        let [wanted, found] = models.each_ref().map(|model| {
            let mut generated = model.generate(&[1, 2], &settings).unwrap();
            (Vec::from_iter(&mut generated), generated.finish())
        });
        assert_eq!((&found, found.1), (&wanted, Some(finish)), "{settings:?}");
    }
}

#[test]
#[should_panic(expected = "logits are not finite")]
fn logits_that_are_not_finite_give_no_token() {
    let model = tiny(device());
    model.lm_head.weight.set(&(model.lm_head.weight.value() * f32::NAN)).unwrap();
    model.generate(&[1], &Generation::new(3)).unwrap().next();
}

#[test]
fn batches_beams_and_rounded_caches_are_the_cpus() {
    let (models, plain) = ([Device::CPU, device()].map(tiny), Generation::new(3).seed(3).log_probs(1));
    let [f16, bf16] = [DType::F16, DType::Bf16].map(|dtype| plain.clone().cache_dtype(dtype));
    for settings in [f16.prompt_chunk(2), bf16, plain.beams(2)] {
        let [wanted, found] = models.each_ref().map(|model| {
            let completions = model.generate_batch(&[&[1, 2, 3][..], &[4]], &settings).unwrap();
            Vec::from_iter(completions.map(|completion| completion.tokens().to_vec()))
        });
        assert_eq!(found, wanted, "{settings:?}");
    }
}
