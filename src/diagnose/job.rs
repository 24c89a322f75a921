//! The part of the fabric that one job's hosts depend on.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Component, Observation, Report, fabric::FabricView};
use crate::{
    model::{Link, PortId},
    types::{Guid, hostlist::HostSet, words},
};

/// The job's ports in one reading, by the name of their adapter, which stands for their rail.
pub(super) fn ports_by_rail<'a>(
    view: &FabricView<'a>,
    hosts: &HostSet,
) -> BTreeMap<&'a str, Vec<PortId>> {
    let mut rails: BTreeMap<&str, Vec<PortId>> = BTreeMap::new();
    for (index, node) in view.fabric.nodes.iter().enumerate() {
        if view
            .host_name(index)
            .is_some_and(|host| hosts.contains(host))
        {
            let rail = if node.host_name().is_some() {
                node.adapter_name()
            } else {
                ""
            };
            rails
                .entry(rail)
                .or_default()
                .extend(view.fabric.ports_of(index).map(|(id, _)| id));
        }
    }
    rails
}

/// The hosts' own links, and those of the routes between them on each rail. Where packets may take
/// any path, that is every link between switches.
pub(super) fn links(view: &FabricView, hosts: &HostSet) -> BTreeSet<Link> {
    let fabric = view.fabric;
    let mut links = BTreeSet::new();
    let mut spans_switches = false;
    for ports in ports_by_rail(view, hosts).values() {
        links.extend(ports.iter().filter_map(|id| fabric.link_at(*id)));
        // A route depends on its destination alone, so one port stands for all on its switch.
        let entries: BTreeMap<usize, PortId> = ports
            .iter()
            .filter_map(|id| Some((fabric.port(*id).peer?.node, *id)))
            .collect();
        spans_switches |= entries.len() > 1;
        for (&from, &to) in itertools::iproduct!(entries.values(), ports) {
            for lid in fabric.port(to).lids() {
                links.extend(
                    fabric
                        .trace(from, to, lid)
                        .hops
                        .into_iter()
                        .map(|(out, into)| Link::between(out, into)),
                );
            }
        }
    }
    if spans_switches && (view.routes_adaptively() || !fabric.has_routes()) {
        let is_trunk = |link: &&Link| link.0.iter().all(|end| fabric.nodes[end.node].is_switch());
        links.extend(fabric.links.iter().filter(is_trunk));
    }
    links
}

/// Drops what the fabric's rules saw off the job's paths, and says how much of that was a problem.
pub(super) fn narrow(views: &[FabricView], hosts: &HostSet, report: &mut Report) {
    let mut cables = HashSet::new();
    let mut nodes: HashSet<Guid> = HashSet::new();
    // A dead link has been routed around by now, so the earlier routes count as much.
    for view in views.iter().flat_map(FabricView::both_readings) {
        for link in links(&view, hosts) {
            cables.insert(view.cable_component(link));
            nodes.extend(
                link.0
                    .iter()
                    .filter_map(|end| view.fabric.nodes[end.node].guid),
            );
        }
    }
    let is_the_jobs = |seen: &Observation| {
        let mut components = seen.about.iter().chain(&seen.covers).chain(&seen.touches);
        let guids: Vec<_> = seen
            .subjects
            .iter()
            .filter_map(|subject| subject.guid)
            .collect();
        // What names no node of the fabric is about one of the captured hosts, which are the job's.
        if guids.is_empty() || components.any(|component| cables.contains(component)) {
            return true;
        }
        match &seen.about {
            Some(Component::Subnet(_)) => true,
            Some(Component::Cable(_) | Component::Host(_)) => false,
            _ => guids.iter().any(|guid| nodes.contains(guid)),
        }
    };
    let left_out = report
        .observations
        .extract_if(.., |seen| !is_the_jobs(seen));
    let problems =
        super::observation::merge(left_out.filter(Observation::is_problem).collect()).len();
    if problems > 0 {
        report.note(format!(
            "{} off these hosts' paths; without --hosts all are shown",
            words::count(problems, "problem")
        ));
    }
}
