#!/usr/bin/env python3
"""Runs seeded Gloo jobs with planted faults, and keeps their dumps: torch_jobs.py FOLDER [JOBS] [FIRST_SEED]

Run it with a Python that has PyTorch. The ranks meet through a file, and talk on loopback. hung_jobs.py scores them.
"""

import importlib
import json
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

os.environ |= {"TORCH_FR_BUFFER_SIZE": "2000", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
torch: Any = importlib.import_module("torch")
dist: Any = importlib.import_module("torch.distributed")

# The sizes of the tensor-parallel groups, the data-parallel ones and the pipelines.
SHAPES = [(1, 4, 1), (1, 7, 1), (2, 2, 1), (2, 4, 1), (4, 2, 1), (3, 2, 1), (1, 3, 2), (2, 2, 2), (1, 2, 3)]
HANGS = ["sleep", "two sleep", "early exit", "kill", "freeze", "other operation", "other size", "skip"]
FAULTS = [*HANGS, "straggler", "straggler", "none", "none"]
STEPS, QUIET_SECONDS = 25, 4


@dataclass
class Job:
    shape: tuple[int, int, int]
    fault: str
    culprits: list[int]
    step: int
    # Before which of a step's calls the fault strikes, as a share of them.
    place: float
    delay: float
    # A rank whose call has failed ends, as under a launcher, or else stays.
    exits_on_error: bool

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]


def plan(seed: int) -> Job:
    chance = random.Random(seed)
    shape, fault = chance.choice(SHAPES), FAULTS[seed % len(FAULTS)]
    job = Job(shape, fault, [], chance.randint(8, 20), chance.random(), chance.uniform(0.04, 0.15), seed % 5 < 2)
    job.culprits = sorted(chance.sample(range(job.size), {"none": 0, "two sleep": 2}.get(fault, 1)))
    return job


def groups_of(job: Job) -> dict[str, list[list[int]]]:
    tensor, data, _ = job.shape
    by_purpose: dict[str, list[list[int]]] = {}
    for purpose, stride, size in zip(["tp", "dp", "pp"], [1, tensor, tensor * data], job.shape, strict=True):
        firsts = [rank for rank in range(job.size) if rank // stride % size == 0]
        if 1 < size < job.size:
            by_purpose[purpose] = [[first + stride * index for index in range(size)] for first in firsts]
    return by_purpose


def calls_of_a_step(job: Job, rank: int) -> list[Callable[[str], object]]:
    """Each takes the fault that changes it, if any."""
    own: dict[str, tuple[Any, list[int]]] = {}
    for purpose, groups in groups_of(job).items():
        for members in groups:
            group = dist.new_group(members, group_desc=purpose)
            if rank in members:
                own[purpose] = group, members

    def collective(purpose: str, operation: str, size: int) -> Callable[[str], object]:
        group, members = own.get(purpose, (None, list(range(job.size))))

        def call(fault: str) -> object:
            data = torch.ones(size * (2 if fault == "other size" else 1))
            if fault == "other operation":
                return dist.reduce(data, members[0], group=group)
            if operation == "all_gather":
                return dist.all_gather([data.clone() for _ in members], data, group=group)
            if operation == "broadcast":
                return dist.broadcast(data, members[0], group=group)
            return dist.all_reduce(data, group=group)

        return call

    calls = []
    if "pp" in own:
        calls.append(collective("pp", "broadcast", 512))
    if "tp" in own:
        calls += [collective("tp", "all_gather", 128), collective("tp", "all_reduce", 256)]
    return [*calls, collective("dp", "all_reduce", 4096), collective("all", "all_reduce", 1)]


def run_rank(job: Job, rank: int, folder: Path) -> None:
    progress = time.monotonic()

    def dump() -> None:
        part = folder / f"part{rank}.{threading.get_ident()}"
        part.write_bytes(torch._C._distributed_c10d._dump_fr_trace())
        part.rename(folder / f"dumps/comm_lib_trace_rank_{rank}")

    def watch() -> None:
        """Gloo has no watchdog that dumps, as NCCL has, so this is one."""
        while time.monotonic() - progress < QUIET_SECONDS:
            time.sleep(0.2)
        dump()

    store = f"file://{folder}/store"
    dist.init_process_group("gloo", store, timedelta(seconds=90), job.size, rank)
    calls, chance = calls_of_a_step(job, rank), random.Random(rank)
    progress = time.monotonic()
    threading.Thread(target=watch, daemon=True).start()
    try:
        for step in range(STEPS):
            time.sleep(chance.uniform(0.01, 0.02))
            for place, call in enumerate(calls):
                is_here = rank in job.culprits and place == int(job.place * len(calls))
                fault = job.fault if is_here and (step == job.step or job.fault == "straggler") else ""
                if fault == "early exit":
                    return dump()
                if fault in ("kill", "freeze"):
                    os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
                time.sleep({"sleep": 99, "two sleep": 99, "straggler": job.delay}.get(fault, 0))
                if fault != "skip":
                    call(fault)
                progress = time.monotonic()
    except RuntimeError as error:
        os.write(2, f"[rank{rank}]: RuntimeError: {error}\n".encode())
        time.sleep(0 if job.exits_on_error else 99)
    dump()


def run(job: Job, folder: Path) -> None:
    (folder / "dumps").mkdir(parents=True)
    children = []
    for rank in range(job.size):
        if (pid := os.fork()) == 0:
            os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
            try:
                run_rank(job, rank, folder)
            finally:
                os._exit(0)
        children.append(pid)
    busy = dict(enumerate(children))
    while busy:
        time.sleep(0.2)
        for rank, pid in list(busy.items()):
            has_ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
            if has_ended or (folder / f"dumps/comm_lib_trace_rank_{rank}").exists():
                del busy[rank]
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    (folder / "job.json").write_text(json.dumps(asdict(job) | {"size": job.size, "groups": groups_of(job)}))


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 100
    first = int(sys.argv[3]) if len(sys.argv) > 3 else 0
    for seed in range(first, first + count):
        run(plan(seed), folder / str(seed))


if __name__ == "__main__":
    main()
