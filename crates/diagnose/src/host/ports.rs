//! Ports that are down or not set up.

use rdmascope_catalog::{Concept, Rule};
use rdmascope_model::{CableId, Port, Role, SignOfUse};
use rdmascope_types::{PhysicalState, PortState, words};

use super::{Expectation, HostPort, HostView, bonds, kernel_log, while_starting};
use crate::{
    Component, Memory, Observation, Report, Scope, Severity,
    Severity::{Critical, Warning},
    memory::age,
};

pub(super) fn check(host: &HostView, memory: &Memory, report: &mut Report) {
    const UNUSED: &str =
        "Nothing, unless it should be cabled. `rdmascope settings` lists what a host should have.";
    let mut unused = Vec::new();
    let mut unmanaged = Vec::new();
    // Where some port is known to have been in use, the others need not be.
    let is_all_down = host.ports.iter().all(|&host_port| {
        let expectation = why_it_should_be_up(host, host_port, memory);
        host_port.port.state == Ok(PortState::Down)
            && expectation.is_none_or(|expectation| expectation.severity < Critical)
    });
    for &host_port in &host.ports {
        let needs_address = host_port.port.is_ethernet() || host_port.adapter.is_iwarp();
        match host_port.port.state {
            Ok(PortState::Down) if is_all_down => {
                let mut expectation = Expectation::critical("no RDMA port of this host is up");
                // Many servers have an Ethernet port that can do RDMA, and was never meant to.
                if host_port.port.is_ethernet() && host_port.port.role == Role::Spare {
                    expectation.severity = Warning;
                }
                report.add(down(host, host_port, memory, expectation));
            }
            Ok(PortState::Down) => match why_it_should_be_up(host, host_port, memory) {
                Some(expectation) => report.add(down(host, host_port, memory, expectation)),
                None => unused.push(host_port),
            },
            Ok(PortState::Init) if host_port.port.is_addressed_otherwise => {}
            Ok(PortState::Init | PortState::Armed) if needs_address => {
                report.add(without_address(host, host_port, memory));
            }
            Ok(PortState::Init | PortState::Armed) => match left_out(host, host_port, memory) {
                Some(observation) => report.add(observation),
                None => unmanaged.push(host_port),
            },
            Ok(PortState::Active | PortState::ActiveDefer) => {
                report.extend(bonds::check(host, host_port, memory))
            }
            Err(_) => {}
        }
    }
    report.extend(without_subnet_manager(host, &unmanaged));
    let predicate = "down, with no sign of ever having been in use";
    if let Some(observation) = host.inform(Rule::PortDown, predicate, &unused) {
        report.add(observation.action(UNUSED));
    }
}

fn why_it_should_be_up(
    host: &HostView,
    host_port: HostPort,
    memory: &Memory,
) -> Option<Expectation> {
    let HostPort { adapter, port } = host_port;
    if host.expected_port(host_port).is_some() {
        return Some(Expectation::critical("the settings expect it to be active"));
    }
    // Settings that list ports, and this adapter without this one, say that the port is unused.
    let lists_ports = host
        .settings
        .adapters
        .iter()
        .any(|expected| !expected.ports.is_empty());
    if lists_ports && host.expected_adapter(adapter).is_some() {
        return None;
    }
    if let Some(seen) = memory.port(adapter, port.number) {
        let ago = words::span(age(host.host.time, seen.last_active));
        return Some(Expectation::critical(format!("it was active {ago} ago")));
    }
    if adapter.is_software() {
        let evidence = "someone created this software device, so it is meant to be used";
        return Some(Expectation::critical(evidence));
    }
    if host.host.has_guest_at_work(adapter, port) {
        return None;
    }
    if let Some(sign) = adapter.sign_of_use(port) {
        let mut expectation = match sign {
            SignOfUse::Traffic => Expectation::critical(
                "it has received RDMA traffic since its counters were last cleared",
            ),
            SignOfUse::LinkAndAddress => {
                Expectation::critical("it has an address, and has had a link since boot")
            }
            SignOfUse::Link => Expectation::warning("it has had a link since boot"),
            SignOfUse::Address => Expectation::warning("it has an address"),
        };
        let (up, down) = siblings_by_state(host, host_port);
        if sign == SignOfUse::Link && up.len() >= 2 && up.len() > down.len() {
            expectation =
                Expectation::critical(format!("it has had a link since boot, and {}", are_up(&up)));
        }
        // The guest that it served may be gone.
        if adapter.pci.parent.is_some() && port.routable_gid().is_none() {
            expectation.severity = Warning;
        }
        return Some(expectation);
    }
    by_other_ports(host, host_port)
}

