#!/usr/bin/env python3
"""Checks the ledger against a count by hand, and by the ledger what bf16 saves in a step of `gpt-large`.

Its arguments, such as `--bench PROGRAM`, go to the ledger.
"""

import json
import subprocess
import sys
from pathlib import Path


def ledger(*arguments: str) -> tuple[list[list[str]], dict[str, float]]:
    """The words of each row of the table, and the totals."""
    command = [str(Path(__file__).with_name("ledger")), *arguments, *sys.argv[1:]]
    _, *rows, totals = subprocess.check_output(command, text=True).splitlines()
    return [row.split() for row in rows], json.loads(totals)


def main() -> None:
    (rows, single), (_, half) = ledger("gpt-large"), ledger("gpt-large", "--bf16")
    tokens, length, width, depth, vocabulary = 8 * 1024, 1024, 768, 12, 50304
    weights = depth * 12 * width**2 + vocabulary * width
    parameters = weights + (vocabulary + length) * width + (depth * 13 + 2) * width
    # Attention has two products forward and seven backward, each over half the scores.
    tflop = (6 * weights + 9 * depth * length * width) * tokens / 1e12
    # Adam reads the gradient, and reads and writes the weight and two averages.
    adam_gb = sum(float(row[1]) for row in rows if row[4].startswith("adam"))

    limits = [
        ("error in the count of operations", abs(single["tflop"] / tflop - 1), 0.001),
        ("error in the count of Adam's bytes", abs(adam_gb / (7 * 4 * parameters / 1e9) - 1), 0.001),
        ("bytes moved in bf16, over those in f32", half["gb_moved"] / single["gb_moved"], 0.6),
        ("peak memory in bf16, over that in f32", half["peak_gb"] / single["peak_gb"], 0.7),
        ("waits for the GPU in bf16", half["host_waits"], 1),
    ]
    for what, value, most in limits:
        print(f"{what}: {value:.3g}, which is {'within' if value <= most else 'OVER'} the limit of {most}")
    sys.exit(any(value > most for _, value, most in limits))


if __name__ == "__main__":
    main()
