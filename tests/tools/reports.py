"""Stores scikit-learn's metrics for tests/reports, and reads event files with TensorBoard's own reader.

python tests/tools/reports.py store
python tests/tools/reports.py events FOLDER
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

STORED = Path(__file__).parents[1] / "tests/reports/stored/metrics.safetensors"
ITEMS = 90

Arrays = dict[str, NDArray[Any]]


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(logits.astype(np.float64))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def of_classes(case: str, logits: NDArray[Any], labels: NDArray[Any]) -> Arrays:
    from sklearn import metrics

    is_lone = logits.ndim == 1
    both = np.stack([np.zeros_like(logits), logits], -1) if is_lone else logits
    chances, chosen, classes = softmax(both), both.argmax(-1), list(range(both.shape[-1]))
    values = {
        "accuracy": metrics.accuracy_score(labels, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, chosen),
        "perplexity": np.exp(metrics.log_loss(labels, chances, labels=classes)),
        "confusion": metrics.confusion_matrix(labels, chosen, labels=classes),
    }
    for average in ["macro", "micro", "weighted"] + ["binary"] * (len(classes) == 2):
        scores = metrics.precision_recall_fscore_support(labels, chosen, average=average, zero_division=0)
        prefix = "" if average == "binary" else f"{average}_"
        values |= {
            prefix + name: score for name, score in zip(["precision", "recall", "f1"], scores, strict=False)
        }
    if len(classes) == 2:
        values["auc"] = metrics.roc_auc_score(labels, both[:, 1] - both[:, 0])
    else:
        values["top3_accuracy"] = metrics.top_k_accuracy_score(labels, both, k=3, labels=classes)
        values["auc"] = np.mean(
            [metrics.roc_auc_score(labels == c, chances[:, c]) for c in np.unique(labels)]
        )
    return named(case, logits, labels.astype(np.float32 if is_lone else np.uint32), values)


def of_numbers(case: str, outputs: NDArray[Any], targets: NDArray[Any]) -> Arrays:
    from sklearn import metrics

    values = {
        "mae": metrics.mean_absolute_error(targets, outputs),
        "rmse": np.sqrt(metrics.mean_squared_error(targets, outputs)),
        "r2": metrics.r2_score(targets, outputs),
    }
    return named(case, outputs, targets, values)


def named(case: str, outputs: NDArray[Any], targets: NDArray[Any], values: dict[str, Any]) -> Arrays:
    scores = {f"{case}.{name}": np.asarray(value, np.float64) for name, value in values.items()}
    return {f"{case}.output": outputs, f"{case}.target": targets} | scores


def store() -> None:
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)

    def logits(labels: NDArray[Any], classes: int) -> NDArray[Any]:
        return np.asarray(random.normal(size=(ITEMS, classes)) + 1.5 * np.eye(classes)[labels], np.float32)

    five, two = random.choice(5, ITEMS, p=[0.4, 0.3, 0.15, 0.1, 0.05]), random.choice(2, ITEMS, p=[0.7, 0.3])
    # Class 3 is never chosen, 4 is never true, and 5 is neither.
    gaps = logits(five % 4, 6) - np.array([0, 0, 0, 9, 0, 9], np.float32)
    targets = random.normal(size=(ITEMS, 3)) * [1, 10, 0]
    noise = random.normal(size=(ITEMS, 3)) * 0.5
    cases = [
        of_classes("five", logits(five, 5), five),
        of_classes("gaps", gaps, five % 4),
        of_classes("two", logits(two, 2), two),
        of_classes("tied", np.round(random.normal(size=ITEMS) + two).astype(np.float32), two),
        of_numbers("columns", targets + noise, targets),
        of_numbers("far", 1e8 + targets[:, 0] + noise[:, 0], 1e8 + targets[:, 0]),
    ]
    STORED.parent.mkdir(exist_ok=True)
    save_file({name: array for case in cases for name, array in case.items()}, STORED)


def events(folder: Path) -> None:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    if not reader.Tags()["scalars"]:
        raise SystemExit(f"{folder} has no scalars")
    for name in reader.Tags()["scalars"]:
        points = reader.Scalars(name)
        print(f"{name!r}: {len(points)} points, the last {points[-1].value:.6g} at step {points[-1].step}")
        if len({point.step for point in points}) < len(points):
            raise SystemExit(f"{name!r} has a step twice")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("store")
    commands.add_parser("events").add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.command == "store":
        store()
    else:
        events(args.folder)


if __name__ == "__main__":
    main()
