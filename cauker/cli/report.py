"""`cauker-report`: write a sweep's page, plots and table into its folder."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cauker.cli.hydra_entry import one_clear_error


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="cauker-report",
        description="Write report.html, report.csv and report_plots/ into a sweep's folder. "
        "The sweep may still be running.",
    )
    parser.add_argument("sweep", metavar="SWEEP_DIR", type=Path, help="holds runs at any depth")
    sweep = parser.parse_args(arguments).sweep

    from cauker.analysis.report import write_report

    try:
        with one_clear_error():
            print(f"Wrote {write_report(sweep)}")
    except OSError as error:
        sys.exit(f"error: cannot write the report into {sweep}: {error}")


if __name__ == "__main__":
    main()
