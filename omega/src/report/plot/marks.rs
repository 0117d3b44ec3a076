//! Lines, bands, dots and tinted regions inside a plot's frame.

use std::collections::{BTreeMap, HashSet};

use super::axis::Axis;
use crate::report::svg::{Font, Svg, colour, fitted, through};

type Place = [f64; 2];

/// The area between the axes, in pixels.
pub(super) struct Frame {
    pub corner: [f64; 2],
    pub size: [f64; 2],
    pub axes: [Axis; 2],
}

impl Frame {
    pub fn at_shares(&self, [across, up]: [f64; 2]) -> [f64; 2] {
        [self.corner[0] + across * self.size[0], self.corner[1] + (1.0 - up) * self.size[1]]
    }

    fn pixel(&self, [x, y]: Place) -> Option<[f64; 2]> {
        Some(self.at_shares([self.axes[0].share(x)?, self.axes[1].share(y)?]))
    }

    /// The segments of a line between its gaps, in pixels.
    fn segments(&self, places: &[Place]) -> Vec<Vec<[f64; 2]>> {
        let pixels: Vec<_> = places.iter().map(|&place| self.pixel(place)).collect();
        let segments = unbroken(&pixels, |pixel| pixel[0]);
        segments.iter().map(|segment| thinned(segment)).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Mark {
    Line(Vec<Place>),
    /// Its lower and its upper edge.
    Band(Vec<Place>, Vec<Place>),
    Dots(Vec<Place>),
    Note([Place; 1], String),
}

impl Mark {
    pub fn places(&self) -> impl Iterator<Item = &Place> + Clone {
        let (first, second): (&[_], &[_]) = match self {
            Self::Line(places) | Self::Dots(places) => (places, &[]),
            Self::Band(lows, highs) => (lows, highs),
            Self::Note(place, _) => (place, &[]),
        };
        first.iter().chain(second)
    }

    /// Marks of a higher rank lie on top.
    pub fn rank(&self) -> usize {
        match self {
            Self::Band(..) => 0,
            Self::Dots(_) => 1,
            Self::Line(_) => 2,
            Self::Note(..) => 3,
        }
    }

    pub fn draw(&self, svg: &mut Svg, frame: &Frame, colour: &str, window: usize) {
        match self {
            Self::Line(places) if window > 1 && places.len() / 4 >= window => {
                line(svg, &frame.segments(places), colour, 1.0, 0.25);
                line(svg, &frame.segments(&running_mean(places, window)), colour, 2.0, 1.0);
            }
            Self::Line(places) => {
                line(svg, &frame.segments(places), colour, if places.len() > 500 { 1.3 } else { 2.0 }, 1.0);
                if places.len() <= 30 {
                    let pixels: Vec<_> = places.iter().filter_map(|&place| frame.pixel(place)).collect();
                    svg.dots(&pixels, 3.0, colour, 1.0);
                }
            }
            Self::Band(lows, highs) => band(svg, frame, lows, highs, colour),
            Self::Dots(places) => {
                // Of the dots in one small square, only the first shows.
                let (mut taken, square) = (HashSet::new(), if places.len() > 5000 { 3.0 } else { 0.5 });
                let pixels = places.iter().filter_map(|&place| frame.pixel(place));
                let shown: Vec<_> =
                    pixels.filter(|pixel| taken.insert(pixel.map(|at| (at / square) as i32))).collect();
                svg.dots(&shown, if places.len() > 1000 { 1.8 } else { 3.0 }, colour, 0.75);
            }
            Self::Note([place], text) => {
                let Some([x, y]) = frame.pixel(*place) else { return };
                let is_far_right = x > frame.corner[0] + 0.85 * frame.size[0];
                let (x, anchor) = if is_far_right { (x - 6.0, "end") } else { (x + 6.0, "start") };
                let font = Font { size: 11.0, ..Font::LABEL.anchored(anchor) };
                svg.text([x, y], font, &fitted(text, font.size, 0.15 * frame.size[0] + 16.0));
            }
        }
    }

    /// Draws a sample of the mark for the legend.
    pub fn draw_key(&self, svg: &mut Svg, [x, y]: [f64; 2], colour: &str) {
        match self {
            Self::Line(_) => svg.stroke(&through([[x - 9.0, y], [x + 9.0, y]]), colour, 2.5, 1.0),
            Self::Band(..) => svg.rect([x - 9.0, y - 6.0], [18.0, 12.0], &shade(colour)),
            Self::Dots(_) => svg.dots(&[[x, y]], 4.0, colour, 0.9),
            Self::Note(..) => {}
        }
    }
}

fn shade(colour: &str) -> String {
    format!(r#"fill="{colour}" fill-opacity="0.18""#)
}

fn line(svg: &mut Svg, segments: &[Vec<[f64; 2]>], colour: &str, width: f64, opacity: f64) {
    let (lone, joined): (Vec<_>, Vec<_>) = segments.iter().partition(|segment| segment.len() == 1);
    let steps: String = joined.iter().map(|segment| through(segment.iter().copied())).collect();
    svg.stroke(&steps, colour, width, opacity);
    if !lone.is_empty() {
        svg.dots(&lone.iter().map(|segment| segment[0]).collect::<Vec<_>>(), width, colour, opacity);
    }
}

fn band(svg: &mut Svg, frame: &Frame, lows: &[Place], highs: &[Place], colour: &str) {
    let ends = |(&low, &high): (&Place, &Place)| {
        // On a logarithmic axis, a band that reaches down to 0 runs off the bottom.
        let floor = [low[0], frame.axes[1].value_at(0.0)];
        Some([frame.pixel(low).or(frame.pixel(floor).filter(|_| low[1].is_finite()))?, frame.pixel(high)?])
    };
    let ranges: Vec<_> = lows.iter().zip(highs).map(ends).collect();
    let outline = |segment: &Vec<[[f64; 2]; 2]>| {
        let columns = segment.chunk_by(|a, b| a[0][0].floor() == b[0][0].floor()).map(|column| {
            let heights = column.iter().flatten().map(|pixel| pixel[1]);
            let x = column[0][0][0];
            ([x, heights.clone().fold(f64::MIN, f64::max)], [x, heights.fold(f64::MAX, f64::min)])
        });
        let (bottom, top): (Vec<_>, Vec<_>) = columns.unzip();
        through(bottom.into_iter().chain(top.into_iter().rev())) + "Z"
    };
    let steps: String = unbroken(&ranges, |range| range[0][0]).iter().map(outline).collect();
    svg.path(&steps, &shade(colour));
}

/// Splits `items` at the missing ones, but for gaps within one column of pixels, which would not show.
fn unbroken<T: Copy>(items: &[Option<T>], x: fn(&T) -> f64) -> Vec<Vec<T>> {
    let mut segments: Vec<Vec<T>> = Vec::new();
    for run in items.split(Option::is_none) {
        let Some(Some(first)) = run.first() else { continue };
        match segments.last_mut() {
            Some(last) if last.last().is_some_and(|end| x(end).floor() == x(first).floor()) => {
                last.extend(run.iter().flatten());
            }
            _ => segments.push(run.iter().flatten().copied().collect()),
        }
    }
    segments
}

/// Keeps the first, lowest, highest and last point of each column of pixels, which draws the same line.
fn thinned(pixels: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let mut kept = Vec::new();
    for column in pixels.chunk_by(|a, b| a[0].floor() == b[0].floor()) {
        let by_height = |a: &usize, b: &usize| column[*a][1].total_cmp(&column[*b][1]);
        let all = 0..column.len();
        let picks = [Some(0), all.clone().min_by(by_height), all.clone().max_by(by_height), all.last()];
        let mut picks: Vec<_> = picks.into_iter().flatten().collect();
        picks.sort_unstable();
        picks.dedup();
        kept.extend(picks.into_iter().map(|at| column[at]));
    }
    kept
}

/// The mean place of each `window` points in a row, at a few thousand places at most. Gaps stay gaps.
fn running_mean(places: &[Place], window: usize) -> Vec<Place> {
    let mean = |around: &[Place]| {
        if !around[window / 2][1].is_finite() {
            return around[window / 2];
        }
        let finite = around.iter().filter(|place| place[1].is_finite());
        let count = finite.clone().count() as f64;
        finite.fold([0.0; 2], |[x, y], place| [x + place[0] / count, y + place[1] / count])
    };
    places.windows(window).step_by(places.len().div_ceil(2000)).map(mean).collect()
}

/// A class for each cell of a grid, row by row from the bottom.
#[derive(Clone, Debug)]
pub(super) struct Regions {
    axes: [Axis; 2],
    classes: Vec<u32>,
}

impl Regions {
    const SIDE: usize = 240;
    pub const CELLS: usize = Self::SIDE * Self::SIDE;

    /// The x and y of the middle of each cell.
    pub fn grid(axes: &[Axis; 2]) -> Vec<f32> {
        let middle =
            |side: usize, cell: usize| axes[side].value_at((cell as f64 + 0.5) / Self::SIDE as f64) as f32;
        (0..Self::CELLS)
            .flat_map(|cell| [middle(0, cell % Self::SIDE), middle(1, cell / Self::SIDE)])
            .collect()
    }

    #[track_caller]
    pub fn new(axes: &[Axis; 2], classes: Vec<u32>) -> Self {
        let (cells, count) = (Self::CELLS, classes.len());
        assert!(cells == count, "regions: the grid has {cells} places, but there are {count} labels");
        Self { axes: *axes, classes }
    }

    pub fn last_class(&self) -> Option<u32> {
        self.classes.iter().copied().max()
    }

    pub fn draw(&self, svg: &mut Svg, frame: &Frame) {
        let corner = |cell: [usize; 2]| {
            frame.pixel([0, 1].map(|side| self.axes[side].value_at(cell[side] as f64 / Self::SIDE as f64)))
        };
        // One path for each class leaves no seams between its rows.
        let mut areas = BTreeMap::<u32, String>::new();
        for (row, classes) in self.classes.chunks(Self::SIDE).enumerate() {
            let mut column = 0;
            for run in classes.chunk_by(u32::eq) {
                if let (Some([left, bottom]), Some([right, top])) =
                    (corner([column, row]), corner([column + run.len(), row + 1]))
                {
                    *areas.entry(run[0]).or_default() +=
                        &format!("M{left:.1} {bottom:.1}H{right:.1}V{top:.1}H{left:.1}Z");
                }
                column += run.len();
            }
        }
        for (class, steps) in areas {
            svg.path(&steps, &shade(&colour(class as usize)));
        }
    }
}
