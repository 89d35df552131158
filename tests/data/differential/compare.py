#!/usr/bin/env python3
"""Compare `imprint show` with a reference implementation on seeded random inventories.

    compare.py IMPRINT reclass|hiera COUNT [FIRST_SEED]

reclass needs PyPI's kapicorp-reclass. hiera needs Puppet 7, and a network namespace that has only
loopback (`unshare -rn`). The inventories of a failed run are kept.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from case import CRASHED, REFUSED, Outcomes

ABSENT = "<absent>"
# Agreeing that everything is an error would prove nothing.
LEAST_SHARE_WITH_VALUES = 0.4


def differences(want: object, got: object, at: str = "") -> Iterator[str]:
    if isinstance(want, dict) and isinstance(got, dict):
        for key in sorted(want.keys() | got.keys()):
            yield from differences(want.get(key, ABSENT), got.get(key, ABSENT), f"{at}/{key}")
    elif json.dumps(want, sort_keys=True) != json.dumps(got, sort_keys=True):
        yield f"{at}: want {json.dumps(want)[:200]}, got {json.dumps(got)[:200]}"


def disagreement(imprint: str, site: Path, host: str, want: object) -> str | None:
    run = subprocess.run(
        [imprint, "-C", site, "show", host, "--json"], capture_output=True, text=True, check=False
    )
    if run.returncode not in (0, 1):
        return f"imprint exited with {run.returncode}: {run.stderr}"
    if not isinstance(want, dict):
        return "only the reference refuses it" if want == REFUSED and run.returncode == 0 else None
    if run.returncode:
        return f"only imprint refuses it: {run.stderr[:400]}"
    shown = json.loads(run.stdout)
    return next(differences(want, {key: shown[key] for key in want}), None)


def main(imprint: str, kind: str, count: str, first_seed: str = "0") -> int:
    if kind == "reclass":
        from reclass_case import generate, reference
    else:
        from hiera_case import generate, reference
    scratch = Path(tempfile.mkdtemp(prefix=f"{kind}-differential-"))
    seeds = range(int(first_seed), int(first_seed) + int(count))
    sites = [scratch / str(seed) for seed in seeds]
    for seed, site in zip(seeds, sites, strict=True):
        generate(Random(seed), site)
    expected: list[Outcomes] = reference(sites)
    tally: Counter[str] = Counter()
    for site, outcomes in zip(sites, expected, strict=True):
        for host, want in outcomes.items():
            problem = disagreement(imprint, site, host, want)
            tally["differ" if problem else want if want in (REFUSED, CRASHED) else "values"] += 1
            if problem:
                print(f"{site} {host}: {problem}")
    print(
        f"{kind}: {len(sites)} inventories; {tally['values']} hosts have the same values, {tally[REFUSED]} are "
        f"refused by both, {tally[CRASHED]} crash the reference, {tally['differ']} differ"
    )
    if tally["differ"] or tally["values"] < LEAST_SHARE_WITH_VALUES * tally.total():
        return 1
    shutil.rmtree(scratch)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else __doc__)
