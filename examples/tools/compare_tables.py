"""Times reading a numeric CSV file with omega and with pandas, and gives each one's peak memory.

cargo build --release --bin read_table && python examples/tools/compare_tables.py
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

COLUMNS = 20
# The file repeats these rows. A chunk of omega's is shorter, so neither reader gains by that.
DISTINCT_ROWS = 20_000
PANDAS = """
import json, sys, time, pandas
start = time.perf_counter()
rows = len(pandas.read_csv(sys.argv[1]))
print(json.dumps({"rows": rows, "seconds": time.perf_counter() - start}))
"""


def write_table(path: Path, megabytes: int, decimals: int | None) -> None:
    numbers = random.Random(0)

    def cell() -> str:
        value = numbers.gauss(0, 100)
        return repr(value) if decimals is None else f"{value:.{decimals}f}"

    rows = "".join(",".join(cell() for _ in range(COLUMNS)) + "\n" for _ in range(DISTINCT_ROWS)).encode()
    with path.open("wb") as file:
        file.write(",".join(f"x{column}" for column in range(COLUMNS)).encode() + b"\n")
        for _ in range(round(megabytes * 1e6 / len(rows))):
            file.write(rows)


def measure(name: str, command: list[str]) -> None:
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or process.stdout is None:
        sys.exit(f"{name} failed")
    report = json.load(process.stdout)
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{name}: {report['rows']} rows in {report['seconds']:.2f} s, peak {peak:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--decimals", type=int, help="digits after the point (default: all that f64 needs)")
    parser.add_argument("--program", default="target/release/read_table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, tenth, saved = (Path(folder) / name for name in ["all.csv", "tenth.csv", "all.table"])
        write_table(source, args.megabytes, args.decimals)
        write_table(tenth, args.megabytes // 10, args.decimals)
        measure("omega", [args.program, str(source), "--json"])
        measure("pandas", [sys.executable, "-c", PANDAS, str(source)])
        measure("omega, a tenth", [args.program, str(tenth), "--json"])
        measure("omega, converting", [args.program, str(source), "--out", str(saved), "--json"])
        measure("omega, opening that", [args.program, str(saved), "--json"])


if __name__ == "__main__":
    main()
