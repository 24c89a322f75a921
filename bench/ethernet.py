#!/usr/bin/env python3
"""`doctor` on invented Ethernet fabrics: ethernet.py FIRST_SEED COUNT, or ethernet.py speed

Each seed gives a sound fabric, and the same with one fault. `speed` needs prometheus-snmp-exporter.
"""

import asyncio
import bisect
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int
from multiprocessing.sharedctypes import RawValue
from pathlib import Path
from typing import Any

from timing import BINARY, LAB, PROJECT, measure

sys.path.append(str(LAB))
from switches import FAULTS, Fabric, Value  # noqa: E402

RULES = {
    "storm": ["pause-storm"],
    "switch storm": ["pause-storm"],
    "watchdog": ["pause-storm"],
    "cable": ["link-errors", "receive-errors"],
    "flap": ["link-flap"],
    "down": ["link-missing"],
    "mtu": ["mtu-mismatch"],
    "one-sided": ["pfc"],
    "drops": ["discards"],
    "idle": ["idle-uplink"],
}
LATENCY = 0.005


def findings(fabric: Fabric) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        fabric.write(Path(folder), with_agents=False)
        command = [BINARY, "doctor", "--json", "--since", f"{folder}/before", "--from", f"{folder}/after"]
        found: list[dict[str, Any]] = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["findings"]
    return found


