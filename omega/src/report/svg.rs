//! The few parts of SVG that omega draws with.

use super::text::shortened;
use crate::io::text::printable;

pub(crate) const INK: &str = "#1f2933";
pub(crate) const MUTED: &str = "#616e7c";
pub(crate) const FAINT: &str = "#e4e7eb";

/// The colour of the series or class with this number.
pub(crate) fn colour(index: usize) -> String {
    const FIRST: [&str; 10] = [
        "#2563c9", "#e8710a", "#16966b", "#d1344b", "#8250c8", "#0fa3c2", "#b8960c", "#d557a8", "#7a5540",
        "#6b7785",
    ];
    // Steps of the golden angle keep later hues apart.
    FIRST
        .get(index)
        .map_or_else(|| format!("hsl({},55%,{}%)", index * 137 % 360, 35 + index % 3 * 12), |&own| own.into())
}

/// A generous guess at the width of text, since the font is the viewer's.
pub(crate) fn text_width(text: &str, size: f64) -> f64 {
    let width = |letter: char| match letter {
        '\u{2e80}'.. | 'M' | 'W' | 'm' | 'w' | '@' | '%' | '…' => 1.0,
        'A'..='Z' | '<' | '>' | '=' | '+' | '&' => 0.75,
        ' ' | ',' | '.' | ':' | 'i' | 'j' | 'l' | 't' | 'f' | 'r' | '[' | ']' => 0.38,
        _ => 0.64,
    };
    printable(text).chars().map(width).sum::<f64>() * size
}

/// `text`, cut so that it is no wider than `width`.
pub(crate) fn fitted(text: &str, size: f64, width: f64) -> String {
    let longest = text.chars().count().min(200);
    let mut cuts = (1..=longest).rev().map(|length| shortened(text, length));
    cuts.find(|cut| text_width(cut, size) <= width).unwrap_or_default()
}

/// How a piece of text looks. Its position is the middle of its height.
#[derive(Clone, Copy)]
pub(crate) struct Font {
    pub size: f64,
    pub fill: &'static str,
    /// `start`, `middle` or `end`.
    pub anchor: &'static str,
    pub is_bold: bool,
    /// Degrees clockwise.
    pub turn: f64,
}

impl Font {
    pub const LABEL: Self = Self { size: 13.0, fill: INK, anchor: "start", is_bold: false, turn: 0.0 };
    pub const SMALL: Self = Self { size: 12.0, fill: MUTED, ..Self::LABEL };
    pub const TITLE: Self = Self { size: 16.0, is_bold: true, ..Self::LABEL };

    pub const fn anchored(self, anchor: &'static str) -> Self {
        Self { anchor, ..self }
    }
}

/// An image that is being written. Only [`text`](Self::text) takes users' words, and it escapes them.
#[derive(Default)]
pub(crate) struct Svg(String);

impl Svg {
    pub fn push(&mut self, element: &str) {
        self.0.push_str(element);
        self.0.push('\n');
    }

    pub fn text(&mut self, [x, y]: [f64; 2], font: Font, text: &str) {
        if text.is_empty() {
            return;
        }
        let Font { size, fill, anchor, is_bold, turn } = font;
        let weight = if is_bold { r#" font-weight="bold""# } else { "" };
        let turned =
            if turn == 0.0 { String::new() } else { format!(r#" transform="rotate({turn} {x:.1} {y:.1})""#) };
        let (baseline, text) = (y + 0.35 * size, escaped(text));
        self.push(&format!(
            r#"<text x="{x:.1}" y="{baseline:.1}" font-size="{size}" fill="{fill}" text-anchor="{anchor}"{weight}{turned}>{text}</text>"#
        ));
    }

    pub fn rect(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], style: &str) {
        self.push(&format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" {style}/>"#
        ));
    }

    pub fn path(&mut self, steps: &str, style: &str) {
        if !steps.is_empty() {
            self.push(&format!(r#"<path d="{steps}" {style}/>"#));
        }
    }

    pub fn stroke(&mut self, steps: &str, colour: &str, width: f64, opacity: f64) {
        let style =
            format!(r#"fill="none" stroke="{colour}" stroke-width="{width}" stroke-opacity="{opacity}""#);
        self.path(steps, &style);
    }

    pub fn dots(&mut self, centres: &[[f64; 2]], radius: f64, colour: &str, opacity: f64) {
        self.push(&format!(r#"<g fill="{colour}" fill-opacity="{opacity}">"#));
        for [x, y] in centres {
            self.push(&format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}"/>"#));
        }
        self.push("</g>");
    }

    /// The whole file, on white so that it reads on a dark page too.
    pub fn finish(self, title: &str, [width, height]: [f64; 2]) -> String {
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="Helvetica, Arial, sans-serif" stroke-linejoin="round" stroke-linecap="round">
<title>{}</title>
<rect width="100%" height="100%" fill="white"/>
{}</svg>
"#,
            escaped(title),
            self.0
        )
    }
}

/// The steps of a path through `points`.
pub(crate) fn through(points: impl IntoIterator<Item = [f64; 2]>) -> String {
    let step = |(at, [x, y]): (usize, [f64; 2])| format!("{}{x:.1} {y:.1}", if at == 0 { 'M' } else { 'L' });
    points.into_iter().enumerate().map(step).collect()
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
