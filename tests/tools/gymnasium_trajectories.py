#!/usr/bin/env python3
"""Stores Gymnasium's CartPole and Pendulum trajectories, which tests/tests/rl replays.

Each episode has its first `state`, and a row of `steps` for each step: the action, the reward,
`terminated`, `truncated` and the observation.
"""

from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
from safetensors.numpy import save_file

OUT = Path(__file__).parents[1] / "tests" / "rl" / "stored" / "gymnasium.safetensors"

# Replayed actions do not correct an upright pole, so a rounding error grows by 8% at each step.
LONGEST = 200

Policy = Callable[[np.ndarray], float]


def play(name: str, state: list[float], policy: Policy) -> dict[str, np.ndarray]:
    env = gymnasium.make(name)
    observation, _ = env.reset(seed=0)
    vars(env.unwrapped)["state"] = np.array(state)
    is_discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    rows: list[list[float]] = []
    while not rows or (len(rows) < LONGEST and not any(rows[-1][2:4])):
        action = np.float32(policy(observation))
        # As float64, or NumPy would round the torque's terms to float32.
        given = int(action) if is_discrete else np.array([action], dtype=np.float64)
        observation, reward, terminated, truncated, _ = env.step(given)
        rows.append([float(action), float(reward), terminated, truncated, *observation])
    return {"state": np.array(state), "steps": np.array(rows, dtype=np.float32)}


def main() -> None:
    random = np.random.default_rng(0)

    def balance(speed: float) -> Policy:
        """Keeps the pole up, with the cart at rest in the middle or else at this speed."""
        return lambda x: (0.1 * x[0] * (speed == 0) + 0.3 * (x[1] - speed) + 6 * x[2] + x[3]) > 0

    episodes = {
        "cartpole.falls": play("CartPole-v1", [0.01, -0.02, 0.03, 0.04], lambda _: random.random() < 0.5),
        "cartpole.falls_left": play("CartPole-v1", [0.0, 0.0, -0.01, 0.0], lambda _: 1),
        "cartpole.leaves_track": play("CartPole-v1", [-1.5, -1.0, 0.0, 0.0], balance(-1.0)),
        "cartpole.balances": play("CartPole-v1", [0.02, 0.0, -0.03, 0.01], balance(0.0)),
        "pendulum.swings": play("Pendulum-v1", [2.5, -0.7], lambda _: random.uniform(-2, 2)),
        "pendulum.reaches_top_speed": play("Pendulum-v1", [-0.3, -1.0], lambda _: -2.0),
    }
    for name, episode in episodes.items():
        print(name, len(episode["steps"]), "steps, the last being", episode["steps"][-1])
    tensors = {f"{name}.{part}": array for name, parts in episodes.items() for part, array in parts.items()}
    OUT.parent.mkdir(exist_ok=True)
    save_file(tensors, OUT, {"gymnasium": gymnasium.__version__})


if __name__ == "__main__":
    main()
