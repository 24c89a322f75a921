//! One host at one time, and what changed since an earlier time.

mod adapter;
mod bus;
mod counters;
mod cpu_links;
mod cxgb4;
mod dcb;
mod devlink;
mod gpu;
mod kernel_log;
mod neighbour;
mod netdev;
mod outage;
mod pci;
mod port;
mod processes;
mod queue_pairs;
mod roce;
mod role;
mod routes;
mod shared_subnets;
mod switchdev;
mod verbs;
mod verbs_device;

use std::{
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use itertools::{Either, Itertools};
use jiff::Timestamp;
use rdmascope_capture::{AdapterSample, Dir, keys};
use rdmascope_types::{Guid, Reading, Reason, hostlist::is_same_host, words};

pub use self::{
    adapter::{Adapter, Sensor},
    bus::{FunctionRole, PciFunction},
    counters::{Counter, Counters, Source},
    cpu_links::{CpuLink, CpuLinks, NumaNode},
    cxgb4::Cxgb4QueuePair,
    dcb::Dcb,
    devlink::HealthReporter,
    gpu::{Gpu, GpuDirect},
    kernel_log::KernelLine,
    neighbour::Neighbour,
    netdev::Netdev,
    outage::Outage,
    pci::{Hop, PcieErrorKind, PcieLink},
    port::{Gid, Port},
    processes::{Process, slurm_job},
    queue_pairs::{QpState, QpType, QueuePair, Resources},
    roce::RoceSettings,
    role::{CableOwner, Role, SignOfUse},
    shared_subnets::{Arp, SharedSubnet},
    verbs::{Notation, VerbsAttribute},
    verbs_device::VerbsDevice,
};
use self::{neighbour::Neighbours, routes::Routes};
use super::Snapshot;

#[derive(Debug)]
pub struct Host {
    pub name: String,
    pub time: Timestamp,
    /// In natural order.
    pub adapters: Vec<Adapter>,
    /// Entries that were not read, each with the reason.
    pub skipped: Vec<(String, String)>,
    /// Those of the adapters that were read and then left out.
    pub excluded_guids: Vec<Guid>,
    /// Why the adapters could not be listed.
    pub listing_failure: Option<Reason>,
    pub resources: Resources,
    /// Network functions and GPUs.
    pub pci_functions: Vec<PciFunction>,
    pub gpus: Vec<Gpu>,
    pub gpudirect: Option<GpuDirect>,
    pub cpu_links: CpuLinks,
    pub numa_nodes: Vec<NumaNode>,
    pub is_virtual_machine: bool,
    /// Its IP addresses on any network, which is how job logs name peers.
    pub addresses: Vec<IpAddr>,
    pub has_rebooted: bool,
    /// Not known of a copied tree.
    pub uptime: Option<Duration>,
    pub kernel_log: Reading<Vec<KernelLine>>,
    pub health_reporters: Reading<Vec<HealthReporter>>,
    /// Why its cables could not be read.
    pub cable_failures: Vec<String>,
    /// The other tools whose output it comes from. Such a host has no time, and little but its ports.
    pub listed_by: Option<String>,
    /// The error that one of them ended with.
    listing_error: Option<String>,
    /// It comes from a site's time series, which have little but its ports and their counters.
    pub is_recorded: bool,
    /// The last since the earlier reading.
    pub outage: Option<Outage>,
    /// The earlier reading, without its counters.
    pub earlier: Option<Box<Host>>,
    /// The time over which counters grew. There is none across a reboot.
    pub window: Option<Duration>,
}

impl Host {
    pub fn decode(now: Snapshot, earlier: Option<Snapshot>) -> Option<Self> {
        let mut host = Self::decode_one(now)?;
        let Some((earlier, mut before)) =
            earlier.and_then(|earlier| Some((earlier, Self::decode_one(earlier)?)))
        else {
            return Some(host);
        };
        if host.listed_by.is_some() {
            host.earlier = Some(Box::new(before));
            return Some(host);
        }
        host.outage = host
            .outage
            .filter(|it| it.next_answer.is_none_or(|next| next > before.time));
        host.has_rebooted = !now.same_boot(earlier);
        host.window = if now.same_boot(earlier) {
            now.since(earlier)
        } else {
            None
        };
        for adapter in &mut host.adapters {
            if let Some(old) = before
                .adapters
                .iter_mut()
                .find(|old| old.is_same_as(adapter))
            {
                adapter.measure_from(old, host.window.is_some());
            }
        }
        host.cpu_links
            .measure_from(&std::mem::take(&mut before.cpu_links));
        host.earlier = Some(Box::new(before));
        Some(host)
    }

    fn decode_one(
        Snapshot {
            capture, sample, ..
        }: Snapshot,
    ) -> Option<Self> {
        let read = sample.host.as_ref()?;
        let files = read.files.root();
        let sorted = read
            .adapters
            .iter()
            .sorted_by(|a, b| natord::compare(&a.name, &b.name));
        let (samples, skipped): (Vec<_>, Vec<_>) =
            sorted.partition_map(|adapter| match adapter.files.root().string("skipped") {
                Some(why) => Either::Right((adapter.name.clone(), why)),
                None => Either::Left(adapter),
            });
        let mut adapters: Vec<Adapter> = samples
            .iter()
            .map(|adapter| Adapter::decode(adapter, &samples, &files))
            .collect();
        add_ethernet_readings(&mut adapters, &samples, &files, &capture.host);
        let is_virtual_machine = is_virtual_machine(&files);
        let pci_functions = PciFunction::scanned(&files, &adapters, is_virtual_machine);
        let mut host = Self {
            name: capture.host.clone(),
            time: sample.at.time,
            skipped,
            excluded_guids: Vec::new(),
            listing_failure: files
                .raw("sys/class/infiniband")
                .and_then(|raw| raw.bytes().err()),
            resources: Resources::decode(
                &files,
                samples
                    .iter()
                    .map(|adapter| adapter.files.root())
                    .zip(&adapters),
                read,
            ),
            gpus: Gpu::all(&files, &pci_functions),
            gpudirect: GpuDirect::decode(&files),
            pci_functions,
            cpu_links: CpuLinks::decode(&files),
            numa_nodes: NumaNode::all(&files),
            is_virtual_machine,
            uptime: sample.at.uptime_ns.map(Duration::from_nanos),
            kernel_log: KernelLine::all(&files),
            health_reporters: HealthReporter::all(&files),
            adapters,
            addresses: addresses(&files),
            cable_failures: Vec::new(),
            listed_by: files.string(keys::LISTED_BY),
            listing_error: files.string(keys::LISTING_FAILURE),
            is_recorded: files.raw(keys::RECORDED_BY).is_some(),
            outage: Outage::decode(&files),
            has_rebooted: false,
            earlier: None,
            window: None,
        };
        host.assign_roles(&Routes::decode(&files));
        if host.is_recorded {
            host.take_recorded_roles(&samples);
        }
        Some(host)
    }

    pub fn boot_time(&self) -> Option<Timestamp> {
        self.time.checked_sub(self.uptime?).ok()
    }

    pub fn ports(&self) -> impl Iterator<Item = (&Adapter, &Port)> {
        self.adapters
            .iter()
            .flat_map(|adapter| adapter.ports.iter().map(move |port| (adapter, port)))
    }

    /// Drops the adapters and ports that are not `wanted`, with their queue pairs.
    pub fn narrow(&mut self, wanted: impl Fn(&str, Option<u32>) -> bool) {
        self.adapters.retain(|adapter| wanted(&adapter.name, None));
        for adapter in &mut self.adapters {
            adapter
                .ports
                .retain(|port| wanted(&adapter.name, Some(port.number)));
        }
        self.resources
            .queue_pairs
            .retain(|qp| wanted(&qp.adapter, qp.port));
    }

    /// The adapter of this host that `adapter` is a virtual function of.
    pub fn parent_of(&self, adapter: &Adapter) -> Option<&Adapter> {
        let parent = adapter.pci.parent.as_ref()?;
        self.adapters.iter().find(|other| {
            other.pci.parent.is_none() && !other.is_smi && other.pci.address() == Some(parent)
        })
    }

    /// The adapter as the earlier reading of the same boot had it.
    pub fn earlier_adapter(&self, adapter: &Adapter) -> Option<&Adapter> {
        self.window?;
        self.earlier
            .as_ref()?
            .adapters
            .iter()
            .find(|old| old.identity() == adapter.identity())
    }

    /// Whether the bus has a function that lacks its RDMA device.
    pub fn has_dead_function(&self) -> bool {
        self.pci_functions
            .iter()
            .any(|function| function.role == FunctionRole::Lacking)
    }

    /// Whether it has nothing to show, now or earlier.
    pub fn is_bare(&self) -> bool {
        self.adapters.is_empty()
            && !self.has_dead_function()
            && self
                .earlier
                .as_ref()
                .is_none_or(|earlier| earlier.adapters.is_empty())
    }

    /// What was looked for and what to try, if there is no adapter.
    pub fn absence(&self) -> Option<String> {
        self.adapters.is_empty().then(|| match self.listing_failure {
            Some(Reason::Denied) => "no permission to list /sys/class/infiniband; try as root".into(),
            _ if self.is_recorded => "Prometheus has no series of an RDMA port at that time".into(),
            _ if !self.skipped.is_empty() => {
                let skipped = self.skipped.iter().map(|(name, why)| format!("{name} ({why})"));
                format!("no usable RDMA adapter in /sys/class/infiniband; skipped {}", words::list(skipped))
            }
            _ => "no RDMA adapter in /sys/class/infiniband; look for one with lspci and load its driver \
                  (mlx5_ib, bnxt_re, irdma), or in a container give the host's mounts with --root"
                .into(),
        })
    }

    /// What makes an answer incomplete, among the adapters and ports that are `wanted`.
    pub fn gaps(&self, wanted: impl Fn(&str, Option<u32>) -> bool) -> Vec<String> {
        let mut gaps = Vec::from_iter(self.absence());
        if let Some(error) = &self.listing_error {
            gaps.push(format!("the tool's output ends in an error: {error}"));
        }
        if let Some(outage) = self.outage.filter(|outage| !outage.is_over()) {
            gaps.push(outage.predicate());
        }
        let cure = |reason| {
            if reason == Reason::Denied {
                "; try as root"
            } else {
                ""
            }
        };
        for Adapter {
            name,
            ports,
            port_failure,
            is_silent,
            ..
        } in self
            .adapters
            .iter()
            .filter(|adapter| wanted(&adapter.name, None))
        {
            if *is_silent {
                gaps.push(format!(
                    "{name} did not answer in time; look for firmware errors in the kernel log"
                ));
                continue;
            }
            if ports.is_empty() {
                gaps.push(format!(
                    "the ports of {name} cannot be listed ({port_failure}){}",
                    cure(*port_failure)
                ));
            }
            for port in ports
                .iter()
                .filter(|port| port.role != Role::Representor && wanted(name, Some(port.number)))
            {
                let unreadable = |reason| {
                    format!(
                        "the state of {name}/{} cannot be read ({reason}){}",
                        port.number,
                        cure(reason)
                    )
                };
                gaps.extend(port.state.err().map(unreadable));
            }
        }
        gaps
    }
}

/// Gives each Ethernet netdev what is read for the whole host.
fn add_ethernet_readings(
    adapters: &mut [Adapter],
    samples: &[&AdapterSample],
    host: &Dir,
    name: &str,
) {
    let neighbours = Neighbours::of(host);
    for (adapter, sample) in adapters.iter_mut().zip(samples) {
        let nets = sample.files.root().dir("net");
        for port in adapter.ports.iter_mut().filter(|port| port.is_ethernet()) {
            let members = port.bond.iter_mut().flat_map(|bond| &mut bond.members);
            for netdev in port.netdev.iter_mut().chain(members) {
                netdev.arp = Arp::decode(&nets.dir(&netdev.name), host);
                // An adapter's own switch can hand the host's frames back to it.
                netdev.neighbour = neighbours
                    .on(&netdev.name)
                    .filter(|heard| !is_same_host(&heard.switch, name));
            }
        }
    }
    shared_subnets::find(adapters, host);
}

fn is_virtual_machine(files: &Dir) -> bool {
    let cpu = files.text("proc/cpuinfo").unwrap_or_default();
    // Arm has no hypervisor flag.
    let makers = [
        "QEMU",
        "KVM",
        "VMware",
        "Virtual Machine",
        "Xen",
        "OpenStack",
        "Google Compute Engine",
    ];
    let names = ["sys_vendor", "product_name"]
        .map(|file| files.dir("sys/class/dmi/id").text(file).unwrap_or_default());
    let is_on_amazon = names[0] == "Amazon EC2" && !names[1].contains("metal");
    is_on_amazon
        || cpu.split_whitespace().any(|flag| flag == "hypervisor")
        || names
            .iter()
            .any(|name| makers.iter().any(|maker| name.contains(maker)))
}

fn addresses(files: &Dir) -> Vec<IpAddr> {
    let [four, six, scraped] = ["proc/net/fib_trie", "proc/net/if_inet6", keys::REACHED_AT]
        .map(|file| files.text(file).unwrap_or_default());
    let six = six.lines().filter_map(|line| {
        Some(IpAddr::from(Ipv6Addr::from_bits(
            u128::from_str_radix(line.get(..32)?, 16).ok()?,
        )))
    });
    four.lines()
        .chain(scraped.lines())
        .filter_map(|line| line.parse().ok())
        .chain(six)
        .filter(|address| !address.is_loopback())
        .unique()
        .collect()
}
