//! What is wrong before any traffic flows: absent hosts, ports that cannot be used, and settings that differ.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    hosts::HostEvidence,
    names,
    setbacks::{describe_call, explain_call},
};
use crate::{
    capture::traffic::{Endpoint, EndpointId, Obstacle},
    catalog::Rule,
    diagnose::{Observation, Report, Scope, Severity, Subject},
    model::PathMap,
    types::{commonest, hostlist, words},
};

const NO_PORT: &str = "has no RDMA port to test";

pub(super) fn check(map: &PathMap, hosts: &HostEvidence, report: &mut Report) {
    absent_hosts(map, report);
    let endpoints = &map.test.endpoints;
    let mut troubles: BTreeMap<Trouble, Vec<EndpointId>> = BTreeMap::new();
    for rail in (0..endpoints.len())
        .into_group_map_by(|own| map.rails[*own])
        .into_iter()
        .sorted()
    {
        let (_, on_rail) = rail;
        let usable = on_rail
            .iter()
            .map(|own| &endpoints[*own])
            .filter(|own| own.obstacle.is_none());
        let usual = Usual {
            is_up: 2 * usable.clone().count() >= on_rail.len(),
            is_in_use: usable.clone().count() > 1,
            line_gbps: commonest(usable.clone().filter_map(|own| own.line_gbps))
                .map(|(gbps, _)| gbps),
            mtu: commonest(usable.clone().map(|own| own.mtu)).map(|(mtu, _)| mtu),
            traffic_class: commonest(usable.map(|own| own.traffic_class)).map(|(class, _)| class),
        };
        for own in on_rail {
            note_limits(map, own, &usual, report);
            for trouble in usual.troubles_of(&endpoints[own]) {
                if hosts.find(own, trouble.rule).is_none() {
                    troubles.entry(trouble).or_default().push(own);
                }
            }
        }
    }
    for (trouble, endpoints) in troubles {
        report.add(trouble.observation(map, &endpoints));
    }
}

fn absent_hosts(map: &PathMap, report: &mut Report) {
    let test = map.test;
    let mut absent: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let with_ports = test.endpoints.iter().counts_by(|endpoint| endpoint.host);
    for (place, host) in test.hosts.iter().enumerate() {
        let lack = (!with_ports.contains_key(&place)).then_some(NO_PORT);
        if let Some(absence) = host.absence.as_deref().or(lack) {
            absent.entry(absence).or_default().push(&host.name);
        }
    }
    // Silence is no proof of a fault, so it makes the verdict unknown and no worse.
    for (absence, names) in absent {
        let each = if names.len() > 1 { "each of " } else { "" };
        let summary = format!("{each}{} {absence}", hostlist::fold(names.iter().copied()));
        let subjects = names.iter().map(|name| Subject {
            host: Some((*name).to_owned()),
            ..Subject::default()
        });
        report.incomplete(Rule::TestHost, summary.clone());
        let mut observation = Observation::new(Rule::TestHost, Severity::Info, subjects, summary);
        if absence == NO_PORT {
            observation.action = "See what `rdmascope status` finds there, and whether NCCL_IB_HCA or --exclude leaves it out.".into();
        }
        report.add(observation);
    }
}

fn note_limits(map: &PathMap, own: EndpointId, usual: &Usual, report: &mut Report) {
    let (endpoint, label) = (&map.test.endpoints[own], map.test.label(own));
    match &endpoint.obstacle {
        Some(Obstacle::NotActive) if usual.is_up => {}
        Some(Obstacle::NotActive) if usual.is_in_use => report.miss(
            Rule::PortDown,
            "most ports of a rail that is in use are not active",
            &label,
        ),
        Some(Obstacle::NotActive) => {
            report.skip(Rule::Unreachable, "the port is not active", label)
        }
        Some(Obstacle::Unsupported(reason)) => report.miss(Rule::Unreachable, reason, &label),
        Some(_) => report.miss(Rule::Unreachable, "the port could not be used", &label),
        None if !endpoint.other_users.is_empty() => {
            let place = format!("{label} by {}", endpoint.other_users[0]);
            report.skip(
                Rule::LowBandwidth,
                "other jobs were using the adapter, and may have slowed it",
                place,
            );
        }
        None => {}
    }
}

