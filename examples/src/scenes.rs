//! Scenes of a few Fashion-MNIST garments on black, with the box and the pixels of each.

use omega::data::image::{Annotation, BoundingBox, Mask, Object, Transform};
use omega::data::{Fingerprint, InMemory, Samples};
use omega::prelude::*;
use omega::{Random, Result};

use crate::fashion_mnist::Raw;

/// The height and the width of a scene.
pub const SIDE: usize = 64;

const MOST_GARMENTS: usize = 4;
/// The least and the greatest height that a garment's image is scaled to.
const HEIGHTS: [usize; 2] = [18, 36];
/// Darker pixels are the background of a garment's image.
const DARKEST: f32 = 0.08;
/// Two boxes share at most this much of the smaller. A garment that finds no such place in so many tries is left out.
const MOST_SHARED: f32 = 0.4;
const TRIES: usize = 50;

/// Red, green and blue, from 0 to 1.
pub type ImageBatch = shape![Batch, 3, Height, Width];

/// One scene.
pub struct Scene {
    /// Grey levels from 0 to 1, row by row.
    pub pixels: Vec<f32>,
    /// The box around each garment, hidden parts included.
    pub objects: Vec<Object>,
    /// 0 for the background, and otherwise 1 more than the class of the garment on top.
    pub mask: Mask,
}

/// A data set of scenes, each of which is composed when it is needed, and follows from the seed and its row.
#[derive(Clone)]
pub struct Scenes<A> {
    /// What the scenes are made of.
    pub garments: InMemory<Raw>,
    /// How many there are.
    pub count: usize,
    /// Which ones they are.
    pub seed: u64,
    /// What is to be learned of each.
    pub label: fn(Scene) -> A,
}

impl<A> Scenes<A> {
    /// The scene in this row.
    pub fn scene(&self, row: usize) -> Result<Scene> {
        let mut random = Random::new(self.seed).fork(row as u64);
        let (mut pixels, mut classes, mut objects) =
            (vec![0.0; SIDE * SIDE], vec![0; SIDE * SIDE], Vec::new());
        for _ in 0..=random.below(MOST_GARMENTS) {
            let garment = Garment::draw(&self.garments, &mut random)?;
            let Some(bounds) = garment.find_place(&objects, &mut random) else { continue };
            for &(x, y, level) in &garment.pixels {
                let at = (bounds.top as usize + y) * SIDE + bounds.left as usize + x;
                (pixels[at], classes[at]) = (level, garment.class + 1);
            }
            objects.push(Object { bounds, class: garment.class });
        }
        Ok(Scene { pixels, objects, mask: Mask::new(&classes, SIDE, SIDE)? })
    }
}

impl<A: Annotation> Dataset for Scenes<A> {
    type Batch = (Tensor<ImageBatch>, A::Batch<Height, Width>);

    fn len(&self) -> usize {
        self.count
    }

    fn batch(&self, samples: &Samples) -> Result<Self::Batch> {
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        for &row in samples.rows() {
            let scene = self.scene(row)?;
            pixels.append(&mut scene.pixels.repeat(3));
            labels.push((self.label)(scene));
        }
        Ok((Tensor::from_vec(pixels, &[labels.len(), SIDE, SIDE])?, A::stack(&labels)?))
    }

    fn fingerprint(&self, rows: &[usize], into: &mut Fingerprint) {
        self.garments.fingerprint(&(0..self.garments.len()).collect::<Vec<_>>(), into);
        into.bytes(self.seed.to_le_bytes());
        rows.iter().for_each(|&row| into.count(row));
    }
}

struct Garment {
    /// The column, the row and the level of each of its pixels, from the corner of its box.
    pixels: Vec<(usize, usize, f32)>,
    class: u32,
}

impl Garment {
    fn draw(garments: &InMemory<Raw>, random: &mut Random) -> Result<Self> {
        let (image, class) = garments.batch(&Samples::eval([random.below(garments.len())]))?;
        let side = HEIGHTS[0] + random.below(HEIGHTS[1] - HEIGHTS[0] + 1);
        let levels = Transform::new().resize(side, side).apply::<shape![1, Height, Width]>(&image)?.to_vec();
        let lit = levels.into_iter().enumerate().filter(|&(_, level)| level >= DARKEST);
        let mut pixels: Vec<_> = lit.map(|(at, level)| (at % side, at / side, level)).collect();
        let (left, top) =
            pixels.iter().fold((side, side), |(left, top), &(x, y, _)| (left.min(x), top.min(y)));
        pixels.iter_mut().for_each(|(x, y, _)| (*x, *y) = (*x - left, *y - top));
        Ok(Self { pixels, class: class.to_vec()[0] })
    }

    fn find_place(&self, others: &[Object], random: &mut Random) -> Option<BoundingBox> {
        let (width, height) = self
            .pixels
            .iter()
            .map(|&(x, y, _)| (x + 1, y + 1))
            .reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))?;
        let anywhere = |_| {
            let (left, top) = (random.below(SIDE - width + 1), random.below(SIDE - height + 1));
            BoundingBox::from([left, top, left + width, top + height].map(|edge| edge as f32))
        };
        (0..TRIES).map(anywhere).find(|own| {
            let is_clear = |other: &BoundingBox| {
                own.intersection(other).area() <= MOST_SHARED * own.area().min(other.area())
            };
            others.iter().all(|other| is_clear(&other.bounds))
        })
    }
}
