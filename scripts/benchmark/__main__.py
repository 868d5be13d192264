"""Time CauKer beside its peers, and print a Markdown table: python -m scripts.benchmark"""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module

import torch

from cauker.device import choose_device
from cauker.models.precision import fast_dtype
from scripts.benchmark import kernels, launches
from scripts.benchmark.rows import Row

TIMED = ("generator", "corpus_files", "networks", "classifier", "evaluation", "analysis")
PARTS = (*TIMED, "launches", "kernels")
COLUMNS = ("work", "ours", "peer", "theirs", "ratio", "share of limit")


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def header(columns: Sequence[str]) -> str:
    return f"{line(*columns)}\n{line(*['---'] * len(columns))}"


def print_table(columns: Sequence[str], *rows: Sequence[str]) -> None:
    print(header(columns), *(line(*row) for row in rows), "", sep="\n", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cells(row: Row) -> list[str]:
    ratio = row.ours / row.theirs if row.theirs else None
    return [
        row.work,
        f"{figure(row.ours)} {row.unit}",
        row.peer or "",
        figure(row.theirs) if row.theirs else "",
        f"{figure(ratio)}x" if ratio else "",
        f"{row.share_of_limit:.0%}" if row.share_of_limit else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--quick", action="store_true", help="small inputs: checks that it runs")
    parser.add_argument("--rows-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    device = choose_device(options.device)
    if options.rows_only:
        for row in import_module(f"scripts.benchmark.{options.parts[0]}").rows(
            device, options.quick
        ):
            print(line(*cells(row)), flush=True)
        return

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{name}, {os.cpu_count()} cores, {fast_dtype(device)}, torch {torch.__version__}\n")
    parts = options.parts or PARTS
    if "launches" in parts:
        print_table(*launches.table())
    if "kernels" in parts and device.type == "cpu":
        print_table(*kernels.table(options.quick))
    if timed := [part for part in parts if part in TIMED]:
        print(header(COLUMNS), flush=True)
    # A process for each part: thread pools and allocator settings must not carry over.
    command = [sys.executable, "-m", "scripts.benchmark", "--rows-only", f"--device={device}"]
    command += ["--quick"] * options.quick
    failed = [part for part in timed if subprocess.call([*command, part])]
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
