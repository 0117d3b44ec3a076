//! A new file's cells mean what the training file's did, however the new file is read.

use omega::data::table::{
    Column, Encode, Kind, Numbers, Preprocessing, Preprocessor, Reader, Table, Targets,
};

use crate::support::{all, assert_says, fit, fixture, read, read_with};

/// Fitted without scaling `x`, and then stored and loaded.
fn trained(table: &Table) -> Preprocessor {
    let is_text = table.column("x").unwrap().kind() == Kind::Text;
    let options = Preprocessing::new().encode("x", if is_text { Encode::OneHot } else { Encode::Unscaled });
    Preprocessor::from_json(&fit(options, table).unwrap().to_json()).unwrap()
}

/// The features or the error, by the plain reader and by the preprocessor's.
fn both_ways(preprocessor: &Preprocessor, new: &str) -> [Result<Vec<f32>, String>; 2] {
    [Reader::new(), preprocessor.reader()].map(|reader| {
        let table = read_with(&reader, new).map_err(|error| error.to_string())?;
        preprocessor.examples::<Numbers>(&table, 0..table.len()).map_err(|error| error.to_string())?;
        Ok(all::<Numbers>(preprocessor, &table).to_vec())
    })
}

#[test]
fn thousands_stay_thousands() {
    let options = Preprocessing::new().target("y").encode("income", Encode::Unscaled);
    let preprocessor = fit(options, &Table::read(fixture("thousands_train.csv")).unwrap()).unwrap();
    let new = Table::read(fixture("thousands_new.csv")).unwrap();
    assert_eq!(all::<Numbers>(&preprocessor, &new).to_vec(), [250_000.0, 800_000.0]);
    assert_says(
        &preprocessor.examples::<Numbers>(&new, [0]).unwrap().notes()[0],
        &["`income`", "read again"],
    );
}

#[test]
fn every_way_of_reading_is_kept() {
    let plain = Reader::new;
    let cases: [(Reader, &str, &str, &[f32]); 13] = [
        (plain(), "x\n1.200.000\n5\n", "x\n250.000\n250\n", &[250_000.0, 250.0]),
        (plain(), "x\n\"1,200,000\"\n5\n", "x\n\"1,500\"\n", &[1500.0]),
        (plain(), "x\n0,5\n2\n", "x\n1,500\n", &[1.5]),
        (plain().decimal(','), "x\n5\n7\n", "x\n1.500\n", &[1500.0]),
        // The new file's own cells come first, and then its other columns if those are plainly written otherwise.
        (plain(), "x\n0,5\n2\n", "x\n1.500\n0.5\n", &[1.5, 0.5]),
        (plain(), "x,c\n0.5,0.5\n2,0.5\n", "x;c\n1,500;0,5\n", &[1.5, 0.0]),
        (plain(), "x,c\n1.200.000,0.5\n2,0.5\n", "x,c\n1.500,0.5\n", &[1500.0, 0.0]),
        (plain(), "x\n13/01/1970\n14/01/1970\n", "x\n02/01/1970\n", &[86_400.0]),
        (plain(), "x\n1/13/1970\n1/14/1970\n", "x\n01/02/1970\n", &[86_400.0]),
        (plain().missing("-999"), "x\n2\n4\n-999\n", "x\n-999\n", &[3.0, 1.0]),
        (plain().verbatim("x"), "x\nEU\nNA\n", "x\nNA\n", &[0.0, 1.0]),
        (plain().kind("x", Kind::Text), "x\n1.1\n1.10\n", "x\n1.10\n", &[0.0, 1.0]),
        (plain(), "x\n$5\n$7\n", "x\n6\n?\n", &[6.0, 6.0]),
    ];
    for (reader, train, new, expected) in cases {
        for features in both_ways(&trained(&read_with(&reader, train).unwrap()), new) {
            assert_eq!(features.as_deref(), Ok(expected), "{train:?} and {new:?}");
        }
    }
}

