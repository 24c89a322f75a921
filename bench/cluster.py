#!/usr/bin/env python3
"""The cost of doctor on 2,000 copies of a host with a simulated fabric, and of why on a 1 GB log: cluster.py ROOT."""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import BINARY, PROJECT, measure, on_fabric

sys.path.append(str(PROJECT / "demo"))
import capture_format as fmt  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    captures, host, log = Path(folder, "captures"), Path(folder, "host"), Path(folder, "log")
    captures.mkdir()
    on_fabric(20, ["sim", BINARY, "capture", "--fabric", "--interval", "1s", "-o", str(captures / "fabric")])
    subprocess.run([BINARY, "capture", "--root", sys.argv[1], "--interval", "1s", "-o", host], check=True)
    capture = fmt.read(host)
    for number in range(2000):
        fmt.write(captures / f"gpu{number:04}", capture | {"host": f"gpu{number:04}"})
    print("doctor, 2,000 hosts and their fabric:", measure([BINARY, "doctor", "--from", str(captures)], 1))
    block = (
        PROJECT / "demo/job.log"
    ).read_bytes() + b"[rank 3] step 4004 loss 0.002 lr 1e-4 tokens/s 51234 grad_norm 0.91\n" * 200
    with log.open("wb") as file:
        file.writelines([block] * (10**9 // len(block)))
    print("why, a 1 GB log:", measure([BINARY, "why", str(log), "--from", "demo"], 1))
