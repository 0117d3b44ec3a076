//! Networks of many other kinds, which show whether the speed holds beyond the standard workloads.

use omega::prelude::*;

use crate::models::ConvBn;

network! {
    pub struct Separable<const IN: usize, const OUT: usize, const STRIDE: usize> {
        Conv2d<IN, IN, 3, STRIDE, 1, IN>(bias = false), BatchNorm2d<IN>, Relu, ConvBn<IN, OUT, 1, 1, 0>, Relu,
    }
}

network! {
    pub struct Depthwise: [Batch, 32, 48, 48] -> [Batch, 10] {
        Separable<32, 64, 1>, Separable<64, 128, 2>, Separable<128, 128, 1>, GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct Pointwise: [Batch, 256, 14, 14] -> [Batch, 10] {
        Conv2d<_, 64, 1>, Relu, Conv2d<_, 256, 1>, Relu, Conv2d<_, 128, 1>, Relu, GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct Grouped: [Batch, 128, 14, 14] -> [Batch, 10] {
        Conv2d<_, 128, 3, 1, 1, 32>, Relu, Conv2d<_, 128, 3, 1, 1, 16>, Relu, Conv2d<_, 128, 3, 1, 1, 4>, Relu,
        GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct LeNet: [Batch, 1, 32, 32] -> [Batch, 10] {
        Conv2d<_, 6, 5>, Relu, MaxPool2d<2>, Conv2d<_, 16, 5>, Relu, MaxPool2d<2>,
        Flatten, Linear<_, 120>, Relu, Linear<_, 10>,
    }
}

network! {
    pub struct LargeKernels: [Batch, 3, 127, 127] -> [Batch, 10] {
        Conv2d<_, 64, 11, 4, 2>, Relu, MaxPool2d<3, 2>, Conv2d<_, 192, 5, 1, 2>, Relu, GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct Strided: [Batch, 3, 64, 64] -> [Batch, 10] {
        Conv2d<_, 32, 4, 2, 1>, LeakyRelu, Conv2d<_, 64, 4, 2, 1>, LeakyRelu, Conv2d<_, 128, 4, 2, 1>, LeakyRelu,
        GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct Transposed: [Batch, 64, 8, 8] -> [Batch, 3] {
        ConvTranspose2d<_, 32, 4, 2, 1>, Relu, ConvTranspose2d<_, 3, 4, 2, 1>, Tanh, GlobalAvgPool,
    }
}

network! {
    pub struct Dilated: [Batch, 32, 33, 33] -> [Batch, 10] {
        Conv2d<_, 64, 3, 1, 2, 1, 2>, Relu, Conv2d<_, 64, 3, 1, 4, 1, 4>, Relu, GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct Odd: [Batch, 3, 37, 53] -> [Batch, 10] {
        ConvBn<_, 17, 3, 1, 1>, Relu, ConvBn<_, 35, 3, 1, 1>, Relu, ConvBn<_, 51, 3, 2, 1>, Relu,
        GlobalAvgPool, Linear<_, 10>,
    }
}

network! {
    pub struct Audio: [Batch, 1, 4000] -> [Batch, 10] {
        Conv1d<_, 32, 80, 4>, Relu, Conv1d<_, 64, 9, 4>, Relu, Conv1d<_, 64, 3>, Relu, Flatten, Linear<_, 10>,
    }
}

network! {
    pub struct Narrow: [Batch, 16] -> [Batch, 4] {
        Linear<_, 32>, Relu, Linear<_, 32>, Relu, Linear<_, 4>,
    }
}

network! {
    pub struct Wide: [Batch, 2048] -> [Batch, 10] {
        Linear<_, 2048>, Relu, Linear<_, 1024>, Relu, Linear<_, 10>,
    }
}

network! {
    pub struct CharGru: [Batch, Seq] of u32 -> [Batch, Seq, 256] {
        Embedding<256, 64>, Gru<_, 128>, Linear<_, 256>,
    }
}
