"""What the generators of random inventories share."""

import json
from pathlib import Path
from random import Random

REFUSED = "refused"
CRASHED = "crashed"

# For each host, the part of `imprint show` to expect, or REFUSED or CRASHED.
Outcomes = dict[str, object]


class Bare(str):
    """A scalar that is written without quotes, for the reader to type."""


AWKWARD_SCALARS = [
    Bare(text)
    for text in [
        "yes",
        "No",
        "ON",
        "off",
        "oFF",
        "y",
        "n",
        "true",
        "False",
        "~",
        "null",
        "nULL",
        "0",
        "-7",
        "+3",
        "0644",
        "089",
        "0o17",
        "0x1F",
        "-0xa",
        "0b101",
        "1_000",
        "1,000",
        "12_",
        "1.5",
        "1.10",
        "1.",
        ".5",
        "-.5",
        "1e3",
        "1.0e+3",
        "1.5e-7",
        "1.0e+20",
        "1_0.5",
        "22:22",
        "1:02:03",
        "-1:30",
        "0:59",
        "8080:80",
        "1:30.5",
        "10.0.0.1",
        "1.2.3",
        "12345678901234567890123",
        "a:b",
        "word",
        "/usr/bin",
        "grüße",
    ]
]
TEXTS = [
    "alpha",
    "beta",
    "it's",
    'say "hi"',
    "two words",
    "",
    "back\\slash",
    "line\nbreak",
    "007",
    "#{x}",
    "süß",
]


def plain_scalar(rng: Random) -> object:
    return rng.choice(rng.choice([AWKWARD_SCALARS, TEXTS, [1, 2, 3, "alpha", "beta"]]))


def to_yaml(value: object, indent: str = "") -> str:
    if not isinstance(value, (dict, list)) or not value:
        return " " + (value if isinstance(value, Bare) else json.dumps(value, ensure_ascii=False))
    items = (
        [(f"{json.dumps(key)}:", item) for key, item in value.items()]
        if isinstance(value, dict)
        else [("-", item) for item in value]
    )
    return "".join(f"\n{indent}{lead}{to_yaml(item, indent + '  ')}" for lead, item in items)


def write(path: Path, document: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(document) if path.suffix == ".json" else to_yaml(document)
    path.write_text(text.lstrip() + "\n", encoding="utf-8")
