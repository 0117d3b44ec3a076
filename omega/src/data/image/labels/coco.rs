//! COCO's JSON: one file with the categories, the images and the objects of a whole split.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::layout::{Entry, Layout, nearest, rows_by, steps};
use super::objects::{Class, Labelled, Labels, stated_size};
use super::region::Region;
use super::{ending, number};
use crate::data::image::Ignored;
use crate::data::image::annotated::Part;
use crate::data::image::classes::tidied;
use crate::data::image::folder::parts::part_mentioned;
use crate::{Error, Result};

const MAX_BYTES: u64 = 1 << 31;

/// Ids, numbers and flags are [`Value`]s, since programs write them as text too.
#[derive(Deserialize)]
struct File {
    categories: Option<Vec<Category>>,
    images: Option<Vec<Image>>,
    annotations: Option<Vec<Annotation>>,
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: Value,
    #[serde(default)]
    supercategory: Value,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    #[serde(default)]
    width: Value,
    #[serde(default)]
    height: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotation {
    id: Value,
    image_id: Value,
    category_id: Value,
    bbox: Option<Vec<Value>>,
    segmentation: Option<Region>,
    iscrowd: Value,
    ignore: Value,
}

/// `7`, `7.0` and `"7"` are the same.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn numeric(value: &Value, what: &str) -> Result<f64, String> {
    value.as_f64().map_or_else(|| number(text(value).trim(), what), Ok)
}

/// The labels of each image that a file lists, and the categories in the order of their ids.
type Found = (Vec<Option<Labels>>, Vec<String>);

impl Layout<'_> {
    /// Takes out the COCO files, if there are any.
    pub(super) fn take_coco(&mut self) -> Result<Option<Found>> {
        let mut files: Vec<_> = self.rest.iter().filter(|entry| ending(&entry.path) == "json").collect();
        // COCO's own folder labels the same images with keypoints and captions too.
        let has_instances =
            |entry: &&Entry| entry.steps.last().is_some_and(|name| name.starts_with("instances"));
        if files.iter().any(has_instances) {
            files.retain(has_instances);
        }
        let part_of = |file: &Entry| file.steps.last().and_then(|name| part_mentioned(name));
        files.sort_by_key(|file| part_of(file).or(file.part) != Some(Part::Train));
        let rows = rows_by(&self.images, |image| image.steps.last().unwrap_or(&image.key));
        let mut labels: Vec<Option<Labels>> = self.images.iter().map(|_| None).collect();
        let (mut categories, mut parts, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for file in files {
            let (fault, part) = (|problem| Error::format(&file.path, problem), part_of(file));
            let Some(parsed) =
                parse(&self.folder.text_up_to(&file.path, MAX_BYTES)?, &file.path).map_err(fault)?
            else {
                continue;
            };
            let mut missing = Vec::new();
            for (name, own) in parsed.images {
                let written = steps(&name);
                let Some(rows) = written.last().and_then(|name| rows.get(name)) else {
                    missing.push(name);
                    continue;
                };
                let nearness = |image: &Entry| {
                    let same = image
                        .steps
                        .iter()
                        .rev()
                        .zip(written.iter().rev())
                        .take_while(|(a, b)| a == b)
                        .count();
                    let is_mentioned =
                        |folder: &&String| file.steps.last().is_some_and(|own| own.contains(*folder));
                    let (is_of_part, named) = (
                        image.part == part.or(file.part),
                        image.folders().iter().filter(is_mentioned).count(),
                    );
                    (same, is_of_part, image.shared_folders(file), named, image.path.ends_with(&name))
                };
                let row = nearest(&self.images, rows, nearness)
                    .map_err(|both| fault(format!("`{name}` could be {both}")))?;
                match &labels[row] {
                    None => labels[row] = Some(own),
                    // A file of all the images may lie beside those of the splits.
                    Some(first) if are_same(first, &own) => {}
                    Some(first) => {
                        let (first, image) = (first.file().display(), self.images[row].path.display());
                        return Err(fault(format!("{first} gives {image} other labels")));
                    }
                }
                parts.extend(part.map(|part| (row, part)));
            }
            self.notes.count(&file.path, "listed images that are not there", missing);
            self.notes.count(
                &file.path,
                "annotations left out, since their image is not listed",
                parsed.orphans,
            );
            categories.extend(parsed.categories);
            taken.insert(file.path.clone());
        }
        if labels.iter().all(Option::is_none) {
            let none =
                |file: &std::path::PathBuf| Err(Error::format(file, "none of its images is in the folder"));
            return taken.iter().min().map_or(Ok(None), none);
        }
        for (row, part) in parts {
            if !self.images[row].is_listed {
                self.images[row].part = Some(part);
            }
        }
        self.rest.retain(|entry| !taken.contains(&entry.path));
        let mut seen = HashSet::new();
        categories.retain(|name| seen.insert(name.clone()));
        Ok(Some((labels, categories)))
    }
}

