"""make_mirrors.py BINARIES FOLDER: stores a mirror with its site and keys at three points of its history."""

import shutil
import sys
from pathlib import Path

from scratch import WORK, archive, binary, imprint, run, write

SETTINGS = (
    "name: history\nexpires: 36500d\nrollout: {waves: [web1, rest]}\ncheckin: {overdue: 36500d}\n"
)
# The tests make commits of an earlier date, which must count as older.
COMMITTED = "2031-01-01T00:00:00Z"


def on_mirror(*arguments: str, code: int = 0) -> str:
    return imprint(*arguments, "--mirror", "mirror", code=code)


def commit(motd: str) -> None:
    write("site/common/root/etc/motd", f"{motd}\n")
    git = ["git", "-C", "site", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init", "-q")
    run(*git, "add", "-A")
    run(
        *git,
        "commit",
        "-qm",
        f"Say {motd}",
        GIT_COMMITTER_DATE=COMMITTED,
        GIT_AUTHOR_DATE=COMMITTED,
    )


def publish(motd: str, code: int = 0) -> None:
    commit(motd)
    on_mirror("build", code=code)


def store(target: Path) -> None:
    write("log.json", on_mirror("log", "--json"))
    keys = sorted(path.name for path in WORK.glob("*.key"))
    archive(target, "--exclude=.git", "site", "mirror", "tokens", "log.json", *keys)


def make_history() -> None:
    write("site/imprint.yml", SETTINGS)
    imprint("keys", "new")
    imprint("keys", "add", "recovery", "safe", "--to", "recovery.key")
    for part in ("status", "refresher"):
        imprint("keys", "export", part, "--to", f"{part}.key")
    secret = imprint("secret", "encrypt", stdin="a secret")
    write(
        "site/common/init.yml",
        f'files: {{/etc/key: {{content: "${{key}}"}}}}\nparameters:\n  key: {secret}',
    )
    hosts = ("web1", "web2", "web3")
    for host in hosts:
        write(f"site/hosts/{host}.yml", "")
    publish("one")
    for host in hosts:
        write(f"tokens/{host}", on_mirror("enroll", host))
    publish("two")
    on_mirror("revoke", "web3")
    write("tokens/web3-again", on_mirror("enroll", "web3"))
    imprint("keys", "rotate")
    publish("three")
    publish("bad")
    on_mirror("revert")
    on_mirror("refresh", "--expires", "40000d")


def main(out: Path) -> None:
    WORK.mkdir()
    make_history()
    store(out / "reverted.tar.gz")

    commit("four")
    (WORK / "checkins").mkdir()
    on_mirror("rollout", "--checkins", "checkins", "--timeout", "1s", code=1)
    store(out / "rollout.tar.gz")

    on_mirror("build", "--override-rollout")
    imprint("keys", "add", "signer", "second", "--to", "second.key")
    imprint("keys", "threshold", "2", code=3)
    run(binary("imprint"), "-C", "site", "--key", "second.key", "keys", "sign")
    publish("five", code=3)
    store(out / "proposal.tar.gz")
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
