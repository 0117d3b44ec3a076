//! The kinds of label that move with their image.

use super::mask::UNLABELLED;
use super::{Ignored, Mask, MaskBatch, Object, ObjectBatch, Placement};
use crate::data::Fingerprint;
use crate::{Dim, DynTensor, Result, Tensors};

/// What one image is labelled with: its objects, or a mask.
pub trait Annotation: Clone + Send + Sync + 'static {
    /// The labels of a batch of images with this height and width.
    type Batch<Ht: Dim, Wd: Dim>: Tensors + Send + 'static;

    /// The labels after their image went through a transform.
    fn moved(&self, place: &Placement) -> Self;

    /// The labels, if they suit an image of this height and width and so many classes; or else what is wrong.
    fn checked(self, size: (usize, usize), classes: usize) -> Result<Self, String>;

    /// The labels of several images, as one batch.
    fn stack<Ht: Dim, Wd: Dim>(labels: &[Self]) -> Result<Self::Batch<Ht, Wd>>;

    /// As [`stack`](Self::stack), with the `ignored` objects of each image, which only boxes have.
    fn stack_with<Ht: Dim, Wd: Dim>(
        labels: Vec<Self>,
        ignored: Vec<Vec<Ignored>>,
        is_train: bool,
    ) -> Result<Self::Batch<Ht, Wd>> {
        let _ = (ignored, is_train);
        Self::stack(&labels)
    }

    /// The labels with each class's new number, or `None` if they cannot hold it.
    fn renumbered(&self, number: &mut dyn FnMut(u32) -> u32) -> Option<Self> {
        let _ = number;
        None
    }

    /// Adds the labels to `into`. See [`Dataset::fingerprint`](crate::data::Dataset::fingerprint).
    fn fingerprint(&self, into: &mut Fingerprint) {
        let _ = into;
    }
}

pub(super) fn check_class(class: u32, classes: usize) -> Result<(), String> {
    match (class as usize) < classes {
        true => Ok(()),
        false => Err(format!("the class {class} is unknown: there are {classes} classes, numbered from 0")),
    }
}

impl Annotation for Vec<Object> {
    type Batch<Ht: Dim, Wd: Dim> = ObjectBatch;

    fn moved(&self, place: &Placement) -> Self {
        self.iter().filter_map(|own| Some(Object { bounds: place.move_box(own.bounds)?, ..*own })).collect()
    }

    fn checked(self, size: (usize, usize), classes: usize) -> Result<Self, String> {
        let check = |Object { bounds, class }| {
            check_class(class, classes)?;
            Ok(Object { bounds: bounds.within(size)?, class })
        };
        self.into_iter().map(check).collect()
    }

    fn stack<Ht: Dim, Wd: Dim>(labels: &[Self]) -> Result<ObjectBatch> {
        Ok(Object::stack(labels))
    }

    fn stack_with<Ht: Dim, Wd: Dim>(
        mut labels: Vec<Self>,
        mut ignored: Vec<Vec<Ignored>>,
        is_train: bool,
    ) -> Result<ObjectBatch> {
        // Otherwise a model would learn that a difficult object is background.
        for (objects, ignored) in labels.iter_mut().zip(&mut ignored).filter(|_| is_train) {
            objects.extend(
                ignored.extract_if(.., |own| matches!(own, Ignored::Difficult(_))).map(Ignored::object),
            );
        }
        Ok(Object::stack_with(&labels, &ignored))
    }

    fn renumbered(&self, number: &mut dyn FnMut(u32) -> u32) -> Option<Self> {
        Some(self.iter().map(|own| Object { class: number(own.class), ..*own }).collect())
    }

    fn fingerprint(&self, into: &mut Fingerprint) {
        into.bytes(bytemuck::cast_slice(&self.iter().map(Object::row).collect::<Vec<_>>()));
    }
}

impl Annotation for Mask {
    type Batch<Ht: Dim, Wd: Dim> = MaskBatch<Ht, Wd>;

    fn moved(&self, place: &Placement) -> Self {
        place.move_mask(self)
    }

    fn checked(self, (height, width): (usize, usize), classes: usize) -> Result<Self, String> {
        let [own_height, own_width] = self.size();
        if (own_height, own_width) != (height, width) {
            return Err(format!(
                "the mask is {own_width} wide and {own_height} high, but its image is {width} wide and {height} high"
            ));
        }
        self.classes().try_for_each(|class| check_class(class.into(), classes))?;
        Ok(self)
    }

    fn stack<Ht: Dim, Wd: Dim>(labels: &[Self]) -> Result<MaskBatch<Ht, Wd>> {
        let [height, width] = labels.first().map_or([0; 2], Self::size);
        let classes: Vec<u32> = labels.iter().flat_map(Self::to_vec).collect();
        DynTensor::from_vec(classes, &[labels.len(), height, width])?.into_typed()
    }

    fn renumbered(&self, number: &mut dyn FnMut(u32) -> u32) -> Option<Self> {
        let mut largest = 0;
        let mask = self.mapped(&mut |class| {
            let class = number(class.into());
            largest = largest.max(class);
            class as u16
        });
        (largest < UNLABELLED.into()).then_some(mask)
    }

    fn fingerprint(&self, into: &mut Fingerprint) {
        Self::fingerprint(self, into);
    }
}
