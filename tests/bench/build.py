"""Full and incremental builds of fleets in which each host has 500 files."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

import data
from measure import Benchmark, Cost, Row, Setup, lone_row, median, require, run, seconds, timed_row
from reclass_fleet import write_inventory
from sites import Site, fleet, host_file, host_name, write


def full_build(site: Site) -> Cost:
    # Moved aside and not removed: ext4 is slow to reuse the inodes of files that were just deleted.
    if site.mirror.exists():
        site.mirror.rename(site.home / f"mirror{len(os.listdir(site.home))}")
    os.sync()
    return site.build(memory=True)


def check_host(site: Site, number: int, rack: str) -> Cost:
    root = site.enroll(host_name(number))
    cost = run(site.setup.fetch, "--root", root, "switch")
    require(sum(1 for _ in root.glob("etc/**/*.conf")) == 500, "500 files on the host")
    text = (root / "etc/own0/t0.conf").read_text()
    require(f"= {host_name(number)}\n" in text and f"= {rack}\n" in text, "the host's own values")
    return cost


def one_host_edit(site: Site, rack: int) -> tuple[Cost, int]:
    """From a new copy of the site, with nothing of the last build but the mirror."""
    old = site.root.rename(site.home / f"checkout{rack}")
    shutil.copytree(old, site.root, copy_function=shutil.copyfile)
    write(site.root, f"hosts/{host_name(7)}.yml", host_file(7, rack))
    before = set(site.mirror.glob("objects/*/*"))
    os.sync()
    cost = site.build()
    check_host(site, 7, f"r{rack}")
    return cost, len(set(site.mirror.glob("objects/*/*")) - before)


def small_fleet(hosts: int, goal: str, setup: Setup) -> Iterator[Row]:
    site = fleet(setup, hosts)
    yield lone_row(f"Build {hosts:,} hosts", median(full_build(site) for _ in range(3)).wall, goal)
    first = median(check_host(site, 3, "r3") for _ in range(3))
    yield lone_row(f"First switch of one of {hosts:,} hosts, from a folder", first.wall)


def large_fleet(setup: Setup) -> Iterator[Row]:
    site = fleet(setup, 10_000)
    inventory = write_inventory(setup.scratch / "reclass", 1000) if setup.with_peers else None
    builds: list[Cost] = []
    resolutions: list[Cost] = []
    for _ in range(3):
        builds.append(full_build(site))
        resolutions.append(data.reclass_rs(inventory) if inventory else Cost())
    full = median(builds)
    check_host(site, 3, "r3")
    work = "Build 10,000 hosts, CPU (the peer only resolves 1,000)"
    yield timed_row(work, full.cpu, "reclass-rs", median(resolutions).cpu, "1x")
    usage = f"{seconds(full.wall)}, {full.cpu / full.wall:.1f} cores, {full.mebibytes:.0f} MiB"
    yield Row("Build 10,000 hosts", usage, goal="both cores, 200 MiB", times={"": full.wall})

    edits = [one_host_edit(site, rack) for rack in (101, 102, 103)]
    edit = median(cost for cost, _ in edits)
    written = max(count for _, count in edits)
    yield Row(
        "The same after a one-host edit",
        f"{seconds(edit.wall)}, {written} objects",
        theirs=f"the full build {seconds(full.wall)}",
        ratio=full.wall / edit.wall,
        goal="5x, 10 objects",
        times={"": edit.wall},
    )


def huge_fleet(setup: Setup) -> Iterator[Row]:
    site = fleet(setup, 100_000)
    cost = full_build(site)
    check_host(site, 99_999, f"r{99_999 % 97}")
    usage = f"{seconds(cost.wall)}, {cost.mebibytes:.0f} MiB"
    row = Row("Build 100,000 hosts", usage, goal="at most 11x, 1 GiB", times={"": cost.wall})
    if setup.with_peers:
        smaller = fleet(setup, 10_000)
        tenth = median(full_build(smaller) for _ in range(3))
        row.theirs = f"10,000 hosts {seconds(tenth.wall)}"
        row.ratio = cost.wall / tenth.wall
    yield row


BENCHMARKS = [
    Benchmark("build/10", partial(small_fleet, 10, "")),
    Benchmark("build/1000", partial(small_fleet, 1000, "about 1 s")),
    Benchmark("build/10000", large_fleet, is_large=True),
    Benchmark("build/100000", huge_fleet, is_large=True),
]
