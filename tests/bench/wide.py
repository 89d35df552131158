"""Every command and layout at three sizes, and unusual shapes.

These have no peer: they look for what grows too fast.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from layouts import LAYOUTS
from measure import Benchmark, Cost, Row, Setup, Table, median, require, run, seconds
from servers import far_away
from sites import Site, fleet, host_file, host_name, one_host, tree, write


def median_of_three(site: Site, *arguments: str | Path) -> Cost:
    return median(site.imprint(*arguments) for _ in range(3))


def each_command(site: Site, hosts: int) -> Iterator[tuple[str, Cost]]:
    host = host_name(3)
    git = [
        "git",
        "-C",
        site.root,
        "-c",
        "user.name=bench",
        "-c",
        "user.email=bench@example.com",
        "-c",
        "gc.auto=0",
    ]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        run(*git, *words)
    yield "`check`", median_of_three(site, "check")
    yield "`show HOST`", median_of_three(site, "show", host)
    yield "`explain HOST KEY`", median_of_three(site, "explain", host, "app:url")
    yield "`render HOST`", site.imprint("render", host, site.home / "rendered")
    site.build()
    write(site.root, f"hosts/{host}.yml", host_file(3, rack=100))
    yield "`diff` of a one-host edit", site.imprint("diff")
    template = "common/root/etc/own0/t0.conf.j2"
    write(site.root, template, "edited\n" + (site.root / template).read_text())
    changed = site.imprint("diff")
    require(f"{hosts} of {hosts} hosts".encode() in changed.output, "every host in the diff")
    yield "`diff` of a template that every host has", changed
    yield "`build` of that change, with patches", site.build()
    checkins = site.home / "checkins"
    checkins.mkdir()
    yield (
        "`status`, with no check-ins",
        median_of_three(site, "status", "--mirror", site.mirror, "--checkins", checkins),
    )
    yield "`gc`", site.imprint("gc", "--mirror", site.mirror)
    write(site.root, "roles/all.yml", "")
    write(site.root, "domains/example.com/init.yml", "roles: [all]")
    listing = "{% for h in hosts('all') %}{{ h.facts.ip }} {{ h.name }}\n{% endfor %}"
    write(site.root, "domains/example.com/root/etc/hosts.j2", listing)
    yield (
        "`build`, with every host listed on every host",
        site.imprint("build", "--to", site.home / "listed"),
    )


def commands(hosts: int, setup: Setup) -> Iterator[Row]:
    for work, cost in each_command(fleet(setup, hosts), hosts):
        yield Row(work, seconds(cost.wall), times={"": cost.wall}, table=Table.SIZES, hosts=hosts)


def layouts(hosts: int, setup: Setup) -> Iterator[Row]:
    for name, generate in LAYOUTS.items():
        site = Site(setup, setup.scratch / name)
        generate(site.root, hosts)
        site.make_keys()
        check = site.imprint("check")
        require(f"{hosts} hosts checked".encode() in check.output, f"all {name} hosts")
        show = median_of_three(site, "show", host_name(0))
        times = {"show": show.wall, "check": check.wall, "build": site.build().wall}
        ours = ", ".join(map(seconds, times.values()))
        yield Row(
            f"{name}: `show HOST`, `check`, `build`",
            ours,
            times=times,
            table=Table.SIZES,
            hosts=hosts,
        )


def shape(work: str, costs: dict[str, Cost]) -> Row:
    def describe(step: str, cost: Cost) -> str:
        memory = f" in {cost.mebibytes:.0f} MiB" if cost.mebibytes else ""
        return f"{step} {seconds(cost.wall)}{memory}"

    ours = ", ".join(describe(step, cost) for step, cost in costs.items())
    return Row(
        work, ours, times={step: cost.wall for step, cost in costs.items()}, table=Table.SHAPES
    )


def fetch(setup: Setup, root: Path, *arguments: str, memory: bool = False) -> Cost:
    os.sync()
    return run(setup.fetch, "--root", root, *arguments, memory=memory)


def life_of_a_host(site: Site, mirror: str | None = None) -> dict[str, Cost]:
    root = site.enroll("h", mirror)
    on_host = partial(fetch, site.setup, root)
    costs = {"first switch": on_host("switch")}
    # The first poll reads again the files that were too new for their times to be trusted.
    on_host("switch")
    costs["nothing new"] = on_host("switch")
    write(site.root, "common/root/etc/d0/f0.conf", "edited\n")
    site.build()
    costs["one file changed"] = on_host("switch")
    require((root / "etc/d0/f0.conf").read_text() == "edited\n", "the edit on the host")
    costs["rollback"] = on_host("rollback")
    return costs


def many_files(setup: Setup) -> Iterator[Row]:
    site = one_host(setup, tree(50_000))
    yield shape(
        "50,000 files (200 MB) on one host", {"build": site.build(), **life_of_a_host(site)}
    )


def far_mirror(setup: Setup) -> Iterator[Row]:
    site = one_host(setup, tree(500))
    site.build()
    with far_away(site.mirror, 0.05) as url:
        yield shape("500 files from a mirror 50 ms away", life_of_a_host(site, url))


def big_file(setup: Setup) -> Iterator[Row]:
    site = one_host(setup, {"big": ""})
    with open(site.root / "common/root/big", "wb") as file:
        file.writelines(os.urandom(10_000_000) for _ in range(100))
    os.sync()
    built = site.build(memory=True)
    root = site.enroll("h")
    switched = fetch(setup, root, "switch", memory=True)
    run("cmp", site.root / "common/root/big", root / "big")
    yield shape("One file of 1 GB", {"build": built, "switch": switched})


def many_generations(setup: Setup) -> Iterator[Row]:
    site = one_host(setup, tree(500))
    site.build()
    root = site.enroll("h")
    for number in range(1000):
        write(site.root, "common/root/etc/counter", str(number))
        site.build()
        changed = run(setup.fetch, "--root", root, "switch")
    costs = {
        "nothing new": fetch(setup, root, "switch"),
        "one file changed": changed,
        "`list`": fetch(setup, root, "list"),
        "rollback to the first": fetch(setup, root, "rollback", "1"),
    }
    require((root / "etc/counter").read_text() == "0", "the first generation")
    yield shape("500 files after 1,000 generations", costs)


BENCHMARKS = [
    *(
        Benchmark(f"wide/{rows.__name__}-{hosts}", partial(rows, hosts), is_large=hosts > 1000)
        for hosts in (10, 1000, 10_000)
        for rows in (commands, layouts)
    ),
    Benchmark("wide/many-files", many_files),
    Benchmark("wide/far-mirror", far_mirror),
    Benchmark("wide/big-file", big_file, is_large=True),
    Benchmark("wide/many-generations", many_generations, is_large=True),
]
