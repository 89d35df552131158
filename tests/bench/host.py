"""Switching a host with 500 files through nginx, against ostree and Nix."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random

from measure import Benchmark, Cost, Row, Setup, lone_row, median, require, run, seconds, timed_row
from servers import Nginx
from sites import tree, write
from tools import Imprint, Nix, Ostree, Tool, Version

# The name of each step, the version that is offered and the one to end on, and the goal.
STEPS = [
    ("First switch", 0, 0, "1.5x Nix"),
    ("", 0, 0, ""),
    ("Nothing new", 0, 0, "5x"),
    ("5 files changed", 1, 1, "4x"),
    ("Rollback", 1, 0, "3x"),
]


def two_versions() -> list[Version]:
    files = tree(500)
    edited = {
        path: files[path].replace("\n", "\nedited = yes\n", 1)
        for path in Random(5).sample(sorted(files), 5)
    }
    return [files, {**files, **edited}]


def one_round(
    tool: Tool, nginx: Nginx, versions: list[Version]
) -> Iterator[tuple[str, Cost, tuple[int, int]]]:
    tool.offer(0)
    tool.new_host()
    for step, offered, expected, _ in STEPS:
        tool.offer(offered)
        os.sync()
        nginx.traffic()
        cost = tool.rollback() if step == "Rollback" else tool.switch()
        require(
            all(
                (tool.live() / path).read_text() == text
                for path, text in versions[expected].items()
            ),
            f"{tool.name}: {step}",
        )
        yield step, cost, nginx.traffic()


def floor(scratch: Path, files: Version) -> Iterator[Cost]:
    """Times `floor.c`, as often as it is asked, under the conditions of the other steps."""
    program = scratch / "floor"
    root = scratch / "bare"
    run("cc", "-O2", "-o", program, Path(__file__).with_name("floor.c"))
    for path, text in {**files, "state": "{}"}.items():
        write(root, path, text)
    while True:
        os.sync()
        time.sleep(0.02)
        yield run(program, root, *files, *{os.path.dirname(path) for path in files})


def rows(setup: Setup) -> Iterator[Row]:
    served = setup.scratch / "served"
    served.mkdir()
    versions = two_versions()
    costs: dict[tuple[str, str], list[Cost]] = defaultdict(list)
    traffic: dict[tuple[str, str], str] = {}
    with closing(Nginx(setup.scratch, served)) as nginx:
        imprint = Imprint(setup, nginx.url, versions)
        peers = [peer(setup, nginx.url, versions) for peer in (Ostree, Nix) if setup.with_peers]
        floors = floor(setup.scratch, versions[0])
        for tool in [imprint, *peers] * (3 if setup.quick else 15):
            if peers:
                costs["floor", "Rollback"].append(next(floors))
            for step, cost, (requests, size) in one_round(tool, nginx, versions):
                costs[tool.name, step].append(cost)
                traffic[tool.name, step] = (
                    f"{requests} request{'s' * (requests != 1)}, {size / 1000:.1f} KB"
                )
        imprint.memory = True
        peak = max(cost.mebibytes for _, cost, _ in one_round(imprint, nginx, versions))

    times = {key: median(each).wall for key, each in costs.items()}
    for step, _, _, goal in (each for each in STEPS if each[0]):
        work = f"Host: {step.lower()}"
        if peers:
            least, peer = min((times[tool.name, step], tool.name) for tool in peers)
            yield timed_row(work, times["imprint", step], peer, least, goal)
        else:
            yield lone_row(work, times["imprint", step])
    if not peers:
        return
    least = times["floor", "Rollback"]
    nix = times["Nix", "Rollback"]
    yield Row(
        "The floor for that rollback, in C", seconds(least), f"Nix {seconds(nix)}", nix / least
    )
    for step, goal in [
        ("Nothing new", "1 request, 1 KB"),
        ("5 files changed", "6 requests, 10 KB"),
    ]:
        yield Row(
            f"Host: {step.lower()}, traffic",
            traffic["imprint", step],
            f"ostree {traffic['ostree', step]}",
            goal=goal,
        )
    sizes = f"{setup.fetch.stat().st_size / 1e6:.2f} MB, {peak * 1.048576:.1f} MB"
    yield Row("`fetch`: size, and peak memory above", sizes, goal="4 MB, 10 MB")


BENCHMARKS = [Benchmark("host", rows)]