fn are_same(a: &Labels, b: &Labels) -> bool {
    let is_same = |(a, b): (&Labelled, &Labelled)| a.class == b.class && a.edges == b.edges;
    a.objects.len() == b.objects.len() && a.objects.iter().zip(&b.objects).all(is_same)
}

struct Parsed {
    categories: Vec<String>,
    /// Each one's `file_name` and labels.
    images: Vec<(String, Labels)>,
    /// The annotations whose image is not listed.
    orphans: Vec<String>,
}

/// `None` if this is JSON of another kind.
fn parse(json: &str, path: &Path) -> Result<Option<Parsed>, String> {
    if json.trim_start().starts_with('[')
        || !["\"images\"", "\"annotations\""].iter().any(|key| json.contains(key))
    {
        return Ok(None);
    }
    let file = serde_json::from_str(json).map_err(|error| format!("this is not COCO's JSON: {error}"))?;
    let File { categories: Some(mut categories), images: Some(listed), annotations: Some(annotations) } =
        file
    else {
        return Ok(None);
    };
    let order = |category: &Category| numeric(&category.id, "").unwrap_or(f64::INFINITY);
    categories.sort_by(|a, b| order(a).total_cmp(&order(b)));
    let (mut names, mut rows, mut images) = (HashMap::new(), HashMap::new(), Vec::new());
    for Category { id, name, .. } in &categories {
        let name = if name.is_null() { String::new() } else { tidied(&text(name)) };
        if name.is_empty() {
            return Err(format!("the category with the id {id} has no name"));
        }
        if names.insert(text(id), name.clone()).is_some_and(|other| other != name) {
            return Err(format!("two categories have the id {id}"));
        }
    }
    let path: Arc<Path> = path.into();
    for Image { id, file_name, width, height } in listed {
        if rows.insert(text(&id), images.len()).is_some() {
            return Err(format!("two images have the id {id}"));
        }
        let stated_size = stated_size(numeric(&width, "").ok(), numeric(&height, "").ok());
        images.push((file_name, Labels { file: Some(Arc::clone(&path)), stated_size, ..Labels::default() }));
    }
    let (mut orphans, used) =
        (Vec::new(), HashSet::<_>::from_iter(annotations.iter().map(|own| text(&own.category_id))));
    for (number, own) in (1..).zip(annotations) {
        let at = if own.id.is_null() {
            format!("annotation {number}")
        } else {
            format!("annotation id {}", own.id)
        };
        match rows.get(&text(&own.image_id)) {
            Some(&row) => {
                let object = object(own, at.clone(), &names).map_err(|problem| format!("{at}: {problem}"))?;
                images[row].1.objects.push(object);
            }
            None => orphans.push(at),
        }
    }
    // Roboflow lists the project's name as a category 0 above all the others.
    let is_heading = |own: &&Category| {
        text(&own.id) == "0"
            && !used.contains("0")
            && categories[1..].iter().any(|other| other.supercategory == own.name)
    };
    let categories =
        categories.iter().filter(|own| !is_heading(own)).map(|own| tidied(&text(&own.name))).collect();
    Ok(Some(Parsed { categories, images, orphans }))
}

fn object(own: Annotation, at: String, names: &HashMap<String, String>) -> Result<Labelled, String> {
    let name = names
        .get(&text(&own.category_id))
        .ok_or_else(|| format!("no category has the id {}", own.category_id))?;
    let region = own.segmentation.filter(Region::is_given);
    let bbox = own
        .bbox
        .iter()
        .flatten()
        .map(|value| numeric(value, "each of `bbox`"))
        .collect::<Result<Vec<_>, _>>()?;
    let edges = match (&bbox[..], &region) {
        (&[left, top, width, height], _) => [left, top, left + width, top + height],
        ([], Some(region)) => region.edges()?,
        _ => return Err("`bbox` must be four numbers: left, top, width and height".into()),
    };
    let is_set = |flag: &Value| ["1", "true"].contains(&text(flag).as_str());
    let ignored_as = match (is_set(&own.iscrowd), is_set(&own.ignore)) {
        (true, _) => Some(Ignored::Crowd as _),
        (_, is_ignored) => is_ignored.then_some(Ignored::Difficult as _),
    };
    Ok(Labelled { at, class: Class::Name(name.clone()), edges, region, ignored_as })
}
