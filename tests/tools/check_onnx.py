#!/usr/bin/env python3
"""Checks that ONNX Runtime gives omega's outputs for every model and op that the tests export.

    tests/tools/check_onnx.py [CARGO_OPTION ...]

It needs cargo, and the packages onnx, onnxruntime and numpy. Each file must pass ONNX's checker, and is run
at several sizes, with the runtime's rewrites off and on. One that is limited to some sizes must fail at
others. `fashion --onnx` must keep its test accuracy.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
FASHION_DATA = ROOT / "examples/data/fashion-mnist"
REQUIRED = {"fashion", "resnet18", "lstm", "gpt2", "llama", "bert"}
TYPES = {"F32": "<f4", "F64": "<f8", "I64": "<i8", "U32": "<u4", "U8": "u1", "BOOL": "?"}
LEVELS = (
    onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
)
# Of the largest value in an output.
TOLERANCE = 2e-5


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """A safetensors file's contents, with u32 as the int64 that the graphs use."""
    data = path.read_bytes()
    body = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:body]).items():
        if name != "__metadata__":
            start, end = entry["data_offsets"]
            values = np.frombuffer(data[body + start : body + end], TYPES[entry["dtype"]])
            wide = values.astype(np.int64) if entry["dtype"] == "U32" else values
            tensors[name] = wide.reshape(entry["shape"])
    return tensors


def open_session(path: Path, level: onnxruntime.GraphOptimizationLevel) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def distance(found: np.ndarray, wanted: np.ndarray) -> float:
    """The largest difference as a share of the largest value. Integers and truth values must be equal."""
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"got {found.shape} of {found.dtype}, not {wanted.shape} of {wanted.dtype}")
    if wanted.dtype.kind != "f":
        return 0.0 if np.array_equal(found, wanted) else np.inf
    share = np.abs(found - wanted).max(initial=0) / np.abs(wanted).max(initial=1e-6)
    return float(share) if np.isfinite(share) else np.inf


def check_refusal(session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]) -> None:
    """The file must fail at these sizes, and say which it accepts."""
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    try:
        session.run(None, inputs, quiet)
    except Exception as error:
        if "this model was exported only for" in str(error):
            return
        raise
    raise ValueError(f"it accepts {[value.shape for value in inputs.values()]}, which were not checked")


def check_case(folder: Path) -> float:
    model, runs = folder / "model.onnx", [read_tensors(path) for path in sorted(folder.glob("run*"))]
    onnx.checker.check_model(model, full_check=True)
    if len({run["input0"].shape[0] for run in runs}) < 2:
        raise ValueError("there must be runs at two batch sizes")
    worst = 0.0
    for level in LEVELS:
        session = open_session(model, level)
        for run in runs:
            inputs = {port.name: run[f"input{at}"] for at, port in enumerate(session.get_inputs())}
            if "output0" not in run:
                check_refusal(session, inputs)
                continue
            for at, found in enumerate(session.run(None, inputs)):
                worst = max(worst, distance(found, run[f"output{at}"]))
    return worst


def check_cases(folder: Path, options: list[str]) -> list[str]:
    """The names of the cases that fail."""
    test = ["cargo", "test", "--workspace", "--test", "onnx", *options]
    environment = os.environ | {"OMEGA_ONNX_CASES": str(folder)}
    status = subprocess.run([*test, "--", "--include-ignored", "--quiet"], cwd=ROOT, env=environment)
    cases = sorted(folder.iterdir())
    failed = sorted(REQUIRED - {case.name for case in cases}) + ["cargo test"] * (status.returncode != 0)
    for case in cases:
        try:
            worst = check_case(case)
            verdict = f"differs by {worst:.1e}"
        except Exception as error:
            worst, verdict = np.inf, str(error)
        if worst > TOLERANCE:
            failed.append(case.name)
        if worst > TOLERANCE or not case.name.startswith(("op_", "sizes_")):
            print(f"{case.name}: {verdict}")
    print(f"{len(cases)} cases were run on ONNX Runtime {onnxruntime.__version__}")
    return failed


def read_idx(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION_DATA / name).read_bytes()), np.uint8, offset=header)


def build_fashion(options: list[str]) -> str:
    """Its path. With a test among the targets, cargo reuses what `cargo test --workspace` built."""
    build = ["cargo", "build", "--workspace", "--bin", "fashion", "--test", "onnx", *options]
    lines = subprocess.check_output([*build, "--message-format=json-render-diagnostics"], cwd=ROOT)
    paths = [json.loads(line).get("executable") for line in lines.splitlines()]
    return next(path for path in paths if path and Path(path).stem == "fashion")


def fashion_keeps_its_accuracy(model: Path, options: list[str]) -> bool:
    run = [build_fashion(options), "--json", "--epochs", "1", "--onnx", str(model)]
    reported = json.loads(subprocess.check_output(run, cwd=ROOT))["test_accuracy"]
    onnx.checker.check_model(model, full_check=True)
    pixels = read_idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28).astype(np.float32)
    [logits] = open_session(model, LEVELS[1]).run(["logits"], {"pixels": (pixels / 255 - 0.286) / 0.353})
    accuracy = float(np.mean(logits.argmax(1) == read_idx("t10k-labels-idx1-ubyte.gz", 8)))
    print(f"fashion --onnx: an accuracy of {accuracy} on ONNX Runtime, and of {reported} on omega")
    # One image on the edge between two classes may fall either way.
    return abs(accuracy - reported) < 1.5 / len(pixels)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        failed = check_cases(Path(scratch), sys.argv[1:])
        if not fashion_keeps_its_accuracy(Path(scratch) / "fashion.onnx", sys.argv[1:]):
            failed.append("fashion --onnx")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
