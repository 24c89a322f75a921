//! The rules for a fabric.

mod back_pressure;
mod cables;
mod congestion;
mod ethernet;
pub(crate) mod long_down;
mod losses;
mod lost_links;
mod rates;
mod routes;
mod subnet;

use itertools::Itertools;
use rdmascope_catalog::Rule;
use rdmascope_input::Settings;
use rdmascope_model::{
    CableId, CapturedAdapter, Changes, Fabric, FabricAtTime, Index, Link, NodeKey, Port, PortId,
};
use rdmascope_types::{Speed, words};

pub(super) use self::{
    rates::{degraded, limited_by_cable},
    routes::component as route_component,
};
use super::{
    Component, Memory, Observation, Report, Scope, Severity, Subject,
    cable::{Cable, CableEnd, Circumstances},
};

pub(super) fn check(view: FabricView, memory: &mut Memory, report: &mut Report) {
    let fabric = view.fabric;
    for gap in fabric.gaps() {
        if fabric.listed_by.is_empty() && !fabric.is_recorded && fabric.coverage.time {
            report.incomplete(Rule::AgentSilent, gap);
        } else {
            report.incomplete("input", gap);
        }
    }
    if !fabric.was_reached() {
        return;
    }
    report.extend(view.silent_agents());
    if fabric.is_ethernet() {
        cables::check(&view, view.changes(), memory, report);
        ethernet::check(&view, memory, report);
    } else {
        subnet::check(&view, report);
        cables::check(&view, view.changes(), memory, report);
        routes::check(&view, report);
        congestion::check(&view, report);
    }
    losses::check(&view, view.changes(), memory, report);
}

/// One reading of a fabric, with what is needed to name and judge its parts.
#[derive(Clone, Copy)]
pub(super) struct FabricView<'a> {
    pub index: &'a Index<'a>,
    pub fabric: &'a Fabric,
    /// Its place among the cluster's fabrics.
    pub subnet: usize,
    pub settings: &'a Settings,
}

impl<'a> FabricView<'a> {
    pub fn all(index: &'a Index<'a>, settings: &'a Settings) -> Vec<Self> {
        let view = |(subnet, fabric)| Self {
            index,
            fabric,
            subnet,
            settings,
        };
        index.cluster.fabrics.iter().enumerate().map(view).collect()
    }

