//! Follows pause frames to the device that sends them and gets none.

use std::collections::BTreeMap;

use itertools::Itertools;
use rdmascope_catalog::{
    Concept, Rule,
    switches::{Counter, PRIORITIES},
};
use rdmascope_model::{Fabric, PortCounters, PortId, load};
use rdmascope_types::words;

use super::traffic;
use crate::{
    Observation, Report, Scope,
    Severity::{Critical, Info, Warning},
    fabric::{
        FabricView,
        back_pressure::{FULL, Jam, jams},
    },
};

/// The longest that one frame can pause a port for.
const BITS_IN_A_PAUSE: f64 = 65_535.0 * 512.0;
/// An agent's values may be some seconds old, which makes a rate too low by up to this.
const ROUGHLY: f64 = 0.7;
/// Other priorities still flow through a port that is stopped.
const STOPPED_LOAD: f64 = 0.02;
/// A host that pauses a port so often, and gets less than this, does not keep up.
const THROTTLED_LOAD: f64 = 0.1;
/// Pauses that could stop a port for this share of the time may be what its switch passes on.
const SOME: f64 = 0.05;

/// The pauses that one port got.
#[derive(Clone, Copy)]
struct Pauses {
    /// `None` where they stop the whole port, or the switch does not tell.
    priority: Option<u8>,
    per_second: f64,
    /// The share of the time that so many can stop it for, at most. It may be far above 1.
    reach: f64,
    watchdog_trips: u64,
    /// Of what it sent all the same.
    load: Option<f64>,
}

impl Pauses {
    fn are_many(&self) -> bool {
        self.reach >= ROUGHLY || self.watchdog_trips > 0
    }

    /// Many frames need not stop a port, since some of them end a pause.
    fn stop_it(&self) -> bool {
        self.hold_it_below(STOPPED_LOAD)
    }

    fn hold_it_below(&self, limit: f64) -> bool {
        self.reach >= ROUGHLY && self.load.is_some_and(|load| load < limit)
    }
}

type Paused = BTreeMap<PortId, Pauses>;

pub(super) fn check(view: &FabricView, report: &mut Report) {
    let fabric = view.fabric;
    let mut paused = Paused::new();
    for id in view.working_ports() {
        // Hosts and unread switches are paused too, and only their neighbours tell.
        let unread = fabric
            .peer_of(id)
            .filter(|peer| !fabric.port(*peer).is_front());
        for id in [id].into_iter().chain(unread) {
            paused.extend(pauses_at(fabric, id).map(|pauses| (id, pauses)));
        }
    }
    for (id, _) in paused
        .iter()
        .filter(|(_, it)| it.load.is_none() && it.per_second > 0.0)
    {
        let reason = "a port is paused, and its rate or its traffic is not known";
        report.miss(Rule::PauseStorm, reason, &fabric.port_label(*id));
    }
    let many = paused.iter().filter(|(_, pauses)| pauses.are_many());
    let stalled = many.map(|(id, pauses)| (*id, pauses.reach)).collect();
    let share_a_queue = |one: PortId, other: PortId| {
        let priorities = paused[&one].priority.zip(paused[&other].priority);
        priorities.is_none_or(|(one, other)| one == other)
    };
    let mut by_sender: BTreeMap<Sender, Vec<Jam>> = BTreeMap::new();
    for jam in jams(fabric, &stalled, share_a_queue) {
        by_sender
            .entry(Sender::of(fabric, &jam))
            .or_default()
            .push(jam);
    }
    let mut congested = Vec::new();
    for (sender, mut jams) in by_sender {
        jams.sort_by_key(|jam| {
            (
                !paused[&jam.root].stop_it(),
                paused[&jam.root].watchdog_trips == 0,
            )
        });
        match at_source(view, &paused, sender, &jams) {
            Some(observation) => report.add(observation),
            None => congested.push(jams[0].root),
        }
    }
    report.extend(congestion(view, &paused, &congested));
}

