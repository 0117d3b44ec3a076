use omega::Random;
use omega::data::InMemory;
use omega::data::text::{BatchEncoding, Ids, Mask};
use omega::loss::{CrossEntropy, IGNORE};
use omega::models::sizes::Labels;
use omega::models::{
    AutoMaskedLm, AutoQuestionAnswerer, AutoSequenceClassifier, AutoTextEncoder, AutoTokenClassifier, Lora,
    Pretrained, SentencePipeline, SentenceTransformer,
};
use omega::prelude::*;
use serde_json::json;

use crate::{assert_close, assert_error, assert_stored, changed, expected, files, load, losses, reloaded};

const FAMILIES: [&str; 4] = ["bert", "distilbert", "roberta", "mpnet"];
const LABELS: [&str; 3] = ["low", "middle", "high"];

fn rows(values: [[u32; 7]; 2]) -> Ids {
    Ids::from_vec(values.concat(), &[2, 7]).unwrap()
}

fn padded(ids: [[u32; 7]; 2], segments: [[u32; 7]; 2]) -> BatchEncoding {
    BatchEncoding::new(rows(ids), rows(segments), rows(ids).ne(1))
}

fn input() -> BatchEncoding {
    padded([[0, 7, 20, 2, 9, 4, 2], [0, 11, 22, 5, 2, 1, 1]], [[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0, 0]])
}

fn targets() -> Ids {
    rows([[0, 2, 1, IGNORE, 1, 0, 2], [2, 2, IGNORE, 1, 0, IGNORE, IGNORE]])
}

fn per_row(values: [u32; 2]) -> Tensor<shape![Batch], u32> {
    Tensor::from_vec(values.into(), &[2]).unwrap()
}

#[test]
fn each_family_gives_transformers_features_and_keeps_its_head_when_saved() {
    for family in FAMILIES.into_iter().chain(["xlm-roberta"]) {
        let name = format!("{family}_sequence");
        let model: AutoTextEncoder = load(&name);
        assert_eq!(model.family().model_type(), family);
        for model in [reloaded(&model, &name), model] {
            assert_stored(&model.predict(input()).to_vec()[..12 * 9], &format!("{name}.features"));
        }
    }
}

#[test]
fn mpnet_has_the_right_bias_at_every_distance() {
    let ids = Ids::from_vec((0..138).map(|place| 5 + place % 17).collect(), &[1, 138]).unwrap();
    let mask: Mask = ids.ne(1);
    assert_stored(&load::<AutoTextEncoder>("mpnet_sequence").predict((ids, mask)).to_vec(), "mpnet_long");
}

#[test]
fn sequence_classifiers_load_train_and_save() {
    let on_left = padded(
        [[0, 7, 20, 2, 9, 4, 2], [1, 1, 0, 11, 22, 5, 2]],
        [[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 1, 1]],
    );
    for name in FAMILIES.into_iter().chain(["xlm-roberta"]).map(|family| format!("{family}_sequence")) {
        let mut model: AutoSequenceClassifier = load(&name);
        for input in [input(), on_left.clone()] {
            assert_stored(&model.predict(input).to_vec(), &format!("{name}.logits"));
        }
        let found = losses(&mut model, |model| {
            cross_entropy(&model.forward(input(), &Ctx::eval()), &per_row([2, 0]))
        });
        assert_stored(&found, &format!("{name}.losses"));
        let again = reloaded(&model, &name);
        assert_eq!(again.labels(), LABELS);
        assert_close(&again.predict(input()).to_vec(), &model.predict(input()).to_vec(), &name);
    }
}

#[test]
fn token_classifiers_load_train_and_save() {
    for name in FAMILIES.map(|family| format!("{family}_token")) {
        let mut model: AutoTokenClassifier = reloaded(&load(&name), &name);
        assert_eq!(model.labels(), LABELS);
        assert_close(
            &model.predict(input()).to_vec()[..12 * 3],
            &expected(&format!("{name}.logits"))[..12 * 3],
            &name,
        );
        let found = losses(&mut model, |model| {
            CrossEntropy::new().ignore(IGNORE).of(&model.forward(input(), &Ctx::eval()), &targets()).mean()
        });
        assert_stored(&found, &format!("{name}.losses"));
    }
}

#[test]
fn question_answerers_load_train_and_save() {
    for name in FAMILIES.map(|family| format!("{family}_span")) {
        let mut model: AutoQuestionAnswerer = reloaded(&load(&name), &name);
        let ((starts, ends), spans) = (model.predict(input()), (per_row([4, 1]), per_row([5, 3])));
        assert_stored(&[starts.to_vec(), ends.to_vec()].concat(), &format!("{name}.logits"));
        let found = losses(&mut model, |model| {
            AutoQuestionAnswerer::loss(&model.forward(input(), &Ctx::eval()), &spans)
        });
        assert_stored(&found, &format!("{name}.losses"));
    }
}