/// Those that are up, and the rest.
fn siblings_by_state<'a>(
    host: &HostView<'a>,
    host_port: HostPort<'a>,
) -> (Vec<HostPort<'a>>, Vec<HostPort<'a>>) {
    host.siblings(host_port)
        .partition(|sibling| sibling.port.state.is_ok() && !sibling.port.is_down())
}

fn are_up(siblings: &[HostPort]) -> String {
    format!(
        "the same port is up on {}",
        words::list(siblings.iter().map(|sibling| &sibling.adapter.name))
    )
}

/// These signs fit a spare as well as a port that was dead from the start, so none is critical.
fn by_other_ports(host: &HostView, host_port: HostPort) -> Option<Expectation> {
    let HostPort { adapter, port } = host_port;
    let (up, _) = siblings_by_state(host, host_port);
    if up.len() >= 2 || !up.is_empty() && adapter.pci.address().is_some() {
        return Some(Expectation::warning(are_up(&up)));
    }
    let has_only_management = host.ports.iter().all(|other| {
        other.port.is_down() || other.port.has_default_route && !host_port.is_on_same_card(*other)
    });
    let is_first_of_card = host
        .ports
        .iter()
        .find(|other| host_port.is_on_same_card(**other))
        .is_some_and(|first| first.name() == host_port.name());
    (!port.is_ethernet()
        && has_only_management
        && host.active_ports().next().is_some()
        && is_first_of_card)
        .then(|| Expectation::warning("no InfiniBand port of this host is up"))
}

fn how_it_is_down(port: &Port) -> String {
    // Ethernet shows Disabled for a missing carrier, though nobody disabled it.
    if port.is_ethernet() {
        return "it has no carrier".into();
    }
    match port.physical_state {
        Ok(PhysicalState::Polling) => {
            "it is polling: the cable is out, or the far end is off".into()
        }
        Ok(PhysicalState::Disabled) if port.link_layer.is_none() => {
            "it is disabled, or on Ethernet it has no carrier".into()
        }
        Ok(PhysicalState::Disabled) => {
            "it is disabled: it was switched off, or has no module".into()
        }
        Ok(state) => format!("its physical state is {state}"),
        Err(reason) => format!("its physical state is unknown ({reason})"),
    }
}

fn down(
    host: &HostView,
    host_port: HostPort,
    memory: &Memory,
    expectation: Expectation,
) -> Observation {
    let port = host_port.port;
    let cable = host.cable(host_port, memory);
    let mut observation = cable.observe(Rule::PortDown, expectation.severity, "is down");
    match &port.netdev {
        _ if !port.is_ethernet() && port.physical_state == Ok(PhysicalState::LinkUp) => {
            observation
                .evidence
                .push("its link is up, and no subnet manager has enabled this virtual port".into());
            observation.action =
                "Give the virtual function a node and a port GUID on its hypervisor, set \
                its link state to auto, and turn virtualization on in the subnet \
                manager."
                    .into();
            // Without a subnet manager, every guest's port is down at once.
            if !host_port.adapter.has_zero_guid {
                observation.scope = Scope::Fabric;
            }
        }
        Some(netdev) if port.is_ethernet() && netdev.is_enabled == Some(false) => {
            let name = &netdev.name;
            observation
                .evidence
                .push(format!("its netdev {name} is switched off"));
            observation.action = format!(
                "Bring {name} up. If the port is unused on purpose, \
                 add it to `ignore` in the settings."
            )
            .into();
        }
        _ => observation.evidence.push(how_it_is_down(port)),
    }
    observation.evidence.push(expectation.evidence);
    observation
        .evidence
        .extend(cable.evidence(&[Concept::LinkDowns]));
    observation
        .evidence
        .extend(kernel_log::on_cable(host, host_port.adapter));
    let was_up = host.earlier_port(host_port).is_some_and(Port::is_active);
    if cable.circumstances.is_starting && !was_up {
        observation = while_starting(host, observation);
    }
    if cable.ceiling < expectation.severity {
        let evidence = if host.has_stand_in(host_port) {
            "another member of its bond carries the jobs"
        } else {
            "it carried the default route, so it counts as a management link"
        };
        observation.evidence.push(evidence.into());
    }
    observation
}

