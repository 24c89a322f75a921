//! The PCIe path from each adapter to the root.

use itertools::Itertools;
use rdmascope_catalog::Rule;
use rdmascope_model::{Adapter, Gpu, Hop, PcieLink};
use rdmascope_types::{Reason, words};

use super::HostView;
use crate::{
    Component, Observation, Report,
    Severity::{Critical, Info, Warning},
};

pub(super) fn check(host: &HostView, report: &mut Report) {
    for adapter in host
        .adapters
        .iter()
        .filter(|adapter| !adapter.is_software() && host.host.parent_of(adapter).is_none())
    {
        if host.host.is_virtual_machine {
            report.skip(
                Rule::PcieDegraded,
                "a virtual machine may not show its real PCIe links",
                host.everywhere(),
            );
            report.skip(
                Rule::PcieAcs,
                "virtual machines need ACS",
                host.everywhere(),
            );
            continue;
        }
        let name = host.prefixed(&adapter.name);
        if adapter.pci.own.current.is_some() && adapter.pci.own.maximum.is_some() {
            report.extend(link(host, adapter));
        } else {
            report.skip(Rule::PcieDegraded, "the kernel shows no PCIe link", &name);
        }
        match why_acs_is_unknown(adapter) {
            Some(reason) => report.skip(Rule::PcieAcs, reason, name),
            None => report.extend(access_control(host, adapter)),
        }
    }
}

fn why_acs_is_unknown(adapter: &Adapter) -> Option<String> {
    // The last bridge is the root port, which peer traffic under a switch does not pass.
    let Some((_, switch_ports)) = adapter.pci.bridges.split_last() else {
        return Some("the kernel shows no PCIe path".into());
    };
    Some(
        match switch_ports
            .iter()
            .find_map(|bridge| bridge.redirects.err())?
        {
            Reason::Denied => "reading PCI configuration space needs root".into(),
            reason => format!("PCI configuration space cannot be read ({reason})"),
        },
    )
}

/// Says so if `link` carries less than a port of the adapter needs.
fn shortfall(adapter: &Adapter, link: PcieLink) -> Option<String> {
    let needed = adapter
        .ports
        .iter()
        .filter_map(|port| port.capacity_gbps())
        .reduce(f64::max)?;
    let carried = link.data_gbps();
    if carried >= needed {
        return None;
    }
    Some(format!(
        "that carries {carried:.0} Gb/s, and a port of {} needs {needed:.0}",
        adapter.name
    ))
}

fn link(host: &HostView, adapter: &Adapter) -> Option<Observation> {
    let path: Vec<_> = adapter.pci.path().collect();
    let possible = adapter.pci.best_link()?;
    let slowest = path
        .iter()
        .enumerate()
        .filter_map(|(position, hop)| Some((position, hop.current?)))
        .filter(|(_, link)| link.data_gbps() < possible.data_gbps())
        .min_by(|(_, one), (_, other)| one.data_gbps().total_cmp(&other.data_gbps()));
    let observe = |severity, predicate: String| {
        let subject = host.subject(Some(&adapter.name), None);
        let label = host.prefixed(&adapter.name);
        Observation::saying(Rule::PcieDegraded, severity, [subject], &label, &predicate)
    };
    let Some((position, current)) = slowest else {
        let observation = observe(Info, format!("has a PCIe path of {possible}"))
            .evidence([shortfall(adapter, possible)?])
            .action("If it should reach its full rate, move it to a faster slot.");
        return Some(observation);
    };
    // Both ends of a link report it, and the hops pair up into links from the adapter.
    let lower_position = position - position % 2;
    let address = |position: usize| path.get(position).and_then(|hop| hop.address.as_deref());
    let lower = address(lower_position).unwrap_or(&adapter.name);
    let upper = address(lower_position + 1).unwrap_or("its slot");
    let shortfall = shortfall(adapter, current);
    let slot_is_known = adapter
        .pci
        .bridges
        .first()
        .is_some_and(|slot| slot.maximum.is_some());
    let carries_jobs = host.active_ports().any(|host_port| {
        host_port.adapter.name == adapter.name && !host.is_management(host_port, None)
    });
    let severity = match (slot_is_known, shortfall.is_some()) {
        (true, true) if carries_jobs => Critical,
        (true, true) => Warning,
        (true, false) | (false, true) => Warning,
        (false, false) => Info,
    };
    let bound = if slot_is_known {
        "every device on its path can do"
    } else {
        "the slot's limit is unknown, and the card can do"
    };
    let evidence =
        format!("the link from {lower} to {upper} runs at {current}; {bound} {possible}");
    let card = lower.rsplit_once('.').map_or(lower, |(card, _)| card);
    let observation = observe(severity, format!("has a PCIe link at only {current}"))
        .evidence([evidence])
        .evidence(shortfall)
        .about(Component::PcieLink {
            host: host.host.name.clone(),
            address: card.to_owned(),
        })
        .touching([host.adapter_component(adapter)]);
    Some(observation)
}

