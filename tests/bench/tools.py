"""Three ways to bring two versions of a tree from a web server to a host.

Each publishes to `served/NAME`, a link that `offer` points at one version or the other. The peers only
swap a link on the host and check no signature; imprint verifies, and writes real files.
"""

import shutil
from pathlib import Path

from measure import Cost, Setup, Word, run
from sites import one_host, write

Version = dict[str, str]


class Tool:
    name: str

    def __init__(self, setup: Setup, url: str, versions: list[Version]) -> None:
        self.setup = setup
        self.home = setup.scratch / self.name
        self.link = setup.scratch / "served" / self.name
        self.url = f"{url}/{self.name}"
        self.home.mkdir()
        self.hosts = 0
        for number, files in enumerate(versions):
            for path, text in files.items():
                write(self.home / f"tree{number}", path, text)
            shutil.copytree(
                self.publish(number, files), self.home / f"version{number}", symlinks=True
            )

    def offer(self, version: int) -> None:
        self.link.unlink(missing_ok=True)
        self.link.symlink_to(self.home / f"version{version}")
        self.offered = version

    def new_host(self) -> None:
        self.hosts += 1
        self.root = self.home / f"host{self.hosts}"
        self.root.mkdir()

    def publish(self, number: int, files: Version) -> Path:
        raise NotImplementedError

    def switch(self) -> Cost:
        raise NotImplementedError

    def rollback(self) -> Cost:
        raise NotImplementedError

    def live(self) -> Path:
        return self.root / "current"


class Imprint(Tool):
    name = "imprint"
    memory = False

    def publish(self, number: int, files: Version) -> Path:
        if number == 0:
            self.site = one_host(self.setup, files)
        for path, text in files.items():
            write(self.site.root, f"common/root/{path}", text)
        self.site.build()
        if number == 0:
            self.token = self.site.imprint("enroll", "h", "--mirror", self.url).output
        return self.site.mirror

    def new_host(self) -> None:
        super().new_host()
        run(self.setup.fetch, "--root", self.root, "enroll", stdin=self.token)

    def switch(self) -> Cost:
        return run(self.setup.fetch, "--root", self.root, "switch", memory=self.memory)

    def rollback(self) -> Cost:
        return run(self.setup.fetch, "--root", self.root, "rollback", memory=self.memory)

    def live(self) -> Path:
        return self.root


class Ostree(Tool):
    name = "ostree"

    def publish(self, number: int, files: Version) -> Path:
        repository = self.home / "repository"
        run("ostree", "init", f"--repo={repository}", "--mode=archive")
        run(
            "ostree",
            "commit",
            f"--repo={repository}",
            "--branch=main",
            f"--tree=dir={self.home / f'tree{number}'}",
        )
        run(
            "ostree",
            "static-delta",
            "generate",
            f"--repo={repository}",
            *(["--empty"] if number == 0 else []),
            "main",
        )
        run("ostree", "summary", f"--repo={repository}", "--update")
        return repository

    def ostree(self, command: str, *arguments: Word) -> Cost:
        return run("ostree", command, f"--repo={self.root / 'repository'}", *arguments)

    def new_host(self) -> None:
        super().new_host()
        self.ostree("init", "--mode=bare")
        self.ostree("remote", "add", "--no-gpg-verify", "origin", self.url)
        self.held: list[int] = []

    def switch(self) -> Cost:
        cost = self.ostree("pull", "origin", "main")
        if self.offered in self.held:
            return cost
        self.held.append(self.offered)
        cost += self.ostree("checkout", "-H", "origin:main", self.root / str(self.offered))
        return cost + run("ln", "-sfn", str(self.offered), self.live())

    def rollback(self) -> Cost:
        """As its deployments do, it checks the commit out again."""
        return self.ostree("checkout", "-H", "origin:main^", self.root / "back") + run(
            "ln", "-sfn", "back", self.live()
        )


class Nix(Tool):
    name = "Nix"

    def nix(self, *command: Word) -> Cost:
        # A store path holds the store's own, so every host has it at one place in turn.
        store = self.home / "nix"
        options = (
            f"substituters = {self.url}\nrequire-sigs = false\nsync-before-registering = true\n"
            "build-users-group =\nexperimental-features = nix-command"
        )
        folders = {
            "NIX_STORE_DIR": store / "store",
            "NIX_STATE_DIR": store / "var",
            "NIX_LOG_DIR": store / "log",
            "HOME": store,
            "NIX_CONF_DIR": store,
        }
        return run(
            *command,
            env={
                "NIX_CONFIG": options,
                "NIX_REMOTE": "local",
                **{name: str(path) for name, path in folders.items()},
            },
        )

    def publish(self, number: int, files: Version) -> Path:
        path = self.nix("nix-store", "--add", self.home / f"tree{number}").output.decode().strip()
        self.paths = [*self.paths, path] if number else [path]
        self.nix("nix", "copy", "--to", f"file://{self.home / 'cache'}?compression=zstd", path)
        return self.home / "cache"

    def new_host(self) -> None:
        super().new_host()
        (self.home / "nix").rename(self.root / "earlier")
        self.nix("nix-store", "--init")

    def switch(self) -> Cost:
        """It is told the new path, so a poll costs it no request."""
        return self.nix("nix-env", "--profile", self.live(), "--set", self.paths[self.offered])

    def rollback(self) -> Cost:
        return self.nix("nix-env", "--profile", self.live(), "--rollback")
