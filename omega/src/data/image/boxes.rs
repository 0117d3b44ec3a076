//! Boxes around things in an image, and their form in a batch.

use crate::error::OrPanic;
use crate::{Batch, Const, Tensor, dims};

dims! {
    /// The places for one image's boxes in a batch, not all of which need be taken.
    pub Slots
}

/// The objects of each image: left, top, right, bottom and class. An empty slot's class is -1.
///
/// A class below that marks an [`Ignored`] object: `-2 - 2 * class` if it is difficult, and 1 less for a crowd.
pub type ObjectBatch = Tensor<(Batch, Slots, Const<5>)>;

/// The detections in each image: as [`ObjectBatch`], and then the score.
pub type DetectionBatch = Tensor<(Batch, Slots, Const<6>)>;

const CLASS: usize = 4;
const EMPTY: f32 = -1.0;

/// An upright rectangle, in pixels from the image's top left corner. A whole image reaches from 0 to its width.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BoundingBox {
    /// The left edge.
    pub left: f32,
    /// The upper edge.
    pub top: f32,
    /// The right edge.
    pub right: f32,
    /// The lower edge.
    pub bottom: f32,
}

impl From<[f32; 4]> for BoundingBox {
    fn from([left, top, right, bottom]: [f32; 4]) -> Self {
        Self { left, top, right, bottom }
    }
}

impl BoundingBox {
    /// Left, top, right and bottom.
    pub fn edges(&self) -> [f32; 4] {
        [self.left, self.top, self.right, self.bottom]
    }

    /// The width and the height.
    pub fn extent(&self) -> [f32; 2] {
        [self.right - self.left, self.bottom - self.top]
    }

    /// The area, which is 0 if the edges are crossed.
    pub fn area(&self) -> f32 {
        self.extent().iter().map(|side| side.max(0.0)).product()
    }

    /// The part that both cover. It has no area if there is none.
    pub fn intersection(&self, other: &Self) -> Self {
        let (left, top) = (self.left.max(other.left), self.top.max(other.top));
        let (right, bottom) = (self.right.min(other.right), self.bottom.min(other.bottom));
        Self { left, top, right: right.max(left), bottom: bottom.max(top) }
    }

    /// The area that both cover over the area that either covers.
    pub fn iou(&self, other: &Self) -> f64 {
        let [shared, own, other] =
            [&self.intersection(other), self, other].map(|part| f64::from(part.area()));
        if shared > 0.0 { shared / (own + other - shared) } else { 0.0 }
    }

    /// This box within an image, which it may overstep by as much as rounding explains.
    pub(super) fn within(self, (height, width): (usize, usize)) -> Result<Self, String> {
        const ROUNDING: f32 = 1.001;
        let Self { left, top, right, bottom } = self;
        let inside = self.intersection(&[0.0, 0.0, width as f32, height as f32].into());
        let is_near = inside.edges().iter().zip(self.edges()).all(|(cut, own)| (cut - own).abs() <= ROUNDING);
        let fault = if !(left < right && top < bottom) {
            "has no area".into()
        } else if !is_near || inside.area() == 0.0 {
            format!("reaches outside the image, which is {width} wide and {height} high")
        } else {
            return Ok(inside);
        };
        Err(format!("the box from ({left:.1}, {top:.1}) to ({right:.1}, {bottom:.1}) {fault}"))
    }
}

/// A thing that is in an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Object {
    /// Where it is.
    pub bounds: BoundingBox,
    /// What it is.
    pub class: u32,
}

/// An object that a detector is neither required to find nor blamed for finding.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ignored {
    /// One object that is hard to recognise, as Pascal VOC marks them. It is trained on.
    Difficult(Object),
    /// Many objects in one box, as COCO marks them.
    Crowd(Object),
}

impl Ignored {
    /// Where and what it is.
    pub fn object(mut self) -> Object {
        *self.object_mut()
    }

    pub(super) fn object_mut(&mut self) -> &mut Object {
        let (Self::Difficult(object) | Self::Crowd(object)) = self;
        object
    }

