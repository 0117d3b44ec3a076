"""Writes `tests/tests/models/stored/generative.safetensors`: what diffusers' schedulers and layers compute,
and what the two denoisers compute when they are written in PyTorch.

Inputs and weights come from the formula of `vision_models.py`, and random numbers from omega's stream.
"""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import diffusers
import torch
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution, VectorQuantizer
from diffusers.models.embeddings import get_timestep_embedding
from reference import philox
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F
from vision_models import noise, value

STORED = Path(__file__).parents[1] / "tests" / "models" / "stored" / "generative.safetensors"
SEED = 7
ROWS = (4, 3)
SCHEDULES: dict[str, dict[str, Any]] = {
    "linear": {"beta_schedule": "linear", "beta_start": 1e-4, "beta_end": 0.02},
    "scaled": {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012},
    "cosine": {"beta_schedule": "squaredcos_cap_v2"},
}
PREDICTIONS = {"noise": "epsilon", "clean": "sample", "velocity": "v_prediction"}


def toy(x: Tensor, timestep: Tensor) -> Tensor:
    """Stands in for a model. It bends, and depends on the timestep, so a wrong step shows."""
    return (x + timestep / 200).sin() * 0.3 + x * 0.7


def sampler_noise() -> Iterator[Tensor]:
    """What `Random::new(SEED)` gives, key after key."""
    for position in count():
        a, b, c, d = philox.block(position, SEED, 0)
        yield philox.normal(torch.empty(ROWS), b << 32 | a, d << 32 | c)


def sample(step: Callable[..., Any], timesteps: Tensor, **options: float) -> Tensor:
    x, draws = noise("start", ROWS) * 2, sampler_noise()
    with (
        patch("diffusers.schedulers.scheduling_ddpm.randn_tensor", lambda *_, **__: next(draws)),
        patch("diffusers.schedulers.scheduling_ddim.randn_tensor", lambda *_, **__: next(draws)),
    ):
        for timestep in timesteps:
            x = step(toy(x, timestep), timestep, x, **options).prev_sample
    return x


def diffusion_samples() -> Iterator[tuple[str, Tensor]]:
    for schedule, betas in SCHEDULES.items():
        for prediction, kind in PREDICTIONS.items():
            # The cosine leaves so little signal that an estimate from the noise must be clipped.
            clips = schedule == "cosine"
            config = {**betas, "prediction_type": kind, "clip_sample": clips, "timestep_spacing": "trailing"}
            ddpm, ddim = diffusers.DDPMScheduler(**config), diffusers.DDIMScheduler(**config)
            ddpm.set_timesteps(16)
            yield f"ddpm/{schedule}/{prediction}", sample(ddpm.step, ddpm.timesteps)
            ddim.set_timesteps(10)
            for name, eta in [("ddim", 0.0), ("ddim_half", 0.5)]:
                result = sample(ddim.step, ddim.timesteps, eta=eta, use_clipped_model_output=True)
                yield f"{name}/{schedule}/{prediction}", result
    every_step = diffusers.DDPMScheduler(50, beta_start=0.01, beta_end=0.2, clip_sample=False)
    yield "ddpm/every_step", sample(every_step.step, every_step.timesteps)


def flow_samples() -> Iterator[tuple[str, Tensor]]:
    steps = 5
    for name, kind in [
        ("euler", diffusers.FlowMatchEulerDiscreteScheduler),
        ("heun", diffusers.FlowMatchHeunDiscreteScheduler),
    ]:
        for shift in [1, 3]:
            scheduler = kind(shift=shift)
            # Its last step would start from 0.001, and do next to nothing. This makes the steps even.
            scheduler.sigma_min = 1 / steps
            scheduler.set_timesteps(steps)
            yield f"{name}/{shift}", sample(scheduler.step, scheduler.timesteps)


