//! The files that say which images are for training: a YAML file, lists of paths, or Pascal VOC's `ImageSets`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::description::Description;
use super::ending;
use super::layout::{Entry, Layout, steps};
use crate::Result;
use crate::data::image::annotated::Part;
use crate::data::image::folder::parts::part_named;

/// The rows of each part's images.
type Splits = BTreeMap<Part, BTreeSet<usize>>;

/// The row of each file, by its steps from the root.
struct Index {
    by_steps: BTreeMap<Vec<String>, Vec<usize>>,
    /// By its name alone, with and without the ending.
    by_name: HashMap<String, Vec<usize>>,
}

impl Index {
    fn of(entries: &[Entry]) -> Self {
        let mut index = Self { by_steps: BTreeMap::new(), by_name: HashMap::new() };
        for (row, Entry { steps, .. }) in entries.iter().enumerate() {
            index.by_steps.entry(steps.clone()).or_default().push(row);
            let name = steps.last().map_or("", String::as_str);
            for name in name.rsplit_once('.').map(|(stem, _)| stem).into_iter().chain([name]) {
                index.by_name.entry(name.into()).or_default().push(row);
            }
        }
        index
    }

    /// The files with the name that `written` ends in.
    fn named(&self, written: &[String]) -> &[usize] {
        written.last().and_then(|name| self.by_name.get(name)).map_or(&[], Vec::as_slice)
    }

    /// The files at or under the path that `written` leads to from the folder `from`, or else from the root.
    ///
    /// Paths are often those of another machine, so up to `spare` of their first steps are dropped until one fits.
    fn find(&self, from: &[String], written: &[String], spare: usize) -> Vec<usize> {
        let under = |path: Vec<String>| {
            let inside = self.by_steps.range(path.clone()..).take_while(|(own, _)| own.starts_with(&path));
            inside.flat_map(|(_, rows)| rows).copied().collect::<Vec<_>>()
        };
        let paths = (0..=spare).flat_map(|dropped| [from, &[]].map(|from| joined(from, &written[dropped..])));
        paths.flatten().map(under).find(|rows| !rows.is_empty()).unwrap_or_default()
    }
}

/// `None` if the path leaves the root.
fn joined(from: &[String], written: &[String]) -> Option<Vec<String>> {
    let mut path = from.to_vec();
    for step in written {
        if step == ".." { _ = path.pop()? } else { path.push(step.clone()) }
    }
    Some(path)
}

