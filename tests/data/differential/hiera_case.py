"""Random Hiera 5 hierarchies, and what Puppet looks up in them."""

import json
import subprocess
from pathlib import Path
from random import Random

from case import Outcomes, plain_scalar, write

HOSTS = {"web1.example.com": ["web", "edge"], "db1.example.com": "db"}
LEVELS: list[dict[str, object]] = [
    {"path": "nodes/%{trusted.certname}.yaml"},
    {"paths": ["nodes/%{::hostname}.yaml", "zones/%{facts.site.zone}.yaml", "zones/%{unset}.yaml"]},
    {"mapped_paths": ["facts.tags", "tag", "tags/%{tag}.yaml"]},
    {"glob": "extra/**/*.yaml"},
    {"globs": ["extra/{b,a}.yaml", "zones/e?.yaml"]},
    {"path": "%{environment}.json", "data_hash": "json_data", "datadir": "json"},
    {"paths": ["os/%{facts.os.family}.yaml", "os/%{os.release.major}.yaml"]},
]
FILES = [
    "nodes/web1.example.com",
    "nodes/db1",
    "zones/eu",
    "zones/us",
    "tags/web",
    "tags/edge",
    "tags/db",
    "extra/a",
    "extra/b",
    "extra/a/c",
    "extra/z/y",
    "extra/a-b",
    "os/Debian",
    "os/12",
]
VARIABLES = [
    "facts.site.zone",
    "::hostname",
    "trusted.hostname",
    "trusted.domain",
    "environment",
    "facts.tags",
    "facts.os",
    "facts.cpus",
    "facts.virtual",
    "facts.unset",
    "unset.deeper",
    "facts.'dotted.name'",
    "facts.indirect",
    "scope('hostname')",
    "literal('%')",
]

# A key's first letter is its usual kind: scalar, list, map, or array of hashes. Most lookups point to
# an earlier key, so that cycles stay rare.
KEYS = ["s0", "l0", "m0", "s1", "a0", "l::one", "m::one", "s2", "m2"]
WORDS = ["a", "b", "c", "d"]


class Writer:
    """Writes the data of one hierarchy."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.earlier = KEYS
        # Puppet's knockouts delete from the list that they are walking, and skip items, where a nested
        # map has no map beneath it. So they come only near the top, and never with a value of the wrong kind.
        self.knockouts = self.chance(0.5)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def token(self) -> str:
        keys = KEYS if self.chance(0.01) else self.earlier
        looked_up = [
            *keys,
            "absent",
            *(f"{key}.s0" for key in keys if key[0] == "m"),
            *(f"{key}.0" for key in keys if key[0] == "l"),
        ]
        if self.chance(0.01):
            return self.rng.choice(
                ["%{alias('s0')}", "%{nonsense('x')}", "%{facts.cpus.x}", "%{facts..x}"]
            )
        if self.chance(0.5):
            return "%{" + self.rng.choice([*VARIABLES, "", "::", " hostname "]) + "}"
        function = self.rng.choice(["lookup", "hiera"])
        quote = self.rng.choice("'\"")
        return f"%{{{function}({quote}{self.rng.choice(looked_up)}{quote})}}"

    def scalar(self) -> object:
        if self.chance(0.3):
            return "".join(
                self.token() if self.chance(0.6) else self.rng.choice(["-", "%", "{", "}", "x"])
                for _ in range(3)
            )
        return self.rng.choice(["--", "--a"]) if self.chance(0.05) else plain_scalar(self.rng)

    def value(self, kind: str, depth: int) -> object:
        aliases = [key for key in self.earlier if key[0] == kind]
        if self.chance(0.06) and not (self.knockouts and kind == "m"):
            return self.rng.choice(
                [None, False, "other", ["a", ["b", "a"]], {}, {"s0": 1, "l0": ["b", "a", "b"]}]
            )
        if aliases and depth == 0 and self.chance(0.1):
            return f"%{{alias('{self.rng.choice(aliases)}')}}"
        if kind == "s":
            return self.scalar()
        if kind == "l":
            words = WORDS * 3 + (["--a", "--b", "--"] if self.knockouts and depth < 2 else [])
            return [self.rng.choice(words) for _ in range(self.rng.randrange(4))]
        if kind == "a":
            return [self.value("m", 2) for _ in range(self.rng.randrange(3))]
        keys = ["s0", "s1", "l0", "s%{hostname}", "m0"][: 5 if depth < 2 else 3]
        return {
            key: self.value(key[0], depth + 1)
            for key in self.rng.sample(keys, self.rng.randrange(len(keys)))
        }

    def merge(self, kind: str) -> object:
        deep = {
            "strategy": "deep",
            "knockout_prefix": "--",
            "merge_hash_arrays": True,
            "sort_merged_arrays": kind != "a",
        }
        usual = {
            "s": ["first", "unique"],
            "l": ["unique"],
            "m": ["hash", {"strategy": "hash"}],
            "a": ["unique"],
        }[kind]
        if self.chance(0.02):
            return self.rng.choice(["hash", "unique"])
        if self.chance(0.5):
            return {
                key: value for key, value in deep.items() if key == "strategy" or self.chance(0.5)
            }
        return self.rng.choice(usual)

    def data(self, share_with_options: float) -> dict[str, object]:
        data: dict[str, object] = {}
        for position, key in enumerate(KEYS):
            self.earlier = KEYS[:position]
            if self.chance(0.35):
                data[key] = self.value(key[0], 0)
        keys = [key for key in [*KEYS, "^l::", "^m.*[0-9]$"] if self.chance(share_with_options)]
        if keys:
            data["lookup_options"] = {
                key: {"merge": self.merge(key.lstrip("^")[0])} for key in keys
            }
        return data


def generate(rng: Random, site: Path) -> None:
    writer = Writer(rng)
    levels = [*rng.sample(LEVELS, rng.randint(1, 4)), {"path": "common.yaml"}]
    hierarchy = [{"name": f"level {number}", **level} for number, level in enumerate(levels)]
    write(
        site / "hiera.yaml",
        {"version": 5, "defaults": {"data_hash": "yaml_data"}, "hierarchy": hierarchy},
    )
    write(site / "data/common.yaml", writer.data(0.6))
    write(site / "json/production.json", writer.data(0.02))
    for name in FILES:
        if writer.chance(0.6):
            write(site / f"data/{name}.yaml", writer.data(0.02))
    for host, tags in HOSTS.items():
        facts = {
            "hostname": host.split(".")[0],
            "tags": tags,
            "site": {"zone": rng.choice(["eu", "us"])},
            "cpus": 4,
            "os": {"family": "Debian", "release": {"major": "12"}},
            "virtual": False,
            "dotted.name": 1.5,
            "indirect": "%{hostname}",
        }
        write(site / f"facts/{host}.yaml", facts)


def reference(sites: list[Path]) -> list[Outcomes]:
    driver = Path(__file__).with_name("puppet_lookup.rb")
    printed = subprocess.run(
        ["ruby", "-Eutf-8", driver, *sites], stdout=subprocess.PIPE, check=True
    ).stdout
    return [json.loads(line) for line in printed.splitlines()]
