//! A confusion matrix as shaded squares.

use crate::report::svg::{FAINT, Font, INK, Svg, fitted, text_width};

const TOP: f64 = 48.0;
const NAME_WIDTH: f64 = 160.0;
const SHADE: &str = "#1a4fa8";

#[derive(Clone, Debug)]
pub(super) struct Matrix {
    pub names: Vec<String>,
    pub rows: Vec<Vec<u64>>,
}

impl Matrix {
    pub fn draw(&self, title: &str, [across, up]: &[String; 2]) -> String {
        let classes = self.rows.len() as f64;
        let cell = (520.0 / classes).clamp(26.0, 110.0).min(900.0 / classes);
        let side = cell * classes;
        let name_font = Font { fill: INK, ..Font::SMALL.anchored("end") };
        let names: Vec<_> = self.names.iter().map(|name| fitted(name, name_font.size, NAME_WIDTH)).collect();
        let name_width = names.iter().map(|name| text_width(name, name_font.size)).fold(0.0, f64::max);
        let left = name_width + 48.0;

        let mut svg = Svg::default();
        let title_font = Font::TITLE.size * 1.1;
        let shown_title = fitted(title, title_font, side.max(520.0));
        svg.text([left, 24.0], Font::TITLE, &shown_title);
        self.draw_cells(&mut svg, left, cell);
        svg.rect([left, TOP], [side; 2], &format!(r#"fill="none" stroke="{FAINT}""#));

        // Where cells are lower than a line of text, only some classes are named.
        let every = (17.0 / cell).ceil().max(1.0);
        let is_slanted = name_width + 6.0 > cell * every;
        for (class, name) in names.iter().enumerate().step_by(every as usize) {
            let middle = (class as f64 + 0.5) * cell;
            svg.text([left - 8.0, TOP + middle], name_font, name);
            let font =
                if is_slanted { Font { turn: -45.0, ..name_font } } else { name_font.anchored("middle") };
            svg.text([left + middle, TOP + side + 13.0], font, name);
        }
        let bottom = TOP + side + if is_slanted { 0.71 * name_width + 34.0 } else { 40.0 };
        let font = Font::LABEL.anchored("middle");
        svg.text([left + side / 2.0, bottom], font, &fitted(across, font.size, side));
        svg.text([20.0, TOP + side / 2.0], Font { turn: -90.0, ..font }, &fitted(up, font.size, side));
        svg.finish(title, [left + side.max(text_width(&shown_title, title_font)) + 24.0, bottom + 22.0])
    }

    fn draw_cells(&self, svg: &mut Svg, left: f64, cell: f64) {
        let digits = self.rows.iter().flatten().max().map_or(1, |count| count.to_string().len());
        let size = ((cell - 4.0) / (0.62 * digits as f64)).min(cell / 2.0).clamp(0.0, 14.0).floor();
        for (row, counts) in self.rows.iter().enumerate() {
            let items = counts.iter().sum::<u64>() as f64;
            for (column, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                // The root keeps rare mistakes visible beside a full diagonal.
                let depth = (count as f64 / items).sqrt();
                let [x, y] = [left + column as f64 * cell, TOP + row as f64 * cell];
                svg.rect([x, y], [cell; 2], &format!(r#"fill="{SHADE}" fill-opacity="{depth:.2}""#));
                if size >= 7.0 {
                    let fill = if depth > 0.65 { "white" } else { INK };
                    let font = Font { size, fill, ..Font::LABEL.anchored("middle") };
                    svg.text([x + cell / 2.0, y + cell / 2.0], font, &count.to_string());
                }
            }
        }
    }
}
