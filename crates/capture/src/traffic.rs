//! What a run of `test` did and measured. The analysis is a pure function of this.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use rdmascope_types::{Guid, PortName};
use serde::{Deserialize, Serialize};

use super::Capture;

/// For how long a transfer starts new writes.
pub const TRANSFER_TIME: Duration = Duration::from_millis(250);

/// A place in `TrafficTest::endpoints`.
pub type EndpointId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrafficTest {
    pub extent: Extent,
    pub hosts: Vec<TestHost>,
    /// By host, and within each as the host listed them.
    pub endpoints: Vec<Endpoint>,
    /// Those that InfiniBand's routes lead through.
    pub switches: Vec<RouteSwitch>,
    /// A flow that was traced twice stands twice.
    pub traces: Vec<Trace>,
    /// In the order in which they ran.
    pub trials: Vec<Trial>,
    pub rounds: u32,
    pub seconds: f64,
    pub ran_out_of_time: bool,
    /// The InfiniBand fabric before and after the traffic. In a file, those are the samples of the capture around the test.
    #[serde(skip)]
    pub sweeps: Option<Capture>,
    /// Why a test on InfiniBand has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_not_swept: Option<String>,
}

/// What was asked for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub bandwidth: bool,
    pub all_pairs: bool,
    pub cross_rails: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestHost {
    pub name: String,
    /// Why it took no part, or left early, as the rest of a sentence about it.
    pub absence: Option<String>,
    /// Its readings from before and after. A large run keeps those of only some hosts.
    pub capture: Option<Capture>,
    /// The rules found a problem in those readings.
    pub has_problem: bool,
}

/// A port of a host, with the settings that its traffic had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Endpoint {
    /// A place in `TrafficTest::hosts`.
    pub host: usize,
    pub port: PortName,
    #[serde(rename = "obstacle")]
    pub untestable: Option<Untestable>,
    pub node_guid: Option<Guid>,
    /// On InfiniBand.
    pub lid: Option<u16>,
    /// On InfiniBand: the address that a global route header takes.
    pub infiniband_gid: Option<InfinibandGid>,
    /// It takes no packet without that header, as a virtual function may.
    #[serde(default)]
    pub needs_grh: bool,
    pub pkey_index: u16,
    /// On RoCE.
    pub gid: Option<ChosenGid>,
    pub traffic_class: u8,
    /// Where that class came from, such as `NCCL_IB_TC`.
    pub class_source: Option<String>,
    /// The class's priority, if it lacks PFC while another has it.
    pub lossy_priority: Option<u8>,
    pub service_level: u8,
    pub mtu: u32,
    /// Known only of hardware that the host has to itself.
    pub line_gbps: Option<f64>,
    /// What its PCIe path is built to carry.
    pub pcie_gbps: Option<f64>,
    pub bond: Option<SharingBond>,
    /// What its queue pairs offer by ECE. There is none if NCCL is told to do without.
    pub ece_options: Option<u32>,
    /// `NCCL_IB_ADAPTIVE_ROUTING` says that the network routes each packet by itself.
    #[serde(default)]
    pub is_routed_adaptively: bool,
    pub model: Option<String>,
    /// For a software adapter, the boot of the kernel whose CPUs do its work.
    pub software_of: Option<String>,
    /// Its driver derives the UDP source port from the flow label, so a flow can be traced.
    pub shows_udp_port: bool,
    pub neighbour: Option<SwitchPort>,
    pub numa_node: Option<u32>,
    /// The address of the highest bridge above it, or else of its card.
    pub pcie_root: Option<String>,
    /// The file under the port that counts gaps in what it receives.
    pub gap_counter: Option<String>,
    /// The other processes and kernel modules that had connections on the adapter.
    pub other_users: Vec<String>,
}