/// What most ports of a rail have.
struct Usual {
    is_up: bool,
    /// Some of them can send to each other.
    is_in_use: bool,
    line_gbps: Option<f64>,
    mtu: Option<u32>,
    traffic_class: Option<u8>,
}

/// Ports with the same one share a finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Trouble {
    rule: Rule,
    severity: Severity,
    predicate: String,
    action: Option<&'static str>,
}

impl Usual {
    fn troubles_of(&self, endpoint: &Endpoint) -> Vec<Trouble> {
        let warning = |rule, predicate| Trouble {
            rule,
            severity: Severity::Warning,
            predicate,
            action: None,
        };
        let mut troubles = Vec::new();
        match &endpoint.obstacle {
            Some(Obstacle::NotActive) if self.is_up => {
                troubles.push(warning(Rule::PortDown, "is not active, and others on its rail are".into()));
            }
            Some(Obstacle::NoGid { index }) => troubles.push(Trouble {
                severity: Severity::Critical,
                action: Some("Unset NCCL_IB_GID_INDEX there, or give the netdev its IP address. `rdmascope status -v` lists its GIDs."),
                ..warning(Rule::Gid, format!("has no GID at index {index}"))
            }),
            Some(Obstacle::Unopened(reason)) => troubles.push(warning(Rule::TestSetup, format!("cannot be opened: {reason}"))),
            Some(Obstacle::Call(call)) => troubles.push(warning(Rule::TestSetup, format!("cannot be used: {}", describe_call(call)))),
            Some(Obstacle::NotActive | Obstacle::Unsupported(_)) => {}
            None => {
                let Endpoint { mtu, traffic_class, .. } = *endpoint;
                if let Some(usual) = self.mtu.filter(|usual| *usual != mtu) {
                    troubles.push(warning(Rule::MtuMismatch, format!("has an RDMA MTU of {mtu}, and others on its rail {usual}")));
                }
                if let Some((own, usual)) = endpoint.line_gbps.zip(self.line_gbps).filter(|(own, usual)| own < usual) {
let [own, usual] = [own, usual].map(words::gigabits);
troubles.push(warning(Rule::LinkDegraded, format!("has a link of {own}, and others on its rail {usual}")));
}
if let Some(priority) = endpoint.lossy_priority {
                    troubles.push(warning(Rule::Pfc, format!("sends traffic class {traffic_class} on priority {priority}, and has PFC only on another")));
                } else if let Some(usual) = self.traffic_class.filter(|usual| *usual != traffic_class) {
                    troubles.push(warning(Rule::RoceMismatch, format!("uses traffic class {traffic_class}, and others on its rail {usual}")));
                }
            }
        }
        troubles
    }
}

impl Trouble {
    fn observation(self, map: &PathMap, endpoints: &[EndpointId]) -> Observation {
        let test = map.test;
        let hosts = endpoints
            .iter()
            .map(|own| test.host_of(*own).name.as_str())
            .unique()
            .collect_vec();
        let who = match endpoints {
            [only] => test.label(*only),
            _ => format!(
                "each of {} on {}",
                words::count(endpoints.len(), "port"),
                hostlist::fold(hosts.iter().copied())
            ),
        };
        let subjects = endpoints
            .iter()
            .map(|own| names::adapter_subject(test, *own));
        let mut observation = Observation::new(
            self.rule,
            self.severity,
            subjects,
            format!("{who} {}", self.predicate),
        )
        .scope(if hosts.len() == 1 {
            Scope::Host
        } else {
            Scope::Fabric
        })
        .action(self.action.unwrap_or(self.rule.action()));
        if let Some(Obstacle::Call(call)) = &test.endpoints[endpoints[0]].obstacle {
            explain_call(map, endpoints[0], call, &mut observation);
        }
        observation
    }
}
