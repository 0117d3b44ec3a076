//! From the names that labels use to the numbers of their classes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::{Folder, Notes};
use crate::data::image::classes::{Classes, Renumbering, tidied};
use crate::data::spelling::folded;
use crate::{Error, Result};

impl Folder {
    /// The `known` classes and then, sorted, the others that are used; and each used name's number.
    ///
    /// `uses` has each label's name and file.
    pub(in crate::data::image) fn number<'a>(
        &self,
        known: Vec<String>,
        uses: impl Iterator<Item = (&'a str, &'a Path)>,
    ) -> Result<(Vec<String>, HashMap<&'a str, u32>)> {
        let mut counts = BTreeMap::new();
        uses.for_each(|(name, file)| counts.entry(name).or_insert((0, file)).0 += 1);
        let mut counts = Vec::from_iter(counts);
        // The commonest spelling comes first, and names the rest.
        counts.sort_by_key(|&(_, (count, _))| Reverse(count));
        let by = |key: fn(&str) -> String| known.iter().map(move |name| (key(name), name.as_str()));
        let (mut same, mut alike): (HashMap<_, _>, HashMap<_, _>) =
            (by(tidied).collect(), by(folded).collect());
        let (mut usual, mut new) = (Vec::new(), BTreeSet::new());
        for (name, (_, file)) in counts {
            let class = match (same.get(&tidied(name)), alike.get(&folded(name)), self.merges_spellings) {
                (Some(&class), ..) | (_, Some(&class), Some(true)) => class,
                (_, Some(class), None) => {
                    return Err(Error::format(
                        file,
                        format!(
                            "the class `{name}` differs from `{class}` only by case, spacing or a period. Mend it, or \
                             say whether they are one with the option `merge_spellings` of a `Folder`"
                        ),
                    ));
                }
                _ => {
                    same.insert(tidied(name), name);
                    alike.insert(folded(name), name);
                    new.insert(name);
                    name
                }
            };
            usual.push((name, class));
        }
        let all: Vec<_> = known.iter().map(String::as_str).chain(new).collect();
        let numbers: HashMap<_, _> = all.iter().copied().zip(0..).collect();
        let numbers = usual.into_iter().map(|(name, class)| (name, numbers[class])).collect();
        Ok((all.into_iter().map(String::from).collect(), numbers))
    }

    /// Numbers the `used` ones of this folder's classes as the `known` ones of `train` are, and any others after them.
    /// It gives `None` if that changes nothing, or if the two have no class in common.
    pub(in crate::data::image) fn follow(
        &self,
        own: &Classes,
        used: &BTreeSet<u32>,
        train: &Self,
        known: Vec<String>,
        notes: &mut Notes,
    ) -> Result<Option<(Classes, Renumbering)>> {
        if own.names == known {
            return Ok(None);
        }
        let (count, name) = (known.len(), |class: &u32| own.names[*class as usize].as_str());
        let (classes, renumbering) = if own.are_named {
            let (names, numbers) = self.number(known, used.iter().map(|class| (name(class), &*self.root)))?;
            (Classes::named(names), used.iter().map(|class| (*class, numbers[name(class)])).collect())
        } else {
            let Ok(matched) = own.matched(used, &known) else { return Ok(None) };
            matched
        };
        if !used.is_empty() && renumbering.values().all(|&class| class as usize >= count) {
            return Ok(None);
        }
        notes.add(&self.root, format!("the classes are numbered as in {}", train.root.display()));
        notes.count(
            &self.root,
            "classes that the training images lack, numbered last",
            &classes.names[count..],
        );
        Ok(Some((classes, renumbering)))
    }
}
