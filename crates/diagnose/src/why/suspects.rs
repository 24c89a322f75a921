//! Ranks observations by the failing pairs that depend on them, before they are merged.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Rule};
use rdmascope_types::words;

use super::{
    answer::{Confidence, Suspect},
    paths::{CERTAIN, Dependencies, PATH_LINKS, UNSURE},
};
use crate::{
    Component, Observation, Severity, component::Cause, observation::drop_covered,
    phy::CableLocations,
};

/// Later failures may only follow from the first.
const FIRST_PAIR_WEIGHT: f64 = 1.5;
const WARNING_WEIGHT: f64 = 0.9;
/// A rule of less weight makes only a possible suspect.
const LIKELY_WEIGHT: f64 = 0.7;
/// The share of a warning that so many links have that most paths would, of at least `MANY`.
const COMMON: f64 = 0.1;
const MANY: usize = 10;
/// An observation that many pairs make keeps the evidence of this many lines.
const MOST_EVIDENCE: usize = 16;

/// An observation of `why`'s own, with the share of the blame that one pair gives it.
#[derive(Clone)]
pub(super) struct Candidate {
    pub observation: Observation,
    pub share: f64,
}

impl Candidate {
    pub fn new(observation: Observation, is_certain: bool) -> Self {
        Self {
            observation,
            share: if is_certain { CERTAIN } else { UNSURE },
        }
    }
}

/// An observation that a component leads to.
#[derive(Clone, Copy)]
struct Reach {
    observation: usize,
    share: f64,
}

#[derive(Default)]
struct Score {
    /// By pair.
    blame: BTreeMap<usize, f64>,
    is_likely: bool,
    /// Captures show it, and not the log alone.
    is_measured: bool,
}

/// What one pair's blame is scaled by.
#[derive(Clone, Copy)]
pub(super) struct PairWeight {
    /// The pair's place among those that failed.
    pub pair: usize,
    /// Less than `CERTAIN` where it is in doubt which ports the pair used, or that it is a cause.
    pub share: f64,
}

pub(super) struct Ranking {
    /// The doctor's, and then `why`'s own.
    observations: Vec<Observation>,
    reaches: HashMap<Component, Vec<Reach>>,
    own: HashMap<(Option<Component>, Rule), usize>,
    scores: BTreeMap<usize, Score>,
    on_detours: BTreeSet<usize>,
    /// These count only where there is no likely suspect.
    weak: BTreeSet<usize>,
    /// The readings are of another time than the failure, so what happened between them is in doubt.
    pub is_growth_off_time: bool,
}

impl Ranking {
    /// `links` is the number of links or ports that were judged.
    pub fn new(mut observations: Vec<Observation>, links: usize) -> Self {
        drop_covered(&mut observations);
        let is_mild = |seen: &Observation| {
            seen.severity == Severity::Warning && matches!(seen.about, Some(Component::Cable(_)))
        };
        let mild = observations
            .iter()
            .filter(|seen| is_mild(seen))
            .counts_by(|seen| seen.rule);
        let is_common = |seen: &Observation| {
            is_mild(seen)
                && mild[&seen.rule] >= MANY
                && mild[&seen.rule] as f64 * PATH_LINKS > links as f64 / 2.0
        };
        let mut reaches: HashMap<Component, Vec<Reach>> = HashMap::new();
        for (index, observation) in observations.iter().enumerate() {
            if !observation.is_problem() || observation.rule.weight() == 0.0 {
                continue;
            }
            let mut add = |component: &Component, share| {
                reaches.entry(component.clone()).or_default().push(Reach {
                    observation: index,
                    share,
                });
            };
            // Every pair shares the subnet, so one that fails only some ports counts only for those.
            let is_partial = matches!(observation.about, Some(Component::Subnet(_)))
                && !observation.touches.is_empty();
            for component in &observation.touches {
                add(component, if is_partial { CERTAIN } else { UNSURE });
            }
            if !is_partial {
                for component in observation.about.iter().chain(&observation.covers) {
                    add(
                        component,
                        if is_common(observation) {
                            COMMON
                        } else {
                            CERTAIN
                        },
                    );
                }
            }
        }
        Self {
            observations,
            reaches,
            own: HashMap::new(),
            scores: BTreeMap::new(),
            on_detours: BTreeSet::new(),
            weak: BTreeSet::new(),
            is_growth_off_time: false,
        }
    }

