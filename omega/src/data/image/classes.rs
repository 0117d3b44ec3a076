//! The classes of a data set, and the way from one list of them to another.

use std::collections::{BTreeSet, HashMap};

use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result};

/// Each class's name, by number.
#[derive(Clone, Default)]
pub(super) struct Classes {
    pub names: Vec<String>,
    /// If not, the labels came as numbers, which are all that `names` spells.
    pub are_named: bool,
}

/// The new number of each old one that is in use.
pub(super) type Renumbering = HashMap<u32, u32>;

impl Classes {
    pub fn named(names: Vec<String>) -> Self {
        Self { names, are_named: true }
    }

    pub fn numbered(count: usize) -> Result<Self> {
        const MAX_CLASSES: usize = 1 << 24;
        if count > MAX_CLASSES {
            return Err(Error::Invalid(format!(
                "the label {} is past the limit of {MAX_CLASSES} classes",
                count - 1
            )));
        }
        Ok(Self { names: (0..count).map(|class| class.to_string()).collect(), are_named: false })
    }

    /// See [`Dataset::class_names`](crate::data::Dataset::class_names).
    pub fn of_data_set(&self) -> Option<&[String]> {
        self.are_named.then_some(&self.names)
    }

    /// Finds the classes that are `used` among `names`. Bare numbers that are not all found there stay as they are.
    pub fn matched(&self, used: &BTreeSet<u32>, names: &[String]) -> Result<(Self, Renumbering)> {
        let numbers: HashMap<_, _> = names.iter().map(|name| tidied(name)).zip(0..).collect();
        let found = used.iter().map(|&class| {
            let name = &self.names[class as usize];
            let unknown = || Error::Invalid(format!("the class `{name}` is not among {names:?}"));
            Ok((class, *numbers.get(&tidied(name)).ok_or_else(unknown)?))
        });
        let renumbering = match found.collect::<Result<Renumbering>>() {
            Err(_) if !self.are_named && used.last().is_some_and(|&last| (last as usize) < names.len()) => {
                used.iter().map(|&class| (class, class)).collect()
            }
            found => found?,
        };
        let are_named = self.are_named || (0..).zip(names).any(|(class, name)| name.parse() != Ok(class));
        Ok((Self { names: names.into(), are_named }, renumbering))
    }
}

/// A name as it is compared, however an editor spaced it or stored its accents.
pub(super) fn tidied(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}