/// How many bridges are above both, if the two are under one switch. A root port alone is none.
pub(super) fn shared_bridges(adapter: &Adapter, gpu: &Gpu) -> usize {
    let downwards = adapter
        .pci
        .bridges
        .iter()
        .rev()
        .zip(gpu.path.iter().skip(1).rev());
    let shared = downwards
        .take_while(|(one, other)| one.address == other.address)
        .count();
    if shared > 1 { shared } else { 0 }
}

/// The bridges between an adapter and each GPU that it is the nearest to, or that is the nearest to it.
fn bridges_to_gpus<'a>(host: &HostView<'a>, adapter: &'a Adapter) -> Vec<&'a Hop> {
    let gpus = &host.host.gpus;
    let nearest = gpus.iter().map(|gpu| shared_bridges(adapter, gpu)).max();
    let mut between = Vec::new();
    for gpu in gpus {
        let shared = shared_bridges(adapter, gpu);
        let of_gpu = host
            .adapters
            .iter()
            .map(|other| shared_bridges(other, gpu))
            .max();
        if shared > 0 && [nearest, of_gpu].contains(&Some(shared)) {
            between.extend(adapter.pci.bridges.iter().rev().skip(shared));
            between.extend(gpu.path.iter().skip(1).rev().skip(shared));
        }
    }
    between
}

fn redirecting<'a>(bridges: impl IntoIterator<Item = &'a Hop>) -> Vec<&'a String> {
    let on = bridges
        .into_iter()
        .filter(|bridge| bridge.redirects == Ok(true));
    on.filter_map(|bridge| bridge.address.as_ref())
        .unique()
        .collect()
}

fn access_control<'a>(host: &HostView<'a>, adapter: &'a Adapter) -> Option<Observation> {
    let (_, switch_ports) = adapter.pci.bridges.split_last()?;
    let to_gpus = bridges_to_gpus(host, adapter);
    let between = redirecting(to_gpus.iter().copied());
    let (severity, why) = if adapter.pci.has_virtual_functions {
        (Info, "it serves virtual functions, which need ACS")
    } else if !between.is_empty() {
        (
            Warning,
            "traffic between GPUs and adapters under one switch goes through the CPU",
        )
    } else if to_gpus.is_empty() {
        (Info, "no GPU shares its PCIe switch, so it costs nothing")
    } else {
        (
            Info,
            "it is on no bridge between the adapter and its GPU, so it costs nothing",
        )
    };
    let redirecting = if between.is_empty() {
        redirecting(switch_ports)
    } else {
        between
    };
    if redirecting.is_empty() {
        return None;
    }
    let summary = host.prefixed(&format!("ACS is on above {}", adapter.name));
    let place = format!("on at {}, above {}", words::list(redirecting), adapter.name);
    let subject = host.subject(Some(&adapter.name), None);
    let observation = Observation::new(Rule::PcieAcs, severity, [subject], summary);
    // One firmware setting turns it on everywhere, so it is about the whole host.
    Some(
        observation
            .evidence([why.to_owned(), place])
            .about(Component::Host(host.host.name.clone())),
    )
}
