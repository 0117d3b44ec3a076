#!/usr/bin/env python3
"""Measures the CPU time of a clean release build, with and without omega's default features.

    examples/tools/build_time.py [--against OTHER_CHECKOUT] [--program MAIN_RS]

A small program is built outside the workspace, with the checkout's lock file. Downloads are not timed.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
use omega::prelude::*;

network! {
    struct Net: [Batch, 1, 28, 28] -> [Batch, 10] {
        conv: Conv2d<_, 6, 5>, Relu, MaxPool2d<2>, Flatten, out: Linear<_, 10>,
    }
}

fn main() -> omega::Result<()> {
    let (mut model, mut optimizer) = (Net::new(), AdamW::new(1e-3));
    let (images, labels) = (Tensor::normal(&[8], 0), Tensor::<shape![Batch], u32>::arange(&[8]));
    let loss = cross_entropy(&model.forward(images, &Ctx::train(0)), &labels);
    optimizer.step(&mut model, &loss.backward());
    model.save("net.safetensors")
}
"""

MANIFEST = """
[package]
name = "program"
edition = "2024"

[dependencies]
omega-nn = {{ path = {path}, default-features = {defaults} }}

[workspace]
"""


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build_seconds(checkout: Path, program: str, defaults: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        crate = Path(name)
        manifest = MANIFEST.format(path=json.dumps(str(checkout / "omega")), defaults=json.dumps(defaults))
        (crate / "Cargo.toml").write_text(manifest)
        (crate / "src").mkdir()
        (crate / "src/main.rs").write_text(program)
        shutil.copyfile(checkout / "Cargo.lock", crate / "Cargo.lock")
        # A shared target folder or a compiler cache would make the build a warm one.
        env = os.environ | {"CARGO_TARGET_DIR": str(crate / "target"), "RUSTC_WRAPPER": ""}
        subprocess.run(["cargo", "fetch", "--quiet"], cwd=crate, env=env, check=True)
        before = children_cpu_seconds()
        subprocess.run(
            ["cargo", "build", "--quiet", "--release", "--offline"], cwd=crate, env=env, check=True
        )
        return children_cpu_seconds() - before


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--against", type=Path, help="another checkout to compare with")
    parser.add_argument("--program", type=Path, help="a main.rs to build in place of a small CNN")
    args = parser.parse_args()
    program = args.program.read_text() if args.program else PROGRAM
    for defaults in (False, True):
        own = build_seconds(ROOT, program, defaults)
        line = f"default-features = {json.dumps(defaults)}: {own:.0f} CPU s"
        if args.against:
            other = build_seconds(args.against.resolve(), program, defaults)
            line += f", against {other:.0f} s, a ratio of {own / other:.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
