//! A host that went away. One with a port gone and others alive has only lost a cable.

use rdmascope_catalog::Rule;
use rdmascope_model::{Host, Index, IndexedPort, Job, PortId};

use super::{endpoints, endpoints::Endpoint, suspects::Candidate};
use crate::{
    Component, Observation,
    Severity::{Critical, Warning},
    Subject,
    fabric::FabricView,
};

/// Silence alone may be the work of a bad cable, so it must rank below one.
const SILENCE_SHARE: f64 = 0.65;
/// Busy hosts miss scrapes now and then, so it must rank below any fault.
const OUTAGE_SHARE: f64 = 0.15;

/// The switch port that a host's port was cabled to, as it is now.
fn switch_port(index: &Index, port: &IndexedPort) -> Option<PortId> {
    let subnet = index.subnet_of(port)?;
    let was = subnet.before?.port(port.before?).peer?;
    subnet.changes()?.port_now(subnet.now, was)
}

/// Whether all of a host's ports have links and answer no query, while every other node answers.
fn is_mute(index: &Index, ports: &[IndexedPort]) -> bool {
    ports.iter().all(|port| {
        let Some((subnet, id)) = index.subnet_of(port).zip(port.now) else {
            return false;
        };
        let is_own = |node| {
            ports
                .iter()
                .any(|own| own.subnet == port.subnet && own.now.is_some_and(|id| id.node == node))
        };
        subnet.now.port(id).counters.failure.is_some()
            && subnet.now.unanswered.iter().all(|query| is_own(query.node))
    })
}

/// Slurm reboots many a node just before it starts a job there.
fn has_booted_for(job: Option<&Job>, host: &Host) -> bool {
    let times = host.boot_time().zip(job.and_then(|job| job.start));
    times.is_some_and(|(boot, start)| boot <= start)
}

pub(super) fn check(
    index: &Index,
    views: &[FabricView],
    endpoint: &Endpoint,
    job: Option<&Job>,
) -> Option<Candidate> {
    if job.is_some_and(Job::has_succeeded) {
        return None;
    }
    let ports = endpoint.host_ports;
    let is_gone = |port: &IndexedPort| port.now.is_none() && switch_port(index, port).is_some();
    let observe = |severity, predicate, evidence: &str| {
        let summary = format!("{} {predicate}", endpoint.host);
        Observation::new(Rule::DeadPeer, severity, subjects(index, ports), summary)
            .evidence([evidence.to_owned()])
            .about(Component::Host(endpoint.host.clone()))
    };
    let evidence = match endpoint.captured {
        Some(host) if host.has_rebooted && !has_booted_for(job, host) => {
            "it has rebooted since the earlier reading"
        }
        Some(host) => {
            let outage = host
                .outage
                .filter(|outage| !host.has_rebooted || !outage.is_over())?;
            let evidence = format!("it {}", outage.predicate());
            if outage.is_over() {
                let observation = observe(
                    Warning,
                    "was silent for a while, and did not reboot",
                    &evidence,
                );
                return Some(Candidate {
                    observation,
                    share: OUTAGE_SHARE,
                });
            }
            &format!("{evidence}; only its exporter may have stopped")
        }
        None if ports.is_empty() => return None,
        None if ports.len() == 1 && is_gone(&ports[0]) => {
            "its only adapter is gone from the fabric; a pulled cable would look the same"
        }
        None if ports.iter().all(is_gone) => {
            "all its adapters are gone from the fabric, and their switches are still there"
        }
        None if is_mute(index, ports) => {
            let evidence = "its links are up, and it alone answers no counter query";
            let observation = observe(Warning, "has stopped answering", evidence);
            return Some(Candidate {
                observation,
                share: SILENCE_SHARE,
            });
        }
        None => return None,
    };
    let observation = observe(Critical, "went away", evidence).covering(cables(views, ports));
    Some(Candidate::new(observation, true))
}

/// Its ports, and then the switch ports that they were cabled to.
fn subjects(index: &Index, ports: &[IndexedPort]) -> Vec<Subject> {
    let mut subjects: Vec<Subject> = ports
        .iter()
        .map(|port| endpoints::subject(index, port))
        .collect();
    for port in ports {
        if let Some((id, subnet)) = switch_port(index, port).zip(index.subnet_of(port)) {
            subjects.push(Subject {
                port: Some(id.number.into()),
                ..Subject::of_node(&subnet.now.nodes[id.node])
            });
        }
    }
    subjects
}

fn cables(views: &[FabricView], ports: &[IndexedPort]) -> Vec<Component> {
    let mut cables = Vec::new();
    for port in ports {
        if let Some(captured) = port.captured {
            cables.push(Component::Cable(captured.cable()));
        } else if let Some(view) = port.subnet.map(|subnet| views[subnet])
            && let Some(fabric) = view.fabric.earlier.as_deref()
            && let Some(link) = port.before.and_then(|id| fabric.link_at(id))
        {
            cables.push(FabricView { fabric, ..view }.cable_component(link));
        }
    }
    cables
}
