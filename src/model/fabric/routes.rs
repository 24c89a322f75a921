//! The way that packets take.

use std::collections::VecDeque;

use super::{Fabric, Link, Node, PortId};
use crate::{
    input::NOT_LISTED,
    mad::{
        MAX_HOPS,
        subnet::{LIDS_PER_BLOCK, NO_ROUTE},
    },
    types::Lid,
};

#[derive(Debug, Default)]
pub(crate) struct Path {
    /// Each link as the port that packets leave by and the one that they arrive at.
    pub hops: Vec<(PortId, PortId)>,
    /// Why it does not reach its destination.
    pub broken: Option<String>,
}

/// A path and the way back.
pub(crate) struct RoundTrip {
    pub from: PortId,
    pub to: PortId,
    pub there: Path,
    pub back: Path,
}

/// The number of links from one switch to each other.
pub(crate) struct HopCounts {
    origin: usize,
    /// By node. Adapters and switches that cannot be reached have none.
    hops: Vec<Option<u8>>,
}

impl HopCounts {
    /// Whether a link between switches lies on a shortest path from this origin to that of `other`.
    pub fn is_on_shortest_path(&self, Link([one, another]): Link, other: &Self) -> bool {
        let Some(shortest) = self.hops[other.origin] else {
            return false;
        };
        let length_through = |near: PortId, far: PortId| {
            Some(usize::from(self.hops[near.node]?) + 1 + usize::from(other.hops[far.node]?))
        };
        [length_through(one, another), length_through(another, one)]
            .contains(&Some(shortest.into()))
    }
}

impl Node {
    fn exit_for(&self, lid: Lid) -> Option<u8> {
        self.forwarding
            .get(&(lid.0 / LIDS_PER_BLOCK))
            .map(|block| block.u8((lid.0 % LIDS_PER_BLOCK).into()))
    }
}

impl Fabric {
    pub fn has_routes(&self) -> bool {
        self.nodes.iter().any(|node| !node.forwarding.is_empty())
    }

    /// The ports by which traffic that leaves by `id` goes on from the next switch. Without tables, any of them.
    pub fn onward_ports(&self, id: PortId) -> Vec<PortId> {
        let Some(entry) = self
            .port(id)
            .peer
            .filter(|peer| self.nodes[peer.node].is_switch())
        else {
            return Vec::new();
        };
        let (own, next) = (
            &self.nodes[id.node].forwarding,
            &self.nodes[entry.node].forwarding,
        );
        let mut is_used = [own.is_empty() || next.is_empty(); 256];
        for (own, next) in own
            .iter()
            .filter_map(|(block, own)| Some((own, next.get(block)?)))
        {
            for (_, onward) in own
                .bytes()
                .iter()
                .zip(next.bytes())
                .filter(|(exit, _)| **exit == id.number)
            {
                is_used[usize::from(*onward)] = true;
            }
        }
        self.ports_of(entry.node)
            .map(|(onward, _)| onward)
            .filter(|onward| *onward != entry && is_used[usize::from(onward.number)])
            .collect()
    }

    /// How far each switch is from the switch `origin`.
    pub fn hop_counts(&self, origin: usize) -> HopCounts {
        let mut hops = vec![None; self.nodes.len()];
        hops[origin] = Some(0_u8);
        let mut queue = VecDeque::from([origin]);
        while let Some(node) = queue.pop_front() {
            let further = hops[node].and_then(|hops| hops.checked_add(1));
            for peer in self.ports_of(node).filter_map(|(_, port)| port.peer) {
                if further.is_some()
                    && hops[peer.node].is_none()
                    && self.nodes[peer.node].is_switch()
                {
                    hops[peer.node] = further;
                    queue.push_back(peer.node);
                }
            }
        }
        HopCounts { origin, hops }
    }

    /// Follows the forwarding tables from `from` to `to`, one of whose LIDs is `lid`.
    pub fn trace(&self, from: PortId, to: PortId, lid: Lid) -> Path {
        let mut path = Path::default();
        path.broken = self.follow(from, to, lid, &mut path.hops).err();
        path
    }

    fn follow(
        &self,
        from: PortId,
        to: PortId,
        lid: Lid,
        hops: &mut Vec<(PortId, PortId)>,
    ) -> Result<(), String> {
        let mut at = from;
        while at != to && !(at.node == to.node && self.nodes[at.node].is_switch()) {
            let node = &self.nodes[at.node];
            let exit = match node.exit_for(lid) {
                _ if !node.is_switch() && hops.is_empty() => at.number,
                _ if !node.is_switch() => {
                    return Err(format!("the route ends at {}", self.port_label(at)));
                }
                None | Some(NOT_LISTED) => {
                    return Err(format!(
                        "the forwarding table of {} has not been read as far as LID {lid}",
                        node.label()
                    ));
                }
                Some(0 | NO_ROUTE) => {
                    return Err(format!("{} has no route to LID {lid}", node.label()));
                }
                Some(exit) => exit,
            };
            let out = PortId {
                node: at.node,
                number: exit,
            };
            if hops.len() > MAX_HOPS || hops.iter().any(|(earlier, _)| *earlier == out) {
                return Err(format!(
                    "the route loops at {}; the subnet manager may be rewriting it",
                    node.label()
                ));
            }
            at = node.port(exit).and_then(|port| port.peer).ok_or_else(|| {
                format!(
                    "the route leaves by {}, which has no link",
                    self.port_label(out)
                )
            })?;
            hops.push((out, at));
        }
        Ok(())
    }
}
