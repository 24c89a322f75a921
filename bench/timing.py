"""Times commands side by side."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("RDMASCOPE", str(PROJECT / "target/release/rdmascope"))
LAB = PROJECT / "tests/lab"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    code: int

    def __str__(self) -> str:
        return f"{self.seconds:.4g} s, {self.cpu_seconds:.2f} s of CPU, {self.megabytes:.1f} MB, exit {self.code}"


def measure(command: list[str], runs: int = 3, /, **environment: str) -> Cost:
    """The median time, and the peak memory as GNU time sees it."""
    times = []
    with tempfile.NamedTemporaryFile("r") as usage:
        for _ in range(runs):
            timed = ["/usr/bin/time", "-q", "-f", "%M %U %S", "-o", usage.name, *command]
            started = time.perf_counter()
            done = subprocess.run(
                timed, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            times.append(time.perf_counter() - started)
            if done.returncode > 128:
                raise RuntimeError(f"{command} died of signal {done.returncode - 128}, so its time means nothing")
        kilobytes, user, system = map(float, usage.read().split())
    return Cost(statistics.median(times), user + system, kilobytes / 1000, done.returncode)


def on_fabric(size: int, command: list[str]) -> None:
    """Runs a command beside a simulated fat tree."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net").write_bytes(subprocess.check_output([LAB / "fattree", str(size)]))
        subprocess.run([LAB / "fabric", "net", *command], cwd=folder, check=True)