/// Why a port could not be tested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Untestable {
    NotActive,
    /// Its kind of adapter cannot be tested, for this reason.
    Unsupported(String),
    /// The GID table has nothing at the index that was asked for.
    NoGid {
        index: u32,
    },
    /// libibverbs could not open it, for this reason.
    Unopened(String),
    Call(FailedCall),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCall {
    /// Without `ibv_`.
    pub name: String,
    pub errno: i32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChosenGid {
    pub index: u8,
    pub address: Ipv6Addr,
    pub is_roce_v1: bool,
    pub netdev: Option<String>,
    /// `NCCL_IB_GID_INDEX` named it.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InfinibandGid {
    pub index: u8,
    pub address: Ipv6Addr,
}

/// A bond whose members share the load. Each connection takes one of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharingBond {
    /// Those that work.
    pub members: Vec<String>,
    /// By LLDP, they all lead to the same switch.
    pub has_one_leaf: bool,
}

/// The members that carried a transfer, as places in `SharingBond::members`, where their counters tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize)]
pub struct Carriers {
    pub sender: Option<u8>,
    pub receiver: Option<u8>,
}

/// By LLDP.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SwitchPort {
    pub switch: String,
    pub chassis_id: String,
    pub port: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteSwitch {
    pub name: String,
    pub guid: Option<Guid>,
}

/// Packets from one port to another. On RoCE the label picks the UDP source port, and so the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
pub struct Flow {
    pub from: EndpointId,
    pub to: EndpointId,
    pub label: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    pub flow: Flow,
    #[serde(flatten)]
    pub route: Route,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Route {
    /// `None` is a hop that did not answer.
    pub hops: Vec<Option<Hop>>,
    /// The last hop is known to be the destination's switch.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Hop {
    Router(Ipv4Addr),
    /// A place in `TrafficTest::switches`, and the ports that packets enter and leave by.
    Switch {
        switch: u32,
        entry: u8,
        exit: u8,
    },
}

/// One connection, and what was sent over it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub flow: Flow,
    /// No other trial of its round can have shared a host or a cable with it.
    pub was_alone: bool,
    /// On software adapters: the lesser bandwidth of a sound flow just before a retest and just after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_gbps: Option<f64>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(rename = "setback", default, skip_serializing_if = "Option::is_none")]
    pub error: Option<TrialError>,
    /// Half of the shortest round trip.
    pub latency_us: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gbps: Option<f64>,
    /// How often the receiver missed packets meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gaps: Option<u64>,
    #[serde(default, skip_serializing_if = "Carriers::are_unknown")]
    pub carriers: Carriers,
}

/// What ended a trial early. A status is that of the completion, and there is none if none came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialError {
    Call {
        call: FailedCall,
        at_receiver: bool,
    },
    NoAnswer {
        status: Option<u32>,
    },
    /// Packets of this size were lost, and those of half the size were not.
    TooLarge {
        bytes: u32,
    },
    /// The transfer for bandwidth began and did not end.
    BrokeOff {
        status: Option<u32>,
    },
}

impl Flow {
    pub fn ends(self) -> [EndpointId; 2] {
        [self.from, self.to]
    }

    /// Acknowledgements take its path.
    pub fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            label: self.label,
        }
    }

    /// By the kernel's rule for RoCE v2.
    pub fn udp_port(label: u16) -> u16 {
        0xc000 | label
    }
}

impl Route {
    /// As has each route that a host has traced itself.
    pub fn has_only_routers(&self) -> bool {
        self.hops
            .iter()
            .flatten()
            .all(|hop| matches!(hop, Hop::Router(_)))
    }
}

impl Carriers {
    pub fn are_unknown(&self) -> bool {
        *self == Self::default()
    }
}

impl InfinibandGid {
    /// The low 16 bits of its prefix, by which NCCL tells subnets apart.
    pub fn subnet(self) -> u16 {
        self.address.segments()[3]
    }

    /// The floating LID that leads to it from another subnet, through a router.
    pub fn floating_lid(self) -> Option<u16> {
        Some(self.address.segments()[2]).filter(|lid| *lid != 0)
    }
}