def problems(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [finding for finding in found if finding["severity"] != "info"]


def is_planted(finding: dict[str, Any], planted: dict[str, Any]) -> bool:
    port = None if planted["fault"] == "switch storm" else planted["port"]
    places = [(subject.get("switch"), subject.get("port_name")) for subject in finding["subjects"]]
    return finding["rule"] in RULES[planted["fault"]] and (planted["switch"], port) in places


def trial(seed: int) -> list[str]:
    sound, faulty = Fabric(seed), Fabric(seed)
    fault = FAULTS[seed % len(FAULTS)]
    fault = fault if faulty.can_show(fault) else "storm"
    sound.plant("none")
    faulty.plant(fault)
    said = findings(faulty)
    alarms, found = problems(findings(sound)), problems(said)
    is_first = bool(found) and is_planted(found[0], faulty.planted)
    if alarms or not is_first or len(found) > 1:
        summaries = [[finding["summary"] for finding in each[:3]] for each in (found, alarms)]
        print(f"  {seed}: {faulty.planted} gives {summaries[0]}, and the sound fabric {summaries[1]}", flush=True)
    marks = {fault: True, f"{fault}: first": is_first, "first": is_first, "alone": is_first and len(found) == 1}
    marks["named"] = any(is_planted(finding, faulty.planted) for finding in said)
    return [name for name, holds in (marks | {"false alarm": bool(alarms)}).items() if holds]


def score(first: int, count: int) -> None:
    with multiprocessing.Pool() as pool:
        tally = Counter(mark for marks in pool.imap(trial, range(first, first + count)) for mark in marks)
    print(", ".join(f"{fault} {tally[f'{fault}: first']} of {tally[fault]}" for fault in FAULTS))
    print(f"named, if only as information, in {tally['named']}")
    print(f"first in {tally['first']} of {count}, and alone in {tally['alone']}; {tally['false alarm']} false alarms")


def element(tag: int, content: bytes) -> bytes:
    length = bytes([len(content)]) if len(content) < 128 else b"\x82" + len(content).to_bytes(2)
    return bytes([tag]) + length + content


def elements(data: bytes) -> list[bytes]:
    """The contents of each."""
    parts, at = [], 0
    while at < len(data):
        size, at = data[at + 1], at + 2
        if size > 127:
            size, at = int.from_bytes(data[at : at + size - 128]), at + size - 128
        parts.append(data[at : at + size])
        at += size
    return parts


def encoded_oid(oid: str) -> bytes:
    first, second, *rest = map(int, oid.split("."))
    encoded = bytearray()
    for number in [40 * first + second, *rest]:
        shifts = range(max(0, number.bit_length() - 1) // 7 * 7, -1, -7)
        encoded += bytes(number >> shift & 127 | (128 if shift else 0) for shift in shifts)
    return bytes(encoded)


def order_of(oid: bytes) -> tuple[int, ...]:
    numbers, number = [], 0
    for byte in oid:
        number = number << 7 | byte & 127
        if byte < 128:
            numbers.append(number)
            number = 0
    return tuple(numbers)


class Agent(asyncio.DatagramProtocol):
    """Answers GetBulk of SNMP v2c, and nothing else."""

    def __init__(self, values: list[Value], requests: c_int) -> None:
        self.requests = requests
        self.order = [order_of(encoded_oid(value.oid)) for value in values]
        self.answers = []
        for value in values:
            raw = (
                value.start
                if isinstance(value.start, bytes)
                else value.start.to_bytes(value.start.bit_length() // 8 + 1)
            )
            self.answers.append(element(48, element(6, encoded_oid(value.oid)) + element(value.kind, raw)))

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def datagram_received(self, data: bytes, address: Any) -> None:
        self.requests.value += 1
        version, community, request = elements(elements(data)[0])
        number, _, repetitions, asked = elements(request)
        rows, columns = int.from_bytes(repetitions), []
        for oid in (elements(pair)[0] for pair in elements(asked)):
            start, end = bisect.bisect_right(self.order, order_of(oid)), element(48, element(6, oid) + b"\x82\0")
            columns.append((self.answers[start : start + rows] + [end] * rows)[:rows])
        values = element(48, b"".join(value for row in zip(*columns, strict=True) for value in row))
        reply = element(162, element(2, number) + 2 * element(2, b"\0") + values)
        message = element(48, element(2, version) + element(4, community) + reply)
        asyncio.get_running_loop().call_later(LATENCY, self.transport.sendto, message, address)


async def serve(agents: dict[socket.socket, Agent]) -> None:
    for own, agent in agents.items():
        await asyncio.get_running_loop().create_datagram_endpoint(lambda agent=agent: agent, sock=own)  # type: ignore[misc]
    await asyncio.Event().wait()


def scrape_all(targets: list[str], folder: str) -> tuple[float, float]:
    """The seconds that snmp_exporter takes, and its seconds of CPU."""
    module = (PROJECT / "deploy/prometheus/snmp.yml").read_text()
    Path(folder, "snmp.yml").write_text(module.replace("modules:\n", ""))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["prometheus-snmp-exporter", f"--config.file={folder}/snmp.yml", f"--web.listen-address={address}"]
    exporter = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    time.sleep(1)
    started = time.perf_counter()
    with ThreadPoolExecutor(len(targets)) as pool:
        urls = [f"http://{address}/snmp?module=rdmascope&target={target}" for target in targets]
        assert all(pool.map(lambda url: b"lldpRemSysName" in urllib.request.urlopen(url).read(), urls))
    seconds = time.perf_counter() - started
    exporter.terminate()
    usage = os.wait4(exporter.pid, 0)[2]
    return seconds, usage.ru_utime + usage.ru_stime


def speed() -> None:
    fabric, requests = Fabric(0, "eos", leaves=192, spines=64, hosts=42), RawValue(c_int, 0)
    agents = {}
    for switch in fabric.switches:
        while len(switch.ports) < 64:
            switch.new_port()
        own = socket.socket(type=socket.SOCK_DGRAM)
        own.bind(("127.0.0.1", 0))
        agents[own] = Agent(fabric.values(switch, False), requests)
    server = multiprocessing.Process(target=lambda: asyncio.run(serve(agents)), daemon=True)
    server.start()
    targets = [f"127.0.0.1:{own.getsockname()[1]}" for own in agents]
    with tempfile.TemporaryDirectory() as folder:
        command = [BINARY, "fabric", "counters", "--json", "--switches", ",".join(targets)]
        # The agents are slower the first time, which only the tool that goes first would pay for.
        measure(command, 1, RDMASCOPE_SNMP_COMMUNITY="public")
        requests.value = 0
        cost = measure(command, 1, RDMASCOPE_SNMP_COMMUNITY="public")
        ours = requests.value
        print(f"{len(targets)} switches of 64 ports: {cost}, {ours} requests")
        seconds, cpu = scrape_all(targets, folder)
        print(f"snmp_exporter: {seconds:.1f} s, {cpu:.1f} s of CPU, {requests.value - ours} requests")


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed()
    else:
        score(int(sys.argv[1]), int(sys.argv[2]))
