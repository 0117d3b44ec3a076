//! Rows that are encoded once.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use omega::data::text::{Corpus, Lines, Texts, TokenCache, Tokenizer, Vocabulary};
use omega::{Random, Result};
use tempfile::tempdir;

use crate::{assert_says, write};

const ROWS: [&str; 3] = ["a b", "", "c"];

fn tokenizer() -> Tokenizer {
    Vocabulary::words().fit(&ROWS).unwrap()
}

fn rows(corpus: &Corpus) -> Vec<&[u32]> {
    (0..corpus.len()).map(|row| corpus.row(row)).collect()
}

fn only_file(folder: &Path) -> PathBuf {
    let [file] = &fs::read_dir(folder).unwrap().collect::<Vec<_>>()[..] else { panic!("not one file") };
    file.as_ref().unwrap().path()
}

/// Gives the next of its texts each time that it is read, and has no more than those.
struct Readings<'a>(Cell<&'a [&'a str]>);

impl Texts for Readings<'_> {
    fn visit(&self, visit: &mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()> {
        let (next, later) = self.0.get().split_at(1);
        self.0.set(later);
        visit(next)
    }
}

#[test]
fn a_second_pass_only_hashes_the_text() -> Result<()> {
    let (folder, encode) =
        (tempdir().unwrap(), |texts, folder| tokenizer().encode_cached(&Readings(texts), folder));
    let first = encode(Cell::new(&["c a", "c a"]), folder.path())?;
    let second = encode(Cell::new(&["c a"]), folder.path())?;
    assert_eq!((first.was_cached(), second.was_cached(), second.ids()), (false, true, &[6, 4][..]));
    assert_says(encode(Cell::new(&["a", "b"]), folder.path()), &["changed"]);
    assert!(only_file(folder.path()).extension().is_some_and(|ending| ending == "ids"));
    Ok(())
}

#[test]
fn other_rows_or_another_tokenizer_are_encoded_anew() -> Result<()> {
    let (folder, plain) = (tempdir().unwrap(), tokenizer());
    plain.encode_cached(&ROWS, &folder)?;
    let same = Lines::of(write(folder.path(), "rows.txt", "a b\r\n\r\nc"));
    assert!(Tokenizer::from_json(plain.to_json())?.encode_cached(&same, &folder)?.was_cached());
    for (tokenizer, texts) in [
        (plain.clone(), vec!["a b", "c", ""]),
        (plain.clone(), vec!["a b", "c"]),
        (plain.clone(), vec![]),
        (plain.with_special_tokens(), ROWS.into()),
        (plain.with_end_token(), ROWS.into()),
        (plain.with_max_len(1), ROWS.into()),
        (Vocabulary::words().fit(&"c c b a")?, ROWS.into()),
    ] {
        let corpus = tokenizer.encode_cached(&texts, &folder)?;
        assert!(!corpus.was_cached());
        assert_eq!(
            rows(&corpus),
            texts.iter().map(|text| tokenizer.encode(text).unwrap()).collect::<Vec<_>>()
        );
    }
    Ok(())
}

#[test]
fn an_open_corpus_outlives_its_file() -> Result<()> {
    let folder = tempdir().unwrap();
    let corpus = tokenizer().encode_cached(&ROWS, &folder)?;
    fs::write(only_file(folder.path()), []).unwrap();
    assert_eq!(rows(&corpus), [&[4, 5][..], &[], &[6]]);
    Ok(())
}

#[test]
fn the_file_is_as_documented_and_any_damage_is_mended() -> Result<()> {
    let folder = tempdir().unwrap();
    tokenizer().encode_cached(&ROWS, &folder)?;
    let path = only_file(folder.path());
    let sound = fs::read(&path).unwrap();
    let words: Vec<u64> = sound.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let key = u64::from_str_radix(path.file_stem().unwrap().to_str().unwrap(), 16).unwrap();
    let mut checksum = flate2::Crc::new();
    checksum.update(&sound[48..]);
    assert_eq!(&sound[..8], b"OMEGAIDS");
    assert_eq!(words[1..], [1, key, 3, 3, checksum.sum().into(), 5 << 32 | 4, 6, 2, 2, 3]);

    let flipped = (0..sound.len()).step_by(4).map(|at| {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x87;
        bytes
    });
    for damaged in flipped.chain([vec![], sound[..47].into(), sound[..80].into(), sound.repeat(2)]) {
        fs::write(&path, damaged).unwrap();
        let corpus = tokenizer().encode_cached(&ROWS, &folder)?;
        assert_eq!((corpus.was_cached(), rows(&corpus)), (false, vec![&[4, 5][..], &[], &[6]]));
    }
    Ok(())
}

#[test]
fn ids_do_not_depend_on_the_threads() {
    let mut random = Random::new(0);
    let texts: Vec<String> = (0..17_000).map(|_| format!("w{}", random.below(3000))).collect();
    let encode = |threads| {
        let (pool, folder) =
            (rayon::ThreadPoolBuilder::new().num_threads(threads).build(), tempdir().unwrap());
        pool.unwrap().install(|| {
            let tokenizer = Vocabulary::words().fit(&texts).unwrap();
            let ids = tokenizer.encode_cached(&texts, &folder).unwrap().ids().to_vec();
            assert_eq!(tokenizer.decode(&ids).unwrap(), texts.join(" "));
            ids
        })
    };
    assert_eq!(encode(1), encode(4));
}

#[test]
fn the_least_recently_used_files_go_and_no_others() -> Result<()> {
    let folder = tempdir().unwrap();
    let strangers =
        ["notes.txt", "0123456789abcdef.ids"].map(|name| write(folder.path(), name, "not a cache"));
    let files = || fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    let was_cached = |text: &str, cache: &TokenCache| {
        // File times are coarse, so each call is made to come a minute after the last.
        for file in files().map(|path| fs::File::options().write(true).open(path).unwrap()) {
            file.set_modified(file.metadata().unwrap().modified().unwrap() - Duration::from_secs(60))
                .unwrap();
        }
        tokenizer().encode_cached(&text, cache).unwrap().was_cached()
    };
    let two = TokenCache::new(&folder).max_files(2);
    let found = ["a", "b", "a", "c", "a", "b"].map(|text| was_cached(text, &two));
    assert_eq!(found, [false, false, true, false, true, false]);

    let open = tokenizer().encode_cached(&"c", TokenCache::new(&folder).max_bytes(1))?;
    assert_eq!((files().count(), two.clear()?, open.ids()), (3, 64, &[6][..]));
    assert!(files().count() == 2 && strangers.iter().all(|path| path.exists()));

    (1..70).for_each(|len| drop(tokenizer().encode_cached(&"a ".repeat(len), &folder).unwrap()));
    assert_eq!(files().count(), 2 + 64);
    Ok(())
}