#[test]
fn masked_language_models_load_train_and_save() {
    for name in FAMILIES.map(|family| format!("{family}_masked")) {
        let mut model: AutoMaskedLm = reloaded(&load(&name), &name);
        assert_close(
            &model.predict(input()).to_vec()[..12 * 23],
            &expected(&format!("{name}.logits"))[..12 * 23],
            &name,
        );
        let found = losses(&mut model, |model| {
            CrossEntropy::new().ignore(IGNORE).of(&model.forward(input(), &Ctx::eval()), &targets()).mean()
        });
        assert_stored(&found, &format!("{name}.losses"));
    }
}

#[test]
fn a_new_head_is_saved_as_transformers_saves_its_own() {
    for family in FAMILIES {
        let (encoder, like) = (|task| load(&format!("{family}_{task}")), |task| format!("{family}_{task}"));
        reloaded(
            &AutoSequenceClassifier::from_encoder(encoder("sequence"), &LABELS, 0).unwrap(),
            &like("sequence"),
        );
        reloaded(&AutoTokenClassifier::from_encoder(encoder("masked"), &LABELS, 0).unwrap(), &like("token"));
        reloaded(&AutoQuestionAnswerer::from_encoder(encoder("token"), 0).unwrap(), &like("span"));
        reloaded(&AutoMaskedLm::from_encoder(encoder("span"), 0).unwrap(), &like("masked"));
    }
}

#[test]
fn the_trainer_fits_a_new_head_which_is_saved_with_its_tokenizer() -> omega::Result<()> {
    let (source, folder) = (files("bert_masked"), tempfile::tempdir().unwrap());
    let mut model = AutoSequenceClassifier::from_encoder(source.load(Device::CPU)?, &["cat", "dog"], 0)?;
    let texts = source.tokenizer()?.with_special_tokens().encode_all(&["the cat sat", "a dog ran far"])?;
    let data = texts.padded().labelled(vec![0, 1])?.batches(2);
    Trainer::new(&mut model, AdamW::new(2e-2), cross_entropy).epochs(40).quiet().fit(&data)?;
    source.save(&model, &folder)?;

    let saved = Pretrained::open(&folder)?;
    let input = BatchEncoding::texts(&saved.tokenizer()?, &["the cat sat", "a dog ran far"])?;
    let model: AutoSequenceClassifier = saved.load(Device::CPU)?;
    assert_eq!(model.labels(), ["cat", "dog"]);
    assert_eq!(model.predict(input).argmax(Last).to_vec(), [0, 1]);
    Ok(())
}

#[test]
fn the_trainer_fits_pairs_to_their_scores_and_their_spans() -> omega::Result<()> {
    let mut reranker = AutoSequenceClassifier::from_encoder(load("mpnet_span"), &["relevant"], 0)?;
    Lora::new(2).attach(&mut reranker.encoder, &["attention"])?;
    let data = InMemory::new((input(), Tensor::from_vec(vec![0.0_f32, 1.0], &[2, 1])?))?.batches(2);
    let loss =
        |logits: &Tensor<(Batch, Labels)>, wanted: &Tensor<(Batch, Labels)>| bce_with_logits(logits, wanted);
    Trainer::new(&mut reranker, AdamW::new(3e-2), loss).epochs(40).quiet().fit(&data)?;
    assert_eq!(reranker.predict(input()).gt(0.0).to_vec(), [false, true]);

    let mut answerer = AutoQuestionAnswerer::from_encoder(load("distilbert_span"), 0)?;
    let data = InMemory::new((input(), (per_row([4, 1]), per_row([5, 3]))))?.batches(2);
    Trainer::new(&mut answerer, AdamW::new(3e-2), AutoQuestionAnswerer::loss)
        .epochs(60)
        .quiet()
        .fit(&data)?;
    let (starts, ends) = answerer.predict(input());
    assert_eq!([starts, ends].map(|logits| logits.argmax(Last).to_vec()), [[4, 1], [5, 3]]);
    Ok(())
}

#[test]
fn an_answer_is_the_best_span_as_the_context_spells_it() {
    let (tokenizer, context) = (files("bert_span").tokenizer().unwrap(), "Café cats sat on the mat.");
    assert_stored(
        &BatchEncoding::pair(&tokenizer, "Who sat?", context).unwrap().ids.cast::<f32>().to_vec(),
        "answer.ids",
    );
    let model: AutoQuestionAnswerer = load("bert_span");
    let (answer, span) =
        (model.answer(&tokenizer, "Who sat?", context).unwrap(), expected("answer.characters"));
    let wanted: String = context.chars().take(span[1] as usize).skip(span[0] as usize).collect();
    assert_eq!((&answer.text[..], &context[answer.span]), (&wanted[..], &wanted[..]));
    assert_stored(&[answer.score], "answer.score");
    assert_error(model.answer(&tokenizer, "Who sat?", " "), "the context has no tokens");
    assert_error(model.answer(&tokenizer, "Who sat?", &"cat ".repeat(19)), "row 1 has 25 tokens");
}

