//! The way that packets take.

use super::{Fabric, Node, PortId};
use crate::{
    mad::{MAX_HOPS, subnet::LIDS_PER_BLOCK},
    types::Lid,
};

const NO_ROUTE: u8 = 255;

#[derive(Debug, Default)]
pub(crate) struct Path {
    /// Each link as the port that packets leave by and the one that they arrive at.
    pub hops: Vec<(PortId, PortId)>,
    /// Why it does not reach its destination.
    pub broken: Option<String>,
}

impl Node {
    fn exit_for(&self, lid: Lid) -> Option<u8> {
        self.forwarding.get(&(lid.0 / LIDS_PER_BLOCK)).map(|block| block.u8((lid.0 % LIDS_PER_BLOCK).into()))
    }
}

impl Fabric {
    pub fn has_routes(&self) -> bool {
        self.nodes.iter().any(|node| !node.forwarding.is_empty())
    }

    /// Follows the forwarding tables from `from` to `to`, one of whose LIDs is `lid`.
    pub fn trace(&self, from: PortId, to: PortId, lid: Lid) -> Path {
        let mut path = Path::default();
        path.broken = self.follow(from, to, lid, &mut path.hops).err();
        path
    }

    fn follow(&self, from: PortId, to: PortId, lid: Lid, hops: &mut Vec<(PortId, PortId)>) -> Result<(), String> {
        let mut at = from;
        while at != to && !(at.node == to.node && self.nodes[at.node].is_switch()) {
            let node = &self.nodes[at.node];
            let exit = match node.exit_for(lid) {
                _ if !node.is_switch() && hops.is_empty() => at.number,
                _ if !node.is_switch() => return Err(format!("the route ends at {}", self.port_label(at))),
                None => {
                    return Err(format!(
                        "the forwarding table of {} has not been read as far as LID {lid}",
                        node.label()
                    ));
                }
                Some(0 | NO_ROUTE) => return Err(format!("{} has no route to LID {lid}", node.label())),
                Some(exit) => exit,
            };
            let out = PortId { node: at.node, number: exit };
            if hops.len() > MAX_HOPS || hops.iter().any(|(earlier, _)| *earlier == out) {
                return Err(format!("the route loops at {}; the subnet manager may be rewriting it", node.label()));
            }
            at = node
                .port(exit)
                .and_then(|port| port.peer)
                .ok_or_else(|| format!("the route leaves by {}, which has no link", self.port_label(out)))?;
            hops.push((out, at));
        }
        Ok(())
    }
}
