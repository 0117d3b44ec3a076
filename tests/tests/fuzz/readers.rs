//! Each reader, and some use of what it gives.

use std::fs;
use std::path::{Path, PathBuf};

use omega::Result;
use omega::data::InMemory;
use omega::data::table::{Codes, Numbers, Preprocessing, Preprocessor, Table};
use omega::data::text::Tokenizer;
use omega::io::{Npz, read_idx_dyn, read_npy_dyn};
use omega::models::{
    AnyGpt2, AnyLlama, Architecture, Generation, Gpt2, Instructions, LanguageModel, Llama, Pretrained,
};
use omega::prelude::*;
use omega::rl::{Agent, Maze, QLearning};
use omega::train::Checkpoints;

use crate::{fuzz, mutate};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

pub fn stored(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

network! {
    struct Net: [Batch, 2] -> [Batch, 2] { hidden: Linear<_, 3>, norm: BatchNorm1d<_>, out: Linear<_, 2> }
}

#[test]
fn idx() {
    let sound = [0, 0, 11, 2, 0, 0, 0, 2, 0, 0, 0, 3, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6];
    fuzz("a.idx", &sound, mutate::anywhere, |path| read_idx_dyn(path).map(drop));
}

#[test]
fn npy() {
    for name in ["media/stored/plain.npy", "media/stored/fortran.npy"] {
        fuzz("a.npy", &stored(name), mutate::npy, |path| read_npy_dyn(path).map(drop));
    }
}

#[test]
fn npz() {
    for name in ["media/stored/stored.npz", "media/stored/deflated.npz"] {
        fuzz("a.npz", &stored(name), mutate::anywhere, |path| {
            let archive = Npz::open(path)?;
            // The sound archive has arrays that are refused, too.
            archive.names().into_iter().for_each(|name| _ = archive.get_dyn(name));
            Ok(())
        });
    }
}

#[test]
fn weights() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Net::new().save(file.path()).unwrap();
    fuzz("a.safetensors", &fs::read(file.path()).unwrap(), mutate::safetensors, |path| Net::new().load(path));
}

#[test]
fn checkpoints() {
    let points = Tensor::<shape![Batch, 2]>::normal(&[8], 0);
    let data = InMemory::new((points.clone(), points.argmax(Last))).unwrap().batches(4);
    let fit = |folder: &Path, steps| {
        Trainer::new(&mut Net::new(), AdamW::new(1e-2), cross_entropy)
            .steps(steps)
            .validate(&data)
            .early_stopping(5)
            .keep_best()
            .checkpoints(Checkpoints::new(folder).resume(true))
            .quiet()
            .fit(&data)
    };
    let (first, name) = (tempfile::tempdir().unwrap(), "step-00000002.safetensors");
    fit(first.path(), 2).unwrap();
    fuzz(name, &fs::read(first.path().join(name)).unwrap(), mutate::checkpoint, |path| {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(path, folder.path().join(name)).unwrap();
        fit(folder.path(), 3)?.save_csv(folder.path().join("history.csv"))
    });
}

fn use_table(path: &Path) -> Result<()> {
    let table = Table::read(path)?;
    table.save_csv(path.with_file_name("copy.csv"))?;
    let rows = Vec::from_iter(0..table.len());
    if let Ok(preprocessor) = Preprocessing::new().fit(&table, &rows) {
        preprocessor
            .examples::<Numbers>(&table, rows)?
            .batches(4)
            .epoch(0)
            .try_for_each(|batch| batch.map(drop))?;
    }
    Ok(())
}

#[test]
fn tables() {
    let european = "Sales\n\nprice;share;when;name\n1.234,5;12%;31.03.2024 14:30:05+02:00;\"a; \"\"b\"\"\"\n\
        (12);NA;01.04.2024 08:00:00+02:00;é\n1 200;0,5%;02.04.2024 23:59:59+02:00;c\n";
    fuzz("a.csv", european.as_bytes(), mutate::anywhere, use_table);
    fuzz("a.csv", &stored("tables/data/version-1.csv"), mutate::anywhere, use_table);
    fuzz("a.table", &stored("tables/data/version-1.table"), mutate::table, use_table);
}

