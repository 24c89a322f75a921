//! What is wrong before any traffic flows: absent hosts, ports that cannot be used, and settings that differ.

use std::collections::BTreeMap;

use itertools::Itertools;
use rdmascope_capture::traffic::{Endpoint, EndpointId, FailedCall, InfinibandGid, Untestable};
use rdmascope_catalog::Rule;
use rdmascope_model::PathMap;
use rdmascope_types::{commonest, hostlist, words};

use super::{
    hosts::HostEvidence,
    names,
    trial_errors::{describe_call, explain_call},
};
use crate::{
    Observation, Report, Scope, Severity, Subject,
    expected_rate::{LinkRate, RateClues, expected_rate},
};

const NO_GID_ACTION: &str = "Unset NCCL_IB_GID_INDEX there, or give the netdev its IP address. `rdmascope status \
    -v` lists its GIDs.";

/// Gen5 x16 carries more than a port of 400 Gb/s, and Gen4 x16 63% of it.
const SAME_SLOT: f64 = 0.85;

pub(super) fn check(map: &PathMap, hosts: &HostEvidence, report: &mut Report) {
    absent_hosts(map, report);
    let endpoints = &map.test.endpoints;
    let mut faults: BTreeMap<SetupFault, Vec<EndpointId>> = BTreeMap::new();
    let by_rail = (0..endpoints.len()).into_group_map_by(|own| map.rails[*own]);
    for (_, on_rail) in by_rail.into_iter().sorted() {
        let usable = on_rail
            .iter()
            .map(|own| &endpoints[*own])
            .filter(|own| own.untestable.is_none());
        let usual = Usual {
            is_up: 2 * usable.clone().count() >= on_rail.len(),
            is_in_use: usable.clone().count() > 1,
            line_gbps: commonest(usable.clone().filter_map(|own| own.line_gbps))
                .map(|(gbps, _)| gbps),
            top_gbps: commonest(usable.clone().filter_map(Endpoint::top_gbps))
                .map(|(gbps, _)| gbps),
            typical: typical_of_subnet(usable.clone()),
            mtu: commonest(usable.clone().map(|own| own.mtu)).map(|(mtu, _)| mtu),
            traffic_class: commonest(usable.map(|own| own.traffic_class)).map(|(class, _)| class),
        };
        for own in on_rail {
            note_limits(map, own, &usual, report);
            for fault in usual.faults_of(&endpoints[own]) {
                if hosts.find(own, fault.rule).is_none() {
                    faults.entry(fault).or_default().push(own);
                }
            }
        }
    }
    for (fault, endpoints) in faults {
        report.add(fault.observation(map, &endpoints));
    }
    lack_of_memory(map, report);
}

/// One of the ports on the InfiniBand subnet that most are on.
fn typical_of_subnet<'a>(
    mut ports: impl Iterator<Item = &'a Endpoint> + Clone,
) -> Option<&'a Endpoint> {
    let subnet_of = |own: &Endpoint| own.infiniband_gid.map(InfinibandGid::subnet);
    let (usual, _) = commonest(ports.clone().filter_map(subnet_of))?;
    ports.find(|own| subnet_of(own) == Some(usual))
}

fn lack_of_memory(map: &PathMap, report: &mut Report) {
    let trials = map.test.trials.iter();
    let short: BTreeMap<EndpointId, &FailedCall> =
        trials.filter_map(|trial| trial.lack_of_memory()).collect();
    let Some((&first, call)) = short.first_key_value() else {
        return;
    };
    let predicate = format!(
        "had too little memory for the test: {}",
        describe_call(call)
    );
    let ports = short.keys().copied().collect_vec();
    let mut observation = SetupFault::warning(Rule::TestSetup, predicate).observation(map, &ports);
    explain_call(map, first, call, &mut observation);
    report.add(observation);
    for own in ports {
        report.miss(
            Rule::LowBandwidth,
            "some of the port's flows could not be tried",
            &map.test.label(own),
        );
    }
}

fn absent_hosts(map: &PathMap, report: &mut Report) {
    let test = map.test;
    // Those that came and have no port are under `None`.
    let mut absent: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    let with_ports = test.endpoints.iter().counts_by(|endpoint| endpoint.host);
    for (place, host) in test.hosts.iter().enumerate() {
        if host.absence.is_some() || !with_ports.contains_key(&place) {
            absent
                .entry(host.absence.as_deref())
                .or_default()
                .push(&host.name);
        }
    }
    // Silence is no proof of a fault, so it makes the verdict unknown and no worse.
    for (absence, names) in absent
        .into_iter()
        .sorted_by_key(|(absence, _)| absence.is_none())
    {
        let each = if names.len() > 1 { "each of " } else { "" };
        let summary = format!(
            "{each}{} {}",
            hostlist::fold(names.iter().copied()),
            absence.unwrap_or("has no RDMA port to test")
        );
        let subjects = names.iter().map(|name| Subject {
            host: Some((*name).to_owned()),
            ..Subject::default()
        });
        report.incomplete(Rule::TestHost, summary.clone());
        let mut observation = Observation::new(Rule::TestHost, Severity::Info, subjects, summary);
        if absence.is_none() {
            observation.action =
                "See what `rdmascope status` finds there, and whether NCCL_IB_HCA or \
                --exclude leaves it out."
                    .into();
        }
        report.add(observation);
    }
}

