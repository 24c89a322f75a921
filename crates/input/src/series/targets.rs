//! Which host each of Prometheus's targets is on.

use std::net::IpAddr;

use itertools::Itertools;

use super::{Labels, Series};

const NAME_LABELS: [&str; 4] = ["nodename", "Hostname", "hostname", "node"];

/// What Prometheus scrapes: one exporter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub instance: String,
    pub job: String,
}

pub struct NamedTarget {
    pub target: Target,
    /// What its host may be called, the likeliest first. There is at least one.
    pub names: Vec<String>,
    pub is_up: bool,
}

impl Target {
    pub fn of(labels: &Labels) -> Self {
        let label = |name: &str| labels.get(name).cloned().unwrap_or_default();
        Self {
            instance: label("instance"),
            job: label("job"),
        }
    }

    /// Its instance without the port.
    fn machine(&self) -> &str {
        let instance = self.instance.as_str();
        let machine = match instance.rsplit_once(':') {
            Some((machine, _)) if instance.parse::<IpAddr>().is_err() => machine,
            _ => instance,
        };
        machine.trim_matches(['[', ']'])
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.machine()
            .parse()
            .ok()
            .filter(|it: &IpAddr| !it.is_loopback())
    }
}

/// `ups` are the series of `up`, and `unames` those in which node_exporter gives the kernel's name of a host.
pub fn name_targets(
    ups: &[Series],
    unames: &[Series],
    host_label: Option<&str>,
) -> Vec<NamedTarget> {
    let unames = unames
        .iter()
        .map(|it| (Target::of(&it.labels), &it.labels))
        .collect_vec();
    let on_machines = unames
        .iter()
        .into_group_map_by(|(target, _)| target.machine());
    let mut named = Vec::new();
    for up in ups.iter().unique_by(|up| Target::of(&up.labels)) {
        let target = Target::of(&up.labels);
        let neighbours = on_machines
            .get(target.machine())
            .map_or(&[][..], Vec::as_slice);
        let own = neighbours.iter().find(|(other, _)| *other == target);
        // Another exporter at the same address is on the same host, unless several hosts are behind it.
        let is_one_host = neighbours
            .iter()
            .map(|(_, it)| it.get("nodename"))
            .all_equal();
        let uname = own.or(neighbours.first().filter(|_| is_one_host));
        let value = |label: &str| {
            up.labels
                .get(label)
                .or_else(|| uname?.1.get(label))
                .cloned()
        };
        let mut names = host_label
            .into_iter()
            .chain(NAME_LABELS)
            .filter_map(value)
            .collect_vec();
        names.retain(|name| !name.starts_with("localhost"));
        names.push(target.machine().to_owned());
        named.push(NamedTarget {
            is_up: up.value.is_some_and(|point| point.value > 0.0),
            target,
            names,
        });
    }
    named.sort_by(|a, b| a.target.cmp(&b.target));
    named
}
