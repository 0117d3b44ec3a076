//! Positions in a sequence, as waves.

use std::f64::consts::TAU;

use omega_kernels::{DType, Device};

use crate::shape::Transpose;
use crate::tensor::{DynTensor, Float, Tensor};

/// The settings of rotary positions.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Rotary {
    base: f64,
    interleaved: bool,
    scaling: RotaryScaling,
}

/// How rotary positions are slowed, to fit a longer context than a model was first trained on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum RotaryScaling {
    /// They are not.
    None,
    /// Every pair turns slower by this factor.
    Linear(f64),
    /// As in Llama 3: only the slow pairs are slowed.
    Llama3 {
        /// How much slower they turn.
        factor: f64,
        /// The first context's length.
        context: usize,
        /// A pair that turns fewer times than this within `context` is slowed in full.
        low: f64,
        /// One that turns more often than this is left alone. Those between are blended.
        high: f64,
    },
    /// YaRN: as `Llama3`, but the blend is linear in a pair's index, and the features are scaled.
    Yarn {
        /// How much slower the slow pairs turn.
        factor: f64,
        /// The first context's length.
        context: usize,
        /// A pair that turns fewer times than this within `context` is slowed in full.
        low: f64,
        /// One that turns more often than this is left alone.
        high: f64,
        /// Whether the blend starts and ends at whole pairs.
        truncate: bool,
        /// What multiplies the rotated features.
        attention_factor: f64,
    },
    /// Dynamic NTK scaling: the base grows once a sequence is longer than `context`. Cached keys keep their rotation.
    Dynamic {
        /// How fast it grows.
        factor: f64,
        /// The length up to which nothing changes.
        context: usize,
    },
}

impl RotaryScaling {
    fn of(self, rates: DynTensor, base: f64, width: f64) -> DynTensor {
        match self {
            Self::None | Self::Dynamic { .. } => rates,
            Self::Linear(factor) => rates / factor,
            Self::Llama3 { factor, context, low, high } => {
                let turns = &rates * (context as f64 / TAU);
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                rates * (kept * (1.0 - 1.0 / factor) + 1.0 / factor)
            }
            Self::Yarn { factor, context, low, high, truncate, .. } => {
                let pair = |turns: f64| (context as f64 / (turns * TAU)).log(base) * width / 2.0;
                let (first, last) =
                    if truncate { (pair(high).floor(), pair(low).ceil()) } else { (pair(high), pair(low)) };
                let (first, last) = (first.max(0.0), last.min(width - 1.0));
                let span = if first == last { 1e-3 } else { last - first };
                let pairs = DynTensor::arange(rates.raw_size(0), DType::F64, rates.device());
                rates * (((pairs - first) / span).clamp(0.0, 1.0) * (1.0 / factor - 1.0) + 1.0)
            }
        }
    }
}

impl Default for Rotary {
    fn default() -> Self {
        Self { base: 10_000.0, interleaved: false, scaling: RotaryScaling::None }
    }
}

impl Rotary {
    /// A base of 10,000. Feature `i` turns with feature `i + width / 2`, as in Hugging Face's Llama.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pair `i` turns by `base^(-2i / width)` at each position.
    pub fn base(self, base: f64) -> Self {
        Self { base, ..self }
    }

    /// Whether feature `2i` turns with feature `2i + 1`, as in GPT-J.
    pub fn interleaved(self, interleaved: bool) -> Self {
        Self { interleaved, ..self }
    }

    /// Slows the turning, for a longer context.
    pub fn scaling(self, scaling: RotaryScaling) -> Self {
        Self { scaling, ..self }
    }

    /// With the base that a sequence of `len` positions has.
    pub(crate) fn for_length(self, len: usize, width: usize) -> Self {
        match self.scaling {
            // The first pair's rate is 1 whatever the base.
            RotaryScaling::Dynamic { factor, context } if len > context && width > 2 => {
                let growth = factor * (len as f64 / context as f64 - 1.0) + 1.0;
                self.base(self.base * growth.powf(width as f64 / (width - 2) as f64))
                    .scaling(RotaryScaling::None)
            }
            _ => self,
        }
    }

    /// A sine or a cosine, with the amplitude that the scaling gives it.
    fn amplified(self, wave: DynTensor) -> DynTensor {
        match self.scaling {
            RotaryScaling::Yarn { attention_factor, .. } => wave * attention_factor,
            _ => wave,
        }
    }

