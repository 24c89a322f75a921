#!/usr/bin/env python3
"""The cost of doctor on a sysfs tree, and of qps on large captures: host.py ROOT."""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import BINARY, PROJECT, measure

sys.path.append(str(PROJECT / "demo"))
import capture_format as fmt  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    saved = Path(folder, "capture")
    subprocess.run([BINARY, "capture", "--root", sys.argv[1], "-o", saved], check=True, stdout=subprocess.DEVNULL)
    print("doctor --since:", measure([BINARY, "doctor", "--root", sys.argv[1], "--since", str(saved)], 51))
    capture = fmt.read(saved)
    for count in (10_000, 100_000):
        ends = (fmt.connection(n, ("192.0.2.1", n % 65536), ("192.0.2.2", 7174)) for n in range(count))
        capture["samples"][0]["host"]["adapters"][0]["files"] |= {
            "netlink/qp": fmt.dump(
                fmt.QP_TABLE, (fmt.queue_pair(n, fmt.RC, fmt.RTS, 1000 + n % 64, n) for n in range(count))
            ),
            "netlink/cm_id": fmt.dump(fmt.CM_ID_TABLE, ends),
        }
        del capture["samples"][0]["host"]["adapters"][1:]
        fmt.write(saved, capture)
        for flags in (list[str](), ["--json"]):
            print(
                f"qps {' '.join(flags)}, {count:,} queue pairs:", measure([BINARY, "qps", "--from", str(saved), *flags])
            )
