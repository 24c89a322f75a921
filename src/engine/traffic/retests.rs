//! What to try next: a bad flow again, to prove it, and new flows that tell its suspects apart.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use itertools::Itertools;

use super::partners::{Pair, other_partners};
use crate::{
    capture::traffic::{EndpointId, Flow},
    diagnose::traffic::{Blame, FlowResult, Reach, Symptom, blame, parts_of},
    model::{PartId, PathMap, PathPart},
};

const REPEATS_FOR_EACH_BLAME: usize = 2;
const NEW_FLOWS_FOR_EACH_SUSPECT: usize = 2;
/// A part is named only after so many flows through it were tried, if there are as many.
const FEWEST_FLOWS: usize = 3;
/// Beyond so many faults, the others are named with all their suspects.
const MOST_BLAMES_TO_NARROW: usize = 64;

#[derive(Default)]
pub(super) struct Retests {
    /// With the symptom that each is tried for. The most urgent come first.
    pub flows: Vec<(Flow, Symptom)>,
    /// Pairs to trace, since no flow that is known tells the suspects apart.
    pub new_pairs: BTreeSet<Pair>,
}

/// `can_run` says whether both hosts of a flow are still there.
pub(super) fn plan(
    map: &PathMap,
    results: &[FlowResult],
    can_run: impl Fn(Flow) -> bool,
) -> Retests {
    let blames = blame(map, results);
    let mut retests = Retests::default();
    let repeats = blames
        .iter()
        .map(|blame| to_repeat(blame, results, &can_run).into_iter().enumerate());
    // Each blame's first flow goes before any blame's second.
    let in_turns = repeats.flatten().sorted_by_key(|(turn, _)| *turn);
    retests
        .flows
        .extend(in_turns.filter_map(|(_, result)| Some((result.flow, result.symptom?))));

    let is_open = |blame: &&Blame| {
        let has_lasted = blame.flows.iter().any(|flow| results[*flow].bad_trials > 1);
        blame.reach == Reach::EveryFlow
            && has_lasted
            && (blame.culprits(map).len() > 1 || blame.flows.len() < FEWEST_FLOWS)
    };
    let open = blames
        .iter()
        .filter(is_open)
        .take(MOST_BLAMES_TO_NARROW)
        .collect_vec();
    if !open.is_empty() {
        let sure = blames
            .iter()
            .filter(|blame| blame.reach == Reach::EveryFlow);
        let narrower = Narrower {
            map,
            results,
            suspects: sure.flat_map(|blame| &blame.suspects).copied().collect(),
        };
        narrower.add_telling_flows(&open, &can_run, &mut retests);
    }
    retests.flows = retests
        .flows
        .into_iter()
        .unique_by(|(flow, _)| *flow)
        .collect();
    retests
}

fn to_repeat<'a>(
    blame: &Blame,
    results: &'a [FlowResult<'a>],
    can_run: impl Fn(Flow) -> bool,
) -> Vec<&'a FlowResult<'a>> {
    let flows = blame.flows.iter().map(|flow| &results[*flow]);
    let mut unproved = flows
        .filter(|result| !result.is_confirmed && can_run(result.flow))
        .collect_vec();
    unproved.sort_by_key(|result| Reverse(result.bad_trials));
    match (blame.reach, blame.is_confirmed(results)) {
        (Reach::EveryFlow, true) => unproved.clear(),
        (Reach::EveryFlow, false) => unproved.truncate(REPEATS_FOR_EACH_BLAME),
        // These need not share a cause, so one proves nothing of the others.
        (_, true) => unproved.retain(|result| result.bad_trials < 3),
        (_, false) => {}
    }
    unproved
}

struct Narrower<'a> {
    map: &'a PathMap<'a>,
    results: &'a [FlowResult<'a>],
    /// Those of every blame.
    suspects: HashSet<PartId>,
}

