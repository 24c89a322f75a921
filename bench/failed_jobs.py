#!/usr/bin/env python3
"""`why --jobs` on invented weeks of a cluster: failed_jobs.py [WEEKS_OF_EACH_KIND], or failed_jobs.py speed

Users differ in how often they fail, repeat their bugs, and get the lowest free hosts, as Slurm gives them.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from servers import sacct
from timing import BINARY, measure

WEEK = 7 * 86400 - 3600
CONTROLS = ["only random failures", "one user's bug on one host", "a partition that fails more", "large jobs"]
FAULTS = ["a host that fails half its jobs", "a host that fails a fifth, by the network", "large jobs and an adapter"]


@dataclass
class User:
    name: str
    failure_rate: float
    sizes: list[int]
    is_in_partition: bool
    # The runs that its present bug will yet spoil.
    spoilt: int = 0


def retry_line(host: int, peer: int, adapter: int) -> str:
    return (
        f"n{host:04}:7:7 [0] NCCL WARN NET/IB : Got completion from peer n{peer:04}<4711> with status=12 opcode=0 "
        f"len=0 vendor err 129 (Recv) hca mlx5_{adapter}\n"
    )


def week(kind: str, seed: int, folder: Path, hosts: int = 200, jobs: int = 3000) -> tuple[str, str]:
    """Returns a PATH with its sacct, and the host at fault if the kind has one."""
    chance, is_large = random.Random(f"{kind} {seed}"), kind.startswith("large")
    bad, begin = chance.randrange(1, hosts * 3 // 4), int(time.time()) - WEEK
    sizes = [[150, 190]] if is_large else [[1], [1, 2, 4], [4, 8], [8, 16, 32]]
    users = [User(f"u{n}", chance.betavariate(1, 10), chance.choice(sizes), n % 5 == 0) for n in range(30)]
    jobs = 200 if is_large else jobs
    free_at = [0] * hosts
    rows: list[list[object]] = []
    for number in range(1, jobs + 1):
        user = chance.choice(users)
        size, start = chance.choice(user.sizes), begin + WEEK * number // (jobs + 30)
        is_apart = kind == CONTROLS[2] and user.is_in_partition
        allowed = range(hosts - 40, hosts) if is_apart else range(hosts - 40 * (kind == CONTROLS[2]))
        used = sorted(sorted(allowed, key=lambda host: max(free_at[host], start))[:size])
        name, log = f"sweep{number}" if user.name < "u2" else "train", ""
        if chance.random() < 0.02:
            user.spoilt = chance.randint(2, 12)
        has_failed = user.spoilt > 0 or chance.random() < user.failure_rate + 0.3 * is_apart
        user.spoilt -= user.spoilt > 0
        if kind == CONTROLS[1] and user.name == "u7" and chance.random() < 0.5:
            used, has_failed = [bad], True
        if len(used) > 1 and chance.random() < (0.2 if is_large else 0.02):
            one, other = chance.sample(used, 2)
            log = retry_line(used[0] if chance.random() < 0.3 else one, other, chance.randrange(8))
        if bad in used and kind == FAULTS[0]:
            has_failed |= chance.random() < 0.5
        elif bad in used and len(used) > 1 and kind in FAULTS and chance.random() < (0.05 if is_large else 0.2):
            other = chance.choice([host for host in used if host != bad])
            log = retry_line(bad, other, 3) if chance.random() < 0.5 else retry_line(other, bad, 3)
        length = chance.randint(1, 30) * WEEK // (jobs + 30)
        for host in used:
            free_at[host] = start + length
        if log:
            (folder / f"{number}.out").write_text(log)
        ending = ["FAILED", "1:0"] if has_failed or log else ["COMPLETED", "0:0"]
        names = ",".join(f"n{host:04}" for host in used)
        output = folder / (f"{number}.out" if log else "none")
        rows.append([number, number, name, user.name, *ending, start, start + length, names, output])
    return sacct(folder / "bin", rows), f"n{bad:04}" if kind in FAULTS else ""


def suspects(path: str) -> list[list[str]]:
    run = subprocess.run([BINARY, "why", "--jobs", "7d", "--json"], env={"PATH": path}, capture_output=True)
    return [[subject["host"] for subject in suspect["subjects"]] for suspect in json.loads(run.stdout)["suspects"]]


if sys.argv[1:] == ["speed"]:
    with tempfile.TemporaryDirectory() as temporary:
        path, _ = week(FAULTS[0], 1, Path(temporary), 1000, 50_000)
        failed = Path(path, "table").read_text().count("FAILED")
        print(
            f"{failed:,} failed jobs of 50,000, on 1,000 hosts: {measure([BINARY, 'why', '--jobs', '7d'], PATH=path)}"
        )
    sys.exit()
weeks = int(sys.argv[1]) if sys.argv[1:] else 100
for kind in CONTROLS + FAULTS:
    first, others = 0, 0
    for seed in range(weeks):
        with tempfile.TemporaryDirectory() as temporary:
            path, bad = week(kind, seed, Path(temporary))
            named = suspects(path)
        first += bool(named) and bad in named[0]
        others += any(bad not in hosts for hosts in named)
    found = f"first in {first} of {weeks}, " if kind in FAULTS else ""
    print(f"{kind}: {found}a sound host named in {others} of {weeks}")
