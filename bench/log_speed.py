#!/usr/bin/env python3
"""Times why beside ripgrep on large invented logs: log_speed.py [MEGABYTES [SHAPE...]]"""

import json
import random
import string
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import BINARY, PROJECT, measure

RANKS = 4096
PEER = ["rg", "-ci", "error|warn|fail|timeout|exception|abort"]
FAILED = (PROJECT / "demo/job.log").read_text()
SAMPLES = PROJECT / "tests/samples/logs"
chance = random.Random(1)
WORDS = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(5000)]

Shape = Callable[[int, int], str]


def clock(number: int) -> str:
    return f"10:{number // 60000 % 60:02}:{number // 1000 % 60:02}"


def training(number: int, rank: int) -> str:
    return (
        f"[rank{rank}]: 2026-01-05 {clock(number)},123 INFO Epoch: [4] [{number}/5004] eta: 0:12:01 lr: 0.0001 "
        f"loss: {chance.random():.4f} (1.3) time: 0.41 max memory: 51234\n"
    )


def start_up(number: int, rank: int) -> str:
    return (
        f"gpu{rank // 8:03}:{4100 + rank}:4161 [{rank % 8}] NCCL INFO Channel {number % 64:02}/0 : "
        f"{rank}[7] -> {rank + 1}[0] [send] via NET/IB/0/GDRDMA\n"
    )


def serving(number: int, rank: int) -> str:
    head = f"\x1b[1;36m(APIServer pid={41 + rank % 8})\x1b[0;0m INFO 01-05 {clock(number)} [logger.py:43] "
    request = f"{chance.getrandbits(128):032x}"
    return head + chance.choice(
        [
            f"Added request chatcmpl-{request}.\n",
            f"Received request chatcmpl-{request}: params: SamplingParams(n=1, temperature=0.7, max_tokens=512)\n",
            f"Avg prompt throughput: {number % 999}.1 tokens/s, Running: {number % 64} reqs, KV cache usage: 3.1%\n",
        ]
    )


def prompts(number: int, rank: int) -> str:
    """No two lines have the same shape."""
    return f"INFO 01-05 {clock(number)} [logger.py:43] prompt: '{' '.join(chance.choices(WORDS, k=24))}'\n"


def container(number: int, rank: int) -> str:
    line = {"log": training(number, rank), "stream": "stdout", "time": f"2026-01-05T{clock(number)}.123456789Z"}
    return json.dumps(line, separators=(",", ":")) + "\n"


def errors(number: int, rank: int) -> str:
    return (
        f"{rank}: gpu{rank // 8:03}:4100:4177 [1] transport/net_ib.cc:2466 NCCL WARN NET/IB: Got completion from peer "
        f"198.51.{number % 200}.17<{number % 60000}> with status={chance.choice([5, 5, 12])} opcode=0 len=0 "
        "vendor err 129 (Recv) hca mlx5_1\n"
    )


def tracebacks(number: int, rank: int) -> str:
    lines = (SAMPLES / "torch-asleep.log").read_text().splitlines(keepends=True)
    return "".join(line.replace("rank0", f"rank{rank}") for line in lines if line.startswith("[rank0]"))


def distinct_errors(number: int, rank: int) -> str:
    return f"[rank{rank}]: ERROR could not parse {' '.join(chance.choices(WORDS, k=12))}\n"


SHAPES: list[Shape] = [training, start_up, serving, prompts, container, errors, tracebacks, distinct_errors]


def write(path: Path, shape: Shape, size: int, ranks: range) -> None:
    """Repeats 20 MB, which is more than any cache of shapes holds."""
    parts: list[str] = []
    length = 0
    while length < min(size, 20_000_000):
        parts.append(shape(len(parts), ranks[len(parts) % len(ranks)]))
        length += len(parts[-1])
    block = "".join(parts).encode()
    with path.open("wb") as file:
        for _ in range(max(1, size // len(block))):
            file.write(block)
        if 0 in ranks:
            file.write(FAILED.encode())


def compare(name: str, path: Path, size: int) -> None:
    peer = measure([*PEER, str(path)], 5)
    why = measure([BINARY, "why", str(path), "--from", "demo"], 5)
    print(f"{name}: {why.seconds / peer.seconds:.1f}x rg; {size / why.seconds / 1e6:.0f} MB/s; {why}", flush=True)


size = int(sys.argv[1]) * 10**6 if sys.argv[1:] else 10**9
for shape in [shape for shape in SHAPES if shape.__name__ in sys.argv[2:] or not sys.argv[2:]]:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "log"), shape, size, range(RANKS))
        compare(shape.__name__, Path(folder, "log"), size)
    if shape in (training, errors):
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(RANKS):
                write(Path(folder, f"rank{rank}.log"), shape, size // RANKS, range(rank, rank + 1))
            compare(f"{shape.__name__} in {RANKS:,} files", Path(folder), size)
