#!/usr/bin/env python3
"""Runs `char_gpt`'s recipe in PyTorch, and prints the same report."""

import argparse
import json
import math
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_bench import Gpt

CONTEXT, BATCH, PEAK_LR = 64, 12, 1e-3


def learning_rate(step: int, steps: int) -> float:
    warm_up = min(steps // 20, 100)
    if step < warm_up:
        return PEAK_LR * (step + 1) / (warm_up + 1)
    done = (step - warm_up) / (steps - warm_up)
    return PEAK_LR * (0.1 + 0.45 * (1 + math.cos(math.pi * done)))


def loss_of(model: Gpt, windows: Tensor) -> Tensor:
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_flush_denormal(True)

    text = args.file.read_text(encoding="utf-8")
    number = {character: at for at, character in enumerate(sorted(set(text)))}
    ids = torch.tensor([number[character] for character in text])
    cut = int(0.9 * len(ids))
    train, held_out = ids[:cut].unfold(0, CONTEXT + 1, 1), ids[cut:].unfold(0, CONTEXT + 1, CONTEXT)

    model = Gpt(len(number), CONTEXT, 128, 4, 4)
    for name, param in model.named_parameters():
        if param.dim() > 1:
            torch.nn.init.normal_(param, std=0.02)
        elif name.endswith("bias"):
            torch.nn.init.zeros_(param)
    matrices = {"params": [param for param in model.parameters() if param.dim() > 1], "weight_decay": 0.1}
    vectors = {"params": [param for param in model.parameters() if param.dim() < 2], "weight_decay": 0.0}
    optimizer = torch.optim.AdamW([matrices, vectors], betas=(0.9, 0.99), fused=True)

    start = time.perf_counter()
    for step in range(args.steps):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step, args.steps)
        optimizer.zero_grad()
        torch.autograd.backward(loss_of(model, train[torch.randint(len(train), (BATCH,))]))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    with torch.no_grad():
        total = sum(loss_of(model, part).item() * len(part) for part in torch.split(held_out, 4 * BATCH))
    seconds = round(time.perf_counter() - start, 2)
    print(json.dumps({"val_loss": total / len(held_out), "train_seconds": seconds}))


if __name__ == "__main__":
    main()
