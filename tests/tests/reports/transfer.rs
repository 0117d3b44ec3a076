//! Copying parameters between models and from files.

use omega::io::{Skipped, Transfer};
use omega::prelude::*;

network! {
    struct Old: [Batch, 3] -> [Batch, 2] {
        features: { fc: Linear<_, 4>, norm: BatchNorm1d<_> }, head: Linear<_, 2>(bias = false),
    }
}

network! {
    struct New: [Batch, 3] -> [Batch, 5] {
        body: { fc: Linear<_, 4>, norm: BatchNorm1d<_> }, head: Linear<_, 5>,
    }
}

#[model(options(tied: bool = true), tie(b.weight = a.weight if tied))]
struct Pair {
    #[init(bias = false)]
    a: Linear<2, 2>,
    #[init(bias = false)]
    b: Linear<2, 2>,
}

fn numbers(model: &impl Module) -> Vec<f32> {
    let params = model.named_params().into_iter().map(|(_, param)| param.value());
    let buffers = model.named_buffers().into_iter().map(|(_, buffer)| buffer.value());
    params.chain(buffers).flat_map(|tensor| tensor.to_vec()).collect()
}

#[test]
fn a_lenient_copy_reports_what_it_copied_and_skipped() {
    let (old, mut new) = (Old::seeded(1), New::new());
    old.forward(Tensor::normal(&[4], 0), &Ctx::train(0));
    let transfer = Transfer::from_model(&old).rename("features", "body").lenient();
    let planned = transfer.check(&new).unwrap();
    assert_eq!(numbers(&new), numbers(&New::new()));

    assert_eq!(transfer.apply(&mut new).unwrap(), planned);
    assert_eq!((numbers(&new.body), numbers(&new.head)), (numbers(&old.features), numbers(&New::new().head)));
    let lines = [
        "6 copied, 2 skipped",
        "  `head.weight` is [2, 4] in the source but [5, 4] in the model",
        "  `head.bias` is missing from the source",
    ];
    assert_eq!(planned.to_string(), lines.join("\n"));
    assert_eq!(planned.copied[0], "body.fc.weight");
}

#[test]
fn a_strict_copy_changes_nothing_unless_all_that_is_not_skipped_fits() {
    let (folder, mut new) = (tempfile::tempdir().unwrap(), New::new());
    let path = folder.path().join("old.safetensors");
    Old::seeded(1).save(&path).unwrap();
    let transfer = Transfer::from_file(&path).unwrap().rename("features.", "body.");
    let error = transfer.clone().apply(&mut new).unwrap_err().to_string();
    assert!(
        error.contains("old.safetensors: does not fit the model: `head.weight` is [2, 4] in the file"),
        "{error}"
    );
    assert_eq!(numbers(&new), numbers(&New::new()));

    let report = transfer.skip("head").apply(&mut new).unwrap();
    assert_eq!(report.skipped, ["head.weight", "head.bias"].map(|name| (name.into(), Skipped::Asked)));
    assert_eq!(numbers(&new.body), numbers(&Old::seeded(1).features));
}

#[test]
fn a_prefix_is_whole_parts_and_may_be_added_or_removed() {
    let (old, mut new, mut layer) = (Old::seeded(1), New::new(), Linear::<3, 4>::new());
    Transfer::from_model(&old).rename("features.fc", "").lenient().apply(&mut layer).unwrap();
    Transfer::from_model(&layer).rename("", "body.fc").lenient().apply(&mut new).unwrap();
    assert_eq!(numbers(&new.body.fc), numbers(&old.features.fc));

    let error = |transfer: Transfer| transfer.lenient().check(&new).unwrap_err().to_string();
    let from_old = Transfer::from_model(&old);
    assert_eq!(
        error(from_old.clone().rename("feat", "body")),
        "the source has nothing named `feat` to rename"
    );
    assert_eq!(error(from_old.clone().skip("haed")), "the source has nothing named `haed` to skip");
    let clash = from_old.clone().rename("features.fc", "head");
    assert_eq!(error(clash), "the source would have two tensors named `head.weight`");
    assert!(
        error(from_old)
            .starts_with("the source has nothing that fits the model: `body.fc.weight` is missing")
    );
}

#[test]
fn ties_are_the_model_s_own() {
    let untied = |seed| Init::seed(seed).build_with::<Pair>(Pair::options().tied(false)).unwrap();
    let (mut tied, mut loose) = (Pair::seeded(1), untied(2));
    let error = Transfer::from_model(&loose).apply(&mut tied).unwrap_err().to_string();
    assert!(
        error.ends_with("`a.weight` and `b.weight` are tied in the model but differ in the source"),
        "{error}"
    );

    Transfer::from_model(&tied).apply(&mut loose).unwrap();
    assert_eq!(numbers(&loose), numbers(&tied).repeat(2));
    loose.a.weight.set(&Tensor::zeros(&[])).unwrap();
    assert_eq!((numbers(&loose.b), numbers(&tied)), (numbers(&Pair::seeded(1)), numbers(&Pair::seeded(1))));

    Transfer::from_model(&untied(3)).skip("b").apply(&mut tied).unwrap();
    assert_eq!(numbers(&tied.b), numbers(&untied(3).a));
}
