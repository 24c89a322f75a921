#!/usr/bin/env python3
"""The cost of each input at a usual size and at ten times that: scaling.py. All of them are invented."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import BINARY, LAB, PROJECT, measure

sys.path.append(str(PROJECT / "demo"))
import capture_format as fmt  # noqa: E402


def topology(path: Path, times: int) -> None:
    """44-port switches give 10.6 times the links of 20-port ones."""
    path.write_bytes(subprocess.check_output([LAB / "fattree", "20" if times == 1 else "44"]))


def names(path: Path, times: int) -> None:
    path.write_text("".join(f'{guid:#018x} "node{guid}"\n' for guid in range(20_000 * times)))


def settings(path: Path, times: int) -> None:
    path.write_text("".join(f'[[adapter]]\nname = "mlx5_{number}"\n' for number in range(200 * times)))


def log(path: Path, times: int) -> None:
    errors = (PROJECT / "demo/job.log").read_text()
    progress = "[rank 3] step 4004 loss 0.002 lr 1e-4 tokens/s 51234\n" * 2000
    path.write_text("".join(errors.replace("gpu022", f"gpu{number}") + progress for number in range(200 * times)))


def captures(path: Path, times: int) -> None:
    path.mkdir()
    capture = fmt.read(PROJECT / "demo/demo.capture")
    for sample in capture["samples"]:
        del sample["fabric"]
    for number in range(200 * times):
        fmt.write(path / f"gpu{number}", capture | {"host": f"gpu{number}"})


INPUTS: list[tuple[Callable[[Path, int], None], list[str]]] = [
    (topology, ["fabric links --from {0}", "doctor --from {0} --since {0}", "report --from {0} -o {0}.html"]),
    (names, ["fabric links --from demo --node-name-map {0}"]),
    (settings, ["doctor --from demo --settings {0}"]),
    (log, ["why {0} --from demo"]),
    (captures, ["doctor --from {0} --hosts gpu[0-{1}]", "status --from {0}", "counters --from {0}", "qps --from {0}"]),
]

with tempfile.TemporaryDirectory() as folder:
    for make, commands in INPUTS:
        paths = {times: Path(folder, f"{make.__name__}-{times}") for times in (1, 10)}
        for times, path in paths.items():
            make(path, times)
        for command in commands:
            usual, large = (
                measure([BINARY, *command.format(path, 200 * times - 1).split()]) for times, path in paths.items()
            )
            print(
                f"{make.__name__}, {command.split(' --')[0].format('LOG')}: {usual}; ten times as large takes",
                f"{large.seconds / usual.seconds:.1f}x the time",
                f"and {large.megabytes / usual.megabytes:.1f}x the memory",
                flush=True,
            )