def losses() -> Iterator[tuple[str, Tensor]]:
    """Of `toy` plus the label, in a pass that hides half of the labels. A hidden one counts as -1."""
    clean, labels = noise("clean", ROWS), torch.tensor([0.0, 1.0, 2.0, 1.0])
    first = philox.FIRST_OF_PASS
    drawn = philox.normal(clean, SEED, first + 1)
    shown = labels.masked_fill(philox.uniform(labels, SEED, first + 2) < 0.5, -1)[:, None]
    assert 0 < (shown < 0).sum() < len(labels)

    steps = (philox.uniform(labels, SEED, first) * 1000).long()
    scheduler = diffusers.DDPMScheduler(**SCHEDULES["cosine"])
    output = toy(scheduler.add_noise(clean, drawn, steps), steps[:, None]) + shown
    targets = {"noise": drawn, "clean": clean, "velocity": scheduler.get_velocity(clean, drawn, steps)}
    for prediction, target in targets.items():
        yield f"loss/{prediction}", F.mse_loss(output, target)

    uniform, logit_normal = philox.uniform(labels, SEED, first), philox.normal(labels, SEED, first).sigmoid()
    for name, levels, shift in [("uniform", uniform, 1.0), ("logit_normal", logit_normal, 3.0)]:
        flow = diffusers.FlowMatchEulerDiscreteScheduler(shift=shift)
        flow.set_timesteps(sigmas=levels.tolist())
        output = toy(flow.scale_noise(clean, flow.timesteps, drawn), flow.timesteps[:, None]) + shown
        yield f"loss/{name}", F.mse_loss(output, drawn - clean)


def codes() -> Iterator[tuple[str, Tensor]]:
    mean, log_variance = noise("mean", (2, 3, 2, 2)), noise("log_variance", (2, 3, 2, 2))
    gaussian = DiagonalGaussianDistribution(torch.cat([mean, log_variance], 1))
    yield "gaussian/divergence", gaussian.kl()
    yield "gaussian/sample", gaussian.mean + gaussian.std * philox.normal(mean, SEED, 0)

    quantizer = VectorQuantizer(6, 3, beta=0.25, legacy=False)
    quantizer.embedding.weight.data = value("embedding.weight", torch.Size((6, 3)))
    cells = noise("cells", (2, 3, 2, 4)).requires_grad_()
    vectors, loss, (*_, numbers) = quantizer(cells)
    inputs = [cells, quantizer.embedding.weight]
    grads = torch.autograd.grad(loss + (vectors * noise("upstream", cells.shape)).sum(), inputs)
    names = ["vectors", "loss", "numbers", "cells_grad", "book_grad"]
    for name, tensor in zip(names, [vectors, loss, numbers, *grads], strict=True):
        yield f"quantizer/{name}", tensor


def param(name: str, *shape: int) -> Tensor:
    return value(name, torch.Size(shape))


def linear(name: str, x: Tensor, width: int) -> Tensor:
    return F.linear(x, param(f"{name}.weight", width, x.shape[-1]), param(f"{name}.bias", width))


def conv(name: str, x: Tensor, width: int, kernel: int, stride: int = 1, pad: int = 0) -> Tensor:
    weight = param(f"{name}.weight", width, x.shape[1], kernel, kernel)
    return F.conv2d(x, weight, param(f"{name}.bias", width), stride, pad)


def affine(name: str, width: int) -> tuple[Tensor, Tensor]:
    return param(f"{name}.weight", width), param(f"{name}.bias", width)


def attention(name: str, x: Tensor, heads: int) -> Tensor:
    layer = torch.nn.MultiheadAttention(x.shape[-1], heads, batch_first=True)
    layer.load_state_dict({key: value(f"{name}.{key}", old.shape) for key, old in layer.state_dict().items()})
    return layer(x, x, x)[0]


