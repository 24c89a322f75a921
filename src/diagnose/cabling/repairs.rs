//! Pairs cables that are out of place with cables that are missing, so that the fewest must be touched.

use std::collections::{HashMap, VecDeque};

use crate::model::{ChassisId, PortId};

/// What an end of a cable is plugged into. A plan names ports, and the fabric's pattern only switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Joint {
    Port(PortId),
    Switch(ChassisId),
    /// A switch at which the cable is not to stay, as a host's cable is moved at its leaf.
    Loose(ChassisId),
    /// A device that is not in the fabric, or a spine that the pattern does not name.
    Unknown,
}

pub(super) type Ends = [Joint; 2];

/// One end of one cable of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct End {
    pub cable: usize,
    pub side: usize,
}

/// A stray cable becomes a missing one: the end at which they meet stays, and the other moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Move {
    pub stray: End,
    pub missing: End,
}

#[derive(Debug, Default)]
pub(super) struct Repairs {
    /// Each of the two moves goes where the other came from.
    pub swaps: Vec<[Move; 2]>,
    pub moves: Vec<Move>,
    pub left_strays: Vec<usize>,
    pub left_missing: Vec<usize>,
}

impl Joint {
    fn may_stay(self) -> bool {
        matches!(self, Self::Port(_) | Self::Switch(_))
    }

    /// The port or switch, whether or not a cable may stay there.
    fn place(self) -> Self {
        match self {
            Self::Loose(leaf) => Self::Switch(leaf),
            other => other,
        }
    }

    fn is_same_place(self, other: Self) -> bool {
        self != Self::Unknown && self.place() == other.place()
    }
}

struct Cables<'a> {
    ends: &'a [Ends],
    is_paired: Vec<bool>,
    at_joint: HashMap<Joint, Vec<End>>,
}

impl<'a> Cables<'a> {
    fn new(ends: &'a [Ends]) -> Self {
        let mut at_joint: HashMap<Joint, Vec<End>> = HashMap::new();
        for side in 0..2 {
            for (cable, joints) in ends.iter().enumerate() {
                if joints[side].may_stay() {
                    at_joint
                        .entry(joints[side])
                        .or_default()
                        .push(End { cable, side });
                }
            }
        }
        Self {
            ends,
            is_paired: vec![false; ends.len()],
            at_joint,
        }
    }

    fn unpaired_at(&self, joint: Joint) -> impl Iterator<Item = End> {
        let ends = self.at_joint.get(&joint).into_iter().flatten().copied();
        ends.filter(|end| !self.is_paired[end.cable])
    }

    /// Each end of an unpaired cable, the first one first, with each of the `others` that it meets.
    fn meetings<'s>(&'s self, cable: usize, others: &'s Self) -> impl Iterator<Item = [End; 2]> {
        let sides = if self.is_paired[cable] { 0..0 } else { 0..2 };
        sides.flat_map(move |side| {
            let meeting = others.unpaired_at(self.ends[cable][side]);
            meeting.map(move |other| [End { cable, side }, other])
        })
    }

    fn far_joint(&self, end: End) -> Joint {
        self.ends[end.cable][1 - end.side]
    }

    fn unpaired(&self) -> Vec<usize> {
        (0..self.ends.len())
            .filter(|cable| !self.is_paired[*cable])
            .collect()
    }
}

struct Pairing<'a> {
    strays: Cables<'a>,
    missing: Cables<'a>,
}

impl Pairing<'_> {
    /// The moves that would mend a stray, with those that keep its first end first.
    fn moves_of_stray(&self, cable: usize) -> impl Iterator<Item = Move> {
        let meetings = self.strays.meetings(cable, &self.missing);
        meetings.map(|[stray, missing]| Move { stray, missing })
    }

    fn moves_of_missing(&self, cable: usize) -> impl Iterator<Item = Move> {
        let meetings = self.missing.meetings(cable, &self.strays);
        meetings.map(|[missing, stray]| Move { stray, missing })
    }

    fn take(&mut self, taken: Move) {
        self.strays.is_paired[taken.stray.cable] = true;
        self.missing.is_paired[taken.missing.cable] = true;
    }

    /// `at_place` has the strays' ends, by the port or switch that each is plugged into.
    fn swap_of(&self, cable: usize, at_place: &HashMap<Joint, Vec<End>>) -> Option<[Move; 2]> {
        for first in self.moves_of_stray(cable) {
            let wanted = self.missing.far_joint(first.missing).place();
            let vacated = self.strays.far_joint(first.stray);
            for holder in at_place.get(&wanted).into_iter().flatten() {
                let completes = |second: &Move| {
                    second.stray.side != holder.side
                        && second.stray.cable != cable
                        && second.missing.cable != first.missing.cable
                        && self
                            .missing
                            .far_joint(second.missing)
                            .is_same_place(vacated)
                };
                if let Some(second) = self.moves_of_stray(holder.cable).find(completes) {
                    return Some([first, second]);
                }
            }
        }
        None
    }

    /// Cables that meet at ports form chains and rings. Pairing a chain from its end wastes none.
    fn along_chains(&mut self) -> Vec<Move> {
        let mut moves = Vec::new();
        let mut starts = VecDeque::new();
        for cable in 0..self.strays.ends.len() {
            starts.extend(only(self.moves_of_stray(cable)));
        }
        for cable in 0..self.missing.ends.len() {
            starts.extend(only(self.moves_of_missing(cable)));
        }
        let mut in_rings = 0..self.strays.ends.len();
        while let Some(next) = starts
            .pop_front()
            .or_else(|| in_rings.find_map(|cable| self.moves_of_stray(cable).next()))
        {
            if self.strays.is_paired[next.stray.cable] || self.missing.is_paired[next.missing.cable]
            {
                continue;
            }
            self.take(next);
            moves.push(next);
            // What met their other ends has one choice fewer now.
            for end in self
                .missing
                .unpaired_at(self.strays.far_joint(next.stray))
                .take(1)
            {
                starts.extend(only(self.moves_of_missing(end.cable)));
            }
            for end in self
                .strays
                .unpaired_at(self.missing.far_joint(next.missing))
                .take(1)
            {
                starts.extend(only(self.moves_of_stray(end.cable)));
            }
        }
        moves
    }
}

