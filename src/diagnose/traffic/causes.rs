//! Blames gathered into causes: both directions of a cable, all adapters of a host, and all rails are one each.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use super::{Blame, FlowResult, Reach, Symptom, search::Silence};
use crate::{
    capture::traffic::EndpointId,
    model::{PathMap, PathPart, SwitchId, SwitchLink},
};

pub(super) struct Cause {
    /// The worst that it has.
    pub symptom: Symptom,
    pub reach: Reach,
    /// Whole parts, of which at least one is at fault.
    pub culprits: BTreeSet<PathPart>,
    /// They are all the adapters of their hosts, or several rails, and the fault is on each rail.
    pub is_on_each_rail: bool,
    /// The parts as they were blamed, which may be single directions.
    pub suspects: BTreeSet<PathPart>,
    pub flows: Vec<usize>,
    pub passed: usize,
}

impl Cause {
    fn absorb(&mut self, other: Self) {
        self.culprits.extend(other.culprits);
        if other.symptom == self.symptom {
            self.reach = self.reach.min(other.reach);
            self.suspects.extend(other.suspects);
            self.flows.extend(other.flows);
            self.passed += other.passed;
        }
    }

    /// The switches after which packets vanish, if nothing more is known of the cause.
    pub fn dead_ends(&self) -> Vec<SwitchId> {
        let end = |part: &PathPart| match part {
            PathPart::Cable(link) if self.symptom == Symptom::Unreachable => link.from.xor(link.to),
            _ => None,
        };
        let ends: Option<Vec<SwitchId>> = self.culprits.iter().map(end).collect();
        ends.unwrap_or_default()
    }

    pub fn adapters(&self) -> impl Iterator<Item = EndpointId> {
        self.culprits.iter().filter_map(|part| match part {
            PathPart::Adapter(endpoint) => Some(*endpoint),
            _ => None,
        })
    }
}

/// `blames` have the worst symptoms first.
pub(super) fn gather(map: &PathMap, results: &[FlowResult], blames: &[&Blame]) -> Vec<Cause> {
    let silence = Silence::of(map, results);
    let all_culprits = blames.iter().flat_map(|blame| blame.culprits(map));
    let cables = all_culprits.filter_map(|part| match part {
        PathPart::Cable(link) => Some(by_its_other_direction(map, &silence, link)),
        _ => None,
    });
    let mut cables = cables.collect_vec();
    cables.extend(between_dead_ends(map, &cables));
    let mut causes: Vec<Cause> = Vec::new();
    for blame in blames {
        let sharpened = |part| match part {
            PathPart::Cable(link) => PathPart::Cable(clearest(
                map,
                by_its_other_direction(map, &silence, link),
                &cables,
            )),
            other => other,
        };
        let cause = Cause {
            symptom: blame.symptom,
            reach: blame.reach,
            culprits: blame.culprits(map).into_iter().map(sharpened).collect(),
            is_on_each_rail: false,
            suspects: blame.suspects.iter().map(|id| map.part(*id)).collect(),
            flows: blame.flows.clone(),
            passed: blame.passed,
        };
        let is_same =
            |known: &&mut Cause| known.culprits == cause.culprits && !cause.culprits.is_empty();
        match causes.iter_mut().find(is_same) {
            Some(known) => known.absorb(cause),
            None => causes.push(cause),
        }
    }
    drop_echoes(map, results, &mut causes);
    join_rails(map, join_dead_ends(causes))
}

/// A switch limits how often it says that it has no route. Traces towards its dead cable can then end one hop
/// early, which is no second fault.
fn drop_echoes(map: &PathMap, results: &[FlowResult], causes: &mut Vec<Cause>) {
    let dead = causes
        .iter()
        .filter(|cause| cause.symptom == Symptom::Unreachable);
    let ends_of = |part: &PathPart| match part {
        PathPart::Cable(link) => link.from.zip(link.to).map(<[SwitchId; 2]>::from),
        _ => None,
    };
    let at_dead_cables: HashSet<SwitchId> = dead
        .flat_map(|cause| &cause.culprits)
        .filter_map(ends_of)
        .flatten()
        .collect();
    let may_cross_one = |flow: &usize| {
        let ends = results[*flow].flow.ends();
        ends.iter()
            .filter_map(|own| map.switches.leaf_of(*own))
            .any(|leaf| at_dead_cables.contains(&leaf))
    };
    causes.retain(|cause| cause.dead_ends().is_empty() || !cause.flows.iter().all(may_cross_one));
}

/// Traces that end at several switches, each one hop short of an answer, may all end at one dead switch.
fn join_dead_ends(causes: Vec<Cause>) -> Vec<Cause> {
    const FEWEST_SWITCHES: usize = 3;
    let (dead_ends, mut others): (Vec<Cause>, Vec<Cause>) = causes
        .into_iter()
        .partition(|cause| !cause.dead_ends().is_empty());
    if dead_ends.iter().flat_map(Cause::dead_ends).unique().count() < FEWEST_SWITCHES {
        others.extend(dead_ends);
        return others;
    }
    let mut dead_ends = dead_ends.into_iter();
    if let Some(mut first) = dead_ends.next() {
        for other in dead_ends {
            first.absorb(other);
        }
        others.push(first);
    }
    others
}

