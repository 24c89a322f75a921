//! Passes or fails one link after a repair, on what it did while it was watched.

use std::time::Duration;

use jiff::Timestamp;
use rdmascope_catalog::{Concept, Rule};
use rdmascope_input::{IgnoreList, Settings, Thresholds};
use rdmascope_model::{CableId, CablePort, Cluster, Fabric, Index, Link, Phy, PortId, Sight};
use rdmascope_types::{PhysicalState, words};
use schemars::JsonSchema;
use serde::Serialize;

use super::{CableLocations, Purpose, light, margin};
use crate::{
    Component, Diagnosis, Memory, Observation, Report, Scope,
    Severity::{Critical, Warning},
    Verdict,
    cable::{Cable, proves_more_than},
    coverage,
    coverage::{OF_CABLES, OF_SWITCH_PORTS},
    fabric::{FabricView, degraded},
};

/// With no error in n bits, the ratio is below 3/n, with 95% confidence.
const RULE_OF_THREE: f64 = 3.0;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Verification {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// Null if it could not be told.
    pub passed: Option<bool>,
    /// The lowest bit error ratio that this time could prove, with 95% confidence, had there been no error.
    pub provable_ber: Option<f64>,
    /// The ratio that the link is held against.
    pub ber_limit: Option<f64>,
    /// When the watch ended.
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// The module at each end that could be read, with its serial.
    pub modules: Vec<String>,
}

/// How long a port's link must be watched to show a ratio below the limit, if its rate is known.
pub fn time_to_verify(fabric: &Fabric, port: PortId, settings: &Settings) -> Option<Duration> {
    let gbps = fabric.cable_gbps(port)?;
    let bits = RULE_OF_THREE / settings.thresholds.bit_error_rate;
    Duration::try_from_secs_f64(bits / (gbps * 1e9)).ok()
}

/// `cluster` has one fabric, with the counters and cables of the two ends.
pub fn verify(cluster: &Cluster, settings: &Settings, port: PortId) -> Verification {
    // A link is often ignored for as long as it is broken.
    let nothing = IgnoreList::default();
    let index = Index::new(cluster, &nothing);
    let views = FabricView::all(&index, settings);
    let (view, fabric) = (&views[0], views[0].fabric);
    let mut report = Report::default();
    let link = fabric.link_at(port);
    match link {
        Some(link) => watch(view, &fabric.ends(link), &mut report),
        None if fabric.port(port).is_known_down() => report.add(down(view, port)),
        None if fabric.is_ethernet() => watch(view, &[port], &mut report),
        None => report.incomplete(
            Rule::AgentSilent,
            format!("the far end of {} did not answer", fabric.port_label(port)),
        ),
    }
    super::check(&index, settings, Purpose::Repair, &mut report);
    let provable_ber = bits(&view.cable_at(port))
        .filter(|_| link.is_some() || fabric.is_ethernet())
        .map(|bits| RULE_OF_THREE / bits);
    let needed = settings.thresholds.bit_error_rate;
    if provable_ber.is_some_and(|provable| provable > needed) {
        let time = time_to_verify(fabric, port, settings).unwrap_or(Duration::MAX);
        let reason = format!(
            "too few bits were sent to show a ratio below {needed:e}; watch for at least {}",
            words::seconds(time.as_secs_f64().ceil())
        );
        report.incomplete(Rule::LinkErrors, reason);
    }
    CableLocations::new(cluster).add_to_all(&mut report.observations);

    let mut diagnosis = report.finish(cluster, "1 link".into(), cluster.window());
    if diagnosis.verdict == Verdict::Ok {
        diagnosis.summary = passing(view, port);
    } else if let Some(worst) = diagnosis.findings.iter().find(|it| it.is_problem()) {
        diagnosis.summary = worst.summary.clone();
        diagnosis.problem_count = None;
    }
    Verification {
        passed: (diagnosis.verdict != Verdict::Unknown).then_some(diagnosis.verdict == Verdict::Ok),
        diagnosis,
        provable_ber,
        time: fabric.time,
        modules: [port]
            .into_iter()
            .chain(fabric.peer_of(port))
            .filter_map(|end| module_at(fabric, end))
            .collect(),
        ber_limit: link.map(|_| limit(fabric, port, &settings.thresholds)),
    }
}

fn module_at(fabric: &Fabric, end: PortId) -> Option<String> {
    let identity = fabric.port(end).phy.as_ref()?.module.as_ref()?.identity()?;
    Some(format!("{} holds {identity}", fabric.port_label(end)))
}

fn passing(view: &FabricView, port: PortId) -> String {
    let (fabric, link) = (view.fabric, view.fabric.link_at(port));
    let at_both = |holds: fn(&Phy) -> bool| {
        let is_so = |end: &PortId| fabric.port(*end).phy.as_deref().is_some_and(holds);
        link.is_some_and(|Link(ends)| ends.iter().all(is_so))
    };
    let light = if at_both(|phy| phy.module.as_ref().is_some_and(|module| module.is_copper())) {
        ""
    } else if at_both(light::is_wholly_judged) {
        ", and its light is good"
    } else {
        ", but its light was not checked on every lane"
    };
    let rate = link
        .and_then(|link| fabric.rate(link))
        .map(|rate| format!(" at {rate}"))
        .unwrap_or_default();
    let span = words::span(fabric.window.unwrap_or_default());
    format!(
        "{} ran{rate} for {span} without a fault{light}",
        view.cable_at(port).label
    )
}

