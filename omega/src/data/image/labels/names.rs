//! The list of a folder's classes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::description::Description;
use super::ending;
use crate::data::image::Folder;
use crate::data::image::classes::tidied;
use crate::{Error, Result};

/// The classes' names in order, and the file that lists them.
pub(super) struct Names {
    pub list: Vec<String>,
    pub path: PathBuf,
}

impl Names {
    /// Takes every list out of `files`. They must agree with each other, and with the `descriptions`.
    pub fn take(
        folder: &Folder,
        files: &mut Vec<PathBuf>,
        descriptions: &[Description],
    ) -> Result<Option<Self>> {
        let (mut lists, mut others) = (Vec::new(), Vec::new());
        for path in files.drain(..) {
            match read(folder, &path)? {
                Some(list) => lists.push(Self { list, path }),
                None => others.push(path),
            }
        }
        *files = others;
        let described = |own: &Description| Some(Self { list: own.names.clone()?, path: own.path.clone() });
        lists.extend(descriptions.iter().filter_map(described));
        for Self { list, path } in &lists {
            check(list).map_err(|problem| Error::format(path, problem))?;
            if *list != lists[0].list {
                return Err(Error::format(path, format!("{} lists other classes", lists[0].path.display())));
            }
        }
        Ok(lists.into_iter().next())
    }
}

fn read(folder: &Folder, path: &Path) -> Result<Option<Vec<String>>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_plain = ["classes.txt", "class_names.txt", "_darknet.labels"].contains(&name.as_str());
    if is_plain || ending(path) == "names" {
        // LabelMe numbers `__ignore__` as -1.
        let text = folder.text(path)?;
        return Ok(Some(text.trim().lines().map(tidied).skip_while(|name| name == "__ignore__").collect()));
    }
    match name == "_classes.csv" {
        true => from_pixel_values(&folder.text(path)?).map_err(|problem| Error::format(path, problem)),
        false => Ok(None),
    }
}

/// Roboflow's list for masks. Its classification sets have another table of this name.
fn from_pixel_values(text: &str) -> Result<Option<Vec<String>>, String> {
    if !text.to_lowercase().contains("pixel value") {
        return Ok(None);
    }
    let cells =
        |line: &str| line.split([',', ';', '\t']).map(|cell| tidied(cell.trim().trim_matches('"'))).collect();
    let rows = (1..).zip(text.lines().map(cells));
    let mut rows = rows.filter(|(_, row): &(_, Vec<_>)| row.iter().any(|cell| !cell.is_empty()));
    let header = rows.next().unwrap_or_default().1;
    let column = |name| header.iter().position(|own| own.eq_ignore_ascii_case(name));
    let (value, name) =
        column("pixel value").zip(column("class")).ok_or("the first line must be `Pixel Value, Class`")?;
    let class = |(class, (line, row)): (u16, (usize, Vec<String>))| match row.len() == header.len()
        && row[value].parse() == Ok(f64::from(class))
    {
        true => Ok(row[name].clone()),
        false => Err(format!("line {line} must hold the pixel value {class} and its class")),
    };
    (0..u16::MAX).zip(rows).map(class).collect::<Result<_, _>>().map(Some)
}

fn check(names: &[String]) -> Result<(), String> {
    let mut seen = HashSet::new();
    match names.iter().position(|name| name.is_empty() || !seen.insert(name)) {
        None if names.is_empty() => Err("this lists no class".into()),
        None => Ok(()),
        Some(class) if names[class].is_empty() => {
            Err(format!("class {class} has no name; remove the empty line"))
        }
        Some(class) => Err(format!("`{}` is listed twice", names[class])),
    }
}
