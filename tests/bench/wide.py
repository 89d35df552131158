"""Every command and layout at three sizes, and unusual shapes. These have no peer: they look for what grows too fast."""
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from layouts import LAYOUTS
from measure import FETCH, Cost, median, require, run, seconds
from servers import far_away
from sites import Site, fleet, host_file, host_name, one_host, tree, write


def lines(scratch: Path, quick: bool) -> Iterator[str]:
    sizes = [10, 1000] if quick else [10, 1000, 10_000]
    table: dict[str, list[str]] = defaultdict(list)
    for hosts in sizes:
        for work, cost in [*commands(scratch / f"native{hosts}", hosts), *layouts(scratch, hosts)]:
            table[work].append(cost)
    yield f"\n| Hosts | {' | '.join(f'{hosts:,}' for hosts in sizes)} |\n|---|{'---|' * len(sizes)}"
    yield from (f"| {work} | {' | '.join(costs)} |" for work, costs in table.items())
    yield "\n| Shape | Time |\n|---|---|"
    for shape in [many_files, far_mirror] if quick else [many_files, far_mirror, big_file, many_generations]:
        yield f"| {shape.__doc__} | {shape(scratch / shape.__name__)} |"


def quickly(site: Site, *arguments: str | Path) -> str:
    return seconds(median(site.imprint(*arguments) for _ in range(3)).wall)


def commands(home: Path, hosts: int) -> Iterator[tuple[str, str]]:
    site, host = fleet(home, hosts), host_name(3)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        run("git", "-C", site.root, "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", *words)
    yield "`check`", quickly(site, "check")
    yield "`show HOST`", quickly(site, "show", host)
    yield "`explain HOST KEY`", quickly(site, "explain", host, "app:url")
    yield "`render HOST`", seconds(site.imprint("render", host, home / "rendered").wall)
    site.build()
    write(site.root, f"hosts/{host}.yml", host_file(3, rack=100))
    yield "`diff` of a one-host edit", seconds(site.imprint("diff").wall)
    write(site.root, "common/root/etc/own0/t0.conf.j2", "edited\n" + (site.root / "common/root/etc/own0/t0.conf.j2").read_text())
    changed = site.imprint("diff")
    require(f"{hosts} of {hosts} hosts".encode() in changed.output, "every host in the diff")
    yield "`diff` of a template that every host has", seconds(changed.wall)
    yield "`build` of that change, with patches", seconds(site.build().wall)
    (home / "checkins").mkdir()
    yield "`status`, with no check-ins", quickly(site, "status", "--mirror", site.mirror, "--checkins", home / "checkins")
    yield "`gc`", seconds(site.imprint("gc", "--mirror", site.mirror).wall)
    write(site.root, "roles/all.yml", "")
    write(site.root, "domains/example.com/init.yml", "roles: [all]")
    write(site.root, "domains/example.com/root/etc/hosts.j2", "{% for h in hosts('all') %}{{ h.facts.ip }} {{ h.name }}\n{% endfor %}")
    yield "`build`, with every host listed on every host", seconds(site.imprint("build", "--to", home / "listed").wall)


def layouts(scratch: Path, hosts: int) -> Iterator[tuple[str, str]]:
    for name, generate in LAYOUTS.items():
        site = Site(scratch / f"{name}{hosts}")
        generate(site.root, hosts)
        site.make_keys()
        require(f"{hosts} hosts checked".encode() in (check := site.imprint("check")).output, f"all {name} hosts")
        times = [quickly(site, "show", host_name(0)), seconds(check.wall), seconds(site.build().wall)]
        yield f"{name}: `show HOST`, `check`, `build`", ", ".join(times)


def fetch(root: Path, *arguments: str, memory: bool = False) -> Cost:
    os.sync()
    return run(FETCH, "--root", root, *arguments, memory=memory)


def life_of_a_host(site: Site, path: str, mirror: str | None = None) -> str:
    root = site.enroll("h", mirror)
    first, _, idle = (fetch(root, "switch") for _ in range(3))
    write(site.root, f"common/root/{path}", "edited\n")
    site.build()
    changed = fetch(root, "switch")
    require((root / path).read_text() == "edited\n", "the edit on the host")
    costs = {"first switch": first, "nothing new": idle, "one file changed": changed, "rollback": fetch(root, "rollback")}
    return ", ".join(f"{step} {seconds(cost.wall)}" for step, cost in costs.items())


def many_files(home: Path) -> str:
    """50,000 files (200 MB) on one host"""
    site = one_host(home, tree(50_000))
    return f"build {seconds(site.build().wall)}, {life_of_a_host(site, 'etc/d0/f0.conf')}"


def far_mirror(home: Path) -> str:
    """500 files from a mirror 50 ms away"""
    site = one_host(home, tree(500))
    site.build()
    with far_away(site.mirror, 0.05) as url:
        return life_of_a_host(site, "etc/d0/f0.conf", url)


def big_file(home: Path) -> str:
    """One file of 1 GB"""
    site = one_host(home, {"big": ""})
    with open(site.root / "common/root/big", "wb") as file:
        for _ in range(100):
            file.write(os.urandom(10_000_000))
    os.sync()
    built = site.build(memory=True)
    switched = fetch(root := site.enroll("h"), "switch", memory=True)
    run("cmp", site.root / "common/root/big", root / "big")
    return ", ".join(f"{step} {seconds(cost.wall)} in {cost.mebibytes:.0f} MiB" for step, cost in [("build", built), ("switch", switched)])


def many_generations(home: Path) -> str:
    """500 files after 1,000 generations"""
    site = one_host(home, tree(500))
    site.build()
    root = site.enroll("h")
    for number in range(1000):
        write(site.root, "common/root/etc/counter", str(number))
        site.build()
        changed = run(FETCH, "--root", root, "switch")
    costs = {"nothing new": fetch(root, "switch"), "one file changed": changed, "`list`": fetch(root, "list"), "rollback to the first": fetch(root, "rollback", "1")}
    require((root / "etc/counter").read_text() == "0", "the first generation")
    return ", ".join(f"{step} {seconds(cost.wall)}" for step, cost in costs.items())
