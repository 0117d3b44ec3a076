//! Shows how omega reads a table, and can save it in omega's own format.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use omega::data::table::{Column, Reader};
use omega_examples::Common;
use omega_examples::tables::{Reading, with_flags};
use serde_json::{Value, json};

/// Lists a table's columns with their kinds and sizes, and can save it as a file that opens at once.
#[derive(Parser)]
#[command(name = "read_table")]
struct Args {
    /// A CSV, TSV, Parquet or Excel file, or a table that omega saved
    file: PathBuf,
    /// Convert it to this file. Neither has to fit in memory
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    reading: Reading,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.finish(run(&args).map_err(with_flags))
}

fn run(args: &Args) -> omega::Result<Value> {
    let (reader, start) = (args.reading.all(Reader::new()), Instant::now());
    let table = match &args.out {
        Some(out) => reader.convert(&args.file, out)?,
        None => reader.read(&args.file)?,
    };
    let seconds = start.elapsed().as_secs_f64();
    eprintln!("{table}");
    Ok(json!({
        "rows": table.len(),
        "columns": table.columns().len(),
        "bytes": table.columns().iter().map(Column::size).sum::<usize>(),
        "seconds": (seconds * 1000.0).round() / 1000.0,
    }))
}