    pub fn reading(&self) -> FabricAtTime<'a> {
        FabricAtTime {
            subnet: self.subnet,
            fabric: self.fabric,
            is_now: std::ptr::eq(self.fabric, self.index.subnets[self.subnet].now),
        }
    }

    /// From the earlier reading to the later.
    pub fn changes(&self) -> Option<&'a Changes> {
        self.index.subnets[self.subnet].changes()
    }

    pub fn captured(&self, node: usize) -> Option<CapturedAdapter<'a>> {
        self.index.captured(&self.fabric.nodes[node])
    }

    /// A port of the fabric as its host's capture shows it.
    pub fn captured_port(&self, id: PortId) -> Option<&'a Port> {
        let mut ports = self.captured(id.node)?.adapter.ports.iter();
        ports.find(|port| port.number == u32::from(id.number))
    }

    /// Names the processes that use an adapter, if its host was captured.
    fn users_of(&self, node: usize) -> Option<String> {
        let CapturedAdapter { host, adapter } = self.captured(node)?;
        let resources = &host.resources;
        let own = resources
            .queue_pairs
            .iter()
            .filter(|qp| *qp.adapter == adapter.name);
        let pids = own.filter_map(|qp| qp.pid).unique();
        let users =
            words::list(pids.filter_map(|pid| Some(resources.processes.get(&pid)?.label(pid))));
        (!users.is_empty()).then(|| format!("that adapter is used by {users}"))
    }

    /// The later reading, and the earlier if there is one.
    pub fn both_readings(&self) -> impl Iterator<Item = Self> + use<'a> {
        let earlier = self
            .fabric
            .earlier
            .as_deref()
            .map(|fabric| Self { fabric, ..*self });
        [*self].into_iter().chain(earlier)
    }

    /// The name of the host at one end of a link.
    fn host_on(&self, Link(ends): Link) -> Option<String> {
        let mut nodes = ends.iter().map(|end| &self.fabric.nodes[end.node]);
        let host = nodes.find_map(|node| self.index.host_of(node))?;
        host.full_name.map(str::to_owned)
    }

    pub fn node_subject(&self, node: usize) -> Subject {
        let mut subject = Subject::of_node(&self.fabric.nodes[node]);
        if let Some(CapturedAdapter { host, adapter }) = self.captured(node) {
            subject.host = Some(host.name.clone());
            subject.adapter = Some(adapter.name.clone());
        }
        subject
    }

    pub fn subject(&self, port: PortId) -> Subject {
        Subject {
            port: Some(port.number.into()),
            port_name: self.fabric.port_name(port).map(str::to_owned),
            ..self.node_subject(port.node)
        }
    }

    pub fn cable_id(&self, link: Link) -> CableId {
        self.index.cable_id(self.fabric, link)
    }

    pub fn cable_component(&self, link: Link) -> Component {
        Component::Cable(self.cable_id(link))
    }

    pub fn node_component(&self, node: usize) -> Component {
        Component::Node(NodeKey::of(&self.fabric.nodes[node]))
    }

    pub fn cable(&self, link: Link) -> Cable<'a> {
        let fabric = self.fabric;
        let is_hdr_or_later = match fabric.rate(link) {
            Some(rate) => rate.speed >= Speed::Hdr,
            None => fabric.recorded_gbps(link) >= Some(200.0) && !fabric.is_ethernet(),
        };
        Cable {
            label: fabric.link_label(link),
            circumstances: Circumstances {
                is_hdr_or_later,
                ..Circumstances::default()
            },
            ..self.cable_with_ends(self.cable_id(link), &fabric.ends(link))
        }
    }

    /// The cable in a port, whether its far end is known or not.
    pub fn cable_at(&self, id: PortId) -> Cable<'a> {
        match self.fabric.link_at(id) {
            Some(link) => self.cable(link),
            None => Cable {
                label: self.fabric.port_label(id),
                ..self.cable_with_ends(CableId::of_end(self.fabric, id), &[id])
            },
        }
    }

    /// It has no label yet.
    fn cable_with_ends(&self, id: CableId, ends: &[PortId]) -> Cable<'a> {
        let fabric = self.fabric;
        let end = |id: &PortId| CableEnd {
            label: fabric.port_label(*id),
            counters: &fabric.port(*id).counters,
        };
        let windows = ends
            .iter()
            .filter_map(|end| fabric.port(*end).counters.window);
        Cable {
            label: String::new(),
            scope: Scope::of_cable(&id),
            id,
            subjects: ends.iter().map(|end| self.subject(*end)).collect(),
            ends: ends.iter().map(end).collect(),
            rate_gbps: fabric.cable_gbps(ends[0]),
            time: fabric.time,
            window: windows.max(),
            ceiling: Severity::Critical,
            circumstances: Circumstances::default(),
        }
    }

    pub fn is_ignored(&self, end: PortId) -> bool {
        self.index.ignores_port(self.reading(), end)
    }

    /// At this port, or at the other end of its link.
    pub fn is_cable_ignored(&self, end: PortId) -> bool {
        let mut ends = [end].into_iter().chain(self.fabric.peer_of(end));
        ends.any(|end| self.is_ignored(end))
    }

    pub fn is_judged(&self, link: Link) -> bool {
        !self.index.ignores_link(self.reading(), link)
    }

    pub fn cables(&self) -> impl Iterator<Item = Link> {
        self.fabric
            .links
            .iter()
            .copied()
            .filter(|link| self.fabric.is_cable(*link) && self.is_judged(*link))
    }

    pub fn observe(
        &self,
        rule: Rule,
        severity: Severity,
        nodes: impl IntoIterator<Item = usize>,
        summary: String,
    ) -> Observation {
        Observation::new(
            rule,
            severity,
            nodes.into_iter().map(|node| self.node_subject(node)),
            summary,
        )
        .scope(Scope::Fabric)
    }

    fn labels(&self, nodes: &[usize]) -> Vec<String> {
        let mut labels: Vec<String> = nodes
            .iter()
            .map(|node| self.fabric.nodes[*node].label())
            .collect();
        labels.sort_by(|a, b| natord::compare(a, b));
        labels
    }

    /// For a summary. Many nodes are only counted there, and `uncounted` names them.
    fn names(&self, nodes: &[usize]) -> String {
        words::names_or_count(&self.labels(nodes), "node")
    }

    fn uncounted(&self, nodes: &[usize]) -> Option<String> {
        (nodes.len() > words::MOST_NAMED)
            .then(|| format!("they are {}", words::list(self.labels(nodes))))
    }

    /// Silence is no proof of a fault, so it makes the verdict unknown and no worse.
    fn silent_agents(&self) -> Option<Observation> {
        let mut nodes: Vec<usize> = self
            .fabric
            .unanswered
            .iter()
            .filter(|query| !query.lacks_a_lid() && !query.is_shut_out())
            .map(|query| query.node)
            .collect();
        nodes.dedup();
        if nodes.is_empty() {
            return None;
        }
        let summary = format!(
            "queries to or through {} went unanswered",
            self.names(&nodes)
        );
        let names = self.uncounted(&nodes);
        Some(
            self.observe(Rule::AgentSilent, Severity::Info, nodes, summary)
                .evidence(names),
        )
    }
}
