//! Plots as SVG.

mod axis;
mod chart;
mod marks;
mod matrix;

use std::path::Path;

use self::axis::Axis;
use self::marks::{Mark, Regions};
use self::matrix::Matrix;
use crate::error::OrPanic;
use crate::io::write_file;
use crate::shape::Extent;
use crate::shape::sealed::Seal;
use crate::sort::DynSort;
use crate::{Batch, Const, DynTensor, Result, Tensor};

/// A number that can be plotted.
pub trait Number: Copy {
    #[doc(hidden)]
    const SEAL: Seal;

    #[doc(hidden)]
    fn plotted(self) -> f64;
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Number for $number {
    const SEAL: Seal = Seal;


            fn plotted(self) -> f64 {
                self as f64
            }
        }
    )+};
}
numbers!(f32, f64, i32, i64, u32, u64, usize);

/// A place in a plot: `(x, y)` or `[x, y]` of any [`Number`]s, or a reference to one.
pub trait Point {
    #[doc(hidden)]
    const SEAL: Seal;

    #[doc(hidden)]
    fn place(&self) -> [f64; 2];
}

impl<X: Number, Y: Number> Point for (X, Y) {
    const SEAL: Seal = Seal;

    fn place(&self) -> [f64; 2] {
        [self.0.plotted(), self.1.plotted()]
    }
}

impl<N: Number> Point for [N; 2] {
    const SEAL: Seal = Seal;

    fn place(&self) -> [f64; 2] {
        self.map(N::plotted)
    }
}

impl<P: Point> Point for &P {
    const SEAL: Seal = Seal;

    fn place(&self) -> [f64; 2] {
        P::place(self)
    }
}

/// An image of curves or points, saved as SVG.
///
/// Marks with the same name share a colour and an entry in the legend, and an empty name has no entry. A value that an
/// axis cannot show, such as NaN, leaves a gap. A long series is thinned to what the image can show, spikes included.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Plot {
    title: String,
    /// What belongs to the x axis, then to the y axis.
    labels: [String; 2],
    is_log: [bool; 2],
    window: usize,
    marks: Vec<(Series, Mark)>,
    class_names: Vec<String>,
    regions: Option<Regions>,
    matrix: Option<Matrix>,
}

/// Whose a mark is.
#[derive(Clone, Debug, PartialEq)]
enum Series {
    Named(String),
    Class(u32),
}

impl Plot {
    /// An empty plot.
    pub fn new(title: impl AsRef<str>) -> Self {
        Self::default().title(title)
    }

    /// A square of counts, with a name for each row and its column.
    pub(crate) fn matrix(title: &str, names: Vec<String>, rows: Vec<Vec<u64>>) -> Self {
        Self { matrix: Some(Matrix { names, rows }), ..Self::new(title) }
    }

    /// Replaces the title.
    pub fn title(self, title: impl AsRef<str>) -> Self {
        Self { title: title.as_ref().into(), ..self }
    }

    /// Names the horizontal axis.
    pub fn x_label(mut self, label: impl AsRef<str>) -> Self {
        self.labels[0] = label.as_ref().into();
        self
    }

    /// Names the vertical axis.
    pub fn y_label(mut self, label: impl AsRef<str>) -> Self {
        self.labels[1] = label.as_ref().into();
        self
    }

    /// Makes the horizontal axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.is_log[0] = true;
        self
    }

    /// Makes the vertical axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.is_log[1] = true;
        self
    }

    /// Draws the running mean of `window` points over each line that has at least four times as many, and fades that line.
    pub fn smooth(self, window: usize) -> Self {
        Self { window, ..self }
    }

    /// Adds a line through `points`, in their order.
    pub fn line(self, name: impl AsRef<str>, points: impl IntoIterator<Item = impl Point>) -> Self {
        self.with(name.as_ref(), Mark::Line(points.into_iter().map(|point| point.place()).collect()))
    }

    /// Shades the range from `low` to `high` along `(x, low, high)`, such as the spread around a line of the same name.
    pub fn band(
        self,
        name: impl AsRef<str>,
        ranges: impl IntoIterator<Item = (impl Number, impl Number, impl Number)>,
    ) -> Self {
        let ends = ranges.into_iter().map(|(x, low, high)| ((x, low).place(), (x, high).place()));
        let (lows, highs) = ends.unzip();
        self.with(name.as_ref(), Mark::Band(lows, highs))
    }

    /// Adds a dot at each of `points`.
    pub fn scatter(self, name: impl AsRef<str>, points: impl IntoIterator<Item = impl Point>) -> Self {
        self.with(name.as_ref(), Mark::Dots(points.into_iter().map(|point| point.place()).collect()))
    }

    /// Writes `text` beside a place.
    pub fn note(self, text: impl AsRef<str>, at: impl Point) -> Self {
        self.with("", Mark::Note([at.place()], text.as_ref().into()))
    }

    /// Adds a dot for each row of `points`, in the colour of its label.
    #[track_caller]
    pub fn classes<N: Extent>(self, points: &Tensor<(N, Const<2>)>, labels: &Tensor<(N,), u32>) -> Self {
        self.with_classes(&points.inner, &labels.inner)
    }

    /// Names the [`classes`](Self::classes), in order. Those without a name go by their number.
    pub fn class_names(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { class_names: names.into_iter().map(|name| name.as_ref().into()).collect(), ..self }
    }

    /// Tints the area around the marks so far by the class that `classify` gives to each place of a grid.
    ///
    /// The grid is on the CPU: `.regions(|grid| model.predict(grid.to(device)).argmax(Last))`.
    #[track_caller]
    pub fn regions(self, classify: impl FnOnce(Tensor<(Batch, Const<2>)>) -> Tensor<(Batch,), u32>) -> Self {
        let axes = self.axes();
        let grid = Tensor::from_vec(Regions::grid(&axes), &[Regions::CELLS]).or_panic("regions");
        Self { regions: Some(Regions::new(&axes, classify(grid).to_vec())), ..self }
    }

    /// The image.
    pub fn to_svg(&self) -> String {
        match &self.matrix {
            Some(matrix) => matrix.draw(&self.title, &self.labels),
            None => chart::draw(self),
        }
    }

    /// Writes the image to an SVG file. Missing folders are made.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path, self.to_svg())
    }

    fn with(mut self, name: &str, mark: Mark) -> Self {
        self.marks.push((Series::Named(name.into()), mark));
        self
    }

    #[track_caller]
    fn with_classes(mut self, points: &DynTensor, labels: &DynTensor) -> Self {
        let (rows, count) = (points.size(0), labels.len());
        assert!(rows == count, "classes: there are {rows} points, but {count} labels");
        let (points, labels) = (points.to_vec::<f32>(), labels.to_vec::<u32>());
        let mut dots: Vec<_> = labels.into_iter().zip(points.as_chunks::<2>().0).collect();
        dots.dyn_sort_by_key(|&(label, _)| label);
        for class in dots.chunk_by(|a, b| a.0 == b.0) {
            let places = class.iter().map(|(_, point)| point.place()).collect();
            self.marks.push((Series::Class(class[0].0), Mark::Dots(places)));
        }
        self
    }

    /// Axes that hold every mark.
    fn axes(&self) -> [Axis; 2] {
        let can_show = |place: &&[f64; 2]| (0..2).all(|side| Axis::can_show(place[side], self.is_log[side]));
        let places = self.marks.iter().flat_map(|(_, mark)| mark.places()).filter(can_show);
        [0, 1].map(|side| Axis::around(places.clone().map(|place| place[side]), self.is_log[side]))
    }
}
