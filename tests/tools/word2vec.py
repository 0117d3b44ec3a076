"""Writes the stored values of tests/tests/models/word2vec.rs with PyTorch."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional as F

STORED = Path(__file__).parents[1] / "tests" / "models" / "stored"


def main() -> None:
    torch.manual_seed(0)
    inputs, outputs = (torch.randn(9, 4, requires_grad=True) for _ in range(2))
    context, candidates = torch.randint(9, (5, 3)), torch.randint(9, (5, 4))
    mask = torch.tensor([[1, 1, 1], [1, 0, 0], [0, 0, 0], [1, 1, 0], [1, 1, 1]]).bool()
    stored = {"input.weight": inputs, "output.weight": outputs}
    stored |= {"context": context, "mask": mask, "candidates": candidates}

    def loss(vector: torch.Tensor, row: int) -> torch.Tensor:
        scores = outputs[candidates[row]] @ vector
        return -F.logsigmoid(scores[0]) - F.logsigmoid(-scores[1:]).sum()

    windows = [(row, inputs[context[row][mask[row]]]) for row in range(5) if mask[row].any()]
    losses = {
        "skip_gram": [loss(vector, row) for row, vectors in windows for vector in vectors],
        "cbow": [loss(vectors.mean(0), row) for row, vectors in windows],
    }
    for name, terms in losses.items():
        stored[name] = torch.stack(terms).mean()
        stored[f"{name}.input"], stored[f"{name}.output"] = torch.autograd.grad(
            stored[name], [inputs, outputs], retain_graph=True
        )
    similarities, nearest = F.cosine_similarity(inputs, inputs[2:3]).topk(4)
    stored |= {"nearest": nearest[1:], "similarities": similarities[1:]}
    STORED.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: tensor.detach().clone() for name, tensor in stored.items()}, STORED / "word2vec.safetensors"
    )


if __name__ == "__main__":
    main()
