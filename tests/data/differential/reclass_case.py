"""Random reclass inventories, and what Python reclass makes of them."""

import contextlib
import io
import json
from pathlib import Path
from random import Random

import yaml
from reclass import get_storage
from reclass.core import Core
from reclass.errors import ReclassException
from reclass.settings import Settings
from reclass.storage.memcache_proxy import MemcacheProxy

from case import CRASHED, REFUSED, Bare, Outcomes, plain_scalar, write

CLASSES = ["base", "app", "app.web", "app.db", "site.eu", "site.eu.rack", "site.us"]
NODES = ["web1", "web2.example.com", "db1"]
APPLICATIONS = ["nginx", "ntp", "ssh", "pg"]
SWITCHES = [
    "allow_none_override",
    "allow_scalar_over_dict",
    "allow_scalar_over_list",
    "allow_list_over_scalar",
    "allow_dict_over_scalar",
    "strict_constant_parameters",
    "ignore_overwritten_missing_references",
    "ignore_class_notfound",
    "compose_node_name",
    "class_mappings_match_path",
]
MAPPINGS = [
    "* base",
    "web* app.web",
    "eu/* site.eu",
    r"/^(web|db)\d/ app.\\1",
    "/^(?!web).*1$/ site.us",
]
QUERIES = [
    "exports:id",
    "exports:info:zone",
    "exports:info",
    "if exports:group == a",
    "exports:id if exports:group != self:group",
    "+AllEnvs exports:id",
    "if exports:id == 1 or exports:group == b and exports:info:zone != eu",
    "exports:group if self:group == exports:group AND exports:id != 2.0",
    "+IgnoreErrors exports:shaky",
    "exports:absent",
    "if exports:id == true",
]

# A key's first letter is its usual kind: scalar, list or map. Most references point to an earlier
# key, so that cycles stay rare.
KEYS = ["s0", "l0", "m0", "s1", "s2", "l1", "m1", "s3", "m2"]
INNER_KEYS = ["s0", "s1", "l0", "m0"]
# The only map that is referred to whole. It has no `~` or `=` inside, since whether reclass carries
# those through a reference depends on the order in which it happens to resolve.
SHARED_MAP = "m0"
# No class changes these. reclass prints its own objects for a container that has references inside a text.
FIXED = {
    "pick": "s0",
    "region": "eu",
    "fixed": {"list": ["a", 1, Bare("yes"), None, 1.5], "map": {"k": "it's"}},
    "rows": [{"x": 1}, {"x": 2}],
}


