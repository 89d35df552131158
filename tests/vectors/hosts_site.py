"""The site that the stored hosts follow through three releases, and what each host had before it."""

import os
import shutil

from scratch import WORK, imprint, write

COLLECTOR = "http://127.0.0.1:8470/checkins"
SETTINGS = f"""name: hosts
expires: 36500d
checkin:
  url: {COLLECTOR}
  overdue: 36500d
  notify: echo "$IMPRINT_EVENT" $(cut -d' ' -f1) >>../alerts
"""
# The roles that each host has in the third release. In the first two it has only the first of them.
ROLES = {
    "at-rest": ["web"],
    "held": ["web"],
    "rolled-back": ["web"],
    "failed": ["web"],
    "degraded": ["web"],
    "interrupted": ["web"],
    "waiting-start-load": ["web", "before"],
    "waiting-post-load": ["web", "after"],
    "peer": ["web", "db"],
    "daemon": ["daemon"],
    "shared": [],
}
WEB = """files:
  /etc/private: {content: "ours\\n", mode: 0644, owner: "0:0"}
  /etc/editor: {link: VERSION}
  /etc/obsolete: {absent: true}
  /etc/kept: {content: "VERSION\\n", keep: true}
  /etc/repo: {content: "VERSION\\n", early: true}
  /etc/key: {content: "${key}"}
  MORE
dirs:
  /srv/data: {mode: MODE}
  /srv/app: {source: app/, atomic: true}
services:
  app: {reload: [/etc/version]}
steps:
  schema: {run: 'echo schema >>"$IMPRINT_ROOT/ran" # VERSION', once: true}
  watch: {run: 'echo watch >>"$IMPRINT_ROOT/ran"', on_change: [/etc/version]}
checks:
  well: {run: '"$IMPRINT_SCRIPTS/note" check', retries: 0}
"""
FIRST_ONLY = '/etc/dropped: {content: "ours\\n"}\n  /etc/left: {content: "ours\\n", keep: true}'
LATER = '/etc/later: {content: "ours\\n"}'
# Notes its first argument in /ran. Files beside the host's folder can make it fail, or kill the second argument.
NOTE = """#!/bin/sh
line="$1 $(cat "$IMPRINT_ROOT/etc/version" 2>/dev/null || echo none)"
! grep -qsx "$line" "$IMPRINT_ROOT/../kill" || { kill -9 "$2"; exit; }
echo "$line" >>"$IMPRINT_ROOT/ran"
! grep -qsx "$line" "$IMPRINT_ROOT/../fail"
"""
FIX = '#!/bin/sh\necho fix >>"$IMPRINT_ROOT/ran"\ncp "$IMPRINT_STAGE/etc/version" "$IMPRINT_STAGE/etc/fixed"\n'
INIT_SCRIPT = """#!/bin/sh
case $1 in
    status) test -e /running || exit 3 ;;
    stop) rm /running && echo "app $1" >>/ran ;;
    *) touch /running && echo "app $1" >>/ran ;;
esac
"""


def step(name: str, more: str) -> str:
    return f"""steps:\n  {name}: {{run: 'echo {name} >>"$IMPRINT_ROOT/ran"', {more}}}\n"""


def write_site() -> None:
    write("site/imprint.yml", SETTINGS)
    imprint("keys", "new")
    write(
        "site/common/init.yml",
        f"parameters:\n  key: {imprint('secret', 'encrypt', stdin='a secret')}",
    )
    for role in ("web", "daemon"):
        write(f"site/roles/{role}/scripts/note", NOTE, 0o755)
        for name in ("pre", "post", "install", "uninstall"):
            write(
                f"site/roles/{role}/scripts/{name}",
                f'#!/bin/sh\nexec "$IMPRINT_SCRIPTS/note" {name} $PPID\n',
                0o755,
            )
    write("site/roles/web/scripts/fix", FIX, 0o755)
    write("site/roles/daemon/init.yml", "services:\n  app: {reload: [/etc/version]}\n")
    write("site/roles/db/init.yml", step("start", ""))
    write("site/roles/before/init.yml", step("join", "after: [db/start], stage: start_load"))
    write("site/roles/after/init.yml", step("join", "after: [db/start]"))
    for environment in ("prod", "staging"):
        write(f"site/environments/{environment}.yml", "assign: {shop: [shared]}\n")


def write_release(version: str) -> None:
    mode = {"one": "0755", "two": "0750", "three": "0751"}[version]
    role = WEB.replace("MORE", FIRST_ONLY if version == "one" else LATER)
    write("site/roles/web/init.yml", role.replace("VERSION", version).replace("MODE", mode))
    shutil.rmtree(WORK / "site/roles/web/app", ignore_errors=True)
    for path in (
        "root/etc/version",
        "root/etc/hosts.part",
        "root/etc/resolv.conf",
        "app/code",
        f"app/only-{version}",
    ):
        write(f"site/roles/web/{path}", f"{version}\n")
    write("site/roles/daemon/root/etc/version", f"{version}\n")
    write(
        "site/roles/shop/init.yml",
        f'files:\n  "/etc/shop-${{host:environment}}": {{content: {version}}}\n',
    )
    for host, roles in ROLES.items():
        write(
            f"site/hosts/{host}.yml",
            f"roles: [{', '.join(roles if version == 'three' else roles[:1])}]\n",
        )


def write_own_files(root: str) -> None:
    """Something of the host's own at each path that the role `web` comes to manage."""
    modes = {"private": 0o600, "editor": 0o640, "obsolete": 0o600, "dropped": 0o640}
    for name in (
        "private",
        "editor",
        "obsolete",
        "dropped",
        "kept",
        "left",
        "later",
        "repo",
        "hosts",
    ):
        write(f"{root}/etc/{name}", f"the host's own {name}\n", modes.get(name, 0o644))
    os.chown(WORK / root / "etc/private", 1000, 1000)
    (WORK / root / "etc/resolv.conf").symlink_to("../run/resolv.conf")
    for path in ("run/resolv.conf", "srv/data/table", "srv/app/code", "srv/app/stray"):
        write(f"{root}/{path}", "the host's own\n")
    (WORK / root / "srv/data").chmod(0o700)
    (WORK / root / "var/lib").mkdir(parents=True)


def write_own_service(root: str) -> None:
    """A System V service that is enabled and running."""
    write(f"{root}/etc/init.d/app", INIT_SCRIPT, 0o755)
    write(f"{root}/running", "")
    (WORK / root / "etc/rc2.d").mkdir()
    (WORK / root / "etc/rc2.d/S01app").symlink_to("../init.d/app")