impl Narrower<'_> {
    fn add_telling_flows(
        &self,
        open: &[&Blame],
        can_run: impl Fn(Flow) -> bool,
        retests: &mut Retests,
    ) {
        let through = self.flows_through(open);
        for blame in open {
            let culprits = blame.culprits(self.map);
            let mut by_whole: BTreeMap<PathPart, Vec<PartId>> = BTreeMap::new();
            for id in &blame.suspects {
                by_whole
                    .entry(self.map.whole(self.map.part(*id)))
                    .or_default()
                    .push(*id);
            }
            by_whole.retain(|whole, _| culprits.contains(whole));
            for ids in by_whole.values() {
                let candidates = ids
                    .iter()
                    .filter_map(|id| through.get(id))
                    .flatten()
                    .copied()
                    .unique();
                let untried = candidates
                    .filter(|flow| can_run(*flow) && self.is_untried(*flow, blame.symptom));
                let scored = untried
                    .filter_map(|flow| Some((self.overlap(flow, blame, by_whole.len())?, flow)));
                let best = scored.k_smallest(NEW_FLOWS_FOR_EACH_SUSPECT).collect_vec();
                if best.is_empty() && by_whole.len() > 1 {
                    let is_wanted = |pair: Pair, partner| {
                        !self.map.has_path(pair.flow(0))
                            && can_run(pair.flow(0))
                            && self.is_sound(partner, blame)
                    };
                    let example = self.results[blame.flows[0]].flow;
                    retests
                        .new_pairs
                        .extend(other_partners(self.map, example, is_wanted));
                }
                retests
                    .flows
                    .extend(best.into_iter().map(|(_, flow)| (flow, blame.symptom)));
            }
        }
    }

    /// For each suspect, the known flows that go through it.
    fn flows_through(&self, open: &[&Blame]) -> HashMap<PartId, Vec<Flow>> {
        let mut is_wanted = vec![false; self.map.parts.len()];
        for id in open.iter().flat_map(|blame| &blame.suspects) {
            is_wanted[*id as usize] = true;
        }
        let mut through: HashMap<PartId, Vec<Flow>> = HashMap::new();
        for (flow, path) in self.map.paths() {
            for id in path.parts.iter().filter(|id| is_wanted[**id as usize]) {
                through.entry(*id).or_default().push(flow);
            }
        }
        through
    }

    fn is_untried(&self, flow: Flow, symptom: Symptom) -> bool {
        match self
            .results
            .binary_search_by_key(&flow, |result| result.flow)
        {
            Ok(place) => {
                let result = &self.results[place];
                result.symptom.is_none() && !result.has_no_route && !result.passed(symptom)
            }
            Err(_) => true,
        }
    }

    /// How many of a blame's culprits a flow meets. `None` if it meets them all and so tells nothing, or meets
    /// another blame's.
    fn overlap(&self, flow: Flow, blame: &Blame, culprits: usize) -> Option<usize> {
        let mut met = BTreeSet::new();
        for id in parts_of(self.map, flow, blame.symptom) {
            let whole = self.map.whole(self.map.part(id));
            if !blame.suspects.contains(&id) {
                if self.suspects.contains(&id) {
                    return None;
                }
            } else if matches!(whole, PathPart::Adapter(_) | PathPart::Cable(_)) {
                met.insert(whole);
            }
        }
        (culprits == 1 || met.len() < culprits).then_some(met.len())
    }

    /// Whether no other blame falls on a port or on its leaf.
    fn is_sound(&self, endpoint: EndpointId, blame: &Blame) -> bool {
        let leaf = self.map.switches.leaf_of(endpoint).map(PathPart::Switch);
        let others = self
            .suspects
            .iter()
            .filter(|id| !blame.suspects.contains(id));
        let mut wholes = others.map(|id| self.map.whole(self.map.part(*id)));
        !wholes.any(|whole| whole == PathPart::Adapter(endpoint) || Some(whole) == leaf)
    }
}
