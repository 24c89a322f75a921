#!/usr/bin/env python3
"""Writes demo.capture and job.log, which are built into rdmascope. It needs the lab and a debug build.

The host is invented outright. The fabric is swept on the lab's simulator, with a dim cable, and with
errors planted between two sweeps. Each sweep comes a second before the host's reading.
"""

import subprocess
import tempfile
from pathlib import Path

import capture_format
import invented_host

DEMO = Path(__file__).resolve().parent
HOSTS, RAILS, SPINES = range(17, 25), range(3), range(2)
SWEEPS = """
OUT=. && . "$1/prelude.sh"
on_chip 0x24d 0xd2f0 && export WIRE_PORTS=8 WIRE_LIFELIKE=1
for port in leaf{0..2}-{0,1}/{5,6} spine{0,1}/{7,8}; do plant "$port" down=1 kind=4 advice=0; done
plant leaf1-0/1 rx3=63 new_effective=7.5e-11 new_symbol=7.5e-11
on_adapter() { console "PerformanceSet \\"gpu017 mlx5_1\\"[1] PortCounters.$1"; }
on_adapter SymbolErrorCounter=258 && on_adapter PortRcvErrors=9
FABRIC_STARTED=$EPOCHSECONDS wire "$0" capture --fabric --cables -o 0
console 'PerformanceSet "leaf1-0"[1] PortCounters.SymbolErrorCounter=9000' \
  'PerformanceSet "gpu020 mlx5_1"[1] PortCounters.PortRcvRemotePhysicalErrors=410' \
  'PerformanceSet "spine0"[6] PortCounters.SymbolErrorCounter=61204'
on_adapter SymbolErrorCounter=31458 && on_adapter PortRcvErrors=1809
while read -r line; do console "$line"; done <traffic
FABRIC_STARTED=$((EPOCHSECONDS - 600)) wire "$0" capture --fabric --cables -o 600
"""


def net() -> str:
    """A leaf for each rail and group of four hosts, under two spines."""
    ports: dict[str, list[tuple[int, str, int]]] = {}
    guids: dict[str, int] = {}

    def cable(one: str, one_port: int, other: str, other_port: int) -> None:
        ports.setdefault(one, []).append((one_port, other, other_port))
        ports.setdefault(other, []).append((other_port, one, one_port))

    for host in HOSTS:
        for rail in RAILS:
            group, position = divmod(host - 17, 4)
            guids[f"gpu{host:03} mlx5_{rail}"] = invented_host.MLX5_GUIDS[rail] + 0x10000 * (host - 17)
            cable(f"gpu{host:03} mlx5_{rail}", 1, f"leaf{rail}-{group}", position + 1)
    for number, leaf in enumerate(sorted(name for name in ports if name.startswith("leaf"))):
        for spine in SPINES:
            cable(leaf, 7 + spine, f"spine{spine}", number + 1)
    text = ""
    for name, links in ports.items():
        text += f'caguid={guids[name]:#x}\nHca\t1 "{name}"\n' if name in guids else f'Switch\t8 "{name}"\n'
        text += "".join(f'[{own}]\t"{peer}"[{port}]\t# lid 0 4xHDR\n' for own, peer, port in sorted(links)) + "\n"
    return text


def traffic() -> str:
    """Every link of a rail carries what gpu017 sends on that rail."""
    lines = []
    for rail, words in enumerate(invented_host.WORDS_PER_SECOND):
        ports = [f'"gpu{host:03} mlx5_{rail}"[1]' for host in HOSTS]
        for group in range(2):
            ports += [f'"leaf{rail}-{group}"[{port}]' for port in (1, 2, 3, 4, 7, 8)]
            ports += [f'"spine{spine}"[{2 * rail + group + 1}]' for spine in SPINES]
        for port in ports:
            for way in ("Xmit", "Rcv"):
                lines.append(f"PerformanceSet {port} PortCountersExtended.Port{way}Data={600 * words}\n")
                lines.append(f"PerformanceSet {port} PortCountersExtended.Port{way}Pkts={600 * words // 1000}\n")
    return "".join(lines)


def job_log() -> str:
    """Two hosts lose gpu017 on rail 1. Neither is at fault, and flushes bury what they say."""
    lines = [f"{n}: gpu{n:03}:4100:4100 [0] NCCL INFO Bootstrap : Using eth0:198.51.100.{n}<0>" for n in HOSTS]
    lines += [f"17: step {step} loss {9 / step:.3f}" for step in range(4000, 4004)]
    for host, status in [(23, 5), (20, 12), (20, 5), (22, 12), (22, 5), (19, 5)]:
        lines.append(
            f"{host}: gpu{host:03}:4100:4177 [1] transport/net_ib.cc:2466 NCCL WARN NET/IB: Got completion from peer "
            f"198.51.100.17<41873> with status={status} opcode=0 len=0 vendor err 129 (Recv) hca mlx5_1"
        )
    return "\n".join([*lines, "srun: error: gpu020: task 20: Aborted (core dumped)", ""])


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "net").write_text(net())
    Path(folder, "traffic").write_text(traffic())
    binary = DEMO.parent / "target/debug/rdmascope"
    lab = DEMO.parent / "tests/lab"
    subprocess.run([lab / "fabric", "net", "bash", "-c", SWEEPS, binary, lab], cwd=folder, check=True)
    samples = []
    for seconds in (0, 600):
        at = {"time": f"2026-03-02T03:{seconds // 60:02}:00Z", "uptime_ns": None}
        swept = capture_format.read(Path(folder, str(seconds)))["samples"][0]
        cables = [swept["cables"][0] | {"at": at, "failures": []}]
        samples.append({"at": at, "host": invented_host.sample(seconds), "fabric": swept["fabric"], "cables": cables})
capture_format.write(DEMO / "demo.capture", {"host": "gpu017", "boot_id": None, "samples": samples})
(DEMO / "job.log").write_text(job_log())
