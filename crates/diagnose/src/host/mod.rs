//! The rules for one host.

mod adapters;
mod addressing;
mod bonds;
mod devlink;
mod expectations;
mod gpus;
mod kernel_log;
mod missing;
mod pcie;
mod pcie_errors;
mod ports;
mod processes;
mod rate;
mod shared_subnets;
mod sockets;
mod traffic;
mod unproven;

pub use expectations::expectations;
use rdmascope_catalog::Rule;
use rdmascope_input::{ExpectedAdapter, ExpectedPort, Settings};
use rdmascope_model::{Adapter, AdapterId, CableId, Host, HostPortId, Index, Port, Role};
use rdmascope_types::{Speed, words};

use super::{
    Component, Memory, Observation, Report, Scope, Severity, Subject,
    cable::{Cable, CableEnd, Circumstances},
};

pub(super) fn check(
    index: &Index,
    host: &Host,
    settings: &Settings,
    memory: &mut Memory,
    report: &mut Report,
) {
    let view = HostView::new(index, host, settings);
    let is_judged = |name: &str| view.adapters.iter().any(|adapter| adapter.name == name);
    for gap in host.gaps(|adapter, port| is_judged(adapter) && !index.ignores(host, adapter, port))
    {
        report.incomplete(Rule::PortDown, view.prefixed(&gap));
    }
    memory.prepare_for(host);
    missing::check(&view, memory, report);
    adapters::check(&view, report);
    ports::check(&view, memory, report);
    rate::check(&view, memory, report);
    traffic::check(&view, memory, report);
    if let Some(tools) = &host.listed_by {
        addressing::check(&view, memory, report);
        report.note(format!(
            "the output of {tools} shows no time, no growth of errors, and nothing of PCIe, the kernel log or processes"
        ));
        return memory.observe(host);
    }
    if host.is_recorded {
        gpus::check_recorded(&view, report);
        report.note(
            "Prometheus shows nothing of PCIe, the kernel log, addresses or processes".into(),
        );
        return memory.observe(host);
    }
    pcie::check(&view, report);
    pcie_errors::check(&view, report);
    kernel_log::check(&view, report);
    gpus::check(&view, report);
    devlink::check(&view, report);
    addressing::check(&view, memory, report);
    shared_subnets::check(&view, report);
    processes::check(&view, report);
    sockets::check(&view, report);
    unproven::check(&view, memory, report);
    memory.observe(host);
}

/// A host, narrowed to what the rules should judge.
struct HostView<'a> {
    host: &'a Host,
    settings: &'a Settings,
    index: &'a Index<'a>,
    /// Every summary then has the host's name.
    among_many: bool,
    adapters: Vec<&'a Adapter>,
    ports: Vec<HostPort<'a>>,
}

/// A port with its adapter.
#[derive(Clone, Copy)]
struct HostPort<'a> {
    adapter: &'a Adapter,
    port: &'a Port,
}

/// A reason to expect more of a port than it gives.
struct Expectation {
    /// How much it matters that the port falls short.
    severity: Severity,
    evidence: String,
}

impl Expectation {
    fn critical(evidence: impl Into<String>) -> Self {
        Self {
            severity: Severity::Critical,
            evidence: evidence.into(),
        }
    }

    fn warning(evidence: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            evidence: evidence.into(),
        }
    }
}

impl<'a> HostView<'a> {
    fn new(index: &'a Index<'a>, host: &'a Host, settings: &'a Settings) -> Self {
        let adapters: Vec<_> = host
            .adapters
            .iter()
            .filter(|adapter| adapter.is_judged() && !index.ignores(host, &adapter.name, None))
            .collect();
        let mut ports = Vec::new();
        for &adapter in &adapters {
            for port in &adapter.ports {
                if port.role.is_judged() && !index.ignores(host, &adapter.name, Some(port.number)) {
                    ports.push(HostPort { adapter, port });
                }
            }
        }
        Self {
            host,
            settings,
            index,
            among_many: index.cluster.needs_host_names(),
            adapters,
            ports,
        }
    }

    fn prefixed(&self, text: &str) -> String {
        if self.among_many {
            format!("{} {text}", self.host.name)
        } else {
            text.to_owned()
        }
    }

    /// Why a reading is not there. `usual` is for a host that was read directly.
    fn why_unseen(&self, usual: &str) -> String {
        match &self.host.listed_by {
            Some(tools) => format!("the output of {tools} does not show it"),
            None if self.host.is_recorded => "Prometheus does not show it".into(),
            None => usual.to_owned(),
        }
    }

