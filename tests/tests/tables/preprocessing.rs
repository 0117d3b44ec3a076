//! Fitting on training rows, and the batches that follow. Expected values are worked out by hand.

use omega::data::table::{
    Codes, Encode, Features, Labels, Missing, Numbers, Preprocessing, Preprocessor, Targets, Task, Value,
};
use omega::data::{Dataset, Samples};
use omega::prelude::*;
use omega::train::Checkpoints;

use crate::support::{all, assert_says, fit, fixture, read, read_with};

const PETS: &str = "size,colour,pet\n1,red,dog\n5,blue,cat\n,red,dog\n3,,\n103,green,owl\n";

#[test]
fn only_training_rows_are_learned_from() {
    let table = read(PETS);
    let preprocessor = Preprocessing::new().target("pet").fit(&table, &[0, 1, 2, 3]).unwrap();
    assert_eq!(preprocessor.classes().unwrap(), ["cat", "dog", "owl"]);
    let (numbers, labels) = all::<(Numbers, Labels)>(&preprocessor, &table);
    // Size (mean 3, deviation 2), its flag, blue, red. The row without a pet is gone.
    let expected = [[-1.0, 0.0, 0.0, 1.0], [1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 0.0, 1.0], [50.0, 0.0, 0.0, 0.0]];
    assert_eq!((numbers.dims(), preprocessor.features()), (&[4, 4][..], 4));
    assert_eq!((numbers.to_vec(), labels.to_vec()), (expected.concat(), vec![1, 0, 1, 2]));
    let examples = preprocessor.examples::<(Numbers, Labels)>(&table, 0..5).unwrap();
    assert_eq!(examples.rows(), [0, 1, 2, 4]);
    assert_says(
        &examples.notes().join("\n"),
        &["line 5, column 3 (`pet`): the target is missing", "line 4, column 1", "`green`"],
    );
    assert_eq!(
        examples.batch(&Samples::eval([3, 0])).unwrap().0.to_vec(),
        [expected[3], expected[0]].concat()
    );
}

