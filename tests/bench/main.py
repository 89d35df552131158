"""Times imprint beside its peers, or beside another build of itself, and prints Markdown tables."""

import argparse
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import build
import chart
import compare
import data
import host
import report
import wide
from measure import REPOSITORY, Benchmark, Row, Setup

BENCHMARKS = [*host.BENCHMARKS, *data.BENCHMARKS, *build.BENCHMARKS, *wide.BENCHMARKS]


def binaries_folder(text: str) -> Path:
    for name in ("imprint", "fetch"):
        if not Path(text, name).is_file():
            raise argparse.ArgumentTypeError(f"there is no {name} in {text}")
    return Path(text).resolve()


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="benchmarks, as names, groups or patterns; all by default")
    add("--list", action="store_true", help="only list the chosen benchmarks")
    add("--quick", action="store_true", help="leave out the largest, and run fewer rounds")
    add("--binaries", type=binaries_folder, metavar="DIR", help="time these, and build nothing")
    add(
        "--rounds",
        type=int,
        default=2,
        metavar="N",
        help="of each build under --against (default 2)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--against",
        type=binaries_folder,
        metavar="DIR",
        help="compare with these in place of the peers",
    )
    add("--chart", type=Path, metavar="FILE", help="write the ratios to the peers here, as SVG")
    return parser


def is_named(benchmark: Benchmark, name: str) -> bool:
    return fnmatch(benchmark.name, name) or benchmark.name.startswith(f"{name}/")


def beside_peers(chosen: list[Benchmark], binaries: Path, options: argparse.Namespace) -> list[Row]:
    rows: list[Row] = []
    # Nothing is removed before the end, since that keeps the disk busy for a long time.
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in chosen:
            print(benchmark.name, file=sys.stderr)
            folder = Path(tempfile.mkdtemp(dir=scratch))
            rows += benchmark.rows(Setup(folder, binaries, quick=options.quick, with_peers=True))
    return rows


def main() -> int:
    parser = arguments()
    options = parser.parse_args()
    for name in options.names:
        if not any(is_named(benchmark, name) for benchmark in BENCHMARKS):
            parser.error(f"no benchmark is named {name}; see --list")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    chosen = [
        each for each in BENCHMARKS if any(is_named(each, name) for name in options.names or ["*"])
    ]
    chosen = [each for each in chosen if not (options.quick and each.is_large)]
    if not chosen:
        parser.error("--quick leaves out all that was chosen")
    if options.list:
        print("\n".join(benchmark.name for benchmark in chosen))
        return 0
    binaries = options.binaries or REPOSITORY / "target/dist"
    if options.against:
        return compare.builds(
            chosen, options.against, binaries, options.rounds, quick=options.quick
        )
    rows = beside_peers(chosen, binaries, options)
    print(report.tables(rows))
    if options.chart:
        options.chart.write_text(chart.svg(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