    /// The base, whether pairs are interleaved, and the scaling.
    pub(crate) fn settings(self) -> (f64, bool, RotaryScaling) {
        (self.base, self.interleaved, self.scaling)
    }
}

/// `[len, width / 2]`, rounded up. They are `f64`, as `f32` would keep few digits of a far position's phase.
#[track_caller]
fn angles(op: &str, start: usize, len: usize, width: usize, waves: Rotary, device: Device) -> DynTensor {
    let Rotary { base, scaling, .. } = waves;
    assert!(base > 0.0, "{op}: the base {base} must be above 0");
    let range = |len| DynTensor::arange(len, DType::F64, device);
    let rates = (range(width.div_ceil(2)) * (-2.0 * base.ln() / width as f64)).exp();
    (range(len) + start as f64).unsqueeze(1) * scaling.of(rates, base, width as f64)
}

impl DynTensor {
    /// `[len, width]` of `f32` for the positions from `start`. Columns `2i` and `2i + 1` are the sine and the
    /// cosine of `position * base^(-2i / width)`.
    #[track_caller]
    pub fn sinusoidal(start: usize, len: usize, width: usize, base: f64, device: Device) -> Self {
        let angles = angles("sinusoidal", start, len, width, Rotary::new().base(base), device);
        let waves = Self::stack(&[&angles.sin(), &angles.cos()], 2).cast(DType::F32);
        waves.reshape(&[len, width.next_multiple_of(2)]).narrow(1, 0, width)
    }

    /// Turns pairs of features of `[.., positions, width]` by angles that grow with the position, which
    /// counts from `start`.
    #[must_use]
    #[track_caller]
    pub fn rotary(&self, start: usize, options: Rotary) -> Self {
        self.rotary_with(start, options, None)
    }

    /// [`rotary`](Self::rotary) that keeps the waves of the next positions in `kept`, since making them takes more
    /// ops than using them.
    #[track_caller]
    pub(crate) fn rotary_with(
        &self,
        start: usize,
        options: Rotary,
        kept: Option<&mut Option<Waves>>,
    ) -> Self {
        let &[.., len, width] = self.raw_dims() else {
            panic!("rotary: the input {:?} needs an axis of positions and one of features", self.raw_dims())
        };
        assert!(width.is_multiple_of(2), "rotary: the last axis of {:?} must be even", self.raw_dims());
        let options = options.for_length(start + len, width);
        let [sin, cos] = match kept {
            None => Waves::new(self, start, len, options).values,
            Some(kept) => {
                kept.take_if(|waves| !waves.cover(start, len, options));
                let waves = match kept {
                    Some(waves) => waves,
                    None => kept.insert(Waves::new(self, start, len.max(Waves::AHEAD), options)),
                };
                waves.values.each_ref().map(|wave| wave.narrow(0, start - waves.start, len))
            }
        };
        let (interleaved, last) = (options.interleaved, self.rank() - 1);
        let [first, second] = match interleaved && width > 0 {
            true => [0, 1].map(|start| self.slice(last, start, width / 2, 2)),
            false => self.chunks(),
        };
        let turned = [&first * &cos - &second * &sin, second * cos + first * sin];
        Self::stack(&turned.each_ref(), last + usize::from(interleaved)).reshape(self.raw_dims())
    }
}

/// The sines and the cosines of some rotary positions, each `[positions, width / 2]`.
#[derive(Clone, Debug)]
pub(crate) struct Waves {
    start: usize,
    options: Rotary,
    values: [DynTensor; 2],
}

impl Waves {
    /// How many positions are made at a time, to be kept.
    const AHEAD: usize = 64;

    #[track_caller]
    fn new(input: &DynTensor, start: usize, len: usize, options: Rotary) -> Self {
        let angles = angles("rotary", start, len, input.raw_size(input.rank() - 1), options, input.device());
        Self {
            start,
            options,
            values: [angles.sin(), angles.cos()].map(|wave| options.amplified(wave).cast(input.dtype())),
        }
    }

    fn cover(&self, start: usize, len: usize, options: Rotary) -> bool {
        options == self.options
            && start >= self.start
            && start + len <= self.start + self.values[0].raw_size(0)
    }
}

impl<S: Transpose, E: Float> Tensor<S, E> {
    /// Turns pairs of features of `[.., positions, width]` by angles that grow with the position, which
    /// counts from `start`.
    #[must_use]
    #[track_caller]
    pub fn rotary(&self, start: usize, options: Rotary) -> Self {
        Self::wrap(self.inner.rotary(start, options))
    }
}
