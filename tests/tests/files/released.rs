//! Files as each release wrote them. None of them is ever written again: a new version of a format gets a new file.
//! Checkpoints, tables, vocabularies, adapters and agents have theirs beside their own tests.

use std::fmt::{Debug, Write};
use std::fs;

use omega::data::text::Vocabulary;
use omega::models::detection::Yolo;
use omega::models::generative::{Dcgan, DiffusionUNet, Dit, GridVae, Vae, VqVae};
use omega::models::segmentation::UNet;
use omega::models::{ConvNet, EncoderDecoderOf, LstmLmOf, MoeGptOf, Word2Vec};
use omega::prelude::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/released");

#[test]
fn weights_with_a_tie_a_buffer_and_a_convolution() -> omega::Result<()> {
    #[model(tie(head.weight = embed.weight))]
    struct Mixed {
        embed: Embedding<3, 2>,
        conv: Conv2d<2, 1, 2>,
        norm: BatchNorm2d<1>,
        head: Linear<2, 3>,
    }

    let mut model = Mixed::new();
    model.load(format!("{FOLDER}/weights-1.safetensors"))?;
    assert_eq!(model.head.weight.value().to_vec(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(model.conv.weight.value().to_vec(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(model.norm.running_var.value().to_vec(), [0.25]);
    Ok(())
}

#[test]
fn a_cache_of_tokens() -> omega::Result<()> {
    let texts = ["abba", "cab"];
    let tokenizer = Vocabulary::characters().without_special_tokens().fit(&texts)?;
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(format!("{FOLDER}/tokens-1")).unwrap().flatten() {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    let corpus = tokenizer.encode_cached(&texts, folder.path())?;
    assert!(corpus.was_cached());
    assert_eq!([corpus.row(0), corpus.row(1)], [&[0, 1, 1, 0][..], &[2, 0, 1]]);
    Ok(())
}

/// A model's file opens only while its names and shapes stay. The other ready-made models have published weights.
#[test]
fn ready_made_models_keep_their_names_and_shapes() {
    fn describe<M: Module + Debug>(title: &str) -> String {
        let mut text = format!("# {title}\n");
        M::new().visit(&omega::module::Path::ROOT, &mut |path, state| {
            writeln!(text, "{path} {:?}", state.value().dims()).unwrap();
        });
        text
    }
    macro_rules! described {
        ($($model:ty,)+) => { [$(describe::<$model>(stringify!($model).split('<').next().unwrap().trim())),+].concat() };
    }

    let found = described![
        ConvNet<7>,
        Yolo<2, 1, 16, 2>,
        UNet<4, 32, 16, 3, 1>,
        Vae<3, 2, 16, 2, 5, 8>,
        GridVae<2, 16, 4, 3, 8>,
        VqVae<2, 16, 4, 6, 3, 8>,
        Dcgan<3, 2, 8, 2, 5, 8>,
        DiffusionUNet<3, 2, 8, 4, 8, 12>,
        Dit<3, 2, 8, 2, 8, 2, 2>,
        LstmLmOf<Const<7>, 3, 4, 2>,
        MoeGptOf<Const<7>, 6, 4, 3, 2, 2, 3, 2>,
        EncoderDecoderOf<Const<7>, Const<5>, 4, 3, 2, 2>,
        Word2Vec<9, 4>,
    ];
    let released = fs::read_to_string(format!("{FOLDER}/names.txt")).unwrap();
    found.lines().zip(released.lines()).for_each(|(found, released)| assert_eq!(found, released));
    assert_eq!(found.lines().count(), released.lines().count());
}
