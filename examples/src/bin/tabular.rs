//! Learns to predict one column of a table from the others.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use omega::Error;
use omega::data::split_rows;
use omega::data::table::{
    Codes, Column, Encode, Features, Fields, Kind, Labels, Numbers, Parts, Preprocessing, Preprocessor,
    Reader, Table, Targets, Task,
};
use omega::metrics::{Accuracy, Metric, Rmse};
use omega::optim::OneCycle;
use omega::prelude::*;
use omega::train::{Checkpoint, Trainer};
use omega_examples::Common;
use omega_examples::tables::{Reading, named, with_flags};
use serde_json::{Value, json};

const IRIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/iris/iris.csv");
const MODEL_FILE: &str = "model.safetensors";
const HIDDEN: usize = 64;
const PEAK_LR: f64 = 5e-3;
/// A text column with more categories than this is embedded.
const MOST_ONE_HOT: usize = 32;
/// With fewer rows, a fifth of them is no test.
const LEAST_ROWS: usize = 5;
/// With fewer rows, a tenth of them would pick the best epoch mostly by chance.
const LEAST_TO_VALIDATE: usize = 300;

dims!(Categories, Outputs);

type Inputs = (Numbers, Codes);

network! {
    struct Head: [Batch, HIDDEN] -> [Batch, Outputs] {
        Relu, Dropout(p = 0.1),
        hidden: Linear<_, HIDDEN>, Relu, Dropout(p = 0.1),
        out: LinearOf<dim![_], Outputs>,
    }
}

/// A perceptron whose first layer adds up the numbers' part and each embedded category's vector.
#[model]
struct Net {
    numbers: LinearOf<Features, dim![HIDDEN]>,
    #[init(init = Initializer::Normal(0.05))]
    categories: EmbeddingOf<Categories, dim![HIDDEN]>,
    head: Head,
}

#[model]
impl Net {
    fn forward(&self, (numbers, codes): Inputs, cx: &Ctx) -> Tensor<shape![Batch, Outputs]> {
        let mut hidden = self.numbers.forward(numbers, cx);
        if codes.size(Fields) > 0 {
            hidden += self.categories.forward(codes, cx).sum(Fields);
        }
        self.head.forward(hidden, cx)
    }
}

/// Learns to predict one column of a table from the others, and scores itself on a fifth of the rows.
#[derive(Parser)]
#[command(name = "tabular")]
struct Args {
    /// A CSV, TSV, Parquet or Excel file, or a table that omega saved [default: Iris]
    #[arg(conflicts_with = "model")]
    file: Option<PathBuf>,
    /// The column to predict
    #[arg(long, value_name = "COLUMN", conflicts_with = "model")]
    target: Option<String>,
    /// classify or regress [default: by the target's values]
    #[arg(long)]
    task: Option<Task>,
    /// Encode a column as standard, min-max, unscaled, one-hot or embed, or skip it
    #[arg(long, value_name = "COLUMN=HOW", value_parser = named::<Encode>)]
    encode: Vec<(String, Encode)>,
    /// Whether labels that differ only by case, spacing or a final period are one
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    merge_spellings: Option<bool>,
    /// The most passes over the training rows
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    epochs: u16,
    /// A folder to save the model in, with its preprocessing
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    out: Option<PathBuf>,
    /// Use the model that --out saved there, and do not train
    #[arg(long, value_name = "DIR", requires = "predict")]
    model: Option<PathBuf>,
    /// A new file to predict for. Its columns may come in any order
    #[arg(long, value_name = "FILE")]
    predict: Option<PathBuf>,
    /// Where to write the new file's rows with their predictions
    #[arg(long, value_name = "CSV", default_value = "predictions.csv", requires = "predict")]
    predictions: PathBuf,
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
    if let (Some(_), Ok(output)) = (&args.predict, args.predictions.canonicalize())
        && args
            .file
            .iter()
            .chain(&args.predict)
            .any(|input| input.canonicalize().is_ok_and(|input| input == output))
    {
        return Err(Error::Invalid(format!(
            "{} is an input: choose other --predictions",
            args.predictions.display()
        )));
    }
    let (model, preprocessor, mut report) = match &args.model {
        Some(folder) => load(&folder.join(MODEL_FILE), args)?,
        None => train(args)?,
    };
    if let Some(folder) = &args.out {
        let mut saved = Checkpoint::new(0);
        saved.put_model("model", &model);
        saved.put_text("preprocessor", &preprocessor.to_json());
        saved.save(folder.join(MODEL_FILE))?;
    }
    if let Some(file) = &args.predict {
        report["predicted_rows"] = predict(&model, &preprocessor, file, args)?.into();
        report["predictions"] = args.predictions.display().to_string().into();
    }
    Ok(report)
}

fn build(preprocessor: &Preprocessor, common: &Common) -> omega::Result<Net> {
    Init::seed(common.seed)
        .device(common.device)
        .size(Features, preprocessor.features())
        .size(Categories, preprocessor.codes().max(1))
        .size(Outputs, preprocessor.classes().map_or(1, <[_]>::len))
        .build()
}

fn load(path: &Path, args: &Args) -> omega::Result<(Net, Preprocessor, Value)> {
    let saved = Checkpoint::load(path)?;
    let preprocessor = Preprocessor::from_json(&saved.text("preprocessor")?)?;
    let mut model = build(&preprocessor, &args.common)?;
    saved.restore_model("model", &mut model)?;
    let report = json!({ "features": preprocessor.inputs().len() });
    Ok((model, preprocessor, report))
}

