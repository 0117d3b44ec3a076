//! How a parameter's first values are chosen.

use crate::{DType, Device, DynTensor, Key};

/// How a parameter's first values are chosen, as in `Linear<_, 10>(init = Initializer::Normal(0.02))`.
///
/// A weight is `[outputs, inputs, kernel..]`. Its fan-in is the inputs times the kernel's cells, and its
/// fan-out the outputs times them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Initializer {
    /// Zero everywhere.
    #[default]
    Zeros,
    /// This number everywhere.
    Constant(f32),
    /// Uniform between minus and plus this bound.
    Uniform(f32),
    /// Normal, with mean 0 and this standard deviation.
    Normal(f32),
    /// As `Normal`, but a value beyond two standard deviations is drawn again.
    TruncatedNormal(f32),
    /// Uniform within `1 / sqrt(fan_in)` of zero: PyTorch's default for linear and convolution layers.
    FanInUniform,
    /// Uniform, with a standard deviation of this gain times `sqrt(2 / (fan_in + fan_out))`.
    XavierUniform(f32),
    /// Normal, with the same standard deviation.
    XavierNormal(f32),
    /// Uniform, with a standard deviation of `sqrt(2 / fan)`, which suits ReLU.
    KaimingUniform(Fan),
    /// Normal, with the same standard deviation.
    KaimingNormal(Fan),
    /// This gain times a random matrix of `[outputs, the rest]` whose rows are orthonormal, or whose columns
    /// are if there are fewer of them.
    Orthogonal(f32),
}

/// The pass whose variance a Kaiming initialiser keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fan {
    /// The forward pass.
    #[default]
    In,
    /// The backward pass.
    Out,
}

/// How many weights meet in one output of a layer, and in one input.
#[derive(Clone, Copy)]
pub(super) struct Fans {
    pub inputs: usize,
    outputs: usize,
}

impl Fans {
    /// For a weight laid out as `[outputs, inputs, kernel..]`, or a vector of inputs.
    pub(super) fn of(dims: &[usize]) -> Self {
        let kernel: usize = dims.iter().skip(2).product();
        Self {
            inputs: dims[usize::from(dims.len() > 1)..].iter().product(),
            outputs: dims.first().unwrap_or(&1) * kernel,
        }
    }
}

impl Initializer {
    /// `f32` values on the CPU.
    #[track_caller]
    pub(super) fn draw(self, dims: &[usize], fans: Fans, key: Key) -> DynTensor {
        let uniform = |bound: f32| (DynTensor::uniform(dims, key, Device::CPU) * 2.0 - 1.0) * bound;
        let normal = |deviation: f32| DynTensor::normal(dims, key, Device::CPU) * deviation;
        let xavier = |gain: f32| gain * (2.0 / fans.inputs.saturating_add(fans.outputs).max(1) as f32).sqrt();
        let kaiming =
            |fan| (2.0 / if fan == Fan::In { fans.inputs } else { fans.outputs }.max(1) as f32).sqrt();
        match self {
            Self::Zeros => DynTensor::zeros(dims, DType::F32, Device::CPU),
            Self::Constant(value) => DynTensor::full(dims, value, DType::F32, Device::CPU),
            Self::Uniform(bound) => uniform(bound),
            Self::Normal(deviation) => normal(deviation),
            Self::TruncatedNormal(deviation) => truncated_normal(dims, key) * deviation,
            Self::FanInUniform if fans.inputs == 0 => Self::Zeros.draw(dims, fans, key),
            Self::FanInUniform => uniform((fans.inputs as f32).sqrt().recip()),
            Self::XavierUniform(gain) => uniform(3f32.sqrt() * xavier(gain)),
            Self::XavierNormal(gain) => normal(xavier(gain)),
            Self::KaimingUniform(fan) => uniform(3f32.sqrt() * kaiming(fan)),
            Self::KaimingNormal(fan) => normal(kaiming(fan)),
            Self::Orthogonal(gain) => orthogonal(dims, key) * gain,
        }
    }
}

fn truncated_normal(dims: &[usize], key: Key) -> DynTensor {
    let len: usize = dims.iter().product();
    // About 1 draw in 22 is refused. A longer run starts with the same draws, so a retry only adds to them.
    let mut count = len + len / 16 + 16;
    loop {
        let mut draws = DynTensor::normal(&[count], key, Device::CPU).to_vec::<f32>();
        draws.retain(|draw| draw.abs() <= 2.0);
        if let Some(kept) = draws.get(..len) {
            return DynTensor::from_slice(kept, dims, Device::CPU).expect("there is a draw for each element");
        }
        count *= 2;
    }
}

#[track_caller]
fn orthogonal(dims: &[usize], key: Key) -> DynTensor {
    assert!(dims.len() >= 2, "an orthogonal parameter needs at least two axes, but this one is {dims:?}");
    let (rows, columns) = (dims[0], dims[1..].iter().product::<usize>());
    let mut basis = DynTensor::normal(&[rows.min(columns), rows.max(columns)], key, Device::CPU);
    if !basis.is_empty() {
        basis = orthonormal_rows(&basis.cast(DType::F64)).cast(DType::F32);
    }
    if rows > columns { basis.transpose() } else { basis }.reshape(dims)
}

/// Gram-Schmidt by halves, so that matrix products do the work.
fn orthonormal_rows(rows: &DynTensor) -> DynTensor {
    let count = rows.size(0);
    if count == 1 {
        return rows / rows.norm_all();
    }
    let (done, rest) =
        (orthonormal_rows(&rows.narrow(0, 0, count / 2)), rows.narrow(0, count / 2, count - count / 2));
    let rest = &rest - rest.matmul(&done.transpose()).matmul(&done);
    DynTensor::concat(&[&done, &orthonormal_rows(&rest)], 0)
}
