//! What the cells of a text file are taken to mean.

use omega::Random;
use omega::data::table::{Encode, Kind, Preprocessing, Reader, Table};

use crate::support::{assert_says, dump, fit, fixture, read, read_with};

/// A file with these cells, which `|` separates, as its second column.
fn file(cells: &str) -> String {
    cells.split('|').fold("k,x\n".into(), |text, cell| format!("{text}a,\"{cell}\"\n"))
}

#[test]
fn cells_are_read_as_written() {
    let cases = [
        ("1|+2|−3|(4)|1,234,567|1 000", "integer: 1|2|-3|-4|1234567|1000"),
        (".5|5.|1e3|-1.5E-2|-0|inf|-Infinity", "number: 0.5|5|1000|-0.015|-0|inf|-inf"),
        ("1.234|12.5", "number: 1.234|12.5"),
        ("1.234|12,5|1.000.000,25", "number: 1234|12.5|1000000.25"),
        ("1,234|12.5|1,23,456.5|1'000.5", "number: 1234|12.5|123456.5|1000.5"),
        ("1,234|0,5", "number: 1.234|0.5"),
        ("$1,200.50|-$3|$-4|($5.25)|6", "number: 1200.5|-3|-4|-5.25|6"),
        ("12,5 €|1\u{202f}000 €", "number: 12.5|1000"),
        ("12%|0.7 %|-100%", "number: 0.12|0.007|-1"),
        ("9007199254740993|-9223372036854775808", "integer: 9007199254740993|-9223372036854775808"),
        ("18446744073709551616|1", "text: 18446744073709551616|1"),
        ("10115|01067|1067", "text: 10115|01067|1067"),
        ("TRUE|false||True", "bool: true|false||true"),
        ("yes|no|None|NA", "text: yes|no|None|"),
        ("a|b|c|4", "text: a|b|c|4"),
        ("é|e\u{301}| é\u{a0}", "text: é|é|é"),
        (
            "2024-02-29|1969/12/31 23:59:59.25|2000-01-01T01:30+01:30",
            "time: 2024-02-29|1969-12-31T23:59:59.25|2000-01-01",
        ),
        ("01/02/2024|13/02/2024|1.3.2024", "time: 2024-02-01|2024-02-13|2024-03-01"),
        ("01/02/2024|2/13/2024 1:05 PM", "time: 2024-01-02|2024-02-13T13:05:00"),
        ("1|?|-|n.a.|#DIV/0!|None|2", "integer: 1||||||2"),
        ("yes|?|-|unknown", "text: yes|?|-|unknown"),
        ("true|?", "bool: true|"),
        ("6.2\u{1a}", "number: 6.2"),
        ("13/1/68|1/2/69|15.01.19", "time: 2068-01-13|1969-02-01|2019-01-15"),
        (
            "Jan 5, 2019|5 March 2019|05SEP2019|2019-Oct-05",
            "time: 2019-01-05|2019-03-05|2019-09-05|2019-10-05",
        ),
        (
            "Jan-19|May 2019|06/2019|Tue, 15 Jan 2019 08:00:00 GMT",
            "time: 2019-01-01|2019-05-01|2019-06-01|2019-01-15T08:00:00",
        ),
        ("1.2.10|1.3.11", "text: 1.2.10|1.3.11"),
        ("Jan 19|Feb 20", "text: Jan 19|Feb 20"),
    ];
    for (cells, expected) in cases {
        assert_eq!(dump(&read(file(cells)))[1], format!("x {expected}"));
    }
    assert_eq!(read(file("2001-09-09T01:46:40Z")).columns()[1].get(0).number(), Some(1e9));
}

#[test]
fn numbers_are_rounded_as_the_standard_library_rounds_them() {
    let mut random = Random::new(0);
    let mut cell = |row: usize| {
        let value = (random.uniform() - 0.5) * 10f64.powi(random.below(20) as i32 - 4);
        if row.is_multiple_of(5) { format!("{value:e}") } else { format!("{value:.*}", random.below(18)) }
    };
    let cells: Vec<_> = (0..3000).map(&mut cell).collect();
    let table = read(file(&cells.join("|")));
    for (text, value) in cells.iter().zip(table.columns()[1].values()) {
        assert_eq!(value.number().map(f64::to_bits), text.parse().ok().map(f64::to_bits), "{text}");
    }
}

#[test]
fn markers_codes_and_short_dates_are_read() {
    let dumped = |name| dump(&Table::read(fixture(name)).unwrap());
    assert_eq!(dumped("question_mark.csv")[0], "power integer: 90||110|75");
    assert_eq!(dumped("codes_like_numbers.csv")[0], "seed text: 1|2|9a|9b|5");
    assert_eq!(
        dumped("short_dates.csv")[..3],
        [
            "us time: 2019-01-15|2019-02-20",
            "excel time: 2019-01-15|2019-02-20",
            "month time: 2019-01-01|2019-02-01"
        ]
    );
    let codes = Table::read(fixture("codes_like_numbers.csv")).unwrap();
    assert_eq!(fit(Preprocessing::new().target("team"), &codes).unwrap().features(), 5);
}

