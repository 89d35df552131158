"""make.py BINARIES FOLDER: writes the test vectors of the format that these binaries use."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

from scratch import WORK, binary, imprint, run, write

DAY = 86_400
ROLE = """packages: [nginx]
files: {/etc/gone: {absent: true}, /etc/link: {link: motd}, /etc/key: {content: "${token}"}}
dirs: {/srv/web: {mode: 0750}}
"""
WEB_FILES = {
    "/etc/" + "long-name-" * 12: "a name that needs a second tar header\n",
    "/etc/grüße": "not ASCII\n",
    "/etc/empty": "",
    "/etc/lines": "".join(
        f"{hashlib.sha256(bytes([number])).hexdigest()}\n" for number in range(200)
    ),
}
# The role's template gives this, which is big enough to travel in two pieces.
BIG = "".join(str(digit) * 1_000_000 for digit in range(5))


def fetch(*arguments: str, stdin: str = "") -> str:
    return run(binary("fetch"), "--root", "host", "--no-chroot", *arguments, stdin=stdin)


def enroll(name: str, host: str) -> str:
    return write(f"tokens/{name}", imprint("enroll", host, "--mirror", "mirror"))


def publish(name: str, web_files: dict[str, str]) -> tuple[str, dict[str, object]]:
    """Returns the head, and what web1 is to get from it."""
    for path, text in web_files.items():
        write(f"site/roles/web/root{path}", text)
    imprint("build", "--to", "mirror")
    token = enroll(name, "web1")
    if name == "first":
        fetch("enroll", stdin=token)
    fetch("switch")
    texts = {
        **web_files,
        "/etc/motd": "web1\n",
        "/etc/hosts": "192.0.2.1 web1\n",
        "/etc/key": "a secret",
        "/opt/big": BIG,
    }
    files = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in texts.items()}
    outcome = {"bundle": json.loads(fetch("status", "--json"))["bundle"], "files": files}
    return write(f"heads/{name}", (WORK / "mirror/head").read_text()), outcome


def write_site() -> None:
    write("site/imprint.yml", "name: vectors\nexpires: 36500d\n")
    write("site/common/root/etc/motd.j2", "{{ host.name }}\n")
    write("site/roles/web/root/etc/hosts.part", "192.0.2.1 web1\n")
    write(
        "site/roles/web/root/opt/big.j2",
        "{% for digit in range(5) %}{{ digit | string * 1000000 }}{% endfor %}",
    )
    write("site/roles/web/scripts/uninstall", '#!/bin/sh\ntouch "$IMPRINT_ROOT/uninstalled"\n')
    write("site/hosts/web1.yml", "roles: [web]\n")
    write("host/etc/motd", "before imprint\n")
    imprint("keys", "new")
    write(
        "site/roles/web/init.yml",
        f"{ROLE}parameters:\n  token: {imprint('secret', 'encrypt', stdin='a secret')}",
    )


def main(out: Path) -> None:
    WORK.mkdir()
    write_site()
    first, first_outcome = publish("first", WEB_FILES)
    write("site/hosts/extra.yml", "")
    enroll("extra", "extra")
    imprint("keys", "rotate")
    for number in range(31):
        write(f"site/hosts/spare{number}.yml", "")
    imprint("build", "--to", "mirror")
    write("heads/between", (WORK / "mirror/head").read_text())
    second, second_outcome = publish(
        "second", {**WEB_FILES, "/etc/lines": WEB_FILES["/etc/lines"] + "one more\n"}
    )
    imprint("refresh", "--mirror", "mirror", "--expires", "40000d")
    renewed = write("heads/renewed", (WORK / "mirror/head").read_text())

    title, statement, _ = second.splitlines(keepends=True)
    now = json.loads(statement)["created"]
    expires = json.loads(statement)["expires"]
    write("heads/unsigned", title + statement)
    write("heads/altered", second.replace(f'"expires":{expires}', f'"expires":{expires + 1}'))
    write("heads/other-fleet", second.replace('"vectors"', '"others"'))
    write("heads/old-signer", title + statement + first.splitlines(keepends=True)[2])
    write("heads/cut-short", second[:-20])
    write("heads/misplaced-renewal", (WORK / "heads/between").read_text() + renewed[len(second) :])
    cases = [
        ("first", "first", now, first_outcome),
        ("first", "second", now, second_outcome),
        ("second", "second", expires, second_outcome),
        ("second", "renewed", expires + DAY, second_outcome),
        ("second", "second", expires + 1, {"refused": "expired"}),
        ("first", "misplaced-renewal", expires + DAY, {"refused": "expired"}),
        ("second", "first", now, {"refused": "keys"}),
        ("second", "between", now, {"refused": "serial"}),
        ("first", "unsigned", now, {"refused": "signature"}),
        ("first", "altered", now, {"refused": "signature"}),
        ("first", "old-signer", now, {"refused": "signature"}),
        ("first", "other-fleet", now, {"refused": "fleet"}),
        ("first", "cut-short", now, {"refused": "format"}),
        ("extra", "first", now, {"refused": "not-in-release"}),
    ]
    rows = [
        json.dumps({"token": token, "head": head, "now": time, **outcome}, ensure_ascii=False)
        for token, head, time, outcome in cases
    ]
    write("cases.json", "[\n" + ",\n".join(rows) + "\n]\n")
    subprocess.run(
        ["tar", "-C", WORK / "host", "--numeric-owner", "-czf", WORK / "host.tar.gz", "."],
        check=True,
    )
    (WORK / "site.key").rename(WORK / "key")
    shutil.copytree(
        WORK, out, ignore=lambda folder, _: ["host", "home"] if Path(folder) == WORK else []
    )
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