#[test]
fn a_cross_encoder_ranks_more_documents_than_a_batch_holds() {
    let words = std::fs::read_to_string(crate::stored("reranker/vocab.txt")).unwrap();
    let documents: Vec<_> =
        words.lines().skip(5).zip(0..).map(|(word, n)| "the cat sat ".repeat(n % 3) + word).collect();
    let tokenizer = files("reranker").tokenizer().unwrap();
    let mut ranked =
        load::<AutoSequenceClassifier>("reranker").rank(&tokenizer, "who sat?", &documents).unwrap();
    assert!(ranked.is_sorted_by(|one, other| one.1 >= other.1));
    ranked.sort_by_key(|&(index, _)| index);
    assert_stored(&ranked.iter().map(|&(_, score)| score).collect::<Vec<_>>(), "reranker");
    assert_error(
        load::<AutoSequenceClassifier>("bert_sequence").rank(&tokenizer, "", &[""]),
        "needs one label",
    );
}

#[test]
fn a_sentence_model_follows_its_prompts_length_pooling_and_normalisation() {
    let (files, texts) = (files("sentences"), ["A dog ran.", "", "The cats sat on a mat. The dog ran far."]);
    let mut model = SentenceTransformer::load(&files, Device::CPU).unwrap();
    assert_stored(&model.encode(&texts).unwrap().to_vec(), "sentences.plain");
    assert_eq!(model.encode(&texts[..0]).unwrap().dims(), [0, 9]);
    model.pipeline = SentencePipeline::with_prompt_name(&files, "query").unwrap();
    assert_stored(&model.encode(&texts).unwrap().to_vec(), "sentences.query");
    assert_error(SentencePipeline::with_prompt_name(&files, "qeury"), r#"no prompt named "qeury""#);
}

#[test]
fn masking_chooses_only_ordinary_tokens_in_berts_shares() {
    let tokenizer = files("bert_masked").tokenizer().unwrap();
    let texts: Vec<_> = (0..1000).map(|row| "cat ".repeat(if row == 0 { 22 } else { 20 })).collect();
    let whole = BatchEncoding::texts(&tokenizer, &texts).unwrap();
    let (masked, targets) = whole.mask_tokens(&tokenizer, 0.15, &mut Random::new(0)).unwrap();
    let (mut chosen, mut hidden) = (0.0_f64, 0.0);
    for ((before, after), target) in
        whole.ids.to_vec().into_iter().zip(masked.ids.to_vec()).zip(targets.to_vec())
    {
        assert!(if target == IGNORE { before == after } else { before == 6 && target == 6 });
        chosen += f64::from(target != IGNORE);
        hidden += f64::from(after == 4);
    }
    assert!(
        (chosen / 20_000.0 - 0.15).abs() < 0.01 && (hidden / chosen - 0.8).abs() < 0.03,
        "{chosen} {hidden}"
    );
}

#[test]
fn a_vocabulary_follows_its_settings_and_robertas_context_lacks_two_positions() {
    let (_folder, cased) = changed("bert_token", "tokenizer_config.json", json!({ "do_lower_case": false }));
    assert_eq!(cased.tokenizer().unwrap().encode("Catting [MASK]").unwrap(), [21, 22, 4]);
    assert_eq!(files("bert_token").tokenizer().unwrap().encode("Catting").unwrap(), [6, 22]);
    let japanese = json!({ "tokenizer_class": "BertJapaneseTokenizer" });
    assert_error(changed("bert_token", "tokenizer_config.json", japanese).1.tokenizer(), "no tokenizer.json");

    let (folder, roberta) = changed("roberta_token", "config.json", json!({}));
    std::fs::copy(crate::stored("sentences/tokenizer.json"), folder.path().join("tokenizer.json")).unwrap();
    let (tokenizer, model) = (roberta.tokenizer().unwrap(), load::<AutoTextEncoder>("roberta_token"));
    assert_eq!(
        model.predict(BatchEncoding::text(&tokenizer, &"cat ".repeat(20)).unwrap()).dims(),
        [1, 22, 9]
    );
    assert_error(BatchEncoding::text(&tokenizer, &"cat ".repeat(21)), "holds only 22");
}

#[test]
fn what_cannot_be_followed_is_refused() {
    for (name, settings, problem) in [
        (
            "bert",
            json!({ "model_type": "t5" }),
            r#"["bert", "distilbert", "mpnet", "roberta", "xlm-roberta"]"#,
        ),
        ("bert", json!({ "architectures": ["BertForSequenceClassification"] }), "BertForTokenClassification"),
        ("bert", json!({ "id2label": { "0": "a", "1": "b", "3": "c" } }), "a name for each number"),
        ("bert", json!({ "id2label": null, "num_labels": 1u64 << 40 }), "`num_labels`"),
        ("roberta", json!({ "position_embedding_type": "relative_key" }), "`position_embedding_type`"),
        ("distilbert", json!({ "n_layers": 1u64 << 40 }), "`n_layers`"),
        ("distilbert", json!({ "n_heads": 2 }), "cannot split a width of 9 into 2 heads"),
        ("mpnet", json!({ "relative_attention_num_buckets": 8 }), "`relative_attention_num_buckets`"),
    ] {
        let (_folder, files) = changed(&format!("{name}_token"), "config.json", settings);
        assert_error(files.load::<AutoTokenClassifier>(Device::CPU), problem);
    }
}
