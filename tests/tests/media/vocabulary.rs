//! Splitting, numbering, saving, and reading text files.

use omega::data::text::{Lines, Tokenizer, Vocabulary};
use omega::io::{read_text, read_text_as};
use tempfile::tempdir;

use crate::{assert_says, stored, write};

fn all_tokens(tokenizer: &Tokenizer) -> Vec<String> {
    (0..).map_while(|id| tokenizer.token(id)).collect()
}

/// The tokens of `text`, with bars between them.
fn split(vocabulary: Vocabulary, text: &str) -> String {
    let tokenizer = vocabulary.fit(&text).unwrap();
    let tokens: Vec<_> =
        tokenizer.encode(text).unwrap().iter().map(|&id| tokenizer.token(id).unwrap()).collect();
    tokens.join("|")
}

#[test]
fn words_are_found_in_any_script() {
    for (text, expected) in [
        ("Don't pay\u{a0}3.50,  naïve\tcafé!", "Don't|pay|3.50|,|naïve|café|!"),
        ("“don’t”", "\"|don't|\""),
        ("Привет, мир", "Привет|,|мир"),
        ("我爱猫。", "我|爱|猫|。"),
        ("猫はコーヒーが好き", "猫|は|コーヒー|が|好|き"),
        ("กินน้ำ\u{200b}ดี", "กิ|น|น้ำ|ดี"),
        ("नमस्ते दुनिया।", "नमस्ते|दुनिया|।"),
        ("hi👩‍👩‍👧🇯🇵👍🏽", "hi|👩‍👩‍👧|🇯🇵|👍🏽"),
        ("cafe\u{301} café", "café|café"),
    ] {
        assert_eq!(split(Vocabulary::words(), text), expected);
    }
    assert_eq!(split(Vocabulary::words().lowercase(), "ΟΔΟΣ Über"), "οδος|über");
    assert_eq!(split(Vocabulary::spaced(), "我 喜欢 <unk> a,b"), "我|喜欢|<unk>|a,b");
}

#[test]
fn characters_keep_their_marks_and_give_the_text_back() {
    assert_eq!(split(Vocabulary::characters(), "a कि\n👍🏽น้ำ"), "a| |कि|\n|👍🏽|น้ำ");
    let text = "To be,\n\n  or 不是 🐈‍⬛";
    let tokenizer = Vocabulary::characters().fit(&text).unwrap();
    assert_eq!(tokenizer.decode(&tokenizer.encode(text).unwrap()).unwrap(), text);
}

#[test]
fn tokens_go_by_count_and_then_by_code_point() {
    let texts = ["d c b", "c b a", "c z"];
    let tokens = |vocabulary: Vocabulary| all_tokens(&vocabulary.fit(&texts).unwrap()).join(" ");
    assert_eq!(tokens(Vocabulary::words()), "<pad> <unk> <s> </s> c b a d z");
    assert_eq!(tokens(Vocabulary::words().min_count(2)), "<pad> <unk> <s> </s> c b");
    assert_eq!(tokens(Vocabulary::words().max_size(7)), "<pad> <unk> <s> </s> c b a");
    assert_eq!(tokens(Vocabulary::words().max_size(2).without_special_tokens()), "c b");
    assert_says(Vocabulary::words().max_size(4).fit(&texts), &["at most 4", "4 special"]);
}

#[test]
fn special_tokens_are_added_and_shown_only_when_asked() -> omega::Result<()> {
    let plain = Vocabulary::words().fit(&"a b c 我 爱")?;
    let framed = plain.with_special_tokens();
    assert_eq!([plain.pad(), plain.unknown(), plain.start(), plain.end()], [0, 1, 2, 3].map(Some));
    assert_eq!(plain.encode("a new c")?, [4, 1, 6]);
    assert_eq!(framed.encode("a new c")?, [2, 4, 1, 6, 3]);
    assert_eq!(framed.with_max_len(3).encode("a b c")?, [2, 4, 3]);
    assert_eq!(plain.with_end_token().with_max_len(3).encode("a b c")?, [4, 5, 3]);
    assert_eq!(framed.with_end_token().encode("a")?, [2, 4, 3]);
    let pair = framed.with_max_len(6).encode_pair("a b c", "c")?;
    assert_eq!(pair, (vec![2, 4, 5, 3, 6, 3], vec![0, 0, 0, 0, 1, 1]));
    assert_says(framed.with_max_len(1).encode("a"), &["length of 1", "2 special"]);

    assert_eq!(plain.decode(&[2, 4, 1, 7, 8, 6, 3, 0])?, "a 我爱 c");
    assert_eq!(plain.decode_with_special_tokens(&[2, 4, 1, 3, 0])?, "<s> a <unk> </s> <pad>");
    assert_says(plain.decode(&[9]), &["no id 9", "9 tokens"]);
    Ok(())
}

#[test]
fn without_an_unknown_token_the_first_stranger_is_named() {
    let tokenizer = Vocabulary::characters().without_special_tokens().fit(&"ab").unwrap();
    assert_says(tokenizer.encode_all(&["ab", "bxy", "z"]), &["row 2", "\"x\""]);
}

#[test]
fn decoding_one_id_at_a_time_keeps_the_spaces() -> omega::Result<()> {
    let mut decoder = Vocabulary::words().fit(&"a b 我 爱")?.decoder(&[4])?;
    assert_says(decoder.push(99), &["no id 99"]);
    let pieces = [5, 0, 6, 7, 4].map(|id| decoder.push(id).unwrap());
    assert_eq!(pieces, [" b", "", " 我", "爱", " a"]);
    assert_eq!(decoder.finish()?, "");
    Ok(())
}

