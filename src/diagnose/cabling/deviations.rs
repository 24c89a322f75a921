//! Cables that are out of place and cables that are missing, and the findings that they make together.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Site,
    exchanged_names::{self, SwappedEnds},
    repairs::{self, Ends, Joint, Move},
    work::{Fault, Spot, Step, Task},
};
use crate::{
    catalog::Rule,
    model::{PortId, Run},
};

#[derive(Default)]
pub(super) struct Deviations {
    pub strays: Vec<Stray>,
    pub missing: Vec<Missing>,
}

/// A cable that should not be where it is.
pub(super) struct Stray {
    pub run: Run,
    pub joints: Ends,
    /// The rule if one end is to move, and if the cable has no other place.
    pub if_moved: Rule,
    pub if_left: Rule,
    /// What is wrong with it, as in `joins two leaves`.
    pub predicate: String,
    /// Strays with the same heading are one finding.
    pub heading: Option<String>,
}

pub(super) struct Missing {
    pub spots: [Spot; 2],
    pub joints: Ends,
    pub owner: Owner,
    /// Why it should be there, as in `17 of 18 hosts in its group have HCA-5 there`.
    pub reason: String,
    /// Where a plan has it. The reason is then only what else there is to say.
    pub row: Option<String>,
}

impl Missing {
    fn grounds(&self) -> String {
        match &self.row {
            Some(row) => format!("{row} has {} <-> {}", self.spots[0], self.spots[1]),
            None => self.reason.clone(),
        }
    }
}

/// The missing cables of one owner are one finding: `leaf3 lacks 2 of its 18 uplinks`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub rule: Rule,
    pub name: String,
    /// As in `18 uplinks`.
    pub due: String,
}

impl Stray {
    fn end(&self, side: usize) -> PortId {
        [self.run.near, self.run.far][side]
    }
}

impl Deviations {
    pub fn into_faults(mut self, site: &Site) -> Vec<Fault> {
        self.missing.retain(|missing| {
            let is_unsure = |spot: &Spot| {
                let chassis = spot.node.and_then(|node| site.layout.chassis_of(node));
                chassis.is_some_and(|id| !site.is_sure_of(id))
            };
            !missing.spots.iter().any(is_unsure)
        });
        let repairs = repairs::fewest(
            &self.strays.iter().map(|stray| stray.joints).collect_vec(),
            &self
                .missing
                .iter()
                .map(|missing| missing.joints)
                .collect_vec(),
        );
        let is_judged = |cable: usize| site.view.is_judged(self.strays[cable].run.link());
        let ends = repairs
            .swaps
            .iter()
            .map(|swap| self.ends_of(*swap))
            .collect_vec();
        let (mut faults, is_explained) = exchanged_names::find(site, &ends);
        for (swap, is_explained) in repairs.swaps.into_iter().zip(is_explained) {
            if !is_explained && swap.iter().any(|half| is_judged(half.stray.cable)) {
                faults.push(self.swapped(site, swap));
            }
        }
        let moves = repairs
            .moves
            .into_iter()
            .filter(|moved| is_judged(moved.stray.cable));
        for moves in self.by_heading(moves, |moved| moved.stray.cable) {
            faults.push(self.moved(site, &moves));
        }
        let left = repairs
            .left_strays
            .into_iter()
            .filter(|cable| is_judged(*cable));
        for cables in self.by_heading(left, |cable| *cable) {
            faults.push(surplus(
                site,
                &cables
                    .iter()
                    .map(|cable| &self.strays[*cable])
                    .collect_vec(),
            ));
        }
        let mut by_owner: BTreeMap<&Owner, Vec<&Missing>> = BTreeMap::new();
        for missing in repairs
            .left_missing
            .iter()
            .map(|cable| &self.missing[*cable])
        {
            if !missing.spots.iter().any(|spot| site.ignores(spot)) {
                by_owner.entry(&missing.owner).or_default().push(missing);
            }
        }
        faults.extend(
            by_owner
                .iter()
                .map(|(owner, all)| lacking(site, owner, all)),
        );
        faults
    }

    /// Sorts into findings. `cable_of` gives the stray that an item is about.
    fn by_heading<T>(
        &self,
        items: impl Iterator<Item = T>,
        cable_of: fn(&T) -> usize,
    ) -> Vec<Vec<T>> {
        let mut alone = Vec::new();
        let mut together: BTreeMap<&str, Vec<T>> = BTreeMap::new();
        for item in items {
            match &self.strays[cable_of(&item)].heading {
                Some(heading) => together.entry(heading).or_default().push(item),
                None => alone.push(vec![item]),
            }
        }
        alone.extend(together.into_values());
        alone
    }

    /// The ends that would stay, and those that would move.
    fn ends_of(&self, swap: [Move; 2]) -> SwappedEnds {
        let end = |half: Move, side: usize| self.strays[half.stray.cable].end(side);
        [
            swap.map(|half| end(half, half.stray.side)),
            swap.map(|half| end(half, 1 - half.stray.side)),
        ]
    }

