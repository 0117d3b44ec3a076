use crate::support::*;
use omega_kernels::Array;
use omega_kernels::ops::sampling::{Penalties, Sampling, penalize, sample};

fn list<T: omega_kernels::Element>(values: &[T]) -> Array {
    Array::from_slice(values, &[values.len()], device()).unwrap()
}

fn sampled(logits: &[f32], sampling: Sampling, uniform: f64) -> Option<u32> {
    let choice = sample(&list(logits), sampling, uniform).unwrap().to_vec::<u32>().unwrap();
    (choice[1] == 1).then_some(choice[0])
}

fn plain_sample(
    logits: &[f32],
    Sampling { temperature, top_k, top_p, min_p }: Sampling,
    uniform: f64,
) -> u32 {
    let mut tokens = Vec::from_iter(0..logits.len());
    if top_k < logits.len() || top_p < 1.0 {
        tokens.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
        tokens.truncate(top_k);
    }
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    let weight = |token: usize| (f64::from(logits[token] - highest) / temperature).exp();
    let reaching = |tokens: &[usize], share: f64| {
        let (goal, mut sum) = (share * tokens.iter().map(|&token| weight(token)).sum::<f64>(), 0.0);
        tokens.iter().position(|&token| (sum += weight(token), sum >= goal).1).unwrap()
    };
    if top_p < 1.0 {
        tokens.truncate(reaching(&tokens, top_p) + 1);
    }
    tokens.retain(|&token| weight(token) > 0.0 && weight(token) >= min_p);
    tokens[reaching(&tokens, uniform)] as u32
}

#[test]
fn tokens_are_those_of_a_plain_loop() {
    for mut rng in cases(sized(300, 48)) {
        let (len, is_coarse) = (rng.pick(&[1, 2, 33, 200, sized(50_257, 1100)]), rng.one_in(3));
        let logit = |token| match 8.0 * rng.real() as f32 {
            _ if token > 0 && rng.one_in(9) => f32::NEG_INFINITY,
            logit if is_coarse => logit.round(),
            logit => logit,
        };
        let logits: Vec<_> = (0..len).map(logit).collect();
        let sampling = Sampling {
            temperature: rng.pick(&[1.0, 0.7, 3.0]),
            top_k: rng.pick(&[usize::MAX, usize::MAX, 1, 40]),
            top_p: rng.pick(&[1.0, 1.0, 0.91, 0.313]),
            min_p: rng.pick(&[0.0, 0.0, 0.05]),
        };
        let uniform = rng.real().abs();
        let wanted = plain_sample(&logits, sampling, uniform);
        assert_eq!(sampled(&logits, sampling, uniform), Some(wanted), "{len} {sampling:?} {uniform}");
    }
}

#[test]
fn the_ends_of_the_range_give_tokens_that_have_a_weight() {
    let mut logits = [f32::NEG_INFINITY; 70];
    [3, 20, 40, 65].into_iter().for_each(|token| logits[token] = 1.0);
    let half = Sampling { top_p: 0.5, ..Sampling::PLAIN };
    for (sampling, uniform, wanted) in
        [(Sampling::PLAIN, 0.0, 3), (Sampling::PLAIN, 0.5, 20), (Sampling::PLAIN, 1.0, 65), (half, 1.0, 20)]
    {
        assert_eq!(sampled(&logits, sampling, uniform), Some(wanted));
    }
}

#[test]
fn greedy_takes_the_first_highest_and_bad_logits_give_no_token() {
    let greedy = Sampling { temperature: 0.0, ..Sampling::PLAIN };
    let mut logits = vec![-1.0; 2100];
    (logits[2051], logits[1027], logits[1030]) = (2.0, 2.0, 2.0);
    assert_eq!(sampled(&logits, greedy, 0.9), Some(1027));
    for bad in [[0.0, f32::NAN], [f32::INFINITY, 0.0], [f32::NEG_INFINITY; 2]] {
        assert_eq!([greedy, Sampling::PLAIN].map(|sampling| sampled(&bad, sampling, 0.5)), [None; 2]);
    }
    assert_refused(sample(&list(&[1.0f32]), Sampling { top_k: 0, ..greedy }, 0.5), "top-k");
}

#[test]
fn penalties_follow_the_tokens_so_far() {
    const NO: f32 = f32::NEG_INFINITY;
    let (logits, none) = ([4.0, -4.0, 2.0, 1.0], Penalties { repetition: 1.0, ngram: 0, banned: &[] });
    for (tokens, rules, wanted) in [
        (&[0u32, 1, 0, 9][..], Penalties { repetition: 2.0, ..none }, [2.0, -8.0, 2.0, 1.0]),
        (&[0, 1, 2, 0, 3, 0], Penalties { ngram: 2, ..none }, [4.0, NO, 2.0, NO]),
        (&[0, 1, 2, 0, 1], Penalties { ngram: 3, ..none }, [4.0, -4.0, NO, 1.0]),
        (&[0], Penalties { ngram: 3, ..none }, logits),
        (
            &[2, 1],
            Penalties { banned: &[&[0], &[], &[1, 3], &[0, 2], &[0, 2, 1, 1], &[9]], ..none },
            [NO, -4.0, 2.0, NO],
        ),
        (&[0, 1, 2], Penalties { repetition: 2.0, ngram: 1, banned: &[&[3]] }, [2.0, -8.0, 1.0, 1.0]),
        (&[], Penalties { ngram: 1, banned: &[&[3]], ..none }, [4.0, -4.0, 2.0, NO]),
    ] {
        let found = penalize(&list(&logits), &list(tokens), rules).unwrap();
        assert_eq!(found.to_vec::<f32>().unwrap(), wanted, "{tokens:?} {rules:?}");
    }
}
