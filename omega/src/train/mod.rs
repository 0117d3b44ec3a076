//! A whole training run from a few lines, or a loop of your own around a [`TrainingRun`].
//!
//! ```
//! use omega::data::InMemory;
//! use omega::metrics::Accuracy;
//! use omega::prelude::*;
//!
//! let points = Tensor::<shape![Batch, 2]>::normal(&[200], 0);
//! let [train, test] = InMemory::new((points.clone(), points.argmax(Last)))?.split([0.8, 0.2], 0);
//!
//! let mut model = Linear::<2, 2>::new();
//! let mut trainer = Trainer::new(&mut model, AdamW::new(0.1), cross_entropy).epochs(10).metric(Accuracy::new());
//! let history = trainer.fit(&train.batches(16).shuffled(0))?;
//! assert!(history.last("train_loss") < Some(0.2));
//! assert!(trainer.evaluate(&test.batches(64))?["accuracy"] > 0.9);
//! # Ok::<(), omega::Error>(())
//! ```

mod blame;
mod callback;
mod checkpoint;
mod checkpoint_file;
mod checkpoints;
mod evaluate;
mod fit;
mod interrupt;
mod learner;
mod lock;
mod pool;
mod provenance;
mod replay;
mod run;
mod settings;
mod term_tracer;
mod terms;
mod trainer;

pub use callback::{Callback, Event};
pub use checkpoint::Checkpoint;
pub use checkpoints::Checkpoints;
pub use evaluate::Scores;
pub use interrupt::Interrupt;
pub use run::{RunOptions, RunState, Setting, TrainingRun, check_params};
pub use trainer::Trainer;
