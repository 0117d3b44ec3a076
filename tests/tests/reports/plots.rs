//! Set `OMEGA_PICTURES` to a folder to look at these.

use omega::Random;
use omega::metrics::{ConfusionMatrix, Metric};
use omega::prelude::*;
use omega::report::{History, Plot};

use crate::{AWKWARD, shown, texts};

/// The steps of the first curve.
fn curve(svg: &str) -> &str {
    svg.lines().find(|line| line.contains(r##"stroke="#2563c9""##)).unwrap().split('"').nth(1).unwrap()
}

#[test]
fn curves_have_round_ticks_and_a_legend() {
    let (mut history, mut random) = (History::new(), Random::new(0));
    for step in 1..=2000 {
        let level = 0.02 + 2.0 * (step as f64 / -300.0).exp();
        history.record("loss", step, level * (0.25 * random.normal()).exp());
        if step % 200 == 0 {
            history.record("val_loss", step, level + 0.03);
        }
    }
    let plot = history.plot(&["loss", "val_loss", "unknown"]).y_label("cross-entropy");
    let (plain, log) = (shown("curves", plot.to_svg()), shown("log", plot.log_y().smooth(50).to_svg()));
    for text in ["loss, val_loss", "loss", "val_loss", "step", "400", "2000", "0.5", "1.0"] {
        assert!(texts(&plain).contains(&text), "{text}: {:?}", texts(&plain));
    }
    assert!(["0.02", "0.1", "1"].iter().all(|tick| texts(&log).contains(tick)), "{:?}", texts(&log));
}

#[test]
fn what_an_axis_cannot_show_leaves_a_gap() {
    let points = [(1, 1.0), (2, 2.0), (3, f64::NAN), (4, 3.0), (5, 2.0), (6, 0.0), (7, 1.0), (8, 4.0)];
    let plot = Plot::new("gaps").line("a", points).band("a", points.map(|(x, y)| (x, y - 1.0, y + 0.5)));
    assert_eq!(curve(&shown("gaps", plot.to_svg())).matches('M').count(), 2);
    assert_eq!(curve(&shown("log_gaps", plot.log_y().to_svg())).matches('M').count(), 3);
}

#[test]
fn a_huge_series_is_thinned_and_keeps_its_spike() {
    let height = |x: u32| match x {
        123_456 => 10.0,
        _ if x.is_multiple_of(5) => f64::NAN,
        _ => f64::from(x).sin(),
    };
    let svg = shown("huge", Plot::new("huge").line("", (0..200_000).map(|x| (x, height(x)))).to_svg());
    assert!(svg.len() < 50_000, "{}", svg.len());
    let heights = curve(&svg).split(['M', 'L']).filter_map(|point| point.split_once(' ')?.1.parse().ok());
    assert_eq!(heights.filter(|&y: &f64| y < 100.0).count(), 1);
}

#[test]
fn odd_ranges_get_distinct_ticks() {
    let ranges = [
        [0.0, 0.0],
        [3.0, 3.0],
        [1e-12, 3e-12],
        [1e9, 1e9 + 1.0],
        [f64::MIN, f64::MAX],
        [0.9991, 0.9993],
        [5e-324, 1e30],
    ];
    for (at, range) in ranges.into_iter().enumerate() {
        let plot = Plot::new("").line("", range.map(|y| (y, y)));
        for (name, plot) in [("range", plot.clone()), ("log_range", plot.log_x().log_y())] {
            let svg = shown(&format!("{name}{at}"), plot.to_svg());
            let upright = svg
                .lines()
                .filter(|line| line.contains(r#"text-anchor="end""#))
                .collect::<Vec<_>>()
                .join("\n");
            let ticks = texts(&upright);
            assert!(
                ticks.len() >= 2 && ticks.windows(2).all(|pair| pair[0] != pair[1]),
                "{range:?}: {ticks:?}"
            );
        }
    }
}

#[test]
fn names_stay_text() {
    let plot =
        Plot::new(AWKWARD).x_label(AWKWARD).y_label(AWKWARD).scatter(AWKWARD, [(1, 2)]).note("<i>", (1, 2));
    let svg = shown("names", plot.to_svg());
    let escaped = r#"=a&lt;b&gt; &amp; "c",\n\u{1b}d"#;
    assert_eq!(texts(&svg).iter().filter(|text| **text == escaped).count(), 4);
    assert!(texts(&svg).contains(&"&lt;i&gt;"));
}

#[test]
fn a_long_legend_says_what_it_leaves_out() {
    let line = |plot: Plot, at: usize| plot.line("run ".repeat(at + 1), [(0, at), (1, 2 * at)]);
    let svg = shown("legend", (0..30).fold(Plot::new("many"), line).to_svg());
    assert!(texts(&svg).contains(&"and 13 more"));
}

#[test]
fn classes_and_their_regions_share_a_colour() {
    let classify = |points: Tensor<shape![Batch, 2]>| points.argmax(Last) * 2;
    let points = Tensor::<shape![Batch, 2]>::normal(&[100], 0);
    let plot = Plot::new("classes").classes(&points, &classify(points.clone())).class_names(["right"]);
    let svg = shown("classes", plot.regions(classify).to_svg());
    assert!(texts(&svg).ends_with(&["right", "2"]));
    // Each has its region, its dots and its key.
    assert_eq!(["#2563c9", "#e8710a", "#16966b"].map(|colour| svg.matches(colour).count()), [3, 0, 3]);
}

#[test]
fn a_confusion_matrix_shows_its_counts_where_they_fit() {
    fn picture<const CLASSES: usize>() -> String {
        let labels: Vec<_> = (0..600).map(|at| at % CLASSES as u32).collect();
        let labels = Tensor::<shape![Batch], u32>::from_vec(labels, &[600]).unwrap();
        let logits = labels.as_dyn().one_hot(CLASSES).cast(omega::DType::F32) * 2.0;
        let logits = logits + Tensor::<shape![Batch, CLASSES]>::normal(&[600], 0).into_dyn();
        let mut matrix = ConfusionMatrix::new().class_names(["first", "a <long> name & more"]);
        matrix.update(&logits, labels.as_dyn());
        shown(&format!("confusion{CLASSES}"), matrix.plot().to_svg())
    }
    let sum = |svg: &str| texts(svg).iter().filter_map(|text| text.parse::<u32>().ok()).sum::<u32>();
    assert_eq!(sum(&picture::<2>()), 600);
    assert_eq!(sum(&picture::<4>()), 600 + 2 * (2 + 3));
    assert!(texts(&picture::<150>()).len() < 150);
}