    /// The place to name for something that applies to the whole host.
    fn everywhere(&self) -> &str {
        if self.among_many { &self.host.name } else { "" }
    }

    fn label(&self, host_port: HostPort) -> String {
        self.prefixed(&host_port.name())
    }

    fn subject(&self, adapter: Option<&str>, port: Option<u32>) -> Subject {
        Subject {
            host: Some(self.host.name.clone()),
            adapter: adapter.map(str::to_owned),
            port,
            ..Subject::default()
        }
    }

    fn port_id(&self, host_port: HostPort) -> HostPortId {
        HostPortId::of(self.host, host_port.adapter, host_port.port.number)
    }

    fn adapter_component(&self, adapter: &Adapter) -> Component {
        Component::Adapter(AdapterId::of(self.host, adapter))
    }

    fn subnet_of(&self, host_port: HostPort) -> Option<usize> {
        self.index.port_of(self.host, host_port.port)?.subnet
    }

    fn ignores(&self, adapter: &str, port: Option<u32>) -> bool {
        self.index.ignores(self.host, adapter, port)
    }

    fn port_subject(&self, host_port: HostPort) -> Subject {
        self.subject(Some(&host_port.adapter.name), Some(host_port.port.number))
    }

    fn active_ports(&self) -> impl Iterator<Item = HostPort<'a>> {
        self.ports
            .iter()
            .copied()
            .filter(|host_port| host_port.port.is_active())
    }

    fn expected_adapter(&self, adapter: &Adapter) -> Option<&'a ExpectedAdapter> {
        let expected = &self.settings.adapters;
        let has_address = |wanted: &&ExpectedAdapter| {
            wanted.pci.is_some() && wanted.pci.as_ref() == adapter.pci.address()
        };
        let has_name = |wanted: &&ExpectedAdapter| wanted.name == adapter.name;
        // An SMI device and a sub-function share their address with their parent.
        let may_go_by_address = !adapter.is_smi && !adapter.pci.is_subfunction;
        expected
            .iter()
            .filter(has_address)
            .find(has_name)
            .or_else(|| {
                if may_go_by_address {
                    expected.iter().find(has_address)
                } else {
                    None
                }
            })
            .or_else(|| expected.iter().find(has_name))
    }

    fn expected_port(&self, host_port: HostPort) -> Option<&'a ExpectedPort> {
        self.expected_adapter(host_port.adapter)?
            .ports
            .iter()
            .find(|port| port.number == host_port.port.number)
    }

    /// The same port of other cards of the same type, which a site cables alike.
    fn siblings(&self, host_port: HostPort<'a>) -> impl Iterator<Item = HostPort<'a>> {
        self.ports.iter().copied().filter(move |other| {
            // Time series do not tell the two functions of a card apart, of which one is often unused or slower.
            !self.host.is_recorded
                && !host_port.is_on_same_card(*other)
                && host_port.has_same_place(*other)
                && !other.port.has_default_route
        })
    }

    /// A link that carries the default route and little else, while others carry the jobs.
    fn is_management(&self, host_port: HostPort, memory: Option<&Memory>) -> bool {
        let had_route = memory
            .and_then(|memory| memory.port(host_port.adapter, host_port.port.number))
            .is_some_and(|seen| seen.had_default_route);
        (host_port.port.role == Role::Management && host_port.port.only_manages
            || had_route && self.host.has_other_job_port(host_port.port))
            && self.expected_port(host_port).is_none()
    }

    /// Whether another member of its bond is up, so that jobs go on without it.
    fn has_stand_in(&self, host_port: HostPort) -> bool {
        let shares_bond = |other: HostPort| {
            other.name() != host_port.name()
                && other
                    .port
                    .netdev_names()
                    .any(|name| host_port.port.netdev_names().any(|own| own == name))
        };
        host_port.port.role == Role::BondMember && self.active_ports().any(shares_bond)
    }

    /// Links train, and drivers load, for a while after a boot.
    fn is_starting(&self) -> bool {
        self.host
            .uptime
            .is_some_and(|uptime| uptime < self.settings.thresholds.boot_grace)
    }

    /// The same of the earlier reading, unless that is long ago.
    fn was_starting(&self) -> bool {
        let limits = &self.settings.thresholds;
        let window = self
            .host
            .window
            .filter(|window| *window <= limits.settle)
            .unwrap_or_default();
        self.host
            .uptime
            .is_some_and(|uptime| uptime.saturating_sub(window) < limits.boot_grace)
    }

    /// The port as the earlier reading of the same boot had it.
    fn earlier_port(&self, HostPort { adapter, port }: HostPort) -> Option<&'a Port> {
        self.host
            .earlier_adapter(adapter)?
            .ports
            .iter()
            .find(|old| old.number == port.number)
    }

    fn circumstances(&self, host_port: HostPort) -> Circumstances {
        let port = host_port.port;
        let earlier = self.earlier_port(host_port);
        let mtu = |port: &Port| port.netdev.as_ref().and_then(|netdev| netdev.mtu);
        Circumstances {
            is_hdr_or_later: !port.is_ethernet()
                && port.link.is_some_and(|link| link.speed >= Speed::Hdr),
            has_trained: earlier.is_some_and(Port::is_down),
            is_starting: self.was_starting() && !host_port.adapter.is_software(),
            counts_only_carrier: port.counters.counts_only_carrier(),
            was_tuned: earlier.is_some_and(|earlier| mtu(earlier) != mtu(port)),
        }
    }

    /// An observation of a whole adapter. `predicate` follows its name in the summary.
    fn observe(
        &self,
        adapter: &Adapter,
        rule: Rule,
        severity: Severity,
        predicate: &str,
    ) -> Observation {
        let subject = self.subject(Some(&adapter.name), None);
        Observation::saying(
            rule,
            severity,
            [subject],
            &self.prefixed(&adapter.name),
            predicate,
        )
        .about(self.adapter_component(adapter))
    }

    fn cable(&self, host_port: HostPort<'a>, memory: &Memory) -> Cable<'a> {
        Cable {
            label: self.label(host_port),
            id: CableId::of_port(self.host, host_port.adapter, host_port.port),
            circumstances: self.circumstances(host_port),
            subjects: vec![self.port_subject(host_port)],
            scope: Scope::Host,
            ends: vec![CableEnd {
                label: self.label(host_port),
                counters: &host_port.port.counters,
            }],
            rate_gbps: host_port.port.rate_gbps,
            time: self.host.time,
            window: self.host.window,
            ceiling: if self.is_management(host_port, Some(memory)) || self.has_stand_in(host_port)
            {
                Severity::Warning
            } else {
                Severity::Critical
            },
        }
    }

    /// One informative observation for all the ports that it applies to, if there are any.
    fn inform(&self, rule: Rule, predicate: &str, ports: &[HostPort]) -> Option<Observation> {
        if ports.is_empty() {
            return None;
        }
        let names = words::list(ports.iter().map(|port| port.name()));
        let subjects = ports.iter().map(|port| self.port_subject(*port));
        let summary = self.prefixed(&format!("{names}: {predicate}"));
        Some(Observation::new(rule, Severity::Info, subjects, summary))
    }
}

