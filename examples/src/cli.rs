//! The flags and the ending that all examples have.

use std::process::ExitCode;

use omega::{Device, Error};
use serde_json::Value;

/// The flags of every example.
#[derive(clap::Args, Debug)]
pub struct Common {
    /// Seeds everything that is random
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Where to run: cpu, cuda, cuda:1 or auto
    #[arg(long, default_value = "cpu")]
    pub device: Device,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Common {
    /// Prints the report, a JSON object, to standard output; or else the error to standard error.
    pub fn finish(&self, outcome: omega::Result<Value>) -> ExitCode {
        match outcome {
            Ok(Value::Object(fields)) if !self.json => {
                for (name, value) in fields {
                    println!("{name}: {}", value.as_str().map_or(value.to_string(), str::to_owned));
                }
            }
            // Of several replicas, only the first has a report.
            Ok(Value::Null) => {}
            Ok(report) => println!("{report}"),
            Err(error) => {
                eprintln!("error: {error}");
                // Shells expect 130 of a program that Ctrl-C ended.
                return ExitCode::from(if matches!(error, Error::Interrupted { .. }) { 130 } else { 1 });
            }
        }
        ExitCode::SUCCESS
    }
}
