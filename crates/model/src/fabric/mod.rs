//! An InfiniBand or Ethernet fabric as a graph of nodes, ports and links.

mod changes;
mod counters;
mod counts;
mod cutting;
mod ethernet;
mod fields;
mod from_capture;
mod from_listing;
mod from_series;
mod gaps;
mod inferred;
mod joining;
mod layout;
mod lookup;
mod names;
mod plan_index;
mod port_names;
mod reach;
mod routes;
mod shortest_paths;

use std::{collections::HashMap, net::Ipv4Addr, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use rdmascope_capture::ForwardingTable;
use rdmascope_catalog::Concept;
use rdmascope_input::Tool;
use rdmascope_mad::{subnet::Modes, vendor::GeneralInfo};
use rdmascope_types::{
    Guid, Lid, LinkLayer, NodeKind, PhysicalState, PortState, Rate, Speed, SwitchChip,
};

pub use self::{
    changes::{Changes, FormerPeer},
    counters::{FabricCounter, PortCounters},
    ethernet::{Agent, EthernetPort, LldpNeighbour},
    fields::{Field, fields_of},
    gaps::UnansweredQuery,
    inferred::{HeardPort, HostEnd, InferredFabric, LldpFabric, NamedPort, RouterCable, SwitchId},
    layout::{Block, Branch, CabledHost, ChassisId, Group, HostLink, LEAVES, Layout, Rail, family},
    lookup::{Match, Selector},
    plan_index::{PlanIndex, Unmatched},
    routes::{RoundTrip, Route, RouteFault},
    shortest_paths::{HopCounts, SwitchPairs},
};
use crate::{Measured, Phy, SwitchHealth, load};

#[derive(Clone, Debug, Default)]
pub struct Fabric {
    pub link_layer: LinkLayer,
    pub nodes: Vec<Node>,
    /// Each once, in order.
    pub links: Vec<Link>,
    pub unanswered: Vec<UnansweredQuery>,
    /// What else makes it incomplete.
    pub other_gaps: Vec<String>,
    /// Why its cables could not be read.
    pub cable_failures: Vec<String>,
    /// The port that it was swept from. Other tools' files have none.
    pub local: Option<PortId>,
    pub coverage: Coverage,
    /// The other tools whose files it comes from. A sweep has none.
    pub listed_by: Vec<Tool>,
    /// It comes from a site's time series.
    pub is_recorded: bool,
    /// Some switch says so in either reading, or the settings do.
    pub routes_adaptively: bool,
    pub time: Timestamp,
    pub window: Option<Duration>,
    /// The earlier reading, without its counters.
    pub earlier: Option<Box<Fabric>>,
    /// From yet older readings, where a span is judged.
    pub former_peers: HashMap<PortId, FormerPeer>,
}

/// What kinds of reading a source gives. Other tools' files each give a few.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    /// When it was taken.
    pub time: bool,
    /// Every link, but for those behind a node that did not answer.
    pub links: bool,
    /// Every link of the hosts that it shows, even if those between switches are unknown.
    pub host_links: bool,
    /// The state of every port, those that are down too.
    pub states: bool,
    /// Subnet managers and firmware.
    pub managers: bool,
    /// The widths and speeds that each port could run at.
    pub modes: bool,
    pub counters: bool,
    pub routes: bool,
}

