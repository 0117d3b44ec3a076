"""Writes `tests/tests/models/stored/vision.safetensors`: what torchvision's and timm's classifiers compute.

The weights and images come from a formula that `vision.rs` repeats, so only the results are stored. It starts
from each parameter's name, so a wrong name gives wrong results too.
"""

import math
from collections import OrderedDict
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn
from torchvision import models

PERIOD = 10007
CLASSES = 5
STORED = Path(__file__).parents[1] / "tests" / "models" / "stored" / "vision.safetensors"


def noise(name: str, shape: torch.Size | tuple[int, ...]) -> Tensor:
    """Values between -1 and 1."""
    start = sum((at + 1) * byte for at, byte in enumerate(name.encode()))
    places = torch.arange(PERIOD) + start
    period = (places**3 % PERIOD) * 2.0 / PERIOD - 1.0
    count = math.prod(shape)
    return period.repeat(count // PERIOD + 1)[:count].reshape(shape)


def value(name: str, shape: torch.Size) -> Tensor:
    if len(shape) > 1:
        return noise(name, shape) * math.sqrt(5 / math.prod(shape[1:]))
    return noise(name, shape) / 8 + float(name.endswith(("weight", "running_var")))


def results(model: nn.Module, *shape: int) -> dict[str, Tensor]:
    """The logits in evaluation, and each parameter's gradient's norm in the order of the model."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(value(name, tensor.shape))
    logits = model.eval()(noise("images", shape))
    torch.autograd.backward(logits, noise("upstream", logits.shape))
    norms = [param.grad.norm() for param in model.parameters() if param.grad is not None]
    return {"logits": logits.detach().float(), "norms": torch.stack(norms).float()}


def with_head(model: nn.Module, grid: int, flat: int, hidden: int) -> nn.Module:
    """A VGG or an AlexNet with other sizes in its head."""
    model.avgpool = nn.AdaptiveAvgPool2d(grid)
    sizes = iter([(flat, hidden), (hidden, hidden), (hidden, CLASSES)])
    layers = model.get_submodule("classifier").children()
    model.classifier = nn.Sequential(
        *(nn.Linear(*next(sizes)) if isinstance(x, nn.Linear) else x for x in layers)
    )
    return model


def cifar_resnet() -> nn.Module:
    model: nn.Module = models.resnet18(num_classes=CLASSES)
    model.conv1, model.maxpool = nn.Conv2d(1, 64, 3, 1, 1, bias=False), nn.Identity()
    return model


def cifar_alexnet() -> nn.Module:
    model = models.alexnet()
    model.features[0] = nn.Conv2d(3, 64, 5, 1, 2)
    return with_head(model, 3, 2304, 512)


def named(**parts: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(parts))


def conv_net() -> nn.Module:
    def unit(a: int, b: int) -> nn.Module:
        return named(conv=nn.Conv2d(a, b, 3, 1, 1, bias=False), bn=nn.BatchNorm2d(b), relu=nn.ReLU())

    def stage(a: int, b: int) -> nn.Module:
        return named(first=unit(a, b), rest=nn.Sequential(unit(b, b), unit(b, b)))

    return named(
        stage1=stage(2, 4),
        pool1=nn.MaxPool2d(2),
        stage2=stage(4, 6),
        pool2=nn.MaxPool2d(2),
        stage3=stage(6, 8),
        average=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(8, CLASSES),
    )


def vit() -> dict[str, Tensor]:
    """Omega's names differ from timm's, so the weights are stored too, for the loader to translate."""
    model = timm.models.VisionTransformer(12, 4, 2, CLASSES, embed_dim=8, depth=2, num_heads=2)
    found = results(model, 2, 2, 12, 12)
    save_file({name: x.float() for name, x in model.state_dict().items()}, STORED.with_stem("vit"))
    return {"vit/logits": found["logits"], "vit/sorted_norms": found["norms"].sort().values}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    # With no memory behind them, the full-size heads cost nothing.
    with torch.device("meta"):
        cases = {
            "resnet18": (models.resnet18(num_classes=CLASSES), (2, 3, 40, 36)),
            "resnet34": (models.resnet34(num_classes=CLASSES), (1, 3, 32, 32)),
            "resnet50": (models.resnet50(num_classes=CLASSES), (1, 3, 40, 36)),
            "cifar_resnet": (cifar_resnet(), (1, 1, 16, 16)),
            "vgg11": (with_head(models.vgg11(), 7, 25088, 8), (1, 3, 32, 64)),
            "cifar_vgg16": (with_head(models.vgg16(), 1, 512, 512), (1, 3, 32, 32)),
            "alexnet": (with_head(models.alexnet(), 6, 9216, 8), (1, 3, 63, 95)),
            "cifar_alexnet": (cifar_alexnet(), (1, 3, 32, 32)),
            "conv_net": (conv_net(), (2, 2, 9, 12)),
        }
    for size in ["small", "large"]:
        model = timm.create_model(f"mobilenetv3_{size}_100", num_classes=CLASSES)
        cases[f"mobilenet_{size}"] = (model, (1, 3, 64, 40))
    cases["squeeze_excite"] = (SqueezeExcite(4, rd_channels=3), (2, 4, 3, 2))
    stored = vit()
    for name, (model, shape) in cases.items():
        for kind, tensor in results(model.to_empty(device="cpu"), *shape).items():
            stored[f"{name}/{kind}"] = tensor
    save_file(stored, STORED)


if __name__ == "__main__":
    main()
