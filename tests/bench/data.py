"""Resolving a hierarchy, against reclass-rs and Puppet. The inputs are in ../shared."""
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import IMPRINT, REPOSITORY, Cost, Row, median, require, run, timed_row

SHARED = REPOSITORY.parent / "shared"
RESOLVE = "import sys, reclass_rs; reclass_rs.Reclass(inventory_path=sys.argv[1]).inventory()"


def reclass_fleet(scratch: Path, nodes: int) -> Path:
    root = scratch / f"reclass{nodes}"
    run(sys.executable, SHARED / "tools/gen_reclass.py", root, str(nodes))
    return root


def reclass_rs(root: Path) -> Cost:
    return run(sys.executable, "-c", RESOLVE, root, memory=True)


def rows(scratch: Path, quick: bool) -> Iterator[Row]:
    if not SHARED.is_dir():
        yield Row("Resolving", f"not run: there is no {SHARED}")
        return
    for nodes, rounds in [(1000, 3)] if quick else [(1000, 3), (10_000, 1)]:
        root = reclass_fleet(scratch, nodes)
        pairs = [(run(IMPRINT, "-C", root, "show", "--all", "--json", memory=True), reclass_rs(root)) for _ in range(rounds)]
        check_reclass(root, pairs[0][0].output, nodes)
        ours, theirs = (median(side) for side in zip(*pairs))
        yield timed_row(f"Resolve {nodes:,} reclass nodes, CPU", ours.cpu, "reclass-rs", theirs.cpu, "20x")
        sizes = f"{ours.mebibytes:.0f} MiB", f"reclass-rs {theirs.mebibytes:,.0f} MiB"
        yield Row(f"Resolve {nodes:,} reclass nodes, memory", *sizes, theirs.mebibytes / ours.mebibytes, "10x", "reclass-rs")
    yield hiera()


def check_reclass(root: Path, output: bytes, nodes: int) -> None:
    from reclass_rs import Reclass

    lines, reference = output.splitlines(), Reclass(inventory_path=str(root))
    require(len(lines) == nodes, "one line for each node")
    for shown in map(json.loads, lines[:: nodes // 100]):
        theirs = reference.nodeinfo(shown["name"])
        # The two describe a node's own file differently under this key.
        parameters = [{key: value for key, value in each.items() if key != "_reclass_"} for each in (shown["parameters"], theirs.parameters)]
        require(parameters[0] == parameters[1] and shown["roles"] == theirs.applications, f"the values of {shown['name']}")


def hiera() -> Row:
    root = SHARED / "corpus/hiera/lsst-control/inventory"
    driver = REPOSITORY / "tests/data/differential/puppet_lookup.rb"
    pairs = [(run(IMPRINT, "-C", root, "show", "--all", "--json"), run("ruby", driver, root)) for _ in range(3)]
    shown = {host["name"]: {"parameters": host["parameters"]} for host in map(json.loads, pairs[0][0].output.splitlines())}
    require(shown == json.loads(pairs[0][1].output), "Hiera's values")
    without_start = median(Cost(cpu=float(theirs.errors.split()[-1])) for _, theirs in pairs)
    return timed_row(f"Every Hiera key of {len(shown)} hosts, CPU", median(ours for ours, _ in pairs).cpu, "Puppet", without_start.cpu, "20x")
