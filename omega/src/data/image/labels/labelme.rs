//! LabelMe's JSON: a file for each image, with a shape for each object.

use serde::Deserialize;

use super::objects::{Class, Labelled, Labels, stated_size};
use super::region::{Region, around};
use crate::data::image::classes::tidied;

const CIRCLE_CORNERS: u8 = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    shapes: Vec<Shape>,
    image_width: Option<f64>,
    image_height: Option<f64>,
}

#[derive(Deserialize)]
struct Shape {
    label: String,
    points: Vec<[f64; 2]>,
    shape_type: Option<String>,
}

pub(super) fn parse(text: &str) -> Result<Labels, String> {
    let file: File =
        serde_json::from_str(text).map_err(|error| format!("this is not LabelMe's JSON: {error}"))?;
    let objects = (1..).zip(file.shapes).map(|(number, Shape { label, points, shape_type })| {
        if label.trim().is_empty() {
            return Err(format!("shape {number} has no label"));
        }
        let corners = match (shape_type.as_deref().unwrap_or("polygon"), &points[..]) {
            ("rectangle", &[[x0, y0], [x1, y1]]) => vec![x0, y0, x1, y0, x1, y1, x0, y1],
            ("circle", &[[x, y], [edge_x, edge_y]]) => {
                let (radius, step) =
                    ((edge_x - x).hypot(edge_y - y), std::f64::consts::TAU / f64::from(CIRCLE_CORNERS));
                let turns = (0..CIRCLE_CORNERS).map(|corner| (f64::from(corner) * step).sin_cos());
                turns.flat_map(|(sin, cos)| [x + radius * cos, y + radius * sin]).collect()
            }
            ("polygon" | "rectangle" | "rotation" | "oriented_rectangle", _) => points.concat(),
            // These cover nothing, so they are left out as an empty box is.
            ("point" | "points" | "line" | "linestrip", _) => Vec::new(),
            (other, _) => {
                return Err(format!("shape {number}: a `{other}` cannot be read; draw it as a polygon"));
            }
        };
        Ok(Labelled {
            at: format!("shape {number}"),
            class: Class::Name(tidied(&label)),
            edges: around(&corners),
            region: Some(Region::Polygons(vec![corners])),
            ignored_as: None,
        })
    });
    let stated_size = stated_size(file.image_width, file.image_height);
    Ok(Labels { stated_size, objects: objects.collect::<Result<_, _>>()?, ..Labels::default() })
}
