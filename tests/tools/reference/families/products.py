"""Matrix products, convolution, pooling, norms and attention."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import philox
from ..inputs import INF, NAN, between, exact, floats, mask, positive, signed
from ..store import Function, Store


def matrices(store: Store) -> None:
    store.op("matmul", torch.matmul, signed(3, 5), signed(5, 7))
    store.op("matmul", torch.matmul, signed(2, 3, 4), signed(4, 1))
    store.op("matmul", torch.matmul, signed(2, 1, 2, 3), signed(3, 3, 2))
    store.op("matmul", torch.matmul, signed(1, 3), signed(2, 3, 2))
    store.empty("matmul", torch.matmul, signed(2, 0), signed(0, 3))
    store.empty("matmul", torch.matmul, signed(2, 3), signed(3, 0))
    store.extreme(
        "matmul", torch.matmul, floats([[0, 1], [INF, 1], [NAN, 0]]), floats([[INF, 0, 1], [1, 2, 3]])
    )
    store.op("linear", F.linear, signed(2, 3, 5), signed(7, 5), signed(7))
    store.op("linear", F.linear, signed(5), signed(3, 5), signed(3))
    store.op("linear", F.linear, signed(1, 5), signed(3, 5))
    store.empty("linear", F.linear, signed(2, 0), signed(3, 0), signed(3))
    fused = [signed(3, 5), signed(7, 5), signed(7), signed(3, 7)]
    store.op("linear fused", lambda x, w, b, r: (F.linear(x, w, b) + r).relu(), *fused)


def windows(store: Store) -> None:
    store.op("conv2d", F.conv2d, signed(2, 3, 4, 5), signed(5, 3, 2, 3), signed(5))
    store.op("conv2d", F.conv2d, signed(1, 3, 2, 3), signed(2, 3, 1, 1))
    uneven = partial(F.conv2d, stride=(2, 3), padding=(1, 2), dilation=(2, 1), groups=2)
    store.op("conv2d with every option", uneven, signed(1, 4, 6, 5), signed(6, 2, 2, 2), signed(6))
    store.op(
        "conv2d depthwise", partial(F.conv2d, padding=1, groups=3), signed(2, 3, 3, 4), signed(3, 1, 3, 3)
    )
    fused = [signed(2, 1, 3, 4), signed(3, 1, 3, 3), signed(3), signed(2, 3, 3, 4)]
    store.op("conv2d fused", lambda x, w, b, r: (F.conv2d(x, w, b, padding=1) + r).relu(), *fused)

    pool = partial(F.max_pool2d, kernel_size=2)
    store.op("max_pool2d", pool, signed(2, 3, 3, 5))
    store.extreme(
        "max_pool2d", pool, floats([[[[1, 1, NAN, 5, -INF, -INF, 0, 2], [1, 1, 7, 0, -INF, -INF, 2, 2]]]])
    )
    overlapping = partial(F.max_pool2d, kernel_size=(3, 2), stride=(2, 1), padding=(1, 1))
    store.op("max_pool2d overlapping", overlapping, between(-4, -1, 1, 2, 6, 3))
    store.extreme("max_pool2d overlapping", overlapping, -torch.ones(1, 1, 4, 3))
    store.extreme("max_pool2d overlapping", overlapping, torch.full((1, 1, 2, 2), -INF))


def norms(store: Store) -> None:
    def layer_norm(x: Tensor, *params: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *params)

    def rms_norm(x: Tensor, *params: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], *params, eps=1e-5)

    def batch_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return F.batch_norm(x, None, None, weight, bias, training=True)

    def batch_norm_with(x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        # PyTorch's own op has no gradient for the statistics.
        return ((x.mT - mean) / (variance + 1e-5).sqrt() * weight + bias).mT

    hard = floats([[5, 5, 5], [0, 0, 0], [1, NAN, 2], [1, INF, 2], [1e15, -2e15, 5e15], [1e-20, 0, 3e-20]])
    store.op("layer_norm", layer_norm, signed(2, 19), signed(19), signed(19))
    store.op("layer_norm", layer_norm, signed(2, 2, 5))
    store.op("layer_norm", layer_norm, exact(signed(2, 7) + 1000), signed(7))
    store.extreme("layer_norm", layer_norm, hard)
    store.op("rms_norm", rms_norm, signed(2, 19), signed(19))
    store.op("rms_norm", rms_norm, signed(5))
    store.extreme("rms_norm", rms_norm, hard)
    store.op("batch_norm", batch_norm, signed(2, 3, 2, 3), signed(3), signed(3))
    store.op("batch_norm", batch_norm, signed(5, 3))
    store.op("batch_norm", batch_norm, exact(signed(1, 2, 7) + 1000), signed(2), signed(2))
    store.extreme("batch_norm", batch_norm, hard.T)
    fused = [signed(2, 3, 2, 2), signed(3), signed(3), signed(2, 3, 2, 2)]
    store.op("batch_norm fused", lambda x, w, b, r: (batch_norm(x, w, b) + r).relu(), *fused)
    given = [signed(2, 3, 4), signed(3), positive(3), signed(3), signed(3)]
    store.op("batch_norm_with", batch_norm_with, *given)
    store.op(
        "batch_norm_with fused", lambda *x: (batch_norm_with(*x[:5]) + x[5]).relu(), *given, signed(2, 3, 4)
    )


def attention(store: Store) -> None:
    attend: Function = partial(F.scaled_dot_product_attention, enable_gqa=True)

    def causal(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        seen = torch.ones(q.shape[2], k.shape[2]).tril(k.shape[2] - q.shape[2]).bool()
        return attend(q, k, v, seen, scale=0.3)

    def with_dropout(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return philox.dropout((q @ k.mT / 2).softmax(-1), 0.25, 5, 0) @ v

    def joined(x: Tensor) -> Tensor:
        q, k, v = x.unflatten(2, (4, 3)).transpose(1, 2).split([2, 1, 1], 1)
        return attend(q, k, v, is_causal=True).transpose(1, 2).flatten(2)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        store.op("attention", attend, signed(2, 1, 3, 5), signed(2, 1, 4, 5), signed(2, 1, 4, 5))
        store.op("attention", attend, signed(1, 4, 2, 3), signed(1, 2, 3, 3), signed(1, 2, 3, 3))
        store.op("attention", attend, signed(1, 1, 2, 3), signed(1, 1, 3, 3), signed(1, 1, 3, 2))
        store.empty("attention", attend, signed(1, 1, 0, 3), signed(1, 1, 2, 3), signed(1, 1, 2, 3))
        store.empty("attention", attend, signed(1, 1, 2, 3), signed(1, 1, 0, 3), signed(1, 1, 0, 3))
        blind = mask(3, 4) & torch.tensor([[True], [False], [True]])
        store.op(
            "attention masked", attend, signed(2, 2, 3, 2), signed(2, 2, 4, 2), signed(2, 2, 4, 2), blind
        )
        store.op("attention causal", causal, signed(1, 2, 4, 3), signed(1, 2, 4, 3), signed(1, 2, 4, 3))
        store.op("attention causal", causal, signed(1, 1, 2, 3), signed(1, 1, 5, 3), signed(1, 1, 5, 3))
        store.op("attention causal", causal, signed(1, 1, 4, 3), signed(1, 1, 2, 3), signed(1, 1, 2, 3))
        store.op(
            "attention with dropout", with_dropout, signed(1, 2, 3, 4), signed(1, 2, 3, 4), signed(1, 2, 3, 4)
        )
        store.op("self_attention", joined, signed(2, 3, 12))


def scaled_and_biased(store: Store) -> None:
    def scaled(x: Tensor, weight: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return F.conv2d(x, weight, padding=1) * scale[:, None, None] + shift[:, None, None]

    store.op("conv2d_scaled", scaled, signed(2, 2, 3, 4), signed(3, 2, 3, 3), signed(3), signed(3))
    heads = [signed(2, 2, 3, 4), signed(2, 2, 5, 4), signed(2, 2, 5, 4)]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        store.op("biased_attention", F.scaled_dot_product_attention, *heads, signed(3, 5))


def fill(store: Store) -> None:
    matrices(store)
    windows(store)
    norms(store)
    attention(store)
    scaled_and_biased(store)
