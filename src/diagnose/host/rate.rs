//! Links that run below their rate, as far as a host can tell without seeing the far end.

use super::{Examined, HostPort, commonest};
use crate::{
    catalog::Rule,
    diagnose::{
        History, Report,
        Severity::{self, Critical, Warning},
        history::age,
    },
    types::{LinkLayer, Speed, Width, words},
};

pub(super) fn check(host: &Examined, history: &History, report: &mut Report) {
    for it in host.active_ports() {
        let Some(gbps) = it.port.rate_gbps else {
            report.skip(Rule::LinkDegraded, "the rate cannot be read", host.label(it));
            continue;
        };
        let link = it.port.link.filter(|_| !it.port.is_ethernet()).map(|link| format!(" ({link})")).unwrap_or_default();
        if let Some((severity, why)) = why_it_should_be_faster(host, it, gbps, history) {
            let finding = host.link(it, history).finding(
                Rule::LinkDegraded,
                severity,
                &format!("runs at only {gbps} Gb/s{link}"),
            );
            report.add(finding.evidence([why]));
        }
    }
}

fn why_it_should_be_faster(host: &Examined, it: HostPort, gbps: f64, history: &History) -> Option<(Severity, String)> {
    // The site's word settles it either way.
    if let Some(expected) = host.expected_port(it).and_then(|port| port.rate_gbps) {
        return (gbps < expected).then(|| (Critical, format!("the settings expect {expected} Gb/s")));
    }
    let seen = history.port(it.adapter, it.port.number);
    if let Some((best, when)) =
        seen.and_then(|seen| Some((seen.rate_gbps.filter(|best| *best > gbps)?, seen.last_at_best)))
    {
        return Some((Critical, format!("it ran at {best} Gb/s {} ago", words::span(age(host.host.time, when)))));
    }
    if it.adapter.is_software() {
        return None;
    }
    against_likes(host, it, gbps).or_else(|| on_its_own(it, gbps).map(|why| (Warning, why)))
}

fn against_likes(host: &Examined, it: HostPort, gbps: f64) -> Option<(Severity, String)> {
    // A port under another subnet manager is on another network, which may be a slower one.
    let likes: Vec<_> =
        host.likes(it).filter(|like| like.port.is_active() && like.port.sm_lid == it.port.sm_lid).collect();
    let (usual, count) = commonest(likes.iter().filter_map(|like| like.port.rate_gbps))?;
    let as_slow = 1 + likes.iter().filter(|like| like.port.rate_gbps.is_some_and(|rate| rate <= gbps)).count();
    if usual <= gbps || count <= as_slow || host.is_management(it, None) {
        return None;
    }
    let faster: Vec<_> = likes.iter().filter(|like| like.port.rate_gbps == Some(usual)).collect();
    let has_lost_lanes = faster[0].port.link.zip(it.port.link).is_some_and(|(usual, own)| own.width < usual.width);
    let is_sure = !it.port.is_ethernet() && (has_lost_lanes || as_slow == 1 && count >= 3);
    let why = format!(
        "the same port runs at {usual} Gb/s on {}",
        words::some_of(faster.iter().map(|like| &like.adapter.name))
    );
    Some((if is_sure { Critical } else { Warning }, why))
}

fn on_its_own(it: HostPort, gbps: f64) -> Option<String> {
    let link = it.port.link.filter(|_| it.port.link_layer == Some(LinkLayer::InfiniBand))?;
    // From NDR on, one lane is a way to split a port.
    if link.width == Width(1) && link.speed < Speed::Ndr {
        return Some("it uses one lane, and adapters of its generation have two or four".into());
    }
    let netdev = it.port.netdev.as_ref()?;
    netdev
        .speed_gbps
        .filter(|speed| *speed > gbps * 1.2)
        .map(|speed| format!("its netdev {} reports {speed} Gb/s", netdev.name))
}