fn only(mut moves: impl Iterator<Item = Move>) -> Option<Move> {
    let first = moves.next();
    if moves.next().is_none() { first } else { None }
}

/// The first end of each cable is the lower one.
pub(super) fn fewest(strays: &[Ends], missing: &[Ends]) -> Repairs {
    let mut pairing = Pairing {
        strays: Cables::new(strays),
        missing: Cables::new(missing),
    };
    let mut at_place: HashMap<Joint, Vec<End>> = HashMap::new();
    for (cable, joints) in strays.iter().enumerate() {
        for (side, joint) in joints.iter().enumerate() {
            at_place
                .entry(joint.place())
                .or_default()
                .push(End { cable, side });
        }
    }
    let mut repairs = Repairs::default();
    for cable in 0..strays.len() {
        if let Some(swap) = pairing.swap_of(cable, &at_place) {
            pairing.take(swap[0]);
            pairing.take(swap[1]);
            repairs.swaps.push(swap);
        }
    }
    // A switch's own missing uplink is the likeliest place for its stray cable.
    for cable in 0..strays.len() {
        let is_own = |found: &Move| {
            found.missing.side == 0 && matches!(missing[found.missing.cable][0], Joint::Switch(_))
        };
        let own = pairing.moves_of_stray(cable).find(is_own);
        if let Some(own) = own {
            pairing.take(own);
            repairs.moves.push(own);
        }
    }
    repairs.moves.extend(pairing.along_chains());
    repairs.left_strays = pairing.strays.unpaired();
    repairs.left_missing = pairing.missing.unpaired();
    repairs
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    fn cables(ports: &[u8]) -> Vec<Ends> {
        let port = |number: &u8| {
            Joint::Port(PortId {
                node: 0,
                number: *number,
            })
        };
        ports
            .iter()
            .tuples()
            .map(|(a, b)| [port(a), port(b)])
            .collect()
    }

    /// By trying every way.
    fn most_moves(strays: &[Ends], missing: &[Ends]) -> usize {
        let Some((stray, others)) = strays.split_first() else {
            return 0;
        };
        let mut most = most_moves(others, missing);
        for (place, wanted) in missing.iter().enumerate() {
            if wanted.iter().any(|joint| stray.contains(joint)) {
                let rest = [&missing[..place], &missing[place + 1..]].concat();
                most = most.max(1 + most_moves(others, &rest));
            }
        }
        most
    }

    proptest! {
        #[test]
        fn no_other_pairing_moves_more_cables(
            built in Just((0..16).collect_vec()).prop_shuffle(),
            planned in Just((0..16).collect_vec()).prop_shuffle(),
            built_count in 0..=16usize,
            planned_count in 0..=16usize,
        ) {
            let (built, planned) = (cables(&built[..built_count]), cables(&planned[..planned_count]));
            let only_in = |one: &[Ends], other: &[Ends]| {
                let is_shared = |[a, b]: &&Ends| other.contains(&[*a, *b]) || other.contains(&[*b, *a]);
                one.iter().filter(|cable| !is_shared(cable)).copied().collect_vec()
            };
            let (strays, missing) = (only_in(&built, &planned), only_in(&planned, &built));
            let repairs = fewest(&strays, &missing);
            let moved = repairs.moves.len() + 2 * repairs.swaps.len();
            prop_assert_eq!(moved, most_moves(&strays, &missing));
            prop_assert_eq!(moved + repairs.left_strays.len(), strays.len());
            prop_assert_eq!(moved + repairs.left_missing.len(), missing.len());
        }
    }
}