impl Layout<'_> {
    /// Takes out the lists, and gives each image that they name its part.
    pub(super) fn take_splits(&mut self, descriptions: &[Description], task: &str) -> Result<()> {
        let (images, mut lists) = (Index::of(&self.images), HashSet::new());
        let mut splits = self.take_image_sets(task, &images)?;
        let mut described: Vec<_> = descriptions.iter().filter(|own| !own.splits.is_empty()).collect();
        described.sort_by_key(|own| (own.path.iter().count(), own.path.file_stem() != Some("data".as_ref())));
        if let [first, others @ ..] = &described[..] {
            let others = others.iter().filter(|own| own.splits != first.splits).map(|own| own.path.display());
            self.notes.count(
                &first.path,
                "its splits are followed, and not those of other YAML files",
                others,
            );
            splits.extend(self.described(first, &images, &mut lists)?);
        } else if splits.is_empty() {
            // Darknet's `train.txt` and `valid.txt`, unless they label an image of that name.
            let keys: HashSet<_> = self.images.iter().map(|image| image.key.clone()).collect();
            for list in 0..self.rest.len() {
                let Entry { path, key, .. } = &self.rest[list];
                if let Some(part) = part_of_list(path).filter(|_| !keys.contains(key))
                    && let Some(rows) = self.listed(list, &images)?
                {
                    splits.entry(part).or_default().extend(rows);
                    lists.insert(list);
                }
            }
        }
        let mut rows = 0..;
        self.rest.retain(|_| rows.next().is_some_and(|row| !lists.contains(&row)));
        self.assign(splits);
        Ok(())
    }

    fn described(
        &mut self,
        yaml: &Description,
        images: &Index,
        lists: &mut HashSet<usize>,
    ) -> Result<Splits> {
        let (from, others) = (Entry::new(&self.folder.root, yaml.path.clone()), Index::of(&self.rest));
        let mut splits = Splits::new();
        for (part, path) in &yaml.splits {
            let is_foreign =
                path.starts_with(['/', '\\', '~']) || path.starts_with("..") || path.contains(':');
            let (base, own) = (steps(&yaml.base), steps(path));
            let spare = base.len() + if is_foreign { own.len().saturating_sub(1) } else { 0 };
            let written = [base, own].concat();
            let rows = match ending(path.as_ref()) == "txt" {
                false => images.find(from.folders(), &written, spare),
                true => match others.find(from.folders(), &written, spare).first() {
                    Some(&list) => {
                        lists.insert(list);
                        self.listed(list, images)?.unwrap_or_default()
                    }
                    None => Vec::new(),
                },
            };
            if rows.is_empty() {
                self.notes.add(&yaml.path, format!("`{path}` leads to no image in the folder that was read"));
            } else {
                splits.entry(*part).or_default().extend(rows);
            }
        }
        Ok(splits)
    }

    /// The images that a file of paths names, if any.
    fn listed(&mut self, list: usize, images: &Index) -> Result<Option<Vec<usize>>> {
        let (list, mut rows, mut missing) = (&self.rest[list], Vec::new(), Vec::new());
        let text = self.folder.text_up_to(&list.path, 1 << 30)?;
        for line in text.lines().map(|line| line.trim().trim_matches('"')).filter(|line| !line.is_empty()) {
            let written = steps(line);
            let found = images.find(list.folders(), &written, written.len().saturating_sub(1));
            match (&found[..], images.named(&written)) {
                ([], &[only]) if written.len() == 1 => rows.push(only),
                ([], _) => missing.push(line),
                _ => rows.extend(found),
            }
        }
        if !rows.is_empty() {
            self.notes.count(&list.path, "listed images that are not there", missing);
        }
        Ok((!rows.is_empty()).then_some(rows))
    }

    /// Takes out all of Pascal VOC's lists, and reads those of `task`, which name images without their endings.
    fn take_image_sets(&mut self, task: &str, images: &Index) -> Result<Splits> {
        let is_in_sets = |list: &mut Entry| matches!(list.folders(), [.., sets, _] if sets == "imagesets");
        let mut splits = Splits::new();
        for list in self.rest.extract_if(.., is_in_sets) {
            if let Some(part) = part_of_list(&list.path)
                && list.folders().last().is_some_and(|own| own.eq_ignore_ascii_case(task))
            {
                for name in self.folder.text(&list.path)?.lines() {
                    images
                        .named(&steps(name.trim()))
                        .iter()
                        .for_each(|&row| _ = splits.entry(part).or_default().insert(row));
                }
            }
        }
        Ok(splits)
    }

    /// No image is both trained and scored on.
    fn assign(&mut self, mut splits: Splits) {
        let root = &self.folder.root;
        if let Some(train) = splits.get(&Part::Train).cloned() {
            let count = splits.len();
            splits.retain(|&part, rows| part == Part::Train || !rows.is_superset(&train));
            if splits.len() < count {
                self.notes.add(root, "a split that holds all the training images is not used for scoring");
            }
            let shared = splits.range(Part::Validation..).flat_map(|(_, rows)| rows.intersection(&train));
            let shared = shared.map(|&row| self.images[row].path.display());
            self.notes.count(root, "images listed for both training and scoring, and only scored", shared);
        }
        for image in &mut self.images {
            image.part = image.part.filter(|part| !splits.contains_key(part));
        }
        for part in [Part::Train, Part::Test, Part::Validation] {
            for &row in splits.get(&part).into_iter().flatten() {
                (self.images[row].part, self.images[row].is_listed) = (Some(part), true);
            }
        }
    }
}

fn part_of_list(path: &Path) -> Option<Part> {
    part_named(&path.file_stem()?.to_string_lossy()).filter(|_| ending(path) == "txt")
}
