//! A fabric from a topology file, which has no states, counters or routes.

use std::{collections::BTreeMap, path::Path, time::Duration};

use itertools::Itertools;

use super::{Fabric, FabricPort, Link, Node, PortId};
use crate::{
    input::{Listing, NameMap},
    types::words,
};

impl Fabric {
    pub fn of_listing(topology: &Listing, path: &Path) -> Self {
        let mut ports: Vec<BTreeMap<u8, FabricPort>> =
            topology.nodes.iter().map(|_| BTreeMap::new()).collect();
        let mut sightings = Vec::new();
        for listed in &topology.ports {
            let (own, peer) = (
                PortId {
                    node: listed.node,
                    number: listed.number,
                },
                listed.peer.map(|(node, number)| PortId { node, number }),
            );
            let is_addressed = listed.number == 0 || !ports[own.node].contains_key(&0);
            let (guid, lid) = if is_addressed {
                (listed.guid, listed.lid)
            } else {
                (None, None)
            };
            ports[own.node].insert(
                own.number,
                FabricPort {
                    number: own.number,
                    guid,
                    lid,
                    lmc: listed.lmc,
                    rate: listed.rate,
                    peer,
                    ..FabricPort::default()
                },
            );
            if let Some(peer) = peer {
                ports[peer.node].entry(peer.number).or_insert(FabricPort {
                    number: peer.number,
                    rate: listed.rate,
                    peer: Some(own),
                    ..FabricPort::default()
                });
                sightings.push((Link::between(own, peer), own));
            }
        }
        let nodes = topology
            .nodes
            .iter()
            .zip(ports)
            .map(|(listed, ports)| Node {
                guid: listed.guid,
                kind: listed.kind,
                description: listed.description.clone(),
                name: String::new(),
                short_name: None,
                shares_name: false,
                system_guid: listed.head.system_guid,
                vendor_id: listed.head.vendor_id,
                device_id: listed.head.device_id,
                port_count: listed.port_count,
                has_enhanced_port0: listed.has_enhanced_port0,
                has_record: listed.has_record,
                ports: ports.into_values().collect(),
                firmware: None,
                health: None,
                forwarding: BTreeMap::new(),
                counted_after: Duration::ZERO,
            });
        sightings.sort();
        sightings.dedup();
        let links = sightings
            .iter()
            .map(|(link, _)| *link)
            .dedup()
            .collect_vec();
        let one_ended = 2 * links.len() - sightings.len();
        let mut fabric = Self {
            nodes: nodes.collect(),
            links,
            ..Self::default()
        };
        fabric.apply_names(&NameMap::default());
        fabric.other_gaps = fabric
            .flaws_of(topology, one_ended)
            .into_iter()
            .map(|flaw| format!("{}: {flaw}", path.display()))
            .collect();
        fabric
    }

    fn flaws_of(&self, topology: &Listing, one_ended: usize) -> Vec<String> {
        let recordless = self.nodes.iter().filter(|node| !node.has_record).count();
        let contested = self
            .links
            .iter()
            .flat_map(|Link(ends)| ends)
            .duplicates()
            .map(|port| self.port_label(*port))
            .collect_vec();
        let other_gaps = [
            (!topology.unreadable_lines.is_empty())
                .then(|| format!("line {} cannot be read", words::some_of(&topology.unreadable_lines))),
            (one_ended > 0 || topology.stops_short).then(|| {
                let (links, peers) = (words::count(one_ended, "link"), words::count(recordless, "peer"));
                format!("is incomplete, as if cut off: {links} listed from one end only, and {peers} without a record")
            }),
            (!contested.is_empty()).then(|| format!("gives two different peers for {}", words::some_of(contested))),
        ];
        other_gaps.into_iter().flatten().collect()
    }
}