fn note_limits(map: &PathMap, own: EndpointId, usual: &Usual, report: &mut Report) {
    let (endpoint, label) = (&map.test.endpoints[own], map.test.label(own));
    match &endpoint.untestable {
        Some(Untestable::NotActive) if usual.is_up => {}
        Some(Untestable::NotActive) if usual.is_in_use => report.miss(
            Rule::PortDown,
            "most ports of a rail that is in use are not active",
            &label,
        ),
        Some(Untestable::NotActive) => {
            report.skip(Rule::Unreachable, "the port is not active", label)
        }
        Some(Untestable::Unsupported(reason)) => report.miss(Rule::Unreachable, reason, &label),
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
struct Usual<'a> {
    is_up: bool,
    /// Some of them can send to each other.
    is_in_use: bool,
    line_gbps: Option<f64>,
    top_gbps: Option<f64>,
    /// On InfiniBand, one that is on their subnet.
    typical: Option<&'a Endpoint>,
    mtu: Option<u32>,
    traffic_class: Option<u8>,
}

/// Ports with the same one share a finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SetupFault {
    rule: Rule,
    severity: Severity,
    predicate: String,
    action: Option<&'static str>,
}

impl Usual<'_> {
    fn faults_of(&self, endpoint: &Endpoint) -> Vec<SetupFault> {
        let fault = match &endpoint.untestable {
            None => return self.differences_of(endpoint),
            Some(Untestable::NotActive) if self.is_up => SetupFault::warning(
                Rule::PortDown,
                "is not active, and others on its rail are".into(),
            ),
            Some(Untestable::NotActive | Untestable::Unsupported(_)) => return Vec::new(),
            Some(Untestable::NoGid { index }) => SetupFault {
                rule: Rule::Gid,
                severity: Severity::Critical,
                predicate: format!("has no GID at index {index}"),
                action: Some(NO_GID_ACTION),
            },
            Some(Untestable::Unopened(reason)) => {
                SetupFault::warning(Rule::TestSetup, format!("cannot be opened: {reason}"))
            }
            Some(Untestable::Call(call)) => SetupFault::warning(
                Rule::TestSetup,
                format!("cannot be used: {}", describe_call(call)),
            ),
        };
        vec![fault]
    }

    /// Its flows are held only against what that slot can do, so they do not show this.
    fn narrower_slot(&self, endpoint: &Endpoint) -> Option<SetupFault> {
        let (own, usual) = (endpoint.top_gbps()?, self.top_gbps?);
        if Some(own) == endpoint.line_gbps || own >= SAME_SLOT * usual {
            return None;
        }
        let [own, usual] = [own, usual].map(words::gigabits);
        Some(SetupFault {
            rule: Rule::OddOneOut,
            severity: Severity::Warning,
            predicate: format!("has a PCIe path for {own}, and others on its rail can do {usual}"),
            action: Some("If the hosts are meant to be alike, move the card to a faster slot."),
        })
    }

    fn other_subnet(&self, endpoint: &Endpoint) -> Option<SetupFault> {
        let typical = self.typical.filter(|typical| !typical.can_meet(endpoint))?;
        let prefix = |port: &Endpoint| Some(port.infiniband_gid?.address.to_bits() >> 64);
        Some(SetupFault {
            rule: Rule::Unreachable,
            severity: Severity::Critical,
            predicate: format!(
                "is on the subnet {:#018x}, and others on its rail are on {:#018x}",
                prefix(endpoint)?,
                prefix(typical)?
            ),
            action: Some(
                "Cable it to the same fabric as the others. If a router is meant to join the subnets, \
                have their managers give out floating LIDs.",
            ),
        })
    }

    fn differences_of(&self, endpoint: &Endpoint) -> Vec<SetupFault> {
        let (mtu, class) = (endpoint.mtu, endpoint.traffic_class);
        let mut faults = Vec::new();
        if let Some(usual) = self.mtu.filter(|usual| *usual != mtu) {
            let predicate = format!("has an RDMA MTU of {mtu}, and others on its rail {usual}");
            faults.push(SetupFault::warning(Rule::MtuMismatch, predicate));
        }
        let clues = RateClues {
            rail_gbps: self.line_gbps,
            ..RateClues::default()
        };
        if let Some(own) = endpoint.line_gbps
            && let Some(expected) = expected_rate(LinkRate::Gbps(own), &clues)
        {
            let [own, usual] = [own, expected.rate.gbps()].map(words::gigabits);
            let predicate = format!("has a link of {own}, and others on its rail {usual}");
            faults.push(SetupFault::warning(Rule::LinkDegraded, predicate));
        }
        faults.extend(self.narrower_slot(endpoint));
        faults.extend(self.other_subnet(endpoint));
        if let Some(priority) = endpoint.lossy_priority {
            let predicate = format!(
                "sends traffic class {class} on priority {priority}, and has PFC only on another"
            );
            faults.push(SetupFault::warning(Rule::Pfc, predicate));
        } else if let Some(usual) = self.traffic_class.filter(|usual| *usual != class) {
            let predicate = format!("uses traffic class {class}, and others on its rail {usual}");
            faults.push(SetupFault::warning(Rule::RoceMismatch, predicate));
        }
        faults
    }
}

impl SetupFault {
    fn warning(rule: Rule, predicate: String) -> Self {
        Self {
            rule,
            severity: Severity::Warning,
            predicate,
            action: None,
        }
    }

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
        if let Some(Untestable::Call(call)) = &test.endpoints[endpoints[0]].untestable {
            explain_call(map, endpoints[0], call, &mut observation);
        }
        observation
    }
}
