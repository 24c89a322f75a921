//! Links that run narrower or slower than they could.

use super::FabricView;
use crate::{
    catalog::Rule,
    diagnose::{
        Observation, Scope,
        Severity::{Critical, Info, Warning},
    },
    model::{Fabric, Link},
    types::{Rate, Speed, Width, words},
};

fn is_below(rate: Rate, best: Rate) -> bool {
    rate.nominal_gbps() < best.nominal_gbps() || rate.data_gbps() < best.data_gbps()
}

/// `runs at 1X; both ends can do 4X`. It names only the part of the rate that differs.
fn contrast(rate: Rate, who_does_better: &str, best: Rate) -> String {
    if rate.width == best.width {
        format!("runs at {}; {who_does_better} {}", rate.speed, best.speed)
    } else if rate.speed == best.speed {
        format!("runs at {}; {who_does_better} {}", rate.width, best.width)
    } else {
        format!("runs at {rate}; {who_does_better} {best}")
    }
}

/// A link that runs as fast as its cable can, and below what its ports could do.
pub(in crate::diagnose) fn limited_by_cable(view: &FabricView, link: Link) -> Option<Observation> {
    let fabric = view.fabric;
    let limits = link
        .0
        .iter()
        .filter_map(|end| fabric.port(*end).phy.as_ref()?.cable_rate);
    let limit = limits.min_by(|a, b| a.data_gbps().total_cmp(&b.data_gbps()))?;
    let (rate, (_, enabled)) = (fabric.rate(link)?, fabric.best_rates(link)?);
    let possible = Rate {
        width: limit.width.min(enabled.width),
        speed: limit.speed.min(enabled.speed),
    };
    if rate != possible || !is_below(rate, enabled) {
        return None;
    }
    let predicate = format!("has a cable that can carry only {limit}; both ends can do {enabled}");
    let cable = view.cable(link);
    Some(if limit.speed < enabled.speed {
        cable.observe(Rule::CableRate, Warning, &predicate)
    } else {
        cable
            .observe(Rule::CableRate, Info, &predicate)
            .action("Nothing, if it is a branch of a split cable.")
    })
}

/// `earlier` is the link's rate in the earlier reading, if that was another.
pub(in crate::diagnose) fn degraded(
    view: &FabricView,
    link: Link,
    earlier: Option<Rate>,
) -> Option<Observation> {
    if let Some(observation) = limited_by_cable(view, link) {
        return Some(observation);
    }
    let rate = view.fabric.rate(link)?;
    let observe = |severity, who_does_better, best| {
        let predicate = contrast(rate, who_does_better, best);
        view.cable(link)
            .observe(Rule::LinkDegraded, severity, &predicate)
    };
    if let Some((_, enabled)) = view.fabric.best_rates(link) {
        if !is_below(rate, enabled) {
            return None;
        }
        let evidence = format!("it runs at {rate}, and both ends have {enabled} enabled");
        // An HDR100 card offers 4X and HDR, though never both at once, and no port knows its cable's limit.
        let may_be_its_limit = enabled.speed >= Speed::Hdr
            && 2.0 * rate.nominal_gbps() == enabled.nominal_gbps()
            && earlier.is_none_or(|earlier| !is_below(rate, earlier));
        if may_be_its_limit {
            let observation = observe(Warning, "both ends offer", enabled).evidence([evidence]);
            return Some(observation.action(
                "If the card and the cable are made for the full rate, reseat the cable. \
                HDR100 and NDR200 cards, and older cables, run at half.",
            ));
        }
        return Some(observe(Critical, "both ends can do", enabled).evidence([evidence]));
    }
    // Other tools' files do not say what the ports can do, so weaker signs must serve.
    if let Some(earlier) = earlier
        && is_below(rate, earlier)
    {
        return Some(observe(Critical, "it ran at", earlier));
    }
    if let Some(parallel) = faster_parallel_link(view.fabric, link, rate) {
        return Some(observe(Warning, "a parallel link does", parallel));
    }
    if rate.has_one_lane_of_four() {
        let usual = Rate {
            width: Width(4),
            ..rate
        };
        return Some(observe(Warning, "links of its generation do", usual));
    }
    None
}

pub(in crate::diagnose) fn faster_parallel_link(
    fabric: &Fabric,
    Link([one, other]): Link,
    rate: Rate,
) -> Option<Rate> {
    fabric
        .ports_of(one.node)
        .filter(|(_, port)| port.peer.is_some_and(|peer| peer.node == other.node))
        .filter_map(|(_, port)| port.rate)
        .find(|parallel| is_below(rate, *parallel))
}

/// A site that caps its links caps thousands, so they make one finding.
pub(super) fn capped(view: &FabricView) -> Option<Observation> {
    let fabric = view.fabric;
    let mut subjects = Vec::new();
    let mut evidence = Vec::new();
    for link in view.cables() {
        let Some((supported, enabled)) = fabric.best_rates(link) else {
            continue;
        };
        if fabric.rate(link) != Some(enabled) || enabled.data_gbps() >= supported.data_gbps() {
            continue;
        }
        subjects.extend(fabric.ends(link).map(|end| view.subject(end)));
        let label = fabric.link_label(link);
        evidence.push(format!(
            "{label} is held at {enabled}, and could do {supported}"
        ));
    }
    if evidence.is_empty() {
        return None;
    }
    let summary = format!(
        "an administrator has capped {}",
        words::count(evidence.len(), "link")
    );
    let observation = Observation::new(Rule::LinkDegraded, Info, subjects, summary)
        .scope(Scope::Fabric)
        .evidence(evidence)
        .action("Nothing, if the limit was set on purpose.");
    Some(observation)
}

/// iblinkinfo says what both ends support, but not whether a cap or the cable holds a link below that.
pub(super) fn could_be_faster(view: &FabricView) -> Option<Observation> {
    let fabric = view.fabric;
    let mut subjects = Vec::new();
    let mut evidence = Vec::new();
    for link in view.cables() {
        if let Some((rate, better)) = fabric.rate(link).zip(fabric.port(link.0[0]).could_do) {
            subjects.extend(fabric.ends(link).map(|end| view.subject(end)));
            let contrast = contrast(rate, "both ends support", better);
            evidence.push(format!("{} {contrast}", fabric.link_label(link)));
        }
    }
    if evidence.is_empty() {
        return None;
    }
    let summary = format!(
        "iblinkinfo says that {} could be faster",
        words::count(evidence.len(), "link")
    );
    let observation = Observation::new(Rule::LinkDegraded, Info, subjects, summary)
        .scope(Scope::Fabric)
        .evidence(evidence)
        .action(
            "A cap, an older cable or a fault can be the cause. `rdmascope fabric check` \
            names the links that are slower than their neighbours.",
        );
    Some(observation)
}