/// Either end of the cable may count them.
fn pauses_at(fabric: &Fabric, id: PortId) -> Option<Pauses> {
    let port = fabric.port(id);
    let peer = port.peer.map(|peer| fabric.port(peer));
    let rate = |counters: &PortCounters, counter: Counter, priority| {
        let rate = counters.field(counter.field(priority))?.per_second();
        rate.filter(|rate| *rate > 0.0)
    };
    let seen = |received, sent, priority| {
        let by_sender = || rate(&peer?.counters, sent, priority);
        // What a port counts none of, it does not heed.
        match port.counters.field(Counter::field(received, priority)) {
            Some(_) => rate(&port.counters, received, priority),
            None => by_sender(),
        }
        .map(|rate| (priority, rate))
    };
    let by_priority =
        (0..PRIORITIES).filter_map(|it| seen(Counter::RxPfc, Counter::TxPfc, Some(it)));
    let most = by_priority.max_by(|a, b| a.1.total_cmp(&b.1));
    let most = most.or_else(|| seen(Counter::RxPfc, Counter::TxPfc, None));
    let of_port = seen(Counter::RxPause, Counter::TxPause, None);
    let most = most
        .into_iter()
        .chain(of_port)
        .max_by(|a, b| a.1.total_cmp(&b.1));

    let watchdog_trips = port.counters.growth_of(Counter::WatchdogTrips.field(None));
    let (priority, per_second) = most.or((watchdog_trips > 0).then_some((None, 0.0)))?;
    let gbps = port.data_gbps().or_else(|| peer?.data_gbps());
    let sent = traffic(fabric, id, Concept::TxBytes);
    let sent = sent.or_else(|| traffic(fabric, port.peer?, Concept::RxBytes));
    Some(Pauses {
        priority,
        per_second,
        reach: gbps.map_or(0.0, |gbps| per_second * BITS_IN_A_PAUSE / (gbps * 1e9)),
        watchdog_trips,
        load: load(sent, gbps),
    })
}

/// Where the pauses of a jam come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sender {
    /// The host, or whatever else is cabled to this port of a switch.
    Beyond(PortId),
    Switch(usize),
    Circle(PortId),
}

impl Sender {
    fn of(fabric: &Fabric, jam: &Jam) -> Self {
        match fabric.peer_of(jam.root) {
            _ if jam.is_circle => Self::Circle(jam.root),
            Some(peer) if fabric.nodes[peer.node].is_switch() => Self::Switch(peer.node),
            _ => Self::Beyond(jam.root),
        }
    }
}

