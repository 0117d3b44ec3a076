#!/usr/bin/env python3
"""Compiles the modules that emulated runs used with NVIDIA's NVRTC, which needs no GPU, and counts them.

    compile_for_real.py CACHE LOGS

CACHE holds NVRTC in nvrtc-12.0 and nvrtc-13.0. LOGS holds what EMULATOR_LOG named, in a file for each
architecture, such as `90`. A warning, a spilled register, or attention in bf16 that is not on the tensor
cores, is an error.
"""

import ctypes
import functools
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

STRICT = ["--ptxas-options=--warn-on-spills", "--ptxas-options=--warning-as-error"]

# The oldest release of each major version accepts the least.
TARGETS = {
    "75": ("sm_75", "12.0"),
    "80": ("sm_80", "12.0"),
    "90": ("sm_90a", "13.0"),
    "120": ("sm_120", "13.0"),
}

BF16_PRODUCT = re.compile(r"\b(wg)?mma\.\S*\.bf16\.bf16")


@functools.cache
def load(cache: Path, release: str) -> ctypes.CDLL:
    # NVRTC loads its built-ins by name, which works once they are in the process.
    builtins = next(cache.glob(f"nvrtc-{release}/nvidia/*/lib/libnvrtc-builtins.so.{release}"))
    ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(min(builtins.parent.glob("libnvrtc.so.*"))))


def strings(texts: list[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(texts))(*[text.encode() for text in texts])


def output(program: ctypes.c_void_p, measure: Callable[..., int], copy: Callable[..., int]) -> str:
    size = ctypes.c_size_t()
    measure(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    copy(program, text)
    return text.value.decode().strip()


def is_bf16_attention(module: Path) -> bool:
    source = module / "attention_tiled.cu"
    return source.exists() and "#define T bf16\n" in source.read_text()


def complaints(cache: Path, module: Path, architecture: str) -> str:
    """What NVRTC has to say about one module: nothing, if all is well."""
    target, release = TARGETS[architecture]
    passed = module / f"passed-{target}-{release}"
    if passed.exists():
        return ""
    nvrtc, (source,), headers = load(cache, release), module.glob("*.cu"), list(module.glob("*.cuh"))
    options = [f"--gpu-architecture={target}", *(module / "options").read_text().split(), *STRICT]

    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source.read_bytes(),
        source.name.encode(),
        len(headers),
        strings([header.read_text() for header in headers]),
        strings([header.name for header in headers]),
    )
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    log = output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    ptx = output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

    if status == 0 and is_bf16_attention(module) and not BF16_PRODUCT.search(ptx):
        log += "it has no bf16 instruction of the tensor cores"
    if status != 0 or log:
        defines = source.read_text().partition("#line 1")[0].replace("#define ", "").splitlines()
        return f"{source} ({', '.join(defines)}), for {target} by NVRTC {release}:\n{log}\n"
    passed.touch()
    return ""


def modules_in(log: Path) -> set[Path]:
    lines = log.read_text().splitlines() if log.exists() else []
    return {Path(line.removeprefix("module ")) for line in lines if line.startswith("module ")}


def main() -> int:
    cache, logs = Path(sys.argv[1]), Path(sys.argv[2])
    used = {architecture: modules_in(logs / architecture) for architecture in TARGETS}
    # From sm_80 on, GPUs differ only in the modules for the tensor cores.
    common = {module for module in used["90"] if not (module / "tensor_cores.cuh").exists()}
    used["80"] |= common
    used["120"] |= common

    jobs = [
        (cache, module, architecture) for architecture, modules in used.items() for module in sorted(modules)
    ]
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        failures = [text for text in pool.starmap(complaints, jobs, chunksize=1) if text]
    print(*failures, sep="\n", end="", file=sys.stderr)
    counts = ", ".join(f"{len(modules)} for sm_{architecture}" for architecture, modules in used.items())
    attention = sum(is_bf16_attention(module) for _, module, _ in jobs)
    print(f"modules compiled: {counts}, of which {attention} are attention on the bf16 tensor cores")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