impl Trial {
    /// The end that could pin no more memory, if one could not. Such a trial says nothing of the network.
    pub fn lack_of_memory(&self) -> Option<(EndpointId, &FailedCall)> {
        const ENOMEM: i32 = 12;
        match &self.outcome.error {
            Some(TrialError::Call { call, at_receiver }) if call.errno == ENOMEM => Some((
                if *at_receiver {
                    self.flow.to
                } else {
                    self.flow.from
                },
                call,
            )),
            _ => None,
        }
    }
}

impl Endpoint {
    /// Its address, if its flows can be traced.
    pub fn traceable_address(&self) -> Option<Ipv4Addr> {
        let gid = self.gid.as_ref().filter(|gid| !gid.is_roce_v1)?;
        if self.shows_udp_port && self.follows_its_traces() {
            gid.address.to_ipv4_mapped()
        } else {
            None
        }
    }

    pub fn follows_its_traces(&self) -> bool {
        !self.may_spray() && !self.has_several_leaves()
    }

    /// Whether all its queue pairs with one flow label take one path. Others would hide a slow path among sound ones.
    pub fn can_use_several_queue_pairs(&self) -> bool {
        !self.port.is_ethernet || self.shows_udp_port && self.bond.is_none()
    }

    /// Whether switches may give each of its RoCE packets another path, which they do not do with a trace.
    pub fn may_spray(&self) -> bool {
        // The version, programmable congestion control and selective repeat. NVIDIA does not say which
        // of the other bits is adaptive routing, so any of them may be.
        const KEEP_TO_ONE_PATH: u32 = 0xf000_0003;
        let offers_more = self.ece_options.unwrap_or(0) & !KEEP_TO_ONE_PATH != 0;
        self.port.is_ethernet && (self.is_routed_adaptively || offers_more)
    }

    /// A trace may then leave by another leaf than its flow.
    pub fn has_several_leaves(&self) -> bool {
        self.bond.as_ref().is_some_and(|bond| !bond.has_one_leaf)
    }

    /// What it can send from the host's memory.
    pub fn top_gbps(&self) -> Option<f64> {
        let line = self.line_gbps?;
        Some(self.pcie_gbps.map_or(line, |pcie| pcie.min(line)))
    }

    /// Whether packets can be addressed from one to the other, and back.
    pub fn can_meet(&self, other: &Self) -> bool {
        let is_routable = match (self.infiniband_gid, other.infiniband_gid) {
            (Some(own), Some(other)) if own.subnet() != other.subnet() => {
                own.floating_lid().is_some() && other.floating_lid().is_some()
            }
            _ => true,
        };
        self.port.is_ethernet == other.port.is_ethernet && is_routable
    }
}

impl TrafficTest {
    /// Whether each of its references leads somewhere, as in any file that was not tampered with.
    pub fn is_sound(&self) -> bool {
        let has_ends = |flow: Flow| flow.from.max(flow.to) < self.endpoints.len();
        let is_known = |hop: &Hop| match hop {
            Hop::Router(_) => true,
            Hop::Switch { switch, .. } => (*switch as usize) < self.switches.len(),
        };
        let is_sound =
            |trace: &Trace| has_ends(trace.flow) && trace.route.hops.iter().flatten().all(is_known);
        self.endpoints
            .iter()
            .all(|endpoint| endpoint.host < self.hosts.len())
            && self.traces.iter().all(is_sound)
            && self.trials.iter().all(|trial| has_ends(trial.flow))
    }

    pub fn host_of(&self, endpoint: EndpointId) -> &TestHost {
        &self.hosts[self.endpoints[endpoint].host]
    }

    /// As in `gpu017 mlx5_2/1`.
    pub fn label(&self, endpoint: EndpointId) -> String {
        let PortName {
            adapter, number, ..
        } = &self.endpoints[endpoint].port;
        format!("{} {adapter}/{number}", self.host_of(endpoint).name)
    }

    pub fn is_within_a_host(&self, flow: Flow) -> bool {
        self.endpoints[flow.from].host == self.endpoints[flow.to].host
    }
}