class Writer:
    """Writes the parameters of one file."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.earlier = KEYS
        self.marks = True

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def reference(self, kind: str) -> str:
        keys = KEYS if self.chance(0.005) else self.earlier
        paths = [key for key in keys if key[0] == kind and (kind != "m" or key == SHARED_MAP)]
        paths += [
            f"{key}:{inner}"
            for key in keys
            if key[0] == "m"
            for inner in INNER_KEYS[:3]
            if inner[0] == kind
        ]
        paths += {
            "s": ["region", "rows:1:x", "rows:-1:x", "_reclass_:name:short"],
            "l": ["fixed:list"],
            "m": ["fixed:map"],
        }[kind]
        if kind == "s" and "m0" in keys:
            paths += ["${pick}", "m0:${pick}"]
        path = self.rng.choice(["missing", "rows:0", "region:x"] if self.chance(0.01) else paths)
        return "${" + path + "}"

    def text(self) -> str:
        literals = [
            "a",
            " ",
            "-",
            "$",
            "{",
            "}",
            "]",
            "\\",
            "\\\\",
            "\\${x}",
            "-\\$[x]",
            "${fixed:list}",
            "${fixed:map}",
        ]
        pieces = [
            self.reference("s") if self.chance(0.5) else self.rng.choice(literals)
            for _ in range(self.rng.randint(2, 4))
        ]
        return "".join(pieces)

    def value(self, kind: str, depth: int) -> object:
        if self.chance(0.012):
            return self.rng.choice([None, "other", [1], {"s0": 1}])
        if self.chance(0.2):
            return self.reference(kind)
        if kind == "s":
            return self.text() if self.chance(0.2) else plain_scalar(self.rng)
        if kind == "l":
            return [
                self.value("m" if self.chance(0.15) else "s", 2)
                for _ in range(self.rng.randrange(3))
            ]
        keys = INNER_KEYS if depth < 2 else INNER_KEYS[:3]
        return {
            self.marked(key) if self.marks else key: self.value(key[0], depth + 1)
            for key in keys
            if self.chance(0.5)
        }

    def marked(self, key: str) -> str:
        return "~" + key if self.chance(0.06) else "=" + key if self.chance(0.01) else key

    def parameters(self) -> dict[str, object]:
        parameters = {}
        for position, key in enumerate(KEYS):
            self.earlier = KEYS[:position]
            self.marks = key != SHARED_MAP
            if self.chance(0.3):
                parameters[self.marked(key)] = self.value(key[0], 0)
        return parameters

    def entity(self, classes: list[str]) -> dict[str, object]:
        applications = self.rng.sample(APPLICATIONS, self.rng.randrange(3))
        return {
            "classes": self.rng.sample(classes, min(len(classes), self.rng.randrange(4)))
            + ["gone"] * self.chance(0.01),
            "applications": ["~" * self.chance(0.3) + name for name in applications],
            "parameters": self.parameters(),
        }


def base_class(rng: Random) -> dict[str, object]:
    def full(kind: str) -> object:
        if kind == "m":
            return {key: full(key[0]) for key in INNER_KEYS[:3]}
        return [plain_scalar(rng)] if kind == "l" else plain_scalar(rng)

    exports = {"id": "${id}", "group": "${group}", "info": {"zone": "${region}"}}
    return {"parameters": {**FIXED, **{key: full(key[0]) for key in KEYS}}, "exports": exports}


def relative(name: str, within: str) -> str:
    parent = within.rpartition(".")[0]
    return name.removeprefix(parent) if parent and name.startswith(parent + ".") else name


def generate(rng: Random, site: Path) -> None:
    writer = Writer(rng)
    config: dict[str, object] = {
        switch: writer.chance(0.5) for switch in SWITCHES if writer.chance(0.3)
    }
    if writer.chance(0.25):
        config["class_mappings"] = MAPPINGS[:1] + rng.sample(MAPPINGS[1:], 2)
    write(site / "reclass-config.yml", config)
    write(site / "classes/base.yml", base_class(rng))
    for position, name in enumerate(CLASSES[1:], 1):
        entity = writer.entity(
            [relative(other, name) if writer.chance(0.5) else other for other in CLASSES[:position]]
        )
        write(
            site
            / "classes"
            / (name.replace(".", "/") + rng.choice([".yml", ".yaml", "/init.yml"])),
            entity,
        )
    for number, name in enumerate(NODES):
        entity = writer.entity(CLASSES[1:] + ["site.${region}"])
        own: dict[str, object] = {"id": number, "group": rng.choice("ab"), **writer.parameters()}
        if writer.chance(0.3):
            own |= {f"q{n}": f"$[ {query} ]" for n, query in enumerate(rng.sample(QUERIES, 2))}
        entity |= {"classes": ["base", *entity["classes"]], "parameters": own}  # type: ignore[misc]
        if writer.chance(0.2):
            entity["environment"] = "lab"
        if writer.chance(0.1):
            entity["exports"] = {"shaky": "${id}" if writer.chance(0.5) else "${missing}"}
        write(site / "nodes" / rng.choice(["", "eu", "_hidden"]) / f"{name}.yml", entity)


def outcomes(site: Path) -> Outcomes:
    config = yaml.safe_load((site / "reclass-config.yml").read_text())

    def open_storage() -> MemcacheProxy:
        return get_storage(
            "yaml_fs",
            str(site / "nodes"),
            str(site / "classes"),
            config.get("compose_node_name", False),
        )

    names = sorted(open_storage().enumerate_nodes())
    found: Outcomes = {}
    for name in names:
        # reclass changes its cached classes as it merges, and lists nodes in the order of the disk.
        storage = open_storage()._real_storage
        storage.enumerate_nodes = lambda: names
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                node = Core(storage, config.get("class_mappings"), Settings(config)).nodeinfo(name)
            shown = {
                "roles": node["applications"],
                "parameters": node["parameters"],
                "facts": {"classes": node["classes"]},
            }
            text = json.dumps(shown)
            found[name] = CRASHED if "<reclass.values." in text else json.loads(text)
        except ReclassException:
            found[name] = REFUSED
        except Exception:  # noqa: BLE001 - a crash of reclass, of any kind, is an outcome
            found[name] = CRASHED
    return found


def reference(sites: list[Path]) -> list[Outcomes]:
    return [outcomes(site) for site in sites]
