//! Parquet, against a file that pyarrow wrote (`tests/tools/parquet_fixture.py`).

use omega::data::table::{Kind, Reader, Table};

use crate::support::{assert_says, dump, fixture, read_with};

fn reader() -> Reader {
    Reader::new().skip("list").kind("u64", Kind::Text)
}

#[test]
fn every_type_is_read_across_row_groups_and_codecs() {
    let expected = [
        "bool bool: true||false",
        "i8 integer: -128||127",
        "u32 integer: 4294967295||0",
        "i64 integer: -9223372036854775808||9007199254740993",
        "u64 text: 1||18446744073709551615",
        "f16 number: -1.5||65504",
        "f32 number: 0.25||inf",
        "f64 number: -0||0.1",
        "decimal number: -12.34||0.05",
        "text text: 007||сова",
        "category text: NA||NA",
        "date time: 1969-12-31||2024-02-29",
        "stamp time: 2001-09-09T01:46:40.5||1970-01-01",
        "clock number: 3600.25||0",
        "nothing integer: ||",
        "point.x integer: 1||",
        "required integer: 1|2|3",
    ];
    assert_eq!(dump(&reader().read(fixture("kinds.parquet")).unwrap()), expected);
    let folder = tempfile::tempdir().unwrap();
    reader().convert(fixture("kinds.parquet"), folder.path().join("table")).unwrap();
    assert_eq!(dump(&Table::read(folder.path().join("table")).unwrap()), expected);
}

#[test]
fn brotli_is_read() {
    assert_eq!(dump(&Table::read(fixture("brotli.parquet")).unwrap()), ["x integer: 1|2|3"]);
}

#[test]
fn lists_of_one_length_become_columns_and_others_json() {
    let expected = [
        "vector.0 number: 0.5||2",
        "vector.1 number: ||3",
        "ragged text: [1,null,3]||[]",
        r#"tags text: ["a \"b\"","c"]||["d","e"]"#,
        "nested text: [[1,2],[],null,[3]]||[[4]]",
        r#"counts.key text: ["x","y"]||["z"]"#,
        "counts.value text: [1,2]||[3]",
        "label integer: 1|2|3",
    ];
    let table = Table::read(fixture("lists.parquet")).unwrap();
    assert_eq!(dump(&table), expected);
    assert_says(&table.notes().join("\n"), &["`vector.0`", "(`ragged`) holds lists"]);
    let fewer = Reader::new().skip("vector.0").skip("counts").read(fixture("lists.parquet")).unwrap();
    assert_eq!(dump(&fewer), [&expected[1..5], &expected[7..]].concat());
    let whole = Reader::new().kind("vector", Kind::Text).read(fixture("lists.parquet")).unwrap();
    assert_eq!(dump(&whole)[0], "vector text: [0.5,null]||[2,3]");
}

#[test]
fn what_has_no_kind_is_named_with_the_cure() {
    let refusal = |reader: Reader| reader.read(fixture("kinds.parquet")).unwrap_err().to_string();
    assert_says(&refusal(Reader::new().skip("list")), &["row 3, column 5 (`u64`)", "`kind`"]);
}

#[test]
fn a_damaged_file_is_an_error_and_not_a_panic() {
    let sound = std::fs::read(fixture("kinds.parquet")).unwrap();
    assert_says(&read_with(&reader(), &sound[..sound.len() / 2]).unwrap_err().to_string(), &["damaged"]);
    let is_refused =
        |&at: &usize| read_with(&reader(), [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat()).is_err();
    assert!((4..sound.len()).step_by(37).filter(is_refused).count() > 20);
}
