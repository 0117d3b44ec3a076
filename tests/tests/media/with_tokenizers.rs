//! Hugging Face's `tokenizer.json`, against Python's `tokenizers`.

use omega::Result;
use omega::data::text::Tokenizer;
use omega::io::read_text;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{assert_says, stored, write};

/// Each stored tokenizer, with what Python made of each text.
fn cases() -> Vec<(Tokenizer, Value)> {
    let all: Value = serde_json::from_str(&read_text(stored("encoded.json")).unwrap()).unwrap();
    let rows = |name| {
        let tokenizer = Tokenizer::load(stored(&format!("{name}.json"))).unwrap();
        all[name].as_array().unwrap().iter().map(move |row| (tokenizer.clone(), row.clone()))
    };
    ["byte_level", "word_piece", "fallback"].into_iter().flat_map(rows).collect()
}

#[test]
fn ids_and_texts_are_pythons() -> Result<()> {
    for (plain, expected) in cases() {
        let (text, framed) = (expected["text"].as_str().unwrap(), plain.with_special_tokens());
        let found = json!({
            "text": text,
            "plain": plain.encode(text)?,
            "framed": framed.encode_all(&text)?.row(0),
            "cut": framed.with_max_len(10).encode(text)?,
            "pair": framed.with_max_len(10).encode_pair(text, "The cat sat on the mat.")?,
            "decoded": plain.decode(&framed.encode(text)?)?,
            "shown": plain.decode_with_special_tokens(&framed.encode(text)?)?,
        });
        assert_eq!((found, plain.stated_max_len()), (expected, Some(4)));
    }
    Ok(())
}

#[test]
fn decoding_one_id_at_a_time_never_splits_a_character() -> Result<()> {
    for (tokenizer, expected) in cases() {
        let mut decoder = tokenizer.decoder(&[])?;
        let ids = tokenizer.with_special_tokens().encode(expected["text"].as_str().unwrap())?;
        let text = ids.into_iter().map(|id| decoder.push(id)).collect::<Result<String>>()?;
        assert_eq!((json!(text), decoder.finish()?), (expected["decoded"].clone(), String::new()));
    }
    let tokenizer = Tokenizer::load(stored("byte_level.json"))?;
    let (cat, mut decoder) = (tokenizer.encode("猫")?, tokenizer.decoder(&tokenizer.encode("a")?)?);
    assert_eq!([0, 1, 2, 0].map(|i| decoder.push(cat[i]).unwrap()), ["", "", "猫", ""]);
    assert_eq!(decoder.finish()?, "\u{fffd}");
    Ok(())
}

#[test]
fn special_tokens_are_known_by_their_usual_names_or_by_the_config() -> Result<()> {
    let (folder, bert) = (tempdir().unwrap(), Tokenizer::load(stored("word_piece.json"))?);
    assert_eq!([bert.pad(), bert.unknown(), bert.start(), bert.end()], [0, 1, 2, 3].map(Some));
    assert_eq!(
        (bert.len(), bert.id("[SEP]"), bert.is_special(3), bert.is_special(4)),
        (14, Some(3), true, false)
    );
    assert_eq!(bert.encode("cat[SEP]")?, [5, 3]);

    let path = folder.path().join("tokenizer.json");
    bert.save(&path)?;
    write(folder.path(), "tokenizer_config.json", r#"{"eos_token": {"content": "."}, "bos_token": "the"}"#);
    let configured = Tokenizer::load(&path)?;
    assert_eq!((configured.start(), configured.with_end_token().encode("cat")?), (Some(4), vec![5, 10]));
    write(folder.path(), "tokenizer_config.json", "{");
    assert_says(Tokenizer::load(&path), &["tokenizer_config.json", "line 1"]);
    Ok(())
}

#[test]
fn dropout_in_the_file_does_not_make_ids_random() -> Result<()> {
    let sound = Tokenizer::load(stored("byte_level.json"))?;
    let dropping = Tokenizer::from_json(&sound.to_json().replace("\"dropout\":null", "\"dropout\":0.9"))?;
    assert_ne!(dropping.to_json(), sound.to_json());
    assert_eq!(dropping.encode("The cat sat on the mat.")?, sound.encode("The cat sat on the mat.")?);
    Ok(())
}
