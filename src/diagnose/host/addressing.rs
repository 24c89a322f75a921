//! MTUs and GIDs that differ from what the rest of the host or the site uses.

use super::{Examined, HostPort, commonest};
use crate::{
    catalog::Rule,
    diagnose::{Finding, Report, Severity::Warning},
    input::ExpectedPort,
    model::Port,
    types::words,
};

pub(super) fn check(host: &Examined, report: &mut Report) {
    let mut unaddressed = Vec::new();
    for it in host.active_ports().filter(|it| !it.adapter.is_iwarp() && !host.is_management(*it, None)) {
        let warn = |rule, predicate: String, why| {
            Finding::new(rule, Warning, [host.port_subject(it)], format!("{} {predicate}", host.label(it)))
                .evidence([why])
        };
        match it.port.mtu() {
            None => report.skip(Rule::MtuMismatch, "the MTU takes libibverbs and the running kernel", host.label(it)),
            Some(mtu) => {
                let odd = norm(host, it, Port::mtu, |port| port.mtu).filter(|(usual, _)| *usual != mtu);
                report
                    .findings
                    .extend(odd.map(|(_, why)| warn(Rule::MtuMismatch, format!("has an RDMA MTU of {mtu}"), why)));
            }
        }
        if !it.port.is_ethernet() {
            continue;
        }
        if !it.port.gids.iter().any(|gid| gid.kind.is_some()) {
            report.skip(Rule::Gid, "the GID table cannot be read", host.label(it));
            continue;
        }
        let index = |port: &Port| port.routable_gid().map(|gid| gid.index);
        match (index(it.port), norm(host, it, index, |port| port.gid_index)) {
            (Some(own), Some((usual, why))) if own != usual => {
                report.add(warn(Rule::Gid, format!("has its RoCE v2 address at GID index {own}"), why))
            }
            (None, Some((_, why))) if is_expected_or_outnumbered(host, it) => {
                report.add(warn(Rule::Gid, "has no routable RoCE v2 GID".into(), format!("for its GID index, {why}")));
            }
            (None, _) => unaddressed.push((it, Vec::new())),
            _ => {}
        }
    }
    report.findings.extend(host.inform(Rule::Gid, "only link-local GIDs, so RoCE cannot cross a router", unaddressed));
}

/// What a value should be, and who says so: the settings, or else most of the port's like.
fn norm(
    host: &Examined,
    it: HostPort,
    read: impl Fn(&Port) -> Option<u32>,
    expected: fn(&ExpectedPort) -> Option<u32>,
) -> Option<(u32, String)> {
    if let Some(value) = host.expected_port(it).and_then(expected) {
        return Some((value, format!("the settings expect {value}")));
    }
    let likes: Vec<_> = host.likes(it).filter(|like| like.port.is_active() && !like.adapter.is_software()).collect();
    let (usual, _) = commonest(likes.iter().chain([&it]).filter_map(|like| read(like.port)))?;
    let agreeing = likes.iter().filter(|like| read(like.port) == Some(usual)).map(|like| like.name());
    Some((usual, format!("it is {usual} on {}", words::some_of(agreeing))))
}

fn is_expected_or_outnumbered(host: &Examined, it: HostPort) -> bool {
    let (with, without): (Vec<_>, Vec<_>) =
        host.likes(it).filter(|like| like.port.is_active()).partition(|like| like.port.routable_gid().is_some());
    host.expected_port(it).is_some() || with.len() > without.len()
}
