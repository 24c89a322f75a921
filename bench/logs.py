#!/usr/bin/env python3
"""The cost of why on many failing pairs: logs.py TOPOLOGY. The log is invented."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import BINARY, measure

PAIRS = 3700


def failing_pairs(topology: str) -> str:
    listing = subprocess.run([BINARY, "fabric", "discover", "--json", "--from", topology], capture_output=True).stdout
    names = [node["name"].split() for node in json.loads(listing)["nodes"] if node["kind"] != "switch"]
    hosts = sorted({name[0] for name in names if len(name) == 2})
    chance = random.Random(1)
    line = "{}:1:2 [0] x.cc:1 NCCL WARN NET/IB : Got completion from peer {}<4> with error 12, opcode 0\n"
    pairs: set[tuple[str, ...]] = set()
    while len(pairs) < PAIRS:
        pairs.add(tuple(chance.sample(hosts, 2)))
    return "".join(line.format(*pair) for pair in sorted(pairs))


with tempfile.TemporaryDirectory() as folder:
    log = Path(folder, "log")
    log.write_text(failing_pairs(sys.argv[1]))
    doctor = measure([BINARY, "doctor", "--from", sys.argv[1]], 5)
    why = measure([BINARY, "why", str(log), "--from", sys.argv[1]], 5)
    print(f"doctor: {doctor}")
    print(f"why, {PAIRS:,} pairs: {why}; {why.seconds / doctor.seconds:.1f}x doctor's time", flush=True)
