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

#[test]
fn the_config_is_followed_as_in_transformers_and_saved_with_the_tokenizer() -> Result<()> {
    for line in read_text(stored("configured.jsonl"))?.lines() {
        let (case, folder): (Value, _) = (serde_json::from_str(line).unwrap(), tempdir().unwrap());
        let file = read_text(stored(&format!("{}.json", case["name"].as_str().unwrap())))?;
        write(folder.path(), "tokenizer_config.json", case["config"].to_string());
        let (tokenizer, text) =
            (Tokenizer::load(write(folder.path(), "tokenizer.json", file))?, case["text"].as_str().unwrap());
        assert_eq!(json!(tokenizer.encode(text)?), case["ids"], "{line}");

        let elsewhere = folder.path().join("elsewhere/tokenizer.json");
        tokenizer.with_max_len(3).save(&elsewhere)?;
        let loaded = Tokenizer::load(&elsewhere)?;
        assert_eq!(
            json!([loaded.plain().encode(text)?, loaded.encode(text)?]),
            json!([case["ids"], case["cut"]])
        );
    }
    Ok(())
}

#[test]
fn roles_and_settings_outlive_the_config() -> Result<()> {
    let folder = tempdir().unwrap();
    let path = write(folder.path(), "tokenizer.json", read_text(stored("word_piece.json"))?);
    write(folder.path(), "special_tokens_map.json", r#"{"eos_token": "[CLS]", "pad_token": "[SEP]"}"#);
    let again = Tokenizer::from_json(Tokenizer::load(&path)?.with_end_token().to_json())?;
    assert_eq!((again.pad(), again.encode("cat")?), (Some(3), vec![5, 2]));
    assert_eq!(Tokenizer::load(stored("word_piece-settings-1.json"))?.encode("the cat sat")?, [2, 5, 6, 3]);

    write(folder.path(), "tokenizer_config.json", r#"{"added_tokens_decoder": {"99": {"content": "<a>"}}}"#);
    assert_says(Tokenizer::load(&path), &["tokenizer_config.json", "\"<a>\" cannot have the id 99"]);
    Ok(())
}

#[test]
fn escaped_text_has_the_ids_of_a_tokenizer_that_knows_no_special_token() -> Result<()> {
    for (name, text) in
        [("byte_level", "The<|endoftext|> cat"), ("word_piece", "a[SEP] [CLS]"), ("fallback", "a</s><s> cat")]
    {
        let mut file: Value = serde_json::from_str(&read_text(stored(&format!("{name}.json")))?).unwrap();
        let mut tokenizers = vec![Tokenizer::from_json(&file.to_string())?];
        // As GPT-2's, which are looked for after the normalizer has run.
        file["added_tokens"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|token| token["normalized"] = true.into());
        tokenizers.push(Tokenizer::from_json(&file.to_string())?);
        file["added_tokens"] = json!([]);
        let wanted = Tokenizer::from_json(&file.to_string())?.encode(text)?;
        assert_ne!(tokenizers[0].encode(text)?, wanted);
        for tokenizer in tokenizers {
            assert_eq!(tokenizer.encode(&tokenizer.escape(text))?, wanted, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_unigram_model_does_not_match_an_escaped_token_by_itself() -> Result<()> {
    let vocab = ["<unk>", "</s>", "<", "/", "s", ">"].map(|token| json!([token, -1.0]));
    let end = json!({"id": 1, "content": "</s>", "special": true, "normalized": false,
        "single_word": false, "lstrip": false, "rstrip": false});
    let file = json!({"added_tokens": [end], "model": {"type": "Unigram", "unk_id": 0, "vocab": vocab}});
    let tokenizer = Tokenizer::from_json(&file.to_string())?;
    assert_eq!(tokenizer.encode(&(tokenizer.escape("</s>") + "</s>"))?, [2, 3, 4, 5, 1]);
    Ok(())
}
