"""schemas.py IMPRINT: the editor schemas accept the example fleet, and refuse what `imprint check` would."""

import json
import subprocess
import sys
from pathlib import Path

from jsonschema import Draft7Validator
from ruamel.yaml import YAML

WRONG = [
    "packges: [vim]",
    "repositories: {main: {suite: b}}",
    "users: {a: {uid: many}}",
    "files: {/a: {mod: 644}}",
    "variables: {a: {type: integer}}",
    "steps: {a: {stage: late}}",
    "reboot: always",
    "switch: later",
]
RIGHT = [
    "",
    "roles: web",
    "repositories: {main: {url: 'https://a', suites: [b], components: c, key: d.asc}}",
    "{window: 'Sat 02:00-05:00 UTC', switch: in_window, reboot: when_needed}",
    "users: '${team}'",
    "users: {a: {uid: '${uid}', groups: sudo}}",
    "packages: [{name: git, version: 2.1}]",
]


def main(imprint: str) -> None:
    schemas = {
        name: json.loads(subprocess.check_output([imprint, "schema", name]))
        for name in ("layer", "settings")
    }
    for schema in schemas.values():
        Draft7Validator.check_schema(schema)
    layer, settings = (Draft7Validator(schema) for schema in schemas.values())
    load = YAML(typ="safe").load
    files = sorted(Path("site").rglob("*.yml"))
    for file in files:
        (settings if file.name == "imprint.yml" else layer).validate(load(file))
    for text in RIGHT:
        layer.validate(load(text))
    if accepted := [text for text in WRONG if layer.is_valid(load(text))]:
        sys.exit(f"the schema accepts {accepted}")
    print(f"schemas: {len(files) + len(RIGHT) + len(WRONG)} passed, 0 failed")


if __name__ == "__main__":
    main(sys.argv[1])
