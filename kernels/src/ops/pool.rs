//! Max pooling, and the weighted windows behind average pooling and interpolation.

use super::conv::{Window, allocate_image};
use super::{Around, holds, ranked, same_device, shaped};
use crate::device::on;
use crate::{Array, DType, Result, ensure};

pub(crate) trait Kernels {
    /// Channels-last images of `f32` or, on a GPU, bf16. `winners`, if wanted, has the layout of `y` and gets each winner's `u32`
    /// place in its window, counted row by row. The first of equal cells wins, the first NaN beats every
    /// number, and padding never wins.
    fn max_pool(&self, y: &mut Array, winners: Option<&mut Array>, x: &Array, pool: Pool) -> Result<()>;

    /// Gives each cell the sum of `dy` over the windows that it won. A place that lies outside its window or
    /// in the padding gives to no cell.
    fn max_pool_grad(&self, dx: &mut Array, dy: &Array, winners: &Array, pool: Pool) -> Result<()>;

    /// Contiguous, and of one type as above: `out[o, j, i]` is the sum over `t` of `weights(j)[t] * x[o, first[j] + t, i]`.
    fn resample(&self, out: &mut Array, x: &Array, taps: &Taps) -> Result<()>;
}

/// The settings of a max pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    /// The window's height and width.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// The cells added on each side, at most half of the kernel.
    pub padding: [usize; 2],
}

impl Pool {
    /// How many windows fit along each axis of `input`.
    pub fn output(&self, input: [usize; 2]) -> Result<[usize; 2]> {
        let Self { kernel, stride, padding } = *self;
        ensure!(
            padding[0] <= kernel[0] / 2 && padding[1] <= kernel[1] / 2,
            "the padding {padding:?} must be at most half of the kernel {kernel:?}"
        );
        ensure!(!input.contains(&0), "cannot pool over {input:?} cells");
        ensure!(
            kernel[0].saturating_mul(kernel[1]) <= i32::MAX as usize,
            "the kernel {kernel:?} is too large"
        );
        Window { stride, padding, dilation: [1; 2] }.output(input, kernel)
    }
}

/// The largest cell of each window of `[batch, channels, height, width]` and, if asked, which cell that was.
pub fn max_pool(x: &Array, pool: Pool, keep_winners: bool) -> Result<(Array, Option<Array>)> {
    holds(x, DType::F32, "input")?;
    let [batch, channels, input @ ..] = ranked::<4>(x, "input")?;
    let [height, width] = pool.output(input)?;
    let allocate = |dtype| allocate_image([batch, channels, height, width], dtype, x);
    let (mut y, mut winners) = (allocate(x.stored)?, keep_winners.then(|| allocate(DType::U32)).transpose()?);
    if !y.is_empty() {
        on!(x.device()).max_pool(&mut y, winners.as_mut(), &x.stored().channels_last()?, pool)?;
    }
    Ok((y.into_f32(), winners))
}

/// The gradient of [`max_pool`] for an input of the given height and width.
pub fn max_pool_grad(dy: &Array, winners: &Array, pool: Pool, input: [usize; 2]) -> Result<Array> {
    holds(dy, DType::F32, "gradient")?;
    holds(winners, DType::U32, "winners")?;
    same_device(dy, winners)?;
    let ([batch, channels, ..], [height, width]) = (ranked::<4>(dy, "gradient")?, pool.output(input)?);
    shaped(dy, &[batch, channels, height, width], "gradient")?;
    shaped(winners, dy.dims(), "winners")?;
    let mut dx = allocate_image([batch, channels, input[0], input[1]], dy.stored, dy)?;
    if !dx.is_empty() {
        on!(dy.device()).max_pool_grad(
            &mut dx,
            &dy.stored().channels_last()?,
            &winners.channels_last()?,
            pool,
        )?;
    }
    Ok(dx.into_f32())
}

/// A linear map along one axis in which each output is a weighted sum of neighbouring inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Taps {
    inputs: usize,
    /// Each output's first input.
    pub(crate) first: Vec<u32>,
    /// Output `j` has `weights[bounds[j]..bounds[j + 1]]`.
    pub(crate) bounds: Vec<u32>,
    pub(crate) weights: Vec<f32>,
}

impl Taps {
    /// A map from `inputs` positions. Each item is one output: its first input and its weights from there.
    pub fn new(inputs: usize, outputs: impl IntoIterator<Item = (usize, Vec<f32>)>) -> Result<Self> {
        let mut taps = Self { inputs, first: Vec::new(), bounds: vec![0], weights: Vec::new() };
        for (first, weights) in outputs {
            let end = first.saturating_add(weights.len());
            ensure!(end <= inputs, "the window {first}..{end} overhangs an axis of {inputs}");
            taps.weights.extend(weights);
            ensure!(u32::try_from(taps.weights.len().max(end)).is_ok(), "an axis of {inputs} is too long");
            taps.first.push(first as u32);
            taps.bounds.push(taps.weights.len() as u32);
        }
        Ok(taps)
    }

    /// The first input and the weights of output `j`.
    pub(crate) fn window(&self, j: usize) -> (usize, &[f32]) {
        (self.first[j] as usize, &self.weights[self.bounds[j] as usize..self.bounds[j + 1] as usize])
    }

    /// The map that carries gradients back.
    pub fn transposed(&self) -> Result<Self> {
        let mut windows = vec![(0, Vec::new()); self.inputs];
        for j in 0..self.first.len() {
            let (first, weights) = self.window(j);
            for ((start, back), &weight) in windows[first..].iter_mut().zip(weights) {
                if back.is_empty() {
                    *start = j;
                }
                back.resize(j - *start, 0.0);
                back.push(weight);
            }
        }
        Self::new(self.first.len(), windows)
    }
}

/// Applies `taps` along `axis`.
pub fn resample(x: &Array, axis: usize, taps: &Taps) -> Result<Array> {
    holds(x, DType::F32, "input")?;
    let around = Around::new(x, axis)?;
    ensure!(x.dims()[axis] == taps.inputs, "axis {axis} of {:?} must have size {}", x.dims(), taps.inputs);
    let folded = around.fold(&x.stored())?;
    let out = around.produce(x, taps.first.len(), folded.dtype, |out| {
        if x.is_empty() { out.fill(0.into()) } else { on!(x.device()).resample(out, &folded, taps) }
    })?;
    Ok(out.into_f32())
}
