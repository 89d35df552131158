"""Running commands and timing them."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
Word = str | Path


@dataclass
class Cost:
    wall: float = 0
    cpu: float = 0
    mebibytes: float = 0
    output: bytes = b""
    errors: str = ""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.wall + other.wall,
            self.cpu + other.cpu,
            max(self.mebibytes, other.mebibytes),
            other.output,
        )


def run(
    *command: Word, memory: bool = False, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> Cost:
    """Fails unless the command succeeds. Peak memory needs `time` in between, or it would be this process's."""
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin)
        given.seek(0)
        words = [*(["/usr/bin/time", "-f", "%M"] if memory else []), *map(str, command)]
        files = [
            (os.POSIX_SPAWN_DUP2, file.fileno(), number)
            for number, file in enumerate([given, out, err])
        ]
        environment = {**os.environ, **(env or {})}
        started = time.perf_counter()
        _, status, usage = os.wait4(
            os.posix_spawnp(words[0], words, environment, file_actions=files), 0
        )
        wall = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        errors = err.read().decode(errors="replace")
        if status:
            raise subprocess.SubprocessError(f"{' '.join(words)} failed:\n{errors}")
        mebibytes = int(errors.split()[-1]) / 1024 if memory else 0
        return Cost(wall, usage.ru_utime + usage.ru_stime, mebibytes, out.read(), errors)


def median(costs: Iterable[Cost]) -> Cost:
    each = list(costs)
    middle = [
        statistics.median(getattr(cost, name) for cost in each)
        for name in ("wall", "cpu", "mebibytes")
    ]
    return Cost(*middle)


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"wrong result: {what}")


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


class Table(Enum):
    PEERS = auto()
    SIZES = auto()
    SHAPES = auto()


@dataclass
class Row:
    work: str
    ours: str
    theirs: str = ""
    ratio: float | None = None
    goal: str = ""
    peer: str = ""
    """Set for a ratio against another tool, which is what the chart shows."""
    times: dict[str, float] = field(default_factory=dict)
    """The seconds that `ours` states, for comparing builds. A single one needs no name."""
    table: Table = Table.PEERS
    hosts: int = 0
    """The column, in the table of sizes."""
    is_skipped: bool = False


def timed_row(work: str, ours: float, peer: str, theirs: float, goal: str) -> Row:
    return Row(
        work, seconds(ours), f"{peer} {seconds(theirs)}", theirs / ours, goal, peer, {"": ours}
    )


def lone_row(work: str, ours: float, goal: str = "") -> Row:
    return Row(work, seconds(ours), goal=goal, times={"": ours})


@dataclass
class Setup:
    scratch: Path
    """An empty folder."""
    binaries: Path
    quick: bool
    with_peers: bool
    """Without them, only each row's `times` count."""

    @property
    def imprint(self) -> Path:
        return self.binaries / "imprint"

    @property
    def fetch(self) -> Path:
        return self.binaries / "fetch"


@dataclass
class Benchmark:
    """Rows that share their input, and so run together."""

    name: str
    rows: Callable[[Setup], Iterable[Row]]
    is_large: bool = False
