"""Full and incremental builds of fleets in which each host has 500 files."""
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import data
from measure import FETCH, Cost, Row, median, require, run, seconds, timed_row
from sites import Site, fleet, host_file, host_name, write


def full_build(site: Site) -> Cost:
    # Moved aside and not removed: ext4 is slow to reuse the inodes of files that were just deleted.
    if site.mirror.exists():
        site.mirror.rename(site.home / f"mirror{len(os.listdir(site.home))}")
    os.sync()
    return site.build(memory=True)


def check_host(site: Site, number: int, rack: str) -> Cost:
    root = site.enroll(host_name(number))
    cost = run(FETCH, "--root", root, "switch")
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


def rows(scratch: Path, quick: bool) -> Iterator[Row]:
    for hosts in (10, 1000):
        site = fleet(scratch / str(hosts), hosts)
        yield Row(f"Build {hosts:,} hosts", seconds(median(full_build(site) for _ in range(3)).wall), goal="about 1 s" * (hosts == 1000))
        yield Row(f"First switch of one of {hosts:,} hosts, from a folder", seconds(median(check_host(site, 3, "r3") for _ in range(3)).wall))
    if quick:
        return
    site = fleet(scratch / "large", 10_000)
    inventory = data.reclass_fleet(scratch, 1000) if data.SHARED.is_dir() else None
    rounds = [(full_build(site), data.reclass_rs(inventory) if inventory else Cost()) for _ in range(3)]
    full, peer = (median(side) for side in zip(*rounds))
    check_host(site, 3, "r3")
    if inventory:
        yield timed_row("Build 10,000 hosts, CPU (the peer only resolves 1,000)", full.cpu, "reclass-rs", peer.cpu, "1x")
    usage = f"{seconds(full.wall)}, {full.cpu / full.wall:.1f} cores, {full.mebibytes:.0f} MiB"
    yield Row("Build 10,000 hosts", usage, goal="both cores, 200 MiB")
    edits = [one_host_edit(site, rack) for rack in (101, 102, 103)]
    edit, written = median(cost for cost, _ in edits), max(count for _, count in edits)
    ours = f"{seconds(edit.wall)}, {written} objects"
    yield Row("The same after a one-host edit", ours, f"the full build {seconds(full.wall)}", full.wall / edit.wall, "5x, 10 objects")
    huge = fleet(scratch / "huge", 100_000)
    cost = full_build(huge)
    check_host(huge, 99_999, f"r{99_999 % 97}")
    ours = f"{seconds(cost.wall)}, {cost.mebibytes:.0f} MiB"
    yield Row("Build 100,000 hosts", ours, f"10,000 hosts {seconds(full.wall)}", cost.wall / full.wall, "at most 11x, 1 GiB")
