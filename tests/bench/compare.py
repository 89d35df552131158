"""Timing two builds of imprint in turn, to see whether the newer one is slower."""

import os
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import Benchmark, Setup, seconds
from report import heading, line

TOLERATED_RATIO = 1.1


def best_times(
    benchmark: Benchmark, folders: list[Path], rounds: int, *, quick: bool
) -> list[dict[str, float]]:
    """For each folder of binaries, the least time of each figure. Other work only ever adds to a time."""
    samples: list[dict[str, list[float]]] = [defaultdict(list) for _ in folders]
    order = list(zip(folders, samples, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(rounds):
            for folder, times in order:
                os.sync()
                setup = Setup(
                    Path(tempfile.mkdtemp(dir=scratch)), folder, quick=quick, with_peers=False
                )
                for row in benchmark.rows(setup):
                    if row.is_skipped:
                        times.setdefault(f"{row.work}: {row.ours}", [])
                    for name, time in row.times.items():
                        times[f"{row.work}{f': {name}' if name else ''}"].append(time)
            # Neither build is always the one that follows the other's writes.
            order.reverse()
    return [{name: min(each, default=0) for name, each in times.items()} for times in samples]


def builds(chosen: list[Benchmark], old: Path, new: Path, rounds: int, *, quick: bool) -> int:
    """Prints each time of both builds. The exit code is 1 if any has grown by more than is tolerated."""
    print(heading(["Benchmark", "Work", "Old", "New", "New / old"]), flush=True)
    ratios: list[float] = []
    for benchmark in chosen:
        before, after = best_times(benchmark, [old, new], rounds, quick=quick)
        for name, time in before.items():
            if not time:
                print(line([benchmark.name, name, "", "", ""]), flush=True)
                continue
            ratios.append(after[name] / time)
            verdict = f"{ratios[-1]:.2f}{' SLOWER' * (ratios[-1] > TOLERATED_RATIO)}"
            print(
                line([benchmark.name, name, seconds(time), seconds(after[name]), verdict]),
                flush=True,
            )
    slower = sum(ratio > TOLERATED_RATIO for ratio in ratios)
    print(f"\n{slower} of {len(ratios)} times are more than {TOLERATED_RATIO - 1:.0%} longer")
    return 1 if slower else 0
