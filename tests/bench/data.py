"""Resolving a hierarchy, against reclass-rs and Puppet."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from reclass_rs import Reclass

from measure import REPOSITORY, Benchmark, Cost, Row, Setup, median, require, run, timed_row
from reclass_fleet import write_inventory

HIERA_CORPUS = "../shared/corpus/hiera/lsst-control/inventory"
RESOLVE = "import sys, reclass_rs; reclass_rs.Reclass(inventory_path=sys.argv[1]).inventory()"


def reclass_rs(root: Path) -> Cost:
    return run(sys.executable, "-c", RESOLVE, root, memory=True)


def reclass(nodes: int, rounds: int, setup: Setup) -> Iterator[Row]:
    root = write_inventory(setup.scratch, nodes)
    our_costs: list[Cost] = []
    their_costs: list[Cost] = []
    for _ in range(rounds):
        our_costs.append(run(setup.imprint, "-C", root, "show", "--all", "--json", memory=True))
        their_costs.append(reclass_rs(root) if setup.with_peers else Cost())
    check_reclass(root, our_costs[0].output, nodes)
    ours = median(our_costs)
    theirs = median(their_costs)
    work = f"Resolve {nodes:,} reclass nodes"
    yield timed_row(f"{work}, CPU", ours.cpu, "reclass-rs", theirs.cpu, "20x")
    yield Row(
        f"{work}, memory",
        f"{ours.mebibytes:.0f} MiB",
        theirs=f"reclass-rs {theirs.mebibytes:,.0f} MiB",
        ratio=theirs.mebibytes / ours.mebibytes,
        goal="10x",
        peer="reclass-rs",
    )


def check_reclass(root: Path, output: bytes, nodes: int) -> None:
    lines = output.splitlines()
    require(len(lines) == nodes, "one line for each node")
    reference = Reclass(inventory_path=str(root))
    for shown in map(json.loads, lines[:: nodes // 100]):
        theirs = reference.nodeinfo(shown["name"])
        # The two describe a node's own file differently under this key.
        ignored = {"_reclass_": None}
        are_equal = shown["parameters"] | ignored == theirs.parameters | ignored
        require(
            are_equal and shown["roles"] == theirs.applications, f"the values of {shown['name']}"
        )


def hiera(setup: Setup) -> Iterator[Row]:
    root = REPOSITORY / HIERA_CORPUS
    if not root.is_dir():
        yield Row("Every Hiera key", f"skipped: there is no {HIERA_CORPUS}", is_skipped=True)
        return
    ours = [run(setup.imprint, "-C", root, "show", "--all", "--json") for _ in range(3)]
    hosts = map(json.loads, ours[0].output.splitlines())
    shown = {host["name"]: {"parameters": host["parameters"]} for host in hosts}
    without_start = Cost()
    if setup.with_peers:
        driver = REPOSITORY / "tests/data/differential/puppet_lookup.rb"
        theirs = [run("ruby", driver, root) for _ in range(3)]
        require(shown == json.loads(theirs[0].output), "Hiera's values")
        without_start = median(Cost(cpu=float(cost.errors.split()[-1])) for cost in theirs)
    work = f"Every Hiera key of {len(shown)} hosts, CPU"
    yield timed_row(work, median(ours).cpu, "Puppet", without_start.cpu, "20x")


BENCHMARKS = [
    Benchmark("data/reclass-1000", partial(reclass, 1000, 3)),
    Benchmark("data/reclass-10000", partial(reclass, 10_000, 1), is_large=True),
    Benchmark("data/hiera", hiera),
]
