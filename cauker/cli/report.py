"""`cauker-report`: write a page, plots and tables on runs and evaluations."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cauker.cli.hydra_entry import one_clear_error


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="cauker-report",
        description="Write report.html, report.csv and report_plots/ on training runs and "
        "evaluations, beside published accuracies. A sweep may still be running.",
    )
    add = parser.add_argument
    add(
        "folders",
        metavar="DIR",
        type=Path,
        nargs="+",
        help="holds runs or evaluations",
    )
    add("--out", metavar="DIR", type=Path, help="where to write; by default the first DIR")
    add("--ours", metavar="NAME", help="whose wins are counted; by default your best encoder's")
    add("--peer", metavar="NAME", help="the scatter plot's other axis; by default HIVE-COTE 2")
    given = parser.parse_args(arguments)
    out = given.out or given.folders[0]

    from cauker.analysis.report import write_report

    try:
        with one_clear_error():
            print(
                f"Wrote {write_report(*given.folders, out=out, ours=given.ours, peer=given.peer)}"
            )
    except OSError as error:
        sys.exit(f"error: cannot write the report into {out}: {error}")


if __name__ == "__main__":
    main()
