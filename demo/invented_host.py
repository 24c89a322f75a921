"""The demo's host, gpu017. Every value is invented.

Its faults: mlx5_1 corrupts packets, the PCIe link of mlx5_2 trained at half its width, the bond under
bnxt_re0 has lost a member, a training job has queue pairs in error, and a storage
target runs on the wrong socket.
"""

import ipaddress
import struct

import capture_format as fmt
from capture_format import Json

TRAINER, STORAGE, SLURMD = 48211, 3307, 1290
PORT_ERRORS = """symbol_error link_error_recovery link_downed port_rcv_errors port_rcv_remote_physical_errors
port_rcv_switch_relay_errors port_xmit_discards port_xmit_constraint_errors port_rcv_constraint_errors
local_link_integrity_errors excessive_buffer_overrun_errors VL15_dropped""".split()
MLX5_GUIDS = [0xA088C20300171000 + 0x10 * index for index in range(3)]
# As OpenSM gives them out on the demo's fabric.
MLX5_LIDS = [1, 17, 25]
WORDS_PER_SECOND = [5_100 * 10**6, 900 * 10**6, 3_700 * 10**6]


def groups(number: int, count: int) -> str:
    return ":".join(f"{number >> 16 * shift & 0xFFFF:04x}" for shift in reversed(range(count)))


def under(folder: str, files: Json) -> Json:
    return {f"{folder}/{name}": value for name, value in files.items()}


def pcie(speed: int, lanes: int, most_lanes: int) -> Json:
    text = f"{speed}.0 GT/s PCIe"
    return {
        "current_link_speed": text,
        "current_link_width": lanes,
        "max_link_speed": text,
        "max_link_width": most_lanes,
    }


def card(bus: int, driver: str, ids: tuple[int, int], link: Json, numa_node: int, guid: int) -> Json:
    slot = f"0000:{bus - 1:02x}:01.0"
    device = {"driver": driver, "vendor": hex(ids[0]), "device": hex(ids[1]), "numa_node": numa_node, **link}
    return {
        "device": f"{slot}/0000:{bus:02x}:00.0",
        **under("device", device),
        **under("device/hwmon/hwmon0", {"temp1_input": 52000 + 100 * bus, "temp1_crit": 105000}),
        **under(f"pci/{slot}", {**link, "acs_control": "0x0000"}),
        "node_guid": groups(guid, 4),
        "sys_image_guid": groups(guid, 4),
        "ports": "1",
        "ports/1/state": "4: ACTIVE",
        "ports/1/phys_state": "5: LinkUp",
        "verbs/device": {"reason": "unsupported", "detail": "the demo invents no limits"},
    }


def capabilities(flags: int) -> Json:
    return {"netlink/device": fmt.binary(fmt.message(0x1401, fmt.attribute(4, struct.pack("<Q", flags))))}


def holdings(pid: int, count: int, region_bytes: int) -> Json:
    size = fmt.attribute(45, struct.pack("<Q", region_bytes))
    return {
        "netlink/cq": fmt.dump(fmt.CQ_TABLE, (fmt.u32(61, n) + fmt.owned_by(pid) for n in range(count))),
        "netlink/mr": fmt.dump(fmt.MR_TABLE, (fmt.u32(62, n) + size + fmt.owned_by(pid) for n in range(count))),
    }


