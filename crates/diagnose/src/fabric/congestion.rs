//! Follows back-pressure to the port that causes it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;
use rdmascope_catalog::{Concept, Rule};
use rdmascope_model::{CapturedAdapter, Link, Measured, PortId, load};
use rdmascope_types::words;

use super::FabricView;
use crate::{
    Observation, Report, Scope,
    Severity::{Info, Warning},
};

/// A link with this load is full, so its receiver is not slow.
const FULL: f64 = 0.8;

pub(super) fn check(view: &FabricView, report: &mut Report) {
    let fabric = view.fabric;
    let mut stalled: BTreeMap<PortId, f64> = BTreeMap::new();
    for id in view.cables().flat_map(|Link(ends)| ends) {
        if let Some(share) = fabric.port(id).waiting_share(&fabric.nodes[id.node])
            && share >= view.settings.thresholds.stalled_share
        {
            stalled.insert(id, share);
        }
    }
    let mut upstream: BTreeMap<PortId, Vec<PortId>> = BTreeMap::new();
    let mut held_up = BTreeSet::new();
    for &id in stalled.keys() {
        for next in fabric.onward_ports(id) {
            if stalled.contains_key(&next) {
                upstream.entry(next).or_default().push(id);
                held_up.insert(id);
            }
        }
    }
    // Roots go first. What is left waits in a circle, where the worst port stands for the rest.
    let mut order = stalled.keys().copied().collect_vec();
    order.sort_by(|a, b| {
        let roots_first = held_up.contains(a).cmp(&held_up.contains(b));
        roots_first.then(stalled[b].total_cmp(&stalled[a]))
    });
    let mut explained = BTreeSet::new();
    for root in order {
        if explained.insert(root) {
            let victims = victims_of(root, &upstream, &mut explained);
            report.extend(at_root(view, root, stalled[&root], &victims));
        }
    }
}

/// The ports that wait for `root`, the nearest first. Those that another root explains are left out.
fn victims_of(
    root: PortId,
    upstream: &BTreeMap<PortId, Vec<PortId>>,
    explained: &mut BTreeSet<PortId>,
) -> Vec<PortId> {
    let mut victims = Vec::new();
    let mut queue = VecDeque::from([root]);
    while let Some(id) = queue.pop_front() {
        for &victim in upstream.get(&id).into_iter().flatten() {
            if explained.insert(victim) {
                victims.push(victim);
                queue.push_back(victim);
            }
        }
    }
    victims
}

fn at_root(view: &FabricView, root: PortId, share: f64, victims: &[PortId]) -> Option<Observation> {
    const SLOW_RECEIVER: &str = "Check that host's PCIe link, its memory bandwidth and the NUMA \
        placement of its job. The cables are not at fault.";
    const FULL_LINK: &str =
        "More is sent this way than the link carries. Spread the traffic, or check the routing.";
    let fabric = view.fabric;
    let port = fabric.port(root);
    let receiver = port.peer?;
    let cable = view.cable(Link::between(root, receiver));
    let sent = port
        .counters
        .of(Concept::TxBytes)
        .and_then(|sent| sent.per_second());
    let is_full = load(sent, port.data_gbps()) >= Some(FULL);
    let mut observation = if fabric.nodes[receiver.node].is_switch() || is_full {
        let severity = if victims.is_empty() { Info } else { Warning };
        cable
            .observe(Rule::Congestion, severity, "is where the congestion starts")
            .action(FULL_LINK)
    } else {
        Observation {
            summary: format!("{} is a slow receiver", fabric.port_label(receiver)),
            ..cable
                .observe(Rule::Congestion, Warning, "")
                .action(SLOW_RECEIVER)
        }
    };
    observation.evidence.push(format!(
        "{} waited for about {} of the time (port_xmit_wait +{})",
        fabric.port_label(root),
        words::percent(share),
        words::number(port.counters.grew(Concept::XmitWait))
    ));
    if !victims.is_empty() {
        let ports = words::list(victims.iter().map(|id| fabric.port_label(*id)));
        let count = words::count(victims.len(), "port");
        observation
            .evidence
            .push(format!("it slows {count}: {ports}"));
    }
    observation.evidence.extend(users_of(view, receiver.node));
    let victim_links = victims.iter().filter_map(|id| fabric.link_at(*id));
    let victim_cables = victim_links.map(|link| view.cable_component(link));
    Some(observation.scope(Scope::Fabric).touching(victim_cables))
}

/// Names the processes that use an adapter, if its host was captured.
fn users_of(view: &FabricView, node: usize) -> Option<String> {
    let CapturedAdapter { host, adapter } = view.captured(node)?;
    let resources = &host.resources;
    let own = resources
        .queue_pairs
        .iter()
        .filter(|qp| *qp.adapter == adapter.name);
    let pids = own.filter_map(|qp| qp.pid).unique();
    let users = words::list(pids.filter_map(|pid| Some(resources.processes.get(&pid)?.label(pid))));
    if users.is_empty() {
        return None;
    }
    Some(format!("that adapter is used by {users}"))
}
