//! Blocks: the switches of one tier that are cabled to the same switches above, such as the leaves of a pod.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    ChassisId, LEAVES, Layout,
    likeness::{family, sort_by_switches},
};
use crate::{model::Fabric, types::commonest};

type Spread = BTreeMap<ChassisId, usize>;

pub(crate) struct Block {
    /// There are at least two.
    pub members: Vec<ChassisId>,
    /// How many uplinks each should have.
    pub uplinks: usize,
    /// How many of them should go to each switch above. Some designs spread them without a rule.
    pub spread: Option<Spread>,
    /// How many cables most of them have to what is below.
    pub downlinks: usize,
}

pub(super) fn find(fabric: &Fabric, layout: &Layout) -> Vec<Block> {
    let mut blocks = Vec::new();
    for tier in LEAVES..layout.tiers() {
        let switches = layout.in_tier(tier).collect_vec();
        let uppers_of = |id: &ChassisId| layout.spread(*id).into_keys().collect();
        let uppers: Vec<BTreeSet<ChassisId>> = switches.iter().map(uppers_of).collect();
        for places in sort_by_switches(&uppers) {
            let members = places.iter().map(|place| switches[*place]).collect_vec();
            let Some(whole) = Block::of(layout, members) else {
                continue;
            };
            let usual_kind = Kind::of(fabric, layout, &whole.members);
            let (other_design, usual): (Vec<_>, Vec<_>) = whole.members.iter().partition(|id| {
                let is_other_kind = || Kind::of(fabric, layout, &[**id]) != usual_kind;
 whole.is_other_design(layout, **id, is_other_kind)
            });
            blocks.extend(Block::of(layout, usual));
            // They may be alike among themselves, as the leaves of a half-filled group are.
            if let Some(mut rest) = Block::of(layout, other_design) {
                let fits = |id: &&ChassisId| !rest.differs_much(&layout.spread(**id));
                rest.members = rest.members.iter().filter(fits).copied().collect();
                blocks.extend((rest.members.len() > 2).then_some(rest));
            }
        }
    }
    blocks
}

/// The commonest family of names among some switches, and among their hosts.
#[derive(PartialEq)]
struct Kind {
    switches: Option<String>,
    hosts: Option<String>,
}

impl Kind {
    fn of(fabric: &Fabric, layout: &Layout, switches: &[ChassisId]) -> Self {
        let chassis = switches.iter().map(|id| &layout.chassis[*id]);
        let own_names = chassis.clone().map(|chassis| &fabric.nodes[chassis.nodes[0]].name);
        let runs = chassis.flat_map(|chassis| &chassis.to_hosts);
        let host_names = runs.filter_map(|run| fabric.nodes[run.far.node].host_name());
        Self {
            switches: commonest(own_names.map(|name| family(name))).map(|(name, _)| name),
            hosts: commonest(host_names.map(family)).map(|(name, _)| name),
        }
    }
}

fn total(spread: &Spread) -> usize {
    spread.values().sum()
}

impl Block {
    fn of(layout: &Layout, members: Vec<ChassisId>) -> Option<Self> {
        if members.len() < 2 {
            return None;
        }
        let spreads = members.iter().map(|id| layout.spread(*id)).collect_vec();
        let usual = usual_spread(layout, &members, &spreads);
        let spread = is_kept_to(&usual, &spreads).then_some(usual);
        let uplinks = match &spread {
            Some(spread) => total(spread),
            None => commonest(spreads.iter().map(total))?.0,
        };
        let downlinks = commonest(members.iter().map(|id| layout.downlink_count(*id)))?.0;
        Some(Self {
            members,
            uplinks,
            spread,
            downlinks,
        })
    }

    /// Whether over a quarter of a switch's uplinks are missing or go elsewhere.
    fn differs_much(&self, own: &Spread) -> bool {
        let in_place = match &self.spread {
            Some(usual) => {
                let shared = |(upper, count): (&ChassisId, &usize)| {
                    *count.min(usual.get(upper).unwrap_or(&0))
                };
                own.iter().map(shared).sum()
            }
            None => total(own).min(self.uplinks),
        };
        let most = self.uplinks.max(total(own));
        4 * (most - in_place) > most
    }

    /// A leaf for management or storage, or one that is half filled, is given fewer uplinks on purpose.
    fn is_other_design(
        &self,
        layout: &Layout,
        id: ChassisId,
        is_other_kind: impl Fn() -> bool,
    ) -> bool {
        let own = layout.spread(id);
        if !self.differs_much(&own) {
            return false;
        }
        let downlinks = layout.downlink_count(id);
        let is_in_proportion =
            downlinks < self.downlinks && downlinks * self.uplinks <= self.downlinks * total(&own);
        let is_nearly_empty = 2 * downlinks < self.downlinks;
        // Chance does not take the same number of cables from every spine.
        let is_even = own.len() > 2
            && own.values().all_equal()
            && self
                .spread
                .as_ref()
                .is_some_and(|usual| usual.keys().eq(own.keys()));
        is_in_proportion || is_nearly_empty || is_even || is_other_kind()
    }
}

/// Cables are more often missing than spare, so a switch above is due the block's usual number
/// unless the members clearly agree on another.
fn usual_spread(layout: &Layout, members: &[ChassisId], spreads: &[Spread]) -> Spread {
    let mut counts: BTreeMap<ChassisId, Vec<usize>> = BTreeMap::new();
    for (upper, count) in spreads.iter().flatten() {
        counts.entry(*upper).or_default().push(*count);
    }
    let tier = layout.chassis[members[0]].tier;
    counts.retain(|upper, counts| {
        let all_below = layout.cables_to(*upper, tier).count();
        2 * counts.len() > members.len()
            || 2 * counts.len() > all_below
            || counts.len() == all_below
    });
    let overall = commonest(counts.values().flatten().copied()).map_or(0, |(count, _)| count);
    let due = |counts: &[usize]| match commonest(counts.iter().copied()) {
        Some((count, agreed)) if agreed == members.len() => count,
        Some((count, agreed)) if agreed > 2 && 3 * agreed > 2 * members.len() => count,
        _ => overall,
    };
    counts
        .iter()
        .map(|(upper, counts)| (*upper, due(counts)))
        .collect()
}

/// Whether it is a rule with a few exceptions. Where uplinks do not divide evenly among the
/// spines, every leaf differs from the commonest counts, and none is wrong.
fn is_kept_to(usual: &Spread, spreads: &[Spread]) -> bool {
    let mut agreeing = 0;
    for spread in spreads {
        let agrees = |(upper, count): &(&ChassisId, &usize)| spread.get(upper) == Some(count);
        agreeing += usual.iter().filter(agrees).count();
    }
    let with_more = spreads.iter().filter(|spread| total(spread) > total(usual));
    let has_rule = spreads.iter().any(|spread| spread == usual)
        || 8 * agreeing >= 7 * usual.len() * spreads.len()
            && !spreads.iter().map(total).all_equal();
    !usual.is_empty()
        && has_rule
        && 3 * agreeing >= 2 * usual.len() * spreads.len()
        && 2 * with_more.count() < spreads.len()
}
