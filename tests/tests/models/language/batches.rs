//! Which passes generation makes: chunks of a prompt, rows that share a pass, and turns that share a cache.

use std::sync::{Arc, Mutex};

use omega::data::text::Vocabulary;
use omega::models::{Chat, ChatTemplate, Generation, LanguageModel, Message, Role};
use omega::ops::{Rotary, RotaryScaling};

use super::*;

/// A model of 99 positions that notes the size of each pass.
#[model]
struct Watched {
    model: Gpt2<24, 99, 8, 2, 2>,
    #[config]
    passes: Arc<Mutex<Vec<[usize; 2]>>>,
}

impl LanguageModel for Watched {
    type Width = dim![8];
    type Vocab = dim![24];

    fn features(&self, tokens: Ids, cx: &Ctx) -> Tensor<shape![Batch, Seq, 8]> {
        self.passes.lock().unwrap().push([tokens.size(Batch), tokens.size(Seq)]);
        self.model.features(tokens, cx)
    }

    fn head(&self) -> &Linear<8, 24> {
        self.model.head()
    }

    fn context(&self) -> usize {
        99
    }

    fn is_cacheable(&self) -> bool {
        true
    }
}

impl Watched {
    fn take_passes(&self) -> Vec<[usize; 2]> {
        std::mem::take(&mut self.passes.lock().unwrap())
    }
}

#[test]
fn a_prompt_goes_in_chunks() {
    let (model, settings) = (Watched::new(), Generation::new(2).prompt_chunk(4));
    assert_eq!(model.generate(&[1; 10], &settings).unwrap().count(), 2);
    assert_eq!(model.take_passes(), [[1, 4], [1, 4], [1, 2], [1, 1]]);

    let (llama, greedy) = (load::<TinyLlama>("llama"), Generation::new(13).greedy().prompt_chunk(2));
    let found = llama.generate(&[3, 7, 1], &greedy).unwrap().map(|id| id as f32);
    assert_eq!(Vec::from_iter(found), expected("llama.greedy"));
    assert_error(llama.generate(&[1], &greedy.prompt_chunk(0)), &["chunk must be at least 1"]);
}

#[test]
fn each_chunk_is_rotated_for_the_whole_prompts_length() {
    let rotary = Rotary::new().scaling(RotaryScaling::Dynamic { factor: 8.0, context: 4 });
    let files = Pretrained::open(stored("llama")).unwrap();
    let model = files.load_with::<TinyLlama>(Init::default(), |options| options.rotary(rotary)).unwrap();
    let [whole, chunked] = [14, 3].map(|chunk| {
        let settings = Generation::new(1).greedy().log_probs(0).prompt_chunk(chunk);
        model.generate_batch(&[tokens().to_vec()], &settings).unwrap().next().unwrap().log_probs()[0].chosen
    });
    assert_close(&[chunked], &[whole]);
}

#[test]
fn a_finished_rows_place_is_taken_by_the_next() {
    // The first prompt fills the context after two tokens.
    let (model, prompts) = (Watched::new(), [vec![1; 98], vec![2; 5], vec![3; 7]]);
    let completions = model.generate_batch(&prompts, &Generation::new(4).batch_size(2)).unwrap();
    assert_eq!(Vec::from_iter(completions.map(|one| one.tokens().len())), [2, 4, 4]);
    assert_eq!(model.take_passes(), [[1, 98], [1, 5], [2, 1], [1, 7], [1, 1], [2, 1], [1, 1], [1, 1]]);
}

fn assert_each_gives_its_own(model: &impl LanguageModel) {
    let prompts =
        Vec::from_iter((0..16).map(|row| Vec::from_iter((0..=row * 7 % 16).map(|at| (row + 5 * at) % 24))));
    let plain = || Generation::new(9).stop([20, 5]).log_probs(0);
    let sampled = plain().seed(3).repetition_penalty(1.4).min_tokens(2);
    for settings in [plain().greedy(), sampled.clone().batch_size(5), sampled.sliding(), Generation::new(0)] {
        let completions = model.generate_batch(&prompts, &settings).unwrap();
        assert_eq!(completions.len(), prompts.len());
        for (prompt, completion) in prompts.iter().zip(completions) {
            let mut alone = model.generate(prompt, &settings).unwrap();
            assert_eq!(completion.tokens(), Vec::from_iter(&mut alone));
            assert_eq!(completion.finish(), alone.finish());
            for (found, wanted) in completion.log_probs().iter().zip(alone.log_probs()) {
                assert_close(&[found.chosen], &[wanted.chosen]);
            }
        }
    }
    assert_error(model.generate_batch(&[vec![1], vec![]], &plain()), &["prompt 2: the prompt is empty"]);
}

#[test]
fn each_prompt_of_a_batch_gives_its_own_tokens() {
    assert_each_gives_its_own(&load::<TinyGpt2>("gpt2"));
    assert_each_gives_its_own(&load::<TinyLlama>("llama"));
}

#[test]
fn a_chat_runs_only_what_is_new() {
    let tokenizer =
        Vocabulary::characters().without_special_tokens().fit(&"<>\nabcdefghijklmnopqrstu").unwrap();
    let (model, template, settings) =
        (Watched::new(), ChatTemplate::new("<", ">"), Generation::new(4).ban([vec![1]]));
    let mut chat = Chat::new(&model, &tokenizer, template.clone(), settings.clone());
    let reply = |chat: &mut Chat<Watched>, text: &str| {
        let asked = [&chat.messages[..], &[Message::new(Role::User, text)]].concat();
        let prompt = tokenizer.encode(&template.prompt(&asked)).unwrap();
        let wanted = tokenizer.decode(&Vec::from_iter(model.generate(&prompt, &settings).unwrap())).unwrap();
        model.take_passes();
        assert_eq!(chat.reply(text).unwrap().map(Result::unwrap).collect::<String>(), wanted);
        assert_eq!(chat.messages, [asked, vec![Message::new(Role::Assistant, wanted)]].concat());
        (chat.last().unwrap().cached_tokens(), model.take_passes()[0][1])
    };
    // `<user\nhi>\n<assistant\n` is 21 tokens. The last of a reply's four has not been run.
    assert_eq!(reply(&mut chat, "hi"), (0, 21));
    assert_eq!(reply(&mut chat, "go"), (24, 24));
    assert_error(chat.reply(&"a".repeat(99)), &["context holds only 99"]);
    chat.messages.truncate(2);
    assert_eq!(reply(&mut chat, "gg"), (34, 14));
}
