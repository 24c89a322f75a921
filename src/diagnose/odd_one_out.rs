//! The host that differs from the others of its kind.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Component, Observation, Report, Severity::Warning, Subject};
use crate::{
    catalog::Rule,
    input::Settings,
    model::{Adapter, FunctionRole, Host, PciFunction},
    types::{PortState, commonest, hostlist, words},
};

/// Two hosts that differ do not say which is wrong.
const FEWEST_HOSTS: usize = 3;
const DOWN: &str = "down";

/// Something that hosts of one kind share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Feature {
    name: &'static str,
    /// The rule that may already have reported it.
    rule: Rule,
}

const ADAPTERS: Feature = Feature {
    name: "number of adapters",
    rule: Rule::AdapterMissing,
};
const FIRMWARE: Feature = Feature {
    name: "firmware",
    rule: Rule::FirmwareMismatch,
};
const PCIE: Feature = Feature {
    name: "PCIe link",
    rule: Rule::PcieDegraded,
};
const RATE: Feature = Feature {
    name: "rate",
    rule: Rule::LinkDegraded,
};
const MTU: Feature = Feature {
    name: "MTU",
    rule: Rule::MtuMismatch,
};

/// A feature at one place of a host, which is compared with the same place of the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot<'a> {
    feature: Feature,
    adapter: Option<&'a str>,
    board: Option<&'a String>,
    port: Option<u32>,
}

struct HostValue<'a> {
    host: &'a str,
    value: String,
}

/// Hosts are of one kind if their names differ only in numbers, and they have the same models.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HostKind<'a> {
    name_without_digits: String,
    models: BTreeSet<Option<&'a String>>,
}

/// A problem that another rule has found.
#[derive(PartialEq, Eq, Hash)]
struct Reported {
    rule: Rule,
    host: String,
    adapter: Option<String>,
}

pub(super) fn check(hosts: &[Host], settings: &Settings, report: &mut Report) {
    let reported = already_reported(report);
    let mut kinds: BTreeMap<HostKind, BTreeMap<Slot, Vec<HostValue>>> = BTreeMap::new();
    for host in hosts {
        let kind = HostKind {
            name_without_digits: host
                .name
                .replace(|letter: char| letter.is_ascii_digit(), ""),
            models: adapters(host, settings)
                .map(|adapter| adapter.model.as_ref())
                .collect(),
        };
        let slots = kinds.entry(kind).or_default();
        for (slot, value) in features(host, settings) {
            slots.entry(slot).or_default().push(HostValue {
                host: &host.name,
                value,
            });
        }
    }
    for (slot, values) in kinds.into_values().flatten() {
        compare(slot, &values, &reported, report);
    }
}

fn already_reported(report: &Report) -> HashSet<Reported> {
    let mut reported = HashSet::new();
    for observation in report.observations.iter().filter(|seen| seen.is_problem()) {
        // A port that is down differs in its rate.
        let rule = match observation.rule {
            Rule::PortDown => Rule::LinkDegraded,
            rule => rule,
        };
        for subject in &observation.subjects {
            let Some(host) = subject.host.clone() else {
                continue;
            };
            // The number of adapters belongs to the whole host.
            let adapter = if rule == Rule::AdapterMissing {
                None
            } else {
                subject.adapter.clone()
            };
            reported.insert(Reported {
                rule,
                host,
                adapter,
            });
        }
    }
    reported
}

fn adapters<'a>(host: &'a Host, settings: &Settings) -> impl Iterator<Item = &'a Adapter> {
    host.adapters.iter().filter(|adapter| {
        adapter.pci.parent.is_none()
            && adapter.is_judged()
            && !settings.ignores(&adapter.name, None)
    })
}

fn features<'a>(host: &'a Host, settings: &Settings) -> Vec<(Slot<'a>, String)> {
    let whole_host = Slot {
        feature: ADAPTERS,
        adapter: None,
        board: None,
        port: None,
    };
    let is_lent =
        |function: &&PciFunction| function.role == FunctionRole::Lent && function.working_alike > 0;
    let lent = host.pci_functions.iter().filter(is_lent).count();
    let mut found = vec![(
        whole_host,
        (adapters(host, settings).count() + lent).to_string(),
    )];
    for adapter in adapters(host, settings) {
        let board = adapter.board.as_ref().or(adapter.model.as_ref());
        let slot = |feature, port| Slot {
            feature,
            adapter: Some(&adapter.name),
            board,
            port,
        };
        if let Some(firmware) = &adapter.firmware {
            found.push((slot(FIRMWARE, None), firmware.clone()));
        }
        if let Some(link) = adapter.pci.own.current {
            found.push((slot(PCIE, None), link.to_string()));
        }
        for port in &adapter.ports {
            let number = Some(port.number);
            if !port.role.is_judged() || settings.ignores(&adapter.name, number) {
                continue;
            }
            if let Some(gbps) = port.rate_gbps {
                found.push((slot(RATE, number), format!("{gbps} Gb/s")));
            } else if port.state == Ok(PortState::Down) {
                found.push((slot(RATE, number), DOWN.into()));
            }
            if port.is_active()
                && let Some(mtu) = port.mtu()
            {
                found.push((slot(MTU, number), mtu.to_string()));
            }
        }
    }
    found
}

fn compare(slot: Slot, values: &[HostValue], reported: &HashSet<Reported>, report: &mut Report) {
    let Some((usual, count)) = commonest(values.iter().map(|own| &own.value)) else {
        return;
    };
    // A port that is up where most are down is no fault.
    if values.len() < FEWEST_HOSTS || 2 * count <= values.len() || usual == DOWN {
        return;
    }
    let adapter = slot.adapter.map(str::to_owned);
    let mut odd_hosts: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    for own in values.iter().filter(|own| own.value != *usual) {
        let problem = Reported {
            rule: slot.feature.rule,
            host: own.host.to_owned(),
            adapter: adapter.clone(),
        };
        if !reported.contains(&problem) {
            odd_hosts.entry(&own.value).or_default().push(own.host);
        }
    }
    for (value, hosts) in odd_hosts {
        let name = slot.feature.name;
        let hostlist = hostlist::fold(hosts.iter().copied());
        let others = words::count(count, "like host");
        let summary = format!("{hostlist}: {name} is {value}, and {usual} on {others}");
        let subjects = hosts.iter().map(|host| Subject {
            host: Some((*host).into()),
            adapter: adapter.clone(),
            port: slot.port,
            ..Subject::default()
        });
        let mut observation = Observation::new(Rule::OddOneOut, Warning, subjects, summary).about(
            Component::HostGroup {
                hostlist,
                difference: format!("{name} {value}"),
            },
        );
        if let Some(adapter) = slot.adapter {
            let port = slot.port.map(|port| format!("/{port}"));
            observation
                .evidence
                .push(format!("at {adapter}{}", port.unwrap_or_default()));
        }
        report.add(observation);
    }
}
