//! The layout of text files as people save them.

use omega::data::table::{Kind, Reader, Value};

use crate::support::{assert_refused, assert_says, dump, fixture, read, read_with};

const CLEAN: &str = "größe,数量,вид\n1.5,10,red fox\n-0.25,,сова\n3,7,red fox\n";
const EXPECTED: [&str; 3] =
    ["größe number: 1.5|-0.25|3", "数量 integer: 10||7", "вид text: red fox|сова|red fox"];

#[test]
fn the_same_table_reads_the_same_however_it_is_saved() {
    let quoted = format!("\"{}", CLEAN.replace(',', "\",\"").replace('\n', "\"\n\""));
    let quoted = quoted.strip_suffix('"').unwrap();
    let forms = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', " ,  "),
        CLEAN.replace('ö', "o\u{308}"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replacen('\n', ",\n", 1),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        quoted.to_owned(),
        quoted.replace(',', ", "),
        quoted.replace('.', ","),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Animals\n\n{CLEAN}"),
        format!("Animals,,\n,,\n{CLEAN}"),
        format!("\"Animals\" seen, by size, count, and kind\n{CLEAN}"),
        format!("Exported,2024-01-31\nBy,someone\n# a comment\n{CLEAN}"),
        format!("Measures,,Names\n{CLEAN}"),
    ];
    let missing = ["NA", "N/A", "null", "NULL", "nan", "#N/A", "None", "\"\"", " "]
        .map(|marker| CLEAN.replace(",,", &format!(",{marker},")));
    for form in forms.into_iter().chain(missing) {
        for form in [format!("\u{feff}{form}"), form.replace('\n', "\r\n"), form.replace('\n', "\r"), form] {
            assert_eq!(
                read_with(&Reader::new(), &form).map(|table| dump(&table)).map_err(|e| e.to_string()),
                Ok(EXPECTED.map(String::from).to_vec()),
                "{form:?}"
            );
        }
    }
    assert!(read(CLEAN).notes().is_empty());
}

#[test]
fn what_is_left_out_is_noted() {
    assert_says(&read(format!("Animals\n\n{CLEAN}")).notes()[0], &["line 3", "`Animals`", "header_line"]);
    assert_says(&read(format!("{CLEAN},,\n,,\n")).notes()[0], &["line 5", "2 in all"]);
    assert_says(&read("x\n1\n\n2\n").notes()[0], &["empty lines"]);
    assert_says(&read("a,b,c\nx,1,2\nSource: a survey,,\n").notes()[0], &["line 3", "footer"]);
}

#[test]
fn odd_headers_get_usable_names() {
    let table = read(",a,a,,a_2\n0,1,2,3,4\n1,5,6,7,8\n");
    let names: Vec<_> = table.columns().iter().map(|column| column.name()).collect();
    assert_eq!(names, ["column_1", "a", "a_3", "column_4", "a_2"]);
    assert_eq!(table.notes().len(), 3);
    assert_eq!(dump(&read("0,1,2\n5.5,6,7\n"))[0], "0 number: 5.5");
    assert_eq!(dump(&read("land,2019,2020,2021\nx,5,6,7\n"))[1], "2019 integer: 5");
    assert_eq!(dump(&read("price\n1,5\n2,25\n")), ["price number: 1.5|2.25"]);
    assert_eq!(dump(&read("a,b\n")), ["a number: ", "b number: "]);
    let table = read("Sepal Length,b\n1,2\n");
    assert_eq!(table.column("sepal_length").unwrap().name(), "Sepal Length");
    assert_says(
        &table.column("c").unwrap_err().to_string(),
        &["data.csv: line 1: there is no column `c`", "`Sepal Length`, `b`"],
    );
}

#[test]
fn broken_rows_are_named() {
    assert_refused("a,b,c\n1,2,3\n4,5\n6,7,8\n", &["line 3, column 3", "2 cells", "3 columns"]);
    assert_refused("a,b\r1,2\r\r3,4,5\r6,7\r", &["line 4, column 3", "3 cells"]);
    assert_refused("a,b\n1,2\n3,4,\n6,7\n", &["line 3, column 3"]);
    assert_refused("a,b\n1,5,2,5\n3,5,4,5\n", &["line 2, column 3"]);
    assert_refused("a,b,c\n1,2\n3,4\n", &["line 2, column 3"]);
    assert_refused("a,b\n\"x\ny\",1\nz\n", &["line 4, column 2"]);
    assert_refused("a,b\n1,\"open\n2,x\n", &["line 2, column 2", "not closed"]);
    assert_refused("a,b\n1,\"5 inch\n2,\"x\"\n", &["line 2, column 2", "on line 3", "`no_quotes`"]);
    assert_refused(b"a,b\n1,x\n2,caf\xe9\n", &["line 3, column 2", "UTF-8"]);
    assert_refused(b"a\0,\0b\0\n\0", &["UTF-8", "`encoding`"]);
    assert_refused("name,city\nbob,rome,x\nann,oslo,y\n", &["line 2, column 3", "3 cells"]);
    assert_refused(b"PK\x03\x04", &["spreadsheet"]);
    assert_refused(" \n\n", &["empty"]);
    let raw = read_with(&Reader::new().no_quotes(), "text\tlabel\n\"Good\" film\t1\n\"\t0\n").unwrap();
    assert_eq!(dump(&raw)[0], "text text: \"Good\" film|\"");
    assert_eq!(dump(&read("a,b\n5\" nail, \"x, \"\"y\"\"\"\n")), ["a text: 5\" nail", "b text: x, \"y\""]);
}

