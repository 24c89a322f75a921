//! What belongs to no one adapter: CPUs, NUMA nodes, addresses, routes and debugfs.

use itertools::Itertools;
use rdmascope_capture::{Raw, keys};
use rdmascope_types::parse_list;

use super::{
    bus,
    lane::{Lane, Place},
    options::Sources,
    pass::Pass,
    processes, sysfs,
};

/// Room for a million lines.
const MAX_DEBUGFS_BYTES: u64 = 256 << 20;

pub(super) fn read(lane: &Lane, pass: &Pass) {
    if pass.sources.contains(Sources::QUEUE_PAIRS) {
        let debugfs = pass.place("sys/kernel/debug/iw_cxgb4");
        for address in lane.list(&debugfs) {
            lane.queue(debugfs.join(&address).join("qps"), |lane, place| {
                lane.put(
                    &place.key,
                    sysfs::contents(&place.path, MAX_DEBUGFS_BYTES).into(),
                );
            });
        }
    }
    if pass.sources.contains(Sources::HEALTH | Sources::DETAILS) {
        read_addresses(lane, pass);
    }
    if pass.sources.contains(Sources::ADDRESSES) {
        for table in ["proc/net/route", "proc/net/ipv6_route", "proc/net/if_inet6"] {
            lane.queue(pass.place(table), |lane, place| {
                lane.put(&place.key, sysfs::contents(&place.path, 1 << 16).into());
            });
        }
    }
    if pass.sources.contains(Sources::HEALTH) {
        lane.queue(pass.place("sys/bus/pci/devices"), bus::scan);
        lane.queue(pass.place("proc"), processes::read_launchers);
        read_verbs_devices(lane, pass);
        lane.file(pass.place("sys/module/ib_core/parameters/netns_mode"));
        read_gpudirect(lane, pass);
        read_first_cpu(lane, pass);
        read_numa_nodes(lane, pass);
        lane.files(
            &pass.place("sys/class/dmi/id"),
            &["sys_vendor", "product_name"],
        );
    }
}

fn read_gpudirect(lane: &Lane, pass: &Pass) {
    let others = keys::PEER_MEMORY.iter().chain([&keys::KERNEL_RELEASE]);
    let others = others.map(|key| pass.place(key)).collect_vec();
    lane.file_then(pass.place(keys::NVIDIA_DRIVER), move |lane, _| {
        others.into_iter().for_each(|place| lane.file(place));
    });
}

/// Which adapter each uverbs device is for, and which of them have a file to open.
fn read_verbs_devices(lane: &Lane, pass: &Pass) {
    let class = pass.place("sys/class/infiniband_verbs");
    for folder in [&class, &pass.place("dev/infiniband")] {
        let names = sysfs::names_in(&folder.path).map(|names| names.join("\n").into_bytes());
        lane.put(&folder.key, names.into());
    }
    for name in lane
        .list(&class)
        .iter()
        .filter(|name| name.starts_with("uverbs"))
    {
        lane.file(class.join(name).join("ibdev"));
    }
}

pub(super) fn read_first_cpu(lane: &Lane, pass: &Pass) {
    lane.queue(pass.place("proc/cpuinfo"), |lane, place| {
        let first_cpu = |mut bytes: Vec<u8>| {
            bytes.truncate(
                bytes
                    .windows(2)
                    .position(|pair| pair == b"\n\n")
                    .unwrap_or(bytes.len()),
            );
            bytes
        };
        lane.put(
            &place.key,
            sysfs::contents(&place.path, 4096).map(first_cpu).into(),
        );
    });
}

/// Reads a list of CPUs, and the socket of the first `how_many` of them.
pub(super) fn read_cpu_list(lane: &Lane, pass: &Pass, list: Place, how_many: usize) {
    let cpus = pass.place("sys/devices/system/cpu");
    lane.file_then(list, move |lane, list| {
        for cpu in parse_list(list).unwrap_or_default().iter().take(how_many) {
            lane.file(cpus.join(&format!("cpu{cpu}/topology/physical_package_id")));
        }
    });
}

pub(super) fn read_numa_nodes(lane: &Lane, pass: &Pass) {
    let nodes = pass.place("sys/devices/system/node");
    lane.file(nodes.join("online"));
    for node in lane
        .list(&nodes)
        .iter()
        .filter(|name| name.starts_with("node"))
    {
        lane.put(nodes.join(node).join("present").key, Raw::Text("1".into()));
        read_cpu_list(lane, pass, nodes.join(node).join("cpulist"), 1);
    }
}

/// Of the IPv4 routing table, only the host's own addresses are kept.
fn read_addresses(lane: &Lane, pass: &Pass) {
    lane.queue(pass.place("proc/net/fib_trie"), |lane, place| {
        let own = |table: Vec<u8>| {
            let table = String::from_utf8_lossy(&table);
            let local = table
                .lines()
                .tuple_windows()
                .filter(|(_, next)| next.contains("/32 host LOCAL"));
            local
                .filter_map(|(line, _)| line.split_whitespace().last())
                .unique()
                .join("\n")
                .into_bytes()
        };
        lane.put(
            &place.key,
            sysfs::contents(&place.path, 1 << 22).map(own).into(),
        );
    });
}
