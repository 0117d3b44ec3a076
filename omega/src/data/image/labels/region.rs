//! The pixels of one object: polygons, or COCO's run lengths. Both cover the pixels that pycocotools gives them.

use serde::Deserialize;

/// Polygons are traced on a grid so many times finer than the pixels.
const FINENESS: i64 = 5;
/// How many of the image's sides a corner may lie outside it.
const FARTHEST: f64 = 8.0;

#[derive(Deserialize)]
#[serde(untagged, expecting = "a segmentation must be a list of polygons, or `counts` with a `size`")]
pub(super) enum Region {
    /// Each is the x and y of one corner after another.
    Polygons(Vec<Vec<f64>>),
    /// Some programs leave out the outer list.
    Polygon(Vec<f64>),
    /// Column by column, the lengths of the runs outside and inside by turns. The size is a height and a width.
    Runs { counts: Counts, size: [usize; 2] },
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Counts {
    Plain(Vec<i64>),
    Compressed(String),
}

/// The left, top, right and bottom of a polygon, which are 0 if it has no corner.
pub(super) fn around(corners: &[f64]) -> [f64; 4] {
    let each = corners.as_chunks().0.iter().map(|&[x, y]| [x, y, x, y]);
    each.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]).unwrap_or_default()
}

impl Region {
    fn polygons(&self) -> &[Vec<f64>] {
        match self {
            Self::Polygons(polygons) => polygons,
            Self::Polygon(corners) => std::slice::from_ref(corners),
            Self::Runs { .. } => &[],
        }
    }

    /// An empty list stands for no region.
    pub fn is_given(&self) -> bool {
        matches!(self, Self::Runs { .. }) || self.polygons().iter().any(|corners| !corners.is_empty())
    }

    /// The left, top, right and bottom.
    pub fn edges(&self) -> Result<[f64; 4], String> {
        let Self::Runs { size: [height, width], .. } = *self else {
            return Ok(around(&self.polygons().concat()));
        };
        crate::data::image::planes::check_pixels(height, width)?;
        let mut edges = [width, height, 0, 0];
        self.visit([1.0; 2], (height, width), &mut |x, y| {
            edges = [edges[0].min(x), edges[1].min(y), edges[2].max(x + 1), edges[3].max(y + 1)];
        })?;
        Ok(if edges[2] == 0 { [0.0; 4] } else { edges.map(|edge| edge as f64) })
    }

    /// Gives `visit` the x and y of each pixel inside. `scale` turns a corner's x and y into pixels.
    pub fn visit(
        &self,
        scale: [f64; 2],
        (height, width): (usize, usize),
        visit: &mut dyn FnMut(usize, usize),
    ) -> Result<(), String> {
        let mut fill = |bounds: Vec<usize>| {
            let runs = bounds.chunks(2).flat_map(|run| run[0]..run.get(1).copied().unwrap_or(height * width));
            runs.for_each(|at| visit(at / height, at % height));
        };
        if let Self::Runs { counts, size } = self {
            if *size != [height, width] {
                return Err(format!(
                    "the mask's size is {size:?}, but the image is {height} high and {width} wide"
                ));
            }
            fill(counts.bounds(height * width).ok_or("the mask's `counts` do not add up to its size")?);
        }
        for corners in self.polygons() {
            let (corners, []) = corners.as_chunks() else {
                return Err("a polygon's last corner has no y".into());
            };
            let corners: Vec<_> = corners.iter().map(|[x, y]| [x * scale[0], y * scale[1]]).collect();
            if corners.as_flattened().iter().any(|place| place.abs() > FARTHEST * height.max(width) as f64) {
                return Err("the polygon reaches far outside the image".into());
            }
            fill(crossings(&corners, height, width));
        }
        Ok(())
    }
}

impl Counts {
    /// Where each run ends, if together they cover `pixels`.
    fn bounds(&self, pixels: usize) -> Option<Vec<usize>> {
        let lengths = match self {
            Self::Plain(lengths) => lengths.clone(),
            Self::Compressed(text) => decompressed(text)?,
        };
        let (mut bounds, mut end) = (Vec::new(), 0usize);
        for length in lengths {
            end = end.checked_add(length.try_into().ok()?)?;
            bounds.push(end);
        }
        (end == pixels).then_some(bounds)
    }
}

/// Each letter from `0` on holds five bits of a signed number, the lowest first, and a sixth if more follow. From the
/// fourth on, a number is the difference from the one two before.
fn decompressed(text: &str) -> Option<Vec<i64>> {
    let (mut lengths, mut value, mut bits) = (Vec::<i64>::new(), 0i64, 0);
    for letter in text.bytes() {
        let letter = i64::from(letter.checked_sub(b'0').filter(|&letter| letter < 64 && bits < 55)?);
        (value, bits) = (value | (letter & 31) << bits, bits + 5);
        if letter & 32 == 0 {
            let before = if let [_, .., before, _] = lengths[..] { before } else { 0 };
            lengths.push((value << (64 - bits) >> (64 - bits)).checked_add(before)?);
            (value, bits) = (0, 0);
        }
    }
    (bits == 0).then_some(lengths)
}

/// Where the outline crosses the middle of a column, counted column by column, in order.
fn crossings(corners: &[[f64; 2]], height: usize, width: usize) -> Vec<usize> {
    let nearest = |place: f64| (place + 0.5) as i64;
    let corners: Vec<_> =
        corners.iter().map(|corner| corner.map(|place| nearest(place * FINENESS as f64))).collect();
    let mut found = Vec::new();
    for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        // Each edge is walked along its longer axis, from the lower end.
        let along = usize::from((to[0] - from[0]).abs() < (to[1] - from[1]).abs());
        let (from, to) = if from[along] > to[along] { (to, from) } else { (from, to) };
        let (steps, across) = (to[along] - from[along], 1 - along);
        let slope = (to[across] - from[across]) as f64 / steps as f64;
        let point = |step: i64| {
            let (main, side) = (from[along] + step, nearest(from[across] as f64 + slope * step as f64));
            if along == 0 { [main, side] } else { [side, main] }
        };
        for [[x0, y0], [x1, y1]] in (0..steps).map(|step| [point(step), point(step + 1)]) {
            let (x, y) = (x0.min(x1) - FINENESS / 2, y0.min(y1) - FINENESS / 2);
            if x0 != x1 && x % FINENESS == 0 && (0..width as i64).contains(&(x / FINENESS)) {
                let row = (y.max(0) as usize).div_ceil(FINENESS as usize).min(height);
                found.push((x / FINENESS) as usize * height + row);
            }
        }
    }
    found.sort_unstable();
    found
}
