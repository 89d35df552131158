"""A seeded reclass inventory in which a node has 25 classes and about 1,000 values.

About one value in seven holds a reference: to the node, to a shared class, or through another reference.
"""

from pathlib import Path
from random import Random

import yaml

from sites import WORDS, host_name, write

PLATFORM_CLASSES = 4
SERVICES = 200
SERVICES_IN_A_ROLE = 17
ROLES = 50
REGIONS = 12
STAGES = ["dev", "test", "prod"]
SHARE_OF_REFERENCES = 0.16
REFERENCES = [
    "${machine:name}",
    "${machine:address}:9100",
    "/var/log/${machine:name}/${stage:name}.log",
    "${region:resolver}",
    "https://${region:name}.example.com/${stage:name}",
    "${capacity:${stage:name}:workers}",
    "${platform0:section0:port}",
]

Document = dict[str, object]


def value(random: Random) -> object:
    if random.random() < SHARE_OF_REFERENCES:
        return random.choice(REFERENCES)
    path = "/opt/" + "/".join(random.sample(WORDS, 2))
    return random.choice(
        [random.randrange(100_000), random.random() < 0.5, random.choice(WORDS), path]
    )


def sections(random: Random, count: int) -> Document:
    """Twelve values in each section: a port, a list of three, and eight others."""

    def section() -> Document:
        others = {f"{word}_setting": value(random) for word in random.sample(WORDS, 8)}
        return {
            "port": random.randrange(1024, 65536),
            "allow": [value(random) for _ in range(3)],
            **others,
        }

    return {f"section{number}": section() for number in range(count)}


def role(random: Random, name: str) -> Document:
    """It changes a port of each service that it includes, and adds to a list."""
    services = random.sample(range(SERVICES), SERVICES_IN_A_ROLE)
    changes = {f"service{n}": {"section0": {"port": 8000 + n, "allow": [name]}} for n in services}
    return {
        "classes": ["common", *(f"service.s{n}" for n in services)],
        "applications": [name],
        "parameters": changes,
    }


def classes(random: Random) -> dict[str, Document]:
    capacity = {stage: {"workers": 4**number} for number, stage in enumerate(STAGES)}
    platform = [f"platform.p{number}" for number in range(PLATFORM_CLASSES)]
    found: dict[str, Document] = {
        "common": {"classes": platform, "parameters": {"capacity": capacity}}
    }
    for number in range(PLATFORM_CLASSES):
        found[f"platform/p{number}"] = {"parameters": {f"platform{number}": sections(random, 3)}}
    for number in range(SERVICES):
        found[f"service/s{number}"] = {"parameters": {f"service{number}": sections(random, 4)}}
    for number in range(ROLES):
        found[f"role/r{number}"] = role(random, f"role{number}")
    for number in range(REGIONS):
        region = {"name": f"region{number}", "resolver": f"10.{number}.0.53", **sections(random, 1)}
        found[f"region/r{number}"] = {"parameters": {"region": region}}
    for stage in STAGES:
        found[f"stage/{stage}"] = {"parameters": {"stage": {"name": stage}}}
    return found


def write_inventory(root: Path, nodes: int) -> Path:
    random = Random(1)
    for name, document in classes(random).items():
        write(root, f"classes/{name}.yml", yaml.safe_dump(document))
    for number in range(nodes):
        own = [
            f"role.r{random.randrange(ROLES)}",
            f"region.r{number % REGIONS}",
            f"stage.{random.choice(STAGES)}",
        ]
        machine = {"name": host_name(number), "address": f"10.100.{number >> 8}.{number & 255}"}
        write(
            root,
            f"nodes/{host_name(number)}.yml",
            yaml.safe_dump({"classes": own, "parameters": {"machine": machine}}),
        )
    return root
