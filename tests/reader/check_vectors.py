"""Checks reader.py against the test vectors. Usage: check_vectors.py tests/vectors"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from reader import Bundle, Json, Refused, parse_token


def open_case(folder: Path, case: Json, mirror: Path) -> Bundle:
    token = parse_token((folder / "tokens" / case["token"]).read_bytes())
    return Bundle(token, mirror, (folder / "heads" / case["head"]).read_bytes(), case["now"])


def outcome(folder: Path, case: Json, mirror: Path) -> Json:
    try:
        bundle = open_case(folder, case, mirror)
        files = {path: hashlib.sha256(body).hexdigest() for path, body in bundle.files().items()}
        return {"bundle": bundle.id, "files": files}
    except Refused as refusal:
        return {"refused": refusal.check}


def patches_apply(first: Bundle, second: Bundle) -> bool:
    bases = {
        pack: each["patch"]["from"] for pack, each in second.deliveries.items() if "patch" in each
    }
    same = [
        second.pack(pack, first.pack(base)) == second.pack(pack) for pack, base in bases.items()
    ]
    return bool(same) and all(same)


def flipped(folder: Path, case: Json, link: str) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        mirror = shutil.copytree(
            folder / "mirror", Path(scratch, "mirror"), copy_function=shutil.copyfile
        )
        path = mirror / "objects" / link[:2] / link[2:64]
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0xFF
        path.write_bytes(data)
        return outcome(folder, case, mirror)


def main(folder: Path) -> int:
    mirror = folder / "mirror"
    cases = json.loads((folder / "cases.json").read_bytes())
    results: list[bool] = []

    def check(name: str, got: object, expected: object) -> None:
        results.append(got == expected)
        if got != expected:
            print(f"FAILED {name}: expected {expected}, got {got}")

    for case in cases:
        expected = {field: case[field] for field in ("refused", "bundle", "files") if field in case}
        check(
            f"token {case['token']}, head {case['head']} at {case['now']}",
            outcome(folder, case, mirror),
            expected,
        )
    good = {case["head"]: case for case in cases if "bundle" in case}
    try:
        first, second = (open_case(folder, good[name], mirror) for name in ("first", "second"))
        check("the patch applies", patches_apply(first, second), True)
        pack = second.deliveries[second.content["scopes"][0]["packs"][0]]
        for name, link in (("bundle", second.link), ("pack", pack["link"])):
            check(
                f"a flipped byte in a {name}",
                flipped(folder, good["second"], link),
                {"refused": "object"},
            )
    except Refused as refusal:
        check("patch and flipped bytes", refusal, "no refusal")
    print(f"reader: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1], "format1")))
