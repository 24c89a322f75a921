#!/usr/bin/env python3
"""Sweeps of a simulated fat tree against infiniband-diags: fabric.py [SWITCH_PORTS]. The default is 20."""

import json
import re
import subprocess
import sys
from pathlib import Path

from timing import BINARY, measure, on_fabric


def compare(way: str, ours: str, peer: str | None, **environment: str) -> None:
    own = measure([way, BINARY, "fabric", *ours.split()], 11 if peer else 3, WIRE_STATS="stats.json", **environment)
    line = f"{way:4} {ours} {' '.join(environment)}: {own}"
    if way == "wire":
        stats = json.loads(Path("stats.json").read_text())
        line += "".join(f", {stats[key]} {key}" for key in ("mads", "overruns", "sets"))
    if peer:
        theirs = measure([way, *peer.split()], 1, **environment)
        line += f"; {peer} {theirs.seconds:.2f} s: {theirs.seconds / own.seconds:.1f}x"
    print(line, flush=True)


def main(size: int) -> None:
    works = {"discover": "ibnetdiscover", "errors": "ibqueryerrors", "counters": "ibqueryerrors --counters"}
    for way in ("wire", "sim") if size <= 20 else ("wire",):
        for ours, peer in works.items():
            compare(way, ours, peer if size <= 20 else None)
    if size <= 20:
        compare("wire", "discover --format ibnetdiscover", "ibnetdiscover")
        switches = subprocess.check_output(["sim", "ibswitches"], text=True, stderr=subprocess.DEVNULL)
        compare("wire", "counters", None, WIRE_SILENT_LIDS=",".join(re.findall(r"lid (\d+)", switches)[::97][:5]))
        compare("wire", "discover", "ibnetdiscover", WIRE_LOSS="0.001")


if sys.argv[1:2] == ["--inside"]:
    main(int(sys.argv[2]))
else:
    ports = sys.argv[1] if sys.argv[1:] else "20"
    on_fabric(int(ports), [str(Path(__file__).resolve()), "--inside", ports])
