//! Precision, recall and F1, which count each class's hits and misses.

use super::scores::{Items, Scores, check_width, credit};
use super::{Metric, ignoring, updated_in_parts};
use crate::DynTensor;

/// How the scores of the single classes become one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// The score of class 1, where there are two classes.
    Binary,
    /// The mean over the classes that are some item's label or choice.
    Macro,
    /// The score of all classes' counts together.
    Micro,
    /// The mean in which a class weighs as much as it has items.
    Weighted,
}

/// The counts of one class.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub hits: f64,
    pub chosen: f64,
    pub items: f64,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            chosen: self.chosen + other.chosen,
            items: self.items + other.items,
        }
    }

    pub fn precision(self) -> f64 {
        self.hits / self.chosen.max(1.0)
    }

    pub fn recall(self) -> f64 {
        self.hits / self.items.max(1.0)
    }

    pub fn f1(self) -> f64 {
        2.0 * self.hits / (self.chosen + self.items).max(1.0)
    }
}

#[derive(Clone, Debug, Default)]
struct Classes {
    average: Option<Average>,
    counts: Vec<Counts>,
}

impl Classes {
    fn name(&self, score: &str) -> String {
        match self.average {
            None | Some(Average::Binary) => score.into(),
            Some(Average::Macro) => format!("macro_{score}"),
            Some(Average::Micro) => format!("micro_{score}"),
            Some(Average::Weighted) => format!("weighted_{score}"),
        }
    }

    #[track_caller]
    fn widen(&mut self, metric: &str, classes: usize) {
        check_width(metric, "classes", self.counts.len(), classes);
        assert!(
            self.average != Some(Average::Binary) || classes == 2,
            "{metric}: `Average::Binary` needs 2 classes, but there are {classes}"
        );
        self.counts.resize(classes, Counts::default());
    }

    #[track_caller]
    fn update(&mut self, metric: &str, items: &Items<'_>) {
        self.widen(metric, items.classes);
        items.rankings(|label, best| {
            let chosen = best.map(|best| best[0] as usize);
            self.counts[label].items += 1.0;
            self.counts[chosen.unwrap_or(label)].chosen += 1.0;
            self.counts[label].hits += credit(chosen.map(|chosen| chosen == label));
        });
    }

    fn merge(&mut self, metric: &str, tally: &[f64]) {
        let (others, _) = tally.as_chunks();
        if !others.is_empty() {
            self.widen(metric, others.len());
        }
        for (own, &[hits, chosen, items]) in self.counts.iter_mut().zip(others) {
            *own = own.plus(Counts { hits, chosen, items });
        }
    }

    fn value(&self, score: fn(Counts) -> f64) -> f64 {
        let all = self.counts.iter().copied().fold(Counts::default(), Counts::plus);
        if all.items == 0.0 || all.hits.is_nan() {
            return f64::NAN;
        }
        let mean = |weight: fn(&Counts) -> f64| {
            let sum: f64 = self.counts.iter().map(|class| weight(class) * score(*class)).sum();
            sum / self.counts.iter().map(weight).sum::<f64>()
        };
        match self.average.unwrap_or(if self.counts.len() == 2 { Average::Binary } else { Average::Macro }) {
            Average::Binary => score(self.counts[1]),
            Average::Macro => mean(|class| f64::from(class.items + class.chosen > 0.0)),
            Average::Micro => score(all),
            Average::Weighted => mean(|class| class.items),
        }
    }
}

macro_rules! scores {
    ($($(#[$doc:meta])* $metric:ident = $score:ident;)+) => {$(
        $(#[$doc])*
        ///
        /// A class with nothing to divide by scores 0.
        #[derive(Clone, Debug, Default)]
        #[must_use]
        pub struct $metric {
            ignore: Option<u32>,
            classes: Classes,
        }

        impl $metric {
            /// With [`Average::Binary`] if there are two classes, and otherwise [`Average::Macro`].
            pub fn new() -> Self {
                Self::default()
            }

            /// Chooses the average. The name then starts with it, as `macro_f1` does, unless it is binary.
            pub fn average(mut self, average: Average) -> Self {
                self.classes.average = Some(average);
                self
            }
        }

        ignoring!($metric);

        impl Metric for $metric {
            fn name(&self) -> String {
                self.classes.name(stringify!($score))
            }

            updated_in_parts!();

            fn prepare(&self, output: &DynTensor, target: &DynTensor) -> Option<Vec<DynTensor>> {
                Some(Scores::new(stringify!($score), output, target).rankings(1))
            }

            fn update_prepared(&mut self, prepared: &[DynTensor]) {
                let name = stringify!($score);
                self.classes.update(name, &Items::new(name, prepared, self.ignore));
            }

            fn value(&self) -> f64 {
                self.classes.value(Counts::$score)
            }

            fn reset(&mut self) {
                self.classes.counts.clear();
            }

            fn higher_is_better(&self) -> bool {
                true
            }

            fn tally(&self) -> Vec<f64> {
                self.classes.counts.iter().flat_map(|class| [class.hits, class.chosen, class.items]).collect()
            }

            fn merge(&mut self, tally: &[f64]) {
                self.classes.merge(stringify!($score), tally);
            }
        }
    )+};
}

scores! {
    /// Of the items for which the model chooses a class, the share that belong to it. Its name is `precision`.
    Precision = precision;
    /// Of the items of a class, the share for which the model chooses it. Its name is `recall`.
    Recall = recall;
    /// The harmonic mean of a class's precision and recall. Its name is `f1`.
    F1 = f1;
}
