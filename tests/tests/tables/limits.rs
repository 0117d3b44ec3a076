//! The limits lie above real use, and a file past one is refused.

use crate::support::{assert_refused, read};

#[test]
fn a_wide_table_and_a_long_cell_are_read() {
    let line = |cell: fn(usize) -> String| (0..5000).map(cell).collect::<Vec<_>>().join(",");
    let table = read(format!("{}\n{}\n", line(|at| format!("gene{at}")), line(|at| format!("{at}.5"))));
    assert_eq!(table.column("gene4999").unwrap().get(0).number(), Some(4999.5));
    let long = "word ".repeat(60_000) + "end";
    assert_eq!(read(format!("a,b\n1,\"{long}\"\n")).columns()[1].get(0).to_string(), long);
}

#[test]
fn a_file_past_a_limit_is_refused() {
    assert_refused("a,".repeat(1_000_000) + "a\n", &["line 1", "limit is 1000000 columns"]);
    assert_refused("x".repeat((64 << 20) + 1), &["line 1", "limit of 64 MiB"]);
    let (rows, long) = ("1,x\n".repeat(300), "x".repeat((16 << 20) + 1));
    assert_refused(format!("a,b\n{rows}2,\"{long}\"\n"), &["line 302, column 2", "limit of 16 MiB"]);
    assert_refused(format!("a,b\n{rows}2,{long}\n"), &["line 302, column 2", "limit of 16 MiB"]);
}

#[cfg(not(feature = "parquet"))]
#[test]
fn parquet_names_its_feature() {
    assert_refused(std::fs::read(crate::support::fixture("kinds.parquet")).unwrap(), &["feature `parquet`"]);
}

#[cfg(not(feature = "xlsx"))]
#[test]
fn a_workbook_names_its_feature() {
    assert_refused(std::fs::read(crate::support::fixture("sheets.xlsx")).unwrap(), &["feature `xlsx`"]);
}