#[test]
fn lines_that_are_not_data_are_named_and_can_be_skipped() {
    let rows = "x,1.5,10\ny,2.5,20\nz,4,30\n";
    let cases = [
        (format!("name,a,b\n,cm,kg\n{rows}"), 2, "units"),
        (format!("name,a,b\n{rows}Total,8,60\n"), 5, "totals"),
        (format!("name,a,b\n{rows}Source: a survey\n"), 5, "1 cell"),
        (format!("name,a,b\n{rows}name,a,b\n"), 5, "repeats the header"),
    ];
    for (text, line, cause) in cases {
        assert_refused(&text, &[&format!("line {line}, column 2"), cause, "`skip_lines`"]);
        assert_eq!(
            dump(&read_with(&Reader::new().skip_lines(line..=line), &text).unwrap()),
            dump(&read(format!("name,a,b\n{rows}")))
        );
    }
    assert_refused(format!("name,a,b\n{rows}{rows}Yhteensä,16,120\n"), &["line 8", "totals"]);
    assert_eq!(
        read_with(&Reader::new().header_line(1), format!("name,a,b\n{rows}Total,8,60\n")).unwrap().len(),
        4
    );
    assert_says(&read(format!("name,a,b\n{rows}Mean,2.67,20\n")).notes()[0], &["line 5", "`Mean`"]);
    assert!(read("a,b\n1,1\n2,1\n3,2\n").notes().is_empty());
    assert_says(&read(format!("name,a,b\n{rows}Subtotal,8,60\n{rows}")).notes()[0], &["line 5", "totals"]);
}

#[test]
fn quoted_line_breaks_and_late_changes_survive_the_cut_into_blocks() {
    let note = |row: usize| format!("{}\n{row},\"0\"\r\nend", "long ".repeat(row % 150 + 1));
    let rows: String =
        (0..3000).map(|row| format!("{row},\"{}\"\n", note(row).replace('"', "\"\""))).collect();
    assert!(rows.len() > 1 << 20);
    let table = read(format!("n,note\n{rows}0.5,last\n"));
    assert_eq!((table.len(), table.columns()[0].kind()), (3001, Kind::Number));
    for row in 0..3000 {
        assert_eq!(
            [0, 1].map(|at| table.columns()[at].get(row)),
            [Value::Number(row as f64), Value::Text(&note(row))]
        );
    }
    let table = read(format!("n,note\n{rows}oops,last\n1,x\n"));
    assert_says(&table.notes()[0], &["line 9002, column 1 (`n`): `oops` is not a number"]);
    assert_eq!(table.columns()[0].get(2999), Value::Text("2999"));
}

#[test]
fn rows_survive_the_edges_of_the_window_on_a_large_file() {
    // The long cells are longer than a window of one thread.
    let cell =
        |row: usize| format!("{row}\r\n{}.", "x".repeat(if row % 1000 == 500 { 2_500_000 } else { row }));
    let rows: String = (0..2000).map(|row| format!("{row},\"{}\"\r\n", cell(row))).collect();
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let table = one_thread.install(|| read(format!("n,text\r\n{rows}")));
    assert_eq!(table.len(), 2000);
    assert!((0..2000).all(|row| table.columns()[1].get(row) == Value::Text(&cell(row))));
    assert_refused(format!("n,text\r\n{rows}1,\"open"), &["line 4002, column 2", "not closed"]);
}

#[test]
fn any_encoding_can_be_named_and_a_byte_order_mark_is_followed() {
    let western = std::fs::read(fixture("windows1252.csv")).unwrap();
    assert_refused(&western, &["line 2, column 1", "`encoding`"]);
    let table = read_with(&Reader::new().encoding("windows-1252"), &western).unwrap();
    assert_eq!(dump(&table), ["town text: Café Nord|“Süd” €", "price integer: 3|4"]);

    let unicode_text = format!("\u{feff}{}", CLEAN.replace(',', "\t").replace('\n', "\r\n"));
    let little: Vec<_> = unicode_text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(dump(&read(&little)), EXPECTED);
    assert_eq!(
        dump(&read(unicode_text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>())),
        EXPECTED
    );
    assert_eq!(dump(&read_with(&Reader::new().encoding("utf-16le"), &little[2..]).unwrap()), EXPECTED);
    assert_eq!(dump(&read_with(&Reader::new().encoding("latin1"), &unicode_text).unwrap()), EXPECTED);
    assert_says(
        &read_with(&Reader::new().encoding("morse"), CLEAN).unwrap_err().to_string(),
        &["not an encoding"],
    );
}
