//! Average pooling and interpolation. Both are weighted windows, applied along one axis after another.

use std::fmt;

use omega_kernels::Array;
use omega_kernels::ops::pool::{Taps, resample};

use super::{ConvOptions, PoolOptions};
use crate::error::OrPanic;
use crate::tape::{Backward, Forward, KernelResult, Op, OpKind, Windows, apply, as_one, given};
use crate::tensor::DynTensor;

/// How [`DynTensor::interpolate`] fills in between cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// Copies a cell.
    #[default]
    Nearest,
    /// Mixes the two nearest cells along each axis, which for an image is bilinear. The edges line up.
    Linear,
    /// As `Linear`, but the centres of the corner cells line up: PyTorch's `align_corners=True`.
    LinearAlignCorners,
}

/// Whether the padding of an average pool counts among a window's cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PoolPadding {
    /// It counts as zeros.
    #[default]
    Counted,
    /// Only real cells count: PyTorch's `count_include_pad=False`.
    Skipped,
}

/// An output's first input, and the weights from there.
type Tap = (usize, Vec<f32>);

impl Interpolation {
    fn tap(self, output: usize, [inputs, outputs]: [usize; 2]) -> Tap {
        // The place to sample, as an exact fraction.
        let (numerator, denominator) = match self {
            Self::Nearest => return (output * inputs / outputs, vec![1.0]),
            Self::Linear => (((2 * output + 1) * inputs).saturating_sub(outputs), 2 * outputs),
            Self::LinearAlignCorners => (output * (inputs - 1), (outputs - 1).max(1)),
        };
        let (first, rest) = (numerator / denominator, numerator % denominator);
        let share = rest as f64 / denominator as f64;
        (
            first,
            if rest == 0 || first + 1 == inputs {
                vec![1.0]
            } else {
                vec![(1.0 - share) as f32, share as f32]
            },
        )
    }
}

impl<const N: usize> PoolOptions<N> {
    /// How many windows fit along each axis of `input`.
    #[track_caller]
    fn stops(self, op: &str, input: &[usize]) -> [usize; N] {
        let Self { kernel, stride, padding } = self;
        assert!(
            (0..N).all(|i| padding[i] <= kernel[i] / 2),
            "{op}: the padding {padding:?} must be at most half of the kernel {kernel:?}"
        );
        ConvOptions { stride, padding, ..ConvOptions::default() }.stops(op, input, &kernel)
    }
}

fn average(start: usize, end: usize, divisor: usize) -> Tap {
    (start, vec![(divisor as f32).recip(); end - start])
}

struct Resample {
    name: &'static str,
    axis: usize,
    taps: Taps,
}

impl fmt::Debug for Resample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} along axis {}", self.name, self.axis)
    }
}

impl Op for Resample {
    fn name(&self) -> &'static str {
        self.name
    }

    fn forward(&self, pass: &mut Forward<'_>) -> KernelResult<Array> {
        resample(pass.input(0), self.axis, &self.taps)
    }

    fn backward(&self, pass: &Backward<'_>, grad: &DynTensor) -> KernelResult<()> {
        let taps = self.taps.transposed()?;
        pass.give(0, || apply(Self { taps, ..*self }, &[Some(grad)]));
        Ok(())
    }
}

impl DynTensor {
    /// The mean of each window over the last `N` axes of `[batch, channels, ..]` of `f32`.
    #[must_use]
    #[track_caller]
    pub fn avg_pool<const N: usize>(&self, options: PoolOptions<N>, padding: PoolPadding) -> Self {
        let spec = || {
            let windows = Windows::new(options.kernel, options.stride, options.padding);
            OpKind::AvgPool { windows, counts_padding: padding == PoolPadding::Counted }.into()
        };
        if let Some(output) =
            as_one("avg_pool", spec, &[Some(self)], move |x| given(x, 0).avg_pool(options, padding))
        {
            return output;
        }
        let inputs = self.places("avg_pool", N);
        let sizes = options.stops("avg_pool", inputs);
        self.resampled("avg_pool", &sizes, &|i, output| {
            let (kernel, pad, start) = (options.kernel[i], options.padding[i], output * options.stride[i]);
            let (start, end) = (start.saturating_sub(pad), (start + kernel - pad).min(inputs[i]));
            average(start, end, if padding == PoolPadding::Counted { kernel } else { end - start })
        })
    }

    /// Averages the axes after the channels of `[batch, channels, ..]` of `f32` down to `sizes`.
    #[must_use]
    #[track_caller]
    pub fn adaptive_avg_pool(&self, sizes: &[usize]) -> Self {
        let inputs = self.places("adaptive_avg_pool", sizes.len());
        if sizes.iter().all(|&size| size == 1) {
            return self.mean_axes(&(2..self.rank()).collect::<Vec<_>>());
        }
        let (spec, own) = (|| OpKind::AdaptiveAvgPool.into(), omega_kernels::Dims::from_slice(sizes));
        if let Some(output) =
            as_one("adaptive_avg_pool", spec, &[Some(self)], move |x| given(x, 0).adaptive_avg_pool(&own))
        {
            return output;
        }
        self.resampled("adaptive_avg_pool", sizes, &|i, output| {
            let (start, end) = (output * inputs[i] / sizes[i], ((output + 1) * inputs[i]).div_ceil(sizes[i]));
            average(start, end, end - start)
        })
    }

    /// Resizes the axes after the channels of `[batch, channels, ..]` of `f32` to `sizes`.
    #[must_use]
    #[track_caller]
    pub fn interpolate(&self, sizes: &[usize], mode: Interpolation) -> Self {
        let (spec, own) = (|| OpKind::Interpolate(mode).into(), omega_kernels::Dims::from_slice(sizes));
        if let Some(output) =
            as_one("interpolate", spec, &[Some(self)], move |x| given(x, 0).interpolate(&own, mode))
        {
            return output;
        }
        let inputs = self.places("interpolate", sizes.len());
        self.resampled("interpolate", sizes, &|i, output| mode.tap(output, [inputs[i], sizes[i]]))
    }

    /// [`max_pool2d`](Self::max_pool2d) along the last axis of `[batch, channels, length]`.
    #[must_use]
    #[track_caller]
    pub fn max_pool1d(&self, options: PoolOptions<1>) -> Self {
        options.stops("max_pool1d", self.places("max_pool1d", 1));
        let PoolOptions { kernel: [kernel], stride: [stride], padding: [padding] } = options;
        let options = PoolOptions { kernel: [1, kernel], stride: [1, stride], padding: [0, padding] };
        self.unsqueeze(2).max_pool2d(options).squeeze(2)
    }

    /// The sizes after the channels, which must be `count` and hold a cell.
    #[track_caller]
    fn places(&self, op: &str, count: usize) -> &[usize] {
        assert!(
            self.rank() == 2 + count && !self.raw_dims()[2..].contains(&0),
            "{op}: the input {:?} must have {count} axes after its batch and channels, none of them empty",
            self.raw_dims()
        );
        &self.raw_dims()[2..]
    }

    /// `tap` takes the number of an axis after the channels, and a position in the output.
    #[track_caller]
    fn resampled(&self, name: &'static str, sizes: &[usize], tap: &dyn Fn(usize, usize) -> Tap) -> Self {
        let mut resampled = self.clone();
        for (i, &size) in sizes.iter().enumerate() {
            let taps = Taps::new(self.raw_size(2 + i), (0..size).map(|output| tap(i, output))).or_panic(name);
            resampled = apply(Resample { name, axis: 2 + i, taps }, &[Some(&resampled)]);
        }
        resampled
    }
}