fn without_address(host: &HostView, host_port: HostPort, memory: &Memory) -> Observation {
    let was_in_use = host.expected_port(host_port).is_some()
        || memory
            .port(host_port.adapter, host_port.port.number)
            .is_some();
    let has_no_other = host.active_ports().next().is_none();
    let severity = if was_in_use || has_no_other {
        Critical
    } else {
        Severity::Info
    };
    let observation = host
        .cable(host_port, memory)
        .observe(
            Rule::PortInit,
            severity,
            "has a carrier but no IPv4 address",
        )
        .action("Give its netdev an address.");
    while_starting(host, observation)
}

/// The one port of its kind that the subnet manager keeps passing over.
fn left_out(host: &HostView, host_port: HostPort, memory: &Memory) -> Option<Observation> {
    const FEWEST_SOUND: usize = 3;
    let port = host_port.port;
    let siblings = Vec::from_iter(host.siblings(host_port).filter(|it| !it.port.is_down()));
    let manager = siblings.first()?.port.sm_lid?;
    // A card at another rate may be on another fabric, such as that of the storage.
    let is_sound = |it: &HostPort| {
        it.port.is_active()
            && it.port.sm_lid == Some(manager)
            && it.port.rate_gbps == port.rate_gbps
    };
    let cable = host.cable(host_port, memory);
    let waited = age(host.host.time, memory.waiting_since(&cable.id)?);
    if siblings.len() < FEWEST_SOUND
        || !siblings.iter().all(is_sound)
        || port.sm_lid.is_some_and(|own| own != manager)
        || waited < host.settings.thresholds.boot_grace
        || host.host.has_rebooted
    {
        return None;
    }
    let evidence = [
        format!(
            "its link has been up for {}, and its state stays at {}",
            words::span(waited),
            port.state.ok()?
        ),
        format!("{}, all under one subnet manager", are_up(&siblings)),
    ];
    let observation = cable.observe(
        Rule::PortInit,
        Critical,
        "is the only port that the subnet manager has not set up",
    );
    Some(observation.evidence(evidence).action(
        "See that its cable goes to the right switch, and look for its GUID in the subnet manager's log. \
        Then reset the port or the adapter.",
    ))
}

/// One missing subnet manager is one finding, however many ports wait for it.
fn without_subnet_manager(host: &HostView, ports: &[HostPort]) -> Option<Observation> {
    let state = ports.first()?.port.state.ok()?;
    let names = words::list(ports.iter().map(|port| port.name()));
    let verb = if ports.len() == 1 { "has" } else { "have" };
    let summary = host.prefixed(&format!(
        "{names} {verb} a link that no subnet manager has set up"
    ));
    let subjects = ports.iter().map(|port| host.port_subject(*port));
    let cables = ports
        .iter()
        .map(|port| Component::Cable(CableId::of_port(host.host, port.adapter, port.port)));
    let observation = Observation::new(Rule::PortInit, Critical, subjects, summary)
        .scope(Scope::Fabric)
        .evidence([format!(
            "the physical link is up, and the state stays at {state}"
        )])
        .about(Component::Subnet(host.subnet_of(ports[0])))
        .touching(cables);
    Some(observation)
}