    fn swapped(&self, site: &Site, swap: [Move; 2]) -> Fault {
        let [mut kept, mut moved] = self.ends_of(swap);
        // Swapping either pair of ends mends it, and two ports of one box are the nearer.
        if site.is_one_box(kept) && !site.is_one_box(moved) {
            std::mem::swap(&mut kept, &mut moved);
        }
        let (mut kept, mut moved) = (
            kept.map(|end| site.spot(end)),
            moved.map(|end| site.spot(end)),
        );
        if natord::compare(&moved[0].to_string(), &moved[1].to_string()).is_gt() {
            kept.reverse();
            moved.reverse();
        }
        let summary = format!("the cables at {} and {} are swapped", moved[0], moved[1]);
        let mut evidence = Vec::new();
        let mut steps = Vec::new();
        for (own, other) in [(0, 1), (1, 0)] {
            evidence.push(format!(
                "{} goes to {}, and should go to {}",
                moved[own].in_full(),
                kept[own],
                kept[other]
            ));
            let (now, wanted) = (moved[own].clone(), moved[other].clone());
            steps.push(Step::new(
                Task::Move,
                kept[own].clone(),
                Some(now),
                Some(wanted),
            ));
        }
        for half in swap {
            let stray = &self.strays[half.stray.cable];
            evidence.push(match stray.joints {
                [Joint::Switch(_), _] => format!("one cable {}", stray.predicate),
                _ => self.missing[half.missing.cable].grounds(),
            });
        }
        evidence.dedup();
        site.fault(
            site.warn(Rule::CablesSwapped, [], summary)
                .evidence(evidence),
            steps,
        )
    }

    fn moved(&self, site: &Site, moves: &[Move]) -> Fault {
        let mut lines = Vec::new();
        let mut reasons = Vec::new();
        let mut steps = Vec::new();
        let mut action = String::new();
        for moved in moves {
            let (stray, missing) = (
                &self.strays[moved.stray.cable],
                &self.missing[moved.missing.cable],
            );
            let kept = site.spot(stray.end(moved.stray.side));
            let now = site.spot(stray.end(1 - moved.stray.side));
            let wanted = missing.spots[1 - moved.missing.side].clone();
            lines.push(format!("{kept} goes to {now}, and should go to {wanted}"));
            reasons.push(format!("the cable {}", stray.predicate));
            reasons.push(missing.grounds());
            action = format!(
                "Move the cable from {} to {}.",
                now.in_full(),
                wanted.in_full()
            );
            if let Some(holder) = wanted.id().and_then(|port| site.fabric.peer_of(port)) {
                reasons.push(format!("{wanted} now goes to {}", site.spot(holder)));
                action += " Free that port first.";
            }
            steps.push(Step::new(Task::Move, kept, Some(now), Some(wanted)));
        }
        let first = &self.strays[moves[0].stray.cable];
        let observation = match &first.heading {
            Some(heading) if moves.len() > 1 => site
                .warn(first.if_moved, [], heading.clone())
                .evidence(lines),
            _ => site
                .warn(first.if_moved, [], lines.remove(0))
                .action(action),
        };
        site.fault(observation.evidence(reasons.into_iter().unique()), steps)
    }
}

impl Site<'_> {
    fn is_one_box(&self, [one, other]: [PortId; 2]) -> bool {
        let host = |end: PortId| self.fabric.nodes[end.node].host_name();
        one.node == other.node || host(one).is_some() && host(one) == host(other)
    }

    /// The ends of a cable between two switches, where any of their ports will do.
    pub fn switch_joints(&self, run: Run) -> Ends {
        [run.near, run.far].map(|end| match self.layout.chassis_of(end.node) {
            Some(id) => Joint::Switch(id),
            None => Joint::Port(end),
        })
    }
}

fn surplus(site: &Site, strays: &[&Stray]) -> Fault {
    let mut lines = Vec::new();
    let mut steps = Vec::new();
    for stray in strays {
        let (near, far) = (site.spot(stray.run.near), site.spot(stray.run.far));
        lines.push(format!("{near} <-> {far} {}", stray.predicate));
        steps.push(Step::new(Task::Remove, near, Some(far), None));
    }
    let rule = strays[0].if_left;
    let observation = match &strays[0].heading {
        Some(heading) if strays.len() > 1 => site.warn(rule, [], heading.clone()).evidence(lines),
        _ => site.warn(rule, [], lines.remove(0)),
    };
    site.fault(observation, steps)
}

fn lacking(site: &Site, owner: &Owner, all: &[&Missing]) -> Fault {
    let summary = format!("{} lacks {} of its {}", owner.name, all.len(), owner.due);
    let reasons = all.iter().map(|missing| missing.reason.clone());
    let mut evidence = reasons
        .filter(|reason| !reason.is_empty())
        .unique()
        .collect_vec();
    let mut steps = Vec::new();
    for missing in all {
        let row = missing
            .row
            .as_ref()
            .map(|row| format!("{row}: "))
            .unwrap_or_default();
        let [near, far] = missing.spots.clone();
        evidence.push(format!(
            "{row}no link from {} to {}",
            near.in_full(),
            far.in_full()
        ));
        steps.push(Step::new(Task::Connect, near, None, Some(far)));
    }

    evidence.dedup();
    site.fault(site.warn(owner.rule, [], summary).evidence(evidence), steps)
}