    /// The components that some problem names.
    pub fn observed(&self) -> HashSet<&Component> {
        self.reaches.keys().collect()
    }

    /// Blames each of the doctor's observations that a pair depends on, and that explains its failure.
    pub fn add_dependencies(
        &mut self,
        weight: PairWeight,
        class: FailureClass,
        dependencies: &Dependencies,
    ) {
        let explains = |reach: &&Reach| self.observations[reach.observation].rule.explains(class);
        let reaches_of = |component| {
            self.reaches
                .get(component)
                .into_iter()
                .flatten()
                .filter(explains)
        };
        let mut blamed = Vec::new();
        for (component, share) in &dependencies.shares {
            blamed.extend(reaches_of(component).map(|reach| Reach {
                share: reach.share * share,
                ..*reach
            }));
        }
        let detours = dependencies.detours.iter().flat_map(reaches_of);
        let on_detours = detours
            .filter(|reach| reach.share == CERTAIN)
            .map(|reach| reach.observation)
            .collect_vec();
        self.on_detours.extend(on_detours);
        for reach in blamed {
            self.blame(reach, weight, true);
        }
    }

    /// Blames an observation that comparing the captures of a pair has made.
    pub fn add_measured(&mut self, weight: PairWeight, candidate: Candidate) {
        let reach = self.take_in(candidate);
        self.blame(reach, weight, true);
    }

    /// Blames a weak sign, unless a finding says more of the same cable.
    pub fn add_weak(&mut self, weight: PairWeight, candidate: Candidate) {
        let reaches = candidate
            .observation
            .about
            .as_ref()
            .and_then(|cable| self.reaches.get(cable));
        if reaches
            .into_iter()
            .flatten()
            .any(|reach| reach.share == CERTAIN)
        {
            return;
        }
        let reach = self.take_in(candidate);
        self.weak.insert(reach.observation);
        self.blame(reach, weight, true);
    }

    /// Blames what the log alone shows.
    pub fn add_logged(&mut self, weight: PairWeight, candidate: Candidate) {
        let reach = self.take_in(candidate);
        self.blame(reach, weight, false);
    }

    fn take_in(&mut self, Candidate { observation, share }: Candidate) -> Reach {
        let key = (observation.about.clone(), observation.rule);
        let index = *self.own.entry(key).or_insert(self.observations.len());
        match self.observations.get_mut(index) {
            Some(known)
                if known.evidence.len() < MOST_EVIDENCE && known.summary != observation.summary =>
            {
                known.absorb(observation)
            }
            Some(_) => {}
            None => self.observations.push(observation),
        }
        Reach {
            observation: index,
            share,
        }
    }

    fn blame(&mut self, reach: Reach, weight: PairWeight, is_measured: bool) {
        let Observation { rule, severity, .. } = self.observations[reach.observation];
        let mut share = reach.share * weight.share;
        if is_measured && self.is_growth_off_time && rule.needs_two_readings() {
            share *= UNSURE;
        }
        let mut blame = share * rule.weight();
        if severity < Severity::Critical {
            blame *= WARNING_WEIGHT;
        }
        if weight.pair == 0 {
            blame *= FIRST_PAIR_WEIGHT;
        }
        let score = self.scores.entry(reach.observation).or_default();
        score.add(weight.pair, blame);
        score.is_likely |= share >= CERTAIN && rule.weight() >= LIKELY_WEIGHT;
        score.is_measured |= is_measured;
    }

    pub fn is_empty(&self) -> bool {
        self.scores.is_empty()
    }

