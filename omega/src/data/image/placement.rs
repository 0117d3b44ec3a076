//! Where a transform put an image, so that boxes and masks can go the same way, and back.

use super::{BoundingBox, Mask};

/// A box of which a crop leaves less than this share is no longer an object to learn from.
const LEAST_VISIBLE: f32 = 0.25;

/// What became of one side of an image. The position `x` on it is now at `scale * x + shift`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Side {
    old_len: usize,
    len: usize,
    scale: f64,
    shift: f64,
    /// The range of new positions that shows the old image.
    shown: [f64; 2],
}

impl Side {
    fn whole(len: usize) -> Self {
        Self { old_len: len, len, scale: 1.0, shift: 0.0, shown: [0.0, len as f64] }
    }

    fn map(&mut self, scale: f64, shift: f64, len: usize) {
        let [start, end] = self.shown.map(|x| (scale * x + shift).clamp(0.0, len as f64));
        (self.scale, self.shift) = (scale * self.scale, scale * self.shift + shift);
        (self.len, self.shown) = (len, [start.min(end), start.max(end)]);
    }

    pub fn resize(&mut self, len: usize) {
        self.map(len as f64 / self.len as f64, 0.0, len);
    }

    pub fn crop(&mut self, start: isize, len: usize) {
        self.map(1.0, -start as f64, len);
    }

    pub fn flip(&mut self) {
        self.map(-1.0, self.len as f64, self.len);
    }

    fn reversed(&self) -> Self {
        let mut back = Self { old_len: self.len, scale: 1.0, shift: 0.0, ..*self };
        back.map(self.scale.recip(), -self.shift / self.scale, self.old_len);
        back
    }

    fn moved(&self, ends: [f32; 2]) -> [f32; 2] {
        let [start, end] = ends.map(|x| (self.scale * f64::from(x) + self.shift) as f32);
        [start.min(end), start.max(end)]
    }

    /// For each new pixel, the old one under its centre.
    fn sources(&self) -> Vec<Option<usize>> {
        let source = |centre: f64| (((centre - self.shift) / self.scale) as usize).min(self.old_len - 1);
        let centres = (0..self.len).map(|pixel| pixel as f64 + 0.5);
        centres
            .map(|centre| (self.shown[0]..self.shown[1]).contains(&centre).then(|| source(centre)))
            .collect()
    }
}

/// How a [`Transform`](super::Transform) scaled, cropped, padded and mirrored one image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub(super) down: Side,
    pub(super) across: Side,
}

impl Placement {
    pub(super) fn whole(height: usize, width: usize) -> Self {
        Self { down: Side::whole(height), across: Side::whole(width) }
    }

    /// The mirrored margin counts as padding.
    pub(super) fn reflect(&mut self, margin: usize) {
        for side in [&mut self.down, &mut self.across] {
            side.crop(-(margin as isize), side.len + 2 * margin);
        }
    }

    /// The way back, from the transform's result to the image.
    pub fn reversed(&self) -> Self {
        Self { down: self.down.reversed(), across: self.across.reversed() }
    }

    /// Where a box went, cut to what is still shown; or `None` if that is less than a quarter of it.
    pub fn move_box(&self, bounds: BoundingBox) -> Option<BoundingBox> {
        let ([left, right], [top, bottom]) =
            (self.across.moved([bounds.left, bounds.right]), self.down.moved([bounds.top, bounds.bottom]));
        let (whole, [xs, ys]) =
            (BoundingBox { left, top, right, bottom }, [self.across, self.down].map(|side| side.shown));
        let shown = whole.intersection(&[xs[0], ys[0], xs[1], ys[1]].map(|x| x as f32).into());
        (shown.area() > 0.0 && shown.area() >= LEAST_VISIBLE * whole.area()).then_some(shown)
    }

    /// Where a mask went. Each pixel takes the nearest one's class, and padding is [`IGNORE`](crate::loss::IGNORE).
    ///
    /// Panics unless the mask is as large as the image was.
    #[track_caller]
    pub fn move_mask(&self, mask: &Mask) -> Mask {
        let size = [self.down.old_len, self.across.old_len];
        assert!(mask.size() == size, "move_mask: the mask is {:?}, but the image was {size:?}", mask.size());
        mask.sampled(&self.down.sources(), &self.across.sources())
    }
}
