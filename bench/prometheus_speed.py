#!/usr/bin/env python3
"""The cost of `why --job` on 1,000 hosts with 8 adapters, against a day of history: prometheus_speed.py FOLDER.

The history is invented, with node_exporter 1.5's series and a scrape each minute. FOLDER keeps it for the next run.
"""

import json
import os
import random
import struct
import subprocess
import sys
import threading
import urllib.request
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from servers import SERVERS, flush, sacct, server
from timing import BINARY, measure

HOSTS, ADAPTERS, HOURS, SCRAPE = 1000, 8, 24, 60
START = 1_780_000_000 // 7200 * 7200
FAILURE = START + 23 * 3600
STILL = """excessive_buffer_overrun_errors link_downed link_error_recovery local_link_integrity_errors
multicast_packets_received multicast_packets_transmitted port_constraint_errors_received
port_constraint_errors_transmitted port_discards_transmitted port_errors_received
port_receive_remote_physical_errors port_receive_switch_relay_errors symbol_error vl15_dropped""".split()
BUSY = dict.fromkeys(["port_data_received_bytes", "port_data_transmitted_bytes"], 2e10)
BUSY |= dict.fromkeys(["port_packets_received", "port_packets_transmitted"], 5e6)
BUSY |= dict.fromkeys(["unicast_packets_received", "unicast_packets_transmitted"], 5e6) | {"port_transmit_wait": 900}
GAUGES = {"state_id": 4, "physical_state_id": 5, "rate_bytes_per_second": 5e10}
SERIES = HOSTS * (3 + ADAPTERS * (1 + len(STILL) + len(BUSY) + len(GAUGES)))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(content)) + content


@cache
def label(name: str, value: str) -> bytes:
    return field(1, field(1, name.encode()) + field(2, value.encode()))


@cache
def samples(hour: int, phase: int, first: float, per_second: float, step_at: int) -> bytes:
    """An hour of a series in the remote-write protocol. It rises evenly, and by one more from `step_at` on."""
    encoded = b""
    for time in range(START + hour * 3600 + phase, START + (hour + 1) * 3600, SCRAPE):
        value = first + per_second * (time - START) + (0 < step_at <= time)
        encoded += field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + varint(time * 1000))
    return encoded


def hour_of_host(hour: int, host: int) -> bytes:
    chance, parts = random.Random(host), []

    def add(name: str, first: float, per_second: float = 0, step_at: int = 0, **labels: str) -> None:
        labels |= {"__name__": name, "instance": f"10.1.{host // 250}.{host % 250}:9100", "job": "node"}
        head = b"".join(label(*pair) for pair in sorted(labels.items()))
        parts.append(field(1, head + samples(hour, host % SCRAPE, first, per_second, step_at)))

    add("up", 1)
    add("node_uname_info", 1, nodename=f"gpu{host:04}")
    add("node_boot_time_seconds", START - 86400)
    for adapter in range(ADAPTERS):
        device = f"mlx5_{adapter}"
        add("node_infiniband_info", 1, device=device, firmware_version="28.41.1000", hca_type="MT4129")
        for name, value in GAUGES.items():
            add(f"node_infiniband_{name}", value, device=device, port="1")
        for name, rate in BUSY.items():
            add(f"node_infiniband_{name}_total", 0, rate, device=device, port="1")
        for name in STILL:
            # One port in fifty counts an error in the job's last hour.
            step_at = FAILURE - 60 * chance.randint(1, 60) if name == "symbol_error" and chance.random() < 0.02 else 0
            if (host, adapter, name) == (617, 3, "link_downed"):
                step_at = FAILURE - 20
            add(f"node_infiniband_{name}_total", 0, 0, step_at, device=device, port="1")
    return b"".join(parts)


def load(url: str) -> None:
    for hour in range(HOURS):
        for first in range(0, HOSTS, 10):
            plain = b"".join(hour_of_host(hour, host) for host in range(first, first + 10))
            # Snappy allows the whole as one literal.
            body = varint(len(plain)) + b"\xfc" + struct.pack("<I", len(plain) - 1) + plain
            urllib.request.urlopen(f"{url}/api/v1/write", body).close()
        samples.cache_clear()


def samples_sent(url: str, command: list[str], path: str) -> int:
    """Passes the queries on, and counts the samples in the replies."""
    counts: list[int] = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            reply = urllib.request.urlopen(url + self.path, self.rfile.read(int(self.headers["Content-Length"]))).read()
            counts.extend(len(series.get("values", [0])) for series in json.loads(reply)["data"]["result"])
            self.answer(reply)

        def do_GET(self) -> None:
            self.answer(urllib.request.urlopen(url + self.path).read())

        def answer(self, reply: bytes) -> None:
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        relayed = [*command, f"http://127.0.0.1:{relay.server_port}"]
        answer = subprocess.run(relayed, env=os.environ | {"PATH": path}, capture_output=True, text=True).stdout
        relay.shutdown()
    assert ("gpu0617 mlx5_3" in answer.split("\n")[0]) == ("3" not in command), answer
    return sum(counts)


folder = Path(sys.argv[1]).resolve()
folder.mkdir(exist_ok=True)
(folder / "1.out").write_text(
    "gpu0616:7:7 [3] NCCL WARN NET/IB : Got completion from peer gpu0617<4711> with status=12 opcode=0 len=0 "
    "vendor err 129 (Recv) hca mlx5_3\n"
)
ends = {1: FAILURE, 2: FAILURE, 3: FAILURE - 7200}
jobs = [[job, job, "train", "ada", "FAILED", "1:0", START + 3600, end, "gpu[0000-0999]"] for job, end in ends.items()]
path = sacct(folder / "bin", [[*job, folder / f"{job[0]}.out"] for job in jobs])
for kind in sys.argv[2:] or SERVERS:
    is_loaded = (folder / kind).exists()
    with server(kind, folder / kind) as url:
        if not is_loaded:
            load(url)
            flush(kind, url)
        for job, what in [(1, "a log that names a peer"), (2, "no log"), (3, "no log, and nothing to find")]:
            command = [BINARY, "why", "--job", str(job), "--prometheus"]
            print(f"{kind}, {what}: {measure([*command, url], PATH=path)}")
            sent = samples_sent(url, command, path)
            print(f"  {sent:,} samples, of {SERIES * 3600 // SCRAPE:,} that every series has in the job's last hour")