/// A cable that is dead one way answers only the other way, which names it if no other cable is so.
fn by_its_other_direction(map: &PathMap, silence: &Silence, link: SwitchLink) -> SwitchLink {
    if !link.is_vague() {
        return link;
    }
    // An answer that was lost on its way back leaves a working direction unseen too.
    let is_one_way = |other: &SwitchLink| {
        let works_back = other
            .to
            .zip(other.from)
            .is_some_and(|ends| silence.working.contains(&ends));
        let works = other
            .from
            .zip(other.to)
            .is_some_and(|ends| silence.working.contains(&ends));
        !other.is_vague() && map.reversed(*other).entry.is_none() && works && !works_back
    };
    let known = map.parts.iter().filter_map(|part| match part {
        PathPart::Link(other) => Some(*other),
        _ => None,
    });
    let fitting = known.filter(|other| is_one_way(other) && may_be_one_cable(map, link, *other));
    fitting.exactly_one().unwrap_or(link)
}

/// A cable that is dead both ways ends traces at the switch on each side. Two such switches are its ends if
/// their places in the network call for a cable between them: a neighbour of one is joined to one of the other.
fn between_dead_ends(map: &PathMap, blamed: &[SwitchLink]) -> Vec<SwitchLink> {
    let dead_ends = blamed
        .iter()
        .filter_map(|link| link.from.xor(link.to))
        .unique()
        .collect_vec();
    if dead_ends.len() < 2 {
        return Vec::new();
    }
    let known = map.parts.iter().filter_map(|part| match part {
        PathPart::Link(link) => link.from.zip(link.to),
        _ => None,
    });
    let joined: HashSet<(SwitchId, SwitchId)> = known
        .flat_map(|(one, other)| [(one, other), (other, one)])
        .collect();
    let neighbours = joined.iter().copied().into_group_map();
    let may_be_joined = |(one, other): &(SwitchId, SwitchId)| {
        let [near, far] =
            [one, other].map(|switch| neighbours.get(switch).map_or(&[][..], Vec::as_slice));
        let is_leaf = |switch: &SwitchId| !map.switches.all[*switch].endpoints.is_empty();
        !(is_leaf(one) && is_leaf(other))
            && itertools::iproduct!(near, far).any(|(near, far)| joined.contains(&(*near, *far)))
    };
    let possible = dead_ends
        .into_iter()
        .tuple_combinations()
        .filter(may_be_joined)
        .collect_vec();
    let chances = possible
        .iter()
        .flat_map(|(one, other)| [*one, *other])
        .counts();
    let certain = possible
        .iter()
        .filter(|(one, other)| chances[one] == 1 && chances[other] == 1);
    certain
        .map(|(one, other)| SwitchLink {
            from: Some(*one),
            to: Some(*other),
            entry: None,
        })
        .collect()
}

fn may_be_one_cable(map: &PathMap, one: SwitchLink, other: SwitchLink) -> bool {
    one.may_be(other) || map.reversed(one).may_be(other)
}

/// From its other end, a blamed cable may be known better.
fn clearest(map: &PathMap, link: SwitchLink, blamed: &[SwitchLink]) -> SwitchLink {
    let known = |link: SwitchLink| {
        let fields = [link.from.is_some(), link.to.is_some(), link.entry.is_some()];
        fields.into_iter().filter(|is_known| *is_known).count()
    };
    let clearer = blamed
        .iter()
        .filter(|other| known(**other) > known(link) && may_be_one_cable(map, link, **other));
    clearer
        .copied()
        .max_by_key(|other| known(*other))
        .unwrap_or(link)
}

/// What causes on different rails have in common if they are one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kinship {
    symptom: Symptom,
    /// Empty for whole rails.
    hosts: BTreeSet<usize>,
}

fn join_rails(map: &PathMap, causes: Vec<Cause>) -> Vec<Cause> {
    let endpoints = &map.test.endpoints;
    let mut joined = Vec::new();
    let mut kin: BTreeMap<Kinship, Vec<Cause>> = BTreeMap::new();
    for cause in causes {
        let hosts: BTreeSet<usize> = cause.adapters().map(|own| endpoints[own].host).collect();
        let is_rail = matches!(cause.culprits.first(), Some(PathPart::Rail(_)));
        if hosts.is_empty() && !is_rail {
            joined.push(cause);
        } else {
            let symptom = cause.symptom;
            kin.entry(Kinship { symptom, hosts })
                .or_default()
                .push(cause);
        }
    }
    for (Kinship { hosts, .. }, mut causes) in kin {
        let blamed: BTreeSet<EndpointId> = causes.iter().flat_map(Cause::adapters).collect();
        let is_spared = |id: EndpointId| {
            hosts.contains(&endpoints[id].host)
                && endpoints[id].obstacle.is_none()
                && !blamed.contains(&id)
        };
        if causes.len() == 1 || (0..endpoints.len()).any(is_spared) {
            joined.extend(causes);
            continue;
        }
        let mut first = causes.remove(0);
        for other in causes {
            first.absorb(other);
        }
        // No cable between switches is on every rail.
        first
            .culprits
            .retain(|part| !matches!(part, PathPart::Cable(_)));
        first.is_on_each_rail = true;
        joined.push(first);
    }
    joined
}