    pub(super) fn row(&self) -> [f32; 5] {
        let [left, top, right, bottom, class] = self.object().row();
        [left, top, right, bottom, -2.0 - 2.0 * class - f32::from(matches!(self, Self::Crowd(_)))]
    }

    /// Those of each image in a batch.
    pub fn unstack(batch: &ObjectBatch) -> Vec<Vec<Self>> {
        unstack(batch, |[edges @ .., class]| {
            let code = (class <= -2.0).then_some((-2.0 - class) as u32)?;
            let object = Object { bounds: edges.into(), class: code / 2 };
            Some(if code % 2 == 0 { Self::Difficult(object) } else { Self::Crowd(object) })
        })
    }
}

/// A thing that a model sees in an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Where it is.
    pub bounds: BoundingBox,
    /// What it is.
    pub class: u32,
    /// How sure the model is, from 0 to 1.
    pub score: f32,
}

impl Object {
    /// Each image's objects as one tensor.
    pub fn stack(images: &[Vec<Self>]) -> ObjectBatch {
        stack(images, Self::row)
    }

    /// As [`stack`](Self::stack), with each image's `ignored` objects after its others.
    #[track_caller]
    pub fn stack_with(images: &[Vec<Self>], ignored: &[Vec<Ignored>]) -> ObjectBatch {
        let (count, other) = (images.len(), ignored.len());
        assert!(
            count == other,
            "stack_with: there are objects for {count} images, but ignored ones for {other}"
        );
        let rows = |(own, ignored): (&Vec<Self>, &Vec<Ignored>)| {
            own.iter().map(Self::row).chain(ignored.iter().map(Ignored::row)).collect()
        };
        stack(&images.iter().zip(ignored).map(rows).collect::<Vec<_>>(), |row| *row)
    }

    pub(super) fn row(&self) -> [f32; 5] {
        let Self { bounds: at, class } = self;
        [at.left, at.top, at.right, at.bottom, *class as f32]
    }

    /// The reverse of [`stack`](Self::stack).
    pub fn unstack(batch: &ObjectBatch) -> Vec<Vec<Self>> {
        unstack(batch, |[edges @ .., class]| {
            (class >= 0.0).then(|| Self { bounds: edges.into(), class: class as u32 })
        })
    }
}

impl Detection {
    /// Each image's detections as one tensor.
    pub fn stack(images: &[Vec<Self>]) -> DetectionBatch {
        stack(images, |Self { bounds: at, class, score }| {
            [at.left, at.top, at.right, at.bottom, *class as f32, *score]
        })
    }

    /// The reverse of [`stack`](Self::stack).
    pub fn unstack(batch: &DetectionBatch) -> Vec<Vec<Self>> {
        unstack(batch, |[edges @ .., class, score]| {
            (class >= 0.0).then(|| Self { bounds: edges.into(), class: class as u32, score })
        })
    }
}

fn stack<T, const N: usize>(images: &[Vec<T>], row: fn(&T) -> [f32; N]) -> Tensor<(Batch, Slots, Const<N>)> {
    // A power of two, so that batches have few shapes, and a GPU few graphs to record.
    let slots = images.iter().map(Vec::len).max().unwrap_or(0).next_power_of_two();
    let empty = std::array::from_fn(|field| if field == CLASS { EMPTY } else { 0.0 });
    let rows =
        images.iter().flat_map(|own| own.iter().map(row).chain([empty].into_iter().cycle()).take(slots));
    Tensor::from_vec(rows.flatten().collect(), &[images.len(), slots]).or_panic("stack")
}

fn unstack<T, const N: usize>(
    batch: &Tensor<(Batch, Slots, Const<N>)>,
    read: fn([f32; N]) -> Option<T>,
) -> Vec<Vec<T>> {
    let (values, slots) = (batch.to_vec(), batch.dims()[1]);
    let image = |i: usize| values.as_chunks::<N>().0[i * slots..][..slots].iter().copied();
    (0..batch.dims()[0]).map(|i| image(i).filter_map(read).collect()).collect()
}
