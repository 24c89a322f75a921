#!/usr/bin/env python3
"""`why --job` on invented histories with planted faults: prometheus_histories.py [JOBS] [FIRST_SEED]

promtool loads them into Prometheus, and VictoriaMetrics imports the same text. Each job is also replayed from
what `capture` saves. It fails if under 95% of the causes come first, or if a control gets a likely suspect.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from servers import SERVERS, flush, sacct, server
from timing import BINARY

START, LENGTH = 1_780_000_000 // 7200 * 7200, 6000
HOSTS, IN_JOB, ADAPTERS = 8, 6, 3
FAULTS = ["flap", "cleared flap", "port down", "bit errors", "adapter gone", "dead host", "reboot"]
LOGS = ["peer by name", "peer by address", "unknown peer", "watchdog", "none"]
COUNTERS = ["link_downed", "symbol_error", "port_errors_received", "link_error_recovery"]


@dataclass
class Port:
    """Times are in seconds from the start of the history."""

    steps: list[tuple[float, str, int]] = field(default_factory=list)
    down: list[tuple[float, float]] = field(default_factory=list)
    cleared: float = -1
    dip: float = -1e9
    gone: float = 1e9

    def flap(self, at: float, length: float) -> None:
        self.steps.append((at, "link_downed", 1))
        self.down.append((at, at + length))


@dataclass
class Host:
    name: str
    instance: str
    ports: list[Port]
    silent: list[tuple[float, float]] = field(default_factory=list)
    boots: list[float] = field(default_factory=lambda: [-86400.0])

    def reboot(self, at: float, length: float) -> None:
        self.silent.append((at, at + length))
        self.boots.append(at + length - 20)


class Job:
    def __init__(self, seed: int) -> None:
        self.seed, self.chance = seed, random.Random(seed)
        chance = self.chance
        self.fault = FAULTS[seed // 3 % len(FAULTS)] if seed % 3 else None
        self.log = chance.choice(LOGS)
        self.interval = chance.choice([15, 30, 60, 60])
        self.start, self.failure = chance.uniform(900, 3000), chance.uniform(4200, 4800)
        by_address = self.log == "peer by address" or chance.random() < 0.5
        self.hosts = []
        for number in range(HOSTS):
            name = f"j{seed}n{number}"
            instance = f"10.{seed // 250 % 250}.{seed % 250}.{number + 1}" if by_address else f"{name}.example"
            self.hosts.append(Host(name, instance, [Port() for _ in range(ADAPTERS)]))
        self.reporter, self.peer = chance.sample(self.hosts[:IN_JOB], 2)
        self.rail = chance.randrange(ADAPTERS)
        self.unscraped = (-1.0, -1.0)
        self.add_noise()
        self.plant()

    def plant(self) -> None:
        chance, port = self.chance, self.peer.ports[self.rail]
        at = self.failure - chance.uniform(4, 40) - (600 if self.log == "watchdog" else 0)
        if self.fault in ("flap", "cleared flap"):
            port.flap(at, chance.uniform(3, 25))
        if self.fault == "cleared flap":
            port.steps.append((0, "link_downed", 4))
            port.cleared = at - chance.uniform(1, 50)
        elif self.fault == "port down":
            port.flap(at, 1e9)
        elif self.fault == "bit errors":
            port.steps += [(at + second, "symbol_error", 9000) for second in range(4)]
            port.steps += [(at, "port_errors_received", 3000), (at, "link_error_recovery", 12)]
        elif self.fault == "adapter gone":
            port.gone = at
        elif self.fault == "dead host":
            self.peer.silent.append((at, 1e9))
        elif self.fault == "reboot":
            self.peer.reboot(at, chance.uniform(120, 600))

    def add_noise(self) -> None:
        chance, own = self.chance, self.hosts[:IN_JOB]

        def any_port() -> Port:
            return chance.choice(chance.choice(own).ports)

        for host in self.hosts:
            for port in host.ports:
                port.steps += [(0, name, chance.randint(1, 12)) for name in COUNTERS if chance.random() < 0.3]
        # Louder, and elsewhere.
        for second in range(0, 300, 20):
            self.hosts[-1].ports[self.rail].flap(self.failure - second, 10)
        self.hosts[-2].reboot(self.failure - 30, 200)
        any_port().flap(self.start - chance.uniform(100, 500), 10)
        any_port().flap(self.failure + chance.uniform(150, 500), 10)
        any_port().steps.append((self.failure - chance.uniform(0, 900), "symbol_error", chance.randint(1, 5)))
        any_port().cleared = self.failure - chance.uniform(0, 900)
        dipping = any_port()
        dipping.steps.append((0, "symbol_error", 30000))
        dipping.dip = self.failure - chance.uniform(70, 110) if dipping.cleared < 0 else dipping.dip
        chance.choice(own).reboot(self.start - 200, 200 - chance.uniform(0, 15))
        missed = self.failure - chance.uniform(0, 900)
        chance.choice(own).silent.append((missed, missed + self.interval * chance.choice([1, 1, 3])))
        if chance.random() < 0.2:
            for host in own:
                host.reboot(self.failure + chance.uniform(130, 160), 300)
        if chance.random() < 0.2:
            self.unscraped = (self.failure - 400, self.failure - 100)

    def scrape(self, host: Host, now: float) -> Iterator[tuple[str, str, float]]:
        is_up = not any(begin <= now < end for begin, end in host.silent)
        yield "up", "", int(is_up)
        if not is_up:
            return
        boot = max(boot for boot in host.boots if boot <= now)
        yield "node_uname_info", f',nodename="{host.name}"', 1
        yield "node_boot_time_seconds", "", START + int(boot) + (now > 4000)
        for number, port in enumerate(host.ports):
            if now >= port.gone:
                continue
            labels = f',device="mlx5_{number}",port="1"'
            is_down = any(begin <= now < end for begin, end in port.down)
            yield "node_infiniband_state_id", labels, 1 if is_down else 4
            yield "node_infiniband_physical_state_id", labels, 2 if is_down else 5
            yield "node_infiniband_rate_bytes_per_second", labels, 1.25e9 if is_down else 5e10
            yield "node_infiniband_port_packets_received_total", labels, int(1e6 * (now - boot))
            since = max(boot, port.cleared if port.cleared <= now else -1) - 1e-9
            for name in COUNTERS:
                total = sum(amount for at, own, amount in port.steps if own == name and since <= at <= now)
                is_dip = port.dip <= now < port.dip + self.interval
                yield f"node_infiniband_{name}_total", labels, 0 if is_dip else min(total, 65535)

    def history(self) -> Iterator[str]:
        for host in self.hosts:
            now = self.chance.uniform(0, self.interval) + max(0, self.start - 900)
            while now < LENGTH:
                if not self.unscraped[0] <= now < self.unscraped[1]:
                    for name, labels, value in self.scrape(host, now):
                        labels = f'job="node",instance="{host.instance}:9100"{labels}'
                        yield f"{name}{{{labels}}} {value} {START + now:.3f}\n"
                now += self.interval

    def output(self) -> str:
        clock = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(START + self.failure))
        lead = f"[{clock}] {self.reporter.name}:7:7 [{self.rail}] NCCL WARN"
        if self.log == "watchdog":
            return (
                f"[rank3]:[E{time.strftime('%m%d %H:%M:%S', time.gmtime(START + self.failure))}.000000000 "
                "ProcessGroupNCCL.cpp:607] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, "
                "OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600001 milliseconds before "
                "timing out.\n"
            )
        peer = {"peer by name": self.peer.name, "peer by address": self.peer.instance}.get(self.log, "192.0.2.9")
        return (
            f"{lead} NET/IB : Got completion from peer {peer}<4711> with status=12 opcode=0 len=0 "
            f"vendor err 129 (Recv) hca mlx5_{self.rail}\n"
        )

    def is_right(self, answer: str) -> bool:
        suspects = json.loads(answer)["suspects"]
        if not self.fault:
            return all(suspect["confidence"] != "likely" for suspect in suspects)
        subjects = suspects[0]["subjects"] if suspects else []
        is_whole_host = self.fault in ("dead host", "reboot")
        return any(
            subject["host"] == self.peer.name
            and (suspects[0]["rule"] == "dead-peer" if is_whole_host else subject["adapter"] == f"mlx5_{self.rail}")
            for subject in subjects
        )


def run(*arguments: object) -> str:
    command = [BINARY, *map(str, arguments)]
    return subprocess.run(command, env={"PATH": path, "TZ": "UTC"}, capture_output=True, text=True).stdout


def replay(job: Job, url: str) -> str:
    saved, hosts = folder / f"saved{job.seed}", f"j{job.seed}n[0-{HOSTS - 1}]"
    since, until = (time.strftime("%F %T", time.gmtime(START + at)) for at in (job.start - 600, LENGTH - 60))
    run("capture", "--prometheus", url, "--hosts", hosts, "--since", since, "--until", until, "-o", f"{saved}/")
    return run("why", "--json", "--job", job.seed, "--from", saved)


def score(title: str, answers: list[str]) -> bool:
    wrong = [job for job, answer in zip(jobs, answers, strict=True) if not job.is_right(answer)]
    planted, missed = (Counter(job.fault is not None for job in some) for some in (jobs, wrong))
    print(f"{title}: {planted[True] - missed[True]} of {planted[True]} causes first", end=", ")
    print(f"{missed[False]} of {planted[False]} controls with a likely suspect")
    for job in wrong:
        print(f"  seed {job.seed}: {job.fault}, {job.log}: {json.loads(answers[jobs.index(job)])['summary']}")
    return missed[True] <= 0.05 * planted[True] and not missed[False]


count, first_seed = [*map(int, sys.argv[1:]), *[300, 1][len(sys.argv) - 1 :]]
jobs = [Job(seed) for seed in range(first_seed, first_seed + count)]
with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    rows: list[list[object]] = []
    with open(folder / "history", "w") as history:
        for job in jobs:
            history.writelines(job.history())
            log, times = folder / f"{job.seed}.out", [START + int(job.start), START + int(job.failure) + 3]
            if job.log != "none":
                log.write_text(job.output())
            rows.append([job.seed, job.seed, "a", "ada", "FAILED", "1:0", *times, f"j{job.seed}n[0-{IN_JOB - 1}]", log])
        history.write("# EOF\n")
    path = sacct(folder / "bin", rows)
    load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "history", "prometheus"]
    subprocess.run(load, cwd=folder, check=True, capture_output=True)
    results = []
    for kind in SERVERS:
        with server(kind, folder / kind) as url:
            if kind == "victoria-metrics":
                urllib.request.urlopen(f"{url}/api/v1/import/prometheus", (folder / "history").read_bytes()).close()
                flush(kind, url)
            results.append(score(kind, [run("why", "--json", "--job", job.seed, "--prometheus", url) for job in jobs]))
            if kind == "prometheus":
                results.append(score("replayed", [replay(job, url) for job in jobs]))
sys.exit(not all(results))
