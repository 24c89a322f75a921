//! Links that run narrower or slower than they could.

use rdmascope_catalog::Rule;
use rdmascope_model::{Changes, Link};
use rdmascope_types::{Rate, Speed, words};

use super::FabricView;
use crate::{
    Observation, Scope,
    Severity::{Critical, Info, Warning},
    expected_rate::{ExpectedRate, Ground, LinkRate, RateClues, expected_rate},
};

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
pub(crate) fn limited_by_cable(view: &FabricView, link: Link) -> Option<Observation> {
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
    if rate != possible || !rate.is_below(enabled) {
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
pub(crate) fn degraded(
    view: &FabricView,
    link: Link,
    earlier: Option<Rate>,
) -> Option<Observation> {
    if let Some(observation) = limited_by_cable(view, link) {
        return Some(observation);
    }
    let rate = view.fabric.rate(link)?;
    // Other tools' files do not say what the ports can do, so weaker signs must serve there.
    let clues = RateClues {
        enabled: view.fabric.best_rates(link).map(|(_, enabled)| enabled),
        earlier: earlier.map(LinkRate::from),
        ..RateClues::of_link(view.fabric, link)
    };
    let ExpectedRate {
        rate: LinkRate::InfiniBand(expected),
        ground,
    } = expected_rate(rate.into(), &clues)?
    else {
        return None;
    };
    let observe = |severity, who_does_better| {
        let predicate = contrast(rate, who_does_better, expected);
        view.cable(link)
            .observe(Rule::LinkDegraded, severity, &predicate)
    };
    Some(match ground {
        Ground::BothEnds => {
            let evidence = format!("it runs at {rate}, and both ends have {expected} enabled");
            // An HDR100 card offers 4X and HDR, though never both at once, and no port knows its cable's limit.
            let may_be_its_limit = expected.speed >= Speed::Hdr
                && 2.0 * rate.nominal_gbps() == expected.nominal_gbps()
                && earlier.is_none_or(|earlier| !rate.is_below(earlier));
            if may_be_its_limit {
                observe(Warning, "both ends offer")
                    .evidence([evidence])
                    .action(
                        "If the card and the cable are made for the full rate, reseat the cable. \
                    HDR100 and NDR200 cards, and older cables, run at half.",
                    )
            } else {
                observe(Critical, "both ends can do").evidence([evidence])
            }
        }
        Ground::Earlier => observe(Critical, "it ran at"),
        Ground::Parallel => observe(Warning, "a parallel link does"),
        _ => observe(Warning, "links of its generation do"),
    })
}

/// Links that are known only by their Gb/s, and have lost some.
pub(super) fn slowed(view: &FabricView, changes: &Changes) -> Vec<Observation> {
    let mut observations = Vec::new();
    for &(link, was) in &changes.changed_gbps {
        if let Some(gbps) = view.fabric.recorded_gbps(link).filter(|gbps| *gbps < was)
            && view.is_judged(link)
        {
            let predicate = format!(
                "runs at {}; it ran at {}",
                words::gigabits(gbps),
                words::gigabits(was)
            );
            observations.push(
                view.cable(link)
                    .observe(Rule::LinkDegraded, Critical, &predicate),
            );
        }
    }
    observations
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
