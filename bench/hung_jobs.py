#!/usr/bin/env python3
"""`why` on flight-recorder dumps, beside torchfrtrace: hung_jobs.py FOLDER, or hung_jobs.py speed

FOLDER is what torch_jobs.py has made. torchfrtrace must be on PATH. It cannot read Gloo's dumps, so both tools also
get copies that are relabelled as NCCL's. The dumps for `speed` are invented.
"""

import json
import pickle
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import BINARY, measure

Dump = dict[str, Any]


def ours(*paths: Path) -> list[int]:
    answer = json.loads(subprocess.run([BINARY, "why", "--json", *paths], stdout=subprocess.PIPE).stdout)
    return sorted(subject.get("rank", -1) for suspect in answer["suspects"] for subject in suspect["subjects"])


def peer_command(folder: Path) -> list[str]:
    return ["torchfrtrace", "--allow-incomplete-ranks", "-p", "comm_lib_trace_rank_", str(folder)]


def peers(folder: Path) -> list[int] | None:
    """The ranks that it calls missing or culprits. None if it fails."""
    done = subprocess.run(peer_command(folder), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    named = " ".join(re.findall(r"missing ranks: \{[^}]*\}|Culprit rank \d+", done.stdout))
    return sorted({int(rank) for rank in re.findall(r"\d+", named)}) if done.returncode == 0 else None


def copy_of(dumps: Path, folder: Path, change: Callable[[int, Dump], None]) -> Path:
    folder.mkdir()
    for file in dumps.iterdir():
        dump = pickle.loads(file.read_bytes())
        change(int(file.name.rsplit("_")[-1]), dump)
        (folder / file.name).write_bytes(pickle.dumps(dump, protocol=2))
    return folder


def as_nccl(job: dict[str, Any]) -> Callable[[int, Dump], None]:
    def change(rank: int, dump: Dump) -> None:
        everyone = list(range(job["size"]))
        dump["pg_config"] = {"0": {"name": "0", "desc": "default_pg", "ranks": str(everyone)}}
        groups = [(purpose, members) for purpose, each in job["groups"].items() for members in each]
        for name, (purpose, members) in enumerate(groups, 1):
            if rank in members:
                dump["pg_config"][str(name)] = {"name": str(name), "desc": purpose, "ranks": str(members)}
        # NCCL does not mark a call that failed as finished.
        has_failed = job["fault"] not in ("none", "straggler") and not (
            rank in job["culprits"] and job["fault"] in ("sleep", "two sleep", "early exit")
        )
        for entry in dump["entries"]:
            entry["profiling_name"] = entry["profiling_name"].replace("gloo:", "nccl:")
            entry["state"] = "scheduled" if has_failed and entry is dump["entries"][-1] else "completed"

    return change


def with_skew(seed: str) -> Callable[[int, Dump], None]:
    """Each two ranks get a clock of their own, which is up to half a second off."""

    def change(rank: int, dump: Dump) -> None:
        offset = int(random.Random(f"{seed} {rank // 2}").uniform(-5e8, 5e8))
        for entry in dump["entries"]:
            for key, time in entry.items():
                if key.startswith("time_") and time:
                    entry[key] = time + offset

    return change


def score(jobs: Path, with_peer: bool) -> None:
    exact: Counter[str] = Counter()
    alarms: Counter[str] = Counter()
    folders = sorted(jobs.iterdir(), key=lambda folder: int(folder.name))
    for folder in folders:
        job, dumps = json.loads((folder / "job.json").read_text()), folder / "dumps"
        with tempfile.TemporaryDirectory() as scratch:
            relabelled = copy_of(dumps, Path(scratch, "nccl"), as_nccl(job))
            answers: dict[str, list[int] | None] = {
                "rdmascope": ours(dumps),
                "rdmascope, with the log": ours(dumps, folder / "log"),
                "rdmascope, clocks skewed": ours(copy_of(dumps, Path(scratch, "skew"), with_skew(folder.name))),
                "rdmascope, relabelled": ours(relabelled),
            }
            if with_peer:
                answers["torchfrtrace, relabelled"] = peers(relabelled)
        for tool, named in answers.items():
            exact[tool] += named == job["culprits"]
            exact[f"{tool}: could read"] += named is not None
            alarms[tool] += bool(named) and not job["culprits"]
            if named != job["culprits"] and tool.startswith("rdmascope"):
                print(f"  {folder.name}, {job['fault']} of {job['culprits']} in {job['shape']}: {tool} names {named}")
    for tool in alarms:
        read = exact[f"{tool}: could read"]
        print(f"{tool}: exact in {exact[tool]} of {len(folders)}, read {read}, {alarms[tool]} false alarms")


def invent(folder: Path, ranks: int, entries: int, is_hung: bool) -> None:
    """Steps of a job with tensor-parallel groups of 8. Rank 5 is late in each, or else misses the last call."""
    folder.mkdir()
    frames = [{"name": f"call{depth}", "filename": f"/job/part{depth}.py", "line": depth} for depth in range(12)]
    for rank in range(ranks):
        groups = [
            ("0", "default_pg", range(ranks)),
            (str(1 + rank // 8), "tp", range(rank // 8 * 8, rank // 8 * 8 + 8)),
            (str(1 + ranks // 8 + rank % 8), "dp", range(rank % 8, ranks, 8)),
        ]
        counts, records, chance = [0, 0, 0], [], random.Random(rank)
        for number in range(entries - (is_hung and rank == 5)):
            group = [1, 1, 2, 0][number % 4]
            counts[group] += 1
            is_open = is_hung and number == entries - 1
            time = 1_780_000_000 * 10**9 + number * 10**8 + chance.randrange(10**6)
            time += 5 * 10**7 * (rank == 5 and number % 4 == 0 and not is_hung)
            records.append(
                {"frames": frames[:], "record_id": number, "pg_id": group, "process_group": groups[group][:2]}
                | {"thread_name": "python", "thread_id": "1", "collective_seq_id": counts[group], "p2p_seq_id": 0}
                | {"op_id": counts[group], "profiling_name": "nccl:all_reduce", "time_created_ns": time}
                | {"input_sizes": [[2048, 512]], "input_dtypes": ["Float"], "output_sizes": [[2048, 512]]}
                | {"output_dtypes": ["Float"], "state": "scheduled" if is_open else "completed"}
                | {"time_discovered_started_ns": None, "time_discovered_completed_ns": None if is_open else time}
                | {"retired": not is_open, "timeout_ms": 600000, "is_p2p": False}
            )
        config = {name: {"name": name, "desc": purpose, "ranks": str(list(all))} for name, purpose, all in groups}
        dump = {"version": "2.10", "pg_config": config, "pg_status": {}, "entries": records}
        (folder / f"comm_lib_trace_rank_{rank}").write_bytes(pickle.dumps(dump, protocol=2))


def speed() -> None:
    for ranks, entries, is_hung in [(16, 200, True), (256, 2000, True), (4096, 2000, True), (4096, 2000, False)]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "dumps")
            invent(folder, ranks, entries, is_hung)
            own = measure([BINARY, "why", str(folder)], 1 if ranks > 256 else 3)
            print(f"{ranks} ranks of {entries} entries, {'hung' if is_hung else 'slow'}: {own}, names {ours(folder)}")
            if ranks <= 256:
                peer = measure(peer_command(folder), 1)
                print(f"  torchfrtrace: {peer}, {peer.seconds / own.seconds:.0f} times as long")


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed()
    else:
        score(Path(sys.argv[1]), with_peer="alone" not in sys.argv)
