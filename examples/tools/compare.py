#!/usr/bin/env python3
"""Builds omega's `bench`, times it and PyTorch in turns, and prints the table of docs/performance.md.

    examples/tools/compare.py [--eager] [WORKLOAD ...]

Each time is the median over the rounds of a round's median step. The speed is
the time of PyTorch's better mode over omega's. The share is omega's rate of
direct arithmetic over the ceiling that `bench` measured right after it.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

import torch
import torch_bench

REPOSITORY = Path(__file__).resolve().parents[2]


def build_bench() -> str:
    """The path of an up-to-date release build."""
    command = ["cargo", "build", "--release", "--bin", "bench", "--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return next(path for line in lines if (path := json.loads(line).get("executable")))


def run_omega(name: str, seconds: float, args: argparse.Namespace) -> dict[str, Any]:
    command = [args.bench, name, "--device", args.device, "--seconds", str(seconds)]
    command += ["--tf32"] * args.tf32 + ["--bf16"] * args.bf16
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(name: str, args: argparse.Namespace) -> tuple[float, list[float]]:
    """Prints the workload's row, and gives omega's speed and the ceilings that were measured."""
    work, is_assorted = torch_bench.KNOWN[name], name in torch_bench.ASSORTED
    # The assorted networks are many, so they get less time and are not compiled.
    seconds, modes = (args.seconds / 3, ["eager"]) if is_assorted else (args.seconds, args.modes)
    steps = [torch_bench.make_step(work, args.device, mode, args.bf16) for mode in modes]
    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(run_omega(name, seconds, args))
        theirs.append([torch_bench.median_ms(step, args.device, seconds) for step in steps])

    omega_ms = median(report["median_ms"] for report in ours)
    torch_ms = [median(times) for times in zip(*theirs, strict=True)]
    speed = min(torch_ms) / omega_ms
    ceilings = [report["ceiling_gflops"] for report in ours if report["ceiling_gflops"]]
    share = f"{1e3 * work.gflop / omega_ms / median(ceilings):.0%}" if work.gflop and ceilings else ""
    peak_mb = max(report["peak_gpu_mb"] or report["peak_rss_mb"] or 0 for report in ours)
    times = [f"{ms:.3g}" if ms < 100 else f"{ms:.0f}" for ms in [omega_ms, *torch_ms]]
    times += [""] * (len(args.modes) - len(modes))
    print_row([f"`{name}`", *times, f"{speed:.2f}", share, str(peak_mb)])
    return speed, ceilings


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    torch_bench.add_common_arguments(parser)
    parser.add_argument("--bench", help="a `bench` that is already built")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--at-least", type=float, default=0, help="fail on a lower speed")
    parser.add_argument("--threads", type=int, help="for both, in place of every core")
    args = parser.parse_args()
    if args.threads:
        os.environ["RAYON_NUM_THREADS"] = str(args.threads)
        torch.set_num_threads(args.threads)
    args.modes = ["eager"] if args.eager else ["eager", "compile"]
    args.bench = args.bench or build_bench()
    torch_bench.configure(args)

    columns = ["omega", "PyTorch, eager", "PyTorch, compiled"][: 1 + len(args.modes)]
    columns += ["Speed", "Of the ceiling", "MB"]
    print_row(["Workload", *columns])
    print_row(["---", *["--:"] * len(columns)])
    failed, ceilings = [], []
    for name in args.workloads or torch_bench.WORKLOADS | torch_bench.ASSORTED:
        try:
            speed, measured = compare(name, args)
        except subprocess.CalledProcessError as error:
            failed.append(f"{name} ended with status {error.returncode}")
            continue
        ceilings += measured
        if speed < args.at_least:
            failed.append(f"{name} is under {args.at_least} times PyTorch's speed")

    on_gpu = args.device == "cuda"
    where = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} threads"
    precision = "bf16" if args.bf16 else "TF32" if args.tf32 else "f32"
    ceiling = f" The ceiling was {median(ceilings):.0f} GFLOP/s." if ceilings else ""
    print(f"\nPyTorch {torch.__version__}, {where}, {precision}.{ceiling}")
    if failed:
        sys.exit("; ".join(failed))


if __name__ == "__main__":
    main()