def mlx5(index: int, seconds: int) -> Json:
    guid, is_bad = MLX5_GUIDS[index], index == 1
    words = 9 * 10**13 + seconds * WORDS_PER_SECOND[index]
    counters: Json = dict.fromkeys(PORT_ERRORS, 0) | {
        "port_xmit_wait": 81_000_000,
        "unicast_xmit_packets": words // 1000,
    }
    counters |= {"port_xmit_data": words, "port_rcv_data": words - seconds * 10**8}
    counters |= {"port_xmit_packets": words // 1000, "port_rcv_packets": words // 1010}
    own = {
        "rx_write_requests": 7 * 10**8 + seconds * 10**5,
        "local_ack_timeout_err": 0,
        "packet_seq_err": 0,
        "out_of_buffer": 0,
    }
    if is_bad:
        counters |= {"symbol_error": 310 + 52 * seconds, "port_rcv_errors": 12 + 3 * seconds}
        own |= {"local_ack_timeout_err": seconds // 20, "packet_seq_err": 2 * seconds}
    port = {"link_layer": "InfiniBand", "rate": "200 Gb/sec (4X HDR)", "lid": hex(MLX5_LIDS[index]), "sm_lid": "0x1"}
    port |= {"lid_mask_count": "0", "sm_sl": "0", "cap_mask": "0xa651e848", "pkeys/0": "0xffff"}
    port |= {"gids/0": groups(0xFE80 << 112 | guid, 8), "gid_attrs/types/0": "IB/RoCE v1"}
    queue_pairs = [fmt.queue_pair(1, fmt.GSI, fmt.RTS, "ib_core"), fmt.queue_pair(72, fmt.UD, fmt.RTS, "ib_ipoib")]
    queue_pairs += [fmt.queue_pair(300 + n, fmt.RC, fmt.ERR if is_bad else fmt.RTS, TRAINER, 512 + n) for n in range(2)]
    link = pcie(16, 8 if index == 2 else 16, 16)
    return {
        **card(0x18 + 0x20 * index, "mlx5_core", (0x15B3, 0x101B), link, index // 2, guid),
        **{"node_type": "1: CA", "node_desc": f"gpu017 mlx5_{index}", "hca_type": "MT4123"},
        **{"fw_ver": "20.39.1002", "board_id": "MT_0000000223", "device/net": f"ib{index}"},
        **under("ports/1", port | under("counters", counters) | under("hw_counters", own)),
        **capabilities(0x21321C36),
        **holdings(TRAINER, 2, 1 << 30),
        "verbs/port/1": fmt.binary(struct.pack("<III", 4, 5, 5)),
        "netlink/qp": fmt.dump(fmt.QP_TABLE, queue_pairs),
    }


def bnxt_re(seconds: int) -> Json:
    moved = 4 * 10**12 + seconds * 3 * 10**9
    counters = {"tx_bytes": moved, "rx_bytes": moved // 2, "tx_pkts": moved // 4000, "rx_pkts": moved // 8000}
    counters |= {"tx_write_req": moved // 5000, "rx_roce_good_bytes": moved // 2, "rx_out_of_buffer": 0}
    counters |= {"active_pds": 3, "active_ahs": 2, "active_qps": 2, "to_retransmits": 0, "rx_roce_discards": 0}
    port = {"link_layer": "Ethernet", "rate": "100 Gb/sec (4X EDR)", "cap_mask": "0x001d0000", "pkeys/0": "0xffff"}
    port |= {"gid_attrs/ndevs/0": "bond0", "gid_attrs/ndevs/3": "bond0", "gid_attrs/types/3": "RoCE v2"}
    port |= {"gids/3": ipaddress.ip_address("::ffff:192.0.2.17").exploded}
    statistics = {"carrier_down_count": 1, "ethtool/rx_fcs_err_frames": 0, "ethtool/rx_pfc_frames": 40}
    return {
        **card(0x98, "bnxt_en", (0x14E4, 0x1750), pcie(16, 16, 16), 1, 0x1623F2FFFE170001),
        **{"node_type": "1: CA", "fw_ver": "229.2.52.0", "device/net": "ens2f0"},
        **under("ports/1", port | under("hw_counters", counters)),
        **under(
            "net/bond0",
            {"operstate": "up", "mtu": 9000, "bonding/slaves": "ens2f0 ens2f1", "bonding/mode": "802.3ad 4"},
        ),
        **under("net/ens2f0", {"operstate": "up", "speed": 100000, **statistics}),
        **under("net/ens2f1", {"operstate": "down", **statistics}),
        **capabilities(0x0122BD81),
        **holdings(STORAGE, 1, 1 << 26),
        "netlink/qp": fmt.dump(
            fmt.QP_TABLE,
            [fmt.queue_pair(1, fmt.GSI, fmt.RTS, "ib_core"), fmt.queue_pair(8, fmt.RC, fmt.RTS, STORAGE, 41)],
        ),
        "netlink/cm_id": fmt.dump(fmt.CM_ID_TABLE, [fmt.connection(8, ("192.0.2.17", 40112), ("192.0.2.200", 4420))]),
    }


def cxgb4(seconds: int) -> Json:
    counters = {
        "ip4InSegs": 10**9 + seconds * 10**4,
        "ip4OutSegs": 10**9 + seconds * 10**4,
        "ip4RetransSegs": 18,
        "ip4OutRsts": 0,
    }
    return {
        **card(0xB8, "cxgb4", (0x1425, 0x6407), pcie(8, 8, 8), 1, 0x0007431700010000),
        **{"node_type": "4: RNIC", "hca_type": "cxgb4", "fw_ver": "1.27.4.0", "device/net": "ens4f4"},
        **under("ports/1", {"link_layer": "Ethernet", "rate": "25 Gb/sec (1X EDR)"}),
        **under("hw_counters", counters),
        **under(
            "net/ens4f4",
            {"operstate": "up", "speed": 25000, "mtu": 9000, "carrier_down_count": 1, "statistics/rx_crc_errors": 0},
        ),
        "netlink/qp": fmt.dump(fmt.QP_TABLE, [fmt.queue_pair(1026, fmt.RC, fmt.RTS, "rpcrdma")]),
    }


def process(pid: int, command: str, cgroup: str, pinned_kib: int) -> Json:
    limits = "Max locked memory         unlimited            unlimited            bytes"
    return under(
        f"proc/{pid}",
        {"comm": command, "cgroup": f"0::{cgroup}", "status": f"VmPin:\t{pinned_kib} kB", "limits": limits},
    )


def thunderx(seconds: int) -> Json:
    """Two sockets under the March 2016 driver. The storage target runs on the socket far from its adapter."""
    events = {name: number for number, name in enumerate(["idle_cnt", "data_cnt", "sync_cnt", "retry_cnt", "err_cnt"])}
    for template, first, count in [
        ("mat{}_cnt", 0x08, 4),
        ("vc{}_cmd", 0x10, 6),
        ("vc{}_pkt", 0x20, 14),
        ("vc{}_con", 0x30, 14),
    ]:
        events |= {template.format(index): first + index for index in range(count)}
    pmu: Json = {"type": 9, "cpumask": 0, "format/event": "config:0-5", "format/node": "config:16-17"}
    pmu |= {f"events/{name}": f"event={number:#04x}" for name, number in events.items()}
    files = under("sys/bus/event_source/devices/thunder_ocx_tlk", pmu) | {"perf/run": "demo"}
    for socket in range(2):
        rates = {name: 10**6 * (number % 7) for name, number in events.items() if name.endswith(("_cmd", "_pkt"))}
        rates |= {
            "data_cnt": [88, 41][socket] * 10**6,
            "idle_cnt": [52, 99][socket] * 10**6,
            "sync_cnt": 140_000,
            "vc2_con": 9_000,
        }
        counts = {name: f"{rates.get(name, 0) * seconds} {seconds * 10**9} {seconds * 10**9}" for name in events}
        files |= under(f"perf/counts/thunder_ocx_tlk/cpu0/socket{socket}/link0", counts)
        files[f"sys/devices/system/node/node{socket}/cpulist"] = f"{48 * socket}-{48 * socket + 47}"
    return files | {f"proc/{STORAGE}/task/cpus": "Cpus_allowed_list:\t4-7"}


def as_readings(files: Json) -> Json:
    return {path: value if isinstance(value, dict) else str(value) for path, value in files.items()}


def sample(seconds: int) -> Json:
    adapters = {"bnxt_re0": bnxt_re(seconds), "cxgb4_0": cxgb4(seconds)} | {
        f"mlx5_{n}": mlx5(n, seconds) for n in range(3)
    }
    listing = "rc qp sq id 1026 rq id 1027 state 1 onchip 1 ep tid 36 state 7 "
    listing += "198.51.100.17:871/871->198.51.100.2:20049/20049\n\0"
    files = {
        "sys/kernel/debug/iw_cxgb4/0000:b8:00.0/qps": listing,
        **process(TRAINER, "python3", "/system.slice/slurmstepd.scope/job_90210/step_0/user/task_0", 6 << 20),
        **process(STORAGE, "spdk_tgt", "/system.slice/docker-" + "5e1f0c7d" * 8 + ".scope", 1 << 16),
        **process(SLURMD, "slurmd", "/system.slice/slurmd.service", 0),
        f"proc/{SLURMD}/launcher": "1",
        **thunderx(seconds),
    }
    return {
        "files": as_readings(files),
        "adapters": [{"name": name, "files": as_readings(read)} for name, read in adapters.items()],
    }