fn train(args: &Args) -> omega::Result<(Net, Preprocessor, Value)> {
    let file = args.file.as_deref().unwrap_or(Path::new(IRIS));
    let refuse = |problem| Error::Format { path: file.into(), problem };
    let table = args.reading.all(Reader::new()).read(file)?;
    let Some(target) = args.target.as_deref().or(args.file.is_none().then_some("species")) else {
        return Err(refuse(format!("choose the column to predict with --target. The table has {table}")));
    };
    let mut options = Preprocessing::new().target(target).embed_above(MOST_ONE_HOT);
    options = args.task.into_iter().fold(options, Preprocessing::task);
    options = args.merge_spellings.into_iter().fold(options, Preprocessing::merge_spellings);
    options = args.encode.iter().fold(options, |options, (column, how)| options.encode(column, *how));

    let labelled: Vec<usize> = table.column(target)?.present().collect();
    if labelled.len() < LEAST_ROWS {
        return Err(refuse(format!(
            "{} rows have a target, and it takes {LEAST_ROWS} to train and test",
            labelled.len()
        )));
    }
    let shares = if labelled.len() < LEAST_TO_VALIDATE { [0.8, 0.0, 0.2] } else { [0.7, 0.1, 0.2] };
    let parts = split_rows(labelled.len(), shares, args.common.seed);
    let preprocessor = options.fit(&table, &parts[0].iter().map(|&at| labelled[at]).collect::<Vec<_>>())?;
    let mut model = build(&preprocessor, &args.common)?;
    let mut report =
        json!({ "rows": table.len(), "features": preprocessor.inputs().len(), "test_rows": parts[2].len() });
    let job = Job { table: &table, preprocessor: &preprocessor, parts: &parts, args };
    if let Some(classes) = preprocessor.classes() {
        report["classes"] = classes.len().into();
        report["test_accuracy"] = job.fit::<Labels>(&mut model, cross_entropy, Accuracy::new())?.into();
    } else {
        let loss = |output: &Tensor<shape![Batch, Outputs]>, target: &Targets| {
            mse(&output.sum(Last), &target.sum(Last))
        };
        let scaled = job.fit(&mut model, loss, Rmse::new())?;
        report["test_rmse"] = (preprocessor.unscale(scaled as f32) - preprocessor.unscale(0.0)).into();
    }
    Ok((model, preprocessor, report))
}

struct Job<'a> {
    table: &'a Table,
    preprocessor: &'a Preprocessor,
    /// Of the rows with a target, those to train on, to choose the best epoch by, and to test on.
    parts: &'a [Vec<usize>; 3],
    args: &'a Args,
}

impl Job<'_> {
    /// Trains, and gives `metric` on the test rows.
    fn fit<Y: Parts>(
        &self,
        model: &mut Net,
        loss: impl Fn(&Tensor<shape![Batch, Outputs]>, &Y) -> Tensor<()>,
        metric: impl Metric,
    ) -> omega::Result<f64> {
        let examples = self.preprocessor.examples::<(Inputs, Y)>(self.table, 0..self.table.len())?;
        let [train, valid, test] = self.parts.clone().map(|part| examples.clone().subset(part));
        let (seed, epochs, name) = (self.args.common.seed, self.args.epochs.into(), metric.name());
        let train = train.batches((self.parts[0].len() / 100).clamp(16, 256)).shuffled(seed);
        let mut trainer = Trainer::new(model, AdamW::new(PEAK_LR).weight_decay(0.05), loss)
            .epochs(epochs)
            .schedule(OneCycle::new(PEAK_LR, epochs * train.len()))
            .metric(metric);
        if !self.parts[1].is_empty() {
            trainer = trainer.validate(&valid.batches(1024)).keep_best();
        }
        trainer.fit(&train)?;
        Ok(trainer.evaluate(&test.batches(1024))?[name.as_str()])
    }
}

/// Writes the rows of `file` with the predictions after them, and gives their number.
fn predict(model: &Net, preprocessor: &Preprocessor, file: &Path, args: &Args) -> omega::Result<usize> {
    let reader = preprocessor.reader();
    let table = if args.model.is_some() { args.reading.all(reader) } else { args.reading.spelling(reader) }
        .read(file)?;
    let inputs = preprocessor.examples::<Inputs>(&table, 0..table.len())?;

    let (mut labels, mut values) = (Vec::new(), Vec::new());
    for batch in &inputs.batches(1024).device(args.common.device) {
        let output = model.predict(batch?);
        if let Some(classes) = preprocessor.classes() {
            labels.extend(output.argmax(Last).to_vec().into_iter().map(|label| &classes[label as usize]));
            values.extend(
                output
                    .softmax(Last)
                    .max(Last)
                    .to_vec()
                    .into_iter()
                    .map(|p| (f64::from(p) * 1e4).round() / 1e4),
            );
        } else {
            values.extend(output.to_vec().into_iter().map(|output| preprocessor.unscale(output)));
        }
    }
    let unused = |mut name: String| {
        while table.columns().iter().any(|column| column.name() == name) {
            name.insert_str(0, "new_");
        }
        name
    };
    let target = preprocessor.target().unwrap_or_default();
    let (name, mut columns) = (unused(format!("predicted_{target}")), table.columns().to_vec());
    if preprocessor.classes().is_some() {
        columns.push(Column::new(name, Kind::Text, labels)?);
        columns.push(Column::new(unused("probability".into()), Kind::Number, values)?);
    } else {
        columns.push(Column::new(name, Kind::Number, values)?);
    }
    Table::new(columns)?.save_csv(&args.predictions)?;
    Ok(table.len())
}