#[test]
fn quantities_with_an_odd_or_ambiguous_cell_stay_text_and_are_not_learned_from() {
    let counts: String = (0..30).map(|count| format!("|{count}")).collect();
    let cases = [
        (&*format!("1|2|abc{counts}"), Kind::Number, 4, "`abc` is not a number"),
        ("kg|1|2", Kind::Number, 2, "`kg` is not a number"),
        ("1.5|1e999|2", Kind::Number, 3, "is not a number"),
        ("1.5|12,34,5|2", Kind::Number, 3, "`missing`"),
        ("1.5|５|2", Kind::Number, 3, "is not a number"),
        ("5|1,234", Kind::Number, 3, "`decimal`"),
        ("1.5|2,5|3.5", Kind::Number, 3, "another decimal mark than `1.5` on line 2"),
        ("5%|7|9%", Kind::Number, 3, "another unit"),
        ("$5|€7", Kind::Number, 3, "another unit"),
        ("01/02/2024|03/04/2024", Kind::Time, 2, "`day_first`"),
        ("19-01-15|19-01-16", Kind::Time, 2, "`day_first`"),
        ("13/02/2024|14/02/2024|02/15/2024", Kind::Time, 4, "another order"),
        ("2024-01-01|2023-02-29|2024-01-03", Kind::Time, 3, "is not a date"),
    ];
    for (cells, kind, line, cause) in cases {
        let (table, says) = (read(file(cells)), [&*format!("line {line}, column 2 (`x`)"), cause]);
        assert_eq!(dump(&table)[1], format!("x text: {cells}"));
        assert_says(&table.notes()[0], &says);
        assert_says(&fit(Preprocessing::new(), &table).unwrap_err().to_string(), &says);
        assert_says(&fit(Preprocessing::new().target("x"), &table).unwrap_err().to_string(), &says);
        assert_says(&read_with(&Reader::new().kind("x", kind), file(cells)).unwrap_err().to_string(), &says);
        assert_eq!(
            fit(Preprocessing::new().encode("x", Encode::OneHot), &table).unwrap().inputs(),
            ["k", "x"]
        );
    }
    assert_says(&read("a;b\n1.234;x\n").notes()[0], &["line 2, column 1", "ambiguous"]);
}

#[test]
fn other_columns_settle_a_decimal_mark() {
    assert_eq!(dump(&read("a;b\n1,234;0,5\n"))[0], "a number: 1.234");
    let table = read("a;b\n1.234;0,5\n");
    assert_eq!(dump(&table)[0], "a integer: 1234");
    assert_says(&table.notes()[0], &["line 2, column 1", "thousands"]);
    assert_eq!(dump(&read("a,b\n\"1,234\",0.5\n"))[0], "a integer: 1234");
    assert_eq!(dump(&read("a\tb\n1.234\tx\n"))[0], "a number: 1.234");
    assert_eq!(dump(&read("a;b\n007;0,5\n1.234;1\n"))[0], "a integer: 7|1234");
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let cases = [
        (Reader::new().decimal(','), "1,234|1.234", "number: 1.234|1234"),
        (Reader::new().decimal('.'), "1,234", "integer: 1234"),
        (Reader::new().day_first(true), "01/02/2024", "time: 2024-02-01"),
        (Reader::new().missing("?").missing("-999"), "1|?|-999", "integer: 1||"),
        (Reader::new().verbatim("X"), "NA|EU|", "text: NA|EU|"),
        (Reader::new().kind("x", Kind::Text), "1.10|1.1|abc", "text: 1.10|1.1|abc"),
        (Reader::new().kind("x", Kind::Integer), "007|2.0", "integer: 7|2"),
        (Reader::new().kind("x", Kind::Number), "007|2", "number: 7|2"),
    ];
    for (reader, cells, expected) in cases {
        assert_eq!(dump(&read_with(&reader, file(cells)).unwrap())[1], format!("x {expected}"));
    }
    let refusal = |reader: Reader, cells| read_with(&reader, file(cells)).unwrap_err().to_string();
    assert_says(
        &refusal(Reader::new().kind("x", Kind::Integer), "1|2.5"),
        &["line 3", "not a 64-bit integer"],
    );
    assert_says(&refusal(Reader::new().decimal(','), "2.5"), &["line 2", "another decimal mark"]);
    assert_says(&refusal(Reader::new().skip("y"), "1"), &["no column `y`"]);
}

#[test]
fn surprises_are_noted() {
    let mixed: Vec<_> =
        (0..80).map(|row| if row < 55 { row.to_string() } else { format!("PC {row}") }).collect();
    let cases = [
        ("EU|NA", "`verbatim`"),
        ("1|007", "leading zero"),
        ("0.5|9007199254740993", "rounded"),
        ("5%", "fractions"),
        ("1|?|?", "`?` is read as missing (2 such cells)"),
        ("1/15/45", "1969 to 2068"),
        (&mixed.join("|"), "line 57"),
    ];
    for (cells, note) in cases {
        assert_says(&read(file(cells)).notes().join("\n"), &["column 2 (`x`)", note]);
    }
}