/// `None` for mere congestion. The first jam is the worst.
fn at_source(
    view: &FabricView,
    paused: &Paused,
    sender: Sender,
    jams: &[Jam],
) -> Option<Observation> {
    let fabric = view.fabric;
    let root = jams[0].root;
    let pauses = paused[&root];
    let is_throttled = matches!(sender, Sender::Beyond(_)) && pauses.hold_it_below(THROTTLED_LOAD);
    if !pauses.stop_it() && !is_throttled && pauses.watchdog_trips == 0 {
        return None;
    }
    let severity = if pauses.stop_it() { Critical } else { Warning };
    let cable = view.cable_at(root);
    let mut observation = cable.observe(Rule::PauseStorm, severity, "");
    observation.predicate = None;
    let what = if pauses.stop_it() {
        "is the source of a pause storm"
    } else if pauses.watchdog_trips > 0 {
        "paused the network until a watchdog tripped"
    } else {
        "holds up its switch with pause frames"
    };
    match sender {
        Sender::Beyond(_) => {
            observation.summary = match fabric.peer_of(root) {
                Some(peer) => format!("{} {what}", fabric.port_label(peer)),
                None => format!("the device at {} {what}", fabric.port_label(root)),
            };
            observation
                .evidence
                .extend(fabric.peer_of(root).and_then(|it| view.users_of(it.node)));
        }
        Sender::Switch(switch) => {
            if pauses.watchdog_trips == 0 && has_reason_to_pause(fabric, paused, switch, jams) {
                return None;
            }
            let node = &fabric.nodes[switch];
            let (summary, action) = if node.agent.is_some() {
                (
                    format!("{} {what}", node.label()),
                    "The pauses lead no further. Read this switch's log, and look at its buffers and its PFC settings.",
                )
            } else {
                (
                    format!(
                        "a pause storm comes from {} or from beyond it",
                        node.label()
                    ),
                    "Read this switch too, with --switches, to follow the storm further.",
                )
            };
            observation = view
                .observe(Rule::PauseStorm, severity, [switch], summary)
                .about(view.node_component(switch))
                .action(action);
        }
        Sender::Circle(_) => {
            // Without a stop all round, the circle may only be that of a fabric with many jams.
            let waiting = jams[0]
                .victims
                .iter()
                .filter(|id| fabric.switch_at(**id) == Some(id.node));
            if waiting.clone().any(|id| !paused[id].stop_it()) && pauses.watchdog_trips == 0 {
                return None;
            }
            let switches = waiting
                .chain([&root])
                .map(|id| id.node)
                .unique()
                .collect_vec();
            observation.summary = format!("{} pause each other in a circle", view.names(&switches));
            observation = observation.scope(Scope::Fabric).action(
                "This is a PFC deadlock. Take one of these links down to end it, look for a routing loop, and turn on the watchdog.",
            );
        }
    }
    observation
        .evidence
        .insert(0, describe(fabric, root, pauses));
    let others = jams
        .iter()
        .flat_map(|jam| [&jam.root].into_iter().chain(&jam.victims));
    let victims = others.copied().skip(1).collect_vec();
    if !victims.is_empty() {
        let ports = words::list(victims.iter().map(|id| fabric.port_label(*id)));
        let count = words::count(victims.len(), "other port");
        observation
            .evidence
            .push(format!("the pauses spread to {count}: {ports}"));
    }
    // A queue that is paused for long drops its packets, also where it is lossless.
    let touched = [root].into_iter().chain(victims);
    Some(observation.touching(touched.map(|id| crate::Component::Cable(view.cable_at(id).id))))
}

/// It has a full port, or is paused itself, if less than the ports that it pauses.
fn has_reason_to_pause(fabric: &Fabric, paused: &Paused, switch: usize, jams: &[Jam]) -> bool {
    let is_entry = |id: PortId| jams.len() == 1 && fabric.peer_of(id) == Some(jams[0].root);
    let exits = fabric
        .ports_of(switch)
        .filter(|(id, port)| port.is_front() && !is_entry(*id));
    exits.into_iter().any(|(id, port)| {
        load(traffic(fabric, id, Concept::TxBytes), port.data_gbps()) >= Some(FULL)
            || paused.get(&id).is_some_and(|pauses| pauses.reach >= SOME)
    })
}

fn describe(fabric: &Fabric, id: PortId, pauses: Pauses) -> String {
    let mut facts = Vec::new();
    if pauses.per_second > 0.0 {
        let priority = pauses.priority.map(|it| format!(" for priority {it}"));
        facts.push(format!(
            "got {} pause frames a second{}",
            words::number(pauses.per_second.round()),
            priority.unwrap_or_default()
        ));
    }
    facts.extend(
        pauses
            .load
            .map(|load| format!("sent at {} of its rate", words::percent(load))),
    );
    if pauses.watchdog_trips > 0 {
        facts.push(format!(
            "tripped its watchdog {}",
            words::count(pauses.watchdog_trips, "time")
        ));
    }
    format!("{} {}", fabric.port_label(id), facts.join(", and "))
}

/// Flow control at work.
fn congestion(view: &FabricView, paused: &Paused, roots: &[PortId]) -> Option<Observation> {
    if roots.is_empty() {
        return None;
    }
    let summary = format!("congestion starts at {}", words::count(roots.len(), "port"));
    let subjects = roots.iter().map(|id| view.subject(*id));
    let evidence = roots
        .iter()
        .map(|id| describe(view.fabric, *id, paused[id]));
    let observation = Observation::new(Rule::Congestion, Info, subjects, summary);
    Some(observation.scope(Scope::Fabric).evidence(evidence))
}
