use std::fs;
use std::path::Path;

use crate::{report, run};

const TABULAR: &str = env!("CARGO_BIN_EXE_tabular");

fn write(folder: &Path, name: &str, text: &str) -> String {
    fs::write(folder.join(name), text).unwrap();
    folder.join(name).to_str().unwrap().into()
}

#[test]
fn it_learns_iris_and_its_saved_model_predicts_for_a_new_file() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().to_str().unwrap();
    let trained = report(TABULAR, &["--json", "--out", model]);
    assert_eq!((trained["rows"].as_u64(), trained["features"].as_u64()), (Some(150), Some(4)));
    assert!(trained["test_accuracy"].as_f64().unwrap() >= 0.9, "{trained}");

    let rows = "Petal Width;tag;petal_length;sepal_width;sepal_length\n0,2;=A1;1,4;3,5;5\n2,4;007;6;3;7\n";
    let (new, out) = (write(folder.path(), "new.csv", rows), write(folder.path(), "out.csv", ""));
    report(TABULAR, &["--json", "--model", model, "--predict", &new, "--predictions", &out]);
    let written = fs::read_to_string(&out).unwrap();
    let lines: Vec<_> = written.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(lines[1..], ["0.2,'=A1,1.4,3.5,5,setosa", "2.4,007,6,3,7,virginica"]);
    assert!(!run(TABULAR, &["--model", model, "--predict", &new, "--predictions", &new]).status.success());
    assert_eq!(fs::read_to_string(&new).unwrap(), rows);
}

#[test]
fn it_regresses_on_embedded_categories_in_the_targets_units() {
    let folder = tempfile::tempdir().unwrap();
    let rows: String =
        (0..400).map(|row| format!("town {},{}\n", row % 40, 50_000 + row % 40 * 1000)).collect();
    let file = write(folder.path(), "prices.csv", &format!("town,price\n{rows}"));
    let trained = report(TABULAR, &[&file, "--target", "price", "--json", "--epochs", "10"]);
    // Always guessing the mean would give 11,500.
    assert!((10.0..4000.0).contains(&trained["test_rmse"].as_f64().unwrap()), "{trained}");
}

#[test]
fn it_reads_thousands_as_it_did_in_training_and_says_so_once() {
    let (folder, data) =
        (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tests/tables/data"));
    let (model, out) = (folder.path().to_str().unwrap(), write(folder.path(), "out.csv", ""));
    let trained = run(TABULAR, &[&format!("{data}/thousands_train.csv"), "--target", "y", "--out", model]);
    let notes = String::from_utf8(trained.stderr).unwrap();
    assert_eq!(notes.matches("thousands_train.csv: line 3, column 1 (`income`)").count(), 1, "{notes}");
    report(
        TABULAR,
        &[
            "--json",
            "--model",
            model,
            "--predict",
            &format!("{data}/thousands_new.csv"),
            "--predictions",
            &out,
        ],
    );
    let written = fs::read_to_string(&out).unwrap();
    let predicted: Vec<f64> =
        written.lines().skip(1).map(|line| line.split_once(',').unwrap().1.parse().unwrap()).collect();
    assert!((predicted[0] - 250.0).abs() < 40.0 && (predicted[1] - 800.0).abs() < 40.0, "{written}");
}

#[test]
fn its_errors_give_the_place_and_the_flag() {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "data.csv", "x,y\n1.5,a\nlost,b\n3,a\n4,b\n5,a\n");
    let cases: [(&[&str], &str); 3] = [
        (
            &["--target", "y"],
            "data.csv: line 3, column 1 (`x`): `lost` is not a number. Mend the cell or count it as missing with the flag --missing",
        ),
        (
            &["--target", "z", "--missing", "lost"],
            "data.csv: line 1: there is no column `z`; the columns are `x`, `y`",
        ),
        (&["--missing", "lost"], "--target"),
    ];
    for (flags, cause) in cases {
        let output = run(TABULAR, &[&[file.as_str()], flags].concat());
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
    }
}

#[test]
fn read_table_saves_a_file_that_it_can_open() {
    let (folder, program) = (tempfile::tempdir().unwrap(), env!("CARGO_BIN_EXE_read_table"));
    let (file, out) =
        (write(folder.path(), "data.csv", "x,y\n1,a\n2,b\nend\n"), write(folder.path(), "table", ""));
    assert_eq!(report(program, &[&file, "--out", &out, "--skip-lines", "4-", "--json"])["rows"], 2);
    assert_eq!(report(program, &[&out, "--json"])["columns"], 2);
}
