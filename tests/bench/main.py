"""Runs the benchmarks and prints their tables in Markdown. Start it through `run`."""
import argparse
import os
import tempfile
from pathlib import Path

import build
import chart
import data
import host
import wide
from measure import Row

SUITES = {"host": host.rows, "data": data.rows, "build": build.rows}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("suites", nargs="*", help="data, build, host or wide; all by default")
    parser.add_argument("--quick", action="store_true", help="leave out the largest fleets")
    parser.add_argument("--chart", type=Path, help="write the ratios here as SVG")
    options = parser.parse_args()
    suites = options.suites or [*SUITES, "wide"]
    if unknown := set(suites) - {*SUITES, "wide"}:
        parser.error(f"unknown suite {unknown.pop()}")
    print(f"{os.cpu_count()} cores\n\n| Work | imprint | Compared with | Ratio | Goal |\n|---|---|---|---|---|", flush=True)
    # Nothing is removed before the end, since that keeps the disk busy for a long time.
    with tempfile.TemporaryDirectory() as scratch:
        rows: list[Row] = []
        for suite in (name for name in SUITES if name in suites):
            for row in SUITES[suite](Path(tempfile.mkdtemp(dir=scratch)), options.quick):
                rows.append(row)
                print(row, flush=True)
        if options.chart:
            options.chart.write_text(chart.svg(rows))
        for line in wide.lines(Path(scratch), options.quick) if "wide" in suites else []:
            print(line, flush=True)


if __name__ == "__main__":
    main()