fn down(view: &FabricView, port: PortId) -> Observation {
    let summary = format!("{} is down", view.fabric.port_label(port));
    let cable = CableId::of_end(view.fabric, port);
    let state = view.fabric.port(port).physical_state;
    let is_disabled = state == Some(PhysicalState::Disabled);
    let action = if is_disabled && view.fabric.is_ethernet() {
        "Enable the port on its switch, and verify again.".into()
    } else if is_disabled {
        let port = view.fabric.port_argument(port);
        format!("Switch it on with `rdmascope fabric enable {port} --write`, and verify again.")
    } else {
        "A link can take a minute to come up, so verify again. If it stays down, reseat both ends, and \
     see that the far end is on: for a host, run `rdmascope doctor` there.".into()
    };
    Observation::new(Rule::PortDown, Critical, [view.subject(port)], summary)
        .scope(Scope::Fabric)
        .about(Component::Cable(cable))
        .evidence(
            state
                .filter(|_| !view.fabric.is_ethernet())
                .map(|state| format!("its physical state is {state}")),
        )
        .action(action)
}

fn bits(cable: &Cable) -> Option<f64> {
    let bits = cable.rate_gbps? * 1e9 * cable.window?.as_secs_f64();
    (bits > 0.0).then_some(bits)
}

fn limit(fabric: &Fabric, port: PortId, limits: &Thresholds) -> f64 {
    let rate = fabric.link_at(port).and_then(|link| fabric.rate(link));
    margin::loss_limit(rate.map(|rate| rate.speed), limits)
}

/// `ends` are in the order of the cable's.
fn watch(view: &FabricView, ends: &[PortId], report: &mut Report) {
    let (fabric, limits) = (view.fabric, &view.settings.thresholds);
    let cable = view.cable_at(ends[0]);
    if ends.iter().any(|end| {
        fabric
            .port(*end)
            .state
            .is_some_and(|state| !state.is_active())
    }) {
        report.add(cable.observe(
            Rule::PortInit,
            Critical,
            "has a link that no subnet manager has set up",
        ));
    }
    report.extend(
        fabric
            .link_at(ends[0])
            .and_then(|link| degraded(view, link, None)),
    );
    let Some(bits) = bits(&cable) else {
        return report.incomplete(
            Rule::LinkErrors,
            format!("the counters of {} were not read twice", cable.label),
        );
    };
    cable.check(limits, &mut Memory::default(), report);
    let is_doubt = |seen: &mut Observation| seen.rule == Rule::LinkErrors && !seen.is_problem();
    for doubt in report
        .observations
        .extract_if(.., is_doubt)
        .collect::<Vec<_>>()
    {
        report.incomplete(
            Rule::LinkErrors,
            format!("{}; measure for longer", doubt.summary),
        );
    }
    for (&id, end) in ends.iter().zip(&cable.ends) {
        let counters = &fabric.port(id).counters;
        if fabric.is_ethernet() && !fabric.port(id).is_front() {
            report.miss(Rule::LinkErrors, "only the switch's end was read, so what it sends is not checked; run `rdmascope doctor` at the far end", &end.label);
        } else if counters.errors().next().is_none() || counters.window.is_none() {
            report.miss(
                Rule::LinkErrors,
                "the counters were not read twice",
                &end.label,
            );
        } else {
            let needs = if fabric.is_ethernet() {
                &OF_SWITCH_PORTS[..]
            } else {
                &OF_CABLES
            };
            coverage::check(end, needs, false, report);
        }
        // The counters of a cable that needed repair are the likeliest to be full.
        for concept in [
            Concept::SymbolErrors,
            Concept::ReceiveErrors,
            Concept::LinkDowns,
            Concept::LinkRecoveries,
        ] {
            if let Sight::Blind(reason) = end.counters.sight(concept) {
                let cure = if fabric.is_ethernet() {
                    ""
                } else {
                    "clear it with `rdmascope fabric reset`, and "
                };
                let reason = format!("{reason}; {cure}verify again");
                report.miss(Rule::LinkErrors, &reason, &end.label);
            }
        }
        if let Some(port) = CablePort::in_fabric(fabric, id)
            && let Some(recent) = &port.phy.recent
        {
            for stage in margin::stages(port.phy, limits) {
                let count = Count {
                    what: format!("{} errors at {}", stage.name, end.label),
                    errors: (stage.count)(recent).errors.unwrap_or(0),
                    bits: recent.bits.unwrap_or(bits),
                };
                count.judge(stage.limit, &cable, report);
            }
        }
        for (concept, noun) in [
            (Concept::SymbolErrors, "symbol errors"),
            (Concept::ReceiveErrors, "damaged packets"),
        ] {
            let count = Count {
                what: format!("{noun} at {}", end.label),
                errors: end.counters.grew(concept),
                bits,
            };
            count.judge(limit(fabric, id, limits), &cable, report);
        }
    }
}

/// The errors that came while the link was watched.
struct Count {
    what: String,
    errors: u64,
    bits: f64,
}

impl Count {
    /// A health check lets a burst pass. A repair must do better, and a doubt is no pass.
    fn judge(&self, limit: f64, cable: &Cable, report: &mut Report) {
        let allowed = limit * self.bits;
        let ratio = self.errors as f64 / self.bits;
        let line = format!(
            "{} {}: a ratio of {ratio:.1e}, and a repaired link must stay below {limit:e}",
            words::number(self.errors),
            self.what
        );
        if proves_more_than(self.errors, allowed) {
            let observation = cable.observe(Rule::LinkErrors, Warning, "has too many bit errors");
            report.add(observation.evidence([line]));
        } else if self.errors as f64 > allowed {
            report.miss(
                Rule::LinkErrors,
                "too few errors to pass or fail it, so measure for longer",
                &line,
            );
        }
    }
}