#[test]
fn policies_and_scalings_do_what_they_say() {
    let table = read(PETS);
    let only_size = |encode, missing| {
        let options = Preprocessing::new()
            .target("pet")
            .encode("colour", Encode::Skip)
            .encode("size", encode)
            .missing(missing);
        all::<Numbers>(&options.fit(&table, &[0, 1, 2]).unwrap(), &table).to_vec()
    };
    assert_eq!(only_size(Encode::MinMax, Missing::Mean), [0.0, 1.0, 0.5, 0.5, 25.5]);
    assert_eq!(only_size(Encode::Unscaled, Missing::Mean), [1.0, 5.0, 3.0, 3.0, 103.0]);
    assert_eq!(only_size(Encode::OneHot, Missing::Flag)[..9], [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
    let refusal = |options: Preprocessing, row| {
        options
            .target("pet")
            .fit(&table, &[0, 1])
            .unwrap()
            .examples::<Numbers>(&table, [row])
            .unwrap_err()
            .to_string()
    };
    assert_says(
        &refusal(Preprocessing::new().missing(Missing::Refuse), 2),
        &["data.csv: line 4, column 1", "missing"],
    );
    assert_says(&refusal(Preprocessing::new().refuse_unseen(), 4), &["line 6, column 2", "`green`"]);
}

#[test]
fn any_scale_gives_the_same_features() {
    let table =
        read("tiny,huge,offset,constant\n1e-200,1e300,1000000000001,7\n3e-200,3e300,1000000000003,7\n");
    let numbers = all::<Numbers>(&fit(Preprocessing::new(), &table).unwrap(), &table);
    assert_eq!(numbers.to_vec(), [-1.0, -1.0, -1.0, 0.0, 1.0, 1.0, 1.0, 0.0]);
    assert_says(
        &fit(Preprocessing::new(), &read("a,b\n1,2\n3,inf\n")).unwrap_err().to_string(),
        &["line 3, column 2", "`inf`"],
    );
}

#[test]
fn embedded_columns_share_one_list_of_codes() {
    let table = read("a,b,y\nx,p,1.5\nx,q,2.5\nonce,q,1.5\n,p,2.5\nnew,q,9\n");
    let preprocessor = Preprocessing::new().target("y").embed_above(1).fit(&table, &[0, 1, 2, 3]).unwrap();
    assert_eq!((preprocessor.features(), preprocessor.fields(), preprocessor.codes()), (0, 2, 6));
    let (codes, targets) = all::<(Codes, Targets)>(&preprocessor, &table);
    assert_eq!(codes.to_vec(), [1, 4, 1, 5, 0, 5, 2, 4, 0, 5]);
    assert_eq!(targets.to_vec(), [-1.0, 1.0, -1.0, 1.0, 14.0]);
    assert_eq!(preprocessor.unscale(14.0), 9.0);
    assert_says(
        &preprocessor.examples::<Numbers>(&table, [0]).unwrap_err().to_string(),
        &["`(Numbers, Codes)`"],
    );
    assert_says(
        &preprocessor.examples::<(Codes, Labels)>(&table, [0]).unwrap_err().to_string(),
        &["`Targets`"],
    );
}

#[test]
fn identifiers_and_empty_columns_are_left_out_with_a_note() {
    let rows: String = (0..12)
        .map(|row| format!("{row},{},name {row},,{},{}\n", 900 - 7 * row, row * row, row % 2))
        .collect();
    let table = read(format!(",PassengerId,name,blank,paid,y\n{rows}"));
    let preprocessor = fit(Preprocessing::new().target("y"), &table).unwrap();
    assert_eq!(preprocessor.inputs(), ["paid"]);
    assert_eq!(preprocessor.notes().iter().filter(|note| note.contains("left out")).count(), 4);
    let kept = fit(Preprocessing::new().target("y").encode("PassengerId", Encode::Standard), &table).unwrap();
    assert_eq!(kept.inputs(), ["PassengerId", "paid"]);
}

#[test]
fn the_target_decides_the_task() {
    let table = |labels: &str| {
        read(labels.split('|').fold("x,y\n".to_owned(), |text, label| format!("{text}0.5,{label}\n")))
    };
    let classes = |options: Preprocessing, labels| {
        fit(options.target("y"), &table(labels)).map(|fitted| fitted.classes().map(|all| all.join("|")))
    };
    let plain = |labels| classes(Preprocessing::new(), labels);
    assert_eq!(plain("10|2.0|-1|2|10|-1").unwrap().unwrap(), "-1|2|10");
    assert_eq!(plain("true|FALSE").unwrap().unwrap(), "false|true");
    assert_eq!(plain("1.5|1.5|2|2").unwrap(), None);
    assert_eq!(plain("151|75|141|206").unwrap(), None);
    assert_eq!(classes(Preprocessing::new().task(Task::Regress), "0|1|0|1").unwrap(), None);
    assert_says(&plain("a|a").unwrap_err().to_string(), &["always `a`"]);

    let labels = "Red fox|red fox|red  fox|red fox| owl ";
    assert_says(
        &plain(labels).unwrap_err().to_string(),
        &["line 2, column 2", "`Red fox`", "(line 3)", "`merge_spellings`"],
    );
    assert_eq!(classes(Preprocessing::new().merge_spellings(false), "a|A").unwrap().unwrap(), "A|a");
    let merged = fit(Preprocessing::new().target("y").merge_spellings(true), &table(labels)).unwrap();
    assert_eq!(merged.classes().unwrap(), ["owl", "red fox"]);
    assert_eq!(all::<Labels>(&merged, &table(labels)).to_vec(), [1, 1, 1, 1, 0]);
}

#[test]
fn a_saved_preprocessor_reads_new_files_as_in_training() {
    let reader = omega::data::table::Reader::new().verbatim("land");
    let table = read_with(&reader, "zip,land,size,y\n007,NA,1,a\n7,EU,3,b\n").unwrap();
    let json = fit(Preprocessing::new().target("y"), &table).unwrap().to_json();
    let preprocessor = Preprocessor::from_json(&json).unwrap();
    let new = read_with(&preprocessor.reader(), "Size;extra;land;zip\n2,5;1,2,3;NA;7\n").unwrap();
    assert_eq!(all::<Numbers>(&preprocessor, &new).to_vec(), [0.0, 1.0, 0.0, 1.0, 0.5]);
    assert_says(
        &read_with(&preprocessor.reader(), "zip,land\n7,EU\n").unwrap_err().to_string(),
        &["no column `size`"],
    );
    let newer = json.replace("\"version\": 2", "\"version\": 3");
    assert_says(&Preprocessor::from_json(&newer).unwrap_err().to_string(), &["version 3"]);
    assert!(Preprocessor::from_json(&json[..json.len() / 2]).is_err());
}

#[test]
fn a_run_refuses_to_resume_after_any_one_cell_has_changed() {
    let rows: String =
        (0..3000).map(|row| format!("{}.5,{},{}\n", row % 7, ["a", "b"][row % 2], row % 3)).collect();
    let preprocessor = fit(Preprocessing::new().target("y"), &read(format!("x,kind,y\n{rows}"))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let train = |edit: Option<(&str, Value<'_>)>| {
        let mut table = read(format!("x,kind,y\n{rows}"));
        edit.into_iter().for_each(|(column, value)| table.set(1234, column, value).unwrap());
        let batches = preprocessor.examples::<(Numbers, Labels)>(&table, 0..table.len())?.batches(1000);
        let mut model: LinearOf<Features, dim![3]> = Init::seed(0).size(Features, 3).build()?;
        let checkpoints = Checkpoints::new(folder.path()).resume(true);
        Trainer::new(&mut model, AdamW::new(0.1), cross_entropy)
            .checkpoints(checkpoints)
            .fit(&batches)
            .map(drop)
    };
    train(None).unwrap();
    for edit in [("x", Value::Number(9.0)), ("kind", Value::Text("b")), ("y", Value::Integer(0))] {
        assert_says(&train(Some(edit)).unwrap_err().to_string(), &["data"]);
    }
    train(None).unwrap();
}

#[test]
fn a_preprocessor_of_version_one_still_loads() {
    let preprocessor = Preprocessor::load(fixture("preprocessor-1.json")).unwrap();
    let ((numbers, codes), labels) =
        all::<((Numbers, Codes), Labels)>(&preprocessor, &read("size,colour,pet\n7,red,dog\n"));
    assert_eq!((numbers.to_vec(), codes.to_vec(), labels.to_vec()), (vec![2.0, 0.0], vec![2], vec![1]));
}
