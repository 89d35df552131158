"""make_hosts.py BINARIES FOLDER: stores hosts in each state, with their mirror and check-ins.

It needs root, a network namespace with only loopback, and a debug build of `fetch` for its fault hooks.
"""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from hosts_site import (
    COLLECTOR,
    ROLES,
    write_own_files,
    write_own_service,
    write_release,
    write_site,
)
from scratch import ENVIRONMENT, WORK, archive, binary, imprint, run, write

KILLED = -signal.SIGKILL
CHROOT = Path(__file__).resolve().with_name("chroot.sh")
ON_FLEET = ("--mirror", "mirror", "--checkins", "checkins")


def fetch(host: str, *arguments: str, stdin: str = "", code: int = 0, **variables: str) -> str:
    root = WORK / "hosts" / host
    command = [binary("fetch"), "--root", root, "--no-chroot"]
    if host == "daemon":
        command = ["unshare", "-rmu", CHROOT, root, binary("fetch")]
    return run(*command, *arguments, stdin=stdin, code=code, **variables)


def switch_with(host: str, control: str, lines: str, code: int) -> None:
    """Switches while the scripts that note one of `lines` do what `control` says: `kill` or `fail`."""
    path = f"hosts/{host}/{control}" if host == "daemon" else f"hosts/{control}"
    write(path, lines)
    fetch(host, "switch", code=code)
    (WORK / path).unlink()


def copy(host: str, target: str) -> None:
    shutil.rmtree(WORK / target, ignore_errors=True)
    (WORK / target).parent.mkdir(exist_ok=True)
    run("cp", "-a", f"hosts/{host}", target)


def keep_tree(generation: int) -> None:
    """Keeps what the role `web` makes of a host, without imprint's own files."""
    tree = f"trees/{generation}"
    copy("at-rest", tree)
    run("rm", "-rf", *(f"{tree}/{path}" for path in ("etc/imprint", "var/lib/imprint", "ran")))


def publish(version: str) -> None:
    write_release(version)
    imprint("build", "--to", "mirror")


def take_first_two_releases() -> None:
    for host in ROLES:
        (write_own_service if host == "daemon" else write_own_files)(f"hosts/{host}")
        fetch(
            host,
            "enroll",
            stdin=imprint("enroll", host, "--mirror", COLLECTOR.removesuffix("/checkins")),
        )
    keep_tree(0)
    for host in ROLES:
        fetch(host, "switch")
    keep_tree(1)
    publish("two")
    for host in ROLES:
        fetch(host, "switch")
    keep_tree(2)
    write("hosts/at-rest/etc/version", "a local edit\n")
    fetch("at-rest", "switch")
    shutil.copytree(WORK / "checkins", WORK / "older-checkins")


def take_third_release() -> None:
    publish("three")
    for host in ("at-rest", "rolled-back", "waiting-start-load", "waiting-post-load", "shared"):
        fetch(host, "switch")
    keep_tree(3)
    fetch("rolled-back", "rollback")
    fetch("shared", "rollback", "--only", "staging")
    fetch("held", "hold", "changing a disk")
    write("hosts/held/etc/version", "a local edit\n")
    fetch("held", "switch")
    switch_with("failed", "fail", "check three\n", 1)
    switch_with("degraded", "fail", "post three\npost two\n", 3)
    switch_with("daemon", "kill", "post three\n", KILLED)
    for name, line in {"early": "pre two\n", "owed": "post three\n"}.items():
        copy("interrupted", f"hosts/{name}")
        switch_with(name, "kill", line, KILLED)


def interrupt_commit() -> None:
    """Kills a switch at each disk operation in turn, and keeps three hosts from within its main commit."""
    root = WORK / "hosts/trial"

    def has(journal: str) -> bool:
        path = root / "var/lib/imprint" / journal
        return path.exists() and "/etc/version" in path.read_text()

    for number in itertools.count(1):
        copy("interrupted", "hosts/trial")
        fetch("trial", "switch", code=KILLED, IMPRINT_FAULT=f"kill:{number}")
        if has("journal.staging"):
            copy("trial", "hosts/staging")
        elif has("journal.committed"):
            is_mixed = (root / "etc/version").read_text() != (root / "srv/app/code").read_text()
            if is_mixed:
                copy("trial", "hosts/half-committed")
            copy("trial", "hosts/committed")
        elif (WORK / "hosts/committed").exists():
            break
    run("rm", "-r", "hosts/trial", "hosts/interrupted")


def send_forged_report() -> None:
    name = min(path.name for path in (WORK / "checkins").glob("[!.]*")).split(".")[0]
    try:
        urllib.request.urlopen(
            urllib.request.Request(f"{COLLECTOR}/{name}", b"forged", method="PUT")
        )
    except urllib.error.HTTPError:
        return
    sys.exit("the collector took a forged report")


def record_answers() -> None:
    for root in (WORK / "hosts").iterdir():
        answers = {
            command: json.loads(fetch(root.name, command, "--json"))
            for command in ("status", "list", "log")
        }
        write(f"answers/{root.name}.json", json.dumps(answers))
        (root / "ran").unlink(missing_ok=True)
    write(
        "answers/fleet.json",
        imprint("status", *ON_FLEET, "--memory", "memory", "--notify", "--json"),
    )


def main(out: Path) -> None:
    WORK.mkdir()
    write_site()
    publish("one")
    serve = [binary("imprint"), "-C", "site", "--key", "site.key", "serve", *ON_FLEET]
    with subprocess.Popen(serve, cwd=WORK, env=ENVIRONMENT, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            take_first_two_releases()
            take_third_release()
            interrupt_commit()
            send_forged_report()
            # The server looks for what to alert about once a second.
            time.sleep(3)
        finally:
            server.terminate()
    record_answers()
    folders = (
        "site",
        "mirror",
        "checkins",
        "older-checkins",
        "memory",
        "hosts",
        "trees",
        "answers",
    )
    archive(out / "hosts.tar.gz", "site.key", *folders)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
