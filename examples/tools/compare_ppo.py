#!/usr/bin/env python3
"""Times the `rl` example's PPO and Stable-Baselines3's in turns, with the same settings.

    cargo build --release --bin rl && examples/tools/compare_ppo.py [TASK ...]

Both train for the same steps of the environment with no evaluation, and only the training is
timed. Each figure is the median over the rounds. Stable-Baselines3's is that of its better thread count.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

REPOSITORY = Path(__file__).resolve().parents[2]

# As in the example's control.rs. The rest, two 64×64 tanh networks included, are both sides' defaults.
TASKS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "cartpole": (
        "CartPole-v1",
        8,
        {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8},
    ),
    "pendulum": ("Pendulum-v1", 4, {"n_steps": 1024, "gamma": 0.9}),
}


def omega_seconds(task: str, steps: int, program: str) -> float:
    command = [program, task, "--steps", str(steps), "--no-validation", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["train_seconds"]


def peer_seconds(task: str, steps: int, threads: int) -> float:
    name, copies, settings = TASKS[task]
    torch.set_num_threads(threads)
    agent = PPO("MlpPolicy", make_vec_env(name, copies), learning_rate=1e-3, device="cpu", seed=0, **settings)
    start = time.perf_counter()
    agent.learn(steps)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=" or ".join(TASKS))
    parser.add_argument("--rl", default=str(REPOSITORY / "target/release/rl"))
    parser.add_argument(
        "--steps", type=int, default=8192, help="a multiple of 4096, so that rollouts are whole"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--at-least", type=float, default=0, help="fail on a lower speed")
    args = parser.parse_args()
    if args.steps <= 0 or args.steps % 4096 or set(args.tasks) - set(TASKS):
        parser.error(f"--steps must be a multiple of 4096, and each task one of {', '.join(TASKS)}")

    counts = sorted({1, torch.get_num_threads()})
    print("| Task | omega, steps/s | Stable-Baselines3, steps/s | Speed |\n|---|--:|--:|--:|")
    speeds = []
    for task in args.tasks or TASKS:
        rounds = [
            [omega_seconds(task, args.steps, args.rl), *(peer_seconds(task, args.steps, n) for n in counts)]
            for _ in range(args.rounds)
        ]
        ours, *theirs = (args.steps / median(times) for times in zip(*rounds, strict=True))
        speeds.append(ours / max(theirs))
        print(f"| `{task}` | {ours:,.0f} | {max(theirs):,.0f} | {speeds[-1]:.1f} |", flush=True)
    if min(speeds) < args.at_least:
        sys.exit(f"PPO is under {args.at_least} times Stable-Baselines3's speed")


if __name__ == "__main__":
    main()
