//! What an op computes, in terms that an exporter can read.

use omega_kernels::ops::functions::{Binary, Comparison, Unary};
use omega_kernels::ops::reduce::Reduction;
use omega_kernels::{Dims, Scalar};

use crate::ops::{CellKind, ConvOptions, Interpolation};

/// An op's kind, and the numbers among its settings that may follow the sizes of a model's inputs.
#[derive(Clone)]
pub(crate) struct OpSpec {
    pub kind: OpKind,
    pub numbers: Vec<Scalar>,
}

/// Each comment lists the inputs and then, after a colon, the numbers. The output's sizes and type say the rest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OpKind {
    /// The model's input with this number.
    Input(usize),
    /// The parameter or buffer with this identity.
    State(usize),
    /// A tensor that no traced op made.
    Constant,
    /// The input itself, wherever and however it lies in memory.
    Same,
    Reshape,
    Broadcast,
    Permute(Dims),
    Cast,
    /// Nothing: the value.
    Full,
    Arange,
    Unary(Unary),
    /// Two sides: the one that is left out.
    Binary(Binary),
    /// Two sides: the second, if it is left out.
    Compare(Comparison),
    /// The mask and two choices: the one that is left out.
    Where,
    /// `x`: the start.
    Slice {
        axis: usize,
        step: usize,
    },
    /// The whole and the block: the block's start on each axis.
    Write {
        adds: bool,
        steps: Dims,
    },
    /// `x`: how many before, how many after, and the value.
    Pad {
        axis: usize,
    },
    Concat {
        axis: usize,
    },
    /// The table and the index.
    Gather {
        axis: usize,
    },
    /// The table and the ids.
    Embedding,
    /// The values and the index.
    ScatterAdd {
        axis: usize,
    },
    Reduce {
        reduction: Reduction,
        axes: Dims,
        keep: bool,
    },
    CumulativeSum {
        axis: usize,
    },
    Extreme {
        axis: usize,
        largest: bool,
    },
    Sorted {
        axis: usize,
        descending: bool,
    },
    Softmax {
        log: bool,
    },
    Matmul,
    /// `x`, the weight, the bias and the residual.
    Linear {
        relu: bool,
    },
    /// `x`, the weight, the bias, the residual and the scale.
    Conv {
        options: ConvOptions,
        relu: bool,
    },
    /// `x` and the weight.
    ConvTranspose(ConvOptions),
    MaxPool(Windows),
    AvgPool {
        windows: Windows,
        counts_padding: bool,
    },
    AdaptiveAvgPool,
    Interpolate(Interpolation),
    /// `x`, the weight and the bias.
    RowNorm {
        epsilon: f32,
        centred: bool,
    },
    /// `x`, the weight, the bias, the residual, the mean and the variance.
    BatchNorm {
        epsilon: f32,
        relu: bool,
    },
    /// The queries, the keys, the values, the mask and the bias, or the first three `joined` in one: the scale, if given.
    Attention {
        causal: bool,
        window: Option<i64>,
        joined: Option<[usize; 3]>,
    },
    /// `x`, the first state, the lengths, both weights and both biases. Output 0 is the hidden values of every
    /// step, and the others are the parts of the last state.
    Recurrent {
        step: CellKind,
        reverse: bool,
        output: usize,
    },
}

/// The windows of a pool.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Windows {
    pub kernel: Dims,
    pub stride: Dims,
    pub padding: Dims,
}

impl Windows {
    pub fn new<const N: usize>(kernel: [usize; N], stride: [usize; N], padding: [usize; N]) -> Self {
        Self { kernel: kernel[..].into(), stride: stride[..].into(), padding: padding[..].into() }
    }
}

impl OpKind {
    pub fn with(self, numbers: impl IntoIterator<Item = Scalar>) -> OpSpec {
        OpSpec { kind: self, numbers: numbers.into_iter().collect() }
    }

    pub fn with_sizes(self, sizes: &[usize]) -> OpSpec {
        self.with(sizes.iter().map(|&size| Scalar::Int(size as i64)))
    }
}

impl From<OpKind> for OpSpec {
    fn from(kind: OpKind) -> Self {
        kind.with([])
    }
}
