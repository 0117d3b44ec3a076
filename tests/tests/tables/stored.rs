//! omega's own table file, and the CSV that it writes.

use std::fs;

use omega::data::table::{Column, Kind, Numbers, Preprocessing, Preprocessor, Reader, Table};

use crate::support::{all, assert_says, dump, fit, fixture, read, read_with};

#[test]
fn a_file_of_version_one_still_opens() {
    let (stored, source) =
        (Table::read(fixture("version-1.table")).unwrap(), Table::read(fixture("version-1.csv")).unwrap());
    assert_eq!(dump(&stored), dump(&source));
    assert_eq!(stored.column("decimal").unwrap().get(1).number(), Some(-1.25));
}

#[test]
fn a_file_of_version_two_still_opens_and_knows_how_it_was_written() {
    let stored = Table::read(fixture("version-2.table")).unwrap();
    assert_eq!(
        dump(&stored),
        [
            "income integer: 1000000|3000",
            "share number: 0.1|0.3",
            "day time: 2024-01-13|2024-01-15",
            "size integer: |5"
        ]
    );
    let new = read("income,share,day,size\n3.000,30%,12/01/2024,-999\n");
    for preprocessor in
        [fit(Preprocessing::new(), &stored), Preprocessor::load(fixture("preprocessor-2.json"))]
    {
        assert_eq!(all::<Numbers>(&preprocessor.unwrap(), &new).to_vec(), [-1.0, 1.0, -2.0, 0.0, 1.0]);
    }
}

#[test]
fn any_damage_is_an_error() {
    let sound = fs::read(fixture("version-1.table")).unwrap();
    for at in (8..sound.len()).step_by(3) {
        let mut changed = sound.clone();
        changed[at] ^= 1 << (at % 8);
        for bytes in [&changed, &sound[..at]] {
            let error = read_with(&Reader::new(), bytes).unwrap_err().to_string();
            assert!(error.contains("damaged") || error.contains("format version"), "{error}");
        }
    }
}

#[test]
fn a_wrong_directory_under_a_right_checksum_never_panics() {
    let sound = fs::read(fixture("version-1.table")).unwrap();
    let (mut refused, end) = (0, sound.len() - 4);
    for at in (12..end).step_by(2) {
        let (mut changed, mut checksum) = (sound.clone(), flate2::Crc::new());
        changed[at] ^= [0x01, 0x80, 0x42][at % 3];
        checksum.update(&changed[..end]);
        changed[end..].copy_from_slice(&checksum.sum().to_le_bytes());
        match read_with(&Reader::new(), changed) {
            Ok(table) => assert!(!dump(&table).is_empty()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn converting_gives_what_reading_gives_even_after_a_second_pass() {
    let folder = tempfile::tempdir().unwrap();
    let (source, saved) = (folder.path().join("data.csv"), folder.path().join("data.table"));
    let rows: String = (0..20_000).map(|row| format!("{row},{},w{}\n", row % 90, row % 7)).collect();
    fs::write(&source, format!("a,code,word\n{rows}0.5,007,last\n")).unwrap();
    let converted = Reader::new().convert(&source, &saved).unwrap();
    assert_says(&converted.notes()[0], &["line 20002, column 2"]);
    assert_eq!(dump(&converted), dump(&Table::read(&source).unwrap()));
    assert_eq!(
        converted.columns().iter().map(Column::kind).collect::<Vec<_>>(),
        [Kind::Number, Kind::Text, Kind::Text]
    );

    let before = fs::read(&saved).unwrap();
    fs::write(&source, "a,b\n1,2\n3\n").unwrap();
    assert!(Reader::new().convert(&source, &saved).is_err());
    assert_eq!(fs::read(&saved).unwrap(), before);
    assert_says(&Reader::new().convert(&source, &source).unwrap_err().to_string(), &["would be lost"]);
}

#[test]
fn options_apply_to_a_saved_table() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table");
    read("a,b,c\n1,-999,x\n2,5,y\n").save(&path).unwrap();
    let table = Reader::new().kind("a", Kind::Text).missing("-999").skip("c").read(&path).unwrap();
    assert_eq!(dump(&table), ["a text: 1|2", "b integer: |5"]);
    let error = Reader::new().kind("c", Kind::Number).read(&path).unwrap_err().to_string();
    assert_says(&error, &["row 1, column 3 (`c`): `x` is not a number"]);
}

#[test]
fn text_stays_text_in_written_csv() {
    let folder = tempfile::tempdir().unwrap();
    let texts = Column::new("=name", Kind::Text, ["=1+1", "@cmd", "a,\"b\"\nc", "-x", "-1"]).unwrap();
    let numbers =
        Column::new("n", Kind::Number, [Some(-1.5), None, Some(1e300), Some(2.0), Some(0.1)]).unwrap();
    Table::new([texts, numbers]).unwrap().save_csv(folder.path().join("out.csv")).unwrap();
    let written = fs::read_to_string(folder.path().join("out.csv")).unwrap();
    assert_eq!(written, "'=name,n\n'=1+1,-1.5\n'@cmd,\n\"a,\"\"b\"\"\nc\",1e300\n'-x,2\n-1,0.1\n");
}
