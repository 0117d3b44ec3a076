use omega::data::text::Vocabulary;
use omega::models::{Finish, Generation, LanguageModel};

use super::*;

/// Its logits are its bias, plus its weight times the number of tokens that it is given.
#[model]
struct Counter {
    #[init(init = Initializer::Zeros)]
    head: Linear<1, 6>,
}

impl LanguageModel for Counter {
    type Width = dim![1];
    type Vocab = dim![6];

    fn features(&self, tokens: Ids, _: &Ctx) -> Tensor<shape![Batch, Seq, 1]> {
        Tensor::full(tokens.dims(), tokens.size(Seq) as f32)
    }

    fn head(&self) -> &Linear<1, 6> {
        &self.head
    }

    fn context(&self) -> usize {
        usize::MAX
    }
}

fn counter(logits: [f32; 6]) -> Counter {
    let model = Counter::new();
    model.head.bias.as_ref().unwrap().set(&Tensor::from(logits)).unwrap();
    model
}

fn run(model: &impl LanguageModel, prompt: &[u32], settings: Generation) -> (Vec<u32>, Option<Finish>) {
    let mut generated = model.generate(prompt, &settings).unwrap();
    (generated.by_ref().collect(), generated.finish())
}

#[test]
fn tokens_come_as_often_as_transformers_filters_say() {
    const DRAWS: usize = 2000;
    let (model, plain) = (counter([0.5, 2.0, -1.0, 1.5, 0.0, 1.0]), || Generation::new(DRAWS).seed(1));
    for (name, settings) in [
        ("plain", plain()),
        ("temperature", plain().temperature(0.5)),
        ("top_k", plain().top_k(3)),
        ("top_p", plain().top_p(0.88)),
        ("all", plain().temperature(0.5).top_k(3).top_p(0.88)),
    ] {
        let (tokens, _) = run(&model, &[0], settings);
        for (token, probability) in (0..).zip(expected(&format!("sampling.{name}"))) {
            let share = tokens.iter().filter(|&&drawn| drawn == token).count() as f32 / DRAWS as f32;
            let deviation = (probability * (1.0 - probability) / DRAWS as f32).sqrt();
            assert!((share - probability).abs() <= 4.0 * deviation, "{name}: {share} for {probability}");
        }
    }
}

#[test]
fn a_seed_decides_the_draws_and_narrow_filters_are_greedy() {
    let model = counter([0.5, 2.0, -1.0, 1.5, f32::NEG_INFINITY, 1.0]);
    let draws = |settings: Generation| run(&model, &[0], settings).0;
    let plain = || Generation::new(30);
    assert_eq!(draws(plain().seed(3)), draws(plain().seed(3)));
    assert_ne!(draws(plain().seed(3)), draws(plain().seed(4)));
    assert!(!draws(plain().temperature(1e9)).contains(&4));
    for narrow in [plain().greedy(), plain().top_k(1), plain().top_p(1e-9), plain().temperature(1e-300)] {
        assert_eq!(draws(narrow), [1; 30]);
    }
}

#[test]
fn a_model_that_keeps_no_state_is_given_every_token() {
    let model = counter([2.5, 0.0, 0.0, 0.0, 0.0, 0.0]);
    model.head.weight.set(&Tensor::from([[0.0], [1.0], [0.0], [0.0], [0.0], [0.0]])).unwrap();
    assert_eq!(run(&model, &[5], Generation::new(4).greedy()).0, [0, 0, 1, 1]);
}

#[test]
fn generation_says_why_it_ends() {
    let (model, greedy) = (load::<TinyLlama>("llama"), |count| Generation::new(count).greedy());
    let all: Vec<u32> = expected("llama.greedy").iter().map(|&id| id as u32).collect();
    assert_eq!(run(&model, &[3, 7, 1], greedy(0)), (vec![], Some(Finish::Length)));
    assert_eq!(run(&model, &[3, 7, 1], greedy(4)), (all[..4].into(), Some(Finish::Length)));
    let first = all.iter().position(|&id| id == all[3]).unwrap();
    assert_eq!(run(&model, &[3, 7, 1], greedy(9).stop([all[3]])), (all[..=first].into(), Some(Finish::Stop)));
    // All 16 positions are used, and the last of them predicts one token more.
    let (tokens, finish) = run(&model, &[3, 7, 1], greedy(99));
    assert_eq!((tokens.len(), &tokens[..13], finish), (14, &all[..], Some(Finish::ContextFull)));
}

#[test]
fn sliding_forgets_the_start() {
    let (model, prompt) = (load::<TinyGpt2>("gpt2"), (0..20).collect::<Vec<u32>>());
    let (tokens, finish) = run(&model, &prompt, Generation::new(30).greedy().sliding());
    assert_eq!((tokens.len(), finish), (30, Some(Finish::Length)));
    assert_eq!(tokens[..1], run(&model, &prompt[4..], Generation::new(1).greedy()).0);
    let newer_half = [&prompt[13..], &tokens[..1]].concat();
    assert_eq!(tokens[1..10], run(&model, &newer_half, Generation::new(9).greedy()).0);
}