def conditioning(width: int) -> Tensor:
    """Of two examples: one of class 2 at timestep 30, and one of no class at 700.5."""
    waves = get_timestep_embedding(torch.tensor([30, 700.5]), 128, True, downscale_freq_shift=0)
    time = linear("conditioning.time.2", F.silu(linear("conditioning.time.0", waves, width)), width)
    classes = [param("conditioning.class.weight", 3, width)[2], param("conditioning.no_class", width)]
    return F.silu(time + torch.stack(classes))


def unet(images: Tensor) -> Tensor:
    condition = conditioning(12)

    def blocks(names: str, x: Tensor) -> Tensor:
        width = x.shape[1]
        for name in [f"{names}.0", f"{names}.1"]:
            scale, shift = linear(f"{name}.modulation", condition, 2 * width)[..., None, None].chunk(2, 1)
            hidden = F.silu(F.group_norm(x, 4, *affine(f"{name}.norm1", width)))
            hidden = F.group_norm(conv(f"{name}.conv1", hidden, width, 3, 1, 1), 4) * (1 + scale) + shift
            x = x + conv(f"{name}.conv2", F.silu(hidden), width, 3, 1, 1)
        return x

    x, skips = conv("stem", images, 4, 3, 1, 1), {}
    for name, below in [("outer", 8), ("inner", 12)]:
        skips[name] = blocks(f"{name}.before", x)
        x = conv(f"{name}.down.conv", skips[name], below, 4, 2, 1)
    x = blocks("bottom.before", x)
    tokens = F.layer_norm(x.flatten(2).mT, (12,), *affine("bottom.norm", 12))
    x = blocks("bottom.after", x + attention("bottom.attn", tokens, 4).mT.reshape(x.shape))
    for name, width in [("inner", 8), ("outer", 4)]:
        weight = param(f"{name}.up.conv.weight", x.shape[1], width, 2, 2)
        x = F.conv_transpose2d(x, weight, param(f"{name}.up.conv.bias", width), 2)
        x = blocks(f"{name}.after", conv(f"{name}.merge", torch.cat([x, skips[name]], 1), width, 1))
    return conv("head", F.silu(F.group_norm(x, 4, *affine("norm", 4))), 2, 3, 1, 1)


def dit(images: Tensor) -> Tensor:
    condition = conditioning(8)[:, None]

    def modulated(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        return F.layer_norm(x, (8,), eps=1e-6) * (1 + scale) + shift

    angles = torch.cartesian_prod(torch.arange(4), torch.arange(4))[..., None] * torch.tensor([1, 0.1])
    x = conv("patch_embed.proj", images, 8, 2, 2).flatten(2).mT
    x = x + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    for name in ["blocks.0", "blocks.1"]:
        parts = linear(f"{name}.modulation", condition, 48).chunk(6, -1)
        x = x + parts[2] * attention(f"{name}.attn", modulated(x, *parts[:2]), 2)
        hidden = F.gelu(linear(f"{name}.fc1", modulated(x, *parts[3:5]), 32), approximate="tanh")
        x = x + parts[5] * linear(f"{name}.fc2", hidden, 8)
    patches = linear("head", modulated(x, *linear("modulation", condition, 16).chunk(2, -1)), 8)
    return F.fold(patches.unflatten(-1, (4, 2)).mT.flatten(2).mT, 8, 2, stride=2)


def denoisers() -> Iterator[tuple[str, Tensor]]:
    for model in [unet, dit]:
        images = noise("images", (2, 2, 8, 8)).requires_grad_()
        output = model(images)
        yield f"{model.__name__}/output", output
        (grad,) = torch.autograd.grad(output, images, noise("upstream", output.shape))
        yield f"{model.__name__}/grad", grad


def main() -> None:
    torch.set_num_threads(1)
    stored = dict([*diffusion_samples(), *flow_samples(), *losses(), *codes(), *denoisers()])
    save_file({name: tensor.detach().float().contiguous() for name, tensor in stored.items()}, STORED)


if __name__ == "__main__":
    main()
