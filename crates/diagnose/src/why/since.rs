//! What has changed for a job's hosts since a date: rates, links, firmware, errors and waiting.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rdmascope_catalog::Concept;
use rdmascope_input::Settings;
use rdmascope_model::{Cluster, Index, Measured};
use rdmascope_types::{Guid, hostlist::HostSet, words};

use crate::{ChangeKind, Difference, Subject, differences, fabric::FabricView, job};

/// A port that has sent less shows too little.
const LEAST_BYTES: u64 = 1_000_000_000;
/// Waiting differs so much from job to job.
const USUAL_FACTOR: f64 = 3.0;

/// A way in which a port waits to send.
struct Wait {
    concept: Concept,
    unit: &'static str,
    /// For each gigabyte. At 400 Gb/s it is a hundredth of the time that sending takes.
    least: f64,
}

const WAITS: [Wait; 2] = [
    Wait {
        concept: Concept::XmitWait,
        unit: "ticks",
        least: 1.25e6,
    },
    Wait {
        concept: Concept::RxPauseTime,
        unit: "µs of pause",
        least: 200.0,
    },
];

/// The part of the fabric that the hosts use, with every uplink of its switches.
#[derive(Default)]
struct UsedPorts {
    ports: HashSet<(Guid, u32)>,
    switches: HashSet<Guid>,
}

impl UsedPorts {
    fn new(views: &[FabricView], hosts: &HostSet) -> Self {
        let mut used = Self::default();
        for view in views.iter().flat_map(FabricView::both_readings) {
            let fabric = view.fabric;
            let mut links = job::routes(&view, hosts).links;
            let nodes: HashSet<usize> = links
                .iter()
                .flat_map(|link| link.0)
                .map(|end| end.node)
                .collect();
            // The routes between the hosts of one leaf need none of its uplinks.
            let is_spread = links
                .iter()
                .any(|link| link.0.iter().all(|end| fabric.nodes[end.node].is_switch()));
            for &node in nodes.iter().filter(|node| fabric.nodes[**node].is_switch()) {
                used.switches.extend(fabric.nodes[node].guid);
                for (id, port) in fabric.ports_of(node) {
                    if is_spread
                        && port
                            .peer
                            .is_some_and(|peer| fabric.nodes[peer.node].is_switch())
                    {
                        links.extend(fabric.link_at(id));
                    }
                }
            }
            for end in links.iter().flat_map(|link| link.0) {
                used.ports.extend(
                    fabric.nodes[end.node]
                        .guid
                        .map(|guid| (guid, end.number.into())),
                );
            }
        }
        used
    }

    fn has(&self, subject: &Subject) -> bool {
        match (subject.guid, subject.port) {
            (Some(guid), Some(port)) => self.ports.contains(&(guid, port)),
            (guid, _) => guid.is_some_and(|guid| self.switches.contains(&guid)),
        }
    }
}

/// The three pairs of readings that are compared.
pub struct Intervals {
    /// Some time up to the date.
    pub before: Cluster,
    /// From the date to the end of the job.
    pub since: Cluster,
    pub of_job: Cluster,
}

/// What makes a job slower comes first.
pub fn changes_since(
    intervals: &Intervals,
    hosts: &HostSet,
    settings: &Settings,
) -> Vec<Difference> {
    let index = Index::new(&intervals.since, &settings.ignore);
    let used = UsedPorts::new(&FabricView::all(&index, settings), hosts);
    let mut changes = differences(&index, settings);
    let before = waits(&intervals.before, settings);
    for (key, now) in waits(&intervals.of_job, settings)
        .into_iter()
        .sorted_by(|a, b| natord::compare(&a.0.label, &b.0.label))
    {
        let Wait { unit, least, .. } = WAITS[key.wait];
        if let Some(then) = before.get(&key)
            && now.per_gigabyte >= least.max(USUAL_FACTOR * then.per_gigabyte)
        {
            let [amount, was] =
                [&now, then].map(|it| words::number(it.per_gigabyte.round() as u64));
            changes.push(Difference {
                kind: ChangeKind::WaitingGrown,
                summary: format!(
                    "{} waits {amount} {unit} for each GB that it sends, and waited {was}",
                    key.label
                ),
                subjects: vec![now.subject],
            });
        }
    }
    let is_the_jobs = |subject: &Subject| {
        subject.host_name().is_some_and(|host| hosts.contains(host)) || used.has(subject)
    };
    changes.retain(|change| change.subjects.iter().any(is_the_jobs));
    let is_gain = |kind| {
        matches!(
            kind,
            ChangeKind::NodeAdded | ChangeKind::LinkAdded | ChangeKind::LinkImproved
        )
    };
    changes.sort_by_key(|change| (is_gain(change.kind), change.kind));
    changes
}

#[derive(PartialEq, Eq, Hash)]
struct WaitAt {
    label: String,
    /// A place in `WAITS`.
    wait: usize,
}

struct Waited {
    subject: Subject,
    per_gigabyte: f64,
}

fn waits(cluster: &Cluster, settings: &Settings) -> HashMap<WaitAt, Waited> {
    let mut all = HashMap::new();
    let mut add = |counters: &dyn Measured, label: String, subject: Subject| {
        let exact = |concept| counters.change(concept)?.growth.exact();
        for (wait, Wait { concept, .. }) in WAITS.iter().enumerate() {
            if let Some((amount, bytes @ LEAST_BYTES..)) =
                exact(*concept).zip(exact(Concept::TxBytes))
            {
                let waited = Waited {
                    subject: subject.clone(),
                    per_gigabyte: amount as f64 * 1e9 / bytes as f64,
                };
                all.insert(
                    WaitAt {
                        label: label.clone(),
                        wait,
                    },
                    waited,
                );
            }
        }
    };
    let index = Index::new(cluster, &settings.ignore);
    for host in &cluster.hosts {
        for (adapter, port) in host
            .ports()
            .filter(|(adapter, port)| !index.ignores(host, &adapter.name, Some(port.number)))
        {
            let subject = Subject::of_port(host, adapter, port);
            add(&port.counters, subject.to_string(), subject);
        }
    }
    for view in FabricView::all(&index, settings) {
        for end in view
            .cables()
            .flat_map(|link| link.0)
            .filter(|end| view.captured(end.node).is_none())
        {
            add(
                &view.fabric.port(end).counters,
                view.fabric.port_label(end),
                view.subject(end),
            );
        }
    }
    all
}
