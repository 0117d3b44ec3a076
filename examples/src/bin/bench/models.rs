//! The workloads' models, as `tools/torch_bench.py` defines them.

use omega::prelude::*;

network! {
    pub struct Tiny: [Batch, 4] -> [Batch, 2] {
        Linear<_, 64>, Relu, Linear<_, 64>, Relu, Linear<_, 2>,
    }
}

network! {
    pub struct Mlp: [Batch, 784] -> [Batch, 10] {
        Linear<_, 512>, Relu, Linear<_, 256>, Relu, Linear<_, 10>,
    }
}

network! {
    pub struct Cnn: [Batch, 1, 28, 28] -> [Batch, 10] {
        Conv2d<_, 32, 3>, Relu, Conv2d<_, 64, 3>, Relu, MaxPool2d<2>,
        Flatten, Linear<_, 128>, Relu, Linear<_, 10>,
    }
}

network! {
    pub struct ConvBn<const IN: usize, const OUT: usize, const KERNEL: usize, const STRIDE: usize, const PAD: usize> {
        conv: Conv2d<IN, OUT, KERNEL, STRIDE, PAD>(bias = false), bn: BatchNorm2d<OUT>,
    }
}

network! {
    pub struct BasicBlock<const C: usize> {
        residual { ConvBn<C, C, 3, 1, 1>, Relu, ConvBn<C, C, 3, 1, 1> },
        Relu,
    }
}

network! {
    pub struct HalvingStage<const IN: usize, const OUT: usize> {
        residual { ConvBn<IN, OUT, 3, 2, 1>, Relu, ConvBn<OUT, OUT, 3, 1, 1> } + { ConvBn<IN, OUT, 1, 2, 0> },
        Relu,
        BasicBlock<OUT>,
    }
}

network! {
    pub struct ResNet18Body {
        [BasicBlock<64>; 2], HalvingStage<64, 128>, HalvingStage<128, 256>, HalvingStage<256, 512>,
        GlobalAvgPool,
    }
}

network! {
    pub struct SmallImageResNet: [Batch, 3, 32, 32] -> [Batch, 10] {
        ConvBn<_, 64, 3, 1, 1>, Relu, ResNet18Body, Linear<_, 10>,
    }
}

network! {
    pub struct ImageNetResNet: [Batch, 3, 224, 224] -> [Batch, 1000] {
        ConvBn<_, 64, 7, 2, 3>, Relu, MaxPool2d<3, 2, 1>, ResNet18Body, Linear<_, 1000>,
    }
}

network! {
    pub struct GptBlock<const D: usize, const HEADS: usize>: [Batch, Seq, D] -> [Batch, Seq, D] {
        residual { LayerNorm<D>, MultiheadAttention<D, HEADS>(causal = true) },
        residual { LayerNorm<D>, LinearOf<dim![D], dim![4 * D]>, GeluTanh, LinearOf<dim![4 * D], dim![D]> },
    }
}

network! {
    pub struct Gpt<const VOCAB: usize, const CONTEXT: usize, const D: usize, const HEADS: usize, const DEPTH: usize>:
        [Batch, Seq] of u32 -> [Batch, Seq, VOCAB]
    {
        Embedding<VOCAB, D>, LearnedPositions<CONTEXT, D>,
        [GptBlock<D, HEADS>; DEPTH],
        LayerNorm<D>, Linear<D, VOCAB>(bias = false),
    }
}

network! {
    /// The `gpt` workload, with each block run again in the backward pass.
    pub struct RecomputedGpt: [Batch, Seq] of u32 -> [Batch, Seq, 256] {
        Embedding<256, 256>, LearnedPositions<128, 256>,
        repeat 4 { recompute { GptBlock<256, 4> } },
        LayerNorm<256>, Linear<256, 256>(bias = false),
    }
}

network! {
    pub struct CharLstm: [Batch, Seq] of u32 -> [Batch, Seq, 256] {
        Embedding<256, 128>, Lstm<_, 256>, Linear<_, 256>,
    }
}
