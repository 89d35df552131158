"""Seeded, synthetic sites."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from measure import Cost, Setup, Word, run

WORDS = [
    "access",
    "agent",
    "audit",
    "backlog",
    "buffer",
    "cache",
    "client",
    "cluster",
    "daemon",
    "domain",
    "engine",
    "filter",
    "index",
    "journal",
    "limit",
    "listen",
    "log",
    "max",
    "min",
    "mode",
    "path",
    "peer",
    "policy",
    "pool",
    "port",
    "proxy",
    "queue",
    "retry",
    "server",
    "shard",
    "size",
    "socket",
    "spool",
    "timeout",
    "worker",
]
ROLES = 20


def write(root: Path, path: str, text: str) -> None:
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text)


def settings(random: Random, size: int) -> str:
    """Text that looks, and compresses, like a configuration file."""
    lines = []
    while size > 0:
        value = random.choice(
            [
                random.randrange(65536),
                random.choice(WORDS),
                "/var/" + "/".join(random.sample(WORDS, 2)),
            ]
        )
        lines.append(
            "# " + " ".join(random.sample(WORDS, 8))
            if random.random() < 0.25
            else f"{'_'.join(random.sample(WORDS, 2))} = {value}"
        )
        size -= len(lines[-1]) + 1
    return "\n".join(lines) + "\n"


@cache
def tree(count: int) -> dict[str, str]:
    """Files of about 4 KB, in a folder for each eight or so."""
    random = Random(count)
    return {
        f"etc/d{n % (count * 3 // 25 or 1)}/f{n}.conf": settings(
            random, random.randrange(1000, 7000)
        )
        for n in range(count)
    }


def host_name(number: int) -> str:
    return f"host{number:06}.example.com"


def host_file(number: int, rack: int = 0) -> str:
    facts = f"{{ip: 10.{number >> 16}.{number >> 8 & 255}.{number & 255}, rack: r{rack or number % 97}}}"
    return f"os: debian/12\nenvironment: prod\nroles: [role{number % ROLES}]\nfacts: {facts}\nparameters:\n  app: {{id: {number}}}\n"


def template(random: Random) -> str:
    values = ["host.name", "host.facts.ip", "app.id", "app.port", "host.facts.rack", "app.url"]
    return "".join(
        f"{settings(random, 140)}{random.choice(WORDS)} = {{{{ {value} }}}}\n" for value in values
    )


@cache
def layer_files() -> tuple[dict[str, str], dict[str, str]]:
    """The common templates, and the files of all roles."""
    random = Random(1)
    templates = {f"root/etc/own{n % 5}/t{n}.conf.j2": template(random) for n in range(50)}
    paths = (
        f"role{role}/root/etc/role/d{n % 15}/r{n}.conf" for role in range(ROLES) for n in range(150)
    )
    return templates, {path: settings(random, random.randrange(1000, 7000)) for path in paths}


def write_layers(
    root: Path,
    common: str = "common",
    roles: str = "roles",
    ending: str = "",
    *,
    templates: bool = True,
) -> None:
    """300 common files, 150 for each role, and 50 templates that read a host's own values."""
    template_files, role_files = layer_files()
    for path, text in tree(300).items():
        write(root, f"{common}/root/{path}{ending}", text)
    for path, text in template_files.items() if templates else []:
        write(root, f"{common}/{path}", text)
    for path, text in role_files.items():
        write(root, f"{roles}/{path}{ending}", text)


@dataclass
class Site:
    """A folder that has the site, its key file and its mirror."""

    setup: Setup
    home: Path

    @property
    def root(self) -> Path:
        return self.home / "site"

    @property
    def mirror(self) -> Path:
        return self.home / "mirror"

    def imprint(self, *arguments: Word, memory: bool = False) -> Cost:
        environment = {
            "XDG_STATE_HOME": str(self.home / "state"),
            "XDG_CACHE_HOME": str(self.home / "cache"),
        }
        return run(
            self.setup.imprint,
            "-C",
            self.root,
            "--key",
            self.home / "key",
            *arguments,
            memory=memory,
            env=environment,
        )

    def make_keys(self) -> "Site":
        write(self.root, "imprint.yml", "name: bench\n")
        self.imprint("keys", "new")
        return self

    def build(self, *, memory: bool = False) -> Cost:
        return self.imprint("build", "--to", self.mirror, memory=memory)

    def enroll(self, name: str, mirror: Word | None = None) -> Path:
        root = self.home / "machine"
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        run(
            self.setup.fetch,
            "--root",
            root,
            "enroll",
            stdin=self.imprint("enroll", name, "--mirror", mirror or self.mirror).output,
        )
        return root


def fleet(setup: Setup, hosts: int) -> Site:
    site = Site(setup, setup.scratch / f"fleet{hosts}")
    write_layers(site.root)
    write(
        site.root,
        "common/init.yml",
        "parameters:\n  app: {port: 80, url: 'http://${host:name}:${app:port}/'}\n",
    )
    for role in range(ROLES):
        write(
            site.root,
            f"roles/role{role}/init.yml",
            f"parameters:\n  app: {{port: {8000 + role}}}\n",
        )
    for number in range(hosts):
        write(site.root, f"hosts/{host_name(number)}.yml", host_file(number))
    return site.make_keys()


def one_host(setup: Setup, files: dict[str, str]) -> Site:
    site = Site(setup, setup.scratch / "one-host")
    write(site.root, "hosts/h.yml", "")
    for path, text in files.items():
        write(site.root, f"common/root/{path}", text)
    return site.make_keys()