impl Coverage {
    const SWEEP: Self = Self {
        time: true,
        links: true,
        host_links: true,
        states: true,
        managers: true,
        modes: true,
        counters: true,
        routes: true,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortId {
    /// An index into `Fabric::nodes`.
    pub node: usize,
    pub number: u16,
}

impl PortId {
    pub fn new(node: usize, number: impl Into<u16>) -> Self {
        Self {
            node,
            number: number.into(),
        }
    }

    /// Its number in a management datagram. Only Ethernet switches have more ports than fit in a byte.
    pub fn mad_number(self) -> u8 {
        u8::try_from(self.number).expect("the port is of an InfiniBand fabric")
    }
}

/// The lesser end comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link(pub [PortId; 2]);

impl Link {
    pub fn between(one: PortId, other: PortId) -> Self {
        Self([one.min(other), one.max(other)])
    }
}

/// A link as seen from one of its ends, or one hop of a route from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DirectedLink {
    pub near: PortId,
    pub far: PortId,
}

impl DirectedLink {
    pub fn link(self) -> Link {
        Link::between(self.near, self.far)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub guid: Option<Guid>,
    /// The least that a router has answered a trace from.
    pub address: Option<Ipv4Addr>,
    pub kind: NodeKind,
    pub description: String,
    /// From the node-name map, else the description, else the GUID.
    pub name: String,
    /// The host name in a managed switch's `name`, if no other node has it.
    pub short_name: Option<String>,
    /// Other nodes have the same name.
    pub shares_name: bool,
    /// What an adapter of its rail is called, where hosts need not agree on their names.
    pub role: Option<String>,
    pub system_guid: Option<Guid>,
    pub vendor_id: Option<u32>,
    pub device_id: Option<u16>,
    pub port_count: Option<u16>,
    pub has_enhanced_port0: bool,
    /// False where a topology file mentions it only as a peer.
    pub has_record: bool,
    /// It has a link whose other end is unknown.
    pub has_unseen_link: bool,
    pub ports: Vec<FabricPort>,
    pub firmware: Option<Box<GeneralInfo>>,
    /// Read with its cables.
    pub health: Option<Box<SwitchHealth>>,
    /// That of an Ethernet switch that was read.
    pub agent: Option<Box<Agent>>,
    forwarding: ForwardingTable,
    counted_after: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct FabricPort {
    pub number: u16,
    /// An Ethernet switch calls its ports by names. Their numbers are then only their order.
    pub name: Option<Box<str>>,
    /// Like the LID, it is a switch's on port 0 alone.
    pub guid: Option<Guid>,
    pub lid: Option<Lid>,
    pub lmc: u8,
    pub state: Option<PortState>,
    pub physical_state: Option<PhysicalState>,
    pub rate: Option<Rate>,
    /// In place of `rate`, from a source that does not tell the width and the speed.
    pub recorded_gbps: Option<f64>,
    pub mtu: Option<u32>,
    /// What it supports, and what of that is enabled.
    pub modes: Option<(Modes, Modes)>,
    /// A better rate that both ends support, where another tool's file says so.
    pub could_do: Option<Rate>,
    pub peer: Option<PortId>,
    pub manager: Option<Manager>,
    pub counters: PortCounters,
    /// Where its cable was asked about.
    pub phy: Option<Box<Phy>>,
    pub ethernet: Option<Box<EthernetPort>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Master,
    Standby,
    /// The port says that it runs one, which did not give its state.
    Unknown,
}

impl Node {
    pub fn is_switch(&self) -> bool {
        self.kind == NodeKind::Switch
    }

    pub fn chip(&self) -> Option<SwitchChip> {
        let of_firmware = self.firmware.as_ref().map(|info| info.device_id);
        let mut ids = self.device_id.into_iter().chain(of_firmware);
        if self.is_switch() {
            ids.find_map(SwitchChip::of)
        } else {
            None
        }
    }

    /// SHARP's, which is part of its switch and neither a host nor on a cable.
    pub fn is_aggregation_node(&self) -> bool {
        self.description.trim_end().ends_with("Aggregation Node")
    }

    pub fn port(&self, number: u16) -> Option<&FabricPort> {
        // Most switches have every port, in order from 0 or from 1.
        let first = self.ports.first()?.number;
        let place = usize::from(number.checked_sub(first).unwrap_or(u16::MAX));
        let in_place = self.ports.get(place).filter(|port| port.number == number);
        in_place.or_else(|| self.ports.iter().find(|port| port.number == number))
    }

    pub fn runs_master(&self) -> bool {
        self.ports
            .iter()
            .any(|port| matches!(port.manager, Some(Manager::Master | Manager::Unknown)))
    }

    /// Outlives renames and changes of LID.
    pub fn identity(&self) -> (Option<Guid>, &str) {
        (
            self.guid,
            if self.guid.is_some() {
                ""
            } else {
                &self.description
            },
        )
    }
}

impl FabricPort {
    /// The share of the time that a port of `node` waited to send. It is an estimate: a tick of XmitWait is
    /// 8 bytes on Quantum and 32 a lane before it, and that of other chips is guessed from the speed.
    pub fn waiting_share(&self, node: &Node) -> Option<f64> {
        let is_quantum = node.chip().map(|chip| chip >= SwitchChip::Quantum);
        let bytes_per_tick = match self.rate {
            Some(rate) if is_quantum.unwrap_or(rate.speed >= Speed::Hdr) => 8.0,
            Some(rate) => 32.0 * f64::from(rate.width.0),
            // Below that, the rate does not tell the generation.
            None if self.recorded_gbps? >= 200.0 => 8.0,
            None => return None,
        };
        let growth = self.counters.change(Concept::XmitWait)?.growth;
        if growth.gap().is_some() {
            return None;
        }
        // Two readings close together must not inflate it.
        let seconds = self.counters.window?.as_secs_f64().max(1.0);
        load(
            Some(growth.at_least() as f64 * bytes_per_tick / seconds),
            self.data_gbps(),
        )
    }

    /// What it can carry one way.
    pub fn data_gbps(&self) -> Option<f64> {
        self.rate.map(Rate::data_gbps).or(self.recorded_gbps)
    }

    /// Not merely unread.
    pub fn is_known_down(&self) -> bool {
        self.physical_state.is_some_and(|state| !state.has_link())
    }

    /// It owns 2 to the power of its LMC.
    pub fn lids(&self) -> impl Iterator<Item = Lid> + use<> {
        let count = 1 << self.lmc;
        self.lid
            .into_iter()
            .flat_map(move |base| (0..count).map(move |offset| Lid(base.0 + offset)))
    }
}

impl Fabric {
    /// Tells it from others, as in `the fabric of leaf1`.
    pub fn label(&self) -> String {
        let switches = self.nodes.iter().filter(|node| node.is_switch());
        match switches.min_by(|a, b| natord::compare(&a.name, &b.name)) {
            Some(first) => format!("the fabric of {}", first.label()),
            None => "the fabric".into(),
        }
    }

    /// Whether it shows anything of the fabric.
    pub fn was_reached(&self) -> bool {
        !self.nodes.is_empty() && !self.is_cut_off()
    }

    /// The sweep found nothing but its own adapter, so it says nothing of the fabric.
    fn is_cut_off(&self) -> bool {
        self.local.is_some() && matches!(&self.nodes[..], [only] if !only.is_switch())
    }

    /// Every `PortId` that a fabric hands out is one of its own ports.
    pub fn port(&self, id: PortId) -> &FabricPort {
        self.nodes[id.node]
            .port(id.number)
            .expect("the port belongs to this fabric")
    }

    pub fn ports(&self) -> impl Iterator<Item = (PortId, &FabricPort)> {
        (0..self.nodes.len()).flat_map(|node| self.ports_of(node))
    }

    pub fn ports_of(&self, node: usize) -> impl Iterator<Item = (PortId, &FabricPort)> {
        self.nodes[node].ports.iter().map(move |port| {
            (
                PortId {
                    node,
                    number: port.number,
                },
                port,
            )
        })
    }

    pub fn link_at(&self, id: PortId) -> Option<Link> {
        self.port(id).peer.map(|peer| Link::between(id, peer))
    }

    /// The port need not be known, as one without a link is not in most tools' files.
    pub fn peer_of(&self, id: PortId) -> Option<PortId> {
        self.nodes[id.node].port(id.number)?.peer
    }

    pub fn has_link(&self, Link([one, other]): Link) -> bool {
        self.peer_of(one) == Some(other)
    }

    /// The port that has the LID by which `id` is reached: itself, or its switch's port 0.
    pub fn addressed(&self, id: PortId) -> &FabricPort {
        self.nodes[id.node].port(0).unwrap_or_else(|| self.port(id))
    }

    pub fn port_label(&self, id: PortId) -> String {
        format!("{}/{}", self.nodes[id.node].label(), self.port_text(id))
    }

    /// Its name if it has one, and else its number.
    pub fn port_text(&self, id: PortId) -> String {
        let name = self.port_name(id);
        name.map_or_else(|| id.number.to_string(), str::to_owned)
    }

    pub fn port_name(&self, id: PortId) -> Option<&str> {
        self.nodes[id.node].port(id.number)?.name.as_deref()
    }

    /// An adapter's end comes first, and otherwise the first by name.
    pub fn ends(&self, Link([one, other]): Link) -> [PortId; 2] {
        let (first, second) = (&self.nodes[one.node], &self.nodes[other.node]);
        let order = first
            .is_switch()
            .cmp(&second.is_switch())
            .then_with(|| natord::compare(&first.name, &second.name));
        if order.is_le() {
            [one, other]
        } else {
            [other, one]
        }
    }

    pub fn link_label(&self, link: Link) -> String {
        self.ends(link)
            .map(|end| self.port_label(end))
            .join(" <-> ")
    }

    /// The ends are read at different times, and can disagree. The slower counts.
    pub fn rate(&self, Link(ends): Link) -> Option<Rate> {
        ends.iter()
            .filter_map(|end| self.port(*end).rate)
            .min_by(|one, other| one.data_gbps().total_cmp(&other.data_gbps()))
    }

    pub fn recorded_gbps(&self, Link(ends): Link) -> Option<f64> {
        ends.iter()
            .filter_map(|end| self.port(*end).recorded_gbps)
            .reduce(f64::min)
    }

    /// The nominal rate of the cable in a port, whether its far end is known or not.
    pub fn cable_gbps(&self, port: PortId) -> Option<f64> {
        let Some(link) = self.link_at(port) else {
            return self.port(port).data_gbps();
        };
        let rate = self.rate(link).map(Rate::nominal_gbps);
        rate.or_else(|| self.recorded_gbps(link))
    }

    /// The best that both ends support, and the best that both have enabled.
    pub fn best_rates(&self, Link([one, other]): Link) -> Option<(Rate, Rate)> {
        let ((supported, enabled), (other_supported, other_enabled)) =
            (self.port(one).modes?, self.port(other).modes?);
        supported
            .shared_with(other_supported)
            .best()
            .zip(enabled.shared_with(other_enabled).best())
    }

    pub fn is_cable(&self, Link(ends): Link) -> bool {
        !ends
            .iter()
            .any(|end| self.nodes[end.node].is_aggregation_node())
    }

    pub fn cable_count(&self) -> usize {
        self.links.iter().filter(|it| self.is_cable(**it)).count()
    }

    /// Port 0 and the port of SHARP's node are inside their switch.
    pub fn has_cage(&self, id: PortId) -> bool {
        if self.is_ethernet() {
            return self.port(id).is_front();
        }
        id.number != 0 && self.link_at(id).is_none_or(|link| self.is_cable(link))
    }

    pub fn down_ports(&self, around: &[Match]) -> impl Iterator<Item = PortId> {
        let is_down = move |(id, port): &(PortId, &FabricPort)| {
            port.is_known_down() && id.is_within(around) && self.has_cage(*id)
        };
        self.ports().filter(is_down).map(|(id, _)| id)
    }

    /// What the panel calls a port, where that is not its number.
    pub fn panel_label(&self, id: PortId) -> Option<String> {
        let node = &self.nodes[id.node];
        let by_firmware = node
            .port(id.number)
            .and_then(|port| port.phy.as_ref()?.cage.clone());
        by_firmware.or_else(|| node.chip()?.panel_label(id.number, node.port_count?))
    }

    /// The nodes that have records of their own, switches first and then by name.
    pub fn sorted_nodes(&self) -> Vec<usize> {
        self.sorted_nodes_where(|_| true)
    }

    pub fn sorted_nodes_where(&self, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let order = |a: &Node, b: &Node| {
            b.is_switch()
                .cmp(&a.is_switch())
                .then_with(|| natord::compare(&a.name, &b.name))
                .then(a.guid.cmp(&b.guid))
        };
        (0..self.nodes.len())
            .filter(|node| self.nodes[*node].has_record && wanted(*node))
            .sorted_by(|a, b| order(&self.nodes[*a], &self.nodes[*b]))
            .collect()
    }
}
