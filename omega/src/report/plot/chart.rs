//! Lays out a plot with axes: its title, frame, grid and legend.

use super::marks::{Frame, Mark, Regions};
use super::{Plot, Series};
use crate::report::svg::{FAINT, Font, MUTED, Svg, colour, fitted, text_width, through};
use crate::sort::DynSort;

const WIDE: [f64; 2] = [640.0, 360.0];
/// Classes lie in a plane whose directions are alike.
const SQUARE: [f64; 2] = [480.0, 480.0];
const TOP: f64 = 48.0;
const LEGEND_ROW: f64 = 20.0;
const LEGEND_TEXT: f64 = 220.0;

pub(super) fn draw(plot: &Plot) -> String {
    let classes = plot.marks.iter().filter_map(|(series, _)| match series {
        Series::Class(class) => Some(*class),
        Series::Named(_) => None,
    });
    let last_class = classes.chain(plot.regions.as_ref().and_then(Regions::last_class)).max();
    let entries = entries(plot, last_class);

    let axes = plot.axes();
    let size = if last_class.is_some() { SQUARE } else { WIDE };
    let up = axes[1].ticks(6);
    let left = widest(&up) + if plot.labels[1].is_empty() { 24.0 } else { 46.0 };
    let frame = Frame { corner: [left, TOP], size, axes };
    let fits = |ticks: &Vec<_>| (widest(ticks) + 16.0) * ticks.len() as f64 <= size[0];
    let across =
        [7, 5].map(|count| axes[0].ticks(count)).into_iter().find(fits).unwrap_or_else(|| axes[0].ticks(3));

    let mut svg = Svg::default();
    svg.text([left, 24.0], Font::TITLE, &fitted(&plot.title, Font::TITLE.size * 1.1, size[0]));
    draw_axes(&mut svg, &frame, [&across, &up], &plot.labels);
    if let Some(regions) = &plot.regions {
        regions.draw(&mut svg, &frame);
    }
    let mut marks: Vec<_> =
        entries.iter().flat_map(|entry| entry.marks.iter().map(move |mark| (mark, &entry.colour))).collect();
    marks.dyn_sort_by_key(|(mark, _)| mark.rank());
    for (mark, colour) in marks {
        mark.draw(&mut svg, &frame, colour, plot.window);
    }
    let right = draw_legend(&mut svg, &frame, &entries).max(widest(&across) / 2.0) + 24.0;
    let bottom = if plot.labels[0].is_empty() { 38.0 } else { 60.0 };
    svg.finish(&plot.title, [left + size[0] + right, TOP + size[1] + bottom])
}

/// The marks of one series.
struct Entry<'a> {
    series: &'a Series,
    name: String,
    colour: String,
    marks: Vec<&'a Mark>,
}

fn entries(plot: &Plot, last_class: Option<u32>) -> Vec<Entry<'_>> {
    // A class has the colour of its number, and other series take the colours after those.
    let mut next_colour = last_class.map_or(0, |class| class as usize + 1);
    let mut entries: Vec<Entry<'_>> = Vec::new();
    for (series, mark) in &plot.marks {
        if let Some(entry) = entries.iter_mut().find(|entry| entry.series == series) {
            entry.marks.push(mark);
            continue;
        }
        let (name, index) = match *series {
            Series::Class(class) => {
                (plot.class_names.get(class as usize).cloned().unwrap_or(class.to_string()), class as usize)
            }
            Series::Named(ref name) => {
                next_colour += 1;
                (name.clone(), next_colour - 1)
            }
        };
        entries.push(Entry { series, name, colour: colour(index), marks: vec![mark] });
    }
    entries
}

fn widest(ticks: &[(f64, String)]) -> f64 {
    ticks.iter().map(|(_, label)| text_width(label, Font::SMALL.size)).fold(0.0, f64::max)
}

fn draw_axes(svg: &mut Svg, frame: &Frame, [across, up]: [&[(f64, String)]; 2], labels: &[String; 2]) {
    let mut grid = String::new();
    for (share, label) in across {
        let [x, y] = frame.at_shares([*share, 0.0]);
        grid += &through([[x, y], frame.at_shares([*share, 1.0])]);
        svg.text([x, y + 15.0], Font::SMALL.anchored("middle"), label);
    }
    for (share, label) in up {
        let [x, y] = frame.at_shares([0.0, *share]);
        grid += &through([[x, y], frame.at_shares([1.0, *share])]);
        svg.text([x - 8.0, y], Font::SMALL.anchored("end"), label);
    }
    svg.stroke(&grid, FAINT, 1.0, 1.0);
    svg.stroke(
        &through([[0.0, 1.0], [0.0, 0.0], [1.0, 0.0]].map(|end| frame.at_shares(end))),
        MUTED,
        1.0,
        1.0,
    );

    let (font, [x, bottom]) = (Font::LABEL.anchored("middle"), frame.at_shares([0.5, 0.0]));
    svg.text([x, bottom + 40.0], font, &fitted(&labels[0], font.size, frame.size[0]));
    let middle = frame.at_shares([0.0, 0.5])[1];
    svg.text([20.0, middle], Font { turn: -90.0, ..font }, &fitted(&labels[1], font.size, frame.size[1]));
}

/// Draws the legend to the right of the frame, and gives its width.
fn draw_legend(svg: &mut Svg, frame: &Frame, entries: &[Entry<'_>]) -> f64 {
    let named: Vec<_> = entries.iter().filter(|entry| !entry.name.is_empty()).collect();
    let rows = (frame.size[1] / LEGEND_ROW) as usize;
    let shown = if named.len() > rows { rows - 1 } else { named.len() };
    let [right, top] = frame.at_shares([1.0, 1.0]);
    let mut width: f64 = 0.0;
    for (row, entry) in named.iter().enumerate().take(rows) {
        let y = top + (row as f64 + 0.5) * LEGEND_ROW;
        let text = if row < shown {
            entry.marks.iter().for_each(|mark| mark.draw_key(svg, [right + 25.0, y], &entry.colour));
            fitted(&entry.name, Font::LABEL.size, LEGEND_TEXT)
        } else {
            format!("and {} more", named.len() - shown)
        };
        svg.text([right + 42.0, y], Font::LABEL, &text);
        width = width.max(34.0 + text_width(&text, Font::LABEL.size));
    }
    width
}