impl HostPort<'_> {
    fn is_on_same_card(self, other: Self) -> bool {
        let (one, other) = (self.adapter, other.adapter);
        let slots =
            [one, other].map(|adapter| adapter.pci.card_and_function().map(|(slot, _)| slot));
        let shares_slot = slots[0].is_some() && slots[0] == slots[1];
        let shares_guid = one.system_guid.is_some() && one.system_guid == other.system_guid;
        one.name == other.name || shares_guid && (shares_slot || one.card_guid.is_some())
    }

    /// Whether both are the same port of the same type of card, and are used in the same way.
    fn has_same_place(self, other: Self) -> bool {
        let function = |adapter: &Adapter| {
            adapter
                .pci
                .card_and_function()
                .map(|(_, function)| function.to_owned())
        };
        self.adapter.model == other.adapter.model
            && self.adapter.board == other.adapter.board
            && function(self.adapter) == function(other.adapter)
            && self.port.number == other.port.number
            && self.port.link_layer == other.port.link_layer
            && self.port.bond.is_some() == other.port.bond.is_some()
            && self.adapter.is_virtual_function() == other.adapter.is_virtual_function()
            && (self.port.role == Role::BondMember) == (other.port.role == Role::BondMember)
    }

    fn name(self) -> String {
        format!("{}/{}", self.adapter.name, self.port.number)
    }
}

/// What is not up yet may still come, so it drains nothing in the first minutes after a boot.
fn while_starting(host: &HostView, mut observation: Observation) -> Observation {
    if host.is_starting() && observation.severity == Severity::Critical {
        observation.severity = Severity::Warning;
        let uptime = words::span(host.host.uptime.unwrap_or_default());
        observation.evidence.push(format!(
            "the host booted {uptime} ago, and may still be starting"
        ));
    }
    observation
}
