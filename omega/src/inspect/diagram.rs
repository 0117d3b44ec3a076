//! Draws a pass as one column of boxes, framed by the layers that hold them. Shortcuts run down the right side.

use super::trace::{GraphNode, Kind, spelled};
use super::tree::Tree;
use crate::report::svg::{Font, INK, MUTED, Svg, fitted, text_width, through};
use crate::report::text::grouped;
use crate::sort::DynSort;

const MARGIN: f64 = 24.0;
const TOP: f64 = 72.0;
const WIDTH: f64 = 380.0;
const GAP: f64 = 20.0;
/// How much narrower a frame is, on each side, than the one around it.
const INSET: f64 = 10.0;
const CAPTION: f64 = 24.0;
const LANE: f64 = 14.0;
const SHORTCUT: &str = "#d9680a";

/// Where something starts and ends, downwards.
type Rows = [f64; 2];

pub(super) fn draw(tree: &Tree, steps: &[GraphNode]) -> String {
    let (boxes, frames) = lay_out(tree, steps);
    let deepest = frames.iter().map(|&(layer, _)| tree.layers[layer].depth).max().unwrap_or(0) as f64;
    let (left, outer_width) = (MARGIN + deepest * INSET, WIDTH + 2.0 * deepest * INSET);
    let (counts, title) = (tree.param_counts(), tree.layers[0].kind());

    let mut svg = Svg::default();
    svg.text([MARGIN, 24.0], Font::TITLE, &fitted(title, Font::TITLE.size * 1.1, outer_width));
    svg.text([MARGIN, 46.0], Font::SMALL, &parameters(counts[0]));
    for &(layer, [top, bottom]) in frames.iter().rev() {
        let layer = &tree.layers[layer];
        let inset = (layer.depth - 1) as f64 * INSET;
        let (x, width) = (MARGIN + inset, outer_width - 2.0 * inset);
        let style = r##"rx="9" fill="#52606d" fill-opacity="0.04" stroke="#cbd2d9""##;
        svg.rect([x, top], [width, bottom - top], style);
        let caption = format!("{}: {}", layer.field, layer.kind());
        svg.text([x + 9.0, top + 12.0], Font::SMALL, &fitted(&caption, Font::SMALL.size, width / 2.0 - 14.0));
    }
    let lanes = draw_arrows(&mut svg, steps, &boxes, left, MARGIN + outer_width);
    for (step, &rows) in steps.iter().zip(&boxes) {
        draw_step(&mut svg, tree, step, counts[step.layer], left, rows);
    }
    let bottom = frames.iter().map(|(_, rows)| rows).chain(&boxes).map(|rows| rows[1]).fold(TOP, f64::max);
    svg.finish(title, [outer_width + lanes as f64 * LANE + 2.0 * MARGIN, bottom + MARGIN])
}

/// The rows of each step, and of each frame with its layer. A frame comes before those around it.
fn lay_out(tree: &Tree, steps: &[GraphNode]) -> (Vec<Rows>, Vec<(usize, Rows)>) {
    let (mut boxes, mut frames, mut open) = (Vec::new(), Vec::new(), Vec::<(usize, f64)>::new());
    let mut y = TOP - GAP;
    for step in steps.iter().map(Some).chain([None]) {
        let around = step.map(|step| tree.lineage(step.layer).skip(usize::from(step.kind == Kind::Layer)));
        let mut around: Vec<_> = around.into_iter().flatten().filter(|&layer| layer != 0).collect();
        around.reverse();
        let kept = open.iter().zip(&around).take_while(|((open, _), wanted)| open == *wanted).count();
        for (layer, top) in open.drain(kept..).rev() {
            y += INSET;
            frames.push((layer, [top, y]));
        }
        let Some(step) = step else { break };
        y += if around.len() > kept { GAP / 2.0 } else { GAP };
        for &layer in &around[kept..] {
            open.push((layer, y));
            y += CAPTION;
        }
        let height = if step.kind == Kind::Layer { 44.0 } else { 28.0 };
        boxes.push([y, y + height]);
        y += height;
    }
    (boxes, frames)
}