#[test]
fn preprocessors() {
    let rows = tempfile::NamedTempFile::new().unwrap();
    fs::write(rows.path(), "size,colour,pet\n3,red,cat\n,green,dog\n").unwrap();
    fuzz("a.json", &stored("tables/data/preprocessor-1.json"), mutate::anywhere, |path| {
        let preprocessor = Preprocessor::load(path)?;
        let table = preprocessor.reader().read(rows.path())?;
        preprocessor
            .examples::<(Numbers, Codes)>(&table, 0..2)?
            .batches(2)
            .epoch(0)
            .try_for_each(|batch| batch.map(drop))
    });
}

#[test]
fn vocabularies() {
    fuzz("a.json", &stored("media/stored/vocabulary-v1.json"), mutate::anywhere, |path| {
        let tokenizer = Tokenizer::load(path)?.with_special_tokens();
        tokenizer.decode(&tokenizer.encode("The cat, 中")?).map(drop)
    });
}

#[test]
fn instructions() {
    let sound = r#"{"prompt": "1 + 1", "completion": "2"}
        {"messages": [{"role": "user", "content": "2 + 2"}, {"role": "assistant", "content": "4"}]}"#;
    fuzz("a.jsonl", sound.as_bytes(), mutate::anywhere, |path| Instructions::read(path).map(drop));
}

/// Changes the file `name` of a stored model.
fn pretrained<M: Architecture + LanguageModel>(model: &str, name: &str) {
    let source = fixture("models/language/stored").join(model);
    fuzz(name, &fs::read(source.join(name)).unwrap(), mutate::anywhere, |path| {
        for file in fs::read_dir(&source).unwrap().map(|file| file.unwrap().file_name()) {
            if !path.with_file_name(&file).exists() {
                fs::copy(source.join(&file), path.with_file_name(&file)).unwrap();
            }
        }
        let files = Pretrained::open(path.with_file_name(""))?;
        let settings = Generation::new(1).stop(files.stop_tokens()?);
        assert_eq!(files.load::<M>(Device::CPU)?.generate(&[1], &settings)?.count(), 1);
        Ok(())
    });
}

#[test]
fn pretrained_models() {
    type TinyLlama = Llama<24, 16, 16, 10, 2, 1, 2>;
    pretrained::<Gpt2<24, 16, 8, 2, 2>>("gpt2", "config.json");
    for name in ["config.json", "generation_config.json", "model.safetensors.index.json"] {
        pretrained::<TinyLlama>("llama", name);
    }
    pretrained::<TinyLlama>("llama_options", "config.json");
    pretrained::<AnyGpt2>("gpt2_odd", "config.json");
    pretrained::<AnyLlama>("llama_odd", "config.json");
}

#[cfg(feature = "tokenizers")]
#[test]
fn chat_templates_with_tokenizers() {
    use omega::models::{ChatTemplate, Message, Role};
    let source = "{% set ns = namespace(n=0) %}{% macro turn(m) %}<{{ m.role | upper }}>{{ m['content'].strip() }}\
        {% endmacro %}{% for m in messages[::-1] if m.role != 'tool' %}{% set ns.n = ns.n + 10 * loop.index %}\
        {{ turn(m) ~ [ns.n, {'a': 1}] | tojson }}{% endfor %}{{ '{:>9}'.format('reply') if add_generation_prompt }}";
    fuzz("chat_template.jinja", source.as_bytes(), mutate::anywhere, |path| {
        fs::write(path.with_file_name("config.json"), "{}").unwrap();
        let template = ChatTemplate::of(&Pretrained::open(path.with_file_name(""))?)?;
        assert!(template.unwrap().prompt(&[Message::new(Role::User, "Hello")]).contains("Hello"));
        Ok(())
    });
}

#[test]
fn mazes_and_their_agents() {
    fuzz("maze.txt", b"#####\n#S.##\n#..G#\n#####\n", mutate::anywhere, |path| Maze::read(path).map(drop));
    fuzz("a.safetensors", &stored("rl/stored/table.safetensors"), mutate::safetensors, |path| {
        let mut agent = QLearning::new(Maze::default(), 0.5);
        agent.load(path)?;
        agent.play(0).map(drop)
    });
}
