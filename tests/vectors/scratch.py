"""The scratch folder in which vectors are made, and the binaries that the first argument names."""

import subprocess
import sys
from pathlib import Path

# Tokens and host state hold the mirror's path, so it is a fixed and plain one.
WORK = Path("/tmp/imprint-vectors")
ENVIRONMENT = {"HOME": str(WORK / "home"), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def binary(name: str) -> Path:
    return Path(sys.argv[1]).resolve() / name


def run(*command: str | Path, stdin: str = "", code: int = 0, **variables: str) -> str:
    """Returns the standard output of a command that must exit with `code`."""
    done = subprocess.run(
        command,
        input=stdin,
        text=True,
        capture_output=True,
        check=False,
        env=ENVIRONMENT | variables,
        cwd=WORK,
    )
    if done.returncode != code:
        sys.exit(
            f"{command} exited with {done.returncode}, not {code}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def imprint(*arguments: str, stdin: str = "", code: int = 0) -> str:
    return run(
        binary("imprint"), "-C", "site", "--key", "site.key", *arguments, stdin=stdin, code=code
    )


def write(path: str, text: str, mode: int = 0o644) -> str:
    (WORK / path).parent.mkdir(parents=True, exist_ok=True)
    (WORK / path).write_text(text)
    (WORK / path).chmod(mode)
    return text


def archive(target: Path, *paths: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    run("tar", "--numeric-owner", "--sort=name", "-czf", target.resolve(), *paths)