#[test]
fn bad_prompts_and_settings_are_errors() {
    let (model, plain) = (TinyGpt2::new(), || Generation::new(1));
    assert_error(model.generate(&[], &plain()), &["the prompt is empty"]);
    assert_error(model.generate(&[1; 17], &plain()), &["17 tokens", "only 16"]);
    assert_error(model.generate(&[1, 24], &plain()), &["the token 24", "only 24"]);
    assert_error(model.generate(&[1], &plain().temperature(f64::NAN)), &["temperature", "NaN"]);
    assert_error(model.generate(&[1], &plain().top_k(0)), &["top-k"]);
    assert_error(model.generate(&[1], &plain().top_p(1.5)), &["top-p", "1.5"]);
}

#[test]
fn text_comes_in_pieces_without_the_stop_token() {
    let tokenizer = Vocabulary::characters().without_special_tokens().fit(&"abc你好🙂").unwrap();
    let (model, settings) = (counter([0.0; 6]), Generation::new(99).seed(5).stop([2]));
    let mut generated = model.generate(&[0], &settings).unwrap();
    let pieces: Vec<String> = generated.text(&tokenizer).map(Result::unwrap).collect();
    let (last, others) = generated.tokens().split_last().unwrap();
    assert!(*last == 2 && others.len() > 1);
    assert_eq!((pieces.len(), pieces.concat()), (others.len(), tokenizer.decode(others).unwrap()));
}

#[test]
fn log_probabilities_are_the_models_own() {
    let logits = [0.5, 2.0, -1.0, 1.5, 0.0, 1.0];
    let log_sum = logits.iter().map(|logit: &f32| logit.exp()).sum::<f32>().ln();
    let (model, settings) =
        (counter(logits), Generation::new(9).temperature(3.0).ban([vec![1]]).log_probs(2));
    for settings in [settings.clone(), settings.beams(2)] {
        let mut generated = model.generate(&[0], &settings).unwrap();
        let tokens: Vec<u32> = generated.by_ref().collect();
        assert_eq!(generated.log_probs().len(), 9);
        for (token, step) in tokens.into_iter().zip(generated.log_probs()) {
            let [(1, first), (3, second)] = step.top[..] else { panic!("{step:?}") };
            assert_close(
                &[step.chosen, first, second],
                &[logits[token as usize], 2.0, 1.5].map(|x| x - log_sum),
            );
        }
    }
}

#[test]
fn the_text_ends_before_the_first_stop_string() {
    let tokenizer = Vocabulary::characters().without_special_tokens().fit(&"abc你好🙂").unwrap();
    let (model, plain) = (counter([0.0; 6]), Generation::new(60).seed(5));
    let whole = tokenizer.decode(&run(&model, &[0], plain.clone()).0).unwrap();
    let part = |start, len| whole.chars().skip(start).take(len).collect::<String>();
    // The last case is held back at the end, and then turns out to be no stop string.
    for stop in [part(20, 4), part(0, 1), part(57, 3), part(57, 3) + "?"] {
        let settings = plain.clone().stop_strings(&tokenizer, ["never", &stop]);
        let (wanted, finish, spent) = match whole.split_once(&stop) {
            Some((before, _)) => (before, Finish::StopString, before.chars().count() + stop.chars().count()),
            None => (&*whole, Finish::Length, 60),
        };
        let mut generated = model.generate(&[0], &settings).unwrap();
        let text: String = generated.text(&tokenizer).map(Result::unwrap).collect();
        assert_eq!((&*text, generated.finish(), generated.tokens().len()), (wanted, Some(finish), spent));
        let completion = model.generate_batch(&[[0]], &settings).unwrap().next().unwrap();
        assert_eq!(completion.text(&tokenizer).unwrap(), wanted);
    }
    assert_error(model.generate(&[0], &plain.stop_strings(&tokenizer, [""])), &["stop string is empty"]);
}

#[test]
fn a_cache_of_16_bits_changes_only_the_last_digits() {
    let model = load::<TinyLlama>("llama");
    let log_probs = |dtype| {
        let settings = Generation::new(13).greedy().log_probs(0).cache_dtype(dtype);
        let completion = model.generate_batch(&[[3, 7, 1]], &settings).unwrap().next().unwrap();
        assert_eq!(Vec::from_iter(completion.tokens().iter().map(|&id| id as f32)), expected("llama.greedy"));
        Vec::from_iter(completion.log_probs().iter().map(|step| step.chosen))
    };
    for (dtype, allowed) in [(DType::F16, 5e-3), (DType::Bf16, 5e-2)] {
        let pairs = log_probs(dtype).into_iter().zip(log_probs(DType::F32));
        let largest = pairs.map(|(rounded, exact)| (rounded - exact).abs()).fold(0.0, f32::max);
        assert!(largest > 0.0 && largest < allowed, "{dtype}: {largest}");
    }
    assert_error(model.generate(&[1], &Generation::new(1).cache_dtype(DType::U8)), &["not u8"]);
}