/// Draws the arrows, and gives the number of lanes that the shortcuts take beyond `edge`.
fn draw_arrows(svg: &mut Svg, steps: &[GraphNode], boxes: &[Rows], left: f64, edge: f64) -> usize {
    let (middle, right) = (left + WIDTH / 2.0, left + WIDTH);
    let centre = |step: usize| (boxes[step][0] + boxes[step][1]) / 2.0;
    // Each step's shortcuts share a lane.
    let mut shortcuts = Vec::new();
    for from in 0..steps.len() {
        let mut takers: Vec<_> =
            (from + 1..steps.len()).filter(|&to| steps[to].sources.contains(&from)).collect();
        if takers.first() == Some(&(from + 1)) {
            let tip = boxes[takers.remove(0)][0];
            svg.stroke(&through([[middle, boxes[from][1]], [middle, tip - 4.0]]), MUTED, 1.4, 1.0);
            head(svg, [[middle - 4.0, tip - 7.0], [middle, tip], [middle + 4.0, tip - 7.0]], MUTED);
        }
        shortcuts.extend(takers.last().map(|&last| ([from, last], takers.clone())));
    }
    shortcuts.dyn_sort_by_key(|([from, last], _)| last - from);
    let mut lanes: Vec<Vec<[usize; 2]>> = Vec::new();
    for ([from, last], takers) in shortcuts {
        let is_free = |lane: &Vec<[usize; 2]>| lane.iter().all(|&[start, end]| end <= from || last <= start);
        let lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), Vec::new());
        lanes[lane].push([from, last]);
        // An arrow arrives above a box's middle and leaves below it, so that the two never meet.
        let (x, start) = (edge + (lane + 1) as f64 * LANE, centre(from) + 5.0);
        for end in takers.into_iter().map(|to| centre(to) - 5.0) {
            svg.stroke(
                &through([[right, start], [x, start], [x, end], [right + 4.0, end]]),
                SHORTCUT,
                1.4,
                1.0,
            );
            head(svg, [[right + 7.0, end - 4.0], [right, end], [right + 7.0, end + 4.0]], SHORTCUT);
        }
    }
    lanes.len()
}

fn head(svg: &mut Svg, corners: [[f64; 2]; 3], colour: &str) {
    svg.path(&(through(corners) + "Z"), &format!(r#"fill="{colour}""#));
}

fn draw_step(svg: &mut Svg, tree: &Tree, step: &GraphNode, count: u64, left: f64, [top, bottom]: Rows) {
    let layer = &tree.layers[step.layer];
    let has_params = count > 0 || tree.own_tensors(step.layer).any(|held| held.is_param);
    let (label, [fill, stroke], radius) = match &step.kind {
        Kind::Input => ("input".into(), ["white", MUTED], 14),
        Kind::Output => ("output".into(), ["white", MUTED], 14),
        Kind::Ops(names) => (names.join(", "), ["#fff4e8", "#eaa562"], 14),
        Kind::Layer if has_params => (layer.kind().into(), ["#e6effc", "#6c97dc"], 6),
        Kind::Layer => (layer.kind().into(), ["#f5f7fa", "#9aa5b1"], 6),
    };
    svg.rect(
        [left, top],
        [WIDTH, bottom - top],
        &format!(r#"rx="{radius}" fill="{fill}" stroke="{stroke}""#),
    );
    let is_layer = step.kind == Kind::Layer;
    let mut line = |y: f64, font: Font, start: &str, end: &str| {
        let end = fitted(end, Font::SMALL.size, 0.6 * WIDTH);
        let available = WIDTH - 32.0 - text_width(&end, Font::SMALL.size);
        svg.text([left + 12.0, y], font, &fitted(start, font.size, available));
        svg.text([left + WIDTH - 12.0, y], Font { fill: font.fill, ..Font::SMALL.anchored("end") }, &end);
    };
    line(top + 14.0, Font { is_bold: is_layer, fill: INK, ..Font::LABEL }, &label, &spelled(&step.shapes));
    if is_layer {
        let size = if count > 0 {
            parameters(count)
        } else if has_params {
            "tied".into()
        } else {
            String::new()
        };
        line(top + 31.0, Font::SMALL, &layer.name, &size);
    }
}

fn parameters(count: u64) -> String {
    format!("{} parameter{}", grouped(count), if count == 1 { "" } else { "s" })
}