    /// The summaries of faults that are off the routes, but on another shortest path.
    pub fn detours(&self) -> Vec<&String> {
        let unblamed = self
            .on_detours
            .iter()
            .filter(|index| !self.scores.contains_key(index));
        unblamed
            .map(|index| &self.observations[*index].summary)
            .sorted()
            .dedup()
            .collect()
    }

    /// One suspect for each cause, the likeliest first. `pairs` is the number that failed, which come before any others.
    pub fn suspects(&self, pairs: usize, cable_location: &CableLocations) -> Vec<Suspect> {
        let blamed = || self.scores.keys().map(|index| &self.observations[*index]);
        let covered: HashSet<&Component> = blamed()
            .filter(|own| own.rule == Rule::DeadPeer)
            .flat_map(|own| &own.covers)
            .collect();
        let mut causes: HashMap<Cause, Vec<usize>> = HashMap::new();
        let mut groups = Vec::new();
        let has_likely = self.scores.values().any(|score| score.is_likely);
        for (index, observation) in self.observations.iter().enumerate() {
            // The cables of a host that went away went down with it.
            let is_covered = |component| covered.contains(component);
            let is_its_host = observation.rule != Rule::DeadPeer
                && !observation.covers.is_empty()
                && observation.covers.iter().all(is_covered);
            if is_its_host
                || observation.about.as_ref().is_some_and(is_covered)
                || has_likely && self.weak.contains(&index)
            {
                continue;
            }
            match observation.cause() {
                Some(cause) => causes.entry(cause).or_default().push(index),
                None => groups.push(vec![index]),
            }
        }
        groups.extend(causes.into_values());
        let suspects = groups
            .into_iter()
            .filter_map(|group| self.suspect(group, pairs, cable_location));
        suspects
            .sorted_by(|a, b| {
                b.score
                    .total_cmp(&a.score)
                    .then_with(|| natord::compare(&a.finding.summary, &b.finding.summary))
            })
            .collect()
    }

    /// Merges the observations of one cause, led by the one that explains the failures best.
    fn suspect(
        &self,
        mut group: Vec<usize>,
        pairs: usize,
        cable_location: &CableLocations,
    ) -> Option<Suspect> {
        let mut whole = Score::default();
        for score in group.iter().filter_map(|index| self.scores.get(index)) {
            for (&pair, &blame) in &score.blame {
                whole.add(pair, blame);
            }
            whole.is_likely |= score.is_likely;
            whole.is_measured |= score.is_measured;
        }
        if whole.blame.is_empty() {
            return None;
        }
        let total = |index: &usize| self.scores.get(index).map_or(0.0, Score::total);
        let rank = |index: &usize| self.observations[*index].rank();
        group.sort_by(|a, b| {
            total(b)
                .total_cmp(&total(a))
                .then_with(|| rank(a).cmp(&rank(b)))
        });
        let mut leader = self.observations[group[0]].clone();
        for &index in &group[1..] {
            leader.severity = leader.severity.max(self.observations[index].severity);
            leader.absorb(self.observations[index].clone());
        }
        // The doctor's observations have theirs already, and `why`'s own do not.
        if leader.cable_location.is_empty() {
            cable_location.add_to(&mut leader);
        }
        let explained = whole.blame.range(..pairs).count();
        if whole.is_measured && pairs > 1 && explained > 0 {
            let count = words::number(explained);
            leader.evidence.push(format!(
                "it can explain {count} of the {} that failed",
                words::count(pairs, "connection")
            ));
        }
        Some(Suspect {
            finding: leader.into_finding(),
            confidence: if whole.is_likely {
                Confidence::Likely
            } else {
                Confidence::Possible
            },
            score: whole.total(),
            is_measured: whole.is_measured,
        })
    }
}

impl Score {
    /// A pair counts once, however many of its ports or routes lead to the same fault.
    fn add(&mut self, pair: usize, blame: f64) {
        let known = self.blame.entry(pair).or_default();
        *known = known.max(blame);
    }

    fn total(&self) -> f64 {
        self.blame.values().sum()
    }
}
