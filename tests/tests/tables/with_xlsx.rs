//! Workbooks, against one that openpyxl wrote (`tests/tools/workbook_fixture.py`).

use omega::data::table::{Encode, Numbers, Preprocessing, Reader, Table};

use crate::support::{all, assert_says, dump, fit, fixture, read, read_with};

#[test]
fn the_first_visible_sheet_with_cells_is_read_below_its_title() {
    let expected = [
        "land text: north|north|south",
        "town text: Ås, \"old\"|сова|",
        "day time: 2024-02-29|1999-12-31T23:59:58|",
        "opens integer: 3630||60",
        "price number: 1.234||250",
        "share number: 0.25|0.5|",
        "zip text: 007|12|13",
        "paid bool: true|false|",
    ];
    let table = Table::read(fixture("sheets.xlsx")).unwrap();
    assert_eq!(dump(&table), expected);
    let notes = [
        "only `Sales`",
        "line 4 has a cell that is merged",
        "line 6 has a formula",
        "start on line 3",
        "`#DIV/0!`",
    ];
    assert_says(&table.notes().join("\n"), &notes);
}

#[test]
fn a_sheet_is_chosen_by_name_and_only_its_text_can_be_thousands() {
    let options = Preprocessing::new().encode("income", Encode::Unscaled).encode("typed", Encode::Unscaled);
    let preprocessor = fit(options, &read("income,typed\n1.200.000,1.200.000\n5,5\n")).unwrap();
    for reader in [Reader::new(), preprocessor.reader()] {
        let table = reader.sheet("new rows").read(fixture("sheets.xlsx")).unwrap();
        assert_eq!(all::<Numbers>(&preprocessor, &table).to_vec(), [250.125, 250_125.0, 800_000.0, 7.0]);
    }
    let error = Reader::new().sheet("Costs").read(fixture("sheets.xlsx")).unwrap_err();
    assert_says(&error.to_string(), &["no sheet `Costs`", "`Sales`"]);
}

#[test]
fn a_damaged_workbook_is_an_error_and_not_a_panic() {
    let sound = std::fs::read(fixture("sheets.xlsx")).unwrap();
    assert_says(&read_with(&Reader::new(), &sound[..sound.len() / 2]).unwrap_err().to_string(), &["damaged"]);
    let is_refused = |&at: &usize| {
        read_with(&Reader::new(), [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat()).is_err()
    };
    assert!((4..sound.len()).step_by(97).filter(is_refused).count() > 5);
}