#[test]
fn what_training_cannot_settle_is_an_error() {
    let cases = [
        ("x\n10%\n30%\n", "x\n20\n", "no unit, but those in training had the unit `%`"),
        ("x\n10%\n30%\n", "x\n20\n5%\n6%\n", "another unit"),
        ("x\n10\n30\n", "x\n20%\n", "the unit `%`, but those in training had no unit"),
        ("x\n$10\n$30\n", "x\n€20\n", "the unit `€`"),
        ("x\n500\n700\n", "x\n1.200\n", "`decimal`"),
        ("x\n2024-01-13\n2024-01-14\n", "x\n01/02/2024\n", "`day_first`"),
        ("x\n1\n2\n", "x\nabc\n", "is not a number"),
    ];
    for (train, new, cause) in cases {
        for features in both_ways(&trained(&read(train)), new) {
            assert_says(&features.unwrap_err(), &["data.csv: line 2, column 1 (`x`)", cause]);
        }
    }
}

#[test]
fn the_target_is_read_as_in_training_too() {
    let options = Preprocessing::new().target("y").encode("y", Encode::Unscaled);
    let preprocessor = fit(options, &read("x,y\n1,1.200.000\n2,5\n")).unwrap();
    for reader in [Reader::new(), preprocessor.reader()] {
        let test = read_with(&reader, "x,y\n1,2.500\n").unwrap();
        assert_eq!(all::<Targets>(&preprocessor, &test).to_vec(), [2500.0]);
    }
}

#[test]
fn a_guess_that_cannot_be_read_again_is_an_error() {
    let (preprocessor, folder) = (trained(&read("x\n1.200.000\n5\n")), tempfile::tempdir().unwrap());
    let refusal = |table: &Table| preprocessor.examples::<Numbers>(table, [0]).unwrap_err().to_string();
    let mut new = read("x\n250.000\n7\n");
    new.save(folder.path().join("saved")).unwrap();
    assert_says(&refusal(&Table::read(folder.path().join("saved")).unwrap()), &["guessed", "`reader`"]);
    new.set(1, "x", 8.0).unwrap();
    assert_says(&refusal(&new), &["guessed"]);

    let (path, padding) = (folder.path().join("large.csv"), "p".repeat(1 << 20));
    std::fs::write(&path, format!("x,c\n{}", format!("250.000,{padding}\n").repeat(5))).unwrap();
    let large = Table::read(&path).unwrap();
    assert_eq!(all::<Numbers>(&preprocessor, &large).to_vec(), [250_000.0; 5]);
    std::fs::write(&path, "x,c\n1,p\n").unwrap();
    assert_says(&refusal(&large), &["has changed"]);
}

#[test]
fn columns_made_by_a_program_follow_training_too() {
    let preprocessor =
        trained(&read_with(&Reader::new().missing("-999"), "x\n1.000.000\n3.000.000\n").unwrap());
    let features = |column: omega::Result<Column>| {
        all::<Numbers>(&preprocessor, &Table::new([column.unwrap()]).unwrap()).to_vec()
    };
    assert_eq!(features(Column::new("x", Kind::Number, [1.125, -999.0])), [1.125, 2e6]);
    assert_eq!(features(Column::new("x", Kind::Text, ["1.125"])), [1125.0]);
}

#[test]
fn a_preprocessor_of_version_one_keeps_as_text_what_are_dates_now() {
    let json = r#"{"format": "omega-preprocessor", "version": 1, "missing": "flag", "refuse_unseen": true,
        "merge_spellings": false, "target": null, "inputs": [
        {"name": "month", "kind": "text", "flag": false, "step": {"one_hot": ["2019-01", "2019-02"]}},
        {"name": "x", "kind": "number", "flag": false, "step": {"scale": {"centre": 0.0, "factor": 1.0, "fill": 0.0}}}]}"#;
    for features in both_ways(&Preprocessor::from_json(json).unwrap(), "month,x\n2019-02,1.125\n") {
        assert_eq!(features.unwrap(), [0.0, 1.0, 1.125]);
    }
}