#[test]
fn the_first_version_of_the_file_is_written_and_read() -> omega::Result<()> {
    let (folder, fixture) = (tempdir().unwrap(), stored("vocabulary-v1.json"));
    let path = folder.path().join("vocabulary.json");
    Vocabulary::words().lowercase().fit(&"The cat, the \"猫\"")?.save(&path)?;
    assert_eq!(read_text(&path)?, read_text(&fixture)?);
    assert_eq!(Tokenizer::load(&fixture)?.with_special_tokens().encode("THE dog 猫")?, [2, 5, 1, 8, 3]);
    let decomposed = Tokenizer::from_json(&read_text(&fixture)?.replace("cat", "cafe\u{301}"))?;
    assert_eq!(decomposed.encode("café")?, [7]);
    Ok(())
}

#[test]
fn a_saved_tokenizer_encodes_as_it_did() -> omega::Result<()> {
    let (folder, fixture) = (tempdir().unwrap(), stored("vocabulary-v2.json"));
    let (path, plain) = (folder.path().join("v.json"), Tokenizer::load(stored("vocabulary-v1.json"))?);
    for (tokenizer, ids) in [
        (plain.with_special_tokens(), &[2, 5, 7, 8, 3][..]),
        (plain.with_end_token(), &[5, 7, 8, 3]),
        (plain.with_max_len(2), &[5, 7]),
        (Tokenizer::load(&fixture)?.plain(), &[5, 7, 8]),
        (plain.with_special_tokens().with_max_len(4), &[2, 5, 7, 3]),
    ] {
        tokenizer.save(&path)?;
        assert_eq!(Tokenizer::load(&path)?.encode("The cat 猫")?, ids);
    }
    assert_eq!(read_text(&path)?, read_text(&fixture)?);
    Ok(())
}

#[test]
fn escaped_text_is_never_a_special_token() -> omega::Result<()> {
    let spaced = Vocabulary::spaced().fit(&"a")?;
    assert_eq!(spaced.encode(&format!("<s> {}", spaced.escape("a </s>")))?, [2, 4, 1]);
    let letters = Vocabulary::characters().fit(&"</s>")?;
    assert_eq!(letters.decode(&letters.encode(&letters.escape("</s>"))?)?, "</s>");
    Ok(())
}

#[test]
fn an_unsound_file_is_refused_by_name() {
    let (folder, sound) = (tempdir().unwrap(), read_text(stored("vocabulary-v1.json")).unwrap());
    for (text, problem) in [
        (sound.replace("\"version\": 1", "\"version\": 3"), "version 3"),
        (sound.replace("cat", "the"), "\"the\" has both the ids 5 and 7"),
        (sound.replace("<unk>", "?"), "must start with"),
        (sound[..100].into(), "line 6"),
        ("{}".into(), "neither a saved vocabulary"),
    ] {
        assert_says(Tokenizer::load(write(folder.path(), "v.json", text)), &["v.json", problem]);
    }
    #[cfg(not(feature = "tokenizers"))]
    assert_says(Tokenizer::load(stored("word_piece.json")), &["feature `tokenizers`"]);
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() -> omega::Result<()> {
    let (folder, tokenizer) = (tempdir().unwrap(), Vocabulary::characters().fit(&"aé")?);
    for text in ["a\n\né\n", "\u{feff}a\r\n\r\né\r\n", "a\r\ré\r"] {
        let path = write(folder.path(), "text", text);
        assert_eq!(read_text(&path)?, "a\n\né\n");
        let corpus = tokenizer.encode_all(&Lines::of(&path))?;
        assert_eq!((corpus.len(), corpus.ids()), (3, &[4, 5][..]));
    }
    Ok(())
}

#[test]
fn another_encoding_is_refused_with_the_line() {
    let folder = tempdir().unwrap();
    let far = [(" ".repeat(1023) + "\n").repeat(2100).as_bytes(), b"\xe9"].concat();
    for (bytes, line) in [(&b"a\r\ncaf\xe9"[..], 2), (b"a\0b\0", 1), (&far, 2101)] {
        let (path, place) = (write(folder.path(), "old.txt", bytes), format!("line {line} is not UTF-8"));
        assert_says(read_text(&path), &["old.txt", &place, "`encoding`"]);
        assert_says(Vocabulary::spaced().fit(&Lines::of(&path)), &["old.txt", &place]);
    }
}

#[test]
fn a_named_encoding_or_a_byte_order_mark_is_followed() -> omega::Result<()> {
    let folder = tempdir().unwrap();
    // Long enough that a block ends between a `\r` and its `\n`.
    let long = [&b"a"[..], &b"\r\n".repeat(1 << 20), b"\xe9"].concat();
    for (bytes, encoding, text) in [
        (&b"caf\xe9\r\n\x80"[..], "windows-1252", "café\n€".to_owned()),
        (b"\xff\xfea\0\r\0\n\0\xe9\0", "utf-8", "a\né".into()),
        (&long, "latin1", format!("a{}é", "\n".repeat(1 << 20))),
    ] {
        let (path, mut lines) = (write(folder.path(), "old.txt", bytes), Vec::new());
        assert_eq!(read_text_as(&path, encoding)?, text);
        omega::data::text::Texts::visit(&Lines::of(&path).encoding(encoding), &mut |block| {
            lines.extend(block.iter().map(|line| line.to_string()));
            Ok(())
        })?;
        assert_eq!(lines.join("\n"), text);
    }
    assert_says(read_text_as(folder.path().join("old.txt"), "klingon"), &["not an encoding"]);
    Ok(())
}
